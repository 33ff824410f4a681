#include "cli/fence.h"

#include "common/clock.h"
#include "common/ip.h"
#include "policy/bundle.h"
#include "proxy/client.h"
#include "proxy/remote_address.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <poll.h>

enum {
	/* A Service spreads them, so that one dead replica does not pass for a fence. */
	PROBES = 8,
	/* Long enough for a lost SYN to be sent again. */
	PROBE_MS = 1500,
	PAUSE_MS = 500,
};

/* Some kernels always have these tunnels, which carry nothing without a real device. */
static bool is_device(const struct ifaddrs *interface)
{
	const struct sockaddr_ll *link = (const struct sockaddr_ll *)interface->ifa_addr;
	return !link || (link->sll_family == AF_PACKET && link->sll_hatype != ARPHRD_LOOPBACK &&
			 link->sll_hatype != ARPHRD_SIT && link->sll_hatype != ARPHRD_TUNNEL &&
			 link->sll_hatype != ARPHRD_TUNNEL6);
}

static bool check_devices(struct error *err)
{
	struct ifaddrs *all;
	if (getifaddrs(&all) != 0)
		return error_errno(err, "cannot list the network devices");
	const struct ifaddrs *found = all;
	while (found && !is_device(found))
		found = found->ifa_next;
	bool is_fenced =
		!found || error_invalid(err, "there is no fence: this machine has the network device %s",
					found->ifa_name);
	freeifaddrs(all);
	return is_fenced;
}

/* Network plugins drop a packet, or reject it in one of these ways. */
static bool is_blocked(int number)
{
	return number == ECONNREFUSED || number == EHOSTUNREACH || number == ENETUNREACH || number == EPERM ||
	       number == EACCES;
}

/* Until one connects or fails for some other cause, which *number then tells. */
static void await_outcome(struct pollfd probes[PROBES], uint64_t ends_ms, int *number)
{
	for (uint64_t now_ms; is_blocked(*number) && (now_ms = clock_coarse_ms()) < ends_ms;) {
		if (poll(probes, PROBES, (int)(ends_ms - now_ms)) < 0 && errno != EINTR)
			*number = errno;
		for (size_t i = 0; i < PROBES && is_blocked(*number); i++) {
			if (!probes[i].revents)
				continue;
			if (getsockopt(probes[i].fd, SOL_SOCKET, SO_ERROR, number,
				       &(socklen_t){ sizeof *number }))
				*number = errno;
			fd_closep(&probes[i].fd);
		}
	}
}

/* *is_open is whether any of the probes connects. */
static bool probe(const struct ip *ip, uint16_t port, bool *is_open, struct error *err)
{
	struct sockaddr_storage address;
	socklen_t size = ip_to_sockaddr(ip, port, &address);
	struct pollfd probes[PROBES];
	int number = ECONNREFUSED;
	for (size_t i = 0; i < PROBES; i++) {
		int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) != 0 && errno != EINPROGRESS)) {
			if (fd < 0 || !is_blocked(errno))
				number = fd < 0 ? EMFILE : errno;
			fd_closep(&fd);
		}
		probes[i] = (struct pollfd){ fd, POLLOUT, 0 };
	}
	await_outcome(probes, clock_coarse_ms() + PROBE_MS, &number);
	for (size_t i = 0; i < PROBES; i++)
		fd_closep(&probes[i].fd);
	*is_open = !number;
	errno = number;
	return !number || is_blocked(number) || error_errno(err, "cannot check the fence");
}

static bool check_ports(const struct ip *ip, uint16_t channel, uint16_t canary, struct error *err)
{
	bool is_open;
	if (!probe(ip, canary, &is_open, err))
		return false;
	if (is_open)
		return error_invalid(err,
				     "there is no fence: the proxy's canary port %u can be reached; does the "
				     "cluster's network plugin enforce NetworkPolicy?",
				     canary);
	return probe(ip, channel, &is_open, err) &&
	       (is_open || error_invalid(err, "cannot check the fence, as the proxy no longer answers"));
}

/* The proxy itself names the port, since one where nothing listens would look blocked. */
static bool check(const struct remote_options *options, bool *may_change, struct error *err)
{
	AUTO(policy_bundle_freep) struct policy_bundle *unused = policy_bundle_new();
	AUTO(proxy_client_freep)
	struct proxy_client *proxy = unused ? proxy_client_dial(options, 0, unused, err) : NULL;
	struct remote_target target;
	struct ip ip;
	if (!proxy)
		return unused ? false : error_memory(err);
	*may_change = proxy_client_canary(proxy);
	if (!remote_target_parse(proxy_client_address(proxy), &target) ||
	    (*target.host && !ip_parse(slice_of_string(target.host), &ip)))
		return error_invalid(err, "cannot check the fence toward %s", proxy_client_address(proxy));
	if (!*target.host) {
		*may_change = false;
		return check_devices(err);
	}
	return proxy_client_canary(proxy)
		       ? check_ports(&ip, (uint16_t)target.port, proxy_client_canary(proxy), err)
		       : error_invalid(err, "--fence needs a proxy that has a `canary`");
}

bool fence_await(const struct remote_options *options, unsigned seconds, struct error *err)
{
	uint64_t deadline_ms = clock_coarse_ms() + 1000ULL * seconds;
	for (bool may_change = true, is_first = true; !check(options, &may_change, err); is_first = false) {
		if (!may_change || clock_coarse_ms() >= deadline_ms)
			return false;
		if (is_first)
			report("waiting up to %u s, as for now %s", seconds, err->cause);
		usleep(PAUSE_MS * 1000);
	}
	return true;
}
