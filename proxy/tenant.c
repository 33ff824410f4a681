#include "proxy/tenant.h"

#include "proxy/intake.h"

#include <openssl/hmac.h>

/* A closing sandbox's uploads go on for as long as they move, up to five seconds. */
enum { GRACE_TICK_MS = 200, GRACE_TICKS = 25 };

static void on_settle(struct task *task)
{
	struct tenancy *tenancy = CONTAINER_OF(task, struct tenancy, settle);
	struct tenant *tenant = tenancy->tenant;
	if (!tenancy->is_closing || tenancy->connection_count)
		return;
	pool_close(&tenancy->pool);
	if (tenancy->links.count)
		return;
	if (tenancy->grace_timer)
		event_free(tenancy->grace_timer);
	worker_flush_log(tenancy->worker);
	if (!--tenant->open_tenancies)
		loop_post(tenant->control_loop, tenant->closed);
}

void tenancy_emptied(struct tenancy *tenancy)
{
	if (tenancy->is_closing)
		loop_defer(&tenancy->worker->loop, &tenancy->settle);
}

static void cut_links(struct tenancy *tenancy)
{
	struct error err;
	error_invalid(&err, "the sandbox has ended");
	link_group_fail(&tenancy->links, &err);
}

static void on_grace_tick(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct tenancy *tenancy = argument;
	if (tenancy->links.bytes_sent == tenancy->bytes_sent_at_tick || ++tenancy->grace_ticks >= GRACE_TICKS)
		cut_links(tenancy);
	tenancy->bytes_sent_at_tick = tenancy->links.bytes_sent;
}

static void on_close_tenancy(struct task *task)
{
	struct tenancy *tenancy = CONTAINER_OF(task, struct tenancy, close);
	struct timeval tick = milliseconds(GRACE_TICK_MS);
	tenancy->is_closing = true;
	tenancy->links.on_empty = &tenancy->settle;
	tenancy->bytes_sent_at_tick = tenancy->links.bytes_sent;
	tenancy->grace_timer = event_new(tenancy->worker->loop.base, -1, EV_PERSIST, on_grace_tick, tenancy);
	if (!tenancy->grace_timer || event_add(tenancy->grace_timer, &tick) != 0)
		cut_links(tenancy);
	tenancy_emptied(tenancy);
}

static void on_handoff(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct tenant *tenant = argument;
	if (intake_receive(tenant) == INTAKE_ENDED)
		event_del(tenant->handoff_event);
}

/* If this fails the supervisor's packets are never read, and so nothing is allowed. */
static void on_open(struct task *task)
{
	struct tenant *tenant = CONTAINER_OF(task, struct tenant, open);
	tenant->handoff_event = event_new(tenant->home->worker->loop.base, tenant->handoff_socket,
					  EV_READ | EV_PERSIST, on_handoff, tenant);
	if (tenant->handoff_event)
		event_add(tenant->handoff_event, NULL);
}

/* From the home worker, so that each tenancy hears of it after the last connection that it was sent. */
static void on_close(struct task *task)
{
	struct tenant *tenant = CONTAINER_OF(task, struct tenant, close);
	if (tenant->handoff_event)
		event_free(tenant->handoff_event);
	shutdown(tenant->handoff_socket, SHUT_RD);
	while (intake_receive(tenant) == INTAKE_RECEIVED)
		continue;
	for (size_t i = 0; i < tenant->workforce->count; i++)
		loop_post(&tenant->tenancies[i].worker->loop, &tenant->tenancies[i].close);
}

void tenant_close(struct tenant *tenant, struct task *closed)
{
	tenant->closed = closed;
	loop_post(&tenant->home->worker->loop, &tenant->close);
}

static void on_broker(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct tenant *tenant = argument;
	if (!keyring_read_broker(tenant->keyring))
		event_del(tenant->broker_event);
}

struct derived_key {
	uint8_t bytes[SHA256_SIZE];
};

