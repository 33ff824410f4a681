/* A signal can abort a call that we have not yet received, so the loop never waits. A call whose image has
 * still to be judged is held, unanswered, while another thread does that. */
#include "sandbox-setup/notifier.h"

#include "sandbox-setup/background.h"
#include "sandbox-setup/callers.h"
#include "sandbox-setup/capture.h"
#include "sandbox-setup/examiner.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum { MAX_HELD_CALLS = 4096 };

/* Of one copy of the filter. A container has another for each command that its runtime adds to it. */
struct listener {
	struct list link;
	struct notifier *notifier;
	int fd;
	struct event *on_call;
	bool has_seen_exec;
};

struct call {
	struct list link;
	struct listener *listener;
	uint64_t id;
	pid_t thread;
	struct image *image;
	/* Only a connect has these. */
	uint64_t cookie;
	uint32_t inner_pid;
};

struct job {
	struct image *image; /* NULL while no job is under way */
	pid_t caller;
	enum image_stage stage;
	struct image_verdict verdict;
};

struct notifier {
	int proc, root;
	struct event_base *loop;
	struct list listeners; /* the first is the workload's own */
	struct tags *tags;
	struct sentinel *sentinel;
	struct lineage *lineage;
	struct examiner *examiner;
	struct background *background;
	struct job job;
	struct list held;
	size_t held_count;
	struct callers callers;
};

