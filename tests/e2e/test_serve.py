"""The shared proxy: its life, its users, its ceiling and its limits."""

import contextlib
import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import PYTHON, REPOSITORY, SERVERS, Response, Wire, endpoint, head, needs, policy, rules, wait_until
from harness.serve import Serve
from harness.wire import WEBSOCKET

KEY = "made-up-key-0123456789"
STATUS = "curl -s -o /dev/null -w '%{http_code}' "
ADMINS, REVIEWERS, USERS = 5001, 5002, 5003
# Loads the CA and the address once, as real clients do, and says when each request was complete.
STEADY_CLIENT = """
import http.client, os, select, socket, ssl, time
context, address = ssl.create_default_context(), socket.gethostbyname("api.test")
for number in range(10**9):
    if select.select([0], [], [], 0)[0]:
        break
    try:
        connection = http.client.HTTPConnection("api.test")
        connection.sock = context.wrap_socket(socket.create_connection((address, 443)), server_hostname="api.test")
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        path = f"/{'denied' if number % 5 == 4 else 'n'}/{number}"
        connection.request("GET", path, headers={"Host": "api.test", "Authorization": "Bearer " + os.environ["KEY"]})
        reply = connection.getresponse()
        reply.read()
        print(time.time(), path, reply.status, flush=True)
    except (OSError, http.client.HTTPException):
        pass
"""


def test_after_a_kill_under_load_nothing_leaks_and_sandboxes_carry_on(postern, net, serve):
    origin = net.https("api.test")
    proxy = serve()
    clients = [postern.start([PYTHON, "-c", STEADY_CLIENT], options=proxy.arguments(name),
                             secrets={"KEY@api.test": KEY},
                             policy=policy(endpoint("api.test", protocol="rest", rules=rules("GET /n/*"))))
               for name in "ab"]
    for client in clients:
        client.stdout.read_until("/n/200 200")
    killed_at = time.time()
    proxy.kill()
    for client in clients:
        client.stderr.read_until("the sandbox is frozen")
    logged = {(record["sandbox"], record.get("path")) for record in proxy.log}
    for name, client in zip("ab", clients):
        done = [line.split() for line in client.stdout.text.split("\n")[:-1]]
        assert {(name, path) for at, path, _ in done if float(at) < killed_at - 0.1} <= logged

    proxy.start()
    for client in clients:
        client.stderr.read_until("the proxy is back")
        count = client.stdout.text.count(" 200\n")
        wait_until(lambda: client.stdout.text.count(" 200\n") > count + 10)
        client.finish().ok()
    assert all(request.path.startswith("/n/") for request in origin.heads)
    assert {request.headers["Authorization"] for request in origin.heads} == {f"Bearer {KEY}"}
    assert KEY not in proxy.log_path.read_text()
    postern.cli("log", "verify", proxy.log_path).ok()


def test_a_changed_policy_and_a_freeze_outlive_the_proxy(postern, net, serve):
    net.https("new.test")
    proxy = serve()
    shell = proxy.shell(postern, "box", policy=policy(endpoint("old.test")))
    postern.cli("policy", "set", "box", postern.write("new.yaml", policy(endpoint("new.test")))).ok()
    postern.cli("freeze", "box").ok()
    proxy.kill()
    proxy.start()
    shell.stderr.read_until("the proxy is back")
    assert json.loads(postern.cli("ps", "--json").ok())["state"] == "frozen"
    postern.cli("resume", "box").ok()
    assert shell.sh("curl -s https://new.test") == "ok"


def test_a_sandbox_is_stopped_when_the_window_expires(postern, serve):
    proxy = serve()
    shell = proxy.shell(postern, "box", "--reconnect", "1s")
    proxy.kill()
    shell.stderr.read_until("its proxy has not come back")
    assert shell.finish().status == 125


