"""gRPC between a client and a server of @grpc/grpc-js."""

import pytest

from harness import SERVERS, endpoint, policy, rules

CLIENT = """
const grpc = require('@grpc/grpc-js');
const client = process.env.PLAIN
  ? new grpc.Client('grpc.test:50051', grpc.credentials.createInsecure())
  : new grpc.Client('grpc.test:50051', grpc.credentials.createSsl());
const method = (name) => [`/test.Text/${name}`, Buffer.from, String];
const unary = (name, text) => new Promise((resolve) => client.makeUnaryRequest(
  ...method(name), text, (error, reply) => resolve(error ? [error.code, error.details] : reply)));
const say = async (chat, text) => { chat.write(text); return (await once(chat, 'data'))[0]; };
"""

RULES = policy(endpoint("grpc.test", 50051, protocol="rest", rules=rules("POST /test.Text/*"),
                        deny_rules=[{"method": "POST", "path": "/test.Text/Delete"}]))
OK, NOT_FOUND, PERMISSION_DENIED, UNAVAILABLE = 0, 5, 7, 14


@pytest.fixture
def secure():
    return True


@pytest.fixture
def server(net, node_modules, secure):
    return net.node("grpc.test", SERVERS / "grpc.cjs", port=50051, env={"SECURE": "1" * secure})


@pytest.fixture
def client(javascript, secure):
    return lambda body: javascript(CLIENT + body, policy=RULES, options=[] if secure else ["--env", "PLAIN=1"])


@pytest.mark.parametrize("secure", [True, False], ids=["tls", "plain"])
def test_every_kind_of_call_works(client, server):
    result = client("""
        const uploaded = new Promise((resolve) => {
          const upload = client.makeClientStreamRequest(...method('Upload'), (error, reply) => resolve(reply));
          upload.write('a');
          upload.end('b');
        });
        const downloaded = client.makeServerStreamRequest(...method('Download'), 'cd').toArray();
        const chat = client.makeBidiStreamRequest(...method('Chat'));
        const turns = [await say(chat, 'e'), await say(chat, 'f')];
        const [status] = await once(chat.end(), 'status');
        const large = await unary('Unary', 'g'.repeat(3e6));
        return [await uploaded, await downloaded, turns, status.code, large === 'G'.repeat(3e6)];
    """)
    assert result.value == ["a+b", ["c", "d"], ["E", "F"], OK, True]
    assert result.log.where(method="POST", path="/test.Text/Chat", decision="allow")


def test_trailers_and_the_servers_own_errors_arrive(client, server):
    result = client("""
        const metadata = new grpc.Metadata();
        metadata.set('echo-bin', Buffer.of(0, 255));
        const [status] = await once(client.makeUnaryRequest(...method('Unary'), 'a', metadata, () => {}), 'status');
        return [[...status.metadata.get('echo-bin')[0]], await unary('Fail', 'a')];
    """)
    assert result.value == [[0, 255], [NOT_FOUND, "no such thing"]]


def test_a_denied_method_gets_its_reason_while_a_neighbour_streams_on(client, server):
    result = client("""
        const chat = client.makeBidiStreamRequest(...method('Chat'));
        return [await say(chat, 'a'), await unary('Delete', 'b'), await say(chat, 'c'), await unary('Unary', 'd')];
    """)
    before, (code, details), *after = result.value
    assert (before, code, after) == ("A", PERMISSION_DENIED, ["C", "D"])
    assert "/test.Text/Delete" in details and result.log.one(decision="deny", layer="http")["id"] in details
    assert server.events(2)[:2] == ["Chat", "Unary"]


def test_a_cancelled_call_is_cancelled_at_the_server(client, server):
    result = client("""
        const watch = client.makeServerStreamRequest(...method('Watch'), 'a');
        await once(watch, 'data');
        watch.cancel();
        await once(watch, 'error');
        await unary('Fail', 'b');
        return unary('Unary', 'c');
    """)
    assert result.value == "C"
    assert server.events(4).index("cancelled") < server.events().index("Unary")


def test_an_outage_is_unavailable_and_not_denied(client):
    code, details = client("return unary('Unary', 'a')").value
    assert code == UNAVAILABLE and "policy" not in details
