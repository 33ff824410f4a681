"""What every workload stands on: the origin server, its names and certificates, and a place for files."""

import contextlib
import os
import resource
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from lab import seal
from lab.ca import Authority
from lab.dns import Dns

TOKEN = "made-up-token-for-the-benchmark"
# The origin under two names: one offers only HTTP/1.1, the other HTTP/2 too.
ORIGIN_H1, ORIGIN_H2, PEER = "h1.bench.test", "h2.bench.test", "peer.bench.test"
DISTANT = "distant.bench.test"
ADDRESSES = {name: f"{seal.PUBLIC}.1.{number}" for number, name in enumerate((ORIGIN_H1, ORIGIN_H2, PEER, DISTANT), 1)}
SMALL, LARGE, UPLOAD, CALL = "/files/small", "/files/large", "/files/upload", "/files/call"
SMALL_SIZE = 1024

# A system's own file may put P-384 first, which costs six times as much as X25519.
OPENSSL_CONF = """
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = tls
[tls]
Groups = X25519:P-256
MinProtocol = TLSv1.3
Ciphersuites = TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384
"""

NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 8192; }}
http {{
    access_log off;
    open_file_cache max=8;
    keepalive_requests 1000000000;
    keepalive_timeout 600s;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen {h1}:443 ssl;
        listen {h2}:443 ssl http2;
        ssl_protocols TLSv1.3;
        ssl_session_tickets off;
        ssl_certificate {certificate.path};
        ssl_certificate_key {certificate.key};
        root .;
        if ($http_authorization != "Bearer {token}") {{ return 401; }}
        location = /files/upload {{ client_max_body_size 0; dav_methods PUT; }}
        location = /files/call {{ return 200 '{{"jsonrpc":"2.0","id":1,"result":{{}}}}'; }}
    }}
}}
"""


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.005)


def wait_for_port(host: str, port: int) -> None:
    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((ADDRESSES[host], port)) == 0

    wait_until(accepts, f"{host}:{port} to listen")


def stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    process.communicate()


class Bed(contextlib.ExitStack):
    def __init__(self, directory: Path, postern: Path, rounds: int, seconds: float) -> None:
        super().__init__()
        self.postern, self.rounds, self.seconds = postern, rounds, seconds
        self._directory = directory
        cpus = sorted(os.sched_getaffinity(0))
        self.load_cpu, self.proxy_cpu = cpus[0], cpus[-1]
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))

        self.ca = Authority(directory / "tls")
        self.certificate = self.ca.issue(*ADDRESSES)
        # Not through $OPENSSL_CONF, which would cost the clients their identity.
        seal.replace_file(directory, "/etc/ssl/openssl.cnf", OPENSSL_CONF)
        self.env = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "TOKEN": TOKEN}
        self.proxy_env: dict[str, str] = {}
        dns = Dns()
        for name, address in ADDRESSES.items():
            dns.set(name, address)

    def use_openssl(self, libraries: Path) -> None:
        """For the proxies only, so that the load stays the same."""
        copies = self.new_directory()
        for name in ("libssl.so.3", "libcrypto.so.3"):
            shutil.copy(libraries / name, copies)
        self.proxy_env = {"LD_LIBRARY_PATH": str(copies), "OPENSSL_CONF": "/etc/ssl/openssl.cnf"}

    def new_directory(self, parent: Path | None = None) -> Path:
        """One that the ordinary user owns."""
        path = Path(tempfile.mkdtemp(dir=parent or self._directory))
        os.chown(path, seal.ORDINARY.uid, seal.ORDINARY.gid)
        return path

    def spawn(self, command: Sequence[str | Path], cpu: int, cwd: Path, user: seal.User = seal.ORDINARY,
              stderr: int | None = None, **env: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(["taskset", "-c", str(cpu), *seal.as_user(user), *command], cwd=cwd, text=True,
                                env={**self.env, **env}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)

    def start_origin(self) -> None:
        """nginx, which refuses any request without the real token, so that no proxy can skip setting it."""
        root = self._directory / "origin"
        (root / "files").mkdir(parents=True)
        Path(f"{root}{SMALL}").write_bytes(b"x" * SMALL_SIZE)
        with open(f"{root}{LARGE}", "wb") as large:
            large.truncate(256 << 20)
        (root / "nginx.conf").write_text(NGINX_CONF.format(
            h1=ADDRESSES[ORIGIN_H1], h2=ADDRESSES[ORIGIN_H2], certificate=self.certificate, token=TOKEN))
        nginx = self.spawn(["nginx", "-p", root, "-c", "nginx.conf", "-e", "stderr"], self.load_cpu, root, seal.CALLER)
        self.callback(stop, nginx)
        wait_for_port(ORIGIN_H1, 443)
