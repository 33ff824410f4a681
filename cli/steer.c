/* The commands for running sandboxes: ps, events, freeze, resume, stop, policy set and policy status. */
#include "cli/commands.h"
#include "cli/policy.h"
#include "cli/table.h"
#include "common/file.h"
#include "common/units.h"
#include "container/berth.h"
#include "container/rootfs.h"
#include "proxy/control.h"
#include "proxy/proxies.h"

#include <pwd.h>
#include <stdio.h>
#include <time.h>

enum { SHORT_HASH = 12 };

struct steering {
	const char *daemon;
	bool is_json;
	char **operands;
	int operand_count;
	struct proxies proxies;
	struct arena arena;
};

struct steering_command {
	const char *usage, *help;
	int least_operands, most_operands;
	bool (*run)(struct steering *steering, struct error *err);
};

static bool print_json(json_t *sandbox, struct error *err)
{
	json_object_del(sandbox, "proxy");
	return (json_dumpf(sandbox, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6)) == 0 &&
		puts("") != EOF) ||
	       error_errno(err, "cannot write the output");
}

static bool print_table(table_row *rows, size_t count, struct error *err)
{
	AUTO(buffer_free) struct buffer out = buffer_with_limit(256 * MIB);
	table_write(&out, rows, count);
	return (!out.failed && file_write_all(STDOUT_FILENO, buffer_slice(&out))) ||
	       error_errno(err, "cannot write the output");
}

static const char *number_cell(struct arena *arena, const json_t *object, const char *key)
{
	return arena_printf(arena, "%" JSON_INTEGER_FORMAT, json_number_at(object, key));
}

static bool is_quarantined(const json_t *sandbox)
{
	return json_is_true(json_object_get(json_object_get(sandbox, "sentinel"), "quarantined"));
}

static void describe_process(struct arena *arena, const json_t *sandbox, table_row cells)
{
	const struct passwd *user = getpwuid((uid_t)json_number_at(sandbox, "uid"));
	json_int_t seconds = time(NULL) - json_number_at(sandbox, "started");
	const table_row values = {
		json_text_at(sandbox, "name"),
		json_text_at(sandbox, "id"),
		user ? arena_string(arena, slice_of_string(user->pw_name))
		     : number_cell(arena, sandbox, "uid"),
		number_cell(arena, sandbox, "pid"),
		is_quarantined(sandbox) ? "quarantined" : json_text_at(sandbox, "state"),
		seconds < 60
			? arena_printf(arena, "%ds", (int)seconds)
			: arena_printf(arena, "%s", units_format_duration((uint64_t)seconds * 1000000).text),
		number_cell(arena, sandbox, "connections"),
		number_cell(arena, sandbox, "denied"),
		json_text_at(sandbox, "command"),
	};
	memcpy(cells, values, sizeof values);
}

static void describe_policy(struct arena *arena, const json_t *sandbox, table_row cells)
{
	const json_t *policy = json_object_get(sandbox, "policy");
	time_t loaded = json_number_at(policy, "loaded");
	char when[32] = "";
	struct tm parts;
	if (gmtime_r(&loaded, &parts))
		strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", &parts);
	const table_row values = {
		json_text_at(sandbox, "name"),
		number_cell(arena, policy, "revision"),
		arena_printf(arena, "%.*s", SHORT_HASH, json_text_at(policy, "hash")),
		arena_printf(arena, "%s", when),
		arena_printf(arena, "%.1fms", json_number_value(json_object_get(policy, "load_ms"))),
		number_cell(arena, policy, "rules"),
		json_is_true(json_object_get(policy, "ceiling")) ? "yes" : "no",
	};
	memcpy(cells, values, sizeof values);
}

/* Those that the operands name, or else all. */
static bool show(struct steering *steering, const table_row headings,
		 void (*describe)(struct arena *, const json_t *, table_row), struct error *err)
{
	json_t *all = steering->proxies.sandboxes;
	size_t count = steering->operand_count ? (size_t)steering->operand_count : json_array_size(all);
	table_row *rows = arena_array(&steering->arena, count + 1, sizeof *rows);
	if (!rows)
		return error_memory(err);
	memcpy(rows[0], headings, sizeof rows[0]);
	for (size_t i = 0; i < count; i++) {
		json_t *sandbox = steering->operand_count
					  ? proxies_find(&steering->proxies, steering->operands[i], err)
					  : json_array_get(all, i);
		if (!sandbox || (steering->is_json && !print_json(sandbox, err)))
			return false;
		describe(&steering->arena, sandbox, rows[i + 1]);
	}
	return steering->is_json || print_table(rows, count + 1, err);
}

