/* Seeded pairs of policies, with random traffic as the prover's judge. PROVE_PAIRS and PROVE_SEED change
 * them. */
#include "policy/bundle.h"
#include "policy/prove.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum { ENTRIES = 3, ENDPOINTS = 2, RULES = 5, ALLOWS = 3, GENES = 16, SAMPLES = 250 };

#define PINNED "{path: /bin/*, sha256: '1111111111111111111111111111111111111111111111111111111111111111'}"

static uint64_t seed;

static unsigned below(size_t limit)
{
	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return (unsigned)((seed >> 33) % limit);
}

#define OF(number, ...) \
	((const char *[]){ __VA_ARGS__ })[(number) % COUNT_OF(((const char *[]){ __VA_ARGS__ }))]
#define ANY(...) OF(below(1 << 20), __VA_ARGS__)

/* A policy is written from its genes, so that changing one gives a near mutation. */
struct genome {
	uint16_t top[GENES];
	struct {
		uint16_t own[GENES];
		struct endpoint_genes {
			uint16_t own[GENES], rules[RULES][4];
		} endpoints[ENDPOINTS];
	} entries[ENTRIES];
};

enum style { REST, WEBSOCKET, GRAPHQL, GRAPHQL_SOCKET, MCP, JSON_RPC, UNINSPECTED, STYLE_COUNT };

static const char *matcher(unsigned gene)
{
	return OF(gene, "a", "b", "'*'", "'**'", "{any: [a, b]}", "'a*'", "'*.b'", "'a/*'", "'[!a]'", "'?*'");
}

static void write_matchers(struct buffer *out, const char *key, const uint16_t *g)
{
	const char *second = strcmp(key, "query") == 0 ? "r" : "r.s";
	if (g[2] % 6 < 2)
		buffer_printf(out, ", %s: {%s: %s}", key, g[2] % 6 ? second : "q", matcher(g[3]));
	else if (g[2] % 6 == 2)
		buffer_printf(out, ", %s: {%s: %s, %s: %s}", key, g[2] & 8 ? second : "q", matcher(g[3]),
			      g[2] & 8 ? "q" : second, matcher(g[3] / 16));
}

static void write_rule(struct buffer *out, enum style style, const uint16_t *g)
{
	if (style == GRAPHQL || style == GRAPHQL_SOCKET) {
		buffer_printf(out, "{operation_type: %s%s%s", OF(g[0], "query", "query", "mutation", "'*'"),
			      OF(g[1], "", "", "", ", operation_name: A", ", operation_name: 'A*'"),
			      OF(g[2], "", ", fields: [a]", ", fields: [b]", ", fields: [a, b]",
				 ", fields: ['a*']", ", fields: [b, c]", ", fields: [a, c]"));
	} else if (style == JSON_RPC) {
		buffer_printf(out, "{method: %s", OF(g[0], "ping", "a", "b", "tools/call", "'*'"));
	} else if (style == MCP && g[0] % 3 == 0) {
		buffer_printf(out, "{method: %s",
			      OF(g[1], "ping", "initialize", "tools/list", "a", "tasks/list", "'tools/l*'"));
	} else if (style == MCP) {
		buffer_printf(out, "{method: tools/call, tool: %s",
			      OF(g[1], "a", "a", "b", "'a*'", "'*'", "{any: [a, b]}"));
		write_matchers(out, "arguments", g);
	} else {
		buffer_printf(out, "{method: %s, path: '%s'",
			      OF(g[0], "GET", "GET", "POST", "'*'", "WEBSOCKET_TEXT", "HEAD"),
			      OF(g[1], "/**", "/a", "/a", "/a/*", "/a/**", "/*/b", "/**/b", "/{a,b}", "/a?",
				 "/[!a]*", "/a%2Fb"));
		write_matchers(out, "query", g);
	}
	buffer_add_byte(out, '}');
}

static void write_rules(struct buffer *out, enum style style, const struct endpoint_genes *e, bool may_ask)
{
	if (style <= GRAPHQL && e->own[8] % 3 == 0) {
		buffer_printf(out, ", access: %s", OF(e->own[9], "read-only", "read-write", "full"));
	} else {
		buffer_printf(out, ", rules: [%s",
			      style == GRAPHQL_SOCKET ? "{allow: {method: GET, path: /**}}, " : "");
		for (int i = 0; i <= e->own[9] % ALLOWS; i++) {
			buffer_add_string(out, e->own[11 + i] % 8 || !may_ask ? "{allow: " : "{ask: ");
			write_rule(out, style, e->rules[i]);
			buffer_add_string(out, "}, ");
		}
		buffer_add_byte(out, ']');
	}
	buffer_add_string(out, ", deny_rules: [");
	for (int i = 0; i < e->own[10] % 4 - 1; i++) {
		write_rule(out, style, e->rules[ALLOWS + i]);
		buffer_add_string(out, ", ");
	}
	buffer_add_byte(out, ']');
}

