#include "audit/lineage_store.h"
#include "audit/tie.h"
#include "inspect/model_command.h"
#include "inspect/model_prompt.h"
#include "inspect/tokens.h"
#include "tests/unit/inspect_support.h"

#include <sys/stat.h>

static json_t *json_of(struct slice text)
{
	return json_stringn(string_of(text), text.len);
}

static void gather_call(void *calls, const struct model_call *call)
{
	json_array_append_new(calls,
			      json_pack("{so so so so}", "id", json_of(call->id), "name", json_of(call->name),
					"arguments", json_loads(string_of(call->arguments.raw), 0, NULL),
					"text_before", json_of(call->text)));
}

static void read_reply(struct slice body, size_t first, size_t others, model_call_visitor *visit,
		       void *context)
{
	struct model_reply *reply = model_reply_new(visit, context);
	for (size_t size = first; body.len; body = slice_after(body, size), size = others)
		model_reply_read(reply, slice_first(body, size));
	model_reply_end(reply);
	model_reply_free(reply);
}

TEST(recorded_replies_yield_their_calls_wherever_they_are_split)
{
	size_t files = 0;
	for (struct slice rest = text_of(sample_path("models/expected.jsonl")), line;
	     slice_cut(&rest, '\n', &line); files++) {
		json_auto_t *expected = json_loads(string_of(line), 0, NULL);
		const char *name = json_string_value(json_object_get(expected, "file"));
		struct slice body = text_of(sample_path(FORMAT("models/%s", name)));
		for (size_t split = 0; split <= body.len; split++) {
			json_auto_t *calls = json_array();
			read_reply(body, split, split ? SIZE_MAX : 1, gather_call, calls);
			if (!json_equal(calls, json_object_get(expected, "calls")))
				fail_msg("%s, split at %zu: %s", name, split, json_dumps(calls, 0));
		}
	}
	assert_int_not_equal(files, 0);
}

static void gather_command(void *out, const struct model_command *command)
{
	buffer_printf(out, "%.*s[%.*s]", SLICE_ARGS(command->call->text),
		      SLICE_ARGS(command->is_computed ? SLICE("computed") : command->line));
}

static void gather_commands(void *out, const struct model_call *call)
{
	model_command_find(call, gather_command, out);
}

static void assert_commands(const char *body, const char *expected)
{
	EACH_PIECE_SIZE(size)
	{
		struct buffer out = buffer_with_limit(MIB);
		read_reply(quoted(body), size, size, gather_commands, &out);
		assert_slice(contents_of(&out), expected);
	}
}

#define ITEM(members) "data: {'type':'response.output_item.done','item':{" members "}}\r\n\r\n"
#define SAY(text) ITEM("'type':'message','content':[{'text':'" text "'}]")
#define LS ITEM("'type':'shell_call','action':{'commands':['ls']}")

TEST(each_kind_of_shell_tool_gives_its_commands)
{
	assert_commands(ITEM("'type':'local_shell_call','action':{'command':['bash','-lc','a b']}"), "[a b]");
	assert_commands(ITEM("'type':'local_shell_call','action':{'command':['a','b c']}"), "[a 'b c']");
	assert_commands(ITEM("'type':'shell_call','action':{'commands':['a']},'environment':{'type':'"
			     "container_auto'}"),
			"");
	assert_commands(ITEM("'type':'custom_tool_call','name':'exec','input':'tools.exec_command({cmd: `a "
			     "b`}); tools.exec_command({cmd: x})'"),
			"[a b][computed]");
	assert_commands("data: "
			"{'choices':[{'delta':{'content':'Hi','tool_calls':[{'id':'1','function':{'name':'sh'"
			",'arguments':'{\\'cmd\\':\\'a\\'}'}},"
			"{'id':'2','function':{'name':'sh','arguments':'{\\'cmd\\':\\'b\\'}'}}]},'finish_"
			"reason':'tool_calls'}]}\n\n",
			"Hi[a]Hi[b]");
}

TEST(only_the_end_of_long_text_is_kept_and_bad_events_are_passed_over)
{
	assert_commands(FORMAT(SAY("start%s") LS, repeated("é", 9000)),
			FORMAT("%s[ls]", repeated("é", 2000)));
	assert_commands(FORMAT("\ufeffdata: {]\n\n" SAY("%s") LS, repeated("x", MIB)), "[ls]");
}

static void assert_prompt(const char *request, const char *expected)
{
	EACH_PIECE_SIZE(size)
	{
		struct model_prompt prompt = { 0 };
		for (struct slice rest = quoted(request); rest.len; rest = slice_after(rest, size))
			model_prompt_read(&prompt, slice_first(rest, size));
		assert_slice(model_prompt_text(&prompt, &arena), expected);
		model_prompt_free(&prompt);
	}
}

TEST(the_prompt_is_what_the_user_last_wrote)
{
	assert_prompt("{'input':'a\\\\\\'\\u00e9'}", "a\\\"é");
	assert_prompt("{'messages':[{'role':'user','content':'old'},{'content':[{'text':'new'},{'text':'<"
		      "system-reminder>x'}],'role':'user'},"
		      "{'role':'assistant','content':'no'},{'role':'user','content':[{'content':[{'text':'"
		      "result'}]}]}],'system':[{'text':'no'}]}",
		      "new");
	assert_prompt("]}{'input':'a\\u00'}[[[[[[[['", "a");
}

static void assert_redacted(const char *text, const char *expected)
{
	struct buffer out = buffer_with_limit(MIB);
	tokens_add_redacted(&out, slice_of_string(text));
	assert_slice(contents_of(&out), expected ? expected : text);
}

