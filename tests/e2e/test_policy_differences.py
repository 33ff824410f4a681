"""Each place where Postern decides otherwise than OpenShell, in the order of docs/openshell.md."""

import shutil

import pytest

from harness import CURL, Wire, endpoint, head, policy, rules
from harness.verdicts import UPGRADE, answers, ask, call, load, verdicts

MCP_ALL = {"allow_all_known_mcp_methods": True}


def api(**fields):
    return endpoint("api.test", **fields)


def rest(**fields):
    return api(protocol="rest", **fields)


def warnings(postern, *endpoints):
    return "\n".join(load(postern, policy(*endpoints)).get("warnings", []))


def error(postern, *endpoints, **sections):
    return load(postern, policy(*endpoints, **sections))["error"]


def test_omitted_enforcement_enforces(postern):
    assert verdicts(postern, policy(rest(access="read-only")), "GET /", "POST /") == "allow deny"
    assert verdicts(postern, policy(rest(access="read-only", enforcement="audit")), "POST /") == "audit"


@pytest.mark.parametrize("step", [1, -1])
def test_omitted_enforcement_loads_beside_audit_and_wins(postern, step):
    both = [rest(access="read-only"), rest(access="read-only", enforcement="audit")][::step]
    assert verdicts(postern, policy(*both), "POST /") == "deny"


@pytest.mark.parametrize("fields", [{"access": "read-only"}, {"rules": rules("GET /**")}])
def test_rules_without_a_protocol_warn_and_are_judged_as_rest(postern, fields):
    assert "judged as `rest`" in warnings(postern, api(**fields))
    assert verdicts(postern, policy(api(**fields)), "GET /a", "DELETE /a") == "allow deny"


def test_a_path_without_a_protocol_warns(postern):
    assert "on every path" in warnings(postern, api(path="/v1/**"))


@pytest.mark.parametrize("fields", [
    {"protocol": "rest", "access": "read-only"},
    {"protocol": "rest", "access": "full", "path": "/v1/**"},
    {"protocol": "rest", "access": "full", "deny_rules": [{"method": "GET", "path": "/a"}]},
    {"rules": rules("GET /**")},
])
def test_tls_skip_may_not_disable_rules(postern, fields):
    assert "would never apply" in error(postern, api(tls="skip", **fields))


@pytest.mark.parametrize("fields", [{"access": "full"}, {"rules": rules("* /**")}])
def test_tls_skip_loads_when_the_rules_allow_everything(postern, fields):
    assert verdicts(postern, policy(rest(tls="skip", **fields)), "DELETE /a") == "allow"


def test_sql_rules_load_only_under_audit(postern):
    sql = {"protocol": "sql", "rules": [{"allow": {"command": "SELECT"}}]}
    assert "would never apply" in error(postern, api(**sql))
    assert load(postern, policy(api(enforcement="audit", **sql)))["valid"]
    assert load(postern, policy(api(protocol="sql", access="full")))["valid"]


@pytest.mark.parametrize("rule, expected", [
    ({"path": "/a"}, "deny deny allow"), ({"method": "DELETE"}, "allow deny deny")])
def test_a_key_missing_from_a_deny_rule_warns_and_means_any(postern, rule, expected):
    partial = rest(access="full", deny_rules=[rule])
    assert "denies any" in warnings(postern, partial)
    assert verdicts(postern, policy(partial), "GET /a", "DELETE /a", "DELETE /b") == expected


def test_an_operation_rule_on_rest_is_an_error(postern):
    assert "protocol: graphql" in error(postern, rest(access="full", deny_rules=[{"operation_type": "mutation"}]))


def test_mistyped_enforcement_and_compatibility_are_errors(postern):
    assert "did you mean `enforce`?" in error(postern, rest(access="full", enforcement="Enforce"))
    assert "did you mean `hard_requirement`?" in error(postern, landlock={"compatibility": "hard-requirement"})


def test_the_case_of_a_protocol_is_folded(postern):
    mcp = policy(api(protocol="MCP", rules=[{"allow": {"method": "tools/call", "tool": "read"}}]))
    assert verdicts(postern, mcp, ask("POST /", call("read")), ask("POST /", call("write"))) == "allow deny"


