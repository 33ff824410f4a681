"""`postern run --learn`, and the rules that an agent proposes through policy.local."""

import json

import pytest
import yaml

from harness import CURL, SERVERS, endpoint, entry, policy, rules
from harness.registries import npm_registry
from harness.review import risks_of, status
from test_mcp import CLIENT

LEARN = ["--learn", "learned.yaml"]


def test_git_clone_and_npm_install_pass_under_what_was_learned_and_git_push_does_not(postern, net):
    git = net.git("git.test")
    net.https("npm.test", npm_registry("https://npm.test"))
    job = """set -e; rm -rf repo; git clone -q https://git.test/repo.git; cd repo
             npm install --no-audit --no-update-notifier --registry https://npm.test/ @scope/greet"""
    postern.run(job, options=LEARN).ok()
    learned = postern.work / "learned.yaml"
    result = postern.run(job, policy=learned)
    result.ok()
    assert {record["decision"] for record in result.log} == {"allow"}
    head = git.reply.git("rev-parse", "main")
    result = postern.run("cd repo; git -c user.name=A -c user.email=a@a.test commit --allow-empty -m Change; git push",
                         policy=learned)
    assert result.status and result.log.one(decision="deny")["code"] == "no_matching_rule"
    assert git.reply.git("rev-parse", "main") == head


def test_learning_adds_only_what_the_file_lacks(postern, net):
    net.https("api.test")
    learned = postern.work / "learned.yaml"
    postern.run("curl -s https://api.test/b https://api.test/a https://api.test/b", options=LEARN).ok()
    first = learned.read_text()
    assert list(yaml.safe_load(first)["network_policies"].values()) == [
        entry(endpoint("api.test", public_only=True, protocol="rest", rules=rules("GET /a", "GET /b")),
              binaries=[{"path": CURL, "inherit": False}])]
    job = "; ".join(status(f"https://api.test/{path}") for path in ("a", "c", "x%2Fy"))
    assert "learned 2 new rules" in postern.run(job, options=LEARN).stderr
    assert learned.read_text().startswith(first) and postern.run(job, policy=learned).ok() == "200" * 3


def test_many_hosts_are_learned_in_order_and_one_that_does_not_fit_costs_no_other(postern, net):
    hosts = [f"{letter}.test" for letter in "abcde"]
    for host in hosts:
        net.https(host)
    # Another program's endpoint relays c.test unread, and a rule for its requests would contradict that.
    learned = postern.write("learned.yaml", yaml.dump(policy(endpoint("c.test", tls="skip"), binaries=["/bin/true"])))
    job = "; ".join(status(f"https://{host}/a") for host in reversed(hosts))
    result = postern.run(job, options=LEARN)
    assert "cannot add the rules for c.test" in result.stderr and "learned 4 new rules" in result.stderr
    entries = yaml.safe_load(learned.read_text())["network_policies"].values()
    assert [each["endpoints"][0]["host"] for each in entries] == ["c.test", "a.test", "b.test", "d.test", "e.test"]
    assert postern.run(job, policy=learned).ok() == "200" * 2 + "403" + "200" * 2


def test_an_mcp_session_passes_under_what_was_learned_and_another_tool_does_not(postern, net, node_modules, javascript):
    net.node("mcp.test", SERVERS / "mcp.cjs", env={"REPLIES": "sse"})
    session = CLIENT + "const [first, second] = await tools(); await call(first, 'a');"
    javascript(session + "return first;", options=LEARN)
    net.node("mcp.test", SERVERS / "mcp.cjs", env={"REPLIES": "sse"})  # Each serves one session.
    result = javascript(session + "return [second, await call('other', 'a')];", policy=postern.work / "learned.yaml")
    assert result.value[0] is None and result.log.one(decision="deny")["tool"] == "other"


def test_bytes_that_are_not_http_are_learned(postern, net):
    net.tcp("mail.test", 25, lambda stream: stream.sendall(b"220 ready\n"))
    job = "import socket; print(socket.create_connection(('mail.test', 25)).recv(3).decode())"
    assert postern.python(job, options=LEARN).ok() == "220\n"
    assert postern.python(job, policy=postern.work / "learned.yaml").ok() == "220\n"


def test_learning_keeps_credentials_bound_private_hosts_shut_and_its_file_safe(postern, net, keys):
    other, inner = net.https("other.test"), net.https("inner.test", address=net.address("private"))
    result = postern.run("""curl -s -H "Authorization: Bearer $TOKEN" https://other.test/; curl -s https://inner.test/
                            echo planted >> learned.yaml""", secrets={"TOKEN@api.test": keys.new("key")}, options=LEARN)
    assert len(result.log.where(decision="deny")) == 2 and other.saw_nothing and inner.saw_nothing
    assert "planted" not in (postern.work / "learned.yaml").read_text()
    assert postern.run(status("https://inner.test/"), policy=postern.work / "learned.yaml").ok() == "403"


