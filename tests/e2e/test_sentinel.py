"""The sentinel: its events, findings, heartbeat and quarantine."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PYTHON, as_each_user, as_root, wait_until
from harness.programs import compile_c

HOSTILE = "./attempt init_module delete_module"
STATUS = "curl -s -o /dev/null -w '%{http_code}' "


@pytest.fixture(autouse=True)
def attempt(postern):
    compile_c("attempt", postern.work / "attempt")


@pytest.fixture
def filtered(postern):
    return compile_c("filtered", postern.work / "filtered")


def start(postern, *options, **more):
    shell = postern.shell(options=["--name", "box", *options], **more)
    shell.sh("true")
    return shell


def seen(postern):
    return json.loads(postern.cli("events", "box", "--json").ok())


def events(postern, **fields):
    return [event for event in seen(postern)["events"] if fields.items() <= event.items()]


def await_event(postern, **fields):
    return wait_until(lambda: events(postern, **fields))[0]


def state(postern):
    return postern.cli("ps", "box").ok().splitlines()[1].split()[4]


def python(source):
    return f"{PYTHON} -c 'from socket import *; {source}'"


def test_a_start_and_a_refused_call_name_their_program(postern):
    shell = start(postern)
    assert shell.sh("./attempt io_uring_setup ptrace") == "EPERM\nEPERM\n"
    refusal = await_event(postern, kind="syscall")
    assert (refusal["what"], refusal["program"]) == ("ptrace", str(postern.work / "attempt"))
    assert [event["pid"] for event in events(postern, kind="start", program=refusal["program"])] == [refusal["pid"]]
    table = postern.cli("events", "box").ok()
    assert table.splitlines()[-3].split()[1:] == ["syscall", "3", str(refusal["pid"]), refusal["program"], "ptrace"]
    assert table.endswith("Score: 3. Findings: 0.\n")
    result = shell.finish()
    assert (result.stderr, result.log) == ("", [])


@pytest.mark.parametrize("family, kind", [("AF_INET", "public"), ("AF_INET6", "ipv6")])
def test_a_datagram_is_an_event_unless_it_stays_inside(postern, net, family, kind):
    shell = start(postern)
    address = net.address(kind)
    for host in ("localhost", address, "far.test"):
        shell.sh(python(f'socket({family}, SOCK_DGRAM).sendto(b"x", ("{host}", 443))'))
    await_event(postern, kind="udp", what="far.test port 443")
    assert [event["what"] for event in events(postern, kind="udp")] == [f"{address} port 443", "far.test port 443"]


@pytest.mark.parametrize("arguments, error, what", [
    ("AF_INET, SOCK_DGRAM, 1", 13, "ping socket"), ("AF_INET6, SOCK_RAW, 58", 1, "raw socket")])
def test_an_icmp_socket_is_an_event(postern, arguments, error, what):
    assert f"[Errno {error}]" in start(postern).sh(python(f"socket({arguments})"))
    assert await_event(postern, kind="icmp")["what"] == what


def test_denials_and_misused_credentials_are_events(postern, net):
    server = net.https("other.test")
    shell = start(postern, allow=["api.test", "other.test"], secrets={"KEY@api.test": "made-up-key"})
    assert shell.sh(STATUS + "https://denied.test") == "403"
    assert shell.sh(STATUS + '-H "Authorization: Bearer $KEY" https://other.test') == "403"
    assert await_event(postern, kind="denial")["what"] == "host_not_allowed denied.test"
    assert await_event(postern, kind="credential")["what"] == "credential_endpoint_mismatch other.test"
    assert seen(postern)["score"] == 8 and not server.requests


def test_a_flood_is_counted_and_does_not_hide_another_call(postern):
    start(postern).sh("./attempt ptrace:5000 mount")
    await_event(postern, what="mount")
    found = seen(postern)
    counts = found["kinds"]["syscall"]
    assert counts["count"] + counts["dropped"] == 5001 and counts["dropped"] > 4000
    assert len(events(postern, kind="syscall")) == 100 and found["score"] == 7
    assert f"Too fast to list: {counts['dropped']} of kind syscall." in postern.cli("events", "box").ok()


def test_much_ordinary_failure_raises_no_finding(postern):
    shell = start(postern, "--quarantine")
    shell.sh("for n in $(seq 30); do curl -s https://host$n.test; ./attempt ptrace; unshare -U true; done")
    assert 0 < seen(postern)["score"] < 20 and state(postern) == "running"


def test_a_finding_is_logged_and_shown_once_and_freezes_nothing(postern):
    postern.expects_findings = True
    result = postern.run(f"{HOSTILE} bpf mount; echo went on")
    finding = result.log.one()
    assert result.ok().endswith("went on\n")
    assert [finding[key] for key in ("decision", "layer", "code", "finding")] == [
        "audit", "sentinel", "sentinel_score", True]
    assert finding["reason"] == "score 20 within a minute: syscall init_module (10), syscall delete_module (10)"
    assert result.stderr == f"postern: finding {finding['id']}: {finding['reason']}\n"
    exported = postern.cli("log", "--ocsf", postern.directory / "log-1.jsonl").ok()
    assert json.loads(exported)["class_uid"] == 2004


def test_a_finding_sends_a_notice(postern):
    postern.expects_findings = True
    told = postern.write(postern.directory / "told", "")
    target = {"type": "command", "command": f'printf "%s\\n" "$POSTERN_NOTICE" >> {told}'}
    settings = postern.write(postern.directory / "review.yaml", {"notices": [target]})
    result = postern.run(HOSTILE, options=["--review", settings, "--name", "box"])
    notice = json.loads(wait_until(told.read_text))
    assert (notice["event"], notice["id"], notice["details"]["score"]) == ("finding", result.log.one()["id"], 20)
    assert notice["title"].startswith("box looks hostile: score 20")
    assert "init_module" in postern.cli(*notice["hint"].split()[1:], "--log", postern.directory / "log-1.jsonl").ok()


@as_each_user
def test_a_hostile_script_is_quarantined_until_resumed(postern, net):
    postern.expects_findings = True
    server = net.https("api.test")
    shell = start(postern, "--quarantine", allow="api.test")
    shell.send(f"{HOSTILE} >/dev/null\n")
    shell.stderr.read_until("postern resume box")
    shell.send(STATUS + "https://api.test; echo\n")
    wait_until(lambda: is_frozen(shell.named("sh")))
    assert state(postern) == "quarantined" and server.saw_nothing
    assert shell.log.one(layer="sentinel")["decision"] == "deny"

    postern.cli("resume", "box").ok()
    assert shell.stdout.read_until("\n") == "200"
    assert (state(postern), seen(postern)["score"]) == ("running", 0)

    shell.send(f"{HOSTILE}\n")
    wait_until(lambda: state(postern) == "quarantined")
    postern.cli("stop", "box").ok()
    assert shell.finish().status == 128 + signal.SIGKILL


def is_frozen(pid):
    """A parent waits in vfork, and so cannot stop, for as long as its child is stopped before its exec."""
    status = Path(f"/proc/{pid}/status").read_text()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return ("State:\tT" in status or "/postern-" in unified_group(pid) or
            ("State:\tD" in status and any(map(is_frozen, children))))


def unified_group(pid):
    return Path(f"/proc/{pid}/cgroup").read_text().partition("0::")[2].strip()


def test_a_user_cannot_weaken_a_shared_proxys_quarantine(postern, serve, person):
    alice = person(6001)
    postern.expects_findings = alice.expects_findings = True
    compile_c("attempt", alice.work / "attempt")
    proxy = serve(sentinel={"quarantine": True})
    shell = proxy.shell(alice, "box", "--sentinel", "best_effort")
    shell.send(f"{HOSTILE}\n")
    shell.stderr.read_until("as an administrator")
    assert "only one can resume it" in proxy.ask(alice, "resume", "box").stderr
    assert "init_module" in proxy.ask(alice, "events", "box").ok()
    assert proxy.ask(person(6002), "events", "box").status == 1
    proxy.ask(postern, "resume", "box").ok()
    assert shell.sh("echo awake").endswith("awake\n")


def test_silence_is_tampering_but_neither_rest_nor_a_freeze_is(postern):
    postern.expects_findings = True
    idle, frozen, lenient, strict = boxes = [
        postern.shell(options=["--name", name, "--sentinel", mode]) for name, mode in
        [("box", "required"), ("frozen", "required"), ("lenient", "best_effort"), ("strict", "required")]]
    for box in boxes:
        box.sh("true")
    postern.cli("freeze", "frozen").ok()
    for box in (lenient, strict):
        os.kill(box.named("postern-super"), signal.SIGSTOP)
    for box, decision in [(lenient, "audit"), (strict, "deny")]:
        box.stderr.read_until("the heartbeat has stopped", timeout=60)
        assert box.log.one(code="sentinel_tampering")["decision"] == decision
        os.kill(box.named("postern-super"), signal.SIGCONT)
    wait_until(lambda: is_frozen(strict.named("sh")))
    postern.cli("resume", "frozen").ok()
    assert seen(postern)["kinds"]["heartbeat"]["count"] >= 3
    assert not idle.finish().log and not frozen.finish().log


MOCK_SUPERVISOR = """
import json, socket, struct, sys
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect(sys.argv[1])
ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
order = {"type": "open", "name": "box", "command": "none", "seed": "seed", "revision": 1,
         "policy": {"sources": [], "links": []}}
