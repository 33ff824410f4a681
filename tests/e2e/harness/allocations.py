"""Makes the allocations of one Postern process fail, through a preloaded library."""

import contextlib
import ctypes
import mmap
import subprocess

from .programs import compile_c

NEVER = 1 << 62


class Plan(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_int64) for name in "pid first last in_openssl in_first_thread count".split()),
                ("stack", ctypes.c_char * 4000)]


class Allocations:
    """Start Postern with `env`."""

    def __init__(self, postern):
        library = compile_c("failing_malloc", postern.directory / "failing_malloc.so", "-shared", "-fPIC", "-O1",
                            "-fno-builtin", "-fno-omit-frame-pointer")
        path = postern.write(postern.directory / "plan", bytes(Plan()))
        with path.open("r+b") as file:
            self._plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": library, "FAILING_MALLOC": path, "ASAN_OPTIONS": "verify_asan_link_order=0"}

    @contextlib.contextmanager
    def failing(self, pid, number, stack, *, in_openssl=False, in_first_thread=False, lasting=False):
        """Fails the allocation of that number, counting OpenSSL's or the others. If `lasting`, all later ones too.

        Afterwards `stack` has the frames of the first, for describe().
        """
        plan = self._plan
        plan.first, plan.last, plan.in_openssl = number, NEVER if lasting else number, in_openssl
        plan.in_first_thread, plan.count, plan.stack = in_first_thread, 0, b""
        plan.pid = pid
        try:
            yield plan
        finally:
            plan.pid = 0
            stack += plan.stack.decode().split("\n")[:-1]

    def count(self, pid, action, *, in_openssl=False):
        with self.failing(pid, NEVER, [], in_openssl=in_openssl):
            action()
        return self._plan.count


def describe(stack):
    names = []
    for line in stack:
        file, offset = line.rsplit(" ", 1)
        if not file.endswith("failing_malloc.so"):
            found = subprocess.run(["addr2line", "-fie", file, offset], capture_output=True, text=True)
            names += found.stdout.split("\n")[:-1:2]
    return " < ".join([name for name in names if not name.startswith(("arena_", "add_block", "??"))][:12])
