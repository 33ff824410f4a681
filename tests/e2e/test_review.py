"""Suggestions from denials, and what a reviewer does with them."""

import json
import sqlite3

import pytest
import yaml

from harness import CURL, NODE, SERVERS, endpoint, entry, policy, rules, wait_until
from harness.review import Reviewer, risks_of, rules_of, status

JSON = "-H 'Content-Type: application/json'"
MCP = f"{JSON} -H 'Accept: application/json, text/event-stream'"
READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /open")), binaries=[CURL])


def data(value):
    return f"-d '{json.dumps(value)}'"


def tool_call(name, **arguments):
    return data({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}})


def test_a_run_without_denials_makes_no_database(postern, net, review):
    net.https("api.test")
    postern.run("curl -s https://api.test/", allow="api.test").ok()
    assert review.lines("list") == review.lines("history") == []
    assert not (postern.state / "review.db").exists()


def test_denials_of_short_runs_are_grouped_into_one_narrow_rule(postern, dns, review):
    logs = [postern.run(f"curl -s https://api.test/issues/{number}/comments?token=hidden").log for number in (12, 345)]
    item = review.only()
    assert item["entry"] == entry(
        endpoint("api.test", public_only=True, protocol="rest", rules=rules("GET /issues/*/comments")),
        binaries=[{"path": CURL, "inherit": False}])
    assert item["count"] == 2 and risks_of(item) == {"wildcard"}
    assert [sample["id"] for sample in item["samples"]] == [log.one(decision="deny")["id"] for log in logs]
    assert b"hidden" not in (postern.state / "review.db").read_bytes() and not dns.queries
    assert (postern.state / "review.db").stat().st_mode & 0o077 == 0


def test_an_approval_holds_at_once_for_that_request_alone_until_it_is_undone(postern, net, review):
    server = net.https("api.test")
    shell = postern.shell(policy=READS)
    assert shell.sh(status("https://api.test/a")) == "403"
    item = review.only()
    assert "+        - allow: { method: GET, path: /a }\n" in review.cli("show", item["id"]).ok()
    decision = review("approve", item["id"], "--token", review.choice(item, "sandbox")["token"])
    assert review.lines("list") == []
    assert [shell.sh(status(*request)) for request in (
        ["https://api.test/a"], ["https://api.test/b"], ["https://api.test/a", "-X", "PUT"], ["https://api.test/open"])
    ] == ["200", "403", "403", "200"]
    review("undo", decision["id"])
    assert shell.sh(status("https://api.test/a")) == "403"
    assert server.lines == ["GET /a", "GET /open"]
    undo, approval = review.lines("history")
    assert (undo["action"], approval["scope"], approval["undone"]) == ("undo", "sandbox", True)
    assert approval["uid"] == postern.user.uid and approval["user"]


def test_undo_cuts_a_stream_that_the_rule_allowed(postern, net, review):
    def stream(request):
        request.socket.sendall(b"HTTP/1.1 200 OK\r\n\r\nbegun\n")
        request.socket.recv(1)
    net.https("api.test", stream)
    run = postern.start("curl -sN https://api.test/stream", options=["--ask"])
    decision = review("approve", review.holds()[0]["id"], "--scope", "sandbox")
    assert run.read_line().strip() == "begun"
    review("undo", decision["id"])
    assert run.finish().log.one(decision="deny")["code"] == "revoked"


@pytest.mark.parametrize("scope", ["sandbox", "policy"])
def test_an_approval_expires(postern, net, review, scope):
    net.https("api.test")
    file = postern.write("policy.yaml", READS)
    shell = postern.shell(policy=file)
    shell.sh(status("https://api.test/a"))
    review("approve", review.only()["id"], "--scope", scope, "--for", "3s")
    assert shell.sh(status("https://api.test/a")) == "200"
    wait_until(lambda: shell.sh(status("https://api.test/a")) == "403")
    assert postern.run(status("https://api.test/a"), policy=file).ok() == "403"
    review("approve", review.only()["id"], "--scope", scope)
    assert shell.sh(status("https://api.test/a")) == "200"


def test_an_approval_for_one_sandbox_does_not_hide_a_later_denial_in_another(postern, net, review):
    net.https("api.test")
    file = postern.write("policy.yaml", READS)
    shell = postern.shell(policy=file)
    shell.sh(status("https://api.test/a"))
    approved = review.only()["id"]
    review("approve", approved, "--scope", "sandbox")
    assert not review.lines("list")
    assert postern.run(status("https://api.test/a"), policy=file).ok() == "403"
    assert review.only()["id"] == approved


