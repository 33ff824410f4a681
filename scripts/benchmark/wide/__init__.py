"""Each feature at its usual size and at ten times that, to show that cost grows no faster than the job."""

import os
import time

from ..bed import Bed
from . import commands, sandboxes, traffic
from .rows import Cost, Job, Row

# A round is not repeated once its job has taken this many seconds.
PATIENCE = 0.5
COLUMNS = "  {:46}{:>9}{:>9}{:>9}{:>8}{:>6}  {}"


def least(bed: Bed, job: Job, size: int) -> Cost:
    """Noise only ever adds."""
    end = time.monotonic() + PATIENCE
    costs = [job(size)]
    while len(costs) < bed.rounds and time.monotonic() < end:
        costs.append(job(size))
    return min(costs)


def show(bed: Bed, row: Row) -> None:
    usual, large = (least(bed, row.job, size) for size in (row.size, 10 * row.size))
    beside = ""
    if row.baseline:
        name, job = row.baseline
        beside = f"{large.seconds / least(bed, job, 10 * row.size).seconds:.2f}x {name}"
    print(COLUMNS.format(row.name, f"{row.size:,}", f"{1000 * usual.seconds:,.1f}", f"{1000 * large.seconds:,.1f}",
                         f"{large.seconds / usual.seconds:.1f}x", f"{large.peak_kib / 1024:.0f}", beside).rstrip(),
          flush=True)


def measure(bed: Bed) -> None:
    """$WIDE keeps to the rows whose names contain it."""
    print("\nwide: least CPU time, at the usual size and at ten times that. Growth over 10x is faster than the job's")
    print(COLUMNS.format("", "usual", "ms", "10x: ms", "growth", "MiB", "at 10x, beside"))
    for rows in (traffic.rows, sandboxes.rows, commands.rows):
        for row in rows(bed):
            if os.environ.get("WIDE", "") in row.name:
                show(bed, row)
