#include "proxy/tenant.h"

/* A closing sandbox's uploads go on for as long as they move, up to five seconds. */
enum { GRACE_TICK_MS = 200, GRACE_TICKS = 25 };

struct audit_subject tenancy_subject(const struct tenancy *tenancy)
{
	return (struct audit_subject){
		.sandbox = slice_of_string(tenancy->tenant->name),
		.labels = slice_of_string(tenancy->tenant->labels),
		.revision = tenancy->rulebook->revision,
	};
}

void tenancy_watch(struct tenancy *tenancy, struct watcher *watcher, void (*reload)(struct watcher *watcher))
{
	watcher->reload = reload;
	list_append(&tenancy->watchers, &watcher->node);
}

/* One that is cut may take others with it, and new ones may join, so each is taken off a list of its own. */
static void judge_again(struct tenancy *tenancy)
{
	struct list pending;
	list_init(&pending);
	LIST_EACH (node, &tenancy->watchers) {
		list_remove(node);
		list_append(&pending, node);
	}
	for (struct watcher *watcher; (watcher = LIST_FRONT(&pending, struct watcher, node));) {
		list_remove(&watcher->node);
		list_append(&tenancy->watchers, &watcher->node);
		watcher->reload(watcher);
	}
}

static void on_adopt(struct task *task)
{
	struct tenancy *tenancy = CONTAINER_OF(task, struct tenancy, adopt);
	struct tenant *tenant = tenancy->tenant;
	pthread_mutex_lock(&tenant->lock);
	struct rulebook *old = tenancy->rulebook;
	tenancy->pool.rulebook = tenancy->rulebook = rulebook_hold(tenant->rulebook);
	bool is_frozen = tenant->mode == TENANT_FROZEN;
	tenancy->is_draining = tenant->mode == TENANT_DRAINING;
	uint64_t change = tenant->changes;
	pthread_mutex_unlock(&tenant->lock);

	if (old != tenancy->rulebook)
		judge_again(tenancy);
	rulebook_release(old);
	if (is_frozen != tenancy->links.is_frozen)
		link_group_freeze(&tenancy->links, is_frozen);
	if (tenancy == tenant->home)
		tenant_watch_supervisor(tenant);
	tenancy->adopted = change;
	loop_post(tenant->control_loop, &tenant->adoption);
}

static void on_settle(struct task *task)
{
	struct tenancy *tenancy = CONTAINER_OF(task, struct tenancy, settle);
	struct tenant *tenant = tenancy->tenant;
	if (tenancy->connection_count)
		return;
	pool_close(&tenancy->pool);
	if (tenancy->links.count)
		return;
	task_cancel(task); /* closing the pool may have asked for it again */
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
	error_invalid(&err, "the sandbox has ended, or its proxy is stopping");
	link_group_fail(&tenancy->links, &err);
}

static void on_grace_tick(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct tenancy *tenancy = argument;
	if (tenancy->links.bytes_sent == tenancy->bytes_sent_at_tick || ++tenancy->grace_ticks >= GRACE_TICKS)
		cut_links(tenancy);
	tenancy->bytes_sent_at_tick = tenancy->links.bytes_sent;
}

static void on_close(struct task *task)
{
	struct tenancy *tenancy = CONTAINER_OF(task, struct tenancy, close);
	struct timeval tick = milliseconds(GRACE_TICK_MS);
	tenancy->is_closing = true;
	tenancy->links.on_empty = &tenancy->settle;
	tenancy->bytes_sent_at_tick = tenancy->links.bytes_sent;
	tenancy->grace_timer = event_new(tenancy->worker->loop.base, -1, EV_PERSIST, on_grace_tick, tenancy);
	if (!tenancy->grace_timer || event_add(tenancy->grace_timer, &tick) != 0 || tenancy->links.is_frozen)
		cut_links(tenancy);
	tenancy_emptied(tenancy);
}

void tenancy_init(struct tenancy *tenancy, struct tenant *tenant, struct worker *worker)
{
	tenancy->tenant = tenant;
	tenancy->worker = worker;
	tenancy->rulebook = rulebook_hold(tenant->rulebook);
	tenancy->links.loop = &worker->loop;
	tenancy->links.budget = &tenant->usage.budget;
	tenancy->links.is_frozen = tenant->mode == TENANT_FROZEN;
	tenancy->adopt.run = on_adopt;
	tenancy->close.run = on_close;
	tenancy->settle.run = on_settle;
	list_init(&tenancy->watchers);
	list_init(&tenancy->links.links);
	pool_init(&tenancy->pool, &tenancy->links);
	tenancy->pool.rulebook = tenancy->rulebook;
}
