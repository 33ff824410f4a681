"""What `postern run` writes: the chain, rotation, crashes and a full disk."""

import json
import os
import signal

import pytest

from harness import endpoint, policy, rules, wait_until
from harness.logs import lines, parse, record, sealed

READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /**")))
SMALL_FILES = {"POSTERN_LOG_ROTATE_SIZE": "8K"}


def verify(postern, *arguments):
    return postern.cli("log", "verify", *arguments)


def run_logged(postern, command, log, **options):
    return postern.run(command, options=["--log", log], log=False, **options)


TAMPERINGS = {
    "edit": (lambda rows: rows[:3] + [rows[3].replace("GET", "PUT")] + rows[4:], "log:4-6"),
    "edit the last line": (lambda rows: rows[:-1] + [rows[-1].replace("4711", "4712")], "log:7-9"),
    "remove a line": (lambda rows: rows[:4] + rows[5:], "log:4-5"),
    "remove a seal's line": (lambda rows: rows[:2] + rows[3:], "log:1-5"),
    "remove the last line": (lambda rows: rows[:-1], "log:7-8"),
    "remove a batch": (lambda rows: rows[:3] + rows[6:], "log:4-6"),
    "remove the first batch": (lambda rows: rows[3:], "log:1-3"),
    "swap lines": (lambda rows: [rows[1], rows[0]] + rows[2:], "log:1-3"),
    "swap batches": (lambda rows: rows[:3] + rows[6:] + rows[3:6], "log:4-6"),
    "repeat a batch": (lambda rows: rows + rows[6:], "log:10-12"),
    "append": (lambda rows: rows + rows[:1], "log:10"),
    "strip the seals": (lambda rows: [row for row in rows if "chain" not in row], "log:1-6"),
}


@pytest.mark.parametrize("name", TAMPERINGS)
def test_verify_finds_tampering_and_a_later_run_does_not_hide_it(postern, name):
    tamper, place = TAMPERINGS[name]
    text = sealed(*([record() for _ in range(3)] for _ in range(3)))
    postern.write("log", text)
    assert verify(postern, "log").ok().startswith("ok: 9 records in 3 batches")
    postern.write("log", "".join(tamper(text.splitlines(keepends=True))))
    result = verify(postern, "log")
    assert result.status == 1 and result.stderr.startswith(f"postern: {place}: ")
    run_logged(postern, "curl https://api.test/", "log")
    assert verify(postern, "log").status == 1


def test_an_anchor_shows_that_whole_batches_were_cut_from_the_end(postern):
    batches = [[record()] for _ in range(3)]
    postern.write("log", sealed(*batches[:2]))
    head = json.loads(verify(postern, "--json", "log").ok())["head"]
    for count, status in (3, 0), (1, 1):
        postern.write("log", sealed(*batches[:count]))
        assert (verify(postern, "log").status, verify(postern, "--anchor", head, "log").status) == (0, status)


def test_records_are_versioned_and_hold_no_query_value_or_secret(postern, net):
    server = net.https("api.test")
    script = 'for m in GET PUT; do curl -X $m -H "Authorization: Bearer $KEY" "https://api.test/a?q=hush"; done'
    run_logged(postern, script, "log", policy=READS, secrets={"KEY@api.test": "made-up-secret"}).ok()
    text = (postern.work / "log").read_text()
    allowed, denied = parse(text)
    assert len(server.requests) == 1 and "hush" not in text and "made-up-secret" not in text
    assert (allowed["v"], allowed["credentials"], denied["decision"]) == (1, ["KEY"], "deny")
    assert allowed["bytes_received"] > 0 and denied["reason"] in postern.cli("why", denied["id"], "--log", "log").ok()


def test_many_runs_share_the_default_log_and_its_chain_across_rotations(postern, net):
    net.https("api.test")
    follower = postern.spawn([postern.binary, "log", "-f"])
    follower.stderr.read_until("waiting for")
    script = "for i in $(seq 10); do curl -s \"https://api.test/$i/[1-20]\"; done"
    runs = [postern.start(script, policy=READS, log=False, env=SMALL_FILES) for _ in range(4)]
    for run in runs:
        run.finish().ok()
    listed = parse(postern.cli("log").ok())
    assert len({(one["sandbox"], one["path"]) for one in listed}) == len(listed) == 800
    assert [json.loads(follower.read_line()) for _ in listed] == listed
    assert verify(postern).ok().startswith("ok: 800 records")
    files = sorted((postern.state / "log").iterdir())
    assert len(files) > 4 and {file.stat().st_mode & 0o777 for file in files} == {0o600}
    files[2].unlink()
    assert f"{files[3]}:1" in verify(postern).stderr


def test_retention_removes_the_oldest_files_and_a_named_log_is_never_rotated(postern):
    env = {**SMALL_FILES, "POSTERN_LOG_KEEP_SIZE": "40K"}
    for _ in range(8):
        postern.run("curl -s 'https://api.test/[1-25]'", log=False, env=env)
        run_logged(postern, "curl -s 'https://api.test/[1-25]'", "named", env=env)
    numbered = sorted((postern.state / "log").glob("*.jsonl.*"))
    assert numbered[0].suffix != ".000001" and sum(file.stat().st_size for file in numbered) <= 40 << 10
    assert "retention" in verify(postern).ok()
    assert sorted(file.name for file in postern.work.iterdir()) == ["named", "named.lineage"]
    assert verify(postern, "named").ok().startswith("ok: 200 records")


def test_a_bad_size_is_refused(postern):
    result = postern.run("true", log=False, env={"POSTERN_LOG_KEEP_SIZE": "lots"})
    assert result.status == 125 and "POSTERN_LOG_KEEP_SIZE is `lots`" in result.stderr


def test_a_write_that_a_crash_cut_short_verifies_and_is_mended_by_the_next_run(postern):
    text = sealed([record()], [record() for _ in range(40)])[:8192]
    log = postern.write("log", text)
    assert "cut short" in verify(postern, "log").ok()
    run_logged(postern, "curl https://api.test/", "log")
    assert parse(log.read_text())[:-1] == parse(text)
    assert "note" not in verify(postern, "log").ok()


def test_other_text_in_the_file_is_kept(postern):
    log = postern.write("log", lines([record()]) + "my notes")
    run_logged(postern, "curl https://api.test/", "log")
    assert log.read_text().split("\n")[1] == "my notes" and len(parse(postern.cli("log", "log").ok())) == 2


def test_the_log_verifies_after_its_proxy_is_killed_under_load(postern, net):
    net.nginx("api.test")
    log = postern.directory / "log"
    for _ in range(3):
        size = log.stat().st_size if log.exists() else 0
        run = postern.start("curl -s -o /dev/null 'https://api.test/[1-1000000]'", policy=READS, options=["--log", log],
                            log=False)
        wait_until(lambda: log.exists() and log.stat().st_size > size + 100_000)
        for pid in run.own_processes():
            if open(f"/proc/{pid}/comm").read() == "postern-proxy\n":
                os.kill(pid, signal.SIGKILL)
        run.close()
        assert parse(log.read_text()) and verify(postern, log).ok().startswith("ok")


def test_a_log_in_a_pipe_is_chained_too(postern):
    result = postern.outside(f"{postern.binary} run --log /dev/fd/3 -- curl -s 'https://api.test/[1-3]' 3>&1 >/dev/null"
                             f" | {postern.binary} log verify -")
    assert result.ok().startswith("ok: 3 records"), result.stderr


@pytest.fixture
def tiny_disk(postern, disk):
    return disk(postern.directory / "disk", 16)


def test_when_the_disk_fills_requests_are_denied_and_the_log_stays_whole(postern, net, tiny_disk):
    server = net.https("api.test")
    log = tiny_disk / "log"
    shell = postern.shell(policy=READS, options=["--log", log], log=False)
    wait_until(lambda: "No space left on device" in shell.sh("curl -s 'https://api.test/[1-20]'"))
    seen = len(server.requests)
    answer = shell.sh("curl -s -w '%{http_code}' https://api.test/after")
    assert "the decision log cannot be written: No space left on device" in answer and not answer.endswith("200")
    assert "No space left on device" in shell.finish().stderr and len(server.requests) == seen
    # The store of lineages has one of the four pages.
    assert log.stat().st_size > 11 << 10 and log.read_text().endswith("}\n")
    assert "note" not in verify(postern, log).ok()


def test_on_a_disk_that_is_already_full_not_even_the_first_request_leaves(postern, net, dns, tiny_disk):
    server = net.https("api.test")
    (tiny_disk / "filler").write_bytes(bytes(16 << 10))
    result = run_logged(postern, "curl -s https://api.test/", tiny_disk / "log", policy=READS)
    assert "No space left on device" in result.stdout and "No space left on device" in result.stderr
    assert server.saw_nothing and not dns.queries
