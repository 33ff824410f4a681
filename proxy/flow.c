#include "proxy/flow.h"

#include "inspect/filter_chain.h"

#define HOLD_WITHOUT_PAUSE (64 * KIB)
#define HELD_PIECE (256 * KIB)
/* Above any body that is held to be judged or signed, and any message. */
#define BUFFER_LIMIT (128 * MIB)

void flow_init(struct flow *flow, struct loop *loop)
{
	flow->loop = loop;
	flow->held = buffer_with_limit(BUFFER_LIMIT);
	flow->hold_limit = HOLD_WITHOUT_PAUSE;
}

void flow_free(struct flow *flow)
{
	if (flow->filter)
		flow->filter->free(flow->filter);
	if (flow->held.memory)
		loop_return(flow->loop, &flow->held);
}

bool flow_add_filter(struct flow *flow, struct filter *filter)
{
	if (!filter)
		return false;
	flow->filter = flow->filter ? filter_chain_new(flow->filter, filter) : filter;
	return flow->filter;
}

static bool is_congested(const struct flow *flow)
{
	return flow->to && flow->to->ops->is_congested(flow->to);
}

static void deliver(struct flow *flow, struct slice data)
{
	if (data.len && flow->after_filter)
		flow->after_filter->see(flow->after_filter, data, false);
	if (data.len && flow->to)
		flow->to->ops->send_data(flow->to, data);
}

/* A filter may expand its input, so it runs only while the reader keeps up. */
static bool run_filter(struct flow *flow, struct slice *in, struct error *err)
{
	struct buffer out = buffer_with_limit(BUFFER_LIMIT);
	loop_borrow(flow->loop, &out);
	bool ok;
	do {
		buffer_clear(&out);
		size_t offered = in->len;
		ok = flow->filter->step(flow->filter, in, flow->has_ended, &out, err);
		if (out.failed) {
			ok = error_memory(err);
			break;
		}
		flow->filter_intake = buffer_len(&out) ? 0 : flow->filter_intake + offered - in->len;
		deliver(flow, buffer_slice(&out));
		flow->filter_has_more = in->len || buffer_len(&out);
	} while (ok && flow->filter_has_more && !is_congested(flow));
	loop_return(flow->loop, &out);
	return ok;
}

static bool pass(struct flow *flow, struct slice *in, struct error *err)
{
	struct filter *filter = flow->filter;
	if (flow->filter_has_more)
		return is_congested(flow) || run_filter(flow, in, err);
	size_t unchanged = !filter ? in->len : filter->passes && in->len ? filter->passes(filter, *in) : 0;
	deliver(flow, slice_first(*in, unchanged));
	*in = slice_after(*in, unchanged);
	return !filter || (unchanged && !in->len && !flow->has_ended) || run_filter(flow, in, err);
}

static bool hold(struct flow *flow, struct slice data, struct error *err)
{
	return !data.len || buffer_add(loop_borrow(flow->loop, &flow->held), data) || error_memory(err);
}

/* Once an eighth of a body that is wanted whole has come, the rest gets its room at once: each doubling
 * would copy it, and hold it twice meanwhile. */
static bool gather(struct flow *flow, struct slice data, struct error *err)
{
	if (!hold(flow, data, err))
		return false;
	size_t len = buffer_len(&flow->held);
	uint64_t whole = flow->head.body == HTTP_BODY_SIZED ? flow->head.length : 0;
	return whole <= len || whole > flow->hold_limit || len <= whole / 8 ||
	       buffer_reserve(&flow->held, whole - len) || error_memory(err);
}

/* At the pace of the reader, or a large body would be copied whole into its connection. A filter paces
 * itself. */
static bool pass_held(struct flow *flow, struct slice *rest, struct error *err)
{
	if (flow->filter)
		return pass(flow, rest, err);
	do {
		deliver(flow, slice_first(*rest, HELD_PIECE));
		*rest = slice_after(*rest, HELD_PIECE);
	} while (rest->len && !is_congested(flow));
	return true;
}

static bool pass_after_held(struct flow *flow, struct slice data, struct error *err)
{
	if (!buffer_len(&flow->held))
		return pass(flow, &data, err) && hold(flow, data, err);
	if (!hold(flow, data, err))
		return false;
	struct slice rest = buffer_slice(&flow->held);
	bool ok = pass_held(flow, &rest, err);
	buffer_consume(&flow->held, buffer_len(&flow->held) - rest.len);
	if (!rest.len)
		loop_return(flow->loop, &flow->held);
	return ok;
}

bool flow_move(struct flow *flow, struct slice data, struct error *err)
{
	if (flow->is_finished)
		return true;
	flow->bytes += data.len;
	if (data.len && flow->before_filter)
		flow->before_filter->see(flow->before_filter, data, false);
	if (!(flow->is_open ? pass_after_held(flow, data, err) : gather(flow, data, err)))
		return false;

	if (flow->is_open && flow->has_ended && !flow->filter_has_more && !buffer_len(&flow->held)) {
		flow->is_finished = true;
		if (flow->after_filter)
			flow->after_filter->see(flow->after_filter, SLICE_EMPTY, true);
		if (flow->to)
			flow->to->ops->send_end(flow->to, &flow->trailers);
	}
	bool pause = !flow->has_ended &&
		     (flow->is_open ? is_congested(flow) : buffer_len(&flow->held) > flow->hold_limit);
	if (pause != flow->is_paused && flow->from)
		flow->from->ops->pause(flow->from, pause);
	flow->is_paused = pause;
	return true;
}
