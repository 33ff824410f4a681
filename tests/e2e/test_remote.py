"""Sandboxes on another machine: their traffic, and their moves between replicas."""

import pytest

from harness import CURL, PYTHON, endpoint, policy, rules

pytest_plugins = ["harness.remote"]

READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /repos/**")), binaries=[CURL])
GET = 'curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/repos/a'


@pytest.fixture
def token(postern, keys):
    """Its `value`, its `file`, and the `config` that attaches it."""
    class Token:
        value = keys.new("ghp_")
        file = postern.write(keys.directory / "token", value + "\n", 0o600)
        config = {"providers": ["token"], "credentials": {"token": {"file": str(file), "hosts": ["api.test"]}}}
    return Token


def test_the_main_scene(cluster, net, token):
    origin = net.https("api.test")
    first, second = (cluster.serve(READS, **token.config) for _ in range(2))
    shell = cluster.shell("--name", "box")
    assert shell.sh("echo $TOKEN").startswith("ghp_PSTRN0")
    assert shell.sh(GET) == "ok"
    denial = shell.sh("curl -sS -X DELETE https://api.test/repos/a")
    assert "403" in shell.sh(f"{PYTHON} -c 'import urllib.request as r; r.urlopen(\"https://api.test/repos/a\")'")
    assert shell.sh(f"curl -sfk https://{origin.address}/repos/a || echo failed") == "failed\n"
    assert shell.sh(f"curl -sfk https://{second.address}/ || echo failed") == "failed\n"
    assert "4 denied" in shell.finish().stderr
    assert [request.headers["Authorization"] for request in origin.heads] == [f"Bearer {token.value}"]
    assert origin.connections == 1
    allowed = first.log.one(decision="allow")
    assert (allowed["sandbox"], allowed["labels"]["workload"], allowed["binary"]) == ("agent/box", "agent", CURL)
    assert first.log.one(method="DELETE")["id"] in denial
    assert not second.log
