"""Large transfers stream through in little memory."""

import filecmp
import os
import threading
from pathlib import Path

import pytest

from harness import endpoint, policy, wait_until
from harness.keys import AwsVerifier

LIMIT_KIB = 32 << 10
GIGABYTE = 1 << 30


@pytest.fixture
def sanitized(binary):
    return b"__asan_init" in binary.read_bytes()


def peak_kib(sandbox):
    """The sum of the peak sizes of all Postern's processes."""
    fields = [Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2] for pid in sandbox.own_processes()]
    return sum(int(field.split()[0]) for field in fields)


@pytest.fixture
def assert_small(sanitized):
    """ASan's own memory would hide the figure."""
    def check(sandbox):
        assert sanitized or peak_kib(sandbox) < LIMIT_KIB

    return check


@pytest.fixture(params=["--http1.1", "--http2"])
def curl(request):
    return f"curl -sS {request.param}"


@pytest.fixture
def nginx(net, curl):
    server = net.nginx("big.test", http2="http2" in curl)
    (server.root / "big").touch()
    os.truncate(server.root / "big", GIGABYTE)
    return server


def wait_for_stall(counter):
    """Returns once the counter has moved, and then stood still for a while."""
    history = []
    wait_until(lambda: history.append(counter()) or history[-1] and history[-30:] == history[-1:] * 30)


def loopback_bytes():
    return int(Path("/proc/thread-self/net/dev").read_text().partition("lo:")[2].split()[0])


@pytest.mark.slow
def test_a_gigabyte_download_takes_little_memory(postern, nginx, curl, assert_small):
    shell = postern.shell(allow="big.test")
    assert shell.sh(f"{curl} -o /dev/null -w '%{{size_download}}' https://big.test/big") == str(GIGABYTE)
    assert_small(shell)


def test_a_slow_reader_holds_the_server_back(postern, nginx, curl, assert_small):
    start = loopback_bytes()
    reader = "head -c 1 >/dev/null; echo began; read go <&3; head -c 50000000 | wc -c"
    client = postern.start(f"exec 3<&0; {curl} https://big.test/big | ({reader})", allow="big.test")
    client.read_line()
    wait_for_stall(loopback_bytes)
    assert loopback_bytes() - start < GIGABYTE / 8
    assert_small(client)
    client.send("\n")
    assert client.read_line() == "50000000"


def test_a_slow_server_holds_an_upload_back(postern, net, ca, curl, assert_small):
    stalled = threading.Event()
    net.tcp("big.test", 443, lambda stream: stalled.wait(), certificate=ca.issue("big.test"))
    start = loopback_bytes()
    client = postern.start(f"{curl} -H Expect: -T - https://big.test/ </dev/zero", allow="big.test")
    wait_until(lambda: loopback_bytes() - start > 100_000)
    wait_for_stall(loopback_bytes)
    assert_small(client)
    stalled.set()
    assert client.finish().log.one(decision="allow")["error"]


@pytest.mark.slow
def test_a_300_mb_clone_takes_little_memory(postern, net, sanitized, assert_small):
    if sanitized:
        pytest.skip("ASan's own memory hides the figure")
    repository = net.git("git.test").reply
    repository.git("config", "core.compression", "0")
    repository.git("config", "fastimport.unpackLimit", "0")
    repository.git("fast-import", input="commit refs/heads/big\ncommitter T <t@example.com> 0 +0000\ndata 0\n"
                                        f"M 644 inline big\ndata {300 << 20}\n{'x' * (300 << 20)}\n")
    shell = postern.shell(allow="git.test")
    assert shell.sh("git clone -q --bare https://git.test/repo.git && echo cloned") == "cloned\n"
    assert sum(pack.stat().st_size for pack in postern.work.glob("repo.git/objects/pack/*.pack")) > 300 << 20
    assert_small(shell)


def test_a_body_that_is_held_to_be_signed_is_in_memory_once(postern, net, keys, curl, sanitized):
    host, size = "lambda.us-east-2.amazonaws.com", 80 << 20
    server = net.nginx(host, "client_max_body_size 0; dav_methods PUT;", http2="http2" in curl)
    signing = endpoint(host, protocol="rest", access="full", credential_signing="sigv4", signing_service="lambda")
    secrets = {f"{name}@{host}": key for name, key in AwsVerifier(keys).env.items()}
    sandbox = postern.shell(policy=policy(signing), secrets=secrets)
    sandbox.sh(f"yes 0123456789 | head -c {size} >body; {curl} -f -T body https://{host}/body")
    assert filecmp.cmp(server.root / "body", postern.work / "body", shallow=False)
    assert sanitized or peak_kib(sandbox) < LIMIT_KIB + (size >> 10)
