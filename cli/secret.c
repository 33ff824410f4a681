#include "cli/secret.h"
#include "cli/commands.h"
#include "common/file.h"
#include "common/text.h"
#include "conf/json.h"
#include "credstore/source.h"
#include "credstore/store.h"

#include <stdio.h>
#include <sys/prctl.h>

static const char secret_usage[] =
	"usage: postern secret add NAME [OPTION...]\n"
	"       postern secret list [--json]\n"
	"       postern secret remove NAME\n\n"
	"`add` reads the value from the terminal or standard input. Adding to a NAME again changes only "
	"what\n"
	"is given. Attach it with `postern run --provider NAME`.\n\n"
	"  --profile ID|FILE          the service's profile (default: NAME, if that is a shipped one)\n"
	"  --field FIELD              which of the profile's credentials or materials this is\n"
	"  --host HOST[:PORT][/PATH]  bind it here instead of the profile's endpoints; repeatable\n"
	"  --program PATH             let only this executable use it; repeatable\n"
	"  --variable NAME            the sandbox's variable, if there is no profile (default: from NAME)\n"
	"  --from-env VARIABLE        keep no value: read this variable of `postern run`,\n"
	"  --from-file PATH           or this file,\n"
	"  --from-command COMMAND     or this shell command's output,\n"
	"  --from-vault MOUNT/PATH[#FIELD]  or this secret at $VAULT_ADDR\n"
	"  --vault-role ROLE          log in to Vault with the pod's service account\n"
	"  --ttl DURATION             how long a value is cached (1s; 5m for a command or Vault)\n"
	"  --passphrase               protect a new store with a passphrase instead of a key file\n";

static json_t *describe(const char *name, const json_t *entry)
{
	json_t *fields = json_object();
	const char *field;
	const json_t *source;
	json_object_foreach (json_object_get(entry, "fields"), field, source)
		json_object_set_new(fields, field, json_string(source_kind(source)));
	return json_pack("{ss sO* sO* sO* sO* so}", "name", name, "profile",
			 json_object_get(entry, "profile"), "variable", json_object_get(entry, "variable"),
			 "hosts", json_object_get(entry, "hosts"), "programs",
			 json_object_get(entry, "programs"), "fields", fields);
}

static void add_items(struct buffer *out, const char *label, const json_t *items)
{
	size_t i;
	const json_t *item;
	json_array_foreach (items, i, item) {
		buffer_add_string(out, i ? "," : label);
		text_add_printable(out, json_slice(item));
	}
}

static void add_line(struct buffer *out, const json_t *description, int name_width)
{
	const char *field, *separator = "  ";
	const json_t *kind;
	buffer_printf(out, "%-*s", name_width, json_string_value(json_object_get(description, "name")));
	bool has_profile = json_object_get(description, "profile");
	buffer_add_string(out, has_profile ? "  profile " : "  variable ");
	text_add_printable(out, json_member(description, has_profile ? "profile" : "variable"));
	json_object_foreach (json_object_get(description, "fields"), field, kind) {
		buffer_add_string(out, separator);
		text_add_printable(out, slice_of_string(field));
		if (!slice_equal(json_slice(kind), SLICE("value")))
			buffer_printf(out, " from %s", json_string_value(kind));
		separator = ", ";
	}
	add_items(out, "  hosts ", json_object_get(description, "hosts"));
	add_items(out, "  programs ", json_object_get(description, "programs"));
}

static bool list_secrets(bool as_json, struct error *err)
{
	AUTO(store_freep) struct store *store = store_open(false, err);
	AUTO(secret_json_freep) json_t *entries = store ? store_read(store, err) : NULL;
	AUTO(buffer_free) struct buffer out = buffer_with_limit(64 * MIB);
	const char *name;
	const json_t *entry;
	size_t width = 0;
	if (!entries)
		return false;
	json_object_foreach (entries, name, entry)
		width = size_max(width, strlen(name));
	json_object_foreach (entries, name, entry) {
		AUTO(secret_json_freep) json_t *description = describe(name, entry);
		if (!description)
			return error_memory(err);
		if (as_json)
			json_write(&out, description);
		else
			add_line(&out, description, (int)width);
		buffer_add_byte(&out, '\n');
	}
	if (out.failed)
		return error_memory(err);
	return file_write_all(STDOUT_FILENO, buffer_slice(&out)) || error_errno(err, "cannot write the list");
}

static bool remove_entry(json_t *entries, void *name, struct error *err)
{
	return json_object_del(entries, name) == 0 ||
	       error_invalid(err, "nothing is stored under `%s`", (char *)name);
}

static bool remove_secret(char *name, struct error *err)
{
	AUTO(store_freep) struct store *store = store_open(false, err);
	return store && store_edit(store, remove_entry, name, err);
}

int command_secret(int argc, char **argv)
{
	const char *action = argc > 1 ? argv[1] : "";
	const char *last = argv[argc - 1];
	struct error err;
	bool is_done;
	prctl(PR_SET_DUMPABLE, 0);
	if (command_is_help(last)) {
		fputs(secret_usage, stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(action, "add") == 0)
		return secret_add(argc - 1, argv + 1);
	if (strcmp(action, "list") == 0 && (argc == 2 || (argc == 3 && strcmp(last, "--json") == 0))) {
		is_done = list_secrets(argc == 3, &err);
	} else if (strcmp(action, "remove") == 0 && argc == 3) {
		is_done = remove_secret(argv[2], &err);
	} else {
		fputs(secret_usage, stderr);
		return EXIT_USAGE;
	}
	if (!is_done)
		report("%s", err.cause);
	return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
