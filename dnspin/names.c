#include "dnspin/names.h"

#include "common/arena.h"
#include "common/table.h"

enum { MAX_LABEL_LENGTH = 63, MIN_HOST_BITS = 2, IPV4_MAPPED_BITS = 96 };

/* A name has the same offset in both ranges. */
struct entry {
	struct slice host;
	uint32_t offset;
};

/* Takes the place of a name at an offset that was dialled while it had none. */
static const struct entry literal = { SLICE_INIT(""), 0 };

struct names {
	struct ip_range v4, v6;
	uint32_t next, end; /* offsets */
	const struct entry **by_offset;
	struct table by_host;
	struct arena arena;
};

static bool is_label(struct slice label)
{
	for (size_t i = 0; i < label.len; i++) {
		uint8_t c = label.at[i];
		if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && c != '-' && c != '_')
			return false;
	}
	return label.len && label.len <= MAX_LABEL_LENGTH;
}

/* As a part of an IPv4 address, in any spelling that inet_aton takes. */
static bool is_number(struct slice label)
{
	int base = slice_skip(&label, SLICE("0x")) ? 16 : 10;
	for (size_t i = 0; i < label.len; i++) {
		int value = ascii_hex_value(label.at[i]);
		if (value < 0 || value >= base)
			return false;
	}
	return true;
}

bool names_is_host(struct slice name)
{
	if (name.len > NAMES_MAX_LENGTH)
		return false;
	struct slice label;
	while (slice_cut(&name, '.', &label))
		if (!is_label(label))
			return false;
	return is_label(label) && !is_number(label);
}

static uint32_t low_bits(const struct ip *ip)
{
	uint32_t low;
	memcpy(&low, ip->bytes + sizeof ip->bytes - sizeof low, sizeof low);
	return ntohl(low);
}

static struct ip address_at(const struct ip_range *range, uint32_t offset)
{
	struct ip ip = range->base;
	uint32_t low = htonl(low_bits(&ip) + offset);
	memcpy(ip.bytes + sizeof ip.bytes - sizeof low, &low, sizeof low);
	return ip;
}

static bool is_unicast(const struct ip *ip)
{
	if (ip_is_v4(ip)) {
		unsigned first = low_bits(ip) >> 24;
		return first != 0 && first != IN_LOOPBACKNET && !IN_MULTICAST(low_bits(ip));
	}
	return ip->bytes[0] != 0 && ip->bytes[0] < 0xfe;
}

static bool set_range(struct names *names, const char *text, bool v4, struct error *err)
{
	struct ip_range *range = v4 ? &names->v4 : &names->v6;
	if (!ip_range_parse(slice_of_string(text), range) || ip_is_v4(&range->base) != v4 ||
	    range->bits > 128 - MIN_HOST_BITS)
		return error_invalid(err,
				     "%s is not an IPv%d range of four addresses or more, as ADDRESS/BITS",
				     text, v4 ? 4 : 6);
	for (unsigned bit = range->bits; bit < 128; bit++)
		range->base.bytes[bit / 8] &= ~(0x80 >> bit % 8);
	if (range->bits < (v4 ? IPV4_MAPPED_BITS : 0) + 8 || !is_unicast(&range->base))
		return error_invalid(err, "%s cannot stand for names: use unicast addresses, a /8 at most",
				     text);
	/* The first and last addresses are left out, as in any network. */
	if (range->bits > IPV4_MAPPED_BITS)
		names->end = size_min(names->end, ((size_t)1 << (128 - range->bits)) - 1);
	return true;
}

struct names *names_new(const char *ipv4_range, const char *ipv6_range, struct error *err)
{
	AUTO(names_freep) struct names *names = calloc(1, sizeof *names);
	if (names) {
		*names = (struct names){ .next = 1,
					 .end = NAMES_MAX_COUNT + 1,
					 .arena = arena_with_limit(64 * MIB) };
		names->by_offset = calloc(names->end, sizeof *names->by_offset);
	}
	if (!names || !names->by_offset) {
		error_memory(err);
		return NULL;
	}
	if (!set_range(names, ipv4_range ? ipv4_range : NAMES_DEFAULT_IPV4_RANGE, true, err) ||
	    !set_range(names, ipv6_range ? ipv6_range : NAMES_DEFAULT_IPV6_RANGE, false, err))
		return NULL;
	return MOVE(names);
}

void names_free(struct names *names)
{
	if (!names)
		return;
	table_free(&names->by_host);
	arena_free(&names->arena);
	free(names->by_offset);
	free(names);
}

static const struct entry *add_entry(struct names *names, struct slice host)
{
	while (names->next < names->end && names->by_offset[names->next])
		names->next++;
	struct entry *entry = names->next < names->end ? arena_alloc(&names->arena, sizeof *entry) : NULL;
	if (!entry || !arena_copy(&names->arena, host, &entry->host) ||
	    !table_put(&names->by_host, entry->host, entry))
		return NULL;
	entry->offset = names->next;
	names->by_offset[entry->offset] = entry;
	return entry;
}

bool names_are_used_up(const struct names *names)
{
	return names->next >= names->end;
}

bool names_assign(struct names *names, struct slice host, struct name_addresses *addresses)
{
	const struct entry *entry = table_get(&names->by_host, host);
	if (!entry)
		entry = add_entry(names, host);
	if (entry)
		*addresses = (struct name_addresses){ address_at(&names->v4, entry->offset),
						      address_at(&names->v6, entry->offset) };
	return entry;
}

struct slice names_dialled(struct names *names, const struct ip *address)
{
	const struct ip_range *range = ip_is_v4(address) ? &names->v4 : &names->v6;
	uint32_t offset = low_bits(address) - low_bits(&range->base);
	struct ip expected = address_at(range, offset);
	if (offset >= names->end || memcmp(&expected, address, sizeof expected) != 0)
		return SLICE_EMPTY;
	if (!names->by_offset[offset])
		names->by_offset[offset] = &literal;
	return names->by_offset[offset]->host;
}
