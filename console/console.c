/* The server, on libwebsockets' own loop. Plain HTTP gives only the built-in files. Everything else goes over
 * WebSockets, whose handshake offers the protocols "postern" and "token.TOKEN". */
#include "config.h"

#include "console/console.h"

#include "common/library.h"
#include "common/list.h"
#include "console/attendant.h"
#include "console/calls.h"
#include "console/door.h"
#include "console/pages.h"

#include <fcntl.h>
#include <libwebsockets.h>
#include <netinet/tcp.h>
#include <stdatomic.h>

// clang-format off
#define EACH_FUNCTION(X) \
	X(lws_, set_log_level) X(lws_, create_context) X(lws_, create_vhost) X(lws_, context_destroy) \
	X(lws_, service) X(lws_, cancel_service) X(lws_, get_context) X(lws_, context_user) \
	X(lws_, adopt_descriptor_vhost) X(lws_, adopt_socket_vhost) X(lws_, set_timeout) X(lws_, hdr_copy) \
	X(lws_, hdr_total_length) X(lws_, write) X(lws_, callback_on_writable) X(lws_, is_final_fragment)
// clang-format on

static struct {
	EACH_FUNCTION(LIBRARY_MEMBER)
} lws;

enum { MOST_STRANGERS = 256, MOST_DESCRIPTORS = 1024, HEAD_LIMIT = 32 * KIB };

struct console {
	struct console_options options;
	struct door door;
	struct lws_context *context;
	struct lws_vhost *vhost;
	atomic_bool is_interrupted;
	struct list sessions;
	/* Connections that have shown no token. Each newcomer evicts the oldest, so nobody can fill the
	 * house. */
	struct lws *strangers[MOST_STRANGERS];
	size_t next_stranger;
};

struct session {
	struct list link;
	struct lws *connection;
	struct attendant *attendant;
};

struct field {
	char text[DOOR_TEXT_SIZE];
};

/* Empty if it is absent or too long. */
static struct slice read_field(struct lws *connection, enum lws_token_indexes name, struct field *field)
{
	int len = lws.hdr_copy(connection, field->text, sizeof field->text, name);
	return len > 0 ? slice_of(field->text, (size_t)len) : SLICE_EMPTY;
}

static struct console *console_of(struct lws *connection)
{
	return lws.context_user(lws.get_context(connection));
}

/* The library writes a frame's header before the bytes, and keeps what the socket does not take. */
static bool send_bytes(struct lws *connection, const struct buffer *bytes, enum lws_write_protocol kind)
{
	size_t len = buffer_len(bytes);
	AUTO(freep) uint8_t *padded = bytes->failed ? NULL : malloc(LWS_PRE + len);
	if (!padded)
		return false;
	memcpy(padded + LWS_PRE, buffer_slice(bytes).at, len);
	return lws.write(connection, padded + LWS_PRE, len, kind) >= 0;
}

/* Returns what makes a callback close the connection. */
static int answer_text(struct lws *connection, const char *status, const char *text)
{
	AUTO(buffer_free) struct buffer out = buffer_with_limit(CALLS_ANSWER_LIMIT);
	pages_add_text(&out, status, text);
	send_bytes(connection, &out, LWS_WRITE_HTTP);
	return -1;
}

static bool is_from_own_page(const struct door *door, struct lws *connection, bool needs_origin)
{
	struct field host_field, origin_field;
	struct slice host = read_field(connection, WSI_TOKEN_HOST, &host_field);
	return door_is_host(door, host) &&
	       ((!needs_origin && !lws.hdr_total_length(connection, WSI_TOKEN_ORIGIN)) ||
		door_is_origin(door, host, read_field(connection, WSI_TOKEN_ORIGIN, &origin_field)));
}

static int refuse_foreigner(struct lws *connection)
{
	return answer_text(connection, "403 Forbidden", "This is not the console's own host or origin.");
}

/* Whether an item of the field is `prefix` and the token. */
static bool has_token(const struct door *door, struct lws *connection, enum lws_token_indexes name,
		      struct slice prefix)
{
	struct field field;
	for (struct slice rest = read_field(connection, name, &field), item; rest.len;) {
		slice_cut(&rest, ',', &item);
		item = slice_trim(item);
		if (slice_skip(&item, prefix))
			return door_is_token(door, item);
	}
	return false;
}

