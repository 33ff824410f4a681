#include "console/attendant.h"

#include "console/calls.h"

#include <pthread.h>
#include <stdatomic.h>

struct attendant {
	char *log, *daemon; /* copies, as it may outlast the console */
	void (*on_answer)(void *context);
	void *context;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	/* The buffers are the attendant's own while it works, and otherwise the server's. */
	_Atomic enum { ATTENDANT_LISTENING, ATTENDANT_WORKING, ATTENDANT_DONE } state;
	bool is_dismissed;
	struct buffer request, answer;
};

static atomic_uint attendant_count;

bool attendant_is_available(void)
{
	return attendant_count < ATTENDANT_MOST;
}

/* Tells of the last answer, if there was a request, and waits for the next. False once dismissed. */
static bool await_request(struct attendant *attendant, bool has_answered)
{
	pthread_mutex_lock(&attendant->lock);
	if (has_answered && !attendant->is_dismissed) {
		attendant->state = ATTENDANT_DONE;
		attendant->on_answer(attendant->context);
	}
	while (attendant->state != ATTENDANT_WORKING && !attendant->is_dismissed)
		pthread_cond_wait(&attendant->changed, &attendant->lock);
	bool goes_on = !attendant->is_dismissed;
	pthread_mutex_unlock(&attendant->lock);
	return goes_on;
}

static void attendant_free(struct attendant *attendant)
{
	buffer_free(&attendant->request);
	buffer_free(&attendant->answer);
	free(attendant->log);
	free(attendant->daemon);
	free(attendant);
}
DEFINE_CLEANUP(struct attendant *, attendant_free)

static void *work(void *argument)
{
	struct attendant *attendant = argument;
	struct calls calls = { .log = attendant->log, .daemon = attendant->daemon };
	for (bool has_answered = false; await_request(attendant, has_answered); has_answered = true) {
		calls_answer(&calls, buffer_slice(&attendant->request), &attendant->answer);
		buffer_clear(&attendant->request);
	}
	calls_free(&calls);
	attendant_free(attendant);
	attendant_count--;
	return NULL;
}

struct attendant *attendant_hire(const struct console_options *options, void (*on_answer)(void *),
				 void *context)
{
	AUTO(attendant_freep) struct attendant *attendant = malloc(sizeof *attendant);
	if (!attendant)
		return NULL;
	*attendant = (struct attendant){
		.log = strdup(options->log),
		.daemon = options->daemon ? strdup(options->daemon) : NULL,
		.on_answer = on_answer,
		.context = context,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.request = buffer_with_limit(CALLS_REQUEST_LIMIT),
		.answer = buffer_with_limit(CALLS_ANSWER_LIMIT),
	};
	pthread_t thread;
	if (!attendant->log || (options->daemon && !attendant->daemon) ||
	    pthread_create(&thread, NULL, work, attendant) != 0)
		return NULL;
	pthread_detach(thread);
	attendant_count++;
	return MOVE(attendant);
}

void attendant_dismiss(struct attendant *attendant)
{
	if (!attendant)
		return;
	pthread_mutex_lock(&attendant->lock);
	attendant->is_dismissed = true;
	pthread_cond_signal(&attendant->changed);
	pthread_mutex_unlock(&attendant->lock);
}

bool attendant_hear(struct attendant *attendant, struct slice piece, bool is_last)
{
	if (attendant->state != ATTENDANT_LISTENING || !buffer_add(&attendant->request, piece))
		return false;
	if (!is_last)
		return true;
	pthread_mutex_lock(&attendant->lock);
	attendant->state = ATTENDANT_WORKING;
	pthread_cond_signal(&attendant->changed);
	pthread_mutex_unlock(&attendant->lock);
	return true;
}

bool attendant_has_answer(struct attendant *attendant)
{
	return attendant->state == ATTENDANT_DONE;
}

struct buffer attendant_take_answer(struct attendant *attendant)
{
	struct buffer answer = attendant->answer;
	attendant->answer = buffer_with_limit(CALLS_ANSWER_LIMIT);
	attendant->state = ATTENDANT_LISTENING;
	return answer;
}
