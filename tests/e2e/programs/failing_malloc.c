/* A library to preload, which makes one process's allocations fail as the file $FAILING_MALLOC says. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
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
	int64_t in_openssl; /* whether OpenSSL's allocations are the ones that count, or all others */
	_Atomic int64_t count;
	char stack[4000]; /* of the first failure, as lines of FILE OFFSET */
} * plan;

static struct {
	uintptr_t start, size;
} openssl[2];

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

static int note_openssl(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)size, (void)unused;
	bool is_ssl = strstr(library->dlpi_name, "/libssl."),
	     is_crypto = strstr(library->dlpi_name, "/libcrypto.");
	for (int i = 0; (is_ssl || is_crypto) && i < library->dlpi_phnum; i++) {
		if (library->dlpi_phdr[i].p_flags & PF_X) {
			openssl[is_ssl].start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
			openssl[is_ssl].size = library->dlpi_phdr[i].p_memsz;
		}
	}
	return 0;
}

/* A confined process could not open the file later. */
__attribute__((constructor)) static void prepare(void)
{
	dl_iterate_phdr(note_openssl, NULL);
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

static bool fails(const void *caller)
{
	if (!plan || !plan->pid)
		return false;
	bool in_openssl = (uintptr_t)caller - openssl[0].start < openssl[0].size ||
			  (uintptr_t)caller - openssl[1].start < openssl[1].size;
	static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_noting;
	/* Once the first has failed, so may any other. */
	bool counts = in_openssl == plan->in_openssl || plan->count > plan->first;
	if (!counts || is_noting || plan->pid != getpid())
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
	return fails(__builtin_return_address(0)) ? NULL : REAL(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
	return fails(__builtin_return_address(0)) ? NULL : REAL(calloc)(count, size);
}

void *realloc(void *old, size_t size)
{
	return size && fails(__builtin_return_address(0)) ? NULL : REAL(realloc)(old, size);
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
