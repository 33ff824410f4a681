#include "audit/summary.h"

#include "common/text.h"

#include <inttypes.h>

enum { LONGEST_NAME = 120, LONGEST_REASON = 400 };

void summary_init(struct summary *summary)
{
	*summary = (struct summary){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void summary_free(struct summary *summary)
{
	for (size_t kind = 0; kind < SUMMARY_KINDS; kind++)
		for (size_t i = 0; i < summary->sections[kind].line_count; i++)
			free(summary->sections[kind].lines[i].text);
}

static void add_shortened(struct buffer *out, struct slice text, size_t longest)
{
	text_add_printable(out, slice_first(text, longest));
	if (text.len > longest)
		buffer_add(out, SLICE("..."));
}

static void describe(struct buffer *out, const struct audit_record *record)
{
	const struct audit_subject *subject = record->subject;
	if (subject->program && subject->program->image_count) {
		add_shortened(out, subject->program->images[0].path, LONGEST_NAME);
		buffer_add(out, SLICE(" -> "));
	}
	if (record->method.len) {
		add_shortened(out, record->method, LONGEST_NAME);
		buffer_add_byte(out, ' ');
	}
	add_shortened(out, subject->host, LONGEST_NAME);
	if (subject->port)
		buffer_printf(out, ":%u", subject->port);
	add_shortened(out, record->path, LONGEST_NAME);
	buffer_add(out, SLICE(": "));
	add_shortened(out, record->error.len ? record->error : record->reason, LONGEST_REASON);
}

static void count_line(struct summary_section *section, const char *text, const struct audit_id *id)
{
	for (size_t i = 0; i < section->line_count; i++) {
		if (strcmp(section->lines[i].text, text) == 0) {
			section->lines[i].count++;
			return;
		}
	}
	char *copy = section->line_count < SUMMARY_LINES ? strdup(text) : NULL;
	if (copy)
		section->lines[section->line_count++] = (struct summary_line){ copy, 1, *id };
}

void summary_add(struct summary *summary, enum summary_kind kind, const struct audit_record *record)
{
	AUTO(buffer_free) struct buffer line = buffer_with_limit(8 * KIB);
	describe(&line, record);
	const char *text = buffer_string(&line);
	pthread_mutex_lock(&summary->lock);
	summary->sections[kind].total++;
	if (text)
		count_line(&summary->sections[kind], text, &record->id);
	pthread_mutex_unlock(&summary->lock);
}

uint64_t summary_total(struct summary *summary, enum summary_kind kind)
{
	pthread_mutex_lock(&summary->lock);
	uint64_t total = summary->sections[kind].total;
	pthread_mutex_unlock(&summary->lock);
	return total;
}

static void write_section(struct buffer *out, const struct summary_section *section, const char *title)
{
	if (!section->total)
		return;
	buffer_printf(out, "postern: %" PRIu64 " %s:\n", section->total, title);
	uint64_t unlisted = section->total;
	for (size_t i = 0; i < section->line_count; i++) {
		const struct summary_line *line = &section->lines[i];
		buffer_printf(out, "  %" PRIu64 "x %s (%.*s)\n", line->count, line->text,
			      SLICE_ARGS(audit_id_slice(&line->first_id)));
		unlisted -= line->count;
	}
	if (unlisted)
		buffer_printf(out, "  and %" PRIu64 " more; see `postern log`\n", unlisted);
}

void summary_write(struct summary *summary, struct buffer *out)
{
	pthread_mutex_lock(&summary->lock);
	write_section(out, &summary->sections[SUMMARY_DENIED], "denied");
	write_section(out, &summary->sections[SUMMARY_AUDITED], "let through only by `enforcement: audit`");
	write_section(out, &summary->sections[SUMMARY_FAILED], "allowed, but failed upstream");
	pthread_mutex_unlock(&summary->lock);
}
