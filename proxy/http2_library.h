/* What every user of nghttp2 needs. */
#pragma once

#include "common/base.h"

#include <nghttp2/nghttp2.h>

enum { HTTP2_FRAME_HEADER_SIZE = 9 };

DEFINE_CLEANUP(nghttp2_session_callbacks *, nghttp2_session_callbacks_del)
DEFINE_CLEANUP(nghttp2_option *, nghttp2_option_del)

static inline bool http2_ends_stream(const nghttp2_frame *frame)
{
	return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
	       frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

/* For a connection on which we reset streams at will. Since 1.67, nghttp2 holds each frame that was already
 * on its way against the peer, and after a thousand it ends the connection. */
static inline void http2_bear_late_frames(UNUSED nghttp2_option *options)
{
#if NGHTTP2_VERSION_NUM >= 0x014300
	nghttp2_option_set_glitch_rate_limit(options, UINT32_MAX, UINT32_MAX);
#endif
}
