"""Replicas of `postern serve`, and a machine in another network namespace whose sandboxes use them."""

import contextlib
import ctypes
import os
import socket
from pathlib import Path

import pytest

from lab import seal
from lab.ca import Authority

from .postern import Postern, complete, words
from .serve import Serve
from .util import wait_until

PROXY_NAME, PORT = "proxy.test", 8443
NETWORK, LINK = "10.78.0", "to-machine"


def call_libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), name)


def own_network():
    return open("/proc/thread-self/ns/net")


def wait_until_frozen(shell):
    """By a signal, or as root by a control group."""
    process = Path(f"/proc/{shell.named('sh')}")
    wait_until(lambda: "(sh) T" in (process / "stat").read_text() or "/postern-" in (process / "cgroup").read_text())


class Machine(Postern):
    """A user whose programs have a network of their own, from which only the replicas can be reached."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._outside = own_network()
        call_libc("unshare", seal.CLONE_NEWNET)
        self._inside = own_network()
        call_libc("setns", self._outside.fileno(), seal.CLONE_NEWNET)
        seal.run("ip", "link", "add", LINK, "type", "veth", "peer", "name", "eth0", "netns",
                 f"/proc/{os.getpid()}/fd/{self._inside.fileno()}")
        for number in (1, 2):
            seal.run("ip", "address", "add", f"{NETWORK}.{number}/24", "dev", LINK)
        self.set_link("up")
        with self._entered():
            seal.run("ip", "address", "add", f"{NETWORK}.100/24", "dev", "eth0")
            seal.run("ip", "link", "set", "eth0", "up")

    @contextlib.contextmanager
    def _entered(self):
        call_libc("setns", self._inside.fileno(), seal.CLONE_NEWNET)
        try:
            yield
        finally:
            call_libc("setns", self._outside.fileno(), seal.CLONE_NEWNET)

    def spawn(self, command, **options):
        with self._entered():
            return super().spawn(command, **options)

    def set_link(self, state):
        """While it is "down", packets vanish, and neither end is told."""
        seal.run("ip", "link", "set", LINK, state)

    def remove_device(self):
        if LINK in dict(socket.if_nameindex()).values():
            seal.run("ip", "link", "delete", LINK)

    def close(self):
        try:
            super().close()
        finally:
            self.remove_device()
            self._inside.close()
            self._outside.close()


class Replica(Serve):
    def __init__(self, owner, ca, number, remote, **config):
        self.address, self._name = f"{NETWORK}.{number}:{PORT}", f"replica-{number}"
        self._remote = {"listen": self.address, **remote}
        super().__init__(owner, ca, **config)
        self.socket, self.log_path = (owner.directory / f"{self._name}.{end}" for end in ("sock", "jsonl"))
        self.configure(socket=str(self.socket), log=str(self.log_path))

    def configure(self, **changes):
        """`remote` adds to that section."""
        self._remote.update(changes.pop("remote", {}))
        self._config.update(changes, remote=self._remote)
        self.config_path = self.owner.write(f"{self._name}.yaml", self._config)


class Cluster:
    """The replicas are `owner`'s, and share its key. The machine starts with a certificate for "agent"."""

    def __init__(self, owner: Postern, machine: Machine, origin_ca):
        self.owner, self.machine, self._origin_ca = owner, machine, origin_ca
        self.proxy_ca = Authority(owner.directory / "proxy-ca", "Proxy CA")
        self.workload_ca = Authority(owner.directory / "workload-ca", "Workload CA")
        self.replicas = []
        self.give_proxies(self.proxy_ca.issue(PROXY_NAME))
        self.give_machine(self.workload_ca.issue("agent"))
        owner.write("clients.pem", self.workload_ca.path.read_text())
        machine.write("../tls/ca.pem", self.proxy_ca.path.read_text())

    def give_proxies(self, certificate):
        self.owner.write("proxy.pem", certificate.path.read_text())
        self.owner.write("proxy.key", certificate.key.read_text(), 0o600)

    def give_machine(self, certificate):
        self.machine.write("../tls/own.pem", certificate.path.read_text())
        self.machine.write("../tls/own.key", certificate.key.read_text(), 0o600)

    def workload(self, name, policy, **keys):
        """Writes its policy, and returns its entry for `workloads`."""
        return {name: {"policy": self.owner.write(f"policy-{name}.yaml", policy).name, **keys}}

    def prepare(self, workloads, **config):
        remote = {"certificate": "proxy.pem", "key": "proxy.key", "client_ca": "clients.pem", "workloads": workloads}
        self.replicas.append(Replica(self.owner, self._origin_ca, len(self.replicas) + 1, remote, **config))
        return self.replicas[-1]

    def serve(self, policy, providers=(), **config):
        """Starts one more replica, with the one workload "agent"."""
        return self.prepare(self.workload("agent", policy, providers=list(providers)), **config).start()

    def start(self, command, *options, server_name=PROXY_NAME):
        """Starts a sandbox on the machine. It tries the replicas in the order of their making."""
        targets = [word for replica in self.replicas for word in ("--remote", replica.address)]
        return self.machine.spawn([
            self.machine.binary, "run", *targets, "--remote-name", server_name, "--remote-cert", "../tls/own.pem",
            "--remote-key", "../tls/own.key", "--remote-ca", "../tls/ca.pem", *options, "--", *words(command)])

    def run(self, command, *options, timeout=60, **more):
        return complete(self.start(command, *options, **more), "", timeout)

    def shell(self, *options):
        """Returns once the sandbox runs."""
        shell = self.start(["sh"], *options)
        shell.sh("true")
        return shell


@pytest.fixture
def cluster(postern, ca):
    """Replicas that the user of `postern` runs, and another machine for their sandboxes. Import it to use it."""
    directory = postern.mkdir(postern.directory / "machine")
    with contextlib.closing(Machine(postern.binary, directory, postern.user, ca)) as machine:
        yield Cluster(postern, machine, ca)
