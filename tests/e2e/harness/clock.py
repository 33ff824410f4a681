"""Moves Postern's clocks, through a preloaded library."""

import struct

from .programs import compile_c
from .util import wait_until


class Clock:
    """Start Postern with `env`."""

    def __init__(self, directory):
        library = compile_c("shifted_clock", directory / "clock.so", "-shared", "-fPIC")
        self._file = directory / "shift"
        self._file.write_bytes(bytes(8))
        self._shift = 0
        self.env = {"LD_PRELOAD": library, "CLOCK_SHIFT": self._file, "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def shift_to(self, seconds):
        self._shift = seconds
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", seconds))

    def run_until(self, condition, step):
        """Keeps moving on by `step` seconds, since one cannot tell when Postern has set its deadline."""
        return wait_until(lambda: condition() or self.shift_to(self._shift + step))
