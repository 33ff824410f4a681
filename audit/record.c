#include "audit/record.h"

#include "common/text.h"

#include <errno.h>
#include <sys/random.h>
#include <time.h>

static void write_base32(char *text, size_t len, uint64_t value)
{
	while (len--) {
		text[len] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"[value & 31];
		value >>= 5;
	}
}

struct audit_id audit_id_new(uint64_t time_us)
{
	/* Random bits, not a counter, which would tell a sandbox how busy its neighbours are. */
	static _Thread_local uint64_t entropy[128];
	static _Thread_local size_t left;
	if (!left) {
		left = COUNT_OF(entropy);
		if (TEMP_FAILURE_RETRY(getrandom(entropy, sizeof entropy, 0)) < 0)
			abort();
	}
	struct audit_id id;
	write_base32(id.text, 10, time_us / 1000);
	write_base32(id.text + 10, 8, entropy[--left]);
	write_base32(id.text + 18, 8, entropy[--left]);
	return id;
}

#define KEY(name) SLICE(",\"" name "\":")

static inline void write_text(struct buffer *out, struct slice key, struct slice value)
{
	if (!value.len)
		return;
	buffer_add(out, key);
	text_add_json(out, value);
}

static inline void write_number(struct buffer *out, struct slice key, uint64_t value)
{
	if (!value)
		return;
	buffer_add(out, key);
	buffer_add_uint(out, value);
}

static void write_digits(struct buffer *out, size_t count, uint64_t value)
{
	uint8_t *digits = buffer_reserve(out, count);
	if (!digits)
		return;
	buffer_commit(out, count);
	for (; count--; value /= 10)
		digits[count] = '0' + value % 10;
}

static void write_time(struct buffer *out, uint64_t time_us)
{
	static _Thread_local time_t formatted_second = -1;
	static _Thread_local char text[sizeof "2000-01-01T00:00:00."];
	time_t second = (time_t)(time_us / 1000000);
	if (second != formatted_second) {
		struct tm parts;
		strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S.", gmtime_r(&second, &parts));
		formatted_second = second;
	}
	buffer_add(out, slice_of(text, sizeof text - 1));
	write_digits(out, 6, time_us);
	buffer_add_byte(out, 'Z');
}

/* Formatting an address costs as much as the rest of a record, and it is usually the last one again. */
static void write_address(struct buffer *out, const struct ip *address)
{
	static _Thread_local struct ip formatted;
	static _Thread_local char text[IP_TEXT_SIZE];
	if (!*text || memcmp(address, &formatted, sizeof formatted) != 0) {
		formatted = *address;
		ip_format(address, text);
	}
	write_text(out, KEY("address"), slice_of_string(text));
}

void audit_subject_write(struct buffer *out, const struct audit_subject *subject)
{
	write_text(out, KEY("sandbox"), subject->sandbox);
	if (subject->labels.len) {
		buffer_add(out, KEY("labels"));
		buffer_add(out, subject->labels);
	}
	write_number(out, KEY("revision"), subject->revision);
	const struct program *program = subject->program;
	if (program && program->image_count) {
		const struct program_image *image = &program->images[0];
		write_text(out, KEY("binary"), image->path);
		if (image->hashed) {
			buffer_add(out, SLICE(",\"sha256\":\""));
			text_add_hex(out, slice_of(image->sha256, sizeof image->sha256));
			buffer_add_byte(out, '"');
		}
		write_text(out, KEY("script"), program->script);
		write_text(out, KEY("distrust"), image->distrust_reason);
	}
	write_number(out, KEY("pid"), program ? program->pid : 0);
	write_text(out, KEY("lineage"), subject->lineage);
	write_text(out, KEY("host"), subject->host);
	write_number(out, KEY("port"), subject->port);
}

static void write_credentials(struct buffer *out, const struct audit_record *record)
{
	for (size_t i = 0; i < record->credential_count; i++) {
		buffer_add(out, i ? SLICE(",") : SLICE(",\"credentials\":["));
		text_add_json(out, slice_of_string(record->credentials[i]));
	}
	if (record->credential_count)
		buffer_add_byte(out, ']');
}

void audit_record_write(struct buffer *out, const struct audit_record *record)
{
	buffer_add(out, SLICE("{\"time\":\""));
	write_time(out, record->time_us);
	buffer_add(out, SLICE("\",\"id\":\""));
	buffer_add(out, audit_id_slice(&record->id));
	buffer_add_byte(out, '"');
	write_text(out, KEY("decision"), slice_of_string(record->decision));
	write_text(out, KEY("layer"), slice_of_string(record->layer));
	if (record->phase != AUDIT_WHOLE)
		write_text(out, KEY("phase"), record->phase == AUDIT_OPEN ? SLICE("open") : SLICE("end"));
	if (record->subject->rendered.len)
		buffer_add(out, record->subject->rendered);
	else
		audit_subject_write(out, record->subject);
	if (record->address)
		write_address(out, record->address);
	write_text(out, KEY("method"), record->method);
	write_text(out, KEY("path"), record->path);
	write_text(out, KEY("rpc_method"), record->rpc_method);
	write_text(out, KEY("tool"), record->tool);
	write_text(out, KEY("operation_type"), record->operation_type);
	write_text(out, KEY("operation_name"), record->operation_name);
	write_text(out, KEY("policy"), record->policy);
	write_text(out, KEY("code"), slice_of_string(record->code));
	write_text(out, KEY("reason"), record->reason);
	write_text(out, KEY("error"), record->error);
	write_credentials(out, record);
	if (record->is_finding)
		buffer_add(out, SLICE(",\"finding\":true"));
	write_number(out, KEY("status"), record->status);
	write_number(out, KEY("bytes_sent"), record->bytes_sent);
	write_number(out, KEY("bytes_received"), record->bytes_received);
	buffer_add(out, KEY("duration_ms"));
	buffer_add_uint(out, record->duration_us / 1000);
	buffer_add_byte(out, '.');
	write_digits(out, 3, record->duration_us);
	buffer_add(out, SLICE(",\"v\":1}\n"));
}
