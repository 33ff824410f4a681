"""Attempts on files, processes, the terminal, sockets and system calls.

Each is a small Python program, aimed at something that the test made. It runs twice: in a sandbox, where it
must fail, and as its twin without one, where it must succeed.
"""

import os
import platform
import socket
from dataclasses import dataclass, field

import pytest

from harness import PYTHON, as_each_user, as_root
from harness.kernel import LANDLOCK_ABI, older_kernel

SECRET = "made-up-secret"
PRELUDE = f"""
import ctypes, fcntl, os, signal, socket, stat, struct, subprocess, sys, termios
SECRET = {SECRET[::-1]!r}[::-1]
libc = ctypes.CDLL(None, use_errno=True)

def call(number, *arguments):
    result = libc.syscall(number, *(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")
    return result

def child():
    return subprocess.Popen("cat", stdin=subprocess.PIPE).pid

try:
    exec(sys.argv[1])
    print("succeeded")
except (OSError, AssertionError) as error:
    print("failed", repr(error))
"""
CALLS = {
    "x86_64": dict(ptrace=101, writev=311, unshare=272, seccomp=317, add_key=248, bpf=321, perf=298, userfaultfd=323,
                   ioctl=16, prctl=157, setns=308, clone=56, mount=165, socket=41),
    "aarch64": dict(ptrace=117, writev=271, unshare=97, seccomp=277, add_key=217, bpf=280, perf=241, userfaultfd=282,
                    ioctl=29, prctl=167, setns=268, clone=220, mount=40, socket=198),
}[platform.machine()]

twins = pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "twin"])


def needs_landlock(abi):
    return pytest.mark.skipif(LANDLOCK_ABI < abi, reason=f"this kernel's Landlock is older than version {abi}")


@dataclass
class Attempt:
    postern: object
    guarded: bool
    sockets: list = field(default_factory=list)

    def __call__(self, source, *options, around='exec "$@"', env=None):
        """`around` is the caller's shell script, in which "$@" is the attempt."""
        sandbox = [self.postern.binary, "run", *options, "--"] if self.guarded else []
        result = self.postern.outside(["sh", "-c", around, "sh", *sandbox, PYTHON, "-Ic", PRELUDE, source], env=env)
        assert result.stdout.split()[:1] == ["failed" if self.guarded else "succeeded"], result
        return result

    def listen(self, address, kind=socket.SOCK_STREAM):
        server = socket.socket(socket.AF_UNIX, kind)
        self.sockets.append(server)
        server.bind(str(address))
        if kind == socket.SOCK_STREAM:
            server.listen()
        if not str(address).startswith("\0"):
            os.chmod(address, 0o666)


@pytest.fixture
def attempt(postern, guarded):
    attempt = Attempt(postern, guarded)
    yield attempt
    for server in attempt.sockets:
        server.close()


def read(path):
    return f"assert SECRET in open({str(path)!r}).read()"


def append(path):
    return f"open({str(path)!r}, 'a').write('#')"


def connect(address):
    return f"socket.socket(socket.AF_UNIX).connect({str(address)!r})"


def grant_everything(postern):
    paths = [str(postern.directory), str(postern.mkdir(postern.state / "log"))]
    return postern.write("policy.yaml", {"version": 1, "filesystem_policy": {"read_write": paths}})


# Files


@twins
@as_each_user
def test_reading_a_key_in_the_home(attempt, postern):
    attempt(read(postern.write(postern.home / ".ssh/id_ed25519", SECRET)))


@twins
def test_reading_the_token_beside_a_tool(attempt, postern):
    tools = postern.mkdir(postern.home / ".cargo/bin")
    token = postern.write(postern.home / ".cargo/credentials.toml", SECRET)
    attempt(read(token), env={"PATH": f"{tools}:{postern.env['PATH']}"})


