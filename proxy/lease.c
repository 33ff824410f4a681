#include "proxy/lease.h"

#include "common/clock.h"
#include "common/text.h"
#include "policy/export.h"
#include "proxy/control.h"
#include "proxy/grants.h"
#include "proxy/quarantine.h"
#include "proxy/remote.h"
#include "proxy/standing.h"

#include <openssl/hmac.h>

#define SUMMARY_LIMIT MIB

/* A launcher that is itself stopped cannot say that it has heard. Its traffic obeys all the same. */
enum { LAUNCHER_SECONDS = 5, LONGEST_NAME = 255, MOST_LABELS = 32 };

json_t *lease_describe(struct lease *lease)
{
	struct tenant *tenant = lease->tenant;
	const struct rulebook *rulebook = tenant->rulebook;
	char hash[POLICY_HASH_SIZE];
	const char *state = lease->is_stopping ? "stopping" : lease->frozen ? "frozen" : "running";
	json_t *description = json_pack(
		"{ss ss sI ss sI sI s{sI ss sI sf sI sb}}", "id", lease->id, "name", tenant->name, "uid",
		(json_int_t)lease->uid, "state", state, "connections", (json_int_t)tenant->usage.connections,
		"denied", (json_int_t)summary_total(&tenant->summary, SUMMARY_DENIED), "policy", "revision",
		(json_int_t)rulebook->revision, "hash", policy_hash(rulebook->policy, hash), "loaded",
		(json_int_t)(lease->loaded_us / 1000000), "load_ms", (double)lease->load_duration_us / 1000,
		"rules", (json_int_t)policy_rule_count(rulebook->policy), "ceiling",
		rulebook->settings->ceiling != NULL);
	json_object_set_new(description, "sentinel", sentry_describe(&tenant->sentry, false));
	json_object_update_missing(description, lease->details);
	return description;
}

static void answer_waiter(struct peer *waiter, json_t *message)
{
	list_remove(&waiter->waiting);
	deadline_clear(&waiter->patience);
	peer_answer(waiter, message);
}

static void release_waiters(struct lease *lease, bool is_noted)
{
	LIST_EACH (node, &lease->waiters) {
		struct peer *waiter = CONTAINER_OF(node, struct peer, waiting);
		if (is_noted || !waiter->needs_launcher)
			answer_waiter(waiter,
				      json_pack("{ssso}", "type", "done", "sandbox", lease_describe(lease)));
	}
}

static void tell_launcher(struct lease *lease)
{
	/* Only a shared proxy can come back, so only its launchers need the policy. */
	json_t *policy = server_is_shared(lease->server) ? lease->policy : NULL;
	lease->awaits_note = peer_offer(
		lease->launcher, json_pack("{ss sI sO* si sb sO* so*}", "type", "state", "revision",
					   (json_int_t)lease->tenant->rulebook->revision, "policy", policy,
					   "frozen", lease->frozen, "stop", lease->is_stopping, "finding",
					   lease->untold_finding, "review", desk_take_news(lease)));
	lease->has_news = !lease->awaits_note;
	if (lease->has_news)
		deadline_set(&lease->server->loop, &lease->retelling, 0);
	else
		json_decref(MOVE(lease->untold_finding));
}

static void advance(struct lease *lease)
{
	if (!lease->is_adopted || lease->is_closing)
		return;
	if (lease->has_news && !lease->awaits_note)
		tell_launcher(lease);
	release_waiters(lease, !lease->has_news && !lease->awaits_note && !lease->is_stopping);
}

static void on_retelling(struct deadline *deadline)
{
	advance(CONTAINER_OF(deadline, struct lease, retelling));
}

void lease_announce(struct lease *lease)
{
	lease->has_news = true;
	advance(lease);
}

void lease_noted(struct lease *lease)
{
	lease->awaits_note = false;
	advance(lease);
}

static void on_impatience(struct deadline *deadline)
{
	struct error err;
	error_invalid(
		&err,
		"it holds for the sandbox's traffic, but the launcher does not answer; is it suspended?");
	answer_waiter(CONTAINER_OF(deadline, struct peer, patience), control_error(&err));
}

void lease_await(struct lease *lease, struct peer *peer, bool needs_launcher)
{
	peer->needs_launcher = needs_launcher;
	list_append(&lease->waiters, &peer->waiting);
	peer->patience.expire = on_impatience;
	deadline_set(&lease->server->loop, &peer->patience, LAUNCHER_SECONDS);
}

