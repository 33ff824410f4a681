/* attempt NAME[:COUNT]...: makes each call with arguments that do nothing, and prints its error. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) \
	{ \
#name, SYS_##name \
	}

static const struct {
	const char *name;
	long number;
} calls[] = { CALL(ptrace),      CALL(mount),         CALL(bpf),
	      CALL(init_module), CALL(delete_module), CALL(io_uring_setup) };

int main(int argc, char **argv)
{
	for (int argument = 1; argument < argc; argument++) {
		const char *name = strtok(argv[argument], ":"), *count = strtok(NULL, "");
		for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
			if (strcmp(name, calls[i].name) != 0)
				continue;
			for (long left = count ? strtol(count, NULL, 10) : 1; left; left--)
				syscall(calls[i].number, 0, 0, 0, 0, 0);
			puts(strerrorname_np(errno));
		}
	}
	return 0;
}
