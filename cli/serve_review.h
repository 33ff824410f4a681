/* The porter's side of review across replicas: it starts the hub (review/hub.h) or the courier
 * (review/courier.h), as the configuration's `review` says. */
#pragma once

#include "cli/serve_config.h"

struct serve_review {
	int socket;      /* to that process, or -1 */
	bool is_replica; /* approvals then come on the socket, and news goes there */
};

/* Call it before the porter has read any secret. On a replica, *approvals gets the first list if the instance
 * could be reached. Without a `socket_path`, it only checks the configuration. */
MUST_CHECK bool serve_review_start(struct serve_review *review, struct serve_config *config,
				   const char *socket_path, json_t **approvals, struct error *err);
