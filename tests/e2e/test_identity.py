"""Programs keep the rights that rules give them, however they are started. test_guards_identity.py has the rest."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import CURL, PYTHON, as_each_user, endpoint, needs, policy
from harness.programs import compile_c

GET = "curl -sS http://api.test/"
PYTHON_GET = "import urllib.request\ndef get(): print(urllib.request.urlopen('http://api.test/').read().decode())\n"


def only(*binaries):
    return policy(endpoint("api.test", 80), binaries=binaries)


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.fixture(autouse=True)
def server(net):
    return net.http("api.test")


@as_each_user
def test_the_log_names_the_program_its_hash_and_its_pid(postern):
    result = postern.run(f"echo $$; exec {GET}", policy=only(CURL))
    record = result.log.one(decision="allow")
    assert (record["binary"], record["sha256"]) == (CURL, sha256(CURL))
    assert result.ok() == f"{record['pid']}\nok"


def test_a_policy_that_names_a_link_matches_its_target(postern):
    result = postern.python(PYTHON_GET + "get()", policy=only(PYTHON))
    assert result.ok() == "ok\n"
    assert result.log.one(decision="allow")["binary"] == os.path.realpath(PYTHON) != PYTHON


def test_a_script_is_its_interpreter_and_is_logged(postern):
    postern.write("job.py", f"#!{PYTHON}\n{PYTHON_GET}get()", 0o755)
    assert postern.run(["./job.py"], policy=only(PYTHON)).log.one(decision="allow")["script"] == "./job.py"


def test_a_pinned_hash_and_no_inheritance_leave_the_program_its_own_rights(postern):
    assert postern.run(GET, policy=only({"path": CURL, "sha256": sha256(CURL), "inherit": False})).ok() == "ok"


@pytest.mark.parametrize("start", [
    "import threading; threading.Thread(target=get).start()",
    "import os; os.wait() if os.fork() else get()",
    "import ctypes; ctypes.CDLL(None).prctl(4, 0); get()",
    "import ctypes; ctypes.CDLL(None).prctl(15, b') 1 2\\nTgid:\\t1'); get()",
    "import contextlib, os\nwith contextlib.suppress(OSError): os.execv('/absent', ['x'])\nget()",
], ids=["thread", "fork", "not dumpable", "odd name", "after a failed exec"])
def test_a_program_is_known_however_it_calls(postern, start):
    assert postern.python(PYTHON_GET + start, policy=only(PYTHON)).ok() == "ok\n"


def test_an_exec_from_another_thread_ends_the_rights_of_the_process(postern, server):
    result = postern.python(PYTHON_GET + f"""
