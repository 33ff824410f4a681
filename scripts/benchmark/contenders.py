"""The proxies. Each terminates TLS, checks host, method and path, sets Authorization, logs a line to a file and
forwards over verified TLS. The peers are reverse proxies with a ready certificate; only Postern also identifies
the calling program."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from lab import seal

from .bed import ADDRESSES, ORIGIN_H1, ORIGIN_H2, PEER, TOKEN, Bed, stop, wait_for_port, wait_until

POLICY = """
version: 1
network_policies:
  bench:
    binaries: [{{path: /usr/bin/wrk}}, {{path: /usr/bin/h2load}}, {{path: /usr/bin/curl}}, {{path: /usr/bin/python3}}]
    endpoints:
      - {{host: {host}, port: 443, {rules}}}
"""
REST = "protocol: rest, rules: [%s]" % ", ".join(
    f'{{allow: {{method: {method}, path: "/files/**"}}}}' for method in ("GET", "PUT", "POST"))
SKIP = "tls: skip"

HAPROXY_CONF = """
global
    nbthread 1
    maxconn 4096
    tune.bufsize {buffer_size}
    tune.ssl.cachesize 0
    ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
    ssl-default-server-ciphersuites TLS_AES_128_GCM_SHA256
    log stdout format raw local0
listen bench
    mode http
    log global
    option httplog
    timeout connect 60s
    timeout client 600s
    timeout server 600s
    bind {address}:{port} ssl crt leaf.pem alpn h2,http/1.1 no-tls-tickets
    http-request deny unless {{ hdr(host) -i {peer}:{port} }} {{ method GET PUT POST }} {{ path_beg /files/ }}
    http-request set-header Authorization "Bearer {token}"
    http-reuse always
    server origin {origin_address}:443 ssl verify required ca-file {ca} sni str({origin}) alpn {alpn}
"""

SQUID_CONF = """
https_port {address}:{port} accel tls-cert={certificate.path} tls-key={certificate.key} options=NO_TICKET
cache_peer {origin_address} parent 443 0 no-query no-digest originserver tls tls-cafile={ca} tls-domain={origin}
acl site dstdomain {peer}
acl reads method GET
acl files urlpath_regex ^/files/
http_access allow site reads files
http_access deny all
request_header_add Authorization "Bearer {token}"
cache deny all
cache_mem 0
access_log stdio:{directory}/access.log
cache_log {directory}/cache.log
pid_filename none
pinger_enable off
visible_hostname bench
max_filedescriptors 8192
shutdown_lifetime 0 seconds
"""

END = "end of output"
ports = itertools.count(8443)


def children(pid: int) -> list[int]:
    return [int(child) for tasks in Path(f"/proc/{pid}/task").glob("*/children") for child in tasks.read_text().split()]


def family(pid: int) -> list[int]:
    return [pid, *(member for child in children(pid) for member in family(child))]


def cpu_seconds(pid: int) -> float:
    # The clock id that clock_getcpuclockid() gives, which Python does not wrap.
    return time.clock_gettime(~pid << 3 | 2)


def peak_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


class Contender(contextlib.ExitStack):
    """A proxy, and a shell from which clients reach the origin through it."""

    def __init__(self, bed: Bed, name: str, url: str) -> None:
        super().__init__()
        self.bed, self.name, self.url = bed, name, url
        self.directory = bed.new_directory()
        self.callback(shutil.rmtree, self.directory)
        self.work = bed.new_directory(self.directory)
        self._proxy_pids: list[int] = []

    def attach(self, shell: "subprocess.Popen[str]", proxy: "subprocess.Popen[str] | None") -> None:
        assert shell.stdin and shell.stdout
        self._input, self._output = shell.stdin, shell.stdout
        self.callback(stop, shell)
        if proxy and proxy is not shell:
            self.callback(stop, proxy)
        self._type("true")
        self.finish()
        self._shell_pid = next(pid for pid in family(shell.pid) if Path(f"/proc/{pid}/comm").read_text() == "sh\n")
        self._proxy_pids = [pid for pid in family(proxy.pid) if pid != self._shell_pid] if proxy else []
        os.sched_setaffinity(self._shell_pid, {self.bed.load_cpu})
        self.callback(self.signal_client, signal.SIGKILL)

    def start(self, command: str) -> None:
        """Starts a client. $URL and $TOKEN are set for it."""
        self._type(f"URL={self.url}; {command}")
        wait_until(lambda: children(self._shell_pid), f"{command} to start")

    def signal_client(self, number: signal.Signals) -> None:
        for pid in children(self._shell_pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def read_until(self, last_line: str) -> str:
        output = ""
        while (line := self._output.readline()) != f"{last_line}\n":
            if line in ("", f"{END}\n"):
                raise RuntimeError(f"{self.name}: the client ended early:\n{output}")
            output += line
        return output

    def finish(self) -> str:
        """Waits for the client to end, and returns its output."""
        return self.read_until(END)

    def cpu_seconds(self) -> float:
        """Of all the proxy's own processes, kernel time included."""
        return sum(map(cpu_seconds, self._proxy_pids))

    def peak_kib(self) -> int:
        """Of the largest of them."""
        return max(map(peak_kib, self._proxy_pids))

    def resident_kib(self) -> float:
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self._proxy_pids)
        return pages * os.sysconf("SC_PAGESIZE") / 1024

    def _type(self, script: str) -> None:
        print(f"{script} 2>&1 </dev/null; echo {END}", file=self._input, flush=True)


