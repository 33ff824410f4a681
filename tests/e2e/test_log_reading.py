"""`postern log` and `postern why`, on logs made by hand."""

import datetime
import json
import re
import shlex
import unicodedata

import pytest

from harness import needs
from harness.logs import denial, lines, parse, record, sealed

HOSTILE = "a\nb\r\x1b[2J\x1b]0;x\x07\x9b\u202e\0"


@pytest.fixture
def read(postern):
    def run(records, *options, **more):
        postern.write("log", records if isinstance(records, (str, bytes)) else lines(records))
        return postern.cli("log", *options, "log", **more)
    return run


def on_terminal(postern, *arguments, columns=100, **env):
    command = f"stty cols {columns} rows 50; " + shlex.join(map(str, [postern.binary, *arguments]))
    result = postern.outside(["script", "-qec", command, "/dev/null"], env={"TZ": "UTC", **env})
    return result.ok().replace("\r\n", "\n")


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_pipe_gets_the_lines_as_they_were_written(read):
    text = sealed([record(), denial(path="/\u00e9\n")], [record(later_key={"a": [1]})])
    assert read(text).ok() == text


SAMPLE = [
    record(path="/0", labels={"team": "web", "env": "ci"}, address="192.0.2.1"),
    denial(path="/1", host="evil.example", binary="/usr/bin/python3.11", script="/work/agent.py"),
    record(path="/2", sandbox="review-1", port=8443, time="2027-01-02T14:00:00.000000Z", labels={"team": "web"}),
    record(path="/3", decision="audit", reason="would deny", layer="mcp", time="2027-01-03T01:00:00.000000Z"),
    record(path="/4", host="cdn.test", error="connection refused", status=502),
]


@pytest.mark.parametrize("options, wanted", [
    ("--denied", "1"), ("--decision audit --decision deny", "13"), ("--failed", "4"), ("--sandbox review-*", "2"),
    ("--host API.test", "023"), ("--host *.test --host evil.example", "01234"), ("--host api.test:8443", "2"),
    ("--host 192.0.2.1", "0"), ("--host test", ""), ("--program curl", "0234"), ("--program python*", "1"),
    ("--program /usr/bin/curl --host cdn.test", "4"), ("--program agent.py", "1"), ("--layer mcp", "3"),
    ("--code no_*", "1"), ("--label team=web", "02"), ("--label team=w* --label env=ci", "0"),
    ("--since 2027-01-02T14:00Z", "23"), ("--until 2027-01-02T14:00:00Z", "014"), ("--since 2027-01-03", "3"),
    ("--since 2027-01-02T15:00+01:00 --until 2027-01-02T14:00:00.000001Z", "2"), ("-n 2", "34"), ("-n 0", ""),
    ("-n 9 --denied", "1"),
])
def test_filters_choose_records(read, options, wanted):
    found = parse(read(SAMPLE, *options.split(), env={"TZ": "UTC"}).ok())
    assert "".join(one["path"][1] for one in found) == wanted


def test_a_time_without_a_zone_is_local_and_a_length_counts_back_from_now(read):
    assert parse(read(SAMPLE, "--since", "2027-01-02 23:00", env={"TZ": "JST-9"}).ok()) == SAMPLE[2:4]
    now = datetime.datetime.now(datetime.timezone.utc)
    aged = [record(time=f"{now - datetime.timedelta(minutes=age):%FT%T.%fZ}") for age in (100, 80)]
    assert parse(read(aged, "--since", "1h30m").ok()) == aged[1:]


@pytest.mark.parametrize("options, cause", [
    ("--since yesterdayish", "not a time"), ("--since 2027-02-30", "not a time"), ("--decision denied", "allow, deny"),
    ("--nope", "no option --nope"), ("-x", "no option -x"), ("-n many", "not a number"), ("--label team", "NAME=VALUE"),
    ("--summary -f", "does not go with"), ("--color pink", "always, never"), ("other", "one log"),
])
def test_a_mistake_in_the_options_is_named(read, options, cause):
    result = read(SAMPLE, *options.split())
    assert (result.status, result.stdout) == (2, "") and cause in result.stderr


