#include "sandbox-setup/enclosure.h"

#include "common/file.h"
#include "sandbox-setup/capture.h"
#include "sandbox-setup/mounts.h"
#include "sandbox-setup/streams.h"
#include "sandbox-setup/sweep.h"
#include "sandbox-setup/syscall_filter.h"
#include "sandbox-setup/trust.h"

#include <fcntl.h>
#include <sys/stat.h>

_Static_assert(CAPTURE_SOCKET_COUNT + 3 <= PACKET_MAX_FDS, "room for the root, the notifier and the handoff");

/* In a nested user namespace, a bind mount would let any file pass for an allowed program. The seccomp
 * filter refuses them too; this limit holds for calls that it does not know. */
static bool forbid_user_namespaces(struct error *err)
{
	AUTO(fd_closep) int limit = open("/proc/sys/user/max_user_namespaces", O_WRONLY | O_CLOEXEC);
	return (limit >= 0 && file_write_all(limit, SLICE("0"))) ||
	       error_errno(err, "cannot forbid nested user namespaces");
}

static unsigned grants_for(const struct view_entry *entry)
{
	if (entry->kind == VIEW_SHARE && S_ISSOCK(entry->mode))
		return LANDLOCK_READ | LANDLOCK_CONNECT;
	return LANDLOCK_WRITE | LANDLOCK_CHANGE;
}

/* The mounts already say what can be read and written. Landlock adds what they cannot: host files behind
 * the standard streams, named pipes on read-only mounts, Unix sockets and signals. */
static bool prepare_landlock(struct landlock *landlock, const struct plan *plan, struct error *err)
{
	if (!landlock_open(landlock, plan->landlock_abi, err) ||
	    !landlock_allow(landlock, "/", LANDLOCK_READ | LANDLOCK_EXECUTE, err))
		return false;
	for (const struct view_entry *entry = plan->view.entries; entry; entry = entry->next)
		if (entry->writable && !landlock_allow(landlock, entry->path, grants_for(entry), err))
			return false;
	return streams_allow(landlock, err);
}

static bool add_descriptor(struct packet_fds *fds, int fd)
{
	if (fd >= 0)
		fds->fd[fds->count++] = fd;
	return fd >= 0;
}

bool enclosure_build(struct enclosure *enclosure, struct plan *plan, struct packet_fds *for_supervisor,
		     struct packet_fds *stores, struct error *err)
{
	*enclosure = (struct enclosure){ .plan = plan, .landlock.ruleset = -1 };
	/* Here and not in the plan, so that it overlaps the proxy's start. */
	if (account_is_host_root(&plan->account))
		sweep_root_secrets(&plan->view);
	if (plan->view.failed)
		return error_memory(err);
	AUTO(fd_closep) int own = -1;
	return capture_open(for_supervisor, err) && forbid_user_namespaces(err) &&
	       account_own_new_files(&plan->account, err) && mounts_apply(&plan->view, &own, err) &&
	       trust_open_stores(plan, own, stores, err);
}

bool enclosure_lock(struct enclosure *enclosure, struct packet_fds *for_supervisor, int *notifiers,
		    struct error *err)
{
	const struct plan *plan = enclosure->plan;
	if (plan->landlock_abi && !prepare_landlock(&enclosure->landlock, plan, err))
		return false;
	if (!add_descriptor(for_supervisor, open("/", O_PATH | O_CLOEXEC)))
		return error_errno(err, "cannot open the sandbox's root");
	if (chdir(plan->workdir) != 0)
		return error_errno(err, "cannot enter %s", plan->workdir);
	int notifier;
	if (!account_assume(&plan->account, err) ||
	    !syscall_filter_load(plan->account.caller_is_root, &notifier, err))
		return false;
	*notifiers = add_descriptor(for_supervisor, notifier);
	return true;
}

bool enclosure_enter(const struct enclosure *enclosure, struct error *err)
{
	return !enclosure->plan->landlock_abi || landlock_enforce(&enclosure->landlock, err);
}
