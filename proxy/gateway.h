/* A corporate proxy that traffic must leave through. */
#pragma once

#include "inspect/http_message.h"

#include <jansson.h>

struct gateway {
	char host[256];
	uint16_t port;
	char authorization[1024]; /* the value of Proxy-Authorization; may be empty */
};

struct gateways {
	struct gateway for_plain_http, for_the_rest; /* without a host where there is none */
	char *exceptions;
};

/* From {"http": URL, "other": URL, "except": a list as in NO_PROXY}, all optional. A URL is
 * [http://][USER:PASSWORD@]HOST[:PORT]. Free it even after a failure. */
MUST_CHECK bool gateways_import(struct gateways *gateways, const json_t *document, struct error *err);
void gateways_free(struct gateways *gateways);

/* That document, from the caller's https_proxy, http_proxy and no_proxy, in either case. A `url` stands for
 * the first two, and `none` for no gateway. */
json_t *gateways_from_environment(const char *url);

/* NULL to dial the server itself. */
const struct gateway *gateways_choose(const struct gateways *gateways, struct slice host, uint16_t port,
				      bool is_plain_http);

/* Adds its Proxy-Authorization, if it has one. */
MUST_CHECK bool gateway_authorize(const struct gateway *gateway, struct http_message *request,
				  struct arena *arena);
