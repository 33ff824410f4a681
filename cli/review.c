/* `postern review`. */
#include "review/review.h"
#include "audit/lineage_display.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "common/arena.h"
#include "common/file.h"
#include "common/text.h"
#include "common/units.h"
#include "conf/json.h"

#include <time.h>

enum { HISTORY_LENGTH = 1000, LONGEST_CELL = 60 };

struct reviewing {
	struct review *review;
	const char *daemon, *id, *reason, *expiry;
	struct review_approval approval;
	bool is_json, all;
	struct arena arena;
	struct buffer out;
};

PRINTF(3) static void add_line(struct reviewing *r, const char *label, const char *format, ...)
{
	AUTO(freep) char *text = NULL;
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	if (!text || !*text)
		return;
	buffer_printf(&r->out, "%-10s ", label);
	text_add_printable(&r->out, slice_of_string(text));
	buffer_add_byte(&r->out, '\n');
}

static const char *span(struct reviewing *r, json_int_t seconds)
{
	return seconds < 60 ? arena_printf(&r->arena, "%ds", seconds > 0 ? (int)seconds : 0)
			    : arena_printf(&r->arena, "%s",
					   units_format_duration((uint64_t)seconds * 1000000).text);
}

static const char *age(struct reviewing *r, const json_t *object, const char *key)
{
	return span(r, time(NULL) - json_number_at(object, key));
}

static const char *date(struct reviewing *r, json_int_t seconds)
{
	char text[32] = "";
	struct tm parts;
	if (gmtime_r(&(time_t){ seconds }, &parts))
		strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
	return arena_printf(&r->arena, "%s", text);
}

static const char *destination(struct reviewing *r, const json_t *item)
{
	return arena_printf(&r->arena, "%s:%d", json_text_at(item, "host"),
			    (int)json_number_at(item, "port"));
}

static const char *shortened(struct reviewing *r, const char *text)
{
	return strlen(text) > LONGEST_CELL ? arena_printf(&r->arena, "%.*s...", LONGEST_CELL - 3, text)
					   : text;
}

/* The texts under `key` in each of `items`. */
static const char *joined(struct reviewing *r, const json_t *items, const char *key)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MIB);
	JSON_EACH (item, items)
		buffer_printf(&text, "%s%s", item_index ? "," : "", json_text_at(item, key));
	return buffer_len(&text) ? arena_string(&r->arena, buffer_slice(&text)) : "-";
}

static void describe_item(struct reviewing *r, const json_t *item, table_row cells)
{
	bool is_pending = json_says(item, "status", "pending");
	const table_row values = {
		json_text_at(item, "id"),
		json_text_at(item, is_pending ? "kind" : "status"),
		arena_printf(&r->arena, "%lld", json_number_at(item, "count")),
		age(r, item, "last"),
		json_text_at(item, "binary"),
		destination(r, item),
		shortened(r, json_text_at(item, "summary")),
		joined(r, json_object_get(item, "risks"), "code"),
	};
	memcpy(cells, values, sizeof values);
}

static const char *decider(const json_t *decision)
{
	return json_object_get(decision, "automatic") ? "(automatic)" : json_text_at(decision, "user");
}

static void describe_decision(struct reviewing *r, const json_t *decision, table_row cells)
{
	json_int_t expires = json_number_at(decision, "expires");
	const table_row values = {
		json_text_at(decision, "id"),
		date(r, json_number_at(decision, "time")),
		decider(decision),
		arena_printf(&r->arena, "%s%s", json_text_at(decision, "action"),
			     json_object_get(decision, "undone") ? " (undone)" : ""),
		json_object_get(decision, "scope") ? json_text_at(decision, "scope") : "-",
		expires ? date(r, expires) : "-",
		json_text_at(decision, "host"),
		shortened(r, json_text_at(decision, "summary")),
	};
	memcpy(cells, values, sizeof values);
}

static bool add_table(struct reviewing *r, const json_t *items, const table_row headings,
		      void (*describe)(struct reviewing *, const json_t *, table_row))
{
	table_row *rows = arena_array(&r->arena, json_array_size(items) + 1, sizeof *rows);
	if (!rows)
		return false;
	memcpy(rows[0], headings, sizeof rows[0]);
	JSON_EACH (item, items)
		describe(r, item, rows[item_index + 1]);
	table_write(&r->out, rows, json_array_size(items) + 1);
	return true;
}

static bool word_list(struct reviewing *r, const json_t *items)
{
	static const table_row headings = { "ID",      "WHAT", "COUNT",   "AGE",
					    "PROGRAM", "HOST", "REQUEST", "RISKS" };
	return json_array_size(items) ? add_table(r, items, headings, describe_item)
				      : buffer_add_string(&r->out, "Nothing is waiting for review.\n");
}

static bool word_history(struct reviewing *r, const json_t *decisions)
{
	static const table_row headings = { "DECISION", "TIME",    "BY",   "ACTION",
					    "SCOPE",    "EXPIRES", "HOST", "REQUEST" };
	return add_table(r, decisions, headings, describe_decision);
}