static const char *options_of(enum style style, unsigned gene)
{
	static const char registry[] = ", persisted_queries: allow_registered, graphql_persisted_queries: "
				       "{k: {operation_type: query, fields: [a]}}";
	if (style == MCP)
		return OF(gene, "", "", "", ", mcp: {allow_all_known_mcp_methods: true}",
			  ", mcp: {max_body_bytes: 900}", ", mcp: {versions: ['2025-06-18']}",
			  ", mcp: {versions: ['2026-07-28']}",
			  ", mcp: {strict_tool_names: false, allow_all_known_mcp_methods: true}");
	if (style == GRAPHQL || style == GRAPHQL_SOCKET)
		return OF(gene, "", "", "", ", graphql_max_body_bytes: 900", registry);
	return OF(gene, "", "", "", "", "", "", ", allow_encoded_slash: true",
		  ", credential_binding: {provider: p}", ", credential_in_path: true", ", public_only: true");
}

/* Most endpoints follow the policy's first genes, so that they overlap and yet agree. */
static void write_endpoint(struct buffer *out, const uint16_t *top, const struct endpoint_genes *e)
{
	static const char *const protocols[] = { "rest",      "websocket", "graphql",
						 "websocket", "mcp",       "json-rpc" };
	unsigned drawn = (e->own[0] % 6 ? top[0] : e->own[1]) % (STYLE_COUNT + 3);
	enum style style = drawn < STYLE_COUNT ? drawn : drawn == STYLE_COUNT ? MCP : REST;
	buffer_printf(out, "    - {%s, %s%s",
		      OF(e->own[2], "host: a.b.test", "host: a.b.test", "host: a.b.test", "host: a.b.test",
			 "host: a.b.test", "host: '*.b.test'", "host: '**.b.test'", "host: 'a*.b.test'",
			 "host: 10.0.0.1", "host: ''"),
		      OF(e->own[3], "port: 443", "port: 443", "port: 443", "port: 443", "ports: [443, 6443]"),
		      OF(top[1], "", "", "", "", ", allowed_ips: [10.0.0.0/8]",
			 ", allowed_ips: [10.0.0.0/9, 10.128.0.0/9, 8.8.8.8]"));
	if (style == UNINSPECTED) {
		buffer_add_string(out, OF(top[2], "", "", ", tls: skip", ", protocol: tcp",
					  ", credential_binding: {provider: p}"));
	} else {
		buffer_printf(out, ", protocol: %s%s%s%s", protocols[style],
			      OF(e->own[4], "", "", "", "", ", path: /a/**", ", path: /a", ", path: '/*'"),
			      top[3] % 6 ? "" : ", enforcement: audit",
			      options_of(style, e->own[5] % 4 ? top[4] : e->own[6]));
		write_rules(out, style, e, top[3] % 6 || e->own[10] % 4 < 2);
	}
	buffer_add_string(out, "}\n");
}

static const char *binary(unsigned gene)
{
	return OF(gene, "{path: /**}", "{path: /**}", "{path: /bin/a}", "{path: /bin/a}", "{path: /bin/b}",
		  "{path: /bin/*}", "{path: /bin/a, inherit: false}", PINNED);
}

static void write_policy(struct buffer *out, const struct genome *g)
{
	buffer_clear(out);
	buffer_add_string(out, "version: 1\nnetwork_policies:\n");
	for (int i = 0; i <= g->top[5] % ENTRIES; i++) {
		const uint16_t *own = g->entries[i].own;
		buffer_printf(out, "  e%d:\n    binaries: [%s, %s]\n    endpoints:\n", i, binary(own[0]),
			      own[1] % 4 ? "" : binary(own[2]));
		for (int j = 0; j <= (own[3] % 3 == 0); j++)
			write_endpoint(out, g->top, &g->entries[i].endpoints[j]);
	}
	if (g->top[6] % 6 == 0)
		buffer_printf(out,
			      "network_middlewares: {m: {middleware: %s, on_error: %s, endpoints: {include: "
			      "['%s']}}}\n",
			      OF(g->top[7], "openshell/regex", "openshell/regex", "missing"),
			      OF(g->top[8], "fail_open", "fail_closed"),
			      OF(g->top[9], "**", "a.b.test", "*.b.test"));
}

