/* Finds out what this machine supports by trying it, with the code that `postern run` uses. */
#include "cli/commands.h"
#include "common/file.h"
#include "common/text.h"
#include "sandbox-setup/capture.h"
#include "sandbox-setup/landlock.h"
#include "sandbox-setup/liaison.h"
#include "sandbox-setup/mounts.h"
#include "sandbox-setup/namespaces.h"
#include "sandbox-setup/supervisor.h"
#include "sandbox-setup/syscall_filter.h"
#include "sandbox-setup/trust.h"

#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>

typedef bool trial(const struct account *account, struct error *err);

/* Runs a trial where init would run. */
static bool try_inside(trial *try, struct error *err)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	AUTO(fd_closep) int ours = -1;
	AUTO(fd_closep) int theirs = -1;
	struct account account;
	struct message message;
	if (!account_choose(&account, NULL, NULL, &arena, err) || !liaison_open(&ours, &theirs, err))
		return false;
	pid_t child = namespaces_fork(err);
	if (child < 0)
		return false;
	if (child == 0) {
		close(ours);
		if (liaison_receive(theirs, &message, NULL) && namespaces_unshare(err) && try(&account, err))
			liaison_send(theirs, MESSAGE_READY, 0, NULL);
		else
			liaison_send_failure(theirs, err);
		_exit(EXIT_SUCCESS);
	}
	fd_closep(&theirs);
	bool passed = account_map(&account, child, err);
	if (passed) {
		liaison_send(ours, MESSAGE_MAPPED, 0, NULL);
		passed = liaison_await_ready(ours, "the trial", &message, NULL, err);
	}
	fd_closep(&ours);
	waitpid(child, NULL, 0);
	return passed;
}

static bool try_nothing(UNUSED const struct account *account, UNUSED struct error *err)
{
	return true;
}

static bool try_mounts(UNUSED const struct account *account, struct error *err)
{
	struct arena arena = arena_with_limit(MIB);
	struct view view = { .arena = &arena };
	int own;
	view_add(&view, (struct view_entry){ .kind = VIEW_PROC, .path = "/proc" });
	view_offer(&view, "/usr", false);
	return mounts_apply(&view, &own, err);
}

static bool try_capture(UNUSED const struct account *account, struct error *err)
{
	struct packet_fds sockets = { .count = 0 };
	return capture_open(&sockets, err);
}

static bool try_seccomp(const struct account *account, struct error *err)
{
	int notifier;
	return account_assume(account, err) && syscall_filter_load(false, &notifier, err);
}

static bool try_identity(const struct account *account, struct error *err)
{
	int notifier;
	if (!account_assume(account, err) || !syscall_filter_load(false, &notifier, err))
		return false;
	const char *obstacle = supervisor_identity_obstacle(notifier >= 0);
	return !obstacle || error_invalid(err, "rules that name programs cannot be used: %s", obstacle);
}

static bool check_namespaces(struct error *err)
{
	return try_inside(try_nothing, err);
}

static bool check_state(struct error *err)
{
	AUTO(freep) char *state = file_state_path("", err);
	return state && file_make_directories(state, err) &&
	       (access(state, W_OK) == 0 || error_errno(err, "set POSTERN_HOME: cannot write %s", state));
}

static bool has_landlock(int abi, const char *otherwise, struct error *err)
{
	AUTO(landlock_close) struct landlock landlock = { .ruleset = -1 };
	return landlock_abi() >= abi ? landlock_open(&landlock, abi, err)
				     : error_invalid(err, "%s", otherwise);
}

static bool check_landlock(struct error *err)
{
	return has_landlock(LANDLOCK_ABI_REFER,
			    "only the mounts confine files, and the proxy can read yours. Use "
			    "Linux 5.19 or later, with `landlock` in its lsm= option",
			    err);
}

static bool check_socket_rules(struct error *err)
{
	return has_landlock(LANDLOCK_ABI_UNIX_SOCKETS,
			    "a Unix socket that appears in a shared directory during a run "
			    "can be reached. Use Linux 7.1 or later",
			    err);
}

