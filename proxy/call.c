#include "proxy/call.h"

#include "proxy/tenant.h"
#include "sandbox-setup/handoff.h"

#define ARENA_LIMIT MIB

static bool read_packet(struct call *call, struct slice packet, struct error *err)
{
	struct handoff handoff;
	if (!arena_copy(&call->arena, packet, &call->packet))
		return error_memory(err);
	if (!handoff_decode(call->packet, &call->arena, &handoff, err))
		return false;
	if (handoff.kind != HANDOFF_CONNECTION)
		return error_invalid(err, "the supervisor's packet is malformed");
	call->program = handoff.program;
	call->trace = tracer_trace(&call->tenancy->tenant->tracer, handoff.pedigree);
	call->host = handoff.name;
	call->port = handoff.port;
	char text[IP_TEXT_SIZE];
	return call->host.len ||
	       arena_copy(&call->arena, slice_of_string(ip_format(&handoff.address, text)), &call->host) ||
	       error_memory(err);
}

struct call *call_from_packet(struct tenancy *tenancy, struct slice packet, struct error *err)
{
	struct call *call = tenancy->latest_call;
	if (call && slice_equal(call->packet, packet)) {
		call->references++;
		return call;
	}
	call = malloc(sizeof *call);
	if (!call) {
		error_memory(err);
		return NULL;
	}
	*call = (struct call){ .references = 1, .tenancy = tenancy, .arena = arena_with_limit(ARENA_LIMIT) };
	if (!read_packet(call, packet, err)) {
		call_release(call);
		return NULL;
	}
	return tenancy->latest_call = call;
}

void call_release(struct call *call)
{
	if (!call || --call->references)
		return;
	if (call->tenancy->latest_call == call)
		call->tenancy->latest_call = NULL;
	ruling_release(call->allowance);
	arena_free(&call->arena);
	free(call);
}

/* A denial is not kept, since its reason tells of the latest redirect. */
struct ruling *call_ruling(struct call *call)
{
	/* Running out of memory can turn an allowance into a denial. */
	if (call->allowance && call->allowance->rulebook == call->tenancy->rulebook &&
	    call->allowance->access.own.decision.verdict == POLICY_ALLOW)
		return ruling_hold(call->allowance);
	ruling_release(MOVE(call->allowance));
	struct ruling *ruling = ruling_new(call, NULL);
	if (ruling && ruling->access.own.decision.verdict == POLICY_ALLOW)
		call->allowance = ruling_hold(ruling);
	return ruling;
}
