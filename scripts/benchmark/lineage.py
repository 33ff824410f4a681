"""What reading a model's reply adds to each streamed event, and what watching programs adds to a C build."""

import json
import socket
import ssl
import subprocess
import threading
import time
from statistics import median

from lab import seal

from . import build, report
from .bed import ADDRESSES, PEER, Bed

PORT, EVENTS = 8443, 500
PATHS = {"Postern": "/v1/messages", "unread": "/other"}

CLIENT = """
import json, statistics, sys, time, urllib.request
for url in sys.argv[1:]:
    delays = [time.monotonic_ns() - json.loads(line[6:])["sent"]
              for line in urllib.request.urlopen(url, b"{}") if line.startswith(b"data: ")]
    print(statistics.median(delays) / 1000)
"""


def serve(listener: socket.socket, replies: int) -> None:
    event = json.dumps({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "a word"}})
    for _ in range(replies):
        with listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request = b""
            while not request.endswith(b"{}"):
                request += client.recv(4096)
            client.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n")
            for _ in range(EVENTS):
                time.sleep(0.001)
                chunk = f'event: content_block_delta\ndata: {event[:-1]}, "sent": {time.monotonic_ns()}}}\n\n'.encode()
                client.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            client.sendall(b"0\r\n\r\n")


def measure_events(bed: Bed) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bed.certificate.path, bed.certificate.key)
    directory = bed.new_directory()
    samples: dict[str, list[float]] = {name: [] for name in PATHS}
    with context.wrap_socket(socket.create_server((ADDRESSES[PEER], PORT)), server_side=True) as listener:
        threading.Thread(target=serve, args=(listener, bed.rounds * len(PATHS)), daemon=True).start()
        for _ in range(bed.rounds):
            output = subprocess.check_output(
                [*seal.as_user(seal.ORDINARY), bed.postern, "run", "--allow", f"{PEER}:{PORT}", "--upstream-ca",
                 bed.ca.path, "--", "python3", "-c", CLIENT, *(f"https://{PEER}:{PORT}{to}" for to in PATHS.values())],
                cwd=bed.new_directory(directory), env={**bed.env, "HOME": str(directory / "home")}, text=True)
            for values, figure in zip(samples.values(), output.split()):
                values.append(float(figure))
    report.table("lineage: microseconds from a model's server to its client, for one event (less is better)", samples)
    print(f"  added by reading it: {median(read - unread for read, unread in zip(*samples.values())):.1f}")


def measure(bed: Bed) -> None:
    measure_events(bed)
    build.measure(bed)
