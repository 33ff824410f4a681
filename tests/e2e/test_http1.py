"""HTTP/1.1 as it passes through: framing, streaming, and the pool of upstream connections."""

import hashlib
import http.server
import os
import queue
import threading

import pytest

from harness import TIMEOUT, Response, Wire, endpoint, head, policy, rules

CURL = "curl -sS --http1.1"
READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /**", "POST /allowed")))


def echo(request):
    return Response(f"{request.line} {request.body.decode()}".strip())


def raw(*replies):
    """A reply function that writes these bytes and closes."""
    return lambda request: request.socket.sendall("".join(replies).encode())


@pytest.fixture
def server(net):
    return net.https("api.test", echo)


@pytest.fixture
def wire(postern, server):
    return Wire(postern, "api.test", policy=READS)


def test_keep_alive_uses_one_connection_on_each_side(postern, server):
    result = postern.run(f"{CURL} -o /dev/null -w '%{{num_connects}}' 'https://api.test/[1-5]'", allow="api.test")
    assert result.ok() == "10000"
    assert server.connections == 1
    assert [record["path"] for record in result.log] == ["/1", "/2", "/3", "/4", "/5"]


def test_a_connection_survives_a_denial(wire, server):
    for line, status in [("GET /a", 200), ("DELETE /b", 403), ("GET /c", 200)]:
        wire.send(head(line))
        assert wire.read_reply().status == status
    assert server.lines == ["GET /a", "GET /c"]


def test_pipelined_requests_are_each_judged_and_answered_in_order(wire, server):
    wire.send(head("GET /a") + head("DELETE /b") + head("POST /allowed", "Content-Length: 2") + "hi" + head("GET /d"))
    replies = [wire.read_reply() for _ in range(4)]
    assert [reply.status for reply in replies] == [200, 403, 200, 200]
    assert [reply.body for reply in replies if reply.status == 200] == ["GET /a", "POST /allowed hi", "GET /d"]
    assert server.lines == ["GET /a", "POST /allowed", "GET /d"]


def test_a_long_pipeline_is_answered_in_full(wire):
    wire.send("".join(head(f"GET /{number}") for number in range(500)))
    assert [wire.read_reply().body for _ in range(500)] == [f"GET /{number}" for number in range(500)]


def test_the_body_of_a_denied_request_is_not_taken_for_a_request(wire, server):
    hidden = head("GET /hidden")
    wire.send(head("POST /denied", f"Content-Length: {len(hidden)}") + hidden + head("GET /last", "Connection: close"))
    assert wire.read_reply().status == 403
    wire.read_to_close()
    assert "GET /hidden" not in server.lines


def test_a_request_may_arrive_a_byte_at_a_time(postern, server):
    request = head("POST /allowed", "Transfer-Encoding: chunked", "Connection: close") + "2\r\nhi\r\n0\r\n\r\n"
    result = postern.python(f"""
import socket, ssl
stream = ssl.create_default_context().wrap_socket(socket.create_connection(("api.test", 443)),
                                                  server_hostname="api.test")
for byte in {request!r}:
    stream.sendall(byte.encode())
print(stream.makefile().read())""", policy=READS)
    assert result.ok().endswith("POST /allowed hi\n")


def test_a_chunked_request_keeps_its_body_and_trailers(wire, server):
    wire.send(head("POST /allowed", "Transfer-Encoding: chunked", "Trailer: Checksum")
              + "3;note=x\r\none\r\n3\r\ntwo\r\n0\r\nChecksum: 7\r\n\r\n")
    assert wire.read_reply().body == "POST /allowed onetwo"
    assert server.requests[0].trailers["Checksum"] == "7"


def test_trailers_cannot_change_the_host_or_the_framing(wire, server):
    wire.send(head("POST /allowed", "Transfer-Encoding: chunked")
              + "0\r\nContent-Length: 5\r\nHost: other.test\r\n\r\n")
    wire.read_reply()
    assert not server.requests[0].trailers


def test_a_chunked_reply_keeps_its_body_and_trailers(postern, server):
    server.reply = Response(iter(["one", "two"]), trailers={"Checksum": "7"})
    output = postern.run(f"{CURL} -D - https://api.test/", allow="api.test").ok()
    assert output.lower().endswith("\r\n\r\nonetwochecksum: 7\r\n")


def test_fields_pass_in_order_and_hop_by_hop_ones_do_not(wire, server):
    server.reply = raw("HTTP/1.1 200 OK\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Length: 0\r\n\r\n")
    wire.send(head("GET /?q=a%20b", "X-Twice: 1", "X-Twice: 2", "Connection: X-Hop", "X-Hop: 1", "Keep-Alive: 5"))
    assert wire.read_reply().headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    [request] = server.requests
    assert request.target == "/?q=a%20b"
    assert request.headers.items() == [("Host", "api.test"), ("X-Twice", "1"), ("X-Twice", "2")]


@pytest.mark.parametrize("line, status", [("HEAD /", 200), ("GET /", 204), ("GET /", 304)])
def test_a_reply_without_a_body_leaves_the_connection_in_step(wire, server, line, status):
    server.reply = Response("unsent" if status == 200 else "", status)
    wire.send(head(line))
    assert wire.read_head().status == status
    server.reply = echo
    wire.send(head("GET /next"))
    assert wire.read_reply().body == "GET /next"
    assert server.connections == 1


def test_the_denial_of_a_head_request_has_no_body(postern, server):
    wire = Wire(postern, "api.test", policy=policy(endpoint("api.test", protocol="rest", rules=rules("GET /next"))))
    wire.send(head("HEAD /") + head("GET /next"))
    assert wire.read_head().status == 403
    assert wire.read_until("\r\n") == "HTTP/1.1 200 OK"


def test_early_hints_are_not_taken_for_the_reply(wire, server):
    server.reply = raw("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    wire.send(head())
    assert wire.read_reply().body == "ok"


def test_100_continue_comes_before_the_body_is_sent(wire):
    wire.send(head("POST /allowed", "Expect: 100-continue", "Content-Length: 2"))
    assert wire.read_head().status == 100
    wire.send("hi")
    assert wire.read_reply().body == "POST /allowed hi"


@pytest.mark.parametrize("path, outcome", [("allowed", "200 5000000"), ("denied", "403 0")])
def test_a_large_upload_does_not_stall_and_is_denied_before_its_body(postern, server, path, outcome):
    data = postern.write("data", os.urandom(5_000_000)).read_bytes()
    server.reply = "stored"
    result = postern.run(f"{CURL} --expect100-timeout 600 --data-binary @data -o /dev/null "
                         f"-w '%{{http_code}} %{{size_upload}}' https://api.test/{path}", policy=READS)
    assert result.ok() == outcome
    assert [request.body == data for request in server.requests] == [True] * (path == "allowed")


def test_a_client_that_sends_its_large_body_anyway_still_reads_the_denial(postern, server):
    result = postern.python("""
import http.client
connection = http.client.HTTPSConnection("api.test")
connection.request("POST", "/denied", bytes(5_000_000))
print(connection.getresponse().status)""", policy=READS)
    assert result.ok() == "403\n" and server.saw_nothing


def test_a_reply_that_comes_before_the_upload_ends_is_delivered(postern, net):
    net.nginx("api.test", "client_max_body_size 1k;")
    postern.write("data", bytes(20_000_000))
    result = postern.run(f"{CURL} -H Expect: --data-binary @data -o /dev/null -w '%{{http_code}}' https://api.test/",
                         allow="api.test")
    assert result.ok() == "413"


def test_a_large_prompt_arrives_whole_with_its_secret(postern, server):
    prompt = postern.write("prompt", os.urandom(1_000_000).hex()).read_bytes()
    server.reply = lambda request: hashlib.sha256(request.body).hexdigest()
    result = postern.run(f'{CURL} -H "x-api-key: $KEY" --data-binary @prompt https://api.test/', allow="api.test",
                         secrets={"KEY@api.test": "made-up-real-key"})
    assert result.ok() == hashlib.sha256(prompt).hexdigest()
    assert server.requests[0].headers["x-api-key"] == "made-up-real-key"


def event_stream(server):
    """Makes the server send whatever is put on the queue, until None."""
    events = queue.Queue()
    server.reply = Response(iter(lambda: events.get(timeout=TIMEOUT), None),
                            headers={"Content-Type": "text/event-stream"})
    return events


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_each_server_sent_event_is_passed_on_at_once(postern, server, version):
    events = event_stream(server)
    client = postern.start(f"curl -sSN {version} https://api.test/", allow="api.test")
    for number in range(3):
        events.put(f"data: {number}\n\n")
        assert client.stdout.read_until("\n\n") == f"data: {number}"
    events.put(None)
    client.finish().ok()


def test_the_head_of_a_stream_is_passed_on_before_its_first_event(wire, server):
    events = event_stream(server)
    wire.send(head())
    assert wire.read_head().headers["Content-Type"] == "text/event-stream"
    events.put(None)


def test_a_client_that_leaves_a_stream_frees_the_server(wire, server):
    left = threading.Event()

    def stream(request):
        request.socket.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")
        try:
            request.reader.read()
        finally:
            left.set()

    server.reply = stream
    wire.send(head())
    wire.read_until("x\r\n")
    os.kill(wire.sandbox.descendants()[-1], 9)
    assert left.wait(TIMEOUT)


def test_an_http_1_0_client_gets_no_chunks(wire, server):
    server.reply = Response(iter(["one", "two"]))
    wire.send("GET / HTTP/1.0\r\n\r\n")
    assert wire.read_head().headers["Transfer-Encoding"] is None
    assert wire.read_to_close() == "onetwo"
    assert server.requests[0].headers["Host"] == "api.test"


@pytest.mark.parametrize("version", ["--http1.0", "--http1.1", "--http2"])
def test_a_reply_that_ends_by_closing_arrives_whole(postern, net, version):
    def reply(request):
        request.socket.sendall(b"HTTP/1.0 200 OK\r\n\r\nall of it")
        request.socket.unwrap()

    net.https("api.test", reply)
    assert postern.run(f"curl -sS {version} https://api.test/", allow="api.test").ok() == "all of it"


AMBIGUOUS_REQUESTS = {
    "length and chunks": head("POST /allowed", "Content-Length: 5", "Transfer-Encoding: chunked") + "0\r\n\r\n",
    "two lengths": head("POST /allowed", "Content-Length: 0", "Content-Length: 5") + "hello",
    "a list of lengths": head("POST /allowed", "Content-Length: 5, 5") + "hello",
    "a signed length": head("POST /allowed", "Content-Length: +5") + "hello",
    "an empty coding": head("POST /allowed", "Transfer-Encoding:", "Content-Length: 5") + "hello",
    "two codings": head("POST /allowed", "Transfer-Encoding: gzip, chunked") + "0\r\n\r\n",
    "chunks in HTTP/1.0": "POST /allowed HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "a space before the colon": head("POST /allowed", "Transfer-Encoding : chunked") + "0\r\n\r\n",
    "a space in a name": head("GET /", "X A: 1"),
    "CONNECT to a path": head("CONNECT /"),
    "a folded line": head("GET /", "X-A: 1", " Content-Length: 5"),
    "a bare LF": head("GET /", "X-A: 1\nContent-Length: 5"),
    "a bare CR": head("GET /", "X-A: 1\rContent-Length: 5"),
    "a NUL": head("GET /", "X-A: 1\0"),
    "two hosts": head("GET /", "Host: other.test"),
    "no host": "GET / HTTP/1.1\r\n\r\n",
    "a length that Connection removes": head("POST /allowed", "Content-Length: 1", "Connection: Content-Length") + "x",
    "a huge head": head("GET /", "X-A: " + "a" * 20_000),
}


@pytest.mark.parametrize("flaw", AMBIGUOUS_REQUESTS)
def test_an_ambiguous_request_is_refused_and_ends_the_connection(wire, server, dns, flaw):
    wire.send(AMBIGUOUS_REQUESTS[flaw] + head("GET /next"))
    assert wire.read_reply().status in (400, 431, 501)
    assert wire.read_to_close() == ""
    assert [record["decision"] for record in wire.finish().log] == ["deny"]
    assert server.saw_nothing and not dns.queries


@pytest.mark.parametrize("body", ["2\r\nhiXX0\r\n\r\n", "2\nhi\r\n0\r\n\r\n", "-2\r\nhi\r\n0\r\n\r\n",
                                  "10000000000000002\r\nhi\r\n0\r\n\r\n"])
def test_a_request_with_bad_chunks_never_completes_upstream(wire, server, body):
    wire.send(head("POST /allowed", "Transfer-Encoding: chunked") + body + head("GET /next"))
    assert "200 OK" not in wire.read_to_close()
    wire.finish()
    assert not server.requests


@pytest.mark.parametrize("reply", [
    "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: unasked\r\nConnection: upgrade\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-", "not HTTP at all\r\n\r\n", "",
])
def test_a_malformed_reply_is_a_502(wire, server, reply):
    server.reply = raw(reply)
    wire.send(head())
    assert wire.read_reply().status == 502
    assert wire.finish().log.one(decision="allow")["error"]


@pytest.mark.parametrize("version", ["--http1.0", "--http1.1", "--http2"])
@pytest.mark.parametrize("start", ["Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "Content-Length: 8\r\n\r\nhalf"])
def test_a_server_that_dies_mid_stream_gives_no_clean_end(postern, server, version, start):
    def reply(request):
        request.socket.sendall(f"HTTP/1.1 200 OK\r\n{start}".encode())
        request.reader.read()

    server.reply = reply
    client = postern.start(f"curl -sSN {version} https://api.test/", allow="api.test")
    client.stdout.read_until("half")
    server.hang_up()
    result = client.finish()
    assert result.status != 0
    assert result.log.one(decision="allow")["error"]


def test_separate_clients_share_a_pooled_connection(postern, server):
    postern.run(f"for i in 1 2 3; do {CURL} -H 'Connection: close' https://api.test/; done", allow="api.test").ok()
    assert (len(server.requests), server.connections) == (3, 1)


def test_two_names_of_one_address_do_not_share_a_connection(postern, net, dns, ca):
    server = net.https("a.test", certificate=ca.issue("a.test", "b.test"))
    dns.set("b.test", server.address)
    postern.run(f"{CURL} https://a.test/ https://b.test/", allow=["a.test", "b.test"]).ok()
    assert server.server_names == ["a.test", "b.test"]


def test_a_pooled_connection_that_the_server_closed_is_replaced(postern, server):
    shell = postern.shell(policy=READS)
    shell.sh(f"{CURL} https://api.test/")
    server.hang_up()
    assert shell.sh(f"{CURL} -d hi https://api.test/allowed") == "POST /allowed hi"


@pytest.mark.parametrize("line, status, deliveries", [("GET /a", 200, 2), ("POST /allowed", 502, 1)])
def test_only_an_idempotent_request_is_replayed_when_a_pooled_connection_dies(wire, server, line, status, deliveries):
    server.reply = lambda request: None if len(server.requests) == 2 else "ok"
    wire.send(head("GET /first"))
    wire.read_reply()
    wire.send(head(line, "Content-Length: 0"))
    assert wire.read_reply().status == status
    assert server.lines.count(line) == deliveries


def test_bytes_after_a_reply_are_not_given_to_the_next_request(wire, server):
    def reply_twice(request):
        request.socket.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstale" * 2)
        request.reader.read()

    server.reply = reply_twice
    wire.send(head())
    wire.read_reply()
    server.reply = "fresh"
    wire.send(head())
    assert wire.read_reply().body == "fresh"


def test_plain_http_is_judged_like_https(postern, net):
    server = net.http("api.test", echo)
    reads = policy(endpoint("api.test", 80, protocol="rest", access="read-only"))
    result = postern.run(f"{CURL} http://api.test/a; {CURL} -X DELETE http://api.test/b", policy=reads)
    assert [record["decision"] for record in result.log] == ["allow", "deny"]
    assert result.ok().startswith("GET /a") and server.lines == ["GET /a"]


def test_a_client_that_half_closes_still_gets_its_reply(postern, net):
    net.http("api.test")
    result = postern.python(f"""
import socket
stream = socket.create_connection(("api.test", 80))
stream.sendall({head()!r}.encode())
stream.shutdown(socket.SHUT_WR)
print(stream.makefile().read())""", allow="api.test:80")
    assert result.ok().endswith("ok\n")


def test_connect_opens_no_tunnel(postern, net):
    server = net.https("api.test")
    wire = Wire(postern, "api.test", allow="api.test")
    wire.send(head("CONNECT other.test:443"))
    assert wire.read_reply().status >= 400
    assert server.saw_nothing


def test_the_server_gets_the_path_that_was_judged(wire, server):
    wire.send(head("POST /denied/../allowed", "Content-Length: 0"))
    wire.send(head("POST /allowed/%2e%2e/denied", "Content-Length: 0"))
    assert [wire.read_reply().status for _ in range(2)] == [200, 403]
    assert server.lines == ["POST /allowed"]


def test_audit_lets_through_what_it_would_deny(postern, server):
    audited = policy(endpoint("api.test", protocol="rest", access="read-only", enforcement="audit"))
    result = postern.run(f"{CURL} -X DELETE https://api.test/a", policy=audited)
    assert result.ok() == "DELETE /a" and result.log.one(decision="audit")["status"] == 200


@pytest.mark.parametrize("http2", [False, True], ids=["h1-origin", "h2-origin"])
def test_many_clients_at_once_each_get_their_own_file_from_nginx(postern, net, http2):
    nginx = net.nginx("api.test", http2=http2)
    files = {f"{number}": os.urandom(number * 1000) for number in range(200)}
    for name, data in files.items():
        (nginx.root / name).write_bytes(data)
    result = postern.run(f"{CURL} -Z --parallel-immediate -o '#1' 'https://api.test/[0-199]'", allow="api.test")
    result.ok()
    assert all((postern.work / name).read_bytes() == data for name, data in files.items())
    assert len(result.log.where(status=200)) == len(nginx.requests(200)) == 200


@pytest.mark.parametrize("field, status", [
    ("X-HTTP-Method-Override: DELETE", 403), ("x_http_method_override: delete", 403), ("X-HTTP-Method: PUT", 403),
    ("X-Method-Override: GET, DELETE", 403), ("X-HTTP-Method-Override: GET", 200)])
def test_a_method_override_is_judged_too(wire, server, field, status):
    wire.send(head("POST /allowed", field))
    assert wire.read_reply().status == status
    assert server.saw_nothing == (status != 200)


def test_a_body_that_the_server_leaves_unread_is_not_taken_for_a_request(postern, net, ca):
    seen, closed = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            seen.append(self.command)
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

        do_DELETE = do_GET

    net.tcp("api.test", 443, lambda stream: (Handler(stream, None, None), closed.set()),
            certificate=ca.issue("api.test"))
    wire = Wire(postern, "api.test", policy=READS)
    hidden = head("DELETE /")
    wire.send(head("GET /", f"Content-Length: {len(hidden)}") + hidden)
    assert wire.read_head().status == 204
    wire.finish()
    assert closed.wait(TIMEOUT) and seen == ["GET"]


@pytest.mark.parametrize("kept", [3, 5, 20], ids=["header", "border", "body"])
def test_a_reply_that_ends_inside_a_tls_record_gets_no_clean_end(postern, server, kept):
    def reply(request):
        request.socket.sendall(b"HTTP/1.1 200 OK\r\n\r\nstart")
        os.write(request.socket.fileno(), (b"\x17\x03\x03\x01\x00" + bytes(256))[:kept])

    server.reply = reply
    result = postern.run(f"{CURL} https://api.test/", policy=READS)
    assert result.status != 0 and "record" in result.log.one()["error"]
