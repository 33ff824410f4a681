"""Measures Postern, with default settings, beside tuned peers in a network namespace with no route out."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from lab import seal

from . import (build, chart, console, goals, idle, latency, launch, lineage, log, policy, pool, prove, remote,
               scale, throughput, wide)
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
    "remote": remote.measure,
    "wide": wide.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many (default 3)")
    parser.add_argument("--seconds", type=float, default=2, help="each proxy's load in one round (default 2)")
    parser.add_argument("--openssl", type=Path, metavar="DIR", help="run the proxies on the OpenSSL 3 libraries in DIR")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios as SVG")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    if options.openssl and not (options.openssl / "libssl.so.3").exists():
        parser.error(f"there is no libssl.so.3 in {options.openssl}")

    seal.gain_capabilities()
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="postern-bench-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        seal.seal(directory)
        with (seal.installed_postern(os.environ["POSTERN"], directory) as postern,
              Bed(directory, postern, options.rounds, options.seconds) as bed):
            if options.openssl:
                bed.use_openssl(options.openssl)
            bed.start_origin()
            print(f"Proxies run on CPU {bed.proxy_cpu}, clients and the origin on CPU {bed.load_cpu}. "
                  f"Figures are medians of {bed.rounds} rounds.")
            for workload in options.workloads or WORKLOADS:
                WORKLOADS[workload](bed)
                sys.stdout.flush()
    goals.print_table()
    if options.chart:
        chart.draw(options.chart)


main()