@pytest.mark.parametrize("broad", [rest(access="full"), api()])
@pytest.mark.parametrize("narrow, question", [
    ({"protocol": "mcp", "rules": [{"allow": {"method": "ping"}}]}, ask("POST /x", call("write"))),
    ({"protocol": "json-rpc", "rules": [{"allow": {"method": "ping"}}]}, ask("POST /x", call("write"))),
    ({"protocol": "websocket", "access": "read-only"}, ask("GET /x", headers=UPGRADE, message="hi")),
])
def test_a_broad_endpoint_does_not_admit_what_a_route_refuses(postern, broad, narrow, question):
    assert verdicts(postern, policy(broad, api(path="/x", **narrow)), question) == "deny"


@pytest.mark.parametrize("route, target", [("/v1/**", "/v1"), ("/a/*", "/a/b/c")])
def test_deny_rules_apply_wherever_the_route_fits(postern, route, target):
    both = policy(rest(access="full"), rest(path=route, access="full", deny_rules=[{"method": "PUT", "path": "**"}]))
    assert verdicts(postern, both, f"PUT {target}", f"GET {target}", "PUT /other") == "deny allow allow"


def test_a_tool_call_without_an_id_is_rejected(postern):
    notification = {key: value for key, value in call("read").items() if key != "id"}
    mcp = policy(api(protocol="mcp", mcp=MCP_ALL, enforcement="audit"))
    assert verdicts(postern, mcp, ask("POST /", call("read")), ask("POST /", notification)) == "allow deny"


def upgraded(postern, net, rule, protocol="websocket"):
    """A connection that has been upgraded, and a list of what the server then receives."""
    received = []

    def accept(request):
        request.socket.sendall(f"HTTP/1.1 101 OK\r\nUpgrade: {protocol}\r\nConnection: upgrade\r\n"
                               "Sec-WebSocket-Accept: ICX+Yqv66kxgM0FcWaLWlFLwTAI=\r\n\r\n".encode())
        received.append(request.reader.read1(100))

    net.https("api.test", accept)
    wire = Wire(postern, "api.test", policy=policy(rule))
    wire.send(head("GET /ws", *(f"{name}: {value}" for name, value in {**UPGRADE, "Upgrade": protocol}.items())))
    assert wire.read_head().status == 101
    return wire, received


BINARY_FRAME = b"\x82\x84\0\0\0\0data"
GRAPHQL_SOCKET = api(protocol="websocket", rules=[*rules("GET /ws"), {"allow": {"operation_type": "query"}}])


@pytest.mark.parametrize("rule, decision", [
    (api(protocol="websocket", access="read-only"), "deny"),
    (GRAPHQL_SOCKET, "deny"),
    (api(protocol="websocket", access="read-write"), "allow"),
])
def test_binary_frames_are_judged(postern, net, rule, decision):
    wire, received = upgraded(postern, net, rule)
    wire.send(BINARY_FRAME)
    wire.sandbox.wait_for_record(layer="websocket", decision=decision)
    if decision == "allow":
        wire.read_to_close()
    assert any(data.startswith(b"\x82") for data in received) == (decision == "allow")


@pytest.mark.parametrize("lines, expected", [
    (["GET /ws"], "deny"), (["GET /ws", "POST /other"], "deny"),
    (["GET /ws", "POST /ws"], "allow"), (["GET /ws", "WEBSOCKET_TEXT /ws"], "allow")])
def test_sending_after_a_rest_upgrade_needs_leave_to_write(postern, lines, expected):
    questions = ask("GET /ws", headers=UPGRADE), ask("GET /ws", headers=UPGRADE, message="hi")
    assert verdicts(postern, policy(rest(rules=rules(*lines))), *questions) == f"allow {expected}"


