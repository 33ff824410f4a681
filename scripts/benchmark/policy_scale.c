/* How loading and deciding grow with a policy's size. It calls the library itself, as the parsing in
 * `policy check --batch` would hide the evaluator's share. */
#include "common/buffer.h"
#include "common/clock.h"
#include "policy/bundle.h"

#include <stdio.h>

enum { FEW = 10, MANY = 10000, SAMPLES = 256, REPEATS = 40, ROUNDS = 25, LOADS = 5 };

/* In each text, # stands for a rule's number. */
static const struct shape {
	const char *name, *head, *rule, *host, *target, *body;
} shapes[] = {
	{ "paths on one endpoint", "  - host: api.test\n    port: 443\n    protocol: rest\n    rules:\n",
	  "    - allow: {method: GET, path: \"/repos/*/project-#/**\"}\n", "api.test",
	  "/repos/acme/project-#/issues/7", NULL },
	{ "MCP tools on one endpoint", "  - host: api.test\n    port: 443\n    protocol: mcp\n    rules:\n",
	  "    - allow: {method: tools/call, tool: tool_#}\n", "api.test", "/mcp",
	  "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"tool_#\"}}" },
	{ "hosts", "",
	  "  - {host: api-#.example.test, port: 443, protocol: rest, rules: [allow: {method: GET, path: "
	  "/repos/**}]}\n",
	  "api-#.example.test", "/repos/acme/issues/7", NULL },
	{ "wildcard hosts", "",
	  "  - {host: \"*.zone-#.test\", port: 443, protocol: rest, rules: [allow: {method: GET, path: "
	  "/repos/**}]}\n",
	  "api.zone-#.test", "/repos/acme/issues/7", NULL },
};

struct subject {
	struct policy_bundle *bundle;
	struct {
		struct slice host, body;
		struct http_message message;
	} samples[SAMPLES];
	double load_ms, decision_ns;
};

static struct arena texts = { .limit = SIZE_MAX };

static void require(bool holds, const char *cause)
{
	if (!holds) {
		report("%s", cause);
		exit(EXIT_FAILURE);
	}
}

static struct slice numbered(const char *text, unsigned number)
{
	const char *mark = text ? strchr(text, '#') : NULL;
	return slice_of_string(
		mark ? arena_printf(&texts, "%.*s%u%s", (int)(mark - text), text, number, mark + 1) : text);
}

static void keep_least(double *least, double value)
{
	if (!*least || value < *least)
		*least = value;
}

static void load(struct subject *subject, const struct shape *shape, unsigned rules)
{
	AUTO(buffer_free) struct buffer yaml = buffer_with_limit(CONF_MAX_TEXT);
	struct error err = { .cause = "out of memory" };
	buffer_printf(
		&yaml,
		"version: 1\nnetwork_policies:\n all:\n  binaries: [path: /usr/bin/curl]\n  endpoints:\n%s",
		shape->head);
	for (unsigned i = 0; i < rules; i++)
		buffer_add(&yaml, numbered(shape->rule, i));
	for (int i = 0; i < LOADS; i++) {
		policy_bundle_free(subject->bundle);
		uint64_t start = clock_us(CLOCK_THREAD_CPUTIME_ID);
		subject->bundle = policy_bundle_new();
		require(subject->bundle &&
				policy_bundle_add_text(subject->bundle, shape->name, buffer_slice(&yaml),
						       &err) &&
				policy_bundle_finish(subject->bundle, true, &err),
			err.cause);
		keep_least(&subject->load_ms, (double)(clock_us(CLOCK_THREAD_CPUTIME_ID) - start) / 1000);
	}
	for (unsigned i = 0; i < SAMPLES; i++) {
		unsigned rule = i * 7919 % rules; /* scattered over the whole policy */
		struct http_message *message = &subject->samples[i].message;
		subject->samples[i].host = message->authority = numbered(shape->host, rule);
		subject->samples[i].body = numbered(shape->body, rule);
		message->method = shape->body ? SLICE("POST") : SLICE("GET");
		message->target = numbered(shape->target, rule);
		http_message_set_length(message, subject->samples[i].body.len);
	}
}

static void decide(struct subject *subject)
{
	static const struct program_image curl = { SLICE_INIT("/usr/bin/curl"), .trust = IMAGE_TRUSTED };
	static const struct program program = { PROGRAM_KNOWN, .images = &curl, .image_count = 1 };
	uint64_t start = clock_us(CLOCK_THREAD_CPUTIME_ID);
	for (unsigned i = 0; i < REPEATS * SAMPLES; i++) {
		max_align_t space[4 * KIB / sizeof(max_align_t)];
		AUTO(arena_free) struct arena arena = arena_on(space, sizeof space, MIB);
		struct policy_connection connection;
		struct policy_request request;
		policy_judge_connection(policy_bundle_policy(subject->bundle), &program,
					subject->samples[i % SAMPLES].host, 443, &arena, &connection);
		policy_judge_request(&connection, &subject->samples[i % SAMPLES].message, &arena, &request);
		if (request.body_limit)
			policy_judge_body(&request, subject->samples[i % SAMPLES].body, &arena);
		require(request.decision.verdict == POLICY_ALLOW, request.decision.code);
	}
	keep_least(&subject->decision_ns,
		   (double)(clock_us(CLOCK_THREAD_CPUTIME_ID) - start) * 1000 / (REPEATS * SAMPLES));
}

int main(void)
{
	static struct subject few, many;
	printf("\npolicy: CPU time to judge a connection and its request, and to load (best of several "
	       "turns)\n");
	printf("  %-26s %10s %14s %7s %14s\n", "rules that are", "10 rules", "10,000 rules", "ratio",
	       "load 10,000");
	for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
		few = many = (struct subject){ 0 };
		load(&few, shape, FEW);
		load(&many, shape, MANY);
		for (int round = 0; round < ROUNDS; round++) {
			decide(&few);
			decide(&many);
		}
		printf("  %-26s %7.0f ns %11.0f ns %6.2fx %11.1f ms\n", shape->name, few.decision_ns,
		       many.decision_ns, many.decision_ns / few.decision_ns, many.load_ms);
		policy_bundle_free(few.bundle);
		policy_bundle_free(many.bundle);
	}
	return EXIT_SUCCESS;
}
