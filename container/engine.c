#include "container/engine.h"

#include "common/arena.h"
#include "container/runtime.h"
#include "sandbox-setup/liaison.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { MOST_ADDED_WORDS = 5 };

bool engine_recognise(struct engine *engine, const char *const *command, struct error *err)
{
	static const char *const names[] = {
		[ENGINE_PODMAN] = "podman", [ENGINE_DOCKER] = "docker", [ENGINE_RUNC] = "runc"
	};
	*engine = (struct engine){ .command = command, .pidfd = -1, .status = EXIT_NOT_STARTED };
	while (command[engine->verb] && strcmp(command[engine->verb], "run") != 0)
		engine->verb++;
	for (; command[engine->verb] && engine->kind < COUNT_OF(names); engine->kind++)
		if (strcmp(basename(command[0]), names[engine->kind]) == 0)
			return true;
	return error_invalid(err, "the command must be `podman run`, `docker run` or `runc run`; see "
				  "`postern container --help`");
}

/* On failure errno says why. With no `mask`, it is an errand, whose output nobody wants. */
static pid_t spawn(const char *program, const char **words, const sigset_t *mask)
{
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t actions;
	pid_t pid = 0;
	posix_spawnattr_init(&attributes);
	posix_spawn_file_actions_init(&actions);
	int failure = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (mask) {
		posix_spawnattr_setsigmask(&attributes, mask);
		posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	} else if (!failure) {
		failure = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	}
	if (!failure)
		failure = posix_spawnp(&pid, program, &actions, &attributes, (char *const *)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	errno = failure;
	return failure ? 0 : pid;
}

/* The command, with `added` after its verb, or, unless it `keeps_rest`, in the place of all from there on. */
static const char **rewrite(const struct engine *engine, const char *const *added, bool keeps_rest,
			    struct arena *arena)
{
	size_t count = 0, kept = engine->verb + keeps_rest;
	while (engine->command[count])
		count++;
	const char **words = arena_array(arena, count + MOST_ADDED_WORDS + 1, sizeof *words), **end = words;
	if (!words)
		return NULL;
	end = mempcpy(end, engine->command, kept * sizeof *words);
	while (*added)
		*end++ = *added++;
	if (keeps_rest)
		memcpy(end, engine->command + kept, (count - kept) * sizeof *words);
	return words;
}

bool engine_start(struct engine *engine, const struct berth *berth, const sigset_t *mask, struct error *err)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(64 * MIB);
	struct berth_path link = { "postern" };
	bool is_runc = engine->kind == ENGINE_RUNC;
	if (engine->kind == ENGINE_PODMAN && !berth_link_runtime(berth, &link, err))
		return false;
	const char *added[MOST_ADDED_WORDS + 1] = {
		arena_printf(&arena, "--runtime=%s", link.text),
		arena_printf(&arena, "--env=" BERTH_VARIABLE "=%s", berth->path.text),
		"--network=none",
		("--sysctl=" BERTH_SYSCTL "=1"),
		engine->kind == ENGINE_PODMAN ? "--http-proxy=false" : NULL,
	};
	const char **words =
		added[0] && added[1]
			? rewrite(engine, is_runc ? &added[MOST_ADDED_WORDS] : added, true, &arena)
			: NULL;
	if (!words || (is_runc && (setenv(BERTH_VARIABLE, berth->path.text, 1) != 0 ||
				   setenv(RUNTIME_RUNC_VARIABLE, words[0], 1) != 0)))
		return error_memory(err);
	if (is_runc)
		words[0] = BERTH_RUNTIME_NAME;
	engine->pid = spawn(is_runc ? "/proc/self/exe" : words[0], words, mask);
	if (!engine->pid) {
		engine->status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
		return error_errno(err, "cannot run %s", engine->command[0]);
	}
	engine->pidfd = (int)syscall(SYS_pidfd_open, engine->pid, 0);
	return engine->pidfd >= 0 || error_errno(err, "cannot wait for %s", engine->command[0]);
}

void engine_wait(struct engine *engine)
{
	int status;
	if (engine->pid && TEMP_FAILURE_RETRY(waitpid(engine->pid, &status, 0)) > 0)
		engine->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	engine->pid = 0;
	fd_closep(&engine->pidfd);
}

void engine_kill_container(const struct engine *engine, const char *id)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(64 * MIB);
	const char **words = rewrite(
		engine, (const char *[]){ "kill", id, engine->kind == ENGINE_RUNC ? "KILL" : NULL, NULL },
		false, &arena);
	pid_t pid = words ? spawn(words[0], words, NULL) : 0;
	if (pid)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}
