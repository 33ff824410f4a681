"""The `openshell/regex` middleware."""

import json

import pytest

from harness import SERVERS, endpoint, policy

KEY = "sk-madeup0123456789abcdef"


def redacting(*endpoints, **fields):
    stage = {"middleware": "openshell/regex", "config": {"mode": "redact"}, "endpoints": {"include": ["*.test"]}}
    return policy(*(endpoints or [endpoint("api.test")]), network_middlewares={"keys": {**stage, **fields}})


def send(postern, body, rules, *options):
    command = ["curl", "-sS", "-o", "/dev/null", "-w", "%{http_code}", "--json", "@-", *options, "https://api.test/"]
    return postern.run(command, policy=rules, input=body)


@pytest.mark.parametrize("options", [["--http1.1"], ["--http1.1", "-H", "Transfer-Encoding: chunked"], ["--http2"]],
                         ids=["sized", "chunked", "h2"])
def test_a_key_in_a_body_is_redacted(postern, net, options):
    server = net.https("api.test")
    assert send(postern, f'{{"note": "é {KEY}."}}', redacting(), *options).ok() == "200"
    assert server.requests[0].json() == {"note": "é [REDACTED]."}


def test_an_excluded_host_gets_the_body_as_it_was(postern, net):
    server = net.https("api.test")
    send(postern, KEY, redacting(endpoints={"include": ["*.test"], "exclude": ["api.test"]})).ok()
    assert server.requests[0].body.decode() == KEY


UNREADABLE = pytest.mark.parametrize("body, options", [
    (KEY.encode() + b" " * (256 << 10), []), (KEY.encode() + b"\xff", []), (b"text", ["-H", "Content-Encoding: br"]),
], ids=["too long", "binary", "compressed"])


@UNREADABLE
def test_a_body_that_cannot_be_read_is_denied(postern, net, body, options):
    server = net.https("api.test")
    assert send(postern, body, redacting(), *options).log.one(decision="deny")
    assert server.saw_nothing


@UNREADABLE
def test_fail_open_passes_such_a_body_unchanged(postern, net, body, options):
    server = net.https("api.test")
    assert send(postern, body, redacting(on_error="fail_open"), *options).ok() == "200"
    assert server.requests[0].body == body


def test_a_changed_call_is_judged_again(postern, net):
    server = net.https("api.test")
    rules = redacting(endpoint("api.test", protocol="json-rpc", rules=[{"allow": {"method": KEY}}]))
    assert send(postern, json.dumps({"jsonrpc": "2.0", "id": 1, "method": KEY}), rules).log.one(decision="deny")
    assert server.saw_nothing


@pytest.mark.parametrize("fields", [{}, {"protocol": "websocket", "access": "full"}], ids=["uninspected", "websocket"])
def test_a_key_split_over_websocket_fragments_is_redacted(javascript, net, fields):
    net.node("api.test", SERVERS / "websocket.cjs")
    result = javascript(f"""
        const socket = new (require('ws'))('wss://api.test/');
        await once(socket, 'open');
        socket.send('use {KEY[:9]}', {{ fin: false }});
        socket.send('{KEY[9:]}!');
        return String((await once(socket, 'message'))[0]);
    """, policy=redacting(endpoint("api.test", **fields)))
    assert result.value == "use [REDACTED]!"
