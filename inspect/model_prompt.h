/* Finds what the user last wrote in a request to a model. It reads the JSON as it streams past and holds only
 * that text, so a request of any size costs the same memory. Malformed JSON gives some text or none. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"

/* The request, its messages, a message, its content, a part. */
enum { MODEL_PROMPT_DEPTH = 5 };

/* Zeroed at first. It can read one request after another: one that has no prompt keeps the last. */
struct model_prompt {
	size_t depth;
	uint8_t keys[MODEL_PROMPT_DEPTH + 1]; /* of the member that each depth is in */
	bool is_array[MODEL_PROMPT_DEPTH + 1];
	bool awaits_key, in_string, keeps_string, follows_backslash, is_users;
	struct buffer string, candidate, found; /* still escaped */
};

/* `bytes` may be split anywhere. */
void model_prompt_read(struct model_prompt *prompt, struct slice bytes);

/* Its first MODEL_TEXT_CHARACTERS, in the arena. Empty if there is none. */
struct slice model_prompt_text(const struct model_prompt *prompt, struct arena *arena);

void model_prompt_free(struct model_prompt *prompt);
