/* What the launcher says to the two processes that it starts for a sandbox, and what they say back. */
#pragma once

#include "common/error.h"
#include "common/packet.h"

enum message_kind {
	/* To init */
	MESSAGE_MAPPED,       /* the user namespace has its ids */
	MESSAGE_GRANT,        /* a packet follows: NAME=VALUE, each ended by NUL, and one more NUL */
	MESSAGE_START,        /* run the command; `number` is whether it gets the terminal */
	MESSAGE_SIGNAL,       /* for the command, or for its group if the caller's group got it */
	MESSAGE_SIGNAL_GROUP, /* for its group */
	MESSAGE_FOREGROUND,   /* give the workload the terminal */
	MESSAGE_FREEZE,       /* stop every process; or, if `number` is 0, let them go on */
	MESSAGE_STOP,         /* end the workload */

	/* To the supervisor, with init's descriptors and the proxy's socket */
	MESSAGE_SUPERVISE,

	/* From either */

	/* Init sends two: with the empty trust stores, and then with the capture's sockets, the root and
	 * `number` notifiers. */
	MESSAGE_READY,
	MESSAGE_FAILED,

	/* From init */
	MESSAGE_NOT_RUN,         /* exec failed with errno `number` */
	MESSAGE_TERMINAL_SIGNAL, /* the terminal sent the workload this signal */
	MESSAGE_STOPPED,         /* by this signal */
	MESSAGE_ENDED,           /* with this wait status, and no other process is left */
};

#define LIAISON_MAX_START_SIZE (128 * KIB)

/* As for env and docker run. */
enum { EXIT_NOT_STARTED = 125, EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127 };

struct message {
	enum message_kind kind;
	int number;
	struct error error; /* MESSAGE_FAILED; with MESSAGE_READY, a warning if it has a cause */
};

MUST_CHECK bool liaison_open(int *ours, int *theirs, struct error *err);

/* `fds` may be NULL. A peer that is gone shows at the next receive. */
void liaison_send(int channel, enum message_kind kind, int number, const struct packet_fds *fds);
void liaison_send_ready(int channel, const struct error *warning);
void liaison_send_failure(int channel, const struct error *error);

/* False when the peer is gone. `fds` may be NULL. */
MUST_CHECK bool liaison_receive(int channel, struct message *message, struct packet_fds *fds);

/* Receives MESSAGE_READY, or else says why `peer` failed. */
MUST_CHECK bool liaison_await_ready(int channel, const char *peer, struct message *message,
				    struct packet_fds *fds, struct error *err);
