#include "proxy/route.h"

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
	if (!addresses)
		report_error(route->report, true, err->cause);
	route->done(route, addresses && check_addresses(route->report, addresses) ? addresses : NULL);
}

void route_find(struct route *route, struct report *report)
{
	static const struct address_set loopback = {
		.count = 2,
		.items = { { { [10] = 0xff, [11] = 0xff, [12] = 127, [15] = 1 } }, { { [15] = 1 } } },
	};
	struct connection *connection = report->connection;
	route->report = report;
	route->lookup.done = on_resolved;
	if (connection_access(connection)->host_loopback)
		route->done(route, &loopback);
	else if (connection->is_to_address)
		on_resolved(&route->lookup, &(struct address_set){ 1, { connection->address } }, NULL);
	else
		resolver_lookup(connection->tenancy->worker->resolver, connection->host, &route->lookup);
}
