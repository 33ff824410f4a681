#include "proxy/quarantine.h"

static json_t *word_for_launcher(const struct lease *lease, const struct finding *finding, const char *reason)
{
	const char *name = lease->tenant->name;
	struct slice id = audit_id_slice(&finding->id);
	if (!finding->quarantines || lease->is_closing)
		return json_sprintf("finding %.*s: %s", SLICE_ARGS(id), reason);
	return json_sprintf(
		"finding %.*s: %s\nthe sandbox is quarantined: see `postern events %s`, then `postern "
		"stop %s` or, %s, `postern resume %s`",
		SLICE_ARGS(id), reason, name, name,
		finding->is_by_proxys_terms ? "as an administrator" : "if all is well", name);
}

void quarantine_on_alarm(struct task *task)
{
	struct lease *lease = CONTAINER_OF(task, struct lease, alarm);
	struct finding finding;
	if (!sentry_take_finding(&lease->tenant->sentry, &finding))
		return;
	AUTO(freep) char *own_reason = finding.reason;
	const char *reason = own_reason ? own_reason : finding.code;
	json_decref(lease->untold_finding);
	lease->untold_finding = word_for_launcher(lease, &finding, reason);
	if (finding.quarantines)
		lease_freeze(lease, finding.is_by_proxys_terms ? FROZEN_BY_ADMIN : FROZEN_BY_OWNER);
	else
		lease_announce(lease);
}
