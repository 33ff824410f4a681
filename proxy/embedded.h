/* A proxy as the child of one launcher. */
#pragma once

#include "proxy/client.h"

/* Returns the child's id and sets *control_socket, or returns -1. */
pid_t embedded_proxy_start(const struct proxy_options *options, int *control_socket, struct error *err);
