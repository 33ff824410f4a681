#include "proxy/sentry.h"

#include "common/clock.h"
#include "common/text.h"
#include "proxy/tenant.h"

#include <poll.h>
#include <stdio.h>

/* Checks are counted, not seconds, so that a pause of the whole machine is not silence. */
enum { MOST_MISSED_BEATS = 5 };

struct kept_event {
	struct list node;
	struct sentinel_event event;
	uint8_t text[];
};

struct sentry_terms sentry_terms_import(const json_t *document)
{
	return (struct sentry_terms){ .quarantines = json_is_true(json_object_get(document, "quarantine")),
				      .is_required = json_is_true(json_object_get(document, "required")) };
}

static void forget_oldest(struct sentry_shelf *shelf)
{
	struct kept_event *oldest = LIST_FRONT(&shelf->events, struct kept_event, node);
	if (oldest)
		list_remove(&oldest->node);
	free(oldest);
}

static struct slice copy_text(uint8_t *space, struct slice text)
{
	return text.len ? slice_of(memcpy(space, text.at, text.len), text.len) : SLICE_EMPTY;
}

static void keep(struct sentry *sentry, const struct sentinel_event *event)
{
	enum sentinel_kind kind = sign_meanings[event->sign].kind;
	struct sentry_shelf *shelf = &sentry->shelves[kind];
	if (++shelf->count > SENTRY_KEPT_EVENTS)
		forget_oldest(shelf);
	struct slice program = slice_first(event->program, SENTINEL_MAX_TEXT);
	struct slice what = slice_first(event->what, SENTINEL_MAX_TEXT);
	struct kept_event *kept =
		kind == SENTINEL_HEARTBEAT ? NULL : malloc(sizeof *kept + program.len + what.len);
	if (!kept)
		return;
	*kept = (struct kept_event){ .event = *event };
	kept->event.program = copy_text(kept->text, program);
	kept->event.what = copy_text(kept->text + program.len, what);
	list_append(&shelf->events, &kept->node);
}

static bool calls_for_quarantine(struct sentry_terms terms, enum sign sign)
{
	return terms.quarantines || (terms.is_required && sign == SIGN_TAMPERING);
}

static void log_finding(struct tenancy *tenancy, const struct finding *finding, uint64_t time_us)
{
	const struct audit_subject subject = tenancy_subject(tenancy);
	const struct audit_record record = {
		.time_us = time_us,
		.id = finding->id,
		.subject = &subject,
		.decision = finding->quarantines ? "deny" : "audit",
		.layer = "sentinel",
		.code = finding->code,
		.reason = slice_of_string(finding->reason),
		.is_finding = true,
	};
	worker_log(tenancy->worker, &record);
	/* Whoever is told of it will look it up. */
	worker_flush_log(tenancy->worker);
}

static char *explain(const struct sentry *sentry, unsigned total, uint64_t now_ms)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(64 * KIB);
	buffer_printf(&text, "score %u within a minute: ", total);
	score_explain(&sentry->score, now_ms, &text);
	const char *string = buffer_string(&text);
	return string ? strdup(string) : NULL;
}

/* Under the lock. */
static void weigh(struct tenancy *tenancy, const struct sentinel_event *event)
{
	struct sentry *sentry = &tenancy->tenant->sentry;
	uint64_t now_ms = clock_coarse_ms();
	score_add(&sentry->score, event->sign, event->what, now_ms);
	unsigned total = score_total(&sentry->score, now_ms);
	bool is_by_proxys_terms = calls_for_quarantine(tenancy->rulebook->settings->sentry, event->sign);
	bool quarantines = is_by_proxys_terms || calls_for_quarantine(sentry->terms, event->sign);
	if (total < SCORE_FINDING || sentry->is_quarantined ||
	    (now_ms < sentry->quiet_until_ms && !quarantines))
		return;
	uint64_t time_us = clock_us(CLOCK_REALTIME);
	free(sentry->untaken.reason);
	sentry->untaken = (struct finding){
		.id = audit_id_new(time_us),
		.code = event->sign == SIGN_TAMPERING ? "sentinel_tampering" : "sentinel_score",
		.reason = explain(sentry, total, now_ms),
		.score = total,
		.quarantines = quarantines,
		.is_by_proxys_terms = is_by_proxys_terms,
	};
	sentry->finding_count++;
	sentry->quiet_until_ms = now_ms + SCORE_WINDOW_MS;
	sentry->is_quarantined = quarantines;
	log_finding(tenancy, &sentry->untaken, time_us);
	loop_post(tenancy->tenant->control_loop, sentry->alarm);
}

