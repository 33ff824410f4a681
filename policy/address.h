/* Which addresses an allowed name may lead to. */
#pragma once

#include "common/ip.h"

enum address_scope {
	ADDRESS_NONE,
	ADDRESS_PUBLIC,
	ADDRESS_PRIVATE_TOO, /* but no metadata service */
	ADDRESS_LISTED,      /* inside one of `ranges` */
};

/* A plain value. `ranges` belongs to the policy, so a copy lasts as long as that does. */
struct address_rule {
	enum address_scope scope;
	uint32_t range_count;
	const struct ip_range *ranges;
};

/* Equal rules admit the same addresses. */
static inline bool address_rule_equal(struct address_rule a, struct address_rule b)
{
	return a.scope == b.scope && a.ranges == b.ranges;
}

struct address_refusal {
	const char *code;
	const char *reason; /* completes "NAME leads to ADDRESS, which ..." */
};

/* NULL when the address may be dialled, else a constant. One bad address denies the whole connection.
 * Judge a host that is an IP address too. */
const struct address_refusal *address_check(struct address_rule rule, const struct ip *ip);

/* Whether a range holds loopback, link-local or unspecified addresses, which nothing can allow. */
bool address_range_is_forbidden(const struct ip_range *range);

typedef void address_visitor(void *context, const struct ip *ip);

/* Visits each address at which address_check may answer otherwise than for the one before. */
void address_each_edge(struct address_rule rule, address_visitor *visit, void *context);
