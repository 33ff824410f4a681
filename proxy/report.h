/* One decision on its way to the log. Fill in `record` as facts become known; what it points to must last
 * until report_end. */
#pragma once

#include "proxy/connection.h"

struct report {
	struct tenancy *tenancy;
	struct connection *connection; /* may be NULL */
	struct ruling *ruling;         /* the connection's, when the report began */
	enum policy_verdict verdict;
	struct audit_record record;
	struct ip address;
	char *own_reason, *own_error;
	bool blames_server;
	struct deadline still_open;
};

/* It starts with the connection's own decision. */
void report_begin(struct report *report, struct connection *connection);
void report_begin_for(struct report *report, struct tenancy *tenancy, const struct audit_subject *subject);

/* Starts from the connection's decision again, if a reload has come since. */
void report_refresh(struct report *report);

void report_decide(struct report *report, const struct policy_decision *decision);
PRINTF(4)
void report_deny(struct report *report, const char *layer, const char *code, const char *format, ...);

/* It was allowed, and then went wrong. The first cause stands. */
void report_error(struct report *report, bool blames_server, const char *cause);

void report_address(struct report *report, const struct ip *address);

/* Denies if decisions can no longer be logged. Ask before anything leaves. */
MUST_CHECK bool report_check_log(struct report *report);

/* Something is now flowing: if that lasts, it is logged while it does, and again at its end. */
void report_watch(struct report *report);

/* After a reload, given the new rules' decision: whether what was allowed may go on, the address included.
 * If not, the report becomes the denial. */
MUST_CHECK bool report_still_holds(struct report *report, const struct policy_decision *decision);

/* The same for an address that was checked before a reload, and reached after it. */
static inline bool report_address_holds(struct report *report)
{
	return report->ruling->rulebook == report->tenancy->rulebook ||
	       report_still_holds(report, &connection_access(report->connection)->decision);
}

/* Logs that it waits for a reviewer. What becomes of it is a record of its own. */
void report_hold(struct report *report);

/* Suggests a rule for a connection that was not HTTP, or learns one. */
void report_suggest_host(const struct report *report);

void report_end(struct report *report);

/* The code for a parser's failure. */
static inline const char *report_code(const struct error *err, const char *if_too_large,
				      const char *if_malformed)
{
	return err->kind == ERROR_MEMORY  ? "out_of_memory"
	       : err->kind == ERROR_LIMIT ? if_too_large
					  : if_malformed;
}

/* A whole record, for a connection or a request that is dropped before it has a report. */
void report_out_of_memory(struct connection *connection);

/* Ends it without a record, unless report_watch has led to one. */
void report_drop(struct report *report);
