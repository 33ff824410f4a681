#include "credstore/channel.h"

#include "common/text.h"

#include <errno.h>
#include <sys/socket.h>
#include <time.h>

static int add_to_buffer(const char *text, size_t len, void *buffer)
{
	return buffer_add(buffer, slice_of(text, len)) ? 0 : -1;
}

void secret_json_write(struct buffer *out, const json_t *value)
{
	out->failed |= json_dump_callback(value, add_to_buffer, out, JSON_COMPACT) != 0;
}

bool channel_send(int socket, json_t *message, int flags)
{
	AUTO(secret_json_freep) json_t *owned = message;
	AUTO(buffer_free) struct buffer packet = buffer_for_secrets(CHANNEL_MAX_MESSAGE);
	secret_json_write(&packet, message);
	if (packet.failed) {
		errno = EMSGSIZE;
		return false;
	}
	struct slice bytes = buffer_slice(&packet);
	return TEMP_FAILURE_RETRY(send(socket, bytes.at, bytes.len, flags | MSG_NOSIGNAL)) >= 0;
}

json_t *channel_receive(int socket, int flags)
{
	AUTO(freep) char *packet = malloc(CHANNEL_MAX_MESSAGE);
	ssize_t len = packet ? TEMP_FAILURE_RETRY(recv(socket, packet, CHANNEL_MAX_MESSAGE, flags)) : -1;
	if (len < 0)
		return NULL;
	json_t *message = json_loadb(packet, (size_t)len, 0, NULL);
	explicit_bzero(packet, (size_t)len);
	errno = len ? EBADMSG : EPIPE;
	return message;
}

static void wipe_strings(json_t *value)
{
	size_t index;
	const char *key;
	json_t *part;
	if (!value || value->refcount != 1)
		return;
	if (json_is_string(value))
		explicit_bzero((char *)json_string_value(value), json_string_length(value));
	json_array_foreach (value, index, part)
		wipe_strings(part);
	json_object_foreach (value, key, part)
		wipe_strings(part);
}

void secret_json_free(json_t *value)
{
	wipe_strings(value);
	json_decref(value);
}

json_t *json_of_error(const struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(4 * sizeof err->cause);
	text_add_printable(&text, slice_of_string(err->cause));
	return json_of_slice(buffer_slice(&text));
}

int64_t channel_now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
