#include "audit/verify.h"
#include "cli/commands.h"
#include "cli/log_options.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_FAULTS_SHOWN = 20 };

static void on_fault(const struct verification *result, const char *description)
{
	if (result->fault_count <= MOST_FAULTS_SHOWN)
		report("%s", description);
}

static void print_json(const struct verification *result)
{
	printf("{\"intact\":%s,\"faults\":%" PRIu64 ",\"records\":%" PRIu64 ",\"batches\":%" PRIu64
	       ",\"unsealed\":%" PRIu64 ",\"from_beginning\":%s,\"head\":\"%.*s\"}\n",
	       result->fault_count ? "false" : "true", result->fault_count, result->record_count,
	       result->batch_count, result->unsealed_count, result->has_lost_beginning ? "false" : "true",
	       SLICE_ARGS(chain_hash_slice(&result->head)));
}

static void print_text(const struct verification *result)
{
	if (result->fault_count) {
		printf("broken: %" PRIu64 " %s\n", result->fault_count,
		       result->fault_count == 1 ? "fault" : "faults");
		return;
	}
	printf("ok: %" PRIu64 " %s in %" PRIu64 " %s, head %.*s\n", result->record_count,
	       result->record_count == 1 ? "record" : "records", result->batch_count,
	       result->batch_count == 1 ? "batch" : "batches", SLICE_ARGS(chain_hash_slice(&result->head)));
	if (result->has_lost_beginning)
		puts("note: older files are gone, as retention removes them");
	if (result->unsealed_count)
		printf("note: a write was cut short, or is under way; lines not sealed yet: %" PRIu64 "\n",
		       result->unsealed_count);
}

int command_log_verify(int argc, char **argv)
{
	struct log_options options;
	int status = log_options_parse(&options, LOG_VERIFY, argc, argv);
	if (status >= 0)
		return status;
	struct error err;
	struct verification result = { .anchor = options.anchor, .on_fault = on_fault };
	AUTO(audit_reader_freep) struct audit_reader *reader = log_open(&options, 0, &err);
	if (!reader || !verify_log(reader, &result, &err))
		return log_exit_status(false, &err);
	if (options.format == LOG_JSON)
		print_json(&result);
	else
		print_text(&result);
	return result.fault_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
