"""A child process whose output is collected as it comes."""

import contextlib
import os
import signal
import subprocess
import threading

from .util import TIMEOUT


class Output:
    def __init__(self, pipe):
        self.data = bytearray()
        self._taken = 0
        self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._collect, args=(pipe,), daemon=True).start()

    @property
    def text(self):
        return self.data.decode(errors="replace")

    def read_until(self, marker, timeout=TIMEOUT):
        """Waits for the marker, and returns the text between the last one read and it."""
        wanted = marker.encode()
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self.data.find(wanted, self._taken) >= 0, timeout)
            start, end = self._taken, self.data.find(wanted, self._taken)
            if end < 0:
                raise AssertionError(f"{marker!r} did not come after {bytes(self.data[start:])!r}")
            self._taken = end + len(wanted)
            return self.data[start:end].decode(errors="replace")

    def read(self, size, timeout=TIMEOUT):
        """Waits for that many more bytes, and returns them as text."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or len(self.data) >= self._taken + size, timeout)
            data = self.data[self._taken:self._taken + size]
            if len(data) < size:
                raise AssertionError(f"{size} bytes did not come, only {bytes(data)!r}")
            self._taken += size
            return data.decode(errors="replace")

    def wait_for_end(self, timeout=TIMEOUT):
        with self._changed:
            return self._changed.wait_for(lambda: self._ended, timeout)

    def _collect(self, pipe):
        with pipe:
            while not self._ended:
                data = pipe.read1()
                with self._changed:
                    self.data += data
                    self._ended = not data
                    self._changed.notify_all()


class Process:
    """Runs in a session of its own, so that close() ends all that it started and nothing else."""

    def __init__(self, command, **options):
        self.command = [str(word) for word in command]
        self._child = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                       stderr=subprocess.PIPE, start_new_session=True, **options)
        self.pid = self._child.pid
        self.stdout = Output(self._child.stdout)
        self.stderr = Output(self._child.stderr)

    def send(self, data):
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(data.encode() if isinstance(data, str) else data)
            self._child.stdin.flush()

    def read_line(self):
        return self.stdout.read_until("\n")

    def signal(self, number):
        self._child.send_signal(number)

    def wait(self, timeout=TIMEOUT):
        """Closes standard input, waits for the exit and for the end of the output, and returns the status."""
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.close()
        status = self._child.wait(timeout)
        if not (self.stdout.wait_for_end() and self.stderr.wait_for_end()):
            raise AssertionError(f"{self.command} left a process behind that holds its output open")
        return status

    def close(self):
        if self._child.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
