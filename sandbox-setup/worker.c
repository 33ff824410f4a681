#include "sandbox-setup/worker.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct worker {
	void (*work)(void *), (*done)(void *);
	void *context;
	pthread_t thread;
	bool started;
	atomic_bool ending;
	sem_t begun;
	int finished;
	struct event *on_finished;
};

static void *run(void *argument)
{
	struct worker *worker = argument;
	while (TEMP_FAILURE_RETRY(sem_wait(&worker->begun)) == 0 && !worker->ending) {
		worker->work(worker->context);
		eventfd_write(worker->finished, 1);
	}
	return NULL;
}

static void on_finished(int fd, UNUSED short what, void *argument)
{
	struct worker *worker = argument;
	eventfd_t count;
	if (eventfd_read(fd, &count) == 0)
		worker->done(worker->context);
}

struct worker *worker_new(struct event_base *loop, void (*work)(void *), void (*done)(void *), void *context)
{
	struct worker *worker = malloc(sizeof *worker);
	if (!worker)
		return NULL;
	*worker = (struct worker){ .work = work,
				   .done = done,
				   .context = context,
				   .finished = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
	sem_init(&worker->begun, 0, 0);
	worker->on_finished = event_new(loop, worker->finished, EV_READ | EV_PERSIST, on_finished, worker);
	if (worker->finished >= 0 && worker->on_finished && event_add(worker->on_finished, NULL) == 0)
		return worker;
	worker_free(worker);
	return NULL;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	if (worker->started) {
		worker->ending = true;
		sem_post(&worker->begun);
		pthread_join(worker->thread, NULL);
	}
	if (worker->on_finished)
		event_free(worker->on_finished);
	fd_closep(&worker->finished);
	sem_destroy(&worker->begun);
	free(worker);
}

bool worker_begin(struct worker *worker)
{
	if (!worker->started)
		worker->started = pthread_create(&worker->thread, NULL, run, worker) == 0;
	return worker->started && sem_post(&worker->begun) == 0;
}
