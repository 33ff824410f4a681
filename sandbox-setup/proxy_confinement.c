#include "sandbox-setup/proxy_confinement.h"

#include "sandbox-setup/account.h"
#include "sandbox-setup/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/x509.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static const char *const readable[] = {
	/* c-ares and libc */
	"/etc/resolv.conf",
	"/etc/hosts",
	"/etc/nsswitch.conf",
	"/etc/host.conf",
	"/etc/services",
	"/etc/localtime",
	/* Where the links in OpenSSL's certificate directory lead, and what its configuration includes */
	"/etc/ssl/certs",
	"/usr/share/ca-certificates",
	"/usr/local/share/ca-certificates",
	"/etc/ca-certificates",
	"/etc/pki/ca-trust",
	"/var/lib/ca-certificates",
	"/etc/crypto-policies",
	"/usr/share/crypto-policies",
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	"/proc",
	"/proc/self/exe",
	"/usr/lib",
#endif
};

static const int allowed_calls[] = {
	SCMP_SYS(epoll_wait),
	SCMP_SYS(epoll_pwait),
	SCMP_SYS(epoll_pwait2),
	SCMP_SYS(recvfrom),
	SCMP_SYS(sendto),
	SCMP_SYS(read),
	SCMP_SYS(write),
	SCMP_SYS(epoll_ctl),
	SCMP_SYS(splice),
	SCMP_SYS(recvmsg),
	SCMP_SYS(sendmsg),
	SCMP_SYS(readv),
	SCMP_SYS(writev),
	SCMP_SYS(futex),
	SCMP_SYS(close),
	/* Sockets */
	SCMP_SYS(connect),
	SCMP_SYS(accept4),
	SCMP_SYS(shutdown),
	SCMP_SYS(getsockopt),
	SCMP_SYS(setsockopt),
	SCMP_SYS(getsockname),
	SCMP_SYS(getpeername),
	SCMP_SYS(poll),
	SCMP_SYS(ppoll),
	/* Descriptors and files */
	SCMP_SYS(fcntl),
	SCMP_SYS(memfd_create),
	SCMP_SYS(pipe2),
	SCMP_SYS(eventfd2),
	SCMP_SYS(epoll_create1),
	SCMP_SYS(timerfd_create),
	SCMP_SYS(timerfd_settime),
	SCMP_SYS(fstat),
	SCMP_SYS(stat),
	SCMP_SYS(newfstatat),
	SCMP_SYS(lseek),
	SCMP_SYS(pread64),
	SCMP_SYS(flock),
	SCMP_SYS(ftruncate),
	SCMP_SYS(fstatfs),
	/* Memory */
	SCMP_SYS(mmap),
	SCMP_SYS(munmap),
	SCMP_SYS(mprotect),
	SCMP_SYS(mremap),
	SCMP_SYS(madvise),
	SCMP_SYS(brk),
	SCMP_SYS(mlock),
	/* Threads, signals and time */
	SCMP_SYS(set_robust_list),
	SCMP_SYS(rseq),
	SCMP_SYS(sched_yield),
	SCMP_SYS(sched_getaffinity),
	SCMP_SYS(exit),
	SCMP_SYS(exit_group),
	SCMP_SYS(rt_sigaction),
	SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn),
	SCMP_SYS(restart_syscall),
	SCMP_SYS(clock_gettime),
	SCMP_SYS(clock_getres),
	SCMP_SYS(clock_nanosleep),
	SCMP_SYS(gettimeofday),
	/* Facts */
	SCMP_SYS(getrandom),
	SCMP_SYS(getpid),
	SCMP_SYS(gettid),
	SCMP_SYS(getuid),
	SCMP_SYS(geteuid),
	SCMP_SYS(getgid),
	SCMP_SYS(getegid),
	SCMP_SYS(uname),
	SCMP_SYS(sysinfo),
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	/* The leak checker stops the threads from a process of its own. */
	SCMP_SYS(clone),
	SCMP_SYS(ptrace),
	SCMP_SYS(wait4),
	SCMP_SYS(prctl),
	SCMP_SYS(getppid),
	SCMP_SYS(open),
	SCMP_SYS(getdents),
	SCMP_SYS(getdents64),
	SCMP_SYS(readlink),
	SCMP_SYS(sigaltstack),
	SCMP_SYS(prlimit64),
	SCMP_SYS(getrlimit),
