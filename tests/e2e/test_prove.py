"""`postern policy prove` and `postern policy diff`."""

import copy
import json
import re

import pytest
import yaml

from harness import CURL, REPOSITORY, SHARED, endpoint, entry, needs_shared, policy, rules
from harness.verdicts import answers

REAL = sorted((SHARED / "conformance/real-policies").glob("*.yaml"))
REDACT = {"middleware": "openshell/regex", "endpoints": {"include": ["**"]}}


def compare(postern, command, first, second, *options):
    postern.write("a.yaml", json.dumps(first))
    postern.write("b.yaml", json.dumps(second))
    between = ["--within"] if command == "prove" else []
    return postern.cli("policy", command, "a.yaml", *between, "b.yaml", *options)


def prove(postern, candidate, boundary, *options):
    """The answer in JSON, once its status is checked and its counterexample replayed."""
    result = compare(postern, "prove", candidate, boundary, "--json", *options)
    answer = json.loads(result.stdout)
    assert result.status == {"within": 0, "exceeds": 1, "undecided": 3}[answer["result"]]
    if check := answer.get("counterexample", {}).get("check"):
        assert answers(postern, candidate, check)[0]["decision"] != "deny"
        is_denied = answers(postern, boundary, check)[0]["decision"] == "deny"
        assert is_denied == (answer["counterexample"]["kind"] == "traffic")
    return answer


def api(**fields):
    return policy(endpoint("api.test", **fields))


def rest(*lines, **fields):
    return api(protocol="rest", rules=rules(*lines), **fields)


def allowing(protocol, *allowed, **fields):
    return api(protocol=protocol, rules=[{"allow": rule} for rule in allowed], **fields)


def search(*values, **fields):
    return allowing("rest", *({"method": "GET", "path": "/s", "query": {"q": value}} for value in values), **fields)


def tools(*matchers, **fields):
    return allowing("mcp", *({"method": "tools/call", **matcher} for matcher in matchers), **fields)


def queries(*field_lists):
    return allowing("graphql", *({"operation_type": "query", "fields": fields} for fields in field_lists))


def used_by(*binaries):
    return policy(endpoint("api.test"), binaries=binaries)


def by_program(*lines):
    """An entry for each pair of a program and a rule."""
    return {"version": 1, "network_policies": {
        f"e{i}": entry(endpoint("api.test", protocol="rest", rules=rules(line)), binaries=[binary])
        for i, (binary, line) in enumerate(lines)}}


def files(**section):
    return {"version": 1, "filesystem_policy": section}


def process(**section):
    return {"version": 1, "process": section}


