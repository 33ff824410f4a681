"""MCP and JSON-RPC, with the MCP TypeScript SDK on both sides."""

import gzip
import json

import pytest

from harness import SERVERS, Response, endpoint, policy, wait_until

CLIENT = """
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { SSEClientTransport } = require('@modelcontextprotocol/sdk/client/sse.js');
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js');
const { ListRootsRequestSchema } = require('@modelcontextprotocol/sdk/types.js');
const Transport = process.env.REPLIES === 'legacy' ? SSEClientTransport : StreamableHTTPClientTransport;
const transport = new Transport(new URL('https://mcp.test/mcp'));
const client = new Client({ name: 'agent', version: '1' }, { capabilities: { roots: {} } });
client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: 'file:///work' }] }));
await client.connect(transport);
const call = (name, repo) => client.callTool({ name, arguments: { repo } })
  .then((result) => result.content[0].text, (error) => error.message);
const tools = async () => (await client.listTools()).tools.map((tool) => tool.name);
"""

HANDSHAKE = [{"allow": {"method": method}} for method in ("initialize", "notifications/initialized", "tools/list")]
every_transport = pytest.mark.parametrize("replies", ["json", "sse", "legacy"])


def mcp_policy(*allowed_calls, **fields):
    rules = HANDSHAKE + [{"allow": {"method": "tools/call", **call}} for call in allowed_calls]
    return policy(endpoint("mcp.test", protocol="mcp", path="/mcp", rules=rules, **fields))


READING = mcp_policy({"tool": "read_*"})


@pytest.fixture
def replies():
    return "sse"


@pytest.fixture
def server(net, node_modules, replies):
    return net.node("mcp.test", SERVERS / "mcp.cjs", env={"REPLIES": replies})


@pytest.fixture
def agent(javascript, server, replies):
    return lambda body, rules: javascript(CLIENT + body, policy=rules, options=["--env", f"REPLIES={replies}"])


def tool_calls(server):
    """What the server was asked to run, once that is anything."""
    return wait_until(lambda: [(event["params"]["name"], event["params"]["arguments"].get("repo"))
                               for event in server.events() if event.get("method") == "tools/call"])


