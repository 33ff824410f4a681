#include "sandbox-setup/namespaces.h"

#include "common/file.h"

#include <errno.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

static bool setting_is(const char *name, const char *value)
{
	char path[128];
	snprintf(path, sizeof path, "/proc/sys/%s", name);
	AUTO(buffer_free) struct buffer text = buffer_with_limit(64);
	struct error ignored;
	struct slice rest = file_read(path, &text, &ignored) ? buffer_slice(&text) : SLICE_EMPTY, line;
	slice_cut(&rest, '\n', &line);
	return slice_equal(line, slice_of_string(value));
}

static const char *likely_fix(int number)
{
	if (getenv("POSTERN_SANDBOX"))
		return "One sandbox cannot start inside another";
	if (number == ENOSPC)
		return "Raise the limits in /proc/sys/user, as in: sudo sysctl "
		       "user.max_user_namespaces=16384";
	if (number != EPERM && number != EACCES)
		return "Postern needs Linux 5.15 or later, with namespaces";
	if (setting_is("kernel/unprivileged_userns_clone", "0"))
		return "Run: sudo sysctl kernel.unprivileged_userns_clone=1";
	if (setting_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
		return "AppArmor restricts user namespaces. Once, run: postern doctor --apparmor | sudo tee "
		       "/etc/apparmor.d/postern && sudo apparmor_parser -r /etc/apparmor.d/postern";
	return "A container or a security module forbids it. Docker needs --security-opt seccomp=unconfined "
	       "--security-opt apparmor=unconfined --security-opt systempaths=unconfined";
}

bool namespaces_refused(const char *deed, struct error *err)
{
	int number = errno;
	return error_invalid(err, "cannot %s: %s. %s", deed, strerror(number), likely_fix(number));
}

pid_t namespaces_fork(struct error *err)
{
	long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | SIGCHLD;
	pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
	if (pid < 0)
		namespaces_refused("make a user namespace", err);
	return pid;
}

/* Root can join the network namespace alone. Others first need the rights of the one that owns it. */
bool namespaces_join_network(int network)
{
	if (setns(network, CLONE_NEWNET) == 0)
		return true;
	AUTO(fd_closep) int owner = ioctl(network, NS_GET_USERNS);
	return owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0;
}

bool namespaces_unshare(struct error *err)
{
	return unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) == 0 ||
	       namespaces_refused("make a network namespace", err);
}