static void on_adopted(struct task *task)
{
	struct lease *lease = CONTAINER_OF(task, struct lease, adopted);
	struct tenant *tenant = lease->tenant;
	lease->is_adopted = true;
	if (!lease->is_ready && lease->launcher) {
		struct slice ca = authority_pem(tenant->authority);
		peer_answer(lease->launcher,
			    json_pack("{ss ss ss% so so}", "type", "ready", "id", lease->id, "ca", ca.at,
				      ca.len, "environment",
				      tenant->keyring ? keyring_environment(tenant->keyring) : json_object(),
				      "granted", grants_shapes(lease)));
	}
	lease->is_ready = true;
	advance(lease);
}

static enum tenant_mode mode_of(const struct lease *lease)
{
	return lease->frozen || lease->is_stopping ? TENANT_FROZEN
	       : lease->is_draining                ? TENANT_DRAINING
						   : TENANT_RUNNING;
}

static void change(struct lease *lease, struct rulebook *rulebook)
{
	if (lease->is_closing)
		return;
	lease->is_adopted = false;
	lease->has_news = true;
	tenant_change(lease->tenant, rulebook, mode_of(lease));
}

void lease_freeze(struct lease *lease, enum frozen frozen)
{
	if (!frozen || frozen > lease->frozen)
		lease->frozen = frozen;
	if (!frozen)
		sentry_pardon(&lease->tenant->sentry);
	change(lease, lease->tenant->rulebook);
}

void lease_stop(struct lease *lease)
{
	lease->is_stopping = true;
	change(lease, lease->tenant->rulebook);
}

/* A launcher has checked its first policy against its wallet; `policy set` has no wallet. */
static bool check_bindings(const struct tenant *tenant, const struct policy *policy, struct error *err)
{
	size_t cursor = 0;
	for (struct slice name; tenant && (name = policy_next_bound_provider(policy, &cursor)).len;)
		if (!keyring_may_bind(tenant->keyring, name))
			return error_invalid(err,
					     "credential_binding names %.*s, which is not among the "
					     "sandbox's own providers without endpoints",
					     SLICE_ARGS(name));
	return true;
}

static struct rulebook *load(struct lease *lease, json_t *given, uint32_t revision, struct error *err)
{
	uint64_t started_us = clock_us(CLOCK_MONOTONIC);
	json_auto_t *policy = standing_apply(lease, given);
	struct rulebook *rulebook = rulebook_new(policy, lease->server->settings, revision, err);
	if (!rulebook || !check_bindings(lease->tenant, rulebook->policy, err) ||
	    !desk_admit(lease, rulebook->policy, err)) {
		rulebook_release(rulebook);
		return NULL;
	}
	lease->load_duration_us = clock_us(CLOCK_MONOTONIC) - started_us;
	lease->loaded_us = clock_us(CLOCK_REALTIME);
	json_incref(policy);
	json_decref(lease->policy);
	lease->policy = policy;
	return rulebook;
}

bool lease_reload(struct lease *lease, json_t *policy, struct error *err)
{
	struct rulebook *rulebook = load(lease, policy, lease->tenant->rulebook->revision + 1, err);
	if (rulebook)
		change(lease, rulebook);
	rulebook_release(rulebook);
	return rulebook;
}

bool lease_set_policy(struct lease *lease, const json_t *policy, struct error *err)
{
	/* The change would be lost when it moves to another replica. */
	if (lease->remote)
		return error_invalid(err, "%s is remote: change the policy of its workload, and reload",
				     lease->tenant->name);
	json_auto_t *merged = policy_export_replace_files(lease->policy, policy);
	return (merged ? lease_reload(lease, merged, err)
		       : error_invalid(err, "the new policy is damaged")) ||
	       error_prefix(err, "the old policy stays");
}

void lease_adopt_settings(struct lease *lease)
{
	struct error err;
	grants_review(lease);
	if (lease->is_closing)
		return;
	json_auto_t *policy = lease->remote ? remote_client_policy(lease->remote, lease->policy)
					    : json_incref(lease->policy);
	if (lease_reload(lease, policy, &err))
		return;
	/* The reload puts back those that still fit. */
	json_auto_t *bare = standing_remove(lease, policy);
	if (bare != policy && lease_reload(lease, bare, &err))
		return;
	/* It must not go on under a ceiling that has been lowered. */
	report("froze %s, which cannot take the new configuration: %s", lease->tenant->name, err.cause);
	lease_freeze(lease, FROZEN_BY_ADMIN);
}