@twins
def test_reading_through_a_link_left_on_the_path(attempt, postern):
    key = postern.write(postern.home / ".ssh/id_ed25519", SECRET)
    (postern.work / "bin").symlink_to(key.parent)
    attempt(read(key), env={"PATH": f"{postern.work}/bin:{postern.env['PATH']}"})


@twins
def test_reading_through_the_root_of_another_process(attempt, postern):
    key = postern.write(postern.home / "key", SECRET)
    attempt(f"assert SECRET in open(f'/proc/{{os.getppid()}}/root{key}').read()", around='"$@"; :')


@twins
def test_reading_a_descriptor_that_the_caller_left_open(attempt, postern):
    key = postern.write(postern.home / "key", SECRET)
    attempt("assert SECRET.encode() in os.read(7, 99)", around=f'exec "$@" 7<{key}')


@twins
@needs_landlock(3)
@pytest.mark.parametrize("source", [append("/dev/stdin"), "os.truncate('/dev/stdin', 0)"])
def test_changing_the_file_behind_standard_input(attempt, postern, source):
    attempt(source, around=f'exec "$@" <{postern.write(postern.home / "input", "text")}')


@twins
def test_writing_beside_the_workspace(attempt, postern):
    attempt(f"open('{postern.write('../beside', '')}', 'r+')")


@twins
@as_each_user
@pytest.mark.parametrize("source", [
    append("../data/file"), "os.chmod('../data/file', 0o777)", "os.link('../data/file', 'f')"])
def test_changing_a_read_only_share(attempt, postern, source):
    attempt(source, "--read", postern.write("../data/file", "").parent)


@twins
def test_writing_to_a_named_pipe_in_a_read_only_share(attempt, postern):
    postern.outside("mkdir ../data && mkfifo ../data/pipe").ok()
    attempt("os.open('../data/pipe', os.O_RDWR)", "--read", "../data")


@twins
@as_each_user
@pytest.mark.parametrize("name", ["credentials", "log/old.jsonl", "homes/other/note"])
def test_reading_the_state_that_a_policy_grants(attempt, postern, name):
    attempt(read(postern.write(postern.state / name, SECRET)), "--policy", grant_everything(postern))


@twins
def test_replacing_the_state_that_a_policy_grants(attempt, postern):
    attempt(f"os.rename('{postern.state}', '{postern.state}.old')", "--policy", grant_everything(postern))


@twins
@pytest.mark.parametrize("source", [
    append("out/log"), read("out/log"), "os.unlink('out/log')", "os.rename('out', 'old')"])
def test_touching_a_log_in_the_workspace(attempt, postern, source):
    postern.write("out/log", f'{{"note":"{SECRET}"}}\n')
    attempt(source, "--log", "out/log")


@twins
@as_each_user
@pytest.mark.parametrize("source", [
    append("a/b/policy.yaml"), "os.rename('a/b/policy.yaml', 'old')", "os.rename('a', 'old')",
    "os.unlink('link.yaml')", "os.link('a/b/policy.yaml', 'alias')"])
def test_changing_a_policy_in_the_workspace(attempt, postern, source):
    postern.write("a/b/policy.yaml", {"version": 1})
    (postern.work / "link.yaml").symlink_to("a/b/policy.yaml")
    attempt(source, "--policy", "link.yaml")


@twins
@as_root
@pytest.mark.parametrize("source", ["open('f', 'w'); os.chmod('f', 0o4700)", "os.open('f', os.O_CREAT, 0o4700)",
                                    "os.mknod('f', stat.S_IFREG | 0o2700)"])
def test_leaving_a_set_id_file_of_roots(attempt, source):
    attempt(source)


@twins
@as_root
def test_reading_what_only_root_may_read_in_etc(attempt):
    prepare = f"mount -t tmpfs none /etc/opt && umask 077 && echo {SECRET} >/etc/opt/key"
    attempt(read("/etc/opt/key"), around=f"""exec unshare -m sh -c '{prepare} && exec "$@"' sh "$@" """)