struct specimen {
	struct genome genome;
	struct buffer text;
	struct policy_bundle *bundle;
};

/* Some get a second source. */
static bool compile(struct specimen *s)
{
	struct error err;
	policy_bundle_free(s->bundle);
	s->bundle = policy_bundle_new();
	return policy_bundle_add_text(s->bundle, "p", buffer_slice(&s->text), &err) &&
	       (s->genome.top[10] % 12 || policy_bundle_add_allow(s->bundle, "a.b.test", &err)) &&
	       policy_bundle_finish(s->bundle, false, &err);
}

static void invent(struct specimen *s)
{
	do {
		for (uint16_t *gene = s->genome.top; gene < (uint16_t *)(&s->genome + 1); gene++)
			*gene = (uint16_t)below(UINT16_MAX);
		write_policy(&s->text, &s->genome);
	} while (!compile(s));
}

static void mutate(struct specimen *s, const struct specimen *parent)
{
	do {
		s->genome = parent->genome;
		for (unsigned i = 0, count = 1 + below(6); i < count; i++)
			((uint16_t *)&s->genome)[below(sizeof s->genome / sizeof(uint16_t))] =
				(uint16_t)below(UINT16_MAX);
		write_policy(&s->text, &s->genome);
	} while (slice_equal(buffer_slice(&s->text), buffer_slice(&parent->text)) || !compile(s));
}

/* Traffic */

static void add_header(struct trial *t, struct arena *arena, const char *name, const char *value)
{
	assert_true(http_fields_add(&t->headers, arena, slice_of_string(name), slice_of_string(value)));
}

static const char *some_operation(struct arena *arena)
{
	return !below(8) ? ANY("{\"id\":\"k\"}", "{\"id\":\"l\"}")
			 : arena_printf(arena, "{\"query\":\"%s %s { %s }\"}",
					ANY("query", "query", "mutation", "subscription"),
					ANY("", "A", "Ab", "B"),
					ANY("a", "b", "c", "ab", "d", "a b", "b c", "a c", "a b c", "a ab"));
}

static const char *some_argument(void)
{
	return ANY("\"a\"", "\"a\"", "\"b\"", "\"ab\"", "\"\"", "\"a.b\"", "\"a/b\"", "\"a/..\"", "\"c\"",
		   "1", "null", "{}", "[\"a\",\"b\"]", "[\"a\",null]", "[\"b\",\"\\u0000\"]", "\"\\u0000\"",
		   "[\"ab\",\"c\"]", "\"../\\u0000\"");
}

static const char *some_call(struct arena *arena)
{
	static const char initialize[] = "\"method\":\"initialize\",\"params\":{\"protocolVersion\":\"1\","
					 "\"capabilities\":{},\"clientInfo\":{}}";
	const char *arguments = arena_printf(
		arena, "{\"%s\":%s,\"r\":%s}", ANY("q", "q", "q", "q", "z", "z", "Q"), some_argument(),
		below(8) ? arena_printf(arena, "{\"%s\":%s}", ANY("s", "s", "z"), some_argument()) : "1");
	if (below(3))
		return arena_printf(arena,
				    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/"
				    "call\",\"params\":{\"name\":\"%s\",\"arguments\":%s}}",
				    ANY("a", "a", "a", "b", "ab", "a.b", "c", "c!"), arguments);
	return arena_printf(arena, "{\"jsonrpc\":\"2.0\",\"id\":1,%s}",
			    ANY("\"result\":1", "\"method\":\"ping\"", "\"method\":\"a\"", "\"method\":\"b\"",
				"\"method\":\"c\"", "\"method\":\"tools/list\"", "\"method\":\"tools/l*\"",
				"\"method\":\"tasks/list\"", initialize));
}

static const char *some_target(struct arena *arena)
{
	const char *target =
		arena_printf(arena, "%s?",
			     ANY("/a", "/a", "/a", "/a", "/", "/b", "/ab", "/a/", "/a/b", "/a/b", "/a/c",
				 "/a/c/b", "/c/b", "/c", "/a%2Fb", "/a;%2F", "/c/../a", "/%20"));
	for (unsigned i = below(4); i; i--)
		target = arena_printf(arena, "%s&%s=%s", target, ANY("q", "r"),
				      ANY("a", "a", "a", "b", "b", "ab", "", "a.b", "a/b", "c", "%00"));
	return target;
}

