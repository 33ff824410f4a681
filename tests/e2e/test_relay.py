"""What is relayed unread: `tls: skip`, `protocol: tcp`, and streams that are neither TLS nor HTTP."""

import hashlib
import os
import queue
import threading

import pytest

from harness import TIMEOUT, Wire, endpoint, head, policy, wait_until

SKIP = policy(endpoint("api.test", tls="skip"))


@pytest.fixture
def trust(postern, ca):
    """curl's flag to trust only the real server's CA, which shows that nobody stood in between."""
    return f"--capath /nonexistent --cacert {postern.write('origin-ca.pem', ca.path.read_text())}"


def echo(stream):
    while data := stream.recv(65536):
        stream.sendall(data)


class Greeter:
    """A server that speaks first, and then notes all that it hears until the client leaves."""

    def __init__(self, net, port):
        self._heard = queue.Queue()
        net.tcp("api.test", port, self._serve)

    def heard(self):
        return self._heard.get(timeout=TIMEOUT)

    def _serve(self, stream):
        heard = b""
        try:
            stream.sendall(b"220 hello\r\n")
            while data := stream.recv(65536):
                heard += data
                stream.sendall(b"250 ok\r\n")
        finally:
            self._heard.put(heard)


def test_tls_skip_shows_the_client_the_real_certificate(postern, net, trust):
    net.https("api.test")
    result = postern.run(f"curl -sS {trust} https://api.test/private", policy=SKIP)
    assert result.ok() == "ok"
    assert "path" not in result.log.one(decision="allow")


def test_tls_is_terminated_where_no_rule_says_otherwise(postern, net, trust):
    server = net.https("api.test")
    result = postern.run(f"curl -s {trust} https://api.test/", allow="api.test")
    assert result.status == 60 and server.saw_nothing
    assert "tls: skip" in str(result.log.one(layer="tls"))


def test_tls_skip_still_checks_the_sni(postern, net, dns):
    server = net.https("api.test")
    result = postern.run("curl -sfk --connect-to other.test:443:api.test:443 https://other.test/", policy=SKIP)
    assert result.status != 0
    assert "other.test" in result.log.one(decision="deny")["reason"]
    assert server.saw_nothing and not dns.queries


@pytest.mark.parametrize("name, allowed", [("api.test", True), ("other.test", False)])
def test_an_sni_split_over_records_is_still_checked(postern, net, name, allowed):
    server = net.https("api.test")
    result = postern.python(f"""
import socket, ssl
outgoing = ssl.MemoryBIO()
try:
    ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="{name}").do_handshake()
except ssl.SSLWantReadError:
    hello = outgoing.read()[5:]
stream = socket.create_connection(("api.test", 443))
pieces = [hello[at:at + 50] for at in range(0, len(hello), 50)]
stream.sendall(b"".join(b"\\x16\\3\\1\\0" + bytes([len(piece)]) + piece for piece in pieces))
stream.recv(1)""", policy=SKIP)
    assert bool(result.log.where(decision="allow")) == allowed
    assert server.server_names == [name] * allowed


@pytest.mark.parametrize("rule", [{"protocol": "tcp"}, {}], ids=["tcp", "no protocol"])
def test_a_stream_is_relayed_both_ways_through_a_half_close(postern, net, rule):
    net.tcp("db.test", 5432, echo)
    data = postern.write("data", b"\0" + os.urandom(8 << 20)).read_bytes()
    result = postern.python("""
import hashlib, socket, threading
stream = socket.create_connection(("db.test", 5432))
def send():
    stream.sendall(open("data", "rb").read())
    stream.shutdown(socket.SHUT_WR)
threading.Thread(target=send).start()
print(hashlib.sha256(stream.makefile("rb").read()).hexdigest())""", policy=policy(endpoint("db.test", 5432, **rule)))
    assert result.ok().strip() == hashlib.sha256(data).hexdigest()
    assert result.log.one(decision="allow")["port"] == 5432


def test_protocol_tcp_does_not_read_even_http(postern, net):
    net.tcp("db.test", 5432, echo)
    wire = Wire(postern, "db.test", 5432, policy=policy(endpoint("db.test", 5432, protocol="tcp")))
    wire.send(head(host="other.test"))
    assert wire.read_until("\r\n\r\n") == "GET / HTTP/1.1\r\nHost: other.test"


@pytest.mark.parametrize("line", ["PING\r\n", "GET key\r\n", "*1\r\n$4\r\nPING\r\n", "SSH-2.0-client\r\n"])
def test_a_text_protocol_that_is_not_http_is_relayed(postern, net, line):
    net.tcp("db.test", 6379, echo)
    wire = Wire(postern, "db.test", 6379, allow="db.test:6379")
    wire.send(line)
    assert wire.read_until(line) == ""


@pytest.mark.parametrize("port", [443, 8080])
def test_other_bytes_are_refused_where_rules_apply(postern, net, dns, port):
    server = net.tcp("api.test", port, echo)
    wire = Wire(postern, "api.test", port, policy=policy(endpoint("api.test", port, protocol="rest", access="full")))
    wire.send(b"\0\1\2 not HTTP\r\n\r\n")
    wire.read_to_close()
    assert wire.finish().log.one(decision="deny")
    assert server.saw_nothing and not dns.queries


