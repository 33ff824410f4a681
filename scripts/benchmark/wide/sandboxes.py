"""Whole runs: the CPU time of Postern and of the workload."""

import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from lab import seal

from ..bed import ORIGIN_H1, PEER, Bed
from ..contenders import cpu_seconds
from . import client, origin, policies
from .rows import Cost, Desk, Job, Row
from .traffic import shared_proxy


def repeated(count: int, command: str) -> list[str]:
    return ["sh", "-ec", f"for i in $(seq {count}); do {command}; done"]


def large_program(desk: Desk, mb: int) -> Path:
    """A new file each time, so that its hash is not known."""
    path = desk.home / "bin/agent"
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    shutil.copy("/usr/bin/curl", path)
    os.truncate(path, mb * 10**6)
    with path.open("rb") as program:
        while program.read(1 << 20):
            pass
    return path


def rows(bed: Bed) -> Iterator[Row]:
    desk = Desk(bed)
    trusting: list[str | Path] = ["--upstream-ca", bed.ca.path]

    def first_run(mb: int) -> Cost:
        program = large_program(desk, mb)
        return desk.postern("run", "--allow", ORIGIN_H1, *trusting, "--read", program.parent, "--", program, "-sS",
                            "--cacert", "/.postern/ca.pem", f"https://{ORIGIN_H1}")

    yield Row("run: a new executable's first request, MB", 30, first_run,
              ("openssl sha256", lambda mb: desk.run("openssl", "sha256", large_program(desk, mb))))
    yield Row("run: processes", 1000, lambda count: desk.postern("run", "--", *repeated(count, "/bin/true")),
              ("no sandbox", lambda count: desk.run(*repeated(count, "/bin/true"))))
    yield Row("run: hosts in the policy", 1000, lambda count: desk.postern(
        "run", "--policy", desk.write("policy.json", policies.hosts(count)), "--", "true"))
    yield Row("run: programs in the policy", 100, lambda count: desk.postern(
        "run", "--policy", desk.write("policy.json", policies.programs(count)), "--", "true"))

    def with_secrets(count: int) -> Cost:
        desk.env.update({f"KEY_{i}": f"made-up-{i}-for-the-benchmark" for i in range(count)})
        return desk.postern("run", *(f"--secret=KEY_{i}@h{i}.test" for i in range(count)), "--", "true")

    yield Row("run: secrets", 6, with_secrets)

    def with_shares(count: int) -> Cost:
        return desk.postern("run", *(f"--read={bed.new_directory(desk.home)}" for _ in range(count)), "--", "true")

    yield Row("run: --read directories", 30, with_shares)

    @functools.cache
    def workspace(count: int) -> Desk:
        crowded = Desk(bed)
        for i in range(count):
            directory = crowded.work / f"package-{i % 100}/part-{i}"
            directory.mkdir(parents=True)
            os.chown(directory, seal.ORDINARY.uid, seal.ORDINARY.gid)
        return crowded

    yield Row("run: directories in the workspace", 2000, lambda count: workspace(count).postern("run", "--", "true"),
              ("find", lambda count: workspace(count).run("find", "-name", ".git")))

    with shared_proxy(bed) as (proxy, socket):
        def launches(count: int, options: str = "") -> Cost:
            before = cpu_seconds(proxy.pid)
            cost = desk.run(*repeated(count, f"{bed.postern} run {options} -- true"))
            return cost._replace(seconds=cost.seconds + cpu_seconds(proxy.pid) - before)

        yield Row("shared proxy: launches", 3, lambda count: launches(count, f"--daemon {socket}"),
                  ("embedded ones", launches))

    with origin.serving(bed):
        script = shutil.copy(client.__file__, desk.work)

        def requests(kind: str, *options: str | Path) -> Job:
            def job(count: int) -> Cost:
                (desk.home / "learned.yaml").unlink(missing_ok=True)
                return desk.postern("run", *options, *trusting, "--", "python3", "-S", script, PEER, kind, str(count))

            return job

        for kind, size, host in (("paths", 200, PEER), ("hosts", 100, "*.wide.test:80")):
            yield Row(f"run --learn: {kind}", size, requests(kind, "--learn", desk.home / "learned.yaml"),
                      ("--allow", requests(kind, "--allow", host)))
    shutil.rmtree(desk.home)
