"""Work done for each second of a proxy's own CPU time."""

import json
import re
from collections.abc import Callable, Sequence

from . import report
from .bed import CALL, LARGE, ORIGIN_H1, SMALL, UPLOAD, Bed
from .contenders import SKIP, Contender, haproxy, line_up, postern
from .turns import take_turns

AUTHORIZATION = '-H "Authorization: Bearer $TOKEN"'
WRK = f"wrk -t1 -d$DURATION --timeout 600s {AUTHORIZATION}"
H2LOAD = f"h2load -D$DURATION {AUTHORIZATION}"
BULK_BUFFER = 256 << 10
UPLOAD_SIZE = 8 << 20
UNITS = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}


def find(pattern: str, output: str) -> tuple[str, ...]:
    """A run with failures measures nothing, so it stops the benchmark."""
    found = re.search(pattern, output)
    if not found or re.search(r"Non-2xx|Socket errors| [1-9]\d* ([345]xx|failed|errored)", output):
        raise RuntimeError(f"the load did not run cleanly:\n{output}")
    return found.groups()


def wrk_requests(output: str) -> float:
    return int(find(r"([1-9]\d*) requests in", output)[0])


def wrk_megabytes(output: str) -> float:
    amount, unit = find(r"([\d.]+)(\w?B) read", output)
    return float(amount) * UNITS[unit] / 1e6


def h2load_requests(output: str) -> float:
    return int(find(r"([1-9]\d*) succeeded", output)[0])


def compare(bed: Bed, title: str, contenders: Sequence[Contender], command: str, work: Callable[[str], float]) -> None:
    samples: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    take_turns(contenders, command, min(bed.seconds, 0.4))  # Fills the pools and caches.
    for _ in range(bed.rounds):
        for contender, outcome in zip(contenders, take_turns(contenders, command, bed.seconds)):
            samples[contender.name].append(work(outcome.output) / outcome.cpu_seconds)
    report.table(title, samples)


def keep_alive(bed: Bed) -> None:
    with line_up(bed) as contenders:
        compare(bed, "keep-alive: 1 KiB GETs on 64 connections, requests per CPU-second", contenders,
                f"{WRK} -c64 $URL{SMALL}", wrk_requests)


def new_connections(bed: Bed) -> None:
    with line_up(bed) as contenders:
        compare(bed, "new: a full handshake for each GET, connections per CPU-second", contenders,
                f"{WRK} -c16 -H 'Connection: close' $URL{SMALL}", wrk_requests)


def bulk(bed: Bed) -> None:
    with line_up(bed, haproxy_buffer=BULK_BUFFER) as contenders:
        compare(bed, "bulk: one download, MB per CPU-second", contenders, f"{WRK} -c1 $URL{LARGE}", wrk_megabytes)


def post_script(contender: Contender, method: str, body: str) -> None:
    """`body` is a Lua expression."""
    (contender.work / "request.lua").write_text(
        f'wrk.method = "{method}"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = {body}\n')


def upload(bed: Bed) -> None:
    with line_up(bed, with_squid=False, haproxy_buffer=BULK_BUFFER) as contenders:
        for contender in contenders:
            post_script(contender, "PUT", f'string.rep("x", {UPLOAD_SIZE})')
        compare(bed, "upload: 8 MiB PUTs on one connection, MB per CPU-second", contenders,
                f"{WRK} -c1 -s request.lua $URL{UPLOAD}", lambda output: wrk_requests(output) * UPLOAD_SIZE / 1e6)


def tls_skip(bed: Bed) -> None:
    with postern(bed, ORIGIN_H1, SKIP) as relaying, haproxy(bed, ORIGIN_H1, BULK_BUFFER) as inspecting:
        compare(bed, "skip: one download under `tls: skip`, beside HAProxy inspecting it, MB per CPU-second",
                [relaying, inspecting], f"{WRK} -c1 $URL{LARGE}", wrk_megabytes)


def calls(bed: Bed) -> None:
    arguments = {f"field_{number}": "some ordinary text " * 3 for number in range(12)}
    kinds = {
        "MCP": ("protocol: mcp, rules: [{allow: {method: tools/call, tool: search}}]",
                {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                 "params": {"name": "search", "arguments": arguments}}),
        "GraphQL": ("protocol: graphql, rules: [{allow: {operation_type: query, fields: [search]}}]",
                    {"query": "query Find($text: String) { search(text: $text) { id title author { name } } }",
                     "variables": arguments}),
    }
    # The origin answers without reading the body, and over HTTP/2 nginx would count those bodies as a flood.
    for kind, (rules, body) in kinds.items():
        with postern(bed, ORIGIN_H1, rules, "Postern") as judged, postern(bed, ORIGIN_H1, name="as rest") as plain:
            for contender in (judged, plain):
                post_script(contender, "POST", f"[==[{json.dumps(body)}]==]")
            compare(bed, f"calls: 1 KiB {kind} POSTs on 64 connections, requests per CPU-second", [judged, plain],
                    f"{WRK} -c64 -s request.lua $URL{CALL}", wrk_requests)


def http2(bed: Bed) -> None:
    def requests(output: str) -> float:
        find("Application protocol: h2", output)
        return h2load_requests(output)

    with line_up(bed, with_squid=False) as contenders:
        compare(bed, "h2: HTTP/2 GETs on 4 connections of 16 streams, requests per CPU-second", contenders,
                f"{H2LOAD} -c4 -m16 $URL{SMALL}", requests)
