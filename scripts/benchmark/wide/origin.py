"""A server whose replies are as large as the request's path asks: /files/KIND/SIZE/..."""

import base64
import contextlib
import functools
import gzip
import hashlib
import json
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..bed import ADDRESSES, PEER, Bed
from .client import frame, prose, read_frame

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}
Reply = tuple[dict[str, str], list[bytes]]


def block(start: dict[str, object], deltas: Iterable[dict[str, str]]) -> Reply:
    """A model's streamed reply, with each event in a chunk of its own."""
    events: list[dict[str, object]] = [
        {"type": "content_block_start", "index": 0, "content_block": start},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0}, {"type": "message_stop"}]
    return EVENTS, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


def said(texts: Iterable[str]) -> Reply:
    return block({"type": "text", "text": ""}, ({"type": "text_delta", "text": text} for text in texts))


def tool_call(pieces: int) -> Reply:
    arguments = json.dumps({"command": "cat >notes <<END\n" + prose(pieces * 16)})
    return block({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}},
                 ({"type": "input_json_delta", "partial_json": arguments[at:at + 16]}
                  for at in range(0, len(arguments), 16)))


def document(value: object) -> Reply:
    return JSON, [json.dumps(value).encode()]


REPLIES: dict[str, Callable[[int], Reply]] = {
    "nothing": lambda _: document({"jsonrpc": "2.0", "id": 1, "result": {}}),
    "events": lambda count: said(["a word "] * count),
    "event": lambda kb: said([prose(kb * 950)] * 10),
    "call": tool_call,
    "reply": lambda kb: document({"type": "message", "content": [{"type": "text", "text": prose(kb * 950)}]}),
    "tools": lambda count: document({"jsonrpc": "2.0", "id": 1, "result": {"tools": [
        {"name": f"{'read' if i % 2 else 'write'}_{i}", "description": prose(400)} for i in range(count)]}}),
    "gzip": lambda mb: ({**JSON, "Content-Encoding": "gzip"}, [gzip.compress(prose(mb * 10**6).encode(), 1)]),
}


@functools.lru_cache(1)
def reply(kind: str, size: int) -> Reply:
    return REPLIES[kind](size)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        proof = hashlib.sha1(f"{self.headers['Sec-WebSocket-Key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode())
        self.begin(101, {"Connection": "Upgrade", "Upgrade": "websocket",
                         "Sec-WebSocket-Accept": base64.b64encode(proof.digest()).decode()})
        self.close_connection = True
        while payload := read_frame(self.rfile):
            self.wfile.write(frame(prose(len(payload)).encode(), masked=False))

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        kind, size = self.path.split("/")[2:4]
        headers, chunks = reply(kind, int(size))
        self.begin(200, {**headers, "Transfer-Encoding": "chunked"})
        for chunk in [*chunks, b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


class Server(ThreadingHTTPServer):
    def handle_error(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> None:
        """A proxy that is stopped resets its connections. Any other failure stops the client."""


@contextlib.contextmanager
def serving(bed: Bed) -> Iterator[None]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bed.certificate.path, bed.certificate.key)
    with Server((ADDRESSES[PEER], 443), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
