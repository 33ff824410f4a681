#include "proxy/greeting.h"

#include "inspect/sniff.h"
#include "proxy/http1_legs.h"
#include "proxy/http2_legs.h"
#include "proxy/report.h"

#include <errno.h>

enum {
	GREETING_SECONDS = 60,
	/* A denied client that says nothing is waiting for the server to speak. */
	DENIED_SILENCE_SECONDS = 2,
};

struct greeting {
	struct connection *connection;
	struct link *link;
	struct tls_greeter greeter;
	struct deadline deadline;
};

/* The link has been passed on or closed. */
static void greeting_free(struct greeting *greeting)
{
	deadline_clear(&greeting->deadline);
	connection_release(greeting->connection);
	free(greeting);
}

static void hang_up(struct greeting *greeting, enum link_ending ending)
{
	link_close(greeting->link, ending);
	greeting_free(greeting);
}

static void on_failed(struct link *link, const struct error *err)
{
	struct greeting *greeting = link->owner;
	if (err->kind == ERROR_MEMORY)
		report_out_of_memory(greeting->connection);
	else if (link->handshaking)
		connection_deny(greeting->connection, "tls", "tls_handshake_failed",
				"the client gave up the TLS handshake (%s); one that pins certificates or "
				"has its own "
				"roots needs `tls: skip`",
				err->cause);
	hang_up(greeting, LINK_DROP);
}

static void on_ended(struct link *link)
{
	struct error err;
	if (link->handshaking && !error_invalid(&err, "it closed the connection"))
		on_failed(link, &err);
	else
		hang_up(link->owner, LINK_FINISH);
}

static void on_deadline(struct deadline *deadline)
{
	struct greeting *greeting = CONTAINER_OF(deadline, struct greeting, deadline);
	if (greeting->link->handshaking)
		connection_deny(greeting->connection, "tls", "tls_handshake_failed",
				"the TLS handshake took over %d seconds", GREETING_SECONDS);
	hang_up(greeting, LINK_DROP);
}

/* The leaf bears the name that the client asked for, even a wrong one, or it could not read its denial. */
static bool on_hello(struct tls_greeter *greeter, SSL *ssl, struct slice server_name)
{
	struct connection *connection = CONTAINER_OF(greeter, struct greeting, greeter)->connection;
	bool is_ours = connection_check_server_name(connection, server_name);
	errno = 0;
	if (authority_certify(connection->tenancy->tenant->authority,
			      is_ours ? connection->host : server_name, ssl))
		return true;
	bool lacks_memory = errno == ENOMEM;
	struct error err;
	tls_library_failure("no certificate could be made for it", &err);
	connection_deny(connection, "tls", lacks_memory ? "out_of_memory" : "tls_handshake_failed", "%s",
			err.cause);
	return false;
}

static void on_secured(struct link *link)
{
	struct greeting *greeting = link->owner;
	SSL_set_app_data(link->ssl, NULL);
	greeting->connection->is_tls = true;
	connection_dispatch(greeting->connection, link);
	greeting_free(greeting);
}

static void start_tls(struct greeting *greeting)
{
	struct connection *connection = greeting->connection;
	greeting->greeter.hello = on_hello;
	greeting->greeter.any_protocol = connection_access(connection)->other_bytes.verdict == POLICY_ALLOW;
	deadline_set(connection_loop(connection), &greeting->deadline, GREETING_SECONDS);
	if (!link_start_tls(greeting->link,
			    tls_accept(tenancy_tls(connection->tenancy), &greeting->greeter))) {
		report_out_of_memory(connection);
		hang_up(greeting, LINK_DROP);
	}
}

static void refuse_other_bytes(struct greeting *greeting)
{
	struct connection *connection = greeting->connection;
	const struct policy_decision *rule = &connection_access(connection)->other_bytes;
	if (rule->verdict == POLICY_ALLOW)
		connection_deny(connection, "tls", "nested_tls", "the client began TLS inside TLS");
	else
		connection_deny(connection, rule->layer, rule->code, "%.*s", SLICE_ARGS(rule->reason));
	hang_up(greeting, LINK_DROP);
}

static void on_data(struct link *link, struct slice *in)
{
	struct greeting *greeting = link->owner;
	enum sniff_result kind = sniff(*in);
	if (kind == SNIFF_UNDECIDED)
		return;
	if (kind == SNIFF_HTTP1 || kind == SNIFF_HTTP2) {
		(kind == SNIFF_HTTP1 ? http1_serve : http2_serve)(greeting->connection, link);
		greeting_free(greeting);
	} else if (kind == SNIFF_TLS && !link->ssl) {
		start_tls(greeting);
	} else {
		refuse_other_bytes(greeting);
	}
}

void greeting_start(struct connection *connection, struct link *link)
{
	static const struct link_handler handler = { on_data, on_ended, on_failed, NULL, on_secured };
	struct greeting *greeting = malloc(sizeof *greeting);
	if (!greeting) {
		report_out_of_memory(connection);
		link_close(link, LINK_DROP);
		return;
	}
	*greeting = (struct greeting){
		.connection = connection_hold(connection),
		.link = link,
		.deadline.expire = on_deadline,
	};
	bool expects_speech =
		(connection_is_allowed(connection) && !connection_access(connection)->unlisted.code) ||
		link->ssl || connection_is_to_web_port(connection);
	deadline_set(connection_loop(connection), &greeting->deadline,
		     expects_speech ? GREETING_SECONDS : DENIED_SILENCE_SECONDS);
	link_hand_over(link, &handler, greeting);
}