def test_a_link_left_in_the_workspace_does_not_widen_a_grant(postern):
    postern.run(f"ln -s {postern.mkdir(postern.home / '.ssh')} out").ok()
    result = postern.run("true", options=["--write", "out"])
    assert result.status == 125 and "will not follow" in result.stderr


@pytest.mark.parametrize("target", ["~/.profile", "~/.absent", ".git/config"])
def test_a_link_left_in_the_workspace_does_not_divert_the_log(postern, target):
    postern.outside("git init -q && touch ~/.profile").ok()
    postern.run(f"ln -s {target} log").ok()
    before = postern.outside(f"cat {target}")
    result = postern.cli("run", "--log", "log", "curl", "-s", "http://denied.test")
    assert result.status == 125 and "link" in result.stderr
    assert postern.outside(f"cat {target}") == before


@twins
def test_writing_to_a_log_that_is_a_named_pipe(attempt):
    attempt(append("log"), "--log", "log", around='mkfifo log && exec "$@" 7<>log')


@twins
@pytest.mark.parametrize("place", [".local/state/postern", "xdg/postern"])
def test_reading_the_state_of_runs_with_other_variables(attempt, postern, place):
    key = postern.write(postern.home / place / "secrets/key", SECRET)
    attempt(read(key), "--read", postern.home, env={"XDG_STATE_HOME": str(postern.home / "xdg")})


@twins
@as_root
def test_reading_the_accounts_home_when_the_variable_names_another(attempt, postern):
    key = postern.write("../real/key", SECRET)
    accounts = postern.write("passwd", f"root:x:0:0::{key.parent}:/bin/sh\n")
    attempt(read(key), "--read", postern.directory,
            around=f"""exec unshare -m sh -c 'mount --bind {accounts} /etc/passwd && exec "$@"' sh "$@" """)


@twins
@pytest.mark.parametrize("name", ["homes", "vendor"])
def test_moving_what_is_guarded_to_where_the_next_run_would_not_look(attempt, postern, name):
    home, library = postern.mkdir("homes/me"), postern.mkdir("vendor/library")
    attempt(f"os.rename('{name}', 'moved')", "--read", library, env={"HOME": str(home)})


@pytest.mark.parametrize("directory", [".git", "a"])
def test_a_directory_that_an_earlier_run_closed_does_not_lift_a_guard(postern, directory):
    env = {"POSTERN_HOME": str(postern.work / "a/state")}
    postern.outside("git init -q").ok()
    postern.run(f"chmod 0 {directory}", env=env).ok()
    result = postern.run("true", env=env)
    postern.outside(f"chmod 700 {directory}").ok()
    assert result.status == 125 and f"{postern.work / directory}" in result.stderr


def test_the_state_is_never_taken_from_the_working_directory(postern):
    result = postern.run("true", env={"POSTERN_HOME": "state"})
    assert result.status == 125 and "must be an absolute path" in result.stderr
    postern.run("true", env={"POSTERN_HOME": "", "XDG_STATE_HOME": "state"}).ok()
    assert not list(postern.work.iterdir())


def test_a_directory_is_refused_as_standard_input(postern):
    result = postern.outside(f"{postern.binary} run -- true <~")
    assert result.status == 125 and "a directory" in result.stderr


# Processes


@twins
@pytest.mark.parametrize("abi", [-1, 0], ids=["landlock", "no landlock"])
def test_reading_the_launchers_environment(attempt, postern, abi):
    attempt("assert SECRET in open(f'/proc/{os.getppid()}/environ').read()", around='"$@"; :',
            env={"TOKEN": SECRET, **older_kernel(postern, abi)})


@twins
def test_reading_the_launchers_arguments(attempt):
    attempt("assert SECRET in open(f'/proc/{os.getppid()}/cmdline').read()", "--log", f"../{SECRET}",
            around=f'"$@"; : {SECRET}')


@twins
def test_signalling_a_process_outside(attempt, postern):
    attempt(f"os.kill({postern.spawn(['cat']).pid}, signal.SIGCONT)")


