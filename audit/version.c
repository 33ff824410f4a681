#include "audit/version.h"

#include <sys/stat.h>

/* The workload cannot write one: in a string the quotes would be escaped, and a label's value is a string. */
static uint64_t last_version(struct slice text)
{
	for (const uint8_t *at = text.at + text.len; (at = memrchr(text.at, 'v', (size_t)(at - text.at)));) {
		struct slice rest = slice_after(text, (size_t)(at - text.at));
		if (at == text.at || at[-1] != '"' || !slice_skip(&rest, SLICE("v\":")))
			continue;
		slice_skip(&rest, SLICE(" "));
		size_t len = 0;
		while (len < rest.len && rest.at[len] >= '0' && rest.at[len] <= '9')
			len++;
		uint64_t version;
		if (slice_to_uint(slice_first(rest, len), INT32_MAX, &version))
			return version;
	}
	return 0;
}

bool audit_version_check(struct slice line, const char *file, struct error *err)
{
	return !line.len || error_check_version(err, file, (long long)last_version(line), AUDIT_LOG_VERSION);
}

bool audit_version_check_file(int fd, const char *file, struct error *err)
{
	char tail[512];
	struct stat status;
	size_t len = fstat(fd, &status) == 0 ? size_min(sizeof tail, (size_t)status.st_size) : 0;
	ssize_t got = len ? pread(fd, tail, len, status.st_size - (off_t)len) : 0;
	return got <= 0 || audit_version_check(slice_of(tail, (size_t)got), file, err);
}
