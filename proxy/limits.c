#include "proxy/limits.h"

#include <stdatomic.h>

void usage_init(struct usage *usage)
{
	pthread_mutex_init(&usage->names_lock, NULL);
}

void usage_free(struct usage *usage)
{
	size_t cursor = 0;
	for (char *name; (name = table_next(&usage->names, &cursor));)
		free(name);
	table_free(&usage->names);
}

bool usage_admits_request(struct usage *usage, const struct limits *limits, uint64_t now_ms)
{
	uint64_t second = now_ms / 1000;
	uint64_t window = ++usage->rate_window;
	if (window >> 32 >= second)
		return (uint32_t)window <= limits->requests_per_second;
	/* If another thread is first, the window is new either way. */
	atomic_compare_exchange_strong(&usage->rate_window, &window, second << 32 | 1);
	return true;
}

static bool add_name(struct usage *usage, const struct limits *limits, struct slice name, struct error *err)
{
	if (usage->names.count >= limits->names_per_minute)
		return error_limit(err,
				   "the sandbox has reached its limit of %zu different hosts in a minute",
				   limits->names_per_minute);
	char *copy = strndup((const char *)name.at, name.len);
	if (copy && table_put(&usage->names, slice_of_string(copy), copy))
		return true;
	free(copy);
	return error_memory(err);
}

bool usage_admits_name(struct usage *usage, const struct limits *limits, struct slice name, uint64_t now_ms,
		       struct error *err)
{
	pthread_mutex_lock(&usage->names_lock);
	if (now_ms / 60000 > usage->names_minute) {
		usage->names_minute = now_ms / 60000;
		usage_free(usage);
	}
	bool admits = table_get(&usage->names, name) || add_name(usage, limits, name, err);
	pthread_mutex_unlock(&usage->names_lock);
	return admits;
}
