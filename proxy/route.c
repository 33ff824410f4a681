#include "proxy/route.h"

/* Behind a gateway, local DNS may know no outside name or not answer at all. */
enum { LOCAL_DNS_MS = 300 };

void route_cancel(struct route *route)
{
	lookup_cancel(&route->lookup);
	if (route->impatience)
		event_free(MOVE(route->impatience));
}

static const struct gateway *gateway_of(const struct route *route)
{
	const struct connection *connection = route->report->connection;
	return gateways_choose(&route->report->ruling->rulebook->settings->gateways, connection->host,
			       connection->port, route->is_plain_http);
}

static void resolve(struct route *route, struct slice host, enum lookup_need need)
{
	struct address_set literal;
	literal.count = 1;

	if (host.len && (host.at[0] <= '9' || slice_has_byte(host, ':')) && ip_parse(host, &literal.items[0]))
		route->lookup.done(&route->lookup, &literal, NULL);
	else
		resolver_lookup(route->report->tenancy->worker->resolver, host, need, &route->lookup);
}

static void on_gateway_resolved(struct lookup *lookup, const struct address_set *addresses,
				const struct error *err)
{
	struct route *route = CONTAINER_OF(lookup, struct route, lookup);
	const struct way way = { addresses, gateway_of(route),
				 route->is_pinned ? &route->report->address : NULL };
	if (!addresses)
		report_error(route->report, true, err->cause);
	route->done(route, addresses ? &way : NULL);
}

static void go_to_gateway(struct route *route)
{
	route_cancel(route);
	route->lookup.done = on_gateway_resolved;
	resolve(route, slice_of_string(gateway_of(route)->host), LOOKUP_NEEDED);
}

static bool check_addresses(struct report *report, const struct address_set *addresses)
{
	const struct access *access = &connection_ruling(report->connection)->access;
	for (size_t i = 0; i < addresses->count; i++) {
		const struct address_refusal *refusal = access_check_address(access, &addresses->items[i]);
		if (!refusal)
			continue;
		char text[IP_TEXT_SIZE];
		report_address(report, &addresses->items[i]);
		report_deny(report, "connect", refusal->code, "%.*s leads to %s, which %s",
			    SLICE_ARGS(report->connection->host), ip_format(&addresses->items[i], text),
			    refusal->reason);
		return false;
	}
	return true;
}

static void on_resolved(struct lookup *lookup, const struct address_set *addresses, const struct error *err)
{
	struct route *route = CONTAINER_OF(lookup, struct route, lookup);
	bool has_gateway = gateway_of(route);
	route_cancel(route);
	/* The check is left to a gateway only if DNS has no answer, not if the proxy could not ask. */
	if (!addresses && (!has_gateway || route->is_pinned || err->kind != ERROR_INVALID)) {
		report_error(route->report, true, err->cause);
		route->done(route, NULL);
	} else if (addresses && !check_addresses(route->report, addresses)) {
		route->done(route, NULL);
	} else if (has_gateway) {
		if (route->is_pinned)
			report_address(route->report, &addresses->items[0]);
		go_to_gateway(route);
	} else {
		route->done(route, &(struct way){ .addresses = addresses });
	}
}

static void on_impatience(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	go_to_gateway(argument);
}

static bool lists_addresses(const struct access *access)
{
	return access->own.addresses.scope == ADDRESS_LISTED ||
	       (access->ceiling && access->ceiling->addresses.scope == ADDRESS_LISTED);
}

void route_find(struct route *route, struct report *report, bool is_plain_http)
{
	static const struct address_set loopback = {
		.count = 2,
		.items = { { { [10] = 0xff, [11] = 0xff, [12] = 127, [15] = 1 } }, { { [15] = 1 } } },
	};
	struct connection *connection = report->connection;
	const struct access *access = &connection_ruling(connection)->access;
	if (access->own.host_loopback) {
		route->done(route, &(struct way){ .addresses = &loopback });
		return;
	}
	route->report = report;
	route->is_plain_http = is_plain_http;
	route->lookup.done = on_resolved;
	/* A gateway resolves names for itself, unless `allowed_ips` says where they must lead. */
	route->is_pinned = lists_addresses(access);
	bool is_optional = !route->is_pinned && gateway_of(route);
	if (is_optional &&
	    (route->impatience = evtimer_new(connection_loop(connection)->base, on_impatience, route))) {
		struct timeval wait = milliseconds(LOCAL_DNS_MS);
		event_add(route->impatience, &wait);
	}
	resolve(route, connection->host, is_optional ? LOOKUP_OPTIONAL : LOOKUP_NEEDED);
}
