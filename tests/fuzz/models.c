/* Requests to models, and their replies. */
#include "tests/fuzz/fuzz.h"

#include "inspect/model_command.h"
#include "inspect/model_prompt.h"

#define EVENT(json) "data: " json "\n\n"
#define ARGUMENTS "\"{\\\"command\\\":[\\\"sh\\\",\\\"-c\\\",\\\"ls\\\"],\\\"description\\\":\\\"d\\\"}\""

static void note_command(void *out, const struct model_command *command)
{
	buffer_add(out, command->line);
	buffer_add(out, command->intent);
}

static void note_call(void *out, const struct model_call *call)
{
	const struct slice parts[] = { call->id, call->name, call->arguments.raw, call->input, call->text };
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		buffer_add(out, parts[i]);
		buffer_add_byte(out, '\n');
	}
	model_command_find(call, note_command, out);
}

static bool read_calls(UNUSED const void *context, struct slice in, size_t piece_size, struct buffer *out)
{
	struct model_reply *reply = model_reply_new(note_call, out);
	for (; in.len; in = slice_after(in, piece_size))
		model_reply_read(reply, fuzz_copy(slice_first(in, piece_size)));
	model_reply_end(reply);
	model_reply_free(reply);
	return buffer_len(out);
}

FUZZ_TARGET(
	model_reply,
	SEED(EVENT("{\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"type\":\"text_delta\","
		   "\"text\":\"\\u00e9\"}}")
		     EVENT("{\"type\":\"content_block_start\",\"index\":1,\"content_block\":{\"type\":\"tool_"
			   "use\",\"id\":\"i\",\"name\":\"n\",\"input\":{}}}")
			     EVENT("{\"type\":\"content_block_delta\",\"index\":1,\"delta\":{\"type\":"
				   "\"input_json_delta\",\"partial_json\":" ARGUMENTS "}}")
				     EVENT("{\"type\":\"content_block_stop\",\"index\":1}")),
	SEED(EVENT("{\"choices\":[{\"index\":0,\"delta\":{\"content\":\"t\",\"tool_calls\":[{\"index\":0,"
		   "\"id\":\"i\",\"function\":{\"name\":\"n\",\"arguments\":" ARGUMENTS "}}]}}]}")
		     EVENT("{\"choices\":[{\"index\":0,\"finish_reason\":\"tool_calls\"}]}") EVENT("[DONE]")),
	SEED(EVENT("{\"type\":\"response.output_item.done\",\"item\":{\"type\":\"custom_tool_call\",\"call_"
		   "id\":\"i\",\"name\":\"exec\",\"input\":\"tools.exec_command({cmd: 'ls \\\\x41'})\"}}")),
	SEED("{\"output\":[{\"type\":\"function_call\",\"call_id\":\"i\",\"name\":\"n\","
	     "\"arguments\":" ARGUMENTS "}]}"),
	SEED("{\"type\":\"message\",\"content\":[{\"type\":\"thinking\",\"thinking\":\"t\"},{\"type\":\"tool_"
	     "use\",\"id\":\"i\",\"name\":\"n\",\"input\":{\"cmd\":\"ls\"}}]}"))
{
	return fuzz_split(read_calls, NULL, in, NULL);
}

static bool read_prompt(UNUSED const void *context, struct slice in, size_t piece_size, struct buffer *out)
{
	AUTO(model_prompt_free) struct model_prompt prompt = { 0 };
	for (; in.len; in = slice_after(in, piece_size))
		model_prompt_read(&prompt, fuzz_copy(slice_first(in, piece_size)));
	buffer_add(out, model_prompt_text(&prompt, &fuzz_arena));
	return buffer_len(out);
}

FUZZ_TARGET(model_prompt,
	    SEED("{\"messages\":[{\"role\":\"user\",\"content\":[{\"type\":\"text\",\"text\":"
		 "\"a\\\"\\ud83d\\ude00\"}]},"
		 "{\"content\":\"b\",\"role\":\"assistant\"}]}"),
	    SEED("{\"input\":\"a\\\\\"}{\"input\":[{\"role\":\"user\",\"content\":\"<b>\xc3\xa9</b>\"}]}"))
{
	return fuzz_split(read_prompt, NULL, in, NULL);
}
