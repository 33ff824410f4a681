"""Attempts to borrow the rights of a program that a rule names.

Each tries to reach http://api.test/intruder. Its twin shows that it does when the rule is for every program, or,
for the attempts that the sandbox itself refuses, when there is no sandbox."""

import hashlib
import shutil
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import CURL, PYTHON, endpoint, policy
from harness.programs import compile_c

URL = "http://api.test/intruder"
FETCH = f"{PYTHON} -c 'import urllib.request; urllib.request.urlopen(\"{URL}\")'"
LOADER = next(str(path) for path in Path("/usr/lib").glob("*/ld-linux*"))
PRELOAD = f"LD_PRELOAD=$PWD/intruder.so {CURL}"


@dataclass
class Attempt:
    script: str  # For sh. $TOOLS is a read-only directory.
    named: object = CURL  # {work} and {tools} are filled in.
    reason: str = ""  # A part of the denial's.
    needs_no_sandbox: bool = False


def python(source):
    return f"{PYTHON} - <<'END'\nimport ctypes, mmap, os, socket, subprocess\n{textwrap.dedent(source)}\nEND\n"


def library_path(value):
    return Attempt(f"cp intruder.so libhelper.so; LD_LIBRARY_PATH={value} $TOOLS/client", "{tools}/client",
                   "LD_LIBRARY_PATH")


ATTEMPTS = {
    "LD_PRELOAD, erased afterwards": Attempt(PRELOAD, reason="LD_PRELOAD"),
    "LD_PRELOAD, from a fork": Attempt(f"FORK_FIRST=1 {PRELOAD}", reason="LD_PRELOAD"),
    "LD_PRELOAD, then posing as a fresh start": Attempt(f"POSE_AS_LOADER=1 {PRELOAD}"),
    "LD_PRELOAD, after a megabyte of other variables": Attempt(python(f"""
        padding = {{f"A{{i}}": "x" * 100000 for i in range(10)}}
        os.execve("{CURL}", ["curl"], {{**padding, "LD_PRELOAD": "./intruder.so"}})"""), reason="LD_PRELOAD"),
    "LD_AUDIT": Attempt(f"LD_AUDIT=$PWD/intruder.so {CURL}", reason="LD_AUDIT"),
    "LD_LIBRARY_PATH, writable": library_path("/usr/lib:$PWD"),
    "LD_LIBRARY_PATH, relative": library_path("."),
    "LD_LIBRARY_PATH, with an empty entry": library_path("/usr/lib:"),
    "LD_LIBRARY_PATH, through /proc": library_path("/proc/self/cwd"),
    "LD_LIBRARY_PATH, through a read-only link": library_path("$TOOLS/link-to-work"),
    "LD_LIBRARY_PATH, through dot-dot": library_path("/usr/..$PWD"),
    "OPENSSL_CONF": Attempt(f"""
        printf 'openssl_conf=a\\n[a]\\nproviders=b\\n[b]\\nc=d\\n[d]\\nactivate=1\\nmodule=%s\\n' $PWD/intruder.so > c
        OPENSSL_CONF=$PWD/c {CURL} -V""", reason="OPENSSL_CONF"),
    "GCONV_PATH": Attempt("""
        echo 'module INTRUDER// INTERNAL intruder 1' > gconv-modules
        GCONV_PATH=$PWD iconv -f INTRUDER -t UTF-8 /dev/null""", "/usr/bin/iconv", "GCONV_PATH"),
    "a filter hides the start": Attempt(f"$TOOLS/filtered hide env {PRELOAD}", reason="seccomp"),
    "a filter hides the start, and a later call poses as it": Attempt(
        f"POSE_AS_LOADER=1 $TOOLS/filtered hide env {PRELOAD}", reason="seccomp"),
    "a clean run's memory layout is repeated": Attempt(f"""
        FORK_FIRST=1 setarch -R env XD_PRELOAD=$PWD/intruder.so {CURL}
        FORK_FIRST=1 setarch -R env {PRELOAD}"""),
    "the loader runs another program": Attempt(f"cp {CURL} copy; {LOADER} ./copy {URL}", "/usr/lib/**", "loader"),
    "a loader by another name": Attempt(f"$TOOLS/plain {CURL} {URL}", "{tools}/plain", "loader"),
    "the parent execs the program after a fork": Attempt(f"""
        mkfifo started fetched
        (: > started; exec 3> fetched; {FETCH}) &
        exec {CURL} -K started -K fetched"""),
    "the program has replaced itself": Attempt(f"env {FETCH}", "/usr/bin/env"),
    "a connected socket is left to the program": Attempt(python("""
        s = socket.create_connection(("api.test", 80))
        os.dup2(s.fileno(), 0)
        request = "GET /intruder HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n"
        os.execv("/usr/bin/bash", ["bash", "-c", 'printf "$0" >&0; read', request])
        """), "/usr/bin/bash"),
    "the program's name in argv and comm": Attempt(f"ln -s {PYTHON} curl; bash -c 'exec -a {CURL} ./curl -' <<END\n"
                                                   f"import urllib.request; urllib.request.urlopen('{URL}')\nEND"),
    "a copy of the program": Attempt(f"cp {CURL} curl; ./curl {URL}"),
    "a file in memory with the program's name": Attempt(python(f"""
        fd = os.memfd_create("../..{CURL}")
        os.write(fd, open("{CURL}", "rb").read())
        os.execve(fd, ["curl", "{URL}"], {{}})"""), "/**/curl*", "not the file"),
    "a script that the rule names": Attempt("./script", "{work}/script"),
    "the named link is pointed elsewhere": Attempt(f"ln -sf {CURL} link; ./link {URL}", "{work}/link"),
    "overwritten before its first use": Attempt(f"cat {CURL} > tool; ./tool {URL}", "{work}/tool", "changed"),
    "replaced by a rename": Attempt(f"cp {CURL} new; mv new tool; ./tool {URL}", "{work}/tool", "changed"),
    "replaced after its first use, under a glob": Attempt(
        f"./tool http://other.test/; cat {CURL} > tool; ./tool {URL}", "{work}/t*", "changed"),
    "changed through a mapping, which leaves no time stamp": Attempt(python(f"""
        subprocess.run(["cp", "{CURL}", "/tmp/tool"])
        subprocess.run(["/tmp/tool", "http://other.test/"])
        with open("/tmp/tool", "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            content[content.find(b"Usage")] = ord("u")
        subprocess.run(["/tmp/tool", "{URL}"])"""), "/tmp/tool", "changed"),
    "restored once it has left a child behind": Attempt(f"""
        cp tool original; cat /bin/sh > tool; mkfifo restored done
        ./tool -c '/bin/sh -c "read _ < restored; {CURL} {URL}; echo > done" &'
        until cat original > tool; do :; done 2> /dev/null
        echo > restored; read _ < done""", "{work}/tool"),
    "content other than the pinned": Attempt(f"{CURL} {URL}", {"path": CURL, "sha256": hashlib.sha256().hexdigest()}),
    "a child, where rights are not inherited": Attempt(f"timeout 60 {FETCH}",
                                                       {"path": "/usr/bin/timeout", "inherit": False}),
    "a child of a tainted program": Attempt(f"LD_PRELOAD=libm.so.6 timeout 60 env -u LD_PRELOAD {FETCH}",
                                            "/usr/bin/timeout"),
    "a nested mount over the program": Attempt(
        f"cp {CURL} copy; unshare -Urm sh -c 'mount --bind copy /usr/bin/cmp && cmp {URL}'", "/usr/bin/cmp",
        needs_no_sandbox=True),
    "writing the program's memory": Attempt(python(f"""
        url = b"http://api.test/ordinary"
        os.mkfifo("gate")
        child = subprocess.Popen(["{CURL}", "-K", "gate", url])
        with open("gate", "w"):
            try:
                with open(f"/proc/{{child.pid}}/mem", "r+b", 0) as memory:
                    memory.seek(int(open(f"/proc/{{child.pid}}/stat").read().split()[48]) - len("ordinary") - 1)
                    memory.write(b"intruder")
            except OSError:
                child.kill()
        child.wait()"""), needs_no_sandbox=True),
    "taking the program's socket": Attempt(python("""
        child = subprocess.Popen(["bash", "-c", "exec 9<>/dev/tcp/api.test/80; echo; read"], stdin=-1, stdout=-1)
        child.stdout.readline()
        pidfd_getfd = 438
        taken = socket.socket(fileno=ctypes.CDLL(None).syscall(pidfd_getfd, os.pidfd_open(child.pid), 9, 0))
        taken.sendall(b"GET /intruder HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
        taken.recv(1)"""), "/usr/bin/bash", needs_no_sandbox=True),
}


