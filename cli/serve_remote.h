/* The configuration's `remote` section, for proxy/remote.h. */
#pragma once

#include "cli/serve_config.h"

/* Reads its files into the settings, whose "credentials" are complete. */
MUST_CHECK bool serve_remote_add(struct serve_config *config, json_t *settings, struct error *err);

/* *listener stays as it is without that section. */
MUST_CHECK bool serve_remote_listen(const struct serve_config *config, int *listener, struct error *err);