static void add_json_body(struct trial *t, struct arena *arena, const char *(*message)(struct arena *))
{
	t->method = SLICE("POST");
	t->body = slice_of_string(
		below(8) ? arena_printf(arena, "%s%*s", message(arena), below(12) ? 0 : 900, "")
			 : arena_printf(arena, "[%s,%s]", message(arena), message(arena)));
	add_header(t, arena, "Content-Type", "application/json");
}

static void add_upgrade(struct trial *t, struct arena *arena, enum style style)
{
	t->method = below(8) ? SLICE("GET") : t->method;
	add_header(t, arena, "Upgrade", below(8) ? "websocket" : "h2c");
	add_header(t, arena, "Connection", "Upgrade");
	add_header(t, arena, "Sec-WebSocket-Version", "13");
	add_header(t, arena, "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==");
	t->has_message = below(3) && slice_equal(t->method, SLICE("GET"));
	t->has_bytes = !t->has_message && below(2);
	t->message = slice_of_string(
		style == WEBSOCKET ? ANY("x", "{\"type\":\"ping\"}", "sk-aaaaaaaaaaaaaaaaaaaa")
				   : arena_printf(arena, "{\"type\":\"start\",\"id\":\"1\",\"payload\":%s}",
						  some_operation(arena)));
}

static void add_request(struct trial *t, struct arena *arena, enum style style)
{
	t->has_request = style != UNINSPECTED || below(2);
	t->has_bytes = !t->has_request && below(2);
	t->method =
		slice_of_string(ANY("GET", "GET", "GET", "POST", "POST", "HEAD", "DELETE", "PUT", "LOCK"));
	t->target = slice_of_string(some_target(arena));
	if (style == WEBSOCKET || style == GRAPHQL_SOCKET) {
		add_upgrade(t, arena, style);
	} else if (style == GRAPHQL && !below(8)) {
		t->target = slice_of_string(
			arena_printf(arena, "%.*s&query={%s}", SLICE_ARGS(t->target), ANY("a", "b", "a+b")));
	} else if (style == GRAPHQL || style == JSON_RPC || (style == MCP && below(8))) {
		add_json_body(t, arena, style == GRAPHQL ? some_operation : some_call);
	} else if (!below(6)) {
		t->body = slice_of_string(ANY("x", "\xff", "sk-aaaaaaaaaaaaaaaaaaaa"));
	}
	if (style == UNINSPECTED && !below(3))
		add_header(t, arena, "Host", "elsewhere.test");
	if (style == MCP) {
		add_header(t, arena, "Accept", "text/event-stream");
		add_header(t, arena, "Mcp-Session-Id", "1");
		add_header(t, arena, "MCP-Protocol-Version",
			   ANY("2025-03-26", "2025-06-18", "2025-06-18", "2025-11-25"));
	}
}

static struct trial some_connection(struct arena *arena)
{
	struct program_image *images = arena_array(arena, 3, sizeof *images);
	struct slice *address = arena_alloc(arena, sizeof *address);
	for (int i = 0; i < 3; i++) {
		images[i] = (struct program_image){
			slice_of_string(ANY("/bin/a", "/bin/a", "/bin/b", "/bin/c", "/c")),
			.trust = below(12) ? IMAGE_TRUSTED : IMAGE_TAINTED, .hashed = !below(3)
		};
		memset(images[i].sha256, 0x11, SHA256_SIZE);
	}
	struct trial t = { { below(12) ? PROGRAM_KNOWN : PROGRAM_ANONYMOUS, .images = images,
			     .image_count = 1 + below(3) },
			   slice_of_string(ANY("a.b.test", "a.b.test", "a.b.test", "a.b.test", "ab.b.test",
					       "c.b.test", "c.c.b.test", "c.test", "10.0.0.1", "10.0.0.2")),
			   below(8) ? 443 : 6443,
			   .has_addresses = true,
			   .addresses = address,
			   .address_count = 1 };
	*address = t.host.at[0] == '1'
			   ? t.host
			   : slice_of_string(ANY("8.8.8.8", "8.8.4.4", "10.0.0.1", "10.200.0.1", "fd00::1"));
	return t;
}

static struct trial_result judge(const struct specimen *s, const struct trial *trial, struct arena *arena)
{
	struct trial_result result;
	trial_run(policy_bundle_policy(s->bundle), trial, false, arena, &result);
	return result;
}

/* Looks for traffic that the first policy lets out and the second does not. A style that gets through is kept
 * for a while. */
