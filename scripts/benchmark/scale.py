"""The memory that many sandboxes and their open connections take on one shared proxy."""

import contextlib
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

from .bed import ORIGIN_H1, SMALL, Bed, stop, wait_until

SANDBOXES, CONNECTIONS_EACH = 500, 20
POLICY = f"""
version: 1
network_policies:
  bench:
    endpoints: [{{host: {ORIGIN_H1}, port: 443, protocol: rest, access: read-only}}]
    binaries: [{{path: "/**"}}]
"""
# Each line of input is a number of connections to open. Then each open one must serve a request.
CLIENT = f"""
import http.client, os, ssl, sys
context, held = ssl.create_default_context(cafile=os.environ["NODE_EXTRA_CA_CERTS"]), []
for line in sys.stdin:
    for _ in range(int(line)):
        held.append(http.client.HTTPSConnection("{ORIGIN_H1}", context=context))
        held[-1].connect()
        held[-1].auto_open = False
    for connection in held:
        connection.request("GET", "{SMALL}", headers={{"Authorization": "Bearer " + os.environ["TOKEN"]}})
        response = connection.getresponse()
        assert response.status == 200 and response.read()
    print(len(held), flush=True)
"""


def kib(pids: Iterable[int], field: str) -> int:
    lines = (line.split() for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(words[1]) for words in lines if words[0] == f"{field}:")


def own_processes(launcher: int) -> list[int]:
    """The launcher and those below it, without the workload."""
    found = [launcher]
    for pid in found:
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            found += map(int, children.read_text().split())
    return [pid for pid in found if not Path(f"/proc/{pid}/comm").read_text().startswith("python")]


def open_more(sandbox: "subprocess.Popen[str]", count: int) -> None:
    assert sandbox.stdin and sandbox.stdout
    print(count, file=sandbox.stdin, flush=True)
    if not sandbox.stdout.readline():
        raise RuntimeError("a sandbox failed")


def measure(bed: Bed) -> None:
    home, work = bed.new_directory(), bed.new_directory()
    socket, state = home / "serve.sock", str(home / "state")
    (home / "policy.yaml").write_text(POLICY)
    (home / "serve.yaml").write_text(json.dumps(
        {"socket": str(socket), "upstream_ca": str(bed.ca.path), "metrics": "off", "workers": 2, "drain": "1s"}))
    with contextlib.ExitStack() as stack:
        proxy = bed.spawn([bed.postern, "serve", "--config", "serve.yaml"], bed.proxy_cpu, home, POSTERN_HOME=state)
        stack.callback(stop, proxy)
        wait_until(socket.exists, "the proxy to listen")

        def launch(cpu: int) -> "subprocess.Popen[str]":
            sandbox = bed.spawn([bed.postern, "run", "--daemon", socket, "--policy", home / "policy.yaml", "--secret",
                                 f"TOKEN@{ORIGIN_H1}", "--", "/usr/bin/python3", "-c", CLIENT], cpu, work,
                                POSTERN_HOME=state)
            stack.callback(stop, sandbox)
            return sandbox

        open_more(launch(bed.load_cpu), 1)  # What is loaded only once is not counted.
        alone = kib([proxy.pid], "Rss")
        sandboxes: list[subprocess.Popen[str]] = []
        while len(sandboxes) < SANDBOXES:
            sandboxes += [launch(bed.load_cpu), launch(bed.proxy_cpu)]
            for sandbox in sandboxes[-2:]:
                open_more(sandbox, 0)
        idle = kib([proxy.pid], "Rss")
        for sandbox in sandboxes:
            open_more(sandbox, CONNECTIONS_EACH)
        loaded = kib([proxy.pid], "Rss")
        listed = subprocess.run([bed.postern, "ps", "--json", "--daemon", socket], check=True, capture_output=True)
        connections = sum(json.loads(line)["connections"] for line in listed.stdout.splitlines())
        if connections < SANDBOXES * CONNECTIONS_EACH:
            raise RuntimeError(f"only {connections} connections are still open")
        own = kib((pid for sandbox in sandboxes for pid in own_processes(sandbox.pid)), "Pss")

    print(f"\nscale: {SANDBOXES} sandboxes and {SANDBOXES * CONNECTIONS_EACH:,} open connections, KiB (less is better)")
    for name, figure in (("the proxy, at the start", alone), ("the proxy, with all", loaded),
                         ("a sandbox, in the proxy", (idle - alone) / SANDBOXES),
                         ("a sandbox's own processes", own / SANDBOXES),
                         ("a connection", (loaded - idle) / (SANDBOXES * CONNECTIONS_EACH))):
        print(f"  {name:26}{figure:>10,.0f}")