def test_an_approval_outlasts_policy_set_and_a_restart_of_the_proxy(postern, net, serve):
    net.https("api.test")
    proxy = serve()
    review = Reviewer(postern, "--daemon", proxy.socket)
    shell = proxy.shell(postern, "box", policy=READS)
    shell.sh(status("https://api.test/a"))
    review("approve", review.only()["id"])
    proxy.ask(postern, "policy", "set", "box", postern.write("empty.yaml", "version: 1\n")).ok()
    proxy.kill()
    proxy.start()
    shell.stderr.read_until("the proxy is back")
    assert [shell.sh(status(f"https://api.test/{path}")) for path in ("a", "open")] == ["200", "403"]


def test_what_is_rejected_returns_and_what_is_muted_does_not(postern, review):
    postern.run(status("https://api.test/a"))
    item = review.only()
    review("reject", item["id"])
    assert review.lines("list") == []
    postern.run(status("https://api.test/a"))
    review("mute", review.only()["id"])
    postern.run(status("https://api.test/a"))
    assert review.lines("list") == [] and review("list", "--all")["status"] == "muted"
    review("undo", item["id"])
    assert review.only()["count"] == 3


def test_glob_characters_of_the_workload_match_only_themselves(postern, net, review):
    server = net.https("api.test")
    postern.outside(f"cp {CURL} 'c*'").ok()
    postern.outside(f"cp {CURL} cousin").ok()
    shell = postern.shell()
    starred = status("https://api.test/**/{a,b}").replace("curl", "'./c*'")
    shell.sh(starred)
    item = review.only()
    assert not risks_of(item)
    review("approve", item["id"])
    assert shell.sh(starred) == "200"
    assert shell.sh(starred.replace("**", "x")) == shell.sh(starred.replace("c*", "cousin")) == "403"
    assert len(server.requests) == 1


def test_the_text_of_the_workload_stays_text(postern, review):
    file = postern.write("policy.yaml", READS)
    name = "x\": [#&a"
    postern.outside(["cp", CURL, name]).ok()
    postern.run([f"./{name}", "-s", "-HContent-Type: application/json", "-HAccept: text/event-stream",
                 "https://mcp.test/", "-d", '{"jsonrpc":"2.0","id":1,"method":"tools/call",'
                 '"params":{"name":"t","arguments":{"a":"\u202e\x7f"}}}'], policy=file)
    item = review.only()
    assert not set("\u202e\x7f") & set(review.cli("show", item["id"]).ok() + review.cli("approve", item["id"]).ok())
    assert list(yaml.safe_load(file.read_text())["network_policies"].values())[1] == item["entry"]
    assert item["binary"] == str(postern.work / name)


@pytest.mark.parametrize("listed", [True, False])
def test_a_tool_call_suggests_that_tool(postern, net, review, listed):
    server = net.https("mcp.test", "{}")
    own = policy(endpoint("mcp.test", protocol="mcp", path="/mcp", rules=[{"allow": {"method": "ping"}}]))
    shell = postern.shell(policy=own if listed else None)
    shell.sh(status("https://mcp.test/mcp", MCP, tool_call("read", file="<b>")))
    item = review.only()
    assert rules_of(item) == [{"method": "tools/call", "tool": "read"}]
    assert item["summary"] == "tools/call read at /mcp" and ("protocol" in risks_of(item)) != listed
    assert json.loads(item["samples"][0]["arguments"]) == {"file": "<b>"}
    review("approve", item["id"])
    for tool in ("read", "erase"):
        shell.sh(status("https://mcp.test/mcp", MCP, tool_call(tool)))
    assert [request.json()["params"]["name"] for request in server.requests] == ["read"]


QUERIES = "rules:\n        - allow: {operation_type: query}"


