"""HTTP/2 on either side of the proxy, or both."""

import hashlib
import os
import struct

import pytest

from harness import SERVERS, Wire, endpoint, needs, policy, rules, wait_until

RULES = policy(endpoint("api.test", protocol="rest", rules=rules("* /**"),
                        deny_rules=[{"method": "*", "path": "/denied"}]))

CLIENT = """
const session = require('http2').connect('https://api.test', { maxSessionMemory: 100 });
const { text } = require('stream/consumers');
const start = (path, fields = {}, options = {}) => session.request({ ':path': path, ...fields }, options);
const upload = (path, options) => start(path, { ':method': 'POST' }, options);
async function finish(stream) {
  const [head] = await once(stream, 'response');
  return [head[':status'], await text(stream)];
}
const get = (path, fields) => finish(start(path, fields));
"""

both_origins = pytest.mark.parametrize("origin", ["1.1", "2"], ids=["to h1", "to h2"])
every_pair = pytest.mark.parametrize("version, origin", [("2", "1.1"), ("1.1", "2"), ("2", "2")],
                                     ids=["h2 to h1", "h1 to h2", "h2 to h2"])


@pytest.fixture
def origin():
    return "2"


@pytest.fixture
def server(net, origin):
    return net.node("api.test", SERVERS / "http2.cjs", env={"VERSION": origin})


@pytest.fixture
def client(javascript, server):
    return lambda body: javascript(CLIENT + body, policy=RULES)


def paths(server, at_least):
    return [event["path"] for event in server.events(at_least)]


@every_pair
def test_each_side_has_its_own_version(postern, server, version, origin):
    result = postern.run(f"""for path in denied 'a?b=c'; do
        curl -s --http{version} -o /dev/null -w '%{{http_version}} %{{http_code}}\\n' https://api.test/$path
    done""", policy=RULES)
    assert result.ok() == f"{version} 403\n{version} 200\n"
    assert server.events(1) == [{"method": "GET", "path": "/a?b=c", "host": "api.test",
                                 "version": {"2": "2.0"}.get(origin, origin)}]


@every_pair
@pytest.mark.parametrize("source", ["body", "- <body"], ids=["sized", "unsized"])
def test_a_body_larger_than_any_window_goes_there_and_back(postern, server, version, source):
    body = os.urandom(10 << 20)
    postern.write("body", body)
    result = postern.run(f"curl -sS --http{version} https://api.test/echo -T {source} | sha256sum", policy=RULES)
    assert result.ok().split()[0] == hashlib.sha256(body).hexdigest()


@every_pair
def test_head_has_no_body(postern, net, version, origin):
    (net.nginx("api.test", http2=origin == "2").root / "file").write_text("12345")
    heads = postern.run(f"curl -sS --http{version} -I https://api.test/file https://api.test/denied", policy=RULES).ok()
    assert "content-length: 5\r\n" in heads.lower() and " 403" in heads


@every_pair
def test_a_reply_that_breaks_off_gets_no_clean_end(postern, server, version):
    result = postern.run(f"curl -sS --http{version} https://api.test/broken", policy=RULES)
    assert result.status != 0
    assert result.log.one(path="/broken")["error"]


@both_origins
def test_a_stream_runs_both_ways_and_ends_with_trailers(client):
    result = client("""
        const stream = upload('/echo', { waitForTrailers: true });
        stream.on('wantTrailers', () => stream.sendTrailers({ sum: '42' }));
        const turns = [];
        for (const word of ['one', 'two']) {
          stream.write(word);
          turns.push(String(await once(stream, 'data')));
        }
        return [turns, (await once(stream.end(), 'trailers'))[0].echoed];
    """)
    assert result.value == [["one", "two"], "42"]


def test_trailers_pass_between_an_h1_client_and_an_h2_server(postern, server):
    wire = Wire(postern, "api.test", policy=RULES)
    wire.send("POST /echo HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n"
              "1\r\nx\r\n0\r\nSum: 42\r\n\r\n")
    assert wire.read_head().status == 200
    assert wire.read_until("\r\n\r\n") == "1\r\nx\r\n0\r\nechoed: 42"


@pytest.mark.parametrize("origin", ["1.1"])
def test_cookie_crumbs_are_joined_for_an_h1_server(client, server):
    client("return get('/', { cookie: ['a=1', 'b=2'] })")
    assert server.events(1)[0]["cookie"] == "a=1; b=2"


