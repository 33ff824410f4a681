"""Peers that reset, half-close or stall at each stage. See harness/sweep.py for the first two."""

import itertools

import pytest

from harness import PYTHON, endpoint, head, needs, policy
from harness.sweep import CALLS, sample

# One that is reset at once is gone before anybody can tell whose it was.
CODES = ("unknown_program", "tls_handshake_failed", "incomplete_request", "malformed_hello")
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
JUDGED = policy(endpoint("api.test", protocol="json-rpc", rules=[{"allow": {"method": "ping"}}]),
                endpoint("other.test", 80))


@needs("node")
@pytest.mark.parametrize("side, length", [("client", 1000), ("server", 2400)])
@pytest.mark.parametrize("name", ["http1-filled-body", "http2-first", "mcp-list", "websocket", "tunnel"])
def test_a_cut_after_any_byte_fails_one_call_and_never_passes_for_an_end(sweep, name, side, length):
    calls = sweep(CALLS[name])
    whole = []

    def call_and_move_on():
        """A cut that comes late leaves a dead connection in the pool."""
        outcome = calls.make_call()
        calls.move_to_new_host()
        return outcome

    for how, count in sample(itertools.product(("reset", "close"), range(length)), 16):
        calls.move_to_new_host(label := f"{side}-{how}-{count}")
        whole.append(calls.attempt(call_and_move_on, label.__str__))
    assert not all(whole)
    calls.check(*CODES)


STALLER = """
import contextlib, socket, ssl, sys, urllib.request
protocol, sent = eval(input())
stream = socket.create_connection(("api.test", 443))
if protocol:
    context = ssl.create_default_context()
    context.set_alpn_protocols([protocol])
    stream = context.wrap_socket(stream, server_hostname="api.test")
stream.sendall(sent)
print(urllib.request.urlopen("http://other.test/").status, flush=True)
with contextlib.suppress(OSError):
    while data := stream.recv(65536):
        print(data.decode("latin-1"), flush=True)
print("<closed>", flush=True)
"""
UNFINISHED_BODY = head("POST /", "Content-Type: application/json", "Content-Length: 50") + "{"


@pytest.mark.parametrize("protocol, sent, answer, code", [
    (None, b"", "<closed>", "allowed"),
    (None, b"\x16\3\1\2\0\1\0", "<closed>", "tls_handshake_failed"),
    (None, b"GE", "<closed>", "allowed"),
    ("http/1.1", b"GET / HTTP/1.1\r\nHo", "took over 60 seconds", "malformed_request"),
    ("http/1.1", UNFINISHED_BODY.encode(), "HTTP/1.1 408", "request_timeout"),
    ("h2", PREFACE + b"\0\0\x09\1\5\0\0\0\1\x82", "head stopped arriving", "request_timeout"),
], ids=["silence", "hello", "first-bytes", "head", "body", "http2-head"])
def test_a_client_that_stalls_delays_no_other_and_is_given_up(postern, net, clock, protocol, sent, answer, code):
    server, _ = net.https("api.test"), net.http("other.test")
    client = postern.start([PYTHON, "-c", STALLER], policy=JUDGED, env=clock.env)
    client.send(f"{protocol, sent}\n")
    assert client.read_line() == "200"
    clock.run_until(lambda: client.log.where(host="api.test"), step=10)
    client.stdout.read_until(answer)
    assert client.log.one(host="api.test")["code"] == code and server.saw_nothing
