"""The CPU time of the proxy's own processes for one client's traffic, beside HAProxy relaying it unread."""

import contextlib
import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from lab import seal

from ..bed import PEER, Bed, stop, wait_until
from ..contenders import POLICY, REST, Contender, haproxy
from ..throughput import BULK_BUFFER
from . import client, origin
from .rows import Cost, Job, Row

BODY_LIMIT = 1 << 20
WEBSOCKET = "protocol: websocket, access: read-write, deny_rules: [{method: WEBSOCKET_TEXT, path: /other}]"
MCP = (f"protocol: mcp, mcp: {{max_body_bytes: {BODY_LIMIT}}}, "
       "rules: [{allow: {method: tools/list}}, {allow: {method: tools/call, tool: 'read_*'}}]")
GRAPHQL = (f"protocol: graphql, graphql_max_body_bytes: {BODY_LIMIT}, "
           "rules: [{allow: {operation_type: query, fields: ['f*']}}]")
SIGNING = f"{REST}, credential_signing: sigv4, signing_service: lambda"
KEYS = {"AWS_ACCESS_KEY_ID": "AKIAMADEUPFORBENCH00", "AWS_SECRET_ACCESS_KEY": "made-up-secret-for-the-benchmark"}

# The name, the usual size, the client's kind and the endpoint's settings
RELAYED = [
    ("WebSocket: messages of 200 bytes", 500, "messages", WEBSOCKET),
    ("WebSocket: 5 messages, KB each", 400, "message", WEBSOCKET),
    ("SSE from a model: events", 2000, "events", REST),
    ("SSE from a model: 10 events, KB each", 100, "event", REST),
    ("SSE from a model: pieces of one tool call", 2000, "call", REST),
    ("JSON from a model: KB", 200, "reply", REST),
    ("prompt: messages of 1 KB", 1000, "turns", REST),
    ("prompt: two messages, KB", 1000, "turn", REST),
    ("MCP: tools listed, half of them denied", 1000, "tools", MCP),
    ("MCP: arguments of a call", 3000, "arguments", MCP),
    ("GraphQL: fields of a query", 1500, "fields", GRAPHQL),
    ("SigV4: requests of 1 KB", 200, "signed", SIGNING),
    ("SigV4: a body with its hash, MB", 10, "stated", SIGNING),
    ("SigV4: a body without its hash, MB", 10, "unstated", SIGNING),
]


def sandbox(bed: Bed, rules: str, options: Sequence[str | Path] = (),
            shared: "subprocess.Popen[str] | None" = None) -> Contender:
    contender = Contender(bed, "Postern", f"https://{PEER}")
    policy = contender.directory / "policy.yaml"
    policy.write_text(POLICY.format(host=PEER, rules=rules))
    secrets = [f"--secret={name}@{PEER}" for name in (KEYS if rules == SIGNING else ["TOKEN"])]
    shell = bed.spawn([bed.postern, "run", "--policy", policy, *secrets, *(options or ["--upstream-ca", bed.ca.path]),
                       "--", "sh"], bed.proxy_cpu, contender.work, seal.ORDINARY, subprocess.STDOUT,
                      HOME=str(contender.directory / "home"), **KEYS)
    contender.attach(shell, shared or shell)
    return contender


def send(contender: Contender, kind: str, size: int) -> Cost:
    before = contender.cpu_seconds()
    contender.start(f"python3 -S {shutil.copy(client.__file__, contender.work)} $URL {kind} {size}")
    if (output := contender.finish()) != "done\n":
        raise RuntimeError(f"{contender.name}: {kind} {size} failed:\n{output}")
    return Cost(contender.cpu_seconds() - before, contender.peak_kib())


def job(contender: Contender, kind: str) -> Job:
    send(contender, kind, 2)  # What is made only once is not counted.
    return lambda size: send(contender, kind, size)


@contextlib.contextmanager
def shared_proxy(bed: Bed) -> Iterator[tuple["subprocess.Popen[str]", Path]]:
    home = bed.new_directory()
    socket = home / "serve.sock"
    (home / "serve.yaml").write_text(json.dumps(
        {"socket": str(socket), "upstream_ca": str(bed.ca.path), "metrics": "off"}))
    proxy = bed.spawn([bed.postern, "serve", "--config", "serve.yaml"], bed.proxy_cpu, home, stderr=subprocess.PIPE,
                      POSTERN_HOME=str(home / "state"))
    try:
        wait_until(socket.exists, "the proxy to listen")
        yield proxy, socket
    finally:
        stop(proxy)


def rows(bed: Bed) -> Iterator[Row]:
    with origin.serving(bed), haproxy(bed, PEER, BULK_BUFFER) as relay:
        for name, size, kind, rules in RELAYED:
            with sandbox(bed, rules) as postern:
                yield Row(name, size, job(postern, kind), ("HAProxy", job(relay, kind)))
        with sandbox(bed, REST) as embedded:
            requests = job(embedded, "requests")
            yield Row("scrubbing a gzip reply: MB", 5, job(embedded, "gzip"))
            yield Row("denials: different paths", 200, job(embedded, "denials"), ("as many allowed", requests))
            with shared_proxy(bed) as (proxy, socket), sandbox(bed, REST, ["--daemon", socket], proxy) as tenant:
                yield Row("shared proxy: requests", 200, job(tenant, "requests"), ("an embedded one", requests))
