/* One sandbox's recent tool calls, and their ties to the programs that connect. Any worker may call it. */
#pragma once

#include "audit/lineage_store.h"
#include "audit/record.h"
#include "audit/tie.h"
#include "inspect/model_command.h"

#include <pthread.h>

enum { TRACER_REMEMBERED_TRACES = 64 };

struct trace {
	struct tie_run caller;
	bool is_stored;
	struct audit_id id; /* in the store */
	uint64_t time_us;
};

struct tracer {
	struct lineage_store *store; /* without one, nothing is traced */
	uid_t owner;
	_Atomic size_t taps;

	pthread_mutex_t lock;
	struct list calls; /* the least recently used first */
	size_t call_count;
	struct trace traces[TRACER_REMEMBERED_TRACES];
};

/* Zero it first. */
void tracer_init(struct tracer *tracer, struct lineage_store *store, uid_t owner);
void tracer_free(struct tracer *tracer);

/* A model has just asked `asker` to run this, in answer to `prompt`. */
void tracer_note_command(struct tracer *tracer, struct tie_run asker, const struct model_command *command,
			 struct slice prompt);

/* Stores the lineage of the program with this pedigree (sandbox-setup/pedigree.h), unless it has lately. */
struct trace tracer_trace(struct tracer *tracer, struct slice pedigree);
