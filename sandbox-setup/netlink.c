#include "sandbox-setup/netlink.h"

#include <errno.h>

static size_t batch_len(const struct netlink_batch *batch)
{
	return batch->last ? (size_t)((uint8_t *)mnl_nlmsg_get_payload_tail(batch->last) - batch->bytes) : 0;
}

void *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags, size_t header_size)
{
	batch->last = mnl_nlmsg_put_header(batch->bytes + batch_len(batch));
	batch->last->nlmsg_type = type;
	batch->last->nlmsg_flags = NLM_F_REQUEST | flags;
	batch->acknowledgements += (flags & NLM_F_ACK) != 0;
	return mnl_nlmsg_put_extra_header(batch->last, header_size);
}

bool netlink_send(const struct netlink_batch *batch, int protocol)
{
	AUTO(fd_closep) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	if (fd < 0 || send(fd, batch->bytes, batch_len(batch), 0) < 0)
		return false;
	/* The kernel has answered by the time that send returns. */
	for (unsigned i = 0; i < batch->acknowledgements; i++) {
		struct {
			struct nlmsghdr header;
			struct nlmsgerr result;
		} reply;
		if (recv(fd, &reply, sizeof reply, MSG_DONTWAIT) < 0)
			return false;
		errno = -reply.result.error;
		if (errno)
			return false;
	}
	return true;
}
