#include "dnspin/answer.h"

#include "common/wire.h"

#include <arpa/nameser.h>
#include <stdio.h>

enum {
	FLAG_RESPONSE = 0x8000,
	FLAG_OPCODE = 0x7800,
	FLAG_RECURSION_DESIRED = 0x0100,
	FLAG_RECURSION_AVAILABLE = 0x0080,
	POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
	TYPE_SVCB = 64,
	TYPE_HTTPS = 65,
	TTL_SECONDS = 3600,
};

struct query {
	uint32_t id, flags, type, class;
	struct slice question; /* as sent; empty if it could not be read */
	struct slice name;
	bool dot_in_label;
};

struct outcome {
	ns_rcode rcode;
	bool has_address;
	struct ip address;
};

/* Writes the name, dotted, to the refusal. A question has nothing before it to point to, so compression is
 * malformed. */
static bool take_name(struct slice *in, struct query *query, struct answer_refusal *refusal)
{
	size_t len = 0;
	for (;;) {
		uint32_t label_len;
		struct slice label;
		if (!wire_take_number(in, 1, &label_len) || label_len > NS_MAXLABEL ||
		    !slice_take(in, label_len, &label))
			return false;
		if (!label.len)
			break;
		if (len + label.len > NAMES_MAX_LENGTH)
			return false;
		query->dot_in_label |= slice_has_byte(label, '.');
		for (size_t i = 0; i < label.len; i++)
			refusal->name[len++] = ascii_lower(label.at[i]);
		refusal->name[len++] = '.';
	}
	refusal->name_len = len ? len - 1 : 0;
	query->name = slice_of(refusal->name, refusal->name_len);
	return true;
}

/* What follows the question, such as EDNS options, is ignored. */
static bool take_question(struct slice in, struct query *query, struct answer_refusal *refusal)
{
	uint32_t count;
	struct slice other_counts;
	if (!wire_take_number(&in, 2, &count) || count != 1 || !slice_take(&in, 6, &other_counts))
		return false;
	struct slice start = in;
	if (!take_name(&in, query, refusal) || !wire_take_number(&in, 2, &query->type) ||
	    !wire_take_number(&in, 2, &query->class))
		return false;
	query->question = slice_first(start, start.len - in.len);
	return true;
}

/* Ordinary clients send these beside their address queries, and carry on without an answer. */
static bool is_side_query(const struct query *query)
{
	static const struct {
		uint32_t type;
		struct slice prefix;
	} kinds[] = {
		{ TYPE_HTTPS, SLICE_INIT("") },
		{ TYPE_SVCB, SLICE_INIT("") },
		{ ns_t_srv, SLICE_INIT("_http._tcp.") }, /* apt */
		{ ns_t_srv, SLICE_INIT("_https._tcp.") },
		{ ns_t_srv, SLICE_INIT("_grpclb._tcp.") },
		{ ns_t_txt, SLICE_INIT("_grpc_config.") },
	};
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (query->type == kinds[i].type && slice_starts_with(query->name, kinds[i].prefix))
			return true;
	return false;
}

static struct outcome refuse(struct answer_refusal *refusal, ns_rcode rcode, const char *code,
			     const char *reason)
{
	refusal->code = code;
	snprintf(refusal->reason, sizeof refusal->reason, "%s", reason);
	return (struct outcome){ .rcode = rcode };
}

/* The name may well exist, so the answer is "no such record" and not "no such name". */
static struct outcome refuse_type(struct answer_refusal *refusal, uint32_t type)
{
	static const char *const type_names[] = {
		[ns_t_ns] = "NS", [ns_t_cname] = "CNAME", [ns_t_soa] = "SOA", [ns_t_ptr] = "PTR",
		[ns_t_mx] = "MX", [ns_t_txt] = "TXT",     [ns_t_srv] = "SRV",
	};
	char number[16];
	snprintf(number, sizeof number, "TYPE%u", type);
	refusal->code = "dns_query_type";
	snprintf(refusal->reason, sizeof refusal->reason,
		 "a %s query gets no records: only A and AAAA are answered",
		 type < COUNT_OF(type_names) && type_names[type] ? type_names[type] : number);
	return (struct outcome){ .rcode = ns_r_noerror };
}

static struct outcome find_address(struct names *names, const struct query *query,
				   struct answer_refusal *refusal)
{
	struct name_addresses addresses = { ip_from_v4((uint8_t[]){ 127, 0, 0, 1 }), { { [15] = 1 } } };
	/* RFC 6761 section 6.3 */
	bool loopback = slice_equal(query->name, SLICE("localhost")) ||
			slice_ends_with(query->name, SLICE(".localhost"));
	if (!loopback && !names_assign(names, query->name, &addresses))
		return names_are_used_up(names)
			       ? refuse(refusal, ns_r_servfail, "dns_name_limit",
					"the sandbox has looked up more names than there are addresses for")
			       : refuse(refusal, ns_r_servfail, "out_of_memory", "out of memory");
	return (struct outcome){ ns_r_noerror, true, query->type == ns_t_a ? addresses.v4 : addresses.v6 };
}

static struct outcome decide(struct names *names, const struct query *query, struct answer_refusal *refusal)
{
	if (!query->question.len)
		return refuse(refusal, ns_r_formerr, "dns_malformed", "the DNS query is malformed");
	if (query->flags & FLAG_OPCODE || query->class != ns_c_in)
		return refuse(refusal, ns_r_notimpl, "dns_query_type",
			      "only Internet address queries are answered");
	if (is_side_query(query))
		return (struct outcome){ .rcode = ns_r_noerror };
	/* Reverse lookups are side queries too, and many addresses have no name. */
	if (query->type == ns_t_ptr && slice_ends_with(query->name, SLICE(".arpa")))
		return (struct outcome){ .rcode = ns_r_nxdomain };
	if (query->type != ns_t_a && query->type != ns_t_aaaa)
		return refuse_type(refusal, query->type);
	if (query->dot_in_label || !names_is_host(query->name))
		return refuse(refusal, ns_r_nxdomain, "dns_invalid_name",
			      "the name is not a valid host name");
	return find_address(names, query, refusal);
}

static void add_record(struct buffer *out, uint32_t type, const struct ip *address)
{
	size_t size = type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ;
	wire_add_number(out, POINTER_TO_QUESTION, 2);
	wire_add_number(out, type, 2);
	wire_add_number(out, ns_c_in, 2);
	wire_add_number(out, TTL_SECONDS, 4);
	wire_add_number(out, size, 2);
	buffer_add(out, slice_of(address->bytes + sizeof address->bytes - size, size));
}

bool answer_query(struct names *names, struct slice message, struct buffer *out,
		  struct answer_refusal *refusal)
{
	refusal->code = NULL;
	refusal->name_len = 0;
	struct query query = { 0 };
	/* Answering a response could start an endless exchange. */
	if (message.len < NS_HFIXEDSZ || !wire_take_number(&message, 2, &query.id) ||
	    !wire_take_number(&message, 2, &query.flags) || query.flags & FLAG_RESPONSE)
		return false;
	bool has_question = take_question(message, &query, refusal);
	struct outcome outcome = decide(names, &query, refusal);

	uint32_t echoed = query.flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
	wire_add_number(out, query.id, 2);
	wire_add_number(out, FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | echoed | outcome.rcode, 2);
	wire_add_number(out, has_question, 2);
	wire_add_number(out, outcome.has_address, 2);
	wire_add_number(out, 0, 4);
	buffer_add(out, query.question);
	if (outcome.has_address)
		add_record(out, query.type, &outcome.address);
	return !out->failed;
}
