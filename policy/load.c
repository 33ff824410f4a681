#include "policy/load.h"

#include "common/ip.h"
#include "inspect/target.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define MAX_POLICY_MEMORY (512 * MIB)
#define PROVIDER_PREFIX "_provider_"
enum { MAX_WARNINGS = 1000, DEFAULT_PORT = 443 };

struct policy *policy_new(void)
{
	struct policy *policy = calloc(1, sizeof *policy);
	if (policy) {
		policy->arena = arena_with_limit(MAX_POLICY_MEMORY);
		policy->warnings = buffer_with_limit(MAX_WARNINGS * sizeof(char *));
	}
	return policy;
}

void policy_free(struct policy *policy)
{
	if (!policy)
		return;
	arena_free(&policy->arena);
	buffer_free(&policy->warnings);
	free(policy);
}

void policy_set_leniency(struct policy *policy, enum policy_leniency leniency)
{
	policy->leniency = leniency;
}

int64_t policy_next_expiry(const struct policy *policy)
{
	return policy->next_expiry;
}

void load_warn(struct loading *l, const struct conf_node *where, const char *format, ...)
{
	struct error placed;
	char text[sizeof placed.cause];
	if (l->policy->warnings.failed)
		return;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	conf_write_error(&placed, where, "warning: %s", text);
	const char *warning = arena_string(l->arena, slice_of_string(placed.cause));
	if (warning)
		buffer_add(&l->policy->warnings, slice_of(&warning, sizeof warning));
}

bool load_check_glob(struct loading *l, const struct conf_node *where, struct slice glob,
		     enum glob_syntax syntax)
{
	enum glob_fault fault = glob_check(glob, syntax);
	if (fault == GLOB_TOO_LARGE)
		return conf_error(l->err, where,
				  "this glob is too large: the limits are %d bytes, %d alternatives and %d "
				  "levels of braces",
				  GLOB_MAX_LENGTH, GLOB_MAX_ALTERNATIVES, GLOB_MAX_BRACE_DEPTH);
	if (fault)
		load_warn(l, where,
			  "`%.*s` has an unbalanced [ or {, a reversed range or a final \\, so whatever is "
			  "judged against it is denied",
			  SLICE_ARGS(slice_first(glob, 200)));
	return true;
}

static bool load_digest(struct policy_binary *binary)
{
	struct slice hex = binary->sha256;
	slice_skip(&hex, SLICE("sha256:"));
	return hex.len == 2 * sizeof binary->digest && slice_from_hex(hex, binary->digest);
}

static bool load_binary(struct loading *l, struct policy_binary *binary)
{
	const struct conf_node *path = conf_at(binary->node, "path");
	binary->inherit |= conf_is_empty(conf_find(binary->node, "inherit"));
	binary->is_any_program = path_is_everything(binary->path) && !binary->sha256.len;
	if (binary->sha256.len && !load_digest(binary))
		return conf_error(l->err, conf_at(binary->node, "sha256"),
				  "`sha256` needs 64 hexadecimal digits");
	if (!slice_starts_with(binary->path, SLICE("/")) && !slice_starts_with(binary->path, SLICE("**")))
		load_warn(l, path, "`%.*s` is not an absolute path, so no program matches it",
			  SLICE_ARGS(binary->path));
	if (!slice_has_byte(binary->path, '*'))
		return true;
	if (!load_check_glob(l, path, binary->path, GLOB_BINARY))
		return false;
	binary->glob = glob_compile_any(&binary->path, 1, GLOB_BINARY, l->arena);
	return binary->glob || error_memory(l->err);
}

