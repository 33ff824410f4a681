#include "credstore/web.h"

#include "common/ip.h"
#include "common/library.h"
#include "conf/json.h"
#include "inspect/target.h"

#include <pthread.h>

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#define LIBCURL "libcurl.so.4"
#define MAX_REPLY MIB

enum { TIMEOUT_SECONDS = 30 };

// clang-format off
#define EACH_FUNCTION(X) \
	X(curl_, global_init) X(curl_, easy_init) X(curl_, easy_setopt) X(curl_, easy_perform) \
	X(curl_, easy_getinfo) X(curl_, easy_strerror) X(curl_, easy_cleanup) X(curl_, slist_append) \
	X(curl_, slist_free_all)
// clang-format on

static struct {
	EACH_FUNCTION(LIBRARY_MEMBER)
} curl;
static bool is_loaded;

static void load(void)
{
	struct error err;
	is_loaded = library_load(LIBCURL, EACH_FUNCTION(LIBRARY_NAME), &curl, &err) &&
		    curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

static bool is_plain_loopback(struct slice url)
{
	struct slice authority, host;
	uint16_t port;
	if (!slice_skip(&url, SLICE("http://")))
		return false;
	slice_cut(&url, '/', &authority);
	return target_parse_authority(authority, &host, &port) && ip_names_loopback(host);
}

static size_t take_reply(const char *bytes, UNUSED size_t size, size_t count, void *reply)
{
	return buffer_add(reply, slice_of(bytes, count)) ? count : 0;
}

static bool list_fields(const struct http_fields *fields, struct curl_slist **list, struct error *err)
{
	for (size_t i = 0; i < fields->count; i++) {
		AUTO(buffer_free) struct buffer line = buffer_for_secrets(MAX_REPLY);
		const struct http_field *field = &fields->items[i];
		if (slice_has_byte(field->value, '\r') || slice_has_byte(field->value, '\n'))
			return error_invalid(err, "the value for %.*s has a line break",
					     SLICE_ARGS(field->name));
		buffer_printf(&line, "%.*s: %.*s", SLICE_ARGS(field->name), SLICE_ARGS(field->value));
		struct curl_slist *longer =
			buffer_string(&line) ? curl.slist_append(*list, buffer_string(&line)) : NULL;
		if (!longer)
			return error_memory(err);
		*list = longer;
	}
	return true;
}

static bool perform(struct web_call *call, CURL *handle, struct curl_slist *fields, struct error *err)
{
	char detail[CURL_ERROR_SIZE] = "";
	const char *ca_file = call->ca_file ? call->ca_file : getenv("SSL_CERT_FILE");
	curl.easy_setopt(handle, CURLOPT_URL, call->url);
	curl.easy_setopt(handle, CURLOPT_HTTPHEADER, fields);
	curl.easy_setopt(handle, CURLOPT_USERAGENT, "postern");
	curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl.easy_setopt(handle, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
	curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
	curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_reply);
	curl.easy_setopt(handle, CURLOPT_WRITEDATA, &call->reply);
	if (is_plain_loopback(slice_of_string(call->url)))
		curl.easy_setopt(handle, CURLOPT_PROXY, "");
	if (ca_file && *ca_file)
		curl.easy_setopt(handle, CURLOPT_CAINFO, ca_file);
	if (call->body.len) {
		curl.easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)call->body.len);
		curl.easy_setopt(handle, CURLOPT_POSTFIELDS, call->body.at);
	}
	CURLcode code = curl.easy_perform(handle);
	curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
	if (code != CURLE_OK)
		return error_invalid(err, "cannot reach %s: %s", call->url,
				     *detail ? detail : curl.easy_strerror(code));
	curl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &call->status);
	call->json =
		json_loadb((const char *)buffer_slice(&call->reply).at, buffer_len(&call->reply), 0, NULL);
	return true;
}

bool web_call_run(struct web_call *call, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct slice url = slice_of_string(call->url);
	if (!slice_starts_with(url, SLICE("https://")) && !is_plain_loopback(url))
		return error_invalid(err, "%s is neither https nor on loopback", call->url);
	pthread_once(&once, load);
	if (!is_loaded)
		return error_invalid(err, "cannot load " LIBCURL ": install the package libcurl4");
	call->reply = buffer_for_secrets(MAX_REPLY);
	struct curl_slist *fields = NULL;
	CURL *handle = curl.easy_init();
	bool is_done = (handle || error_memory(err)) && list_fields(&call->fields, &fields, err) &&
		       perform(call, handle, fields, err);
	curl.easy_cleanup(handle);
	curl.slist_free_all(fields);
	return is_done;
}

void web_call_free(struct web_call *call)
{
	buffer_free(&call->reply);
	secret_json_free(MOVE(call->json));
}
