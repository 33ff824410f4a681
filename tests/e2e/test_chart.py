"""The Helm chart, as Helm and a real API server judge it."""

import json
import re
import secrets
import time

import pytest
import yaml

from harness import REPOSITORY, endpoint, policy, wait_until
from harness.chart import CHART, RELEASE, render, run_tool, sample_pod, tool
from harness.process import Process

pytestmark = pytest.mark.slow

VALUES = {"workloads": {"coder": {"policy": policy(endpoint("api.test")), "providers": ["github"]},
                        "tester": {"policy": "\ufeff# text\r\nversion: 1\r\n", "namespace": "tests", "ask": True}},
          "credentials": {"github": {"secret": "github", "key": "token", "profile": "github"}}}
EVERYTHING = VALUES | {
    "autoscaling": {"enabled": False}, "ceiling": {"version": 1}, "boundary": "version: 1", "upstreamCA": "text",
    "config": {"limits": {"connections": 2000000}}, "service": {"clusterIP": "10.96.0.200"},
    "image": {"tag": "1", "pullSecrets": [{"name": "registry"}]}, "review": {"storageClassName": "fast"},
    "podAnnotations": {"a": "b"}, "nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}]}


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_helm_lint_passes(values):
    result = run_tool("helm", "lint", "--strict", *RELEASE[1:], input=values | {"generateSecrets": False})
    assert result.returncode == 0 and "WARNING" not in result.stdout, result.stdout + result.stderr


def test_texts_and_numbers_reach_the_proxy_unchanged():
    [files] = [found["data"] for found in render(EVERYTHING | {"generateSecrets": False}) if "data" in found]
    assert files["workload-tester.yaml"] == VALUES["workloads"]["tester"]["policy"]
    assert yaml.safe_load(files["workload-coder.yaml"]) == VALUES["workloads"]["coder"]["policy"]
    assert "connections: 2000000\n" in files["serve.yaml"]


@pytest.mark.parametrize("values, cause", [
    ({"replica": 3}, "replica"),
    ({"workloads": {"coder": {}}}, "policy"),
    ({"workloads": {"coder": {"policy": {}, "providers": ["absent"]}}}, "absent, which is not in `credentials`"),
    ({"workloads": {"coder": {"policy": {}, "namespace": "postern"}}}, "other than the proxy's"),
    ({"config": {"key_file": "x"}}, "`config.key_file` is set by the chart"),
    ({"replicas": 11}, "less than `replicas`")])
def test_bad_values_are_named(values, cause):
    result = run_tool("helm", "template", *RELEASE, input=values | {"generateSecrets": False})
    assert result.returncode and cause in result.stderr


def test_the_versions_agree(postern):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    tags = re.findall(r"localhost/postern:(\S+)", "".join(
        (REPOSITORY / name).read_text() for name in ("deploy/agent-pod.yaml", "deploy/Containerfile")))
    assert {chart["version"], chart["appVersion"], *tags} == {postern.cli("--version").ok().split()[1]}


@pytest.fixture
def kube(net, ca):
    """kube(PROGRAM, ARGUMENT...) runs Helm or kubectl against an API server that has no nodes."""
    folder, certificate, token = net.directory(), ca.issue("127.0.0.1"), secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "config").touch(0o600)
    (folder / "config").write_text(json.dumps({
        "current-context": "test", "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443",
                                                  "certificate-authority": str(ca.path)}}]}))
    for command in [tool("etcd"), "--data-dir", folder / "etcd"], [
            tool("kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1",
            f"--advertise-address={net.address('private')}", "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={certificate.path}", f"--tls-private-key-file={certificate.key}",
            f"--token-auth-file={folder}/tokens", "--service-account-issuer=test",
            f"--service-account-key-file={certificate.path}", f"--service-account-signing-key-file={certificate.key}",
            "--disable-admission-plugins=ServiceAccount"]:
        server = Process(command)
        net.callback(server.close)

    def run(*command, input=None):
        return run_tool(*command, input=input, env={"KUBECONFIG": str(folder / "config"), "HOME": str(folder)})
    server.stderr.read_until("Serving securely")
    wait_until(lambda: run("kubectl", "get", "--raw", "/readyz").returncode == 0 or time.sleep(0.5))
    return run


def test_an_api_server_accepts_the_chart_and_an_upgrade_keeps_its_keys(kube):
    def ok(*command, input=None):
        result = kube(*command, input=input)
        assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
        return result.stdout

    def get(kinds):
        return json.loads(ok("kubectl", "get", "--namespace=postern", "--output=json", kinds))["items"]

    def try_pod(template, namespace):
        return kube("kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-", input={
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": namespace},
            "spec": template["spec"]})

    levels = {"postern": "restricted", "agents": "privileged", "tests": "baseline"}
    ok("kubectl", "create", "--filename=-", input={"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Namespace",
         "metadata": {"name": name, "labels": {f"pod-security.kubernetes.io/{mode}": level
                                               for mode in ("enforce", "warn")}}} for name, level in levels.items()]})
    assert "kubectl -n tests create configmap" in ok("helm", "install", *RELEASE, input=VALUES)
    before = {found["metadata"]["name"]: found["data"] for found in get("secrets")}
    ok("helm", "upgrade", *RELEASE, input=EVERYTHING | {"service": {}, "review": {}})
    after = {found["metadata"]["name"]: found["data"] for found in get("secrets")}
    assert [name for name in before if name.startswith("postern-") and before[name] != after[name]] == ["postern-tls"]
    assert before["postern-tls"]["ca.crt"] == after["postern-tls"]["ca.crt"]

    assert try_pod(get("deployments")[0]["spec"]["template"], "postern").returncode == 0
    assert try_pod(sample_pod(), "agents").returncode == 0
    assert 'violates PodSecurity "baseline' in try_pod(sample_pod(), "tests").stderr
