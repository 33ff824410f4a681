"""docs/limits.md is true to the constants, and input past a limit is refused by name, in little memory and time."""

import json
import re
from pathlib import Path

import pytest

from harness import REPOSITORY, endpoint, head, policy, rules

UNITS = {"": 1, "bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "ms": 0.001, "s": 1, "min": 60}
ROWS = [line for line in (REPOSITORY / "docs/limits.md").read_text().splitlines() if re.match(r"\| [^*]", line)][1:]
# The file and the constant are in a comment after the value.
STATED = re.compile(r"\| ([\d,]+) (\w*) ?<!-- (\S+) (\w+) --> \|")
CPU_SECONDS, MEMORY = 5, 96 << 20


def constant(file, name):
    source = (REPOSITORY / file).read_text()
    found = re.search(rf"#define {name} (.*)|\b{name} = ([^,}}\n]+)", source)
    assert found, f"{file} has no {name}"
    known = {"KIB": 1 << 10, "MIB": 1 << 20, "UINT64_C": int}
    return eval((found[1] or found[2]).partition("/*")[0], {}, _Constants(known))


class _Constants(dict):
    def __missing__(self, name):
        return limit(name)


def limit(name):
    """For a constant whose name is in the table once."""
    [value] = (constant(*row.group(3, 4)) for row in map(STATED.search, ROWS) if row[4] == name)
    return value


def test_each_stated_value_is_that_of_its_constant():
    for row in ROWS:
        number, unit, file, name = STATED.search(row).groups()
        actual = constant(file, name) / (1000 if name.endswith("_MS") else 1)
        assert int(number.replace(",", "")) * UNITS[unit] == pytest.approx(actual), row


@pytest.fixture
def caps(binary):
    """Options for prlimit. ASan sets terabytes aside, so its memory cannot be capped."""
    sanitized = re.search(rb"__[at]san_init", binary.read_bytes())
    return lambda used=0: [f"--cpu={CPU_SECONDS}", *([] if sanitized else [f"--data={used + MEMORY}"])]


def post(path, body, *fields):
    return head(f"POST {path}", "Content-Type: application/json", f"Content-Length: {len(body)}", *fields) + body


def chunked(extension="", trailers=""):
    opening = head("POST /rpc", "Content-Type: application/json", "Transfer-Encoding: chunked")
    return f"{opening}{len(call()):x}{extension}\r\n{call()}\r\n0\r\n{trailers}\r\n"


def call(value="0"):
    return f'{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":{value}}}}}'


def graphql(query):
    return post("/graphql", json.dumps({"query": query}))


LARGE = 4 << 20
READING = policy(
    endpoint("api.test", protocol="rest", path="/rest/**", rules=rules("* /**"), request_body_credential_rewrite=True),
    endpoint("api.test", protocol="json-rpc", path="/rpc", rules=[{"allow": {"method": "ping"}}]),
    endpoint("api.test", protocol="mcp", path="/mcp", rules=[{"allow": {"method": "ping"}}],
             mcp={"max_body_bytes": LARGE}),
    endpoint("api.test", protocol="graphql", path="/graphql", rules=[{"allow": {"operation_type": "query"}}],
             graphql_max_body_bytes=LARGE))

REQUESTS = {
    "HTTP_MAX_REQUEST_HEAD": (lambda n: head("GET /rest/", "X: " + "a" * n), "request_too_large"),
    "TARGET_MAX_PATH": (lambda n: head("GET /rest/" + "a" * min(n, 15000)), "bad_target"),
    "MAX_CONNECTION_OPTIONS": (lambda n: head("GET /rest/", "Connection: " + "a," * n), "request_too_large"),
    "MAX_CHUNK_FRAMING": (lambda n: chunked(extension=";" + "a" * n), "request_too_large"),
    "MAX_TRAILERS": (lambda n: chunked(trailers=f"X: {'a' * n}\r\n"), "request_too_large"),
    "DEFAULT_BODY_LIMIT": (lambda n: post("/rpc", call(f'"{"a" * n}"')), "body_too_large"),
    "JSON_VIEW_MAX_DEPTH": (lambda n: post("/mcp", call("[" * n + "]" * n)), "bad_mcp"),
    "MCP_MAX_BATCH": (lambda n: post("/mcp", json.dumps([{**json.loads(call()), "id": i} for i in range(n)])),
                      "bad_mcp"),
    "GRAPHQL_MAX_DEPTH": (lambda n: graphql("{a" * n + "}" * n), "bad_graphql"),
    "GRAPHQL_MAX_TOKENS": (lambda n: graphql("{" + "a " * n + "}"), "bad_graphql"),
    "MAX_REWRITTEN_BODY": (lambda n: post("/rest/", "a" * n), "request_too_large"),
}
REPLIES = {
    "HTTP_MAX_RESPONSE_HEAD": lambda n: b"HTTP/1.1 200 OK\r\nX: " + b"a" * n + b"\r\nConnection: close\r\n\r\n",
    "MAX_INTERIM_RESPONSES": lambda n: b"HTTP/1.1 103 Early Hints\r\n\r\n" * n + b"HTTP/1.1 200 OK\r\n\r\n",
}
# A little under the limit, a little over it, and far over it
SIZES = (0.95, 1.05, 50)
CLIENT = """
import contextlib, json, socket, ssl, sys
context = ssl.create_default_context()
for line in sys.stdin:
    with context.wrap_socket(socket.create_connection(("api.test", 443)), server_hostname="api.test") as stream:
        with contextlib.suppress(OSError):
            stream.sendall(json.loads(line).encode())
        print(stream.recv(65536).split()[1].decode(), flush=True)
"""


@pytest.fixture
def send_each(postern, keys, caps):
    """Sends requests through a capped proxy. Returns their records."""
    def send(requests):
        client = postern.start(["/usr/bin/python3", "-c", f"print(flush=True){CLIENT}"], policy=READING,
                               secrets={"T@api.test": keys.new()})
        client.read_line()
        proxy = client.named("postern-proxy")
        used = int(Path(f"/proc/{proxy}/status").read_text().partition("VmData:")[2].split()[0]) << 10
        postern.outside(["prlimit", "--pid", proxy, *caps(used)]).ok()
        statuses = []
        for request in requests:
            client.send(json.dumps(request) + "\n")
            statuses.append(int(client.read_line()))
        log = sorted(client.finish().log, key=lambda record: record["time"])
        assert [record["status"] for record in log] == statuses
        return log
    return send


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_past_a_limit_is_refused_by_name(net, send_each, name):
    server = net.https("api.test", {})
    make, code = REQUESTS[name]
    within, *past = send_each(make(int(limit(name) * size)) for size in SIZES)
    assert within["decision"] == "allow" and len(server.heads) == 1
    for record in past:
        assert record["code"] == code and str(limit(name)) in record["reason"]


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_past_a_limit_is_a_502_that_names_it(net, send_each, name):
    net.https("api.test", lambda request: request.socket.sendall(REPLIES[name](int(request.path.rpartition("/")[2]))))
    within, *past = send_each(head(f"GET /rest/{int(limit(name) * size)}") for size in SIZES)
    assert within["status"] == 200
    for record in past:
        assert record["status"] == 502 and str(limit(name)) in record["error"]


def with_path(glob):
    return json.dumps(policy(endpoint("api.test", protocol="rest", rules=rules(f"GET {glob}"))))


@pytest.mark.parametrize("make, cause", [
    (lambda: "#" * (5 * limit("CONF_MAX_TEXT")), "4194304 bytes"),
    (lambda: "version: " + "[" * 1_000_000, "64"),
    (lambda: "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(50)), "8 MiB"),
    (lambda: with_path("/" + "a" * 100_000), "4096 bytes"),
    (lambda: with_path("/" + "{a,b}" * 200), "1024 alternatives"),
    (lambda: with_path("/" + "{a," * 500 + "}" * 500), "8 levels of braces"),
    (lambda: json.dumps({"version": 1, "filesystem_policy": {"read_only": [f"/{n}" for n in range(20_000)]}}), "256"),
], ids=["size", "depth", "aliases", "glob", "alternatives", "braces", "paths"])
def test_a_policy_past_a_limit_is_refused_by_name(postern, caps, make, cause):
    file = postern.write("policy.yaml", make())
    result = postern.outside(["prlimit", *caps(), postern.binary, "policy", "validate", file])
    assert result.status > 0 and cause in result.stderr + result.stdout
