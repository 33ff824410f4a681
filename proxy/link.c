#include "proxy/link.h"

#include "proxy/link_tls.h"

#include <errno.h>
#include <fcntl.h>

/* Reading stops while this much is waiting to be taken. It is more than any head. */
#define INPUT_HIGH_WATER (128 * KIB)
#define OUTPUT_HIGH_WATER (512 * KIB)
/* Only a whole judged body or message comes near it, since producers pause at the high water. */
#define BUFFER_LIMIT (256 * MIB)
/* A write this large fills records by itself, so staging it would only copy it. */
#define UNSTAGED_WRITE (8 * KIB)
/* With this much gathered, waiting for more would save little. */
#define WORTH_SENDING (64 * KIB)
#define LONG_RUN MIB

enum { STALLED_CLOSE_SECONDS = 300, LINGER_SECONDS = 5 };

static struct loop *loop_of(const struct link *link)
{
	return link->group->loop;
}

/* A reset tells the peer that the output is incomplete. After its end, one would only destroy what the kernel
 * has yet to send. */
static bool is_cut_short(const struct link *link)
{
	return !link->output_ended && (link->ending >= LINK_CUT || link->wire.failed ||
				       buffer_len(&link->wire) || buffer_len(&link->staged));
}

static void destroy(struct link *link)
{
	struct link_group *group = link->group;
	task_cancel(&link->flush);
	task_cancel(&link->replay);
	deadline_clear(&link->closing_deadline);
	link->stream->ops->free(link->stream, is_cut_short(link));
	SSL_free(link->ssl);
	loop_return(group->loop, &link->input);
	loop_return(group->loop, &link->staged);
	loop_return(group->loop, &link->wire);
	budget_update(group->budget, &link->budget_share, 0);
	list_remove(&link->member);
	free(link);
	if (!--group->count && group->on_empty)
		loop_defer(group->loop, group->on_empty);
}

static void fail(struct link *link, const struct error *err)
{
	if (link->broken)
		return;
	link->broken = true;
	link->stream->ops->watch(link->stream, 0);
	if (link->ending)
		loop_defer(loop_of(link), &link->flush);
	else
		link->handler->failed(link, err);
}

static void fail_with_errno(struct link *link)
{
	struct error err;
	error_errno(&err, "the connection broke");
	fail(link, &err);
}

static void fail_for_memory(struct link *link)
{
	struct error err;
	error_memory(&err);
	fail(link, &err);
}

static void update_watch(struct link *link)
{
	if (link->broken)
		return;
	bool has_room = !link->paused && buffer_len(&link->input) < INPUT_HIGH_WATER;
	bool reads = !link->input_ended && (link->ending ? link->ending == LINK_LINGER : has_room);
	short wanted = (reads ? EV_READ : 0) | (link->blocked ? EV_WRITE : 0);
	if (!link->stream->ops->watch(link->stream, link->group->is_frozen ? 0 : wanted)) {
		link->wire.failed = true;
		loop_defer(loop_of(link), &link->flush);
	}
}

static void check_budget(struct link *link)
{
	struct error err;
	struct budget *budget = link->group->budget;
	/* A link that is slow to close no longer counts as a connection, so only this bounds their number. */
	bool is_slow_to_close = link->ending == LINK_LINGER || (link->ending && link->blocked);
	size_t held =
		buffer_len(&link->input) + buffer_len(&link->wire) + (is_slow_to_close ? BUDGET_GRANULE : 0);
	if (!budget_update(budget, &link->budget_share, held) && !budget_error(budget, &err))
		fail(link, &err);
}

static bool is_listening(const struct link *link)
{
	return !link->ending && !link->broken;
}

