#include "sandbox-setup/etc_files.h"

#include "common/file.h"
#include "sandbox-setup/capture.h"

#include <limits.h>

static void replace(struct view *view, const char *name, struct slice content)
{
	view_cover(view, view_printf(view, "/etc/%s", name), view_add_own_file(view, name, content));
}

/* The host's passwd or group, with `line` in the place of whoever has its name or its id. */
static bool replace_accounts(struct view *view, const char *file, const char *line, struct error *err)
{
	struct slice own = slice_of_string(line), own_fields[3], fields[3];
	for (size_t i = 0; i < COUNT_OF(own_fields); i++)
		slice_cut(&own, ':', &own_fields[i]);
	AUTO(buffer_free) struct buffer host = buffer_with_limit(16 * MIB);
	AUTO(buffer_free) struct buffer inside = buffer_with_limit(17 * MIB);
	if (!file_read(view_printf(view, "/etc/%s", file), &host, err) && err->kind != ERROR_SYSTEM)
		return false;
	for (struct slice rest = buffer_slice(&host), other; rest.len;) {
		slice_cut(&rest, '\n', &other);
		struct slice unread = other;
		for (size_t i = 0; i < COUNT_OF(fields); i++)
			slice_cut(&unread, ':', &fields[i]);
		if (!slice_equal(fields[0], own_fields[0]) && !slice_equal(fields[2], own_fields[2]))
			buffer_printf(&inside, "%.*s\n", SLICE_ARGS(other));
	}
	buffer_printf(&inside, "%s\n", line);
	replace(view, file, buffer_slice(&inside));
	return !inside.failed || error_memory(err);
}

bool etc_files_plan(struct plan *plan, struct error *err)
{
	struct view *view = &plan->view;
	const struct account *account = &plan->account;
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, sizeof host - 1);
	replace(view, "resolv.conf", SLICE("nameserver " CAPTURE_NAMESERVER "\n"));
	replace(view, "nsswitch.conf", SLICE("passwd: files\ngroup: files\nhosts: files dns\n"));
	replace(view, "hosts",
		slice_of_string(
			view_printf(view, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", host)));
	const char *user = view_printf(view, "%s:x:%u:%u::%s:%s", account->user, account->uid, account->gid,
				       strpbrk(plan->home, ":\n") ? "/" : plan->home,
				       access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
	return replace_accounts(view, "passwd", user, err) &&
	       replace_accounts(view, "group", view_printf(view, "%s:x:%u:", account->group, account->gid),
				err);
}
