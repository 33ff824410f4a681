"""The cost of a policy's size. policy_scale.c, built beside $POSTERN, does the measuring."""

import os
import subprocess
from pathlib import Path

from .bed import Bed


def measure(_bed: Bed) -> None:
    program = Path(os.environ["POSTERN"]).parent / "scripts/benchmark/policy_scale"
    if program.exists():
        subprocess.run([program], check=True)
    else:
        print("\npolicy: not measured, as $POSTERN is not in the directory where it was built")
