#include "sandbox-setup/invocation.h"

#include "sandbox-setup/inside.h"

#include <fnmatch.h>

struct variable {
	struct slice name;
	/* Otherwise any value injects code: even a system library can be made to run something else. */
	bool harmless_when_fixed;
};

static const struct variable variables[] = {
	{ SLICE_INIT("LD_PRELOAD"), false },          { SLICE_INIT("LD_AUDIT"), false },
	{ SLICE_INIT("LD_LIBRARY_PATH"), true },      { SLICE_INIT("LD_ORIGIN_PATH"), true },
	{ SLICE_INIT("GCONV_PATH"), true },           { SLICE_INIT("OPENSSL_CONF"), true },
	{ SLICE_INIT("OPENSSL_CONF_INCLUDE"), true }, { SLICE_INIT("OPENSSL_ENGINES"), true },
	{ SLICE_INIT("OPENSSL_MODULES"), true },      { SLICE_INIT("GIO_EXTRA_MODULES"), true },
	{ SLICE_INIT("GIO_MODULE_DIR"), true },       { SLICE_INIT("GSS_MECH_CONFIG"), true },
	{ SLICE_INIT("KRB5_CONFIG"), true },          { SLICE_INIT("SASL_PATH"), true },
};

static const char *const interpreters[] = {
	"python*", "pypy*", "node", "nodejs", "bun", "deno", "ruby*",
	"perl*",   "php*",  "bash", "dash",   "sh",  "zsh",
};

/* Leaves the value in *entry. */
static const struct variable *take_variable(struct slice *entry)
{
	struct slice name;
	slice_cut(entry, '=', &name);
	for (size_t i = 0; i < COUNT_OF(variables); i++)
		if (slice_equal(name, variables[i].name))
			return &variables[i];
	return NULL;
}

void invocation_select_variables(struct slice environment, struct buffer *selected)
{
	while (environment.len) {
		struct slice entry;
		slice_cut(&environment, '\0', &entry);
		struct slice value = entry;
		if (take_variable(&value) && value.len) {
			buffer_add(selected, entry);
			buffer_add_byte(selected, '\0');
		}
	}
}

static bool all_paths_are_fixed(int root, struct slice list)
{
	/* The loader expands $ORIGIN and the like, and also splits at `;`. musl splits at a line feed. */
	if (slice_has_byte(list, '$') || slice_has_byte(list, ';') || slice_has_byte(list, '\n'))
		return false;
	for (bool more = true; more;) {
		struct slice path;
		char resolved[PATH_MAX];
		more = slice_cut(&list, ':', &path);
		if (inside_resolve(root, path, resolved) != INSIDE_FIXED)
			return false;
	}
	return true;
}

struct slice invocation_find_injection(int root, struct slice selected)
{
	struct slice value;
	while (slice_cut(&selected, '\0', &value)) {
		const struct variable *variable = take_variable(&value);
		if (variable && !(variable->harmless_when_fixed && all_paths_are_fixed(root, value)))
			return variable->name;
	}
	return SLICE_EMPTY;
}

static bool is_interpreter(const char *executable)
{
	for (size_t i = 0; i < COUNT_OF(interpreters); i++)
		if (fnmatch(interpreters[i], basename(executable), 0) == 0)
			return true;
	return false;
}

/* Options such as -c, -lc, -e and --eval are followed by code or data, which have no place in a log. */
static bool may_introduce_code(struct slice option)
{
	if (slice_skip(&option, SLICE("--")))
		return slice_equal(option, SLICE("eval")) || slice_equal(option, SLICE("print"));
	for (const char *letter = "ceEprs"; *letter; letter++)
		if (slice_has_byte(option, (uint8_t)*letter))
			return true;
	return option.len == 1;
}

struct slice invocation_find_script(const char *executable, struct slice arguments)
{
	struct slice argument;
	if (!is_interpreter(executable) || !slice_cut(&arguments, '\0', &argument))
		return SLICE_EMPTY;
	while (slice_cut(&arguments, '\0', &argument)) {
		if (!slice_starts_with(argument, SLICE("-")))
			return argument;
		if (may_introduce_code(argument))
			break;
	}
	return SLICE_EMPTY;
}
