#include "cli/serve_remote.h"

#include "cli/policy.h"
#include "cli/presets.h"
#include "conf/json.h"
#include "credstore/order.h"
#include "policy/bundle.h"
#include "proxy/control.h"
#include "proxy/remote_address.h"
#include "proxy/remote_tls.h"

enum { DEFAULT_SANDBOXES = 1024, MOST_LABELS = 16, LONGEST_LABEL = 255 };

static bool parse_listener(const struct serve_remote *section, struct remote_address *address,
			   struct error *err)
{
	return (section->listen.len &&
		remote_address_parse_listener((const char *)section->listen.at, address)) ||
	       conf_error(err, conf_at(section->node, "listen"),
			  "`listen` must be PORT, IP:PORT or vsock:PORT");
}

bool serve_remote_listen(const struct serve_config *config, int *listener, struct error *err)
{
	struct remote_address address;
	return !config->remote.node || (parse_listener(&config->remote, &address, err) &&
					((*listener = remote_address_listen(&address)) >= 0 ||
					 error_errno(err, "cannot listen on %s", config->remote.listen.at)));
}

static bool attach_providers(const struct serve_workload *entry, const json_t *credentials, json_t *providers,
			     struct policy_bundle *bundle, struct error *err)
{
	CONF_EACH (const struct slice, provider, entry->providers) {
		const char *name = (const char *)provider->at;
		struct slice profile = json_member(json_object_get(credentials, name), "profile");
		if (json_object_get(providers, name))
			continue;
		if (json_object_set_new(providers, name, json_null()) != 0)
			return error_memory(err);
		if (profile.len && !policy_bundle_add_provider(bundle, name, profile, err))
			return false;
	}
	return true;
}

/* As a sandbox's would be when it opens, so that a mistake shows at the reload and not then. */
static bool check_variables(const json_t *credentials, json_t *providers, struct error *err)
{
	json_auto_t *order = order_new();
	const char *name;
	json_t *nothing;
	json_object_foreach (providers, name, nothing)
		if (!order_merge(order, json_object_get(json_object_get(credentials, name), "order"), err))
			return false;
	return true;
}

static bool apply_presets(const struct serve_workload *entry, struct policy_bundle *bundle,
			  json_t *furnishings, struct error *err)
{
	struct run_options options = { .arena = arena_with_limit(64 * MIB), .bundle = bundle };
	bool is_done = true;
	CONF_EACH (const struct slice, preset, entry->presets)
		is_done =
			is_done && presets_choose(&options, preset->len ? (const char *)preset->at : "", err);
	is_done = is_done && presets_apply(&options, err);
	for (size_t i = 0; is_done && i < options.request.variables.count; i++)
		is_done = json_array_append_new(json_object_get(furnishings, "variables"),
						json_string(options.request.variables.items[i])) == 0 ||
			  error_memory(err);
	for (const struct sandbox_file *file = options.request.files; is_done && file; file = file->next)
		is_done = json_array_append_new(json_object_get(furnishings, "files"),
						json_pack("{ss so}", "path", file->path, "content",
							  json_of_slice(file->content))) == 0 ||
			  error_memory(err);
	arena_free(&options.arena);
	return is_done;
}

static json_t *load_policy(struct serve_config *config, const struct serve_workload *entry,
			   const json_t *credentials, json_t *providers, json_t *furnishings,
			   struct error *err)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	error_memory(err);
	if (!bundle ||
	    (entry->policy.len &&
	     !policy_bundle_add_file(bundle, serve_config_path(config, entry->policy), err)) ||
	    !apply_presets(entry, bundle, furnishings, err) ||
	    !attach_providers(entry, credentials, providers, bundle, err) ||
	    !check_variables(credentials, providers, err) || !policy_bundle_finish(bundle, false, err))
		return NULL;
	struct policy_strings bound = policy_bundle_sandbox(bundle)->providers;
	if (bound.count) {
		error_invalid(err,
			      "credential_binding names %s, which only its `hosts` or `profile` can bind",
			      bound.items[0]);
		return NULL;
	}
	command_policy_report_warnings(bundle);
	return policy_bundle_export(bundle);
}

