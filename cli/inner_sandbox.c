#include "cli/inner_sandbox.h"

#include "cli/presets.h"
#include "common/file.h"

#include <fcntl.h>

static bool command_mentions(const struct run_options *options, const char *text)
{
	for (const char *const *word = options->request.command; *word; word++)
		if (strstr(*word, text))
			return true;
	return false;
}

static bool may_run(const struct run_options *options, const char *program, const char *preset)
{
	return strcmp(basename(options->request.command[0]), program) == 0 ||
	       presets_include(options, preset);
}

/* Leaves *is_on alone unless the file says. A workload may have written it, even as a named pipe. */
static void read_claude_setting(const char *path, bool *is_on)
{
	AUTO(fd_closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	AUTO(buffer_free) struct buffer file = buffer_with_limit(MIB);
	struct error ignored;
	if (fd < 0 || !file_read_fd(fd, path, &file, &ignored))
		return;
	struct slice text = buffer_slice(&file);
	slice_skip(&text, SLICE("\xEF\xBB\xBF"));
	json_auto_t *settings = json_loadb((const char *)text.at, text.len, 0, NULL);
	const json_t *enabled = json_object_get(json_object_get(settings, "sandbox"), "enabled");
	if (json_is_boolean(enabled))
		*is_on = json_is_true(enabled);
}

/* It is off unless settings turn it on, and the user's own are not seen inside. */
static bool claude_sandbox_is_on(void)
{
	bool is_on = false;
	read_claude_setting(".claude/settings.json", &is_on);
	read_claude_setting(".claude/settings.local.json", &is_on);
	return is_on;
}

static void warn(const char *agent, const char *flag)
{
	report("%s's own sandbox cannot start inside this one, so its commands may fail. Pass it %s", agent,
	       flag);
}

void inner_sandbox_warn(const struct run_options *options)
{
	if (may_run(options, "codex", "codex") && !command_mentions(options, "danger-full-access") &&
	    !command_mentions(options, "--dangerously-bypass-approvals-and-sandbox") &&
	    !command_mentions(options, "--yolo"))
		warn("Codex", "--sandbox danger-full-access");
	if (may_run(options, "claude", "claude-code") && !command_mentions(options, "--settings") &&
	    claude_sandbox_is_on())
		warn("Claude Code", "--settings '{\"sandbox\":{\"enabled\":false}}'");
}
