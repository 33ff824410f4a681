#include "audit/metrics.h"

#include <inttypes.h>
#include <stdatomic.h>

static const char *const decisions[METRICS_DECISIONS] = { "allow", "deny", "audit", "hold" };
static const char *const layers[METRICS_LAYERS] = { "http",      "connect", "dns", "tls",
						    "websocket", "graphql", "mcp", "json-rpc" };
static const uint64_t bucket_limits_ms[METRICS_BUCKETS - 1] = { 1,   5,    10,   25,    50,    100,
								250, 1000, 2500, 10000, 60000, 600000 };

enum { ALLOW, DENY };

/* With one writer, no locked instruction is needed. */
static void add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

static size_t index_of(const char *const *names, size_t count, const char *name)
{
	size_t index = 0;
	while (index < count && (!name || strcmp(names[index], name) != 0))
		index++;
	return index;
}

/* A supervisor names the codes of DNS denials, and under a shared proxy any user can run one. */
static _Atomic uint64_t *counter_of_code(struct metrics *metrics, const char *code)
{
	size_t count = metrics->code_count;
	for (size_t i = 0; i < count; i++)
		if (strcmp(metrics->codes[i].name, code) == 0)
			return &metrics->codes[i].count;
	if (count == METRICS_CODES || !*code || code[strspn(code, "abcdefghijklmnopqrstuvwxyz0123456789_")] ||
	    strcmp(code, "other") == 0 ||
	    !slice_to_string(slice_of_string(code), metrics->codes[count].name, sizeof metrics->codes->name))
		return &metrics->other_codes;
	metrics->code_count++;
	return &metrics->codes[count].count;
}

static void count_decision(struct metrics *metrics, const struct audit_record *record, size_t decision)
{
	size_t layer = index_of(layers, METRICS_LAYERS, record->layer);
	if (decision < METRICS_DECISIONS && layer < METRICS_LAYERS)
		add(&metrics->decisions[decision][layer], 1);
	if (decision == DENY)
		add(counter_of_code(metrics, record->code ? record->code : ""), 1);
	add(&metrics->findings, record->is_finding);
}

static void count_outcome(struct metrics *metrics, const struct audit_record *record)
{
	add(&metrics->errors, record->error.len > 0);
	add(&metrics->credential_uses, record->credential_count);
	add(&metrics->bytes_sent, record->bytes_sent);
	add(&metrics->bytes_received, record->bytes_received);
	if (record->status >= 100 && record->status < 600)
		add(&metrics->responses[record->status / 100 - 1], 1);
	size_t bucket = 0;
	while (bucket < COUNT_OF(bucket_limits_ms) && record->duration_us > bucket_limits_ms[bucket] * 1000)
		bucket++;
	add(&metrics->durations[bucket], 1);
	add(&metrics->duration_us, record->duration_us);
}

void metrics_count(struct metrics *metrics, const struct audit_record *record)
{
	size_t decision = index_of(decisions, METRICS_DECISIONS, record->decision);
	/* A stream that is cut off has had two decisions. */
	if (record->phase != AUDIT_END || decision == DENY)
		count_decision(metrics, record, decision);
	if (record->phase == AUDIT_END || (record->phase == AUDIT_WHOLE && decision != DENY))
		count_outcome(metrics, record);
}

static void add_each(_Atomic uint64_t *totals, const _Atomic uint64_t *parts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add(&totals[i], parts[i]);
}

void metrics_merge(struct metrics *total, const struct metrics *part)
{
	for (size_t i = 0; i < METRICS_DECISIONS; i++)
		add_each(total->decisions[i], part->decisions[i], METRICS_LAYERS);
	add_each(total->responses, part->responses, METRICS_STATUS_CLASSES);
	add_each(total->durations, part->durations, METRICS_BUCKETS);
	add(&total->duration_us, part->duration_us);
	add(&total->errors, part->errors);
	add(&total->findings, part->findings);
	add(&total->credential_uses, part->credential_uses);
	add(&total->bytes_sent, part->bytes_sent);
	add(&total->bytes_received, part->bytes_received);
	add(&total->other_codes, part->other_codes);
	for (size_t i = 0; i < part->code_count; i++)
		add(counter_of_code(total, part->codes[i].name), part->codes[i].count);
}

static void write_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
	buffer_printf(out, "# HELP postern_%s %s\n# TYPE postern_%s %s\n", name, help, name, type);
}

void metrics_write_value(struct buffer *out, const char *name, const char *help, uint64_t value)
{
	write_heading(out, name,
		      slice_ends_with(slice_of_string(name), SLICE("_total")) ? "counter" : "gauge", help);
	buffer_printf(out, "postern_%s %" PRIu64 "\n", name, value);
}

static void write_decisions(struct buffer *out, const struct metrics *metrics)
{
	write_heading(out, "decisions_total", "counter", "Decisions, by verdict and layer.");
	for (size_t i = 0; i < METRICS_DECISIONS; i++)
		for (size_t layer = 0; layer < METRICS_LAYERS; layer++)
			buffer_printf(out,
				      "postern_decisions_total{decision=\"%s\",layer=\"%s\"} %" PRIu64 "\n",
				      decisions[i], layers[layer], metrics->decisions[i][layer]);
	write_heading(out, "denials_total", "counter", "Denials, by the code of their reason.");
	for (size_t i = 0; i < metrics->code_count; i++)
		buffer_printf(out, "postern_denials_total{code=\"%s\"} %" PRIu64 "\n", metrics->codes[i].name,
			      metrics->codes[i].count);
	buffer_printf(out, "postern_denials_total{code=\"other\"} %" PRIu64 "\n", metrics->other_codes);
}

static void write_durations(struct buffer *out, const struct metrics *metrics)
{
	write_heading(out, "duration_seconds", "histogram",
		      "How long what was let through took, to its end.");
	uint64_t count = 0;
	for (size_t i = 0; i < METRICS_BUCKETS; i++) {
		count += metrics->durations[i];
		buffer_add(out, SLICE("postern_duration_seconds_bucket{le=\""));
		if (i < COUNT_OF(bucket_limits_ms))
			buffer_printf(out, "%g", (double)bucket_limits_ms[i] / 1e3);
		else
			buffer_add(out, SLICE("+Inf"));
		buffer_printf(out, "\"} %" PRIu64 "\n", count);
	}
	buffer_printf(out, "postern_duration_seconds_sum %.6f\npostern_duration_seconds_count %" PRIu64 "\n",
		      (double)metrics->duration_us / 1e6, count);
}

void metrics_write(struct buffer *out, const struct metrics *metrics)
{
	write_decisions(out, metrics);
	write_heading(out, "responses_total", "counter", "Answers to requests that were let through.");
	for (size_t i = 0; i < METRICS_STATUS_CLASSES; i++)
		buffer_printf(out, "postern_responses_total{status=\"%zuxx\"} %" PRIu64 "\n", i + 1,
			      metrics->responses[i]);
	write_durations(out, metrics);
	metrics_write_value(out, "errors_total", "What was let through, and then failed.", metrics->errors);
	metrics_write_value(out, "findings_total", "Denials that suggest an attack.", metrics->findings);
	metrics_write_value(out, "credential_uses_total", "Credentials put into requests.",
			    metrics->credential_uses);
	metrics_write_value(out, "sent_bytes_total", "Bytes from sandboxes.", metrics->bytes_sent);
	metrics_write_value(out, "received_bytes_total", "Bytes to sandboxes.", metrics->bytes_received);
}
