/* One request and its response, between two legs of any HTTP version.
 *
 *   exchange.c              its life, and what the legs report
 *   exchange_request.c      judging the request, and finding it a server
 *   exchange_credentials.c  placeholders on the way out, secrets on the way back
 *   exchange_response.c     the server's response, or Postern's own
 *   exchange_upgrade.c      what follows a 101
 *   exchange_review.c       suggestions from it, and its wait for a reviewer
 *   exchange_local.c        policy.local
 *   exchange_reload.c       judging it again under a new policy
 *
 * Any step may finish the exchange. It is freed only at the end of the turn, so callers may still ask. */
#pragma once

#include "credstore/use.h"
#include "inspect/denial.h"
#include "proxy/flow.h"
#include "proxy/route.h"

/* How long a request's head may take, from its first byte. */
enum { EXCHANGE_HEAD_SECONDS = 60 };

/* For a client's leg, when a request begins. It then parses into leg->head. False when out of memory. */
MUST_CHECK bool exchange_begin(struct connection *connection, struct leg *client);

/* Such a request is given up when its client stops sending, so that nobody approves it in vain. */
bool exchange_is_held(const struct leg *client);

/* The rest is for the files above. */

#define POLICY_LOCAL SLICE("policy.local")

struct upgrade;
struct model_tap;
struct exchange_hold;

struct rejudgement {
	struct ruling *ruling;
	struct http_message head;
	struct judgement judgement;
	struct arena arena;
};

struct exchange {
	struct connection *connection;
	struct flow request, response;
	struct report report;
	struct judgement judgement;
	/* What was judged, for judging it again after a reload. */
	struct watcher watcher;
	struct slice sent_target, judged_body;
	bool has_judged_whole_body;
	struct rejudgement *rejudgement;
	size_t budget_share;

	struct credential_use credentials;
	struct upgrade *upgrade;
	struct model_tap *model; /* if the request is to one */
	struct exchange_hold *hold;
	bool is_judged, is_finished, has_continued;
	bool awaits_review; /* its body is being gathered for that */
	bool is_approved;
	unsigned interim_count;

	/* Set while the request's body is being gathered; called once it is whole or past `body_limit`. */
	void (*with_body)(struct exchange *exchange);
	size_t body_limit;

	struct route route;
	struct pool_request pool_request;
	/* What the server has been sent of the body, for as long as it could be sent again. */
	struct buffer sent_body;
	bool can_resend;
	unsigned attempts;

	struct task wake, destroy;
	struct deadline deadline;
	struct arena arena;
	max_align_t first_space[6 * KIB / sizeof(max_align_t)];
};

/* For what is still to be decided: tools to list, messages to pass. */
static inline const struct judgement *exchange_judgement(const struct exchange *exchange)
{
	return exchange->rejudgement ? &exchange->rejudgement->judgement : &exchange->judgement;
}

/* Attaches a leg as the source of `flow` and the reader of the other. */
void exchange_attach(struct exchange *exchange, struct flow *flow, struct leg *leg);

/* Moves a flow, with `data` if any has come, and finishes the exchange if that completes it. */
void exchange_move(struct exchange *exchange, struct flow *flow, struct slice data);

/* Releases both legs, which shows their peers whatever is incomplete, and writes the record. */
void exchange_finish(struct exchange *exchange);

/* Gives up if the exchange makes no progress for this long. */
void exchange_set_patience(struct exchange *exchange, unsigned seconds);

void exchange_judge(struct exchange *exchange);
/* From the start, by the rules of this moment. Nothing of it may have gone. */
void exchange_judge_again(struct exchange *exchange);
void exchange_gather_body(struct exchange *exchange, size_t limit,
			  void (*with_body)(struct exchange *exchange));
void exchange_check_body(struct exchange *exchange);
MUST_CHECK bool exchange_replace_body(struct exchange *exchange, struct slice body);
void exchange_keep_for_resending(struct exchange *exchange, struct slice data);
void exchange_find_server(struct exchange *exchange);
/* Whether the request is being sent again. */
bool exchange_resend(struct exchange *exchange, enum leg_loss loss);

/* Leads to exchange_find_server, or to an answer. */
void exchange_add_credentials(struct exchange *exchange);
MUST_CHECK bool exchange_scrub_response(struct exchange *exchange, struct error *err);
MUST_CHECK bool exchange_scrub_trailers(struct exchange *exchange);

void exchange_respond(struct exchange *exchange);
/* Sends a whole response of Postern's own, and finishes. */
void exchange_reply(struct exchange *exchange, const struct http_message *head, struct slice body);
/* Tells the client what the report says, or cuts its response if that has begun. */
void exchange_answer(struct exchange *exchange, enum denial_kind kind, unsigned status);
void exchange_fail(struct exchange *exchange, enum denial_kind kind, const char *cause);

/* Settles what the server may agree to. */
void exchange_prepare_upgrade(struct exchange *exchange);
MUST_CHECK bool exchange_start_upgrade(struct exchange *exchange, struct error *err);
/* After the client's bytes have moved: tells the client if they were refused. */
void exchange_upgrade_after_move(struct exchange *exchange);
/* When a flow has broken. */
void exchange_end_upgrade(struct exchange *exchange, const struct error *err);

void exchange_reload(struct watcher *watcher);
void exchange_forget_reload(struct exchange *exchange);

/* For a request that has been judged and is not simply allowed. Returns whether it is dealt with; if not, the
 * report has its verdict. */
bool exchange_review(struct exchange *exchange);
/* Suggests a rule, if one could lift the denial in `report`. */
void exchange_suggest(struct exchange *exchange, const struct report *report);
/* Why it must wait: "rule", "ceiling" or "unlisted". NULL if it need not. */
const char *exchange_hold_cause(const struct judgement *judgement, const struct access *access);
void exchange_drop_hold(struct exchange *exchange);

void exchange_serve_locally(struct exchange *exchange);
/* Whether it now waits. exchange_answer_proposal follows a decision. */
MUST_CHECK bool exchange_await_proposal(struct exchange *exchange, const char *id);
void exchange_answer_proposal(struct exchange *exchange);