def test_learning_is_refused_within_a_boundary(postern):
    result = postern.run("true", options=[*LEARN, "--boundary", postern.write("boundary.yaml", "version: 1\n")])
    assert result.status == 125 and "boundary" in result.stderr


def local(shell, path, body=None):
    data = f"--json '{json.dumps(body)}'" if body else ""
    return json.loads(shell.sh(f"curl -s {data} 'http://policy.local/v1/{path}'"))


def proposal(*lines, host="api.test", **fields):
    rule = entry(endpoint(host, **{"protocol": "rest", "rules": rules(*lines), **fields}), binaries=[CURL])
    return {"intent_summary": "to read", "operations": [{"addRule": {"ruleName": "docs", "rule": rule}}]}


def propose(shell, *lines, **fields):
    return local(shell, "proposals", proposal(*lines, **fields))["accepted_chunk_ids"][0]


def test_policy_local_is_off_by_default(postern):
    shell = postern.shell()
    assert local(shell, "policy/current")["error"] == "feature_disabled"
    assert "policy.local" not in shell.sh("curl -s https://api.test/")


def test_an_agent_reads_its_policy_and_denials_proposes_and_waits(postern, net, review):
    net.https("api.test")
    own = policy(endpoint("own.test", protocol="rest", rules=rules("GET /*")))
    shell = postern.shell(policy=own, allow="more.test", options=["--proposals", "manual"])
    answer = shell.sh("curl -s -H 'Accept: application/json' 'https://api.test/docs/a?key=hidden'")
    assert json.loads(answer)["next_steps"]
    assert yaml.safe_load(local(shell, "policy/current")["policy_yaml"])["network_policies"] == {
        **own["network_policies"], "--allow": entry(endpoint("more.test"))}
    [denial] = local(shell, "denials?last=5")["denials"]
    assert "api.test:443 GET /docs/a " in denial and "hidden" not in denial

    chunk = propose(shell, "GET /docs/**")
    assert local(shell, f"proposals/{chunk}/wait?timeout=1")["timed_out"]
    assert local(shell, f"proposals/{chunk}/approve", {"status": "approved"})["error"] == "not_found"
    shell.send(f"curl -s http://policy.local/v1/proposals/{chunk}/wait\n")
    shown = review("show", chunk)
    assert shown["intent"] == "to read" and risks_of(shown) == {"wildcard", "other_programs"}
    review("approve", chunk)
    assert json.loads(shell.read_line())["policy_reloaded"]
    assert shell.sh(status("https://api.test/docs/a")) == "200"

    review("reject", chunk := propose(shell, "PUT /**"), "--reason", "too wide")
    assert local(shell, f"proposals/{chunk}/wait")["rejection_reason"] == "too wide"
    assert local(shell, "proposals/none")["error"] == "chunk_not_found"


@pytest.mark.parametrize("fields", [
    {"tls": "skip"}, {"path": "/mcp"}, {"protocol": "tcp"}, {"enforcement": "audit"}, {"credential_in_path": True},
    {"host": "169.254.169.254"}, {"host": "host.openshell.internal"}, {"host": "*.test"}, {"port": 0},
    {"rules": rules("GET /a?b")}, {"rules": rules("GET /\x1b[2J")}, {"allowed_ips": ["127.0.0.0/8"]}], ids=str)
def test_a_proposal_cannot_set(postern, review, fields):
    shell = postern.shell(options=["--proposals", "manual"])
    assert local(shell, "proposals", proposal("GET /a", **fields))["error"] == "invalid_proposal"
    assert review.lines("list") == []


def test_proposals_are_approved_automatically_only_within_the_boundary(postern, net, review):
    server = net.https("api.test")
    docs = policy(endpoint("api.test", protocol="rest", rules=rules("GET /docs/**")))
    boundary = postern.write("boundary.yaml", docs)
    shell = postern.shell(options=["--proposals", "auto", "--boundary", boundary])
    wide, narrow = propose(shell, "GET /**"), propose(shell, "GET /docs/a")
    assert local(shell, f"proposals/{narrow}/wait")["status"] == "approved"
    answer = local(shell, f"proposals/{wide}")
    assert answer["status"] == "pending" and "would exceed the boundary" in answer["validation_result"]
    shell.sh("curl -s https://api.test/docs/a https://api.test/b")
    assert server.lines == ["GET /docs/a"] and review("history")["automatic"]
