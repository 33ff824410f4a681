/* An HTTP/1.1 connection from the sandbox. Pipelined requests wait in the link until their turn. */
#include "proxy/exchange.h"
#include "proxy/http1_legs.h"
#include "proxy/http1_side.h"

/* The unwanted rest of a body up to this size is read and dropped, which saves the connection. */
#define SKIPPED_BODY (256 * KIB)

enum {
	/* A client that has closed its side may still be reading, or may be gone. */
	HALF_CLOSED_SECONDS = 10,
};

struct http1_client {
	struct http1_side side;
	struct connection *connection;
	struct deadline deadline;
	uint64_t bytes_sent_at_deadline;
	uint64_t bytes_to_skip;
	bool has_responded, has_continued, is_for_one_request, closes;
};

static struct http1_client *self_of(struct http1_side *side)
{
	return CONTAINER_OF(side, struct http1_client, side);
}

static void lose(struct http1_client *self, const char *cause)
{
	http1_side_close(&self->side, LINK_CUT);
	if (self->side.leg.exchange)
		exchange_lost(&self->side.leg, LEG_BROKEN, cause);
}

/* Whether the next request can be found, should the rest of this one's body go unread. */
static bool can_skip_body(const struct http1_client *self)
{
	const struct http1_side *side = &self->side;
	if (side->receiving != HTTP1_IN_BODY)
		return side->receiving == HTTP1_RECEIVED;
	bool may_never_come = side->leg.head->expects_continue && !self->has_continued;
	return side->reader.framing == HTTP1_COUNTED &&
	       side->reader.remaining <= (may_never_come ? 0 : SKIPPED_BODY);
}

static void send_head(struct leg *leg, const struct http_message *response)
{
	struct http1_side *side = http1_side_of(leg);
	struct http1_client *self = self_of(side);
	bool is_old = side->reader.is_http_1_0, is_unsized = response->body == HTTP_BODY_UNSIZED;
	if (response->status == 100) {
		self->has_continued = true;
		if (!is_old)
			link_write(side->link, SLICE("HTTP/1.1 100 Continue\r\n\r\n"));
		return;
	}
	self->has_responded = true;
	if (response->status == 101) {
		http1_write_response(link_output(side->link), response, false, false);
		http1_side_upgrade(side);
		return;
	}
	self->closes = leg->head->closes || self->is_for_one_request ||
		       self->connection->tenancy->is_draining || !can_skip_body(self) ||
		       (is_old && is_unsized);
	side->sends_chunks = is_unsized && !is_old;
	http1_write_response(link_output(side->link), response, is_old, self->closes);
}

static void release(struct leg *leg)
{
	struct http1_side *side = http1_side_of(leg);
	struct http1_client *self = self_of(side);
	bool is_between_requests = side->receiving == HTTP1_RECEIVED && !side->is_upgraded;
	if (!side->has_sent_all) {
		http1_side_close(side, LINK_CUT);
	} else if (side->is_upgraded || self->closes || side->receiving == HTTP1_BROKEN) {
		http1_side_close(side, is_between_requests && leg->head->closes ? LINK_FINISH : LINK_LINGER);
	} else {
		self->bytes_to_skip = is_between_requests ? 0 : side->reader.remaining;
		self->has_responded = self->has_continued = side->has_sent_all = false;
		side->receiving = HTTP1_AT_HEAD;
		link_pause(side->link, false);
		link_replay(side->link);
	}
}

static void begin_request(struct http1_client *self, struct slice head, const struct error *refusal)
{
	struct http1_side *side = &self->side;
	struct leg *leg = &side->leg;
	struct error err;
	deadline_clear(&self->deadline);
	side->receiving = HTTP1_BROKEN;
	if (!exchange_begin(self->connection, leg)) {
		http1_side_close(side, LINK_CUT);
	} else if (refusal || !http1_parse_request(&side->reader, head, leg->arena, leg->head, &err)) {
		exchange_malformed(leg, refusal ? refusal : &err);
	} else {
		side->receiving = HTTP1_IN_BODY;
		/* Such a client takes this for a proxy, and would send requests for other hosts on it. */
		self->is_for_one_request = !self->connection->is_tls &&
					   !slice_starts_with(leg->head->target, SLICE("/")) &&
					   self->connection->call->program.identity == PROGRAM_ANONYMOUS;
		exchange_head(leg);
	}
}