/* If so, what was read about the caller is about it and not about a successor with its id. */
static bool is_waiting(const struct call *call)
{
	return ioctl(call->listener->fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

static void let_through(const struct call *call)
{
	struct seccomp_notif_resp response = { .id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	ioctl(call->listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void refuse(const struct call *call, int error)
{
	ioctl(call->listener->fd, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call->id, .error = -error });
}

/* The next image that must be judged before the call goes on, or NULL. */
static struct image *awaited_image(const struct call *call)
{
	if (call->image->stage != IMAGE_JUDGED)
		return call->image;
	for (struct image *image = call->image->ancestor; image && call->cookie; image = image->ancestor)
		if (image->stage == IMAGE_NEW)
			return image;
	return NULL;
}

static void complete(struct notifier *notifier, const struct call *call)
{
	if (call->cookie && is_waiting(call))
		tags_put(notifier->tags, call->cookie, call->image, call->inner_pid);
	let_through(call);
}

static void drop_held(struct notifier *notifier, struct call *call)
{
	list_remove(&call->link);
	notifier->held_count--;
	image_release(call->image);
	free(call);
}

static bool begin_job(struct notifier *notifier, const struct call *call, struct image *image)
{
	notifier->job =
		(struct job){ .image = image_hold(image), .caller = image == call->image ? call->thread : 0 };
	if (is_waiting(call) && background_begin(notifier->background))
		return true;
	image_release(MOVE(notifier->job.image));
	return false;
}

static void advance_held_calls(struct notifier *notifier)
{
	LIST_EACH (node, &notifier->held) {
		struct call *call = CONTAINER_OF(node, struct call, link);
		struct image *awaited = awaited_image(call);
		if (!awaited)
			complete(notifier, call);
		else if (notifier->job.image || begin_job(notifier, call, awaited))
			continue;
		else
			let_through(call);
		drop_held(notifier, call);
	}
}

static void do_job(void *context)
{
	struct notifier *notifier = context;
	struct job *job = &notifier->job;
	job->stage = examiner_judge(notifier->examiner, job->image, job->caller, &job->verdict);
}

static void on_job_done(void *context)
{
	struct notifier *notifier = context;
	struct job *job = &notifier->job;
	if (job->stage != IMAGE_NEW) {
		job->image->stage = job->stage;
		job->image->verdict = job->verdict;
	}
	image_release(MOVE(job->image));
	advance_held_calls(notifier);
}

/* A call that cannot be held goes through with nothing judged, which earns no rights. */
static void complete_when_judged(struct notifier *notifier, const struct call *call)
{
	if (!awaited_image(call)) {
		complete(notifier, call);
		return;
	}
	struct call *held = notifier->held_count < MAX_HELD_CALLS ? malloc(sizeof *held) : NULL;
	if (!held) {
		let_through(call);
		return;
	}
	*held = *call;
	image_hold(held->image);
	list_append(&notifier->held, &held->link);
	notifier->held_count++;
	if (!notifier->job.image)
		advance_held_calls(notifier);
}

/* Only a hint, to spare work: the caller can still change the address. */
static bool seems_to_stay_inside(const struct seccomp_notif *request)
{
	struct sockaddr_storage address = { 0 };
	size_t len = size_min((uint32_t)request->data.args[2], sizeof(struct sockaddr_in6));
	struct ip ip;
	uint16_t port;
	return process_read_memory((pid_t)request->pid, request->data.args[1], &address, len) &&
	       (!ip_from_sockaddr((struct sockaddr *)&address, &ip, &port) || port == CAPTURE_DNS_PORT ||
		capture_is_local(&ip));
}

static bool read_tcp_cookie(int socket, uint64_t *cookie)
{
	int protocol;
	return getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){ sizeof protocol }) == 0 &&
	       protocol == IPPROTO_TCP &&
	       getsockopt(socket, SOL_SOCKET, SO_COOKIE, cookie, &(socklen_t){ sizeof *cookie }) == 0;
}

static void note_connect(struct notifier *notifier, const struct seccomp_notif *request, struct call *call)
{
	if (seems_to_stay_inside(request))
		return;
	AUTO(fd_closep) int socket = -1;
	const struct caller *caller = callers_find(&notifier->callers, notifier->lineage, notifier->proc,
						   call->thread, (int)request->data.args[0], &socket);
	if (caller && read_tcp_cookie(socket, &call->cookie)) {
		call->image = caller->image;
		call->inner_pid = caller->inner_pid;
	}
}

static bool read_caller(const struct notifier *notifier, const struct call *call, struct process *process)
{
	return process_read(notifier->proc, call->thread, process) && is_waiting(call);
}

/* After an exec that we missed, a process would keep the identity that it had. So this can fail. */
static bool note_exec(struct notifier *notifier, struct call *call)
{
	struct process process;
	if (!read_caller(notifier, call, &process))
		return false;
	callers_forget(&notifier->callers, process.pid);
	struct image *ancestor;
	if (!lineage_note_exec(notifier->lineage, &process, !call->listener->has_seen_exec, &ancestor))
		return false;
	call->listener->has_seen_exec = true;
	if (ancestor && ancestor->stage != IMAGE_JUDGED &&
	    process_same_layout(&ancestor->key, &process.key) &&
	    examiner_must_watch(notifier->examiner, ancestor))
		call->image = ancestor;
	return true;
}

/* Were it missed, a later call could pass for the start. No error would stop the loader, so it is killed. */
static void note_start(struct notifier *notifier, const struct call *call)
{
	struct process process;
	if (!lineage_awaits_start(notifier->lineage, call->thread))
		return;
	if (read_caller(notifier, call, &process)) {
		lineage_note_start(notifier->lineage, &process);
		sentinel_note_start(notifier->sentinel, &process);
	} else if (is_waiting(call)) {
		kill(call->thread, SIGKILL);
	}
}

/* Sets call->image if the call must wait until that is judged. False if the call must not go on. */
static bool note_call(struct notifier *notifier, const struct seccomp_notif *request, struct call *call)
{
	if (request->data.nr == SYS_execve || request->data.nr == SYS_execveat)
		return note_exec(notifier, call);
	if (request->data.nr == SYS_connect)
		note_connect(notifier, request, call);
	else
		note_start(notifier, call);
	return true;
}

static bool may_go_on(int number)
{
	for (size_t i = 0; i < COUNT_OF(supervisor_calls); i++)
		if (supervisor_calls[i].number == number)
			return true;
	return false;
}

static void drop_listener(struct listener *listener)
{
	struct notifier *notifier = listener->notifier;
	LIST_EACH (node, &notifier->held) {
		struct call *call = CONTAINER_OF(node, struct call, link);
		if (call->listener == listener)
			drop_held(notifier, call);
	}
	list_remove(&listener->link);
	if (listener->on_call)
		event_free(listener->on_call);
	close(listener->fd);
	free(listener);
}

static void note_last_exit(struct listener *listener)
{
	struct notifier *notifier = listener->notifier;
	if (notifier->listeners.next != &listener->link) {
		drop_listener(listener);
		return;
	}
	event_del(listener->on_call);
	sentinel_note_end(notifier->sentinel);
}

static void on_call(int fd, UNUSED short what, void *context)
{
	struct listener *listener = context;
	struct notifier *notifier = listener->notifier;
	/* libevent reports the end of the last process as readable too, and receiving could then block. */
	struct pollfd state = { .fd = fd, .events = POLLIN };
	if (poll(&state, 1, 0) < 0 || !(state.revents & POLLIN)) {
		if (state.revents & POLLHUP)
			note_last_exit(listener);
		return;
	}
	struct seccomp_notif request = { 0 };
	if (ioctl(fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
		return;
	struct call call = { .listener = listener, .id = request.id, .thread = (pid_t)request.pid };
	if (!may_go_on(request.data.nr))
		refuse(&call, sentinel_note_refusal(notifier->sentinel, &request));
	else if (notifier->tags && !note_call(notifier, &request, &call))
		refuse(&call, EAGAIN);
	else if (call.image)
		complete_when_judged(notifier, &call);
	else
		let_through(&call);
}

static bool prepare_to_identify(struct notifier *notifier, struct event_base *loop,
				const struct supervisor_config *config, struct error *err)
{
	notifier->proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	char self[16] = "";
	uint64_t pid;
	if (readlinkat(notifier->proc, "self", self, sizeof self - 1) < 0 ||
	    !slice_to_uint(slice_of_string(self), INT32_MAX, &pid) || (pid_t)pid != getpid())
		return error_set(
			err, ERROR_SYSTEM,
			"cannot identify programs: /proc is not that of this pid namespace. Mount a new one");
	notifier->lineage = lineage_new(notifier->proc, notifier->root);
	notifier->examiner = examiner_new(notifier->proc, notifier->root, config->hash_cache);
	notifier->background = background_new(loop, do_job, on_job_done, notifier);
	bool ready = notifier->lineage && notifier->examiner && notifier->background;
	for (size_t i = 0; ready && i < config->binary_count; i++)
		ready = examiner_expect(notifier->examiner, config->binaries[i]);
	return ready || error_errno(err, "cannot prepare to identify programs");
}

bool notifier_add(struct notifier *notifier, int fd)
{
	struct listener *listener = malloc(sizeof *listener);
	if (!listener) {
		close(fd);
		return false;
	}
	*listener = (struct listener){ .notifier = notifier, .fd = fd };
	list_append(&notifier->listeners, &listener->link);
	/* Caller and supervisor then take turns on one core. Before Linux 6.6 this fails, and calls are
	 * slower. */
	ioctl(fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	listener->on_call = event_new(notifier->loop, fd, EV_READ | EV_PERSIST, on_call, listener);
	if (listener->on_call && event_add(listener->on_call, NULL) == 0)
		return true;
	drop_listener(listener);
	return false;
}

struct notifier *notifier_new(struct event_base *loop, struct supervisor_config *config, struct tags *tags,
			      struct sentinel *sentinel, struct error *err)
{
	AUTO(notifier_freep) struct notifier *notifier = malloc(sizeof *notifier);
	if (!notifier) {
		error_memory(err);
		return NULL;
	}
	*notifier = (struct notifier){
		.loop = loop,
		.proc = -1,
		.root = fd_move(&config->root),
		.tags = tags,
		.sentinel = sentinel,
	};
	list_init(&notifier->held);
	list_init(&notifier->listeners);
	if (tags && !prepare_to_identify(notifier, loop, config, err))
		return NULL;
	if (!notifier_add(notifier, fd_move(&config->notifier))) {
		error_memory(err);
		return NULL;
	}
	return MOVE(notifier);
}

void notifier_free(struct notifier *notifier)
{
	if (!notifier)
		return;
	if (notifier->examiner)
		examiner_cancel(notifier->examiner);
	background_free(notifier->background);
	image_release(notifier->job.image);
	LIST_EACH (node, &notifier->listeners)
		drop_listener(CONTAINER_OF(node, struct listener, link));
	callers_free(&notifier->callers);
	examiner_free(notifier->examiner);
	lineage_free(notifier->lineage);
	fd_closep(&notifier->proc);
	fd_closep(&notifier->root);
	free(notifier);
}
