/* OpenSSL's side of a link, for link.c alone. OpenSSL reads `incoming` and writes `wire`, never the socket,
 * so one system call carries many records and none ends in EAGAIN. */
#pragma once

#include "proxy/link.h"

MUST_CHECK bool link_tls_attach(struct link *link);

/* Feeds `incoming` to the handshake, and clears `handshaking` once that is complete. */
MUST_CHECK bool link_tls_shake(struct link *link, struct error *err);

/* Decrypts all of `incoming` into the loop's scratch space. *plain is set even after a failure. */
MUST_CHECK bool link_tls_decrypt(struct link *link, struct slice *plain, struct error *err);

/* A failure shows in the wire buffer's `failed`. */
void link_tls_encrypt(struct link *link, struct slice plain);
void link_tls_end_output(struct link *link);

/* After the stream's end. Many peers send no close_notify, but none that has finished stops inside a record.
 */
MUST_CHECK bool link_tls_check_end(const struct link *link, struct error *err);