static void add_diff(struct reviewing *r, const json_t *holder)
{
	bool is_coloured = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
	for (struct slice rest = slice_of_string(json_text_at(holder, "diff")), line;
	     slice_cut(&rest, '\n', &line);) {
		bool is_change = is_coloured && line.len && (line.at[0] == '+' || line.at[0] == '-');
		buffer_add_string(&r->out, !is_change ? "" : line.at[0] == '+' ? "\033[32m" : "\033[31m");
		text_add_printable(&r->out, line);
		buffer_add_string(&r->out, is_change ? "\033[0m\n" : "\n");
	}
}

static void add_samples(struct reviewing *r, const json_t *item)
{
	static const char *const details[] = { "query", "arguments", "body" };
	JSON_EACH (sample, json_object_get(item, "samples")) {
		add_line(r, sample_index ? "" : "Samples", "%s  %s", json_text_at(sample, "id"),
			 json_text_at(sample, "request"));
		for (size_t i = 0; i < COUNT_OF(details); i++)
			if (json_object_get(sample, details[i]))
				add_line(r, "", "  %s: %s", details[i], json_text_at(sample, details[i]));
	}
}

static void add_choice(struct reviewing *r, const json_t *item, const json_t *choice)
{
	const char *scope = json_text_at(choice, "scope");
	buffer_printf(&r->out, "\n%s: ",
		      json_says(choice, "scope", "once")      ? "This request only"
		      : json_says(choice, "scope", "sandbox") ? "For the running sandbox"
							      : "For the policy");
	if (json_object_get(choice, "obstacle")) {
		buffer_printf(&r->out, "not possible; %s\n", json_text_at(choice, "obstacle"));
		return;
	}
	buffer_add_string(&r->out, "postern review approve ");
	text_add_printable(&r->out, slice_of_string(json_text_at(item, "id")));
	buffer_printf(&r->out, " --scope %s --token %s\n", scope, json_text_at(choice, "token"));
	add_diff(r, choice);
}

static bool word_item(struct reviewing *r, const json_t *item)
{
	add_line(r, "Id", "%s, a %s that is %s", json_text_at(item, "id"), json_text_at(item, "kind"),
		 json_text_at(item, "status"));
	add_line(r, "Request", "%s", json_text_at(item, "summary"));
	add_line(r, "Host", "%s", destination(r, item));
	add_line(r, "Program", "%s", json_text_at(item, "binary"));
	add_line(r, "Sandbox", "%s", joined(r, json_object_get(item, "sandboxes"), "name"));
	add_line(r, "Agent says", "%s", json_text_at(item, "intent"));
	if (json_says(item, "kind", "hold"))
		add_line(r, "Waiting", "for %s; %s more, then: %s", age(r, item, "first"),
			 span(r, json_number_at(item, "deadline") - time(NULL)),
			 json_is_true(json_object_get(item, "escalated")) ? "deny"
									  : json_text_at(item, "on_timeout"));
	else
		add_line(r, "Count", "%lld, first %s ago and last %s ago", json_number_at(item, "count"),
			 age(r, item, "first"), age(r, item, "last"));
	add_samples(r, item);
	JSON_EACH (risk, json_object_get(item, "risks"))
		add_line(r, risk_index ? "" : "Risks", "%s: %s", json_text_at(risk, "code"),
			 json_text_at(risk, "text"));
	if (json_object_get(item, "why")) {
		buffer_add_byte(&r->out, '\n');
		lineage_display(&(struct painter){ .out = &r->out }, json_object_get(item, "why"),
				SLICE_EMPTY);
	}
	JSON_EACH (choice, json_object_get(item, "choices"))
		add_choice(r, item, choice);
	return true;
}

static bool word_decision(struct reviewing *r, const json_t *decision)
{
	bool is_undo = json_says(decision, "action", "undo");
	const char *verb = is_undo                                    ? "Undone"
			   : json_says(decision, "action", "approve") ? "Approved"
			   : json_says(decision, "action", "mute")    ? "Muted"
								      : "Rejected";
	add_diff(r, decision);
	add_line(r, verb, "%s on %s", json_text_at(decision, "summary"), json_text_at(decision, "host"));
	add_line(r, "Scope", "%s", json_text_at(decision, "scope"));
	if (json_array_size(json_object_get(decision, "sandboxes")))
		add_line(r, "Live in", "%s", joined(r, json_object_get(decision, "sandboxes"), "name"));
	if (json_number_at(decision, "expires"))
		add_line(r, "Expires", "%s", date(r, json_number_at(decision, "expires")));
	add_line(r, "Note", "%s", json_text_at(decision, "reason"));
	if (!is_undo && !json_says(decision, "scope", "once"))
		add_line(r, "To undo", "postern review undo %s", json_text_at(decision, "id"));
	return true;
}

static json_t *list(struct reviewing *r, struct error *err)
{
	return review_list(r->review, r->all, err);
}

static json_t *show(struct reviewing *r, struct error *err)
{
	return review_show(r->review, r->id, err);
}