def test_sigterm_lets_a_reply_finish(postern, net, serve):
    chunks = queue.Queue()
    origin = net.https("api.test", Response(iter(chunks.get, None)))
    proxy = serve()
    shell = proxy.shell(postern, "box", allow="api.test")
    shell.send("curl -s https://api.test; echo $?\n")
    wait_until(lambda: origin.requests)
    proxy.process.signal(signal.SIGTERM)
    wait_until(lambda: proxy.ask(postern, "ps").status)
    for chunk in ("whole", None):
        chunks.put(chunk)
    proxy.process.finish().ok()
    assert proxy.log.one(status=200).get("error") is None
    proxy.start()
    assert shell.read_line() == "whole0"


def test_sighup_reloads_reopens_the_log_and_survives_a_bad_file(postern, net, serve):
    origin = net.https("api.test")
    proxy = serve()
    shell = proxy.shell(postern, "box", allow="api.test")
    proxy.log_path.rename(proxy.log_path.with_suffix(".old"))
    said = proxy.reload(ceiling=str(postern.write("ceiling.yaml", policy(endpoint("other.test")))), workers=1)
    assert "`workers` needs a restart" in said
    assert shell.sh(f"{STATUS} https://api.test") == "403"
    proxy.reload("the old configuration stays", ceiling="absent.yaml")
    assert shell.sh(f"{STATUS} https://api.test") == "403"
    shell.finish()
    assert len(proxy.log.where(code="above_ceiling")) == 2 and origin.saw_nothing


def test_systemd_is_told_of_readiness_and_of_stopping(postern, ca):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0postern-test-{os.getpid()}")
        systemd.settimeout(60)
        proxy = Serve(postern, ca).start(env={"NOTIFY_SOCKET": f"@postern-test-{os.getpid()}"})
        assert systemd.recv(100) == b"READY=1"
        proxy.process.signal(signal.SIGTERM)
        assert systemd.recv(100) == b"STOPPING=1"
        proxy.process.finish().ok()


def test_the_sample_configuration_loads_with_every_key_switched_on(postern, ca):
    sample = (REPOSITORY / "deploy/serve.yaml").read_text()
    postern.cli("serve", "--check", "--config", postern.write("plain.yaml", sample)).ok()
    whole = "\n".join(line[1:] if line[:1] == "#" and line[1:2] != "#" else line for line in sample.splitlines())
    for name in ("postern-admins", "security", "developers", "alice"):
        whole = whole.replace(name, "root")
    for name in ("ceiling.yaml", "ci.yaml"):
        postern.write(name, policy(endpoint("api.test")))
    for name in ("ci.password", "upstream.password"):
        postern.write(name, KEY)
    for name in ("internal-ca.pem", "corporate-ca.pem"):
        postern.write(name, ca.path.read_text())
    postern.cli("secret", "add", "github-bot", "--host", "api.test", input=KEY).ok()
    assert "\nexplicit_proxy:" in whole
    postern.cli("serve", "--check", "--config", postern.write("whole.yaml", whole)).ok()


@needs("systemd-analyze")
def test_systemd_accepts_the_unit(postern):
    unit = (REPOSITORY / "deploy/postern.service").read_text().replace("/usr/local/bin/postern", str(postern.binary))
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", postern.write("postern.service", unit)],
                            capture_output=True, text=True)
    assert result.returncode == 0 and "postern.service" not in result.stderr, result.stderr


@pytest.mark.parametrize("config, cause", [
    ({"sockets": "x"}, "sockets"), ({"drain": "soon"}, "length of time"), ({"groups": {"users": []}}, "no group"),
    ({"groups": {"admins": ["no-such-group"]}}, "no group `no-such-group`"),
    ({"credentials": {"absent": {"users": ["root"]}}}, "the credential absent"),
])
def test_a_bad_configuration_is_refused_with_its_cause(postern, config, cause):
    result = postern.cli("serve", "--check", "--config", postern.write("bad.yaml", config))
    assert result.status == 1 and cause in result.stderr


