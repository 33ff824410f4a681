#include "container/interfaces.h"

#include "sandbox-setup/netlink.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>

/* A tunnel module gives one to every namespace. It is down, and a container cannot change that. */
static const char *const idle_tunnels[] = { "tunl0",   "sit0",     "gre0",    "gretap0", "erspan0",
					    "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0" };

static int note_name(const struct nlattr *attribute, void *name)
{
	if (mnl_attr_get_type(attribute) == IFLA_IFNAME &&
	    mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0)
		*(const char **)name = mnl_attr_get_str(attribute);
	return MNL_CB_OK;
}

static int judge_link(const struct nlmsghdr *message, void *err)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const char *name = "";
	if (message->nlmsg_type != RTM_NEWLINK || link->ifi_flags & IFF_LOOPBACK)
		return MNL_CB_OK;
	mnl_attr_parse(message, sizeof *link, note_name, (void *)&name);
	for (size_t i = 0; i < COUNT_OF(idle_tunnels); i++)
		if (strcmp(name, idle_tunnels[i]) == 0 && !(link->ifi_flags & IFF_UP))
			return MNL_CB_OK;
	error_invalid(err, "its network interface %s is another route out", name);
	return MNL_CB_ERROR;
}

bool interfaces_lead_nowhere(int socket, struct error *err)
{
	_Alignas(struct nlmsghdr) uint8_t messages[32 * KIB];
	ssize_t len;
	error_invalid(err, "its network interfaces cannot be listed");
	while ((len = recv(socket, messages, sizeof messages, MSG_DONTWAIT)) > 0)
		if (mnl_cb_run(messages, (size_t)len, 0, 0, judge_link, err) == MNL_CB_ERROR)
			return false;
	return errno == EAGAIN || error_errno(err, "cannot watch its network interfaces");
}

int interfaces_watch(struct error *err)
{
	AUTO(fd_closep) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	const struct sockaddr_nl changes = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
	struct netlink_batch batch = { 0 };
	netlink_add(&batch, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	if (fd < 0 || bind(fd, (const struct sockaddr *)&changes, sizeof changes) != 0 ||
	    send(fd, batch.last, batch.last->nlmsg_len, 0) < 0) {
		error_errno(err, "cannot watch its network interfaces");
		return -1;
	}
	return interfaces_lead_nowhere(fd, err) ? fd_move(&fd) : -1;
}
