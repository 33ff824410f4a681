"""The time that a proxy adds to one request."""

import re
from statistics import quantiles

from . import report
from .bed import SMALL, SMALL_SIZE, Bed
from .contenders import Contender, direct, line_up
from .throughput import H2LOAD
from .turns import TURN, take_turns


def check(output: str) -> None:
    """Goes by the size of the bodies, as h2load misses the status of a reply that has no reason phrase."""
    found = re.search(r"([1-9]\d*) done.*\((\d+)\) data", output, re.DOTALL)
    if not found or int(found[2]) < int(found[1]) * SMALL_SIZE:
        raise RuntimeError(f"the load did not run cleanly:\n{output}")


def percentiles(contender: Contender) -> list[float]:
    log = contender.work / "requests.tsv"
    microseconds = [int(line.split()[2]) for line in log.read_text().splitlines()]
    log.unlink()
    # A request that waited through the others' turns says nothing about this proxy.
    return quantiles([time for time in microseconds if time < TURN * 1e6], n=100)


def measure(bed: Bed) -> None:
    with direct(bed) as baseline, line_up(bed) as contenders:
        added: dict[int, dict[str, list[float]]] = {rank: {each.name: [] for each in contenders} for rank in (50, 99)}
        for _ in range(bed.rounds):
            command = f"{H2LOAD} --h1 -c1 --log-file=requests.tsv $URL{SMALL}"
            for outcome in take_turns([baseline, *contenders], command, bed.seconds):
                check(outcome.output)
            floor = percentiles(baseline)
            for contender in contenders:
                measured = percentiles(contender)
                for rank, samples in added.items():
                    samples[contender.name].append(measured[rank - 1] - floor[rank - 1])
    for rank, samples in added.items():
        report.table(f"latency: 1 KiB GETs on one connection, microseconds added at p{rank} (less is better)", samples)
