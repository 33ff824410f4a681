"""Work done for each second of a proxy's own CPU time."""

import re
from collections.abc import Callable, Sequence

from . import report
from .bed import LARGE, SMALL, Bed
from .contenders import Contender, line_up
from .turns import take_turns

AUTHORIZATION = '-H "Authorization: Bearer $TOKEN"'
WRK = f"wrk -t1 -d$DURATION --timeout 600s {AUTHORIZATION}"
H2LOAD = f"h2load -D$DURATION {AUTHORIZATION}"
UNITS = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}


def find(pattern: str, output: str) -> tuple[str, ...]:
    """A run with failures measures nothing, so it stops the benchmark."""
    found = re.search(pattern, output)
    if not found or re.search(r"Non-2xx|Socket errors| [1-9]\d* ([345]xx|failed|errored)", output):
        raise RuntimeError(f"the load did not run cleanly:\n{output}")
    return found.groups()


def wrk_requests(output: str) -> float:
    return int(find(r"([1-9]\d*) requests in", output)[0])


def wrk_megabytes(output: str) -> float:
    amount, unit = find(r"([\d.]+)(\w?B) read", output)
    return float(amount) * UNITS[unit] / 1e6


def h2load_requests(output: str) -> float:
    return int(find(r"([1-9]\d*) succeeded", output)[0])


def compare(bed: Bed, title: str, contenders: Sequence[Contender], command: str, work: Callable[[str], float]) -> None:
    samples: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    take_turns(contenders, command, min(bed.seconds, 0.4))  # Fills the pools and caches.
    for _ in range(bed.rounds):
        for contender, outcome in zip(contenders, take_turns(contenders, command, bed.seconds)):
            samples[contender.name].append(work(outcome.output) / outcome.cpu_seconds)
    report.table(title, samples)


def keep_alive(bed: Bed) -> None:
    with line_up(bed) as contenders:
        compare(bed, "keep-alive: 1 KiB GETs on 64 connections, requests per CPU-second", contenders,
                f"{WRK} -c64 $URL{SMALL}", wrk_requests)


def new_connections(bed: Bed) -> None:
    with line_up(bed) as contenders:
        compare(bed, "new: a full handshake for each GET, connections per CPU-second", contenders,
                f"{WRK} -c16 -H 'Connection: close' $URL{SMALL}", wrk_requests)


def bulk(bed: Bed) -> None:
    with line_up(bed, haproxy_buffer=256 << 10) as contenders:
        compare(bed, "bulk: one download, MB per CPU-second", contenders, f"{WRK} -c1 $URL{LARGE}", wrk_megabytes)


def http2(bed: Bed) -> None:
    def requests(output: str) -> float:
        find("Application protocol: h2", output)
        return h2load_requests(output)

    with line_up(bed, with_squid=False) as contenders:
        compare(bed, "h2: HTTP/2 GETs on 4 connections of 16 streams, requests per CPU-second", contenders,
                f"{H2LOAD} -c4 -m16 $URL{SMALL}", requests)
