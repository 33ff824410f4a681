"""A stand-in for Anthropic's API: a model that asks for one shell command to be run, then repeats its output."""

import json

from .origin import Response


def stream(block, delta, stop_reason):
    usage = {"input_tokens": 1, "output_tokens": 1}
    events = {
        "message_start": {"message": {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock",
                                      "content": [], "usage": usage}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop_reason}, "usage": usage},
        "message_stop": {},
    }
    return Response((f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events.items()),
                    headers={"Content-Type": "text/event-stream"})


def anthropic(command):
    def reply(request):
        if request.path != "/v1/messages":
            return {}
        blocks = [block for message in request.json()["messages"] if isinstance(message["content"], list)
                  for block in message["content"]]
        for block in blocks:
            if block["type"] == "tool_result":
                text = f"It said: {block['content']}"
                return stream({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")
        return stream({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}},
                      {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}, "tool_use")

    return reply
