#include "proxy/rulebook.h"

static void import_limit(const json_t *limits, const char *name, size_t *limit)
{
	json_int_t value = json_integer_value(json_object_get(limits, name));
	if (value > 0)
		*limit = (size_t)value;
}

static struct limits import_limits(const json_t *document)
{
	struct limits limits = DEFAULT_LIMITS;
	import_limit(document, "connections", &limits.connections);
	import_limit(document, "requests", &limits.requests);
	import_limit(document, "requests_per_second", &limits.requests_per_second);
	import_limit(document, "buffered_bytes", &limits.buffered_bytes);
	import_limit(document, "names_per_minute", &limits.names_per_minute);
	return limits;
}

struct settings *settings_import(const json_t *document, struct error *err)
{
	static uint32_t generation;
	struct settings *settings = calloc(1, sizeof *settings);
	if (!settings) {
		error_memory(err);
		return NULL;
	}
	settings->references = 1;
	settings->generation = ++generation;
	settings->limits = import_limits(json_object_get(document, "limits"));
	settings->sentry = sentry_terms_import(json_object_get(document, "sentinel"));
	const json_t *ceiling = json_object_get(document, "ceiling"),
		     *boundary = json_object_get(document, "boundary");
	const char *roots = json_string_value(json_object_get(document, "roots"));
	if (gateways_import(&settings->gateways, json_object_get(document, "gateways"), err) &&
	    (settings->tls = tls_new(slice_of_string(roots), err)) &&
	    (!boundary || (settings->boundary = policy_import(boundary, err))) &&
	    (!ceiling || (settings->ceiling = policy_import(ceiling, err))))
		return settings;
	settings_release(settings);
	return NULL;
}

void settings_release(struct settings *settings)
{
	if (!settings || --settings->references)
		return;
	tls_free(settings->tls);
	gateways_free(&settings->gateways);
	policy_free(settings->ceiling);
	policy_free(settings->boundary);
	free(settings);
}

struct rulebook *rulebook_new(const json_t *policy, struct settings *settings, uint32_t revision,
			      struct error *err)
{
	AUTO(policy_freep) struct policy *compiled = policy_import(policy, err);
	if (!compiled)
		return NULL;
	struct rulebook *rulebook = malloc(sizeof *rulebook);
	if (!rulebook) {
		error_memory(err);
		return NULL;
	}
	settings->references++;
	*rulebook = (struct rulebook){ 1, revision, MOVE(compiled), settings };
	return rulebook;
}

struct rulebook *rulebook_hold(struct rulebook *rulebook)
{
	rulebook->references++;
	return rulebook;
}

void rulebook_release(struct rulebook *rulebook)
{
	if (!rulebook || --rulebook->references)
		return;
	policy_free(rulebook->policy);
	settings_release(rulebook->settings);
	free(rulebook);
}
