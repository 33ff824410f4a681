#include "cli/log_options.h"

#include "audit/log.h"
#include "cli/commands.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/units.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <sys/ioctl.h>

enum { LAST_WHEN_FOLLOWING = 20, MOST_LAST = 1000000, MOST_NOTES = 5, NARROWEST = 60 };

/* A filter's code is FILTER plus its key. */
enum {
	DENIED = 256,
	FAILED,
	SINCE,
	UNTIL,
	JSON,
	TEXT,
	OCSF,
	SUMMARY,
	TOP,
	COLOR,
	LOG,
	ANCHOR,
	LINEAGE,
	MODEL_TEXT,
	DAEMON,
	FILTER
};

static const struct log_option {
	const char *name, *value;
	int code;
	unsigned commands;
	const char *help;
} table[] = {
	{ "follow", NULL, 'f', LOG_LIST, "Go on as records are added, across rotations" },
	{ "last", "N", 'n', LOG_LIST, "Start with the last N matches (20 for -f on a terminal)" },
	{ "denied", NULL, DENIED, LOG_LIST, "Only denials" },
	{ "failed", NULL, FAILED, LOG_LIST, "Only what was let through, and then failed" },
	{ "decision", "WORD", FILTER + AUDIT_DECISION, LOG_LIST, "allow, deny, audit or hold" },
	{ "sandbox", "GLOB", FILTER + AUDIT_SANDBOX, LOG_LIST, "The sandbox's name" },
	{ "label", "NAME=GLOB", FILTER + AUDIT_LABELS, LOG_LIST, "One of its labels" },
	{ "host", "GLOB", FILTER + AUDIT_HOST, LOG_LIST, "HOST, HOST:PORT or the address" },
	{ "program", "GLOB", FILTER + AUDIT_BINARY, LOG_LIST,
	  "The path or name of the executable or script" },
	{ "layer", "GLOB", FILTER + AUDIT_LAYER, LOG_LIST, "dns, connect, tls, http, websocket, mcp, ..." },
	{ "code", "GLOB", FILTER + AUDIT_CODE, LOG_LIST, "The stable name of the reason" },
	{ "since", "TIME", SINCE, LOG_LIST, "From 15m ago, or 2d, 13:05, 2027-01-02T13:05Z" },
	{ "until", "TIME", UNTIL, LOG_LIST, "Before that time" },
	{ "summary", NULL, SUMMARY, LOG_LIST, "The top hosts, programs, sandboxes and denials" },
	{ "top", "N", TOP, LOG_LIST, "How many of each (10)" },
	{ "log", "FILE", LOG, LOG_LIST | LOG_VERIFY | LOG_WHY, "Not the default log; - is standard input" },
	{ "anchor", "HASH", ANCHOR, LOG_VERIFY, "A head printed earlier, which the chain must still hold" },
	{ "json", NULL, JSON, LOG_LIST | LOG_VERIFY | LOG_WHY, "JSON, even on a terminal" },
	{ "text", NULL, TEXT, LOG_LIST, "Columns, even in a pipe" },
	{ "ocsf", NULL, OCSF, LOG_LIST, "OCSF 1.8 events" },
	{ "lineage", NULL, LINEAGE, LOG_LIST, "Add each one's tool call and programs to the JSON" },
	{ "model-text", NULL, MODEL_TEXT, LOG_LIST, "The same, with the prompt and the model's text" },
	{ "daemon", "SOCKET", DAEMON, LOG_WHY, "The shared proxy to ask for the lineage" },
	{ "color", "WHEN", COLOR, LOG_LIST | LOG_WHY, "always, never or auto, which honours NO_COLOR" },
	{ "help", NULL, 'h', LOG_LIST | LOG_VERIFY | LOG_WHY, "Show this text" },
};

static const char *const usages[] = {
	[LOG_LIST] = "usage: postern log [OPTION...] [FILE]\n"
		     "       postern log verify [OPTION...] [FILE]\n\n"
		     "Shows decisions: in columns on a terminal, as JSON Lines in a pipe. A filter that is\n"
		     "repeated takes either value.\n",
	[LOG_VERIFY] =
		"usage: postern log verify [OPTION...] [FILE]\n\n"
		"Checks the log's hash chain. Exits 1 if a line was edited, added, removed or moved.\n",
	[LOG_WHY] = "usage: postern why ID [OPTION...]\n\n"
		    "Shows one decision and what led to it. The end of an id will do, as `postern log` shows "
		    "it.\n",
};

