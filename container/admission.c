#include "container/admission.h"

/* These act only on the container's own files and processes. chroot is refused by the filter. */
static const char *const harmless_capabilities[] = {
	"CAP_AUDIT_WRITE", "CAP_CHOWN",  "CAP_DAC_OVERRIDE",     "CAP_FOWNER",   "CAP_FSETID",
	"CAP_IPC_LOCK",    "CAP_KILL",   "CAP_NET_BIND_SERVICE", "CAP_SETFCAP",  "CAP_SETGID",
	"CAP_SETPCAP",     "CAP_SETUID", "CAP_SYS_CHROOT",       "CAP_SYS_NICE",
};

/* Docker gives them unasked. With the first, a program could forge another's packets. */
static const char *const dropped_capabilities[] = { "CAP_NET_RAW", "CAP_MKNOD" };

static const struct {
	const char *type, *danger;
} own_namespaces[] = {
	{ "network", "would be a route out" },
	{ "pid", "would show it processes that are not supervised" },
	{ "ipc", "would let it talk to processes outside" },
	{ "mount", "would show it the files of others" },
};

static bool is_among(const json_t *capability, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (slice_equal(slice_of_string(json_string_value(capability)), slice_of_string(names[i])))
			return true;
	return false;
}

bool admission_check_process(json_t *process, struct error *err)
{
	const char *name;
	json_t *set;
	json_object_foreach (json_object_get(process, "capabilities"), name, set) {
		for (size_t i = json_array_size(set); i--;) {
			const json_t *capability = json_array_get(set, i);
			if (is_among(capability, dropped_capabilities, COUNT_OF(dropped_capabilities)))
				json_array_remove(set, i);
			else if (!is_among(capability, harmless_capabilities,
					   COUNT_OF(harmless_capabilities)))
				return error_invalid(
					err,
					"with %.*s it could get around Postern: leave out --privileged and "
					"--cap-add",
					SLICE_ARGS(slice_of_string(json_string_value(capability))));
		}
	}
	return true;
}

static const json_t *find_namespace(const struct spec *spec, const char *type)
{
	JSON_EACH (namespace, json_object_get(json_object_get(spec->json, "linux"), "namespaces"))
		if (json_says(namespace, "type", type))
			return namespace;
	return NULL;
}

void admission_add_network_namespace(struct spec *spec)
{
	if (!find_namespace(spec, "network"))
		spec_append(spec, spec_array(spec, spec_object(spec, spec->json, "linux"), "namespaces"),
			    json_pack("{ss}", "type", "network"));
}

bool admission_check(struct spec *spec, struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(own_namespaces); i++) {
		const json_t *namespace = find_namespace(spec, own_namespaces[i].type);
		if (!namespace || *json_text_at(namespace, "path"))
			return error_invalid(err, "it needs a new %s namespace, as a shared one %s",
					     own_namespaces[i].type, own_namespaces[i].danger);
	}
	json_t *process = json_object_get(spec->json, "process");
	if (!json_is_object(process))
		return error_invalid(err, "its configuration has no process");
	/* Left unset, some runtimes take none away. */
	spec_object(spec, process, "capabilities");
	if (!admission_check_process(process, err))
		return false;
	JSON_EACH (device, json_object_get(json_object_get(spec->json, "linux"), "devices"))
		if (json_says(device, "type", "b"))
			return error_invalid(err, "the block device %s would show it the host's files",
					     json_text_at(device, "path"));
	return true;
}
