/* One side of an exchange: a request's turn on an HTTP/1.1 connection, or an HTTP/2 stream. The client's leg
 * delivers the request and is sent the response; the server's leg does the reverse. */
#pragma once

#include "inspect/http_message.h"

struct exchange;
struct leg;

/* What the exchange asks of a leg. None of these calls back into the exchange. */
struct leg_ops {
	void (*send_head)(struct leg *leg, const struct http_message *head);
	void (*send_data)(struct leg *leg, struct slice data);
	void (*send_end)(struct leg *leg, const struct http_fields *trailers);
	/* If so, exchange_drained follows. */
	bool (*is_congested)(struct leg *leg);
	/* What was already read, or is in flight within a window, is still delivered. */
	void (*pause)(struct leg *leg, bool paused);
	/* The exchange is done with the leg, which must show its peer if a message was cut short. */
	void (*release)(struct leg *leg);
};

struct leg {
	const struct leg_ops *ops;
	struct exchange *exchange; /* NULL once released or lost; any exchange_ call may release the leg */
	/* Where the leg parses what it receives. */
	struct arena *arena;
	struct http_message *head;
	struct http_fields *trailers;
};

enum leg_loss {
	LEG_BROKEN,
	LEG_STALE,   /* a reused connection closed unanswered: the server may have seen the request */
	LEG_REFUSED, /* the server guarantees that it did nothing with it (RFC 9113 section 8.7) */
};

/* What a leg tells its exchange. */

void exchange_head(struct leg *leg);
void exchange_data(struct leg *leg, struct slice data);
void exchange_end(struct leg *leg);
void exchange_drained(struct leg *leg);

/* What came is not valid HTTP. The client's leg is then sent the answer, and must not be used again. */
void exchange_malformed(struct leg *leg, const struct error *err);

/* The peer is gone. The leg is detached, and gets no `release`. */
void exchange_lost(struct leg *leg, enum leg_loss loss, const char *cause);
