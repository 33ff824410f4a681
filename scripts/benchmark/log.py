"""How long `postern log` takes over a million records, one in ten of them a denial."""

import hashlib
import json
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from .bed import Bed

RECORDS, BATCH = 1_000_000, 100
READINGS = ["--denied", "--host h7.bench.test", "--last 20", "--json", "--text", "--summary", "--ocsf", "verify"]


def template(number: int) -> str:
    """A record with %d for its id, up to its closing brace."""
    denied = number % 10 == 0
    verdict = {"code": "no_matching_rule", "reason": "no rule allows it", "status": 403} if denied else {
        "code": "allowed", "credentials": ["TOKEN"], "status": 200, "bytes_sent": 142, "bytes_received": 1260}
    return json.dumps({
        "time": "2027-01-02T13:04:05.123456Z", "id": "01M1234567%016d", "decision": "deny" if denied else "allow",
        "layer": "http", "sandbox": f"build-{number % 7}", "revision": 1, "binary": "/usr/bin/curl",
        "sha256": "9f" * 32, "pid": 4711, "host": f"h{number % 13}.bench.test", "port": 443, "address": "192.0.2.1",
        "method": "GET", "path": f"/repos/owner/name/issues/{number}", "policy": "github", **verdict,
        "duration_ms": 0.214, "v": 1}, separators=(",", ":"))[:-1]


def write_log(path: Path, records: int) -> None:
    batch = "}\n".join(map(template, range(BATCH)))
    head = "0" * 32
    with path.open("w") as log:
        for first in range(0, records, BATCH):
            covered = batch % tuple(range(first, first + BATCH)) + f',"chain":"{head}:'
            head = hashlib.sha256(covered.encode()).hexdigest()[:32]
            log.write(f'{covered}{head}"}}\n')


def measure(bed: Bed) -> None:
    directory = bed.new_directory()
    log = directory / "decisions.jsonl"
    write_log(log, RECORDS)

    def seconds(reading: str) -> float:
        start = time.perf_counter()
        subprocess.run([bed.postern, "log", *reading.split(), log], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    print(f"\nlog: seconds for {RECORDS:,} records, {log.stat().st_size >> 20} MiB (less is better)")
    for reading in READINGS:
        print(f"  {reading:26}{median(seconds(reading) for _ in range(bed.rounds)):>10.3f}")
    shutil.rmtree(directory)