/* Returns whether a request began. */
static bool receive_head(struct http1_client *self, struct slice *in)
{
	size_t skipped = size_min(in->len, self->bytes_to_skip);
	self->bytes_to_skip -= skipped;
	*in = slice_after(*in, skipped);
	/* A client that pipelines without reading must not pile up responses. */
	if (!in->len || link_is_congested(self->side.link))
		return false;

	struct error err;
	struct slice head = SLICE_EMPTY;
	enum http1_step step = http1_find_head(&self->side.reader, in, HTTP_MAX_REQUEST_HEAD, &head, &err);
	if (step != HTTP1_NEED_MORE)
		begin_request(self, head, step == HTTP1_REJECT ? &err : NULL);
	else if (in->len && !list_is_linked(&self->deadline.node))
		deadline_set(self->side.link->group->loop, &self->deadline, EXCHANGE_HEAD_SECONDS);
	return step != HTTP1_NEED_MORE;
}

static void on_data(struct link *link, struct slice *in)
{
	struct http1_side *side = link->owner;
	do
		http1_side_receive(side, in);
	while (side->link && side->receiving == HTTP1_AT_HEAD && receive_head(self_of(side), in));
}

static void watch_half_closed(struct http1_client *self)
{
	self->bytes_sent_at_deadline = self->side.link->bytes_sent;
	deadline_set(self->side.link->group->loop, &self->deadline, HALF_CLOSED_SECONDS);
}

static void on_ended(struct link *link)
{
	struct http1_side *side = link->owner;
	struct http1_client *self = self_of(side);
	if (!side->leg.exchange) {
		if (!link_is_congested(link))
			http1_side_close(side, LINK_FINISH);
		return;
	}
	/* Closing is how a client cancels a stream, and TLS clients do not half-close in mid-response. */
	bool has_left = link->ssl && self->has_responded && !side->is_upgraded &&
			!list_is_linked(&self->deadline.node);
	if (has_left || exchange_is_held(&side->leg) || !http1_side_receive_end(side))
		lose(self, "the client closed the connection");
	else if (side->link)
		watch_half_closed(self);
}

static void on_failed(struct link *link, const struct error *err)
{
	lose(self_of(link->owner), err->cause);
}

static void on_deadline(struct deadline *deadline)
{
	struct http1_client *self = CONTAINER_OF(deadline, struct http1_client, deadline);
	struct link *link = self->side.link;
	struct error err;
	if (!link)
		return;
	if (!link->input_ended) {
		error_invalid(&err, "the request's head took over %d seconds to arrive",
			      EXCHANGE_HEAD_SECONDS);
		begin_request(self, SLICE_EMPTY, &err);
	} else if (link->blocked || link->bytes_sent != self->bytes_sent_at_deadline) {
		watch_half_closed(self);
	} else {
		lose(self, "the client closed the connection");
	}
}

static void destroy(struct task *task)
{
	struct http1_client *self = CONTAINER_OF(task, struct http1_client, side.destroy);
	deadline_clear(&self->deadline);
	connection_release(self->connection);
	free(self);
}

void http1_serve(struct connection *connection, struct link *link)
{
	static const struct leg_ops ops = { send_head,           http1_side_send_data,
					    http1_side_send_end, http1_side_is_congested,
					    http1_side_pause,    release };
	static const struct link_handler handler = { on_data, on_ended, on_failed, http1_side_drained, NULL };
	struct http1_client *self = malloc(sizeof *self);
	if (!self) {
		report_out_of_memory(connection);
		link_close(link, LINK_DROP);
		return;
	}
	*self = (struct http1_client){
		.side = { .leg.ops = &ops, .link = link, .destroy.run = destroy },
		.connection = connection_hold(connection),
		.deadline.expire = on_deadline,
	};
	link_hand_over(link, &handler, &self->side);
}
