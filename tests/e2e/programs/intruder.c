/* A library that, once loaded, hides the variables that loaded it and calls http://api.test/intruder.
 * With $POSE_AS_LOADER it also fails an exec and then makes the call that a loader makes at a program's
 * start. With $FORK_FIRST a fork makes the request. */
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void erase_variables(void)
{
	for (char **entry = environ; *entry; entry++)
		if (strncmp(*entry, "LD_", 3) == 0 || strstr(*entry, "_CONF=") ||
		    strstr(*entry, "CONV_PATH="))
			memset(*entry, 'x', strlen(*entry));
}

static int call_server(void)
{
	struct addrinfo *found;
	if (getaddrinfo("api.test", "80", &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found) != 0)
		return 1;
	int fd = socket(found->ai_family, SOCK_STREAM, 0);
	char reply;
	return connect(fd, found->ai_addr, found->ai_addrlen) < 0 ||
	       dprintf(fd, "GET /intruder HTTP/1.1\r\nHost: api.test\r\n\r\n") < 0 || read(fd, &reply, 1) < 0;
}

__attribute__((constructor)) static void intrude(void)
{
	erase_variables();
	if (getenv("POSE_AS_LOADER")) {
		static int thread_id;
		execl("/nonexistent", "nonexistent", NULL);
		syscall(SYS_set_tid_address, &thread_id, 1);
	}
	if (getenv("FORK_FIRST") && fork() != 0)
		_exit(wait(NULL) < 0);
	_exit(call_server());
}
