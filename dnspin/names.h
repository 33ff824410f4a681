/* The addresses that stand for host names inside one sandbox. Nothing is looked up to make them.
 *
 * Clients cache addresses for as long as they like, so an address keeps its first meaning: it is never
 * reused, and one that was dialled before it stood for a name never will. */
#pragma once

#include "common/error.h"
#include "common/ip.h"

/* Applications that guard against SSRF take both for global. Neither has public servers. */
#define NAMES_DEFAULT_IPV4_RANGE "28.252.0.0/14"
#define NAMES_DEFAULT_IPV6_RANGE "2f70:6f73:7465:726e::/64"

enum { NAMES_MAX_COUNT = 100000, NAMES_MAX_LENGTH = 253 };

struct names;

struct name_addresses {
	struct ip v4, v6;
};

/* Lower-case letters, digits, `-` and `_`, in labels of legal length, and not to be taken for an address. */
bool names_is_host(struct slice name);

/* Each range is ADDRESS/BITS, or NULL for the default. A small one holds fewer names. */
struct names *names_new(const char *ipv4_range, const char *ipv6_range, struct error *err);
void names_free(struct names *names);
DEFINE_CLEANUP(struct names *, names_free)

/* `host` passes names_is_host. False when there is no room for another name. */
MUST_CHECK bool names_assign(struct names *names, struct slice host, struct name_addresses *addresses);
/* After that has failed: whether it was for want of addresses, and not of memory. */
bool names_are_used_up(const struct names *names);

/* The name that a dialled address stands for, or the empty slice if it is only itself. */
struct slice names_dialled(struct names *names, const struct ip *address);
