/* Limits what a proxy could do if a parser gave way. */
#pragma once

#include "common/error.h"

/* Call it before any thread starts, once the log is open. From then on the process has no capability, is
 * not dumpable, runs no program, opens only IP sockets, and reads only what name resolution and certificate
 * verification need. It writes only what is open already, and in `log_directory` unless that is -1. */
MUST_CHECK bool proxy_confinement_enter(int log_directory, struct error *err);
