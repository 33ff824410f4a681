#include "credstore/channel.h"

#include "common/clock.h"

#include <errno.h>
#include <sys/socket.h>

bool channel_send(int socket, json_t *message, int flags)
{
	AUTO(secret_json_freep) json_t *owned = message;
	AUTO(buffer_free) struct buffer packet = buffer_for_secrets(CHANNEL_MAX_MESSAGE);
	json_write(&packet, message);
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

int64_t channel_now_ms(void)
{
	return (int64_t)(clock_us(CLOCK_BOOTTIME) / 1000);
}
