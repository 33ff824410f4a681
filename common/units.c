#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>

static bool take_number(struct slice *in, uint64_t max, uint64_t *value)
{
	size_t len = 0;
	while (len < in->len && in->at[len] >= '0' && in->at[len] <= '9')
		len++;
	struct slice digits;
	return slice_take(in, len, &digits) && slice_to_uint(digits, max, value);
}

/* Takes one of `letters` in either case, and returns its place, or -1. */
static int take_letter(struct slice *in, const char *letters)
{
	const char *found = in->len && in->at[0] ? strchr(letters, ascii_lower(in->at[0])) : NULL;
	if (!found)
		return -1;
	*in = slice_after(*in, 1);
	return (int)(found - letters);
}

bool units_parse_size(struct slice text, uint64_t *bytes)
{
	uint64_t count;
	if (!take_number(&text, INT64_MAX, &count))
		return false;
	text = slice_trim(text);
	int shift = 10 * (take_letter(&text, "kmgt") + 1);
	if (shift)
		take_letter(&text, "i");
	take_letter(&text, "b");
	if (text.len || count > (uint64_t)INT64_MAX >> shift)
		return false;
	*bytes = count << shift;
	return true;
}

bool units_parse_duration(struct slice text, uint64_t *seconds)
{
	static const uint64_t lengths[] = { 1, 60, 3600, 86400, 604800 };
	*seconds = 0;
	do {
		uint64_t count;
		int unit = take_number(&text, UINT32_MAX, &count) ? take_letter(&text, "smhdw") : -1;
		if (unit < 0 || (*seconds += count * lengths[unit]) > UINT32_MAX)
			return false;
	} while (text.len);
	return true;
}

struct units_text units_format_size(uint64_t bytes)
{
	double count = (double)bytes;
	size_t unit = 0;
	for (; count >= 999.5; unit++)
		count /= 1024;
	struct units_text out;
	snprintf(out.text, sizeof out.text, "%.*f%c", unit && count < 9.95, count, "BKMGTPE"[unit]);
	return out;
}

struct units_text units_format_duration(uint64_t microseconds)
{
	struct units_text out;
	uint64_t seconds = microseconds / 1000000;
	if (microseconds < 999500)
		snprintf(out.text, sizeof out.text, "%.*fms", microseconds < 9950,
			 (double)microseconds / 1e3);
	else if (seconds < 60)
		snprintf(out.text, sizeof out.text, "%.1fs", (double)microseconds / 1e6);
	else if (seconds < 3600)
		snprintf(out.text, sizeof out.text, "%" PRIu64 "m%02" PRIu64 "s", seconds / 60, seconds % 60);
	else
		snprintf(out.text, sizeof out.text, "%" PRIu64 "h%02" PRIu64 "m", seconds / 3600,
			 seconds / 60 % 60);
	return out;
}