@both_origins
def test_the_authority_is_checked_on_every_stream(client, server):
    result = client("""
        const statuses = [];
        for (const fields of [{}, { ':authority': 'other.test' }, { ':authority': 'api.test:8443' },
                              { ':authority': 'api.test', host: 'other.test' }, { ':authority': 'API.test.:443' }])
          statuses.push((await get(`/${statuses.length}`, fields))[0]);
        return statuses;
    """)
    assert result.value == [200, 403, 403, 400, 200]
    assert paths(server, 2) == ["/0", "/4"]


@both_origins
def test_a_denied_or_oversized_stream_does_not_harm_its_neighbours(client, server):
    result = client("""
        const neighbour = upload('/echo');
        neighbour.write('before ');
        const echoed = finish(neighbour);
        const denied = upload('/denied').on('error', () => {});
        denied.write(Buffer.alloc(5e6));
        const [[head], [oversized]] = [await once(denied, 'response'), await get('/big', { big: 'x'.repeat(20000) })];
        neighbour.end('after');
        return [head[':status'], oversized, await echoed, await get('/last')];
    """)
    assert result.value == [403, 431, [200, "before after"], [200, "got /last"]]
    assert paths(server, 2) == ["/echo", "/last"]


@both_origins
def test_a_stream_that_the_client_resets_ends_at_the_server(postern, server):
    running = postern.start(["node", "-e", CLIENT + """
        const stream = start('/endless').once('data', () => stream.close(8));
        process.stdin.resume();
    """], policy=RULES)
    assert paths(server, 2) == ["/endless", "closed"]
    assert running.wait_for_record(path="/endless")["decision"] == "allow"


# What can be in flight: socket buffers and windows, in megabytes.
SLACK = 40


@both_origins
def test_a_slow_reader_holds_back_its_own_stream_alone(client):
    result = client("""
        const large = start('/large');
        await once(large, 'response');
        let sent, same = 0;
        while (same < 50) {
          const [, now] = await get('/sent');
          [sent, same] = [now, now === sent ? same + 1 : 0];
        }
        let length = 0;
        for await (const piece of large) length += piece.length;
        return [Number(sent), length];
    """)
    held_at, length = result.value
    assert held_at < SLACK and length == 200 << 20


@both_origins
def test_a_slow_server_holds_back_its_own_upload_alone(client):
    result = client("""
        const held = upload('/held');
        let sent = 0, length = 0;
        held.on('data', (piece) => { length += piece.length; });
        const send = () => (sent++ < 100 ? held.write(Buffer.alloc(1 << 20), send) : held.end());
        send();
        for (let same = 0, before; same < 50; before = sent, await get('/')) same = before === sent ? same + 1 : 0;
        const heldAt = sent;
        await Promise.all([get('/release'), once(held, 'end')]);
        return [heldAt, length];
    """)
    held_at, length = result.value
    assert held_at < SLACK and length == 100 << 20


@pytest.mark.parametrize("size", [100_000, 20_000_000])
@pytest.mark.parametrize("source", ["body", "- <body"], ids=["sized", "unsized"])
def test_curl_reads_the_denial_of_an_upload_that_is_still_under_way(postern, size, source):
    postern.write("body", bytes(size))
    result = postern.run(f"for try in $(seq 10); do curl -sS --http2 https://api.test/denied -T {source}; done",
                         policy=RULES)
    assert result.ok().count("policy refused") == 10


@needs("h2load")
@both_origins
def test_h2load_has_every_stream_judged_and_answered(postern, server):
    result = postern.run("h2load -n 2000 -c 4 -m 50 https://api.test/ https://api.test/denied", policy=RULES)
    assert "status codes: 1000 2xx, 0 3xx, 1000 4xx, 0 5xx" in result.ok()
    assert paths(server, 1000) == ["/"] * 1000


# Frames written by hand

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, CONTINUATION = 0, 1, 3, 4, 6, 7, 9
END_STREAM, END_HEADERS = 1, 4
CANCEL = struct.pack(">I", 8)


def frame(kind, flags=0, stream=0, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def literal(name, value, first=b"\x00"):
    return first + b"".join(bytes([len(text)]) + text.encode() for text in (name, value))


def request(stream, *fields, path="/flood", method="GET", flags=END_STREAM | END_HEADERS):
    pseudo = {":method": method, ":scheme": "https", ":authority": "api.test", ":path": path}
    return frame(HEADERS, flags, stream, b"".join([*map(literal, pseudo, pseudo.values()), *fields]))


def connect(postern):
    wire = Wire(postern, "api.test", alpn=["h2"], policy=RULES)
    wire.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS))
    return wire


