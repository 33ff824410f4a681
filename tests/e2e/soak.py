"""Mixed traffic through a shared proxy for $SOAK_SECONDS, in which memory and descriptors must stay flat.

scripts/soak runs it. Its name keeps it out of the usual suite. It needs the ASan build, which keeps no freed memory for
reuse: elsewhere those caches take many minutes to fill, which looks like a leak.
"""

import itertools
import os
import random
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import SERVERS, wait_until
from harness.programs import compile_c
from harness.sweep import CALLS, ask, start_caller
from harness.util import descriptors_of

SECONDS = int(os.environ.get("SOAK_SECONDS") or 600)
CALLS_A_SECOND, PERIODS, HOSTS = 15, 10, 3
# Leaves and suggestions are made in the first periods. SQLite's cache follows the database for longer.
WARM_PERIODS, SLACK_KIB = 3, 512
CUTS = [f"{side}-{how}-{count}" for side, how, count in
        itertools.product(("client", "server"), ("reset", "close"), (300, 620, 1500))]


def count_descriptors(pid):
    return len(descriptors_of(pid))


@pytest.fixture
def live_kib(postern):
    """Gives what a process has allocated and not freed."""
    library = compile_c("live_bytes", postern.directory / "live_bytes.so", "-shared", "-fPIC", "-O1")
    os.truncate(path := postern.write(postern.directory / "live", b""), 8 << 22)
    postern.env.update(LD_PRELOAD=library, LIVE_BYTES=path, ASAN_OPTIONS="verify_asan_link_order=0")
    with path.open("rb") as file:
        yield lambda pid: struct.unpack("q", os.pread(file.fileno(), 8, 8 * pid))[0] >> 10


def test_memory_and_descriptors_stay_flat(postern, net, keys, node_modules, serve, live_kib, capsys):
    servers = {kind: net.node(f"*.{kind[0]}", SERVERS / "mirror.cjs", env={"VERSION": kind[1]})
               for kind in {(call.domain, call.server) for call in CALLS.values()}}
    files = net.nginx("files.test", http2=True)
    (files.root / "file").write_bytes(bytes(4 << 20))
    proxy = serve()
    caller = start_caller(postern, net, node_modules, keys.new(), *proxy.arguments("steady"), log=False)
    chance, numbers = random.Random(1), itertools.count()

    def make_call(call, label):
        host = f"{label}-v{call.server[0]}.{call.domain}"
        net.dns.set(host, servers[call.domain, call.server].address, ttl=5)
        return ask(caller, call, host, f"/{call.route}/{next(numbers)}")

    def take_step(number):
        name = chance.choice(list(CALLS))
        if number % 5 == 0:
            make_call(CALLS[name], chance.choice(CUTS))
        else:
            assert make_call(CALLS[name], f"n{chance.randrange(HOSTS)}") == right[name], name
        if number % 40 == 0:
            version = chance.choice(["--http1.1", "--http2"])
            fetch = f"curl -sS {version} https://files.test/file | wc -c; curl -s https://other.test/ >/dev/null"
            assert proxy.run(postern, fetch, "--allow", "files.test").ok() == f"{4 << 20}\n"
        if number % 150 == 0:
            proxy.reload()

    def come_to_rest(most):
        for server in servers.values():
            server.send("\n")
        wait_until(lambda: all(count_descriptors(pid) <= most.get(pid, 1 << 20) for pid in processes))

    right = {name: make_call(call, "first") for name, call in CALLS.items()}
    assert all(right[name].get("status") == call.status for name, call in CALLS.items())
    processes = {pid: f"{owner} {Path(f'/proc/{pid}/comm').read_text().strip()}"
                 for owner, running in (("serve", proxy.process), ("run", caller)) for pid in running.own_processes()}
    del processes[caller.named("sandbox-init")]  # It knows itself by another id.
    steps, start, descriptors, memory = itertools.count(1), time.monotonic(), {}, []
    with capsys.disabled():
        print("\nKiB and descriptors of:", ", ".join(processes.values()))
        for call, label in itertools.product(CALLS.values(), CUTS):
            make_call(call, label)
        for period in range(1, PERIODS + 1):
            while time.monotonic() < start + period * SECONDS / PERIODS:
                take_step(number := next(steps))
                time.sleep(max(0, start + number / CALLS_A_SECOND - time.monotonic()))
            come_to_rest(descriptors)
            time.sleep(1)  # For the first count, which has nothing to wait for.
            descriptors = descriptors or {pid: count_descriptors(pid) for pid in processes}
            memory.append({pid: live_kib(pid) for pid in processes})
            print(f"{time.monotonic() - start:4.0f} s {next(numbers):6} calls",
                  *(f"{memory[-1][pid]:6} {count_descriptors(pid):3}" for pid in processes), sep=" |", flush=True)
    for pid, name in processes.items():
        # Something may still be under way at one count, so the lowest of three counts is compared.
        early, late = (min(counts[pid] for counts in part[:3]) for part in (memory[WARM_PERIODS - 1:], memory[-3:]))
        assert 0 < late <= early + SLACK_KIB, name
    caller.finish().ok()
    proxy.process.signal(signal.SIGTERM)
    proxy.process.finish().ok()
    assert postern.cli("log", "verify", proxy.log_path).ok().startswith("ok")
