/* A library to preload beside ASan. It keeps each process's allocated bytes in the file $LIVE_BYTES, by its
 * id. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_PIDS = 1 << 22 };

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): ASan's */
__attribute__((weak)) size_t __sanitizer_get_allocated_size(const volatile void *block);
__attribute__((weak)) int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *,
										      size_t),
								    void (*on_free)(const volatile void *));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static volatile int64_t *counts;
static _Atomic int64_t live;

static void on_malloc(const volatile void *block, size_t size)
{
	(void)block;
	live += (int64_t)(size ? size : 1);
	counts[getpid()] = live;
}

static void on_free(const volatile void *block)
{
	live -= (int64_t)__sanitizer_get_allocated_size(block);
	counts[getpid()] = live;
}

__attribute__((constructor)) static void start_counting(void)
{
	const char *path = getenv("LIVE_BYTES");
	if (!path || !__sanitizer_install_malloc_and_free_hooks)
		return;
	int fd = open(path, O_RDWR);
	void *memory = mmap(NULL, MOST_PIDS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		abort();
	close(fd);
	counts = memory;
	__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}
