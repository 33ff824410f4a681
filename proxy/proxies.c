#include "proxy/proxies.h"

#include "proxy/control.h"
#include "proxy/rendezvous.h"

/* Anyone can listen on an abstract name, so one that is not the caller's own is an impostor. */
static int connect_to(const char *address, struct error *err)
{
	AUTO(fd_closep) int socket = rendezvous_connect(address, err);
	struct ucred proxy;
	if (socket >= 0 && *address == '@' && (!rendezvous_peer(socket, &proxy) || proxy.uid != geteuid())) {
		error_invalid(err, "%s is another user's", address);
		return -1;
	}
	return fd_move(&socket);
}

static bool is_listed(const struct proxies *proxies, const char *id)
{
	size_t index;
	const json_t *sandbox;
	json_array_foreach (proxies->sandboxes, index, sandbox)
		if (strcmp(json_text_at(sandbox, "id"), id) == 0)
			return true;
	return false;
}

static bool list_one(struct proxies *proxies, const char *address, struct error *err)
{
	AUTO(fd_closep) int socket = connect_to(address, err);
	json_auto_t *answer =
		socket < 0 ? NULL : control_ask(socket, json_pack("{ss}", "type", "list"), NULL, err);
	size_t index;
	json_t *sandbox;
	/* A shared proxy may be found at two addresses. */
	json_array_foreach (json_object_get(answer, "sandboxes"), index, sandbox)
		if (!is_listed(proxies, json_text_at(sandbox, "id")) &&
		    (json_object_set_new(sandbox, "proxy", json_string_nocheck(address)) != 0 ||
		     json_array_append(proxies->sandboxes, sandbox) != 0))
			return error_memory(err);
	return answer;
}

/* Those that nobody has named, each followed by a NUL. */
static bool add_usual_addresses(struct buffer *addresses, struct error *err)
{
	buffer_add(addresses, slice_of(DEFAULT_DAEMON_SOCKET, sizeof DEFAULT_DAEMON_SOCKET));
	return rendezvous_list(addresses, err);
}

bool proxies_list(struct proxies *proxies, const char *daemon, struct error *err)
{
	const char *named = daemon ? daemon : getenv("POSTERN_DAEMON");
	if (!(proxies->sandboxes = json_array()))
		return error_memory(err);
	if (named && *named && !list_one(proxies, named, err))
		return false;
	if (daemon)
		return true;
	AUTO(buffer_free) struct buffer addresses = buffer_with_limit(64 * MIB);
	if (!add_usual_addresses(&addresses, err))
		return false;
	/* Any of these may be absent, or may have ended just now. */
	for (struct slice rest = buffer_slice(&addresses), address; slice_cut(&rest, 0, &address);)
		list_one(proxies, (const char *)address.at, err);
	return true;
}

void proxies_free(struct proxies *proxies)
{
	json_decref(proxies->sandboxes);
}

json_t *proxies_find(const struct proxies *proxies, const char *name, struct error *err)
{
	json_t *found[2] = { NULL, NULL }, *sandbox;
	size_t count[2] = { 0, 0 }, index;
	json_array_foreach (proxies->sandboxes, index, sandbox) {
		if (strcmp(json_text_at(sandbox, "id"), name) == 0)
			return sandbox;
		bool is_others = json_number_at(sandbox, "uid") != geteuid();
		if (strcmp(json_text_at(sandbox, "name"), name) == 0) {
			found[is_others] = sandbox;
			count[is_others]++;
		}
	}
	size_t whose = count[0] ? 0 : 1;
	if (count[whose] == 1)
		return found[whose];
	if (count[whose])
		error_invalid(err, "%zu sandboxes are named %s; use an id from `postern ps`", count[whose],
			      name);
	else
		error_invalid(err, "there is no running sandbox %s; see `postern ps`", name);
	return NULL;
}

json_t *proxies_ask(const json_t *sandbox, json_t *request, struct error *err)
{
	json_auto_t *owned = request;
	AUTO(fd_closep) int socket = connect_to(json_text_at(sandbox, "proxy"), err);
	if (socket < 0 ||
	    (json_object_set(owned, "id", json_object_get(sandbox, "id")) != 0 && !error_memory(err)))
		return NULL;
	return control_ask(socket, MOVE(owned), NULL, err);
}

json_t *proxies_ask_any(const char *daemon, json_t *request)
{
	json_auto_t *owned = request;
	struct error ignored;
	AUTO(buffer_free) struct buffer addresses = buffer_with_limit(64 * MIB);
	const char *named = daemon ? daemon : getenv("POSTERN_DAEMON");
	if (named && *named)
		buffer_add(&addresses, slice_of(named, strlen(named) + 1));
	if (!daemon)
		add_usual_addresses(&addresses, &ignored);
	json_t *answer = NULL;
	for (struct slice rest = buffer_slice(&addresses), address;
	     !answer && slice_cut(&rest, 0, &address);) {
		AUTO(fd_closep) int socket = connect_to((const char *)address.at, &ignored);
		answer = socket < 0 ? NULL : control_ask(socket, json_incref(owned), NULL, &ignored);
	}
	return answer;
}