static bool check_nss(struct error *err)
{
	return trust_nss_module() ||
	       error_invalid(err, "Chromium will not trust the sandbox's authority. Install p11-kit-modules");
}

static const struct check {
	const char *name;
	bool required; /* without it, nothing runs */
	bool (*outside)(struct error *err);
	trial *inside;
} checks[] = {
	{ "namespaces", true, check_namespaces, NULL },
	{ "mounts", true, NULL, try_mounts },
	{ "network capture", true, NULL, try_capture },
	{ "seccomp", true, NULL, try_seccomp },
	{ "state directory", true, check_state, NULL },
	{ "program identity", false, NULL, try_identity },
	{ "Landlock", false, check_landlock, NULL },
	{ "Unix socket rules", false, check_socket_rules, NULL },
	{ "browser trust", false, check_nss, NULL },
};

static void print_result(const char *name, const char *status, const char *detail, bool json)
{
	AUTO(buffer_free) struct buffer line = buffer_with_limit(64 * KIB);
	if (json) {
		buffer_printf(&line, "{\"check\":\"%s\",\"status\":\"%s\",\"detail\":", name, status);
		text_add_json(&line, slice_of_string(detail));
		buffer_add_byte(&line, '}');
	} else {
		buffer_printf(&line, "%-8s %s%s", status, name, *detail ? ": " : "");
		text_add_printable(&line, slice_of_string(detail));
	}
	buffer_add_byte(&line, '\n');
	file_write_all(STDOUT_FILENO, buffer_slice(&line));
}

static int run_checks(bool json)
{
	int status = EXIT_SUCCESS;
	bool has_namespaces = true;
	for (size_t i = 0; i < COUNT_OF(checks); i++) {
		const struct check *check = &checks[i];
		struct error err;
		if (check->inside && !has_namespaces) {
			print_result(check->name, "untried", "needs namespaces", json);
		} else if (check->inside ? try_inside(check->inside, &err) : check->outside(&err)) {
			print_result(check->name, "ok", "", json);
		} else {
			print_result(check->name, check->required ? "missing" : "limited", err.cause, json);
			has_namespaces &= check->outside != check_namespaces;
			status = check->required ? EXIT_FAILURE : status;
		}
	}
	return status;
}

/* For this executable, unless another path is given. */
static int print_apparmor_profile(const char *given)
{
	char own[PATH_MAX];
	const char *path = given ? given : realpath("/proc/self/exe", own);
	if (!path || *path != '/' || strpbrk(path, "\"\\\n*?[]{}^@")) {
		report("an AppArmor profile cannot name this executable; install it at a plain, absolute "
		       "path");
		return EXIT_FAILURE;
	}
	printf("# Lets Postern make user namespaces. Whoever can replace this executable gains the same "
	       "right.\n"
	       "abi <abi/4.0>,\n"
	       "include <tunables/global>\n\n"
	       "profile postern \"%s\" flags=(unconfined) {\n"
	       "  userns,\n"
	       "  include if exists <local/postern>\n"
	       "}\n",
	       path);
	return EXIT_SUCCESS;
}

int command_doctor(int argc, char **argv)
{
	const char *option = argc == 2 ? argv[1] : "";
	if (argc == 1 || strcmp(option, "--json") == 0)
		return run_checks(argc == 2);
	if (argc <= 3 && strcmp(argv[1], "--apparmor") == 0)
		return print_apparmor_profile(argv[2]);
	bool asked = command_is_help(option);
	fputs("usage: postern doctor [--json | --apparmor [PATH]]\n\n"
	      "Tries what a sandbox needs, and prints the fix for what is missing. Exits 1 if none can "
	      "start.\n\n"
	      "  --json             One JSON object for each check\n"
	      "  --apparmor [PATH]  Print the AppArmor profile that Ubuntu 24.04 and later need, for this\n"
	      "                     executable or the one at PATH\n",
	      asked ? stdout : stderr);
	return asked ? EXIT_SUCCESS : EXIT_USAGE;
}
