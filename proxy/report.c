#include "proxy/report.h"

#include "common/clock.h"

#include <stdarg.h>
#include <stdio.h>

enum { LONG_STREAM_SECONDS = 2 };

void report_begin_for(struct report *report, struct tenancy *tenancy, const struct audit_subject *subject)
{
	uint64_t now = clock_us(CLOCK_REALTIME);
	*report = (struct report){
		.tenancy = tenancy,
		.record = { .time_us = now, .id = audit_id_new(now), .subject = subject },
	};
}

void report_refresh(struct report *report)
{
	struct ruling *ruling = connection_ruling(report->connection);
	if (ruling == report->ruling)
		return;
	ruling_release(report->ruling);
	report->ruling = ruling_hold(ruling);
	report->record.subject = &ruling->subject;
	report_decide(report, &ruling->access.own.decision);
}

void report_begin(struct report *report, struct connection *connection)
{
	report_begin_for(report, connection->tenancy, NULL);
	report->connection = connection;
	report_refresh(report);
}

void report_decide(struct report *report, const struct policy_decision *decision)
{
	report->verdict = decision->verdict;
	report->record.layer = decision->layer;
	report->record.code = decision->code;
	report->record.policy = decision->entry;
	report->record.reason = decision->verdict == POLICY_ALLOW ? SLICE_EMPTY : decision->reason;
}

void report_deny(struct report *report, const char *layer, const char *code, const char *format, ...)
{
	free(report->own_reason);
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&report->own_reason, format, arguments) < 0)
		report->own_reason = NULL;
	va_end(arguments);
	report->verdict = POLICY_DENY;
	report->record.layer = layer;
	report->record.code = code;
	report->record.reason = slice_of_string(report->own_reason ? report->own_reason
								   : "there is no memory left to say more");
}

void report_error(struct report *report, bool blames_server, const char *cause)
{
	if (report->record.error.len || report->verdict == POLICY_DENY)
		return;
	report->own_error = strdup(cause);
	report->record.error = slice_of_string(report->own_error ? report->own_error : "out of memory");
	report->blames_server = blames_server;
}

void report_address(struct report *report, const struct ip *address)
{
	report->address = *address;
	report->record.address = &report->address;
}

bool report_check_log(struct report *report)
{
	static const struct error shortage = {
		.cause = "the decision log is waiting for memory or a descriptor"
	};
	const struct worker *worker = report->tenancy->worker;
	const struct error *failure = worker->log_is_behind ? &shortage : audit_log_failure(worker->log);
	if (failure)
		report_deny(report, report->record.layer, "log_failed", "nothing is allowed, because %s",
			    failure->cause);
	return !failure;
}

static void write_record(struct report *report)
{
	struct audit_record *record = &report->record;
	uint64_t now = clock_us(CLOCK_REALTIME);
	record->duration_us = now > record->time_us ? now - record->time_us : 0;
	record->decision = policy_verdict_name(report->verdict);
	worker_log(report->tenancy->worker, record);
	/* A record of what was allowed before a veto does not tell of the veto. */
	if (report->connection && (!report->connection->veto || report->verdict == POLICY_DENY))
		report->connection->is_logged = true;
}

static void on_still_open(struct deadline *deadline)
{
	struct report *report = CONTAINER_OF(deadline, struct report, still_open);
	report->record.phase = AUDIT_OPEN;
	write_record(report);
	report->record.phase = AUDIT_END;
}

void report_hold(struct report *report)
{
	struct audit_record held = report->record;
	held.decision = "hold";
	held.code = "held";
	worker_log(report->tenancy->worker, &held);
	report->record.id = audit_id_new(clock_us(CLOCK_REALTIME));
}

void report_suggest_host(const struct report *report)
{
	const struct tenant *tenant = report->tenancy->tenant;
	const struct policy_connection *access = &report->ruling->access.own;
	const struct need need = { .program = report->record.subject->program,
				   .host = access->host,
				   .port = access->port };
	json_auto_t *entry = draft_entry(&need, NULL, &(struct slice){ 0 });
	if (entry)
		docket_suggest(tenant->docket, entry, docket_sample(&report->record, SLICE_EMPTY),
			       tenant->keyring, report->verdict == POLICY_ALLOW);
}

void report_watch(struct report *report)
{
	if (report->still_open.expire)
		return;
	report->still_open.expire = on_still_open;
	deadline_set(&report->tenancy->worker->loop, &report->still_open, LONG_STREAM_SECONDS);
}

bool report_still_holds(struct report *report, const struct policy_decision *decision)
{
	const struct ruling *ruling = connection_ruling(report->connection);
	const struct ip *address = ruling->access.own.host_loopback ? NULL : report->record.address;
	const struct address_refusal *refusal =
		address ? access_check_address(&ruling->access, address) : NULL;
	if (decision->verdict != POLICY_DENY && !refusal)
		return true;
	/* The log must show that it was allowed, and for how long. */
	if (list_is_linked(&report->still_open.node)) {
		deadline_clear(&report->still_open);
		on_still_open(&report->still_open);
	}
	if (decision->verdict == POLICY_DENY)
		report_deny(report, decision->layer, "revoked",
			    "revision %u of the policy no longer allows it: %.*s", ruling->rulebook->revision,
			    SLICE_ARGS(decision->reason));
	else
		report_deny(report, "connect", "revoked", "under revision %u of the policy, its address %s",
			    ruling->rulebook->revision, refusal->reason);
	return false;
}

static void release(struct report *report)
{
	ruling_release(MOVE(report->ruling));
	deadline_clear(&report->still_open);
	free(MOVE(report->own_reason));
	free(MOVE(report->own_error));
}

void report_end(struct report *report)
{
	struct summary *summary = &report->tenancy->tenant->summary;
	write_record(report);
	if (report->verdict == POLICY_DENY)
		docket_note_denial(report->tenancy->tenant->docket, &report->record);
	if (report->verdict != POLICY_ALLOW)
		summary_add(summary, report->verdict == POLICY_DENY ? SUMMARY_DENIED : SUMMARY_AUDITED,
			    &report->record);
	else if (report->blames_server)
		summary_add(summary, SUMMARY_FAILED, &report->record);
	if (report->verdict == POLICY_DENY)
		sentry_note_denial(report->tenancy, &report->record);
	release(report);
}

void report_out_of_memory(struct connection *connection)
{
	struct report report;
	report_begin(&report, connection);
	report_deny(&report, "connect", "out_of_memory", "out of memory");
	report_end(&report);
}

void report_drop(struct report *report)
{
	if (report->record.phase == AUDIT_END)
		report_end(report);
	else
		release(report);
}
