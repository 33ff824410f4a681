/* One decision as a line of the log. docs/log.md describes the keys; empty members are left out. */
#pragma once

#include "common/buffer.h"
#include "common/ip.h"
#include "common/program.h"

/* A ULID: ids sort by time. */
struct audit_id {
	char text[26];
};

static inline struct slice audit_id_slice(const struct audit_id *id)
{
	return slice_of(id->text, sizeof id->text);
}

/* `time_us` counts from 1970. */
struct audit_id audit_id_new(uint64_t time_us);

/* What all records of one connection share. */
struct audit_subject {
	struct slice sandbox;
	struct slice labels;           /* a JSON object */
	uint32_t revision;             /* of the policy */
	const struct program *program; /* may be NULL */
	struct slice lineage;          /* its id in the store */
	const char *log;               /* the path of the log that the store lies beside; not written */
	struct slice host;
	uint16_t port;
	struct slice rendered; /* by audit_subject_write, once */
};

void audit_subject_write(struct buffer *out, const struct audit_subject *subject);

enum audit_phase {
	AUDIT_WHOLE,
	AUDIT_OPEN, /* allowed and still running */
	AUDIT_END,  /* completes an AUDIT_OPEN record of the same id */
};

struct audit_record {
	uint64_t time_us;
	struct audit_id id;
	const struct audit_subject *subject;
	const char *decision, *layer, *code;
	enum audit_phase phase;
	const struct ip *address;
	struct slice method, path;
	struct slice rpc_method, tool, operation_type, operation_name;
	struct slice policy, reason, error;
	const char *const *credentials;
	size_t credential_count;
	bool is_finding;
	unsigned status;
	uint64_t bytes_sent, bytes_received; /* by the sandbox */
	uint64_t duration_us;
};

void audit_record_write(struct buffer *out, const struct audit_record *record);
