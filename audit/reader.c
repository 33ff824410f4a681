#include "audit/reader.h"

#include "audit/rotation.h"
#include "audit/version.h"
#include "common/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#define READ_SIZE (128 * KIB)

struct audit_reader {
	char *path;
	bool follows, has_skipped;
	struct rotation rotation; /* without a directory for a stream */
	uint64_t last_number;     /* numbered files up to this one are behind us */

	int fd;
	char *file;
	uint64_t file_number, line_number;
	uint64_t offset; /* of the first byte in `pending` */
	bool counts_lines, drops_line;
	bool is_complete; /* nothing more will be written to this file */

	struct buffer pending;
	size_t given_len, searched_len;
};

static bool is_stream(const struct audit_reader *reader)
{
	return reader->rotation.directory < 0;
}

static void forget_pending(struct audit_reader *reader)
{
	buffer_clear(&reader->pending);
	reader->searched_len = 0;
}

static void start_at(struct audit_reader *reader, uint64_t offset)
{
	forget_pending(reader);
	reader->offset = offset;
	reader->line_number = 0;
	reader->drops_line = offset > 0;
	reader->counts_lines = !offset;
}

static bool is_same_file(int fd, int other)
{
	struct stat a, b;
	return fstat(fd, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool switch_to(struct audit_reader *reader, int *fd, uint64_t number, struct error *err)
{
	const char *suffix = "";
	struct rotated_name name = rotation_name(&reader->rotation, number);
	if (number)
		suffix = strrchr(name.text, '.');
	char *file;
	if (asprintf(&file, "%s%s", reader->path, suffix) < 0)
		return error_memory(err);
	free(reader->file);
	reader->file = file;
	fd_closep(&reader->fd);
	reader->fd = fd_move(fd);
	reader->file_number = number;
	reader->is_complete = number;
	start_at(reader, 0);
	return true;
}

/* Sets *fd to -1 if there is no such file. */
static bool open_member(const struct audit_reader *reader, const char *name, int *fd, struct error *err)
{
	*fd = openat(reader->rotation.directory, name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return *fd >= 0 || errno == ENOENT || error_errno(err, "cannot open the log %s", name);
}

/* A directory may let us open a file, and not list it. */
static bool list_files(const struct audit_reader *reader, struct rotated_files *files, struct error *err)
{
	return rotation_list(&reader->rotation, files) || errno == EACCES ||
	       error_errno(err, "cannot list the files of the log %s", reader->path);
}

/* Leaves reader->fd at -1 if nothing follows. The file itself is opened before the list is made, so that a
 * rotation in between loses nothing. */
static bool open_next(struct audit_reader *reader, struct error *err)
{
	AUTO(fd_closep) int finished = fd_move(&reader->fd);
	AUTO(fd_closep) int current = -1;
	AUTO(rotated_files_free) struct rotated_files files = { 0 };
	if (!open_member(reader, reader->rotation.name, &current, err) || !list_files(reader, &files, err))
		return false;
	for (size_t i = 0; i < files.count; i++) {
		if (files.numbers[i] <= reader->last_number)
			continue;
		reader->last_number = files.numbers[i];
		struct rotated_name name = rotation_name(&reader->rotation, files.numbers[i]);
		AUTO(fd_closep) int fd = -1;
		if (!open_member(reader, name.text, &fd, err))
			return false;
		if (fd >= 0 && !is_same_file(fd, finished))
			return switch_to(reader, &fd, files.numbers[i], err);
	}
	return current < 0 || switch_to(reader, &current, 0, err);
}

static bool open_near_end(struct audit_reader *reader, uint64_t wanted, struct error *err)
{
	AUTO(rotated_files_free) struct rotated_files files = { 0 };
	if (!list_files(reader, &files, err))
		return false;
	uint64_t size = rotation_size(&reader->rotation, reader->rotation.name);
	while (size <= wanted && files.count) {
		wanted -= size;
		struct rotated_name name = rotation_name(&reader->rotation, files.numbers[--files.count]);
		size = rotation_size(&reader->rotation, name.text);
	}
	reader->last_number = files.count ? files.numbers[files.count - 1] : 0;
	if (!open_next(reader, err))
		return false;
	reader->has_skipped = size > wanted;
	if (reader->has_skipped)
		start_at(reader, size - wanted);
	return true;
}

static bool open_stream(struct audit_reader *reader, bool is_input, struct error *err)
{
	AUTO(fd_closep)
	int fd = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(reader->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_errno(err, "cannot open the log %s", reader->path);
	return switch_to(reader, &fd, 0, err);
}

static bool open_first(struct audit_reader *reader, uint64_t last_bytes, struct error *err)
{
	struct stat status;
	bool is_input = strcmp(reader->path, "-") == 0;
	if (is_input || (stat(reader->path, &status) == 0 && !S_ISREG(status.st_mode)))
		return open_stream(reader, is_input, err);
	if (!rotation_open(&reader->rotation, reader->path, err) ||
	    !(last_bytes ? open_near_end(reader, last_bytes, err) : open_next(reader, err)))
		return false;
	errno = ENOENT;
	return reader->fd >= 0 || reader->follows || error_errno(err, "cannot open the log %s", reader->path);
}

struct audit_reader *audit_reader_open(const struct audit_reader_options *options, struct error *err)
{
	AUTO(audit_reader_freep) struct audit_reader *reader = malloc(sizeof *reader);
	if (reader)
		*reader = (struct audit_reader){
			.path = strdup(options->path),
			.follows = options->follows,
			.rotation.directory = -1,
			.fd = -1,
			.pending = buffer_with_limit(AUDIT_READER_LINE_LIMIT + READ_SIZE),
		};
	if (!reader || !reader->path) {
		error_memory(err);
		return NULL;
	}
	return open_first(reader, options->last_bytes, err) ? MOVE(reader) : NULL;
}

void audit_reader_free(struct audit_reader *reader)
{
	if (!reader)
		return;
	fd_closep(&reader->fd);
	rotation_close(&reader->rotation);
	buffer_free(&reader->pending);
	free(reader->file);
	free(reader->path);
	free(reader);
}

bool audit_reader_has_skipped(const struct audit_reader *reader)
{
	return reader->has_skipped;
}

/* Takes the next line from what has been read. With `takes_rest`, it needs no line end. */
static bool take_line(struct audit_reader *reader, bool takes_rest, struct audit_line *line)
{
	for (;;) {
		buffer_consume(&reader->pending, reader->given_len);
		reader->offset += reader->given_len;
		struct slice text = buffer_slice(&reader->pending),
			     fresh = slice_after(text, reader->searched_len);
		const uint8_t *line_end = memchr(fresh.at, '\n', fresh.len);
		reader->given_len = 0;
		reader->searched_len = text.len;
		if (!line_end && (!text.len || (!takes_rest && text.len < AUDIT_READER_LINE_LIMIT)))
			return false;
		text.len = line_end ? (size_t)(line_end - text.at) : text.len;
		reader->given_len = text.len + (line_end != NULL);
		reader->searched_len = 0;
		bool is_dropped = reader->drops_line;
		reader->drops_line = !line_end;
		if (is_dropped)
			continue;
		if (!reader->offset)
			slice_skip(&text, SLICE("\xef\xbb\xbf"));
		text.len -= slice_ends_with(text, SLICE("\r"));
		reader->line_number += reader->counts_lines;
		*line = (struct audit_line){ text,
					     line_end,
					     reader->file,
					     reader->file_number,
					     reader->line_number,
					     reader->offset + reader->given_len };
		return true;
	}
}

static ssize_t read_more(struct audit_reader *reader)
{
	off_t position = (off_t)(reader->offset + buffer_len(&reader->pending));
	uint8_t *room = buffer_reserve(&reader->pending, READ_SIZE);
	if (!room)
		return -1;
	ssize_t len = TEMP_FAILURE_RETRY(is_stream(reader) ? read(reader->fd, room, READ_SIZE)
							   : pread(reader->fd, room, READ_SIZE, position));
	if (len > 0)
		buffer_commit(&reader->pending, (size_t)len);
	return len;
}

/* Half a line is read again later, as the next writer may have taken it back. */
static enum audit_read wait_at_end(struct audit_reader *reader)
{
	struct stat status;
	forget_pending(reader);
	if (fstat(reader->fd, &status) == 0 && (uint64_t)status.st_size < reader->offset)
		start_at(reader, 0);
	return AUDIT_READ_WAIT;
}

static bool would_block(const struct audit_reader *reader)
{
	return is_stream(reader) && poll(&(struct pollfd){ reader->fd, POLLIN, 0 }, 1, 0) == 0;
}

static enum audit_read next_line(struct audit_reader *reader, struct audit_line *line, struct error *err)
{
	if (reader->fd < 0 && !open_next(reader, err))
		return AUDIT_READ_FAILED;
	while (reader->fd >= 0) {
		if (take_line(reader, false, line))
			return AUDIT_READ_LINE;
		if (reader->follows && would_block(reader))
			return AUDIT_READ_WAIT;
		ssize_t len = read_more(reader);
		if (len < 0) {
			error_errno(err, "cannot read the log %s", reader->file);
			return AUDIT_READ_FAILED;
		}
		if (len > 0)
			continue;
		/* It may have grown just before it was rotated, so it is read once more. */
		if (!reader->is_complete && !is_stream(reader) &&
		    !rotation_is_current(&reader->rotation, reader->fd)) {
			reader->is_complete = true;
			continue;
		}
		if (!reader->is_complete && !is_stream(reader) && reader->follows)
			return wait_at_end(reader);
		if (take_line(reader, true, line))
			return AUDIT_READ_LINE;
		if (!reader->is_complete)
			return AUDIT_READ_END;
		if (!open_next(reader, err))
			return AUDIT_READ_FAILED;
	}
	return reader->follows ? AUDIT_READ_WAIT : AUDIT_READ_END;
}

enum audit_read audit_reader_next(struct audit_reader *reader, struct audit_line *line, struct error *err)
{
	enum audit_read result = next_line(reader, line, err);
	return result != AUDIT_READ_LINE || audit_version_check(line->text, line->file, err)
		       ? result
		       : AUDIT_READ_FAILED;
}
