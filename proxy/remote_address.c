#include "proxy/remote_address.h"

#include "common/ip.h"
#include "inspect/target.h"

#include <errno.h>
#include <linux/vm_sockets.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>

#define VSOCK SLICE("vsock:")
/* A vsock peer may have only this much unread, whatever the streams' windows. */
#define VSOCK_BUFFER (2 * MIB)

/* The largest value stands for any. */
static bool parse_vsock_number(struct slice text, uint32_t *number)
{
	uint64_t value = 0;
	bool is_valid = slice_to_uint(text, UINT32_MAX - 1, &value) && value;
	*number = (uint32_t)value;
	return is_valid;
}

static struct remote_address vsock_address(uint32_t cid, uint32_t port)
{
	const struct sockaddr_vm vsock = { .svm_family = AF_VSOCK, .svm_cid = cid, .svm_port = port };
	struct remote_address address = { .size = sizeof vsock };
	memcpy(&address.socket, &vsock, sizeof vsock);
	return address;
}

bool remote_target_parse(const char *text, struct remote_target *target)
{
	struct slice rest = slice_of_string(text), first;
	uint16_t port;
	*target = (struct remote_target){ 0 };
	if (slice_skip(&rest, VSOCK))
		return slice_cut(&rest, ':', &first) && parse_vsock_number(first, &target->cid) &&
		       parse_vsock_number(rest, &target->port);
	if (!target_parse_authority(rest, &first, &port))
		return false;
	target->port = port;
	return port && first.len && slice_to_string(first, target->host, sizeof target->host);
}

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

bool remote_target_resolve(const struct remote_target *target, struct buffer *addresses, struct error *err)
{
	struct remote_address address = vsock_address(target->cid, target->port);
	if (!*target->host)
		return buffer_add(addresses, slice_of(&address, sizeof address)) || error_memory(err);
	AUTO(freeaddrinfop) struct addrinfo *found = NULL;
	char port[16];
	snprintf(port, sizeof port, "%u", target->port);
	int code = getaddrinfo(target->host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
	if (code)
		return error_invalid(err, "cannot find %s: %s", target->host, gai_strerror(code));
	/* libc sorts them, which would send every sandbox to one replica. */
	size_t count = 0, start = 0;
	for (const struct addrinfo *each = found; each; each = each->ai_next)
		count++;
	if (getrandom(&start, sizeof start, 0) < 0)
		return error_errno(err, "cannot get random bytes");
	const struct addrinfo *each = found;
	for (size_t skipped = count ? start % count : 0; skipped; skipped--)
		each = each->ai_next;
	for (; count; count--, each = each->ai_next ? each->ai_next : found) {
		address.size = each->ai_addrlen;
		memcpy(&address.socket, each->ai_addr, each->ai_addrlen);
		buffer_add(addresses, slice_of(&address, sizeof address));
	}
	return !addresses->failed || error_memory(err);
}

bool remote_address_parse_listener(const char *text, struct remote_address *address)
{
	struct slice rest = slice_of_string(text);
	uint32_t port;
	if (!slice_skip(&rest, VSOCK))
		return (address->size = ip_parse_listener(text, &address->socket));
	if (!parse_vsock_number(rest, &port))
		return false;
	*address = vsock_address(VMADDR_CID_ANY, port);
	return true;
}

const char *remote_address_format(const struct remote_address *address, char text[REMOTE_ADDRESS_TEXT_SIZE])
{
	struct sockaddr_vm vsock;
	struct ip ip;
	uint16_t port;
	char host[IP_TEXT_SIZE];
	memcpy(&vsock, &address->socket, sizeof vsock);
	if (ip_from_sockaddr((const struct sockaddr *)&address->socket, &ip, &port))
		snprintf(text, REMOTE_ADDRESS_TEXT_SIZE, ip_is_v4(&ip) ? "%s:%u" : "[%s]:%u",
			 ip_format(&ip, host), port);
	else
		snprintf(text, REMOTE_ADDRESS_TEXT_SIZE, "vsock:%u:%u", vsock.svm_cid, vsock.svm_port);
	return text;
}

static int open_socket(const struct remote_address *address)
{
	static const uint64_t size = VSOCK_BUFFER;
	int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && address->socket.ss_family == AF_VSOCK) {
		setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_MAX_SIZE, &size, sizeof size);
		setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_SIZE, &size, sizeof size);
	}
	return fd;
}

int remote_address_listen(const struct remote_address *address)
{
	AUTO(fd_closep) int fd = open_socket(address);
	return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
			       bind(fd, (const struct sockaddr *)&address->socket, address->size) == 0 &&
			       listen(fd, SOMAXCONN) == 0
		       ? fd_move(&fd)
		       : -1;
}

int remote_address_connect(const struct remote_address *address, int timeout_ms)
{
	AUTO(fd_closep) int fd = open_socket(address);
	if (fd < 0 || (connect(fd, (const struct sockaddr *)&address->socket, address->size) != 0 &&
		       errno != EINPROGRESS))
		return -1;
	int number = ETIMEDOUT;
	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, timeout_ms)) > 0)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){ sizeof number });
	errno = number;
	return number ? -1 : fd_move(&fd);
}