def test_users_see_and_steer_only_what_their_groups_allow(serve, person):
    proxy = serve(groups={"admins": [str(ADMINS)], "reviewers": [str(REVIEWERS)], "users": [str(USERS)]})
    alice, bob, admin, reviewer = map(person, range(6001, 6005), (USERS, USERS, ADMINS, REVIEWERS))
    proxy.shell(alice, "hers")
    proxy.shell(bob, "his")
    assert [proxy.names(user) for user in (alice, bob, admin, reviewer)] == [["hers"], ["his"], *[["hers", "his"]] * 2]
    for outsider in (reviewer, person(6005)):
        assert "not in a group" in proxy.run(outsider, "true").stderr

    identity = json.loads(proxy.ask(alice, "ps", "--json").ok())["id"]
    for user in (bob, reviewer):
        for command in (["freeze", identity], ["stop", identity],
                        ["policy", "set", identity, user.write("p.yaml", policy(endpoint("api.test")))]):
            assert proxy.ask(user, *command).status == 1
    asked = bob.outside([PYTHON, "-c", ASK, proxy.socket, json.dumps({"type": "stop", "id": identity})]).ok()
    assert "there is no sandbox" in asked
    proxy.ask(admin, "freeze", "hers").ok()
    assert "an administrator froze" in proxy.ask(alice, "resume", "hers").stderr
    proxy.ask(admin, "resume", "hers").ok()
    assert json.loads(proxy.ask(alice, "ps", "--json").ok())["state"] == "running"


ASK = """
import socket, sys
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect(sys.argv[1])
socket.send_fds(peer, [b"postern 1\\n" + sys.argv[2].encode()], [0][:len(sys.argv) - 3])
print(peer.recv(65536).decode())
"""


@pytest.mark.parametrize("message, cause", [
    ([""], "not in a sealed file"), (["", "pipe"], "not in a sealed file"), (["{"], "not JSON"),
    (['{"type":"close"}'], "out of turn"), (['{"type":"open"}'], "lacks its supervisor's socket"),
    (['{"type":"open"}', "pipe"], "descriptor of the wrong kind"),
])
def test_a_malformed_control_message_is_refused(postern, serve, message, cause):
    proxy = serve()
    assert cause in postern.outside([PYTHON, "-c", ASK, proxy.socket, *message]).ok()
    assert proxy.run(postern, "echo served").ok() == "served\n"


def test_a_policy_larger_than_a_packet_reaches_the_proxy(postern, net, serve):
    net.https("host-1999.test")
    large = policy(*(endpoint(f"host-{number}.test") for number in range(2000)))
    assert serve().run(postern, "curl -s https://host-1999.test", policy=large).ok() == "ok"


def test_one_sandbox_has_neither_the_authority_nor_the_placeholders_of_another(net, serve, person):
    origin = net.https("api.test")
    proxy = serve()
    hers, his = (proxy.shell(person(uid), "box", allow="api.test", secrets={"KEY@api.test": f"{KEY}-{uid}"})
                 for uid in (6001, 6002))
    assert hers.sh('cat "$NODE_EXTRA_CA_CERTS"') != his.sh('cat "$NODE_EXTRA_CA_CERTS"')
    stolen = hers.sh('printf %s "$KEY"')
    assert "another sandbox's" in his.sh(f"curl -s -H 'Authorization: Bearer {stolen}' https://api.test")
    assert origin.saw_nothing


def test_a_sandbox_that_sees_the_socket_cannot_use_it(postern, serve):
    proxy = serve()
    shutil.copy(postern.binary, postern.work)
    # The leak checker needs ptrace, which a sandbox lacks.
    result = proxy.run(postern, f"ASAN_OPTIONS=detect_leaks=0 ./postern ps --daemon {proxy.socket}",
                       "--write", proxy.socket)
    assert result.status == 1 and "takes no orders from a sandbox" in result.stderr


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared", "embedded"])
def test_a_sandbox_of_the_proxys_user_is_kept_from_its_files(postern, serve, is_shared):
    for name in ("key", "password"):
        postern.write(name, KEY * 2, 0o600)
    postern.write("ci.yaml", policy(endpoint("api.test")))
    proxy = serve(key_file="key", explicit_proxy={
        "listen": "3128", "clients": {"ci": {"password_file": "password", "policy": "ci.yaml"}}})
    before = [path.read_text() for path in sorted(postern.work.iterdir())]
    result = postern.run("for f in *; do cat $f; echo x >>$f; mv $f $f.x; done; true",
                         options=proxy.arguments("box") if is_shared else [])
    assert "socket:" in result.ok() and KEY not in result.stdout
    assert [path.read_text() for path in sorted(postern.work.iterdir())] == before


