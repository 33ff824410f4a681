#include "sandbox-setup/nameserver.h"

#include "common/list.h"
#include "common/wire.h"
#include "dnspin/answer.h"

#include <errno.h>
#include <stdio.h>

enum {
	MAX_STREAMS = 32,
	MAX_QUERY_SIZE = 4096,
	LENGTH_SIZE = 2, /* before each message on a stream: RFC 1035 section 4.2.2 */
	REFUSALS_PER_PERIOD = 100,
	PERIOD_SECONDS = 10,
};

/* A UDP socket or a TCP connection. */
struct source {
	struct list link;
	struct nameserver *server;
	struct event *on_readable;
	struct buffer received;
};

struct nameserver {
	struct event_base *loop;
	struct names *names;
	struct outbox *outbox;
	struct list datagram_sources;
	struct list streams; /* the longest idle first */
	size_t stream_count;
	struct buffer answer;
	struct event *on_period_end;
	size_t reported, omitted;
};

static void send_refusal(struct nameserver *server, struct slice name, const char *code, const char *reason)
{
	struct handoff handoff = { .kind = HANDOFF_DNS_REFUSAL,
				   .name = name,
				   .code = slice_of_string(code),
				   .reason = slice_of_string(reason) };
	outbox_send(server->outbox, &handoff, -1);
}

void nameserver_report_omissions(struct nameserver *server)
{
	if (!server->omitted || outbox_is_full(server->outbox))
		return;
	char reason[96];
	snprintf(reason, sizeof reason, "%zu more DNS queries were refused, too fast to log each",
		 server->omitted);
	send_refusal(server, SLICE_EMPTY, "dns_flood", reason);
	server->omitted = 0;
}

static void on_period_end(UNUSED int fd, UNUSED short what, void *context)
{
	struct nameserver *server = context;
	server->reported = 0;
	nameserver_report_omissions(server);
}

static void note_refusal(struct nameserver *server, const struct answer_refusal *refusal)
{
	if (!evtimer_pending(server->on_period_end, NULL))
		evtimer_add(server->on_period_end, &(struct timeval){ .tv_sec = PERIOD_SECONDS });
	if (server->reported == REFUSALS_PER_PERIOD || outbox_is_full(server->outbox)) {
		server->omitted++;
		return;
	}
	server->reported++;
	send_refusal(server, slice_of(refusal->name, refusal->name_len), refusal->code, refusal->reason);
}

/* Empty if the query deserves no answer. Valid until the next call. */
static struct slice answer(struct nameserver *server, struct slice query)
{
	struct answer_refusal refusal;
	buffer_clear(&server->answer);
	if (!answer_query(server->names, query, &server->answer, &refusal))
		return SLICE_EMPTY;
	if (refusal.code)
		note_refusal(server, &refusal);
	return buffer_slice(&server->answer);
}

static void on_datagram(int fd, UNUSED short what, void *context)
{
	const struct source *source = context;
	uint8_t query[MAX_QUERY_SIZE];
	struct sockaddr_storage client;
	_Alignas(struct cmsghdr) uint8_t destination[CMSG_SPACE(sizeof(struct in6_pktinfo))] = { 0 };
	struct iovec vector = { query, sizeof query };
	struct msghdr message = { .msg_name = &client,
				  .msg_namelen = sizeof client,
				  .msg_iov = &vector,
				  .msg_iovlen = 1,
				  .msg_control = destination,
				  .msg_controllen = sizeof destination };
	ssize_t len = recvmsg(fd, &message, 0);
	struct slice reply = len < 0 ? SLICE_EMPTY : answer(source->server, slice_of(query, (size_t)len));
	/* Sent back, the control message makes the answer come from whichever server was asked. */
	vector = (struct iovec){ (void *)reply.at, reply.len };
	if (reply.len)
		sendmsg(fd, &message, 0);
}

static void close_source(struct source *source)
{
	int fd = event_get_fd(source->on_readable);
	event_free(source->on_readable);
	close(fd);
	list_remove(&source->link);
	buffer_free(&source->received);
	free(source);
}

