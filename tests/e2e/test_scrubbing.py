"""A secret that a server echoes does not reach the sandbox. The `keys` fixture checks every output too."""

import base64
import gzip
import hashlib
import json
import os
import threading
import zlib
from urllib.parse import quote

import pytest

from harness import NODE, TIMEOUT, Response, endpoint, needs, policy
from harness.keys import PLACEHOLDER, basic


@pytest.fixture
def token(keys):
    return keys.new("ghp_")


@pytest.fixture
def start(postern, token):
    return lambda script, secret=token: postern.start(script, allow="api.test", secrets={"T@api.test": secret})


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_echo_in_head_and_body_becomes_the_placeholder_and_keeps_the_length(start, net, token, version):
    net.https("api.test", Response(f"<{token}>", 302, {"Location": f"/next?key={token}"}))
    output = start(f"echo $T; curl -sSi {version} https://api.test/").finish().ok()
    placeholder = output.split()[0]
    assert output.endswith(f"\r\n\r\n<{placeholder}>") and f"/next?key={placeholder}\r\n" in output
    assert f"content-length: {len(token) + 2}\r\n" in output.lower()


def test_echo_in_a_trailer_is_scrubbed(start, net, token):
    net.https("api.test", lambda _: Response(iter(["body"]), trailers={"X-Seen": token}))
    assert PLACEHOLDER.search(start("curl -sSi --http1.1 https://api.test/").finish().ok())


def test_echo_in_encoded_forms_is_scrubbed(start, net, keys):
    secret = keys.new(suffix='/+="x')
    forms = [quote(secret, safe=""), quote(secret), quote(secret, safe="").lower(), json.dumps(secret),
             json.dumps(secret).replace("/", "\\/"), *(basic(f"{user}:{secret}") for user in ("a", "ab", "abc"))]
    net.https("api.test", "\n".join(forms))
    lines = start("curl -sS https://api.test/", secret).finish().ok().split("\n")
    assert [len(line) for line in lines] == [len(form) for form in forms]
    decoded = [base64.b64decode(line[6:]).decode("latin-1") if line.startswith("Basic") else line for line in lines]
    assert not any(secret[4:16] in line for line in decoded)


def test_echo_split_at_every_byte_is_scrubbed(start, net, token):
    net.https("api.test", lambda _: Response(iter(f"a{token}b{token}")))
    placeholder, body = start("echo $T; curl -sS https://api.test/").finish().ok().split()
    assert body == f"a{placeholder}b{placeholder}"