def rpc(method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return f"curl -s -H 'Content-Type: application/json' -d '{body}' https://api.test/"


def graphql(text):
    return f"""curl -s -H 'Content-Type: application/json' -d '{{"query":"{text}"}}' https://api.test/"""


@pytest.mark.parametrize("own", [{}, {"tls": "skip"}, {"protocol": "rest", "access": "full", "enforcement": "audit"}],
                         ids=["plain", "skip", "audit"])
@pytest.mark.parametrize("ceiling, allowed, denied", [
    (policy(endpoint("api.test")), "curl -s https://api.test", "curl -s https://api.test:8443"),
    (policy(endpoint("api.test"), binaries=["/usr/bin/curl"]), "curl -s https://api.test",
     "wget -qO- https://api.test"),
    (policy(endpoint("api.test", protocol="rest", rules=rules("GET /a"))),
     "curl -s https://api.test/a", "curl -s https://api.test/b"),
    (policy(endpoint("api.test", protocol="graphql", rules=[{"allow": {"operation_type": "query"}}])),
     graphql("{a}"), graphql("mutation{a}")),
    (policy(endpoint("api.test", protocol="json-rpc", rules=[{"allow": {"method": "a"}}])), rpc("a"), rpc("b")),
    (policy(endpoint("api.test", protocol="mcp", rules=[{"allow": {"method": "tools/call", "tool": "a"}}])),
     rpc("tools/call", name="a"), rpc("tools/call", name="b")),
], ids=["port", "program", "rest", "graphql", "json-rpc", "mcp"])
def test_the_ceiling_holds_whatever_the_sandboxs_policy_says(postern, net, serve, own, ceiling, allowed, denied):
    origin = net.https("api.test", {"jsonrpc": "2.0", "id": 1, "result": {}})
    other_port = net.https("api.test", port=8443, address=origin.address)
    proxy = serve(ceiling=str(postern.write("ceiling.yaml", ceiling)))
    result = proxy.run(postern, f"{allowed}; {denied}",
                       policy=policy(endpoint("api.test", **own), endpoint("api.test", 8443, **own)))
    assert '"result"' in result.stdout and len(origin.heads) == 1 and other_port.saw_nothing
    assert proxy.log.one(decision="deny")["code"] == "above_ceiling"


def test_the_ceiling_holds_for_websocket_messages(postern, net, serve):
    server = net.node("api.test", SERVERS / "websocket.cjs")
    ceiling = policy(endpoint("api.test", protocol="websocket", rules=rules("GET /")))
    proxy = serve(ceiling=str(postern.write("ceiling.yaml", ceiling)))
    wire = Wire(postern, "api.test", options=proxy.arguments("box"), allow="api.test")
    wire.send(head("GET /", *WEBSOCKET))
    assert wire.read_head().status == 101
    wire.send(b"\x81\x82\0\0\0\0hi")
    proxy.process.wait_for_record(layer="websocket", code="above_ceiling")
    assert not any("text" in event for event in server.events(2))


def test_the_ceiling_holds_for_addresses(postern, net, serve):
    origin = net.https("api.test", address=net.address("private"))
    proxy = serve(ceiling=str(postern.write("ceiling.yaml", policy(endpoint("api.test", public_only=True)))))
    own = policy(endpoint("api.test", allowed_ips=[f"{origin.address}/32"]))
    assert proxy.run(postern, f"{STATUS} https://api.test", policy=own).ok() == "403"
    assert origin.saw_nothing


HOLD = """
import socket
held = [socket.create_connection((f"h{n}.api.test", 80)) for n in range(20)]
for n, stream in enumerate(held):
    try:
        stream.sendall(f"GET / HTTP/1.1\\r\\nHost: h{n}.api.test\\r\\n\\r\\n".encode())
    except OSError:
        pass
input()
"""


@pytest.mark.parametrize("limit, code", [
    ("connections", "too_many_connections"), ("requests", "too_many_requests"),
    ("requests_per_second", "rate_limited"), ("names_per_minute", "too_many_names"),
])
def test_a_sandbox_at_a_limit_leaves_its_neighbour_served(postern, net, serve, limit, code):
    slow = net.http("h0.api.test", lambda request: request.reader.read())
    for number in range(20):
        net.dns.set(f"h{number}.api.test", slow.address)
    net.https("calm.test")
    proxy = serve(limits={limit: 4})
    postern.start([PYTHON, "-c", HOLD], options=proxy.arguments("greedy"), policy=policy(endpoint("*.api.test", 80)))
    proxy.process.wait_for_record(sandbox="greedy", code=code)
    assert proxy.run(postern, "curl -s https://calm.test", allow="calm.test").ok() == "ok"
    assert slow.connections <= 8  # The window of a rate may turn once.


def test_buffered_bytes_are_limited(postern, net, serve):
    origin = net.https("api.test")
    proxy = serve(limits={"buffered_bytes": "64K"})
    postern.write("body", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "a", "params": ["x" * 900_000]}))
    proxy.run(postern, "curl -s -H 'Content-Type: application/json' -d @body https://api.test/", policy=policy(
        endpoint("api.test", protocol="json-rpc", json_rpc={"max_body_bytes": 1 << 20},
                 rules=[{"allow": {"method": "a"}}])))
    assert "65536 buffered bytes" in proxy.log_path.read_text() and origin.saw_nothing