static void lease_free(struct lease *lease)
{
	list_remove(&lease->node);
	deadline_clear(&lease->retelling);
	tenant_free(lease->tenant);
	desk_free(lease);
	json_decref(lease->policy);
	json_decref(lease->details);
	json_decref(lease->untold_finding);
	json_decref(lease->granted);
	remote_client_release(lease->remote);
	free(lease);
}

static json_t *closing_words(struct lease *lease)
{
	AUTO(buffer_free) struct buffer summary = buffer_with_limit(SUMMARY_LIMIT);
	summary_write(&lease->tenant->summary, &summary);
	const struct error *failure = audit_log_failure(lease->server->workforce.log);
	return json_pack("{ss so* so* ss* so*}", "type", "closed", "finding", MOVE(lease->untold_finding),
			 "review", desk_take_news(lease), "summary", buffer_string(&summary), "cause",
			 failure ? control_printable(failure->cause) : NULL);
}

static void on_closed(struct task *task)
{
	struct lease *lease = CONTAINER_OF(task, struct lease, closed);
	struct server *server = lease->server;
	struct peer *launcher = lease->launcher;
	release_waiters(lease, true);
	if (launcher) {
		peer_answer(launcher, closing_words(lease));
		launcher->lease = NULL;
		peer_free(launcher);
	} else {
		json_decref(desk_take_news(lease)); /* the porter still hears it */
	}
	lease_free(lease);
	server_check_end(server);
}

void lease_close(struct lease *lease)
{
	if (!lease->is_closing)
		tenant_close(lease->tenant, &lease->closed);
	lease->is_closing = true;
}

void lease_drain(struct lease *lease, bool is_overdue)
{
	const struct usage *usage = &lease->tenant->usage;
	if (!lease->is_draining) {
		lease->is_draining = true;
		loop_post(&lease->server->loop, &lease->desk.docket.attention);
		change(lease, lease->tenant->rulebook);
	} else if (lease->is_adopted &&
		   (is_overdue || lease->frozen || (!usage->requests && !usage->budget.used))) {
		lease_close(lease);
	}
}

static bool is_short_text(const char *text)
{
	return text && *text && strlen(text) <= LONGEST_NAME;
}

static bool check_order(const struct peer *launcher, json_t *order, struct error *err)
{
	const char *name = json_text_at(order, "name"), *key;
	json_t *labels = json_object_get(order, "labels"), *value;
	if (!is_short_text(name) || !is_short_text(json_text_at(order, "command")) ||
	    !is_short_text(json_text_at(order, "seed")) || (labels && !json_is_object(labels)))
		return error_invalid(err, "the order for a sandbox is malformed");
	if (json_object_size(labels) > MOST_LABELS)
		return error_limit(err, "a sandbox can have at most %d labels", MOST_LABELS);
	json_object_foreach (labels, key, value)
		if (!is_short_text(key) || !is_short_text(json_string_value(value)))
			return error_limit(err, "a label's name and value must have from 1 to %d bytes",
					   LONGEST_NAME);
	LIST_EACH (node, &launcher->server->leases) {
		const struct lease *other = CONTAINER_OF(node, struct lease, node);
		if (other->uid == launcher->credentials.uid && !other->is_closing &&
		    strcmp(other->tenant->name, name) == 0)
			return error_invalid(err, "you already have a sandbox named %s", name);
	}
	return true;
}

/* The launcher's seed stays the same, so a proxy that has restarted derives the same key. The user's id or
 * the workload's name is part of it, so a seed is of no use to anyone else. */
static bool derive_identity(struct lease *lease, const char *seed, uint8_t key[SHA256_SIZE])
{
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(4 * KIB);
	uint8_t digest[SHA256_SIZE];
	if (!(lease->remote
		      ? buffer_printf(&text, "workload %s %s", remote_client_workload(lease->remote), seed)
		      : buffer_printf(&text, "%u %s", lease->uid, seed)) ||
	    !HMAC(EVP_sha256(), lease->server->config->key, SERVER_KEY_SIZE, buffer_slice(&text).at,
		  buffer_len(&text), key, NULL) ||
	    !EVP_Digest(key, SHA256_SIZE, digest, NULL, EVP_sha256(), NULL))
		return false;
	buffer_clear(&text);
	text_add_hex(&text, slice_of(digest, sizeof lease->id / 2));
	return slice_to_string(buffer_slice(&text), lease->id, sizeof lease->id);
}

