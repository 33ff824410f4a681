/* filtered MODE PROGRAM [ARGUMENT...]: runs a program under one of the seccomp filters below. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Fails a call that has this argument. */
#define FAIL(call, index, value, error) \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), \
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3), \
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[index])), \
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define PROGRAM(...) \
	{ \
		sizeof((struct sock_filter[]){ __VA_ARGS__ }) / sizeof(struct sock_filter), \
			(struct sock_filter[]) \
		{ \
			__VA_ARGS__ \
		} \
	}

static const struct mode {
	const char *name;
	unsigned flags;
	struct sock_fprog filter;
} modes[] = {
	/* Keeps a loader's first calls from any listener. A set_tid_address whose second argument is 1
	   passes. */
	{ "hide", 0,
	  PROGRAM(FAIL(SYS_brk, 0, 0, EPERM),
		  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_set_tid_address, 0, 3),
		  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1, 1, 0),
		  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), ALLOW) },
	/* Takes the one listener that a chain of filters can have, as WSL2 does. */
	{ "listen", SECCOMP_FILTER_FLAG_NEW_LISTENER, PROGRAM(ALLOW) },
	{ "no-ptrace", 0, PROGRAM(FAIL(SYS_ptrace, 0, 0, EPERM), ALLOW) },
	{ "no-nftables", 0, PROGRAM(FAIL(SYS_socket, 2, NETLINK_NETFILTER, EPROTONOSUPPORT), ALLOW) },
	{ "no-ipv6", 0, PROGRAM(FAIL(SYS_socket, 0, AF_INET6, EAFNOSUPPORT), ALLOW) },
	/* As before Linux 6.9 */
	{ "no-thread-pidfd", 0, PROGRAM(FAIL(SYS_pidfd_open, 1, O_EXCL, EINVAL), ALLOW) },
};

static int run(const struct mode *mode, char **command)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, mode->flags, &mode->filter) < 0) {
		perror("seccomp");
		return 2;
	}
	/* A listener counts only while it is open. */
	int status;
	if (mode->flags && fork() != 0)
		return wait(&status) < 0 ? 2 : WEXITSTATUS(status);
	execvp(command[0], command);
	perror(command[0]);
	return 2;
}

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 2 && i < sizeof modes / sizeof *modes; i++)
		if (strcmp(argv[1], modes[i].name) == 0)
			return run(&modes[i], argv + 2);
	return 2;
}
