/* What a browser can ask. A request is {"call": NAME, ...}, and its answer {"result": ...} or {"error":
 * TEXT}.
 *
 *   watch {a feed's wish}, more                        -> news, as in console/feed.h
 *   overview                                           -> {log, sandboxes, queue, problems}
 *   show {id}, history                                 -> as in review/review.h
 *   why {id}                                           -> as in review/why.h
 *   approve {id, scope, token, seconds}, undo {id},
 *   reject {id, reason}, mute {id, reason}             -> the decision
 *   freeze {id}, resume {id}, stop {id}, events {id}   -> as in proxy/control.h */
#pragma once

#include "common/buffer.h"

#define CALLS_REQUEST_LIMIT (16 * KIB)
#define CALLS_ANSWER_LIMIT (32 * MIB)

/* Of one connection. Zeroed at first, but for what console_options has too. */
struct calls {
	const char *log, *daemon;
	struct review *review;
	struct feed *feed;
};

/* Replaces what `answer` holds. It may block. */
void calls_answer(struct calls *calls, struct slice request, struct buffer *answer);
void calls_free(struct calls *calls);
