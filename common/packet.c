#include "common/packet.h"

#include <errno.h>
#include <sys/socket.h>

enum { PIDFD_MESSAGE = 4 }; /* SCM_PIDFD, which older headers lack */

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

bool packet_send(int socket, struct slice bytes, const struct packet_fds *fds)
{
	union control control = { .space = { 0 } };
	struct iovec vector = { (void *)bytes.at, bytes.len };
	struct msghdr message = { .msg_iov = &vector, .msg_iovlen = 1 };
	if (fds && fds->count) {
		size_t size = fds->count * sizeof(int);
		control.header.cmsg_len = CMSG_LEN(size);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(control.space + CMSG_LEN(0), fds->fd, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

static ssize_t receive(int socket, void *bytes, size_t size, struct packet_fds *fds, int flags)
{
	union control control;
	struct iovec vector = { bytes, size };
	struct msghdr message = {
		.msg_iov = &vector, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
	};
	fds->count = 0;
	ssize_t len = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC | flags));
	if (len < 0)
		return -1;
	/* The peer can switch on options that put other messages beside the descriptors. */
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header)) {
		size_t count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		if (header->cmsg_level != SOL_SOCKET ||
		    (header->cmsg_type != SCM_RIGHTS && header->cmsg_type != PIDFD_MESSAGE))
			continue;
		memcpy(fds->fd + fds->count, CMSG_DATA(header), count * sizeof(int));
		fds->count += count;
	}
	if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
		packet_fds_close(fds);
		errno = message.msg_flags & MSG_TRUNC ? EMSGSIZE : EMFILE;
		return -1;
	}
	return len;
}

ssize_t packet_receive(int socket, void *bytes, size_t size, struct packet_fds *fds)
{
	return receive(socket, bytes, size, fds, 0);
}

ssize_t packet_receive_now(int socket, void *bytes, size_t size, struct packet_fds *fds)
{
	return receive(socket, bytes, size, fds, MSG_DONTWAIT);
}

static bool has_option(int fd, int option, int wanted)
{
	int value;
	return getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof value }) == 0 &&
	       value == wanted;
}

bool packet_is_socket(int fd)
{
	return has_option(fd, SO_DOMAIN, AF_UNIX) && has_option(fd, SO_TYPE, SOCK_SEQPACKET);
}

void packet_fds_close(struct packet_fds *fds)
{
	while (fds->count) {
		int *fd = &fds->fd[--fds->count];
		/* A socket that its sender set to linger would make close() wait. */
		if (*fd >= 0)
			setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger));
		fd_closep(fd);
	}
}
