/* One thread's event loop, with what makes its callbacks safe and cheap: work put off to the end of the turn,
 * coarse deadlines, and memory that its connections share. Only loop_post may be called from another
 * thread. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/list.h"

#include <event2/event.h>
#include <pthread.h>

/* How much one read takes from a socket. */
#define LOOP_READ_SIZE (256 * KIB)
/* One read's worth of plain text, with the rest of a TLS record that an earlier read began. */
#define LOOP_PLAIN_SIZE (LOOP_READ_SIZE + 32 * KIB)

enum { LOOP_SPARE_BUFFERS = 256 };

struct task {
	struct list node;
	void (*run)(struct task *task);
};

/* Fires up to a second late. Setting one costs no system call and no heap operation. */
struct deadline {
	struct list node;
	uint64_t at_ms;
	void (*expire)(struct deadline *deadline);
};

struct loop {
	struct event_base *base;
	bool stopping;
	struct list tasks, postponed, deadlines;
	struct event *tick;
	uint64_t now_ms; /* as of the last tick */

	pthread_mutex_t mailbox_lock;
	struct list mailbox;
	int mailbox_fd;
	struct event *mailbox_event;

	/* Scratch space, valid within one callback. */
	uint8_t *wire, *plain;
	int pipe[2]; /* for splice; empty between callbacks */

	struct buffer spares[LOOP_SPARE_BUFFERS];
	size_t spare_count, spare_bytes;
};

/* After a failure, still call loop_free. */
MUST_CHECK bool loop_init(struct loop *loop, struct error *err);
void loop_free(struct loop *loop);

/* Until `stopping` is set. */
void loop_run(struct loop *loop);

/* Runs the task once, after the events of this turn. So nothing is freed under its caller, and everything
 * that a turn writes to one socket leaves in one system call. */
static inline void loop_defer(struct loop *loop, struct task *task)
{
	if (!list_is_linked(&task->node))
		list_append(&loop->tasks, &task->node);
}

/* Like loop_defer, but the task waits for one more turn, which follows a pause of some microseconds. */
static inline void loop_postpone(struct loop *loop, struct task *task)
{
	if (!list_is_linked(&task->node))
		list_append(&loop->postponed, &task->node);
}

static inline void task_cancel(struct task *task)
{
	list_remove(&task->node);
}

/* The same from any thread. A task is either posted or deferred, never both. */
void loop_post(struct loop *loop, struct task *task);
void loop_unpost(struct loop *loop, struct task *task);

void deadline_set(struct loop *loop, struct deadline *deadline, unsigned seconds);

static inline void deadline_clear(struct deadline *deadline)
{
	list_remove(&deadline->node);
}

/* A connection holds memory only while it has bytes in flight: it borrows before it adds to a buffer, and
 * returns the memory once the buffer is empty. */
struct buffer *loop_borrow(struct loop *loop, struct buffer *buffer);
void loop_return(struct loop *loop, struct buffer *buffer);

static inline struct timeval milliseconds(unsigned count)
{
	return (struct timeval){ count / 1000, count % 1000 * 1000L };
}
