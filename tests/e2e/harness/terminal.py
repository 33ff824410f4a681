"""A terminal with an interactive shell on it."""

import contextlib
import errno
import io
import os
import signal
import subprocess

from lab.seal import as_user

from .process import Output

PROMPT = "<prompt>"


class Screen(io.FileIO):
    def read1(self):
        try:
            return self.read(4096)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return b""


class Terminal:
    """In the shell, `run` stands for `postern run --`. What is typed is not echoed."""

    def __init__(self, postern):
        self.master, slave = os.openpty()
        os.fchown(slave, postern.user.uid, -1)
        self._shell = subprocess.Popen(
            [*as_user(postern.user), "setsid", "--ctty", "bash", "--norc", "--noediting", "+o", "history", "-i"],
            stdin=slave, stdout=slave, stderr=slave, cwd=postern.work, env={**postern.env, "PS1": PROMPT})
        os.close(slave)
        self.screen = Output(Screen(os.dup(self.master)))
        self.expect(PROMPT)
        self.enter(f"stty -echo -onlcr; set -b; alias run='{postern.binary} run --'")

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        return self.screen.read_until(text)

    def enter(self, line):
        """Types a line, and returns what is shown before the next prompt."""
        self.type(line + "\n")
        return self.expect(PROMPT)

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            self._shell.send_signal(signal.SIGHUP)
        self._shell.wait()
        os.close(self.master)
        print(self.screen.text)
