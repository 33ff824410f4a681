/* Reads an exchange with a model as it passes, and tells the tracer of each command that the model asks for.
 * It sees the request before placeholders are filled in, and the response after secrets are scrubbed. It
 * never changes, holds or breaks a stream: what it cannot read, it stops reading. */
#pragma once

#include "proxy/connection.h"
#include "proxy/flow.h"

struct model_tap;

/* For a request that is allowed and not yet sent. NULL unless it is to a model. If it is, the server is
 * offered only such compression as can be read here. */
struct model_tap *model_tap_new(struct connection *connection, struct flow *request, struct slice path);
void model_tap_free(struct model_tap *tap);

/* Once the response's head is as the client will get it. */
void model_tap_read_response(struct model_tap *tap, struct flow *response);
