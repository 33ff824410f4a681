/* Which endpoints a program's connection matches, and what they say about it as a whole. */
#include "policy/decision.h"
#include "policy/draft.h"

struct judging {
	const struct policy *policy;
	const struct program *program;
	struct arena *arena;
	struct policy_connection *out;
	/* The nearest misses */
	const struct policy_endpoint *other_port, *other_program;
	const struct program_image *named_image; /* named by `other_program`, but not as it is now */
};

bool host_normalise(struct slice host, struct arena *arena, struct slice *normal)
{
	struct ip ip;
	char text[IP_TEXT_SIZE];
	if (slice_has_byte(host, ':') && ip_parse(host, &ip))
		host = slice_of_string(ip_format(&ip, text));
	host.len -= host.len > 1 && slice_ends_with(host, SLICE("."));
	return arena_copy_lower(arena, host, normal);
}

static enum glob_result names_path(const struct policy_binary *binary, struct slice path)
{
	if (binary->glob)
		return glob_match(binary->glob, path);
	return slice_equal(binary->path, path) ||
			       (binary->resolved.len && slice_equal(binary->resolved, path))
		       ? GLOB_HIT
		       : GLOB_MISS;
}

static bool is_genuine(const struct policy_binary *binary, const struct program_image *image)
{
	return image->trust == IMAGE_TRUSTED &&
	       (!binary->sha256.len ||
		(image->hashed && memcmp(image->sha256, binary->digest, SHA256_SIZE) == 0));
}

static enum glob_result admits_program(struct judging *j, const struct policy_endpoint *endpoint)
{
	size_t image_count = j->program->identity == PROGRAM_KNOWN ? j->program->image_count : 0;
	CONF_EACH (const struct policy_binary, binary, endpoint->entry->binaries) {
		if (binary->is_any_program)
			return GLOB_HIT;
		for (size_t i = 0; i < image_count && (!i || binary->inherit); i++) {
			const struct program_image *image = &j->program->images[i];
			enum glob_result result = names_path(binary, image->path);
			if (result == GLOB_FAILED || (result == GLOB_HIT && is_genuine(binary, image)))
				return result;
			if (result == GLOB_HIT && !j->named_image) {
				j->named_image = image;
				j->other_program = endpoint;
			}
		}
	}
	if (!j->other_program)
		j->other_program = endpoint;
	return GLOB_MISS;
}

static int compare_order(const void *left, const void *right)
{
	const struct policy_endpoint *a = *(struct policy_endpoint *const *)left,
				     *b = *(struct policy_endpoint *const *)right;
	return (a->order > b->order) - (a->order < b->order);
}

static bool deny_bad_glob(struct judging *j, const struct policy_endpoint *endpoint)
{
	decision_credit(&j->out->decision, endpoint, NULL);
	decision_deny(&j->out->decision, j->arena, "bad_glob",
		      "a host or binary glob in the policy is malformed, or cannot judge this value");
	return false;
}

/* Such a host might have been meant to match, and to bring deny rules. */
static bool check_malformed_hosts(struct judging *j)
{
	for (size_t i = 0; j->policy->hosts->has_fault && i < j->policy->endpoint_count; i++) {
		const struct policy_endpoint *endpoint = j->policy->endpoints[i];
		struct judging apart = *j;
		if (endpoint_has_port(endpoint, j->out->port) && glob_check(endpoint->host, GLOB_HOST) &&
		    admits_program(&apart, endpoint) != GLOB_MISS)
			return deny_bad_glob(j, endpoint);
	}
	return true;
}

