#include "credstore/broker.h"

#include "common/table.h"
#include "credstore/channel.h"
#include "credstore/placeholder.h"
#include "credstore/secret.h"
#include "credstore/supply.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { BROKER_SOCKET = 3 };

/* Each attached entry has a thread, so a slow source delays no other. */
struct worker {
	struct supply *supply;
	int queue[2]; /* a pipe of pointers to requests */
	sem_t *saved;
};

struct service {
	struct store *store;
	struct table workers;
	bool is_sealed;
	size_t saves;
	sem_t saved;
};

static bool wants(const json_t *request, const char *what)
{
	return slice_equal(json_member(request, "want"), slice_of_string(what));
}

/* The launcher learns how the values look, and no more. */
static void reduce_to_shapes(json_t *fields)
{
	const char *field;
	json_t *answer;
	json_object_foreach (fields, field, answer) {
		struct placeholder_shape shape = placeholder_shape_of(json_member(answer, "value"));
		json_object_set_new(answer, "prefix", json_of_slice(shape.prefix));
		json_object_set_new(answer, "length", json_integer((json_int_t)shape.length));
		json_object_del(answer, "value");
	}
}

static void answer_request(const struct worker *worker, json_t *request)
{
	int64_t lifetime_ms;
	json_t *fields = supply_fields(worker->supply, wants(request, "fresh"), &lifetime_ms);
	if (wants(request, "shapes"))
		reduce_to_shapes(fields);
	/* The proxy must not wait for an answer that is lost. */
	if (json_object_set_new(request, "fields", fields) != 0 ||
	    json_object_set_new(request, "lifetime_ms", json_integer(lifetime_ms)) != 0 ||
	    !channel_send(BROKER_SOCKET, json_incref(request), 0))
		shutdown(BROKER_SOCKET, SHUT_RDWR);
}

static void *work(void *argument)
{
	const struct worker *worker = argument;
	json_t *request;
	while (TEMP_FAILURE_RETRY(read(worker->queue[0], &request, sizeof request)) == sizeof request) {
		if (wants(request, "save")) {
			supply_save(worker->supply, json_string_value(json_object_get(request, "field")),
				    json_object_get(request, "value"));
			sem_post(worker->saved);
		} else {
			answer_request(worker, request);
		}
		json_decref(request);
	}
	return NULL;
}

static bool start_worker(struct service *service, const char *name, const json_t *entry, struct error *err)
{
	AUTO(freep) struct worker *worker = calloc(1, sizeof *worker);
	pthread_t thread;
	if (!worker)
		return error_memory(err);
	worker->saved = &service->saved;
	worker->supply = supply_new(service->store, name, entry, err);
	if (!worker->supply)
		return false;
	if (pipe2(worker->queue, O_CLOEXEC) != 0 || pthread_create(&thread, NULL, work, worker) != 0)
		return error_errno(err, "cannot start a thread");
	return table_put(&service->workers, slice_of_string(name), MOVE(worker)) || error_memory(err);
}

static json_t *describe(const json_t *entry)
{
	json_t *settings = supply_settings_of(entry), *files = json_array(), *variables = json_array();
	const char *field;
	const json_t *source;
	json_object_foreach (json_object_get(entry, "fields"), field, source) {
		json_array_append(files, json_object_get(source, "file"));
		json_array_append(variables, json_object_get(source, "env"));
		if (json_object_get(source, "vault")) {
			json_array_append_new(variables, json_string("VAULT_TOKEN"));
			json_array_append_new(variables, json_string("VAULT_SECRET_ID"));
		}
	}
	json_object_set_new(settings, "files", files);
	json_object_set_new(settings, "variables", variables);
	return settings;
}

/* The request is kept, since its name is the worker's. */
static void attach(struct service *service, const json_t *request)
{
	const char *name = json_string_value(json_object_get(request, "provider"));
	struct error err;
	if (!service->store)
		service->store = store_open(false, &err);
	secret_wipe_variable(STORE_PASSPHRASE_VARIABLE);
	AUTO(secret_json_freep) json_t *entries = service->store ? store_read(service->store, &err) : NULL;
	const json_t *entry = json_object_get(entries, name);
	bool is_done = entries && (!entry || start_worker(service, name, entry, &err));
	channel_send(BROKER_SOCKET,
		     is_done ? json_pack("{so}", "settings", entry ? describe(entry) : json_null())
			     : json_pack("{so}", "error", json_of_error(&err)),
		     0);
}

