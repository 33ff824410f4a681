#include "audit/log.h"

#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

struct audit_log {
	int fd;
	pthread_mutex_t lock;
	_Atomic bool failed;
	struct error failure;
};

/* A full disk or a crash can leave half a line, which must not swallow the next record. */
static bool ends_mid_line(int fd, const char *path)
{
	struct stat status;
	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
		return false;
	AUTO(fd_closep) int reader = open(path, O_RDONLY | O_CLOEXEC);
	char last;
	return pread(reader, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

struct audit_log *audit_log_open(const char *path, struct error *err)
{
	AUTO(fd_closep) int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600);
	if (fd < 0 || (ends_mid_line(fd, path) && !file_write_all(fd, SLICE("\n")))) {
		error_errno(err, "cannot write the log %s", path);
		return NULL;
	}
	struct audit_log *log = malloc(sizeof *log);
	if (log)
		*log = (struct audit_log){ .fd = fd_move(&fd), .lock = PTHREAD_MUTEX_INITIALIZER };
	else
		error_memory(err);
	return log;
}

void audit_log_free(struct audit_log *log)
{
	if (log)
		close(log->fd);
	free(log);
}

int audit_log_fd(const struct audit_log *log)
{
	return log->fd;
}

void audit_log_append(struct audit_log *log, const struct buffer *batch)
{
	pthread_mutex_lock(&log->lock);
	errno = ENOMEM;
	if (!log->failed && (batch->failed || !file_write_all(log->fd, buffer_slice(batch)))) {
		error_errno(&log->failure, "the decision log cannot be written");
		log->failed = true;
	}
	pthread_mutex_unlock(&log->lock);
}

const struct error *audit_log_failure(const struct audit_log *log)
{
	return log->failed ? &log->failure : NULL;
}
