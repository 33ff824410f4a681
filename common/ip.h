/* IP addresses of both families in one form. IPv4 is held as ::ffff:a.b.c.d, so the two spellings of an
 * address cannot be judged differently. */
#pragma once

#include "common/slice.h"

#include <netinet/in.h>

struct ip {
	uint8_t bytes[16];
};

/* `bits` counts within all 128, so an IPv4 /8 has 104. */
struct ip_range {
	struct ip base;
	unsigned bits;
};

#define IP_TEXT_SIZE INET6_ADDRSTRLEN

bool ip_is_v4(const struct ip *ip);
struct ip ip_from_v4(const void *four_bytes);

/* Dotted quad, or IPv6 without brackets or zone. */
MUST_CHECK bool ip_parse(struct slice text, struct ip *ip);

/* Returns `text`. */
const char *ip_format(const struct ip *ip, char text[IP_TEXT_SIZE]);

/* ADDRESS or ADDRESS/BITS. */
MUST_CHECK bool ip_range_parse(struct slice text, struct ip_range *range);
bool ip_range_contains(const struct ip_range *range, const struct ip *ip);

bool ip_is_loopback(const struct ip *ip);

/* Whether a host is "localhost" or a loopback address. */
bool ip_names_loopback(struct slice host);

/* False for other families. `port` may be NULL. */
MUST_CHECK bool ip_from_sockaddr(const struct sockaddr *address, struct ip *ip, uint16_t *port);

/* IPv4 gives an AF_INET address. Returns its length. */
socklen_t ip_to_sockaddr(const struct ip *ip, uint16_t port, struct sockaddr_storage *address);

/* PORT, which is on 127.0.0.1; IP:PORT; or [IPv6]:PORT. Returns the length, or 0. */
socklen_t ip_parse_listener(const char *text, struct sockaddr_storage *address);