static void note_own_event(struct tenancy *tenancy, struct sentinel_event event)
{
	struct sentry *sentry = &tenancy->tenant->sentry;
	event.time_us = clock_us(CLOCK_REALTIME);
	pthread_mutex_lock(&sentry->lock);
	if (sentinel_limiter_admits(&sentry->limiter, event.sign, 0, clock_coarse_ms()))
		keep(sentry, &event);
	weigh(tenancy, &event);
	pthread_mutex_unlock(&sentry->lock);
}

static enum sign sign_of_denial(const struct audit_record *record)
{
	static const struct {
		const char *code;
		enum sign sign;
	} codes[] = {
		{ "credential_endpoint_mismatch", SIGN_DIVERTED_CREDENTIAL },
		{ "credential_program_mismatch", SIGN_DIVERTED_CREDENTIAL },
		{ "sni_mismatch", SIGN_EVASION },
		{ "host_mismatch", SIGN_EVASION },
		{ "nested_tls", SIGN_EVASION },
		{ "http2_abuse", SIGN_EVASION },
	};
	for (size_t i = 0; i < COUNT_OF(codes) && record->code; i++)
		if (strcmp(record->code, codes[i].code) == 0)
			return codes[i].sign;
	return record->is_finding ? SIGN_STRAY_CREDENTIAL : SIGN_DENIAL;
}

void sentry_note_denial(struct tenancy *tenancy, const struct audit_record *record)
{
	const struct program *program = record->subject->program;
	struct slice host = record->subject->host;
	char what[SENTINEL_MAX_TEXT];
	snprintf(what, sizeof what, "%s%s%.*s", record->code ? record->code : "", host.len ? " " : "",
		 SLICE_ARGS(host.len ? host : SLICE("")));
	struct sentinel_event event = { .sign = sign_of_denial(record), .what = slice_of_string(what) };
	if (program && program->image_count) {
		event.pid = program->pid;
		event.program = program->images[0].path;
	}
	note_own_event(tenancy, event);
}

static void note_tampering(struct sentry *sentry, const char *what)
{
	note_own_event(sentry->home,
		       (struct sentinel_event){ .sign = SIGN_TAMPERING, .what = slice_of_string(what) });
}

/* A heartbeat may be among what is unread, as everything is while the sandbox is frozen. */
static bool has_unread_packets(const struct tenant *tenant)
{
	if (tenant->inlet)
		return tenant->inlet->is_interrupted(tenant->inlet);
	return poll(&(struct pollfd){ .fd = tenant->handoff_socket, .events = POLLIN }, 1, 0) > 0;
}

static void on_pulse_check(struct deadline *deadline)
{
	struct sentry *sentry = CONTAINER_OF(deadline, struct sentry, pulse_check);
	struct tenancy *home = sentry->home;
	if (home->links.is_frozen || has_unread_packets(home->tenant))
		sentry->missed_beats = 0;
	else if (++sentry->missed_beats == MOST_MISSED_BEATS)
		note_tampering(sentry, "the heartbeat has stopped");
	deadline_set(&home->worker->loop, deadline, SENTINEL_HEARTBEAT_SECONDS);
}

static void follow_pulse(struct sentry *sentry, enum sign sign)
{
	if (sign == SIGN_HEARTBEAT)
		sentry->missed_beats = 0;
	if (sign == SIGN_FAREWELL)
		sentry_stop_listening(sentry);
	/* Only a supervisor that has a notifier sends these. */
	if ((sign == SIGN_HEARTBEAT || sign == SIGN_START) && !list_is_linked(&sentry->pulse_check.node))
		deadline_set(&sentry->home->worker->loop, &sentry->pulse_check, SENTINEL_HEARTBEAT_SECONDS);
}

void sentry_receive(struct sentry *sentry, struct slice bytes)
{
	struct sentinel_dispatch dispatch;
	if (!sentinel_dispatch_decode(bytes, &dispatch)) {
		note_tampering(sentry, "an event is malformed");
		return;
	}
	/* A proxy that has restarted joins in the middle. */
	if (sentry->has_sequence && dispatch.sequence != sentry->next_sequence)
		note_tampering(sentry, "events are missing from the sequence");
	sentry->has_sequence = true;
	sentry->next_sequence = dispatch.sequence + 1;
	follow_pulse(sentry, dispatch.event.sign);

	pthread_mutex_lock(&sentry->lock);
	for (size_t kind = 0; kind < SENTINEL_KINDS; kind++)
		sentry->shelves[kind].dropped_by_supervisor = dispatch.dropped[kind];
	keep(sentry, &dispatch.event);
	if (sign_meanings[dispatch.event.sign].weight && dispatch.event.time_us > sentry->pardoned_us)
		weigh(sentry->home, &dispatch.event);
	pthread_mutex_unlock(&sentry->lock);
}

