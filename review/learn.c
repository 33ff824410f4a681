#include "common/file.h"
#include "policy/draft.h"
#include "review/clerk.h"
#include "review/edit.h"

#include <errno.h>
#include <fcntl.h>

bool learn_prepare(const char *path, struct error *err)
{
	AUTO(fd_closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0 && errno == EEXIST && access(path, W_OK) == 0)
		return true;
	return (fd >= 0 && file_write_all(fd, SLICE("# Written by `postern run --learn`. Read it before you "
						    "rely on it.\nversion: 1\n"))) ||
	       error_errno(err, "cannot write %s", path);
}

/* The member for what `like` describes, which begins as `fresh`. Takes both. */
static json_t *group_of(json_t *groups, json_t *like, json_t *fresh)
{
	json_auto_t *owned = like, *unused = fresh;
	AUTO(freep) char *key = json_dumps(like, JSON_COMPACT);
	if (key && !json_object_get(groups, key))
		json_object_set(groups, key, fresh);
	return key ? json_object_get(groups, key) : NULL;
}

static bool gather(json_t *groups, const json_t *entry)
{
	json_auto_t *endpoint = json_copy(draft_endpoint(entry));
	json_t *binaries = json_object_get(entry, "binaries"),
	       *rules = json_object_get(draft_endpoint(entry), "rules");
	json_object_del(endpoint, "rules");
	/* GraphQL has entries of its own, which can join an endpoint that is already in the file. */
	json_t *group = group_of(groups,
				 json_pack("[s O O?]", json_text_at(endpoint, "host"), binaries,
					   json_says(endpoint, "protocol", "graphql") ? endpoint : NULL),
				 json_pack("{s{} sO}", "endpoints", "binaries", binaries));
	json_t *merged =
		group_of(json_object_get(group, "endpoints"), json_incref(endpoint), json_copy(endpoint));
	if (rules && !json_object_get(merged, "rules"))
		json_object_set_new(merged, "rules", json_object());
	JSON_EACH (rule, rules)
		if (!group_of(json_object_get(merged, "rules"), json_incref(rule), json_incref(rule)))
			return false;
	return merged;
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The members in the order of their keys, so that the same job learns the same file. */
static json_t *sorted(json_t *groups)
{
	AUTO(freep) const char **keys = calloc(json_object_size(groups) + 1, sizeof *keys);
	json_t *list = keys ? json_array() : NULL, *member;
	const char *key;
	size_t count = 0;
	if (!list)
		return NULL;
	json_object_foreach (groups, key, member)
		keys[count++] = key;
	qsort(keys, count, sizeof *keys, compare_keys);
	for (size_t i = 0; i < count; i++)
		json_array_append(list, json_object_get(groups, keys[i]));
	return list;
}

static void make_entry(json_t *group)
{
	json_object_set_new(group, "endpoints", sorted(json_object_get(group, "endpoints")));
	JSON_EACH (endpoint, json_object_get(group, "endpoints"))
		if (json_object_get(endpoint, "rules"))
			json_object_set_new(endpoint, "rules", sorted(json_object_get(endpoint, "rules")));
}

static size_t count_rules(const json_t *entry)
{
	size_t count = 0;
	JSON_EACH (endpoint, json_object_get(entry, "endpoints"))
		count += size_max(json_array_size(json_object_get(endpoint, "rules")), 1);
	return count;
}

struct learning {
	const char *path;
	json_t *entries;
	struct buffer *text;
	size_t failures;
};

static bool add_together(struct learning *l, size_t first, size_t end, struct error *err)
{
	AUTO(buffer_free) struct buffer trial = buffer_with_limit(CONF_MAX_TEXT);
	json_auto_t *named = json_object();
	for (size_t i = first; i < end; i++) {
		char id[DRAFT_ID_SIZE];
		json_t *entry = json_array_get(l->entries, i);
		if (end - first > 1 && json_says(draft_endpoint(entry), "protocol", "graphql"))
			return false;
		if (json_object_update_new(named, draft_named(entry, draft_id(entry, "", id), 0)) != 0)
			return error_memory(err);
	}
	buffer_add(&trial, buffer_slice(l->text));
	if (!edit_add(&trial, (struct edit_addition){ .path = l->path, .named = named }, err))
		return false;
	buffer_clear(l->text);
	buffer_add(l->text, buffer_slice(&trial));
	return true;
}

/* Each addition loads the whole file, so all are tried at once. One that does not fit must not cost the
 * others, so a failure is narrowed down by halves. Returns the number of rules added. */
static size_t add_range(struct learning *l, size_t first, size_t end)
{
	struct error err;
	size_t middle = first + (end - first) / 2, count = 0;
	if (add_together(l, first, end, &err)) {
		for (size_t i = first; i < end; i++)
			count += count_rules(json_array_get(l->entries, i));
	} else if (middle > first) {
		count = add_range(l, first, middle);
		count += add_range(l, middle, end);
	} else {
		report("cannot add the rules for %s: %s",
		       json_text_at(draft_endpoint(json_array_get(l->entries, first)), "host"), err.cause);
		l->failures++;
	}
	return count;
}

bool learn_write(const char *path, const json_t *entries, struct error *err)
{
	AUTO(buffer_free) struct buffer before = buffer_with_limit(CONF_MAX_TEXT);
	AUTO(buffer_free) struct buffer text = buffer_with_limit(CONF_MAX_TEXT);
	json_auto_t *groups = json_object();
	JSON_EACH (entry, entries)
		if (!gather(groups, entry))
			return error_memory(err);
	json_auto_t *merged = sorted(groups);
	if (!edit_read(path, &before, err) ||
	    !(buffer_add(&text, buffer_slice(&before)) || error_memory(err)))
		return false;
	JSON_EACH (entry, merged)
		make_entry(entry);
	struct learning learning = { path, merged, &text, 0 };
	size_t rule_count = json_array_size(merged) ? add_range(&learning, 0, json_array_size(merged)) : 0;
	if (rule_count && !((!text.failed || error_memory(err)) &&
			    edit_write(path, buffer_slice(&before), buffer_slice(&text), err)))
		return false;
	report("learned %zu new rule%s, in %s", rule_count, rule_count == 1 ? "" : "s", path);
	return !learning.failures || error_invalid(err, "%s lacks some of what the job needs", path);
}
