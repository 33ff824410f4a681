"""A connection from inside a sandbox, on which a test writes the very bytes."""

import http.client
import io
from dataclasses import dataclass

from .policies import PYTHON

WEBSOCKET = ("Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13",
             "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==")
RELAY = """
import os, select, socket, ssl, sys
host, port, server_name, *alpn = sys.argv[1:]
context = server_name and ssl.create_default_context()
stream = socket.create_connection((host, int(port)))
stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
try:
    if server_name:
        context.set_alpn_protocols(alpn)
        stream = context.wrap_socket(stream, server_hostname=server_name)
    while True:
        if 0 in select.select([0, stream], [], [])[0]:
            stream.setblocking(True)
            stream.sendall(os.read(0, 65536) or sys.exit())
        stream.setblocking(False)
        try:
            while data := stream.recv(65536):
                os.write(1, data)
            break
        except (BlockingIOError, ssl.SSLWantReadError):
            pass
except OSError as error:
    print(error, file=sys.stderr)
os.write(1, b"<closed>")
"""


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: str


class Wire:
    """Uses TLS on port 443, unless `server_name` says otherwise: "" means none. Options are Postern.start()'s."""

    def __init__(self, postern, host, port=443, server_name=None, alpn=(), **options):
        if server_name is None:
            server_name = host if port == 443 else ""
        self.sandbox = postern.start([PYTHON, "-c", RELAY, host, port, server_name, *alpn], **options)
        self.send = self.sandbox.send
        self.read_until = self.sandbox.stdout.read_until
        self.finish = self.sandbox.finish

    def read_head(self):
        line, _, fields = self.read_until("\r\n\r\n").partition("\r\n")
        return Reply(int(line.split()[1]), http.client.parse_headers(io.BytesIO(fields.encode())), "")

    def read_reply(self):
        """One whose body has a Content-Length."""
        reply = self.read_head()
        reply.body = self.sandbox.stdout.read(int(reply.headers["Content-Length"]))
        return reply

    def read_to_close(self):
        return self.read_until("<closed>")


def head(line="GET /", *fields, host="api.test"):
    """A request's head."""
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {host}", *fields, "", ""])
