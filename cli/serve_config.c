#include "cli/serve_config.h"

#include "audit/log.h"
#include "cli/policy.h"
#include "common/file.h"
#include "common/ip.h"
#include "common/units.h"
#include "credstore/encoding.h"
#include "policy/bundle.h"
#include "proxy/remote_address.h"
#include "proxy/tls.h"
#include "review/notice.h"
#include "review/settings.h"

#include <grp.h>
#include <libgen.h>
#include <pwd.h>

enum { DEFAULT_DRAIN_SECONDS = 30 };

#define COUNT CONF_RANGE(1, INT32_MAX)
#define RECORD(record, keys) (&(const struct conf_type)CONF_RECORD_OF(record, keys))

static const struct conf_key limit_keys[] = {
	{ CONF_KEY(struct serve_limits, connections), COUNT, .help = "Open connections" },
	{ CONF_KEY(struct serve_limits, requests), COUNT, .help = "Requests and tunnels under way" },
	{ CONF_KEY(struct serve_limits, requests_per_second), COUNT, .help = "New requests and connections" },
	{ CONF_KEY(struct serve_limits, buffered_bytes), &conf_string, .help = "Bytes held in the proxy" },
	{ CONF_KEY(struct serve_limits, names_per_minute), COUNT, .help = "Different hosts reached" },
	{ CONF_KEY(struct serve_limits, sandboxes_per_user), COUNT, .help = "Sandboxes of one user" },
	{ 0 },
};

static const struct conf_key sentinel_keys[] = {
	{ CONF_KEY(struct serve_sentinel, mode), CONF_ONE_OF("best_effort", "required"),
	  .help = "Whether a sandbox may run unwatched" },
	{ CONF_KEY(struct serve_sentinel, quarantine), &conf_flag, .help = "Freeze a sandbox at a finding" },
	{ 0 },
};

static const struct conf_key group_keys[] = {
	{ CONF_KEY(struct serve_groups, admins), &conf_strings, .help = "See and steer every sandbox" },
	{ CONF_KEY(struct serve_groups, reviewers), &conf_strings,
	  .help = "See every sandbox, and decide what it asks" },
	{ CONF_KEY(struct serve_groups, users), &conf_strings,
	  .help = "May start sandboxes; omitted, everyone may" },
	{ 0 },
};

static const struct conf_key gateway_keys[] = {
	{ CONF_KEY(struct serve_gateway, url), &conf_string, .help = "http://HOST:PORT", .required = true },
	{ CONF_KEY(struct serve_gateway, user), &conf_string, .help = "Its user name" },
	{ CONF_KEY(struct serve_gateway, password_file), &conf_string, .help = "Holds that user's password" },
	{ CONF_KEY(struct serve_gateway, ca), &conf_string, .help = "Its CA, if it inspects TLS too" },
	{ CONF_KEY(struct serve_gateway, except), &conf_strings,
	  .help = "Domains and ranges to reach directly" },
	{ 0 },
};

static const struct conf_key client_keys[] = {
	{ CONF_KEY(struct serve_client, password_file), &conf_string, .help = "Holds its password",
	  .required = true },
	{ CONF_KEY(struct serve_client, policy), &conf_string, .help = "Its policy", .required = true },
	{ CONF_KEY(struct serve_client, providers), &conf_strings, .help = "Stored credentials to attach" },
	{ 0 },
};

static const struct conf_key explicit_keys[] = {
	{ CONF_KEY(struct serve_explicit, listen), &conf_string, .help = "PORT or IP:PORT",
	  .required = true },
	{ CONF_KEY(struct serve_explicit, clients), CONF_MAP_OF(RECORD(struct serve_client, client_keys)),
	  .help = "By name", .required = true },
	{ 0 },
};

