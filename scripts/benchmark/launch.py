"""The time to start a sandbox, run `true` in it and take it down."""

import subprocess
import time
from pathlib import Path
from statistics import median

from lab import seal

from . import report
from .bed import ORIGIN_H1, Bed
from .contenders import POLICY, REST

LAUNCHES = 50


def measure(bed: Bed) -> None:
    directory = bed.new_directory()
    work = bed.new_directory(directory)
    (directory / "policy.yaml").write_text(POLICY.format(host=ORIGIN_H1, rules=REST))
    commands: dict[str, list[str | Path]] = {
        "Postern": [bed.postern, "run", "--policy", "../policy.yaml", "--secret", f"TOKEN@{ORIGIN_H1}", "--"],
        "bubblewrap": ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"],
        "": [],  # What this program itself spends on a launch.
    }

    def milliseconds(command: list[str | Path]) -> float:
        start = time.perf_counter()
        subprocess.run([*seal.as_user(seal.ORDINARY), *command, "true"], check=True, cwd=work,
                       env={**bed.env, "HOME": str(directory / "home")}, stdin=subprocess.DEVNULL)
        return (time.perf_counter() - start) * 1000

    samples: dict[str, list[float]] = {name: [] for name in commands if name}
    for _ in range(bed.rounds):
        launches = [{name: milliseconds(command) for name, command in commands.items()} for _ in range(LAUNCHES)]
        for name, values in samples.items():
            values.append(median(launch[name] - launch[""] for launch in launches))
    report.table("launch: milliseconds added to running `true` (less is better)", samples)
