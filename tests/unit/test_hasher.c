#include "sandbox-setup/hasher.h"

#include "common/file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const uint8_t sha256_of_abc[] = { 0xba, 0x78, 0x16, 0xbf, 0x8f, 0x01, 0xcf, 0xea };

static int file_with(struct slice content)
{
	int fd = memfd_create("test", 0);
	assert_true(file_write_all(fd, content));
	return fd;
}

static void a_write_through_a_mapping_changes_the_hash(UNUSED void **state)
{
	AUTO(hasher_freep) struct hasher *hasher = hasher_new(NULL);
	AUTO(fd_closep) int fd = file_with(SLICE("abd"));
	uint8_t *mapped = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	uint8_t sha256[SHA256_SIZE];
	assert_true(hasher_digest(hasher, fd, true, sha256));
	mapped[2]--;
	assert_true(hasher_digest(hasher, fd, true, sha256));
	assert_memory_equal(sha256, sha256_of_abc, sizeof sha256_of_abc);
	munmap(mapped, 3);
}

/* A cancelled hasher reads no executable, so it can answer only from the cache. */
static bool is_cached(const char *cache, int fd, bool writable, uint8_t *sha256)
{
	AUTO(hasher_freep) struct hasher *hasher = hasher_new(cache);
	hasher_cancel(hasher);
	return hasher_digest(hasher, fd, writable, sha256);
}

static void only_a_sound_record_of_a_read_only_file_serves_the_next_run(UNUSED void **state)
{
	char path[] = "/tmp/postern-hashes-XXXXXX";
	AUTO(fd_closep) int cache = mkstemp(path);
	AUTO(fd_closep) int fd = open("/bin/sh", O_RDONLY);
	AUTO(hasher_freep) struct hasher *hasher = hasher_new(path);
	uint8_t read[SHA256_SIZE], cached[SHA256_SIZE];
	assert_false(is_cached(path, fd, false, cached));
	assert_true(hasher_digest(hasher, fd, false, read));
	assert_true(is_cached(path, fd, false, cached));
	assert_memory_equal(read, cached, SHA256_SIZE);
	assert_false(is_cached(path, fd, true, cached));

	assert_int_equal(pwrite(cache, "torn", 4, lseek(cache, 0, SEEK_END) - 20), 4);
	assert_false(is_cached(path, fd, false, cached));
	unlink(path);
}

static void only_a_regular_file_has_a_hash(UNUSED void **state)
{
	AUTO(hasher_freep) struct hasher *hasher = hasher_new("/nonexistent/hashes");
	AUTO(fd_closep) int fd = open("/dev/zero", O_RDONLY);
	uint8_t sha256[SHA256_SIZE];
	assert_false(hasher_digest(hasher, fd, false, sha256));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_write_through_a_mapping_changes_the_hash),
		cmocka_unit_test(only_a_sound_record_of_a_read_only_file_serves_the_next_run),
		cmocka_unit_test(only_a_regular_file_has_a_hash),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
