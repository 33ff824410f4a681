#include "policy/decision.h"

#include <stdarg.h>
#include <stdio.h>

const char *policy_verdict_name(enum policy_verdict verdict)
{
	return verdict == POLICY_ALLOW ? "allow" : verdict == POLICY_AUDIT ? "audit" : "deny";
}

void decision_allow(struct policy_decision *decision, struct slice reason)
{
	decision->verdict = POLICY_ALLOW;
	decision->code = "allowed";
	decision->reason = reason;
}

void decision_deny(struct policy_decision *decision, struct arena *arena, const char *code,
		   const char *format, ...)
{
	char text[2 * KIB];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	decision->verdict = POLICY_DENY;
	decision->code = code;
	if (!arena_copy(arena, slice_of_string(text), &decision->reason))
		decision->reason = slice_of_string(code);
}

void decision_out_of_memory(struct policy_decision *decision)
{
	decision->verdict = POLICY_DENY;
	decision->code = "out_of_memory";
	decision->reason = SLICE("there was too little memory to judge this");
}

void decision_unreadable(struct policy_decision *decision, struct arena *arena, const char *code,
			 const struct error *err)
{
	if (err->kind == ERROR_MEMORY)
		decision_out_of_memory(decision);
	else
		decision_deny(decision, arena, code, "%s", err->cause);
}

void decision_credit(struct policy_decision *decision, const struct policy_endpoint *endpoint,
		     const struct policy_rule *rule)
{
	if (!endpoint)
		return;
	decision->entry = endpoint->entry->name;
	decision->origin = rule ? rule->node : endpoint->node;
}
