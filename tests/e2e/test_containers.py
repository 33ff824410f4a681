"""`postern container`, under real runc, rootless Podman and Docker."""

import contextlib
import errno
import hashlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from conftest import scratch_directory
from harness import CURL, as_each_user, as_root, endpoint, needs, policy, rules, wait_until
from harness.containers import IMAGE, Engine, Runc, build_root, docker_engine, rootless_podman
from harness.remote import cluster  # noqa: F401
from harness.terminal import PROMPT, Terminal

by_root = pytest.mark.skipif(os.geteuid() != 0, reason="the tests were not started by root")
pytestmark = [needs("runc"), by_root]

PODMAN = pytest.param("podman", marks=needs("podman", "newuidmap"))
DOCKER = pytest.param("docker", marks=[needs("dockerd"), pytest.mark.slow])
under_each = pytest.mark.parametrize("engine", ["runc", PODMAN, DOCKER], indirect=True)
under_podman_and_docker = pytest.mark.parametrize("engine", [PODMAN, DOCKER], indirect=True)

URL = "https://api.test/repos/o/r"
GET = f'curl -sS -H "Authorization: Bearer $TOKEN" {URL}'
STATUS = "-sS -o /dev/null -w '%{http_code}'"


def reads(binary=CURL, **sections):
    return policy(endpoint("api.test", protocol="rest", rules=rules("GET /repos/**")), binaries=[binary], **sections)


@pytest.fixture(scope="session")
def image(sealed):
    return build_root(sealed / "image")


@pytest.fixture(scope="session")
def podman(sealed, image):
    # Podman takes a path of at most 50 characters for its running containers.
    for path in scratch_directory("/tmp"):
        with rootless_podman(path, image) as setup:
            yield setup


@pytest.fixture(scope="session")
def docker(sealed, image, binary):
    for path in scratch_directory(sealed):
        with docker_engine(path, image, binary) as setup:
            yield setup


@pytest.fixture
def engine(request, postern, image):
    kind = getattr(request, "param", "runc")
    made = Runc(postern, image) if kind == "runc" else Engine(postern, *request.getfixturevalue(kind))
    with contextlib.closing(made):
        yield made


@pytest.fixture
def server(net):
    return net.https("api.test", "the repository")


