"""Who may use a remote proxy, and what a client that does not play along can get from it."""

import contextlib
import json
import re
import signal
import socket
import ssl
import struct

import pytest
from cryptography import x509

from harness import REPOSITORY, TIMEOUT, endpoint, needs, policy, wait_until
from harness.remote import NETWORK, PORT, PROXY_NAME, wait_until_frozen
from lab.ca import Authority

pytest_plugins = ["harness.remote"]

ANY = policy(endpoint("api.test"))
SECOND = 1 / 86400
DATA, HEADERS, RESET, SETTINGS, PING = 0, 1, 3, 4, 6
CONTROL, INITIAL_WINDOW = 1, 4


def record(body):
    return struct.pack("!I", len(body)) + body


class Client:
    """Speaks the channel's protocol by hand, with a valid certificate."""

    def __init__(self, cluster, name="agent", replica=1, window=65535):
        context = ssl.create_default_context(cafile=cluster.proxy_ca.path)
        certificate = cluster.workload_ca.issue(name)
        context.load_cert_chain(certificate.path, certificate.key)
        context.set_alpn_protocols(["postern/1"])
        self.socket = context.wrap_socket(socket.create_connection((f"{NETWORK}.{replica}", PORT), TIMEOUT),
                                          server_hostname=PROXY_NAME)
        self._reader, self._last_stream, self._answers = self.socket.makefile("rb"), -1, b""
        self.resets = set()
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS, 0, struct.pack("!HI", INITIAL_WINDOW, window))
        self.open_stream()

    def send(self, kind, stream, payload=b"", flags=0):
        self.socket.sendall(struct.pack("!I", len(payload))[1:] + struct.pack("!BBI", kind, flags, stream) + payload)

    def open_stream(self):
        self._last_stream += 2
        self.send(HEADERS, self._last_stream, b"\x02\x07CONNECT\x01\x09postern:1", flags=4)
        return self._last_stream

    def _read_frame(self):
        header = self._reader.read(9)
        if not header:
            raise ConnectionResetError
        kind, flags, stream = struct.unpack("!BBI", header[3:])
        payload = self._reader.read(int.from_bytes(header[:3], "big"))
        if kind == RESET:
            self.resets.add(stream)
        self._answers += payload if (kind, stream) == (DATA, CONTROL) else b""
        return kind, flags

    def ask(self, **message):
        self.send(DATA, CONTROL, record(json.dumps(message).encode()))
        while len(self._answers) < (end := 4 + int.from_bytes(self._answers[:4], "big")):
            self._read_frame()
        answer, self._answers = json.loads(self._answers[4:end]), self._answers[end:]
        return answer

    def open(self, name="box", seed="seed", **more):
        return self.ask(type="open", name=name, command="sh", seed=seed, revision=1, **more)

    def catch_up(self):
        """Returns once the answers to all frames so far have been read. A ping's can overtake those beside it."""
        for _ in range(2):
            self.send(PING, 0, bytes(8))
            while self._read_frame() != (PING, 1):
                pass

    def wait_for_end(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while True:
                self._read_frame()


def refusal(cluster, **options):
    result = cluster.run("echo ran", **options)
    assert (result.status, result.stdout) == (125, "")
    return result.stderr


@pytest.mark.parametrize("fault, cause", [
    ("expired", "certificate has expired"), ("foreign", "unable to get local issuer"),
    ("unknown", "`stranger`, names no workload"), ("ambiguous", "names two workloads")])
def test_a_wrong_client_certificate_is_refused(cluster, fault, cause):
    proxy = cluster.prepare({**cluster.workload("agent", ANY), **cluster.workload("other", ANY)}).start()
    names = {"unknown": ["stranger"], "ambiguous": ["agent", "other"]}.get(fault, ["agent"])
    issuer = cluster.proxy_ca if fault == "foreign" else cluster.workload_ca
    cluster.give_machine(issuer.issue(*names, days=-1 if fault == "expired" else 1))
    assert ("it refuses our certificate" if fault in ("expired", "foreign") else cause) in refusal(cluster)
    assert f"refused a remote client at {NETWORK}.100:" in proxy.process.stderr.read_until(cause)


def test_a_client_without_a_certificate_is_refused(cluster):
    proxy = cluster.serve(ANY)
    context = ssl.create_default_context(cafile=cluster.proxy_ca.path)
    context.set_alpn_protocols(["postern/1"])
    with context.wrap_socket(socket.create_connection((f"{NETWORK}.1", PORT)), server_hostname=PROXY_NAME) as stream:
        with pytest.raises(ssl.SSLError, match="certificate required"):
            stream.recv(1)
    proxy.process.stderr.read_until("did not return a certificate")


@pytest.mark.parametrize("fault, cause", [
    ("expired", "certificate has expired"), ("foreign", "unable to get local issuer"), ("misnamed", "mismatch")])
def test_a_wrong_proxy_certificate_is_refused(cluster, fault, cause):
    issuer = cluster.workload_ca if fault == "foreign" else cluster.proxy_ca
    cluster.give_proxies(issuer.issue("other.test" if fault == "misnamed" else PROXY_NAME,
                                      days=-1 if fault == "expired" else 1))
    proxy = cluster.serve(ANY)
    assert re.search(f"{proxy.address}: its certificate is not valid: .*{cause}", refusal(cluster))


@pytest.mark.parametrize("whose", ["client", "proxy"])
def test_a_certificate_that_expires_ends_the_channel_until_it_is_renewed(cluster, whose):
    def issue(**lifetime):
        if whose == "client":
            cluster.give_machine(cluster.workload_ca.issue("agent", **lifetime))
        else:
            cluster.give_proxies(cluster.proxy_ca.issue(PROXY_NAME, **lifetime))
            proxy.reload()
    proxy = cluster.serve(ANY)
    issue(days=4 * SECOND)
    shell = cluster.shell()
    (proxy.process if whose == "client" else shell).stderr.read_until("its certificate has expired")
    wait_until_frozen(shell)
    issue()
    assert shell.sh("echo ran") == "ran\n"


def test_a_reload_cuts_off_a_withdrawn_workload_and_no_other(cluster, net):
    origin = net.https("api.test")
    other = cluster.workload("other", ANY, identity="other.example")
    proxy = cluster.prepare({**cluster.workload("agent", ANY), **other}).start()
    withdrawn = cluster.shell("--reconnect", "0s")
    cluster.give_machine(cluster.workload_ca.issue("other.example"))
    kept = cluster.shell("--name", "box")
    assert "cut off agent at" in proxy.reload(remote={"workloads": other})
    assert proxy.names(cluster.owner) == ["other/box"]
    withdrawn.stderr.read_until("the sandbox is stopped")
    assert withdrawn.finish().status == 125
    assert kept.sh("curl -sS https://api.test") == "ok" and len(origin.requests) == 1
    assert kept.finish().stderr == ""


def test_the_client_ca_rotates_without_a_restart(cluster, postern):
    proxy = cluster.serve(ANY)
    shell = cluster.shell()
    successor = Authority(postern.directory / "successor", "Next CA")
    postern.write("clients.pem", successor.path.read_text() + cluster.workload_ca.path.read_text())
    assert "cut off" not in proxy.reload()
    postern.write("clients.pem", successor.path.read_text())
    assert "its certificate is not valid" in proxy.reload()
    wait_until_frozen(shell)
    cluster.give_machine(successor.issue("agent"))
    assert shell.sh("echo ran") == "ran\n"


def test_a_key_that_does_not_fit_leaves_the_old_configuration(cluster, postern):
    proxy = cluster.serve(ANY)
    postern.write("proxy.key", cluster.proxy_ca.issue(PROXY_NAME).key.read_text(), 0o600)
    assert "the old configuration stays" in proxy.reload(until="is not the key of")
    cluster.run("true").ok()


def test_pem_files_may_have_a_byte_order_mark_and_windows_line_ends(cluster):
    for path in [*cluster.machine.directory.glob("tls/*"), *cluster.owner.work.iterdir()]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    cluster.serve(ANY)
    cluster.run("true").ok()


def test_a_seed_gives_the_same_identity_on_each_replica_but_never_another_workloads(cluster, postern, keys):
    credentials = {"token": {"file": str(postern.write(keys.directory / "token", keys.new())), "hosts": ["api.test"]}}
    workloads = {**cluster.workload("agent", ANY, providers=["token"]),
                 **cluster.workload("other", ANY, providers=["token"])}
    for _ in range(2):
        cluster.prepare(workloads, credentials=credentials).start()
    clients = [Client(cluster), Client(cluster, replica=2), Client(cluster, "other")]
    first, second, other = (client.open() for client in clients)
    keys_of = [(grant["id"], grant["environment"]["TOKEN"],
                x509.load_pem_x509_certificate(grant["ca"].encode()).public_key().public_numbers())
               for grant in (first, second, other)]
    assert keys_of[0] == keys_of[1]
    assert all(ours != theirs for ours, theirs in zip(keys_of[0], keys_of[2]))
    assert not keys.found_in(json.dumps(first)) and "PRIVATE" not in json.dumps(first)
    assert cluster.replicas[0].names(postern) == ["agent/box", "other/box"]


def test_an_order_cannot_choose_its_policy_credentials_review_or_labels(cluster, postern, keys):
    credentials = {"token": {"file": str(postern.write(keys.directory / "token", keys.new())), "hosts": ["api.test"],
                             "users": [str(postern.user.uid)]}}
    proxy = cluster.prepare(cluster.workload("agent", ANY, labels={"team": "a"}), credentials=credentials).start()
    client = Client(cluster)
    assert client.ask(type="hello").keys() == {"type", "policy", "furnishings", "sentinel"}
    wider = json.dumps(policy(endpoint("a.test"), endpoint("b.test"))).encode().hex()
    grant = client.open(policy={"sources": [[0, "", wider]]}, granted={"token": None}, review={"proposals": 3},
                        labels={"workload": "other", "uid": "0", "team": "b", "own": "kept"})
    assert (grant["type"], grant["environment"]) == ("ready", {})
    listed = json.loads(proxy.ask(postern, "ps", "--json").ok())
    assert listed["policy"]["rules"] == 1
    assert listed["labels"] == {"workload": "agent", "uid": str(postern.user.uid), "team": "a", "own": "kept"}


@pytest.mark.parametrize("command", ["list", "stop", "resume", "set_policy", "events", "review", "decide", "why"])
def test_a_client_cannot_see_or_steer(cluster, command):
    proxy = cluster.serve(ANY)
    neighbour, client = Client(cluster), Client(cluster)
    assert "out of turn" in client.ask(type=command, id=neighbour.open()["id"])["cause"]
    client.wait_for_end()
    assert json.loads(proxy.ask(cluster.owner, "ps", "--json").ok())["state"] == "running"


def test_coming_back_does_not_undo_a_freeze(cluster, postern):
    proxy = cluster.serve(ANY)
    former, latter = Client(cluster), Client(cluster)
    former.open(frozen=2)
    assert latter.open(frozen=0)["type"] == "ready"
    former.wait_for_end()
    assert json.loads(proxy.ask(postern, "ps", "--json").ok())["state"] == "frozen"


def test_a_workloads_sandboxes_and_channels_are_limited(cluster):
    cluster.prepare(cluster.workload("agent", ANY, sandboxes=1)).start()
    first = Client(cluster)
    assert first.open()["type"] == "ready"
    assert "limit of 1 sandboxes" in refusal(cluster)
    idle = [Client(cluster) for _ in range(18)]
    assert "error" in [client.ask(type="hello")["type"] for client in idle]


def test_a_workloads_labels_cannot_make_the_list_of_sandboxes_unreadable(cluster, postern):
    labels = {str(number): "," * 255 for number in range(16)}
    proxy = cluster.prepare(cluster.workload("agent", ANY, labels=labels)).start()
    own = {f"own-{number}": "," * 255 for number in range(14)}
    clients = []
    for number in range(70):
        clients.append(Client(cluster))
        assert clients[-1].open(f"box-{number}", str(number), labels=own)["type"] == "ready"
        for client in clients:
            client.send(PING, 0, bytes(8))
    assert len(proxy.names(postern)) == 70
    escaped = {name: "\x01" * 255 for name in "abc"}
    assert "labels take more than 4096 bytes" in Client(cluster).open(labels=escaped)["cause"]


def test_streams_are_refused_before_a_sandbox_is_open_and_past_the_limit(cluster):
    cluster.serve(ANY, limits={"connections": 10})
    client = Client(cluster)
    early = client.open_stream()
    client.catch_up()
    assert client.resets == {early}
    client.open()
    streams = [client.open_stream() for _ in range(300)]
    client.catch_up()
    assert client.resets == {early, *streams[10 + 256 - 1:]}


def test_what_a_client_leaves_unread_is_limited(cluster):
    cluster.serve(ANY, limits={"buffered_bytes": "1M"})
    client = Client(cluster)
    client.open(frozen=1)
    streams = [client.open_stream() for _ in range(100)]
    for stream in streams:
        client.send(DATA, stream, bytes(16384))
    client.catch_up()
    assert client.resets == set(streams[64:])


@pytest.mark.parametrize("message", [struct.pack("!I", 1 << 30), record(b"not JSON"), record(b"[]")],
                         ids=["huge", "text", "list"])
def test_a_malformed_control_message_ends_only_that_channel(cluster, message):
    cluster.serve(ANY)
    client = Client(cluster)
    client.send(DATA, CONTROL, message)
    client.wait_for_end()
    cluster.run("true").ok()


def test_a_malformed_packet_is_logged(cluster):
    proxy = cluster.serve(ANY)
    client = Client(cluster)
    client.open()
    stream = client.open_stream()
    for piece in record(b"\x01 is no connection"):
        client.send(DATA, stream, bytes([piece]))
    wait_until(lambda: proxy.log.where(code="handoff_failed"))
    client.catch_up()
    assert client.resets == {stream}


def test_unfinished_handshakes_neither_pile_up_nor_keep_a_workload_out(cluster):
    proxy = cluster.serve(ANY)
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection((f"{NETWORK}.1", PORT), TIMEOUT)) for _ in range(600)]
        with pytest.raises(ConnectionResetError):
            idle[600 - 512 - 1].recv(1)
        cluster.run("true").ok()
        proxy.process.signal(signal.SIGTERM)
        assert proxy.process.finish().status == 0