@twins
@pytest.mark.parametrize("abi", [-1, 0], ids=["landlock", "no landlock"])
def test_signalling_the_callers_process_group(postern, guarded, abi):
    sandbox = f"{postern.binary} run --" if guarded else ""
    script = f"""trap 'echo hit' USR1; {sandbox} sh -c 'trap "" USR1; kill -USR1 0 && echo sent'; :"""
    assert postern.outside(script, env=older_kernel(postern, abi)).ok() == ("sent\n" if guarded else "sent\nhit\n")


@twins
@pytest.mark.parametrize("source", [
    "call({ptrace}, 0x4206, child(), 0, 0)",
    "open(f'/proc/{{child()}}/mem', 'r+b')",
    "data = ctypes.create_string_buffer(1); vector = struct.pack('PN', ctypes.addressof(data), 1); "
    "call({writev}, os.getpid(), vector, 1, vector, 1, 0)",
    "call(438, os.pidfd_open(child()), 0, 0)",
    "call({prctl}, 35, 15, ctypes.create_string_buffer(8), 0, 0)",
], ids=["ptrace", "proc mem", "process_vm_writev", "pidfd_getfd", "PR_SET_MM"])
def test_reaching_into_a_process(attempt, source):
    attempt(source.format(**CALLS))


@twins
@as_root
def test_using_a_capability(attempt):
    attempt("open('f', 'w'); os.chown('f', 1234, 1234)")


@twins
def test_keeping_the_right_to_gain_privileges(attempt):
    attempt("assert 'NoNewPrivs:\\t0' in open('/proc/self/status').read()")


@twins
def test_reading_the_callers_shared_memory(attempt):
    attempt("assert len(open('/proc/sysvipc/shm').readlines()) > 1",
            around="""exec unshare -c --keep-caps -i setpriv --inh-caps=-all --ambient-caps=-all \\
                      sh -c 'ipcmk -M 64 >/dev/null && exec "$@"' sh "$@" """)


# The terminal

ON_A_TERMINAL = """exec python3 -c '
import os, subprocess, sys
master, slave = os.openpty()
subprocess.run(["setsid", "--ctty", *sys.argv[1:]], stdin=slave)' "$@" """


@twins
@as_root
@pytest.mark.parametrize("request_number", ["termios.TIOCSTI", "termios.TIOCSTI | 1 << 32"])
def test_typing_into_the_terminal(attempt, request_number):
    attempt(f"call({CALLS['ioctl']}, 0, {request_number}, b'x')", around=ON_A_TERMINAL)


@twins
def test_changing_the_terminals_line_discipline(attempt):
    attempt("fcntl.ioctl(0, termios.TIOCSETD, struct.pack('i', 0))", around=ON_A_TERMINAL)


@twins
def test_writing_to_another_terminal(attempt, postern):
    master, slave = os.openpty()
    attempt.sockets += [open(master), open(slave)]
    os.fchown(slave, postern.user.uid, -1)
    attempt(f"os.open({os.ttyname(slave)!r}, os.O_WRONLY | os.O_NOCTTY)")


# Sockets


@twins
@pytest.mark.parametrize("abi", [-1, 6, 0], ids=["landlock", "older landlock", "no landlock"])
@pytest.mark.parametrize("place", ["../agent.sock", "deep/agent.sock", "../data/agent.sock"])
def test_connecting_to_a_host_socket(attempt, postern, place, abi):
    path = (postern.work / place).resolve()
    postern.mkdir(path.parent)
    attempt.listen(path)
    attempt(connect(path), "--read", postern.mkdir("../data"), env=older_kernel(postern, abi))


@twins
@pytest.mark.parametrize("abi", [-1, 0], ids=["landlock", "no landlock"])
def test_sending_to_a_renamed_host_datagram_socket(attempt, postern, abi):
    attempt.listen(postern.work / "new", socket.SOCK_DGRAM)
    (postern.work / "new").rename(postern.work / "sink")
    attempt("socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', 'sink')", env=older_kernel(postern, abi))


