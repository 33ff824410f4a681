#include "sandbox-setup/liaison.h"

#include <errno.h>
#include <sys/socket.h>

bool liaison_open(int *ours, int *theirs, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return error_errno(err, "cannot make a socket pair");
	*ours = pair[0];
	*theirs = pair[1];
	return true;
}

static bool send_message(int channel, const struct message *message, const struct packet_fds *fds)
{
	return packet_send(channel, slice_of(message, sizeof *message), fds);
}

void liaison_send(int channel, enum message_kind kind, int number, const struct packet_fds *fds)
{
	send_message(channel, &(struct message){ .kind = kind, .number = number }, fds);
}

void liaison_send_ready(int channel, const struct error *warning)
{
	send_message(channel, &(struct message){ .kind = MESSAGE_READY, .error = *warning }, NULL);
}

void liaison_send_failure(int channel, const struct error *error)
{
	send_message(channel, &(struct message){ .kind = MESSAGE_FAILED, .error = *error }, NULL);
}

bool liaison_receive(int channel, struct message *message, struct packet_fds *fds)
{
	AUTO(packet_fds_close) struct packet_fds unwanted = { .count = 0 };
	ssize_t len = packet_receive(channel, message, sizeof *message, fds ? fds : &unwanted);
	/* A peer that exits with messages unread shows as a reset, ahead of what it last sent. */
	if (len < 0 && errno == ECONNRESET)
		len = packet_receive(channel, message, sizeof *message, fds ? fds : &unwanted);
	message->error.cause[sizeof message->error.cause - 1] = '\0';
	return len == sizeof *message;
}

bool liaison_await_ready(int channel, const char *peer, struct message *message, struct packet_fds *fds,
			 struct error *err)
{
	if (!liaison_receive(channel, message, fds))
		return error_invalid(err, "%s ended before it was ready", peer);
	*err = message->error;
	return message->kind == MESSAGE_READY;
}
