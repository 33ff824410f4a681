"""Runs the postern executable as a user would."""

import itertools
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from lab.seal import as_user

from .process import Process
from .util import PATH, TIMEOUT, descriptors_of, wait_until

SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|: runtime error: ")


def assert_no_sanitizer_report(text):
    if SANITIZER_REPORT.search(text):
        raise AssertionError(f"a sanitizer reported:\n{text}")


class Log(list):
    """The decision log, as a list of dicts."""

    @classmethod
    def read(cls, path):
        """A long stream is logged while it is open and again at its end. Only its latest record is kept."""
        lines = path.read_text().split("\n")[:-1] if path and path.exists() else []
        return cls({record["id"]: record for record in map(json.loads, lines)}.values())

    def where(self, **fields):
        return Log(record for record in self if all(record.get(key) == value for key, value in fields.items()))

    def one(self, **fields):
        """The only record with these values."""
        found = self.where(**fields)
        assert len(found) == 1, f"{len(found)} records have {fields} in:\n" + "\n".join(map(json.dumps, self))
        return found[0]


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    log: Log

    def ok(self):
        """Asserts that the status is 0, and returns standard output."""
        assert self.status == 0, self.stderr
        return self.stdout


class Running(Process):
    """A postern command that has not ended yet."""

    def __init__(self, command, log_path, **options):
        super().__init__(command, **options)
        self.log_path = log_path

    @property
    def log(self):
        return Log.read(self.log_path)

    def wait_for_record(self, **fields):
        return wait_until(lambda: self.log.where(**fields))[0]

    def sh(self, script):
        """For Postern.shell(): runs the script, and returns its output with standard error mixed in."""
        self.send(f"{{ {script}\n}} </dev/null 2>&1; printf '<%s>' end-of-output\n")
        return self.stdout.read_until("<end-of-output>")

    def descendants(self):
        """The ids of all processes below this one, each before its own children."""
        found = [self.pid]
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                found += map(int, children.read_text().split())
        return found[1:]

    def own_processes(self):
        """The ids of this process and of those below it that also run postern."""
        executable = os.stat(f"/proc/{self.pid}/exe")
        return [pid for pid in (self.pid, *self.descendants())
                if os.path.samestat(os.stat(f"/proc/{pid}/exe"), executable)]

    def named(self, name):
        """The id of the first process below this one with that name, such as "postern-proxy"."""
        return next(pid for pid in self.descendants() if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n")

    def count_sockets(self):
        """Of Postern's own processes."""
        return sum(path.is_socket() for pid in self.own_processes() for path in descriptors_of(pid))

    def finish(self, timeout=TIMEOUT):
        return Result(self.wait(timeout), self.stdout.text, self.stderr.text, self.log)


class Postern:
    """One user's view: a `home`, a working directory `work` and $POSTERN_HOME (`state`), side by side."""

    def __init__(self, binary, directory, user, ca):
        self.binary, self.user, self.directory = binary, user, self.own(directory, user)
        self.home, self.work, self.state = (directory / name for name in ("home", "work", "state"))
        self.mkdir(self.home)
        self.mkdir(self.work)
        self.env = {"PATH": PATH, "LANG": "C.UTF-8", "HOME": str(self.home), "POSTERN_HOME": str(self.state)}
        self._ca = ca
        self._numbers = itertools.count(1)
        self._started = []
        self.expects_findings = False

    @staticmethod
    def own(path, user):
        os.chown(path, user.uid, user.gid)
        return path

    def mkdir(self, path):
        """Makes a directory that the user owns. Relative paths start at `work`, here and in write()."""
        path = self.work / path
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            self.own(path, self.user)
        return path

    def write(self, path, content, mode=0o644):
        """Makes a file that the user owns, from text, bytes, or a dict to write as YAML."""
        path = self.work / path
        self.mkdir(path.parent)
        content = yaml.safe_dump(content, sort_keys=False) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.own(path, self.user).chmod(mode)
        return path

    def spawn(self, command, *, env=None, cwd=None, log_path=None):
        """Starts any program as the user, outside a sandbox. A command is a list, or a string for sh."""
        running = Running([*as_user(self.user), *words(command)], log_path, cwd=cwd or self.work,
                          env={**self.env, **(env or {})})
        self._started.append(running)
        return running

    def outside(self, command, *, input="", timeout=TIMEOUT, **options):
        """The same, to the end."""
        return complete(self.spawn(command, **options), input, timeout)

    def cli(self, *arguments, **options):
        """Runs `postern ARGUMENTS...` to the end."""
        return self.outside([self.binary, *arguments], **options)

    def start(self, command, *, policy=None, allow=(), secrets=None, options=(), env=None, cwd=None, log=True,
              verb="run"):
        """Starts `postern run`, or another verb with its options, trusting the test CA upstream.

        policy: YAML text, a dict or a Path. allow: a host or a list of them. secrets: {"NAME@HOST": value}.
        options: further arguments. env: further variables for the caller. log: False leaves --log out.
        """
        number = next(self._numbers)
        log_path = self.directory / f"log-{number}.jsonl" if log else None
        arguments = ["--upstream-ca", self._ca.path, *(["--log", log_path] if log else []), *options]
        env = dict(env or {})
        if policy is not None:
            file = policy if isinstance(policy, Path) else self.write(self.directory / f"policy-{number}.yaml", policy)
            arguments += ["--policy", file]
        for host in [allow] if isinstance(allow, str) else allow:
            arguments += ["--allow", host]
        for binding, value in (secrets or {}).items():
            arguments += ["--secret", binding]
            env[binding.partition("@")[0]] = value
        return self.spawn([self.binary, verb, *arguments, "--", *words(command)], env=env, cwd=cwd, log_path=log_path)

    def run(self, command, *, input="", timeout=TIMEOUT, **options):
        """The same, to the end."""
        return complete(self.start(command, **options), input, timeout)

    def python(self, source, **options):
        """Runs Python source in a sandbox."""
        return self.run(["/usr/bin/python3", "-c", source], **options)

    def shell(self, **options):
        """Starts a sandbox that takes one script after another, through sh()."""
        return self.start(["sh"], **options)

    def outputs(self):
        """All that each command has written so far."""
        return [output.data for running in self._started for output in (running.stdout, running.stderr)]

    def close(self):
        for running in self._started:
            running.close()
            # pytest shows this only when the test has failed.
            print(f"$ {' '.join(running.command)}\n{running.stderr.text[-8000:]}")
            print(*map(json.dumps, running.log[-20:]), sep="\n")
        for running in self._started:
            assert_no_sanitizer_report(running.stderr.text)
            if not self.expects_findings:
                assert not running.log.where(layer="sentinel") and "postern: finding " not in running.stderr.text


def words(command):
    return ["sh", "-c", command] if isinstance(command, str) else command


def complete(running, input, timeout):
    running.send(input)
    return running.finish(timeout)
