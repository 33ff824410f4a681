"""What happens when descriptors or the disk run out, DNS misbehaves, or one of Postern's processes is killed."""

import contextlib
import itertools
import os
import signal
import struct
import threading
from pathlib import Path

import pytest

from harness import CURL, TIMEOUT, Wire, endpoint, head, policy, rules, wait_until
from harness.review import status
from harness.util import descriptors_of
from lab.dns import parse_question
from lab.seal import NAMESERVER

READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /open")), binaries=[CURL])
TRUNCATED, SERVER_FAILURE = 0x200, 2


def leave_descriptors(postern, pid, spare):
    """Lowers the process's limit until it can open only so many more. None lifts it again."""
    used = {int(path.name) for path in descriptors_of(pid)}
    free = (number for number in itertools.count() if number not in used)
    limit = 1024 if spare is None else next(itertools.islice(free, spare, None))
    postern.outside(["prlimit", "--pid", pid, f"--nofile={limit}:"]).ok()


def test_a_proxy_without_descriptors_fails_each_step_by_name_and_recovers(postern, net, dns, keys):
    server = net.https("*.api.test")
    shell = postern.shell(allow="*.api.test", secrets={"T@*.api.test": keys.new()})
    shell.sh("true")
    proxy, at_rest = shell.named("postern-proxy"), shell.count_sockets()
    answers = []
    for spare in range(5):
        dns.set(host := f"spare{spare}.api.test", server.address)
        fetch = f"curl -sS -H \"Authorization: Bearer $T\" https://{host}/"
        leave_descriptors(postern, proxy, spare)
        answers.append(shell.sh(fetch))
        leave_descriptors(postern, proxy, None)
        assert shell.sh(fetch) == "ok"
        server.hang_up()
        wait_until(lambda: shell.count_sockets() <= at_rest)
    log = shell.finish().log
    assert "no descriptors left" in log.one(decision="deny")["reason"]
    assert "Too many open files" in answers[1] and answers[-1] == "ok"
    assert len(log.where(status=200)) == len(server.requests)


def test_a_gateway_is_not_given_a_name_that_the_proxy_could_not_look_up(postern, net, dns):
    gateway = net.http(None, port=3128)
    dns.set("first.api.test", net.address())
    dns.set("inner.api.test", net.address("private"))
    shell = postern.shell(allow="*.api.test:80", env={"http_proxy": f"http://{gateway.address}:3128"})
    assert shell.sh("curl -s http://first.api.test/") == "ok"
    leave_descriptors(postern, shell.named("postern-proxy"), 1)
    assert "no descriptors left" in shell.sh("curl -s http://inner.api.test/")
    leave_descriptors(postern, shell.named("postern-proxy"), None)
    assert shell.sh(status("http://inner.api.test/")) == "403" and len(gateway.requests) == 1


def test_a_supervisor_without_descriptors_gives_no_program_anothers_rights(postern, net):
    server = net.http("api.test")
    only_curl = policy(endpoint("api.test", 80), binaries=[{"path": CURL, "inherit": False}])
    postern.write("copy", Path(CURL).read_bytes(), 0o755)
    shell = postern.shell(policy=only_curl)
    assert shell.sh("curl -s http://api.test/curl") == "ok"
    supervisor, at_rest = shell.named("postern-super"), shell.count_sockets()
    # Idle DNS connections take the unused numbers, so that no open descriptor is above the limit.
    shell.sh("""bash -c 'to=$(awk "/^nameserver/ { print \\$2; exit }" /etc/resolv.conf)
                for _ in {1..24}; do exec {fd}<>/dev/tcp/$to/53; done; sleep 600' &""")
    wait_until(lambda: shell.count_sockets() >= at_rest + 24)
    for spare in range(4):
        leave_descriptors(postern, supervisor, spare)
        shell.sh("curl -s http://api.test/curl; ./copy -s http://api.test/copy")
        leave_descriptors(postern, supervisor, None)
        assert shell.sh("curl -s http://api.test/curl") == "ok"
    assert set(server.lines) == {"GET /curl"}
    assert len(shell.finish().log.where(decision="allow", path="/curl")) == len(server.lines)


