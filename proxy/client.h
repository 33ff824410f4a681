/* The launcher's side of the proxy's control socket: start a proxy, open a sandbox on it, close it again. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

struct proxy_client;

struct proxy_options {
	const char *log_path;    /* appended to; NULL for the default log */
	const char *upstream_ca; /* may be NULL */
};

/* Forks a proxy that serves only this launcher and dies with it. Call it before any thread starts. The
 * proxy is in its own session, so the terminal's signals do not reach it. */
struct proxy_client *proxy_client_embed(const struct proxy_options *options, struct error *err);

struct sandbox_order {
	const char *name;
	json_t *policy;      /* from policy_bundle_export */
	json_t *credentials; /* from credstore's launcher side; may be NULL */
	int broker_socket;   /* borrowed; -1 if there is none */
};

/* Borrowed from the client. */
struct sandbox_grant {
	struct slice ca_pem;
	json_t *environment; /* an object of strings: the placeholders */
	int handoff_socket;  /* for the supervisor (sandbox-setup/handoff.h); the caller closes it */
};

/* Returns once the proxy is ready for this sandbox's traffic. */
MUST_CHECK bool proxy_client_open(struct proxy_client *client, const struct sandbox_order *order,
				  struct sandbox_grant *grant, struct error *err);

/* Becomes readable when the proxy is lost. */
int proxy_client_fd(const struct proxy_client *client);

/* Call it once the supervisor has ended. Waits until the log is complete, then sums up the denials on
 * standard error. False if the proxy or the log was lost. */
MUST_CHECK bool proxy_client_close(struct proxy_client *client, struct error *err);

/* Also ends and reaps an embedded proxy. */
void proxy_client_free(struct proxy_client *client);
DEFINE_CLEANUP(struct proxy_client *, proxy_client_free)