@pytest.mark.parametrize("coding, compress", [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_echo_is_scrubbed(start, net, token, coding, compress):
    server = net.https("api.test", Response(compress(f"{'.' * 65520}{token}!".encode()),
                                            headers={"Content-Encoding": coding}))
    placeholder, body = start("echo $T; curl -sS --compressed https://api.test/").finish().ok().split()
    assert body == f"{'.' * 65520}{placeholder}!"
    assert server.requests[0].headers["Accept-Encoding"] == "gzip"


def test_reply_in_a_coding_that_cannot_be_read_is_withheld(start, net, token):
    net.https("api.test", Response(token, headers={"Content-Encoding": "br"}))
    result = start("curl -sS -w %{http_code} https://api.test/").finish()
    assert result.ok().endswith("502") and "Content-Encoding" in result.stdout


@pytest.mark.parametrize("compressed", [False, True])
def test_stream_is_not_delayed(start, net, token, compressed):
    first_was_read = threading.Event()
    compressor = zlib.compressobj(wbits=31)

    def events():
        for event in (f"data: {token} ghp_", "\n\ndata: end\n\n"):
            yield compressor.compress(event.encode()) + compressor.flush(zlib.Z_SYNC_FLUSH) if compressed else event
            first_was_read.wait(TIMEOUT)
        if compressed:
            yield compressor.flush()

    net.https("api.test", lambda _: Response(events(), headers={"Content-Encoding": "gzip"} if compressed else {}))
    running = start("curl -sSN --compressed https://api.test/", token)
    assert PLACEHOLDER.search(running.stdout.read(len(f"data: {token} ghp_")))
    first_was_read.set()
    assert running.finish().ok().endswith("data: end\n\n")


def test_binary_message_that_ends_like_the_secrets_start_is_not_held(start, net, token):
    was_read = threading.Event()

    def messages():
        yield f"message {token[4:6]}"
        was_read.wait(2 * TIMEOUT)

    net.https("api.test", lambda _: Response(messages(), headers={"Content-Type": "application/grpc"}))
    assert start("curl -sSN https://api.test/").stdout.read(10) == f"message {token[4:6]}"
    was_read.set()


def test_large_download_that_ends_like_the_secrets_start_arrives_unchanged(start, net, token):
    body = os.urandom(20_000_000) + token[:-1].encode()
    net.https("api.test", body)
    assert start("curl -sS https://api.test/ | sha256sum").finish().ok().split()[0] == hashlib.sha256(body).hexdigest()


ECHO_SERVER = """
const fs = require('fs');
const server = require('https').createServer({ cert: fs.readFileSync(process.env.CERT),
                                               key: fs.readFileSync(process.env.KEY) });
new (require('ws').WebSocketServer)({ server, perMessageDeflate: true }).on('connection', (socket, request) => {
  socket.on('message', (data) => {
    console.log(JSON.stringify(data.toString()));
    const echo = `${request.headers.authorization} ${data}`;
    socket.send(echo.slice(0, 20), { fin: false });
    socket.send(echo.slice(20));
  });
});
server.listen(process.env.PORT, process.env.ADDRESS, () => console.log('ready'));
"""

ECHO_CLIENT = """
const socket = new (require('ws'))('wss://api.test/', { headers: { authorization: process.env.T } });
socket.on('open', () => socket.send(JSON.stringify({ key: process.env[process.argv[1]] })));
socket.on('message', (data) => { console.log(data.toString()); socket.close(1000); });
socket.on('close', (code) => console.log(code));
"""


@pytest.fixture
def converse(postern, net, keys, token, node_modules):
    def run(variable, rewrites):
        server = net.node("api.test", ECHO_SERVER)
        rules = policy(endpoint("api.test", protocol="websocket", access="full", websocket_credential_rewrite=rewrites))
        result = postern.run([NODE, "-e", ECHO_CLIENT, variable], policy=rules,
                             secrets={"T@api.test": token, "OTHER@other.test": keys.new()},
                             options=["--read", node_modules, "--env", f"NODE_PATH={node_modules}"])
        return server, result
    return run


@needs("node")
@pytest.mark.parametrize("rewrites", [False, True])
def test_websocket_echo_is_scrubbed_and_text_is_filled_only_on_request(converse, token, rewrites):
    server, result = converse("T", rewrites)
    assert len(PLACEHOLDER.findall(result.ok())) == 2
    assert (json.loads(server.events(1)[0])["key"] == token) == rewrites


@needs("node")
def test_websocket_message_with_another_hosts_placeholder_closes_with_1008(converse):
    server, result = converse("OTHER", True)
    assert result.ok() == "1008\n" and not server.events()
    assert result.log.one(decision="deny")["code"] == "credential_endpoint_mismatch"


def test_where_a_reply_is_cut_does_not_tell_a_right_guess_from_a_wrong_one(postern, net, keys):
    secret = keys.new()
    guesses = {"/right": secret[:6], "/wrong": secret[:5] + "~"}
    net.https("api.test", lambda request: Response(iter([f"guess {guesses[request.path]}", " end"])))
    result = postern.run("curl -sS --http1.1 --raw https://api.test/right https://api.test/wrong",
                         allow="api.test", secrets={"T@api.test": secret})
    sizes = result.ok().split()
    right, wrong = sizes[:len(sizes) // 2], sizes[len(sizes) // 2:]
    assert right[0] == wrong[0]


@pytest.mark.parametrize("name", ["Grpc-Accept-Encoding", "Connect-Accept-Encoding"])
def test_compression_of_single_messages_is_not_offered(start, net, name):
    server = net.https("api.test")
    start(f"curl -sS -H '{name}: gzip' https://api.test/").finish().ok()
    assert server.requests[0].headers[name] is None