static bool list_processes(struct steering *steering, struct error *err)
{
	static const table_row headings = { "NAME", "ID",          "USER",   "PID",    "STATE",
					    "UP",   "CONNECTIONS", "DENIED", "COMMAND" };
	return show(steering, headings, describe_process, err);
}

static bool list_policies(struct steering *steering, struct error *err)
{
	static const table_row headings = { "SANDBOX", "REVISION", "SHA256", "LOADED",
					    "TOOK",    "RULES",    "CEILING" };
	return show(steering, headings, describe_policy, err);
}

static void describe_event(struct arena *arena, const json_t *event, table_row cells)
{
	time_t second = json_number_at(event, "time_us") / 1000000;
	char when[16] = "";
	struct tm parts;
	if (localtime_r(&second, &parts))
		strftime(when, sizeof when, "%T", &parts);
	const table_row values = {
		arena_printf(arena, "%s", when),
		json_text_at(event, "kind"),
		number_cell(arena, event, "weight"),
		json_number_at(event, "pid") ? number_cell(arena, event, "pid") : "-",
		*json_text_at(event, "program") ? json_text_at(event, "program") : "-",
		json_text_at(event, "what"),
	};
	memcpy(cells, values, sizeof values);
}

static bool print_events(struct arena *arena, const json_t *sentinel, struct error *err)
{
	static const table_row headings = { "TIME", "KIND", "WEIGHT", "PID", "PROGRAM", "WHAT" };
	const json_t *events = json_object_get(sentinel, "events");
	size_t count = json_array_size(events);
	table_row *rows = arena_array(arena, count + 1, sizeof *rows);
	if (!rows)
		return error_memory(err);
	memcpy(rows[0], headings, sizeof rows[0]);
	for (size_t i = 0; i < count; i++)
		describe_event(arena, json_array_get(events, i), rows[i + 1]);
	if (!print_table(rows, count + 1, err))
		return false;
	printf("\nScore: %s. Findings: %s.", number_cell(arena, sentinel, "score"),
	       number_cell(arena, sentinel, "findings"));
	const char *name;
	json_t *kind;
	json_object_foreach (json_object_get(sentinel, "kinds"), name, kind)
		if (json_number_at(kind, "dropped"))
			printf(" Too fast to list: %s of kind %s.", number_cell(arena, kind, "dropped"),
			       name);
	puts("");
	return true;
}

static bool list_events(struct steering *steering, struct error *err)
{
	const json_t *sandbox = proxies_find(&steering->proxies, steering->operands[0], err);
	json_auto_t *answer = sandbox ? proxies_ask(sandbox, json_pack("{ss}", "type", "events"), err) : NULL;
	json_t *sentinel = json_object_get(answer, "sentinel");
	return answer && (steering->is_json ? print_json(sentinel, err)
					    : print_events(&steering->arena, sentinel, err));
}

/* Takes `request`. Returns the answer once the change holds. */
static json_t *ask(struct steering *steering, const char *name, json_t *request, struct error *err)
{
	json_auto_t *owned = request;
	const json_t *sandbox = proxies_find(&steering->proxies, name, err);
	json_auto_t *answer = sandbox ? proxies_ask(sandbox, MOVE(owned), err) : NULL;
	return answer && (!steering->is_json || print_json(json_object_get(answer, "sandbox"), err))
		       ? MOVE(answer)
		       : NULL;
}

/* One that fails does not spare the others. */
static bool tell_each(struct steering *steering, const char *type, struct error *err)
{
	bool has_failed = false;
	for (int i = 0; i < steering->operand_count; i++) {
		struct error cause;
		json_auto_t *answer =
			ask(steering, steering->operands[i], json_pack("{ss}", "type", type), &cause);
		if (!answer && has_failed)
			report("%s", err->cause);
		if (!answer)
			*err = cause;
		has_failed |= !answer;
	}
	return !has_failed;
}

static bool freeze(struct steering *steering, struct error *err)
{
	return tell_each(steering, "freeze", err);
}

static bool resume(struct steering *steering, struct error *err)
{
	return tell_each(steering, "resume", err);
}

static bool stop(struct steering *steering, struct error *err)
{
	return tell_each(steering, "stop", err);
}

