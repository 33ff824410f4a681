"""WebSockets between real clients and servers: `ws` and libwebsockets."""

import pytest

from harness import SERVERS, endpoint, needs, policy, rules
from harness.process import Process
from harness.util import PATH

CLIENT = """
const WebSocket = require('ws');
async function open(path = '/') {
  const socket = new WebSocket(`wss://ws.test${path}`);
  socket.messages = require('events').on(socket, 'message');
  socket.next = async () => String((await socket.messages.next()).value[0]);
  socket.closed = new Promise((resolve) => socket.on('close', (code, reason) => resolve([code, String(reason)])));
  await once(socket, 'open');
  return socket;
}
"""


def websocket(**fields):
    return policy(endpoint("ws.test", protocol="websocket", **fields))


# The deny rule gives every message a reason to be read.
JUDGED = websocket(access="read-write", deny_rules=[{"method": "WEBSOCKET_TEXT", "path": "/quiet"}])
READ_ONLY = websocket(access="read-only")
OPENED = {"open": "/", "extensions": ""}
CLOSED_BY_POSTERN = {"close": 1008, "reason": "closed by Postern"}


@pytest.fixture
def server(net, node_modules):
    return net.node("ws.test", SERVERS / "websocket.cjs")


@pytest.fixture
def client(javascript, server):
    return lambda body, **options: javascript(CLIENT + body, **options)


def test_fragments_control_frames_and_the_close_pass(client, server):
    result = client("""
        const socket = await open();
        const text = Buffer.from('café');
        socket.send(text.subarray(0, 4), { binary: false, fin: false });
        socket.ping('between');
        const [pong] = await once(socket, 'pong');
        socket.send(text.subarray(4), { binary: false });
        socket.send(Buffer.from('bytes'));
        const echoes = [await socket.next(), await socket.next()];
        socket.close(4000, 'done');
        return [String(pong), ...echoes, await socket.closed];
    """, policy=JUDGED)
    assert result.value == ["between", "café", "bytes", [4000, "done"]]
    assert server.events(5) == [OPENED, {"ping": "between"}, {"text": "café"}, {"binary": "bytes"},
                                {"close": 4000, "reason": "done"}]
    assert result.log.one(method="WEBSOCKET_TEXT")["decision"] == "allow"


def test_the_servers_close_code_reaches_the_client(client):
    assert client("return (await open('/close')).closed", policy=JUDGED).value == [4321, "déjà vu"]


@pytest.mark.parametrize("options, agreed", [({"policy": JUDGED}, ""), ({"allow": "ws.test"}, "permessage-deflate")],
                         ids=["judged", "unread"])
def test_compression_is_agreed_only_where_messages_go_unread(client, options, agreed):
    result = client("""
        const socket = await open();
        socket.send('x'.repeat(100000));
        return [socket.extensions, (await socket.next()).length];
    """, **options)
    assert result.value == [agreed, 100000]


def test_a_denied_upgrade_is_a_403(javascript, net):
    server = net.https("ws.test")
    result = javascript(CLIENT + "return open('/admin').catch((error) => error.message)",
                        policy=websocket(rules=rules("GET /feed")))
    assert "403" in result.value and server.saw_nothing


@pytest.mark.parametrize("protocol", ["websocket", "rest"])
@pytest.mark.parametrize("message", ["'text'", "Buffer.from('bytes')"], ids=["text", "binary"])
def test_a_read_only_socket_receives_but_cannot_send(client, server, protocol, message):
    result = client(f"""
        const socket = await open('/greet');
        const greeting = await socket.next();
        socket.send({message});
        return [greeting, ...await socket.closed];
    """, policy=policy(endpoint("ws.test", protocol=protocol, access="read-only")))
    greeting, code, reason = result.value
    assert (greeting, code) == ("hello", 1008)
    assert result.log.one(decision="deny", layer="websocket")["id"] in reason and "policy" in reason
    assert server.events(2)[1:] == [CLOSED_BY_POSTERN]


def test_a_rest_rule_for_post_lets_the_client_send(client):
    assert client("const socket = await open(); socket.send('hi'); return socket.next()",
                  policy=policy(endpoint("ws.test", protocol="rest", rules=rules("GET /", "POST /")))).value == "hi"


def test_audit_passes_a_message_that_it_would_deny(client):
    result = client("const socket = await open(); socket.send('hi'); return socket.next()",
                    policy=websocket(access="read-only", enforcement="audit"))
    assert result.value == "hi"
    assert result.log.one(decision="audit")["method"] == "WEBSOCKET_TEXT"


@pytest.mark.parametrize("secrets", [None, {"TOKEN@ws.test": "made-up-token"}], ids=["streamed", "scrubbed"])
def test_the_close_of_a_denial_waits_for_the_end_of_the_servers_frame(client, secrets):
    result = client("""
        const socket = await open('/flood');
        await socket.next();
        socket.send('denied');
        return (await socket.closed)[0];
    """, policy=READ_ONLY, secrets=secrets)
    assert result.value == 1008


def test_a_message_may_have_four_mebibytes_and_no_more(client, server):
    result = client("""
        const socket = await open();
        socket.send('x'.repeat(4 << 20));
        const { length } = await socket.next();
        socket.send('x'.repeat(4 << 20), { fin: false });
        socket.send('x');
        return [length, (await socket.closed)[0]];
    """, policy=JUDGED)
    assert result.value == [4 << 20, 1009]
    assert server.events(3)[1:] == [{"length": 4 << 20}, {**CLOSED_BY_POSTERN, "close": 1009}]
    assert result.log.one(decision="deny")["code"] == "message_too_large"


@pytest.mark.parametrize("flaw, code", [("'text', { mask: false }", 1002), ("Buffer.of(255), { binary: false }", 1007)],
                         ids=["unmasked", "not UTF-8"])
def test_a_malformed_message_closes_with_its_code(client, server, flaw, code):
    result = client(f"const socket = await open(); socket.send({flaw}); return socket.closed", policy=JUDGED)
    assert result.value[0] == code and "policy" not in result.value[1]
    assert server.events(2)[1:] == [{**CLOSED_BY_POSTERN, "close": code}]


@needs("libwebsockets-test-client", "libwebsockets-test-server")
@pytest.mark.parametrize("access, decision, outcome", [(JUDGED, "allow", "mirrored"), (READ_ONLY, "deny", "closed")])
def test_libwebsockets_talks_to_libwebsockets(javascript, net, dns, ca, access, decision, outcome):
    """The server mirrors the client's drawing commands to a second client, which watches."""
    address, certificate = net.address(), ca.issue("ws.test")
    dns.set("ws.test", address)
    server = Process(["libwebsockets-test-server", "--interface", address, "--port=443", "--ssl",
                      "--ssl-cert", certificate.path, "--ssl-key", certificate.key], env={"PATH": PATH})
    net.callback(server.close)
    server.stderr.read_until("cert expiry")
    result = javascript("""
        const watcher = new (require('ws'))('wss://ws.test/', 'lws-mirror-protocol');
        await once(watcher, 'open');
        const { stderr } = require('child_process').spawn(
          'libwebsockets-test-client', ['ws.test', '--port=443', '--ssl', '--strict-ssl', '--justmirror']);
        return new Promise((resolve) => {
          watcher.on('message', (drawing) => /^c #[0-9A-F]{6} /.test(drawing) && resolve('mirrored'));
          stderr.on('data', (lines) => lines.includes('LWS_CALLBACK_CLOSED') && resolve('closed'));
        });
    """, policy=access)
    assert result.value == outcome
    assert {record["decision"] for record in result.log.where(method="WEBSOCKET_TEXT")} == {decision}
