/* Makes each system call that an argument describes, as NUMBER,ARGUMENT..., and prints its errno, or 0. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		unsigned long numbers[4] = { 0 };
		char *rest = argv[i];
		for (size_t j = 0; j < 4 && *rest; j++)
			numbers[j] = strtoul(rest + (j > 0), &rest, 0);
		long result = syscall((long)numbers[0], numbers[1], numbers[2], numbers[3], 0, 0, 0);
		printf("%d\n", result < 0 ? errno : 0);
	}
	return 0;
}