import os, threading
get()
threading.Thread(target=os.execv, args=["{CURL}", "{GET}".split()]).start()
""", policy=only(PYTHON))
    assert result.log.one(decision="deny")["binary"] == CURL
    assert len(server.requests) == 1


@pytest.mark.parametrize("value", ["/usr/lib", "/lib:/usr/lib/absent", "/usr/share/../lib/"])
def test_a_read_only_library_path_does_no_harm(postern, value):
    assert postern.run(f"LD_LIBRARY_PATH={value} {GET}", policy=only(CURL)).ok() == "ok"


def test_a_tainted_program_keeps_what_its_ancestors_hand_down(postern):
    assert postern.run(f"timeout 60 env LD_PRELOAD=libm.so.6 {GET}", policy=only("/usr/bin/timeout")).ok() == "ok"


@pytest.mark.parametrize("named", ["shell", "sh*"])
def test_rights_outlive_a_writable_ancestor(postern, named):
    postern.write("shell", Path("/bin/sh").read_bytes(), 0o755)
    script = f"mkfifo go; ./shell -c '(read _ < go; {GET}) &' | (echo > go; cat)"
    assert postern.run(script, policy=only(postern.work / named)).ok() == "ok"


def test_a_fork_keeps_its_image_while_thousands_come_and_go(postern):
    script = f"""mkfifo go
        bash -c '(read _ < go; {GET}) &' | (for i in $(seq 2000); do /bin/true; done; echo > go; cat)"""
    assert postern.run(script, policy=only("/usr/bin/bash")).ok() == "ok"


def test_the_oldest_ancestors_outlast_a_deep_lineage(postern):
    command = ["bash", "-c", f"{'timeout 60 ' * 50}{GET}; true"]
    assert postern.run(command, policy=only("/usr/bin/bash")).ok() == "ok"


def test_a_changed_executable_regains_its_rights_when_restored(postern):
    tool = postern.write("tool", Path(CURL).read_bytes(), 0o755)
    result = postern.run(f"./tool api.test; echo >> tool; ./tool api.test; cp {CURL} tool; ./tool api.test",
                         policy=only(tool))
    assert [record["decision"] for record in result.log] == ["allow", "deny", "allow"]


def test_a_read_only_executable_changed_from_outside_loses_its_rights_for_this_run(postern):
    tool = postern.write(postern.directory / "tools/tool", Path(CURL).read_bytes(), 0o755)
    options = {"policy": only(tool), "options": ["--read", tool.parent]}
    shell = postern.shell(**options)
    assert shell.sh(f"{tool} -sS api.test") == "ok"
    tool.write_bytes(tool.read_bytes() + b"new")
    assert "changed" in shell.sh(f"{tool} -sS api.test")
    assert postern.run([tool, "api.test"], **options).log.one(decision="allow")["sha256"] == sha256(tool)


@needs("go")
def test_a_static_program_has_rights_and_hands_them_down(postern, net):
    source = net.directory() / "main.go"
    source.write_text("""package main
        import ("net/http"; "os"; "os/exec")
        func main() {
            if len(os.Args) > 1 { exec.Command(os.Args[1], os.Args[2:]...).Run() } else { http.Get("http://api.test/") }
        }""")
    subprocess.run([shutil.which("go"), "build", "-o", postern.work / "agent", source], check=True,
                   env={**os.environ, "CGO_ENABLED": "0"})
    result = postern.run(f"./agent; ./agent {GET}", policy=only(postern.work / "agent"))
    assert [record["binary"] for record in result.log.where(decision="allow")] == [str(postern.work / "agent"), CURL]


@pytest.mark.parametrize("linkage", ["-static", "-static-pie", "-no-pie"])
def test_a_program_is_trusted_however_it_was_linked(postern, net, linkage):
    compile_c("dial", postern.work / "dial", linkage)
    address = net.http(None).address
    named = policy(endpoint(address, 80), binaries=[postern.work / "dial"])
    assert postern.run(["./dial", address], policy=named).log.one(decision="allow")["status"] == 200


def test_a_read_only_programs_hash_is_kept_for_the_next_run(postern):
    postern.run(GET, allow="api.test:80").ok()
    assert bytes.fromhex(sha256(CURL)) in (postern.state / "hashes").read_bytes()


def test_signals_with_sa_restart_fail_no_connect_or_exec(postern):
    program = compile_c("interrupted", postern.work / "interrupted")
    result = postern.run([program], policy=only(program))
    assert result.ok() == "0\n"
    assert not result.log.where(decision="deny")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file that the user cannot read")
def test_a_connection_with_no_identity_is_denied_whatever_is_allowed(postern, server):
    shutil.copy(CURL, postern.work / "hidden")
    (postern.work / "hidden").chmod(0o711)
    assert "binary" not in postern.run("./hidden api.test", allow="api.test:80").log.one(decision="deny")
    assert server.saw_nothing


def on_machine(kind, postern, *options, command=tuple(GET.split())):
    """`kind` is a mode of programs/filtered.c."""
    filtered = compile_c("filtered", postern.directory / "filtered")
    return postern.outside([filtered, kind, postern.binary, "run", *options, "--", *command])


def test_without_identity_allow_works_and_says_so(postern):
    result = on_machine("listen", postern, "--allow", "api.test:80")
    assert result.ok() == "ok"
    assert "will not name programs" in result.stderr


@pytest.mark.parametrize("named", [CURL, "/usr/bin/*"])
def test_without_identity_a_policy_that_names_programs_is_refused(postern, server, named):
    result = on_machine("listen", postern, "--policy", postern.write("policy.yaml", only(named)))
    assert result.status == 125 and "WSL2" in result.stderr
    assert result.stdout == "" and server.saw_nothing


def test_without_nftables_the_launch_is_refused_with_the_fix(postern):
    result = on_machine("no-nftables", postern, command=["echo", "ran"])
    assert (result.status, result.stdout) == (125, "") and "modprobe -a nf_tables nft_tproxy" in result.stderr


@pytest.mark.parametrize("kind", ["no-ipv6", "no-thread-pidfd"])
def test_a_thread_is_known_on_a_lesser_kernel(postern, kind):
    source = PYTHON_GET + "import threading; threading.Thread(target=lambda: (get(), get())).start()"
    file = postern.write("policy.yaml", only(PYTHON))
    assert on_machine(kind, postern, "--policy", file, command=[PYTHON, "-c", source]).ok() == "ok\nok\n"
