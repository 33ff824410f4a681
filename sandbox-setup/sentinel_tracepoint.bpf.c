/* Reports the refused system calls of one pid namespace. A tracepoint can change nothing. It runs at the end
 * of every call on the machine, so the cheapest tests come first. */
#include "sandbox-setup/sentinel_tracepoint.h"

#include <asm-generic/errno-base.h>
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lets only such programs read a caller's memory. */
char program_license[] SEC("license") = "Dual BSD/GPL";

/* The loader finds these members in the running kernel's own type. */
struct pt_regs___x86 {
	unsigned long orig_ax, di, si, dx;
} __attribute__((preserve_access_index));

struct pt_regs___arm64 {
	__u64 regs[31], orig_x0;
	__s32 syscallno;
} __attribute__((preserve_access_index));

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct tracepoint_state);
} state SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, TRACEPOINT_RING_SIZE);
} records SEC(".maps");

/* Returns the call's number. */
static __always_inline __u64 read_call(const void *registers, __u64 arguments[TRACEPOINT_ARGUMENTS])
{
	const struct pt_regs___x86 *x86 = registers;
	const struct pt_regs___arm64 *arm64 = registers;
	if (bpf_core_field_exists(x86->orig_ax)) {
		arguments[0] = BPF_CORE_READ(x86, di);
		arguments[1] = BPF_CORE_READ(x86, si);
		arguments[2] = BPF_CORE_READ(x86, dx);
		return BPF_CORE_READ(x86, orig_ax);
	}
	arguments[0] = BPF_CORE_READ(arm64, orig_x0);
	arguments[1] = BPF_CORE_READ(arm64, regs[1]);
	arguments[2] = BPF_CORE_READ(arm64, regs[2]);
	return BPF_CORE_READ(arm64, syscallno);
}

SEC("raw_tracepoint/sys_exit")
int postern_sentinel(struct bpf_raw_tracepoint_args *tracepoint)
{
	__u64 error = -tracepoint->args[1];
	if (error != EPERM && error != EACCES && error != EROFS && error != EINVAL)
		return 0;
	__u32 key = 0;
	struct tracepoint_state *shared = bpf_map_lookup_elem(&state, &key);
	struct bpf_pidns_info caller;
	if (!shared || bpf_get_ns_current_pid_tgid(shared->namespace_device, shared->namespace_inode, &caller,
						   sizeof caller))
		return 0;

	struct tracepoint_record record = { .error = error, .pid = caller.tgid };
	__u64 call = read_call((const void *)tracepoint->args[0], record.arguments);
	if (call >= TRACEPOINT_CALLS || !shared->calls[call].is_watched)
		return 0;
	__u8 path_argument = shared->calls[call].path_argument;
	if (path_argument)
		bpf_probe_read_user_str(
			record.path, sizeof record.path,
			(const void *)(path_argument == 1 ? record.arguments[0] : record.arguments[1]));
	record.call = call;
	bpf_get_current_comm(record.command, sizeof record.command);
	if (bpf_ringbuf_output(&records, &record, sizeof record, 0))
		__sync_fetch_and_add(&shared->dropped, 1);
	return 0;
}