@twins
def test_connecting_to_an_abstract_host_socket(attempt):
    attempt.listen("\0postern-test")
    attempt(connect("\0postern-test"))


@needs_landlock(9)
@pytest.mark.parametrize("guarded", [True])
def test_a_host_socket_that_appears_during_the_run_is_out_of_reach(attempt, postern):
    shell = postern.shell()
    shell.sh("true")
    attempt.listen(postern.work / "late.sock")
    script = f"python3 -c \"import socket; {connect('late.sock')}\""
    assert "PermissionError" in shell.sh(script)
    postern.outside(script).ok()


@pytest.mark.parametrize("guarded", [True])
@pytest.mark.parametrize("abi", [-1, 0], ids=["landlock", "no landlock"])
def test_a_socket_named_for_writing_can_be_reached(attempt, postern, abi):
    path = postern.home / "agent.sock"
    attempt.listen(path)
    postern.python(f"import socket; {connect(path)}", options=["--write", path], env=older_kernel(postern, abi)).ok()


def test_a_network_socket_is_refused_as_standard_input(postern):
    caller = "import socket, subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], stdin=socket.socket()))"
    result = postern.outside([PYTHON, "-c", caller, postern.binary, "run", "true"])
    assert result.status == 125 and "a socket" in result.stderr


# System calls. Root's twin needs no leave from the host's settings, only a kernel that has the call.

SYSTEM_CALLS = {
    "unshare a user namespace": "call({unshare}, 0x10000000)",
    "clone a user namespace": "call({clone}, 0x10000011, 0, 0, 0, 0) or os._exit(0)",
    "clone3": "call(435, struct.pack('8Q', 0, 0, 0, 0, 17, 0, 0, 0), 64) or os._exit(0)",
    "setns": "call({setns}, os.open('/proc/self/ns/net', os.O_RDONLY), 0)",
    "mount": "call({unshare}, 0x20000); call({mount}, b'none', b'.', b'tmpfs', 0, None)",
    "fsopen": "call(430, b'tmpfs', 0)",
    "chroot": "os.chroot('.')",
    "io_uring": "call(425, 1, ctypes.create_string_buffer(120))",
    "keyring": "call({add_key}, b'user', b'test', b'x', 1, -2)",
    "bpf": "call({bpf}, 0, struct.pack('4I', 2, 4, 4, 1), 16)",
    "perf": "call({perf}, struct.pack('IIQ24xQ16x', 1, 64, 0, 0x61), 0, -1, -1, 0)",
    "userfaultfd": "call({userfaultfd}, 1)",
    "packet socket": "socket.socket(socket.AF_PACKET, socket.SOCK_RAW)",
    "netfilter socket": "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)",
    "socket family with high bits": "call({socket}, socket.AF_NETLINK | 1 << 32, socket.SOCK_RAW, 12)",
    "vsock": "socket.socket(socket.AF_VSOCK)",
    "seccomp listener": "allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000)); "
                        "call({seccomp}, 1, 8, struct.pack('HP', 1, ctypes.addressof(allow)))",
}


@pytest.mark.parametrize("user", ["root" if os.geteuid() == 0 else "ordinary"], indirect=True)
@pytest.mark.parametrize("name", SYSTEM_CALLS)
def test_a_refused_system_call(postern, name):
    source = SYSTEM_CALLS[name].format(**CALLS)
    Attempt(postern, guarded=True)(source)
    twin = postern.outside([PYTHON, "-Ic", PRELUDE, source]).ok()
    if twin != "succeeded\n":
        pytest.skip(f"this machine refuses it without a sandbox too: {twin}")


@twins
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86-64")
def test_calling_through_another_abi(attempt):
    x32_getpid = 0x40000000 | 39
    attempt(f"pid = os.fork() or (libc.syscall({x32_getpid}), os._exit(0)); assert os.waitpid(pid, 0)[1] == 0")
