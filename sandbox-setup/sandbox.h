/* One sandbox, as its launcher sees it: init inside, and the supervisor beside it. Both die with the
 * launcher. Use it before any thread starts. */
#pragma once

#include "sandbox-setup/job.h"
#include "sandbox-setup/plan.h"
#include "sandbox-setup/supervisor.h"

#include <jansson.h>

struct sandbox;

/* Returns while init is still building, so that the caller can ready the proxy meanwhile. Of `supervision`,
 * the descriptors are not read, and `hash_cache` is chosen here. The job is borrowed. */
struct sandbox *sandbox_create(const struct sandbox_request *request, struct supervisor_config supervision,
			       struct job *job, struct error *err);

/* Whether the workload can change what the host finds at `path`. */
bool sandbox_can_steer(struct sandbox *sandbox, const char *path);

/* Starts the command. `placeholders` is an object of strings, or NULL; `handoff` stays the caller's. */
MUST_CHECK bool sandbox_start(struct sandbox *sandbox, struct slice authority_pem, json_t *placeholders,
			      int handoff, struct error *err);

/* Stands in for the workload until it ends (true) or `watched`, which may be -1, is readable (false). */
bool sandbox_wait(struct sandbox *sandbox, int watched);

/* Stops every process of the workload, or lets them go on. */
void sandbox_freeze(struct sandbox *sandbox, bool is_frozen);

/* SIGTERM, then SIGKILL. Keep waiting for the end. */
void sandbox_stop(struct sandbox *sandbox);

/* Ends what is left of the sandbox and its supervisor, checks what it left in the workspace, and returns
 * the status to exit with. */
int sandbox_finish(struct sandbox *sandbox);

void sandbox_free(struct sandbox *sandbox);
DEFINE_CLEANUP(struct sandbox *, sandbox_free)