static const struct conf_key grant_keys[] = {
	{ CONF_KEY(struct serve_grant, users), &conf_strings, .help = "Users who may use it" },
	{ CONF_KEY(struct serve_grant, groups), &conf_strings, .help = "Groups that may use it" },
	{ CONF_KEY(struct serve_grant, file), &conf_string,
	  .help = "Holds its value, in place of the store" },
	{ CONF_KEY(struct serve_grant, files), CONF_MAP_OF(&conf_string),
	  .help = "The same for each field of its profile" },
	{ CONF_KEY(struct serve_grant, hosts), &conf_strings, .help = "Where a file's value may go" },
	{ CONF_KEY(struct serve_grant, profile), &conf_string, .help = "Or the profile that says so" },
	{ CONF_KEY(struct serve_grant, variable), &conf_string,
	  .help = "Holds its placeholder, without a profile" },
	{ CONF_KEY(struct serve_grant, programs), &conf_strings,
	  .help = "The only ones that may use a file's value" },
	{ 0 },
};

static const struct conf_key workload_keys[] = {
	{ CONF_KEY(struct serve_workload, policy), &conf_string, .help = "Its policy" },
	{ CONF_KEY(struct serve_workload, presets), &conf_strings, .help = "Shipped rule sets to add" },
	{ CONF_KEY(struct serve_workload, providers), &conf_strings, .help = "Credentials to attach" },
	{ CONF_KEY(struct serve_workload, identity), &conf_string,
	  .help = "The name in its certificates, if not its own" },
	{ CONF_KEY(struct serve_workload, sandboxes), COUNT, .help = "How many it may have on this proxy" },
	{ CONF_KEY(struct serve_workload, ask), &conf_flag, .help = "Hold what no rule allows for review" },
	{ CONF_KEY(struct serve_workload, labels), CONF_MAP_OF(&conf_string), .help = "For every record" },
	{ 0 },
};

static const struct conf_key remote_keys[] = {
	{ CONF_KEY(struct serve_remote, listen), &conf_string, .help = "PORT, IP:PORT or vsock:PORT",
	  .required = true },
	{ CONF_KEY(struct serve_remote, certificate), &conf_string, .help = "The proxy's, with its chain",
	  .required = true },
	{ CONF_KEY(struct serve_remote, key), &conf_string, .help = "Its key", .required = true },
	{ CONF_KEY(struct serve_remote, client_ca), &conf_string,
	  .help = "Authorities of the workloads' certificates", .required = true },
	{ CONF_KEY(struct serve_remote, workloads), CONF_MAP_OF(RECORD(struct serve_workload, workload_keys)),
	  .help = "By name" },
	{ 0 },
};

static const struct conf_key review_keys[] = {
	{ CONF_KEY(struct serve_review_keys, listen), &conf_string,
	  .help = "PORT or IP:PORT, on the instance that keeps the reviews" },
	{ CONF_KEY(struct serve_review_keys, instance), &conf_string,
	  .help = "Its HOST:PORT, on the others" },
	{ 0 },
};

static const struct conf_key keys[] = {
	{ CONF_KEY(struct serve_config, socket), &conf_string,
	  .help = "Where launchers and commands connect" },
	{ CONF_KEY(struct serve_config, log), &conf_string,
	  .help = "The decision log, or `-` for standard output" },
	{ CONF_KEY(struct serve_config, log_rotate_size), &conf_string, .help = "Rotate `log` at this size" },
	{ CONF_KEY(struct serve_config, log_keep_size), &conf_string,
	  .help = "Keep this much of its rotated files" },
	{ CONF_KEY(struct serve_config, upstream_ca), &conf_string,
	  .help = "Authorities to trust beside the system's" },
	{ CONF_KEY(struct serve_config, ceiling), &conf_string,
	  .help = "A policy that all traffic must also pass" },
	{ CONF_KEY(struct serve_config, boundary), &conf_string,
	  .help = "A policy that every sandbox's must be proved within" },
	{ CONF_KEY(struct serve_config, notices), CONF_LIST_OF(&notice_target_type),
	  .help = "Whom to tell about any sandbox" },
	{ CONF_KEY(struct serve_config, key_file), &conf_string,
	  .help = "From which CAs and placeholders derive" },
	{ CONF_KEY(struct serve_config, metrics), &conf_string,
	  .help = "PORT or IP:PORT for /metrics, or `off`" },
	{ CONF_KEY(struct serve_config, canary), &conf_string,
	  .help = "PORT or IP:PORT that a sandbox's fence must block" },
	{ CONF_KEY(struct serve_config, review), RECORD(struct serve_review_keys, review_keys),
	  .help = "One place to review for all replicas" },
	{ CONF_KEY(struct serve_config, drain), &conf_string,
	  .help = "How long SIGTERM waits for what is under way" },
	{ CONF_KEY(struct serve_config, workers), CONF_RANGE(1, 256), .help = "Threads serving connections" },
	{ CONF_KEY(struct serve_config, groups), RECORD(struct serve_groups, group_keys),
	  .help = "Who may do what" },
	{ CONF_KEY(struct serve_config, limits), RECORD(struct serve_limits, limit_keys),
	  .help = "For each sandbox" },
	{ CONF_KEY(struct serve_config, sentinel), RECORD(struct serve_sentinel, sentinel_keys),
	  .help = "For every sandbox" },
	{ CONF_KEY(struct serve_config, upstream_proxy), RECORD(struct serve_gateway, gateway_keys),
	  .help = "A corporate proxy to go through" },
	{ CONF_KEY(struct serve_config, explicit_proxy), RECORD(struct serve_explicit, explicit_keys),
	  .help = "For clients that set HTTPS_PROXY" },
	{ CONF_KEY(struct serve_config, remote), RECORD(struct serve_remote, remote_keys),
	  .help = "For sandboxes on other machines" },
	{ CONF_KEY(struct serve_config, credentials), CONF_MAP_OF(RECORD(struct serve_grant, grant_keys)),
	  .help = "Credentials to grant, by name" },
	{ 0 },
};

