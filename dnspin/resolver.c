#include "dnspin/resolver.h"

#include "common/clock.h"
#include "common/table.h"

#include <sys/select.h>

#include <ares.h>
#include <errno.h>

enum {
	MAX_NAMES = 16384,
	/* The floor keeps a TTL of zero from costing a query for each request. */
	SHORTEST_TTL = 1,
	LONGEST_TTL = 300,
	FAILURE_TTL = 60,
	FIRST_TIMEOUT_MS = 1000,
	TRIES = 3,
};

struct name {
	struct resolver *resolver;
	struct list by_age, lookups;
	bool is_pending;
	uint64_t expires_ms;
	struct address_set addresses;
	size_t len;
	char text[];
};

struct watched_socket {
	struct list node;
	struct event *event;
};

struct resolver {
	struct event_base *base;
	struct event *timer;
	ares_channel channel;
	bool channel_is_suspect; /* its servers did not answer, so the system may have new ones */
	bool has_unwatched_socket;
	struct list sockets;
	struct table names;
	struct list answered; /* oldest first */
	size_t pending_count;
};

/* After each call into c-ares. A query that cannot be watched or timed would keep its lookups waiting. */
static void set_timer(struct resolver *resolver)
{
	struct timeval wait;
	if (resolver->has_unwatched_socket ||
	    (ares_timeout(resolver->channel, NULL, &wait) && event_add(resolver->timer, &wait) != 0)) {
		resolver->has_unwatched_socket = false;
		ares_cancel(resolver->channel);
	}
}

static void on_event(evutil_socket_t fd, short events, void *argument)
{
	struct resolver *resolver = argument;
	if (!resolver->channel)
		return;
	errno = 0;
	ares_process_fd(resolver->channel, events & EV_READ ? fd : ARES_SOCKET_BAD,
			events & EV_WRITE ? fd : ARES_SOCKET_BAD);
	set_timer(resolver);
}

static void on_socket_state(void *argument, ares_socket_t fd, int readable, int writable)
{
	struct resolver *resolver = argument;
	LIST_EACH (node, &resolver->sockets) {
		struct watched_socket *old = CONTAINER_OF(node, struct watched_socket, node);
		if (event_get_fd(old->event) == fd) {
			event_free(old->event);
			list_remove(node);
			free(old);
		}
	}
	short events = (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0);
	struct watched_socket *socket = events ? malloc(sizeof *socket) : NULL;
	struct event *event =
		socket ? event_new(resolver->base, fd, events | EV_PERSIST, on_event, resolver) : NULL;
	if (event && event_add(event, NULL) == 0) {
		*socket = (struct watched_socket){ .event = event };
		list_append(&resolver->sockets, &socket->node);
		return;
	}
	resolver->has_unwatched_socket |= events != 0;
	if (event)
		event_free(event);
	free(socket);
}

static int open_channel(struct resolver *resolver)
{
	if (resolver->channel && (!resolver->channel_is_suspect || resolver->pending_count))
		return ARES_SUCCESS;
	if (resolver->channel)
		ares_destroy(MOVE(resolver->channel));
	resolver->channel_is_suspect = false;
	struct ares_options options = {
		.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
		.timeout = FIRST_TIMEOUT_MS,
		.tries = TRIES,
		.sock_state_cb = on_socket_state,
		.sock_state_cb_data = resolver,
	};
	int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS |
		    ARES_OPT_SOCK_STATE_CB;
#ifdef ARES_OPT_QUERY_CACHE
	/* Zero turns off c-ares' own cache, which would keep answers and failures for up to an hour. */
	given |= ARES_OPT_QUERY_CACHE;
#endif
	return ares_init_options(&resolver->channel, &options, given);
}

static const struct ares_addrinfo_node *take_next(const struct ares_addrinfo_node *node, int family,
						  struct address_set *set)
{
	while (node && node->ai_family != family)
		node = node->ai_next;
	if (node && set->count < ADDRESS_SET_MAX &&
	    ip_from_sockaddr(node->ai_addr, &set->items[set->count], NULL))
		set->count++;
	return node ? node->ai_next : NULL;
}

static void keep_answer(struct name *name, const struct ares_addrinfo *answer)
{
	for (const struct ares_addrinfo_node *v4 = answer->nodes, *v6 = v4; v4 || v6;) {
		v4 = take_next(v4, AF_INET, &name->addresses);
		v6 = take_next(v6, AF_INET6, &name->addresses);
	}
	int ttl = LONGEST_TTL;
	for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next)
		ttl = node->ai_ttl < ttl ? node->ai_ttl : ttl;
	for (const struct ares_addrinfo_cname *alias = answer->cnames; alias; alias = alias->next)
		ttl = alias->ttl < ttl ? alias->ttl : ttl;
	if (name->addresses.count)
		name->expires_ms = clock_coarse_ms() + 1000ULL * (ttl < SHORTEST_TTL ? SHORTEST_TTL : ttl);
}

