#include "sandbox-setup/syscall_filter.h"

#include "sandbox-setup/supervisor.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* Newer than some distributions' headers. Calls added since Linux 5.1 have one number everywhere. */
enum { CALL_FCHMODAT2 = 452, CALL_OPEN_TREE_ATTR = 467 };
#define FLAG_WAIT_KILLABLE_RECV (1UL << 5)

/* The kernel reads these arguments as 32 bits, so the upper half must not get a call past the filter. */
#define INT_IS(index, value) \
	{ \
		index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value \
	}
#define HAS_BITS(index, bits) \
	{ \
		index, SCMP_CMP_MASKED_EQ, bits, bits \
	}

static const int refused_calls[] = {
	/* Other processes' memory and descriptors */
	SCMP_SYS(ptrace),
	SCMP_SYS(process_vm_readv),
	SCMP_SYS(process_vm_writev),
	SCMP_SYS(pidfd_getfd),
	/* Mounts and namespaces */
	SCMP_SYS(mount),
	SCMP_SYS(umount2),
	SCMP_SYS(pivot_root),
	SCMP_SYS(chroot),
	SCMP_SYS(open_tree),
	CALL_OPEN_TREE_ATTR,
	SCMP_SYS(move_mount),
	SCMP_SYS(fsopen),
	SCMP_SYS(fsconfig),
	SCMP_SYS(fsmount),
	SCMP_SYS(fspick),
	SCMP_SYS(mount_setattr),
	SCMP_SYS(setns),
	SCMP_SYS(open_by_handle_at),
	/* io_uring's operations pass no filter */
	SCMP_SYS(io_uring_setup),
	SCMP_SYS(io_uring_enter),
	SCMP_SYS(io_uring_register),
	/* Keyrings are shared with the caller */
	SCMP_SYS(add_key),
	SCMP_SYS(request_key),
	SCMP_SYS(keyctl),
	/* The kernel's own state, and the usual tools of its exploits */
	SCMP_SYS(bpf),
	SCMP_SYS(perf_event_open),
	SCMP_SYS(userfaultfd),
	SCMP_SYS(syslog),
	SCMP_SYS(init_module),
	SCMP_SYS(finit_module),
	SCMP_SYS(delete_module),
	SCMP_SYS(kexec_load),
	SCMP_SYS(kexec_file_load),
};

struct refusal {
	int call;
	struct scmp_arg_cmp when;
};

static const struct refusal refused_uses[] = {
	{ SCMP_SYS(clone), HAS_BITS(0, CLONE_NEWUSER) },
	{ SCMP_SYS(unshare), HAS_BITS(0, CLONE_NEWUSER) },
	{ SCMP_SYS(prctl), INT_IS(0, PR_SET_MM) },
	{ SCMP_SYS(seccomp), HAS_BITS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) },
	{ SCMP_SYS(ioctl), INT_IS(1, TIOCSTI) },
	{ SCMP_SYS(ioctl), INT_IS(1, TIOCLINUX) },
	{ SCMP_SYS(ioctl), INT_IS(1, TIOCSETD) },
};

/* `when.arg` is the mode. */
static const struct refusal calls_with_a_mode[] = {
	{ SCMP_SYS(chmod), { .arg = 1 } },    { SCMP_SYS(fchmod), { .arg = 1 } },
	{ SCMP_SYS(fchmodat), { .arg = 2 } }, { CALL_FCHMODAT2, { .arg = 2 } },
	{ SCMP_SYS(creat), { .arg = 1 } },    { SCMP_SYS(open), { .arg = 2 } },
	{ SCMP_SYS(openat), { .arg = 3 } },   { SCMP_SYS(mknod), { .arg = 1 } },
	{ SCMP_SYS(mknodat), { .arg = 2 } },
};

struct filter {
	scmp_filter_ctx context;
	int result; /* the first failure */
};

static void add_rule(struct filter *filter, uint32_t action, int call, unsigned count,
		     const struct scmp_arg_cmp *conditions)
{
	if (!filter->result)
		filter->result = seccomp_rule_add_array(filter->context, action, call, count, conditions);
}

