"""Places, and ways to wait."""

import os
import shutil
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
SHARED = REPOSITORY.parent / "shared"
NODE_MODULES = REPOSITORY / "tests/node_modules"
SERVERS = REPOSITORY / "tests/e2e/servers"
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
TIMEOUT = 60  # Seconds. Only a failing test waits this long.

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no ../shared beside the checkout")


def needs(*programs):
    """Skips a test when one of the programs is not installed."""
    missing = [program for program in programs if not shutil.which(program, path=PATH)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {' '.join(missing)}")


def descriptors_of(pid):
    if os.geteuid() != 0:
        pytest.skip("only root can list the descriptors of Postern's processes, which are not dumpable")
    return list(Path(f"/proc/{pid}/fd").iterdir())


def wait_until(condition, timeout=TIMEOUT):
    """Returns the first true value of condition(), for state that offers no event to wait on."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} is still false after {timeout} s")
        time.sleep(0.01)
    return value
