/* The porter: the process that does for a confined shared proxy whatever needs a file. It reads the
 * configuration, fetches granted credentials and starts the explicit proxy. It ends with the proxy, and they
 * with it. */
#pragma once

#include "cli/serve_config.h"
#include "proxy/server.h"

/* Call it before the proxy has threads, a key or a log. Sets the `porter`, `grants` and `settings` of
 * *config. Without a `socket_path`, the files are only checked. */
MUST_CHECK bool serve_porter_start(struct serve_config *file, const char *socket_path,
				   struct server_config *config, struct error *err);
