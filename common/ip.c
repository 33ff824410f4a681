#include "common/ip.h"

#include <arpa/inet.h>

static const uint8_t v4_prefix[12] = { [10] = 0xff, [11] = 0xff };

bool ip_is_v4(const struct ip *ip)
{
	return memcmp(ip->bytes, v4_prefix, sizeof v4_prefix) == 0;
}

struct ip ip_from_v4(const void *four_bytes)
{
	struct ip ip;
	memcpy(ip.bytes, v4_prefix, sizeof v4_prefix);
	memcpy(ip.bytes + sizeof v4_prefix, four_bytes, 4);
	return ip;
}

bool ip_parse(struct slice text, struct ip *ip)
{
	char string[IP_TEXT_SIZE];
	struct in_addr v4;
	if (!slice_to_string(text, string, sizeof string))
		return false;
	if (inet_pton(AF_INET, string, &v4) != 1)
		return inet_pton(AF_INET6, string, ip->bytes) == 1;
	*ip = ip_from_v4(&v4);
	return true;
}

const char *ip_format(const struct ip *ip, char text[IP_TEXT_SIZE])
{
	if (ip_is_v4(ip))
		return inet_ntop(AF_INET, ip->bytes + sizeof v4_prefix, text, IP_TEXT_SIZE);
	return inet_ntop(AF_INET6, ip->bytes, text, IP_TEXT_SIZE);
}

bool ip_range_parse(struct slice text, struct ip_range *range)
{
	struct slice address;
	bool has_bits = slice_cut(&text, '/', &address);
	unsigned width = slice_has_byte(address, ':') ? 128 : 32;
	uint64_t bits = width;
	if (!ip_parse(address, &range->base) || (has_bits && !slice_to_uint(text, width, &bits)))
		return false;
	range->bits = 128 - width + (unsigned)bits;
	return true;
}

bool ip_range_contains(const struct ip_range *range, const struct ip *ip)
{
	size_t whole = range->bits / 8;
	unsigned rest = range->bits % 8;
	return memcmp(range->base.bytes, ip->bytes, whole) == 0 &&
	       (!rest || (range->base.bytes[whole] ^ ip->bytes[whole]) >> (8 - rest) == 0);
}

bool ip_is_loopback(const struct ip *ip)
{
	return ip_is_v4(ip) ? ip->bytes[12] == IN_LOOPBACKNET
			    : memcmp(ip->bytes, &in6addr_loopback, sizeof ip->bytes) == 0;
}

bool ip_names_loopback(struct slice host)
{
	struct ip ip;
	return slice_equal_nocase(host, SLICE("localhost")) || (ip_parse(host, &ip) && ip_is_loopback(&ip));
}

bool ip_from_sockaddr(const struct sockaddr *address, struct ip *ip, uint16_t *port)
{
	in_port_t network_port;
	if (address->sa_family == AF_INET) {
		const struct sockaddr_in *v4 = (const void *)address;
		*ip = ip_from_v4(&v4->sin_addr);
		network_port = v4->sin_port;
	} else if (address->sa_family == AF_INET6) {
		const struct sockaddr_in6 *v6 = (const void *)address;
		memcpy(ip->bytes, &v6->sin6_addr, sizeof ip->bytes);
		network_port = v6->sin6_port;
	} else {
		return false;
	}
	if (port)
		*port = ntohs(network_port);
	return true;
}

socklen_t ip_to_sockaddr(const struct ip *ip, uint16_t port, struct sockaddr_storage *address)
{
	if (ip_is_v4(ip)) {
		struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&v4.sin_addr, ip->bytes + sizeof v4_prefix, sizeof v4.sin_addr);
		memcpy(address, &v4, sizeof v4);
		return sizeof v4;
	}
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	memcpy(&v6.sin6_addr, ip->bytes, sizeof ip->bytes);
	memcpy(address, &v6, sizeof v6);
	return sizeof v6;
}

socklen_t ip_parse_listener(const char *text, struct sockaddr_storage *address)
{
	const char *colon = strrchr(text, ':');
	struct slice host = colon ? slice_of(text, (size_t)(colon - text)) : SLICE("127.0.0.1");
	if (slice_ends_with(host, SLICE("]")) && slice_skip(&host, SLICE("[")))
		host.len--;
	struct ip ip;
	uint64_t port;
	if (!ip_parse(host, &ip) ||
	    !slice_to_uint(slice_of_string(colon ? colon + 1 : text), UINT16_MAX, &port) || !port)
		return 0;
	return ip_to_sockaddr(&ip, (uint16_t)port, address);
}
