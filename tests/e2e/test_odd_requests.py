"""Whatever Postern lets through of generated odd requests, real servers read as Postern did."""

import json
import random
import struct
from urllib.parse import unquote

import pytest

from harness import Wire, endpoint, policy, rules, wait_until

SERVED = 299
METHODS = ("GET", "POST", "PUT")
OPEN = policy(*(endpoint("api.test", port, protocol="rest", rules=rules(*(f"{method} /open/**" for method in METHODS)))
                for port in (80, 443)))

CLIENT = """
import contextlib, json, socket, sys
address = socket.gethostbyname("api.test")
for text in json.load(sys.stdin):
    with socket.create_connection((address, 80)) as stream, contextlib.suppress(OSError):
        stream.sendall(text.encode("latin-1"))
        stream.shutdown(socket.SHUT_WR)
        while stream.recv(65536):
            pass
"""
# It reads until stream 1 is ended or reset, or the connection is.
HTTP2_CLIENT = """
import contextlib, json, socket, ssl, sys
address, context = socket.gethostbyname("api.test"), ssl.create_default_context()
context.set_alpn_protocols(["h2"])
for text in json.load(sys.stdin):
    with context.wrap_socket(socket.create_connection((address, 443)), server_hostname="api.test") as stream:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream.sendall(text.encode("latin-1"))
        with stream.makefile("rb") as reader, contextlib.suppress(OSError):
            while (frame := reader.read(9)) and frame[3] not in (3, 7) and not (frame[3] < 2 and frame[4] & 1):
                reader.read(int.from_bytes(frame[:3], "big"))
"""
# The lenient parser is the one that a smuggled request would get past.
NODE = f"""
const [cert, key] = [process.env.CERT, process.env.KEY].map((path) => require("fs").readFileSync(path));
const http = require(process.env.PORT === "443" ? "https" : "http");
http.createServer({{insecureHTTPParser: true, cert, key}}, (request, response) => {{
    const path = decodeURIComponent(new URL(request.url, "http://api.test").pathname);
    console.log(JSON.stringify({{method: request.method, path, status: {SERVED}}}));
    request.resume().on("end", () => response.writeHead({SERVED}).end());
}}).listen(process.env.PORT, process.env.ADDRESS, () => console.log("ready"));
"""

SEGMENTS = ["a", "", ".", "..", "%2e", "%2E%2e", ".%2e", "..;", "a;b=c", "%3b", "a%2Fb", "..%2f", "%252e%252e", "\\",
            "..\\", "%5c..", "%00", "%0d%0a", "%20", "%3F", "%23", "%", "%c3%a9", "%c2%a0", "\xc3\xa9", "+", "%2B", "*",
            "@", ":", "...", "open", "secret", "../secret", "../open", "\t", "{}", "\"", "|"]
FIELDS = ["Connection: close", "Connection: Content-Length", "Connection: Transfer-Encoding", "Connection: Host",
          "Expect: 100-continue", "Upgrade: h2c\r\nConnection: Upgrade", "TE: trailers", "Host: other.test", "X : a",
          "X: a\r\n b", "X: a\nContent-Length: 3", "X: a\rContent-Length: 3", "X: \0", "X: \xff\x0b", ": a", "X:",
          "Content_Length: 3", "Transfer_Encoding: chunked", "Content-Length: 0", "Transfer-Encoding: identity"]


