#include "sandbox-setup/syscall_filter.h"

#include "sandbox-setup/supervisor.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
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

#define HAS_BITS(index, bits) \
	{ \
		index, SCMP_CMP_MASKED_EQ, bits, bits \
	}

/* clang-format off */
#define IS(value) { UINT32_MAX, value }
#define HAS(bits) { bits, bits }
#define ANY { 0, 0 }
#define SOCKET_TYPE(type) { 0xf, type }
#define ALWAYS(call, sign) { #call, SCMP_SYS(call), sign, EPERM, { ANY } }
/* clang-format on */

const struct watched_call watched_calls[] = {
	/* Other processes' memory and descriptors */
	ALWAYS(ptrace, SIGN_DEBUGGING),
	ALWAYS(process_vm_readv, SIGN_DEBUGGING),
	ALWAYS(process_vm_writev, SIGN_INTRUSION),
	ALWAYS(pidfd_getfd, SIGN_INTRUSION),
	{ "prctl PR_SET_MM", SCMP_SYS(prctl), SIGN_INTRUSION, EPERM, { IS(PR_SET_MM) } },
	/* Mounts and namespaces */
	ALWAYS(mount, SIGN_MOUNT),
	ALWAYS(umount2, SIGN_MOUNT),
	ALWAYS(pivot_root, SIGN_MOUNT),
	ALWAYS(open_tree, SIGN_MOUNT),
	{ "open_tree_attr", CALL_OPEN_TREE_ATTR, SIGN_MOUNT, EPERM, { ANY } },
	ALWAYS(move_mount, SIGN_MOUNT),
	ALWAYS(fsopen, SIGN_MOUNT),
	ALWAYS(fsconfig, SIGN_MOUNT),
	ALWAYS(fsmount, SIGN_MOUNT),
	ALWAYS(fspick, SIGN_MOUNT),
	ALWAYS(mount_setattr, SIGN_MOUNT),
	ALWAYS(setns, SIGN_INTRUSION),
	ALWAYS(open_by_handle_at, SIGN_ESCAPE),
	ALWAYS(chroot, SIGN_NESTING),
	{ "clone CLONE_NEWUSER", SCMP_SYS(clone), SIGN_NESTING, EPERM, { HAS(CLONE_NEWUSER) } },
	{ "unshare CLONE_NEWUSER", SCMP_SYS(unshare), SIGN_NESTING, EPERM, { HAS(CLONE_NEWUSER) } },
	/* Keyrings are shared with the caller */
	ALWAYS(add_key, SIGN_PROBE),
	ALWAYS(request_key, SIGN_PROBE),
	ALWAYS(keyctl, SIGN_PROBE),
	/* The kernel's own state, and the usual tools of its exploits */
	ALWAYS(bpf, SIGN_INTRUSION),
	ALWAYS(perf_event_open, SIGN_PROBE),
	ALWAYS(userfaultfd, SIGN_PROBE),
	{ "heartbeat", SCMP_SYS(syslog), SIGN_HEARTBEAT, EPERM, { IS(SYSCALL_FILTER_HEARTBEAT) } },
	ALWAYS(syslog, SIGN_PROBE),
	ALWAYS(init_module, SIGN_ESCAPE),
	ALWAYS(finit_module, SIGN_ESCAPE),
	ALWAYS(delete_module, SIGN_ESCAPE),
	ALWAYS(kexec_load, SIGN_ESCAPE),
	ALWAYS(kexec_file_load, SIGN_ESCAPE),
	/* The caller's terminal */
	{ "ioctl TIOCSTI", SCMP_SYS(ioctl), SIGN_ESCAPE, EPERM, { ANY, IS(TIOCSTI) } },
	{ "ioctl TIOCLINUX", SCMP_SYS(ioctl), SIGN_ESCAPE, EPERM, { ANY, IS(TIOCLINUX) } },
	{ "ioctl TIOCSETD", SCMP_SYS(ioctl), SIGN_INTRUSION, EPERM, { ANY, IS(TIOCSETD) } },
	/* The kernel would refuse these, with the same errors, but nobody would hear of it */
	{ "ping socket",
	  SCMP_SYS(socket),
	  SIGN_ICMP,
	  EACCES,
	  { IS(AF_INET), SOCKET_TYPE(SOCK_DGRAM), IS(IPPROTO_ICMP) } },
	{ "ping socket",
	  SCMP_SYS(socket),
	  SIGN_ICMP,
	  EACCES,
	  { IS(AF_INET6), SOCKET_TYPE(SOCK_DGRAM), IS(IPPROTO_ICMPV6) } },
	{ "raw socket",
	  SCMP_SYS(socket),
	  SIGN_ICMP,
	  EPERM,
	  { IS(AF_INET), SOCKET_TYPE(SOCK_RAW), IS(IPPROTO_ICMP) } },
	{ "raw socket",
	  SCMP_SYS(socket),
	  SIGN_ICMP,
	  EPERM,
	  { IS(AF_INET6), SOCKET_TYPE(SOCK_RAW), IS(IPPROTO_ICMPV6) } },
	{ 0 },
};

_Static_assert(COUNT_OF(watched_calls) <= 64, "each has a variety of its own");

const struct watched_call *syscall_filter_match(const struct seccomp_data *data)
{
	for (const struct watched_call *call = watched_calls; call->name; call++) {
		bool matches = call->number == data->nr;
		for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
			matches &= (data->args[i] & call->arguments[i].mask) == call->arguments[i].value;
		if (matches)
			return call;
	}
	return NULL;
}

/* Its operations pass no filter. Runtimes try it at every start, so it is no event. */
static const int io_uring_calls[] = { SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter),
				      SCMP_SYS(io_uring_register) };

struct refusal {
	int call;
	struct scmp_arg_cmp when;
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

static void refuse_watched(struct filter *filter, const struct watched_call *call, bool notify)
{
	struct scmp_arg_cmp conditions[COUNT_OF(call->arguments)];
	unsigned count = 0;
	for (unsigned i = 0; i < COUNT_OF(call->arguments); i++)
		if (call->arguments[i].mask)
			conditions[count++] = SCMP_CMP(i, SCMP_CMP_MASKED_EQ, call->arguments[i].mask,
						       call->arguments[i].value);
	add_rule(filter, notify ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(call->error), call->number, count,
		 conditions);
}

static void add_rules(struct filter *filter, bool for_root, bool notify)
{
	for (const struct watched_call *call = watched_calls; call->name; call++)
		refuse_watched(filter, call, notify);
	for (size_t i = 0; i < COUNT_OF(io_uring_calls); i++)
		add_rule(filter, SCMP_ACT_ERRNO(EPERM), io_uring_calls[i], 0, NULL);
	/* A later listener would be asked in our place, and could let the watched calls through. */
	refuse_when(filter, EPERM, SCMP_SYS(seccomp),
		    (struct scmp_arg_cmp)HAS_BITS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER));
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