/* Offers the handler what was left over, followed by `fresh`. */
static void offer(struct link *link, struct slice fresh)
{
	struct buffer *input = &link->input;
	if (!buffer_len(input)) {
		if (fresh.len)
			link->handler->data(link, &fresh);
		if (fresh.len && !link->ending)
			buffer_add(loop_borrow(loop_of(link), input), fresh);
	} else if (buffer_add(input, fresh)) {
		struct slice all = buffer_slice(input);
		link->handler->data(link, &all);
		buffer_consume(input, buffer_len(input) - all.len);
	}
	if (input->failed)
		fail_for_memory(link);
	else if (input->memory && !buffer_len(input))
		loop_return(loop_of(link), input);
}

static void take_in_tls(struct link *link, struct slice bytes)
{
	struct error err;
	struct slice plain = SLICE_EMPTY;
	link->incoming = bytes;
	bool ok = true;
	if (link->handshaking) {
		ok = link_tls_shake(link, &err);
		if (!link->handshaking)
			link->handler->secured(link);
	}
	if (ok && !link->handshaking && is_listening(link)) {
		ok = link->input_ended ? link_tls_check_end(link, &err)
				       : link_tls_decrypt(link, &plain, &err);
		offer(link, plain);
	}
	link->incoming = SLICE_EMPTY;
	if (!ok && link->wire.failed)
		fail_for_memory(link);
	else if (!ok)
		fail(link, &err);
}

static void take_in(struct link *link, struct slice bytes)
{
	if (link->ssl)
		take_in_tls(link, bytes);
	else
		offer(link, bytes);
	/* A new owner is yet to see what is waiting, and hears of the end after that. */
	if (link->input_ended && is_listening(link) && !list_is_linked(&link->replay.node))
		link->handler->ended(link);
	check_budget(link);
	update_watch(link);
}

static void on_replay(struct task *task)
{
	struct link *link = CONTAINER_OF(task, struct link, replay);
	if (!is_listening(link))
		return;
	size_t len = 0;
	if (link->input_is_wire) {
		len = size_min(buffer_len(&link->input), LOOP_READ_SIZE);
		memcpy(loop_of(link)->wire, buffer_slice(&link->input).at, len);
		loop_return(loop_of(link), &link->input);
		link->input_is_wire = false;
	}
	take_in(link, slice_of(loop_of(link)->wire, len));
}

static bool can_splice(const struct link *link)
{
	const struct link *target = link->splice_target;
	return target && !link->ending && !buffer_len(&link->input) && !buffer_len(&target->wire) &&
	       is_listening(target);
}

/* In a long one-way run more is on its way, and after a pause one splice takes several segments. */
static void pace_splicing(struct link *link, size_t len)
{
	link->splice_target->spliced_unanswered = 0;
	link->spliced_unanswered += len;
	if (link->spliced_unanswered >= LONG_RUN && len >= UNSTAGED_WRITE && len < LOOP_READ_SIZE / 2)
		loop_postpone(loop_of(link), &link->flush);
}

/* Like `receive`, but the bytes that the target's socket accepts at once never leave the kernel. Sets *passed
 * to their number; the rest are in the loop's scratch space. */
static ssize_t receive_by_splice(struct link *link, size_t *passed)
{
	struct loop *loop = loop_of(link);
	struct link *target = link->splice_target;
	ssize_t len = splice(link->stream->fd, NULL, loop->pipe[1], NULL, LOOP_READ_SIZE, SPLICE_F_NONBLOCK);
	if (len <= 0)
		return len;
	ssize_t sent = splice(loop->pipe[0], NULL, target->stream->fd, NULL, (size_t)len, SPLICE_F_NONBLOCK);
	*passed = sent > 0 ? (size_t)sent : 0;
	pace_splicing(link, (size_t)len);
	target->bytes_sent += *passed;
	target->group->bytes_sent += *passed;
	size_t rest = (size_t)len - *passed;
	/* Bytes left in the shared pipe would reach another connection. */
	if (rest && read(loop->pipe[0], loop->wire, rest) != (ssize_t)rest)
		abort();
	return len;
}

static void take_received(struct link *link, size_t len, size_t passed)
{
	link->bytes_received += len;
	link->input_ended = len == 0;
	if (link->ending)
		loop_defer(loop_of(link), &link->flush);
	else
		take_in(link, slice_of(loop_of(link)->wire, len - passed));
}

