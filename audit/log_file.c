#include "audit/log_file.h"

#include "common/file.h"

#include <errno.h>
#include <sys/stat.h>

#define RECORD_OPENING SLICE("{\"time\":\"")

static bool read_tail(int fd, uint64_t size, size_t len, struct buffer *tail)
{
	len = size_min(len, size);
	buffer_clear(tail);
	uint8_t *room = buffer_reserve(tail, len);
	ssize_t got = room ? pread(fd, room, len, (off_t)(size - len)) : -1;
	if (got >= 0)
		buffer_commit(tail, (size_t)got);
	return got >= 0;
}

static size_t whole_lines_len(struct slice text)
{
	const uint8_t *line_end = text.len ? memrchr(text.at, '\n', text.len) : NULL;
	return line_end ? (size_t)(line_end - text.at) + 1 : 0;
}

/* Anyone else's text is kept, and so is everything in an append-only file. */
static bool end_last_line(int fd, struct log_end *end)
{
	struct slice text = buffer_slice(&end->unsealed);
	struct slice torn = slice_after(text, whole_lines_len(text));
	if (!torn.len)
		return true;
	if (slice_starts_with(RECORD_OPENING, slice_first(torn, RECORD_OPENING.len)) &&
	    chain_may_be_cut_at(end->size) && ftruncate(fd, (off_t)(end->size - torn.len)) == 0) {
		end->size -= torn.len;
		buffer_truncate(&end->unsealed, text.len - torn.len);
		return true;
	}
	end->size++;
	return buffer_add_byte(&end->unsealed, '\n') && file_write_all(fd, SLICE("\n"));
}

bool log_file_resume(int fd, struct log_end *end)
{
	/* Nearly always the last line is sealed. */
	const size_t windows[] = { CHAIN_SEAL_LEN + 2, end->unsealed.limit - 1 };
	for (size_t i = 0; i < COUNT_OF(windows); i++) {
		if (!read_tail(fd, end->size, windows[i], &end->unsealed))
			return false;
		struct slice tail = buffer_slice(&end->unsealed), unsealed;
		if (chain_find_head(tail, &end->head, &unsealed)) {
			buffer_consume(&end->unsealed, tail.len - unsealed.len);
			break;
		}
	}
	bool was_cut = chain_may_be_cut_at(end->size);
	if (!end_last_line(fd, end))
		return false;
	/* Lines that no crash explains must go on failing verification. */
	if (!was_cut)
		buffer_clear(&end->unsealed);
	return true;
}

static bool write_sealed(int fd, struct log_end *end, struct buffer *batch)
{
	struct chain_hash head = end->head;
	errno = ENOMEM;
	if (!chain_seal(batch, buffer_slice(&end->unsealed), &head) ||
	    !file_write_all(fd, buffer_slice(batch)))
		return false;
	end->head = head;
	end->size += buffer_len(batch);
	buffer_clear(&end->unsealed);
	return true;
}

/* Takes back a failed write, and returns how much of it had fitted. */
static uint64_t take_back(int fd, const struct log_end *end)
{
	struct stat status;
	if (fstat(fd, &status) != 0 || (uint64_t)status.st_size <= end->size ||
	    ftruncate(fd, (off_t)end->size) != 0)
		return 0;
	return (uint64_t)status.st_size - end->size;
}

bool log_file_append(int fd, struct log_end *end, struct buffer *batch)
{
	if (write_sealed(fd, end, batch))
		return true;
	int cause = errno;
	uint64_t room = take_back(fd, end);
	size_t fitting_len = room > CHAIN_SEAL_LEN ? room - CHAIN_SEAL_LEN : 0;
	buffer_truncate(batch, whole_lines_len(slice_first(buffer_slice(batch), fitting_len)));
	if (buffer_len(batch) && !write_sealed(fd, end, batch))
		take_back(fd, end);
	errno = cause;
	return false;
}