static void derived_key_wipe(struct derived_key *key)
{
	explicit_bzero(key, sizeof *key);
}

static bool derive_key(struct slice from, struct slice purpose, struct derived_key *key, struct error *err)
{
	return HMAC(EVP_sha256(), from.at, (int)from.len, purpose.at, purpose.len, key->bytes, NULL) ||
	       tls_library_failure("cannot derive a key", err);
}

static bool open_keyring(struct tenant *tenant, struct tenant_terms *terms, struct error *err)
{
	AUTO(derived_key_wipe) struct derived_key key = { 0 };
	int broker = terms->broker_socket;
	if (!derive_key(terms->key, SLICE("placeholders"), &key, err) ||
	    !(tenant->keyring =
		      keyring_new(terms->credentials, key.bytes, fd_move(&terms->broker_socket), err)))
		return false;
	if (broker < 0)
		return true;
	tenant->broker_event =
		event_new(tenant->control_loop->base, broker, EV_READ | EV_PERSIST, on_broker, tenant);
	return (tenant->broker_event && event_add(tenant->broker_event, NULL) == 0) || error_memory(err);
}

static bool accept_terms(struct tenant *tenant, struct tenant_terms *terms, struct error *err)
{
	AUTO(derived_key_wipe) struct derived_key key = { 0 };
	if (!(tenant->name = strdup(terms->name)))
		return error_memory(err);
	if (evutil_make_socket_nonblocking(tenant->handoff_socket) != 0)
		return error_errno(err, "cannot use the supervisor's socket");
	return (tenant->policy = policy_import(terms->policy, err)) &&
	       derive_key(terms->key, SLICE("authority"), &key, err) &&
	       (tenant->authority = authority_new(key.bytes, err)) &&
	       (!terms->credentials || open_keyring(tenant, terms, err));
}

static void tenant_init(struct tenant *tenant, const struct workforce *workforce)
{
	static size_t opened;
	tenant->workforce = workforce;
	tenant->home = &tenant->tenancies[opened++ % workforce->count];
	tenant->open.run = on_open;
	tenant->close.run = on_close;
	tenant->open_tenancies = workforce->count;
	summary_init(&tenant->summary);
	redirects_init(&tenant->redirects);
	for (size_t i = 0; i < workforce->count; i++) {
		struct tenancy *tenancy = &tenant->tenancies[i];
		tenancy->tenant = tenant;
		tenancy->worker = &workforce->workers[i];
		tenancy->links.loop = &tenancy->worker->loop;
		tenancy->close.run = on_close_tenancy;
		tenancy->settle.run = on_settle;
		list_init(&tenancy->links.links);
		pool_init(&tenancy->pool, &tenancy->links, workforce->tls);
	}
}

struct tenant *tenant_open(const struct workforce *workforce, struct loop *control_loop,
			   struct tenant_terms *terms, struct error *err)
{
	struct tenant *tenant = calloc(1, sizeof *tenant + workforce->count * sizeof(struct tenancy));
	if (tenant) {
		tenant_init(tenant, workforce);
		tenant->control_loop = control_loop;
		tenant->handoff_socket = fd_move(&terms->handoff_socket);
	}
	bool is_open = tenant ? accept_terms(tenant, terms, err) : error_memory(err);
	fd_closep(&terms->handoff_socket);
	fd_closep(&terms->broker_socket);
	if (!is_open) {
		tenant_free(tenant);
		return NULL;
	}
	loop_post(&tenant->home->worker->loop, &tenant->open);
	return tenant;
}

void tenant_free(struct tenant *tenant)
{
	if (!tenant)
		return;
	if (tenant->broker_event)
		event_free(tenant->broker_event);
	if (tenant->keyring)
		keyring_free(tenant->keyring);
	if (tenant->policy)
		policy_free(tenant->policy);
	authority_free(tenant->authority);
	summary_free(&tenant->summary);
	redirects_free(&tenant->redirects);
	fd_closep(&tenant->handoff_socket);
	free(tenant->name);
	free(tenant);
}