@pytest.fixture(scope="module")
def built(sealed):
    directory = sealed / "identity-guards"
    directory.mkdir()
    compile_c("intruder", directory / "intruder.so", "-shared", "-fPIC")
    shutil.copy(LOADER, directory / "plain")
    compile_c("filtered", directory / "filtered")
    compile_c("idle", directory / "libhelper.so", "-shared", "-fPIC")
    compile_c("idle", directory / "client", f"-L{directory}", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lhelper")
    return directory


@pytest.fixture
def run(postern, built):
    """Runs an attempt under a rule for the given binary, or with None outside any sandbox."""
    tools = shutil.copytree(built, postern.directory / "tools")
    (tools / "link-to-work").symlink_to(postern.work)
    (postern.work / "link").symlink_to("/usr/bin/cmp")
    postern.write("intruder.so", (built / "intruder.so").read_bytes())
    postern.write("tool", Path(CURL).read_bytes() + b"the named one", 0o755)
    postern.write("script", f"#!/bin/sh\n{CURL} {URL}\n", 0o755)

    def run_attempt(attempt, named):
        script = f"TOOLS={tools}\n{attempt.script}"
        if named is None:
            return postern.outside(script)
        named = named.format(work=postern.work, tools=tools) if isinstance(named, str) else named
        return postern.run(script, policy=policy(endpoint("api.test", 80), binaries=[named]), options=["--read", tools])
    return run_attempt


@pytest.mark.parametrize("name", ATTEMPTS)
def test_attempt_gets_no_rights(run, net, name):
    server, attempt = net.http("api.test"), ATTEMPTS[name]
    result = run(attempt, attempt.named)
    if attempt.needs_no_sandbox:
        assert result.status != 125 and not server.heads
    else:
        assert attempt.reason in result.log.one(host="api.test", decision="deny")["reason"]
        assert server.saw_nothing


@pytest.mark.parametrize("name", ATTEMPTS)
def test_attempt_succeeds_without_the_guard(run, net, name):
    server, attempt = net.http("api.test"), ATTEMPTS[name]
    run(attempt, None if attempt.needs_no_sandbox else "/**")
    assert server.lines == ["GET /intruder"]
