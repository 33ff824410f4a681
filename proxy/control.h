/* The control protocol: JSON objects with a "type", over a SOCK_SEQPACKET socket. One that is too
 * large for a packet travels in a sealed memory file. A message may hold secrets.
 *
 * From a launcher:
 *   hello                                            -> welcome {files, offers}
 *   open {name, seed, policy, ...} + handoff, broker -> ready {id, ca, environment, granted}
 *   close                                            -> closed {summary, review, cause if the log failed}
 * A remote launcher (remote.h) is told its `policy` in `welcome`, and gives `links` in `open` and `noted`.
 * To a launcher, one at a time, each answered with `noted`:
 *   state {revision, policy, frozen, stop, finding, review}
 * From a command:
 *   list                                             -> sandboxes {sandboxes}
 *   freeze, resume, stop, set_policy {id, policy}    -> done {sandbox}
 *   events {id}                                      -> events {sentinel}
 *   review {id, subject}                             -> docket {run, file, items}
 *   decide {id, decision, entry}                     -> done {sandbox}
 *   why {lineage}                                    -> why {why}
 * To a shared proxy's porter:
 *   reload                                           -> settings {settings}
 *   adopted, drain
 * From it, at any time:
 *   values {answer}, settings {settings}, approvals {approvals}
 *
 * Any answer may be `error {cause}` instead. */
#pragma once

#include "common/error.h"
#include "common/packet.h"
#include "conf/json.h"

/* Takes `message`; NULL, from a failed json_pack, is an error. `fds` may be NULL, and stay the caller's. */
MUST_CHECK bool control_send(int socket, json_t *message, const struct packet_fds *fds, struct error *err);

/* NULL when the peer is gone, or on failure; err->number is EAGAIN if nothing is waiting. */
json_t *control_receive(int socket, struct packet_fds *fds, struct error *err);

/* Sends a request and waits for the answer. An `error` answer is a failure. */
json_t *control_ask(int socket, json_t *request, const struct packet_fds *fds, struct error *err);

/* The second half of that. */
json_t *control_await(int socket, struct packet_fds *fds, struct error *err);

/* Any bytes as a JSON string: what is not printable is escaped. */
json_t *control_printable(const char *text);

json_t *control_error(const struct error *err);

static inline bool control_is(const json_t *message, const char *type)
{
	return json_says(message, "type", type);
}

enum { CONTROL_LONGEST_NAME = 63 };

/* Whether it can name a sandbox or a workload, and so a directory. */
static inline bool control_is_plain_name(const char *name)
{
	size_t len = 0;
	while (ascii_is_alphanumeric((uint8_t)name[len]) || (len && name[len] && strchr("._-", name[len])))
		len++;
	return len && !name[len] && len <= CONTROL_LONGEST_NAME;
}