static bool read_size(const struct conf_node *mapping, const char *key, struct slice text, uint64_t *size,
		      struct error *err)
{
	return !text.len || (units_parse_size(text, size) && *size <= INT64_MAX) ||
	       conf_error(err, conf_at(mapping, key), "`%s` must be a size, such as 64M", key);
}

bool serve_config_load(struct serve_config *config, const char *path, struct error *err)
{
	*config = (struct serve_config){ .arena = arena_with_limit(256 * MIB),
					 .keep_size = AUDIT_LOG_KEEP_SIZE };
	const struct conf_node *document = conf_parse_file(path, &config->arena, err);
	if (!document || !conf_read(document, RECORD(struct serve_config, keys), config, &config->arena, err))
		return false;
	/* Not realpath: a link that Kubernetes swaps must be followed anew at each reload. */
	AUTO(freep) char *here = *path == '/' ? strdup("") : getcwd(NULL, 0);
	config->path = here ? arena_printf(&config->arena, "%s%s%s", here, *here ? "/" : "", path) : NULL;
	char *copy = config->path ? arena_string(&config->arena, slice_of_string(config->path)) : NULL;
	if (!copy)
		return error_errno(err, "cannot find the folder of %s", path);
	config->folder = dirname(copy);
	return review_settings_settle_notices(config->notices, config->folder, &config->arena, err) &&
	       read_size(document, "log_rotate_size", config->log_rotate_size, &config->rotate_size, err) &&
	       read_size(document, "log_keep_size", config->log_keep_size, &config->keep_size, err);
}

void serve_config_free(struct serve_config *config)
{
	arena_free(&config->arena);
}

const char *serve_config_path(struct serve_config *config, struct slice path)
{
	if (!path.len || path.at[0] == '/')
		return path.len ? (const char *)path.at : NULL;
	const char *absolute = arena_printf(&config->arena, "%s/%.*s", config->folder, SLICE_ARGS(path));
	/* Opening this fails, where NULL would read as omitted. */
	return absolute ? absolute : "";
}

const char *serve_config_log_path(struct serve_config *config)
{
	return slice_equal(config->log, SLICE("-")) ? NULL : serve_config_path(config, config->log);
}

const char *serve_config_key_path(struct serve_config *config, struct error *err)
{
	if (config->key_file.len)
		return serve_config_path(config, config->key_file);
	AUTO(freep) char *usual = file_state_path("serve.key", err);
	const char *path = usual ? arena_string(&config->arena, slice_of_string(usual)) : NULL;
	if (usual && !path)
		error_memory(err);
	return path;
}

