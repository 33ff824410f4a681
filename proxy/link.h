/* A buffered connection, plain or TLS, to a client or to a server.
 *
 * Writes only gather bytes; they leave at the end of the loop's turn. No link function calls the handler, so
 * an owner may call any of them from any callback. Backpressure is the owner's job: it pauses whatever feeds
 * a congested link, and resumes it on `drained`. */
#pragma once

#include "proxy/budget.h"
#include "proxy/loop.h"
#include "proxy/stream.h"

#include <openssl/ssl.h>

struct link;

struct link_handler {
	/* Takes what it can from *in. The rest is offered again with the next bytes, or after link_replay. */
	void (*data)(struct link *link, struct slice *in);
	/* The peer has finished sending. It is repeated after each replay. */
	void (*ended)(struct link *link);
	/* Nothing more can be sent or received. The owner must close the link. */
	void (*failed)(struct link *link, const struct error *err);
	void (*drained)(struct link *link); /* optional */
	void (*secured)(struct link *link); /* only for the handler that starts TLS */
};

/* The links of one sandbox on one loop, those that are closing included. */
struct link_group {
	struct loop *loop;
	struct budget *budget;
	bool is_frozen;
	struct list links;
	size_t count;
	uint64_t bytes_sent;
	struct task *on_empty; /* deferred when the last link is gone; may be NULL */
};

enum link_ending {
	LINK_OPEN,
	LINK_FINISH, /* send what is gathered, then close */
	LINK_LINGER, /* the same, but wait for the peer's end, or a reset could destroy what it has yet to
			read */
	LINK_CUT,    /* send what is gathered, then reset: the peer must not take this for a clean end */
	LINK_DROP,   /* reset now */
};

struct link {
	const struct link_handler *handler;
	void *owner;
	SSL *ssl;
	uint64_t bytes_sent, bytes_received; /* on the wire */
	bool is_crowded; /* with requests, so a small write waits a turn for others to join it */

	struct link_group *group;
	struct list member;
	struct stream *stream;
	struct link *splice_target;
	uint64_t spliced_unanswered; /* since anything came the other way */
	struct buffer input;         /* offered and not taken */
	struct buffer staged;        /* plain text that is yet to be encrypted */
	struct buffer wire;          /* ready to send */
	struct slice incoming;       /* what OpenSSL may read during this callback */
	size_t budget_share;
	struct task flush, replay;
	struct deadline closing_deadline;
	enum link_ending ending;
	bool paused, blocked, was_congested, handshaking, input_is_wire;
	bool input_ended, output_ending, output_ended, broken;
};

/* Takes the stream, which may be NULL, and frees it even when memory runs out. */
struct link *link_new(struct link_group *group, struct stream *stream, const struct link_handler *handler,
		      void *owner);

/* Gives the link to another owner, who is then offered what is waiting. */
void link_hand_over(struct link *link, const struct link_handler *handler, void *owner);

/* Takes `ssl`, whose role is set, and starts the handshake. Bytes that were not taken are its first. */
MUST_CHECK bool link_start_tls(struct link *link, SSL *ssl);

/* Add to this buffer to send. Running out of memory fails the link. */
struct buffer *link_output(struct link *link);
void link_write(struct link *link, struct slice bytes);
bool link_is_congested(struct link *link);

/* Half-close: the peer sees the end once all that was written has gone. */
void link_end_output(struct link *link);

void link_pause(struct link *link, bool paused);
void link_replay(struct link *link);

/* From now on input may go straight to `target` in the kernel, unseen by the handler, whenever that keeps it
 * in order. Close both links together. */
void link_splice(struct link *link, struct link *target);

/* The handler hears no more, and the link frees itself. Accepts NULL. */
void link_close(struct link *link, enum link_ending ending);

/* Fails every link of the group, and drops those that are closing. */
void link_group_fail(struct link_group *group, const struct error *err);

/* While a group is frozen, nothing is read from its links and nothing is sent. */
void link_group_freeze(struct link_group *group, bool is_frozen);
