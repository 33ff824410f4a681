"""`postern policy validate`, `check` and `schema`, and Postern's additions to the language."""

import hashlib
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness import CURL, REPOSITORY, SHARED, endpoint, needs_shared, policy, rules
from harness.verdicts import UPGRADE, answers, ask, call, load, verdicts

MANUAL = (REPOSITORY / "docs/policy.md").read_text()
GITHUB = """version: 1
network_policies:
  github:
    binaries: [{path: /usr/bin/curl}]
    endpoints:
      - host: api.test
        port: 443
        protocol: rest
        rules:
          - allow: {method: GET, path: /user}
          - allow: {method: GET, path: /repos/**}
        deny_rules:
          - {method: "*", path: /repos/*/*/keys}
"""
KEY = "sk-" + "a" * 20


def check(postern, *arguments, text=GITHUB):
    postern.write("p.yaml", text)
    return postern.cli("policy", "check", "--policy", "p.yaml", *arguments)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)


def test_the_manuals_examples_print_what_it_shows(postern):
    for block in blocks("yaml"):
        name = block.split()[1]
        postern.write(name, block)
        assert postern.cli("policy", "validate", name).stderr == "" or name == "typo.yaml"
    examples = [example for block in blocks("console") for example in block.split("$ ")[1:]]
    assert len(examples) >= 8
    for example in examples:
        command, shown = re.split(r"(?<!\\)\n", example, maxsplit=1)
        assert postern.outside(f"PATH={postern.binary.parent}:$PATH; {command} 2>&1").stdout == shown


def keys_of(schema):
    for name, member in schema.get("properties", {}).items():
        yield name
        yield from keys_of(member)
    for inner in (schema.get("items"), schema.get("additionalProperties")):
        if inner:
            yield from keys_of(inner)


@pytest.fixture
def schema(postern):
    return json.loads(postern.cli("policy", "schema").ok())


def test_the_manual_names_every_key(schema):
    assert [key for key in keys_of(schema) if not re.search(rf"`[^`\n]*\b{key}\b[^`\n]*`", MANUAL)] == []


def test_the_schema_takes_a_policy_and_refuses_a_typo(schema):
    jsonschema.validate(yaml.safe_load(GITHUB), schema)
    for wrong in (GITHUB.replace("rules:", "rule:"), GITHUB.replace("443", "0"), GITHUB.replace("rest", "http")):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(wrong), schema)


@needs_shared
def test_the_schema_takes_real_policies(schema):
    files = list((SHARED / "conformance/real-policies").glob("*.yaml"))
    assert files
    for file in files:
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)


@pytest.mark.parametrize("old, new, message", [
    ("protocol:", "protocl:", "8:9: unknown key `protocl` in `endpoints`; did you mean `protocol`?"),
    ("443", '"443"', "7:15: `port` needs a whole number"),
    ("443", "70000", "7:15: `port` must be from 1 to 65535"),
    ("api.test", "'*.test'", "6:15: the host `*.test` is too broad"),
    ("api.test", "*.api.test", "put quotes around a value that begins with *"),
    ("        port", "\tport", "7:1: found a tab"),
    ("protocol: rest", "host: b.test", "8:9: the key `host` is repeated; it is first on line 6"),
    ("/user", "/" + "a" * 5000, "10:40: this glob is too large"),
    ("/user", '"/' + "{a,b}" * 40 + '"', "10:40: this glob is too large"),
])
def test_validate_gives_the_place_and_the_cause(postern, old, new, message):
    postern.write("p.yaml", GITHUB.replace(old, new))
    result = postern.cli("policy", "validate", "p.yaml")
    assert result.status == 1 and re.match(r"p\.yaml:\d+:\d+: ", result.stderr) and message in result.stderr


def test_validate_goes_through_every_file(postern):
    postern.write("good.yaml", GITHUB)
    postern.write("huge.yaml", GITHUB + "#" * (4 << 20))
    result = postern.cli("policy", "validate", "missing.yaml", "huge.yaml", "good.yaml")
    assert (result.status, result.stdout) == (1, "good.yaml: valid\n")
    assert "missing.yaml" in result.stderr and "huge.yaml" in result.stderr


def test_a_policy_cannot_steer_the_terminal(postern):
    postern.write("p.yaml", 'version: 1\n"\\e[2J": 1\n')
    assert "\\x1b[2J" in postern.cli("policy", "validate", "p.yaml").stderr


@pytest.mark.parametrize("saved", [
    GITHUB.encode("utf-8-sig"), GITHUB.encode("utf-16"), GITHUB.replace("\n", "\r\n"), f"---\n{GITHUB}---\n",
    json.dumps(yaml.safe_load(GITHUB), indent="\t"), json.dumps(yaml.safe_load(GITHUB), separators=",:"),
], ids=["bom", "utf-16", "crlf", "markers", "json", "minified"])
def test_a_policy_means_the_same_however_it_was_saved(postern, saved):
    statuses = [check(postern, "--binary", CURL, method, "https://api.test/user", text=saved).status
                for method in ("GET", "PUT")]
    assert statuses == [0, 1]