void serve_config_report_unchangeable(const struct serve_config *running, const struct serve_config *now)
{
	const struct {
		const char *key;
		bool is_same;
	} settings[] = {
		{ "socket", slice_equal(running->socket, now->socket) },
		{ "log", slice_equal(running->log, now->log) },
		{ "log_rotate_size", running->rotate_size == now->rotate_size },
		{ "log_keep_size", running->keep_size == now->keep_size },
		{ "key_file", slice_equal(running->key_file, now->key_file) },
		{ "metrics", slice_equal(running->metrics, now->metrics) },
		{ "canary", slice_equal(running->canary, now->canary) },
		{ "review", slice_equal(running->review.listen, now->review.listen) &&
				    slice_equal(running->review.instance, now->review.instance) },
		{ "workers", running->workers == now->workers },
		{ "remote.listen", slice_equal(running->remote.listen, now->remote.listen) },
		{ "explicit_proxy.listen",
		  slice_equal(running->explicit_proxy.listen, now->explicit_proxy.listen) },
	};
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		if (!settings[i].is_same)
			report("the change to `%s` needs a restart", settings[i].key);
}

bool serve_config_listen(const struct conf_node *mapping, const char *key, struct slice address,
			 int *listener, struct error *err)
{
	struct remote_address parsed = { 0 };
	if (!address.len || !(parsed.size = ip_parse_listener((const char *)address.at, &parsed.socket)))
		return conf_error(err, conf_at(mapping, key), "`%s` must be PORT or IP:PORT", key);
	return !listener || (*listener = remote_address_listen(&parsed)) >= 0 ||
	       error_errno(err, "cannot listen on %s", address.at);
}

bool serve_config_password(struct serve_config *config, struct slice file, struct buffer *password,
			   struct error *err)
{
	return file_read_line(serve_config_path(config, file), password, err);
}

/* Takes `value`. */
static bool put(json_t *object, const char *key, json_t *value, struct error *err)
{
	return json_object_set_new(object, key, value) == 0 || error_memory(err);
}

static bool find_id(struct slice name, bool is_group, uint64_t *id)
{
	const struct group *group = name.len && is_group ? getgrnam((const char *)name.at) : NULL;
	const struct passwd *user = name.len && !is_group ? getpwnam((const char *)name.at) : NULL;
	*id = group ? group->gr_gid : user ? user->pw_uid : 0;
	return group || user || slice_to_uint(name, UINT32_MAX, id);
}

static bool put_ids(json_t *object, const struct conf_node *mapping, const char *key, struct conf_list names,
		    bool is_group, struct error *err)
{
	json_t *ids = json_array();
	if (!put(object, key, ids, err))
		return false;
	CONF_EACH (struct slice, name, names) {
		uint64_t id;
		if (!find_id(*name, is_group, &id))
			return conf_error(err, conf_at(mapping, key), "there is no %s `%.*s`",
					  is_group ? "group" : "user", SLICE_ARGS(*name));
		if (json_array_append_new(ids, json_integer((json_int_t)id)) != 0)
			return error_memory(err);
	}
	return true;
}

static bool put_groups(json_t *settings, const struct serve_groups *groups, struct error *err)
{
	/* It would read as "nobody", and mean "everybody". */
	if (groups->node && conf_find(groups->node, "users") && !groups->users.count)
		return conf_error(err, conf_at(groups->node, "users"),
				  "`users` names no group; leave it out to let everyone start sandboxes");
	return put_ids(settings, groups->node, "admins", groups->admins, true, err) &&
	       put_ids(settings, groups->node, "reviewers", groups->reviewers, true, err) &&
	       put_ids(settings, groups->node, "users", groups->users, true, err);
}

static bool put_grantees(json_t *settings, const struct conf_map *credentials, struct error *err)
{
	json_t *all = json_object();
	bool is_whole = put(settings, "credentials", all, err);
	for (size_t i = 0; is_whole && i < credentials->count; i++) {
		const struct serve_grant *grant = (const struct serve_grant *)credentials->items + i;
		json_t *one = json_object();
		is_whole = put(all, (const char *)credentials->keys[i]->text.at, one, err) &&
			   put_ids(one, grant->node, "users", grant->users, false, err) &&
			   put_ids(one, grant->node, "groups", grant->groups, true, err);
	}
	return is_whole;
}