/* In place, as setenv would free what other threads may hold. */
static void drop_from_path(json_int_t index)
{
	char *path = getenv("PATH"), *entry = path;
	for (; entry && index > 0; index--)
		if ((entry = strchr(entry, ':')))
			entry++;
	const char *end = entry ? strchr(entry, ':') : NULL;
	if (end)
		memmove(entry, end + 1, strlen(end));
	else if (entry)
		*(entry == path ? entry : entry - 1) = '\0';
}

/* Takes the request. Until it is sealed, the broker keeps the terminal, where a command may ask for a
 * password. */
static void dispatch(struct service *service, json_t *request)
{
	const struct worker *worker = table_get(&service->workers, json_member(request, "provider"));
	bool is_save = wants(request, "save");
	if (wants(request, "attach") && !service->is_sealed) {
		attach(service, request);
	} else if (wants(request, "seal")) {
		service->is_sealed = true;
		setsid();
		json_decref(request);
	} else if (wants(request, "unlist")) {
		drop_from_path(json_integer_value(json_object_get(request, "index")));
		json_decref(request);
	} else if (worker && TEMP_FAILURE_RETRY(write(worker->queue[1], &request, sizeof request)) > 0) {
		service->saves += is_save;
	} else {
		json_decref(request);
	}
}

static void ignore_signal(UNUSED int number)
{
}

/* It holds none of the sandbox's streams open. */
static bool detach(int socket)
{
	int moved = fcntl(socket, F_DUPFD, BROKER_SOCKET + 1), null = open("/dev/null", O_RDWR);
	for (int fd = 0; fd < BROKER_SOCKET; fd++)
		if (dup2(null, fd) < 0)
			return false;
	prctl(PR_SET_NAME, "postern-broker");
	signal(SIGPIPE, ignore_signal);
	signal(SIGCHLD, SIG_DFL);
	return dup3(moved, BROKER_SOCKET, O_CLOEXEC) >= 0 && close_range(BROKER_SOCKET + 1, ~0U, 0) == 0 &&
	       prctl(PR_SET_DUMPABLE, 0) == 0;
}

static _Noreturn void serve(int socket, json_t *entries)
{
	static struct service service;
	json_t *request;
	if (!detach(socket) || sem_init(&service.saved, 0, 0) != 0 ||
	    (entries && !(service.store = store_in_memory(entries))))
		_exit(EXIT_FAILURE);
	while ((request = channel_receive(BROKER_SOCKET, 0)))
		dispatch(&service, request);
	while (service.saves)
		service.saves -= sem_wait(&service.saved) == 0;
	supply_halt_grants();
	if (getsid(0) == getpid())
		kill(0, SIGTERM); /* and with it any command that still runs */
	_exit(EXIT_SUCCESS);
}

bool broker_start(struct broker *broker, json_t *entries, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return error_errno(err, "cannot start the process that reads the credential store");
	pid_t pid = fork();
	if (!pid)
		serve(ends[1], entries);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return error_errno(err, "cannot start the process that reads the credential store");
	}
	*broker = (struct broker){ .pid = pid, .socket = ends[0] };
	return true;
}

static json_t *ask(const struct broker *broker, const char *name, const char *want, const char *key,
		   struct error *err)
{
	bool is_sent = channel_send(broker->socket, json_pack("{ss ss}", "provider", name, "want", want), 0);
	AUTO(secret_json_freep) json_t *answer = is_sent ? channel_receive(broker->socket, 0) : NULL;
	if (!answer)
		error_errno(err, "cannot ask the process that reads the credential store");
	else if (!json_object_get(answer, key))
		error_invalid(err, "%.*s", SLICE_ARGS(json_member(answer, "error")));
	return json_incref(json_object_get(answer, key));
}

json_t *broker_attach(const struct broker *broker, const char *name, struct error *err)
{
	return ask(broker, name, "attach", "settings", err);
}

json_t *broker_ask_for_shapes(const struct broker *broker, const char *name, struct error *err)
{
	return ask(broker, name, "shapes", "fields", err);
}

static bool tell(const struct broker *broker, json_t *request, struct error *err)
{
	return channel_send(broker->socket, request, 0) ||
	       error_errno(err, "the process that reads the credential store has failed");
}

bool broker_seal(const struct broker *broker, struct error *err)
{
	return tell(broker, json_pack("{ss}", "want", "seal"), err);
}

bool broker_drop_from_path(const struct broker *broker, size_t index, struct error *err)
{
	return tell(broker, json_pack("{ss sI}", "want", "unlist", "index", (json_int_t)index), err);
}

void broker_stop(struct broker *broker)
{
	if (!broker->pid)
		return;
	shutdown(broker->socket, SHUT_WR);
	close(broker->socket);
	TEMP_FAILURE_RETRY(waitpid(broker->pid, NULL, 0));
	broker->pid = 0;
}