WIDER = {
    "host": (api(), policy(endpoint("api.test"), endpoint("*.a.test")), r"x\.a\.test:443"),
    "labels": (policy(endpoint("*.a.test")), policy(endpoint("**.a.test")), r"x\.x\.a\.test"),
    "port": (api(), api(ports=[443, 8443]), "api.test:8443"),
    "internal address": (api(public_only=True), api(), "at the address 10."),
    "range": (api(allowed_ips=["10.0.0.0/9"]), api(allowed_ips=["10.0.0.0/8"]), "10.128.0.0"),
    "loopback": (policy(endpoint("host.openshell.internal", public_only=True)),
                 policy(endpoint("host.openshell.internal")), "127.0.0.1"),
    "program": (used_by(CURL), used_by("/usr/bin/*"), "^/usr/bin/x may"),
    "inherit": (used_by({"path": CURL, "inherit": False}), used_by(CURL), f"started by {CURL}"),
    "hash": (used_by({"path": CURL, "sha256": "1" * 64}), used_by(CURL), f"^{CURL} may"),
    "ancestor's hash": (used_by({"path": CURL, "sha256": "1" * 64, "inherit": False}),
                        used_by({"path": CURL, "sha256": "1" * 64}), "started by .* .SHA-256 1111"),
    "tls: skip": (api(), api(tls="skip"), "naming another host"),
    "tcp": (api(tls="skip"), api(protocol="tcp"), "TLS server name"),
    "inspection": (api(protocol="rest", access="full"), api(), "h2c"),
    "method": (api(protocol="rest", access="read-write"), api(protocol="rest", access="full"), "DELETE /"),
    "HEAD": (rest("HEAD /a"), rest("GET /a"), "GET /a"),
    "path": (rest("GET /a/*"), rest("GET /a/**"), "GET /a/x/x"),
    "route": (rest("GET /**", path="/v1/**"), rest("GET /**"), "GET / "),
    "encoded slash": (rest("GET /**"), rest("GET /**", allow_encoded_slash=True), "%2F"),
    "query": (search("a*"), search("*"), r"\?q=x"),
    "repeated parameter": (search("a", "b"), search({"any": ["a", "b"]}), r"\?q=.&q=. "),
    "deny rule": (rest("* /**", deny_rules=[{"method": "PUT", "path": "/k/*"}]), rest("* /**"), "PUT /k/x"),
    "ask": (api(protocol="rest", rules=[*rules("GET /**"), {"ask": {"method": "GET", "path": "/k"}}]), rest("GET /**"),
            "GET /k .* without waiting"),
    "audit": (rest("GET /a"), rest("GET /a", enforcement="audit"), "only logs"),
    "WebSocket": (api(protocol="websocket", access="read-only"), api(protocol="websocket", access="full"), "binary"),
    "tool": (tools({"tool": "get_a"}), tools({"tool": "get_*"}), "the tool get_"),
    "argument": (tools({"tool": "a", "arguments": {"repo.name": "o/*"}}),
                 tools({"tool": "a", "arguments": {"repo.name": "*/*"}}), '{"repo":{"name":'),
    "allow-all": (tools({"tool": "a"}), tools({"tool": "a"}, mcp={"allow_all_known_mcp_methods": True}), "method"),
    "revision": (tools({"tool": "a"}, mcp={"versions": ["2025-11-25"]}),
                 tools({"tool": "a"}, mcp={"versions": ["2025-11-25", "2026-07-28"]}), "revision 2026-07-28"),
    "body limit": (tools({"tool": "a"}), tools({"tool": "a"}, mcp={"max_body_bytes": 70000}), "65537 bytes"),
    "JSON-RPC": (allowing("json-rpc", {"method": "a"}), allowing("json-rpc", {"method": "*"}), "method x"),
    "mutation": (api(protocol="graphql", access="read-only"), api(protocol="graphql", access="read-write"), "mutation"),
    "fields together": (queries(["a", "c"], ["b", "c"]), queries(["a", "b", "c"]), "query { a b }"),
    "redaction": ({**api(), "network_middlewares": {"m": {**REDACT, "on_error": "fail_open"}}}, api(), "not redacted"),
    "fail_open": ({**api(), "network_middlewares": {"m": REDACT}},
                  {**api(), "network_middlewares": {"m": {**REDACT, "on_error": "fail_open"}}}, "262145 bytes"),
    "credential": (rest("GET /a"), rest("GET /a", credential_in_path=True), "credential_in_path"),
    "read": (files(read_only=["/data/a"]), files(read_only=["/data/"]), "read /data"),
    "name's prefix": (files(read_only=["/data"]), files(read_only=["/data", "/database"]), "read /database"),
    "write": (files(read_only=["/data"]), files(read_write=["/data"]), "write /data"),
    "protected part": (files(read_write=["/w"], read_only=["/w/k"]), files(read_write=["/w"]), "write /w/k"),
    "workdir": (files(read_only=["/a"]), files(read_only=["/a"], include_workdir=True), "working directory"),
    "landlock": ({"version": 1, "landlock": {"compatibility": "hard_requirement"}}, {"version": 1}, "Landlock"),
    "user": (process(run_as_user="sandbox"), {"version": 1}, "may be root"),
}


@pytest.mark.parametrize("name", WIDER)
def test_the_narrower_policy_is_within_and_the_wider_one_exceeds(postern, name):
    narrow, wide, words = WIDER[name]
    assert prove(postern, narrow, wide)["result"] == "within"
    assert re.search(words, prove(postern, wide, narrow)["counterexample"]["words"])


@pytest.mark.parametrize("first, second", [
    (rest("GET /{a,b}"), rest("GET /a", "GET /b")),
    (rest("GET /a/**"), rest("GET /a/*", "GET /a/*/**")),
    (rest("GET /a", "GET /a/../b", "GET //c"), rest("GET /a")),
    (api(allowed_ips=["10.0.0.0/8"]), api(allowed_ips=["10.0.0.0/9", "10.128.0.0/9"])),
    (api(protocol="rest", access="read-only"), rest("GET /**", "OPTIONS /**")),
    (policy(endpoint("127.0.0.1")), {"version": 1}),
])
def test_policies_that_are_written_differently_but_mean_the_same_are_within_each_other(postern, first, second):
    assert prove(postern, first, second)["result"] == prove(postern, second, first)["result"] == "within"


def test_a_deny_rule_that_only_an_ancestor_brings_is_found(postern):
    boundary = by_program(("/a", "GET /**"), ("/b", "GET /b"))
    boundary["network_policies"]["e1"]["endpoints"][0]["deny_rules"] = [{"method": "GET", "path": "/k"}]
    check = prove(postern, by_program(("/a", "GET /**")), boundary)["counterexample"]["check"]
    assert {check["binary"], *check["ancestors"]} == {"/a", "/b"} and check["request"]["target"] == "/k"


def test_many_programs_on_one_host_are_decided(postern):
    lines = [(f"/bin/p{i}", f"GET /r{i}") for i in range(30)]
    assert prove(postern, by_program(*lines), by_program(*lines))["result"] == "within"
    boundary = rest("GET /*", "POST /*", deny_rules=[{"method": "WEBSOCKET_TEXT", "path": "/**"}])
    check = prove(postern, by_program(*lines, ("/bin/q", "POST /r7")), boundary)["counterexample"]["check"]
    assert check["bytes"] and "/bin/q" in (check["binary"], *check.get("ancestors", []))


def test_network_only_leaves_out_files_and_the_user(postern):
    candidate = {**api(), **files(read_write=["/data"]), **process(run_as_user="1234")}
    assert prove(postern, candidate, api())["result"] == "exceeds"
    assert prove(postern, candidate, api(), "--network-only")["result"] == "within"