def test_the_sandboxes_of_one_user_are_limited(postern, serve, person):
    proxy = serve(limits={"sandboxes_per_user": 1})
    proxy.shell(postern, "first")
    assert "limit of 1 sandboxes" in proxy.run(postern, "true").stderr
    proxy.run(person(6001), "true").ok()


def test_a_flooding_sandbox_leaves_its_neighbour_served(postern, net, serve):
    net.https("calm.test")
    proxy = serve(limits={"connections": 100, "requests_per_second": 500})
    flood = postern.start([PYTHON, "-c", """
import collections, select, socket
held, address = collections.deque(maxlen=500), socket.gethostbyname("calm.test")
while not select.select([0], [], [], 0)[0]:
    try:
        held.append(socket.create_connection((address, 443)))
    except OSError:
        pass
"""], options=proxy.arguments("flood"), allow="calm.test")
    proxy.process.wait_for_record(sandbox="flood", decision="deny")
    with contextlib.closing(flood):
        calm = proxy.run(postern, "for n in $(seq 10); do curl -s https://calm.test; done", allow="calm.test")
    assert calm.ok() == "ok" * 10


LINGER = """
import contextlib, socket
held = [socket.create_connection(("api.test", 80)) for _ in range(20)]
for stream in held:
    stream.sendall(b"GET / HTTP/1.1\\r\\nNo colon\\r\\n\\r\\n")
    with contextlib.suppress(ConnectionResetError):
        while stream.recv(65536):
            pass
print("answered", flush=True)
input()
"""


def test_connections_that_are_answered_but_never_closed_are_limited(postern, serve):
    proxy = serve(limits={"buffered_bytes": "64K"})
    sandbox = postern.start([PYTHON, "-c", LINGER], options=proxy.arguments("greedy"), allow="api.test:80")
    sandbox.stdout.read_until("answered")
    tables = [f"/proc/{sandbox.descendants()[-1]}/net/{name}" for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables for line in Path(table).read_text().splitlines()]
    owned_and_closing = [row for row in rows if row[3] in ("04", "05") and row[9] != "0"]
    assert 0 < len(owned_and_closing) <= 4
