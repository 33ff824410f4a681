/* A `local` default route makes every address the namespace's own, and tproxy rules steer each SYN to a
 * transparent listener. DNS over UDP needs no rule: a wildcard socket hears every address. */
#include "sandbox-setup/capture.h"

#include "common/file.h"
#include "sandbox-setup/netlink.h"
#include "sandbox-setup/tproxy.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

enum { LOOPBACK_INDEX = 1, LISTENER_PORT = 1 };

struct family {
	int number, option_level;
	size_t address_size;
	const char *own;
	struct slice loopback;
	int transparent_option, destination_option;
	int icmp;
};

static const struct family families[] = {
	{ AF_INET, SOL_IP, 4, CAPTURE_OWN_IPV4, SLICE_INIT("\x7f"), IP_TRANSPARENT, IP_PKTINFO,
	  IPPROTO_ICMP },
	{ AF_INET6, SOL_IPV6, 16, CAPTURE_OWN_IPV6, SLICE_INIT("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1"),
	  IPV6_TRANSPARENT, IPV6_RECVPKTINFO, IPPROTO_ICMPV6 },
};

/* A kernel that lacks one of these lacks the feature too. */
static const struct {
	const char *path, *value;
} settings[] = {
	{ "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0" },
	/* These two make connections that cannot be tied to a call of connect. */
	{ "/proc/sys/net/ipv4/tcp_fastopen", "0" },
	{ "/proc/sys/net/mptcp/enabled", "0" },
	/* The last step of a handshake by cookie would not be steered to the listener. */
	{ "/proc/sys/net/ipv4/tcp_syncookies", "0" },
	/* As on loopback, which this is: a busy client must not run out of ports. */
	{ "/proc/sys/net/ipv4/tcp_tw_reuse", "1" },
	/* Nothing is lost or queued on loopback, and the host's choice may pace each packet with a timer.
	 * Probing for a lost tail sets another. */
	{ "/proc/sys/net/ipv4/tcp_congestion_control", "reno" },
	{ "/proc/sys/net/ipv4/tcp_early_retrans", "0" },
};

static struct slice address_bytes(const struct family *family, const struct ip *address)
{
	return slice_after(slice_of(address->bytes, sizeof address->bytes),
			   sizeof address->bytes - family->address_size);
}

static const struct family *family_of(const struct ip *address)
{
	return &families[!ip_is_v4(address)];
}

static struct ip own_address(const struct family *family)
{
	struct ip own;
	if (!ip_parse(slice_of_string(family->own), &own))
		abort();
	return own;
}

static bool apply_settings(struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		AUTO(fd_closep) int fd = open(settings[i].path, O_WRONLY | O_CLOEXEC);
		if (fd < 0 ? errno != ENOENT : !file_write_all(fd, slice_of_string(settings[i].value)))
			return error_errno(err, "cannot set %s in the sandbox", settings[i].path);
	}
	return true;
}

static bool bring_loopback_up(struct error *err)
{
	struct netlink_batch batch = { 0 };
	struct ifinfomsg *link = netlink_add(&batch, RTM_NEWLINK, NLM_F_ACK, sizeof *link);
	*link = (struct ifinfomsg){ .ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };
	return netlink_send(&batch, NETLINK_ROUTE) ||
	       error_errno(err, "cannot bring up the sandbox's loopback");
}

/* Without an address beside loopback, getaddrinfo's AI_ADDRCONFIG finds the family unusable. */
static bool add_address_and_route(const struct family *family, struct slice own)
{
	struct netlink_batch batch = { 0 };
	struct ifaddrmsg *address =
		netlink_add(&batch, RTM_NEWADDR, NLM_F_CREATE | NLM_F_ACK, sizeof *address);
	*address = (struct ifaddrmsg){ .ifa_family = family->number,
				       .ifa_prefixlen = 8 * own.len,
				       .ifa_flags = IFA_F_NODAD,
				       .ifa_index = LOOPBACK_INDEX };
	mnl_attr_put(batch.last, IFA_LOCAL, own.len, own.at);

	struct rtmsg *route = netlink_add(&batch, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_ACK, sizeof *route);
	*route = (struct rtmsg){ .rtm_family = family->number,
				 .rtm_table = RT_TABLE_LOCAL,
				 .rtm_protocol = RTPROT_STATIC,
				 .rtm_scope = RT_SCOPE_HOST,
				 .rtm_type = RTN_LOCAL };
	mnl_attr_put_u32(batch.last, RTA_OIF, LOOPBACK_INDEX);
	/* IPv4 would otherwise take the destination as the source. */
	if (family->number == AF_INET)
		mnl_attr_put(batch.last, RTA_PREFSRC, own.len, own.at);
	return netlink_send(&batch, NETLINK_ROUTE);
}

static bool enable(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int)) == 0;
}

