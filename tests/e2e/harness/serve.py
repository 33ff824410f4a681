"""Runs `postern serve`, and sandboxes on it."""

import json
import signal

from .postern import Log, Postern, words


class Serve:
    """A shared proxy, run by `owner`. Keywords are the keys of its configuration."""

    def __init__(self, owner: Postern, ca, **config):
        self.owner = owner
        self.socket, self.log_path = owner.directory / "serve.sock", owner.directory / "serve.jsonl"
        self._config = {"socket": str(self.socket), "log": str(self.log_path), "upstream_ca": str(ca.path),
                        "metrics": "off", "workers": 2}
        self.configure(**config)

    def configure(self, **changes):
        self._config.update(changes)
        self.config_path = self.owner.write("serve.yaml", self._config)

    def start(self, **options):
        self.process = self.owner.spawn([self.owner.binary, "serve", "--config", self.config_path],
                                        log_path=self.log_path, **options)
        self.process.stderr.read_until("ready on")
        return self

    def reload(self, until="reloaded the configuration", **changes):
        """Returns what the proxy said before `until`."""
        self.configure(**changes)
        self.process.signal(signal.SIGHUP)
        return self.process.stderr.read_until(until)

    def kill(self):
        """Returns its Result, once all its processes have ended."""
        self.process.signal(signal.SIGKILL)
        return self.process.finish()

    @property
    def log(self):
        return Log.read(self.log_path)

    def arguments(self, name, *options):
        """For Postern.start()'s `options`."""
        return ["--daemon", self.socket, "--name", name, *options]

    def run(self, user, command, *options, **more):
        return user.run(words(command), options=["--daemon", self.socket, *options], log=False, **more)

    def shell(self, user, name, *options, **more):
        """Returns once the sandbox runs."""
        shell = user.shell(options=self.arguments(name, *options), log=False, **more)
        shell.sh("true")
        return shell

    def ask(self, user, *command):
        return user.cli(*command, "--daemon", self.socket)

    def names(self, user):
        """Of the sandboxes that the user sees."""
        return sorted(json.loads(line)["name"] for line in self.ask(user, "ps", "--json").ok().splitlines())