static void print_help(enum log_command command)
{
	puts(usages[command]);
	for (const struct log_option *option = table; option < table + COUNT_OF(table); option++) {
		if (!(option->commands & command))
			continue;
		int len = option->code < DENIED ? printf("  -%c, ", option->code) : printf("      ");
		len += printf("--%s %s", option->name, option->value ? option->value : "");
		printf("%*s%s\n", 25 - len, "", option->help);
	}
}

static bool take_time(const char *value, uint64_t *time_us, struct error *err)
{
	uint64_t now = clock_us(CLOCK_REALTIME), seconds;
	if (units_parse_duration(slice_of_string(value), &seconds)) {
		*time_us = now - size_min(now - 1, seconds * 1000000);
		return true;
	}
	char today[64];
	struct tm parts;
	size_t len = strftime(today, sizeof today, "%FT", localtime_r(&(time_t){ time(NULL) }, &parts));
	snprintf(today + len, sizeof today - len, "%s", value);
	if (!audit_time_parse(slice_of_string(value), time_us) &&
	    !audit_time_parse(slice_of_string(today), time_us))
		return error_invalid(err, "`%s` is not a time such as 15m, 2d, 13:05 or 2027-01-02T13:05:00Z",
				     value);
	*time_us = size_max(*time_us, 1);
	return true;
}

static bool take_count(const char *value, uint64_t *count, struct error *err)
{
	return slice_to_uint(slice_of_string(value), MOST_LAST, count) ||
	       error_invalid(err, "`%s` is not a number from 0 to %d", value, MOST_LAST);
}

static bool take_filter(struct log_options *options, enum audit_key key, const char *value, struct error *err)
{
	if (key == AUDIT_DECISION && strcmp(value, "allow") != 0 && strcmp(value, "deny") != 0 &&
	    strcmp(value, "audit") != 0 && strcmp(value, "hold") != 0)
		return error_invalid(err, "--decision is allow, deny, audit or hold, not `%s`", value);
	if (key == AUDIT_LABELS && !strchr(value, '='))
		return error_invalid(err, "--label needs NAME=VALUE, such as `%s=*`", value);
	return audit_query_add(&options->query, key, value, err);
}

static bool take_path(struct log_options *options, const char *path, struct error *err)
{
	if (options->path)
		return error_invalid(err,
				     "name one log, not both %s and %s; its rotated files are read with it",
				     options->path, path);
	options->path = path;
	return true;
}

static bool take_colour(struct log_options *options, const char *value, struct error *err)
{
	if (strcmp(value, "auto") == 0)
		return true;
	options->has_colour = strcmp(value, "always") == 0;
	return options->has_colour || strcmp(value, "never") == 0 ||
	       error_invalid(err, "--color is always, never or auto, not `%s`", value);
}

static bool take_option(struct log_options *options, int code, const char *value, struct error *err)
{
	switch (code) {
	case 'f':
		return options->follows = true;
	case 'h':
		return options->help = true;
	case LINEAGE:
	case MODEL_TEXT:
		options->adds_model_text |= code == MODEL_TEXT;
		options->format = options->format == LOG_OCSF ? LOG_OCSF : LOG_JSON;
		return options->adds_lineage = true;
	case DAEMON:
		options->daemon = value;
		return true;
	case SUMMARY:
		return options->sums_up = true;
	case 'n':
		return take_count(value, &options->last, err);
	case TOP:
		return take_count(value, &options->top, err);
	case DENIED:
		return take_filter(options, AUDIT_DECISION, "deny", err);
	case FAILED:
		return take_filter(options, AUDIT_ERROR, "*", err);
	case SINCE:
		return take_time(value, &options->query.since_us, err);
	case UNTIL:
		return take_time(value, &options->query.until_us, err);
	case JSON:
	case TEXT:
	case OCSF:
		options->format = code == JSON ? LOG_JSON : code == OCSF ? LOG_OCSF : LOG_TEXT;
		return true;
	case COLOR:
		return take_colour(options, value, err);
	case LOG:
		return take_path(options, value, err);
	case ANCHOR:
		options->anchor = value;
		return true;
	default:
		return take_filter(options, code - FILTER, value, err);
	}
}

