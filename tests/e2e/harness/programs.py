"""Builds the small C programs in tests/e2e/programs."""

import subprocess

from .util import REPOSITORY


def compile_c(name, output, *options):
    subprocess.run(["gcc", "-D_GNU_SOURCE", REPOSITORY / f"tests/e2e/programs/{name}.c", "-o", output, *options],
                   check=True)
    return output