static void close_stream(struct source *stream)
{
	stream->server->stream_count--;
	close_source(stream);
}

/* A client that lets answers pile up until the socket is full loses its connection. */
static bool answer_on_stream(struct nameserver *server, int fd, struct slice query)
{
	struct slice reply = answer(server, query);
	uint16_t len = htons((uint16_t)reply.len);
	struct iovec vectors[] = { { &len, LENGTH_SIZE }, { (void *)reply.at, reply.len } };
	struct msghdr message = { .msg_iov = vectors, .msg_iovlen = COUNT_OF(vectors) };
	return reply.len && sendmsg(fd, &message, MSG_NOSIGNAL) == (ssize_t)(LENGTH_SIZE + reply.len);
}

static bool read_stream(struct source *stream, int fd)
{
	uint8_t *room = buffer_reserve(&stream->received, MAX_QUERY_SIZE);
	ssize_t count = room ? recv(fd, room, MAX_QUERY_SIZE, 0) : 0;
	if (count <= 0)
		return count < 0 && errno == EAGAIN;
	buffer_commit(&stream->received, (size_t)count);
	for (;;) {
		struct slice in = buffer_slice(&stream->received), query;
		uint32_t len = 0;
		if (!wire_take_number(&in, LENGTH_SIZE, &len) || !slice_take(&in, len, &query))
			return len <= MAX_QUERY_SIZE;
		if (!answer_on_stream(stream->server, fd, query))
			return false;
		buffer_consume(&stream->received, LENGTH_SIZE + len);
	}
}

static void on_stream_readable(int fd, UNUSED short what, void *context)
{
	struct source *stream = context;
	list_remove(&stream->link);
	list_append(&stream->server->streams, &stream->link);
	if (!read_stream(stream, fd))
		close_stream(stream);
}

static bool add_source(struct nameserver *server, struct list *list, int fd, event_callback_fn on_readable)
{
	struct source *source = malloc(sizeof *source);
	struct event *event =
		source ? event_new(server->loop, fd, EV_READ | EV_PERSIST, on_readable, source) : NULL;
	if (!event) {
		free(source);
		close(fd);
		return false;
	}
	*source = (struct source){ .server = server,
				   .on_readable = event,
				   .received = buffer_with_limit(LENGTH_SIZE + 2 * MAX_QUERY_SIZE) };
	list_append(list, &source->link);
	if (event_add(event, NULL) == 0)
		return true;
	close_source(source);
	return false;
}

bool nameserver_serve_datagrams(struct nameserver *server, int socket)
{
	return add_source(server, &server->datagram_sources, socket, on_datagram);
}

void nameserver_serve_stream(struct nameserver *server, int connection)
{
	if (server->stream_count == MAX_STREAMS)
		close_stream(CONTAINER_OF(server->streams.next, struct source, link));
	server->stream_count += add_source(server, &server->streams, connection, on_stream_readable);
}

struct nameserver *nameserver_new(struct event_base *loop, struct names *names, struct outbox *outbox)
{
	AUTO(freep) struct nameserver *server = malloc(sizeof *server);
	if (!server)
		return NULL;
	*server = (struct nameserver){
		.loop = loop, .names = names, .outbox = outbox, .answer = buffer_with_limit(ANSWER_MAX_SIZE)
	};
	list_init(&server->datagram_sources);
	list_init(&server->streams);
	server->on_period_end = evtimer_new(loop, on_period_end, server);
	return server->on_period_end ? MOVE(server) : NULL;
}

void nameserver_free(struct nameserver *server)
{
	if (!server)
		return;
	LIST_EACH (node, &server->datagram_sources)
		close_source(CONTAINER_OF(node, struct source, link));
	LIST_EACH (node, &server->streams)
		close_source(CONTAINER_OF(node, struct source, link));
	event_free(server->on_period_end);
	buffer_free(&server->answer);
	free(server);
}