static bool find_endpoints(struct judging *j)
{
	struct policy_connection *out = j->out;
	struct glob_hits hits;
	size_t found = 0;
	if (!glob_search(j->policy->hosts, out->host, &hits))
		return deny_bad_glob(j, NULL);
	out->endpoints = arena_alloc(j->arena, glob_hit_count(&hits) * sizeof *out->endpoints);
	if (!out->endpoints)
		return false;
	for (uint32_t id; glob_next(&hits, &id);)
		out->endpoints[found++] = j->policy->endpoints[id];
	qsort(out->endpoints, found, sizeof *out->endpoints, compare_order);
	for (size_t i = 0; i < found; i++) {
		const struct policy_endpoint *endpoint = out->endpoints[i];
		if (!endpoint_has_port(endpoint, out->port)) {
			j->other_port = j->other_port || !endpoint->host.len ? j->other_port : endpoint;
			continue;
		}
		enum glob_result result = admits_program(j, endpoint);
		if (result == GLOB_FAILED)
			return deny_bad_glob(j, endpoint);
		if (result == GLOB_HIT)
			out->endpoints[out->endpoint_count++] = endpoint;
	}
	return check_malformed_hosts(j);
}

static void explain_miss(struct judging *j)
{
	struct policy_decision *d = &j->out->decision;
	struct slice host = j->out->host;
	unsigned port = j->out->port;
	const struct program_image *named = j->named_image;
	decision_credit(d, j->other_program ? j->other_program : j->other_port, NULL);
	if (named && named->trust == IMAGE_TRUSTED)
		decision_deny(d, j->arena, "binary_hash_mismatch",
			      "%.*s does not have the SHA-256 that the policy pins", QUOTED(named->path));
	else if (named)
		decision_deny(d, j->arena,
			      named->trust == IMAGE_CHANGED ? "binary_changed" : "binary_tainted",
			      "%.*s has lost the rights of rules that name it: %.*s", QUOTED(named->path),
			      QUOTED(named->distrust_reason));
	else if (j->other_program)
		decision_deny(d, j->arena, "binary_not_allowed",
			      "no rule allows %.*s to reach %.*s:%u; it is open only to other programs",
			      QUOTED(j->program->identity == PROGRAM_KNOWN
					     ? j->program->images[0].path
					     : SLICE("an unidentified program")),
			      QUOTED(host), port);
	else if (j->other_port)
		decision_deny(d, j->arena, "port_not_allowed",
			      "no rule allows %.*s:%u; that host is listed only with other ports",
			      QUOTED(host), port);
	else
		decision_deny(d, j->arena, "host_not_allowed", "no rule allows %.*s:%u", QUOTED(host), port);
}

static bool settle_addresses(struct judging *j)
{
	struct policy_connection *out = j->out;
	bool named = false, named_openly = false, public_only = false;
	for (size_t i = 0; i < out->endpoint_count; i++) {
		const struct policy_endpoint *e = out->endpoints[i];
		bool is_exact = slice_equal(e->host, out->host) && !slice_has_byte(e->host, '*');
		if (e->bad_address.len) {
			decision_credit(&out->decision, e, NULL);
			decision_deny(&out->decision, j->arena, "bad_allowed_ips",
				      "the endpoint's allowed_ips holds %.*s, which can never be allowed",
				      QUOTED(e->bad_address));
			return false;
		}
		if (e->addresses.scope)
			out->addresses = e->addresses;
		named |= is_exact;
		named_openly |= is_exact && !e->public_only && !endpoint_is_blanket(e);
		public_only |= e->public_only;
	}
	struct ip ip;
	bool is_specific = named || out->addresses.scope || ip_parse(out->host, &ip);
	bool private_too = named_openly || (is_specific && !public_only);
	if (!out->addresses.scope)
		out->addresses.scope = private_too ? ADDRESS_PRIVATE_TOO : ADDRESS_PUBLIC;
	out->host_loopback = named && private_too && slice_equal(out->host, HOST_LOOPBACK);
	if (!is_specific || !is_control_port(out->port))
		return true;
	decision_deny(
		&out->decision, j->arena, "control_port",
		"port %u belongs to Kubernetes or etcd, and is never allowed on a host that may be internal",
		out->port);
	return false;
}

static bool select_middlewares(struct judging *j)
{
	struct policy_connection *out = j->out;
	if (!j->policy->middleware_count)
		return true;
	out->middlewares = arena_array(j->arena, j->policy->middleware_count, sizeof *out->middlewares);
	for (size_t i = 0; out->middlewares && i < j->policy->middleware_count; i++) {
		const struct policy_middleware *stage = j->policy->middlewares[i];
		if (glob_match(stage->include, out->host) != GLOB_MISS &&
		    glob_match(stage->exclude, out->host) != GLOB_HIT)
			out->middlewares[out->middleware_count++] = stage;
	}
	return out->middlewares;
}