def call(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def post(postern, rules, body, *headers, secrets=None):
    """Gives the status, the reply's body and the log."""
    options = [word for header in headers for word in ("-H", header)]
    result = postern.run(["curl", "-sS", "-w", "\n%{http_code}", "--json", "@-", *options, "https://mcp.test/mcp"],
                         policy=rules, secrets=secrets, input=body if isinstance(body, str) else json.dumps(body))
    reply, _, status = result.ok().rpartition("\n")
    return int(status), json.loads(reply), result.log


@every_transport
def test_the_agent_reads_why_a_call_was_denied_and_carries_on(agent, server, replies):
    result = agent("return [await call('delete_repo', 'acme/a'), await call('read_repo', 'acme/a')]", READING)
    refusal, answer = result.value
    assert "policy refused" in refusal and "delete_repo" in refusal and "ask the user" in refusal
    status = 403 if replies == "legacy" else 200  # That client reads only the stream, unless its POST fails.
    assert result.log.one(decision="deny", layer="mcp", tool="delete_repo", status=status)["id"] in refusal
    assert answer == "read acme/a"
    assert tool_calls(server) == [("read_repo", "acme/a")]


@every_transport
def test_tools_that_cannot_be_called_are_not_listed(agent):
    assert agent("return tools()", READING).value == ["read_repo", "read_roots"]


def test_a_deny_rule_unlists_a_tool_unless_it_depends_on_arguments(agent):
    denials = [{"tool": "delete_repo"}, {"tool": "rename_repo", "arguments": {"repo": "acme/core"}}]
    rules = policy(endpoint("mcp.test", protocol="mcp", mcp={"allow_all_known_mcp_methods": True}, deny_rules=denials))
    assert agent("return tools()", rules).value == ["read_repo", "rename_repo", "read_roots"]


def test_audit_lists_and_runs_what_it_would_deny(agent):
    result = agent("return [await tools(), await call('delete_repo', 'a')]",
                   mcp_policy({"tool": "read_*"}, enforcement="audit"))
    assert result.value == [["delete_repo", "read_repo", "rename_repo", "read_roots"], "deleted a"]
    assert result.log.one(decision="audit")["tool"] == "delete_repo"


def test_rules_on_arguments_narrow_a_tool(agent, server):
    result = agent("""
        const answers = [];
        for (const repo of ['other/a', undefined, ['acme/a', 'other/a'], 'acme/a'])
          answers.push(await call('rename_repo', repo));
        return [await tools(), ...answers];
    """, mcp_policy({"tool": "rename_repo", "arguments": {"repo": "acme/*"}}))
    listed, *refusals, answer = result.value
    assert listed == ["rename_repo"] and answer == "renamed acme/a"
    assert ["policy refused" in refusal for refusal in refusals] == [True] * 3
    assert tool_calls(server) == [("rename_repo", "acme/a")]


@pytest.mark.parametrize("replies", ["sse", "legacy"])
def test_the_client_may_answer_a_request_of_the_server(agent):
    assert agent("return call('read_roots')", READING).value == "file:///work"


def test_the_stream_and_the_end_of_a_session_need_no_rule(agent, server):
    result = agent("await tools(); await transport.terminateSession(); return true", READING)
    assert not result.log.where(decision="deny")
    wait_until(lambda: {event["http"] for event in server.events()} == {"POST", "GET", "DELETE"})


def test_one_denied_call_stops_a_batch_and_each_id_is_answered(postern, net):
    server = net.https("mcp.test")
    batch = [call("tools/call", "a", name="read_repo"), {"jsonrpc": "2.0", "method": "notifications/initialized"},
             call("tools/call", 7, name="delete_repo")]
    status, errors, _ = post(postern, READING, batch)
    assert status == 200 and [error["id"] for error in errors] == ["a", 7]
    assert "delete_repo" in errors[0]["error"]["message"]
    assert server.saw_nothing


@pytest.mark.parametrize("body", [
    '{"jsonrpc":"2.0","method":"tools/call","params":{"name":"delete_repo"}}',
    '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_repo","Name":"delete_repo"}}',
    '{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call","params":{"name":"delete_repo"}}',
    json.dumps(call("tools/call", name="read_repo", arguments={"padding": "x" * 65536})),
], ids=["no id", "two names", "call dressed as a response", "too long"])
def test_a_call_that_cannot_be_judged_is_rejected_even_under_audit(postern, net, body):
    server = net.https("mcp.test")
    _, reply, log = post(postern, mcp_policy({"tool": "read_*"}, enforcement="audit"), body)
    assert log.one(decision="deny")["id"] in json.dumps(reply["error"])
    assert server.saw_nothing


@pytest.mark.parametrize("name, status, arrivals", [("read_repo", 200, 1), ("delete_repo", 400, 0)])
def test_the_stateless_revision_passes_only_with_headers_that_agree(postern, net, name, status, arrivals):
    server = net.https("mcp.test", {"jsonrpc": "2.0", "id": 1, "result": {}})
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    headers = ["MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: read_repo"]
    assert post(postern, READING, call("tools/call", name=name, _meta=meta), *headers)[0] == status
    assert server.connections == arrivals


@pytest.mark.parametrize("secrets", [None, {"TOKEN@mcp.test": "made-up-token"}], ids=["alone", "after scrubbing"])
def test_a_compressed_list_is_filtered_too(postern, net, secrets):
    listed = json.dumps([{"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "delete"}, {"name": "read_a"}]}}])
    server = net.https("mcp.test", Response(gzip.compress(listed.encode()),
                                            headers={"Content-Type": "application/json", "Content-Encoding": "gzip"}))
    _, reply, _ = post(postern, READING, [call("tools/list")], "Accept-Encoding: br, gzip", secrets=secrets)
    assert reply[0]["result"]["tools"] == [{"name": "read_a"}]
    assert server.requests[0].headers["Accept-Encoding"] == "gzip"


def test_an_outage_does_not_read_as_a_denial(postern):
    status, reply, _ = post(postern, READING, call("tools/call", name="read_repo"))
    assert status == 502 and reply["id"] == 1 and "policy" not in reply["error"]["message"]


def test_plain_json_rpc_is_judged_by_method(postern, net):
    server = net.https("mcp.test", {"jsonrpc": "2.0", "id": 1, "result": "0x10"})
    rules = policy(endpoint("mcp.test", protocol="json-rpc", rules=[{"allow": {"method": "eth_blockNumber"}}]))
    status, reply, log = post(postern, rules, call("eth_sendTransaction", 9))
    assert (status, reply["id"]) == (200, 9) and "eth_sendTransaction" in reply["error"]["message"]
    assert log.one(decision="deny")["layer"] == "json-rpc" and server.saw_nothing
    assert post(postern, rules, call("eth_blockNumber"))[1]["result"] == "0x10"
