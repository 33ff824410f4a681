#include "proxy/redirects.h"

#include <stdio.h>

enum { LONGEST_QUOTE = 255 };

void redirects_init(struct redirects *redirects)
{
	*redirects = (struct redirects){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

static void redirect_free(struct redirect *redirect)
{
	free(redirect->host);
	free(redirect->source);
}

void redirects_free(struct redirects *redirects)
{
	for (size_t i = 0; i < COUNT_OF(redirects->latest); i++)
		redirect_free(&redirects->latest[i]);
}

/* Good enough for an explanation; nothing is decided by it. */
static struct slice host_of(struct slice url)
{
	struct slice scheme;
	if (!slice_cut(&url, '/', &scheme) || !slice_skip(&url, SLICE("/")))
		return SLICE_EMPTY;
	size_t len = 0;
	while (len < url.len && !slice_has_byte(SLICE(":/?#"), url.at[len]))
		len++;
	return slice_first(url, size_min(len, LONGEST_QUOTE));
}

void redirects_note(struct redirects *redirects, struct slice location, struct slice method,
		    struct slice host, struct slice path)
{
	struct slice target = host_of(location);
	struct redirect redirect;
	if (!target.len || slice_equal_nocase(target, host) ||
	    asprintf(&redirect.source, "%.*s %.*s%.*s", SLICE_ARGS(slice_first(method, LONGEST_QUOTE)),
		     SLICE_ARGS(host), SLICE_ARGS(slice_first(path, LONGEST_QUOTE))) < 0)
		return;
	redirect.host = strndup((const char *)target.at, target.len);

	pthread_mutex_lock(&redirects->lock);
	struct redirect *slot = &redirects->latest[redirects->next++ % COUNT_OF(redirects->latest)];
	redirect_free(slot);
	*slot = redirect;
	pthread_mutex_unlock(&redirects->lock);
}

struct slice redirects_explain(struct redirects *redirects, struct slice host, struct slice reason,
			       struct arena *arena)
{
	const char *longer = NULL;
	pthread_mutex_lock(&redirects->lock);
	for (size_t age = 1; age <= COUNT_OF(redirects->latest) && !longer; age++) {
		const struct redirect *redirect =
			&redirects->latest[(redirects->next - age) % COUNT_OF(redirects->latest)];
		if (redirect->host && slice_equal_nocase(slice_of_string(redirect->host), host))
			longer = arena_printf(arena, "%.*s; %s redirected there", SLICE_ARGS(reason),
					      redirect->source);
	}
	pthread_mutex_unlock(&redirects->lock);
	return longer ? slice_of_string(longer) : reason;
}