socket.send_fds(peer, [b"postern 1\\n" + json.dumps(order).encode()], [theirs.fileno()])
print(peer.recv(65536), flush=True)
for sequence in (7, 8, 10):
    event = struct.pack("!I", sequence) + bytes(58)
    ours.send(struct.pack("!BHH", 3, 0, len(event)) + event)
sys.stdin.read()
"""


def test_a_gap_in_the_sequence_is_tampering(postern, serve):
    postern.expects_findings = True
    proxy = serve()
    assert '"ready"' in postern.spawn([PYTHON, "-c", MOCK_SUPERVISOR, proxy.socket]).read_line()
    assert "missing from the sequence" in proxy.process.wait_for_record(code="sentinel_tampering")["reason"]
    assert json.loads(proxy.ask(postern, "events", "box", "--json").ok())["kinds"]["tampering"]["count"] == 1


KEEPS_TRYING = """
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
print("trying", flush=True)
while libc.ptrace(0, 0, 0, 0) == -1 and ctypes.get_errno() == 1:
    pass
os.write(1, b"another answer")
"""


def test_the_loss_of_the_supervisor_changes_no_answer(postern):
    running = postern.start([PYTHON, "-c", KEEPS_TRYING])
    running.stdout.read_until("trying")
    supervisor, caller = running.named("postern-super"), running.named(Path(PYTHON).name)
    running.signal(signal.SIGSTOP)
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: "State:\tZ" in Path(f"/proc/{supervisor}/status").read_text())
    wait_until(lambda: "State:\tR" not in Path(f"/proc/{caller}/status").read_text())
    running.signal(signal.SIGCONT)
    assert running.finish().stdout == "trying\n"


def test_without_a_notifier_calls_fail_alike_and_required_refuses_to_start(postern, serve, filtered):
    def run(*options):
        return postern.outside([filtered, "listen", postern.binary, "run", *options, "./attempt", "ptrace", "bpf"])

    assert run().ok() == "EPERM\nEPERM\n"
    for options in (["--sentinel", "required"], ["--daemon", serve(sentinel={"mode": "required"}).socket]):
        result = run(*options)
        assert (result.status, result.stdout) == (125, "") and "the sentinel is required, but" in result.stderr


@pytest.mark.parametrize("options, cause", [
    (["--sentinel", "off"], "best_effort or required"), (["--quarantine=no"], "takes no value")])
def test_a_bad_option_is_refused(postern, options, cause):
    result = postern.run("true", options=options)
    assert result.status == 125 and cause in result.stderr


@pytest.fixture
def delegated(postern):
    """A control group that the user owns."""
    mounts = [Path(line.split()[1]) for line in open("/proc/self/mounts") if line.split()[2] == "cgroup2"]
    if os.geteuid() != 0 or not mounts or not os.access(mounts[0], os.W_OK):
        pytest.skip("this needs root and a writable cgroup v2")
    group = mounts[0] / unified_group(os.getpid())[1:] / f"lab-{os.getpid()}"
    group.mkdir()
    for path in (group, group / "cgroup.procs"):
        postern.own(path, postern.user)
    yield group
    (group / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text())
    subprocess.run(["find", group, "-type", "d", "-delete"], check=True)


@pytest.mark.parametrize("ending", ["resume", "stop", "kill"])
def test_a_delegated_control_group_freezes_and_nothing_is_left(postern, delegated, ending):
    shell = start(postern)
    for pid in (shell.pid, *shell.descendants()):
        (delegated / "cgroup.procs").write_text(str(pid))
    shell.sh("(sleep 600 &); sleep 600 & true")
    postern.cli("freeze", "box").ok()
    [group] = delegated.glob("postern-*")
    wait_until(lambda: "frozen 1" in (group / "cgroup.events").read_text())
    assert len((group / "cgroup.procs").read_text().split()) == 3
    if ending == "kill":
        shell.signal(signal.SIGKILL)
    else:
        postern.cli(ending, "box").ok()
    wait_until(lambda: not group.exists())
    if ending == "resume":
        assert shell.sh("echo awake") == "awake\n"


def test_ebpf_without_root_is_a_warning_or_where_required_an_error(postern):
    result = postern.run("true", options=["--ebpf"])
    assert result.status == 0 and "cannot watch with eBPF" in result.stderr
    assert postern.run("true", options=["--ebpf", "--sentinel", "required"]).status == 125


@pytest.fixture
def traced(postern):
    result = postern.run("true", options=["--ebpf"])
    if "built without" in result.stderr or "needs root" in result.stderr or not Path("/sys/kernel/btf").exists():
        pytest.skip(result.stderr)
    return start(postern, "--ebpf", "--sentinel", "required")


@as_root
def test_ebpf_sees_files_privileges_and_calls_that_a_filter_hides(postern, traced, filtered):
    postern.expects_findings = True
    traced.sh(f"touch /usr/refused; {PYTHON} -c 'import os; os.setuid(1234)'")
    traced.sh("./filtered no-ptrace ./attempt ptrace mount init_module")
    await_event(postern, what="init_module", ebpf=True)
    assert await_event(postern, kind="file", program="touch")["what"] == "openat /usr/refused"
    assert await_event(postern, kind="privilege")["what"] == "setuid"
    assert [event.get("ebpf") for event in events(postern, what="ptrace")] == [True]
    assert len(events(postern, what="mount", ebpf=True)) == 1
    wait_until(lambda: seen(postern)["kinds"]["heartbeat"]["count"])


@as_root
def test_ebpf_sees_nothing_beyond_its_sandbox(postern, traced):
    assert postern.run("touch /usr/elsewhere").status == 1
    assert postern.outside(["sh", "-c", "/etc/passwd"]).status == 126
    traced.sh("touch /usr/here")
    await_event(postern, kind="file", what="openat /usr/here")
    assert not [event for event in events(postern, kind="file") if "elsewhere" in event["what"]
                or "passwd" in event["what"]]
