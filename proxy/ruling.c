#include "proxy/ruling.h"

#include "proxy/call.h"
#include "proxy/tenant.h"

#define ARENA_LIMIT (16 * MIB)

/* Where bytes go unread, a placeholder cannot be filled and a stranger's key cannot be seen. */
static void guard_credentials(struct policy_connection *access, const struct keyring *keyring)
{
	if (!keyring || access->allow_uninspected_credentials ||
	    !keyring_is_bound(keyring, access->host, access->port))
		return;
	const struct policy_decision refusal = {
		.layer = "connect",
		.code = "uninspected_credentials",
		.reason = SLICE(
			"a credential is bound to this host, so bytes that cannot be read as HTTP are not "
			"relayed unless its endpoint sets allow_uninspected_credentials"),
		.entry = access->decision.entry,
	};
	if (access->handling != POLICY_PARSE)
		access->decision = refusal;
	else if (access->other_bytes.verdict == POLICY_ALLOW)
		access->other_bytes = refusal;
}

static void judge(struct ruling *ruling, const struct call *call, const struct policy_decision *veto)
{
	struct tenant *tenant = call->tenancy->tenant;
	const struct rulebook *rulebook = ruling->rulebook;
	struct policy_connection *access = &ruling->access.own;
	access_judge(rulebook->policy, rulebook->settings->ceiling, &call->program, call->host, call->port,
		     &ruling->arena, &ruling->access);
	if (access->decision.verdict != POLICY_ALLOW)
		access->decision.reason = redirects_explain(&tenant->redirects, call->host,
							    access->decision.reason, &ruling->arena);
	else if (veto)
		access->decision = *veto;
	else
		guard_credentials(access, tenant->keyring);
}

/* Should memory run out, each record renders the subject for itself. */
static void describe(struct ruling *ruling, const struct call *call)
{
	struct audit_subject *subject = &ruling->subject;
	*subject = tenancy_subject(call->tenancy);
	subject->program = &call->program;
	subject->lineage = call->trace.is_stored ? audit_id_slice(&call->trace.id) : SLICE_EMPTY;
	subject->log = lineage_store_log(call->tenancy->tenant->tracer.store);
	subject->host = call->host;
	subject->port = call->port;
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MIB);
	audit_subject_write(&text, subject);
	if (text.failed || !arena_copy(&ruling->arena, buffer_slice(&text), &subject->rendered))
		subject->rendered = SLICE_EMPTY;
}

struct ruling *ruling_new(const struct call *call, const struct policy_decision *veto)
{
	struct ruling *ruling = malloc(sizeof *ruling);
	if (!ruling)
		return NULL;
	ruling->references = 1;
	ruling->rulebook = rulebook_hold(call->tenancy->rulebook);
	ruling->arena = arena_on(ruling->first_space, sizeof ruling->first_space, ARENA_LIMIT);
	judge(ruling, call, veto);
	describe(ruling, call);
	return ruling;
}

struct ruling *ruling_hold(struct ruling *ruling)
{
	ruling->references++;
	return ruling;
}

void ruling_release(struct ruling *ruling)
{
	if (!ruling || --ruling->references)
		return;
	rulebook_release(ruling->rulebook);
	arena_free(&ruling->arena);
	free(ruling);
}
