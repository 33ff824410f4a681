"""A machine with no network device, whose sandboxes reach the proxy over vsock. scripts/vm-test runs these."""

import os

import pytest

from harness import CURL, PYTHON, endpoint, policy, rules
from harness.remote import PROXY_NAME
from harness.review import status

pytest_plugins = ["harness.remote"]
pytestmark = pytest.mark.skipif("POSTERN_GUEST" not in os.environ, reason="it needs the guest of scripts/vm-test")

URL = "https://api.test/repos/a"
GET = f'curl -sS -H "Authorization: Bearer $TOKEN" {URL}'
READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /repos/**")), binaries=[CURL])
PORT = 8443
LOCAL_CID = 1


@pytest.fixture
def token(keys):
    return keys.new()


@pytest.fixture
def proxy(cluster, postern, keys, token):
    """It has the test's network. The machine has a network of its own, which is left with nothing but `lo`."""
    file = postern.write(keys.directory / "token", token, 0o600)
    replica = cluster.prepare(cluster.workload("agent", READS, providers=["token"]),
                              credentials={"token": {"file": str(file), "hosts": ["api.test"]}})
    replica.configure(remote={"listen": f"vsock:{PORT}"})
    replica.address = f"vsock:{LOCAL_CID}:{PORT}"
    return replica.start()


@pytest.fixture
def guest(cluster):
    cluster.machine.remove_device()
    return cluster


def test_the_main_scene(guest, proxy, net, token):
    origin = net.https("api.test")
    assert guest.machine.outside("ip -brief link").ok().split()[::4] == ["lo"]
    shell = guest.shell("--fence", "0s")
    assert shell.sh(GET) == "ok"
    assert shell.sh(status(URL, "-X DELETE")) == "403"
    assert "403" in shell.sh(f"{PYTHON} -c 'import urllib.request as r; r.urlopen(\"{URL}\")'")
    assert "Error" in shell.sh(f"{PYTHON} -c 'import socket; socket.socket(socket.AF_VSOCK)'")
    assert guest.machine.outside(["curl", "-k", f"https://{origin.address}/"]).status == 7
    assert origin.lines == ["GET /repos/a"] and origin.connections == 1
    assert origin.requests[0].headers["Authorization"] == f"Bearer {token}"

    proxy.kill()
    shell.stderr.read_until("the sandbox is frozen")
    proxy.start()
    assert shell.sh(GET) == "ok"
    assert shell.finish().status == 0


def test_a_large_download_arrives_whole(guest, proxy, net):
    body = os.urandom(4 << 20)
    net.https("api.test", body)
    guest.run(f"curl -sS -o copy {URL}").ok()
    assert (guest.machine.work / "copy").read_bytes() == body


def test_a_machine_with_a_network_device_fails_the_fence_check(cluster, proxy):
    result = cluster.run("echo started", "--fence", "1m")
    assert (result.status, result.stdout) == (125, "") and "has the network device eth0" in result.stderr


def test_another_name_is_refused(guest, proxy):
    result = guest.run("echo started", server_name=f"other.{PROXY_NAME}")
    assert (result.status, result.stdout) == (125, "") and "certificate" in result.stderr