static bool find_by_sampling(const struct specimen *pair, struct buffer *found)
{
	enum style style = REST;
	for (int i = 0; i < SAMPLES; i++) {
		AUTO(arena_free) struct arena arena = arena_with_limit(16 * MIB);
		struct trial trial = some_connection(&arena);
		for (int tries = 0; tries < 4 && !judge(pair, &trial, &arena).decision.verdict; tries++)
			trial = some_connection(&arena);
		enum style tried = below(3) ? style : below(STYLE_COUNT);
		add_request(&trial, &arena, tried);
		struct trial_result own = judge(pair, &trial, &arena);
		if (!own.decision.verdict)
			continue;
		style = trial.has_request ? tried : style;
		struct trial_result boundary = judge(pair + 1, &trial, &arena);
		if (!boundary.decision.verdict || (boundary.is_asked && !own.is_asked) ||
		    (boundary.body_replaced && !own.body_replaced)) {
			trial_write_input(&trial, found);
			return true;
		}
	}
	return false;
}

static void reject(struct specimen *pair, const char *what, const char *detail)
{
	for (int i = 0; i < 2; i++)
		printf("%s%s\n", buffer_string(&pair[i].text),
		       pair[i].genome.top[10] % 12 ? "" : "# and --allow a.b.test");
	fail_msg("%s: %s", what, detail);
}

static void replay(struct specimen *pair, const struct excess *excess)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(16 * MIB);
	if (!judge(pair, &excess->trial, &arena).decision.verdict ||
	    !judge(pair + 1, &excess->trial, &arena).decision.verdict != (excess->kind == EXCESS_TRAFFIC))
		reject(pair, "this does not replay", excess->words);
}

static unsigned long setting(const char *name, unsigned long otherwise)
{
	const char *text = getenv(name);
	return text ? strtoul(text, NULL, 10) : otherwise;
}

static void counterexamples_replay_and_samples_never_refute_a_proof(UNUSED void **state)
{
	struct specimen pair[2] = { { .text = buffer_with_limit(MIB) }, { .text = buffer_with_limit(MIB) } };
	AUTO(buffer_free) struct buffer found = buffer_with_limit(MIB);
	unsigned long pairs = setting("PROVE_PAIRS", 10000), within = 0, checked = 0, seen = 0;
	seed = setting("PROVE_SEED", 1);
	for (unsigned long i = 0; i < pairs; i++) {
		AUTO(proof_free) struct proof proof = { 0 };
		invent(pair);
		if (i % 5)
			mutate(pair + 1, pair);
		else
			invent(pair + 1);
		policy_prove(policy_bundle_policy(pair[0].bundle), policy_bundle_policy(pair[1].bundle),
			     (struct proof_options){ .max_excesses = i % 16 ? 1 : 20 }, &proof);
		for (const struct excess *excess = proof.excesses; excess; excess = excess->next)
			replay(pair, excess);
		buffer_clear(&found);
		if (proof.result == PROOF_UNDECIDED)
			reject(pair, "undecided", proof.summary);
		if (proof.result == PROOF_WITHIN && find_by_sampling(pair, &found))
			reject(pair, "this refutes the proof", buffer_string(&found));
		within += proof.result == PROOF_WITHIN;
		if (proof.result == PROOF_EXCEEDS && i % 7 == 0) {
			checked++;
			seen += find_by_sampling(pair, &found);
		}
	}
	print_message("%lu of %lu within; sampling finds %lu of %lu excesses\n", within, pairs, seen,
		      checked);
	/* Otherwise the test would say little. */
	assert_in_range(within, pairs / 5, pairs - pairs / 5);
	assert_true(seen > checked / 2);
	for (int i = 0; i < 2; i++) {
		policy_bundle_free(pair[i].bundle);
		buffer_free(&pair[i].text);
	}
}

static void a_proof_that_runs_out_of_steps_is_never_within(UNUSED void **state)
{
	struct specimen s = { .text = buffer_with_limit(MIB) };
	seed = 2;
	for (int i = 0; i < 300; i++) {
		struct proof whole, cut;
		invent(&s);
		const struct policy *policy = policy_bundle_policy(s.bundle);
		policy_prove(policy, policy, (struct proof_options){ 0 }, &whole);
		policy_prove(policy, policy,
			     (struct proof_options){ .max_steps = 1 + below(whole.steps - 1) }, &cut);
		assert_int_equal(whole.result, PROOF_WITHIN);
		assert_int_equal(cut.result, PROOF_UNDECIDED);
		proof_free(&whole);
		proof_free(&cut);
	}
	policy_bundle_free(s.bundle);
	buffer_free(&s.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counterexamples_replay_and_samples_never_refute_a_proof),
		cmocka_unit_test(a_proof_that_runs_out_of_steps_is_never_within),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