@pytest.mark.parametrize("subject, options, reason", [
    (rest("GET /a"), ["--steps", "10"], "budget"),
    (rest(*(f"GET /**/{i}/**" for i in range(40))), ["--steps", "1000000"], "budget"),
    (search("[a"), [], "malformed"),
    (tools({"tool": "a"}, mcp={"max_body_bytes": 20}), [], "limit on bodies"),
    (tools({"tool": "a", "arguments": {"r": "x"}}, {"tool": "a", "arguments": {"R": "y"}}), [], "two ways"),
])
def test_what_cannot_be_settled_is_undecided_and_says_why(postern, subject, options, reason):
    answer = prove(postern, subject, subject, *options)
    assert answer["result"] == "undecided" and reason in answer["summary"]


@pytest.mark.parametrize("arguments, cause", [
    ("prove a.yaml", "--within"), ("prove a.yaml --within missing.yaml", "missing.yaml"),
    ("prove bad.yaml --within a.yaml", "bad.yaml:1:"), ("prove a.yaml --within a.yaml --steps 0", "--steps"),
    ("prove a.yaml --fast", "--fast"), ("diff a.yaml", "OLD NEW"), ("diff a.yaml --within a.yaml", "--within"),
])
def test_bad_input_exits_2_and_names_the_cause(postern, arguments, cause):
    postern.write("a.yaml", "version: 1\n")
    postern.write("bad.yaml", "version: 2\n")
    result = postern.cli("policy", *arguments.split())
    assert (result.status, result.stdout) == (2, "") and cause in result.stderr


def test_the_printed_replay_runs_in_a_shell_and_stays_text(postern):
    candidate = policy(endpoint("api.test"), binaries=["/it's $(a) \x1b[2J"])
    output = compare(postern, "prove", candidate, used_by(CURL)).stdout
    assert "\x1b" not in output
    replayed = postern.outside(f"PATH={postern.binary.parent}:$PATH; " + re.search("replay +(.*)", output)[1])
    assert json.loads(replayed.stdout)["reason"].startswith("no rule allows /it's $(a) \x1b[2J to")


def test_diff_names_each_route_of_a_new_host_and_each_new_program(postern):
    new = policy(endpoint("api.test", protocol="rest", access="read-only"),
                 endpoint("api.test", protocol="graphql", path="/graphql", access="read-only"), binaries=["/a", "/b"])
    added = json.loads(compare(postern, "diff", {"version": 1}, new, "--json").stdout)["added"]
    assert sorted((each["check"]["binary"], each["check"]["request"]["target"]) for each in added) == [
        ("/a", "/"), ("/a", "/graphql"), ("/b", "/"), ("/b", "/graphql")]


def test_diff_shows_a_new_post_rule_by_a_post(postern):
    output = compare(postern, "diff", rest("GET /**"), rest("GET /**", "POST /b")).stdout
    assert "+ any program may send POST /b" in output and "data after an upgrade" in output


def test_diff_of_a_narrowing_exits_0_and_lists_what_is_lost(postern):
    output = compare(postern, "diff", rest("GET /a", "PUT /b"), rest("GET /a")).ok()
    assert "Nothing is newly allowed" in output and "- any program may send PUT /b" in output


def test_the_manuals_examples_print_what_it_shows(postern):
    manual = (REPOSITORY / "docs/prove.md").read_text()
    for block in re.findall(r"```yaml\n(.*?)```", manual, re.S):
        postern.write(block.split()[1], block)
    examples = re.findall(r"```console\n\$ (.*?)\n(.*?)```", manual, re.S)
    assert len(examples) >= 2
    for command, shown in examples:
        assert postern.outside(f"PATH={postern.binary.parent}:$PATH; {command} 2>&1").stdout == shown


def mutations(document):
    """Each endpoint gains a port, and each that has rules loses one."""
    for key, original in (document.get("network_policies") or {}).items():
        for i, before in enumerate(original.get("endpoints", [])):
            changes = [{"ports": [*before.get("ports", [before.get("port")]), 4443]}]
            if len(before.get("rules", [])) > 1:
                changes.append({"rules": before["rules"][1:]})
            for change in changes:
                changed = copy.deepcopy(document)
                changed["network_policies"][key]["endpoints"][i].update(change)
                yield changed


@needs_shared
@pytest.mark.parametrize("path", REAL, ids=[path.stem for path in REAL])
def test_a_real_policy_is_within_itself_and_each_mutation_is_decided(postern, path):
    postern.write("real.yaml", path.read_text())
    assert postern.cli("policy", "prove", "real.yaml", "--within", "real.yaml").ok().startswith("within")
    document = yaml.safe_load(path.read_text())
    entries = {**(document.get("network_policies") or {}), "added": entry(endpoint("added.test"))}
    assert prove(postern, {**document, "network_policies": entries}, document)["result"] == "exceeds"
    for changed in mutations(document):
        assert "undecided" not in (prove(postern, changed, document)["result"],
                                   prove(postern, document, changed)["result"])