@pytest.mark.parametrize("rotated_by_another", [False, True])
def test_no_record_is_lost_when_the_log_must_rotate_and_there_is_no_descriptor(postern, net, rotated_by_another):
    server = net.https("api.test")
    wire = Wire(postern, "api.test", allow="api.test", log=False, env={"POSTERN_LOG_ROTATE_SIZE": "1K"})
    directory = postern.state / "log"

    def get():
        wire.send(head())
        return wire.read_reply()

    def count_allowed():
        return sum(path.read_text().count('"status":200') for path in directory.glob("decisions.jsonl*"))

    assert get().status == 200
    wait_until(count_allowed)
    leave_descriptors(postern, proxy := wire.sandbox.named("postern-proxy"), 0)
    if rotated_by_another:
        (directory / "decisions.jsonl").rename(directory / "decisions.jsonl.000001")
        wait_until(lambda: "waiting for memory or a descriptor" in get().body)
    else:
        for _ in range(5):
            assert get().status == 200
            wait_until(lambda: count_allowed() == len(server.requests))
    leave_descriptors(postern, proxy, None)
    wait_until(lambda: get().status == 200)
    assert "denied from now on" not in wire.finish().stderr
    assert count_allowed() == len(server.requests) and postern.cli("log", "verify").ok().startswith("ok")


def fill(directory):
    with pytest.raises(OSError, match="No space left"):
        (directory / "filler").write_bytes(bytes(4 << 20))
    return directory / "filler"


def test_a_full_disk_leaves_the_store_as_it_was(postern, net, keys, disk):
    server = net.https("api.test")
    disk(postern.state, 256)
    keys.store("T", "--host", "api.test", value=(old := keys.new()))
    fill(postern.state)
    result = postern.cli("secret", "add", "T", input=keys.new())
    assert result.status and "No space left on device" in result.stderr
    postern.run('curl -H "Authorization: $T" https://api.test/', allow="api.test", options=["--provider", "T"]).ok()
    assert server.requests[0].headers["Authorization"] == old


def test_a_denial_stands_when_its_suggestion_cannot_be_kept(postern, net, disk):
    server = net.https("api.test")
    fill(disk(postern.state, 64))
    result = postern.run(status("https://api.test/a"), policy=READS)
    assert result.ok() == "403" and server.saw_nothing
    assert "are not being kept" in result.stderr and "disk is full" in result.stderr


@pytest.mark.parametrize("scope", ["sandbox", "policy"])
def test_an_approval_that_the_history_has_no_room_for_is_taken_back(postern, net, review, disk, scope):
    server = net.https("api.test")
    disk(postern.state, 512)
    file = postern.write(postern.directory / "policy.yaml", READS)
    before = file.read_bytes()
    shell = postern.shell(policy=file)
    assert shell.sh(status("https://api.test/a")) == "403"
    database = postern.state / "review.db"
    wait_until(lambda: database.exists() and b"api.test" in database.read_bytes())
    item = review.only()
    filler = fill(postern.state)
    result = review.cli("approve", item["id"], "--scope", scope)
    assert result.status and "nothing is approved" in result.stderr and "disk is full" in result.stderr
    assert shell.sh(status("https://api.test/a")) == "403" and server.saw_nothing and file.read_bytes() == before
    filler.unlink()
    review("approve", item["id"], "--scope", scope)
    assert shell.sh(status("https://api.test/a")) == "200"


def test_a_policy_on_a_full_disk_is_not_left_half_written(postern, review, disk):
    file = postern.write(disk(postern.directory / "small", 8) / "policy.yaml", READS)
    file.write_text(before := file.read_text().ljust(4095, "#") + "\n")
    postern.run(status("https://api.test/a"), policy=file)
    fill(file.parent)
    result = review.cli("approve", review.only()["id"])
    assert result.status and "No space left on device" in result.stderr and file.read_text() == before


def with_flags(flags, keep=0):
    """A fault for Dns: sets these flags, and keeps only so many of an answer's IPv4 records."""
    def change(answer):
        _, kind, end = parse_question(answer)
        kept = keep * (kind == 1)
        return answer[:2] + struct.pack("!5H", 0x8580 | flags, 1, kept, 0, 0) + answer[12:end + 16 * kept]
    return change


def serve_dns_over_tcp(net, change=bytes):
    def serve(stream):
        with stream.makefile("rb") as reader:
            while length := int.from_bytes(reader.read(2), "big"):
                answer = net.dns.answer(reader.read(length))
                stream.sendall(sent := change(len(answer).to_bytes(2, "big") + answer))
                if len(sent) < len(answer):
                    return
    return net.tcp(None, 53, serve, address=NAMESERVER)


