"""The main job: one policy, one secret, and a shell."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import CURL, REPOSITORY, as_each_user, assert_no_sanitizer_report, wait_until
from lab import seal

pytestmark = as_each_user

TOKEN = "made-up-real-token"
GITHUB = """
version: 1
network_policies:
  github:
    binaries: [{path: /usr/bin/curl}]
    endpoints:
      - host: api.github.com
        port: 443
        protocol: rest
        rules:
          - allow: {method: GET, path: "/repos/**"}
"""
CURL_WITH_TOKEN = 'curl -sS -H "Authorization: Bearer $GITHUB_TOKEN"'
URL = "https://api.github.com/repos/o/r"


@pytest.fixture
def github(net):
    return net.https("api.github.com", "the repository")


@pytest.fixture
def shell(postern):
    return postern.shell(policy=postern.write("github.yaml", GITHUB), secrets={"GITHUB_TOKEN@api.github.com": TOKEN})


def test_a_get_reaches_the_server_with_the_real_token(shell, github):
    assert shell.sh(f"{CURL_WITH_TOKEN} {URL}") == "the repository"
    assert github.lines == ["GET /repos/o/r"]
    assert github.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    [record] = shell.finish().log
    assert record.items() >= {
        "decision": "allow", "layer": "http", "binary": CURL, "host": "api.github.com", "port": 443,
        "sha256": hashlib.sha256(Path(CURL).read_bytes()).hexdigest(), "address": github.address, "method": "GET",
        "path": "/repos/o/r", "policy": "github", "credentials": ["GITHUB_TOKEN"], "status": 200}.items()
    assert record.keys() >= {"id", "sandbox", "pid", "duration_ms"}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", record["time"])


def test_the_shell_never_sees_the_token_or_a_proxy_variable(shell, github):
    assert shell.sh("printf %s $GITHUB_TOKEN") not in ("", TOKEN)
    assert "_proxy=" not in shell.sh("env").lower()
    shell.sh(f"{CURL_WITH_TOKEN} -v {URL}; cat /proc/*/environ /proc/*/cmdline")
    result = shell.finish()
    assert github.requests
    assert TOKEN not in result.stdout + result.stderr + json.dumps(result.log)


def test_a_delete_gets_a_403_that_says_why(shell, github, dns):
    output = shell.sh(f"{CURL_WITH_TOKEN} -X DELETE -w '%{{http_code}}' {URL}")
    [record] = shell.finish().log
    assert record.items() >= {"decision": "deny", "layer": "http", "method": "DELETE", "status": 403}.items()
    assert "DELETE /repos/o/r" in record["reason"]
    assert output.endswith("403") and record["reason"] in output and record["id"] in output
    assert github.saw_nothing and not dns.queries


def test_a_get_of_another_path_is_denied(shell, github, dns):
    assert shell.sh(f"{CURL_WITH_TOKEN} -o /dev/null -w '%{{http_code}}' https://api.github.com/user") == "403"
    assert github.saw_nothing and not dns.queries


def test_python_is_refused(shell, github, dns):
    assert "403" in shell.sh(f"""/usr/bin/python3 -c 'import urllib.request as u; u.urlopen("{URL}")'""")
    [record] = shell.finish().log
    assert (record["decision"], record["binary"]) == ("deny", os.path.realpath("/usr/bin/python3"))
    assert github.saw_nothing and not dns.queries


@pytest.mark.parametrize("url", ["https://other.test/", "http://other.test/", "http://api.github.com/repos/o/r"])
def test_every_other_host_and_port_is_unreachable(shell, net, dns, url):
    servers = [net.https("other.test"), net.http("api.github.com")]
    servers.append(net.http("other.test", address=servers[0].address))
    assert shell.sh(f"{CURL_WITH_TOKEN} -o /dev/null -w '%{{http_code}}' {url}") == "403"
    [record] = shell.finish().log
    assert (record["decision"], record["layer"]) == ("deny", "connect")
    assert all(server.saw_nothing for server in servers) and not dns.queries


def test_with_no_policy_everything_is_denied(postern, github, dns):
    assert postern.run(f"curl -sSf {URL}").status == 22
    assert github.saw_nothing and not dns.queries


def test_nothing_leaves_once_the_proxy_is_killed(shell, github, dns):
    assert shell.sh(f"curl -sS {URL}") == "the repository"
    queries = list(dns.queries)
    [proxy] = [pid for pid in shell.descendants() if Path(f"/proc/{pid}/comm").read_text() == "postern-proxy\n"]
    os.kill(proxy, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{proxy}/exe"))
    for url in (URL, f"https://{github.address}/"):
        assert shell.sh(f"curl -sk {url} || echo failed") == "failed\n"
    assert github.connections == 1 and len(github.requests) == 1 and dns.queries == queries
    assert "proxy" in shell.finish().stderr


def test_the_demonstration_goes_as_it_says(postern):
    if postern.user != seal.ROOT and seal.apparmor_restricts_namespaces():
        pytest.skip("here only root can make the demonstration's namespaces")
    package = postern.mkdir("scripts")
    subprocess.run(["cp", "-r", REPOSITORY / "scripts/lab", REPOSITORY / "scripts/demo.py", package], check=True)
    output = postern.outside([sys.executable, "-Bm", "demo"], cwd=package, env={"POSTERN": postern.binary}).ok()
    assert "[the server received: GET /repos/octo/hello, Authorization: Bearer real-" in output
    assert_no_sanitizer_report(output)
