#include "proxy/quarantine.h"

static json_t *advise(const struct lease *lease, const struct finding *finding)
{
	const char *name = lease->tenant->name;
	if (!finding->quarantines || lease->is_closing)
		return NULL;
	return json_sprintf(
		"the sandbox is quarantined: see `postern events %s`, then `postern stop %s` or, %s, "
		"`postern resume %s`",
		name, name, finding->is_by_proxys_terms ? "as an administrator" : "if all is well", name);
}

void quarantine_on_alarm(struct task *task)
{
	struct lease *lease = CONTAINER_OF(task, struct lease, alarm);
	struct finding finding;
	if (!sentry_take_finding(&lease->tenant->sentry, &finding))
		return;
	AUTO(freep) char *reason = finding.reason;
	json_decref(lease->untold_finding);
	lease->untold_finding =
		json_pack("{ss% ss ss si ss sb so*}", "id", finding.id.text, sizeof finding.id.text,
			  "sandbox", lease->tenant->name, "code", finding.code, "score", finding.score,
			  "reason", reason ? reason : finding.code, "quarantined", finding.quarantines,
			  "advice", advise(lease, &finding));
	desk_tell_porter(lease, json_pack("{sO}", "finding", lease->untold_finding));
	if (finding.quarantines)
		lease_freeze(lease, finding.is_by_proxys_terms ? FROZEN_BY_ADMIN : FROZEN_BY_OWNER);
	else
		lease_announce(lease);
}
