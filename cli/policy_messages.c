#include "cli/policy.h"

#include "common/file.h"
#include "common/text.h"

void command_policy_write_line(int fd, const char *first, const char *second)
{
	AUTO(buffer_free) struct buffer line = buffer_with_limit(64 * KIB);
	text_add_printable(&line, slice_of_string(first));
	buffer_printf(&line, "%s\n", second);
	file_write_all(fd, buffer_slice(&line));
}

void command_policy_report_warnings(const struct policy_bundle *bundle)
{
	struct policy_strings warnings = policy_bundle_warnings(bundle);
	for (size_t i = 0; i < warnings.count; i++)
		command_policy_write_line(STDERR_FILENO, warnings.items[i], "");
}
