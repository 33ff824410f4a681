#include "policy/address.h"

#define V4(a, b, c, d, bits) \
	{ \
		{ { [10] = 0xff, 0xff, a, b, c, d } }, 96 + (bits) \
	}
#define V6(bits, ...) \
	{ \
		{ { __VA_ARGS__ } }, bits \
	}

static const struct ip_range forbidden[] = {
	V4(127, 0, 0, 0, 8), V4(169, 254, 0, 0, 16), V4(0, 0, 0, 0, 32), V6(127, 0), V6(10, 0xfe, 0x80),
};

static const struct ip_range metadata[] = {
	V4(100, 100, 100, 200, 32),
	V4(192, 0, 0, 192, 32),
	V6(128, 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54),
};

static const struct ip_range internal[] = {
	V4(0, 0, 0, 0, 8),
	V4(10, 0, 0, 0, 8),
	V4(100, 64, 0, 0, 10),
	V4(172, 16, 0, 0, 12),
	V4(192, 0, 0, 0, 24),
	V4(192, 0, 2, 0, 24),
	V4(192, 168, 0, 0, 16),
	V4(198, 18, 0, 0, 15),
	V4(198, 51, 100, 0, 24),
	V4(203, 0, 113, 0, 24),
	V4(224, 0, 0, 0, 3),                        /* multicast, reserved and broadcast */
	V6(96, 0),                                  /* IPv4-compatible */
	V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), /* local NAT64 (RFC 8215) */
	V6(7, 0xfc),
	V6(10, 0xfe, 0xc0),
	V6(8, 0xff),
};

static bool in_any(const struct ip_range *ranges, size_t count, const struct ip *ip)
{
	for (size_t i = 0; i < count; i++)
		if (ip_range_contains(&ranges[i], ip))
			return true;
	return false;
}

#define IN(ranges, ip) in_any(ranges, COUNT_OF(ranges), ip)

static const struct ip_range nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b), six_to_four = V6(16, 0x20, 0x02);

/* Where a NAT64 (RFC 6052) or 6to4 (RFC 3056) gateway would deliver it; any other address is itself. */
static struct ip delivered_to(const struct ip *ip)
{
	if (ip_range_contains(&nat64, ip))
		return ip_from_v4(ip->bytes + 12);
	return ip_range_contains(&six_to_four, ip) ? ip_from_v4(ip->bytes + 2) : *ip;
}

const struct address_refusal *address_check(struct address_rule rule, const struct ip *ip)
{
	static const struct address_refusal
		never = { "address_forbidden",
			  "is loopback, link-local or unspecified, and is never allowed" },
		unlisted = { "address_not_listed", "is outside the endpoint's allowed_ips" },
		service = { "address_metadata", "is a cloud metadata service; only allowed_ips can open it" },
		private = { "address_internal",
			    "is internal; that needs allowed_ips, or the exact host without public_only" };
	struct ip end = delivered_to(ip);
	if (IN(forbidden, &end))
		return &never;
	if (rule.scope == ADDRESS_LISTED || rule.scope == ADDRESS_NONE)
		return in_any(rule.ranges, rule.range_count, ip) ? NULL : &unlisted;
	if (IN(metadata, &end))
		return &service;
	return rule.scope == ADDRESS_PUBLIC && IN(internal, &end) ? &private : NULL;
}

bool address_range_is_forbidden(const struct ip_range *range)
{
	for (size_t i = 0; i < COUNT_OF(forbidden); i++)
		if (ip_range_contains(range, &forbidden[i].base))
			return true;
	return IN(forbidden, &range->base);
}

/* Its first address, and the one after its last. */
static void visit_edges(struct ip_range range, address_visitor *visit, void *context)
{
	uint8_t *bytes = range.base.bytes;
	for (unsigned bit = range.bits; bit < 128; bit++)
		bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
	visit(context, &range.base);
	for (unsigned bit = range.bits; bit-- > 0;)
		if ((bytes[bit / 8] ^= 0x80 >> bit % 8) & 0x80 >> bit % 8)
			break;
	visit(context, &range.base);
}

static void visit_gateway_edges(const struct ip_range *v4, struct ip_range gateway, address_visitor *visit,
				void *context)
{
	memcpy(gateway.base.bytes + gateway.bits / 8, v4->base.bytes + 12, 4);
	gateway.bits += v4->bits - 96;
	visit_edges(gateway, visit, context);
}

static void visit_all(const struct ip_range *ranges, size_t count, address_visitor *visit, void *context)
{
	for (size_t i = 0; i < count; i++) {
		visit_edges(ranges[i], visit, context);
		if (!ip_is_v4(&ranges[i].base) || ranges[i].bits < 96)
			continue;
		visit_gateway_edges(&ranges[i], nat64, visit, context);
		visit_gateway_edges(&ranges[i], six_to_four, visit, context);
	}
}

void address_each_edge(struct address_rule rule, address_visitor *visit, void *context)
{
	visit_all(rule.ranges, rule.range_count, visit, context);
	visit_all(internal, COUNT_OF(internal), visit, context);
	visit_all(metadata, COUNT_OF(metadata), visit, context);
	visit_all(forbidden, COUNT_OF(forbidden), visit, context);
}
