"""What takes minutes or weeks, shown by moving Postern's clocks."""

import queue
import ssl
import time

import pytest

from harness import TIMEOUT, Response, Wire, head

MINUTE, DAY = 60, 86400


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_stream_outlives_five_minutes_of_silence_and_lasts_thirty(postern, net, clock, version):
    events = queue.Queue()
    net.https("api.test", Response(iter(lambda: events.get(timeout=TIMEOUT), None)))
    client = postern.start(f"curl -sSN {version} https://api.test/", allow="api.test", env=clock.env)
    for minutes in (5, 30, 60):
        events.put("event\n")
        assert client.read_line() == "event"
        clock.shift_to(minutes * MINUTE)
        # Only a sweep of the deadlines writes this record, so any timeout has had its chance.
        client.wait_for_record(phase="open")
    events.put(None)
    result = client.finish()
    result.ok()
    assert result.log.one(phase="end")["duration_ms"] >= 30 * MINUTE * 1000


def test_a_head_that_never_ends_is_cut_off(postern, net, clock):
    net.https("api.test")
    wire = Wire(postern, "api.test", allow="api.test", env=clock.env)
    wire.send(head() + "GET / HTTP/1.1\r\n")
    wire.read_reply()
    for minutes in range(5, 5 * 20 * TIMEOUT, 5):
        clock.shift_to(minutes * MINUTE)
        if wire.sandbox.stdout.wait_for_end(timeout=0.05):
            break
    assert wire.read_reply().status == 400


def test_leaves_are_renewed_under_the_same_ca(postern, clock):
    postern.write("expiry.py", """
import socket, ssl
context = ssl.create_default_context()
context.verify_flags |= 0x200000  # X509_V_FLAG_NO_CHECK_TIME: the clocks inside do not move.
stream = context.wrap_socket(socket.create_connection(("api.test", 443)), server_hostname="api.test")
print(stream.getpeercert()["notAfter"], end="")""")
    shell = postern.shell(allow="api.test", env=clock.env)
    for days in (0, 90, 3650):
        clock.shift_to(days * DAY)
        assert ssl.cert_time_to_seconds(shell.sh("python3 expiry.py")) > time.time() + (days + 1) * DAY
