"""How long a page of `postern console` waits until the whole log has been searched, and the memory that takes."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from .bed import Bed
from .log import write_log

SEARCHES: dict[str, dict[str, object]] = {
    "everything": {}, "a host": {"terms": [["host", "h7.*"]]}, "a word": {"words": ["issues/42"]}}


def seconds(link: str, search: dict[str, object]) -> float:
    url = urlsplit(link)
    start = time.perf_counter()
    with socket.create_connection((url.hostname, url.port or 0)) as stream, stream.makefile("rb") as reader:
        stream.sendall(f"GET / HTTP/1.1\r\nHost: {url.netloc}\r\nOrigin: http://{url.netloc}\r\nUpgrade: websocket\r\n"
                       f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
                       f"Sec-WebSocket-Protocol: postern, {url.fragment.replace('=', '.')}\r\n\r\n".encode())
        while reader.readline().strip():
            pass
        request = json.dumps({"call": "watch", "whole": True, **search}).encode()
        while True:
            stream.sendall(bytes([0x81, 0x80 | len(request), 0, 0, 0, 0]) + request)
            size = reader.read(2)[1]
            if size >= 126:
                size = int.from_bytes(reader.read(2 if size == 126 else 8), "big")
            if json.loads(reader.read(size))["result"]["caught_up"]:
                return time.perf_counter() - start
            request = b'{"call": "more"}'


def measure(bed: Bed) -> None:
    directory = bed.new_directory()
    log = directory / "decisions.jsonl"
    print("\nconsole: seconds to search and count a log (less is better)")
    for records in (100_000, 1_000_000):
        write_log(log, records)
        with subprocess.Popen([bed.postern, "console", "--log", log], stdout=subprocess.PIPE, text=True) as console:
            try:
                link = next(iter(console.stdout or [])).strip()
                for name, search in SEARCHES.items():
                    print(f"  {records:>9,} {name:16}{median(seconds(link, search) for _ in range(bed.rounds)):>10.3f}")
                peak = Path(f"/proc/{console.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
                print(f"  {records:>9,} {'peak MiB':16}{int(peak) / 1024:>10.1f}")
            finally:
                console.terminate()
    shutil.rmtree(directory)
