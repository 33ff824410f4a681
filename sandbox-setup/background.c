#include "sandbox-setup/background.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct background {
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
	struct background *background = argument;
	while (TEMP_FAILURE_RETRY(sem_wait(&background->begun)) == 0 && !background->ending) {
		background->work(background->context);
		eventfd_write(background->finished, 1);
	}
	return NULL;
}

static void on_finished(int fd, UNUSED short what, void *argument)
{
	struct background *background = argument;
	eventfd_t count;
	if (eventfd_read(fd, &count) == 0)
		background->done(background->context);
}

struct background *background_new(struct event_base *loop, void (*work)(void *), void (*done)(void *),
				  void *context)
{
	struct background *background = malloc(sizeof *background);
	if (!background)
		return NULL;
	*background = (struct background){ .work = work,
					   .done = done,
					   .context = context,
					   .finished = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
	sem_init(&background->begun, 0, 0);
	background->on_finished =
		event_new(loop, background->finished, EV_READ | EV_PERSIST, on_finished, background);
	if (background->finished >= 0 && background->on_finished &&
	    event_add(background->on_finished, NULL) == 0)
		return background;
	background_free(background);
	return NULL;
}

void background_free(struct background *background)
{
	if (!background)
		return;
	if (background->started) {
		background->ending = true;
		sem_post(&background->begun);
		pthread_join(background->thread, NULL);
	}
	if (background->on_finished)
		event_free(background->on_finished);
	fd_closep(&background->finished);
	sem_destroy(&background->begun);
	free(background);
}

bool background_begin(struct background *background)
{
	if (!background->started)
		background->started = pthread_create(&background->thread, NULL, run, background) == 0;
	return background->started && sem_post(&background->begun) == 0;
}
