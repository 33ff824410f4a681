"""ps, policy set and status, freeze, resume and stop, on a sandbox's own proxy and on a shared one."""

import hashlib
import json
import queue
import signal
import types
from pathlib import Path

import pytest

from harness import PYTHON, SERVERS, Response, Wire, endpoint, head, policy, rules, wait_until
from harness.wire import WEBSOCKET

STATUS = "curl -s -o /dev/null -w '%{http_code}' "
LOAD = """
import http.client, select, sys
count = 0
print("started", flush=True)
while not select.select([0], [], [], 0)[0]:
    if count % 20 == 0:
        connection = http.client.HTTPSConnection("api.test")
    connection.request("GET", "/")
    reply = connection.getresponse()
    assert (reply.status, reply.read()) == (200, b"ok")
    count += 1
print(count)
"""


@pytest.fixture(params=["embedded", "shared"])
def box(request, postern, serve):
    """The options that start a sandbox named "box", and a way to replace its policy."""
    options = serve().arguments("box") if request.param == "shared" else ["--name", "box"]
    return types.SimpleNamespace(
        options=options, set=lambda document: postern.cli("policy", "set", "box", postern.write("new.yaml", document)))


def describe(postern):
    return json.loads(postern.cli("ps", "box", "--json").ok())


def test_ps_and_status_describe_a_sandbox(postern, box):
    file = postern.write("p.yaml", policy(endpoint("api.test", protocol="rest", rules=rules("GET /a", "GET /b"))))
    shell = postern.shell(options=box.options, policy=file)
    shell.sh("true")
    found = describe(postern)
    assert (found["pid"], found["state"], found["command"]) == (shell.pid, "running", "sh")
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert [found["policy"][key] for key in ("revision", "hash", "rules")] == [1, digest, 2]
    assert postern.cli("policy", "status").ok().splitlines()[1].split()[:3] == ["box", "1", digest[:12]]
    shell.finish().ok()
    assert len(postern.cli("ps").ok().splitlines()) == 1


def test_policy_set_replaces_the_file_and_keeps_the_options(postern, net, box):
    old, _, _ = (net.https(f"{name}.test") for name in ("old", "new", "kept"))
    shell = postern.shell(options=box.options, policy=policy(endpoint("old.test")), allow="kept.test")
    shell.sh("true")
    assert box.set(policy(endpoint("new.test"))).ok() == "revision 2 is in force\n"
    assert [shell.sh(f"{STATUS} https://{name}.test") for name in ("old", "new", "kept")] == ["403", "200", "200"]
    assert old.saw_nothing


@pytest.mark.parametrize("bad, cause", [
    ("version: 1\nnetwork_policies: [", "new.yaml:"),
    (policy(endpoint("b.test", protocol="rest", access="full", credential_binding={"provider": "KEY"})),
     "credential_binding names KEY"),
], ids=["syntax", "binding"])
def test_a_bad_file_leaves_the_old_policy(postern, net, box, bad, cause):
    net.https("api.test")
    shell = postern.shell(options=box.options, policy=policy(endpoint("api.test")),
                          secrets={"KEY@api.test": "made-up-key-1234"})
    shell.sh("true")
    result = box.set(bad)
    assert result.status == 1 and "the old policy stays" in result.stderr and cause in result.stderr
    assert describe(postern)["policy"]["revision"] == 1
    assert shell.sh("curl -s https://api.test") == "ok"


def test_a_frozen_sandbox_does_nothing_until_it_is_resumed(postern, net, box):
    origin = net.https("api.test")
    shell = postern.shell(options=box.options, allow="api.test")
    shell.sh("true")
    postern.cli("freeze", "box").ok()
    wait_until(lambda: any("(sh) T" in Path(f"/proc/{pid}/stat").read_text() for pid in shell.descendants()))
    shell.send("curl -s https://api.test; echo\n")
    assert describe(postern)["state"] == "frozen" and origin.saw_nothing
    postern.cli("resume", "box").ok()
    assert shell.read_line() == "ok"


@pytest.mark.parametrize("is_frozen", [False, True], ids=["running", "frozen"])
def test_stop_ends_a_sandbox(postern, box, is_frozen):
    running = postern.start("echo started; exec sleep 600", options=box.options)
    running.read_line()
    if is_frozen:
        postern.cli("freeze", "box").ok()
    postern.cli("stop", "box").ok()
    assert running.finish().status == 128 + (signal.SIGKILL if is_frozen else signal.SIGTERM)


def check_only_denial_cuts(box, wire, allowed, still_flows):
    still_flows("before")
    box.set(policy(allowed, endpoint("other.test"))).ok()
    still_flows("after")
    box.set(policy(endpoint("other.test"))).ok()
    wire.read_to_close()


def test_an_event_stream_is_cut_only_once_denied(postern, net, box):
    events = queue.Queue()
    net.https("api.test", Response(iter(events.get, None), headers={"Content-Type": "text/event-stream"}))
    allowed = endpoint("api.test", protocol="rest", rules=rules("GET /events"))
    wire = Wire(postern, "api.test", options=box.options, policy=policy(allowed))
    wire.send(head("GET /events"))

    def still_flows(word):
        events.put(f"data: {word}\n\n")
        wire.read_until(word)

    check_only_denial_cuts(box, wire, allowed, still_flows)
    events.put(None)


def test_a_websocket_is_cut_only_once_denied(postern, net, box):
    net.node("api.test", SERVERS / "websocket.cjs")
    allowed = endpoint("api.test", protocol="websocket", access="full")
    wire = Wire(postern, "api.test", options=box.options, policy=policy(allowed))
    wire.send(head("GET /", *WEBSOCKET))
    assert wire.read_head().status == 101

    def still_flows(word):
        wire.send(bytes([0x81, 0x80 | len(word), 0, 0, 0, 0]) + word.encode())
        wire.read_until(word)

    check_only_denial_cuts(box, wire, allowed, still_flows)


def test_a_tunnel_is_cut_only_once_denied(postern, net, box):
    def echo(stream):
        while data := stream.recv(100):
            stream.sendall(data)

    net.tcp("db.test", 5432, echo)
    allowed = endpoint("db.test", 5432, protocol="tcp")
    wire = Wire(postern, "db.test", 5432, options=box.options, policy=policy(allowed))

    def still_flows(word):
        wire.send(f"\0{word}")
        wire.read_until(word)

    check_only_denial_cuts(box, wire, allowed, still_flows)


def test_a_thousand_reloads_under_load_fail_no_request(postern, net, serve):
    origin = net.https("api.test")
    proxy = serve()
    allowed = endpoint("api.test", protocol="rest", rules=rules("GET /"))
    for number in (0, 1):
        postern.write(f"{number}.yaml", policy(allowed, endpoint(f"other{number}.test")))
    load = postern.start([PYTHON, "-c", LOAD], options=proxy.arguments("box"), policy=policy(allowed))
    load.read_line()
    postern.outside(f"for n in $(seq 1000); do {postern.binary} policy set box $((n % 2)).yaml "
                    f"--daemon {proxy.socket} || exit; done", timeout=300).ok()
    assert describe(postern)["policy"]["revision"] == 1001
    assert int(load.finish().ok().split()[1]) == len(origin.requests) == len(proxy.log.where(status=200))
    assert not proxy.log.where(decision="deny")
    assert len({record["revision"] for record in proxy.log}) > 2
