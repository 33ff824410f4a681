#include "proxy/control.h"

#include "common/file.h"
#include "conf/json.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#define MAX_MESSAGE (64 * MIB)
#define SEALS (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK)
/* Every packet begins so, so that a proxy and a launcher that would misread each other say so. */
#define PROTOCOL SLICE("postern 1\n")
/* Descriptors that a peer leaves unread count against their sender, so most messages do without one. */
#define MAX_PACKET (64 * KIB)

/* A value costs far more memory and time than its few bytes of text. */
enum { MOST_VALUES = 1 << 19 };

bool control_send(int socket, json_t *message, const struct packet_fds *fds, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(MAX_MESSAGE);
	bool is_written = message && buffer_add(&text, PROTOCOL) && json_write(&text, message);
	json_decref(message);
	if (!is_written)
		return error_invalid(err, "a control message is too large, or holds text that is not UTF-8");
	if (buffer_len(&text) <= MAX_PACKET)
		return packet_send(socket, buffer_slice(&text), fds) ||
		       error_errno(err, "cannot send a control message");

	AUTO(fd_closep) int file = memfd_create("postern-control", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct packet_fds all = fds ? *fds : (struct packet_fds){ 0 };
	all.fd[all.count++] = file;
	if (file < 0 || !file_write_all(file, slice_after(buffer_slice(&text), PROTOCOL.len)) ||
	    fcntl(file, F_ADD_SEALS, SEALS) != 0 || !packet_send(socket, PROTOCOL, &all))
		return error_errno(err, "cannot send a control message");
	return true;
}

/* Only a memory file has seals, so reading it cannot block. */
static bool read_sealed(int file, struct buffer *text, struct error *err)
{
	int seals = fcntl(file, F_GET_SEALS);
	if (seals < 0 || (seals & SEALS) != SEALS || lseek(file, 0, SEEK_SET) != 0)
		return error_invalid(err, "a control message is not in a sealed file");
	return file_read_fd(file, "a control message", text, err);
}

/* Strings do not count, or a sandbox could choose texts that make a list of all of them unreadable. */
static size_t count_values(struct slice text)
{
	size_t values = 0;
	bool is_in_string = false;
	for (size_t i = 0; i < text.len; i++) {
		uint8_t byte = text.at[i];
		i += is_in_string && byte == '\\';
		is_in_string ^= byte == '"';
		values += !is_in_string && (byte == ',' || byte == '[' || byte == '{');
	}
	return values;
}

static json_t *parse(struct slice text, struct error *err)
{
	json_t *message = count_values(text) > MOST_VALUES
				  ? NULL
				  : json_loadb((const char *)text.at, text.len, JSON_ALLOW_NUL, NULL);
	if (!message)
		error_invalid(err, "a control message is not JSON, or has too many values");
	return message;
}

static json_t *unpack(struct slice packet, struct packet_fds *fds, struct error *err)
{
	if (!slice_skip(&packet, PROTOCOL)) {
		error_invalid(err, "the proxy and the launcher are of different versions");
		return NULL;
	}
	if (packet.len)
		return parse(packet, err);
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(MAX_MESSAGE);
	if (!read_sealed(fds->count ? fds->fd[fds->count - 1] : -1, &text, err))
		return NULL;
	fd_closep(&fds->fd[--fds->count]);
	return parse(buffer_slice(&text), err);
}

json_t *control_receive(int socket, struct packet_fds *fds, struct error *err)
{
	uint8_t packet[MAX_PACKET];
	ssize_t len = packet_receive(socket, packet, sizeof packet, fds);
	if (len <= 0) {
		if (len < 0)
			error_errno(err, "cannot receive a control message");
		else
			error_invalid(err, "the control connection was closed");
		return NULL;
	}
	json_t *message = unpack(slice_of(packet, (size_t)len), fds, err);
	explicit_bzero(packet, (size_t)len);
	return message;
}

json_t *control_await(int socket, struct packet_fds *fds, struct error *err)
{
	json_t *answer = control_receive(socket, fds, err);
	/* A peer that left with our request unread shows as a reset, ahead of its last words. */
	if (!answer && err->number == ECONNRESET)
		answer = control_receive(socket, fds, err);
	if (!answer && err->number == EAGAIN) {
		error_invalid(err, "the proxy does not answer");
	} else if (!answer) {
		error_prefix(err, "the proxy is lost");
	} else if (control_is(answer, "error")) {
		error_invalid(err, "%s", json_text_at(answer, "cause"));
		json_decref(MOVE(answer));
	}
	return answer;
}

json_t *control_ask(int socket, json_t *request, const struct packet_fds *fds, struct error *err)
{
	AUTO(packet_fds_close) struct packet_fds received = { 0 };
	/* A proxy that could not start, or that refuses this peer, has said why and left. */
	if (!control_send(socket, request, fds, err) && err->number != EPIPE && err->number != ECONNRESET)
		return NULL;
	return control_await(socket, &received, err);
}

json_t *control_printable(const char *text)
{
	return json_printable(slice_of_string(text));
}

json_t *control_error(const struct error *err)
{
	return json_pack("{ssso}", "type", "error", "cause", control_printable(err->cause));
}