static bool read_labels(const struct serve_workload *entry, json_t *labels, struct error *err)
{
	const struct slice *values = entry->labels.items;
	for (size_t i = 0; i < entry->labels.count; i++) {
		struct slice key = entry->labels.keys[i]->text;
		if (i == MOST_LABELS || !key.len || !values[i].len ||
		    size_max(key.len, values[i].len) > LONGEST_LABEL)
			return conf_error(err, entry->labels.keys[i],
					  "a workload can have %d labels, whose names and values have from 1 "
					  "to %d bytes",
					  MOST_LABELS, LONGEST_LABEL);
		if (json_object_set_new(labels, (const char *)key.at, json_of_slice(values[i])) != 0)
			return error_memory(err);
	}
	return true;
}

static bool add_workload(struct serve_config *config, size_t index, const json_t *credentials,
			 json_t *workloads, struct error *err)
{
	const struct serve_workload *entry =
		(const struct serve_workload *)config->remote.workloads.items + index;
	const struct conf_node *key = config->remote.workloads.keys[index];
	const char *name = key->text.len ? (const char *)key->text.at : "", *other_name;
	struct slice identity = entry->identity.len ? entry->identity : key->text;
	json_t *other;
	if (!control_is_plain_name(name))
		return conf_error(err, key,
				  "a workload's name has up to %d letters, digits, `.`, `_` and `-`",
				  CONTROL_LONGEST_NAME);
	if (!entry->policy.len && !entry->presets.count)
		return conf_error(err, key, "the workload %s needs a `policy` or `presets`", name);
	json_object_foreach (workloads, other_name, other)
		if (slice_equal(json_member(other, "identity"), identity))
			return conf_error(err, key, "%s has the same identity as %s", name, other_name);
	json_auto_t *providers = json_object(), *labels = json_object();
	json_auto_t *furnishings = json_pack("{s[] s[]}", "variables", "files");
	json_t *policy = read_labels(entry, labels, err)
				 ? load_policy(config, entry, credentials, providers, furnishings, err)
				 : NULL;
	if (!policy)
		return error_prefix(err, "the workload %s", name);
	return json_object_set_new(
		       workloads, name,
		       json_pack("{sO so so sO sO sI s{ss si}}", "furnishings", furnishings, "identity",
				 json_of_slice(identity), "policy", policy, "providers", providers, "labels",
				 labels, "sandboxes",
				 (json_int_t)(entry->sandboxes ? entry->sandboxes : DEFAULT_SANDBOXES),
				 "review", "workload", name, "leniency",
				 entry->ask ? POLICY_ASKS : POLICY_STRICT)) == 0 ||
	       error_memory(err);
}

static json_t *load_tls(struct serve_config *config, struct error *err)
{
	const struct serve_remote *section = &config->remote;
	const struct remote_tls_files files = { serve_config_path(config, section->certificate),
						serve_config_path(config, section->key),
						serve_config_path(config, section->client_ca) };
	AUTO(secret_json_freep) json_t *contents = remote_tls_read(&files, err);
	AUTO(SSL_CTX_freep) SSL_CTX *context = contents ? remote_tls_context(contents, true, err) : NULL;
	if (context &&
	    ASN1_TIME_cmp_time_t(X509_get0_notAfter(SSL_CTX_get0_certificate(context)), time(NULL)) < 0)
		report("warning: %s has expired, so no remote sandbox will accept it", files.certificate);
	return context ? MOVE(contents) : NULL;
}

bool serve_remote_add(struct serve_config *config, json_t *settings, struct error *err)
{
	if (!config->remote.node)
		return true;
	json_auto_t *workloads = json_object();
	for (size_t i = 0; i < config->remote.workloads.count; i++)
		if (!add_workload(config, i, json_object_get(settings, "credentials"), workloads, err))
			return false;
	json_t *tls = parse_listener(&config->remote, &(struct remote_address){ 0 }, err)
			      ? load_tls(config, err)
			      : NULL;
	return tls && (json_object_set_new(settings, "remote",
					   json_pack("{so sO}", "tls", tls, "workloads", workloads)) == 0 ||
		       error_memory(err));
}
