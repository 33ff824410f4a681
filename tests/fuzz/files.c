/* Files that Postern reads. */
#include "tests/fuzz/fuzz.h"

#include "audit/display.h"
#include "audit/ocsf.h"
#include "audit/verify.h"
#include "cli/serve_config.h"
#include "common/file.h"
#include "common/text.h"
#include "credstore/store.h"
#include "sandbox-setup/git_config.h"

#include <fcntl.h>
#include <stdio.h>

static void check_node(const struct conf_node *node)
{
	if (node->kind == CONF_SCALAR)
		REQUIRE(strlen((const char *)node->text.at) == node->text.len && text_is_utf8(node->text));
	for (size_t i = 0; i < node->count * (node->kind == CONF_MAPPING ? 2 : 1); i++)
		check_node(node->items[i]);
}

FUZZ_TARGET(yaml,
	    SEED("\xef\xbb\xbf---\r\na: &x [1, 0x2, 3.5, ~, true, \"\\u00e9\"]\r\nb: *x\r\nc: |\r\n  d\r\n"),
	    SEED("%YAML 1.1\n%TAG !a! b\n--- !a!c d"),
	    SEED("- &m {a: !!str 1}\n- <<: *m\n  ? b\n  : >-\n   c\n...\n"))
{
	const struct conf_node *document = conf_parse(in, "input", &fuzz_arena, &fuzz_err);
	if (document)
		check_node(document);
	return document;
}

FUZZ_TARGET(serve_config,
	    SEED("socket: s\nlog_rotate_size: 64M\nlog_keep_size: 1G\nworkers: 2\ndrain: 30s\n"
		 "groups: {admins: [a]}\ncredentials: {c: {users: [u]}}\nlimits: {requests: 1, "
		 "buffered_bytes: 1M}\n"
		 "upstream_proxy: {url: 'http://a.test:1', except: [b.test]}\n"
		 "explicit_proxy: {listen: '127.0.0.1:1', clients: {c: {password_file: p, policy: q}}}\n"))
{
	AUTO(serve_config_free) struct serve_config config = { 0 };
	return serve_config_load(&config, fuzz_file(in), &fuzz_err);
}

static void touch_setting(UNUSED void *context, const struct git_setting *setting)
{
	fuzz_touch(setting->section);
	fuzz_touch(setting->name);
	fuzz_touch(setting->value);
	git_setting_is(setting, "core.*");
}

FUZZ_TARGET(git_config,
	    SEED("\xef\xbb\xbf# a\r\n[core] pager = \"b c\" ; d\n[filter \"]\\\"\"]\n\tclean\n[a.b]\n"))
{
	return git_config_read(fuzz_file(in), touch_setting, NULL);
}

static void show_record(struct audit_entry *entry, size_t width)
{
	struct painter painter = { fuzz_buffer(), .width = width };
	struct buffer *events = fuzz_buffer();
	struct json_view root;
	display_row(&(struct display){ 0 }, &painter, entry);
	display_in_full(&painter, entry);
	struct slice shown = buffer_slice(painter.out), event;
	REQUIRE(text_is_utf8(shown) && !slice_has_byte(shown, '\033') && !slice_has_byte(shown, '\r'));
	ocsf_write(events, entry);
	for (struct slice rest = buffer_slice(events); slice_cut(&rest, '\n', &event);)
		REQUIRE(json_view_parse(event, &root, &fuzz_err) || fuzz_err.kind == ERROR_LIMIT);
}

static void touch_fault(UNUSED const struct verification *verification, const char *description)
{
	fuzz_touch(slice_of_string(description));
}

#define HASH "0123456789abcdef0123456789abcdef"

FUZZ_TARGET(
	log,
	SEED("{\"time\":\"2026-01-02T03:04:05.678Z\",\"id\":\"0123456789abcdef\",\"decision\":\"deny\","
	     "\"layer\":\"http\",\"sandbox\":\"s\",\"labels\":{\"a\":\"b\"},\"binary\":\"/bin/c\",\"pid\":1,"
	     "\"host\":\"a.test\",\"port\":443,\"address\":\"::1\",\"method\":\"GET\",\"path\":\"/"
	     "\\u001b\xe4\xb8\xad\","
	     "\"code\":\"c\",\"reason\":\"r\",\"credentials\":[\"k\"],\"finding\":true,\"status\":403,"
	     "\"bytes_sent\":1,\"duration_ms\":1.5,\"chain\":\"" HASH ":" HASH "\"}\r\n{\"decision\":"),
	SEED("{\"decision\":\"allow\",\"layer\":\"mcp\",\"phase\":\"end\",\"rpc_method\":\"m\",\"tool\":"
	     "\"t\","
	     "\"operation_type\":\"query\",\"error\":\"e\",\"script\":\"s\",\"sha256\":\"0\",\"version\":1}"
	     "\n"))
{
	struct audit_reader_options options = { .path = fuzz_file(in) };
	AUTO(audit_reader_freep) struct audit_reader *reader = audit_reader_open(&options, &fuzz_err);
	AUTO(audit_reader_freep) struct audit_reader *verified = audit_reader_open(&options, &fuzz_err);
	AUTO(audit_entry_free) struct audit_entry entry = { 0 };
	struct audit_line line;
	bool has_record = false;
	REQUIRE(reader && verified);
	while (audit_reader_next(reader, &line, &fuzz_err) == AUDIT_READ_LINE) {
		if (audit_entry_parse(&entry, fuzz_copy(line.text))) {
			show_record(&entry, in.len % 128);
			has_record = true;
		}
	}
	return verify_log(verified, &(struct verification){ .on_fault = touch_fault }, &fuzz_err) &&
	       has_record;
}

static char home[] = "/tmp/postern-fuzz-XXXXXX";

static const char *in_home(const char *name)
{
	return arena_printf(&fuzz_arena, "%s/%s", home, name);
}

static void remove_home(void)
{
	static const char *const names[] = { "secrets/store", "secrets/key", "secrets", "" };
	for (size_t i = 0; i < COUNT_OF(names); i++)
		remove(in_home(names[i]));
}

static void make_home(void)
{
	REQUIRE(mkdtemp(home) && setenv("POSTERN_HOME", home, 1) == 0 && atexit(remove_home) == 0);
	REQUIRE(file_make_directories(in_home("secrets"), &fuzz_err));
	AUTO(fd_closep) int key = open(in_home("secrets/key"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE(file_write_all(key, SLICE(HASH)) &&
		symlink(fuzz_file(SLICE_EMPTY), in_home("secrets/store")) == 0);
}

/* The seed is an empty store under that key. Nothing else may open. */
#define EMPTY_STORE \
	"POSTERN\1\1" \
	"0123456789abcdef" \
	"0123456789ab" \
	"\x39\xdc\xbf\xd2\xda\xf7\xd9\xad\x1e\x06\x41\x5f\xe5\x38\x76\xcd\x4d\x7a"

FUZZ_TARGET(store, SEED(EMPTY_STORE))
{
	if (slice_ends_with(slice_of_string(home), SLICE("XXXXXX")))
		make_home();
	/* A passphrase would be asked for at the terminal. */
	if (slice_starts_with(in, SLICE("POSTERN\1\3")))
		return false;
	fuzz_file(in);
	AUTO(store_freep) struct store *store = store_open(false, &fuzz_err);
	REQUIRE(!store || slice_equal(in, SLICE(EMPTY_STORE)));
	return store;
}