static void settle_handling(struct policy_connection *out)
{
	for (size_t i = 0; i < out->endpoint_count; i++) {
		const struct policy_endpoint *e = out->endpoints[i];
		bool has_credentials =
			e->credentials.provider.len || e->entry->source->kind == SOURCE_PROVIDER;
		out->inspected |= e->inspected != PROTOCOL_NONE;
		out->reads_path |= e->inspected && e->reads_path;
		out->allow_uninspected_credentials |= e->credentials.allow_uninspected_credentials;
		out->has_credentials |= has_credentials && !e->credentials.allow_uninspected_credentials;
		if (e->protocol == PROTOCOL_TCP)
			out->handling = POLICY_TCP;
		else if (e->tls == TLS_SKIP && !out->handling)
			out->handling = POLICY_TLS_SKIP;
	}
	if (out->inspected)
		out->handling = POLICY_PARSE;
}

bool connection_may_go_unread(const struct policy_connection *connection, struct arena *arena,
			      struct policy_decision *decision)
{
	for (size_t i = 0; i < connection->middleware_count; i++) {
		const struct policy_middleware *stage = connection->middlewares[i];
		if (stage->on_error != ON_ERROR_FAIL_OPEN) {
			decision->origin = stage->node;
			decision_deny(decision, arena, "middleware_failed",
				      "the middleware %.*s cannot read this traffic, and fails closed",
				      QUOTED(stage->name));
			return false;
		}
	}
	if (connection->has_credentials)
		decision_deny(decision, arena, "uninspected_credentials",
			      "this endpoint has credentials, so traffic that cannot be read needs "
			      "allow_uninspected_credentials");
	return !connection->has_credentials;
}

static void admit_unlisted(struct judging *j)
{
	struct policy_connection *out = j->out;
	if (!draft_could_lift(out->decision.code) || is_control_port(out->port) || !select_middlewares(j))
		return;
	out->unlisted = out->decision;
	out->addresses.scope = ADDRESS_PUBLIC;
	decision_allow(&out->decision, SLICE("no endpoint matches, so each request is weighed by itself"));
}

static void judge(struct judging *j)
{
	struct policy_connection *out = j->out;
	if (j->program->identity == PROGRAM_UNKNOWN) {
		decision_deny(&out->decision, j->arena, "unknown_program",
			      "no program was seen to make this connection");
		return;
	}
	if (!find_endpoints(j))
		return;
	if (!out->endpoint_count) {
		explain_miss(j);
		if (out->leniency)
			admit_unlisted(j);
		return;
	}
	decision_credit(&out->decision, out->endpoints[0], NULL);
	settle_handling(out);
	if (settle_addresses(j) && select_middlewares(j) &&
	    (!out->handling || connection_may_go_unread(out, j->arena, &out->decision)))
		decision_allow(&out->decision, SLICE("an endpoint matches the host, port and program"));
}

void policy_judge_connection(const struct policy *policy, const struct program *program, struct slice host,
			     uint16_t port, struct arena *arena, struct policy_connection *out)
{
	*out = (struct policy_connection){
		.decision.layer = "connect", .port = port, .host = SLICE_EMPTY, .leniency = policy->leniency
	};
	decision_out_of_memory(&out->decision); /* stands if no step gets to say anything else */
	if (host_normalise(host, arena, &out->host))
		judge(&(struct judging){ policy, program, arena, .out = out });

	out->other_bytes = out->decision;
	if (!out->decision.verdict)
		return;
	if (out->unlisted.code && out->leniency == POLICY_ASKS) {
		out->other_bytes = out->unlisted;
	} else if (out->inspected) {
		out->other_bytes.verdict = POLICY_DENY;
		out->other_bytes.code = "not_http";
		out->other_bytes.reason =
			SLICE("this endpoint has request rules, and these bytes are not HTTP");
	} else {
		connection_may_go_unread(out, arena, &out->other_bytes);
	}
}
