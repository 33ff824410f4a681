"""The workload of the rows about traffic: client.py URL KIND SIZE. It prints `done` if all went as it should."""

import contextlib
import hashlib
import http.client
import json
import os
import ssl
import sys
from collections.abc import Callable, Mapping
from typing import BinaryIO

NOTHING, MODEL = "/files/nothing/0", "/v1/messages"
RUN = f"run-{os.urandom(4).hex()}"
PARAGRAPH = "".join(f'{word} {hashlib.sha256(word.encode()).hexdigest()[:5]} ' for word in (
    'The quick "brown" fox made a token of it,\nand jumps over the lazy dog. 0123 (def main): return').split(" "))


def prose(size: int) -> str:
    return (PARAGRAPH * (size // len(PARAGRAPH) + 1))[:size]


def frame(payload: bytes, masked: bool) -> bytes:
    size = len(payload)
    code, width = (size, 0) if size < 126 else (126, 2) if size < 1 << 16 else (127, 8)
    mask = bytes(4 * masked)  # It leaves the payload as it is, which spares Python the work.
    return bytes([0x81, code | masked << 7]) + (size if width else 0).to_bytes(width, "big") + mask + payload


def read_frame(reader: BinaryIO) -> bytes:
    """The payload of a text frame, still masked. Empty for anything else."""
    head = reader.read(2)
    if head[:1] != b"\x81":
        return b""
    size = head[1] & 127
    if size >= 126:
        size = int.from_bytes(reader.read(2 if size == 126 else 8), "big")
    reader.read(head[1] >> 7 << 2)
    return reader.read(size)


class Client(http.client.HTTPSConnection):
    def post(self, path: str, body: object = {}, headers: Mapping[str, str] = {}, status: int = 200) -> bytes:
        self.request("POST", path, body if isinstance(body, bytes) else json.dumps(body).encode(), {
            "Authorization": f"Bearer {os.environ.get('TOKEN')}", "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream", **headers})
        response = self.getresponse()
        content = response.read()
        if response.status != status or (status == 200 and b'"error"' in content[:100]):
            sys.exit(f"{response.status}: {content[:500]!r}")
        return content

    def converse(self, count: int, size: int) -> None:
        self.connect()
        self.sock.sendall(f"GET /files/socket HTTP/1.1\r\nHost: {self.host}:{self.port}\r\nConnection: Upgrade\r\n"
                          "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                          f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode())
        reader, message = self.sock.makefile("rb"), frame(prose(size).encode(), masked=True)
        while reader.readline().strip():
            pass
        for _ in range(count):
            self.sock.sendall(message)
            if len(read_frame(reader)) != size:
                sys.exit("a message got no answer")

    def prompt(self, count: int, size: int) -> None:
        turns = [{"role": role, "content": [{"type": "text", "text": prose(size)}]} for role in ("assistant", "user")]
        self.post(NOTHING + MODEL, {"model": "any", "messages": turns * (count // 2)})

    def call(self, method: str, path: str = NOTHING, **params: object) -> None:
        self.post(path, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def signed(self, count: int, size: int, states_hash: bool) -> None:
        body = bytes(size)
        headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential={os.environ.get('AWS_ACCESS_KEY_ID')}/20270101/"
                                    "eu-west-1/lambda/aws4_request, SignedHeaders=host, Signature=0"}
        if states_hash:
            headers["X-Amz-Content-Sha256"] = hashlib.sha256(body).hexdigest()
        for _ in range(count):
            self.post(NOTHING, body, headers)


def name(number: int) -> str:
    """Not like an id, so that each is drafted as a rule of its own."""
    return f"item-{number}"


def visit(host: str) -> None:
    """No such host exists, but Postern has judged the request before it finds that out."""
    with contextlib.closing(http.client.HTTPConnection(host)) as connection:
        connection.request("GET", "/")
        connection.getresponse().read()


KINDS: dict[str, Callable[[Client, int], object]] = {
    "requests": lambda client, count: [client.post(NOTHING) for _ in range(count)],
    "paths": lambda client, count: [client.post(f"{NOTHING}/{name(i)}") for i in range(count)],
    "hosts": lambda _, count: list(map(visit, (f"h{i}.wide.test" for i in range(count)))),
    "denials": lambda client, count: [client.post(f"/{RUN}/{name(i)}", status=403) for i in range(count)],
    "messages": lambda client, count: client.converse(count, 200),
    "message": lambda client, kb: client.converse(5, kb * 1000),
    "turns": lambda client, count: client.prompt(count, 930),
    "turn": lambda client, kb: client.prompt(2, kb * 480),
    "tools": lambda client, count: client.call("tools/list", f"/files/tools/{count}"),
    "arguments": lambda client, count: client.call("tools/call", name="read_1",
                                                   arguments={f"key_{i}": "some text" for i in range(count)}),
    "fields": lambda client, count: client.post(NOTHING, {"query": "{%s}" % " ".join(f"f{i}" for i in range(count))}),
    "signed": lambda client, count: client.signed(count, 1000, False),
    "stated": lambda client, mb: client.signed(1, mb * 10**6, True),
    "unstated": lambda client, mb: client.signed(1, mb * 10**6, False),
    "gzip": lambda client, mb: client.post(f"/files/gzip/{mb}", headers={"Accept-Encoding": "gzip"}),
}


def main(url: str, kind: str, size: str) -> None:
    # Reading the roots would take longer than most rows, and the proxy is what is measured.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    client = Client(url.removeprefix("https://"), context=context)
    if kind in KINDS:
        KINDS[kind](client, int(size))
    else:
        client.post(f"/files/{kind}/{size}{MODEL}")
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
