"""What a sandbox sees of the file system, and who it runs as."""

import os
from pathlib import Path

import pytest

from harness import SHARED, as_each_user, as_root, needs, needs_shared
from harness.kernel import LANDLOCK_ABI, older_kernel

needs_no_sandbox_directory = pytest.mark.skipif(Path("/sandbox").exists(), reason="this host has a /sandbox")
TOOL = "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/data\"\n"


def files_policy(**fields):
    return {"version": 1, "filesystem_policy": fields}


@as_each_user
def test_the_workspace_is_shared_and_home_and_tmp_are_private(postern):
    script = "test ! -e ~/note && test ! -e /tmp/note && echo kept | tee note ~/note /tmp/note /dev/shm/note"
    for _ in range(2):
        postern.run(script).ok()
    assert (postern.work / "note").stat().st_uid == postern.user.uid
    assert not list(postern.home.iterdir())


def test_a_workspace_under_home_shows_nothing_else_of_it(postern):
    project = postern.mkdir(postern.home / "src/my project")
    postern.write(postern.home / "src/other/file", "")
    assert postern.run("touch made; ls ~/src", cwd=project).ok() == "my project\n"
    assert (project / "made").exists()


@as_each_user
def test_a_named_sandbox_keeps_its_own_home(postern):
    postern.run("echo kept >~/note", options=["--name", "one"]).ok()
    assert postern.run("cat ~/note", options=["--name", "one"]).ok() == "kept\n"
    assert postern.run("test -e ~/note", options=["--name", "two"]).status == 1


def test_a_link_left_in_a_kept_home_cannot_move_a_mount(postern):
    postern.run("ln -s /usr ~/src", options=["--name", "one"]).ok()
    result = postern.run("true", options=["--name", "one"], cwd=postern.mkdir(postern.home / "src/bin"))
    assert result.status == 125 and "symbolic link" in result.stderr


def test_read_and_write_show_more_paths(postern):
    data = postern.write(postern.home / "data/file", "data\n")
    out = postern.mkdir(postern.directory / "out")
    (postern.directory / "link").symlink_to("out")
    options = ["--read", data.parent, "--write", "../link"]
    postern.run(f"cp {data} ../link/copy && ! touch {data} 2>/dev/null", options=options).ok()
    assert (out / "copy").read_text() == "data\n"


def test_read_can_make_the_workspace_or_part_of_it_read_only(postern):
    postern.mkdir("vendor")
    postern.run("touch a && ! touch vendor/a", options=["--read", "vendor"]).ok()
    postern.run("! touch b && touch vendor/b", options=["--read", ".", "--write", "vendor"]).ok()


def test_reading_the_root_keeps_the_home_private(postern):
    postern.write(postern.home / "token", "")
    postern.run("test -d /var/lib && test ! -e ~/token && touch /tmp/own", options=["--read", "/"]).ok()


def test_started_in_home_it_shares_nothing_and_says_so(postern):
    postern.write(postern.home / "token", "")
    result = postern.run("pwd; ls", cwd=postern.home)
    assert result.ok() == f"{postern.home}\n" and "empty inside" in result.stderr
    assert postern.run("ls", cwd=postern.home, options=["--read", postern.home]).ok() == "token\n"


@as_root
def test_started_in_a_temporary_directory_of_the_system_it_shares_nothing_and_says_so(postern):
    script = f"mount -t tmpfs none /var/tmp && cd /var/tmp && touch ticket && {postern.binary} run"
    result = postern.outside(["unshare", "-m", "sh", "-c", f"{script} ls"])
    assert result.ok() == "" and "empty inside" in result.stderr
    assert postern.outside(["unshare", "-m", "sh", "-c", f"{script} --write . ls"]).ok() == "ticket\n"


def test_it_runs_from_the_root_directory(postern):
    assert postern.run("pwd; ! touch file 2>/dev/null", cwd="/").ok() == "/\n"


def test_a_filesystem_policy_shows_only_what_it_lists(postern):
    read, write = (postern.mkdir(postern.directory / name) for name in ("read", "write"))
    postern.write("file", "")
    policy = files_policy(read_only=[str(read), "/no/such/path"], read_write=[str(write), "/tmp", "/dev/null"])
    script = f"pwd; ls; ls /opt 2>/dev/null; test -d {read} && ! touch {read}/a a && touch {write}/a /tmp/own"
    assert postern.run(script, policy=policy).ok() == f"{postern.work}\n"
    assert (write / "a").exists()


def test_include_workdir_outranks_read_only(postern):
    postern.run("touch a", policy=files_policy(include_workdir=True, read_only=[str(postern.work)])).ok()


@pytest.mark.parametrize("path, program, data", [
    (".nvm/versions/node/v1/bin", ".nvm/versions/node/v1/bin/tool", ".nvm/versions/node/v1/lib/data"),
    (".local/bin", ".local/share/pipx/venvs/tool/bin/tool", ".local/share/pipx/venvs/tool/lib/data"),
    ("conda/bin", "conda/bin/tool", "conda/lib/data"),
])
def test_a_tool_under_home_works_and_is_read_only(postern, path, program, data):
    program = postern.write(postern.home / program, TOOL, 0o755)
    postern.write(postern.home / data, "works\n")
    on_path = postern.mkdir(postern.home / path) / "tool"
    if on_path != program:
        on_path.symlink_to(program)
    env = {"PATH": f"{on_path.parent}:{postern.env['PATH']}"}
    assert postern.run(f"tool && ! touch {program}", env=env).ok() == "works\n"


