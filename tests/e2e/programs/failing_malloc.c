/* A library to preload, which makes one process's allocations fail as the file $FAILING_MALLOC says. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

/* As in harness/allocations.py. */
static struct {
	_Atomic int64_t pid; /* 0 while nothing is to fail */
	int64_t first, last;
	int64_t in_openssl;      /* whether OpenSSL's allocations are the ones that count, or all others */
	int64_t in_first_thread; /* whether it is that thread that fails, or the others, which serve requests
				  */
	_Atomic int64_t count;
	char stack[4000]; /* of the first failure, as lines of FILE OFFSET */
} * plan;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): ASan's allocator if present, or
 * libc's */
__attribute__((weak)) void *__interceptor_malloc(size_t size);
__attribute__((weak)) void *__interceptor_calloc(size_t count, size_t size);
__attribute__((weak)) void *__interceptor_realloc(void *old, size_t size);
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

/* A confined process could not open the file later. */
__attribute__((constructor)) static void prepare(void)
{
	const char *path = getenv("FAILING_MALLOC");
	int fd = path ? open(path, O_RDWR) : -1;
	void *memory = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		abort();
	plan = memory;
	close(fd);
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *unused)
{
	(void)unused;
	size_t len = strlen(plan->stack);
	char *call = (char *)_Unwind_GetIP(frame) - 1; /* NOLINT(performance-no-int-to-ptr) */
	Dl_info place;
	if (dladdr(call, &place))
		snprintf(plan->stack + len, sizeof plan->stack - len, "%s %tx\n", place.dli_fname,
			 call - (char *)place.dli_fbase);
	return _URC_NO_REASON;
}

static bool fails(bool in_openssl)
{
	if (!plan || !plan->pid)
		return false;
	static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_noting;
	/* Once the first has failed, so may any other. */
	bool counts = in_openssl == plan->in_openssl || plan->count > plan->first;
	if (!counts || is_noting || plan->pid != getpid() || (gettid() == getpid()) != plan->in_first_thread)
		return false;
	int64_t number = plan->count++;
	if (number < plan->first || number > plan->last)
		return false;
	if (number == plan->first) {
		is_noting = true;
		_Unwind_Backtrace(note_frame, NULL);
		is_noting = false;
	}
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return fails(false) ? NULL : REAL(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
	return fails(false) ? NULL : REAL(calloc)(count, size);
}

void *realloc(void *old, size_t size)
{
	return size && fails(false) ? NULL : REAL(realloc)(old, size);
}

/* ASan's own versions of these would not call malloc. */
char *strndup(const char *text, size_t most)
{
	size_t len = strnlen(text, most);
	char *copy = calloc(1, len + 1);
	return copy ? memcpy(copy, text, len) : NULL;
}

char *strdup(const char *text)
{
	return strndup(text, strlen(text));
}

#define UNUSED __attribute__((unused))

static void *openssl_malloc(size_t size, UNUSED const char *file, UNUSED int line)
{
	return fails(true) ? NULL : REAL(malloc)(size);
}

static void *openssl_realloc(void *old, size_t size, UNUSED const char *file, UNUSED int line)
{
	return size && fails(true) ? NULL : REAL(realloc)(old, size);
}

static void openssl_free(void *block, UNUSED const char *file, UNUSED int line)
{
	free(block);
}

/* Postern calls this at its start. OpenSSL gets the functions above instead of Postern's. */
int CRYPTO_set_mem_functions(UNUSED CRYPTO_malloc_fn malloc_fn, UNUSED CRYPTO_realloc_fn realloc_fn,
			     UNUSED CRYPTO_free_fn free_fn)
{
	__typeof__(CRYPTO_set_mem_functions) *real = dlsym(RTLD_NEXT, "CRYPTO_set_mem_functions");
	return real(openssl_malloc, openssl_realloc, openssl_free);
}