/* An entry that has expired has no endpoints. */
static bool load_expiry(struct loading *l, struct policy_entry *entry)
{
	struct tm parts = { 0 };
	const struct conf_node *where = conf_at(entry->node, "expires");
	const char *rest = strptime((const char *)entry->expires.at, POLICY_TIME_FORMAT, &parts);
	if (!rest || *rest)
		return conf_error(l->err, where,
				  "`expires` must be a time in UTC, such as 2030-01-31T18:00:00Z");
	int64_t end = timegm(&parts), *next = &l->policy->next_expiry;
	if (end > time(NULL)) {
		*next = *next && *next < end ? *next : end;
		return true;
	}
	load_warn(l, where, "`%.*s` has expired, and counts for nothing", SLICE_ARGS(entry->name));
	entry->endpoints.count = 0;
	return true;
}

static bool load_entry(struct loading *l, const struct policy_source *source, struct policy_entry *entry)
{
	entry->source = source;
	CONF_EACH (struct policy_binary, binary, entry->binaries)
		if (!load_binary(l, binary))
			return false;
	CONF_EACH (struct policy_endpoint, endpoint, entry->endpoints) {
		endpoint->entry = entry;
		if (!load_endpoint(l, endpoint))
			return false;
	}
	if (entry->expires.len && !load_expiry(l, entry))
		return false;
	if (entry->endpoints.count && !entry->binaries.count && source->kind == SOURCE_POLICY)
		load_warn(l, entry->node,
			  "`%.*s` has no `binaries`, so no program may use it; `path: /**` is every program",
			  SLICE_ARGS(entry->name));
	l->policy->endpoint_count += entry->endpoints.count;
	return true;
}

static bool read_document(struct loading *l, struct policy_source *source)
{
	struct policy_document *document = &source->document;
	const struct conf_node *root =
		conf_parse(source->text, (const char *)source->name.at, l->arena, l->err);
	if (!root || !conf_read(root, &policy_document_type, document, l->arena, l->err))
		return false;
	struct policy_entry *entries = document->network_policies.items;
	for (size_t i = 0; i < document->network_policies.count; i++) {
		const struct conf_node *key = document->network_policies.keys[i];
		if (slice_starts_with(key->text, SLICE(PROVIDER_PREFIX)))
			return conf_error(l->err, key,
					  "keys that begin " PROVIDER_PREFIX " are kept for providers");
		if (!entries[i].name.len)
			entries[i].name = key->text;
	}
	return load_sandbox_sections(l, document);
}

static struct policy_entry *add_only_entry(struct loading *l, struct policy_source *source, const char *name)
{
	struct policy_entry *entry = name ? arena_array(l->arena, 1, sizeof *entry) : NULL;
	if (entry) {
		entry->name = slice_of_string(name);
		source->document.network_policies = (struct conf_map){ .items = entry, .count = 1 };
	}
	return entry;
}

static bool read_profile(struct loading *l, struct policy_source *source)
{
	char *name = arena_printf(l->arena, PROVIDER_PREFIX "%.*s", SLICE_ARGS(source->name));
	const char *label = arena_printf(l->arena, "provider %.*s", SLICE_ARGS(source->name));
	struct policy_entry *entry = add_only_entry(l, source, name);
	if (!entry || !label)
		return error_memory(l->err);
	for (char *c = name; *c; c++)
		*c = ascii_is_alphanumeric((uint8_t)*c) ? (char)ascii_lower((uint8_t)*c) : '_';
	entry->node = conf_parse(source->text, label, l->arena, l->err);
	const struct conf_node *endpoints = conf_find(entry->node, "endpoints"),
			       *binaries = conf_find(entry->node, "binaries");
	return entry->node &&
	       (conf_is_empty(endpoints) ||
		conf_read(endpoints, &policy_endpoints_type, &entry->endpoints, l->arena, l->err)) &&
	       (conf_is_empty(binaries) ||
		conf_read(binaries, &policy_profile_binaries_type, &entry->binaries, l->arena, l->err));
}