static void forget(struct name *name)
{
	table_remove(&name->resolver->names, slice_of(name->text, name->len));
	list_remove(&name->by_age);
	free(name);
}

static void fail_lookup(struct lookup *lookup, struct slice name, struct error err)
{
	error_prefix(&err, "cannot resolve %.*s", SLICE_ARGS(name));
	lookup->done(lookup, NULL, &err);
}

/* c-ares has no status for a socket or a file that it could not open, but leaves errno. */
static struct error describe_failure(int status)
{
	struct error err;
	if (status == ARES_ENOMEM || status == ARES_ECANCELLED || errno == ENOMEM)
		error_memory(&err);
	else if (errno == EMFILE || errno == ENFILE)
		error_errno(&err, "the proxy has no descriptors left");
	else
		error_invalid(&err, "%s", ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status));
	return err;
}

static void on_answer(void *argument, int status, UNUSED int timeouts, struct ares_addrinfo *answer)
{
	struct name *name = argument;
	struct resolver *resolver = name->resolver;
	const struct error failure = describe_failure(status);
	name->expires_ms = failure.kind == ERROR_INVALID ? clock_coarse_ms() + 1000ULL * FAILURE_TTL : 0;
	if (answer) {
		keep_answer(name, answer);
		ares_freeaddrinfo(answer);
	}
	resolver->channel_is_suspect |= status == ARES_ETIMEOUT || status == ARES_ECONNREFUSED;

	/* It stays pending meanwhile, so a callback can neither evict it nor close the channel. */
	for (struct lookup *lookup; (lookup = LIST_FRONT(&name->lookups, struct lookup, node));) {
		lookup_cancel(lookup);
		if (name->addresses.count)
			lookup->done(lookup, &name->addresses, NULL);
		else
			fail_lookup(lookup, slice_of(name->text, name->len), failure);
	}
	name->is_pending = false;
	resolver->pending_count--;
	list_append(&resolver->answered, &name->by_age);
}

static struct name *add_name(struct resolver *resolver, struct slice text)
{
	if (resolver->names.count == MAX_NAMES) {
		if (list_is_empty(&resolver->answered))
			return NULL;
		forget(CONTAINER_OF(resolver->answered.next, struct name, by_age));
	}
	struct name *name = calloc(1, sizeof *name + text.len + 1);
	if (!name || !slice_to_string(text, name->text, text.len + 1) ||
	    !table_put(&resolver->names, slice_of(name->text, text.len), name)) {
		free(name);
		return NULL;
	}
	name->resolver = resolver;
	name->len = text.len;
	list_init(&name->lookups);
	return name;
}

static void query(struct resolver *resolver, struct slice text, struct lookup *lookup)
{
	errno = 0;
	int status = open_channel(resolver);
	struct name *name = status == ARES_SUCCESS ? add_name(resolver, text) : NULL;
	if (!name) {
		struct error err = describe_failure(status == ARES_SUCCESS ? ARES_ENOMEM : status);
		if (resolver->pending_count == MAX_NAMES)
			error_limit(&err, "the limit of %d names at once is reached", MAX_NAMES);
		fail_lookup(lookup, text, err);
		return;
	}
	name->is_pending = true;
	resolver->pending_count++;
	list_append(&name->lookups, &lookup->node);
	const struct ares_addrinfo_hints hints = { .ai_family = AF_UNSPEC, .ai_flags = ARES_AI_NOSORT };
	ares_getaddrinfo(resolver->channel, name->text, NULL, &hints, on_answer, name);
	set_timer(resolver);
}

void resolver_lookup(struct resolver *resolver, struct slice text, enum lookup_need need,
		     struct lookup *lookup)
{
	struct name *name = table_get(&resolver->names, text);
	bool is_fresh = name && clock_coarse_ms() < name->expires_ms;
	if (name && name->is_pending) {
		list_append(&name->lookups, &lookup->node);
	} else if (is_fresh && name->addresses.count) {
		lookup->done(lookup, &name->addresses, NULL);
	} else if (is_fresh && need == LOOKUP_OPTIONAL) {
		fail_lookup(lookup, text, (struct error){ ERROR_INVALID, .cause = "it failed a moment ago" });
	} else {
		if (name)
			forget(name);
		query(resolver, text, lookup);
	}
}

/* It must precede every thread. */
__attribute__((constructor)) static void start_library(void)
{
	ares_library_init(ARES_LIB_INIT_ALL);
}

struct resolver *resolver_new(struct event_base *base)
{
	struct resolver *resolver = calloc(1, sizeof *resolver);
	if (!resolver || !(resolver->timer = evtimer_new(base, on_event, resolver))) {
		free(resolver);
		return NULL;
	}
	resolver->base = base;
	list_init(&resolver->sockets);
	list_init(&resolver->answered);
	return resolver;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	if (resolver->channel)
		ares_destroy(resolver->channel);
	LIST_EACH (node, &resolver->answered)
		forget(CONTAINER_OF(node, struct name, by_age));
	table_free(&resolver->names);
	event_free(resolver->timer);
	free(resolver);
}
