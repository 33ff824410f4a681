/* The web console: a process with the caller's rights that shows the log and steers proxies for a browser. */
#pragma once

#include "common/error.h"

struct console;

/* Borrowed for as long as the console lasts. All but `log` may be NULL. */
struct console_options {
	const char *log;
	const char *daemon; /* as for proxies_list */
	const char *listen; /* as for ip_parse_listener; NULL for a free port on loopback */
	const char *url;    /* by which browsers know it, if not by a loopback address */
	const char *certificate, *key;
};

/* Once for each process. It listens when this returns. */
struct console *console_open(const struct console_options *options, struct error *err);
void console_free(struct console *console);
DEFINE_CLEANUP(struct console *, console_free)

/* The address for a browser. It holds the token, so it is a secret. */
const char *console_link(const struct console *console);

/* Serves until console_interrupt, which a signal handler may call. */
MUST_CHECK bool console_run(struct console *console, struct error *err);
void console_interrupt(struct console *console);