static int refuse_token(struct lws *connection)
{
	return answer_text(connection, "401 Unauthorized", "Open the link that `postern console` printed.");
}

static int answer_request(const struct door *door, struct lws *connection, const char *path)
{
	bool is_get = lws.hdr_total_length(connection, WSI_TOKEN_GET_URI);
	if (!is_from_own_page(door, connection, false))
		return refuse_foreigner(connection);
	if (!is_get && !lws.hdr_total_length(connection, WSI_TOKEN_HEAD_URI))
		return answer_text(connection, "405 Method Not Allowed", "Pages can only be read.");
	/* A browser does not tell a page why its WebSocket was refused. */
	if (strcmp(path, "/access") == 0)
		return has_token(door, connection, WSI_TOKEN_HTTP_AUTHORIZATION, SLICE("Bearer "))
			       ? answer_text(connection, "200 OK", "The token is good.")
			       : refuse_token(connection);
	AUTO(buffer_free) struct buffer out = buffer_with_limit(CALLS_ANSWER_LIMIT);
	pages_add_file(&out, path, is_get);
	send_bytes(connection, &out, LWS_WRITE_HTTP);
	return -1;
}

static int judge_upgrade(const struct door *door, struct lws *connection, const char *protocol)
{
	if (!is_from_own_page(door, connection, true))
		return refuse_foreigner(connection);
	if (strcasecmp(protocol, "websocket") != 0 ||
	    !has_token(door, connection, WSI_TOKEN_PROTOCOL, SLICE("token.")))
		return refuse_token(connection);
	return attendant_is_available()
		       ? 0
		       : answer_text(connection, "503 Service Unavailable", "Too many pages are open.");
}

static void forget_stranger(struct console *console, const struct lws *connection)
{
	for (size_t i = 0; i < MOST_STRANGERS; i++)
		if (console->strangers[i] == connection)
			console->strangers[i] = NULL;
}

static int on_http(struct lws *connection, enum lws_callback_reasons reason, UNUSED void *user, void *in,
		   UNUSED size_t len)
{
	switch (reason) {
	case LWS_CALLBACK_HTTP:
		return answer_request(&console_of(connection)->door, connection, in);
	case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
		return judge_upgrade(&console_of(connection)->door, connection, in);
	case LWS_CALLBACK_WSI_DESTROY:
		forget_stranger(console_of(connection), connection);
		return 0;
	default:
		return 0;
	}
}

static int on_listener(struct lws *listener, enum lws_callback_reasons reason, UNUSED void *user,
		       UNUSED void *in, UNUSED size_t len)
{
	if (reason != LWS_CALLBACK_RAW_RX_FILE)
		return 0;
	struct console *console = console_of(listener);
	int fd = accept4(console->door.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0)
		return 0;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	struct lws **place = &console->strangers[console->next_stranger++ % MOST_STRANGERS];
	if (*place)
		lws.set_timeout(*place, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_SYNC);
	*place = lws.adopt_socket_vhost(console->vhost, fd);
	return 0;
}

static void wake(void *console)
{
	lws.cancel_service(((struct console *)console)->context);
}

static bool begin_session(struct session *session, struct lws *connection)
{
	struct console *console = console_of(connection);
	session->connection = connection;
	session->attendant = attendant_hire(&console->options, wake, console);
	if (!session->attendant)
		return false;
	forget_stranger(console, connection);
	list_append(&console->sessions, &session->link);
	return true;
}

static void end_session(struct session *session)
{
	attendant_dismiss(MOVE(session->attendant));
	list_remove(&session->link);
}

static bool send_answer(struct session *session)
{
	if (!attendant_has_answer(session->attendant))
		return true;
	AUTO(buffer_free) struct buffer answer = attendant_take_answer(session->attendant);
	return send_bytes(session->connection, &answer, LWS_WRITE_TEXT);
}

static void look_for_answers(struct console *console)
{
	LIST_EACH (node, &console->sessions) {
		struct session *session = CONTAINER_OF(node, struct session, link);
		if (attendant_has_answer(session->attendant))
			lws.callback_on_writable(session->connection);
	}
}