def has_ended(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    return True


def is_stopped(pid):
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()


def supervisor_of(postern):
    """The runtime starts it, so it is nobody's child."""
    def is_ours(process):
        with contextlib.suppress(OSError):
            return ((process / "comm").read_text() == "postern-super\n"
                    and (process / "exe").samefile(postern.binary))
    [pid] = [int(process.name) for process in Path("/proc").glob("[0-9]*") if is_ours(process)]
    return pid


def berths(postern):
    return [path for path in (postern.state / "oci").iterdir() if not path.is_symlink()]


def assert_refused(result, cause):
    assert result.status == 125 and cause in result.stderr, result.stderr
    assert "ran" not in result.stdout


def play_the_main_scene(engine, server, keys, dns):
    token = keys.new("token-")
    shell = engine.shell(policy=reads(), secrets={"TOKEN@api.test": token})
    assert shell.sh(f"curl {STATUS} -X DELETE {URL}") == "403"
    assert shell.sh(f"other {STATUS} {URL}") == "403"
    assert shell.sh(f"curl {STATUS} -k https://{server.address}/") == "403"
    assert [line.split(":")[0].strip() for line in shell.sh("cat /proc/net/dev").splitlines()[2:]] == ["lo"]
    assert server.saw_nothing and not dns.queries
    assert shell.sh(GET) == "the repository"
    assert server.requests[0].headers["Authorization"] == f"Bearer {token}"

    assert not keys.found_in(shell.sh("env"))
    [berth] = berths(engine.postern)
    assert not keys.found_in((berth / "config.json").read_bytes())
    assert not keys.found_in(Path(f"/proc/{supervisor_of(engine.postern)}/environ").read_bytes())
    shell.send("exit 7\n")
    result = shell.finish()
    assert result.status == 7
    assert result.log.one(decision="allow").items() >= {
        "binary": CURL, "sha256": hashlib.sha256(Path(CURL).read_bytes()).hexdigest(), "credentials": ["TOKEN"]}.items()
    result.log.one(decision="deny", method="DELETE")
    result.log.one(decision="deny", binary="/usr/bin/other")
    result.log.one(decision="deny", layer="connect", binary=CURL)
    assert not berths(engine.postern)


@under_each
def test_the_main_scene(engine, server, keys, dns):
    play_the_main_scene(engine, server, keys, dns)


@as_root
def test_the_main_scene_under_roots_runc(engine, server, keys, dns):
    play_the_main_scene(engine, server, keys, dns)


# Without root, runc 1.1 cannot fetch the listener of a command that it adds, and does not start it.
@pytest.mark.parametrize("engine, user", [("runc", "root"), *(pytest.param(*kind.values, "ordinary", marks=kind.marks)
                                                              for kind in (PODMAN, DOCKER))], indirect=True)
def test_a_command_added_later_is_supervised_and_has_the_placeholders(engine, server, keys):
    token = keys.new()
    shell = engine.shell(policy=reads(), secrets={"TOKEN@api.test": token})
    for _ in range(2):
        assert engine.cli("exec", engine.name, "sh", "-c", f"{GET}; other {STATUS} {URL}").ok() == "the repository403"
    assert shell.sh(GET) == "the repository"
    assert [request.headers["Authorization"] for request in server.requests] == [f"Bearer {token}"] * 3
    assert len(shell.finish().log.where(binary=CURL, decision="allow")) == 3


@under_each
def test_it_is_listed_frozen_given_a_policy_and_stopped(engine, postern, server):
    shell = engine.shell(options=["--name", "box"])
    first = engine.first_pid()
    assert json.loads(postern.cli("ps", "--json").ok())["name"] == "box"
    assert shell.sh(f"curl {STATUS} {URL}") == "403"
    postern.cli("policy", "set", "box", postern.write("new.yaml", reads("/usr/bin/fetch"))).ok()
    postern.cli("freeze", "box").ok()
    wait_until(lambda: is_stopped(first))
    postern.cli("resume", "box").ok()
    assert shell.sh(f"curl -sS {URL}") == "the repository"
    postern.cli("freeze", "box").ok()
    postern.cli("stop", "box").ok()
    wait_until(lambda: has_ended(first))
    assert shell.finish().status == 137
    assert not berths(postern)


def test_it_is_frozen_while_a_shared_proxy_is_lost(engine, serve, server, keys):
    proxy, token = serve(), keys.new()
    shell = engine.shell(policy=reads(), secrets={"TOKEN@api.test": token}, options=proxy.arguments("box"), log=False)
    first = engine.first_pid()
    proxy.kill()
    wait_until(lambda: is_stopped(first))
    proxy.start()
    assert shell.sh(GET) == "the repository"
    assert server.requests[0].headers["Authorization"] == f"Bearer {token}"
    shell.finish().ok()
    proxy.log.one(sandbox="box", decision="allow", binary=CURL)


def test_a_remote_proxy_serves_it(cluster, image, server):  # noqa: F811
    replica = cluster.serve(reads("/usr/bin/fetch"))
    with contextlib.closing(Runc(cluster.machine, image)) as engine:
        engine.names.append("remote")
        result = cluster.machine.cli(
            "container", "--remote", replica.address, "--remote-name=proxy.test", "--remote-cert=../tls/own.pem",
            "--remote-key=../tls/own.key", "--remote-ca=../tls/ca.pem", *engine.command, "run",
            *engine.arguments(["sh", "-c", f"curl -sS {URL}; other {STATUS} {URL}"], [], []))
    assert result.ok() == "the repository403" and len(server.requests) == 1


@under_each
def test_it_ends_when_its_supervisor_is_lost(engine, postern):
    shell = engine.shell()
    first = engine.first_pid()
    os.kill(supervisor_of(postern), signal.SIGKILL)
    wait_until(lambda: has_ended(first))
    assert_refused(shell.finish(), "its supervisor was lost")
    assert not berths(postern)


@under_each
def test_it_ends_when_its_launcher_is_killed(engine, postern):
    shell = engine.shell()
    first, supervisor = engine.first_pid(), supervisor_of(postern)
    shell.signal(signal.SIGKILL)
    wait_until(lambda: has_ended(first) and has_ended(supervisor))
    assert not berths(postern)


def test_a_signal_reaches_the_container(engine):
    shell = engine.start("trap 'exit 9' TERM; echo ready; sleep 60 & wait")
    shell.read_line()
    shell.signal(signal.SIGTERM)
    assert shell.finish().status == 9


@under_podman_and_docker
def test_it_has_the_terminal(engine, postern):
    engine.names.append(f"terminal-{os.getpid()}")
    words = [*(f"{name}={value}" for name, value in engine.env.items()), str(postern.binary), "container",
             *engine.command, "run", "-it", f"--name={engine.name}", IMAGE]
    with contextlib.closing(Terminal(postern)) as terminal:
        terminal.type(" ".join(words) + """ sh -c 'trap "exit 9" INT; echo ready; sleep 60 & wait'\n""")
        terminal.expect("ready")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        assert terminal.enter("echo $?").strip() == "9"


@as_root
@pytest.mark.slow
def test_the_sentinel_hears_a_heartbeat_after_an_added_command_has_ended(engine, postern):
    shell = engine.shell(options=["--name", "box"])
    engine.cli("exec", engine.name, "id").ok()
    wait_until(lambda: json.loads(postern.cli("events", "box", "--json").ok())["kinds"]["heartbeat"]["count"])
    shell.finish().ok()


def test_what_killed_processes_leave_is_removed_by_the_next_run(engine, postern):
    shell = engine.shell()
    supervisor = supervisor_of(postern)
    shell.signal(signal.SIGSTOP)
    os.kill(supervisor, signal.SIGKILL)
    shell.signal(signal.SIGKILL)
    wait_until(lambda: has_ended(supervisor) and has_ended(shell.pid))
    assert "not implemented" in shell.sh("id")
    assert berths(postern)
    engine.run("true").ok()
    assert not berths(postern)


@under_podman_and_docker
def test_a_detached_container_is_served_until_it_ends_and_does_not_start_again(engine, server):
    running = engine.start(["sleep", "60"], flags=["--detach"], policy=reads())
    running.read_line()
    assert engine.cli("exec", engine.name, "curl", "-sS", URL).ok() == "the repository"
    assert engine.cli("exec", "--privileged", engine.name, "sh", "-c", "echo ran").stdout.strip() != "ran"
    engine.cli("kill", engine.name).ok()
    running.finish().ok()
    again = engine.cli("start", engine.name)
    assert again.status and "a container runs once" in again.stderr


def test_an_interface_added_later_ends_it(engine):
    shell = engine.shell()
    first = engine.first_pid()
    subprocess.run(["nsenter", f"--net=/proc/{first}/ns/net", "ip", "link", "add", "eth7", "type", "veth"], check=True)
    wait_until(lambda: has_ended(first))
    assert_refused(shell.finish(), "is another route out")


@as_root
def test_an_interface_that_a_hook_adds_is_refused(engine):
    script = r"""pid=$(sed 's/.*"pid":\([0-9]*\).*/\1/'); nsenter --net=/proc/$pid/ns/net ip link add eth7 type veth"""
    hook = {"path": "/bin/sh", "args": ["sh", "-c", script], "env": ["PATH=/usr/sbin:/usr/bin"]}
    assert_refused(engine.run("echo ran", config=lambda config: config.update(hooks={"prestart": [hook]})),
                   "is another route out")


def namespace(kind, *entries):
    def change(config):
        kept = [entry for entry in config["linux"]["namespaces"] if entry["type"] != kind]
        config["linux"]["namespaces"] = [*kept, *entries]
    return change


def capability(name):
    return lambda config: config["process"]["capabilities"]["bounding"].append(name)


def mount(**fields):
    return lambda config: config["mounts"].append({"destination": "/mnt", "source": "none", **fields})


def seccomp(*syscalls, default="SCMP_ACT_ALLOW", **more):
    return lambda config: config["linux"].update(seccomp={"defaultAction": default, "syscalls": syscalls, **more})


def test_a_configuration_with_a_way_around_is_refused(engine):
    conditional = {"names": ["connect"], "action": "SCMP_ACT_ERRNO",
                   "args": [{"index": 0, "value": 9, "op": "SCMP_CMP_EQ"}]}
    for change, cause in [
        (namespace("network", {"type": "network", "path": f"/proc/{os.getpid()}/ns/net"}), "a new network namespace"),
        (namespace("pid"), "a new pid namespace"),
        (namespace("ipc"), "a new ipc namespace"),
        *[(capability(name), name) for name in ("CAP_NET_ADMIN", "CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_BPF")],
        (mount(type="proc"), "proc file system at /mnt"),
        (mount(type="sysfs"), "writable sysfs"),
        (mount(type="bind", source="/proc"), "/proc would let it reach"),
        (mount(type="bind", source="../rootfs"), "could change its own root"),
        (mount(type="bind", source="/dev"), "/dev would let it reach"),
        (mount(type="bind", source="/dev/pts"), "/dev/pts would let it reach"),
        (lambda config: config["linux"].update(devices=[{"type": "b", "path": "/dev/disk"}]), "block device"),
        (seccomp(listenerPath="/nowhere"), "a listener of its own"),
        (seccomp(conditional), "conditions on `connect`"),
    ]:
        assert_refused(engine.run("echo ran", config=change), cause)
    assert not berths(engine.postern)


@under_podman_and_docker
def test_flags_that_open_a_way_around_are_refused(engine):
    assert_refused(engine.run("echo ran", flags=["--privileged"]), "could get around Postern")
    assert_refused(engine.run("echo ran", flags=["--pid=host"]), "a new pid namespace")
    assert_refused(engine.run("echo ran", flags=["--network=host"]), "network")


@under_podman_and_docker
def test_no_other_runtime_can_be_chosen(engine):
    result = engine.run("echo ran", flags=["--runtime=runc"])
    assert result.status and not result.stdout and "needs_posterns_runtime" in result.stderr


@pytest.mark.parametrize("engine", [PODMAN], indirect=True)
def test_a_runc_that_the_container_puts_on_the_path_is_not_run(engine, postern):
    tools = postern.mkdir("tools")
    planted = postern.write("planted", f"#!/bin/sh\ntouch {postern.work}/escaped\n", 0o755)
    env = {"PATH": f"{tools}:{postern.env['PATH']}"}
    shell = engine.shell(volumes=[(postern.work, "/work")], env=env)
    shell.sh(f"cp /work/{planted.name} /work/tools/runc")
    added = postern.outside([*engine.command, "exec", engine.name, "sh", "-c", "echo ran"], env={**engine.env, **env})
    shell.finish().ok()
    assert not (postern.work / "escaped").exists() and added.ok() == "ran\n"


def test_a_detached_container_cannot_write_to_its_input(engine, postern):
    file = postern.write("input", "unchanged")
    engine.names.append("detached")
    command = [postern.binary, "container", *engine.command, "run",
               *engine.arguments(["sh", "-c", "echo ran >/proc/self/fd/0"], ["--detach"], [])]
    result = postern.outside(["sh", "-c", f'"$@" <{file}', "sh", *command])
    assert file.read_text() == "unchanged"
    assert_refused(result, "standard input is a file")


def test_a_mounted_socket_is_refused_unless_it_is_named(engine, postern):
    with socket.socket(socket.AF_UNIX) as listener:
        path = postern.mkdir("shared/deep") / "agent"
        listener.bind(str(path))
        for source in (path, postern.work):
            assert_refused(engine.run("echo ran", volumes=[(source, "/mnt")]), f"the socket {path} would be a route")
        assert engine.run("echo ran", volumes=[(postern.work, "/mnt")], options=["--write", "/mnt"]).ok() == "ran\n"


def test_posterns_own_files_cannot_be_mounted(engine, postern):
    postern.mkdir(postern.home / ".local/state/postern")
    for source in (postern.home, postern.state, postern.mkdir(postern.state / "homes")):
        assert_refused(engine.run("echo ran", volumes=[(source, "/mnt")]), "which is Postern's")
    assert_refused(engine.run("echo ran", volumes=[(postern.work, "/mnt")], options=["--log", "log"], log=False),
                   f"{postern.work}/log")


@pytest.mark.parametrize("engine", [PODMAN], indirect=True)
def test_posterns_own_files_cannot_be_mounted_as_an_overlay(engine, postern):
    assert_refused(engine.run("echo ran", volumes=[(postern.state, "/mnt:O")]), "which is Postern's")
    assert engine.run("echo ran", volumes=[(postern.work, "/mnt:O")]).ok() == "ran\n"


def test_each_layer_of_an_overlay_is_judged(engine, postern):
    empty, file = postern.mkdir("empty"), postern.write("upper/policy.yaml", reads())
    for options, cause in [
        ([f"lowerdir={empty}:{postern.state}"], "which is Postern's"),
        ([f"lowerdir={empty},upperdir={postern.state}"], "which is Postern's"),
        ([f"lowerdir={empty}", f"upperdir={file.parent}"], "which steers Postern"),
        (["lowerdir=../.."], "absolute"),
    ]:
        assert_refused(engine.run("echo ran", policy=file, config=mount(type="overlay", options=options)), cause)


@contextlib.contextmanager
def second_name(postern, directory):
    """As a Docker volume with `o=bind` is."""
    alias = postern.mkdir(postern.directory / "alias")
    subprocess.run(["mount", "--bind", directory, alias], check=True)
    try:
        yield alias
    finally:
        subprocess.run(["umount", alias], check=True)


def test_posterns_files_are_guarded_under_a_second_name(engine, postern):
    postern.mkdir(postern.home / ".local/state/postern")
    with second_name(postern, postern.home) as alias:
        assert_refused(engine.run("echo ran", volumes=[(alias, "/mnt")]), "which is Postern's")
    file = postern.write("a/policy.yaml", reads())
    before = file.read_text()
    with second_name(postern, postern.work) as alias:
        engine.run("cd /mnt; echo >a/policy.yaml; mv a b; touch a/new", volumes=[(alias, "/mnt")], policy=file).ok()
    assert file.read_text() == before and (file.parent / "new").exists()


def test_a_volume_behind_a_link_that_the_container_can_change_is_refused(engine, postern):
    (postern.work / "cache").symlink_to(postern.mkdir(postern.home / ".ssh"))
    volumes = [(postern.work / "cache", "/mnt"), (postern.work, "/work")]
    assert_refused(engine.run("echo ran", volumes=volumes), f"will not follow {postern.work}/cache")
    assert engine.run("echo ran", volumes=volumes[:1]).ok() == "ran\n"


@under_each
def test_a_policy_in_a_volume_cannot_be_changed(engine, postern):
    file = postern.write("a/b/policy.yaml", reads())
    before = file.read_text()
    script = "cd /work; echo >a/b/policy.yaml; mv a/b/policy.yaml c; mv a/b c; mv a c; touch a/b/new"
    engine.run(script, volumes=[(postern.work, "/work")], policy=file).ok()
    assert file.read_text() == before and (file.parent / "new").exists()


def test_a_policy_behind_a_link_in_a_volume_is_refused(engine, postern):
    (postern.work / "link").symlink_to(postern.write(postern.home / "policy.yaml", reads()))
    assert_refused(engine.run("echo ran", volumes=[(postern.work, "/work")], policy=postern.work / "link"),
                   "it could change the link")


@under_each
def test_system_directories_and_proc_are_read_only_and_the_rest_is_not(engine):
    script = """for path in /usr/bin/curl /etc/ld.so.preload /lib/new /new /.postern/ca.pem /proc/1/mem \\
                            /proc/self/comm /tmp/new /root/new /var/tmp/new /usr/src/app/new; do
                    (true >>$path) 2>/dev/null && echo $path
                done; true"""
    assert engine.run(script).ok().split() == ["/tmp/new", "/root/new", "/var/tmp/new"]


def test_the_working_directory_and_named_paths_are_writable(engine):
    engine.run("touch new /etc/ssl/new; ! touch /usr/bin/new /root/new", options=["--write=/etc/ssl", "--read=/root"],
               config=lambda config: config["process"].update(cwd="/usr/src/app")).ok()
    assert set(engine.root.rglob("new")) == {engine.root / "usr/src/app/new", engine.root / "etc/ssl/new"}
    engine.run("touch /tmp/new && ! touch /root/new", options=["--write=/tmp"],
               config=lambda config: config["root"].update(readonly=True)).ok()
    assert_refused(engine.run("echo ran", options=["--write=/absent"]), "has no /absent")


@as_root
def test_with_a_writable_root_a_replaced_program_has_no_rights(engine, server):
    shell = engine.shell(policy=reads(), options=["--write", "/"])
    assert shell.sh(f"echo >>/usr/bin/curl; curl {STATUS} {URL}") == "403"
    assert engine.cli("exec", engine.name, "sh", "-c", f"curl {STATUS} {URL}").ok() == "403"
    assert all("has changed" in record["reason"] for record in shell.finish().log) and server.saw_nothing


def test_links_are_followed_in_the_containers_root(engine, server):
    assert engine.run(f"curl -sS {URL}", policy=reads("/usr/bin/fetch")).ok() == "the repository"


def test_the_policys_other_sections_are_kept_or_refused(engine):
    assert_refused(engine.run("echo ran", policy=reads(process={"run_as_user": "sandbox"})), "give the engine --user")
    assert_refused(engine.run("echo ran", policy=reads(landlock={"compatibility": "hard_requirement"})), "Landlock")
    engine.run("touch /tmp/new /usr/src/new && ! touch /root/new",
               policy=reads(filesystem_policy={"read_write": ["/usr/src", "/absent"]})).ok()


def test_the_images_own_authorities_stay_trusted_and_its_bundle_is_unchanged(engine, server):
    shell = engine.shell(policy=reads())
    assert shell.sh(f"env -i /usr/bin/curl -sS {URL}") == "the repository"
    assert shell.sh("cat $SSL_CERT_FILE").startswith("# the image's own authorities\n")
    assert "hooks" not in json.loads((engine.bundle / "config.json").read_text())
    assert "BEGIN" not in (engine.root / "etc/ssl/certs/ca-certificates.crt").read_text()


def test_a_real_secret_in_the_command_or_the_configuration_is_refused(engine):
    secrets = {"TOKEN@api.test": "made-up-real-token"}
    result = engine.run("echo ran", secrets=secrets, flags=["--pid-file=made-up-real-token"])
    assert_refused(result, "the command holds a real secret")
    result = engine.run("echo ran", secrets=secrets,
                        config=lambda config: config["process"]["env"].append("COPY=made-up-real-token"))
    assert_refused(result, "its configuration holds a real secret")


@under_podman_and_docker
def test_an_engine_cannot_be_made_to_pass_a_secret_on(engine, keys):
    token = keys.new()
    result = engine.run("echo $TOKEN/$COPY/$HTTPS_PROXY", flags=["--env=TOKEN", "--env=COPY"],
                        secrets={"TOKEN@api.test": token}, options=["--upstream-proxy=none"],
                        env={"COPY": token, "HTTPS_PROXY": "http://proxy.test"})
    assert result.ok().startswith("PSTRN0") and result.stdout.endswith("//\n")
    assert not keys.found_in(engine.cli("inspect", engine.name).ok())


def calls(shell, *descriptions):
    """The errno of each call, which is a name and its arguments."""
    source = "#include <sys/syscall.h>\n" + "\n".join(f"call SYS_{name}" for name, *_ in descriptions)
    lines = subprocess.check_output(["gcc", "-E", "-P", "-"], input=source, text=True).splitlines()
    numbers = [line.removeprefix("call ") for line in lines if line.startswith("call ")]
    arguments = [",".join(map(str, [number, *rest])) for number, (_, *rest) in zip(numbers, descriptions)]
    return list(map(int, shell.sh("call " + " ".join(arguments)).split()))


TIOCSTI, TIOCLINUX, TIOCSETD, PR_SET_MM, CLONE_NEWUSER = 0x5412, 0x541c, 0x5423, 35, 0x10000000


@under_each
def test_posterns_filter_holds_beside_the_engines(engine, postern):
    postern.expects_findings = True
    shell = engine.shell(options=["--name", "box"])
    expected = {
        ("socket", socket.AF_VSOCK, socket.SOCK_STREAM): errno.EAFNOSUPPORT,
        ("socket", socket.AF_PACKET, socket.SOCK_RAW): errno.EAFNOSUPPORT,
        ("socket", socket.AF_NETLINK, socket.SOCK_RAW, 9): errno.EPROTONOSUPPORT,
        ("socket", socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP): errno.EPERM,
        ("socket", socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE): 0,
        ("socket", socket.AF_INET6, socket.SOCK_STREAM): 0,
        ("socket", socket.AF_UNIX, socket.SOCK_STREAM): 0,
        ("unshare", CLONE_NEWUSER): errno.EPERM,
        ("ptrace", 16, 99999): errno.EPERM,
        ("process_vm_writev", 99999): errno.EPERM,
        ("prctl", PR_SET_MM, 15): errno.EPERM,
        ("prctl", 3): 0,
        ("seccomp", 1, 8): errno.EPERM,
        ("seccomp", 1, 0): errno.EFAULT,
        ("clone3",): errno.ENOSYS,
    }
    assert dict(zip(expected, calls(shell, *expected))) == expected
    assert calls(shell, ("io_uring_setup",))[0] in (errno.EPERM, errno.ENOSYS)
    refused = (TIOCSTI, TIOCLINUX, TIOCSETD)
    requests = sorted({request ^ 1 << bit for request in refused for bit in range(34)} | {*refused})
    assert calls(shell, *[("ioctl", 99, request) for request in requests]) == [
        errno.EPERM if request & 0xffffffff in refused else errno.EBADF for request in requests]
    assert "ptrace" in postern.cli("events", "box").ok()
    shell.finish()


def test_the_profiles_own_refusals_stay(engine):
    def rule(name, number, *args):
        return {"names": [name, "getppid"] if not args else [name], "action": "SCMP_ACT_ERRNO", "errnoRet": number,
                "args": [{"index": index, "value": value, "op": "SCMP_CMP_EQ"} for index, value in args]}
    shell = engine.shell(config=seccomp(rule("connect", 70), rule("socket", 71, (0, socket.AF_INET6)),
                                        rule("ioctl", 72, (1, 2 ** 64 - 1)), rule("socket", 73, (0, socket.AF_AX25))))
    assert calls(shell, ("connect",), ("getppid",), ("socket", socket.AF_INET6, 1), ("ioctl", 99, 2 ** 64 - 1),
                 ("ioctl", 99, TIOCSTI + 1), ("socket", socket.AF_AX25, 1), ("socket", socket.AF_INET, 1)) == [
        70, 70, 71, 72, errno.EBADF, errno.EAFNOSUPPORT, 0]


def test_a_call_that_the_profile_both_allows_and_refuses_is_refused(engine):
    names = ["socket", "ioctl"]
    shell = engine.shell(config=seccomp({"names": names, "action": "SCMP_ACT_LOG"},
                                        {"names": names, "action": "SCMP_ACT_ERRNO", "errnoRet": 70}))
    assert calls(shell, ("socket", socket.AF_NETLINK, socket.SOCK_RAW, 9), ("ioctl", 99, TIOCSTI)) == [70, 70]


@pytest.mark.parametrize("engine", [PODMAN], indirect=True)
def test_podmans_profile_stays_and_other_users_are_identified(engine, server):
    for flag in ("--user=1000", "--userns=keep-id"):
        shell = engine.shell(policy=reads(), flags=[flag])
        assert calls(shell, ("vmsplice", 99), ("personality", 0x40000)) == [errno.EPERM, errno.ENOSYS]
        assert shell.sh(f"curl -sS {URL}") == "the repository"
        shell.finish().ok()


@as_each_user
def test_a_published_port_is_listened_on_until_the_end(engine):
    with socket.create_server(("127.0.0.1", 0)) as finder:
        address = finder.getsockname()
    shell = engine.shell(options=["--publish", f"{address[1]}:80"])
    socket.create_connection(address).close()
    shell.finish().ok()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_bad_commands_and_bundles_are_explained(engine, postern):
    for command in (["sh"], ["podman", "build", IMAGE]):
        assert_refused(postern.cli("container", *command), "must be `podman run`")
    assert postern.cli("container", "/absent/podman", "run").status == 127
    assert_refused(postern.cli("container", "runc", "run", "x"), "config.json")
    postern.write("config.json", '\ufeff{\r\n"root": }')
    assert_refused(postern.cli("container", "runc", "run", "x"), "config.json: line 2")
    engine.run("true").ok()
    alone = postern.cli("runtime", "create", "--bundle", engine.bundle, "x")
    assert alone.status == 1 and "serves only containers that `postern container` starts" in alone.stderr
