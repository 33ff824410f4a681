"""Sandboxes on another machine: their traffic, and their moves between replicas."""

import hashlib
import json
import os
import queue
import signal
import socket
import struct
import threading

import pytest

from harness import CURL, NODE, PYTHON, SERVERS, TIMEOUT, Response, endpoint, needs, policy, rules, wait_until
from harness.remote import NETWORK, PORT, PROXY_NAME, wait_until_frozen

pytest_plugins = ["harness.remote"]

READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /repos/**")), binaries=[CURL])
GET = 'curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/repos/a'
ANY = policy(endpoint("api.test"), endpoint("api.test", 9000, protocol="tcp"))
CONNECT = "import socket, struct, sys; stream = socket.create_connection(('api.test', 9000))\n"


@pytest.fixture
def token(postern, keys):
    """Its `value`, its `file`, and the `config` that attaches it."""
    class Token:
        value = keys.new("ghp_")
        file = postern.write(keys.directory / "token", value + "\n", 0o600)
        config = {"providers": ["token"], "credentials": {"token": {"file": str(file), "hosts": ["api.test"]}}}
    return Token


def test_the_main_scene(cluster, net, token):
    origin = net.https("api.test")
    first, second = (cluster.serve(READS, **token.config) for _ in range(2))
    shell = cluster.shell("--name", "box")
    assert shell.sh("echo $TOKEN").startswith("ghp_PSTRN0")
    assert shell.sh(GET) == "ok"
    denial = shell.sh("curl -sS -X DELETE https://api.test/repos/a")
    assert "403" in shell.sh(f"{PYTHON} -c 'import urllib.request as r; r.urlopen(\"https://api.test/repos/a\")'")
    assert shell.sh(f"curl -sfk https://{origin.address}/repos/a || echo failed") == "failed\n"
    assert shell.sh(f"curl -sfk https://{second.address}/ || echo failed") == "failed\n"
    assert "4 denied" in shell.finish().stderr
    assert [request.headers["Authorization"] for request in origin.heads] == [f"Bearer {token.value}"]
    assert origin.connections == 1
    allowed = first.log.one(decision="allow")
    assert (allowed["sandbox"], allowed["labels"]["workload"], allowed["binary"]) == ("agent/box", "agent", CURL)
    assert first.log.one(method="DELETE")["id"] in denial
    assert not second.log


def test_a_killed_replicas_sandboxes_move_to_the_other(cluster, net, token):
    origin = net.https("api.test")
    first, second = (cluster.serve(READS, **token.config) for _ in range(2))
    shells = [cluster.shell("--name", name) for name in "ab"]
    assert [shell.sh(GET) for shell in shells] == ["ok", "ok"]
    token.file.write_text("another-length-and-no-prefix")
    first.kill()
    for shell in shells:
        shell.stderr.read_until("the proxy is back")
        assert shell.sh(GET) == "ok"
    assert second.names(cluster.owner) == ["agent/a", "agent/b"]
    wait_until(lambda: shells[0].sh(GET) == "ok" and "another-length" in origin.requests[-1].headers["Authorization"])
    assert [shell.finish().status for shell in shells] == [0, 0]


def test_a_draining_replica_finishes_its_downloads_while_the_other_takes_the_rest(cluster, net):
    go_on = threading.Event()

    def slowly():
        yield "begun\n"
        go_on.wait(TIMEOUT)
        yield "whole\n"
    net.https("api.test", lambda request: Response(slowly()) if request.path == "/slow" else "ok")
    first, second = (cluster.serve(ANY) for _ in range(2))
    shell = cluster.shell()
    shell.send("curl -sSN https://api.test/slow &\n")
    shell.stdout.read_until("begun\n")
    first.process.signal(signal.SIGTERM)
    wait_until(lambda: second.names(cluster.owner))
    assert shell.sh("curl -sS https://api.test/quick") == "ok"
    go_on.set()
    assert shell.read_line() == "whole" and shell.sh("wait $!; echo $?") == "0\n"
    assert first.process.finish().status == 0
    assert "frozen" not in shell.finish().stderr
    assert first.log.one(path="/slow") and second.log.one(path="/quick")


def test_a_silently_cut_channel_freezes_the_workload_until_it_is_back(cluster, net):
    origin = net.https("api.test")
    proxy = cluster.serve(ANY)
    shell = cluster.shell("--name", "box")
    cluster.machine.set_link("down")
    shell.stderr.read_until("it does not answer): the sandbox is frozen")
    wait_until_frozen(shell)
    shell.send("touch ran; curl -sS https://api.test; echo\n")
    assert not (cluster.machine.work / "ran").exists() and origin.saw_nothing
    cluster.machine.set_link("up")
    assert shell.read_line() == "ok"
    assert proxy.names(cluster.owner) == ["agent/box"]


def test_a_workload_is_ended_if_no_replica_comes_back(cluster):
    proxy = cluster.serve(ANY)
    shell = cluster.shell("--reconnect", "1s")
    proxy.kill()
    wait_until_frozen(shell)
    shell.send("echo ran\n")
    result = shell.finish()
    assert result.status == 125 and "ran" not in result.stdout
    assert f"{proxy.address}: Connection refused" in result.stderr


def test_a_replica_with_another_key_is_not_used(cluster):
    first, _ = cluster.serve(ANY), cluster.serve(ANY, key_file="other.key")
    shell = cluster.shell("--reconnect", "0s")
    first.kill()
    shell.stderr.read_until("has a new key")
    assert shell.finish().status == 125


def test_every_address_of_a_name_is_tried(cluster, postern, dns):
    cluster.serve(ANY)
    dns.set(PROXY_NAME, *(f"127.0.9.{number}" for number in range(1, 8)), f"{NETWORK}.1")
    tls = cluster.machine.directory / "tls"
    assert postern.cli("run", "--remote", f"{PROXY_NAME}:{PORT}", "--remote-cert", tls / "own.pem", "--remote-key",
                       tls / "own.key", "--remote-ca", tls / "ca.pem", "echo", "ran").ok() == "ran\n"


@pytest.mark.parametrize("victim", ["replica", "forwarder"])
def test_a_download_that_loses_its_channel_does_not_look_complete(cluster, net, victim):
    net.tcp("api.test", 9000, lambda stream: (stream.sendall(b"begun"), stream.recv(1)))
    first, _ = (cluster.serve(ANY) for _ in range(2))
    running = cluster.start([PYTHON, "-uc", CONNECT + "print(stream.recv(5)); stream.recv(1)"])
    running.stdout.read_until("begun")
    os.kill(first.process.pid if victim == "replica" else running.named("postern-forward"), signal.SIGKILL)
    assert "ConnectionResetError" in running.finish().stderr


def test_stalled_streams_delay_no_other_and_hold_back_their_writers(cluster, net):
    stalled, done = queue.Queue(), threading.Event()

    def send_until_stalled(stream):
        stream.settimeout(0.5)
        sent = 0
        with pytest.raises(TimeoutError):
            while sent < 1 << 28:
                sent += stream.send(bytes(1 << 20))
        stalled.put(sent)
        done.wait(TIMEOUT)
    origin = net.https("api.test", lambda request: bytes(8 << 20) + request.body)
    net.tcp("api.test", 9000, send_until_stalled, address=origin.address)
    cluster.serve(ANY)
    shell = cluster.shell()
    stall = cluster.machine.write("stall.py", CONNECT + """
stream.settimeout(0.5)
try:
    for megabytes in range(256):
        stream.sendall(bytes(1 << 20))
except TimeoutError:
    print("stalled", flush=True)
    import signal; signal.pause()
""")
    shell.send(f"{PYTHON} {stall} &\n" * 3)
    assert [shell.read_line() for _ in range(3)] == ["stalled"] * 3
    assert all(stalled.get(timeout=TIMEOUT) for _ in range(3))
    assert shell.sh("head -c 8M /dev/zero | curl -sS --data-binary @- https://api.test | wc -c") == f"{16 << 20}\n"
    done.set()


def test_many_streams_at_once_keep_their_own_bytes(cluster, net):
    def echo(stream):
        while data := stream.recv(1 << 18):
            stream.sendall(data)
    net.tcp("api.test", 9000, echo)
    cluster.serve(ANY)
    assert cluster.run([PYTHON, "-c", """
import asyncio, os
async def converse(size):
    reader, writer = await asyncio.open_connection("api.test", 9000)
    sent = b"\\0" + os.urandom(size)
    writer.write(sent)
    writer.write_eof()
    return await reader.read() == sent
async def main():
    print(sum(await asyncio.gather(*(converse(size) for size in [12 << 20] * 3 + [*range(0, 300000, 1500)]))))
asyncio.run(main())
"""]).ok() == "203\n"


def test_each_side_can_half_close(cluster, net):
    heard = queue.Queue()

    def end_first(stream):
        stream.sendall(b"all I have")
        stream.shutdown(socket.SHUT_WR)
        heard.put(stream.makefile("rb").read())
    net.tcp("api.test", 9000, end_first)
    cluster.serve(ANY)
    result = cluster.run([PYTHON, "-c", CONNECT + "print(stream.makefile().read()); stream.sendall(bytes(3 << 20))"])
    assert result.ok() == "all I have\n"
    assert heard.get(timeout=TIMEOUT) == bytes(3 << 20)


def test_a_servers_reset_reaches_the_workload(cluster, net):
    def reset(stream):
        stream.recv(1)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    net.tcp("api.test", 9000, reset)
    cluster.serve(ANY)
    assert "ConnectionResetError" in cluster.run([PYTHON, "-c", CONNECT + "stream.send(b'\\0'); stream.recv(1)"]).stderr


def test_a_workloads_resets_reach_the_server_and_do_not_cost_it_the_channel(cluster, net):
    errors = queue.Queue()

    def await_reset(stream):
        stream.sendall(stream.recv(1))
        with pytest.raises(ConnectionResetError) as error:
            stream.recv(1)
        errors.put(error)
    net.tcp("api.test", 9000, await_reset)
    cluster.serve(ANY)
    result = cluster.run([PYTHON, "-c", CONNECT + """
stream.send(b"\\0"); stream.recv(1)
address = socket.gethostbyname("api.test")
for _ in range(3000):
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stream.close()
    stream = socket.create_connection((address, 443))
"""])
    assert result.status == 0 and "lost" not in result.stderr
    assert errors.get(timeout=TIMEOUT)


def test_tls_skip_shows_the_real_certificate(cluster, net, ca):
    body = os.urandom(5 << 20)
    net.https("api.test", body)
    cluster.serve(policy(endpoint("api.test", tls="skip")))
    trust = cluster.machine.write("origin-ca.pem", ca.path.read_text())
    result = cluster.run(f"curl -sS --capath /nonexistent --cacert {trust} https://api.test | sha256sum")
    assert result.ok().startswith(hashlib.sha256(body).hexdigest())


@needs("nginx")
def test_http2_passes(cluster, net):
    server = net.nginx("api.test", http2=True)
    (server.root / "file").write_bytes(bytes(1 << 20))
    proxy = cluster.serve(ANY)
    result = cluster.run("curl -s --parallel -o 'got-#1' -w '%{http_version} %{size_download}\\n' "
                         "'https://api.test/file?[1-20]'")
    assert result.ok() == f"2 {1 << 20}\n" * 20
    assert len(proxy.log.where(decision="allow", path="/file")) == 20


def test_websocket_messages_are_judged(cluster, net, node_modules):
    net.node("ws.test", SERVERS / "websocket.cjs")
    cluster.serve(policy(endpoint("ws.test", protocol="websocket", access="read-only")))
    result = cluster.run([NODE, "-e", """
        const socket = new (require('ws'))('wss://ws.test/greet');
        socket.on('message', (data) => { console.log(String(data)); socket.send('not allowed'); });
        socket.on('close', (code) => console.log(code));
    """], "--read", node_modules, "--env", f"NODE_PATH={node_modules}")
    assert result.ok() == "hello\n1008\n"


def test_a_last_refused_query_and_the_sentinels_events_reach_the_proxy(cluster, postern):
    proxy = cluster.serve(ANY)
    shell = cluster.shell("--name", "box")
    shell.sh("unshare --user true")
    wait_until(lambda: "unshare" in proxy.ask(postern, "events", "agent/box").ok())
    shell.send("getent hosts 'bad!name.test' || "
               f"{PYTHON} -c 'import socket; socket.socket(type=2).sendto(bytes([0, 1, 1, 0, 0, 1] + [0] * 6) "
               "+ b\"\\3a!b\\0\\0\\1\\0\\1\", (\"127.0.0.53\", 53))'\n")
    shell.finish()
    assert proxy.log.where(layer="dns", decision="deny")


def test_the_proxy_picks_the_files_that_the_sandbox_sees(cluster):
    machine = cluster.machine
    shown, unshown = (machine.write(machine.directory / name / "file", name) for name in ("shown", "unshown"))
    files = {"include_workdir": False, "read_only": ["/usr", "/lib", "/bin", "/etc", str(shown.parent)]}
    cluster.serve({**ANY, "filesystem_policy": files})
    result = cluster.run(f"cat {shown} {unshown} {machine.directory}/tls/own.key; touch {machine.work}/new")
    assert result.stdout == "shown" and not (machine.work / "new").exists()
    result = cluster.run("true", "--read", unshown)
    assert result.status == 125 and "filesystem_policy" in result.stderr


def test_a_sandbox_does_not_start_if_it_would_see_its_key(cluster):
    cluster.serve(ANY)
    result = cluster.run("cat ../tls/own.key", "--read", "../tls")
    assert result.status == 125 and "own.key, which the sandbox would see" in result.stderr


def test_a_reload_applies_the_new_policy_with_the_machines_own_links(cluster, net, postern):
    origin = net.https("api.test")
    link = cluster.machine.directory / "fetch"
    proxy = cluster.serve(policy(endpoint("api.test"), binaries=[PYTHON]))
    shell = cluster.shell("--name", "box")
    assert shell.sh(f"{PYTHON} -c 'import urllib.request as r; r.urlopen(\"https://api.test\")'") == ""
    assert shell.sh("curl -sf https://api.test") == "" and len(origin.requests) == 1
    link.symlink_to(CURL)
    cluster.workload("agent", policy(endpoint("api.test"), binaries=[link]))
    proxy.reload()
    wait_until(lambda: shell.sh("curl -sf https://api.test") == "ok")
    result = proxy.ask(postern, "policy", "set", "agent/box", postern.write("other.yaml", ANY))
    assert result.status != 0 and "policy of its workload" in result.stderr


def test_a_link_is_not_followed_again_once_the_workload_could_have_made_it(cluster, net):
    origin = net.https("api.test")
    tool = cluster.machine.work / "tool"
    first, second = (cluster.serve(policy(endpoint("api.test"), binaries=[tool])) for _ in range(2))
    shell = cluster.shell()
    shell.sh(f"ln -s {CURL} tool")
    first.reload()
    first.kill()
    shell.stderr.read_until("the proxy is back")
    assert shell.sh("./tool -sf https://api.test") == "" and origin.saw_nothing


def test_a_freeze_outlasts_a_move_and_a_stop_ends_the_workload(cluster, net, postern):
    net.https("api.test")
    first, second = (cluster.serve(ANY) for _ in range(2))
    shell = cluster.shell("--name", "box")
    first.ask(postern, "freeze", "agent/box").ok()
    first.kill()
    shell.stderr.read_until("the proxy is back")
    wait_until_frozen(shell)
    assert json.loads(second.ask(postern, "ps", "--json").ok())["state"] == "frozen"
    second.ask(postern, "resume", "agent/box").ok()
    assert shell.sh("curl -s https://api.test") == "ok"
    second.ask(postern, "stop", "agent/box").ok()
    assert shell.finish().status == 128 + signal.SIGTERM


def test_a_credentials_file_is_rotated_in_place_and_a_reload_withdraws_it(cluster, net, token, keys):
    origin = net.https("api.test")
    proxy = cluster.serve(READS, **token.config)
    shell = cluster.shell()
    token.file.write_text(second := keys.new("ghp_"))
    wait_until(lambda: shell.sh(GET) == "ok" and origin.requests[-1].headers["Authorization"] == f"Bearer {second}")
    assert not list(cluster.owner.state.rglob("*store*"))
    proxy.reload(remote={"workloads": cluster.workload("agent", READS)})
    seen = len(origin.heads)
    wait_until(lambda: json.loads(proxy.ask(cluster.owner, "ps", "--json").ok())["policy"]["revision"] == 2)
    assert shell.sh(GET) != "ok" and len(origin.heads) == seen
    assert "credential_withdrawn" in json.dumps(shell.finish() and proxy.log)


@pytest.mark.parametrize("source", ["file", "store"])
def test_a_profile_brings_its_variable_and_its_rules(cluster, net, token, keys, source):
    origin = net.https("api.github.com")
    if source == "store":
        keys.store("bot", "--profile", "github", value=token.value)
    credentials = {"bot": {"file": str(token.file), "profile": "github"}} if source == "file" else {}
    cluster.serve(policy(endpoint("api.github.com")), ["bot"], credentials=credentials)
    assert cluster.run('curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/user').ok() == "ok"
    assert origin.requests[0].headers["Authorization"] == f"Bearer {token.value}"


def test_a_workloads_presets_bring_their_rules_and_variables(cluster, net):
    origin = net.https("registry.npmjs.org")
    cluster.prepare({"agent": {"presets": ["npm", "claude-code"]}}).start()
    result = cluster.run(f"""echo $npm_config_registry $CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC
        {NODE} -e 'fetch("https://registry.npmjs.org/left-pad").then((reply) => console.log(reply.status))'""",
                         "--env", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=mine")
    registry, *rest = result.ok().split()
    assert registry.startswith("https://registry.npmjs.org") and rest == ["mine", "200"]
    assert origin.lines == ["GET /left-pad"]


@pytest.mark.slow
def test_neither_a_move_nor_a_cut_channel_looks_like_a_silenced_sentinel(cluster, net):
    begun, go_on = threading.Event(), threading.Event()
    net.https("api.test", lambda request: (begun.set(), go_on.wait(TIMEOUT), "ok")[-1])
    first, second = (cluster.serve(ANY) for _ in range(2))
    shell = cluster.shell()
    shell.send("curl -s https://api.test &\n")
    assert begun.wait(TIMEOUT)
    first.process.signal(signal.SIGTERM)
    wait_until(lambda: second.names(cluster.owner))
    shell.sh("/bin/true")
    cluster.machine.set_link("down")
    for proxy in (first, second):
        proxy.process.stderr.read_until("it does not answer")
        assert not proxy.log.where(layer="sentinel")
    go_on.set()
