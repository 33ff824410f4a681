/* A thread that answers one connection's requests, one at a time, so that a long search or a slow proxy holds
 * up no other. These functions are for the server's thread, and do not block. */
#pragma once

#include "common/buffer.h"
#include "console/console.h"

enum { ATTENDANT_MOST = 64 };

struct attendant;

/* Dismissed attendants count until they have finished. */
bool attendant_is_available(void);

/* `on_answer(context)` is called on the attendant's thread, and never after attendant_dismiss. NULL on
 * failure. */
struct attendant *attendant_hire(const struct console_options *options, void (*on_answer)(void *),
				 void *context);

/* It frees itself once its work is done. */
void attendant_dismiss(struct attendant *attendant);

/* Takes a piece of a request. False if that is too long, or if the last answer has not been taken. */
MUST_CHECK bool attendant_hear(struct attendant *attendant, struct slice piece, bool is_last);

bool attendant_has_answer(struct attendant *attendant);

/* Only when it has one. The caller frees it. */
struct buffer attendant_take_answer(struct attendant *attendant);
