/* An excess as a sentence. */
#include "common/text.h"
#include "policy/prove_search.h"

static void add_program(struct buffer *out, const struct program *program)
{
	if (program->identity != PROGRAM_KNOWN)
		buffer_add_string(out, "any program");
	for (size_t i = 0; i < program->image_count; i++) {
		const struct program_image *image = &program->images[i];
		buffer_add_string(out, !i ? "" : i == 1 ? ", started by " : " under ");
		buffer_add(out, image->trust == IMAGE_TRUSTED ? image->path : SLICE("a tainted program"));
		if (image->hashed) {
			buffer_add_string(out, " (SHA-256 ");
			text_add_hex(out, slice_of(image->sha256, 4));
			buffer_add_string(out, "...)");
		}
	}
	buffer_add_string(out, program->image_count > 1 ? "," : "");
}

static void add_destination(struct buffer *out, const struct excess *excess, struct arena *arena)
{
	const struct trial *trial = &excess->trial;
	buffer_add(out, http_authority(trial->host, trial->port, arena));
	if (trial->address_count && !slice_equal(trial->addresses[0], trial->host))
		buffer_printf(out, " at the address %.*s", SLICE_ARGS(trial->addresses[0]));
	if (excess->endpoint && !slice_equal(excess->endpoint->host, trial->host))
		buffer_printf(out, " (one of %.*s)", QUOTED(endpoint_hosts(excess->endpoint)));
}

/* For a connection that is an excess as a whole, whose request is only an example. */
static void add_reach(struct buffer *out, const struct excess *excess, struct arena *arena)
{
	const struct policy_endpoint *e = excess->endpoint;
	bool is_open = !e->inspected || e->enforcement == ENFORCEMENT_AUDIT ||
		       (e->access == ACCESS_FULL && !e->route && !e->deny_rules.count);
	buffer_add_string(out, " may connect to ");
	add_destination(out, excess, arena);
	if (excess->trial.has_request)
		buffer_printf(out, " and send %s, such as %.*s %.*s",
			      is_open ? "any request" : "what its rules allow", QUOTED(excess->trial.method),
			      QUOTED(excess->trial.target));
	else if (!e->inspected)
		buffer_add_string(out, " and send anything, unread");
}

static void add_deed(struct buffer *out, const struct excess *excess, struct arena *arena)
{
	const struct trial *trial = &excess->trial;
	if (trial->has_request)
		buffer_printf(out, " may send %.*s %.*s to ", QUOTED(trial->method), QUOTED(trial->target));
	else
		buffer_add_string(out, trial->has_bytes ? " may send bytes that are not HTTP to "
							: " may connect to ");
	add_destination(out, excess, arena);
}

static void add_particulars(struct buffer *out, const struct probe *probe)
{
	if (probe->act)
		buffer_printf(out, ", %s%s%.*s", probe->act, probe->subject.len ? " " : "",
			      QUOTED(probe->subject));
	if (probe->arguments.len)
		buffer_printf(out, " with %.*s", QUOTED(probe->arguments));
	if (probe->remark)
		buffer_printf(out, ", %s", probe->remark);
}

static const char *consequence(const char *setting)
{
	static const char *const phrases[][2] = {
		{ "ask", "without waiting for a reviewer" },
		{ "protocol", "with no check of the TLS server name" },
		{ "max_body_bytes", "with a longer body" },
		{ "network_middlewares", "with keys that are not redacted" },
		{ "credential_binding", "with a provider's credentials" },
		{ "credential_signing", "signed with a credential" },
		{ "allow_foreign_credentials", "with keys of its own" },
		{ "allow_uninspected_credentials", "unread although the host has credentials" },
	};
	for (size_t i = 0; i < COUNT_OF(phrases); i++)
		if (strcmp(setting, phrases[i][0]) == 0)
			return phrases[i][1];
	return "with a credential filled in at a further place";
}

const char *probe_words(const struct probe *probe, const struct excess *excess, struct arena *arena)
{
	AUTO(buffer_free) struct buffer out = buffer_with_limit(MIB);
	add_program(&out, &excess->trial.program);
	(excess->endpoint && !excess->setting ? add_reach : add_deed)(&out, excess, arena);
	add_particulars(&out, probe);
	if (excess->setting)
		buffer_printf(&out, ", %s (`%s`)", consequence(excess->setting), excess->setting);
	else if (excess->granted.verdict == POLICY_AUDIT)
		buffer_add_string(&out, ", as `enforcement: audit` only logs it");
	return out.failed ? NULL : arena_string(arena, buffer_slice(&out));
}
