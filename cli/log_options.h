/* What `postern log`, `postern log verify` and `postern why` share: their options, their log and their
 * output. */
#pragma once

#include "audit/paint.h"
#include "audit/search.h"

enum log_command { LOG_LIST = 1, LOG_VERIFY = 2, LOG_WHY = 4 };
enum log_format { LOG_TEXT, LOG_JSON, LOG_OCSF };

#define LOG_ALL UINT64_MAX

struct log_options {
	const char *path; /* NULL for the default log */
	const char *id, *anchor, *daemon;
	struct audit_query query;
	enum log_format format;
	bool help, follows, sums_up, has_colour, adds_lineage, adds_model_text;
	uint64_t last, top;
};

/* Returns -1 to go on, or the exit status after --help or a mistake. */
int log_options_parse(struct log_options *options, enum log_command command, int argc, char **argv);

/* A default log that does not exist yet reads as empty, with a note. */
struct audit_reader *log_open(const struct log_options *options, uint64_t last_bytes, struct error *err);

/* For audit_search.on_bad_line. */
void log_note_bad_line(const struct audit_search *search);

/* Standard output. */
struct log_output {
	struct buffer buffer;
	struct painter painter;
};

void log_output_open(struct log_output *output, const struct log_options *options);
MUST_CHECK bool log_output_flush(struct log_output *output, struct error *err);
void log_output_close(struct log_output *output);

/* Reports a failure, and returns the exit status. */
int log_exit_status(bool has_worked, const struct error *err);
