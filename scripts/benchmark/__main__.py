"""Measures Postern, with default settings, beside tuned peers in a network namespace with no route out."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from lab import seal

from . import build, console, idle, latency, launch, lineage, log, policy, pool, prove, scale, throughput
from .bed import Bed

WORKLOADS: dict[str, Callable[[Bed], None]] = {
    "keep-alive": throughput.keep_alive,
    "new": throughput.new_connections,
    "bulk": throughput.bulk,
    "upload": throughput.upload,
    "skip": throughput.tls_skip,
    "calls": throughput.calls,
    "pool": pool.measure,
    "h2": throughput.http2,
    "latency": latency.measure,
    "idle": idle.measure,
    "scale": scale.measure,
    "launch": launch.measure,
    "lineage": lineage.measure,
    "build": build.measure,
    "log": log.measure,
    "console": console.measure,
    "policy": policy.measure,
    "prove": prove.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many (default 3)")
    parser.add_argument("--seconds", type=float, default=2, help="each proxy's load in one round (default 2)")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")

    seal.gain_capabilities()
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="postern-bench-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        seal.seal(directory)
        with (seal.installed_postern(os.environ["POSTERN"], directory) as postern,
              Bed(directory, postern, options.rounds, options.seconds) as bed):
            bed.start_origin()
            print(f"Proxies run on CPU {bed.proxy_cpu}, clients and the origin on CPU {bed.load_cpu}. "
                  f"Figures are medians of {bed.rounds} rounds.")
            for workload in options.workloads or WORKLOADS:
                WORKLOADS[workload](bed)
                sys.stdout.flush()


main()
