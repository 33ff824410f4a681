#include "proxy/rendezvous.h"

#include "common/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/un.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { ANSWER_SECONDS = 30, NAME_SIZE = 80 };

static socklen_t to_sockaddr(const char *address, struct sockaddr_un *result, struct error *err)
{
	*result = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!slice_to_string(slice_of_string(address), result->sun_path, sizeof result->sun_path))
		return error_limit(err, "the socket's path %s is longer than %zu bytes", address,
				   sizeof result->sun_path - 1);
	if (*address == '@')
		result->sun_path[0] = '\0';
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(address));
}

static int connect_as(int type, const char *address, struct error *err)
{
	struct sockaddr_un target;
	socklen_t size = to_sockaddr(address, &target, err);
	if (!size)
		return -1;
	const struct timeval patience = { .tv_sec = ANSWER_SECONDS };
	AUTO(fd_closep) int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
	    connect(fd, (struct sockaddr *)&target, size) != 0) {
		error_errno(err, "cannot reach %s at %s", type == SOCK_DGRAM ? "systemd" : "a proxy",
			    address);
		return -1;
	}
	return fd_move(&fd);
}

int rendezvous_connect(const char *address, struct error *err)
{
	return connect_as(SOCK_SEQPACKET, address, err);
}

int rendezvous_connect_systemd(const char *address, struct error *err)
{
	return connect_as(SOCK_DGRAM, address, err);
}

/* A proxy that was killed leaves its socket's file behind. */
static void remove_if_stale(const char *path)
{
	struct error err;
	struct stat status;
	if (lstat(path, &status) != 0 || !S_ISSOCK(status.st_mode))
		return;
	AUTO(fd_closep) int probe = rendezvous_connect(path, &err);
	if (probe < 0 && err.number == ECONNREFUSED)
		unlink(path);
}

int rendezvous_listen(const char *address, struct error *err)
{
	struct sockaddr_un own;
	socklen_t size = to_sockaddr(address, &own, err);
	if (!size)
		return -1;
	bool is_file = *address != '@';
	if (is_file)
		remove_if_stale(address);
	/* The proxy decides who may do what, by the peer's credentials. */
	AUTO(fd_closep) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	mode_t mask = umask(0111);
	bool is_bound = fd >= 0 && bind(fd, (struct sockaddr *)&own, size) == 0;
	umask(mask);
	if (!is_bound || listen(fd, SOMAXCONN) != 0) {
		error_errno(err, "cannot listen on %s", address);
		return -1;
	}
	return fd_move(&fd);
}

static bool write_prefix(char name[NAME_SIZE], struct error *err)
{
	AUTO(freep) char *state = file_state_path("", err);
	if (state)
		snprintf(name, NAME_SIZE, "@postern/%u/%016" PRIx64 "/", geteuid(),
			 XXH3_64bits(state, strlen(state)));
	return state;
}

int rendezvous_announce(struct error *err)
{
	char name[NAME_SIZE];
	uint64_t unique;
	if (!write_prefix(name, err))
		return -1;
	if (getrandom(&unique, sizeof unique, 0) != sizeof unique) {
		error_errno(err, "cannot get random bytes");
		return -1;
	}
	size_t len = strlen(name);
	snprintf(name + len, sizeof name - len, "%016" PRIx64, unique);
	return rendezvous_listen(name, err);
}

bool rendezvous_list(struct buffer *addresses, struct error *err)
{
	char prefix[NAME_SIZE];
	AUTO(buffer_free) struct buffer table = buffer_with_limit(256 * MIB);
	if (!write_prefix(prefix, err) || !file_read("/proc/net/unix", &table, err))
		return false;
	struct slice rest = buffer_slice(&table), line;
	while (slice_cut(&rest, '\n', &line)) {
		size_t start;
		/* Accepted sockets bear the name too; these flags mark the one that listens. */
		if (slice_find(line, SLICE(" 00010000 "), NULL) &&
		    slice_find(line, slice_of_string(prefix), &start)) {
			buffer_add(addresses, slice_after(line, start));
			buffer_add_byte(addresses, 0);
		}
	}
	return !addresses->failed || error_memory(err);
}

bool rendezvous_peer(int socket, struct ucred *peer)
{
	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){ sizeof *peer }) == 0;
}
