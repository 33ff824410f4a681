#include "inspect/tool_filter.h"
#include "tests/unit/inspect_support.h"

#define JSON "Content-Type: application/json; charset=utf-8\r\n"
#define EVENTS "Content-Type: text/event-stream\r\n"
#define OK "{'name':'ok','x':[1.0,1e999]}"
#define NO "{'name':'n\\u006f'}"
#define LIST(tools) "{'id':1,'result':{'tools':[" tools "],'nextCursor':'c'}}"

static bool keeps(UNUSED void *context, struct slice tool)
{
	return !slice_equal(tool, SLICE("no"));
}

static struct filter *filter_for(const char *type)
{
	return tool_filter_new(response_of(200, type), keeps, NULL);
}

static void assert_becomes(const char *type, const char *input, const char *expected)
{
	EACH_PIECE_SIZE(size)
	{
		struct filter *filter = filter_for(type);
		struct slice output;
		assert_accepted(feed_in_pieces(filter, quoted(input), size, &output), input);
		assert_slice(output, string_of(quoted(expected)));
		filter->free(filter);
	}
}

TEST(denied_tools_go_wherever_they_stand)
{
	assert_becomes(JSON, LIST(NO "," OK), LIST(OK));
	assert_becomes(JSON, LIST(OK " , " NO), LIST(OK));
	assert_becomes(JSON, LIST(NO "," NO "," OK "," NO "," OK), LIST(OK "," OK));
	assert_becomes(JSON, LIST(NO "," NO), LIST(""));
	assert_becomes(JSON, LIST("{},1," OK), LIST(OK));
	assert_becomes(JSON, " [" LIST(NO) ",7," LIST(OK "," NO) "]\n", " [" LIST("") ",7," LIST(OK) "]\n");
}

TEST(other_replies_pass_byte_for_byte)
{
	static const char *const replies[] = {
		"",
		"not JSON",
		" " LIST(OK " , " OK) " ",
		"{'result':{'content':{'tools':[" NO "]}}}",
		"{'method':'sampling/createMessage','params':{'tools':[" NO "]}}",
	};
	for (size_t i = 0; i < COUNT_OF(replies); i++) {
		assert_becomes(JSON, replies[i], replies[i]);
		const char *event =
			FORMAT(": hi\r\nevent: message\rdata:%s\nid: 4\r\n\r\n\ndata\n\nretry", replies[i]);
		assert_becomes(EVENTS, event, event);
	}
}

TEST(events_keep_their_other_fields_and_line_ends)
{
	static const char *const ends[] = { "\n", "\r", "\r\n" };
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		const char *e = ends[i];
		assert_becomes(
			EVENTS,
			FORMAT("event: message%sdata: " LIST(NO "," OK) "%sid: 7%s%sdata: x%s%s", e, e, e, e,
			       e, e),
			FORMAT("event: message%sdata: " LIST(OK) "%sid: 7%s%sdata: x%s%s", e, e, e, e, e, e));
	}
}

TEST(data_is_found_over_several_lines_after_a_bom_and_unfinished)
{
	assert_becomes(EVENTS, "data:{'result':{'tools':[\ndata:" NO ",\r\ndata:" OK "]}}\n\n",
		       "data: {'result':{'tools':[\ndata: " OK "]}}\r\n:\n\n");
	assert_becomes(EVENTS, "\ufeffdata: " LIST(NO) "\n\n", "data: " LIST("") "\n\n");
	assert_becomes(EVENTS, "data: " LIST(NO), "data: " LIST(""));
}

TEST(an_event_passes_as_soon_as_it_is_whole)
{
	struct filter *filter = filter_for(EVENTS);
	struct buffer out = buffer_with_limit(KIB);
	assert_true(feed(filter, SLICE(": alive\ndata: 1\r"), false, &out));
	assert_slice(contents_of(&out), ": alive\n");
	assert_true(feed(filter, SLICE("\rdata: 2"), false, &out));
	assert_slice(contents_of(&out), "data: 1\r\r");
	filter->free(filter);
}

TEST(a_message_past_the_limit_breaks_the_stream)
{
	static const char *const types[] = { JSON, EVENTS };
	struct slice endless = slice_of_string(repeated("data: 0123456789\n", MIB)), output;
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		struct filter *filter = filter_for(types[i]);
		assert_refused(feed_in_pieces(filter, endless, MIB, &output), types[i], "longer than");
		assert_int_equal(output.len, 0);
		filter->free(filter);
	}
}

TEST(it_applies_to_bodies_of_json_and_events)
{
	assert_true(tool_filter_applies(response_of(200, JSON)));
	assert_true(tool_filter_applies(response_of(200, EVENTS)));
	assert_false(tool_filter_applies(response_of(200, "Content-Type: text/html\r\n")));
	assert_false(tool_filter_applies(response_of(202, JSON "Content-Length: 0\r\n")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(denied_tools_go_wherever_they_stand),
		cmocka_unit_test(other_replies_pass_byte_for_byte),
		cmocka_unit_test(events_keep_their_other_fields_and_line_ends),
		cmocka_unit_test(data_is_found_over_several_lines_after_a_bom_and_unfinished),
		cmocka_unit_test(an_event_passes_as_soon_as_it_is_whole),
		cmocka_unit_test(a_message_past_the_limit_breaks_the_stream),
		cmocka_unit_test(it_applies_to_bodies_of_json_and_events),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
