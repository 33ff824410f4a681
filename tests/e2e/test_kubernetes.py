"""The chart's pods and the sample agent, really running, on a stand-in for a node."""

import base64
import json
import os
import signal
import subprocess

import pytest

from harness import CURL, PYTHON, REPOSITORY, endpoint, needs, policy, rules, wait_until
from harness.chart import render, sample_pod
from harness.node import Node
from harness.review import Reviewer, status
from lab import seal

pytestmark = [needs("runc", "nft", "patchelf"), pytest.mark.slow,
              pytest.mark.skipif(os.geteuid() != 0, reason="the tests were not started by root"),
              pytest.mark.skipif(seal.apparmor_restricts_namespaces(), reason="pods would need AppArmor profiles")]

URL = "https://api.test/repos/a"
GET = f'curl -sS -H "Authorization: Bearer $TOKEN" {URL}'


@pytest.fixture(scope="module")
def bundle(sealed, binary):
    subprocess.run([REPOSITORY / "deploy/bundle", binary, sealed / "bundle"], check=True)
    return sealed / "bundle"


def token_secret(value):
    return {"kind": "Secret", "metadata": {"namespace": "postern", "name": "api"},
            "data": {"token": base64.b64encode(value.encode())}}


class Release:
    """As after `helm install`, and the commands that it prints."""

    def __init__(self, node, ca):
        self.node, self._ca = node, ca
        node.apply(token_secret("made-up-first-token"), *self.render("GET /repos/**"))
        node.apply({"kind": "ConfigMap", "metadata": {"namespace": "agents", "name": "postern"},
                    "data": {"address": node.hosts["postern"]}})

    def render(self, *allowed, **more):
        return render({
            "workloads": {"coder": {"providers": ["token"], "policy": policy(
                endpoint("api.test", protocol="rest", rules=rules(*allowed)), binaries=[CURL])}},
            "credentials": {"token": {"secret": "api", "key": "token", "hosts": ["api.test"]}},
            "upstreamCA": self._ca.path.read_text(), **more})

    def upgrade(self, *allowed, **more):
        self.node.apply(*(found for found in self.render(*allowed, **more) if found["kind"] == "ConfigMap"))

    def start(self, kind="Deployment", name="postern"):
        return self.node.run_member(kind, "postern", name).await_ready()

    def agent(self, pod=None):
        return self.node.run(pod or sample_pod(), "agents")


@pytest.fixture
def origin(net):
    return net.https("api.test")


@pytest.fixture
def release(net, origin, bundle, ca):
    directory = net.directory()
    directory.chmod(0o755)
    with Node(directory, bundle) as node:
        node.hosts["api.test"] = origin.address
        yield Release(node, ca)


def test_the_main_scene_with_two_replicas(release, origin):
    review = Reviewer(release.start("StatefulSet", "postern-review"))
    replicas = [release.start(), release.start()]
    agent = release.agent()
    shell = agent.process
    assert shell.sh(GET) == "ok"
    assert shell.sh("echo kept >result") == "" and (agent.directory / "work/result").read_text() == "kept\n"
    assert "made-up" not in shell.sh("env; cat /run/postern/* /proc/*/environ") and "PRIVATE" not in shell.stdout.text
    assert shell.sh(status(URL, "-X DELETE")) == "403"
    assert "403" in shell.sh(f"{PYTHON} -c 'import urllib.request as r; r.urlopen(\"{URL}\")'")
    # From beside the sandbox, where only the NetworkPolicy is in the way. 28 is a timeout.
    assert agent.exec("curl", "-sk", "--connect-timeout", "0.5", f"https://{origin.address}/").status == 28
    assert origin.lines == ["GET /repos/a"] and origin.connections == 1
    assert origin.requests[0].headers["Authorization"] == "Bearer made-up-first-token"

    suggestion = next(item for item in review.lines("list") if item["summary"] == "DELETE /repos/a")
    review("approve", suggestion["id"])
    assert shell.sh(status(URL, "-X DELETE")) == "200"

    [other, serving] = sorted(replicas, key=lambda replica: len(replica.cli("ps", "--json").ok()))
    assert serving.wait_for_record(method="GET", decision="allow")["labels"]["pod"] == agent.name
    other.await_metric("postern_approvals 1")
    serving.stop()
    shell.stderr.read_until("the proxy is back")
    assert shell.sh(f"{GET}; {status(URL, '-X DELETE')}") == "ok200"
    assert other.wait_for_record(method="DELETE")["decision"] == "allow"

    release.node.apply(token_secret("made-up-second-token"))
    other.process.stderr.read_until("reloaded the configuration")
    release.upgrade("PUT /repos/**")
    other.process.stderr.read_until("reloaded the configuration")
    assert shell.sh(f"{status(URL)}; {GET} -X PUT") == "403ok"
    assert origin.requests[-1].headers["Authorization"] == "Bearer made-up-second-token"
    release.upgrade("GET /repos/**", ceiling="version: 1\nnetwork_policies: [")
    other.process.stderr.read_until("the old configuration stays")
    assert shell.sh(f"{status(URL)}; {GET} -X PUT") == "403ok" and other.probe("readiness")
    assert shell.finish().status == 0
    assert other.stop("TERM").status == 0


def test_the_agent_starts_only_once_the_network_policy_is_enforced(release, origin):
    release.start()
    release.node.enforces_policies = False
    impatient = sample_pod()
    command = impatient["spec"]["containers"][0]["command"]
    command[command.index("--fence=30s")] = "--fence=0s"
    command[-1:] = ["echo", "started"]
    result = release.agent(impatient).process.finish()
    assert (result.status, result.stdout) == (125, "") and "there is no fence" in result.stderr

    agent = release.agent()
    agent.process.stderr.read_until("there is no fence")
    assert agent.exec("curl", "-sk", f"https://{origin.address}/").ok() == "ok"
    release.node.enforces_policies = True
    release.node.program_network()
    assert agent.process.sh(GET) == "ok"
    assert agent.stop("TERM").status == 128 + signal.SIGTERM


def test_a_log_on_the_volume_keeps_lineage_for_the_reviewer(release):
    release.upgrade("GET /repos/**", config={"log": "/var/lib/postern/decisions.jsonl"})
    review = Reviewer(release.start("StatefulSet", "postern-review"))
    replica = release.start()
    assert release.agent().process.sh(status(URL, "-X DELETE")) == "403"
    wait_until(lambda: "DELETE" in replica.cli("log", "/var/lib/postern/decisions.jsonl").ok())
    assert CURL in json.dumps(review("show", review.only()["id"])["why"]) and not replica.log


def test_the_sample_needs_its_unmasked_proc(release):
    release.start()
    masked = sample_pod()
    [container] = masked["spec"]["containers"]
    del container["securityContext"]["procMount"]
    container["command"].remove("--fence=30s")
    result = release.agent(masked).process.finish()
    assert result.status == 125 and "/proc" in result.stderr


def test_the_bundle_needs_nothing_of_the_image(bundle, net):
    root = net.directory()
    subprocess.run(["cp", "-R", bundle, root / "postern"], check=True)
    result = subprocess.run(["/usr/sbin/chroot", root, "/postern/postern", "policy", "validate", "absent.yaml"],
                            capture_output=True, text=True)
    assert "absent.yaml" in result.stdout + result.stderr