@pytest.mark.parametrize("access, arrives", [("read-only", False), ("read-write", True)])
def test_raw_bytes_after_a_rest_upgrade_need_leave_to_write(postern, net, access, arrives):
    wire, received = upgraded(postern, net, rest(access=access), protocol="tunnel")
    wire.send("data")
    wire.read_to_close()
    assert (b"data" in received) == arrives


@pytest.mark.parametrize("question", [
    ask("POST /", '{"query": "mutation { a }", "query": "{ a }"}'),
    ask("POST /", {"query": "{ ...F } fragment F on Q { a } fragment F on Q { b }"}),
    ask("POST /", {"query": "query A { a } mutation A { b }", "operationName": "A"}),
    ask("POST /", {"query": "{ a ...Missing }"}),
    ask("POST /?query=mutation%7Ba%7D", {"query": "{ a }"}),
    ask("POST /", {"query": "{ a }"}, {"Content-Type": "application/x-www-form-urlencoded"}),
    ask("POST /", {"query": "{ a }", "id": "other"}),
    ask("GET /?query=mutation%7Ba%7D"),
    ask("GET /?id=change"),
])
def test_graphql_that_servers_read_differently_is_rejected(postern, question):
    graphql = policy(api(protocol="graphql", access="full", enforcement="audit", persisted_queries="allow_registered",
                         graphql_persisted_queries={"change": {"operation_type": "mutation", "fields": ["a"]}}))
    assert verdicts(postern, graphql, ask("POST /", {"query": "{ a }"}), question) == "allow deny"


def test_allow_all_with_rules_for_methods_warns_and_narrows_nothing(postern):
    mcp = api(protocol="mcp", mcp=MCP_ALL, rules=[{"allow": {"method": "ping"}}])
    assert "narrow nothing" in warnings(postern, mcp)
    assert verdicts(postern, policy(mcp), ask("POST /", call("write"))) == "allow"


@pytest.mark.parametrize("rule, denied, missed, warning", [
    ({"path": "/admin"}, "/admin", "/admin/", None),
    ({"path": "/admin/**"}, "/admin/a", "/admin", None),
    ({"path": "/admin/*"}, "/admin/a", "/admin/a/b", "stops at a slash"),
    ({"path": "**", "query": {"v": "*"}}, "/?v=1", "/?v=1.2", "stops at a dot"),
])
def test_deny_globs_keep_their_meaning_and_the_surprising_ones_warn(postern, rule, denied, missed, warning):
    guarded = rest(access="full", deny_rules=[{"method": "*", **rule}])
    assert verdicts(postern, policy(guarded), f"GET {denied}", f"GET {missed}") == "deny allow"
    assert warning in warnings(postern, guarded) if warning else not warnings(postern, guarded)


def test_a_star_that_denies_tools_warns_about_dots(postern):
    assert "stops at a dot" in warnings(postern, api(protocol="mcp", mcp=MCP_ALL, deny_rules=[{"tool": "*"}]))


@pytest.mark.parametrize("address", [
    "0.1.2.3", "224.0.0.1", "ff02::1", "240.0.0.1", "fec0::1", "64:ff9b::10.0.0.1", "2002:c0a8:101::1"])
def test_further_ranges_count_as_internal(postern, address):
    both = policy(api(), endpoint("*.wild.test"))
    questions = ask(host="a.wild.test", addresses=[address]), ask(addresses=[address])
    assert verdicts(postern, both, *questions) == "deny allow"


def test_gateways_do_not_reach_loopback_or_link_local_but_do_reach_public_addresses(postern):
    questions = [ask(addresses=[a]) for a in ("64:ff9b::169.254.1.1", "2002:7f00:1::", "64:ff9b::93.184.216.34")]
    assert verdicts(postern, policy(api()), *questions) == "deny deny allow"


@pytest.mark.parametrize("address", ["fd00:ec2::254", "100.100.100.200", "192.0.0.192"])
def test_metadata_services_need_allowed_ips(postern, address):
    assert verdicts(postern, policy(api()), ask(addresses=[address])) == "deny"
    assert verdicts(postern, policy(endpoint(address)), ask(host=address, addresses=[address])) == "deny"
    assert verdicts(postern, policy(api(allowed_ips=[address])), ask(addresses=[address])) == "allow"


