/* The broker's calls to Vault and to token endpoints. libcurl is loaded at the first call, because linking it
 * would slow the start of every command. Any thread may call. */
#pragma once

#include "common/buffer.h"
#include "inspect/http_message.h"

#include <jansson.h>

struct web_call {
	const char *url;     /* https, or http to loopback */
	const char *ca_file; /* NULL: $SSL_CERT_FILE, or the system's roots */
	struct http_fields fields;
	struct slice body; /* if there is one, the method is POST */

	long status;
	struct buffer reply;
	json_t *json; /* the reply, if it is JSON */
};

/* Follows no redirect, and gives up after 30 seconds. Any status is a success. */
MUST_CHECK bool web_call_run(struct web_call *call, struct error *err);
void web_call_free(struct web_call *call);
