"""postern run --publish"""

import hashlib
import os
import signal
import socket

import pytest

from harness import PYTHON, as_each_user, wait_until

SERVER = """
import hashlib, socket, struct, sys
server = socket.create_server((sys.argv[1], 3000), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
print("ready", flush=True)
stream = server.accept()[0]
"""
DIGEST = "stream.sendall(hashlib.sha256(stream.makefile('rb').read()).digest())"


def serve(postern, source, publish="3000", address="127.0.0.1"):
    running = postern.start([PYTHON, "-c", SERVER + source, address], options=["--publish", publish])
    running.read_line()
    return running


def is_closed(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) != 0


@as_each_user
@pytest.mark.parametrize("publish, outside, inside", [
    ("3000", ("127.0.0.1", 3000), "127.0.0.1"),
    ("8080:3000", ("::1", 8080), "0.0.0.0"),
    ("3000", ("127.0.0.1", 3000), "::1"),
])
def test_the_host_reaches_a_server_that_answers_and_exits(postern, publish, outside, inside):
    running = serve(postern, DIGEST, publish, inside)
    data = os.urandom(5_000_000)
    with socket.create_connection(outside) as stream:
        stream.sendall(data)
        stream.shutdown(socket.SHUT_WR)
        assert stream.makefile("rb").read() == hashlib.sha256(data).digest()
    assert running.finish().status == 0
    assert is_closed("127.0.0.1", outside[1])


def test_only_the_named_port_is_open_and_only_on_loopback(postern, net):
    serve(postern, DIGEST, "8080:3000", "0.0.0.0")
    assert is_closed("127.0.0.1", 3000) and is_closed(net.address(), 8080)


def test_a_reset_inside_is_a_reset_outside(postern):
    serve(postern, "stream.recv(1); stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('2i', 1, 0))")
    with socket.create_connection(("127.0.0.1", 3000)) as stream, pytest.raises(ConnectionResetError):
        stream.send(b"x")
        stream.recv(1)


def test_a_call_before_the_server_listens_is_closed(postern):
    postern.shell(options=["--publish", "3000"]).sh("true")
    with socket.create_connection(("127.0.0.1", 3000)) as stream:
        assert stream.recv(1) == b""


def test_the_port_closes_when_postern_is_killed(postern):
    serve(postern, "input()").signal(signal.SIGKILL)
    assert wait_until(lambda: is_closed("127.0.0.1", 3000))


def test_a_port_in_use_stops_the_launch(postern, net):
    taken = net.tcp(None, 0, address="127.0.0.1").port
    result = postern.run("echo ran", options=["--publish", f"{taken}:3000"])
    assert (result.status, result.stdout) == (125, "") and f"port {taken}" in result.stderr


@pytest.mark.parametrize("value", ["", "0", "65536", "http", "1:", ":1", "1:2:3", "0.0.0.0:80"])
def test_a_bad_port_is_refused(postern, value):
    result = postern.run("echo ran", options=["--publish", value])
    assert result.status == 125 and "[HOSTPORT:]PORT" in result.stderr
