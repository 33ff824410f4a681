/* The launcher's side of the control protocol: one sandbox on a proxy of its own, or on a shared one. */
#pragma once

#include "common/buffer.h"
#include "credstore/wallet.h"

struct proxy_client;
struct remote_options;

struct proxy_options {
	const char *log_path;       /* appended to; NULL for the default log */
	const char *upstream_ca;    /* may be NULL */
	const char *upstream_proxy; /* as for gateways_from_environment */
};

/* Forks a proxy that serves only this launcher and ends with it. Call it before any thread starts. The
 * proxy is in its own session, so the terminal's signals do not reach it. */
struct proxy_client *proxy_client_embed(const struct proxy_options *options, struct error *err);

/* If a shared proxy is lost, the sandbox waits `window_seconds` for it to come back. */
struct proxy_client *proxy_client_connect(const char *socket_path, unsigned window_seconds,
					  struct error *err);

/* The same for a remote proxy, which picks the policy and adds it to the bundle. The bundle is to be finished
 * before proxy_client_open. It and the options must outlive the client. */
struct proxy_client *proxy_client_dial(const struct remote_options *options, unsigned window_seconds,
				       struct policy_bundle *bundle, struct error *err);

/* A shared proxy's files, which the sandbox must be kept from: {"hidden": [PATH...], "inputs": [PATH...]}. */
const json_t *proxy_client_files(const struct proxy_client *client);

/* For wallet_consider_offers. */
const json_t *proxy_client_offers(const struct proxy_client *client);

/* As remote_client_furnishings has them. */
const json_t *proxy_client_furnishings(const struct proxy_client *client);

/* Where a remote proxy was first reached, in numbers; and the port of its canary, or 0. */
const char *proxy_client_address(const struct proxy_client *client);
uint16_t proxy_client_canary(const struct proxy_client *client);

/* Whether a shared proxy wants no sandbox to run without its sentinel. */
bool proxy_client_requires_sentinel(const struct proxy_client *client);

/* The wallet must outlive the client. */
struct sandbox_order {
	const char *name, *command;
	const char *seed; /* NULL for a random one; the same one gives the same CA on one shared proxy */
	json_t *labels;   /* an object of strings; may be NULL */
	json_t *policy;   /* from policy_bundle_export */
	const struct wallet *wallet;
	bool quarantines, requires_sentinel;

	/* All may be NULL. See desk.h for the terms and the news. */
	json_t *review;
	void (*hear)(void *listener, const json_t *news);
	void (*hear_finding)(void *listener, json_t *finding); /* as proxy/quarantine.h has it; may be NULL */
	void *listener;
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

enum proxy_wish {
	PROXY_RUN,
	PROXY_FREEZE,
	PROXY_STOP,    /* somebody asked for it */
	PROXY_ABANDON, /* the shared proxy has not come back */
};

/* Call proxy_client_attend whenever this, which changes and may be -1, is readable; do as it says; and then
 * call proxy_client_confirm. Losses and returns of the proxy are told on standard error. */
int proxy_client_fd(const struct proxy_client *client);
enum proxy_wish proxy_client_attend(struct proxy_client *client);
void proxy_client_confirm(struct proxy_client *client);

/* Instead of those two, for a launcher that has no workload and does not outlive its proxy. False once the
 * sandbox is stopped or the proxy is lost. */
bool proxy_client_follow(struct proxy_client *client);

/* Call it when the workload has ended, before waiting for the supervisor. */
void proxy_client_stop_waiting(struct proxy_client *client);

/* Call it once the supervisor has ended. Waits until the log is complete, then sums up the denials on
 * standard error. False if the proxy is found lost only now, or the log has failed. */
MUST_CHECK bool proxy_client_close(struct proxy_client *client, struct error *err);

/* Also ends and reaps an embedded proxy. */
void proxy_client_free(struct proxy_client *client);
DEFINE_CLEANUP(struct proxy_client *, proxy_client_free)
