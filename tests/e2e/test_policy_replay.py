"""Conformance cases, sent through a live sandbox, get the verdicts that `policy check --batch` gives.

Each program that a case names is a copy of Python at that path below one directory, and the policy's paths are moved
there too. Each host is pointed at one recording server.
"""

import base64
import gzip
import hashlib
import json
import os
import re
import shlex
import shutil
import struct
from collections import Counter, defaultdict
from pathlib import PurePath

import pytest
import yaml

from harness import PYTHON, SHARED, needs_shared
from harness.verdicts import answers

AREAS = ["l4", "rest", "path", "graphql", "mcp", "json-rpc", "websocket"]
CASES_PER_AREA = 300

# Arguments: the programs still to start, each by the one before. The last sends what is on standard input.
CLIENT = """
import _socket, os, sys
if sys.argv[1:]:
    sys.exit(os.spawnv(os.P_WAIT, sys.argv[1], [sys.argv[1], "-IS", __file__, *sys.argv[2:]]))
for line in sys.stdin:
    host, port, request, frame = line.rstrip("\\n").split(" ")
    stream = _socket.socket()
    stream.connect((host.encode(), int(port)))
    try:
        stream.sendall(bytes.fromhex(request))
        if stream.recv(65536).startswith(b"HTTP/1.1 101"):
            stream.sendall(bytes.fromhex(frame))
            stream.recv(65536)
    except ConnectionError:
        pass
    stream.close()
"""


def with_possible_paths(cases):
    """Leaves out programs whose path is a directory of another's."""
    def programs(case):
        return {PurePath(path) for path in (case["binary"], *case.get("ancestors", []))}

    directories = {parent for case in cases for path in programs(case) for parent in path.parents}
    return [case for case in cases if not programs(case) & directories]


def policies_with_cases(area):
    text, cases = None, []
    with gzip.open(SHARED / "conformance/cases.jsonl.gz") as lines:
        for case in map(json.loads, lines):
            if "policy" in case:
                cases = with_possible_paths(cases)
                if len(cases) >= 20 and "credential_binding" not in text:
                    yield text, cases
                text, cases = case["policy"], []
            elif case["area"] == area and re.search("^[^:]*[a-z]$", case["host"], re.I):
                cases.append(case)


def moved_policy(text, root):
    entries = yaml.safe_load(text)["network_policies"]
    binaries = {id(binary): binary for entry in entries.values() for binary in entry.get("binaries") or []}
    for binary in binaries.values():
        binary["path"] = f"{root}/{binary['path'].lstrip('/')}"
    return yaml.safe_dump({"version": 1, "network_policies": entries})


def moved_question(case, number, root, address):
    request = case.get("request", {"method": "GET", "target": "/"})
    headers = {**request.get("headers", {}), "X-Case": f"{number}{'-message' * ('message' in case)}"}
    return {**case, "binary": f"{root}{case['binary']}", "addresses": [address],
            "ancestors": [f"{root}{path}" for path in case.get("ancestors", [])],
            "request": {**request, "headers": headers}}


def client_line(question):
    request, body = question["request"], question["request"].get("body", "").encode()
    headers = dict(request["headers"])
    if "host" not in map(str.lower, headers):
        headers["Host"] = f"{question['host']}:{question['port']}"
    if body:
        headers["Content-Length"] = len(body)
    lines = [f"{request['method']} {request['target']} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
    text = question.get("message", "").encode()
    length = bytes([0x80 | len(text)]) if len(text) < 126 else struct.pack(">BH", 0xFE, len(text))
    frame = b"\x81" + length + bytes(4) + text
    wire = "\r\n".join(lines).encode() + body
    return f"{question['host']} {question['port']} {wire.hex()} {frame.hex()}\n"


class Recorder:
    """Notes the number of each case that arrives whole, its message included."""

    def __init__(self, net):
        self.net, self.address, self.ports, self.arrived = net, net.address(), set(), set()

    def expect(self, host, port):
        self.net.dns.set(host.lower(), self.address)
        if port not in self.ports:
            self.ports.add(port)
            self.net.http(None, self.reply, port=port, address=self.address)

    def reply(self, request):
        number, _, awaits_message = request.headers["X-Case"].partition("-")
        if awaits_message:
            accept = websocket_accept(request.headers["Sec-WebSocket-Key"])
            request.socket.sendall(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
                                   b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept)
            if request.reader.read(1) != b"\x81":
                return None
        self.arrived.add(int(number))
        return None if awaits_message else "ok"


def websocket_accept(key):
    return base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest())


def replay(postern, root, policy, questions):
    """Runs every question's program, and returns the log."""
    by_chain = defaultdict(str)
    for question in questions:
        by_chain[(*reversed(question["ancestors"]), question["binary"])] += client_line(question)
    script = ""
    for number, (chain, lines) in enumerate(by_chain.items()):
        for path in chain:
            if not os.path.exists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.link(root.parent / "python", path)
        script += f"{shlex.join([chain[0], '-IS', str(root.parent / 'client.py'), *chain[1:]])} <{number} || exit\n"
        postern.write(str(number), lines)
    result = postern.run(script, policy=policy, options=["--read", root.parent])
    result.ok()
    return result.log


@needs_shared
@pytest.mark.parametrize("area", AREAS)
def test_live_verdicts_are_those_of_batch(postern, net, area):
    programs = postern.directory / "programs"
    programs.mkdir()
    shutil.copy(PYTHON, programs / "python")
    (programs / "client.py").write_text(CLIENT)
    recorder, seen = Recorder(net), Counter()
    for text, cases in policies_with_cases(area):
        root = programs / str(seen.total())
        policy = moved_policy(text, root)
        questions = [moved_question(case, number, root, recorder.address) for number, case in enumerate(cases)]
        expected = [answer["decision"] for answer in answers(postern, policy, *questions)]
        for question in questions:
            recorder.expect(question["host"], question["port"])
        recorder.arrived.clear()
        log = replay(postern, root, policy, questions)
        for number, (question, decision) in enumerate(zip(questions, expected)):
            assert (number in recorder.arrived) == (decision != "deny"), f"{decision}: {question}\n{policy}"
        if area != "websocket":  # There, an upgrade and its message are two records.
            assert len(log.where(decision="audit")) == expected.count("audit")
        seen.update(expected)
        if seen.total() >= CASES_PER_AREA:
            break
    assert seen.total() >= CASES_PER_AREA and min(seen["allow"], seen["deny"]) >= CASES_PER_AREA // 10
