"""What a sandbox, with its lineage and sentinel, adds to a build of many short C files."""

import shutil
import subprocess
import time
from pathlib import Path

from lab import seal

from . import report
from .bed import Bed

SOURCES = Path(__file__).resolve().parents[2] / "common"
BUILD = ["sh", "-ec", 'for file in common/*.c; do gcc -O2 -D_GNU_SOURCE -I. -c "$file"; done']
BUILDS = 5


def measure(bed: Bed) -> None:
    directory = bed.new_directory()
    work = bed.new_directory(directory)
    shutil.copytree(SOURCES, work / "common")
    commands: dict[str, list[str | Path]] = {"Postern": [bed.postern, "run", "--"], "no sandbox": []}

    def milliseconds(command: list[str | Path]) -> float:
        start = time.perf_counter()
        subprocess.run([*seal.as_user(seal.ORDINARY), *command, *BUILD], check=True, cwd=work,
                       env={**bed.env, "HOME": str(directory / "home")}, stdin=subprocess.DEVNULL)
        return (time.perf_counter() - start) * 1000

    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(bed.rounds):
        builds = [{name: milliseconds(command) for name, command in commands.items()} for _ in range(BUILDS)]
        for name, values in samples.items():
            values.append(min(build[name] for build in builds))
    report.table("build: milliseconds to compile common/, at best (less is better)", samples)
