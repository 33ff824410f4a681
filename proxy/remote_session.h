/* A worker's end of one remote channel. Its first stream becomes a control connection like a launcher's, and
 * the others are what a supervisor would hand over. The client is hostile, even with a valid certificate. */
#pragma once

#include "proxy/bridge.h"
#include "proxy/tenant.h"

struct remote_session {
	/* The control loop sets these, and takes the tasks. */
	struct inlet inlet;
	struct loop *control_loop;
	struct limits limits;
	struct task greeted; /* `chain` and `control_socket` are now the control loop's */
	struct task ended;   /* nothing more is posted, and `mux.failure` can be read */
	int socket;
	SSL *ssl;

	STACK_OF(X509) * chain;
	int control_socket;

	struct mux mux;
	struct bridge bridge;
	struct tenancy *tenancy; /* while its sandbox is open */
	struct list callers;     /* streams whose packet is yet to be taken */
	bool has_control_stream;
	struct task start, cut, send_away;
};

/* These are for the control loop. Free the session by a task on its worker, once it has ended. */
void remote_session_start(struct remote_session *session);
void remote_session_cut(struct remote_session *session);
void remote_session_send_away(struct remote_session *session);
