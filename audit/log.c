#include "audit/log.h"

#include "audit/lineage_store.h"
#include "audit/log_file.h"
#include "audit/rotation.h"
#include "audit/version.h"
#include "common/file.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* More than any batch. */
#define UNSEALED_LIMIT (2 * MIB)

struct audit_log {
	pthread_mutex_t lock;
	int fd;
	bool is_regular;
	struct log_end end; /* as this process left it */

	struct rotation rotation;
	uint64_t rotate_size, keep_size;
	struct lineage_store *lineages;

	_Atomic bool failed;
	struct error failure;
};

static void fail(struct audit_log *log)
{
	if (log->failed)
		return;
	error_errno(&log->failure, "the decision log cannot be written");
	log->failed = true;
	report("all traffic is denied from now on, because %s", log->failure.cause);
}

/* Records are written after the fact, so a request would get out before the first write failed. */
static void check_space(struct audit_log *log)
{
	struct statfs disk;
	if (log->is_regular && fstatfs(log->fd, &disk) == 0 && disk.f_blocks &&
	    !(geteuid() ? disk.f_bavail : disk.f_bfree)) {
		errno = ENOSPC;
		fail(log);
	}
}

static bool open_file(struct audit_log *log, int directory, const char *name)
{
	/* A pipe that its writer also reads would never break. */
	struct stat status;
	bool is_new = fstatat(directory, name, &status, 0) != 0,
	     is_regular = is_new || S_ISREG(status.st_mode);
	/* No file is made through a link, which a sandbox may have left. */
	int creation = is_new ? O_CREAT | O_NOFOLLOW : 0;
	int fd = openat(directory, name,
			(is_regular ? O_RDWR : O_WRONLY) | O_APPEND | creation | O_CLOEXEC | O_NOCTTY, 0600);
	if (fd < 0)
		return false;
	fd_closep(&log->fd);
	log->fd = fd;
	log->is_regular = is_regular;
	return true;
}

static bool open_current(struct audit_log *log)
{
	return open_file(log, log->rotation.directory, log->rotation.name);
}

struct audit_log *audit_log_open(const struct audit_log_options *options, struct error *err)
{
	AUTO(audit_log_freep) struct audit_log *log = malloc(sizeof *log);
	if (!log) {
		error_memory(err);
		return NULL;
	}
	*log = (struct audit_log){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.fd = -1,
		.end = { .head = chain_start(), .unsealed = buffer_with_limit(UNSEALED_LIMIT) },
		.rotation.directory = -1,
		.rotate_size = options->rotate_size,
		.keep_size = options->keep_size,
	};
	/* Not /dev/stdout, which cannot be opened if it is a socket or another user's pipe. */
	if (options->path ? !open_file(log, AT_FDCWD, options->path)
			  : (log->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) < 0) {
		error_errno(err, "cannot write the log %s",
			    options->path ? options->path : "to standard output");
		return NULL;
	}
	if (options->path && !audit_version_check_file(log->fd, options->path, err))
		return NULL;
	if (log->is_regular && (options->rotate_size || options->may_reopen) &&
	    !rotation_open(&log->rotation, options->path, err))
		return NULL;
	check_space(log);
	/* For the end of the file, which is read before each write. */
	buffer_reserve(&log->end.unsealed, 2 * CHAIN_SEAL_LEN);
	if (options->path && !log->failed)
		log->lineages = lineage_store_open(options->path, LINEAGE_STORE_LIMIT);
	return MOVE(log);
}

char *audit_log_default_path(bool creates_directory, struct error *err)
{
	AUTO(freep) char *directory = file_state_path("log", err);
	if (!directory || (creates_directory && !file_make_directories(directory, err)))
		return NULL;
	return file_state_path("log/decisions.jsonl", err);
}

static bool read_size_variable(const char *name, uint64_t *size, struct error *err)
{
	struct slice text = slice_of_string(getenv(name));
	return !text.len || units_parse_size(text, size) ||
	       error_invalid(err, "%s is `%.*s`, which is not a size such as 64M", name, SLICE_ARGS(text));
}