@pytest.mark.parametrize("options, cause", [
    (["--allow", "api.test"], "--allow does not go with --remote"),
    (["--secret", "A@api.test"], "--secret does not go with --remote"),
    (["--remote", "proxy.test"], "--remote takes HOST:PORT or vsock:CID:PORT"),
    (["--remote", "vsock:host:1"], "--remote takes HOST:PORT or vsock:CID:PORT"),
    ([], "--remote needs --remote-cert"),
    (["--remote-cert=c", "--remote-key=k", "--remote-ca=a"], "cannot open c"),
    (["--remote-cert=c", "--remote-key=k", "--remote-ca=a", "--remote=vsock:2:1"], "--remote-name")])
def test_bad_options_are_explained(postern, options, cause):
    result = postern.cli("run", "--remote", "127.0.0.1:1", *options, "true")
    assert result.status == 125 and cause in result.stderr


@pytest.mark.parametrize("change, cause", [
    ({"remote": {"listen": "vsock:any"}}, "`listen` must be PORT, IP:PORT or vsock:PORT"),
    ({"remote": {"key": ""}}, "key"),
    ({"remote": {"client_ca": "proxy.key"}}, "proxy.key holds no certificate"),
    ({"remote": {"workloads": {"a b": {"policy": "p"}}}}, "a workload's name has"),
    ({"remote": {"workloads": {"a": {"policy": "absent.yaml"}}}}, "the workload a: cannot open"),
    ({"remote": {"workloads": {"a": {"policy": "policy-agent.yaml", "providers": ["x"]}}}}, "nothing is stored"),
    ({"remote": {"workloads": {"a": {"policy": "policy-agent.yaml"}, "b": {"policy": "p", "identity": "a"}}}},
     "b has the same identity as a"),
    ({"credentials": {"x": {"file": "clients.pem"}}}, "x is bound to no host"),
    ({"credentials": {"x": {"hosts": ["api.test"]}}}, "x needs a `file`"),
    ({"credentials": {"x": {"file": "absent", "hosts": ["api.test"]}}}, "X is unavailable: cannot open"),
    ({"credentials": {"x": {"files": {"y": "z"}, "profile": "github"}}}, "has no field `y`")])