static void on_readable(struct link *link)
{
	if (link->input_is_wire)
		return;
	uint8_t *space = loop_of(link)->wire;
	size_t passed = 0;
	ssize_t len = can_splice(link) ? receive_by_splice(link, &passed)
				       : link->stream->ops->receive(link->stream, space, LOOP_READ_SIZE);
	if (len < 0) {
		if (errno != EAGAIN && errno != EINTR)
			fail_with_errno(link);
		return;
	}
	take_received(link, (size_t)len, passed);
}

static void on_ready(void *owner, short event)
{
	struct link *link = owner;
	if (event & EV_READ) {
		on_readable(link);
	} else {
		link->blocked = false;
		loop_defer(loop_of(link), &link->flush);
	}
}

static void encrypt_staged(struct link *link)
{
	if (!link->staged.memory && !link->staged.failed)
		return;
	if (link->staged.failed)
		link->wire.failed = true;
	else
		link_tls_encrypt(link, buffer_slice(&link->staged));
	loop_return(loop_of(link), &link->staged);
}

/* False with errno when the stream has failed. */
static bool send_wire(struct link *link)
{
	if (!buffer_len(&link->wire) || link->blocked || link->group->is_frozen)
		return true;
	ssize_t sent = link->stream->ops->send(link->stream, buffer_slice(&link->wire));
	if (sent < 0 && errno != EAGAIN && errno != EINTR)
		return false;
	if (sent > 0) {
		buffer_consume(&link->wire, (size_t)sent);
		link->bytes_sent += (size_t)sent;
		link->group->bytes_sent += (size_t)sent;
	}
	link->blocked = buffer_len(&link->wire) > 0;
	if (!link->blocked)
		loop_return(loop_of(link), &link->wire);
	return true;
}

/* A server may answer and close without reading the request. Its answer is still worth having. The failed
 * send has used up the socket's error, so reading would take a reset for an end: only EPIPE says that there
 * was one. */
static void salvage_input(struct link *link, bool has_ended)
{
	uint8_t *space = loop_of(link)->wire;
	while (is_listening(link) && !link->input_ended && !link->input_is_wire) {
		ssize_t len = link->stream->ops->receive(link->stream, space, LOOP_READ_SIZE);
		if (len < 0 || (!len && !has_ended))
			return;
		take_received(link, (size_t)len, 0);
	}
}

static void send_output(struct link *link)
{
	if (link->ssl && !link->handshaking) {
		encrypt_staged(link);
		if (link->output_ending)
			link_tls_end_output(link);
	}
	task_cancel(&link->flush);
	if (link->wire.failed) {
		fail_for_memory(link);
	} else if (!send_wire(link)) {
		int number = errno;
		salvage_input(link, number == EPIPE);
		errno = number;
		fail_with_errno(link);
	}
}

static void on_flush(struct task *task)
{
	struct link *link = CONTAINER_OF(task, struct link, flush);
	if (!link->broken && link->ending != LINK_DROP)
		send_output(link);
	else if (link->handshaking && !link->wire.failed)
		send_wire(link); /* the alert that says why */

	check_budget(link);
	bool is_sent = !buffer_len(&link->wire);
	bool lingers = link->ending == LINK_LINGER && !link->input_ended;
	if (link->ending && (link->broken || link->ending == LINK_DROP || (is_sent && !lingers))) {
		destroy(link);
		return;
	}
	if (is_sent && link->output_ending && !link->output_ended) {
		link->stream->ops->end_output(link->stream);
		link->output_ended = true;
	}
	if (link->ending)
		deadline_set(loop_of(link), &link->closing_deadline,
			     is_sent ? LINGER_SECONDS : STALLED_CLOSE_SECONDS);
	update_watch(link);
	if (is_sent && link->was_congested && is_listening(link)) {
		link->was_congested = false;
		if (link->handler->drained)
			link->handler->drained(link);
	}
}