@as_each_user
def test_the_user_and_the_machine_have_names(postern):
    name = postern.outside("id -un >/dev/null 2>&1 && id -un || echo sandbox").ok()
    script = "id -un; getent passwd $(id -u) | cut -d: -f6; getent hosts localhost $(uname -n) >/dev/null"
    assert postern.run(script).ok() == f"{name}{postern.home}\n"


@as_each_user
@needs_no_sandbox_directory
def test_run_as_sandbox_is_not_root_and_its_files_belong_to_the_caller(postern):
    postern.write("old", "", 0o600)
    policy = files_policy(include_workdir=True, read_write=["/sandbox"])
    policy["process"] = {"run_as_user": "sandbox", "run_as_group": "sandbox"}
    script = "id -un; id -gn; echo $HOME; test $(id -u) != 0 && echo more >>old && touch new /sandbox/a"
    for options in ([], ["--name", "kept"]):
        assert postern.run(script, policy=policy, options=options).ok().split() == ["sandbox", "sandbox", "/sandbox"]
    made = (postern.work / "new").stat()
    assert (made.st_uid, made.st_gid) == (postern.user.uid, postern.user.gid)


@as_each_user
def test_run_as_takes_numbers(postern):
    policy = {"version": 1, "process": {"run_as_user": 1234, "run_as_group": 5678}}
    assert postern.run("id -u; id -g; stat -c %u .", policy=policy).ok().split() == ["1234", "5678", "1234"]


@as_root
def test_with_run_as_the_host_does_not_take_the_workload_for_root(postern):
    shell = postern.shell(policy={"version": 1, "process": {"run_as_user": 1234}})
    assert shell.sh("true") == ""
    shell.send("echo by name >/dev/stdout\n")
    assert shell.read_line() == "by name"
    if "idmapped" in shell.stderr.text:
        pytest.skip("this file system has no idmapped mounts")
    assert 1234 in [Path(f"/proc/{pid}").stat().st_uid for pid in shell.descendants()]


@as_root
def test_root_works_in_another_users_directory_on_their_behalf(postern):
    os.chown(postern.work, 1234, 1234)
    postern.run("touch made").ok()
    assert (postern.work / "made").stat().st_uid == 1234


@needs_shared
def test_real_openshell_policies_run(postern):
    for name in ("openshell-quickstart", "community-openclaw", "fullsend-github-review"):
        text = (SHARED / f"conformance/real-policies/{name}.yaml").read_text()
        assert postern.run("touch file /tmp/file ~/file && echo ran", policy=text).ok() == "ran\n"


@pytest.mark.parametrize("abi", sorted({min(abi, LANDLOCK_ABI) for abi in (0, 1, 2, 3, 5, 6, 9)}))
def test_files_are_confined_and_can_be_moved_on_every_landlock_version(postern, abi):
    postern.write(postern.home / "token", "")
    script = "mkdir a b && touch a/f && python3 -c 'import os; os.rename(\"a/f\", \"b/f\")' && test ! -e ~/token"
    result = postern.run(f"{script} && ! touch /file 2>/dev/null", env=older_kernel(postern, abi))
    assert result.status == 0 and ("no usable Landlock" in result.stderr) == (abi < 2)


def test_a_hard_requirement_refuses_to_start_without_landlock(postern):
    policy = {"version": 1, "landlock": {"compatibility": "hard_requirement"}}
    result = postern.run("true", policy=policy, env=older_kernel(postern, 0))
    assert result.status == 125 and "requires Landlock" in result.stderr
    assert postern.run("true", policy=policy, env=older_kernel(postern, 1)).status == (0 if LANDLOCK_ABI else 125)


def test_without_landlock_a_writable_file_is_refused_as_input(postern):
    file = postern.write(postern.home / "input", "")
    result = postern.outside(f"{postern.binary} run -- true <{file}", env=older_kernel(postern, 0))
    assert result.status == 125 and "use a pipe" in result.stderr


def test_redirected_streams_can_be_opened_by_name(postern):
    postern.write(postern.home / "in", "text\n")
    postern.outside(f"{postern.binary} run -- sh -c 'cat /dev/stdin >/dev/stdout' <~/in >~/out").ok()
    assert (postern.home / "out").read_text() == "text\n"


def test_a_directory_that_holds_the_policy_still_takes_renames(postern):
    policy = postern.write("config/policy.yaml", {"version": 1})
    postern.python("import os; open('a', 'w'); os.rename('a', 'config/a')", policy=policy).ok()


def test_ordinary_system_calls_work(postern):
    postern.python("""
import multiprocessing, os, socket, threading
os.memfd_create("m"), os.pidfd_open(os.getpid()), socket.socketpair(), socket.if_nameindex()
socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
server = socket.create_server("own.sock", family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect("own.sock")
threading.Thread(target=multiprocessing.Lock).start()
""").ok()


@needs("keytool")
def test_the_java_store_holds_the_bundle_and_passes_its_own_check(postern):
    script = "keytool -list -cacerts -storepass changeit | grep -c trustedCert; grep -c BEGIN $SSL_CERT_FILE"
    stored, bundled = postern.run(script).ok().split()
    assert stored == bundled


@as_root
@pytest.mark.parametrize("target", ["/var/tmp/stub-resolv.conf", "/var/tmp/missing"])
def test_names_resolve_where_resolv_conf_is_a_link(postern, target):
    script = f"""mount -t tmpfs none /var/tmp && echo search host.test >/var/tmp/stub-resolv.conf &&
        mount -t tmpfs none /etc && ln -s {target} /etc/resolv.conf &&
        {postern.binary} run sh -c 'cat /etc/resolv.conf && getent ahostsv4 api.test'"""
    output = postern.outside(["unshare", "-m", "sh", "-c", script]).ok()
    assert "api.test" in output and "host.test" not in output
