"""A stand-in for Anthropic's API: a model that asks for one shell command to be run, then repeats its output."""

import json

from .origin import Response


def events(blocks, stop_reason):
    """Each block is a pair: how it starts, and its one delta."""
    usage = {"input_tokens": 1, "output_tokens": 1}
    named = [("message_start", {"message": {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock",
                                            "content": [], "usage": usage}})]
    for index, (block, delta) in enumerate(blocks):
        named += [("content_block_start", {"index": index, "content_block": block}),
                  ("content_block_delta", {"index": index, "delta": delta}), ("content_block_stop", {"index": index})]
    named += [("message_delta", {"delta": {"stop_reason": stop_reason}, "usage": usage}), ("message_stop", {})]
    return [f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in named]


def stream(blocks, stop_reason):
    return Response(iter(events(blocks, stop_reason)), headers={"Content-Type": "text/event-stream"})


def saying(text):
    return {"type": "text", "text": ""}, {"type": "text_delta", "text": text}


def calling(number, command, **more):
    return ({"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps({"command": command, **more})})


def anthropic(*commands, text=None):
    def reply(request):
        if request.path != "/v1/messages":
            return {}
        blocks = [block for message in request.json()["messages"] if isinstance(message["content"], list)
                  for block in message["content"]]
        for block in blocks:
            if block["type"] == "tool_result":
                return stream([saying(f"It said: {block['content']}")], "end_turn")
        calls = [calling(number, command) for number, command in enumerate(commands, 1)]
        return stream([saying(text), *calls] if text else calls, "tool_use")

    return reply
