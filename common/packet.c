#include "common/packet.h"

#include <errno.h>
#include <sys/socket.h>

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

ssize_t packet_receive(int socket, void *bytes, size_t size, struct packet_fds *fds)
{
	union control control;
	struct iovec vector = { bytes, size };
	struct msghdr message = {
		.msg_iov = &vector, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
	};
	fds->count = 0;
	ssize_t len = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
	if (len < 0)
		return -1;
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		fds->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(fds->fd, control.space + CMSG_LEN(0), fds->count * sizeof(int));
	}
	if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
		packet_fds_close(fds);
		errno = message.msg_flags & MSG_TRUNC ? EMSGSIZE : EMFILE;
		return -1;
	}
	return len;
}

void packet_fds_close(struct packet_fds *fds)
{
	while (fds->count)
		fd_closep(&fds->fd[--fds->count]);
}