static bool set_policy(struct steering *steering, struct error *err)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	if (!bundle)
		return error_memory(err);
	/* A container's programs are found in its own root. */
	const json_t *sandbox = proxies_find(&steering->proxies, steering->operands[0], err);
	AUTO(fd_closep) int root = sandbox ? berth_borrow_root((pid_t)json_number_at(sandbox, "pid")) : -1;
	if (root >= 0)
		policy_bundle_set_root(bundle, rootfs_follow, root);
	if (!policy_bundle_add_file(bundle, steering->operands[1], err) ||
	    !policy_bundle_finish(bundle, true, err))
		return error_prefix(err, "the old policy stays");
	command_policy_report_warnings(bundle);
	json_t *request = json_pack("{ss so}", "type", "set_policy", "policy", policy_bundle_export(bundle));
	json_auto_t *answer = ask(steering, steering->operands[0], request, err);
	const json_t *policy = json_object_get(json_object_get(answer, "sandbox"), "policy");
	if (answer && !steering->is_json)
		printf("revision %" JSON_INTEGER_FORMAT " is in force\n", json_number_at(policy, "revision"));
	return answer;
}

static int print_usage(const struct steering_command *command, FILE *to, int status)
{
	fprintf(to,
		"usage: postern %s\n\n%s\n\n"
		"  --daemon SOCKET  Ask only this shared proxy; $POSTERN_DAEMON adds one to those that are "
		"found\n"
		"  --json           One JSON object for each sandbox\n",
		command->usage, command->help);
	return status;
}

static int steer(const struct steering_command *command, int argc, char **argv)
{
	struct steering steering = { .operands = argv, .arena = arena_with_limit(256 * MIB) };
	for (int i = 1; i < argc; i++) {
		if (command_is_help(argv[i]))
			return print_usage(command, stdout, EXIT_SUCCESS);
		if (strcmp(argv[i], "--json") == 0)
			steering.is_json = true;
		else if (*argv[i] != '-')
			steering.operands[steering.operand_count++] = argv[i];
		else if (!command_option(argv, &i, "--daemon", &steering.daemon))
			return print_usage(command, stderr, EXIT_USAGE);
	}
	if (steering.operand_count < command->least_operands ||
	    steering.operand_count > command->most_operands)
		return print_usage(command, stderr, EXIT_USAGE);
	struct error err;
	bool ok = proxies_list(&steering.proxies, steering.daemon, &err) && command->run(&steering, &err);
	if (!ok)
		report("%s", err.cause);
	proxies_free(&steering.proxies);
	arena_free(&steering.arena);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_ps(int argc, char **argv)
{
	static const struct steering_command command = { "ps [SANDBOX...]", "Lists running sandboxes.", 0,
							 INT32_MAX, list_processes };
	return steer(&command, argc, argv);
}

int command_events(int argc, char **argv)
{
	static const struct steering_command command = {
		"events SANDBOX", "Lists the latest of what the sentinel has seen in a running sandbox.", 1,
		1, list_events
	};
	return steer(&command, argc, argv);
}

int command_freeze(int argc, char **argv)
{
	static const struct steering_command command = {
		"freeze SANDBOX...", "Stops a sandbox's traffic and processes until `postern resume`.", 1,
		INT32_MAX, freeze
	};
	return steer(&command, argc, argv);
}

int command_resume(int argc, char **argv)
{
	static const struct steering_command command = { "resume SANDBOX...", "Lets a frozen sandbox go on.",
							 1, INT32_MAX, resume };
	return steer(&command, argc, argv);
}

int command_stop(int argc, char **argv)
{
	static const struct steering_command command = {
		"stop SANDBOX...",
		"Cuts a sandbox's traffic and ends it: SIGTERM, then SIGKILL after two seconds.", 1,
		INT32_MAX, stop
	};
	return steer(&command, argc, argv);
}

int command_policy_set(int argc, char **argv)
{
	static const struct steering_command command = {
		"policy set SANDBOX FILE",
		"Replaces the network rules of a sandbox's policy files, and cuts what the new ones deny. "
		"Its --allow,\n"
		"--preset and --provider rules stay.",
		2, 2, set_policy
	};
	return steer(&command, argc, argv);
}

int command_policy_status(int argc, char **argv)
{
	static const struct steering_command command = { "policy status [SANDBOX...]",
							 "Shows which policy running sandboxes have.", 0,
							 INT32_MAX, list_policies };
	return steer(&command, argc, argv);
}
