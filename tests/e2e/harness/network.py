"""One test's internet: names, addresses and servers, all inside the sealed namespace."""

import contextlib
import itertools
import tempfile
from pathlib import Path

from lab import seal

from .origin import Origin, Server
from .servers import GitRepositories, Nginx, NodeServer

host_numbers = itertools.count()


class Network(contextlib.ExitStack):
    """Each server gets a new public-looking address, unless given one, and its host name is pointed at it."""

    def __init__(self, directory, dns, ca):
        super().__init__()
        self.dns, self.ca = dns, ca
        self._directory = directory

    def address(self, kind="public"):
        """An unused address to listen on: "public", "private" or "ipv6"."""
        high, low = divmod(next(host_numbers), 250)
        if kind != "ipv6":
            return f"{seal.PUBLIC if kind == 'public' else seal.PRIVATE}.{high + 1}.{low + 1}"
        address = f"{seal.PUBLIC6}::{high + 1}:{low + 1}"
        seal.run("ip", "address", "add", address, "dev", "lo", "nodad")
        return address

    def https(self, host, reply="ok", *, port=443, address=None, certificate=None):
        address = self._place(host, address)
        return self._own(Origin(address, port, reply, certificate or self.ca.issue(host, address)))

    def http(self, host, reply="ok", *, port=80, address=None):
        return self._own(Origin(self._place(host, address), port, reply))

    def tcp(self, host, port, serve=lambda stream: None, *, address=None, certificate=None, alpn=()):
        return self._own(Server(self._place(host, address), port, serve, certificate, alpn))

    def nginx(self, host, directives="", *, http2=False, address=None):
        address = self._place(host, address)
        return self._own(Nginx(self.directory(), address, self.ca.issue(host), http2, directives))

    def node(self, host, script, *, port=443, address=None, env=None):
        """`script` is the Path of a file, or CommonJS source."""
        if isinstance(script, str):
            source, script = script, self.directory() / "server.cjs"
            script.write_text(source)
        return self._own(NodeServer(script, self._place(host, address), port, self.ca.issue(host), env or {}))

    def git(self, host, *, authorization=None, http2=False):
        """Serves https://HOST/repo.git. Returns an Origin, whose reply.git(...) looks into the repository."""
        repositories = GitRepositories(self.directory(), authorization)
        if not http2:
            return self.https(host, repositories)
        backend = self.http(None, repositories)
        self.nginx(host, f"location / {{ proxy_pass http://{backend.address}; }}", http2=True)
        return backend

    def directory(self):
        return Path(tempfile.mkdtemp(dir=self._directory))

    def _place(self, host, address):
        address = address or self.address()
        if host:
            self.dns.set(host, address)
        return address

    def _own(self, server):
        self.callback(server.close)
        return server
