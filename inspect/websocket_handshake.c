#include "inspect/websocket.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#define KEY SLICE("sec-websocket-key")
#define EXTENSIONS SLICE("sec-websocket-extensions")
#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
enum { KEY_LEN = 24, ACCEPT_LEN = 28 };

/* Empty if the field is missing or repeated. */
static struct slice only_value(const struct http_message *message, struct slice name)
{
	return http_fields_count(&message->fields, name) == 1 ? http_fields_get(&message->fields, name)
							      : SLICE_EMPTY;
}

static bool is_16_bytes_in_base64(struct slice key)
{
	if (key.len != KEY_LEN || !slice_ends_with(key, SLICE("==")))
		return false;
	for (size_t i = 0; i < KEY_LEN - 2; i++)
		if (!ascii_is_alphanumeric(key.at[i]) && key.at[i] != '+' && key.at[i] != '/')
			return false;
	return true;
}

bool websocket_check_request(const struct http_message *request, struct error *err)
{
	if (!slice_equal(request->method, SLICE("GET")) || !websocket_is_requested(request) ||
	    !request->connection_upgrade)
		return error_invalid(err, "a WebSocket begins with a GET that has Upgrade: websocket and "
					  "Connection: upgrade");
	if (request->body != HTTP_BODY_NONE)
		return error_invalid(err, "a WebSocket upgrade cannot have a body");
	if (!is_16_bytes_in_base64(only_value(request, KEY)))
		return error_invalid(err,
				     "a WebSocket upgrade needs one Sec-WebSocket-Key of 16 bytes in base64");
	if (!slice_equal(only_value(request, SLICE("sec-websocket-version")), SLICE("13")))
		return error_invalid(err, "a WebSocket upgrade needs one Sec-WebSocket-Version: 13");
	return true;
}

void websocket_narrow_request(struct http_message *request)
{
	request->upgrade = SLICE("websocket");
	http_fields_remove(&request->fields, EXTENSIONS);
}

/* RFC 6455 section 4.2.2 */
static bool answers_key(struct slice key, struct slice answer)
{
	uint8_t joined[KEY_LEN + sizeof ACCEPT_SUFFIX - 1], digest[SHA_DIGEST_LENGTH],
		expected[ACCEPT_LEN + 1];
	if (key.len != KEY_LEN)
		return false;
	memcpy(mempcpy(joined, key.at, KEY_LEN), ACCEPT_SUFFIX, sizeof joined - KEY_LEN);
	return SHA1(joined, sizeof joined, digest) &&
	       slice_equal(answer, slice_of(expected, EVP_EncodeBlock(expected, digest, sizeof digest)));
}

bool websocket_check_response(const struct http_message *request, const struct http_message *response,
			      struct error *err)
{
	if (!http_message_upgrades(response) || !slice_equal_nocase(response->upgrade, SLICE("websocket")))
		return error_invalid(err, "the server switched to something other than WebSocket");
	if (!answers_key(only_value(request, KEY), only_value(response, SLICE("sec-websocket-accept"))))
		return error_invalid(err, "the server's Sec-WebSocket-Accept does not answer the key");
	if (http_fields_count(&response->fields, EXTENSIONS) > 1 || only_value(response, EXTENSIONS).len)
		return error_invalid(err, "the server chose a WebSocket extension that was not offered");
	return true;
}
