/* Programs are tied to calls only when they connect, by the time at which they started. So the many that
 * never connect cost nothing here. */
#include "proxy/tracer.h"

#include "common/clock.h"
#include "common/text.h"
#include "inspect/shell.h"
#include "inspect/tokens.h"
#include "sandbox-setup/pedigree.h"

#define KEEP_US (600 * UINT64_C(1000000))
#define MAX_COMMAND (8 * KIB)
#define MAX_LINE MIB

enum { MOST_CALLS = 256, MOST_PROGRAMS = 8, MOST_NAME = 128, MOST_INTENT = 500 };

struct kept_call {
	struct tie_call tie;
	bool is_tied;
	struct buffer command;
	struct buffer facts,
		words; /* members of a JSON object; the second are the model's and the user's own */
};

struct chain {
	struct pedigree_step steps[PEDIGREE_MAX_DEPTH]; /* oldest first */
	struct tie_program programs[PEDIGREE_MAX_DEPTH];
	size_t count;
};

void tracer_init(struct tracer *tracer, struct lineage_store *store, uid_t owner)
{
	tracer->store = store;
	tracer->owner = owner;
	pthread_mutex_init(&tracer->lock, NULL);
	list_init(&tracer->calls);
}

static void kept_call_free(struct kept_call *call)
{
	list_remove(&call->tie.node);
	buffer_free(&call->command);
	buffer_free(&call->facts);
	buffer_free(&call->words);
	free(call);
}

void tracer_free(struct tracer *tracer)
{
	LIST_EACH (node, &tracer->calls)
		kept_call_free(CONTAINER_OF(node, struct kept_call, tie.node));
}

static void add_redacted(struct buffer *out, const char *key, struct slice text)
{
	if (!text.len)
		return;
	AUTO(buffer_free) struct buffer redacted = buffer_with_limit(MAX_LINE);
	tokens_add_redacted(&redacted, text);
	buffer_printf(out, ",\"%s\":", key);
	text_add_json(out, buffer_slice(&redacted));
}

static struct kept_call *kept_call_new(const struct model_command *command, struct slice prompt)
{
	struct kept_call *kept = calloc(1, sizeof *kept);
	if (!kept)
		return NULL;
	kept->command.limit = kept->facts.limit = kept->words.limit = MAX_LINE;
	buffer_add(&kept->command, slice_first(command->line, MAX_COMMAND));
	kept->tie.command = buffer_slice(&kept->command);
	kept->tie.is_computed = command->is_computed;
	buffer_add(&kept->facts, SLICE("\"id\":"));
	text_add_json(&kept->facts, slice_first(command->call->id, MOST_NAME));
	buffer_add(&kept->facts, SLICE(",\"tool\":"));
	text_add_json(&kept->facts, slice_first(command->call->name, MOST_NAME));
	add_redacted(&kept->facts, "command", kept->tie.command);
	add_redacted(&kept->words, "intent", text_first_characters(command->intent, MOST_INTENT));
	add_redacted(&kept->words, "text", shell_trim(command->call->text));
	add_redacted(&kept->words, "prompt", shell_trim(prompt));
	if (!kept->command.failed && !kept->facts.failed && !kept->words.failed)
		return kept;
	kept_call_free(kept);
	return NULL;
}

/* The command stays, for a program that runs long before it connects. */
static void forget_old_words(struct tracer *tracer, uint64_t now)
{
	LIST_EACH (node, &tracer->calls) {
		struct kept_call *call = CONTAINER_OF(node, struct kept_call, tie.node);
		if (!call->is_tied && call->tie.time_us + KEEP_US < now)
			buffer_free(&call->words);
	}
}

void tracer_note_command(struct tracer *tracer, struct tie_run asker, const struct model_command *command,
			 struct slice prompt)
{
	uint64_t now = clock_us(CLOCK_REALTIME);
	struct kept_call *call = kept_call_new(command, prompt);
	if (!call)
		return;
	call->tie.time_us = now;
	call->tie.asker = asker;
	pthread_mutex_lock(&tracer->lock);
	forget_old_words(tracer, now);
	if (tracer->call_count == MOST_CALLS)
		kept_call_free(CONTAINER_OF(tracer->calls.next, struct kept_call, tie.node));
	else
		tracer->call_count++;
	list_append(&tracer->calls, &call->tie.node);
	pthread_mutex_unlock(&tracer->lock);
}

