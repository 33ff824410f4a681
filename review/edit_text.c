/* A policy file as lines. */
#include "common/file.h"
#include "common/text.h"
#include "policy/boundary.h"
#include "policy/bundle.h"
#include "review/edit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { CONTEXT_LINES = 3 };

static bool read_open(int fd, const char *path, struct buffer *text, struct error *err)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return error_errno(err, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_invalid(err, "%s is not a regular file", path);
	if (!file_read_fd(fd, path, text, err))
		return false;
	struct slice all = buffer_slice(text);
	return slice_ends_with(all, SLICE("\n")) ||
	       buffer_add_string(text, slice_find(all, SLICE("\r\n"), NULL) ? "\r\n" : "\n") ||
	       error_memory(err);
}

bool edit_read(const char *path, struct buffer *text, struct error *err)
{
	AUTO(fd_closep) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	return read_open(fd, path, text, err);
}

/* In place: a running sandbox has the file mounted read-only, and could write one that took its name. */
bool edit_write(const char *path, struct slice before, struct slice after, struct error *err)
{
	AUTO(fd_closep) int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	AUTO(buffer_free) struct buffer now = buffer_with_limit(CONF_MAX_TEXT);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		return error_invalid(err, "another program has locked %s", path);
	if (!read_open(fd, path, &now, err))
		return false;
	if (!slice_equal(buffer_slice(&now), before))
		return error_invalid(err, "%s has changed meanwhile", path);
	/* The room is taken first, so that a full disk does not leave half a policy. */
	int number = fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)after.len) == 0 ? 0 : errno;
	return (number != ENOSPC && number != EDQUOT && lseek(fd, 0, SEEK_SET) == 0 &&
		file_write_all(fd, after) && ftruncate(fd, (off_t)after.len) == 0 && fsync(fd) == 0) ||
	       error_errno(err, "cannot write %s", path);
}

bool edit_check(const char *path, struct slice text, const char *boundary, struct error *err)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	AUTO(policy_bundle_freep) struct policy_bundle *limit = policy_bundle_new();
	if (!bundle || !limit)
		return error_memory(err);
	return policy_bundle_add_text(bundle, path, text, err) && policy_bundle_finish(bundle, true, err) &&
	       (!*boundary ||
		(policy_bundle_add_file(limit, boundary, err) && policy_bundle_finish(limit, true, err) &&
		 boundary_check(policy_bundle_policy(bundle), policy_bundle_policy(limit), err)));
}

static size_t count_lines(struct slice text)
{
	size_t count = 0;
	for (size_t i = 0; i < text.len; i++)
		count += text.at[i] == '\n';
	return count;
}

static bool begins_line(struct slice text, size_t at)
{
	return !at || text.at[at - 1] == '\n';
}

static void add_lines(struct buffer *diff, char mark, struct slice lines)
{
	slice_skip(&lines, SLICE("\xef\xbb\xbf"));
	for (struct slice line; slice_cut(&lines, '\n', &line);) {
		line.len -= slice_ends_with(line, SLICE("\r"));
		buffer_add_byte(diff, (uint8_t)mark);
		text_add_printable(diff, line);
		buffer_add_byte(diff, '\n');
	}
}

static struct slice part(struct slice text, size_t start, size_t end)
{
	return slice_after(slice_first(text, end), start);
}

json_t *edit_compare(const char *path, struct slice before, struct slice after)
{
	size_t shorter = size_min(before.len, after.len), head = 0, tail = 0;
	while (head < shorter && before.at[head] == after.at[head])
		head++;
	while (!begins_line(before, head))
		head--;
	while (head + tail < shorter && before.at[before.len - 1 - tail] == after.at[after.len - 1 - tail])
		tail++;
	while (tail && !(begins_line(before, before.len - tail) && begins_line(after, after.len - tail)))
		tail--;
	struct slice old = part(before, head, before.len - tail), new = part(after, head, after.len - tail);

	size_t start = head, end = before.len - tail;
	for (size_t lines = 0; start && lines < CONTEXT_LINES;)
		lines += begins_line(before, --start);
	for (size_t lines = 0; end < before.len && lines < CONTEXT_LINES;)
		lines += begins_line(before, ++end);
	size_t first = count_lines(slice_first(before, start)) + 1,
	       shown = count_lines(part(before, start, end));
	AUTO(buffer_free) struct buffer diff = buffer_with_limit(4 * CONF_MAX_TEXT);
	json_auto_t *name = json_printable(slice_of_string(path));
	buffer_printf(&diff, "--- %s\n+++ %s\n@@ -%zu,%zu +%zu,%zu @@\n", json_string_value(name),
		      json_string_value(name), shown ? first : 0, shown, first,
		      shown - count_lines(old) + count_lines(new));
	add_lines(&diff, ' ', part(before, start, head));
	add_lines(&diff, '-', old);
	add_lines(&diff, '+', new);
	add_lines(&diff, ' ', part(before, before.len - tail, end));
	return json_pack("{ss% ss% ss}", "old", old.at, old.len, "new", new.at, new.len, "diff",
			 buffer_string(&diff));
}

/* Lines that someone has added under ours would otherwise join the entry above. */
static bool is_continued(struct slice lines, struct slice rest)
{
	size_t indent = strspn((const char *)lines.at, " ");
	for (struct slice line; slice_cut(&rest, '\n', &line);) {
		struct slice words = slice_trim(line);
		if (words.len && words.at[0] != '#' && words.at[0] != '\r')
			return (size_t)(words.at - line.at) > indent;
	}
	return false;
}

bool edit_revert(const char *path, struct slice text, const json_t *change, struct buffer *reverted,
		 struct error *err)
{
	struct slice old = slice_of_string(json_text_at(change, "old")),
		     new = slice_of_string(json_text_at(change, "new")), key;
	size_t at = 0;
	if (!new.len || !slice_find(text, new, &at) || !begins_line(text, at) ||
	    slice_find(slice_after(text, at + 1), new, NULL))
		return error_invalid(
			err, "the lines that were added to %s have changed since; remove them by hand", path);
	struct slice rest = slice_after(text, at + new.len), entry = new;
	bool is_insertion = !old.len;
	/* The key that was added with the first entry stays for those that followed. */
	if (is_continued(new, rest) && slice_cut(&entry, '\n', &key) &&
	    slice_find(key, SLICE("network_policies"), NULL)) {
		old = slice_first(new, key.len + 1);
		new = entry;
		is_insertion = true;
	}
	if (is_insertion && is_continued(new, rest))
		return error_invalid(err, "the entry that was added to %s has grown since; remove it by hand",
				     path);
	buffer_add(reverted, slice_first(text, at));
	buffer_add(reverted, old);
	buffer_add(reverted, rest);
	return (!reverted->failed || error_memory(err)) && edit_check(path, buffer_slice(reverted), "", err);
}
