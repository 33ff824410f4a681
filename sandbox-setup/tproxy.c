/* For each family, in nft's notation:
 *
 *   chain capture {
 *     type filter hook prerouting priority mangle; policy drop;
 *     meta l4proto != tcp accept
 *     tcp flags & (syn | ack) != syn accept
 *     tcp dport ALWAYS_PORT tproxy to OWN:PORT accept
 *     ip daddr LOOPBACK accept
 *     ip daddr OWN accept
 *     tproxy to OWN:PORT accept
 *   }
 *
 * Only the SYN needs steering: later segments find their socket by its addresses. */
#include "sandbox-setup/tproxy.h"

#include "sandbox-setup/netlink.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#define TABLE "postern"
#define CHAIN "capture"

enum { MANGLE_PRIORITY = -150, TCP_FLAGS_OFFSET = 13 };

struct writer {
	struct netlink_batch batch;
	const struct tproxy_target *target;
	/* The attributes that are open, innermost last. */
	struct nlattr *open[8];
	size_t depth;
};

static uint8_t protocol_of(const struct writer *w)
{
	return w->target->family == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6;
}

static void open_attribute(struct writer *w, uint16_t type)
{
	w->open[w->depth++] = mnl_attr_nest_start(w->batch.last, type);
}

static void close_to_depth(struct writer *w, size_t depth)
{
	while (w->depth > depth)
		mnl_attr_nest_end(w->batch.last, w->open[--w->depth]);
}

static void put_number(struct writer *w, uint16_t type, uint32_t value)
{
	mnl_attr_put_u32(w->batch.last, type, htonl(value));
}

static void put_string(struct writer *w, uint16_t type, const char *value)
{
	mnl_attr_put_strz(w->batch.last, type, value);
}

static void put_data(struct writer *w, uint16_t type, struct slice bytes)
{
	open_attribute(w, type);
	mnl_attr_put(w->batch.last, NFTA_DATA_VALUE, bytes.len, bytes.at);
	close_to_depth(w, w->depth - 1);
}

static void add_batch_mark(struct writer *w, uint16_t type)
{
	struct nfgenmsg *header = netlink_add(&w->batch, type, 0, sizeof *header);
	header->res_id = htons(NFNL_SUBSYS_NFTABLES);
}

static void add_object(struct writer *w, uint16_t type)
{
	struct nfgenmsg *header = netlink_add(&w->batch, NFNL_SUBSYS_NFTABLES << 8 | type,
					      NLM_F_CREATE | NLM_F_APPEND | NLM_F_ACK, sizeof *header);
	header->nfgen_family = protocol_of(w);
}

