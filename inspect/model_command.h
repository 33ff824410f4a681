/* The commands that a tool call asks for. Agents name their shell tools freely, so this goes by the
 * arguments. */
#pragma once

#include "inspect/model_reply.h"

/* Borrowed for the visit. */
struct model_command {
	const struct model_call *call;
	struct slice line;   /* for a shell */
	struct slice intent; /* as the call states it; may be empty */
	bool is_computed;    /* `line` is code that works the command out */
};

typedef void model_command_visitor(void *context, const struct model_command *command);

void model_command_find(const struct model_call *call, model_command_visitor *visit, void *context);