@pytest.mark.parametrize("scope", ["sandbox", "policy"])
@pytest.mark.parametrize("queries", [QUERIES, "access: read-only", "rules: [{allow: {operation_type: query}}]"])
def test_a_graphql_operation_suggests_its_fields_and_leaves_the_others_allowed(postern, net, review, scope, queries):
    net.https("api.test")
    file = postern.write("policy.yaml", f"""version: 1
network_policies:
  graph:
    binaries: [{{path: {CURL}}}]
    endpoints:
      - host: api.test
        port: 443
        protocol: graphql
        {queries}
""")
    star, erase, read = (status("https://api.test/graphql", JSON, data({"query": query}))
                         for query in ("mutation { star }", "mutation { erase }", "{ viewer }"))
    shell = postern.shell(policy=file)
    shell.sh(star)
    item = review.only()
    assert rules_of(item) == [{"operation_type": "mutation", "fields": ["star"]}] and "write" in risks_of(item)
    review("approve", item["id"], "--scope", scope)
    shell = shell if scope == "sandbox" else postern.shell(policy=file)
    assert [shell.sh(script) for script in (star, erase, read)] == ["200", "403", "200"]


@pytest.mark.parametrize("own", [None, policy(endpoint("ws.test", protocol="websocket", access="read-only"))])
def test_a_websocket_suggests_its_path_for_the_upgrade_and_for_messages(postern, net, node_modules, review, own):
    net.node("ws.test", SERVERS / "websocket.cjs")
    postern.write("talk.js", """const socket = new (require('ws'))('wss://ws.test/chat');
        const end = (word) => { console.log(word); process.exit(); };
        socket.on('open', () => socket.send('hello')).on('message', (text) => end(`${text}`))
          .on('error', () => end('refused')).on('close', () => end('refused'));""")
    shell = postern.shell(policy=own, options=["--read", node_modules, "--env", f"NODE_PATH={node_modules}"])
    assert shell.sh(f"{NODE} talk.js") == "refused\n"
    item = review.only()
    assert item["summary"] == "GET /chat, WEBSOCKET_TEXT /chat"
    review("approve", item["id"])
    assert shell.sh(f"{NODE} talk.js") == "hello\n"


def test_risks_name_a_credential_a_write_and_an_interpreter(postern, keys, review):
    postern.python("import http.client; c = http.client.HTTPSConnection('api.test');"
                   "c.request('PUT', '/a'); c.getresponse()",
                   secrets={"TOKEN@api.test": keys.new("key")})
    assert risks_of(review.only()) == {"credential", "write", "interpreter"}


def test_a_name_that_leads_to_a_private_address_needs_a_second_approval(postern, net, review):
    server = net.https("inner.test", address=net.address("private"))
    shell = postern.shell()
    shell.sh(status("https://inner.test/"))
    review("approve", review.only()["id"])
    assert shell.sh(status("https://inner.test/")) == "403" and server.saw_nothing
    second = review.only()
    assert risks_of(second) == {"private_address"}
    review("approve", second["id"])
    assert shell.sh(status("https://inner.test/")) == "200"


def test_only_bytes_that_are_not_http_suggest_a_whole_host(postern, review):
    postern.python("""import socket
socket.create_connection(('web.test', 443)).close()
s = socket.create_connection(('db.test', 5432)); s.send(b'\\0\\0\\0\\x08'); s.recv(1)""")
    item = review.only()
    assert item["entry"]["endpoints"] == [endpoint("db.test", 5432, public_only=True)]
    assert {"whole_host", "sensitive_port"} <= risks_of(item)


def test_deny_rules_faults_and_forbidden_addresses_suggest_nothing(postern, net, dns, review):
    dns.set("loop.test", "127.0.0.1")
    guarded = endpoint("api.test", protocol="rest", access="full", deny_rules=[{"method": "*", "path": "/admin"}])
    result = postern.run("curl -s https://api.test/admin https://loop.test/ https://absent.test/ http://policy.local/",
                         policy=policy(guarded), allow=["loop.test", "absent.test"])
    assert [record["status"] for record in result.log] == [403, 403, 502, 404]
    assert review.lines("list", "--all") == []


def test_a_flood_stays_bounded_and_one_host_does_not_crowd_out_another(postern, review):
    postern.run("""curl -s -o /dev/null 'http://flood.test/p[1-3000]' > /dev/null; curl -s http://wanted.test/
                   curl -s 'http://h[1-400].test/' > /dev/null""").ok()
    hosts = [item["host"] for item in review.lines("list")]
    assert (len(hosts), hosts.count("flood.test"), hosts.count("wanted.test")) == (200, 50, 1)
    for run in range(5):
        postern.run(f"curl -s 'http://h[1-200].test/run{run}' > /dev/null").ok()
    assert len(review.lines("list")) == 1000


