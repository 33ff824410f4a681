"""Servers that record what reaches them: bare TCP, TLS, and HTTP/1.1 over either."""

import contextlib
import http.client
import json
import select
import socket
import ssl
import threading
from dataclasses import dataclass, field


class Server:
    """Calls serve(socket) on a thread for each connection, after the TLS handshake if there is a certificate."""

    def __init__(self, address, port, serve, certificate=None, alpn=("http/1.1",)):
        self.address = address
        self.server_names = []  # The SNI of each TLS handshake.
        self._serve = serve
        self._tls = certificate and self._tls_context(certificate, alpn)
        self._accepted = []
        self._lock = threading.Lock()
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, port), family=family, backlog=1024)
        self._listener.setblocking(False)
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    @property
    def connections(self):
        """How many TCP connections have arrived, even those that sent no byte."""
        self._accept_waiting()
        return len(self._accepted)

    @property
    def saw_nothing(self):
        return self.connections == 0

    def hang_up(self):
        """Ends every open connection, without a TLS close."""
        with self._lock:
            for connection in self._accepted:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        if self._thread.is_alive():
            self._listener.shutdown(socket.SHUT_RDWR)
            self._thread.join()
            self._listener.close()
        self.hang_up()

    def _tls_context(self, certificate, alpn):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate.path, certificate.key)
        context.set_alpn_protocols(alpn)
        context.sni_callback = lambda _socket, name, _context: self.server_names.append(name)
        return context

    def _listen(self):
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        while poll.poll() and self._accept_waiting():
            pass

    def _accept_waiting(self):
        """False once the listener is shut."""
        with self._lock:
            while True:
                try:
                    connection, _ = self._listener.accept()
                except OSError as error:
                    return isinstance(error, BlockingIOError)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._accepted.append(connection)
                threading.Thread(target=self._converse, args=(connection,), daemon=True).start()

    def _converse(self, connection):
        # wrap_socket() takes its socket over, and hang_up() needs one too.
        with contextlib.suppress(OSError, EOFError), connection, connection.dup() as copy:
            with self._tls.wrap_socket(copy, server_side=True) if self._tls else copy as stream:
                self._serve(stream)


@dataclass
class Request:
    method: str
    target: str
    version: str
    headers: http.client.HTTPMessage  # Names ignore case; a missing one gives None; get_all() gives repeats.
    socket: socket.socket
    reader: object  # The socket's buffered input.
    body: bytes = b""
    trailers: http.client.HTTPMessage = field(default_factory=http.client.HTTPMessage)

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def line(self):
        return f"{self.method} {self.target}"

    def json(self):
        return json.loads(self.body)

    def read_body(self):
        if self.headers["Transfer-Encoding"] is None:
            self.body = self._read(int(self.headers["Content-Length"] or 0))
            return
        chunks = []
        while size := int(read_line(self.reader).partition(";")[0], 16):
            chunks.append(self._read(size))
            self._read(2)
        self.body = b"".join(chunks)
        self.trailers = http.client.parse_headers(self.reader)

    def _read(self, size):
        data = self.reader.read(size)
        if len(data) < size:
            raise EOFError
        return data


def read_line(reader):
    line = reader.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line.decode("latin-1").rstrip("\r\n")


def encode(data):
    return data.encode() if isinstance(data, str) else data


def field_block(fields):
    return "".join(f"{name}: {value}\r\n" for name, value in fields.items()).encode() + b"\r\n"


@dataclass
class Response:
    """The body is text, bytes, a dict or list to send as JSON, or an iterator whose items are sent as chunks."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    trailers: dict = field(default_factory=dict)

    def send(self, request):
        body, headers = encode(self.body), self.headers
        if isinstance(body, (dict, list)):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        whole = isinstance(body, bytes)
        framing = {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        head = f"HTTP/1.1 {self.status} {http.client.responses.get(self.status, 'Unknown')}\r\n".encode()
        head += field_block(headers if self.status in (204, 304) else {**framing, **headers})
        if request.method == "HEAD":
            request.socket.sendall(head)
        elif whole:
            request.socket.sendall(head + body)
        else:
            request.socket.sendall(head)
            for chunk in map(encode, body):
                request.socket.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            request.socket.sendall(b"0\r\n" + field_block(self.trailers))


class Origin(Server):
    """An HTTP/1.1 server.

    `reply` is a Response, a body for one, or a function from a Request to either. A function may instead use
    request.socket itself and return None, which closes the connection.
    """

    def __init__(self, address, port, reply, certificate=None):
        self.reply = reply
        self.heads = []  # Every request whose head arrived.
        self.requests = []  # Those whose body arrived too.
        super().__init__(address, port, self._serve_http, certificate)

    @property
    def lines(self):
        """Each request as "METHOD TARGET"."""
        return [request.line for request in self.requests]

    def _serve_http(self, stream):
        with stream.makefile("rb") as reader:
            while self._exchange(stream, reader):
                pass

    def _exchange(self, stream, reader):
        request = Request(*read_line(reader).split(" "), http.client.parse_headers(reader), stream, reader)
        self.heads.append(request)
        if request.headers["Expect"] == "100-continue":
            stream.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.read_body()
        self.requests.append(request)
        reply = self.reply(request) if callable(self.reply) else self.reply
        if reply is None:
            return False
        response = reply if isinstance(reply, Response) else Response(reply)
        response.send(request)
        return "close" not in (request.headers["Connection"], response.headers.get("Connection"))
