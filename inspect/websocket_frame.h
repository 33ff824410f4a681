/* Single frames, for the other WebSocket files. */
#pragma once

#include "inspect/websocket.h"

enum { WEBSOCKET_MAX_CONTROL = 125, WEBSOCKET_MAX_HEADER = 14 };

/* A final frame, masked afresh if it goes to the server. Failures show in the buffer's `failed`. */
void websocket_frame_write(struct buffer *out, enum websocket_direction direction, uint8_t opcode,
			   struct slice payload);

/* Follows bytes as far as the next border, and says how many that took. */
size_t websocket_frame_follow(struct websocket_tracker *tracker, struct slice bytes);