def test_a_name_whose_server_is_silent_is_a_502_and_delays_no_other(postern, net, dns, clock):
    silent, _ = net.https("silent.test"), net.https("api.test")
    dns.faults["silent.test"] = lambda answer: b""
    shell = postern.shell(allow=["silent.test", "api.test"], env=clock.env)
    shell.sh("curl -s https://silent.test/ >answer &")
    wait_until(lambda: "silent.test" in dns.names)
    assert shell.sh("curl -s https://api.test/") == "ok"
    clock.run_until(lambda: shell.log.where(status=502), step=1)
    assert "cannot resolve silent.test: Timeout" in shell.sh("wait; cat answer") and silent.saw_nothing
    dns.faults.clear()
    assert shell.sh("curl -s https://silent.test/") == "ok"


def test_a_truncated_answer_is_asked_for_again_over_tcp(postern, net, dns):
    net.https("api.test")
    dns.faults["api.test"] = with_flags(TRUNCATED)
    over_tcp = serve_dns_over_tcp(net)
    assert postern.run("curl -s https://api.test/", allow="api.test").ok() == "ok" and over_tcp.connections


def test_a_forbidden_address_that_truncation_cut_off_still_denies(postern, net, dns):
    server = net.https("a.api.test")
    dns.set("a.api.test", server.address, net.address("private"))
    dns.faults["a.api.test"] = with_flags(TRUNCATED, keep=1)
    serve_dns_over_tcp(net)
    assert postern.run(status("https://a.api.test/"), allow="*.api.test").ok() == "403" and server.saw_nothing


@pytest.mark.parametrize("fault, over_tcp", [
    (with_flags(TRUNCATED, keep=1), None), (with_flags(TRUNCATED, keep=1), lambda answer: answer[:-3]),
    (with_flags(SERVER_FAILURE), None), (lambda answer: answer[:-3], None), (lambda answer: b"\0\0" + answer[2:], None),
], ids=["tcp-refused", "tcp-cut-short", "server-failure", "cut-short", "wrong-id"])
def test_a_broken_answer_is_a_502_and_nothing_is_dialled(postern, net, dns, clock, fault, over_tcp):
    server = net.https("api.test")
    dns.faults["api.test"] = fault
    if over_tcp:
        serve_dns_over_tcp(net, over_tcp)
    client = postern.start("curl -s https://api.test/", allow="api.test", env=clock.env)
    wait_until(lambda: dns.queries)
    clock.run_until(lambda: client.log.where(status=502), step=1)
    assert "cannot resolve api.test" in client.finish().ok() and server.saw_nothing


@pytest.mark.parametrize("client", ["--http1.0 http", "--http1.1 https", "--http2 https"])
@pytest.mark.parametrize("victim", ["postern-proxy", "postern-super", "sandbox-init", None])
def test_a_reply_that_a_killed_process_cuts_short_does_not_pass_for_whole(postern, net, victim, client):
    closed = threading.Event()

    def begin(request):
        request.socket.sendall(b"HTTP/1.1 200 OK\r\n\r\nbegun\n")
        request.socket.settimeout(TIMEOUT)
        with contextlib.suppress(ConnectionError):
            request.reader.read()
        closed.set()
    (net.https if client.endswith("https") else net.http)("api.test", begin)
    running = postern.start(f"curl -sN {client}://api.test/ && echo whole", allow=["api.test", "api.test:80"])
    assert running.read_line() == "begun"
    os.kill(running.named(victim) if victim else running.pid, signal.SIGKILL)
    result = running.finish()
    assert result.status and "whole" not in result.stdout and closed.wait(TIMEOUT)
    assert victim == "postern-proxy" or result.log.one(decision="allow", path="/")["error"]


def test_a_shared_proxy_that_loses_its_porter_stops_and_says_why(postern, net, serve):
    server = net.https("api.test")
    proxy = serve()
    shell = proxy.shell(postern, "one", "--allow", "api.test", "--reconnect", "1s")
    os.kill(proxy.process.named("postern-porter"), signal.SIGKILL)
    result = proxy.process.finish()
    assert result.status and "the process that reads the configuration is lost" in result.stderr
    shell.send("curl -s https://api.test/; read never\n")
    shell.stdout.wait_for_end()
    assert shell.finish().status == 125 and server.saw_nothing
