/* The cache is a file of fixed-size records, each at the place that its file's inode hashes to. So it never
 * grows, and needs no lock: a torn record fails its checksum. The same records are kept in memory. */
#include "sandbox-setup/hasher.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <sys/vfs.h>
#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
	SLOTS = 4096,
	/* A second write within a file system's coarsest tick would leave the same time stamps. */
	SETTLING_SECONDS = 2,
};

struct version {
	uint64_t device, inode;
	int64_t size, modified_seconds, modified_nanoseconds, changed_seconds, changed_nanoseconds;
};

struct record {
	struct version version;
	uint8_t sha256[SHA256_SIZE];
	uint64_t checksum;
};

struct hasher {
	int cache;
	atomic_bool cancelled;
	struct record records[SLOTS];
	uint8_t block[128 * KIB];
};

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

struct hasher *hasher_new(const char *cache_path)
{
	struct hasher *hasher = calloc(1, sizeof *hasher);
	if (hasher)
		hasher->cache =
			cache_path ? open(cache_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
	return hasher;
}

void hasher_free(struct hasher *hasher)
{
	if (hasher)
		fd_closep(&hasher->cache);
	free(hasher);
}

void hasher_cancel(struct hasher *hasher)
{
	hasher->cancelled = true;
}

static struct version version_of(const struct stat *file)
{
	return (struct version){ file->st_dev,         file->st_ino,          file->st_size,
				 file->st_mtim.tv_sec, file->st_mtim.tv_nsec, file->st_ctim.tv_sec,
				 file->st_ctim.tv_nsec };
}

bool hasher_same_version(const struct stat *a, const struct stat *b)
{
	struct version first = version_of(a), second = version_of(b);
	return memcmp(&first, &second, sizeof first) == 0;
}

static uint64_t checksum_of(const struct record *record)
{
	return XXH3_64bits(record, offsetof(struct record, checksum));
}

static bool describes(const struct record *record, const struct version *version)
{
	return memcmp(&record->version, version, sizeof *version) == 0 &&
	       record->checksum == checksum_of(record);
}

/* Another sandbox may be able to write the file, and on these file systems that need leave no trace. */
static bool time_stamps_are_reliable(int fd)
{
	struct statfs mount;
	return fstatfs(fd, &mount) == 0 && mount.f_type != TMPFS_MAGIC && mount.f_type != RAMFS_MAGIC &&
	       mount.f_type != FUSE_SUPER_MAGIC;
}

static bool read_and_digest(struct hasher *hasher, int fd, const struct stat *before, uint8_t *sha256)
{
	AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
	if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL))
		return false;
	for (off_t offset = 0; offset < before->st_size;) {
		ssize_t len = pread(fd, hasher->block, sizeof hasher->block, offset);
		if (len <= 0 || hasher->cancelled || !EVP_DigestUpdate(context, hasher->block, (size_t)len))
			return false;
		offset += len;
	}
	struct stat after;
	return fstat(fd, &after) == 0 && hasher_same_version(before, &after) &&
	       EVP_DigestFinal_ex(context, sha256, NULL);
}

bool hasher_digest(struct hasher *hasher, int fd, bool writable, uint8_t sha256[SHA256_SIZE])
{
	struct stat file;
	if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
		return false;
	if (writable || file.st_ctim.tv_sec > time(NULL) - SETTLING_SECONDS)
		return read_and_digest(hasher, fd, &file, sha256);

	struct version version = version_of(&file);
	size_t slot = XXH3_64bits(&version, offsetof(struct version, size)) % SLOTS;
	off_t offset = (off_t)(slot * sizeof(struct record));
	struct record *record = &hasher->records[slot];
	if (!describes(record, &version)) {
		bool lasting = hasher->cache >= 0 && time_stamps_are_reliable(fd);
		if (!lasting || pread(hasher->cache, record, sizeof *record, offset) != sizeof *record ||
		    !describes(record, &version)) {
			*record = (struct record){ .version = version };
			if (!read_and_digest(hasher, fd, &file, record->sha256))
				return false;
			record->checksum = checksum_of(record);
			if (lasting && pwrite(hasher->cache, record, sizeof *record, offset) < 0)
				fd_closep(&hasher->cache);
		}
	}
	memcpy(sha256, record->sha256, SHA256_SIZE);
	return true;
}