def direct(bed: Bed, origin: str = ORIGIN_H1) -> Contender:
    contender = Contender(bed, "no proxy", f"https://{origin}")
    contender.attach(bed.spawn(["sh"], bed.load_cpu, contender.work), None)
    return contender


def label(name: str, origin: str) -> str:
    return f"{name}, {'HTTP/2' if origin == ORIGIN_H2 else 'HTTP/1.1'} origin"


def postern(bed: Bed, origin: str, rules: str = REST, name: str = "") -> Contender:
    contender = Contender(bed, name or label("Postern", origin), f"https://{origin}")
    policy = contender.directory / "policy.yaml"
    policy.write_text(POLICY.format(host=origin, rules=rules))
    # What is relayed unread must carry the real token itself.
    token = ["--env", "TOKEN"] if rules == SKIP else ["--secret", f"TOKEN@{origin}"]
    shell = bed.spawn([bed.postern, "run", "--policy", policy, *token, "--upstream-ca", bed.ca.path, "--", "sh"],
                      bed.proxy_cpu, contender.work, seal.ORDINARY, subprocess.STDOUT,
                      HOME=str(contender.directory / "home"), **bed.proxy_env)
    contender.attach(shell, shell)
    return contender


def peer(bed: Bed, name: str, origin: str, template: str, script: str, **settings: object) -> Contender:
    port = next(ports)
    contender = Contender(bed, label(name, origin), f"https://{PEER}:{port}")
    directory = contender.directory
    (directory / "leaf.pem").write_text(bed.certificate.path.read_text() + bed.certificate.key.read_text())
    (directory / "proxy.conf").write_text(template.format(
        peer=PEER, address=ADDRESSES[PEER], port=port, origin=origin, origin_address=ADDRESSES[origin], token=TOKEN,
        ca=bed.ca.path, certificate=bed.certificate, directory=directory, **settings))
    proxy = bed.spawn(["sh", "-c", f"exec {script}"], bed.proxy_cpu, directory, seal.ORDINARY, None, **bed.proxy_env)
    contender.attach(bed.spawn(["sh"], bed.load_cpu, contender.work, TOKEN="placeholder"), proxy)
    wait_for_port(PEER, port)
    return contender


def haproxy(bed: Bed, origin: str, buffer_size: int) -> Contender:
    return peer(bed, "HAProxy", origin, HAPROXY_CONF, "haproxy -db -f proxy.conf >access.log",
                alpn="h2" if origin == ORIGIN_H2 else "http/1.1", buffer_size=buffer_size)


@contextlib.contextmanager
def line_up(bed: Bed, *, with_squid: bool = True, haproxy_buffer: int = 16384) -> Iterator[list[Contender]]:
    """Starts a fresh one of each."""
    with contextlib.ExitStack() as stack:
        origins = (ORIGIN_H1, ORIGIN_H2)
        contenders = [stack.enter_context(postern(bed, origin)) for origin in origins]
        contenders += [stack.enter_context(haproxy(bed, origin, haproxy_buffer)) for origin in origins]
        if with_squid:
            # The service name keeps its shared memory apart from any other Squid's.
            script = f"squid -N -n bench{os.getpid()} -f proxy.conf 2>stderr.log"
            contenders.append(stack.enter_context(peer(bed, "Squid", ORIGIN_H1, SQUID_CONF, script)))
        yield contenders