static bool put_limits(json_t *settings, const struct serve_config *config, struct error *err)
{
	const struct serve_limits *limits = &config->limits;
	uint64_t bytes = 0, drain_seconds = DEFAULT_DRAIN_SECONDS;
	if (config->drain.len && !units_parse_duration(config->drain, &drain_seconds))
		return conf_error(err, conf_at(config->node, "drain"),
				  "`drain` must be a length of time, such as 30s");
	return read_size(limits->node, "buffered_bytes", limits->buffered_bytes, &bytes, err) &&
	       put(settings, "drain_seconds", json_integer((json_int_t)size_min(drain_seconds, INT32_MAX)),
		   err) &&
	       put(settings, "sandboxes_per_user", json_integer(limits->sandboxes_per_user), err) &&
	       put(settings, "limits",
		   json_pack("{sI sI sI sI sI}", "connections", (json_int_t)limits->connections, "requests",
			     (json_int_t)limits->requests, "requests_per_second",
			     (json_int_t)limits->requests_per_second, "names_per_minute",
			     (json_int_t)limits->names_per_minute, "buffered_bytes", (json_int_t)bytes),
		   err);
}

static bool put_sentinel(json_t *settings, const struct serve_sentinel *sentinel, struct error *err)
{
	return put(settings, "sentinel",
		   json_pack("{sbsb}", "quarantine", sentinel->quarantine, "required",
			     sentinel->mode == SERVE_SENTINEL_REQUIRED),
		   err);
}

static bool put_roots(json_t *settings, struct serve_config *config, struct error *err)
{
	AUTO(buffer_free) struct buffer roots = buffer_with_limit(TLS_MAX_ROOTS);
	return tls_read_roots(serve_config_path(config, config->upstream_ca), &roots, err) &&
	       tls_read_roots(serve_config_path(config, config->upstream_proxy.ca), &roots, err) &&
	       put(settings, "roots", json_string(buffer_string(&roots)), err);
}

static bool put_policy(json_t *settings, struct serve_config *config, const char *key, struct slice file,
		       struct error *err)
{
	if (!file.len)
		return true;
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	if (!bundle)
		return error_memory(err);
	if (!policy_bundle_add_file(bundle, serve_config_path(config, file), err) ||
	    !policy_bundle_finish(bundle, true, err))
		return false;
	command_policy_report_warnings(bundle);
	return put(settings, key, policy_bundle_export(bundle), err);
}

static bool put_gateway(json_t *settings, struct serve_config *config, struct error *err)
{
	const struct serve_gateway *gateway = &config->upstream_proxy;
	if (!gateway->url.len)
		return true;
	AUTO(buffer_free) struct buffer url = buffer_for_secrets(64 * KIB);
	AUTO(buffer_free) struct buffer password = buffer_for_secrets(4 * KIB);
	AUTO(buffer_free) struct buffer exceptions = buffer_with_limit(MIB);
	struct slice address = gateway->url;
	if (gateway->password_file.len &&
	    !serve_config_password(config, gateway->password_file, &password, err))
		return false;
	if (gateway->user.len) {
		slice_skip(&address, SLICE("http://"));
		encoding_add_percent(&url, gateway->user);
		buffer_add_byte(&url, ':');
		encoding_add_percent(&url, buffer_slice(&password));
		buffer_add_byte(&url, '@');
	}
	buffer_add(&url, address);
	CONF_EACH (struct slice, exception, gateway->except)
		buffer_printf(&exceptions, "%.*s,", SLICE_ARGS(*exception));
	const char *text = buffer_string(&url);
	return put(settings, "gateways",
		   json_pack("{ss ss ss}", "http", text, "other", text, "except", buffer_string(&exceptions)),
		   err);
}

json_t *serve_config_settings(struct serve_config *config, struct error *err)
{
	json_auto_t *settings = json_object();
	bool is_whole = put_groups(settings, &config->groups, err) &&
			put_grantees(settings, &config->credentials, err) &&
			put_limits(settings, config, err) && put_roots(settings, config, err) &&
			put_sentinel(settings, &config->sentinel, err) &&
			put_policy(settings, config, "ceiling", config->ceiling, err) &&
			put_policy(settings, config, "boundary", config->boundary, err) &&
			put_gateway(settings, config, err);
	return is_whole ? MOVE(settings) : NULL;
}