static void add_chain(struct writer *w)
{
	add_object(w, NFT_MSG_NEWTABLE);
	put_string(w, NFTA_TABLE_NAME, TABLE);
	add_object(w, NFT_MSG_NEWCHAIN);
	put_string(w, NFTA_CHAIN_TABLE, TABLE);
	put_string(w, NFTA_CHAIN_NAME, CHAIN);
	put_string(w, NFTA_CHAIN_TYPE, "filter");
	put_number(w, NFTA_CHAIN_POLICY, NF_DROP);
	open_attribute(w, NFTA_CHAIN_HOOK);
	put_number(w, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
	put_number(w, NFTA_HOOK_PRIORITY, (uint32_t)MANGLE_PRIORITY);
	close_to_depth(w, 0);
}

static void begin_rule(struct writer *w)
{
	add_object(w, NFT_MSG_NEWRULE);
	put_string(w, NFTA_RULE_TABLE, TABLE);
	put_string(w, NFTA_RULE_CHAIN, CHAIN);
	open_attribute(w, NFTA_RULE_EXPRESSIONS);
}

static void begin_expression(struct writer *w, const char *name)
{
	close_to_depth(w, 1);
	open_attribute(w, NFTA_LIST_ELEM);
	put_string(w, NFTA_EXPR_NAME, name);
	open_attribute(w, NFTA_EXPR_DATA);
}

static void end_rule_accepting(struct writer *w)
{
	begin_expression(w, "immediate");
	put_number(w, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
	open_attribute(w, NFTA_IMMEDIATE_DATA);
	open_attribute(w, NFTA_DATA_VERDICT);
	put_number(w, NFTA_VERDICT_CODE, NF_ACCEPT);
	close_to_depth(w, 0);
}

static void load_packet_bytes(struct writer *w, uint32_t header, size_t offset, size_t len)
{
	begin_expression(w, "payload");
	put_number(w, NFTA_PAYLOAD_DREG, NFT_REG_1);
	put_number(w, NFTA_PAYLOAD_BASE, header);
	put_number(w, NFTA_PAYLOAD_OFFSET, offset);
	put_number(w, NFTA_PAYLOAD_LEN, len);
}

static void load_constant(struct writer *w, uint32_t target_register, struct slice bytes)
{
	begin_expression(w, "immediate");
	put_number(w, NFTA_IMMEDIATE_DREG, target_register);
	put_data(w, NFTA_IMMEDIATE_DATA, bytes);
}

static void compare(struct writer *w, uint32_t operation, struct slice bytes)
{
	begin_expression(w, "cmp");
	put_number(w, NFTA_CMP_SREG, NFT_REG_1);
	put_number(w, NFTA_CMP_OP, operation);
	put_data(w, NFTA_CMP_DATA, bytes);
}

static void steer(struct writer *w)
{
	uint16_t port = htons(w->target->port);
	load_constant(w, NFT_REG_1, w->target->own);
	load_constant(w, NFT_REG_2, slice_of(&port, sizeof port));
	begin_expression(w, "tproxy");
	put_number(w, NFTA_TPROXY_FAMILY, protocol_of(w));
	put_number(w, NFTA_TPROXY_REG_ADDR, NFT_REG_1);
	put_number(w, NFTA_TPROXY_REG_PORT, NFT_REG_2);
}

static void pass_other_protocols(struct writer *w)
{
	begin_rule(w);
	begin_expression(w, "meta");
	put_number(w, NFTA_META_DREG, NFT_REG_1);
	put_number(w, NFTA_META_KEY, NFT_META_L4PROTO);
	compare(w, NFT_CMP_NEQ, slice_of(&(uint8_t){ IPPROTO_TCP }, 1));
	end_rule_accepting(w);
}

static void pass_later_segments(struct writer *w)
{
	begin_rule(w);
	load_packet_bytes(w, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS_OFFSET, 1);
	begin_expression(w, "bitwise");
	put_number(w, NFTA_BITWISE_SREG, NFT_REG_1);
	put_number(w, NFTA_BITWISE_DREG, NFT_REG_1);
	put_number(w, NFTA_BITWISE_LEN, 1);
	put_data(w, NFTA_BITWISE_MASK, slice_of(&(uint8_t){ TH_SYN | TH_ACK }, 1));
	put_data(w, NFTA_BITWISE_XOR, slice_of(&(uint8_t){ 0 }, 1));
	compare(w, NFT_CMP_NEQ, slice_of(&(uint8_t){ TH_SYN }, 1));
	end_rule_accepting(w);
}

static void steer_port(struct writer *w, uint16_t port)
{
	port = htons(port);
	begin_rule(w);
	load_packet_bytes(w, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest), sizeof port);
	compare(w, NFT_CMP_EQ, slice_of(&port, sizeof port));
	steer(w);
	end_rule_accepting(w);
}

static void pass_destination(struct writer *w, struct slice prefix)
{
	size_t offset = w->target->family == AF_INET ? offsetof(struct iphdr, daddr)
						     : offsetof(struct ip6_hdr, ip6_dst);
	begin_rule(w);
	load_packet_bytes(w, NFT_PAYLOAD_NETWORK_HEADER, offset, prefix.len);
	compare(w, NFT_CMP_EQ, prefix);
	end_rule_accepting(w);
}

bool tproxy_install(const struct tproxy_target *target)
{
	struct writer w = { .target = target };
	add_batch_mark(&w, NFNL_MSG_BATCH_BEGIN);
	add_chain(&w);
	pass_other_protocols(&w);
	pass_later_segments(&w);
	steer_port(&w, target->always_port);
	pass_destination(&w, target->loopback);
	pass_destination(&w, target->own);
	begin_rule(&w);
	steer(&w);
	end_rule_accepting(&w);
	add_batch_mark(&w, NFNL_MSG_BATCH_END);
	return netlink_send(&w.batch, NETLINK_NETFILTER);
}
