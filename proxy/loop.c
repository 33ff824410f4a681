#include "proxy/loop.h"

#include "common/clock.h"
#include "common/recycle.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#define TICK_MS 500
/* The kernel adds up to 50 µs of slack. */
#define PAUSE_NS 30000
/* ASan must see a buffer being freed, and tests must be able to make the next one fail. */
#ifdef __SANITIZE_ADDRESS__
#define SPARE_BYTES 0
#else
#define SPARE_BYTES (4 * MIB)
#endif

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct loop *loop = argument;
	loop->now_ms = clock_coarse_ms();
	recycle_empty();
	/* One expiry may clear any other deadline, so gather them first. */
	struct list due;
	list_init(&due);
	LIST_EACH (node, &loop->deadlines) {
		if (CONTAINER_OF(node, struct deadline, node)->at_ms <= loop->now_ms) {
			list_remove(node);
			list_append(&due, node);
		}
	}
	for (struct deadline *deadline; (deadline = LIST_FRONT(&due, struct deadline, node));) {
		deadline_clear(deadline);
		deadline->expire(deadline);
	}
}

void deadline_set(struct loop *loop, struct deadline *deadline, unsigned seconds)
{
	deadline->at_ms = loop->now_ms + TICK_MS + 1000ULL * seconds;
	list_remove(&deadline->node);
	list_append(&loop->deadlines, &deadline->node);
}

static struct task *take_posted(struct loop *loop)
{
	pthread_mutex_lock(&loop->mailbox_lock);
	struct task *task = LIST_FRONT(&loop->mailbox, struct task, node);
	if (task)
		task_cancel(task);
	pthread_mutex_unlock(&loop->mailbox_lock);
	return task;
}

static void on_mail(evutil_socket_t fd, UNUSED short events, void *argument)
{
	eventfd_t count;
	eventfd_read(fd, &count);
	for (struct task *task; (task = take_posted(argument));)
		task->run(task);
}

void loop_post(struct loop *loop, struct task *task)
{
	pthread_mutex_lock(&loop->mailbox_lock);
	if (list_is_empty(&loop->mailbox))
		eventfd_write(loop->mailbox_fd, 1);
	if (!list_is_linked(&task->node))
		list_append(&loop->mailbox, &task->node);
	pthread_mutex_unlock(&loop->mailbox_lock);
}

void loop_unpost(struct loop *loop, struct task *task)
{
	pthread_mutex_lock(&loop->mailbox_lock);
	task_cancel(task);
	pthread_mutex_unlock(&loop->mailbox_lock);
}

struct buffer *loop_borrow(struct loop *loop, struct buffer *buffer)
{
	if (!buffer->memory && loop->spare_count) {
		const struct buffer *spare = &loop->spares[--loop->spare_count];
		loop->spare_bytes -= spare->capacity;
		buffer->memory = spare->memory;
		buffer->capacity = spare->capacity;
	}
	buffer->wipe = true;
	return buffer;
}

void loop_return(struct loop *loop, struct buffer *buffer)
{
	if (buffer->memory && buffer->capacity <= MIB && loop->spare_count < LOOP_SPARE_BUFFERS &&
	    loop->spare_bytes + buffer->capacity <= SPARE_BYTES) {
		loop->spare_bytes += buffer->capacity;
		loop->spares[loop->spare_count++] = *buffer;
		buffer->memory = NULL;
	}
	buffer_free(buffer);
}

DEFINE_CLEANUP(struct event_config *, event_config_free)

/* Left to itself, libevent takes its choice from the environment, and settles for poll or select. */
static struct event_base *base_new(void)
{
	AUTO(event_config_freep) struct event_config *config = event_config_new();
	if (!config || event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV) < 0 ||
	    event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE) < 0)
		return NULL;
	return event_base_new_with_config(config);
}

bool loop_init(struct loop *loop, struct error *err)
{
	*loop = (struct loop){ .mailbox_lock = PTHREAD_MUTEX_INITIALIZER, .pipe = { -1, -1 } };
	list_init(&loop->tasks);
	list_init(&loop->postponed);
	list_init(&loop->deadlines);
	list_init(&loop->mailbox);
	loop->now_ms = clock_coarse_ms();
	loop->mailbox_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->mailbox_fd < 0 || pipe2(loop->pipe, O_CLOEXEC | O_NONBLOCK) != 0)
		return error_errno(err, "cannot start an event loop");
	/* A smaller pipe is only slower. */
	fcntl(loop->pipe[0], F_SETPIPE_SZ, (int)LOOP_READ_SIZE);

	loop->wire = malloc(LOOP_READ_SIZE);
	loop->plain = malloc(LOOP_PLAIN_SIZE);
	loop->base = base_new();
	if (!loop->wire || !loop->plain || !loop->base)
		return error_errno(err, "cannot start an event loop");
	loop->tick = event_new(loop->base, -1, EV_PERSIST, on_tick, loop);
	loop->mailbox_event = event_new(loop->base, loop->mailbox_fd, EV_READ | EV_PERSIST, on_mail, loop);
	struct timeval interval = milliseconds(TICK_MS);
	if (!loop->tick || !loop->mailbox_event || event_add(loop->tick, &interval) != 0 ||
	    event_add(loop->mailbox_event, NULL) != 0)
		return error_memory(err);
	return true;
}

static void run_tasks(struct list *tasks)
{
	for (struct task *task; (task = LIST_FRONT(tasks, struct task, node));) {
		task_cancel(task);
		task->run(task);
	}
}

static void take_turn(struct loop *loop, int flags)
{
	if (event_base_loop(loop->base, EVLOOP_ONCE | flags) < 0)
		abort();
	run_tasks(&loop->tasks);
}

void loop_run(struct loop *loop)
{
	recycle_begin();
	run_tasks(&loop->tasks);
	while (!loop->stopping || !list_is_empty(&loop->postponed)) {
		if (list_is_empty(&loop->postponed)) {
			take_turn(loop, 0);
			continue;
		}
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
		take_turn(loop, EVLOOP_NONBLOCK);
		run_tasks(&loop->postponed);
		run_tasks(&loop->tasks);
	}
	recycle_end();
}

void loop_free(struct loop *loop)
{
	while (loop->spare_count)
		buffer_free(&loop->spares[--loop->spare_count]);
	if (loop->tick)
		event_free(loop->tick);
	if (loop->mailbox_event)
		event_free(loop->mailbox_event);
	if (loop->base)
		event_base_free(loop->base);
	free(loop->wire);
	free(loop->plain);
	fd_closep(&loop->mailbox_fd);
	fd_closep(&loop->pipe[0]);
	fd_closep(&loop->pipe[1]);
}