struct audit_log *audit_log_open_default(struct error *err)
{
	AUTO(freep) char *path = audit_log_default_path(true, err);
	struct audit_log_options options = { .path = path,
					     .rotate_size = AUDIT_LOG_ROTATE_SIZE,
					     .keep_size = AUDIT_LOG_KEEP_SIZE };
	if (!path || !read_size_variable("POSTERN_LOG_ROTATE_SIZE", &options.rotate_size, err) ||
	    !read_size_variable("POSTERN_LOG_KEEP_SIZE", &options.keep_size, err))
		return NULL;
	return audit_log_open(&options, err);
}

void audit_log_free(struct audit_log *log)
{
	if (!log)
		return;
	fd_closep(&log->fd);
	rotation_close(&log->rotation);
	lineage_store_free(log->lineages);
	buffer_free(&log->end.unsealed);
	free(log);
}

int audit_log_fd(const struct audit_log *log)
{
	return log->fd;
}

int audit_log_directory_fd(const struct audit_log *log)
{
	return log->rotation.directory;
}

struct lineage_store *audit_log_lineages(const struct audit_log *log)
{
	return log->lineages;
}

bool audit_log_reopen(struct audit_log *log, struct error *err)
{
	pthread_mutex_lock(&log->lock);
	bool is_open = log->rotation.directory < 0 || open_current(log) ||
		       error_errno(err, "cannot reopen the log %s", log->rotation.name);
	if (is_open) {
		log->failed = false;
		check_space(log);
	}
	pthread_mutex_unlock(&log->lock);
	return is_open;
}

static bool resume(int fd, struct log_end *end)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return false;
	end->size = (uint64_t)status.st_size;
	return log_file_resume(fd, end);
}

/* A new file goes on from the newest numbered one, whichever process rotated that. */
static bool resume_from_rotated(struct audit_log *log)
{
	AUTO(rotated_files_free) struct rotated_files files = { 0 };
	if (!rotation_list(&log->rotation, &files))
		return false;
	if (!files.count)
		return true;
	struct rotated_name name = rotation_name(&log->rotation, files.numbers[files.count - 1]);
	AUTO(fd_closep) int fd = openat(log->rotation.directory, name.text, O_RDWR | O_APPEND | O_CLOEXEC);
	struct log_end end = { .head = log->end.head, .unsealed = buffer_with_limit(UNSEALED_LIMIT) };
	bool has_resumed = fd >= 0 && resume(fd, &end);
	log->end.head = end.head;
	buffer_free(&end.unsealed);
	return has_resumed;
}

static bool is_shortage(int number)
{
	return number == ENOMEM || number == EMFILE || number == ENFILE;
}

/* Locks the file that the next batch belongs in, and finds the end of its chain. */
static bool take_turn(struct audit_log *log)
{
	for (;;) {
		if (TEMP_FAILURE_RETRY(flock(log->fd, LOCK_EX)) != 0)
			return false;
		if (!log->rotate_size || rotation_is_current(&log->rotation, log->fd)) {
			log->end.head = chain_start();
			if (!resume(log->fd, &log->end))
				return false;
			if (!log->rotate_size)
				return true;
			/* With no seal of its own, a file is nothing but unsealed lines. */
			if (log->end.size == buffer_len(&log->end.unsealed))
				return resume_from_rotated(log);
			if (log->end.size < log->rotate_size || buffer_len(&log->end.unsealed))
				return true;
			/* A file that grows past its size is better than records that wait. */
			if (!rotation_rotate(&log->rotation, log->keep_size))
				return is_shortage(errno) && rotation_is_current(&log->rotation, log->fd);
		}
		flock(log->fd, LOCK_UN);
		if (!open_current(log))
			return false;
	}
}

bool audit_log_append(struct audit_log *log, struct buffer *batch)
{
	pthread_mutex_lock(&log->lock);
	/* Another file may be needed, which takes memory and a descriptor. */
	bool has_turn = !log->is_regular || take_turn(log);
	bool must_wait = !has_turn && is_shortage(errno);
	if (!must_wait && !(has_turn && log_file_append(log->fd, &log->end, batch)))
		fail(log);
	if (log->is_regular)
		flock(log->fd, LOCK_UN);
	pthread_mutex_unlock(&log->lock);
	if (!must_wait)
		buffer_clear(batch);
	return !must_wait;
}

void audit_log_note_loss(struct audit_log *log)
{
	pthread_mutex_lock(&log->lock);
	errno = ENOMEM;
	fail(log);
	pthread_mutex_unlock(&log->lock);
}

const struct error *audit_log_failure(const struct audit_log *log)
{
	return log->failed ? &log->failure : NULL;
}