def test_what_is_no_log_is_an_error_but_an_unused_default_log_is_not(postern, read):
    for path, cause in ("missing", "No such file"), (".", "Is a directory"), (postern.binary, "not a decision log"):
        result = postern.cli("log", path)
        assert result.status == 1 and cause in result.stderr
    result = postern.cli("log")
    assert result.ok() == "" and "nothing has been logged" in result.stderr


@pytest.mark.parametrize("options", [(), ("--denied",)])
def test_a_torn_or_endless_line_is_skipped_with_a_note(read, options):
    first, last = denial(), denial()
    result = read(lines([first]) + '{"time":"2027\n' + "x" * 9_000_000 + "\n" + lines([last]) + '{"ti', *options)
    assert parse(result.ok()) == [first, last]
    assert re.findall(r"log:(\d+): skipped", result.stderr) == ["2", "3", "5"]


def test_a_log_saved_by_an_editor_or_another_tool_reads_the_same(postern, read):
    result = read("\ufeff" + "\r\n\r\n".join(json.dumps(one, sort_keys=True) for one in SAMPLE), "--denied")
    assert (parse(result.ok()), result.stderr) == ([SAMPLE[1]], "")
    assert parse(postern.cli("log", "-n", "2", "-", input=lines(SAMPLE)).ok()) == SAMPLE[3:]


def test_rotated_files_are_read_in_order_and_the_last_matches_are_found_in_them(postern, read):
    parts = [[denial(), *(record() for _ in range(2000))] for _ in range(3)]
    postern.write("log.999999", lines(parts[0]))
    postern.write("log.1000000", lines(parts[1]))
    postern.write("log.1", lines([denial()]))
    everything = sum(parts, [])
    assert parse(read(parts[2]).ok()) == everything
    for count in 3, 700, 2500, 9000:
        result = read(parts[2], "-n", str(count))
        assert (parse(result.ok()), result.stderr) == (everything[-count:], "")
    assert parse(read(parts[2], "-n", "2", "--denied").ok()) == [parts[1][0], parts[2][0]]


def test_following_loses_and_repeats_nothing_across_rotation_and_truncation(postern):
    follower = postern.spawn([postern.binary, "log", "-f", "log"])
    follower.stderr.read_until("waiting for log")
    records = [record() for _ in range(8)]

    def expect(*numbers):
        assert [json.loads(follower.read_line()) for _ in numbers] == [records[number] for number in numbers]

    log = postern.write("log", lines(records[:1]) + lines(records[1:2])[:50])
    expect(0)
    append(log, lines(records[1:3])[50:])
    log.rename(log.with_name("log.000001"))
    postern.write("log.000002", lines(records[3:4]))
    postern.write("log", lines(records[4:5]))
    expect(1, 2, 3, 4)
    log.rename(log.with_name("moved-by-logrotate"))
    postern.write("log", lines(records[5:7]))
    expect(5, 6)
    postern.write("log", lines(records[7:]))
    expect(7)
    assert "skipped" not in follower.stderr.text


def test_following_ends_when_its_reader_does(postern):
    postern.write("log", lines(SAMPLE))
    assert parse(postern.outside(f"{postern.binary} log -f log | head -n 1").ok()) == SAMPLE[:1]


@needs("script")
@pytest.mark.parametrize("columns", [80, 160])
def test_a_terminal_gets_aligned_rows_that_fit(postern, columns):
    records = [record(sandbox="\u65e5\u672c"), denial(reason="word " * 60), record(path="/\u65e5" * 200)]
    postern.write("log", lines(records))
    day, *rows = on_terminal(postern, "log", "log", columns=columns, NO_COLOR="1").splitlines()

    def width(text):
        return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in text)

    assert day == "Sat 2027-01-02 UTC" and rows[0].startswith("13:04:05") and rows[-1].endswith("\u2026")
    assert len({width(row[:row.index("GET api.test/")]) for row in rows if "GET" in row}) == 1
    assert max(map(width, rows)) <= columns and "".join(rows).count("word") == 60