@pytest.mark.parametrize("arguments, status, parts", [
    (["GET", "https://api.test/repos/a"], 0, ["allow: ", "entry    github", "at       p.yaml:11:20"]),
    (["GET", "https://api.test/repos/a/b/keys"], 1, ["a deny rule matches", "at       p.yaml:13:13"]),
    (["PUT", "https://api.test/repos/a"], 1, ["no rule allows PUT /repos/a", "nearest  p.yaml:11:20"]),
    (["GET", "https://api.test/users"], 1, ["nearest  p.yaml:10:20"]),
    (["api.test:443"], 0, ["(connect)"]),
    (["GET", "http://api.test/user"], 1, ["port_not_allowed", "p.yaml:6:9"]),
    (["GET", "https://other.test/"], 1, ["no rule allows other.test:443"]),
    (["--address", "127.0.0.1", "GET", "https://api.test/user"], 1, ["address_forbidden"]),
    (["-H", "Host: other.test", "GET", "https://api.test/user"], 1, ["host_mismatch"]),
    (["--json", "PUT", "https://api.test/user"], 1, ['"nearest_line": 10']),
    (["--allow", "169.254.169.254:80", "GET", "http://169.254.169.254/"], 1, ["address_forbidden"]),
    (["--allow", "api.test", "PUT", "https://api.test/user"], 0, ["entry    --allow"]),
    (["--allow", "api.test", "GET", "https://api.test/repos/a/b/keys"], 1, ["deny_rule"]),
])
def test_check_explains(postern, arguments, status, parts):
    result = check(postern, "--binary", CURL, *arguments)
    assert result.status == status and all(part in result.stdout for part in parts), result.stdout


@pytest.mark.parametrize("arguments, cause", [
    ([], "expected METHOD URL"), (["GET", "ftp://a.test/"], "is not a URL"), (["--binry", "x"], "not an option"),
    (["--allow", "https://a.test", "a.test:1"], "no scheme or path"), (["--binary", "nowhere", "a:1"], "full path")])
def test_check_tells_bad_input_from_a_denial(postern, arguments, cause):
    result = check(postern, *arguments)
    assert result.status == 2 and cause in result.stderr


def test_batch_answers_every_line_and_denies_what_it_cannot_read(postern):
    lines = [json.dumps(ask()), json.dumps({"policy": GITHUB}), "", "{", "[]", json.dumps(ask(port="443")),
             json.dumps(ask("GET /user", headers={"A": "b\r\nC: d"})), json.dumps(ask()),
             json.dumps({"policy": "version: 2"}), json.dumps(ask())]
    output = postern.cli("policy", "check", "--batch", input="\r\n".join(lines)).ok()
    assert [answer.get("decision", answer.get("valid")) for answer in map(json.loads, output.splitlines())] == [
        "deny", True, "deny", "deny", "deny", "deny", "deny", "allow", False, "deny"]


def test_batch_answers_before_its_input_ends(postern):
    running = postern.spawn([postern.binary, "policy", "check", "--batch"])
    running.send(json.dumps({"policy": GITHUB}) + "\n")
    assert json.loads(running.read_line()) == {"valid": True}


def test_a_symlink_in_a_policy_stands_for_its_target(postern):
    (postern.work / "link").symlink_to(CURL)
    linked = policy(endpoint("api.test"), binaries=[postern.work / "link"])
    assert check(postern, "--binary", CURL, "api.test:443", text=linked).status == 0
    assert verdicts(postern, linked, ask()) == "deny"


def test_check_takes_presets(postern):
    statuses = [postern.cli("policy", "check", "--preset", "npm", "--binary", "/opt/node", method,
                            "https://registry.npmjs.org/@a%2fb").status for method in ("GET", "PUT")]
    assert statuses == [0, 1]


def test_a_name_that_spells_out_a_wildcard_is_not_an_exact_host(postern):
    assert verdicts(postern, policy(endpoint("*.a.test")), ask(host="*.a.test", addresses=["10.0.0.1"])) == "deny"


def test_sha256_pins_an_executable(postern):
    for digest, code in (hashlib.sha256(Path(CURL).read_bytes()).hexdigest(), "allowed"), ("0" * 64, "hash_mismatch"):
        pinned = policy(endpoint("api.test"), binaries=[{"path": CURL, "sha256": digest}])
        assert code in check(postern, "--binary", CURL, "api.test:443", text=pinned).stdout
        assert verdicts(postern, pinned, ask(), ask(sha256=digest)) == "deny allow"


@pytest.mark.parametrize("inherit, expected", [(True, "allow allow"), (False, "allow deny")])
def test_inherit_false_keeps_rights_from_descendants(postern, inherit, expected):
    agent = policy(endpoint("api.test"), binaries=[{"path": "/opt/agent", "inherit": inherit}])
    assert verdicts(postern, agent, ask(binary="/opt/agent"), ask(ancestors=["/opt/agent"])) == expected