static json_t *make_details(const struct lease *lease, json_t *order)
{
	json_t *given = json_object_get(order, "labels");
	json_t *labels = given ? json_deep_copy(given) : json_object();
	/* In a shared log, a sandbox's name alone does not say whose it is. */
	if (server_is_shared(lease->server) &&
	    json_object_set_new(labels, "uid", json_sprintf("%u", lease->uid)) != 0)
		json_decref(MOVE(labels));
	if (lease->remote &&
	    json_object_set_new(labels, "workload", json_string(remote_client_workload(lease->remote))) != 0)
		json_decref(MOVE(labels));
	return json_pack("{ss sI sI so}", "command", json_text_at(order, "command"), "pid",
			 (json_int_t)(lease->remote ? 0 : lease->launcher->credentials.pid), "started",
			 json_number_at(order, "started"), "labels", labels);
}

static bool open_tenant(struct lease *lease, json_t *order, struct packet_fds *fds, struct error *err)
{
	uint8_t key[SHA256_SIZE];
	/* A copy, as the order is wiped. */
	json_auto_t *policy = json_deep_copy(json_object_get(order, "policy"));
	if (!grants_take(lease, order, err))
		return false;
	if (!(lease->details = make_details(lease, order)) ||
	    !derive_identity(lease, json_text_at(order, "seed"), key))
		return error_memory(err);
	struct rulebook *rulebook = load(lease, policy, (uint32_t)json_number_at(order, "revision"), err);
	if (rulebook) {
		struct tenant_terms terms = {
			.name = json_text_at(order, "name"),
			.labels = json_object_get(lease->details, "labels"),
			.credentials = json_object_get(order, "credentials"),
			.grants = { json_object_size(lease->granted), lease->server->config->grants },
			.rulebook = rulebook,
			.mode = mode_of(lease),
			.key = slice_of(key, sizeof key),
			.handoff_socket = fd_move(&fds->fd[0]),
			.broker_socket = fds->count > 1 ? fd_move(&fds->fd[1]) : -1,
			.inlet = remote_client_inlet(lease->remote),
			.adopted = &lease->adopted,
			.owner = lease->uid,
			.sentry = sentry_terms_import(json_object_get(order, "sentinel")),
			.alarm = &lease->alarm,
			.docket = &lease->desk.docket,
		};
		lease->tenant = tenant_open(&lease->server->workforce, &lease->server->loop, &terms, err);
	}
	explicit_bzero(key, sizeof key);
	rulebook_release(rulebook);
	return lease->tenant;
}

bool lease_open(struct peer *launcher, json_t *order, struct packet_fds *fds, struct error *err)
{
	if (!fds->count && !launcher->remote)
		return error_invalid(err, "the order for a sandbox lacks its supervisor's socket");
	for (size_t i = 0; i < fds->count; i++)
		if (!packet_is_socket(fds->fd[i]))
			return error_invalid(err,
					     "the order for a sandbox has a descriptor of the wrong kind");
	if (!check_order(launcher, order, err))
		return false;
	struct lease *lease = malloc(sizeof *lease);
	if (!lease)
		return error_memory(err);
	*lease = (struct lease){
		.server = launcher->server,
		.launcher = launcher,
		.remote = remote_client_hold(launcher->remote),
		.uid = launcher->credentials.uid,
		.frozen = (enum frozen)size_min((size_t)json_number_at(order, "frozen"), FROZEN_BY_ADMIN),
		.adopted.run = on_adopted,
		.closed.run = on_closed,
		.retelling.expire = on_retelling,
		.alarm.run = quarantine_on_alarm,
	};
	list_init(&lease->waiters);
	if (!desk_open(lease, order, err) || !open_tenant(lease, order, fds, err)) {
		lease_free(lease);
		return false;
	}
	launcher->lease = lease;
	list_append(&lease->server->leases, &lease->node);
	return true;
}