/* The socket joins *sockets. Being transparent, it may speak from any address. */
static int add_socket(struct packet_fds *sockets, const struct family *family, int type,
		      const struct ip *address, uint16_t port)
{
	int fd = socket(family->number, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	sockets->fd[sockets->count++] = fd;
	struct sockaddr_storage place;
	socklen_t len = ip_to_sockaddr(address, port, &place);
	bool ready = (family->number == AF_INET || enable(fd, SOL_IPV6, IPV6_V6ONLY)) &&
		     enable(fd, family->option_level, family->transparent_option) &&
		     bind(fd, (struct sockaddr *)&place, len) == 0;
	return ready ? fd : -1;
}

static bool capture_family(struct packet_fds *sockets, const struct family *family, struct error *err)
{
	struct ip own = own_address(family);
	int listener = add_socket(sockets, family, SOCK_STREAM, &own, LISTENER_PORT);
	if (listener < 0 && errno == EAFNOSUPPORT && family->number == AF_INET6)
		return true;
	if (listener < 0 || listen(listener, SOMAXCONN) < 0)
		return error_errno(err, "cannot listen in the sandbox");

	struct ip any = family->number == AF_INET ? ip_from_v4(&(uint32_t){ INADDR_ANY }) : (struct ip){ 0 };
	int dns = add_socket(sockets, family, SOCK_DGRAM, &any, CAPTURE_DNS_PORT);
	if (dns < 0 || !enable(dns, family->option_level, family->destination_option))
		return error_errno(err, "cannot serve DNS in the sandbox");

	int icmp = socket(family->number, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, family->icmp);
	if (icmp < 0)
		return error_errno(err, "cannot listen for ICMP in the sandbox");
	sockets->fd[sockets->count++] = icmp;

	struct tproxy_target target = { family->number, address_bytes(family, &own), family->loopback,
					LISTENER_PORT, CAPTURE_DNS_PORT };
	if (!add_address_and_route(family, target.own))
		return error_errno(err, "cannot give the sandbox the address %s", family->own);
	return tproxy_install(&target) ||
	       error_errno(err,
			   "cannot capture the sandbox's connections. The kernel needs nftables with tproxy: "
			   "as root, run `modprobe -a nf_tables nft_tproxy`");
}

/* Asks about the listener, so that a kernel without tcp_diag is refused now and not at each connection. */
static bool check_diag(const struct packet_fds *sockets, struct error *err)
{
	struct sockaddr_storage address;
	struct ip own = own_address(&families[0]);
	ip_to_sockaddr(&own, LISTENER_PORT, &address);
	uint64_t cookie;
	return capture_peer_cookie(sockets->fd[CAPTURE_DIAG], &address, &address, &cookie) ||
	       error_set(err, ERROR_SYSTEM,
			 "cannot look up the sandbox's sockets. The kernel needs tcp_diag: as root, run "
			 "`modprobe tcp_diag`");
}

bool capture_open(struct packet_fds *sockets, struct error *err)
{
	int diag = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (diag < 0)
		return error_errno(err, "cannot open a sock_diag socket");
	*sockets = (struct packet_fds){ .fd = { [CAPTURE_DIAG] = diag }, .count = 1 };
	if (apply_settings(err) && bring_loopback_up(err) && capture_family(sockets, &families[0], err) &&
	    capture_family(sockets, &families[1], err) && check_diag(sockets, err))
		return true;
	packet_fds_close(sockets);
	return false;
}

bool capture_is_local(const struct ip *address)
{
	static const struct ip unspecified;
	const struct family *family = family_of(address);
	struct slice bytes = address_bytes(family, address);
	struct ip own = own_address(family);
	return slice_starts_with(bytes, family->loopback) ||
	       slice_equal(bytes, address_bytes(family, &own)) ||
	       slice_equal(bytes, address_bytes(family, &unspecified));
}

static bool describe_end(const struct sockaddr_storage *end, void *address, uint16_t *port)
{
	struct ip ip;
	if (!ip_from_sockaddr((const struct sockaddr *)end, &ip, port))
		return false;
	struct slice bytes = address_bytes(family_of(&ip), &ip);
	memcpy(address, bytes.at, bytes.len);
	*port = htons(*port);
	return true;
}

bool capture_peer_cookie(int diag, const struct sockaddr_storage *peer,
			 const struct sockaddr_storage *dialled, uint64_t *cookie)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		.header = { sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0 },
		.body = { .sdiag_family = peer->ss_family,
			  .sdiag_protocol = IPPROTO_TCP,
			  .id = { .idiag_if = LOOPBACK_INDEX,
				  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply;
	struct inet_diag_sockid *id = &request.body.id;
	if (!describe_end(peer, id->idiag_src, &id->idiag_sport) ||
	    !describe_end(dialled, id->idiag_dst, &id->idiag_dport) ||
	    send(diag, &request, sizeof request, 0) < 0 ||
	    recv(diag, &reply, sizeof reply, 0) != sizeof reply ||
	    reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return false;
	*cookie = (uint64_t)reply.body.id.idiag_cookie[1] << 32 | reply.body.id.idiag_cookie[0];
	return true;
}
