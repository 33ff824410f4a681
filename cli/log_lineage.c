#include "cli/log_lineage.h"

void log_add_with_lineage(struct buffer *out, const struct audit_entry *entry, json_t *lineage,
			  bool with_words)
{
	static const char *const words[] = { "prompt", "text", "intent" };
	for (size_t i = 0; i < COUNT_OF(words) && !with_words; i++)
		json_object_del(json_object_get(lineage, "call"), words[i]);
	AUTO(freep) char *text = lineage ? json_dumps(lineage, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
	struct slice record = entry->root.raw;
	if (text)
		buffer_printf(out, "%.*s,\"why\":%s}", SLICE_ARGS(slice_first(record, record.len - 1)), text);
	else
		buffer_add(out, record);
}
