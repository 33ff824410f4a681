/* The processes beside a shared proxy. Start them before it has threads, a key or a log. */
#pragma once

#include "cli/serve_config.h"

/* Returns the socket for server_config's `porter`, or -1. */
int serve_start_porter(const char *config_path, struct error *err);

/* Does nothing unless the configuration has an `explicit_proxy`. */
MUST_CHECK bool serve_start_explicit(struct serve_config *config, const char *socket_path, struct error *err);
