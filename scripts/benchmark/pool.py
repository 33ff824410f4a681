"""Short-lived clients of a distant server, which the proxy's pool spares their handshakes."""

import contextlib
import socket
import threading
import time
from pathlib import Path

from . import report
from .bed import ADDRESSES, DISTANT, ORIGIN_H1, SMALL, Bed
from .contenders import Contender, direct, postern
from .throughput import AUTHORIZATION

ROUND_TRIP = 0.020
RUNS = 20


def carry(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            time.sleep(ROUND_TRIP / 2)
            # What was sent just behind it would have travelled with it.
            with contextlib.suppress(BlockingIOError):
                data += source.recv(1 << 16, socket.MSG_DONTWAIT)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def relay(client: socket.socket) -> None:
    time.sleep(ROUND_TRIP)  # TCP's own handshake
    with client, socket.create_connection((ADDRESSES[ORIGIN_H1], 443)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=carry, args=(server, client), daemon=True)
        back.start()
        carry(client, server)
        back.join()


def listen(listener: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()


def milliseconds(contender: Contender, options: str) -> float:
    start = time.perf_counter()
    contender.start(f"for _ in $(seq {RUNS}); do curl -fsS -o /dev/null {options} {AUTHORIZATION} $URL{SMALL}; done")
    if errors := contender.finish():
        raise RuntimeError(f"the load did not run cleanly:\n{errors}")
    return (time.perf_counter() - start) * 1000


def measure(bed: Bed) -> None:
    with socket.create_server((ADDRESSES[DISTANT], 443)) as listener, direct(bed, DISTANT) as alone:
        threading.Thread(target=listen, args=(listener,), daemon=True).start()
        # Either way curl loads the system's roots and one more.
        roots = alone.work / "roots.pem"
        roots.write_text(Path("/etc/ssl/certs/ca-certificates.crt").read_text() + bed.ca.path.read_text())
        samples: dict[str, list[float]] = {"Postern": [], alone.name: []}
        for _ in range(bed.rounds):
            with postern(bed, DISTANT) as sandboxed:
                samples["Postern"].append(milliseconds(sandboxed, ""))
            samples[alone.name].append(milliseconds(alone, f"--cacert {roots}"))
    report.table(f"pool: {RUNS} curl runs in turn, origin 20 ms away, milliseconds (less is better)", samples)