def test_another_protocol_inside_tls_is_relayed(postern, net, ca):
    net.tcp("api.test", 443, echo, certificate=ca.issue("api.test"))
    wire = Wire(postern, "api.test", allow="api.test")
    wire.send(b"\0\1\2 not HTTP\n")
    assert wire.read_until("\n") == "\0\1\2 not HTTP"


def test_a_stream_to_a_denied_port_is_closed(postern, net, dns):
    server = net.tcp("db.test", 5432, echo)
    wire = Wire(postern, "db.test", 5432, allow="db.test:5433")
    wire.send(b"\0\0\0\x08")
    assert wire.read_to_close() == ""
    assert wire.finish().log.one(decision="deny")["port"] == 5432
    assert server.saw_nothing and not dns.queries


def test_a_silent_client_of_a_denied_port_is_not_left_waiting(postern, net):
    server = net.tcp("api.test", 25, echo)
    wire = Wire(postern, "api.test", 25)
    assert wire.read_to_close() == ""
    assert wire.finish().log.one(decision="deny") and server.saw_nothing


@pytest.mark.parametrize("rule", [{"protocol": "tcp"}, {}], ids=["tcp", "no protocol"])
def test_a_server_may_speak_first(postern, net, rule):
    server = Greeter(net, 25)
    wire = Wire(postern, "api.test", 25, policy=policy(endpoint("api.test", 25, **rule)))
    assert wire.read_until("\r\n") == "220 hello"
    wire.send("EHLO me\r\n")
    assert wire.read_until("\r\n") == "250 ok"
    wire.finish()
    assert server.heard() == b"EHLO me\r\n"


def test_a_server_may_speak_first_even_on_a_web_port(postern, net):
    Greeter(net, 80)
    assert Wire(postern, "api.test", 80, allow="api.test:80").read_until("\r\n") == "220 hello"


def test_waiting_for_a_greeting_earns_no_way_around_the_host_check(postern, net):
    server = Greeter(net, 8080)
    wire = Wire(postern, "api.test", 8080, allow="api.test:8080")
    wire.read_until("220 hello\r\n")
    wire.send(head(host="other.test"))
    wire.sandbox.wait_for_record(decision="deny")
    wire.finish()
    assert server.heard() == b""


@pytest.mark.parametrize("host, status", [("api.test", 200), ("other.test", 403)])
def test_http_that_comes_after_a_silence_is_still_judged(postern, net, host, status):
    server = net.http("api.test", port=8080)
    wire = Wire(postern, "api.test", 8080, allow="api.test:8080")
    wait_until(lambda: server.connections)
    wire.send(head("GET /late", host=f"{host}:8080"))
    assert wire.read_reply().status == status
    assert wire.finish().log.one(path="/late")["status"] == status
    assert len(server.heads) == (status == 200)


@pytest.mark.parametrize("rule", [{}, {"tls": "skip"}], ids=["terminated", "skipped"])
def test_tls_that_comes_after_a_silence_is_still_checked(postern, net, rule):
    server = net.https("api.test", port=8443)
    client = postern.start(["/usr/bin/python3", "-c", """
import socket, ssl
stream = socket.create_connection(("api.test", 8443))
input()
stream = ssl._create_unverified_context().wrap_socket(stream, server_hostname="other.test")
stream.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
stream.recv(1)
"""], policy=policy(endpoint("api.test", 8443, **rule)))
    wait_until(lambda: server.connections)
    client.send("\n")
    assert "other.test" in client.finish().log.one(decision="deny")["reason"]
    assert not server.server_names


def test_a_denial_is_logged_even_after_bytes_were_relayed(postern, net):
    heard = queue.Queue()
    server = net.tcp("api.test", 8443, lambda stream: (heard.put(stream.recv(1)), stream.recv(1)))
    wire = Wire(postern, "api.test", 8443, policy=policy(endpoint("api.test", 8443, tls="skip")))
    wait_until(lambda: server.connections)
    wire.send("\x16")
    heard.get(timeout=TIMEOUT)
    wire.send("\x03\x01\x00\x04\x02\x00\x00\x00")
    wire.sandbox.wait_for_record(decision="allow")
    assert wire.finish().log.one(decision="deny")["code"] == "malformed_hello"


def test_what_a_sandbox_sent_before_it_ended_reaches_a_slow_server(postern, net):
    has_ended, received = threading.Event(), queue.Queue()

    def serve(stream):
        has_ended.wait(TIMEOUT)
        size = 0
        try:
            while data := stream.recv(65536):
                size += len(data)
        finally:
            received.put(size)

    net.tcp("api.test", 9000, serve)
    postern.python("import socket; socket.create_connection(('api.test', 9000)).sendall(bytes(400_000))",
                   policy=policy(endpoint("api.test", 9000, protocol="tcp"))).ok()
    has_ended.set()
    assert received.get(timeout=TIMEOUT) == 400_000