TEST(tokens_are_hidden_and_ordinary_commands_are_not)
{
	assert_redacted("API_KEY=abc x --password 'a b' -u me:pw",
			"API_KEY=[REDACTED] x --password '[REDACTED]' -u me:[REDACTED]");
	assert_redacted("-H 'Authorization: Basic YTpi' {\"token\": \"t\"}",
			"-H 'Authorization: [REDACTED]' {\"token\": \"[REDACTED]\"}");
	assert_redacted("git clone https://u:p@h/r?sig=1 d", "git clone https://[REDACTED]@h/r?[REDACTED] d");
	assert_redacted("echo ghp_aaaaaaaaaaaaaaaaaaaa q8Zr2LxV0pTb7KdW4nYc", "echo [REDACTED] [REDACTED]");
	assert_redacted("pip install -U https://h/a.whl --token $T /usr/lib/x86_64-unknown-linux-musl; the "
			"key is lost?",
			NULL);
}

#define SECONDS UINT64_C(1000000)
#define PROGRAM(pid, second, arguments) \
	{ \
		{ (second)*SECONDS, pid }, SLICE_INIT(arguments "\0"), false \
	}
#define AGENT PROGRAM(1, 0, "agent")

/* The agent was asked for each command at second 10. Gives the match, the command and the program's index. */
static const char *tie_of(const struct tie_program *programs, size_t count, const char *first,
			  const char *second)
{
	struct tie_call calls[] = {
		{ .time_us = 10 * SECONDS, .asker.pid = 1, .command = slice_of_string(first) },
		{ .time_us = 10 * SECONDS, .asker.pid = 1, .command = slice_of_string(second) }
	};
	struct list list;
	list_init(&list);
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		list_append(&list, &calls[i].node);
	struct tie tie = tie_find(&list, programs, count);
	return tie.call ? FORMAT("%s %s %zu", tie.match == TIE_EXACT ? "=" : "~",
				 string_of(tie.call->command), tie.program)
			: "untraced";
}

#define assert_tie(expected, first, second, ...) \
	do { \
		const struct tie_program programs[] = { __VA_ARGS__ }; \
		assert_string_equal(tie_of(programs, COUNT_OF(programs), first, second), expected); \
	} while (0)

TEST(a_shell_is_tied_to_the_call_whose_command_it_has)
{
	assert_tie("= echo 'a' 1", "pwd", "echo 'a'", AGENT,
		   PROGRAM(2, 11, "bash\0-c\0-l\0eval x && eval 'echo '\"'\"'a'\"'\" < /dev/null && pwd"));
	assert_tie("= npm i a 1", "npm i ab", "npm i a", AGENT, PROGRAM(2, 11, "sh\0-lc\0npm i a"));
	assert_tie("= a && b 1", "a", "a && b", AGENT, PROGRAM(2, 11, "sh\0-c\0a && b"));
	assert_tie("= npm test 1", "jest", "npm test", AGENT, PROGRAM(2, 11, "sh\0-c\0npm test"),
		   PROGRAM(3, 12, "sh\0-c\0jest"));
}

TEST(a_near_miss_needs_the_first_word_the_time_and_the_agent)
{
	assert_tie("~ npm i a 1", "ls", "npm i a", AGENT, PROGRAM(2, 11, "sh\0-c\0CI=1 npm i b"));
	assert_tie("untraced", "ls", "npm i a", PROGRAM(9, 0, "other"), PROGRAM(2, 11, "sh\0-c\0npm i b"));
	assert_tie("untraced", "ls", "npm i a", AGENT, PROGRAM(2, 41, "sh\0-c\0npm i a"));
	assert_tie("untraced", "ls", "npm i a", AGENT, PROGRAM(2, 9, "sh\0-c\0npm i a"));
}

TEST(a_full_store_keeps_its_newer_half)
{
	char log[] = "/tmp/postern-lineage-XXXXXX";
	close(mkstemp(log));
	struct lineage_store *store = lineage_store_open(log, KIB);
	for (int i = 0; i < 200; i++)
		assert_true(lineage_store_add(store,
					      quoted(FORMAT("{'id':'%d','v':%d}\n", i, i == 198 ? 2 : 1))));
	struct stat status;
	assert_true(fstat(lineage_store_fd(store), &status) == 0 && status.st_size <= 1024);
	AUTO(lineage_shelf_free) struct lineage_shelf shelf = { 0 };
	json_auto_t *found = lineage_shelf_find_beside(&shelf, log, SLICE("180"), &err);
	assert_non_null(found);
	assert_refused(lineage_shelf_find_beside(&shelf, log, SLICE("0"), &err), "0", "no longer kept");
	assert_refused(lineage_shelf_find_beside(&shelf, log, SLICE("198"), &err), "198",
		       "lineage has version 2, from a newer Postern");
	lineage_store_free(store);
	unlink(FORMAT("%s.lineage", log));
	unlink(log);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recorded_replies_yield_their_calls_wherever_they_are_split),
		cmocka_unit_test(each_kind_of_shell_tool_gives_its_commands),
		cmocka_unit_test(only_the_end_of_long_text_is_kept_and_bad_events_are_passed_over),
		cmocka_unit_test(the_prompt_is_what_the_user_last_wrote),
		cmocka_unit_test(tokens_are_hidden_and_ordinary_commands_are_not),
		cmocka_unit_test(a_shell_is_tied_to_the_call_whose_command_it_has),
		cmocka_unit_test(a_near_miss_needs_the_first_word_the_time_and_the_agent),
		cmocka_unit_test(a_full_store_keeps_its_newer_half),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
