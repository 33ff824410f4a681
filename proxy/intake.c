#include "proxy/intake.h"

#include "common/packet.h"
#include "proxy/connection.h"
#include "proxy/report.h"
#include "sandbox-setup/handoff.h"

#include <errno.h>

/* Upstream connections are pooled for each worker, so a light load is better off on one. */
enum { HOME_ADVANTAGE = 4 };

struct arrival {
	struct task task;
	struct tenancy *tenancy;
	int fd;
	size_t len;
	uint8_t packet[];
};

static void report_loss(struct tenancy *tenancy, const char *cause)
{
	const struct audit_subject subject = tenancy_subject(tenancy);
	struct report report;
	report_begin_for(&report, tenancy, &subject);
	report_deny(&report, "connect", "handoff_failed", "a connection was dropped unjudged: %s", cause);
	report_end(&report);
}

void intake_take_news(struct tenancy *tenancy, struct slice packet)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(HANDOFF_MAX_SIZE);
	struct handoff handoff;
	struct error err;
	if (!handoff_decode(packet, &arena, &handoff, &err) || handoff.kind == HANDOFF_CONNECTION) {
		report_loss(tenancy, "the supervisor's packet is malformed");
		return;
	}
	if (handoff.kind == HANDOFF_EVENT) {
		sentry_receive(&tenancy->tenant->sentry, handoff.event);
		return;
	}
	struct audit_subject subject = tenancy_subject(tenancy);
	subject.host = handoff.name;
	struct report report;
	report_begin_for(&report, tenancy, &subject);
	report_deny(&report, "dns", arena_string(&arena, handoff.code), "%.*s", SLICE_ARGS(handoff.reason));
	report_end(&report);
}

void intake_take_connection(struct tenancy *tenancy, struct slice packet, struct stream *stream)
{
	struct error err;
	if (!connection_accept(tenancy, packet, stream, &err))
		report_loss(tenancy, err.cause);
}

static void admit(struct tenancy *tenancy, struct slice packet, int fd)
{
	intake_take_connection(tenancy, packet, socket_stream_new(tenancy->worker->loop.base, fd));
}

static void on_arrival(struct task *task)
{
	struct arrival *arrival = CONTAINER_OF(task, struct arrival, task);
	admit(arrival->tenancy, slice_of(arrival->packet, arrival->len), arrival->fd);
	arrival->tenancy->worker->connection_count--;
	free(arrival);
}

static struct tenancy *choose_tenancy(struct tenant *tenant)
{
	struct tenancy *best = tenant->home;
	size_t best_load = best->worker->connection_count;
	for (size_t i = 0; i < tenant->workforce->count; i++) {
		size_t load = tenant->tenancies[i].worker->connection_count + HOME_ADVANTAGE;
		if (load < best_load) {
			best = &tenant->tenancies[i];
			best_load = load;
		}
	}
	return best;
}

static void share_out(struct tenant *tenant, struct slice packet, int fd)
{
	struct tenancy *tenancy = choose_tenancy(tenant);
	struct arrival *arrival = tenancy == tenant->home ? NULL : malloc(sizeof *arrival + packet.len);
	if (!arrival) {
		admit(tenant->home, packet, fd);
		return;
	}
	*arrival =
		(struct arrival){ .task.run = on_arrival, .tenancy = tenancy, .fd = fd, .len = packet.len };
	memcpy(arrival->packet, packet.at, packet.len);
	/* Counted while it travels, or a burst would all go the same way. */
	tenancy->worker->connection_count++;
	loop_post(&tenancy->worker->loop, &arrival->task);
}

enum intake_result intake_receive(struct tenant *tenant)
{
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	uint8_t *space = tenant->home->worker->loop.wire;
	ssize_t len = packet_receive_now(tenant->handoff_socket, space, HANDOFF_MAX_SIZE, &fds);
	if (len < 0 && (errno == EMFILE || errno == EMSGSIZE))
		report_loss(tenant->home,
			    errno == EMFILE ? "the proxy has no descriptors left" : "its packet is too long");
	else if (len <= 0)
		return len < 0 && errno == EAGAIN ? INTAKE_EMPTY : INTAKE_ENDED;
	else if (fds.count)
		share_out(tenant, slice_of(space, (size_t)len), fd_move(&fds.fd[0]));
	else
		intake_take_news(tenant->home, slice_of(space, (size_t)len));
	return INTAKE_RECEIVED;
}