static int on_session(struct lws *connection, enum lws_callback_reasons reason, void *user, void *in,
		      size_t len)
{
	struct session *session = user;
	switch (reason) {
	case LWS_CALLBACK_ESTABLISHED:
		return begin_session(session, connection) ? 0 : -1;
	case LWS_CALLBACK_RECEIVE:
		return session->attendant && attendant_hear(session->attendant, slice_of(in, len),
							    lws.is_final_fragment(connection))
			       ? 0
			       : -1;
	case LWS_CALLBACK_SERVER_WRITEABLE:
		return session->attendant && send_answer(session) ? 0 : -1;
	case LWS_CALLBACK_CLOSED:
		end_session(session);
		return 0;
	default:
		return 0;
	}
}

static bool start(struct console *console, struct error *err)
{
	static const struct lws_protocols protocols[] = {
		{ .name = "http", .callback = on_http },
		{ .name = "listener", .callback = on_listener },
		{ .name = "postern",
		  .callback = on_session,
		  .per_session_data_size = sizeof(struct session),
		  .tx_packet_size = MIB },
		{ 0 },
	};
	const struct console_options *options = &console->options;
	const struct lws_context_creation_info info = {
		.port = CONTEXT_PORT_NO_LISTEN_SERVER,
		.protocols = protocols,
		.options = LWS_SERVER_OPTION_EXPLICIT_VHOSTS | LWS_SERVER_OPTION_DISABLE_OS_CA_CERTS |
			   (options->certificate ? LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT : 0),
		.ssl_cert_filepath = options->certificate,
		.ssl_private_key_filepath = options->key,
		.alpn = "http/1.1",
		/* Other programs on localhost may have set large cookies. */
		.max_http_header_data = HEAD_LIMIT,
		.fd_limit_per_thread = MOST_DESCRIPTORS,
		.uid = -1,
		.gid = -1,
		.user = console,
	};
	lws.set_log_level(0, NULL);
	console->context = lws.create_context(&info);
	console->vhost = console->context ? lws.create_vhost(console->context, &info) : NULL;
	if (!console->vhost && options->certificate)
		return error_invalid(err, "%s and %s are not a certificate and its key in PEM",
				     options->certificate, options->key);
	return (console->vhost &&
		lws.adopt_descriptor_vhost(console->vhost, LWS_ADOPT_RAW_FILE_DESC,
					   (lws_sock_file_fd_type){ .filefd = fcntl(console->door.listener,
										    F_DUPFD_CLOEXEC, 0) },
					   "listener", NULL)) ||
	       error_invalid(err, "libwebsockets cannot start");
}

static bool is_readable(const char *path, struct error *err)
{
	return !path || access(path, R_OK) == 0 || error_errno(err, "cannot read %s", path);
}

struct console *console_open(const struct console_options *options, struct error *err)
{
	AUTO(console_freep) struct console *console = calloc(1, sizeof *console);
	if (!console) {
		error_memory(err);
		return NULL;
	}
	console->options = *options;
	list_init(&console->sessions);
	return door_open(&console->door, options, err) && is_readable(options->certificate, err) &&
			       is_readable(options->key, err) &&
			       library_load(LIBWEBSOCKETS_SONAME, EACH_FUNCTION(LIBRARY_NAME), &lws, err) &&
			       start(console, err)
		       ? MOVE(console)
		       : NULL;
}

void console_free(struct console *console)
{
	if (!console)
		return;
	/* No attendant may wake a context that is being destroyed. */
	LIST_EACH (node, &console->sessions)
		end_session(CONTAINER_OF(node, struct session, link));
	if (console->context)
		lws.context_destroy(console->context);
	fd_closep(&console->door.listener);
	free(console);
}

const char *console_link(const struct console *console)
{
	return console->door.link;
}

bool console_run(struct console *console, struct error *err)
{
	while (!console->is_interrupted) {
		if (lws.service(console->context, 0) < 0)
			return error_invalid(err, "libwebsockets has stopped");
		look_for_answers(console);
	}
	return true;
}

void console_interrupt(struct console *console)
{
	console->is_interrupted = true;
	wake(console);
}