@needs("script")
def test_colour_is_for_terminals_unless_asked_otherwise(postern, read):
    assert "\x1b" not in read(SAMPLE, "--text").ok()
    assert "\x1b[1;31mdeny" in read(SAMPLE, "--text", "--color", "always").ok()
    assert "\x1b[1;31mdeny" in on_terminal(postern, "log", "log")
    assert "\x1b" not in on_terminal(postern, "log", "log", NO_COLOR="1")
    assert parse(on_terminal(postern, "log", "--json", "log")) == SAMPLE


def test_the_workloads_text_stays_text(postern, read):
    keys = "sandbox binary host method path tool code reason error".split()
    hostile = denial(**dict.fromkeys(keys, HOSTILE), credentials=[HOSTILE], labels={HOSTILE: HOSTILE})
    rows = read([hostile], "--text").ok()
    assert rows.count("\n") == 4
    for shown in rows, read([hostile], "--text", "--summary").ok(), postern.cli("why", hostile["id"], "log").ok():
        assert r"a\x0ab\x0d\x1b[2J" in shown and shown.replace("\n", "").isprintable()


def test_the_summary_ranks_and_counts_a_stream_once(read):
    ended, cut, running = (record(phase="open", host="llm.test", bytes_received=10) for _ in range(3))
    records = [ended, cut, running, {**ended, "phase": "end", "bytes_received": 500}, {**cut, **denial(
        id=cut["id"], host="llm.test", phase="end", code="revoked")}, *SAMPLE, SAMPLE[1], SAMPLE[1], SAMPLE[1]]
    summary = json.loads(read(records, "--summary", "--top", "2").ok())
    assert [summary[key] for key in ("count", "allowed", "denied", "audited", "failed", "bytes_received")] == [
        11, 5, 5, 1, 1, 520]
    assert [(host["name"], host["count"], host["denied"]) for host in summary["hosts"]] == [
        ("evil.example", 4, 4), ("api.test", 3, 0)]
    assert summary["programs"][0]["name"] == "/usr/bin/curl" and summary["exact"]
    text = read(records, "--summary", "--text").ok()
    assert text.startswith("11 decisions: 5 allowed, 5 denied, 1 audited, 1 failed upstream\n")
    assert "4  no_matching_rule: python3.11 -> GET evil.example/1\n" in text


def test_the_summary_finds_the_top_host_among_more_than_it_can_track(read):
    records = [{"decision": "deny", "host": f"h{n}.test" if n % 100 else "top.test"} for n in range(50000)]
    summary = json.loads(read(records, "--summary").ok())
    assert (summary["count"], summary["exact"]) == (50000, False)
    assert (summary["hosts"][0]["name"], summary["hosts"][0]["count"]) == ("top.test", 500)


def test_why_shows_a_decisions_last_record_in_full(postern):
    opened = record(phase="open", id="01M1234567ABCDEFGHJKMNPQRS", labels={"team": "web"}, later_key=7)
    ended = {**opened, "phase": "end", "bytes_received": 12345}
    postern.write("log", lines([opened, *SAMPLE, ended]))
    shown = postern.cli("why", "mnpqrs", "--log", "log").ok()
    assert shown.startswith("allow  GET api.test/\n")
    assert all(re.search(rf"^{line}$", shown, re.M) for line in (
        "sha256 +" + "9f" * 32, "labels +team=web", "later_key +7", "bytes_received +12345"))
    assert json.loads(postern.cli("why", ended["id"], "--json", "--log", "log").ok()) == ended


@pytest.mark.parametrize("wanted, cause", [("ZZZZZZ", "no decision"), ("AAAAAA", "more than one"), ("AA", "at least")])
def test_why_refuses_an_unknown_or_ambiguous_id(postern, wanted, cause):
    postern.write("log", lines([record(id="1AAAAAA"), record(id="2AAAAAA")]))
    result = postern.cli("why", wanted, "--log", "log")
    assert result.status and not result.stdout and cause in result.stderr
