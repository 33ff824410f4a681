#include "credstore/source.h"

#include "common/file.h"
#include "credstore/channel.h"
#include "credstore/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { COMMAND_TIMEOUT_MS = 30000, CHEAP_LIFETIME_MS = 1000, COSTLY_LIFETIME_MS = 300000 };

static const char *text_of(const json_t *source, const char *key)
{
	return json_string_value(json_object_get(source, key));
}

static bool read_value(const json_t *source, struct buffer *out, struct error *err)
{
	return buffer_add(out, json_member(source, "value")) || error_memory(err);
}

static bool read_variable(const json_t *source, struct buffer *out, struct error *err)
{
	const char *value = getenv(text_of(source, "env"));
	if (!value)
		return error_invalid(err, "the variable %s is not set", text_of(source, "env"));
	return buffer_add_string(out, value) ||
	       error_limit(err, "the variable %s is too long", text_of(source, "env"));
}

static bool read_file(const json_t *source, struct buffer *out, struct error *err)
{
	const char *path = text_of(source, "file");
	AUTO(fd_closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return error_errno(err, "cannot open %s", path);
	return S_ISREG(status.st_mode) ? file_read_fd(fd, path, out, err)
				       : error_invalid(err, "%s is not a regular file", path);
}

/* Returns an error number. The broker's standard input and error, which the command gets, lead nowhere. */
static int spawn_shell(const char *command, int output, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_addchdir_np(&actions, "/"); /* not where the sandbox can write */
	int number = posix_spawn(pid, "/bin/sh", &actions, NULL,
				 (char *[]){ "sh", "-c", (char *)command, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	return number;
}

/* Reads until the command ends, though a daemon that it started may keep the pipe open. */
static bool read_until_exit(int output, pid_t pid, struct buffer *out, struct error *err)
{
	AUTO(fd_closep) int process = (int)syscall(SYS_pidfd_open, pid, 0);
	struct pollfd watched[] = { { output, POLLIN, 0 }, { process, POLLIN, 0 } };
	if (process < 0)
		return error_errno(err, "cannot watch its command");
	for (int64_t left, deadline = channel_now_ms() + COMMAND_TIMEOUT_MS;
	     (left = deadline - channel_now_ms()) > 0;) {
		if (poll(watched, COUNT_OF(watched), (int)left) <= 0)
			continue;
		if (!watched[0].revents)
			return true;
		uint8_t *room = buffer_reserve(out, KIB);
		if (!room)
			return error_limit(err, "its command wrote more than %zu bytes", SECRET_MAX_SIZE);
		ssize_t len = read(output, room, KIB);
		if (len > 0)
			buffer_commit(out, (size_t)len);
		else
			watched[0].fd = -1;
	}
	return error_limit(err, "its command did not end within %d seconds", COMMAND_TIMEOUT_MS / 1000);
}

static bool read_command(const json_t *source, struct buffer *out, struct error *err)
{
	int ends[2], status = 0;
	pid_t pid;
	if (pipe2(ends, O_CLOEXEC) != 0)
		return error_errno(err, "cannot run its command");
	AUTO(fd_closep) int output = ends[0];
	int number = spawn_shell(text_of(source, "command"), ends[1], &pid);
	close(ends[1]);
	errno = number;
	if (number)
		return error_errno(err, "cannot run its command");
	bool is_read = read_until_exit(output, pid, out, err);
	if (!is_read)
		kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return is_read &&
	       (!status || error_invalid(err, "its command failed with status %d",
					 WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
}

static const struct kind {
	const char *name, *origin;
	bool (*read)(const json_t *source, struct buffer *out, struct error *err);
	int64_t lifetime_ms;
} kinds[] = {
	{ "value", "its stored value", read_value, CHEAP_LIFETIME_MS },
	{ "env", "its variable", read_variable, CHEAP_LIFETIME_MS },
	{ "file", "its file", read_file, CHEAP_LIFETIME_MS },
	{ "command", "its command's output", read_command, COSTLY_LIFETIME_MS },
	{ "vault", "its field in Vault", source_read_vault, COSTLY_LIFETIME_MS },
};

static const struct kind *kind_of(const json_t *source)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (text_of(source, kinds[i].name))
			return &kinds[i];
	return NULL;
}

const char *source_kind(const json_t *source)
{
	return kind_of(source) ? kind_of(source)->name : NULL;
}

bool source_read(const json_t *source, struct buffer *memory, struct slice *secret, struct error *err)
{
	const struct kind *kind = kind_of(source);
	*memory = buffer_for_secrets(2 * SECRET_MAX_SIZE);
	if (!kind)
		return error_invalid(err, "its source is of an unknown kind");
	if (!kind->read(source, memory, err))
		return false;
	*secret = buffer_slice(memory);
	return secret_settle(secret, kind->origin, err);
}

int64_t source_lifetime_ms(const json_t *source)
{
	const json_t *ttl = json_object_get(source, "ttl");
	return ttl || !kind_of(source) ? 1000 * json_integer_value(ttl) : kind_of(source)->lifetime_ms;
}