void sentry_stop_listening(struct sentry *sentry)
{
	deadline_clear(&sentry->pulse_check);
}

bool sentry_take_finding(struct sentry *sentry, struct finding *finding)
{
	pthread_mutex_lock(&sentry->lock);
	*finding = sentry->untaken;
	sentry->untaken = (struct finding){ 0 };
	pthread_mutex_unlock(&sentry->lock);
	return finding->code;
}

void sentry_pardon(struct sentry *sentry)
{
	pthread_mutex_lock(&sentry->lock);
	/* One that is untaken has yet to be carried out. */
	if (sentry->is_quarantined && !sentry->untaken.code) {
		sentry->is_quarantined = false;
		sentry->score = (struct score){ 0 };
		sentry->quiet_until_ms = 0;
		sentry->pardoned_us = clock_us(CLOCK_REALTIME);
	}
	pthread_mutex_unlock(&sentry->lock);
}

static json_t *describe_text(struct slice text)
{
	AUTO(buffer_free) struct buffer printable = buffer_with_limit(8 * KIB);
	text_add_printable(&printable, text);
	return text.len ? json_string(buffer_string(&printable)) : NULL;
}

static json_t *describe_event(const struct sentinel_event *event)
{
	const struct sign_meaning *meaning = &sign_meanings[event->sign];
	return json_pack("{sI ss ss si so* so* so* so*}", "time_us", (json_int_t)event->time_us, "kind",
			 sentinel_kind_names[meaning->kind], "sign", meaning->name, "weight", meaning->weight,
			 "pid", event->pid ? json_integer(event->pid) : NULL, "program",
			 describe_text(event->program), "what", describe_text(event->what), "ebpf",
			 event->is_from_ebpf ? json_true() : NULL);
}

static const struct sentinel_event *event_at(const struct list *node)
{
	return &CONTAINER_OF(node, struct kept_event, node)->event;
}

/* Merges the shelves, each of which is in order. */
static json_t *describe_events(const struct sentry *sentry)
{
	const struct list *next[SENTINEL_KINDS];
	for (size_t kind = 0; kind < SENTINEL_KINDS; kind++)
		next[kind] = sentry->shelves[kind].events.next;
	for (json_t *events = json_array();;) {
		const struct list **oldest = NULL;
		for (size_t kind = 0; kind < SENTINEL_KINDS; kind++)
			if (next[kind] != &sentry->shelves[kind].events &&
			    (!oldest || event_at(next[kind])->time_us < event_at(*oldest)->time_us))
				oldest = &next[kind];
		if (!oldest)
			return events;
		json_array_append_new(events, describe_event(event_at(*oldest)));
		*oldest = (*oldest)->next;
	}
}

static void describe_shelves(const struct sentry *sentry, json_t *description)
{
	json_t *kinds = json_object();
	for (size_t kind = 0; kind < SENTINEL_KINDS; kind++) {
		const struct sentry_shelf *shelf = &sentry->shelves[kind];
		json_int_t dropped = (json_int_t)shelf->dropped_by_supervisor + sentry->limiter.dropped[kind];
		json_object_set_new(
			kinds, sentinel_kind_names[kind],
			json_pack("{sI sI}", "count", (json_int_t)shelf->count, "dropped", dropped));
	}
	json_object_set_new(description, "kinds", kinds);
	json_object_set_new(description, "events", describe_events(sentry));
}

json_t *sentry_describe(struct sentry *sentry, bool with_events)
{
	pthread_mutex_lock(&sentry->lock);
	json_t *description =
		json_pack("{si sI sb}", "score", score_total(&sentry->score, clock_coarse_ms()), "findings",
			  (json_int_t)sentry->finding_count, "quarantined", sentry->is_quarantined);
	if (with_events)
		describe_shelves(sentry, description);
	pthread_mutex_unlock(&sentry->lock);
	return description;
}

void sentry_init(struct sentry *sentry, struct tenancy *home, struct sentry_terms terms, struct task *alarm)
{
	*sentry = (struct sentry){ .terms = terms,
				   .alarm = alarm,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .home = home,
				   .pulse_check.expire = on_pulse_check };
	for (size_t kind = 0; kind < SENTINEL_KINDS; kind++)
		list_init(&sentry->shelves[kind].events);
}

void sentry_free(struct sentry *sentry)
{
	for (size_t kind = 0; kind < SENTINEL_KINDS; kind++)
		LIST_EACH (node, &sentry->shelves[kind].events)
			free(CONTAINER_OF(node, struct kept_event, node));
	free(sentry->untaken.reason);
}
