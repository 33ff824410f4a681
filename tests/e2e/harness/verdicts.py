"""Asks `postern policy check --batch`."""

import json

from .policies import CURL

UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13",
           "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def batch(postern, lines):
    output = postern.cli("policy", "check", "--batch", input="".join(json.dumps(line) + "\n" for line in lines)).ok()
    return [json.loads(line) for line in output.splitlines()]


def load(postern, policy):
    """The answer to a policy, given as text or a dict: `valid`, and `error` or `warnings`."""
    return batch(postern, [{"policy": as_text(policy)}])[0]


def ask(line=None, body="", headers=None, **fields):
    """A question about curl and api.test:443. `line` is "METHOD TARGET". A body is text, or a value for JSON."""
    question = {"binary": CURL, "host": "api.test", "port": 443, **fields}
    if line:
        method, target = line.split(" ")
        headers = {**({"Content-Type": "application/json"} if body else {}), **(headers or {})}
        question["request"] = {"method": method, "target": target, "headers": headers, "body": as_text(body)}
    return question


def answers(postern, policy, *questions):
    loaded, *rest = batch(postern, [{"policy": as_text(policy)}, *questions])
    assert loaded["valid"], loaded
    return rest


def verdicts(postern, policy, *questions):
    """The decisions, with spaces between. A string stands for ask(string)."""
    questions = [ask(question) if isinstance(question, str) else question for question in questions]
    return " ".join(answer["decision"] for answer in answers(postern, policy, *questions))


def call(tool, arguments=None, **members):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments or {}},
            **members}
