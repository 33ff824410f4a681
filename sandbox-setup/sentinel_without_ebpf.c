/* sentinel_ebpf.h, for a build that leaves eBPF out. */
#include "sandbox-setup/sentinel_ebpf.h"

struct sentinel_ebpf *sentinel_ebpf_new(UNUSED struct event_base *loop, UNUSED pid_t init,
					UNUSED sentinel_ebpf_listener *listener, UNUSED void *context,
					struct error *err)
{
	error_invalid(err, "this postern was built without it");
	return NULL;
}

void sentinel_ebpf_free(UNUSED struct sentinel_ebpf *ebpf)
{
}

void sentinel_ebpf_read(UNUSED struct sentinel_ebpf *ebpf)
{
}

uint32_t sentinel_ebpf_dropped(UNUSED const struct sentinel_ebpf *ebpf)
{
	return 0;
}