def test_every_mcp_revision_passes_unless_versions_are_listed(postern):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    questions = [ask("POST /", call("a"), {"MCP-Protocol-Version": revision})
                 for revision in ("2025-03-26", "2025-06-18", "2025-11-25")]
    questions.append(ask("POST /", call("a", params={"name": "a", "_meta": meta}),
                         {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "a"}))
    assert verdicts(postern, policy(api(protocol="mcp", mcp=MCP_ALL)), *questions) == "allow allow allow allow"
    listed = policy(api(protocol="mcp", mcp={**MCP_ALL, "versions": ["2025-06-18"]}))
    assert verdicts(postern, listed, *questions) == "deny allow deny deny"


def test_delete_ends_an_mcp_session(postern):
    questions = ask("DELETE /", headers={"Mcp-Session-Id": "s"}), "DELETE /"
    assert verdicts(postern, policy(api(protocol="mcp", mcp=MCP_ALL)), *questions) == "allow deny"


def test_credentials_are_filled_on_an_endpoint_without_a_protocol(postern, net):
    server = net.https("api.test")
    postern.run('curl -sSf -H "Authorization: Bearer $TOKEN" https://api.test/', policy=policy(api()),
                secrets={"TOKEN@api.test": "made-up-token"}).ok()
    assert server.requests[0].headers["Authorization"] == "Bearer made-up-token"


@pytest.mark.parametrize("is_allowed", [False, True])
def test_other_bytes_beside_credentials_need_leave(postern, net, is_allowed):
    server = net.tcp("api.test", 7000, lambda stream: stream.sendall(stream.recv(100)))
    wire = Wire(postern, "api.test", 7000, policy=policy(api(port=7000, allow_uninspected_credentials=is_allowed)),
                secrets={"TOKEN@api.test:7000": "made-up-token"})
    wire.send("\x01\x02 not HTTP\n")
    assert ("\x01\x02" in wire.read_to_close()) == is_allowed
    assert is_allowed or server.saw_nothing


ODD_TARGET = "/a//x/../b%2bc%7E;v=1?q=%2b"


@pytest.mark.parametrize("rule, sent", [
    (api(), ODD_TARGET),
    (rest(access="read-only"), ODD_TARGET),
    (rest(rules=rules("GET /a/b+c~")), "/a/b%2Bc~?q=%2b"),
    (rest(access="read-only", path="/a/**"), "/a/b%2Bc~?q=%2b"),
])
def test_a_path_goes_as_sent_unless_a_rule_reads_it(postern, net, rule, sent):
    assert answers(postern, policy(rule), ask(f"GET {ODD_TARGET}"))[0]["target"] == sent
    server = net.https("api.test")
    postern.run(["curl", "-sSf", "--path-as-is", f"https://api.test{ODD_TARGET}"], policy=policy(rule)).ok()
    assert server.lines == [f"GET {sent}"]


def test_a_changed_executable_keeps_only_what_every_program_has(postern, net):
    named, public = net.https("api.test"), net.https("open.test")
    tool = postern.own(shutil.copy(CURL, postern.work / "tool"), postern.user)
    result = postern.run("./tool -s https://api.test/first; echo >>tool; ./tool -s https://api.test/second; "
                         "./tool -s https://open.test/", policy=policy(api(), binaries=[tool]), allow="open.test")
    assert (named.lines, public.lines) == (["GET /first"], ["GET /"])
    assert result.log.one(decision="deny")["code"] == "binary_changed"


def test_an_encoded_slash_passes_where_nothing_is_inspected(postern, net):
    assert answers(postern, policy(api()), ask("GET /@a%2fb"))[0]["target"] == "/@a%2fb"
    assert "allow_encoded_slash" in answers(postern, policy(rest(access="full")), ask("GET /@a%2fb"))[0]["reason"]
    server = net.https("api.test")
    postern.run("curl -sSf https://api.test/@a%2fb", allow="api.test").ok()
    assert server.lines == ["GET /@a%2fb"]