FLOODS = {
    "resets": lambda: b"".join(request(id) + frame(RST_STREAM, 0, id, CANCEL) for id in range(1, 8000, 2)),
    "empty continuations": lambda: request(1, flags=END_STREAM) + frame(CONTINUATION, 0, 1) * 1000,
    "continuations": lambda: request(1, flags=END_STREAM) + frame(CONTINUATION, 0, 1, literal("a", "b") * 3000) * 50,
    "indexed headers": lambda: request(1, literal("a", "b" * 120, first=b"\x40"), b"\xbe" * 16000),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_is_cut_off(postern, net, flood):
    server = net.https("api.test")
    wire = connect(postern)
    wire.send(FLOODS[flood]())
    wait_until(lambda: b"<closed>" in wire.sandbox.stdout.data)
    assert struct.pack(">IB", 8 << 8 | GOAWAY, 0) in wire.sandbox.stdout.data
    assert wire.sandbox.wait_for_record(code="http2_abuse")["decision"] == "deny"
    assert len(server.requests) <= 1000 if flood == "resets" else server.saw_nothing


SMUGGLED = b"GET /denied HTTP/1.1\r\nHost: api.test\r\n\r\n"
SMUGGLINGS = {
    "line break in a value": request(1, literal("a", "b\r\nc: d")),
    "line break in a name": request(1, literal("a: b\r\nc", "d")),
    "space in the path": request(1, path="/denied HTTP/1.1 /"),
    "space in the method": request(1, method="GET /denied"),
    "second path": request(1, literal(":path", "/denied")),
    "transfer-encoding": request(1, literal("transfer-encoding", "chunked")),
    "length without a body": request(1, literal("content-length", "5"), method="POST"),
    "body past its length": request(1, literal("content-length", "0"), path="/empty", flags=END_HEADERS)
    + frame(DATA, END_STREAM, 1, SMUGGLED),
}


@pytest.mark.parametrize("trick", SMUGGLINGS)
def test_nothing_is_smuggled_into_an_h1_connection(postern, net, trick):
    server = net.https("api.test")
    wire = connect(postern)
    wire.send(SMUGGLINGS[trick])
    wire.sandbox.wait_for_record(layer="http")
    wire.send(request(3, path="/next"))
    # Since 1.67, nghttp2 ends the whole connection for most of these.
    wait_until(lambda: "GET /next" in server.lines or b"<closed>" in wire.sandbox.stdout.data)
    assert [head.line for head in server.heads if head.path not in ("/empty", "/next")] == []


def answer_with(net, ca, *fields):
    def serve(stream):
        heard = b""
        while struct.pack(">BBI", HEADERS, END_STREAM | END_HEADERS, 1) not in heard:
            heard += stream.recv(65536)
        stream.sendall(frame(SETTINGS) + frame(HEADERS, END_STREAM | END_HEADERS, 1, b"".join(fields)))
        while stream.recv(65536):
            pass

    net.tcp("api.test", 443, serve, certificate=ca.issue("api.test"), alpn=["h2"])


@pytest.mark.parametrize("status, value", [("000", "b"), ("099", "b"), ("200", "b\r\nc: d")])
def test_a_malformed_reply_is_a_502(postern, net, ca, status, value):
    answer_with(net, ca, literal(":status", status), literal("a", value))
    assert postern.run("curl -s -m 5 -o /dev/null -w %{http_code} https://api.test/", policy=RULES).stdout == "502"


def test_spaces_around_a_servers_value_are_trimmed(postern, net, ca):
    answer_with(net, ca, literal(":status", "200"), literal("a", " b "))
    assert postern.run("curl -sS -w '%{http_code}<%header{a}>' https://api.test/", policy=RULES).ok() == "200<b>"


def test_frames_that_cross_a_reset_do_not_end_the_servers_connection(postern, net, ca):
    def serve(stream):
        def await_frame(kind, flags, id):
            heard = b""
            while struct.pack(">BBI", kind, flags, id) not in heard:
                heard += stream.recv(65536) or pytest.fail("the connection ended")

        await_frame(HEADERS, END_STREAM | END_HEADERS, 1)
        stream.sendall(frame(SETTINGS) + frame(HEADERS, END_HEADERS, 1, literal(":status", "200")))
        await_frame(RST_STREAM, 0, 1)
        stream.sendall(frame(DATA, 0, 1, b"late") * 20000 + frame(PING, 0, 0, bytes(8)))
        await_frame(PING, 1, 0)
        answered.append(True)

    answered = []
    net.tcp("api.test", 443, serve, certificate=ca.issue("api.test"), alpn=["h2"])
    wire = connect(postern)
    wire.send(request(1))
    wait_until(lambda: struct.pack(">BBI", HEADERS, END_HEADERS, 1) in wire.sandbox.stdout.data)
    wire.send(frame(RST_STREAM, 0, 1, CANCEL))
    wait_until(lambda: answered)
