#include "console/door.h"

#include "common/ip.h"
#include "common/text.h"
#include "inspect/target.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/random.h>

#define SCHEME_END SLICE("://")

static struct slice origin_scheme(const struct door *door)
{
	struct slice origin = slice_of_string(door->origin);
	size_t at = 0;
	slice_find(origin, SCHEME_END, &at);
	return slice_first(origin, at + SCHEME_END.len);
}

/* Keeps it as a browser writes an origin: in lower case, and without the usual port. */
static bool take_url(struct door *door, const char *text, struct error *err)
{
	struct slice url = slice_of_string(text), authority, host;
	uint16_t port;
	bool is_https = slice_skip(&url, SLICE("https://"));
	slice_cut(&url, '/', &authority);
	if (!is_https || url.len || !target_parse_authority(authority, &host, &port) ||
	    authority.len >= sizeof door->origin - sizeof "https://")
		return error_invalid(err, "--url takes https://HOST[:PORT], not %s", text);
	if (slice_ends_with(authority, SLICE(":443")))
		authority.len -= strlen(":443");
	snprintf(door->origin, sizeof door->origin, "https://%.*s", SLICE_ARGS(authority));
	for (char *letter = door->origin; *letter; letter++)
		*letter = (char)ascii_lower((uint8_t)*letter);
	door->is_public = true;
	return true;
}

static bool listen_at(struct door *door, const struct console_options *options, struct error *err)
{
	const char *wanted = options->listen ? options->listen : "127.0.0.1";
	struct sockaddr_storage address;
	struct ip ip;
	socklen_t len = 0;
	if (options->listen)
		len = ip_parse_listener(wanted, &address);
	else if (ip_parse(slice_of_string(wanted), &ip))
		len = ip_to_sockaddr(&ip, 0, &address);
	if (!len || !ip_from_sockaddr((struct sockaddr *)&address, &ip, NULL))
		return error_invalid(err, "--listen takes PORT, IP:PORT or [IPv6]:PORT, not %s", wanted);
	if (!ip_is_loopback(&ip) && !(options->certificate && options->url))
		return error_invalid(err, "%s is not on loopback, so it needs --certificate, --key and --url",
				     wanted);
	AUTO(fd_closep) int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	uint16_t port;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
	    bind(fd, (struct sockaddr *)&address, len) != 0 || listen(fd, SOMAXCONN) != 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &len) != 0 ||
	    !ip_from_sockaddr((struct sockaddr *)&address, &ip, &port))
		return error_errno(err, "cannot listen on %s", wanted);
	char text[IP_TEXT_SIZE];
	if (!door->is_public)
		snprintf(door->origin, sizeof door->origin, ip_is_v4(&ip) ? "%s://%s:%u" : "%s://[%s]:%u",
			 options->certificate ? "https" : "http", ip_format(&ip, text), port);
	door->listener = fd_move(&fd);
	return true;
}

/* A browser sends no fragment, neither in a request nor as a referrer. */
static bool make_link(struct door *door, struct error *err)
{
	if (getrandom(door->token, sizeof door->token, 0) != sizeof door->token)
		return error_errno(err, "cannot make a token");
	AUTO(buffer_free) struct buffer link = buffer_for_secrets(sizeof door->link);
	buffer_printf(&link, "%s/#token=", door->origin);
	text_add_hex(&link, slice_of(door->token, sizeof door->token));
	return (!link.failed && slice_to_string(buffer_slice(&link), door->link, sizeof door->link)) ||
	       error_memory(err);
}

bool door_open(struct door *door, const struct console_options *options, struct error *err)
{
	*door = (struct door){ .listener = -1 };
	if (!options->certificate != !options->key)
		return error_invalid(err, "--certificate and --key go together");
	return (!options->url || take_url(door, options->url, err)) && listen_at(door, options, err) &&
	       make_link(door, err);
}

/* On loopback any port will do, as a tunnel may change it. */
bool door_is_host(const struct door *door, struct slice host)
{
	if (door->is_public)
		return slice_equal_nocase(
			host, slice_after(slice_of_string(door->origin), origin_scheme(door).len));
	struct slice name;
	uint16_t port;
	return target_parse_authority(host, &name, &port) && ip_names_loopback(name);
}

bool door_is_origin(const struct door *door, struct slice host, struct slice origin)
{
	return slice_skip(&origin, origin_scheme(door)) && slice_equal_nocase(origin, host);
}

bool door_is_token(const struct door *door, struct slice text)
{
	uint8_t given[DOOR_TOKEN_BYTES];
	return text.len == 2 * sizeof given && slice_from_hex(text, given) &&
	       CRYPTO_memcmp(given, door->token, sizeof given) == 0;
}