class Generator:
    """Each path ends in a name of its own, by which a server's line is matched to Postern's."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = 0

    def usually(self, plain, *odd):
        return plain if self.random.random() < 0.88 else self.random.choice(odd)

    def some(self, choices, most):
        return self.random.choices(choices, k=self.random.randint(0, most))

    def path(self, *segments):
        self.names += 1
        return "/".join(["", *segments, f"n{self.names}"])

    def line(self):
        method = self.usually(self.random.choice(METHODS), "DELETE", "get", "HEAD", "\r\nGET", " GET", "GET\0")
        origin = self.usually("", "http://api.test", "HTTP://API.test:80", "http://other.test", "//api.test",
                              "http://a@api.test", "http://api.test\\")
        path = self.path(self.usually("open", "secret", "%6fpen", "open;a", "OPEN"), *self.some(SEGMENTS, 3))
        query = self.usually("", "?", "?a=/../secret", "#/../secret", "?%0d%0a", "?a b")
        version = self.usually(" HTTP/1.1", " HTTP/1.0", "  HTTP/1.1", "\tHTTP/1.1", " HTTP/1.2", " http/1.1", "")
        return f"{method} {origin}{path}{query}{version}"

    def framing_and_body(self):
        """The body is a request that no rule allows."""
        body = f"DELETE {self.path('secret')} HTTP/1.1\r\nHost: api.test\r\n\r\n"
        size = len(body)
        counted = "Content-Length" + self.usually(f": {size}", f":\t0{size} ", f": +{size}", f": {size}, {size}",
                                                  f" : {size}", ": 0", ": 4", f": {2 ** 64 + size}")
        chunked = "Transfer-Encoding" + self.usually(": chunked", ":\tCHUNKED", ": chunked\t", ": gzip, chunked",
                                                     ": chunked, chunked", ": xchunked", " : chunked", ":\r\n chunked")
        chunks = "".join([self.usually(f"{size:x}", f"00{size:X}", f"0x{size:x}", f"{size:x} ", f"1{size:016x}", "0"),
                          self.usually("\r\n", ";a=b\r\n", ";a=\"\r\n\"\r\n", ";\n", "\n", "\r"), body,
                          self.usually("\r\n", "\n", "", "ab"), "0\r\n",
                          self.usually("", "X: a\r\n", "Content-Length: 3\r\n", "\n", body), "\r\n"])
        return self.random.choice([([], ""), ([counted], body), ([chunked], chunks),
                                   self.usually(([], body), ([counted, chunked], chunks), ([chunked, counted], body))])

    def request(self):
        framing, body = self.framing_and_body()
        fields = ["Host: api.test", *framing, *self.usually([], self.some(FIELDS, 1), self.some(FIELDS, 3))]
        self.random.shuffle(fields)
        return self.usually("\r\n", "\r\n", "\r\n", "\n").join([self.line(), *fields, "", body])

    def connection(self):
        return self.request() + self.usually("", self.request())


class Http2Generator(Generator):
    """Requests that would come apart if they were copied into HTTP/1.1 as they are."""

    @staticmethod
    def frame(kind, flags, payload, stream=1):
        return struct.pack("!I2BI", len(payload), kind, flags, stream)[1:].decode("latin-1") + payload

    @staticmethod
    def block(fields):
        """RFC 7541 section 6.2.2, for strings of under 255 bytes."""
        def string(text):
            return (chr(len(text)) if len(text) < 127 else "\x7f" + chr(len(text) - 127)) + text
        return "".join("\0" + string(name) + string(value) for name, value in fields)

    def connection(self):
        smuggled = f"DELETE {self.path('secret')} HTTP/1.1\r\nHost: api.test\r\n\r\n"
        body = self.random.choice(["", smuggled, f"0\r\n\r\n{smuggled}"])
        path = self.path(self.usually("open", "secret", "%6fpen"), *self.some(SEGMENTS, 3))
        odd = [("content-length", "0"), ("content-length", f"+{len(body)}"), ("transfer-encoding", "chunked"),
               ("Transfer-Encoding", "chunked"), ("x", f"a\r\n\r\n{smuggled}"), ("x: a\r\ncontent-length", "0"),
               ("x", "a\ncontent-length: 0"), ("host", "other.test"), ("content_length", "0"), ("te", "chunked"),
               ("connection", "content-length"), (":path", "/secret"), ("expect", "100-continue"), ("x", " \xff")]
        fields = [
            (":method", self.usually(self.random.choice(METHODS), "DELETE", "GET /secret", "GET\t", "HEAD")),
            (":scheme", self.usually("https", "http", "https://api.test/secret?")),
            (":authority", self.usually("api.test", "API.test:443", "other.test", "api.test\r\nx: a", "a@api.test")),
            (":path", self.usually(path, path[1:], f"https://api.test{path}", f"{path} HTTP/1.1\r\n\r\n{smuggled}",
                                   f"{path}?a b", f"{path}#/../secret")),
            *self.some([("content-length", str(len(body)))], 1), *self.usually([], self.some(odd, 2))]
        trailers = self.usually([], [("x", "a")], [self.random.choice(odd)])
        frames = [self.frame(4, 0, "", 0), self.frame(1, 4, self.block(fields)), self.frame(0, not trailers, body),
                  self.frame(1, 5, self.block(trailers)) if trailers else ""]
        return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "".join(frames)


def name_of(path):
    return path.rpartition("/")[2]


@pytest.mark.parametrize("client, generate, port, count", [(CLIENT, Generator, 80, 1500),
                                                           (HTTP2_CLIENT, Http2Generator, 443, 300)], ids=["h1", "h2"])
@pytest.mark.parametrize("kind, seed", [("nginx", 1), ("node", 2)])
def test_a_server_sees_each_allowed_request_once_as_it_was_judged_and_no_other(postern, net, kind, seed, client,
                                                                               generate, port, count):
    if kind == "nginx":
        seen_so_far = net.nginx("api.test", f"location / {{ return {SERVED} ok; }}").requests
    else:
        seen_so_far = net.node("api.test", NODE, port=port).events
    generator = generate(seed)
    result = postern.python(client, policy=OPEN, input=json.dumps([generator.connection() for _ in range(count)]))
    result.ok()

    allowed = [record for record in result.log.where(decision="allow") if "path" in record]
    judged = {name_of(record["path"]): (record["method"], unquote(record["path"])) for record in allowed}
    answered = {name_of(record["path"]) for record in allowed if record.get("status") == SERVED}
    wait_until(lambda: answered <= {name_of(request["path"]) for request in seen_so_far()})
    seen = [request for request in seen_so_far() if request["method"]]
    assert len(answered) > count / 5 and len(result.log.where(decision="deny")) > count / 5
    # Rules match a method in any case. Both servers refuse `get`, for which nginx logs no method.
    assert {record["method"] for record in allowed if record.get("status", SERVED) != SERVED} <= {"get"}
    assert len(seen_so_far()) - len(seen) <= len(result.log.where(decision="allow", method="get"))
    assert len({name_of(request["path"]) for request in seen}) == len(seen)
    for request in seen:
        assert (request["method"], request["path"]) == judged.get(name_of(request["path"]))
        assert request["method"] in (*METHODS, "HEAD") and request["path"].startswith("/open/")


def test_a_malformed_request_is_logged_without_its_password_query_or_fragment(postern, net):
    server = net.http("api.test")
    wire = Wire(postern, "api.test", 80, policy=OPEN)
    wire.send("GET http://user:password@api.test/open/a#token?key HTTP/1.1\r\nHost: api.test\r\nX : a\r\n\r\n")
    assert wire.read_reply().status == 400
    assert wire.finish().log.one(code="malformed_request")["path"] == "/open/a"
    assert server.saw_nothing
