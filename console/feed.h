/* One browser's view of the log: the newest records that match, and counts of them all.
 *
 * The log is read only while the browser asks for more, so the file is the queue, and a feed's memory does
 * not depend on the log's size or the browser's speed. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

struct feed;

/* It keeps a reference to `wish`, in which anything may be left out:
 *   {"terms": [[KEY, GLOB]...], "words": [TEXT...], "until": TIME, "step": the seconds of one bar,
 *    "whole": true to start at the beginning of a log of any size} */
struct feed *feed_open(const char *log, json_t *wish, struct error *err);
void feed_free(struct feed *feed);

/* Adds this to `out`, as soon as there is news or a quarter of a second has passed:
 *   {"rows": the newest matches since the last call, oldest first,
 *    "bars": [[SECONDS, allow, deny, audit, hold]...], "totals": [allow, deny, audit, hold],
 *    "read": lines, "damaged": lines, "caught_up", "partial": older records were left unread} */
MUST_CHECK bool feed_read(struct feed *feed, struct buffer *out, struct error *err);