#endif
};

/* Landlock keeps these to the directory of the log. */
static const int rotation_calls[] = { SCMP_SYS(openat), SCMP_SYS(getdents64), SCMP_SYS(renameat),
				      SCMP_SYS(renameat2), SCMP_SYS(unlinkat) };

static bool allow_openssl(const struct landlock *landlock, struct error *err)
{
	char config[PATH_MAX];
	snprintf(config, sizeof config, "%s/openssl.cnf", OPENSSL_info(OPENSSL_INFO_CONFIG_DIR));
	const char *paths[] = { getenv("OPENSSL_CONF") ? getenv("OPENSSL_CONF") : config,
				X509_get_default_cert_dir(), X509_get_default_cert_file(),
				OPENSSL_info(OPENSSL_INFO_MODULES_DIR) };
	for (size_t i = 0; i < COUNT_OF(paths); i++)
		if (paths[i] && !landlock_allow(landlock, paths[i], LANDLOCK_READ, err))
			return false;
	return true;
}

/* A rule holds for one inode, and the network's manager replaces this file, so the rule is for its directory.
 * For root, /etc would hold the machine's secrets. */
static bool allow_next_resolv_conf(const struct landlock *landlock, struct error *err)
{
	char real[PATH_MAX];
	if (!realpath("/etc/resolv.conf", real))
		return true;
	const char *directory = dirname(real);
	return (geteuid() == 0 && strcmp(directory, "/etc") == 0) ||
	       landlock_allow(landlock, directory, LANDLOCK_READ, err);
}

static bool confine_files(int abi, int log_directory, struct error *err)
{
	AUTO(landlock_close) struct landlock landlock = { .ruleset = -1 };
	if (!landlock_open(&landlock, abi, err))
		return false;
	for (size_t i = 0; i < COUNT_OF(readable); i++)
		if (!landlock_allow(&landlock, readable[i], LANDLOCK_READ, err))
			return false;
	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", log_directory);
	if (log_directory >= 0 &&
	    !landlock_allow(&landlock, path, LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_CHANGE, err))
		return false;
	return allow_openssl(&landlock, err) && allow_next_resolv_conf(&landlock, err) &&
	       landlock_enforce(&landlock, err);
}

static int add_rules(scmp_filter_ctx filter, bool rotates)
{
	const struct {
		int call;
		struct scmp_arg_cmp when;
	} allowed_uses[] = {
		{ SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET) },
		{ SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET6) },
		/* Of this type, a pair can reach no other socket. */
		{ SCMP_SYS(socketpair), SCMP_A1(SCMP_CMP_EQ, SOCK_SEQPACKET | SOCK_CLOEXEC) },
		{ SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY) },
		{ SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) },
		{ SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONREAD) },
		{ SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, TIOCOUTQ) },
		{ SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()) },
	};
	int result = 0;
	for (size_t i = 0; !result && i < COUNT_OF(allowed_calls); i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
	for (size_t i = 0; !result && i < COUNT_OF(allowed_uses); i++)
		result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, allowed_uses[i].call, 1,
						&allowed_uses[i].when);
	for (size_t i = 0; rotates && !result && i < COUNT_OF(rotation_calls); i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, rotation_calls[i], 0);
	return result;
}

static bool confine_calls(bool rotates, struct error *err)
{
	/* With ENOSYS, a library that tries a newer call falls back on one that is listed. */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	if (!filter)
		return error_memory(err);
	int result = add_rules(filter, rotates);
	if (!result)
		result = seccomp_load(filter);
	seccomp_release(filter);
	errno = -result;
	return !result || error_errno(err, "cannot load the proxy's seccomp filter");
}

bool proxy_confinement_enter(int log_directory, struct error *err)
{
	int abi = landlock_abi();
	if (prctl(PR_SET_DUMPABLE, 0) != 0)
		return error_errno(err, "cannot keep the proxy from dumping core");
	return account_drop_privileges(err) && (!abi || confine_files(abi, log_directory, err)) &&
	       confine_calls(log_directory >= 0, err);
}
