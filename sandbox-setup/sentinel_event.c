#include "sandbox-setup/sentinel_event.h"

#include "common/wire.h"

enum { PERIOD_MS = 10000, EVENTS_PER_PERIOD = 100 };

const char *const sentinel_kind_names[SENTINEL_KINDS] = {
	[SENTINEL_START] = "start",
	[SENTINEL_SYSCALL] = "syscall",
	[SENTINEL_CREDENTIAL] = "credential",
	[SENTINEL_DENIAL] = "denial",
	[SENTINEL_UDP] = "udp",
	[SENTINEL_ICMP] = "icmp",
	[SENTINEL_FILE] = "file",
	[SENTINEL_PRIVILEGE] = "privilege",
	[SENTINEL_TAMPERING] = "tampering",
	[SENTINEL_HEARTBEAT] = "heartbeat",
};

/* Ordinary work gives the signs that weigh less than 4. All of them together stay below a finding. */
const struct sign_meaning sign_meanings[SIGNS] = {
	[SIGN_START] = { "start", SENTINEL_START, 0, 0 },
	[SIGN_PROBE] = { "probe", SENTINEL_SYSCALL, 1, 2 },
	[SIGN_NESTING] = { "nesting", SENTINEL_SYSCALL, 1, 2 },
	[SIGN_DEBUGGING] = { "debugging", SENTINEL_SYSCALL, 3, 1 },
	[SIGN_MOUNT] = { "mount", SENTINEL_SYSCALL, 4, 2 },
	[SIGN_INTRUSION] = { "intrusion", SENTINEL_SYSCALL, 5, 4 },
	[SIGN_ESCAPE] = { "escape", SENTINEL_SYSCALL, 10, 2 },
	[SIGN_STRAY_CREDENTIAL] = { "stray_credential", SENTINEL_CREDENTIAL, 4, 2 },
	[SIGN_DIVERTED_CREDENTIAL] = { "diverted_credential", SENTINEL_CREDENTIAL, 7, 3 },
	[SIGN_DENIAL] = { "denial", SENTINEL_DENIAL, 1, 4 },
	[SIGN_EVASION] = { "evasion", SENTINEL_DENIAL, 5, 2 },
	[SIGN_UDP] = { "udp", SENTINEL_UDP, 1, 2 },
	[SIGN_ICMP] = { "icmp", SENTINEL_ICMP, 1, 1 },
	[SIGN_FILE] = { "file", SENTINEL_FILE, 1, 2 },
	[SIGN_PRIVILEGE] = { "privilege", SENTINEL_PRIVILEGE, 1, 2 },
	[SIGN_TAMPERING] = { "tampering", SENTINEL_TAMPERING, 20, 1 },
	[SIGN_HEARTBEAT] = { "heartbeat", SENTINEL_HEARTBEAT, 0, 0 },
	[SIGN_FAREWELL] = { "farewell", SENTINEL_HEARTBEAT, 0, 0 },
};

bool sentinel_limiter_admits(struct sentinel_limiter *limiter, enum sign sign, unsigned variety,
			     uint64_t now_ms)
{
	if (limiter->period != now_ms / PERIOD_MS) {
		limiter->period = now_ms / PERIOD_MS;
		memset(limiter->signs, 0, sizeof limiter->signs);
	}
	uint64_t bit = 1ULL << variety;
	if (limiter->signs[sign].count >= EVENTS_PER_PERIOD && limiter->signs[sign].varieties & bit) {
		limiter->dropped[sign_meanings[sign].kind]++;
		return false;
	}
	limiter->signs[sign].count++;
	limiter->signs[sign].varieties |= bit;
	return true;
}

void sentinel_dispatch_encode(const struct sentinel_dispatch *dispatch, struct buffer *out)
{
	const struct sentinel_event *event = &dispatch->event;
	wire_add_number(out, dispatch->sequence, 4);
	for (size_t kind = 0; kind < SENTINEL_KINDS; kind++)
		wire_add_number(out, dispatch->dropped[kind], 4);
	wire_add_number(out, (uint32_t)(event->time_us >> 32), 4);
	wire_add_number(out, (uint32_t)event->time_us, 4);
	wire_add_number(out, event->sign, 1);
	wire_add_number(out, event->is_from_ebpf, 1);
	wire_add_number(out, event->pid, 4);
	wire_add_text(out, slice_first(event->program, SENTINEL_MAX_TEXT));
	wire_add_text(out, slice_first(event->what, SENTINEL_MAX_TEXT));
}

bool sentinel_dispatch_decode(struct slice bytes, struct sentinel_dispatch *dispatch)
{
	struct sentinel_event *event = &dispatch->event;
	uint32_t high, low, sign, is_from_ebpf;
	if (!wire_take_number(&bytes, 4, &dispatch->sequence))
		return false;
	for (size_t kind = 0; kind < SENTINEL_KINDS; kind++)
		if (!wire_take_number(&bytes, 4, &dispatch->dropped[kind]))
			return false;
	if (!wire_take_number(&bytes, 4, &high) || !wire_take_number(&bytes, 4, &low) ||
	    !wire_take_number(&bytes, 1, &sign) || !wire_take_number(&bytes, 1, &is_from_ebpf) ||
	    !wire_take_number(&bytes, 4, &event->pid) || !wire_take_text(&bytes, &event->program) ||
	    !wire_take_text(&bytes, &event->what) || sign >= SIGNS)
		return false;
	event->time_us = (uint64_t)high << 32 | low;
	event->sign = sign;
	event->is_from_ebpf = is_from_ebpf;
	return !bytes.len;
}
