"""The commands that work on policies, logs and suggestions."""

import functools
import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from .. import console
from ..bed import PEER, Bed, stop
from ..contenders import cpu_seconds, peak_kib
from ..log import write_log
from . import client, policies
from .rows import Cost, Desk, Job, Row

SHAPES: list[tuple[str, int, Callable[[int], str]]] = [
    ("hosts", 1000, policies.hosts), ("wildcard hosts", 1000, policies.wildcard_hosts), ("paths", 1000, policies.paths),
    ("query rules", 100, policies.queries), ("routes of one host", 100, policies.routes),
    ("programs for one host", 100, policies.programs), ("stars in a glob", 20, policies.stars)]
# With ten times the usual size of these, a proof runs out of steps.
PROVABLE = {"routes of one host": 30, "programs for one host": 10}
RECORDS = 100_000
SUGGESTIONS_EACH = 50  # the most that a sandbox drafts for one program and host


def policy_rows(desk: Desk) -> Iterator[Row]:
    def on(shape: Callable[[int], str], *arguments: str) -> Job:
        return lambda size: desk.postern("policy", *(
            str(desk.write("policy.json", shape(size))) if word == "FILE" else word for word in arguments))

    for name, size, shape in SHAPES:
        yield Row(f"policy validate: {name}", size, on(shape, "validate", "FILE"))
    for name, size, shape in SHAPES:
        yield Row(f"policy prove: {name}", PROVABLE.get(name, size), on(shape, "prove", "FILE", "--within", "FILE"))

    def check(policy: str, path: str, status: int) -> Cost:
        return desk.postern("policy", "check", "--policy", desk.write("policy.json", policy), "--binary",
                            "/usr/bin/curl", "GET", f"https://h1.test{path}", status=status)

    yield Row("policy check: a denial, paths", 1000, lambda count: check(policies.paths(count), "/v1/a/b", 1))
    yield Row("policy check: 4 KB path, stars in a glob", 20,
              lambda count: check(policies.stars(count), "/v1/" + "a" * 4000, 0))

    def batch(count: int) -> Cost:
        questions = "".join(json.dumps({"binary": "/usr/bin/curl", "host": "h1.test", "port": 443, "request": {
            "method": "GET", "target": f"/v1/a/r{i % 200}/b"}}) + "\n" for i in range(count))
        return desk.postern("policy", "check", "--batch", "--policy", desk.write("policy.json", policies.paths(100)),
                            given=desk.write("questions", questions))

    yield Row("policy check --batch: questions", 2000, batch)


def log_rows(desk: Desk) -> Iterator[Row]:
    @functools.cache
    def log(records: int) -> Path:
        path = desk.write(f"{records}.jsonl", "")
        write_log(path, records)
        return path

    def reading(*options: str) -> Job:
        return lambda records: desk.postern("log", *options, log(records))

    def tool(*command: str) -> tuple[str, Job]:
        return command[0], lambda records: desk.run(*command, log(records))

    def search(records: int) -> Cost:
        server = desk.bed.spawn([desk.bed.postern, "console", "--log", log(records)], desk.bed.proxy_cpu, desk.work,
                                stderr=subprocess.PIPE, HOME=desk.env["HOME"])
        try:
            console.seconds(next(iter(server.stdout or [])).strip(), console.SEARCHES["everything"])
            return Cost(cpu_seconds(server.pid), peak_kib(server.pid))
        finally:
            stop(server)

    yield Row("log --last 20: records", RECORDS, reading("--last", "20"))
    yield Row("log --denied: records", RECORDS, reading("--denied"), tool("grep", "-F", '"deny"'))
    yield Row("log --summary: records", RECORDS, reading("--summary"))
    yield Row("log --text: records", RECORDS // 10, reading("--text"))
    yield Row("log --ocsf: records", RECORDS // 10, reading("--ocsf"))
    yield Row("log verify: records", RECORDS, reading("verify"), tool("openssl", "sha256"))
    yield Row("why: records", RECORDS, lambda records: desk.postern("why", f"{4710:016}", "--log", log(records)),
              tool("grep", "-F", f"{4710:016}"))
    yield Row("console: records", RECORDS, search)


def review_rows(bed: Bed) -> Iterator[Row]:
    def denied(desk: Desk, policy: str, runs: int) -> Desk:
        script = shutil.copy(client.__file__, desk.work)
        for _ in range(runs):
            desk.postern("run", "--policy", desk.write("policy.yaml", policy), "--", "python3", "-S", script, PEER,
                         "denials", str(SUGGESTIONS_EACH))
        return desk

    @functools.cache
    def queue(count: int) -> Desk:
        return denied(Desk(bed), "version: 1\n", count // SUGGESTIONS_EACH)

    def first(desk: Desk) -> str:
        desk.postern("review", "list")
        return desk.output.read_text().splitlines()[1].split()[0]

    def approve(count: int) -> Cost:
        entries = "".join(f"  e{i}:\n    endpoints: [{{host: h{i}.test, port: 443}}]\n"
                          "    binaries: [{path: /usr/bin/curl}]\n" for i in range(count))
        desk = denied(Desk(bed), f"version: 1\nnetwork_policies:\n{entries}", 1)
        return desk.postern("review", "approve", first(desk))

    yield Row("review list: suggestions", 100, lambda count: queue(count).postern("review", "list"))
    yield Row("review show: suggestions", 100,
              lambda count: queue(count).postern("review", "show", first(queue(count))))
    yield Row("review approve: entries in the policy", 1000, approve)


def rows(bed: Bed) -> Iterator[Row]:
    desk = Desk(bed)
    yield from policy_rows(desk)
    yield from log_rows(desk)
    yield from review_rows(bed)
    shutil.rmtree(desk.home)