def test_public_only_keeps_an_exact_host_from_internal_addresses(postern):
    questions = ask(addresses=["10.0.0.1"]), ask(addresses=["93.184.216.34"])
    assert verdicts(postern, policy(endpoint("api.test", public_only=True)), *questions) == "deny allow"


@pytest.mark.parametrize("arguments, expected", [
    ({"repo": "acme/site.js"}, "allow"), ({"repo": ["acme/a", "acme/b"]}, "allow"),
    ({"repo": "acme/a", "options": {"force": False}, "title": "fine"}, "allow"),
    ({}, "deny"), ({"repo": "other/a"}, "deny"), ({"repo": "acme/a/b"}, "deny"), ({"repo": "acme/.."}, "deny"),
    ({"repo": ["acme/a", "other/b"]}, "deny"), ({"repo": []}, "deny"), ({"repo": {"name": "acme/a"}}, "deny"),
    ({"repo": "acme/a\0"}, "deny"), ({"repo": "acme/a", "options": {"force": True}}, "deny"),
    ({"repo": "acme/a", "options": {"Force": True}}, "deny"),
    ({"repo": "acme/a", "options": '{"force": true}'}, "deny"),
    ({"repo": "acme/a", "title": "a/b.secret/c"}, "deny"), ({"repo": "acme/a", "title": ["a", "secret"]}, "deny"),
])
def test_rules_on_tool_arguments(postern, arguments, expected):
    mcp = endpoint("api.test", protocol="mcp",
                   rules=[{"allow": {"method": "tools/call", "tool": "push", "arguments": {"repo": "acme/*"}}}],
                   deny_rules=[{"method": "tools/call", "arguments": {"options.force": "true"}},
                               {"method": "tools/call", "tool": "push", "arguments": {"title": "*secret*"}}])
    assert verdicts(postern, policy(mcp), ask("POST /", call("push", arguments))) == expected


def test_a_malformed_glob_warns_and_denies_what_reaches_it(postern):
    broken = policy(endpoint("api.test", protocol="rest", access="full", enforcement="audit",
                             deny_rules=[{"method": "PUT", "path": "/a[b"}]))
    assert "unbalanced" in load(postern, broken)["warnings"][0]
    assert verdicts(postern, broken, "GET /x", "PUT /x") == "allow deny"


def with_middleware(rule, name="openshell/regex", **fields):
    return policy(rule, endpoint("other.test"), network_middlewares={
        "stage": {"middleware": name, "endpoints": {"include": ["*.test"], "exclude": ["other.test"]}, **fields}})


def test_the_redactor_rewrites_bodies_and_messages_on_selected_hosts(postern):
    replies = answers(postern, with_middleware(endpoint("api.test")), ask("POST /", f"a {KEY}."),
                      ask("GET /", headers=UPGRADE, message=KEY), ask("POST /", KEY, host="other.test"))
    assert [reply.get("body") for reply in replies] == ["a [REDACTED].", "[REDACTED]", None]


def test_a_changed_body_is_judged_again(postern):
    rpc = endpoint("api.test", protocol="json-rpc", rules=[{"allow": {"method": KEY}}])
    question = ask("POST /", {"jsonrpc": "2.0", "id": 1, "method": KEY})
    assert (verdicts(postern, policy(rpc), question), verdicts(postern, with_middleware(rpc), question)) == (
        "allow", "deny")


@pytest.mark.parametrize("on_error, expected", [("fail_closed", "deny"), ("fail_open", "allow")])
@pytest.mark.parametrize("name, fields, question", [
    ("unknown", {}, ask("GET /")),
    ("openshell/regex", {}, ask("POST /", "a" * (256 * 1024 + 1))),
    ("openshell/regex", {}, ask("POST /", "a", {"Content-Encoding": "gzip"})),
    ("openshell/regex", {"protocol": "tcp"}, ask()),
], ids=["missing", "long", "compressed", "tcp"])
def test_a_middleware_that_cannot_run_follows_on_error(postern, on_error, expected, name, fields, question):
    guarded = with_middleware(endpoint("api.test", **fields), name, on_error=on_error)
    assert verdicts(postern, guarded, question) == expected


def test_the_redactor_keeps_a_key_from_the_server(postern, net):
    server = net.https("api.test")
    postern.run(f"curl -sSf -d key={KEY} https://api.test/", policy=with_middleware(endpoint("api.test"))).ok()
    assert server.requests[0].body == b"key=[REDACTED]"


def test_each_of_ten_thousand_rules_and_hosts_is_found(postern):
    many = policy(endpoint("api.test", protocol="rest", rules=rules(*(f"GET /*/{n}/**" for n in range(10000)))),
                  *(endpoint(f"*.zone{n}.test", 1 + n, tls="skip" if n % 2 else "") for n in range(10000)))
    questions = "GET /a/9999/b", "GET /a/10000/b", ask(host="a.zone77.test", port=78), ask(host="a.zone77.test")
    assert verdicts(postern, many, *questions) == "allow deny allow deny"
