"""What Postern keeps: the samples in formats/ still read, and a newer version is refused by name and left alone.

formats/N is a state directory that was written with version N of the formats. Its keys are made up.
"""

import contextlib
import json
import re
import sqlite3
from pathlib import Path

import pytest

from harness.logs import denial, lines, parse

SAMPLE = Path(__file__).parent / "formats/1"
DELETE = "01MBGS9Q8J8Z3ME8C23YKYXHXH"


@pytest.fixture
def state(postern):
    for path in SAMPLE.rglob("*"):
        if path.is_file():
            content = path.read_bytes().replace(b"WORK/", bytes(postern.work) + b"/")
            postern.write(postern.state / path.relative_to(SAMPLE), content, 0o600)
    return postern.state


def make_newer(path):
    if path.name == "review.db":
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2")
    else:
        old = path.read_bytes()
        path.write_bytes(re.sub(rb'("v": ?)1', rb"\g<1>2", old.replace(b"POSTERN\1", b"POSTERN\2")))


def test_the_log_reads_verifies_and_is_extended(postern, state):
    assert [record["method"] for record in parse(postern.cli("log").ok())] == ["POST", "DELETE", "PUT"]
    assert json.loads(postern.cli("why", DELETE, "--json").ok())["why"]["call"]["prompt"] == "Tidy up."
    postern.run("curl -s https://api.test/", log=False).ok()
    assert postern.cli("log", "verify", "--anchor", "e3a1a01ffd2088bc78fddf8220258bb3").ok().startswith("ok: 4 records")


def test_the_stored_credential_is_sent(postern, net, state):
    server = net.https("api.test")
    postern.run('curl -sS -H "Authorization: Bearer $SAMPLE" https://api.test/', allow="api.test",
                options=["--provider", "sample"]).ok()
    assert server.requests[0].headers["Authorization"] == "Bearer made-up-sample-value-0123456789"


def test_the_review_database_keeps_suggestions_and_decisions(state, review):
    assert review.only()["summary"] == "DELETE /items/a" and review("history")["reason"] == "not needed"
    review("undo", "ddefa0ba1dea")
    assert len(review.lines("list")) == 2


def change_rows(state, statement):
    with contextlib.closing(sqlite3.connect(state / "review.db")) as database, database:
        database.execute(statement)


def test_a_suggestion_that_holds_a_nul_is_still_listed(state, review):
    change_rows(state, r"""UPDATE suggestions SET item = '{"sample": "a\u0000b", ' || substr(item, 2)""")
    assert review.only()["summary"] == "DELETE /items/a"


def test_a_damaged_decision_is_not_passed_over(postern, state):
    change_rows(state, "UPDATE decisions SET item = substr(item, 2)")
    result = postern.cli("review", "history")
    assert result.status and "review.db" in result.stderr and "a row cannot be read" in result.stderr


def test_a_shared_proxys_files_stay_protected(postern, state):
    postern.write("hidden.key", "made up")
    ceiling = postern.write("ceiling.yaml", "kept")
    assert "made up" not in postern.run("cat hidden.key; echo changed >ceiling.yaml").stdout
    assert ceiling.read_text() == "kept"


@pytest.mark.parametrize("file, command", [
    ("log/decisions.jsonl", "log"),
    ("log/decisions.jsonl", "log --summary"),
    ("log/decisions.jsonl", "log --last 1 --host other.test"),
    ("log/decisions.jsonl", "log --follow"),
    ("log/decisions.jsonl", "log verify"),
    ("log/decisions.jsonl", f"why {DELETE}"),
    ("log/decisions.jsonl", "run -- curl https://api.test/"),
    ("secrets/store", "secret list"),
    ("secrets/store", "secret add other --host api.test"),
    ("secrets/store", "run --provider sample -- true"),
    ("review.db", "review list"),
    ("review.db", "review reject b97dba175eed"),
    ("served/7c290d990638395f", "run -- true"),
])
def test_a_newer_version_is_refused_by_name(postern, state, file, command):
    make_newer(state / file)
    before = (state / file).read_bytes()
    result = postern.cli(*command.split(), input="made-up")
    assert result.status and not result.stdout and (state / file).read_bytes() == before
    assert file in result.stderr and "has version 2, from a newer Postern" in result.stderr


def test_a_newer_lineage_is_refused_and_its_decision_is_still_shown(postern, state):
    make_newer(state / "log/decisions.jsonl.lineage")
    result = postern.cli("why", DELETE)
    assert "DELETE" in result.stdout and "Tidy up." not in result.stdout
    assert "the lineage has version 2, from a newer Postern" in result.stdout + result.stderr


def test_a_workloads_text_is_not_taken_for_a_version(postern):
    log = postern.write("log", lines([denial(path='/"v":9', labels={"v": "9"}, reason='"v')]))
    assert len(parse(postern.cli("log", log).ok())) == 1