static void refuse_when(struct filter *filter, int number, int call, struct scmp_arg_cmp condition)
{
	add_rule(filter, SCMP_ACT_ERRNO(number), call, 1, &condition);
}

/* Leaves Unix, IPv4, IPv6 and routing sockets. Others may cross network namespaces, as vsock does. */
static void refuse_socket_families(struct filter *filter)
{
	const int call = SCMP_SYS(socket);
	for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
		if (family != AF_INET6)
			refuse_when(filter, EAFNOSUPPORT, call, SCMP_A0(SCMP_CMP_EQ, family));
	refuse_when(filter, EAFNOSUPPORT, call, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
	const struct scmp_arg_cmp other_netlink[] = { SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
						      SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE) };
	add_rule(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), call, COUNT_OF(other_netlink), other_netlink);
	refuse_when(filter, EAFNOSUPPORT, SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_NE, AF_UNIX));
}

static void refuse_set_id_modes(struct filter *filter)
{
	for (size_t i = 0; i < COUNT_OF(calls_with_a_mode); i++) {
		const struct refusal *use = &calls_with_a_mode[i];
		refuse_when(filter, EPERM, use->call, (struct scmp_arg_cmp)HAS_BITS(use->when.arg, S_ISUID));
		refuse_when(filter, EPERM, use->call, (struct scmp_arg_cmp)HAS_BITS(use->when.arg, S_ISGID));
	}
	add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0, NULL);
}

static void add_rules(struct filter *filter, bool for_root, bool notify)
{
	for (size_t i = 0; i < COUNT_OF(refused_calls); i++)
		add_rule(filter, SCMP_ACT_ERRNO(EPERM), refused_calls[i], 0, NULL);
	for (size_t i = 0; i < COUNT_OF(refused_uses); i++)
		refuse_when(filter, EPERM, refused_uses[i].call, refused_uses[i].when);
	/* A filter cannot read arguments that are in memory. ENOSYS makes callers use the older call. */
	add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0, NULL);
	refuse_socket_families(filter);
	if (for_root)
		refuse_set_id_modes(filter);
	for (size_t i = 0; notify && i < COUNT_OF(supervisor_calls); i++)
		add_rule(filter, SCMP_ACT_NOTIFY, supervisor_calls[i].number,
			 supervisor_calls[i].only_with_zero, &SCMP_A0(SCMP_CMP_EQ, 0));
}

/* libseccomp 2.5 cannot pass every flag, so it only compiles. */
static bool compile(bool for_root, bool notify, struct sock_fprog *program, struct error *err)
{
	AUTO(fd_closep) int output = memfd_create("filter", MFD_CLOEXEC);
	struct filter filter = { seccomp_init(SCMP_ACT_ALLOW), 0 };
	if (!filter.context)
		return error_memory(err);
	filter.result = seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	add_rules(&filter, for_root, notify);
	errno = filter.result ? -filter.result : -seccomp_export_bpf(filter.context, output);
	seccomp_release(filter.context);
	ssize_t size = errno ? -1 : pread(output, program->filter, BPF_MAXINSNS * sizeof *program->filter, 0);
	program->len = (unsigned short)((size_t)size / sizeof *program->filter);
	return size > 0 || error_errno(err, "cannot compile the seccomp filter");
}

static int load(const struct sock_fprog *program, unsigned long flags)
{
	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
}

bool syscall_filter_load(bool for_root, int *notifier, struct error *err)
{
	struct sock_filter instructions[BPF_MAXINSNS];
	struct sock_fprog program = { .filter = instructions };
	if (!compile(for_root, true, &program, err))
		return false;
	*notifier = load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER | FLAG_WAIT_KILLABLE_RECV);
	if (*notifier < 0 && errno == EINVAL)
		*notifier = load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	if (*notifier >= 0)
		return true;
	if (errno != EBUSY)
		return error_errno(err, "cannot load the seccomp filter");
	return compile(for_root, false, &program, err) &&
	       (load(&program, 0) == 0 || error_errno(err, "cannot load the seccomp filter"));
}
