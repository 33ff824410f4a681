"""What a run leaves behind to say what it decided: the log, and the summary at exit."""

import json
import threading

from harness import TIMEOUT, Response, Wire, head

TWO_REQUESTS = "curl -sS https://api.test/a; curl -sS -o /dev/null https://other.test/b"


def test_each_decision_is_one_line_and_runs_append(postern, net):
    net.https("api.test")
    log = postern.directory / "own.jsonl"
    for name in ("first", "second"):
        postern.run(TWO_REQUESTS, allow="api.test", log=False, options=["--log", log, "--name", name]).ok()
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert sorted((record["sandbox"], record["decision"]) for record in records) == [
        ("first", "allow"), ("first", "deny"), ("second", "allow"), ("second", "deny")]
    assert len({record["id"] for record in records}) == 4


def test_postern_log_reads_the_default_log(postern, net):
    net.https("api.test")
    postern.run(TWO_REQUESTS, allow="api.test", log=False).ok()
    [denial] = map(json.loads, postern.cli("log", "--denied", "--json").ok().splitlines())
    assert (denial["host"], denial["path"]) == ("other.test", "/b")
    assert all(host in postern.cli("log", "--text").ok() for host in ("api.test", "other.test"))


def test_a_decision_can_be_followed_while_the_sandbox_runs(postern):
    shell = postern.shell()
    shell.sh("true")
    follower = postern.spawn([postern.binary, "log", "-f", "--json", shell.log_path])
    shell.sh("curl https://other.test/")
    assert json.loads(follower.read_line())["host"] == "other.test"


def test_a_request_that_outlives_the_command_is_still_logged(postern, net):
    arrived = threading.Event()
    net.https("api.test", lambda request: arrived.set() or request.reader.read() or None)
    shell = postern.shell(allow="api.test")
    shell.send("curl https://api.test/slow &\n")
    assert arrived.wait(TIMEOUT)
    assert shell.finish().log.one(decision="allow")["path"] == "/slow"


def test_the_query_and_the_fields_are_not_logged(postern, net):
    net.https("api.test", Response(headers={"Set-Cookie": "private"}))
    result = postern.run("for host in api other; do curl -so /dev/null -b a=private https://$host.test/?key=private; "
                         "done", allow="api.test")
    assert len(result.log) == 2 and "private" not in json.dumps(result.log) + result.stderr


def test_nothing_is_allowed_once_the_log_cannot_be_written(postern, net):
    server = net.https("api.test")
    result = postern.run("until curl -s https://api.test/ | grep 'nothing is allowed'; do echo; done",
                         allow="api.test", log=False, options=["--log", "/dev/full"])
    assert "nothing is allowed" in result.stdout and "No space left" in result.stderr
    assert len(server.requests) == result.stdout.count("\n") - 1


def test_a_run_without_denials_says_nothing(postern, net):
    net.https("api.test")
    result = postern.run("curl -sS https://api.test/", allow="api.test")
    assert (result.ok(), result.stderr) == ("ok", "")


def test_the_summary_counts_repeats_and_leaves_output_and_status_alone(postern):
    result = postern.run("for i in 1 2 3; do curl -so /dev/null https://other.test/a; done; exit 7")
    assert (result.status, result.stdout) == (7, "")
    heading, line, hint = result.stderr.splitlines()
    assert "postern review list" in hint
    assert "3 denied" in heading and "3x" in line and result.log[0]["reason"] in line
    assert any(record["id"] in line for record in result.log)


def test_the_summary_stays_short(postern):
    result = postern.run("curl -s 'https://other.test/[1-500]' >/dev/null")
    assert len(result.log) == 500
    assert "500 denied" in result.stderr and len(result.stderr.splitlines()) < 25


def test_the_workload_cannot_steer_the_terminal_through_the_summary_or_the_log(postern):
    wire = Wire(postern, "api.test", allow="api.test")
    wire.send(head("GET /\x1b]0;title\x07"))
    wire.read_reply()
    result = wire.finish()
    assert result.log.one(decision="deny")
    assert "\x1b" not in result.stderr + postern.cli("log", "--text", wire.sandbox.log_path).ok()