COMMENTED = """# The team's policy, naïve edition
version: 1

network_policies:   # who may go where
    api:
        binaries: [ {path: /usr/bin/curl} ]
        endpoints:
        -   {host: api.test, port: 443, protocol: rest, rules: [{allow: {method: GET, path: /open}}]}
        # more to come

# Files
landlock: {compatibility: best_effort}
"""
LAYOUTS = {
    "comments": COMMENTED,
    "crlf": COMMENTED.replace("\n", "\r\n"),
    "bom": "\ufeff" + COMMENTED.replace("\n", "\r\n"),
    "bom before a key": "\ufeffnetwork_policies: {}\nversion: 1\n",
    "no section": "---\nversion: 1  # only\n...\n",
    "empty section": "version: 1\nnetwork_policies:\n# nothing yet\n",
    "null section": "version: 1\nnetwork_policies: ~  # none\n",
    "json": json.dumps(READS, indent=2) + "\n",
    "json on one line": '{"version": 1}\n',
    "neighbours": yaml.safe_dump(policy(
        endpoint("api.test", protocol="mcp", rules=[{"allow": {"method": "ping"}}]),
        endpoint("*.api.test", protocol="rest", access="full", credential_in_path=True), binaries=["/usr/bin/wget"])),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_file_gets_exactly_the_diff_that_was_shown_and_undo_restores_it(postern, net, review, layout):
    net.https("api.test")
    before = LAYOUTS[layout]
    file = postern.write("policy.yaml", before)
    postern.run(status("https://api.test/a"), policy=file)
    item = review.only()
    shown = review.choice(item, "policy")
    assert review("approve", item["id"], "--token", shown["token"])["diff"] == shown["diff"]
    after = file.read_bytes().decode()

    def plain(text):
        return text.replace("\r", "").lstrip("\ufeff")
    copy = postern.write("copy", plain(before))
    postern.outside(["git", "apply", "--unsafe-paths", "-"], input=shown["diff"].replace(str(file), "x/copy")).ok()
    assert copy.read_text() == plain(after)
    assert after.count("\r\n") in (0, after.count("\n")) and after.startswith("\ufeff") == before.startswith("\ufeff")
    assert all(line[line.index("#"):] in after for line in before.splitlines() if "#" in line)
    assert not layout.startswith("json") or json.loads(after)
    assert postern.run(f"{status('https://api.test/a')}; {status('https://api.test/b')}", policy=file).ok() == "200403"
    review("undo", item["id"])
    assert file.read_bytes().decode() == before


def test_approvals_can_be_undone_in_any_order(postern, review):
    file = postern.write("policy.yaml", "version: 1")
    postern.run("curl -s https://a.test/ https://b.test/", policy=file)
    first, second = review.lines("list")
    for action, item in (("approve", first), ("approve", second), ("undo", first)):
        review(action, item["id"])
    assert list(yaml.safe_load(file.read_text())["network_policies"].values()) == [second["entry"]]


def test_a_token_is_refused_once_the_diff_has_changed(postern, review):
    file = postern.write("policy.yaml", COMMENTED)
    postern.run(status("https://api.test/a"), policy=file)
    item = review.only()
    token = review.choice(item, "policy")["token"]
    postern.write(file, changed := COMMENTED.replace("protocol: rest", "protocol: rest, credential_in_path: true"))
    result = review.cli("approve", item["id"], "--token", token)
    assert result.status == 1 and "no longer the change that was shown" in result.stderr
    assert file.read_text() == changed


def test_the_workload_can_neither_approve_nor_write_the_file_after_an_approval(postern, net, review):
    net.https("api.test")
    file = postern.write("policy.yaml", READS)
    shell = postern.shell(policy=file, options=["--read", postern.binary, "--env", f"POSTERN_HOME={postern.state}"])
    shell.sh(status("https://api.test/a"))
    item = review.only()
    assert "there is no suggestion" in shell.sh(f"{postern.binary} review approve {item['id']}")
    assert shell.sh(status("https://api.test/a")) == "403"
    review("approve", item["id"], "--scope", "policy")
    assert shell.sh(status("https://api.test/a")) == "200"
    assert "Read-only" in shell.sh("echo >> policy.yaml")


def test_a_newer_database_is_refused_by_name(postern, review):
    postern.run(status("https://api.test/a"))
    with sqlite3.connect(postern.state / "review.db") as database:
        database.execute("PRAGMA user_version = 2")
    result = review.cli("list")
    assert result.status == 1 and "review.db" in result.stderr and "version 2" in result.stderr
    result = postern.run(status("https://api.test/a"))
    assert result.ok() == "403" and "version 2" in result.stderr


@pytest.mark.parametrize("arguments, code, words", [
    (["show", "nothing"], 1, "there is no suggestion"), (["undo", "nothing"], 1, "no decision"),
    (["approve", "x", "--for", "soon"], 1, "length of time"), (["approve"], 2, "usage"),
    (["list", "--for=1h"], 2, "usage")])
def test_a_mistaken_command_names_its_cause(review, arguments, code, words):
    result = review.cli(*arguments)
    assert result.status == code and words in result.stderr


def test_reviewers_decide_for_everyone_and_owners_for_themselves(net, serve, person):
    net.https("api.test")
    proxy = serve(groups={"reviewers": ["5002"]})
    alice, bob, carol = person(6001), person(6002), person(6003, 5002)
    hers, his, reviewer = (Reviewer(user, "--daemon", proxy.socket) for user in (alice, bob, carol))
    shell = proxy.shell(alice, "box", policy=READS)
    shell.sh(status("https://api.test/a"))
    item = reviewer.only()
    assert his.lines("list") == [] and his.cli("approve", item["id"]).status == 1
    assert "only the sandbox's owner" in reviewer.cli("approve", item["id"], "--scope", "policy").stderr
    reviewer("approve", item["id"])
    assert shell.sh(status("https://api.test/a")) == "200"
    assert hers("history")["uid"] == reviewer("history")["uid"] == 6003
    assert f"user 6003: approve {item['id']}" in proxy.process.stderr.read_until("GET /a")
    shell.sh(status("https://api.test/b"))
    shell.finish()
    assert hers.only()["summary"] == "GET /b"


def test_a_shared_proxy_keeps_and_announces_what_any_sandbox_asks_for(postern, serve, person, review):
    told = postern.directory / "told"
    proxy = serve(notices=[{"type": "command", "command": f"cat > {told}", "events": ["suggestion"]}])
    proxy.run(person(6001), status("https://api.test/a")).ok()
    wait_until(lambda: told.exists() and "was denied GET /a" in told.read_text())
    proxy.kill()
    assert review.only()["uid"] == 6001


BOUNDARY = policy(endpoint("api.test", protocol="rest", access="read-only"))


@pytest.mark.parametrize("whose", ["run", "serve"])
def test_no_approval_or_policy_set_exceeds_the_boundary(postern, net, serve, review, whose):
    server = net.https("api.test")
    boundary, file = postern.write("boundary.yaml", BOUNDARY), postern.write("policy.yaml", READS)
    options = ["--daemon", serve(boundary=str(boundary)).socket] if whose == "serve" else ["--boundary", boundary]
    shell = postern.shell(policy=file, options=[*options, "--name", "box"])
    shell.sh(f"{status('https://api.test/a')}; {status('https://api.test/a', '-X', 'PUT')}")
    read, write = sorted(review.lines("list"), key=lambda item: item["summary"])
    assert "boundary" in review.choice(write, "sandbox")["obstacle"]
    for scope in ("sandbox", "policy"):
        assert "would exceed the boundary" in review.cli("approve", write["id"], "--scope", scope).stderr
    wide = postern.write("wide.yaml", policy(endpoint("api.test")))
    assert "would exceed the boundary" in postern.cli("policy", "set", "box", wide).stderr
    review("approve", read["id"])
    assert shell.sh(f"{status('https://api.test/a')}; {status('https://api.test/a', '-X', 'PUT')}") == "200403"
    assert server.lines == ["GET /a"] and yaml.safe_load(file.read_text()) == READS
    assert "would exceed the boundary" in postern.run("true", policy=wide, options=options).stderr


def test_the_boundary_still_binds_the_file_after_the_run(postern, review):
    file = postern.write("policy.yaml", READS)
    boundary = postern.write("boundary.yaml", BOUNDARY)
    postern.run(status("https://other.test/"), policy=file, options=["--boundary", boundary])
    assert "would exceed the boundary" in review.cli("approve", review.only()["id"]).stderr
