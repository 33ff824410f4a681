#include "proxy/standing.h"

#include "conf/json.h"
#include "policy/export.h"
#include "proxy/lease.h"

static bool concerns(const json_t *approval, const struct lease *lease)
{
	const char *workload = lease->desk.docket.terms.workload;
	if (!workload)
		return false;
	JSON_EACH (sandbox, json_object_get(approval, "sandboxes"))
		if (json_says(sandbox, "id", lease->id))
			return true;
	return json_says(approval, "workload", workload);
}

static bool is_undone(const struct server *server, const json_t *approval)
{
	return json_object_get(approval, "undone") ||
	       json_object_get(server->undone_approvals, json_text_at(approval, "id"));
}

/* With `each_fits`, every approval is checked by itself, which costs a whole policy each time. */
static json_t *apply(const struct lease *lease, json_t *policy, bool each_fits)
{
	json_t *result = json_incref(policy);
	JSON_EACH (approval, lease->server->config->approvals) {
		const char *id = json_text_at(approval, "id");
		bool is_wanted = !is_undone(lease->server, approval);
		struct error err;
		if (!result || !concerns(approval, lease) ||
		    policy_export_has_approval(result, id) == is_wanted)
			continue;
		json_auto_t *next =
			is_wanted ? desk_policy_with(result, approval, json_object_get(approval, "entry"))
				  : policy_export_set_approval(result, id, SLICE_EMPTY);
		if (each_fits && is_wanted && !desk_check_policy(lease, next, &err)) {
			report("the approval %s does not hold for a sandbox of %s: %s", id,
			       lease->desk.docket.terms.workload, err.cause);
			continue;
		}
		json_decref(result);
		result = MOVE(next);
	}
	return result;
}

json_t *standing_apply(const struct lease *lease, json_t *policy)
{
	struct error err;
	json_auto_t *whole = apply(lease, policy, false);
	return whole == policy || desk_check_policy(lease, whole, &err) ? MOVE(whole)
									: apply(lease, policy, true);
}

json_t *standing_remove(const struct lease *lease, json_t *policy)
{
	json_t *result = json_incref(policy);
	JSON_EACH (approval, lease->server->config->approvals) {
		if (!result || !concerns(approval, lease))
			continue;
		json_auto_t *before = result;
		result = policy_export_set_approval(before, json_text_at(approval, "id"), SLICE_EMPTY);
	}
	return result;
}

void standing_adopt(struct server *server, json_t *approvals)
{
	json_decref(server->config->approvals);
	server->config->approvals = json_deep_copy(approvals); /* the porter's messages are wiped */
	LIST_EACH (node, &server->leases) {
		struct lease *lease = CONTAINER_OF(node, struct lease, node);
		json_auto_t *policy = standing_apply(lease, lease->policy);
		struct error err;
		if (policy == lease->policy || lease_reload(lease, policy, &err))
			continue;
		/* It must not keep a rule that has been taken back. */
		report("froze %s, which cannot take a reviewer's decision: %s", lease->tenant->name,
		       err.cause);
		lease_freeze(lease, FROZEN_BY_ADMIN);
	}
}

void standing_undo(struct server *server, const char *id)
{
	if (!server->undone_approvals)
		server->undone_approvals = json_object();
	json_object_set_new(server->undone_approvals, id, json_true());
}

size_t standing_count(const struct server *server)
{
	size_t count = 0;
	JSON_EACH (approval, server->config->approvals)
		count += !is_undone(server, approval);
	return count;
}
