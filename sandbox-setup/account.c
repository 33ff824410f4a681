#include "sandbox-setup/account.h"

#include "common/file.h"
#include "sandbox-setup/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* What `sandbox` stands for when root starts it. Container images use this id for a user who owns nothing. */
enum { SANDBOX_ID = 65532 };

/* Adds a line that maps it to itself for each range in our own map. Tells whether one holds `wanted`, and
 * `wanted` is not all there is. */
static bool mirror_own_map(const char *name, uint32_t wanted, struct buffer *out)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/self/%s", name);
	AUTO(buffer_free) struct buffer own = buffer_with_limit(16 * KIB);
	struct error ignored;
	char *at = file_read(path, &own, &ignored) ? (char *)buffer_string(&own) : NULL;
	bool found = false;
	unsigned long total = 0;
	while (at && strpbrk(at, "0123456789")) {
		unsigned long first = strtoul(at, &at, 10);
		(void)strtoul(at, &at, 10);
		unsigned long count = strtoul(at, &at, 10);
		buffer_printf(out, "%lu %lu %lu\n", first, first, count);
		found |= wanted >= first && wanted - first < count;
		total += count;
	}
	return found && total > 1;
}

static uint32_t choose_id(const char *wanted, uint32_t own)
{
	if (!wanted)
		return own;
	if (strcmp(wanted, "sandbox") == 0)
		return own ? own : SANDBOX_ID;
	return (uint32_t)strtoul(wanted, NULL, 10);
}

bool account_choose(struct account *account, const char *user, const char *group, struct arena *arena,
		    struct error *err)
{
	/* Root's group would be a strange companion for another user. */
	if (user && !group && getegid() == 0)
		group = user;
	*account = (struct account){ .uid = choose_id(user, geteuid()), .gid = choose_id(group, getegid()) };
	AUTO(buffer_free) struct buffer unused = buffer_with_limit(32 * KIB);
	account->caller_is_root = geteuid() == 0;
	account->privileged = account->caller_is_root && mirror_own_map("uid_map", account->uid, &unused) &&
			      mirror_own_map("gid_map", account->gid, &unused);

	const struct passwd *caller = getpwuid(geteuid());
	account->caller_home = caller ? arena_printf(arena, "%s", caller->pw_dir) : NULL;
	account->user = arena_printf(arena, "%s", caller && !user ? caller->pw_name : "sandbox");
	const struct group *own_group = group ? NULL : getgrgid(getegid());
	account->group = arena_printf(arena, "%s", own_group ? own_group->gr_name : "sandbox");
	return (account->user && account->group && (!caller || account->caller_home)) || error_memory(err);
}

bool account_is_host_root(const struct account *account)
{
	return account->privileged ? account->uid == 0 : account->caller_is_root;
}

static bool write_setting(pid_t child, const char *name, struct slice text)
{
	char path[48];
	snprintf(path, sizeof path, "/proc/%d/%s", child, name);
	AUTO(fd_closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd >= 0 && file_write_all(fd, text);
}

static bool map_one(pid_t child, const char *name, uint32_t inside, uint32_t outside)
{
	char line[32];
	snprintf(line, sizeof line, "%u %u 1\n", inside, outside);
	return write_setting(child, name, slice_of_string(line));
}

static bool map_all(pid_t child, const char *name)
{
	AUTO(buffer_free) struct buffer map = buffer_with_limit(16 * KIB);
	mirror_own_map(name, 0, &map);
	return !map.failed && write_setting(child, name, buffer_slice(&map));
}

bool account_map(const struct account *account, pid_t child, struct error *err)
{
	bool mapped = account->privileged ? map_all(child, "uid_map") && map_all(child, "gid_map")
					  : write_setting(child, "setgroups", SLICE("deny")) &&
						    map_one(child, "uid_map", account->uid, geteuid()) &&
						    map_one(child, "gid_map", account->gid, getegid());
	return mapped || namespaces_refused("map the sandbox's user", err);
}

int account_open_mapping(const struct account *account, uid_t owner, gid_t group)
{
	/* A namespace needs a process only until it is open, and one that has exited will not do. */
	pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
	if (child < 0)
		return -1;
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
		_exit(EXIT_SUCCESS);
	}
	char path[48];
	snprintf(path, sizeof path, "/proc/%d/ns/user", child);
	bool mapped = map_one(child, "uid_map", owner, account->uid) &&
		      map_one(child, "gid_map", group, account->gid);
	int mapping = mapped ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	int number = errno;
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	errno = number;
	return mapping;
}

bool account_own_new_files(const struct account *account, struct error *err)
{
	if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) != 0)
		return error_errno(err, "cannot keep capabilities");
	setfsgid(account->gid);
	setfsuid(account->uid);
	return true;
}

bool account_drop_privileges(struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	return (syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
	       error_errno(err, "cannot drop capabilities");
}

bool account_assume(const struct account *account, struct error *err)
{
	/* With an empty bounding set, even uid 0 gains nothing from exec. */
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
		capability++;
	if (errno != EINVAL)
		return error_errno(err, "cannot drop capabilities");
	uid_t uid = account->uid;
	gid_t gid = account->gid;
	if ((account->privileged && uid != 0 && setgroups(0, NULL) != 0) || setresgid(gid, gid, gid) != 0 ||
	    setresuid(uid, uid, uid) != 0)
		return error_errno(err, "cannot become user %u", uid);
	return account_drop_privileges(err);
}
