#include "proxy/worker.h"

#include "audit/chain.h"

#include <errno.h>
#include <sched.h>

/* Writing one holds up the next request, so batches are large enough for that to be rare. */
#define BATCH_SIZE (256 * KIB)
#define BATCH_OVERDUE_SIZE (BATCH_SIZE + 64 * KIB)
/* Set aside at the start, so that what was allowed is logged even when memory has run out. */
#define BATCH_RESERVE (3 * BATCH_SIZE)
#define BATCH_LIMIT (64 * MIB)
#define BATCH_MS 40

static bool time_batch(struct worker *worker)
{
	struct timeval wait = milliseconds(BATCH_MS);
	return event_add(worker->batch_timer, &wait) == 0;
}

void worker_flush_log(struct worker *worker)
{
	worker->log_is_behind = buffer_len(&worker->batch) && !audit_log_append(worker->log, &worker->batch);
	if (worker->log_is_behind)
		time_batch(worker);
}

static void add_to_batch(struct worker *worker, const struct audit_record *record)
{
	struct buffer *batch = &worker->batch;
	size_t len = buffer_len(batch);
	audit_record_write(batch, record);
	if (buffer_reserve(batch, CHAIN_SEAL_LEN))
		return;
	buffer_truncate(batch, len);
	batch->failed = false;
	audit_log_note_loss(worker->log);
}

void worker_log(struct worker *worker, const struct audit_record *record)
{
	bool is_timed = buffer_len(&worker->batch) || time_batch(worker);
	add_to_batch(worker, record);
	metrics_count(&worker->metrics, record);
	/* A full batch waits for the end of the turn, so that the response that filled it leaves first. */
	if (!is_timed || worker->log_is_behind || buffer_len(&worker->batch) >= BATCH_OVERDUE_SIZE)
		worker_flush_log(worker);
	else if (buffer_len(&worker->batch) >= BATCH_SIZE)
		loop_defer(&worker->loop, &worker->write_batch);
}

static void on_batch_timer(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	worker_flush_log(argument);
}

static void on_write_batch(struct task *task)
{
	worker_flush_log(CONTAINER_OF(task, struct worker, write_batch));
}

static void on_stop(struct task *task)
{
	CONTAINER_OF(task, struct worker, stop)->loop.stopping = true;
}

static void *run(void *argument)
{
	struct worker *worker = argument;
	loop_run(&worker->loop);
	worker_flush_log(worker);
	if (worker->log_is_behind)
		audit_log_note_loss(worker->log);
	return NULL;
}

static void worker_free(struct worker *worker)
{
	resolver_free(worker->resolver);
	if (worker->batch_timer)
		event_free(worker->batch_timer);
	buffer_free(&worker->batch);
	loop_free(&worker->loop);
}

static bool worker_start(struct worker *worker, struct audit_log *log, struct error *err)
{
	worker->log = log;
	worker->batch = buffer_with_limit(BATCH_LIMIT);
	worker->stop.run = on_stop;
	worker->write_batch.run = on_write_batch;
	if (!loop_init(&worker->loop, err))
		return false;
	worker->resolver = resolver_new(worker->loop.base);
	worker->batch_timer = evtimer_new(worker->loop.base, on_batch_timer, worker);
	if (!worker->resolver || !worker->batch_timer || !buffer_reserve(&worker->batch, BATCH_RESERVE))
		return error_memory(err);
	errno = pthread_create(&worker->thread, NULL, run, worker);
	return !errno || error_errno(err, "cannot start a worker thread");
}

size_t workforce_processors(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
}

bool workforce_start(struct workforce *workforce, size_t count, struct error *err)
{
	workforce->workers = calloc(count, sizeof *workforce->workers);
	if (!workforce->workers)
		return error_memory(err);
	for (; workforce->count < count; workforce->count++) {
		struct worker *worker = &workforce->workers[workforce->count];
		if (!worker_start(worker, workforce->log, err)) {
			worker_free(worker);
			return false;
		}
	}
	return true;
}

void workforce_stop(struct workforce *workforce)
{
	for (size_t i = 0; i < workforce->count; i++)
		loop_post(&workforce->workers[i].loop, &workforce->workers[i].stop);
	for (size_t i = 0; i < workforce->count; i++) {
		pthread_join(workforce->workers[i].thread, NULL);
		worker_free(&workforce->workers[i]);
	}
	free(MOVE(workforce->workers));
	workforce->count = 0;
}