static json_t *approve(struct reviewing *r, struct error *err)
{
	if (!r->expiry ||
	    (units_parse_duration(slice_of_string(r->expiry), &r->approval.seconds) && r->approval.seconds))
		return review_approve(r->review, r->id, r->approval, err);
	error_invalid(err, "--for takes a length of time, such as 15m or 7d, not `%s`", r->expiry);
	return NULL;
}

static json_t *reject(struct reviewing *r, struct error *err)
{
	return review_reject(r->review, r->id, r->reason, err);
}

static json_t *mute(struct reviewing *r, struct error *err)
{
	return review_mute(r->review, r->id, r->reason, err);
}

static json_t *undo(struct reviewing *r, struct error *err)
{
	return review_undo(r->review, r->id, err);
}

static json_t *history(struct reviewing *r, struct error *err)
{
	return review_history(r->review, r->all ? SIZE_MAX : HISTORY_LENGTH, err);
}

static const struct action {
	const char *name, *operands;
	json_t *(*run)(struct reviewing *r, struct error *err);
	bool (*word)(struct reviewing *r, const json_t *result);
	const char *help;
} actions[] = {
	{ "list", "[--all]", list, word_list, "What waits: held requests, suggestions and proposals" },
	{ "show", "ID", show, word_item, "One of them, with its samples, risks and diffs" },
	{ "approve", "ID [--scope once|sandbox|policy] [--for TIME] [--token TOKEN]", approve, word_decision,
	  "Apply it: to the one request if it is held, else to its sandbox if that runs, else to its policy "
	  "file.\n"
	  "      With the token that `show` gave, only if the diff is still the same" },
	{ "reject", "ID [--reason TEXT]", reject, word_decision,
	  "Refuse it; a suggestion returns if it is denied again" },
	{ "mute", "ID [--reason TEXT]", mute, word_decision, "Refuse it, and do not show it again" },
	{ "undo", "ID", undo, word_decision, "Take back a decision, or the latest about a suggestion" },
	{ "history", "[--all]", history, word_history, "Who decided what, and when" },
};

static int print_usage(FILE *to, int status)
{
	fputs("usage: postern review ACTION [--json] [--daemon SOCKET]\n\n", to);
	for (size_t i = 0; i < COUNT_OF(actions); i++)
		fprintf(to, "  %s %s\n      %s\n", actions[i].name, actions[i].operands, actions[i].help);
	return status;
}

/* An action takes the options that its help names. */
static bool take_argument(struct reviewing *r, const struct action *action, char **argv, int *index)
{
	const struct {
		const char *name, **value;
	} options[] = { { "--scope", &r->approval.scope },
			{ "--token", &r->approval.token },
			{ "--for", &r->expiry },
			{ "--reason", &r->reason } };
	const char *argument = argv[*index];
	if (strcmp(argument, "--json") == 0)
		return r->is_json = true;
	if (strcmp(argument, "--all") == 0)
		return r->all = strstr(action->operands, argument);
	if (*argument != '-')
		return *action->operands == 'I' && !r->id && (r->id = argument);
	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (strstr(action->operands, options[i].name) &&
		    command_option(argv, index, options[i].name, options[i].value))
			return true;
	return command_option(argv, index, "--daemon", &r->daemon);
}

static bool word_json(struct reviewing *r, json_t *result)
{
	json_auto_t *lines = json_is_array(result) ? json_incref(result) : json_pack("[O]", result);
	JSON_EACH (line, lines) {
		AUTO(freep) char *text = json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII);
		if (!text || !buffer_printf(&r->out, "%s\n", text))
			return false;
	}
	return lines;
}

static bool act(struct reviewing *r, const struct action *action, struct error *err)
{
	AUTO(review_freep) struct review *review = r->review = review_new(r->daemon);
	if (!review)
		return error_memory(err);
	json_auto_t *result = action->run(r, err);
	return result &&
	       (((r->is_json ? word_json(r, result) : action->word(r, result)) && !r->out.failed) ||
		error_memory(err)) &&
	       (file_write_all(STDOUT_FILENO, buffer_slice(&r->out)) ||
		error_errno(err, "cannot write the output"));
}

int command_review(int argc, char **argv)
{
	const struct action *action = argc > 1 ? NULL : actions;
	struct reviewing r = { .arena = arena_with_limit(256 * MIB), .out = buffer_with_limit(256 * MIB) };
	for (int i = 1; i < argc; i++)
		if (command_is_help(argv[i]))
			return print_usage(stdout, EXIT_SUCCESS);
	for (size_t i = 0; argc > 1 && i < COUNT_OF(actions); i++)
		if (strcmp(argv[1], actions[i].name) == 0)
			action = &actions[i];
	for (int i = 2; action && i < argc; i++)
		if (!take_argument(&r, action, argv, &i))
			action = NULL;
	if (!action || (*action->operands == 'I' && !r.id))
		return print_usage(stderr, EXIT_USAGE);
	struct error err;
	bool ok = act(&r, action, &err);
	if (!ok)
		report("%s", err.cause);
	arena_free(&r.arena);
	buffer_free(&r.out);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
