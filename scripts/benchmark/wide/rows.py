"""What a row of the table is, and the cost of a command."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lab import seal

from ..bed import Bed


class Cost(NamedTuple):
    seconds: float  # of CPU time
    peak_kib: int  # of the largest process


Job = Callable[[int], Cost]


@dataclass
class Row:
    name: str  # It ends in what the size counts.
    size: int
    job: Job
    baseline: tuple[str, Job] | None = None


class Desk:
    """A working directory and a home, where the ordinary user runs commands."""

    def __init__(self, bed: Bed) -> None:
        self.bed, self.home = bed, bed.new_directory()
        self.work = bed.new_directory(self.home)
        self.env = {**bed.env, "HOME": str(self.home / "home")}
        self._wrappers = 0.0
        self._wrappers = min(self.run("true") for _ in range(5)).seconds

    def write(self, name: str, text: str) -> Path:
        path = self.home / name
        path.write_text(text)
        os.chown(path, seal.ORDINARY.uid, seal.ORDINARY.gid)
        return path

    def run(self, *command: str | Path, status: int = 0, given: Path = Path("/dev/null")) -> Cost:
        """With all that it starts. Its standard output is then in `output`."""
        self.output, errors = self.home / "output", self.home / "errors"
        # A child of Python's would start with Python's peak.
        wrapped = [*seal.as_user(seal.ORDINARY), "time", "--quiet", "--format=\n%M", *command]
        with given.open() as stdin, self.output.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(wrapped, cwd=self.work, env=self.env, stdin=stdin, stdout=stdout, stderr=stderr)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(process.returncode) != status:
            raise RuntimeError(f"{command} failed:\n{errors.read_text()[-2000:]}{self.output.read_text()[:2000]}")
        return Cost(usage.ru_utime + usage.ru_stime - self._wrappers, int(errors.read_text().split()[-1]))

    def postern(self, *arguments: str | Path, status: int = 0, given: Path = Path("/dev/null")) -> Cost:
        return self.run(self.bed.postern, *arguments, status=status, given=given)