static void on_closing_deadline(struct deadline *deadline)
{
	destroy(CONTAINER_OF(deadline, struct link, closing_deadline));
}

struct link *link_new(struct link_group *group, struct stream *stream, const struct link_handler *handler,
		      void *owner)
{
	struct link *link = stream ? malloc(sizeof *link) : NULL;
	if (!link) {
		if (stream)
			stream->ops->free(stream, true);
		return NULL;
	}
	*link = (struct link){
		.handler = handler,
		.owner = owner,
		.group = group,
		.stream = stream,
		.input = buffer_with_limit(BUFFER_LIMIT),
		.staged = buffer_with_limit(BUFFER_LIMIT),
		.wire = buffer_with_limit(BUFFER_LIMIT),
		.flush.run = on_flush,
		.replay.run = on_replay,
		.closing_deadline.expire = on_closing_deadline,
	};
	stream->ready = on_ready;
	stream->owner = link;
	list_append(&group->links, &link->member);
	group->count++;
	update_watch(link);
	return link;
}

void link_hand_over(struct link *link, const struct link_handler *handler, void *owner)
{
	link->handler = handler;
	link->owner = owner;
	link_pause(link, false);
	loop_defer(loop_of(link), &link->replay);
}

bool link_start_tls(struct link *link, SSL *ssl)
{
	link->ssl = ssl;
	link->handshaking = link->input_is_wire = true;
	loop_defer(loop_of(link), &link->replay);
	return ssl && link_tls_attach(link);
}

static size_t output_len(const struct link *link)
{
	return buffer_len(&link->wire) + buffer_len(&link->staged);
}

static void flush_later(struct link *link)
{
	if (link->is_crowded)
		task_cancel(&link->flush);
	if (link->is_crowded && output_len(link) < WORTH_SENDING)
		loop_postpone(loop_of(link), &link->flush);
	else
		loop_defer(loop_of(link), &link->flush);
}

struct buffer *link_output(struct link *link)
{
	flush_later(link);
	return loop_borrow(loop_of(link), link->ssl ? &link->staged : &link->wire);
}

void link_write(struct link *link, struct slice bytes)
{
	if (link->broken)
		return;
	if (link->ssl && bytes.len >= UNSTAGED_WRITE) {
		encrypt_staged(link);
		link_tls_encrypt(link, bytes);
		flush_later(link);
	} else {
		buffer_add(link_output(link), bytes);
	}
}

bool link_is_congested(struct link *link)
{
	link->was_congested |= link->blocked || output_len(link) >= OUTPUT_HIGH_WATER;
	return link->was_congested;
}

void link_end_output(struct link *link)
{
	link->output_ending = true;
	loop_defer(loop_of(link), &link->flush);
}

void link_pause(struct link *link, bool paused)
{
	if (link->paused == paused)
		return;
	link->paused = paused;
	update_watch(link);
}

void link_replay(struct link *link)
{
	if (buffer_len(&link->input) || link->input_ended)
		loop_defer(loop_of(link), &link->replay);
}

void link_splice(struct link *link, struct link *target)
{
	if (!link->ssl && !target->ssl && link->stream->fd >= 0 && target->stream->fd >= 0)
		link->splice_target = target;
}

void link_close(struct link *link, enum link_ending ending)
{
	if (!link)
		return;
	link->ending = ending;
	link->output_ending = ending < LINK_CUT;
	link->input_is_wire = false;
	loop_defer(loop_of(link), &link->flush);
}

void link_group_fail(struct link_group *group, const struct error *err)
{
	LIST_EACH (node, &group->links)
		fail(CONTAINER_OF(node, struct link, member), err);
}

void link_group_freeze(struct link_group *group, bool is_frozen)
{
	group->is_frozen = is_frozen;
	LIST_EACH (node, &group->links) {
		struct link *link = CONTAINER_OF(node, struct link, member);
		update_watch(link);
		loop_defer(group->loop, &link->flush);
	}
}