static bool read_allow(struct loading *l, struct policy_source *source)
{
	struct {
		struct conf_node node;
		struct policy_binary binary;
		struct policy_endpoint endpoint;
	} *parts = arena_array(l->arena, 1, sizeof *parts);
	const char *label = arena_printf(l->arena, "--allow %.*s", SLICE_ARGS(source->text));
	struct policy_entry *entry = add_only_entry(l, source, label ? "--allow" : NULL);
	struct slice host = source->text;
	struct ip ip;
	uint16_t port = 0;
	if (!parts || !entry)
		return error_memory(l->err);
	entry->node = &parts->node;
	parts->node.source = label;
	if (!ip_parse(host, &ip) &&
	    (slice_has_byte(host, '/') || !target_parse_authority(source->text, &host, &port)))
		return conf_error(
			l->err, entry->node,
			"expected HOST or HOST:PORT, such as example.com:443, with no scheme or path");
	parts->binary = (struct policy_binary){ entry->node, .path = SLICE("/**") };
	parts->endpoint =
		(struct policy_endpoint){ entry->node, .host = host, .port = port ? port : DEFAULT_PORT,
					  .allow_encoded_slash = true };
	entry->binaries = (struct conf_list){ &parts->binary, 1 };
	entry->endpoints = (struct conf_list){ &parts->endpoint, 1 };
	return true;
}

bool policy_add_source(struct policy *policy, enum source_kind kind, struct slice name, struct slice text,
		       struct error *err)
{
	struct loading l = { policy, &policy->arena, err };
	struct policy_source *source = arena_array(l.arena, 1, sizeof *source);
	if (!source || !arena_copy(l.arena, name, &source->name) || !arena_copy(l.arena, text, &source->text))
		return error_memory(err);
	source->kind = kind;
	if (!(kind == SOURCE_ALLOW      ? read_allow
	      : kind == SOURCE_PROVIDER ? read_profile
					: read_document)(&l, source))
		return false;
	CONF_EACH (struct policy_entry, entry, source->document.network_policies)
		if (!load_entry(&l, source, entry))
			return false;
	struct policy_source **link = &policy->sources;
	while (*link && (*link)->kind <= kind)
		link = &(*link)->next;
	source->next = *link;
	*link = source;
	policy->middleware_count += source->document.network_middlewares.count;
	return load_middlewares(&l, &source->document);
}

static bool gather_endpoints(struct policy *policy)
{
	AUTO(freep) struct glob_pattern *hosts = calloc(policy->endpoint_count + 1, sizeof *hosts);
	uint32_t count = 0;
	policy->endpoints = arena_array(&policy->arena, policy->endpoint_count, sizeof *policy->endpoints);
	if (!hosts || !policy->endpoints)
		return false;
	for (struct policy_source *source = policy->sources; source; source = source->next)
		CONF_EACH (struct policy_entry, entry, source->document.network_policies)
			CONF_EACH (struct policy_endpoint, endpoint, entry->endpoints) {
				hosts[count] = (struct glob_pattern){ endpoint_hosts(endpoint), count };
				policy->endpoints[count] = endpoint;
				endpoint->order = count++;
			}
	policy->hosts = glob_compile(hosts, count, GLOB_HOST, &policy->arena);
	return policy->hosts;
}

static bool gather_middlewares(struct policy *policy)
{
	const struct policy_middleware **sorted =
		arena_array(&policy->arena, policy->middleware_count, sizeof *sorted);
	size_t count = 0;
	for (struct policy_source *source = policy->sources; sorted && source; source = source->next)
		CONF_EACH (const struct policy_middleware, stage, source->document.network_middlewares) {
			size_t at = count++;
			for (; at && sorted[at - 1]->order > stage->order; at--)
				sorted[at] = sorted[at - 1];
			sorted[at] = stage;
		}
	policy->middlewares = sorted;
	return sorted;
}

bool policy_finish(struct policy *policy, struct error *err)
{
	struct loading l = { policy, &policy->arena, err };
	return ((gather_endpoints(policy) && gather_middlewares(policy)) || error_memory(err)) &&
	       load_check_ambiguity(&l);
}
