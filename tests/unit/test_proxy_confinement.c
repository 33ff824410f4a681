#include "sandbox-setup/landlock.h"
#include "sandbox-setup/proxy_confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cmocka.h>

static char directory[] = "/tmp/postern-test-XXXXXX";
static char file[sizeof directory + sizeof "/file"];
static pid_t parent;

static bool works(bool (*deed)(void), bool confined, bool rotates)
{
	parent = getpid();
	pid_t child = fork();
	if (child == 0) {
		struct error err;
		int log_directory = rotates ? open(directory, O_PATH) : -1;
		if (confined && !proxy_confinement_enter(log_directory, &err))
			_exit(2);
		_exit(deed() ? 0 : 1);
	}
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
	return WEXITSTATUS(status) == 0;
}

static void assert_confinement_stops(bool (*deed)(void))
{
	assert_true(works(deed, false, false));
	assert_false(works(deed, true, false));
}

static bool run_program(void)
{
	return execl("/bin/true", "true", NULL) == 0;
}

static bool open_unix_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
}

static bool signal_parent(void)
{
	return kill(parent, 0) == 0;
}

static bool write_file(void)
{
	return open(file, O_WRONLY) >= 0;
}

static bool read_file(void)
{
	return open(file, O_RDONLY) >= 0;
}

static bool prepare_to_resolve(void)
{
	return socket(AF_INET, SOCK_DGRAM, 0) >= 0 &&
	       (open("/etc/resolv.conf", O_RDONLY) >= 0 || errno == ENOENT);
}

static void proxy_cannot_run_write_signal_or_use_unix_sockets(UNUSED void **state)
{
	assert_confinement_stops(run_program);
	assert_confinement_stops(write_file);
	assert_confinement_stops(signal_parent);
	assert_confinement_stops(open_unix_socket);
}

static void proxy_cannot_read_a_users_file(UNUSED void **state)
{
	if (!landlock_abi()) {
		print_message("this kernel has no Landlock\n");
		skip();
	}
	assert_confinement_stops(read_file);
}

static void proxy_can_resolve_and_rotate_its_log(UNUSED void **state)
{
	assert_true(works(prepare_to_resolve, true, false));
	assert_true(works(write_file, true, true));
}

static int make_file(UNUSED void **state)
{
	snprintf(file, sizeof file, "%s/file", mkdtemp(directory) ? directory : "");
	return close(creat(file, 0600));
}

static int remove_file(UNUSED void **state)
{
	return unlink(file) || rmdir(directory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(proxy_cannot_run_write_signal_or_use_unix_sockets),
		cmocka_unit_test(proxy_cannot_read_a_users_file),
		cmocka_unit_test(proxy_can_resolve_and_rotate_its_log),
	};
	return cmocka_run_group_tests(tests, make_file, remove_file);
}
