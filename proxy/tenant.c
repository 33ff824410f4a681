#include "proxy/tenant.h"

#include "proxy/intake.h"

#include <openssl/hmac.h>

static void on_handoff(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct tenant *tenant = argument;
	if (intake_receive(tenant) == INTAKE_ENDED) {
		event_del(tenant->handoff_event);
		sentry_stop_listening(&tenant->sentry);
	}
}

static bool takes_connections(const struct tenant *tenant)
{
	return !tenant->home->links.is_frozen && !tenant->home->is_draining;
}

/* If this fails the supervisor's packets are never read, and so nothing is allowed. */
void tenant_watch_supervisor(struct tenant *tenant)
{
	if (tenant->inlet) {
		tenant->inlet->attach(tenant->inlet, tenant->home);
		return;
	}
	if (!tenant->handoff_event)
		tenant->handoff_event = event_new(tenant->home->worker->loop.base, tenant->handoff_socket,
						  EV_READ | EV_PERSIST, on_handoff, tenant);
	if (tenant->handoff_event && !takes_connections(tenant))
		event_del(tenant->handoff_event);
	else if (tenant->handoff_event)
		event_add(tenant->handoff_event, NULL);
}

static void on_adoption(struct task *task)
{
	struct tenant *tenant = CONTAINER_OF(task, struct tenant, adoption);
	for (size_t i = 0; i < tenant->workforce->count; i++)
		if (tenant->tenancies[i].adopted != tenant->changes)
			return;
	/* A worker's post can arrive after an earlier one has seen its change. */
	if (tenant->changes_announced == tenant->changes)
		return;
	tenant->changes_announced = tenant->changes;
	tenant->adopted->run(tenant->adopted);
}

void tenant_change(struct tenant *tenant, struct rulebook *rulebook, enum tenant_mode mode)
{
	pthread_mutex_lock(&tenant->lock);
	struct rulebook *old = tenant->rulebook;
	tenant->rulebook = rulebook_hold(rulebook);
	tenant->mode = mode;
	tenant->changes++;
	pthread_mutex_unlock(&tenant->lock);
	rulebook_release(old);
	tenant->usage.budget.limit = rulebook->settings->limits.buffered_bytes;
	for (size_t i = 0; i < tenant->workforce->count; i++)
		loop_post(&tenant->tenancies[i].worker->loop, &tenant->tenancies[i].adopt);
}

/* From the home worker, so that each tenancy hears of it after the last connection that it was sent. */
static void on_close(struct task *task)
{
	struct tenant *tenant = CONTAINER_OF(task, struct tenant, close);
	if (tenant->handoff_event)
		event_free(tenant->handoff_event);
	if (tenant->inlet)
		tenant->inlet->attach(tenant->inlet, NULL);
	else if (takes_connections(tenant) && shutdown(tenant->handoff_socket, SHUT_RD) == 0)
		while (intake_receive(tenant) == INTAKE_RECEIVED)
			continue;
	sentry_stop_listening(&tenant->sentry);
	for (size_t i = 0, count = tenant->workforce->count; i < count; i++)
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
	    !(tenant->keyring = keyring_new(terms->credentials, key.bytes, fd_move(&terms->broker_socket),
					    terms->grants, err)))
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
	if (!(tenant->name = strdup(terms->name)) ||
	    (json_object_size(terms->labels) &&
	     !(tenant->labels = json_dumps(terms->labels, JSON_COMPACT | JSON_ENSURE_ASCII))))
		return error_memory(err);
	return derive_key(terms->key, SLICE("authority"), &key, err) &&
	       (tenant->authority = authority_new(key.bytes, err)) &&
	       (!terms->credentials || open_keyring(tenant, terms, err));
}

static void tenant_init(struct tenant *tenant, const struct workforce *workforce, struct tenant_terms *terms)
{
	static size_t opened;
	tenant->workforce = workforce;
	tenant->rulebook = rulebook_hold(terms->rulebook);
	tenant->mode = terms->mode;
	tenant->inlet = terms->inlet;
	tenant->home = &tenant->tenancies[terms->inlet ? (size_t)(terms->inlet->worker - workforce->workers)
						       : opened++ % workforce->count];
	tenant->handoff_socket = fd_move(&terms->handoff_socket);
	tenant->close.run = on_close;
	tenant->adoption.run = on_adoption;
	tenant->adopted = terms->adopted;
	tenant->docket = terms->docket;
	tenant->open_tenancies = workforce->count;
	pthread_mutex_init(&tenant->lock, NULL);
	summary_init(&tenant->summary);
	redirects_init(&tenant->redirects);
	usage_init(&tenant->usage);
	tracer_init(&tenant->tracer, audit_log_lineages(workforce->log), terms->owner);
	sentry_init(&tenant->sentry, tenant->home, terms->sentry, terms->alarm);
	for (size_t i = 0; i < workforce->count; i++)
		tenancy_init(&tenant->tenancies[i], tenant, &workforce->workers[i]);
}

struct tenant *tenant_open(const struct workforce *workforce, struct loop *control_loop,
			   struct tenant_terms *terms, struct error *err)
{
	struct tenant *tenant = calloc(1, sizeof *tenant + workforce->count * sizeof(struct tenancy));
	if (tenant) {
		tenant_init(tenant, workforce, terms);
		tenant->control_loop = control_loop;
	}
	bool is_open = tenant ? accept_terms(tenant, terms, err) : error_memory(err);
	fd_closep(&terms->handoff_socket);
	fd_closep(&terms->broker_socket);
	if (!is_open) {
		tenant_free(tenant);
		return NULL;
	}
	tenant_change(tenant, terms->rulebook, terms->mode);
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
	for (size_t i = 0; i < tenant->workforce->count; i++)
		rulebook_release(tenant->tenancies[i].rulebook);
	rulebook_release(tenant->rulebook);
	authority_free(tenant->authority);
	summary_free(&tenant->summary);
	redirects_free(&tenant->redirects);
	usage_free(&tenant->usage);
	tracer_free(&tenant->tracer);
	sentry_free(&tenant->sentry);
	fd_closep(&tenant->handoff_socket);
	free(tenant->labels);
	free(tenant->name);
	free(tenant);
}
