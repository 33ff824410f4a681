/* Between a replica and the review instance: JSON messages over TLS 1.3, each after its length. Both ends
 * prove that they have the proxies' key, so no certificate is needed. Calls block, for WIRE_SECONDS at most.
 *
 *   From the instance:  approvals {approvals}  (proxy/standing.h); request {request}  (a command's)
 *   From the replica:   news {news}  (desk_take_news); answer {answer} */
#pragma once

#include "common/error.h"
#include "common/slice.h"

#include <jansson.h>
#include <openssl/ssl.h>

enum { WIRE_SECONDS = 10 };

/* Once for the process. It keeps only a secret derived from `key`. */
MUST_CHECK bool wire_set_key(struct slice key, struct error *err);

/* Takes the connected socket. */
SSL *wire_open(int socket, bool is_instance, struct error *err);
void wire_free(SSL *wire);
DEFINE_CLEANUP(SSL *, wire_free)

/* Takes `message`. */
MUST_CHECK bool wire_send(SSL *wire, json_t *message, struct error *err);

/* A message is read to its last byte and no further, so poll tells when the next has come. */
json_t *wire_receive(SSL *wire, struct error *err);
