"""`postern run` as a wrapper: arguments, streams, environment, signals, exit status and clean-up."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import NODE, as_each_user, needs, wait_until
from harness.kernel import older_kernel


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@as_each_user
def test_the_command_keeps_its_streams_directory_and_user(postern):
    result = postern.run("cat; echo error >&2; pwd; id -u; id -g", input="input\n")
    assert result.ok().split() == ["input", str(postern.work), str(postern.user.uid), str(postern.user.gid)]
    assert result.stderr == "error\n"


def test_arguments_arrive_unchanged_and_the_double_dash_is_optional(postern):
    result = postern.cli("run", "printf", "[%s]", "", "a b", "--help", "--", "$HOME", "é\n")
    assert result.ok() == "[][a b][--help][--][$HOME][é\n]"


@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -TERM $$", 143), ("kill -9 $$", 137)])
def test_the_exit_status_is_the_commands(postern, script, status):
    assert postern.run(script).status == status


def test_a_command_that_cannot_run_gives_126_and_a_missing_one_127(postern):
    plain = postern.run([postern.write("plain", "text")])
    assert (plain.status, "Permission denied" in plain.stderr) == (126, True)
    missing = postern.run(["no-such-command"])
    assert (missing.status, "no-such-command" in missing.stderr) == (127, True)


def test_a_command_that_is_not_shown_names_the_path_to_grant(postern):
    tool = postern.write(postern.home / "elsewhere/tool", "#!/bin/sh\necho ran\n", 0o755)
    result = postern.run([tool])
    assert (result.status, f"--read {tool.parent}" in result.stderr) == (127, True)
    assert postern.run([tool], options=["--read", tool.parent]).ok() == "ran\n"


@pytest.mark.parametrize("arguments, cause", [
    ([], "name a command"),
    (["--bogus", "true"], "no option --bogus"),
    (["--log"], "--log needs a value"),
    (["--read", "--", "true"], "--read needs a value"),
    (["--name", "../up", "true"], "--name takes"),
    (["--name=a", "--name=b", "true"], "only once"),
    (["--env", "=x", "true"], "--env needs a name"),
    (["--read", "/no/such/path", "true"], "/no/such/path"),
    (["--write", "/", "true"], "root directory"),
    (["--policy", "missing.yaml", "true"], "missing.yaml"),
    (["--log", "/no/such/log", "true"], "/no/such/log"),
])
def test_a_bad_command_line_gives_125_and_names_the_cause(postern, arguments, cause):
    result = postern.cli("run", *arguments)
    assert (result.status, result.stdout) == (125, "")
    assert cause in result.stderr


def test_help_lists_the_options(postern):
    assert "--upstream-ca FILE" in postern.cli("run", "--help").ok()


def test_only_harmless_variables_and_those_asked_for_are_passed(postern):
    caller = {"TERM": "vt100", "API_TOKEN": "made-up", "PASSED": "a=b c", "HTTPS_PROXY": "http://proxy.test"}
    options = ["--env", "PASSED", "--env", "SET=1", "--env=EMPTY=", "--env", "UNSET", "--env", "LANG=C"]
    inside = dict(line.split("=", 1) for line in postern.run(["env"], env=caller, options=options).ok().splitlines())
    assert {"TERM": "vt100", "PASSED": "a=b c", "SET": "1", "EMPTY": "", "LANG": "C"}.items() <= inside.items()
    assert not {"API_TOKEN", "HTTPS_PROXY", "POSTERN_HOME", "UNSET"} & inside.keys()


def test_env_does_not_pass_the_real_value_of_a_secret(postern):
    result = postern.run("echo $TOKEN", secrets={"TOKEN@api.test": "made-up-value"}, options=["--env", "TOKEN"])
    assert result.ok().strip() and "made-up-value" not in result.stdout


def test_closing_standard_output_is_seen_while_the_command_runs(postern):
    running = postern.start("exec >&-; read line")
    assert running.stdout.wait_for_end()
    assert is_alive(running.pid)


def test_it_starts_with_closed_streams(postern):
    assert postern.outside(f"{postern.binary} run -- sh -c 'echo lost; exit 3' <&- >&- 2>&-").status == 3


def test_ignored_and_blocked_signals_are_inherited_as_they_were(postern):
    caller = ["env", "--ignore-signal=HUP,CHLD", "--block-signal=USR1"]
    probe = ["grep", "^Sig[BI]", "/proc/self/status"]
    wrapped = postern.outside([*caller, postern.binary, "run", "--", *probe])
    assert wrapped.ok() == postern.outside([*caller, *probe]).ok()


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "WINCH"])
def test_a_signal_to_postern_reaches_the_command(postern, name):
    running = postern.start(f"trap 'exit 9' {name}; sleep 60 & echo ready; wait")
    running.read_line()
    running.signal(signal.Signals[f"SIG{name}"])
    assert running.finish().status == 9


@needs("strace")
def test_a_command_that_ends_while_a_signal_is_passed_to_it_ends_the_run(postern):
    """strace holds init at the first call of passing a signal on."""
    holding = ["strace", "-fqq", "--trace=getpgid", "--inject=getpgid:delay_enter=300ms"]
    running = postern.spawn([*holding, postern.binary, "run", "--", "sh", "-c", "echo ready; cat; exit 9"],
                            env={"ASAN_OPTIONS": "detect_leaks=0"})
    running.read_line()
    os.kill(running.descendants()[0], signal.SIGWINCH)
    running.stderr.read_until("getpgid(2")
    assert running.finish().status == 9


def test_a_signal_to_the_process_group_reaches_the_commands_children(postern):
    running = postern.start("trap : TERM; sh -c 'echo ready; exec sleep 60'; echo child $?")
    running.read_line()
    os.killpg(running.pid, signal.SIGTERM)
    assert running.read_line() == "child 143"


def test_orphans_are_reaped_and_do_not_outlive_the_command(postern):
    script = "pid=$(sh -c 'true & echo $!'); while test -e /proc/$pid; do sleep 0.01; done; setsid sleep 600 &"
    assert postern.run(script).status == 0


@as_each_user
@pytest.mark.parametrize("victim, status", [(None, -9), ("sandbox-init", 137), ("postern-super", 125)])
def test_sigkill_leaves_nothing_behind(postern, victim, status):
    running = postern.start("touch /tmp/left-behind; setsid sleep 600 & echo ready; sleep 600")
    running.read_line()
    processes = running.descendants()
    os.kill(running.named(victim) if victim else running.pid, signal.SIGKILL)
    assert running.finish().status == status
    wait_until(lambda: not any(map(is_alive, processes)))
    assert not list(postern.work.iterdir()) and not list(postern.home.iterdir())
    assert str(postern.work) not in Path("/proc/thread-self/mountinfo").read_text()


def test_a_lost_proxy_is_reported_and_the_command_goes_on(postern):
    shell = postern.shell()
    shell.sh("true")
    os.kill(shell.named("postern-proxy"), signal.SIGKILL)
    shell.stderr.read_until("the proxy was lost")
    assert shell.sh("echo alive") == "alive\n"
    assert shell.finish().status == 0


@as_each_user
def test_the_proxy_is_confined(postern):
    shell = postern.shell()
    shell.sh("true")
    status = Path(f"/proc/{shell.named('postern-proxy')}/status").read_text()
    assert all(line in status for line in ("Seccomp:\t2", "NoNewPrivs:\t1", "CapPrm:\t0000000000000000"))


def test_the_default_log_is_in_the_state_directory(postern):
    postern.run("curl -s https://denied.test/", log=False)
    assert "denied.test" in (postern.state / "log/decisions.jsonl").read_text()


@as_each_user
def test_doctor_finds_what_a_sandbox_needs(postern):
    lines = postern.cli("doctor", "--json").ok().splitlines()
    checks = {line["check"]: line["status"] for line in map(json.loads, lines)}
    assert {checks[name] for name in ("namespaces", "mounts", "network capture", "seccomp")} == {"ok"}


def test_without_user_namespaces_run_and_doctor_give_the_cause_and_a_fix(postern):
    env = older_kernel(postern, user_namespaces=False)
    run, doctor = postern.run("echo ran", env=env), postern.cli("doctor", env=env)
    assert (run.status, run.stdout, doctor.status) == (125, "", 1)
    for text in (run.stderr, doctor.stdout):
        assert "cannot make a user namespace" in text and ("--security-opt" in text or "sudo" in text)


def test_doctor_reports_a_kernel_without_landlock(postern):
    assert "limited  Landlock" in postern.cli("doctor", env=older_kernel(postern, landlock_abi=0)).ok()


def test_the_apparmor_profile_names_this_executable(postern):
    profile = postern.cli("doctor", "--apparmor").ok()
    assert f'"{postern.binary}"' in profile and "userns," in profile


def test_it_takes_the_sockets_that_node_gives_as_streams_and_needs_no_session(postern):
    source = """const run = require('child_process').spawnSync(process.argv[1], ['run', 'cat'],
        { input: 'text', detached: true });
        process.stdout.write(`${run.status} ${run.stdout}${run.stderr}`)"""
    assert postern.outside([NODE, "-e", source, postern.binary]).ok() == "0 text"


@pytest.mark.parametrize("home", ["read-only", "read-only/missing"])
def test_without_a_writable_home_it_asks_for_a_log_and_then_runs(postern, home):
    postern.mkdir("../read-only").chmod(0o555)
    env = {"HOME": str(postern.directory / home), "POSTERN_HOME": ""}
    result = postern.run("true", env=env, log=False)
    assert result.status == 125 and "pass --log" in result.stderr
    postern.run("touch ~/file", env=env).ok()


def test_several_first_runs_can_start_at_once(postern):
    runs = [postern.start(["echo", str(number)], options=["--name", "one"], log=False) for number in range(6)]
    assert [run.finish().ok() for run in runs] == [f"{number}\n" for number in range(6)]


def test_paths_may_hold_any_byte(postern):
    script = f"""name=$(printf 'a\\377\\n: b') && mkdir "$name" && cd "$name" && cp /bin/echo "$name" &&
        HOME=$PWD/home && mkdir home && {postern.binary} run --log "log$name" "./$name" text"""
    assert postern.outside(script).ok() == "text\n"


def test_variables_meant_for_another_programs_libevent_do_not_stop_the_proxy(postern, net):
    net.https("api.test")
    env = {"EVENT_NOEPOLL": "1", "EVENT_NOPOLL": "1"}
    assert postern.run("curl -sS https://api.test/", allow="api.test", env=env).ok() == "ok"
