/* An HTTP/1.1 connection to a server: one request at a time, then back to the pool. */
#include "proxy/http1_legs.h"
#include "proxy/http1_side.h"
#include "proxy/pool.h"

struct http1_upstream {
	struct http1_side side;
	struct upstream upstream;
	bool is_reused, has_answered, asked_head, asked_upgrade, closes;
	bool is_delivering; /* so whether stray bytes follow the response is not known yet */
};

static struct http1_upstream *self_of(struct http1_side *side)
{
	return CONTAINER_OF(side, struct http1_upstream, side);
}

static void close_connection(struct http1_upstream *self, enum link_ending ending)
{
	pool_forget(&self->upstream);
	http1_side_close(&self->side, ending);
}

static void lose(struct http1_upstream *self, const char *cause)
{
	close_connection(self, LINK_DROP);
	if (self->side.leg.exchange)
		exchange_lost(&self->side.leg,
			      self->is_reused && !self->has_answered ? LEG_STALE : LEG_BROKEN, cause);
}

static void write_for_gateway(struct buffer *out, const struct gateway *gateway, struct http_message request,
			      struct arena *arena)
{
	request.target = slice_of_string(arena_printf(arena, "http://%.*s%.*s", SLICE_ARGS(request.authority),
						      SLICE_ARGS(request.target)));
	if (request.target.len && gateway_authorize(gateway, &request, arena))
		http1_write_request(out, &request);
	else
		out->failed = true;
}

static void send_head(struct leg *leg, const struct http_message *request)
{
	struct http1_upstream *self = self_of(http1_side_of(leg));
	self->asked_head = slice_equal(request->method, SLICE("HEAD"));
	self->asked_upgrade = http_message_upgrades(request);
	self->side.sends_chunks = request->body == HTTP_BODY_UNSIZED;
	self->side.has_sent_all = false;
	self->closes = http1_request_is_last(request);
	if (self->upstream.gateway)
		write_for_gateway(link_output(self->side.link), self->upstream.gateway, *request, leg->arena);
	else
		http1_write_request(link_output(self->side.link), request);
}

static void release(struct leg *leg)
{
	struct http1_side *side = http1_side_of(leg);
	struct http1_upstream *self = self_of(side);
	if (side->is_upgraded) {
		close_connection(self, side->has_sent_all ? LINK_LINGER : LINK_CUT);
	} else if (side->receiving != HTTP1_RECEIVED || !side->has_sent_all) {
		close_connection(self, LINK_DROP);
	} else if (self->closes || side->link->input_ended) {
		close_connection(self, LINK_FINISH);
	} else {
		self->is_reused = true;
		link_pause(side->link, false);
		if (!self->is_delivering)
			pool_update(&self->upstream, true, true);
	}
}

/* Returns whether to look for another head. */
static bool receive_head(struct http1_upstream *self, struct slice *in)
{
	struct http1_side *side = &self->side;
	struct leg *leg = &side->leg;
	struct error err;
	struct slice head;
	enum http1_step step = http1_find_head(&side->reader, in, HTTP_MAX_RESPONSE_HEAD, &head, &err);
	if (step == HTTP1_NEED_MORE)
		return false;
	*leg->head = (struct http_message){ 0 };
	if (step == HTTP1_REJECT ||
	    !http1_parse_response(&side->reader, head, self->asked_head, leg->arena, leg->head, &err)) {
		exchange_malformed(leg, &err);
		return false;
	}
	unsigned status = leg->head->status;
	if (status == 407 && self->upstream.gateway) {
		lose(self, "the upstream proxy wants other credentials (407)");
		return false;
	}
	self->closes |= leg->head->closes;
	if (status == 101 && self->asked_upgrade)
		http1_side_upgrade(side);
	else if (status >= 200)
		side->receiving = HTTP1_IN_BODY;
	exchange_head(leg);
	return true;
}

static void on_data(struct link *link, struct slice *in)
{
	struct http1_side *side = link->owner;
	struct http1_upstream *self = self_of(side);
	self->has_answered = self->is_delivering = true;
	while (side->leg.exchange && side->receiving == HTTP1_AT_HEAD && receive_head(self, in))
		continue;
	http1_side_receive(side, in);
	self->is_delivering = false;

	/* Bytes that answer no request must never be taken for the next one's response. */
	if (side->link && in->len && (!side->leg.exchange || side->receiving == HTTP1_RECEIVED))
		lose(self, "the server sent more than its response");
	else if (side->link && !side->leg.exchange)
		pool_update(&self->upstream, true, true);
}

static void on_ended(struct link *link)
{
	struct http1_side *side = link->owner;
	if (side->leg.exchange && http1_side_receive_end(side) && side->is_upgraded)
		return;
	lose(self_of(side), "the server closed the connection");
}

static void on_failed(struct link *link, const struct error *err)
{
	lose(self_of(link->owner), err->cause);
}

static struct leg *open_leg(struct upstream *upstream)
{
	struct http1_upstream *self = CONTAINER_OF(upstream, struct http1_upstream, upstream);
	pool_update(upstream, false, false);
	self->side.receiving = HTTP1_AT_HEAD;
	self->has_answered = false;
	return &self->side.leg;
}

static void close_idle(struct upstream *upstream)
{
	close_connection(CONTAINER_OF(upstream, struct http1_upstream, upstream), LINK_FINISH);
}

static void destroy(struct task *task)
{
	free(CONTAINER_OF(task, struct http1_upstream, side.destroy));
}

struct upstream *http1_upstream_new(struct link *link)
{
	static const struct leg_ops ops = { send_head,           http1_side_send_data,
					    http1_side_send_end, http1_side_is_congested,
					    http1_side_pause,    release };
	static const struct link_handler handler = { on_data, on_ended, on_failed, http1_side_drained, NULL };
	struct http1_upstream *self = malloc(sizeof *self);
	if (!self)
		return NULL;
	*self = (struct http1_upstream){
		.side = { .leg.ops = &ops, .link = link, .destroy.run = destroy },
		.upstream = { .open = open_leg, .close = close_idle },
	};
	link_hand_over(link, &handler, &self->side);
	return &self->upstream;
}
