/* The shared proxy's key, from which every authority and placeholder derives. */
#pragma once

#include "cli/serve_config.h"
#include "proxy/server.h"

/* Makes the file if there is none. */
MUST_CHECK bool serve_key_load(struct serve_config *file, uint8_t key[SERVER_KEY_SIZE], struct error *err);
