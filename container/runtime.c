#include "container/runtime.h"

#include "common/file.h"
#include "container/admission.h"
#include "container/berth.h"
#include "container/keeper.h"
#include "container/rootfs.h"
#include "container/seccomp_profile.h"
#include "container/volumes.h"
#include "proxy/control.h"
#include "proxy/rendezvous.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#define HOOK_VERB "postern-hook"

/* runc's command line, which this one is changed into. */
struct invocation {
	const char **words; /* with room for two more */
	size_t count, verb;
	const char *log;
	struct berth_path berth;
	char process[32];
};

/* Go's flags take one dash or two. NULL unless the word is this option; else what follows its name. */
static const char *after_option(const char *word, const char *name)
{
	struct slice rest = slice_of_string(word);
	if (!slice_skip(&rest, SLICE("--")) && !slice_skip(&rest, SLICE("-")))
		return NULL;
	return slice_skip(&rest, slice_of_string(name)) && (!rest.len || *rest.at == '=')
		       ? (const char *)rest.at
		       : NULL;
}

static void find_verb(struct invocation *call)
{
	static const char *const with_value[] = { "log", "log-format", "root", "criu", "rootless" };
	for (call->verb = 1; call->verb < call->count && *call->words[call->verb] == '-'; call->verb++) {
		for (size_t i = 0; i < COUNT_OF(with_value); i++) {
			const char *rest = after_option(call->words[call->verb], with_value[i]);
			if (!rest || (!*rest && call->verb + 1 == call->count))
				continue;
			const char *value = *rest ? rest + 1 : call->words[++call->verb];
			call->log = i == 0 ? value : call->log;
			break;
		}
	}
}

/* Removes each use of one of the verb's options, and returns its last value, or NULL. */
static const char *take_option(struct invocation *call, const char *name, const char *letter)
{
	const char *value = NULL;
	size_t kept = call->verb + 1;
	for (size_t i = kept; i < call->count; i++) {
		const char *rest = after_option(call->words[i], name);
		rest = rest ? rest : after_option(call->words[i], letter);
		if (rest && (*rest || i + 1 < call->count))
			value = *rest ? rest + 1 : call->words[++i];
		else
			call->words[kept++] = call->words[i];
	}
	call->words[call->count = kept] = NULL;
	return value;
}

static bool has_option(const struct invocation *call, const char *name, const char *letter)
{
	for (size_t i = call->verb + 1; i < call->count; i++)
		if (after_option(call->words[i], name) || after_option(call->words[i], letter))
			return true;
	return false;
}

static void add_option(struct invocation *call, const char *option, const char *value)
{
	const char **place = &call->words[call->verb + 1];
	memmove(place + 2, place, (call->count - call->verb) * sizeof *place);
	place[0] = option;
	place[1] = value;
	call->count += 2;
}

static bool find_berth(struct invocation *call, const json_t *process, struct error *err)
{
	const char *berth =
		getenv(BERTH_VARIABLE) ? getenv(BERTH_VARIABLE) : spec_variable(process, BERTH_VARIABLE);
	return (berth && *berth == '/' &&
		slice_to_string(slice_of_string(berth), call->berth.text, sizeof call->berth.text)) ||
	       error_invalid(err, "this runtime serves only containers that `postern container` starts");
}

static void set_variables(struct spec *spec, json_t *process, json_t *variables)
{
	const char *name;
	json_t *value;
	spec_set_variable(spec, process, BERTH_VARIABLE, NULL);
	json_object_foreach (variables, name, value)
		spec_set_variable(spec, process, name, json_string_value(value));
}

/* Last, so that it sees what other hooks have done to the network. */
static bool add_hook(struct spec *spec, const char *berth, struct error *err)
{
	char self[PATH_MAX];
	if (!realpath("/proc/self/exe", self))
		return error_errno(err, "cannot find Postern's executable");
	spec_append(spec, spec_array(spec, spec_object(spec, spec->json, "hooks"), "createRuntime"),
		    json_pack("{ss s[sss]}", "path", self, "args", BERTH_RUNTIME_NAME, HOOK_VERB, berth));
	return true;
}

static void add_own_mounts(struct spec *spec, const json_t *own_mounts)
{
	json_t *mounts = spec_array(spec, spec->json, "mounts");
	JSON_EACH (own, own_mounts) {
		for (size_t i = json_array_size(mounts); i--;)
			if (json_says(json_array_get(mounts, i), "destination",
				      json_text_at(own, "destination")))
				json_array_remove(mounts, i);
		spec_append(spec, mounts, json_incref(own));
	}
}

static bool amend(struct spec *spec, int root, const json_t *terms, const char *berth, struct error *err)
{
	if (json_is_true(json_object_get(terms, "adds_network")))
		admission_add_network_namespace(spec);
	if (!admission_check(spec, err) || !volumes_guard(spec, terms, err) ||
	    !rootfs_lock(spec, root, terms, err) ||
	    !seccomp_profile_merge(spec, berth_file(berth, BERTH_SECCOMP).text, err) ||
	    !add_hook(spec, berth, err))
		return false;
	json_object_del(json_object_get(json_object_get(spec->json, "linux"), "sysctl"), BERTH_SYSCTL);
	add_own_mounts(spec, json_object_get(terms, "mounts"));
	set_variables(spec, json_object_get(spec->json, "process"), json_object_get(terms, "variables"));
	return spec_save(spec, berth_file(berth, "config.json").text, err);
}