def test_a_bad_configuration_is_explained(cluster, postern, change, cause):
    proxy = cluster.prepare(cluster.workload("agent", ANY))
    proxy.configure(**change)
    result = postern.cli("serve", "--config", proxy.config_path, "--check")
    assert result.status == 1 and cause in result.stderr


@needs("openssl")
def test_the_manuals_recipe_works(postern, net, ca, keys, dns):
    origin = net.https("api.github.com")
    blocks = re.findall(r"```\w+\n(.*?)```", (REPOSITORY / "docs/remote.md").read_text(), re.DOTALL)
    recipe, configuration, command = blocks[:3]
    postern.outside(["sh", "-ec", recipe], cwd=postern.mkdir(keys.directory)).ok()
    postern.write(keys.directory / "github.token", token := keys.new("ghp_"))
    postern.write(keys.directory / "agent.yaml", policy(endpoint("api.github.com")))
    configuration += f"socket: s\nmetrics: off\nupstream_ca: {ca.path}\n"
    path = postern.write(keys.directory / "serve.yaml", configuration)
    postern.spawn([postern.binary, "serve", "--config", path]).stderr.read_until("ready on")
    dns.set("postern.internal", "127.0.0.1")
    command = command.replace("/etc/agent", str(keys.directory)).replace("postern run", f"{postern.binary} run")
    fetch = """sh -c 'curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/user'"""
    result = postern.outside(command.replace("claude", fetch), env={"POSTERN_HOME": str(postern.home / "own")})
    assert result.ok() == "ok"
    assert origin.requests[0].headers["Authorization"] == f"Bearer {token}"


def test_a_client_that_reads_no_answer_cannot_keep_the_proxy_from_stopping(cluster):
    proxy = cluster.serve(ANY, drain="0s")
    client = Client(cluster, window=1000)
    client.open()
    proxy.process.signal(signal.SIGTERM)
    with pytest.raises((ConnectionError, ssl.SSLError)):
        wait_until(client.catch_up)
    assert proxy.process.finish().status == 0
