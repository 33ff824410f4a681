#include "sandbox-setup/handoff.h"

#include "common/packet.h"
#include "sandbox-setup/outbox.h"

#include <sys/socket.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct program_image images[] = {
	{ SLICE_INIT("/usr/bin/curl"), SLICE_INIT(""), IMAGE_TRUSTED, true, { 1, [31] = 2 } },
	{ SLICE_INIT("/usr/bin/dash"), SLICE_INIT("why"), IMAGE_TAINTED, false, { 0 } },
};

static const struct handoff connection = {
	.kind = HANDOFF_CONNECTION,
	.name = SLICE_INIT("api.test"),
	.address = { { 0x20, [15] = 9 } },
	.port = 8443,
	.program = { PROGRAM_KNOWN, 70000, SLICE_INIT("run.sh"), images, COUNT_OF(images) },
};

static bool decodes(struct slice packet)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	struct handoff handoff;
	struct error err;
	return handoff_decode(packet, &arena, &handoff, &err);
}

static bool survives(struct handoff handoff)
{
	AUTO(buffer_free) struct buffer packet = buffer_with_limit(HANDOFF_MAX_SIZE);
	assert_true(handoff_encode(&handoff, &packet));
	return decodes(buffer_slice(&packet));
}

static void a_connection_arrives_as_it_was_sent(UNUSED void **state)
{
	AUTO(buffer_free) struct buffer packet = buffer_with_limit(HANDOFF_MAX_SIZE);
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	struct handoff got;
	struct error err;
	assert_true(handoff_encode(&connection, &packet));
	assert_true(handoff_decode(buffer_slice(&packet), &arena, &got, &err));
	assert_true(slice_equal(got.name, connection.name) &&
		    slice_equal(got.program.script, SLICE("run.sh")));
	assert_memory_equal(&got.address, &connection.address, sizeof got.address);
	assert_int_equal(got.port, 8443);
	assert_int_equal(got.program.pid, 70000);
	assert_int_equal(got.program.image_count, COUNT_OF(images));
	for (size_t i = 0; i < COUNT_OF(images); i++) {
		const struct program_image *image = &got.program.images[i];
		assert_true(slice_equal(image->path, images[i].path));
		assert_true(slice_equal(image->distrust_reason, images[i].distrust_reason));
		assert_true(image->trust == images[i].trust && image->hashed == images[i].hashed);
		assert_memory_equal(image->sha256, images[i].sha256, SHA256_SIZE);
	}
}

static void a_cut_or_padded_packet_is_refused(UNUSED void **state)
{
	AUTO(buffer_free) struct buffer packet = buffer_with_limit(HANDOFF_MAX_SIZE);
	assert_true(handoff_encode(&connection, &packet));
	size_t whole = buffer_len(&packet);
	buffer_add_byte(&packet, 0);
	for (size_t len = 0; len <= whole + 1; len++)
		assert_int_equal(decodes(slice_first(buffer_slice(&packet), len)), len == whole);
}

static void impossible_contents_are_refused(UNUSED void **state)
{
	struct handoff bad[6];
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		bad[i] = connection;
	bad[0].kind = 0;
	bad[1].name = SLICE("api.test\r\n");
	bad[2].program.image_count = 0;
	bad[3].program.identity = PROGRAM_ANONYMOUS;
	bad[4].program.images = (struct program_image[2]){ images[0], { .path = SLICE("curl") } };
	bad[5].program.images = (struct program_image[2]){ images[0], { .path = SLICE("/x"), .trust = 3 } };
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(survives(bad[i]));
}

static void a_text_that_would_swell_each_record_is_refused(UNUSED void **state)
{
	char text[4 * KIB];
	const struct slice huge = slice_of(memset(text, '/', sizeof text), sizeof text);
	struct handoff bad[6] = { connection, connection, connection };
	bad[0].program.script = huge;
	bad[1].program.images = (struct program_image[2]){ images[0], { .path = huge } };
	bad[2].program.images =
		(struct program_image[2]){ images[0], { SLICE("/x"), huge, .hashed = false } };
	bad[3] = (struct handoff){ .kind = HANDOFF_DNS_REFUSAL, .name = huge };
	bad[4] = (struct handoff){ .kind = HANDOFF_DNS_REFUSAL, .code = huge };
	bad[5] = (struct handoff){ .kind = HANDOFF_DNS_REFUSAL, .reason = huge };
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(survives(bad[i]));
}

static void a_refusal_may_hold_any_name(UNUSED void **state)
{
	assert_true(survives((struct handoff){ .kind = HANDOFF_DNS_REFUSAL, .name = SLICE("a\0\n b") }));
}

struct channel {
	struct event_base *loop;
	struct outbox *outbox;
	int proxy;
	unsigned times_emptied;
};

static void count_room(void *context)
{
	((struct channel *)context)->times_emptied++;
}

static void channel_open(struct channel *channel)
{
	int ends[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
	*channel = (struct channel){ .loop = event_base_new(), .proxy = ends[1] };
	channel->outbox = outbox_new(channel->loop, ends[0], count_room, channel);
}

static void channel_close(struct channel *channel)
{
	outbox_free(channel->outbox);
	event_base_free(channel->loop);
	fd_closep(&channel->proxy);
}

static void a_slow_proxy_fills_the_outbox_and_then_gets_everything_in_order(UNUSED void **state)
{
	struct channel channel;
	channel_open(&channel);
	struct handoff handoff = connection;
	for (handoff.port = 0; !outbox_is_full(channel.outbox); handoff.port++)
		outbox_send(channel.outbox, &handoff, -1);
	for (uint16_t port = 0; port < handoff.port; port++) {
		event_base_loop(channel.loop, EVLOOP_NONBLOCK);
		uint8_t packet[KIB];
		struct packet_fds fds;
		ssize_t len = packet_receive(channel.proxy, packet, sizeof packet, &fds);
		AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
		struct handoff got = { 0 };
		struct error err;
		assert_true(len > 0 && handoff_decode(slice_of(packet, (size_t)len), &arena, &got, &err));
		assert_int_equal(got.port, port);
	}
	assert_int_equal(channel.times_emptied, 1);
	channel_close(&channel);
}

static void a_lost_proxy_closes_queued_and_later_connections(UNUSED void **state)
{
	struct channel channel;
	channel_open(&channel);
	int ends[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	while (!outbox_is_full(channel.outbox))
		outbox_send(channel.outbox, &connection, dup(ends[0]));
	fd_closep(&channel.proxy);
	event_base_loop(channel.loop, EVLOOP_NONBLOCK);
	assert_int_equal(channel.times_emptied, 1);
	outbox_send(channel.outbox, &connection, ends[0]);
	assert_int_equal(read(ends[1], &(char){ 0 }, 1), 0);
	close(ends[1]);
	channel_close(&channel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_connection_arrives_as_it_was_sent),
		cmocka_unit_test(a_cut_or_padded_packet_is_refused),
		cmocka_unit_test(impossible_contents_are_refused),
		cmocka_unit_test(a_text_that_would_swell_each_record_is_refused),
		cmocka_unit_test(a_refusal_may_hold_any_name),
		cmocka_unit_test(a_slow_proxy_fills_the_outbox_and_then_gets_everything_in_order),
		cmocka_unit_test(a_lost_proxy_closes_queued_and_later_connections),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
