#include "proxy/client.h"

#include "common/file.h"
#include "proxy/control.h"
#include "proxy/embedded.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct proxy_client {
	int socket;
	pid_t child;
	json_t *grant;
};

struct proxy_client *proxy_client_embed(const struct proxy_options *options, struct error *err)
{
	int socket;
	pid_t child = embedded_proxy_start(options, &socket, err);
	if (child < 0)
		return NULL;
	struct proxy_client *client = malloc(sizeof *client);
	if (!client) {
		close(socket);
		error_memory(err);
		return NULL;
	}
	*client = (struct proxy_client){ .socket = socket, .child = child };
	return client;
}

/* A proxy that could not start has said why and left, so its answer is read even if the request cannot be
 * sent. */
static json_t *ask(struct proxy_client *client, json_t *request, const struct packet_fds *fds,
		   struct error *err)
{
	if (!control_send(client->socket, request, fds, err) && err->number != EPIPE &&
	    err->number != ECONNRESET)
		return NULL;
	AUTO(packet_fds_close) struct packet_fds received = { 0 };
	json_t *answer = control_receive(client->socket, &received, err);
	if (!answer && err->number == ECONNRESET)
		answer = control_receive(client->socket, &received, err);
	if (!answer) {
		error_prefix(err, "the proxy is lost");
	} else if (strcmp(control_text(answer, "type"), "error") == 0) {
		error_invalid(err, "%s", control_text(answer, "cause"));
		json_decref(MOVE(answer));
	}
	return answer;
}

bool proxy_client_open(struct proxy_client *client, const struct sandbox_order *order,
		       struct sandbox_grant *grant, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return error_errno(err, "cannot make the supervisor's socket");
	AUTO(fd_closep) int supervisor_end = pair[0];
	AUTO(fd_closep) int proxy_end = pair[1];
	const struct packet_fds fds = { { proxy_end, order->broker_socket },
					order->broker_socket >= 0 ? 2 : 1 };
	json_t *request = json_pack("{sssssOsO*}", "type", "open", "name", order->name, "policy",
				    order->policy, "credentials", order->credentials);
	if (!(client->grant = ask(client, request, &fds, err)))
		return false;
	*grant = (struct sandbox_grant){
		.ca_pem = slice_of_string(control_text(client->grant, "ca")),
		.environment = json_object_get(client->grant, "environment"),
		.handoff_socket = fd_move(&supervisor_end),
	};
	return true;
}

int proxy_client_fd(const struct proxy_client *client)
{
	return client->socket;
}

bool proxy_client_close(struct proxy_client *client, struct error *err)
{
	json_auto_t *answer = ask(client, json_pack("{ss}", "type", "close"), NULL, err);
	if (!answer)
		return false;
	file_write_all(STDERR_FILENO, slice_of_string(control_text(answer, "summary")));
	const char *cause = control_text(answer, "cause");
	return !*cause || error_invalid(err, "%s", cause);
}

void proxy_client_free(struct proxy_client *client)
{
	if (!client)
		return;
	/* Forked processes may hold copies of the socket, so closing it is not enough. */
	shutdown(client->socket, SHUT_RDWR);
	close(client->socket);
	TEMP_FAILURE_RETRY(waitpid(client->child, NULL, 0));
	json_decref(client->grant);
	free(client);
}
