"""The terminal and job control work as if the command were not wrapped."""

import fcntl
import struct
import termios

import pytest

from harness import assert_no_sanitizer_report
from harness.terminal import PROMPT, Terminal

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
WAITS = "python3 -c 'import signal, time; signal.signal(2, signal.SIG_DFL); print(\"ready\"); time.sleep(60)'"
ECHOES = "sh -c 'echo ready; while read line; do echo \"got $line\"; done'"


@pytest.fixture
def terminal(postern):
    terminal = Terminal(postern)
    yield terminal
    terminal.close()
    assert_no_sanitizer_report(terminal.screen.text)


def start(terminal, line):
    terminal.type(line + "\n")
    terminal.expect("ready\n")


def test_the_command_has_the_terminal_and_can_name_it(terminal):
    shown = terminal.enter("run sh -c 'tty; echo one >/dev/tty; echo two >/dev/stdout; echo three >$(tty)'")
    assert shown == "/dev/console\none\ntwo\nthree\n"


def test_the_command_can_make_terminals_of_its_own(terminal):
    assert terminal.enter("run python3 -c 'import os; print(os.ttyname(os.openpty()[1]))'") == "/dev/pts/0\n"


def test_ctrl_c_arrives_once(terminal):
    start(terminal, "run python3 -c 'import signal as s; s.pthread_sigmask(s.SIG_BLOCK, {2}); print(\"ready\"); "
                    "s.sigwait({2}); print(\"first\"); input(); print(s.sigpending())'")
    terminal.type(CTRL_C)
    terminal.expect("first\n")
    assert terminal.enter("") == "set()\n"


@pytest.mark.parametrize("line", [
    "for i in 1 2; do {run} {waits}; echo carried on; done",
    "for i in 1 2; do {run} {waits} </dev/null; echo carried on; done",
    "bash script",
])
def test_ctrl_c_ends_the_loop_or_script_around_the_command(terminal, postern, line):
    run = f"{postern.binary} run --"
    postern.write("script", f"{run} {WAITS}\necho carried on\n")
    start(terminal, line.format(run=run, waits=WAITS))
    terminal.type(CTRL_C)
    assert "carried on" not in terminal.expect(PROMPT)
    assert terminal.enter("echo $?") == "130\n"


@pytest.mark.parametrize("line", [f"run {ECHOES}", "sh script", f"run {ECHOES} | cat"])
def test_ctrl_z_suspends_the_job_and_fg_resumes_it(terminal, postern, line):
    postern.write("script", f"{postern.binary} run -- {ECHOES}\nexit\n")
    start(terminal, line)
    for word in ("one", "two"):
        terminal.type(f"{word}\n")
        terminal.expect(f"got {word}\n")
        terminal.type(CTRL_Z)
        assert "Stopped" in terminal.expect(PROMPT)
        terminal.type("fg\n")
    terminal.type(CTRL_D)
    terminal.expect(PROMPT)
    assert terminal.enter("echo $?") == "0\n"


def test_a_background_job_stops_when_it_reads_the_terminal(terminal):
    terminal.type(f"run {ECHOES} &\n")
    terminal.expect("Stopped")
    terminal.type("fg\nhello\n")
    terminal.expect("got hello\n")


def test_a_pager_at_the_end_of_a_pipeline_keeps_the_terminal(terminal):
    start(terminal, "run yes | sh -c 'read y; echo ready; read key </dev/tty; echo \"key $key\"'")
    assert terminal.enter("q") == "key q\n"


@pytest.mark.parametrize("shell", ["bash --norc --noediting", "dash"])
@pytest.mark.parametrize("line", ["{command}", "sh script"])
def test_a_shell_inside_has_job_control_and_gives_the_terminal_back(terminal, postern, shell, line):
    command = f"{postern.binary} run --env 'PS1=<inner>' -- {shell} -i"
    postern.write("script", f"{command}\nstatus=$?\nread line\necho \"$line\"\nexit $status\n")
    terminal.type(line.format(command=command) + "\n")
    assert terminal.expect("<inner>") == ""
    start(terminal, WAITS)
    terminal.type(CTRL_Z)
    assert "Stopped" in terminal.expect("<inner>")
    terminal.type("kill -9 %1; fg; exit 7\n")
    if line == "sh script":
        terminal.type("after\n")
        terminal.expect("after\n")
    terminal.expect(PROMPT)
    assert terminal.enter("echo $?") == "7\n"


def test_a_new_window_size_reaches_the_command(terminal):
    start(terminal, "run sh -c 'trap \"stty size; exit\" WINCH; sleep 60 & echo ready; wait'")
    fcntl.ioctl(terminal.master, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    assert terminal.expect(PROMPT) == "31 97\n"