static bool take_options(struct log_options *options, enum log_command command, int argc, char **argv,
			 struct error *err)
{
	struct option known[COUNT_OF(table) + 1] = { 0 }, *next = known;
	for (const struct log_option *option = table; option < table + COUNT_OF(table); option++)
		if (option->commands & command)
			*next++ = (struct option){ option->name, option->value != NULL, NULL, option->code };
	for (int code;
	     (code = getopt_long(argc, argv, command == LOG_LIST ? ":hfn:" : ":h", known, NULL)) >= 0;) {
		if (code == ':')
			return error_invalid(err, "%s needs a value", argv[optind - 1]);
		if (code == '?' && optopt && optopt < DENIED)
			return error_invalid(err, "there is no option -%c; see --help", optopt);
		if (code == '?')
			return error_invalid(err, "there is no option %s; see --help", argv[optind - 1]);
		if (!take_option(options, code, optarg, err))
			return false;
	}
	if (command == LOG_WHY && optind < argc)
		options->id = argv[optind++];
	while (optind < argc)
		if (!take_path(options, argv[optind++], err))
			return false;
	if (options->sums_up && (options->follows || options->last != LOG_ALL || options->format == LOG_OCSF))
		return error_invalid(err, "--summary does not go with --follow, --last or --ocsf");
	return true;
}

int log_options_parse(struct log_options *options, enum log_command command, int argc, char **argv)
{
	bool is_terminal = isatty(STDOUT_FILENO);
	*options = (struct log_options){
		.format = is_terminal || command != LOG_LIST ? LOG_TEXT : LOG_JSON,
		.has_colour = is_terminal && !slice_of_string(getenv("NO_COLOR")).len &&
			      !slice_equal(slice_of_string(getenv("TERM")), SLICE("dumb")),
		.last = LOG_ALL,
		.top = 10,
	};
	struct error err;
	if (!take_options(options, command, argc, argv, &err)) {
		report("%s", err.cause);
		return EXIT_USAGE;
	}
	if (options->help) {
		print_help(command);
		return EXIT_SUCCESS;
	}
	if (is_terminal && options->follows && options->last == LOG_ALL && !options->query.since_us)
		options->last = LAST_WHEN_FOLLOWING;
	return -1;
}

struct audit_reader *log_open(const struct log_options *options, uint64_t last_bytes, struct error *err)
{
	AUTO(freep) char *usual = options->path ? NULL : audit_log_default_path(options->follows, err);
	struct audit_reader_options wanted = { options->path ? options->path : usual, options->follows,
					       last_bytes };
	if (!wanted.path)
		return NULL;
	struct audit_reader *reader = audit_reader_open(&wanted, err);
	if (reader && options->follows && strcmp(wanted.path, "-") != 0 && access(wanted.path, F_OK) != 0)
		report("waiting for %s", wanted.path);
	if (reader || !usual || err->number != ENOENT)
		return reader;
	report("nothing has been logged in %s yet", usual);
	return audit_reader_open(&(struct audit_reader_options){ .path = "/dev/null" }, err);
}

void log_note_bad_line(const struct audit_search *search)
{
	const struct audit_line *line = &search->line;
	if (search->bad_line_count > MOST_NOTES)
		return;
	const char *more = search->bad_line_count == MOST_NOTES ? "; any more are skipped in silence" : "";
	if (line->number)
		report("%s:%" PRIu64 ": skipped a line that is not a whole record%s", line->file,
		       line->number, more);
	else
		report("%s: skipped a line that is not a whole record%s", line->file, more);
}

/* It is asked anew for each flush, as the window may change while a log is followed. */
static size_t terminal_width(void)
{
	struct winsize size;
	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size_max(size.ws_col, NARROWEST)
									   : 0;
}

void log_output_open(struct log_output *output, const struct log_options *options)
{
	setlocale(LC_CTYPE, "");
	output->buffer = buffer_with_limit(64 * AUDIT_READER_LINE_LIMIT);
	output->painter = (struct painter){ &output->buffer, options->has_colour, terminal_width(), 0 };
}

bool log_output_flush(struct log_output *output, struct error *err)
{
	if (output->buffer.failed)
		return error_memory(err);
	if (!file_write_all(STDOUT_FILENO, buffer_slice(&output->buffer)))
		return error_errno(err, "cannot write to standard output");
	buffer_clear(&output->buffer);
	output->painter.width = terminal_width();
	return true;
}

void log_output_close(struct log_output *output)
{
	buffer_free(&output->buffer);
}

int log_exit_status(bool has_worked, const struct error *err)
{
	if (!has_worked)
		report("%s", err->cause);
	return has_worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
