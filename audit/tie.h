/* Which tool call led to a chain of programs. This is a guess made from text, to be shown and never judged.
 */
#pragma once

#include "common/list.h"
#include "common/slice.h"

#define TIE_WINDOW_US (30 * UINT64_C(1000000))

/* One run of a program. */
struct tie_run {
	uint64_t started_us;
	uint32_t pid;
};

struct tie_call {
	struct list node;
	uint64_t time_us;
	struct tie_run asker; /* the program that the model answered */
	struct slice command; /* perhaps only its beginning */
	bool is_computed;
};

struct tie_program {
	struct tie_run run;
	struct slice arguments;
	bool is_cut;
};

enum tie_match { TIE_UNTRACED, TIE_APPROXIMATE, TIE_EXACT };

struct tie {
	enum tie_match match;
	struct tie_call *call;
	size_t program; /* the index of the one that ran it */
};

/* `calls` lists struct tie_call, and `programs` come oldest first. */
struct tie tie_find(struct list *calls, const struct tie_program *programs, size_t count);
