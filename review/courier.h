/* A replica's side of review/wire.h: a process that stays connected to the review instance. It carries the
 * porter's news there and the approvals back, and puts the instance's requests to the proxy. */
#pragma once

struct courier {
	const char *host, *port; /* the instance's */
	const char *proxy;       /* the path of its socket */
	int porter;
};

/* Until the porter's socket ends. The first message on it comes after one try, and has no "approvals" if that
 * failed. */
void courier_serve(const struct courier *courier);
