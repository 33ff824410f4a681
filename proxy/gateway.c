#include "proxy/gateway.h"

#include "common/ip.h"
#include "credstore/encoding.h"
#include "inspect/target.h"

enum { DEFAULT_PORT = 80 };

static bool import_authorization(struct gateway *gateway, struct slice user_and_password)
{
	AUTO(buffer_free) struct buffer decoded = buffer_for_secrets(sizeof gateway->authorization);
	AUTO(buffer_free) struct buffer value = buffer_for_secrets(2 * sizeof gateway->authorization);
	encoding_add_unpercent(&decoded, user_and_password);
	if (!slice_has_byte(user_and_password, ':'))
		buffer_add_byte(&decoded, ':');
	buffer_add(&value, SLICE("Basic "));
	encoding_add_base64(&value, buffer_slice(&decoded));
	return !decoded.failed && !value.failed &&
	       slice_to_string(buffer_slice(&value), gateway->authorization, sizeof gateway->authorization);
}

/* The URL may hold a password, so no message quotes it. */
static bool import_gateway(struct gateway *gateway, struct slice url, struct error *err)
{
	if (!url.len)
		return true;
	if (slice_starts_with_nocase(url, SLICE("http://")))
		url = slice_after(url, strlen("http://"));
	else if (slice_find(url, SLICE("://"), NULL))
		return error_invalid(err, "the upstream proxy's URL must begin with http://; to use none, "
					  "pass `--upstream-proxy none`");
	const uint8_t *at = memrchr(url.at, '@', url.len);
	size_t host_start = at ? (size_t)(at - url.at) + 1 : 0;
	if (at && !import_authorization(gateway, slice_first(url, host_start - 1)))
		return error_limit(err, "the upstream proxy's user and password are too long");
	struct slice rest = slice_after(url, host_start), authority, host;
	slice_cut(&rest, '/', &authority);
	if (!target_parse_authority(authority, &host, &gateway->port) || !host.len ||
	    !slice_to_string(host, gateway->host, sizeof gateway->host))
		return error_invalid(err,
				     "the upstream proxy's URL is not http://[USER:PASSWORD@]HOST[:PORT]");
	gateway->port = gateway->port ? gateway->port : DEFAULT_PORT;
	return true;
}

static struct slice text_at(const json_t *document, const char *key)
{
	return slice_trim(slice_of_string(json_string_value(json_object_get(document, key))));
}

bool gateways_import(struct gateways *gateways, const json_t *document, struct error *err)
{
	struct slice exceptions = text_at(document, "except");
	gateways->exceptions = strndup((const char *)exceptions.at, exceptions.len);
	return (gateways->exceptions || error_memory(err)) &&
	       import_gateway(&gateways->for_plain_http, text_at(document, "http"), err) &&
	       import_gateway(&gateways->for_the_rest, text_at(document, "other"), err);
}

void gateways_free(struct gateways *gateways)
{
	free(gateways->exceptions);
	explicit_bzero(gateways, sizeof *gateways);
}

static json_t *variable(const char *lower, const char *upper, const char *instead)
{
	const char *value = instead ? instead : getenv(lower) ? getenv(lower) : getenv(upper);
	return json_string_nocheck(value ? value : "");
}

json_t *gateways_from_environment(const char *url)
{
	if (url && strcmp(url, "none") == 0)
		return json_object();
	return json_pack("{so so so}", "http", variable("http_proxy", "HTTP_PROXY", url), "other",
			 variable("https_proxy", "HTTPS_PROXY", url), "except",
			 variable("no_proxy", "NO_PROXY", NULL));
}

/* `*`, an address or a range, or a domain with all below it, which may have a port. */
static bool is_excepted(struct slice exception, struct slice host, uint16_t port)
{
	struct ip_range range;
	struct ip address;
	if (slice_equal(exception, SLICE("*")))
		return true;
	if (ip_range_parse(exception, &range))
		return ip_parse(host, &address) && ip_range_contains(&range, &address);
	slice_skip(&exception, SLICE("*"));
	slice_skip(&exception, SLICE("."));
	struct slice domain;
	uint16_t only_port;
	if (!target_parse_authority(exception, &domain, &only_port) || !domain.len || domain.len > host.len ||
	    (only_port && only_port != port))
		return false;
	size_t start = host.len - domain.len;
	return slice_equal_nocase(slice_after(host, start), domain) && (!start || host.at[start - 1] == '.');
}

const struct gateway *gateways_choose(const struct gateways *gateways, struct slice host, uint16_t port,
				      bool is_plain_http)
{
	const struct gateway *gateway = is_plain_http ? &gateways->for_plain_http : &gateways->for_the_rest;
	if (!*gateway->host)
		return NULL;
	for (struct slice rest = slice_of_string(gateways->exceptions), exception; rest.len;) {
		slice_cut(&rest, ',', &exception);
		if (is_excepted(slice_trim(exception), host, port))
			return NULL;
	}
	return gateway;
}

bool gateway_authorize(const struct gateway *gateway, struct http_message *request, struct arena *arena)
{
	return !*gateway->authorization ||
	       http_fields_add(&request->fields, arena, SLICE("Proxy-Authorization"),
			       slice_of_string(gateway->authorization));
}
