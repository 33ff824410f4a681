#include "proxy/http1_side.h"

void http1_side_send_data(struct leg *leg, struct slice data)
{
	struct http1_side *side = http1_side_of(leg);
	if (side->sends_chunks)
		http1_write_chunk(link_output(side->link), data);
	else
		link_write(side->link, data);
}

void http1_side_send_end(struct leg *leg, const struct http_fields *trailers)
{
	struct http1_side *side = http1_side_of(leg);
	side->has_sent_all = true;
	if (side->sends_chunks)
		http1_write_last_chunk(link_output(side->link), trailers);
	else if (side->is_upgraded)
		link_end_output(side->link);
}

bool http1_side_is_congested(struct leg *leg)
{
	return link_is_congested(http1_side_of(leg)->link);
}

void http1_side_pause(struct leg *leg, bool paused)
{
	link_pause(http1_side_of(leg)->link, paused);
}

void http1_side_drained(struct link *link)
{
	struct http1_side *side = link->owner;
	if (side->leg.exchange)
		exchange_drained(&side->leg);
	else
		link_replay(link);
}

void http1_side_upgrade(struct http1_side *side)
{
	side->receiving = HTTP1_UPGRADED;
	side->is_upgraded = true;
	side->sends_chunks = side->has_sent_all = false;
	link_replay(side->link);
}

static void finish_receiving(struct http1_side *side)
{
	side->receiving = HTTP1_RECEIVED;
	exchange_end(&side->leg);
}

void http1_side_receive(struct http1_side *side, struct slice *in)
{
	struct leg *leg = &side->leg;
	struct slice data;
	if (leg->exchange && side->receiving == HTTP1_UPGRADED && slice_take(in, in->len, &data) && data.len)
		exchange_data(leg, data);

	while (leg->exchange && side->receiving == HTTP1_IN_BODY) {
		struct error err;
		switch (http1_read_body(&side->reader, in, &data, leg->arena, leg->trailers, &err)) {
		case HTTP1_DATA:
			exchange_data(leg, data);
			break;
		case HTTP1_DONE:
			finish_receiving(side);
			break;
		case HTTP1_REJECT:
			side->receiving = HTTP1_BROKEN;
			exchange_malformed(leg, &err);
			break;
		case HTTP1_NEED_MORE:
			return;
		}
	}
}

bool http1_side_receive_end(struct http1_side *side)
{
	bool completes = side->receiving == HTTP1_UPGRADED ||
			 (side->receiving == HTTP1_IN_BODY && side->reader.framing == HTTP1_UNTIL_CLOSE);
	if (completes)
		finish_receiving(side);
	return completes || side->receiving == HTTP1_RECEIVED;
}

void http1_side_close(struct http1_side *side, enum link_ending ending)
{
	if (!side->link)
		return;
	loop_defer(side->link->group->loop, &side->destroy);
	link_close(MOVE(side->link), ending);
}