static void read_chain(struct slice pedigree, struct chain *chain)
{
	struct pedigree_step latest_first[PEDIGREE_MAX_DEPTH];
	size_t left = 0;
	while (left < PEDIGREE_MAX_DEPTH && pedigree_take_step(&pedigree, &latest_first[left]))
		left++;
	for (chain->count = 0; left--; chain->count++) {
		const struct pedigree_step *step = &latest_first[left];
		chain->steps[chain->count] = *step;
		chain->programs[chain->count] = (struct tie_program){ { step->started_us, step->pid },
								      step->arguments,
								      step->is_cut };
	}
}

static void write_program(struct buffer *out, const struct pedigree_step *step, size_t omitted, bool is_tied)
{
	AUTO(buffer_free) struct buffer redacted = buffer_with_limit(MAX_LINE);
	AUTO(buffer_free) struct buffer command = buffer_with_limit(MAX_LINE);
	tokens_add_redacted(&redacted, step->arguments);
	shell_add_line(&command, buffer_slice(&redacted));
	if (step->is_cut)
		buffer_add(&command, SLICE("..."));
	buffer_printf(out, "{\"pid\":%u,\"path\":", step->pid);
	text_add_json(out, step->path);
	buffer_add(out, SLICE(",\"command\":"));
	text_add_json(out, buffer_slice(&command));
	if (omitted)
		buffer_printf(out, ",\"omitted\":%zu", omitted);
	buffer_add_string(out, is_tied ? ",\"tied\":true}" : "}");
}

/* Of a long chain: the program that ran the call, or else the first, and then the nearest. */
static void write_programs(struct buffer *out, const struct chain *chain, const struct tie *tie)
{
	size_t excess = chain->count - size_min(chain->count, MOST_PROGRAMS), omitted = 0;
	for (size_t i = 0; i < chain->count; i++) {
		omitted += chain->steps[i].omitted;
		if (excess && i != tie->program) {
			excess--;
			omitted++;
			continue;
		}
		write_program(out, &chain->steps[i], omitted, tie->call && i == tie->program);
		buffer_add_byte(out, i + 1 < chain->count ? ',' : ']');
		omitted = 0;
	}
}

static void write_call(struct tracer *tracer, struct buffer *out, struct kept_call *call)
{
	call->is_tied = true;
	list_remove(&call->tie.node);
	list_append(&tracer->calls, &call->tie.node);
	buffer_printf(out, ",\"call\":{%.*s%.*s}", SLICE_ARGS(buffer_slice(&call->facts)),
		      SLICE_ARGS(buffer_slice(&call->words)));
}

static bool store(struct tracer *tracer, struct slice pedigree, const struct trace *trace)
{
	static const char *const matches[] = {
		[TIE_UNTRACED] = "untraced", [TIE_APPROXIMATE] = "approximate", [TIE_EXACT] = "exact"
	};
	struct chain chain;
	read_chain(pedigree, &chain);
	forget_old_words(tracer, trace->time_us);
	struct tie tie = tie_find(&tracer->calls, chain.programs, chain.count);
	AUTO(buffer_free) struct buffer line = buffer_with_limit(MAX_LINE);
	buffer_printf(&line, "{\"id\":\"%.*s\",\"v\":%d,\"uid\":%u,\"match\":\"%s\"",
		      SLICE_ARGS(audit_id_slice(&trace->id)), LINEAGE_STORE_VERSION, tracer->owner,
		      matches[tie.match]);
	if (tie.call)
		write_call(tracer, &line, CONTAINER_OF(tie.call, struct kept_call, tie));
	buffer_add(&line, SLICE(",\"programs\":["));
	write_programs(&line, &chain, &tie);
	return buffer_add(&line, SLICE("}\n")) && lineage_store_add(tracer->store, buffer_slice(&line));
}

struct trace tracer_trace(struct tracer *tracer, struct slice pedigree)
{
	struct slice rest = pedigree;
	struct pedigree_step caller;
	if (!tracer->store || !pedigree_take_step(&rest, &caller))
		return (struct trace){ 0 };
	uint64_t now = clock_us(CLOCK_REALTIME);
	pthread_mutex_lock(&tracer->lock);
	struct trace *known = &tracer->traces[caller.pid % TRACER_REMEMBERED_TRACES];
	/* It is stored anew now and then, as the store drops what is old. */
	if (!known->is_stored || known->caller.pid != caller.pid ||
	    known->caller.started_us != caller.started_us || known->time_us + KEEP_US < now) {
		*known = (struct trace){ { caller.started_us, caller.pid },
					 .id = audit_id_new(now),
					 .time_us = now };
		known->is_stored = store(tracer, pedigree, known);
	}
	struct trace trace = *known;
	pthread_mutex_unlock(&tracer->lock);
	return trace;
}
