#include "container/berth.h"

#include "common/file.h"
#include "proxy/control.h"
#include "proxy/rendezvous.h"
#include "sandbox-setup/walk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>

#define FOLDER "oci"
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum { MOST_DEPTH = 2 };

struct berth_path berth_file(const char *berth, const char *name)
{
	struct berth_path path;
	if (snprintf(path.text, sizeof path.text, "%s/%s", berth, name) >= (int)sizeof path.text)
		*path.text = '\0';
	return path;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void remove_directory(int parent, const char *name, unsigned depth)
{
	AUTO(closedirp) DIR *directory = depth ? walk_open(parent, name) : NULL;
	for (const struct dirent *entry; directory && (entry = walk_next(directory));)
		if (unlinkat(dirfd(directory), entry->d_name, 0) != 0)
			remove_directory(dirfd(directory), entry->d_name, depth - 1);
	unlinkat(parent, name, AT_REMOVEDIR);
}

void berth_remove(const char *berth)
{
	remove_directory(AT_FDCWD, berth, MOST_DEPTH);
}

static void remove_abandoned(DIR *berths)
{
	for (const struct dirent *entry; (entry = walk_next(berths));) {
		AUTO(fd_closep) int fd = openat(dirfd(berths), entry->d_name, DIRECTORY_FLAGS);
		if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
			remove_directory(dirfd(berths), entry->d_name, MOST_DEPTH);
	}
}

bool berth_open(struct berth *berth, struct error *err)
{
	berth->fd = -1;
	AUTO(freep) char *folder = file_state_path(FOLDER, err);
	if (!folder || !file_make_directories(folder, err))
		return false;
	if (strlen(folder) + sizeof "/XXXXXX/" BERTH_LAUNCHER > sizeof((struct sockaddr_un){ 0 }).sun_path)
		return error_limit(
			err,
			"%s is too long a path for a runtime's sockets: set POSTERN_HOME to a shorter one",
			folder);
	/* Held until ours is locked too. */
	AUTO(closedirp) DIR *berths = walk_open(AT_FDCWD, folder);
	if (!berths || flock(dirfd(berths), LOCK_EX) != 0)
		return error_errno(err, "cannot open %s", folder);
	remove_abandoned(berths);
	berth->path = berth_file(folder, "XXXXXX");
	return (mkdtemp(berth->path.text) && (berth->fd = open(berth->path.text, DIRECTORY_FLAGS)) >= 0 &&
		flock(berth->fd, LOCK_EX) == 0) ||
	       error_errno(err, "cannot make a directory in %s", folder);
}

void berth_close(struct berth *berth)
{
	if (berth->fd >= 0)
		berth_remove(berth->path.text);
	fd_closep(&berth->fd);
}

int berth_borrow_root(pid_t launcher)
{
	struct error ignored;
	AUTO(freep) char *folder = file_state_path(FOLDER, &ignored);
	AUTO(closedirp) DIR *berths = folder ? walk_open(AT_FDCWD, folder) : NULL;
	for (const struct dirent *entry; (entry = walk_next(berths));) {
		struct ucred peer;
		AUTO(fd_closep)
		int socket = rendezvous_connect(
			berth_file(berth_file(folder, entry->d_name).text, BERTH_ROOT).text, &ignored);
		if (socket < 0 || !rendezvous_peer(socket, &peer) || peer.pid != launcher)
			continue;
		AUTO(packet_fds_close) struct packet_fds fds = { 0 };
		json_decref(control_receive(socket, &fds, &ignored));
		return fds.count ? fd_move(&fds.fd[0]) : -1;
	}
	return -1;
}

bool berth_link_runtime(const struct berth *berth, struct berth_path *link, struct error *err)
{
	char self[PATH_MAX];
	struct berth_path folder = berth->path;
	*strrchr(folder.text, '/') = '\0';
	*link = berth_file(folder.text, BERTH_RUNTIME_NAME);
	return (realpath("/proc/self/exe", self) && symlinkat(self, berth->fd, BERTH_RUNTIME_NAME) == 0 &&
		renameat(berth->fd, BERTH_RUNTIME_NAME, AT_FDCWD, link->text) == 0) ||
	       error_errno(err, "cannot make %s", link->text);
}
