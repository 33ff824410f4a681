"""Runs `postern console`, and talks to it as a page does or through a browser."""

import http.client
import json
import os
import shutil
import socket
import struct
from urllib.parse import urlsplit

from .policies import NODE
from .process import Process
from .util import NODE_MODULES, PATH, REPOSITORY, TIMEOUT


class Console:
    def __init__(self, postern, *options):
        self.process = postern.spawn([postern.binary, "console", *options])
        self.link = self.process.read_line()
        self.origin, _, self.token = self.link.partition("/#token=")
        self.port = urlsplit(self.link).port

    def handshake(self, **changes):
        """The fields of a page's WebSocket handshake. None leaves one out."""
        fields = {"Host": urlsplit(self.link).netloc, "Origin": self.origin, "Upgrade": "websocket",
                  "Connection": "Upgrade", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "==",
                  "Sec-WebSocket-Protocol": f"postern, token.{self.token}", **changes}
        return {name: value for name, value in fields.items() if value is not None}

    def dial(self):
        return socket.create_connection(("127.0.0.1", self.port), TIMEOUT)

    def request(self, fields, target="/", method="GET", stream=None):
        """Sends exactly these fields. The response's `stream` is its socket."""
        stream = stream or self.dial()
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
        stream.sendall("\r\n".join(lines).encode())
        response = http.client.HTTPResponse(stream, method=method)
        response.begin()
        response.stream = stream
        return response

    def get(self, target="/", method="GET", **fields):
        return self.request({"Host": f"127.0.0.1:{self.port}", **fields}, target, method)

    def line(self, stream=None):
        response = self.request(self.handshake(), stream=stream)
        assert response.status == 101
        return Line(response)


class Line:
    """One WebSocket."""

    def __init__(self, response):
        self._response = response
        self.stream = response.stream

    def send(self, text):
        """With a mask of zeros."""
        data = text.encode()
        size = struct.pack("!B", 0x80 | len(data)) if len(data) < 126 else struct.pack("!BH", 0xfe, len(data))
        self.stream.sendall(b"\x81" + size + bytes(4) + data)

    def receive(self):
        """The next answer, or None if the console has hung up."""
        read = self._response.fp.read
        try:
            head = read(2)
        except ConnectionResetError:
            return None
        if head[:1] != b"\x81":
            return None
        return json.loads(read(head[1] if head[1] < 126 else int.from_bytes(read(2 if head[1] == 126 else 8), "big")))

    def ask(self, call, **fields):
        self.send(json.dumps({"call": call, **fields}))
        return self.receive()

    def result(self, call, **fields):
        answer = self.ask(call, **fields)
        assert "result" in answer, answer
        return answer["result"]

    def watch(self, **wish):
        """The news at the end of the log, with all the rows that came on the way."""
        news = self.result("watch", **wish)
        rows = news["rows"]
        while not news["caught_up"]:
            news = self.result("more")
            rows += news["rows"]
        return {**news, "rows": rows}


class Browser(Process):
    """Call it with JavaScript that uses `page` and the helpers in programs/browser.cjs. Keywords become constants."""

    def __init__(self, home):
        super().__init__([NODE, REPOSITORY / "tests/e2e/programs/browser.cjs", shutil.which("chromium", path=PATH)],
                         env={**os.environ, "NODE_PATH": str(NODE_MODULES), "HOME": str(home), "TZ": "UTC"})

    def __call__(self, body, **values):
        self.send(json.dumps(f"const {{ {', '.join(values)} }} = {json.dumps(values)}; {body}") + "\n")
        answer = json.loads(self.stdout.read_until("\n", 2 * TIMEOUT))
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def open(self, url, **options):
        self("await open(url, options)", url=url, options=options)
