/* Credentials in one allowed HTTP exchange: placeholders become secrets on the way out, and secrets become
 * placeholders on the way back. A use stays at one address and on one thread. */
#pragma once

#include "common/list.h"
#include "common/program.h"
#include "credstore/keyring.h"
#include "inspect/filter.h"
#include "inspect/http_message.h"

struct policy_credentials;
struct keyring_values;

enum { CREDENTIAL_MAX_NAMES = 8 };

enum credential_step {
	CREDENTIAL_REFUSE,    /* see `refusal` */
	CREDENTIAL_READY,     /* the request is rewritten: send it */
	CREDENTIAL_NEED_BODY, /* read the whole body, refusing one over `body_limit`; set `body`; call again
			       */
	CREDENTIAL_WAIT,      /* call again after `wake` */
};

struct credential_refusal {
	unsigned status;
	const char *code;
	const char *reason; /* in the arena; it may hold the workload's bytes, never a secret */
	bool is_finding;    /* it looks like misuse, not like a fault */
};

/* Zero it, then fill in the first group. Everything it points to outlives it. */
struct credential_use {
	struct keyring *keyring;
	struct arena *arena;
	struct http_message *request; /* its target is the one to send, and afterwards may hold a secret */
	struct slice host;            /* in lower case, without a final dot */
	uint16_t port;
	bool is_verified_tls;
	struct slice path;          /* canonical */
	struct slice judged_target; /* replaces the target where a binding reads the path */
	const struct program *program;
	const struct policy_credentials *settings; /* of the chosen endpoint */
	/* Called once for each CREDENTIAL_WAIT, on any thread, under the keyring's lock: only schedule. */
	void (*wake)(struct credential_use *use);

	/* The whole request body, if the caller has it. After CREDENTIAL_READY it is the body to send. */
	struct slice body;
	bool has_body;

	/* Results */
	bool watches_response; /* if false, skip the calls for responses and server messages */
	size_t body_limit;
	struct credential_refusal refusal;
	const char *names[CREDENTIAL_MAX_NAMES]; /* of the credentials concerned, valid like the keyring */
	size_t name_count;
	struct filter *request_filter; /* if set, the body goes through it and keeps its length; MOVE it */

	/* Private */
	struct keyring_values *values;
	struct list waiting;
	uint64_t providers_here, providers_fitting; /* sets: bound to the host, and to the path too */
	uint64_t providers_awaited, providers_used;
	bool meets_grant;                            /* a granted provider is bound to the host */
	const struct keyring_provider *token_issuer; /* this is its token endpoint */
	const struct keyring_entry *refresh_token;   /* the declared credential that is traded in there */
	bool logs_in_stranger; /* what it proves there is not this sandbox's credential */
	bool may_be_waiting;
};

/* The request is changed only by CREDENTIAL_READY. */
MUST_CHECK enum credential_step credential_use_request(struct credential_use *use);

/* Scrubs a response's head, interim ones too, and corrects its length and encoding. If *filter is set, the
 * body goes through it; the caller frees it before the use ends. False: answer 502 instead. */
MUST_CHECK bool credential_use_response(struct credential_use *use, struct http_message *response,
					struct filter **filter, struct error *err);
MUST_CHECK bool credential_use_trailers(struct credential_use *use, struct http_fields *trailers);

/* Whether the request carried a credential whose grant has been withdrawn since. */
bool credential_use_is_withdrawn(const struct credential_use *use);

/* Whether credential_use_client_message has anything to do on this WebSocket. */
bool credential_use_rewrites_messages(const struct credential_use *use);

/* Adds a client's whole text message to *out with its placeholders filled in. False: close with 1008, and
 * see `refusal`. */
MUST_CHECK bool credential_use_client_message(struct credential_use *use, struct slice text,
					      struct buffer *out);

/* Adds a server's whole message to *out, scrubbed and as long as before. Failure shows in the buffer. */
void credential_use_server_message(struct credential_use *use, struct slice message, struct buffer *out);

/* Also cancels a wait: `wake` is not called once this returns. Does nothing to a zeroed use. */
void credential_use_end(struct credential_use *use);