static bool create_with(int launcher, struct spec *spec, const char *berth, struct error *err)
{
	const char *path = json_text_at(json_object_get(spec->json, "root"), "path");
	AUTO(fd_closep) int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return error_errno(err, "cannot open its root, %s", path);
	AUTO(packet_fds_close) struct packet_fds handoff = { 0 };
	json_auto_t *terms =
		control_send(launcher, json_pack("{ss sO}", "type", "create", "config", spec->json),
			     &(struct packet_fds){ { root }, 1 }, err)
			? control_receive(launcher, &handoff, err)
			: NULL;
	if (!handoff.count)
		return error_invalid(err, "`postern container` did not accept it");
	return amend(spec, root, terms, berth, err) &&
	       keeper_start(berth, launcher, handoff.fd[0], terms, err);
}

static bool create(struct invocation *call, struct error *err)
{
	/* runc then hands over the streams themselves, and no Landlock keeps them from being opened anew. */
	if (has_option(call, "detach", "d") && !streams_check(0, err))
		return false;
	const char *given = take_option(call, "bundle", "b");
	char bundle[PATH_MAX];
	if (!realpath(given ? given : ".", bundle))
		return error_errno(err, "cannot find the bundle %s", given ? given : ".");
	AUTO(spec_free) struct spec spec;
	if (!spec_load(&spec, berth_file(bundle, "config.json").text, err) ||
	    !volumes_anchor(&spec, bundle, err) ||
	    !find_berth(call, json_object_get(spec.json, "process"), err))
		return false;
	AUTO(fd_closep)
	int launcher = rendezvous_connect(berth_file(call->berth.text, BERTH_LAUNCHER).text, err);
	if (launcher < 0)
		return error_invalid(
			err,
			"a container runs once, under the `postern container` that made it; start a new one");
	if (create_with(launcher, &spec, call->berth.text, err)) {
		add_option(call, "--bundle", call->berth.text);
		return true;
	}
	/* The launcher says why. */
	struct error ignored;
	if (control_send(launcher, control_error(err), NULL, &ignored))
		error_invalid(err, "the container is refused");
	return false;
}

/* An engine describes the command anew. Without that, runc reads the bundle, which is amended already. */
static bool add_command(struct invocation *call, struct error *err)
{
	const char *path = take_option(call, "process", "p");
	AUTO(spec_free) struct spec process = { 0 }, variables = { 0 };
	AUTO(buffer_free) struct buffer text = buffer_with_limit(2 * SPEC_MAX_SIZE);
	if (!path)
		return error_invalid(err, "exec needs --process; for a command line, use runc itself");
	if (!spec_load(&process, path, err) || !admission_check_process(process.json, err) ||
	    !find_berth(call, process.json, err) ||
	    !spec_load(&variables, berth_file(call->berth.text, BERTH_VARIABLES).text, err))
		return false;
	set_variables(&process, process.json, variables.json);
	if (!spec_write(&process, &text, err))
		return false;
	/* runc inherits it, and closes what it has not been asked to pass on. */
	int fd = memfd_create("process", 0);
	if (fd < 0 || !file_write_all(fd, buffer_slice(&text)))
		return error_errno(err, "cannot describe the command");
	snprintf(call->process, sizeof call->process, "/proc/self/fd/%d", fd);
	add_option(call, "--process", call->process);
	return true;
}

static bool become_runc(struct invocation *call, struct error *err)
{
	const char *chosen = getenv(RUNTIME_RUNC_VARIABLE);
	/* PATH comes last: it may lead into a volume, where the container can put a runc of its own. */
	const char *const places[] = { chosen ? chosen : "/usr/local/sbin/runc",
				       "/usr/local/bin/runc",
				       "/usr/sbin/runc",
				       "/usr/bin/runc",
				       "/run/current-system/sw/bin/runc",
				       "runc" };
	call->words[0] = chosen ? chosen : "runc";
	errno = ENOENT;
	for (size_t i = 0; i < (chosen ? 1 : COUNT_OF(places)) && errno == ENOENT; i++)
		execvp(places[i], (char *const *)call->words);
	return error_errno(err, "cannot run %s", call->words[0]);
}

static bool carry_out(struct invocation *call, struct error *err)
{
	const char *verb = call->verb < call->count ? call->words[call->verb] : "";
	if (strcmp(verb, HOOK_VERB) == 0 && call->verb + 1 < call->count)
		return keeper_hook(call->words[call->verb + 1], err);
	if (strcmp(verb, "restore") == 0)
		return error_invalid(err, "a restored container would have no supervisor");
	if ((strcmp(verb, "create") == 0 || strcmp(verb, "run") == 0) && !create(call, err))
		return false;
	return (strcmp(verb, "exec") != 0 || add_command(call, err)) && become_runc(call, err);
}

/* Engines show the last error in the runtime's log. */
static void log_failure(const char *path, const struct error *err)
{
	AUTO(fd_closep) int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	json_auto_t *line = json_pack("{ss so}", "level", "error", "msg", control_printable(err->cause));
	if (fd >= 0 && json_dumpfd(line, fd, JSON_COMPACT) == 0)
		file_write_all(fd, SLICE("\n"));
}

int runtime_main(char **arguments)
{
	struct invocation call = { .count = 1 };
	while (arguments[call.count - 1])
		call.count++;
	AUTO(freep) const char **words = call.words = calloc(call.count + 3, sizeof *words);
	struct error err = { .cause = "out of memory" };
	if (words) {
		memcpy(words + 1, arguments, call.count * sizeof *words);
		find_verb(&call);
		if (carry_out(&call, &err))
			return EXIT_SUCCESS;
	}
	report("%s", err.cause);
	if (call.log)
		log_failure(call.log, &err);
	return EXIT_FAILURE;
}
