"""Requests that wait for a reviewer, and the notices about them."""

import hashlib
import hmac
import json
import signal

import pytest

from harness import endpoint, policy, rules, wait_until
from harness.review import Reviewer, status

ASKING = policy(endpoint("api.test", protocol="rest", deny_rules=[{"method": "*", "path": "/never"}],
                         rules=[*rules("* /**"), {"ask": {"method": "DELETE", "path": "/**"}}]))
DELETE = status("https://api.test/a?force=1", "-X", "DELETE")


@pytest.fixture
def server(net):
    return net.https("api.test")


def settings(postern, **content):
    postern.write(postern.state / "review.yaml", content)


def codes(result):
    return [(record["decision"], record["code"]) for record in result.log]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_held_request_goes_nowhere_until_it_is_approved(postern, server, dns, review, version):
    run = postern.start(status("https://api.test/a?force=1", "-X", "DELETE", "-d", "why", version), policy=ASKING)
    [hold] = review.holds()
    assert (hold["summary"], hold["samples"][0]["query"], hold["samples"][0]["body"]) == ("DELETE /a", "force=1", "why")
    assert "`ask` rule" in review.choice(hold, "sandbox")["obstacle"]
    assert server.saw_nothing and not dns.queries
    review("approve", hold["id"])
    result = run.finish()
    assert result.ok() == "200" and [request.body for request in server.requests] == [b"why"]
    assert codes(result) == [("hold", "held"), ("allow", "hold_approved")]
    assert result.log[0]["id"] == hold["id"] and hold["id"] in result.stderr
    assert f"user {postern.user.uid}" in result.log[1]["reason"]


def test_an_approval_is_for_one_request_and_a_rejection_tells_why(postern, server, review):
    run = postern.start(f"{DELETE}; curl -s -X DELETE https://api.test/a?force=1", policy=ASKING)
    review("approve", review.holds()[0]["id"])
    review("reject", review.holds()[0]["id"], "--reason", "not on a Friday")
    result = run.finish()
    assert "not on a Friday" in result.ok() and len(server.requests) == 1
    assert codes(result)[-1] == ("deny", "hold_rejected")


def test_only_what_an_ask_rule_matches_waits_and_deny_rules_win(postern, server):
    result = postern.run(f"{status('https://api.test/a')}; {status('https://api.test/never', '-X', 'DELETE')}",
                         policy=ASKING, options=["--ask"])
    assert codes(result) == [("allow", "allowed"), ("deny", "deny_rule")]


def test_a_harmless_field_does_not_carry_another_past_an_ask_rule(postern, server, review):
    graph = policy(endpoint("api.test", protocol="graphql", rules=[
        {"allow": {"operation_type": "mutation"}}, {"ask": {"operation_type": "mutation", "fields": ["erase"]}}]))
    postern.start("""curl --json '{"query": "mutation { star erase }"}' https://api.test/""", policy=graph)
    assert "erase" in review.holds()[0]["summary"] and server.saw_nothing


def test_a_large_body_waits_and_then_arrives_whole(postern, server, review):
    postern.write("large", b"x" * 3_000_000)
    run = postern.start(status("https://api.test/a", "-X DELETE -H Expect: --data-binary @large"), policy=ASKING)
    review("approve", review.holds()[0]["id"])
    assert run.finish().ok() == "200" and len(server.requests[0].body) == 3_000_000


@pytest.mark.parametrize("action, outcome", [("deny", "hold_timeout"), ("allow", "hold_approved")])
def test_a_timeout_decides(postern, server, action, outcome):
    settings(postern, holds={"timeout": "1s", **({"on_timeout": action} if action != "deny" else {})})
    assert codes(postern.run(DELETE, policy=ASKING))[-1] == (action, outcome)
    assert server.saw_nothing == (action == "deny")


def test_an_escalation_sends_a_notice_and_then_denies(postern, server):
    told = postern.directory / "told"
    settings(postern, holds={"timeout": "1s", "on_timeout": "escalate"},
             notices=[{"type": "command", "command": f"cat >> {told}", "events": ["escalation"]}])
    assert codes(postern.run(DELETE, policy=ASKING))[-1] == ("deny", "hold_timeout")
    assert told.read_text().count("Nobody has answered") == 1 and server.saw_nothing


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_client_that_leaves_takes_its_hold_with_it(postern, server, review, version):
    shell = postern.shell(policy=ASKING)
    shell.sh(f"curl -s {version} -X DELETE https://api.test/a & client=$!")
    [hold] = review.holds()
    shell.sh("kill $client")
    shell.wait_for_record(decision="deny", code="hold_abandoned")
    assert review.cli("approve", hold["id"]).status == 1 and server.saw_nothing


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_of_the_proxy_ends_a_hold_and_the_next_one_works(postern, server, serve, ending):
    proxy = serve()
    review = Reviewer(postern, "--daemon", proxy.socket)
    run = postern.start(f"{DELETE}; read go; {DELETE}", policy=ASKING, options=proxy.arguments("box"), log=False)
    [lost] = review.holds()
    proxy.process.signal(ending)
    proxy.process.finish()
    assert bool(proxy.log.where(code="hold_interrupted")) == (ending == signal.SIGTERM)
    proxy.start()
    run.stderr.read_until("the proxy is back")
    assert review.cli("approve", lost["id"]).status == 1 and server.saw_nothing
    run.send("\n")
    review("approve", review.holds()[0]["id"])
    assert run.finish().ok().endswith("200") and len(server.requests) == 1


def test_holds_past_the_cap_are_denied(postern, server, review):
    settings(postern, holds={"max_pending": 2})
    shell = postern.shell(policy=ASKING)
    shell.sh(f"{DELETE} & {DELETE} &")
    review.holds(2)
    assert shell.sh(DELETE) == "403"
    shell.wait_for_record(code="too_many_holds")
    assert len(review.holds()) == 2 and server.saw_nothing


def test_a_request_that_people_keep_approving_stops_waiting(postern, server, review):
    settings(postern, holds={"auto_approve": {"after": 2, "within": "1h"}})
    postern.start(f"{DELETE}; {DELETE}; {DELETE}; {DELETE.replace('=1', '=2')}", policy=ASKING)
    for _ in range(2):
        review("approve", review.holds()[0]["id"])
    wait_until(lambda: review.holds()[0]["samples"][0]["query"] == "force=2")
    assert len(server.requests) == 3
    assert ["automatic" in decision for decision in review.lines("history")] == [True, False, False]


def test_a_new_policy_judges_a_held_request_again(postern, server, review):
    run = postern.start(DELETE, policy=ASKING, options=["--name", "box"])
    review.holds()
    postern.cli("policy", "set", "box", postern.write("empty.yaml", "version: 1\n"))
    assert codes(run.finish())[-1] == ("deny", "host_not_allowed") and server.saw_nothing


def test_ask_holds_what_is_unlisted_and_a_rule_releases_all_that_it_allows(postern, server, dns, review):
    requests = " & ".join(status(f"https://api.test/{path}") for path in ("issues/11", "issues/22", "other"))
    run = postern.start(f"{requests} & wait", options=["--ask"])
    holds = {hold["summary"]: hold["id"] for hold in review.holds(3)}
    assert server.saw_nothing and not dns.queries
    review("approve", holds["GET /issues/11"], "--scope", "sandbox")
    wait_until(lambda: len(server.lines) == 2)
    review("mute", holds["GET /other"])
    run.finish()
    assert sorted(server.lines) == ["GET /issues/11", "GET /issues/22"]


def test_ask_opens_neither_private_addresses_nor_other_protocols(postern, net, review):
    inner, raw = net.https("inner.test", address=net.address("private")), net.tcp("db.test", 5432)
    run = postern.start(f"echo hello | curl -s telnet://db.test:5432; {status('https://inner.test/')}",
                        options=["--ask"])
    review("approve", review.holds()[0]["id"])
    result = run.finish()
    assert [record["code"] for record in result.log.where(decision="deny")] == ["host_not_allowed", "address_internal"]
    assert inner.saw_nothing and raw.saw_nothing


def test_not_even_one_request_passes_the_boundary(postern, server, review):
    settings(postern, holds={"timeout": "2s", "on_timeout": "allow"}, boundary="boundary.yaml")
    postern.write(postern.state / "boundary.yaml", policy(endpoint("api.test", protocol="rest", access="read-only")))
    run = postern.start(DELETE, options=["--ask"])
    assert "would exceed the boundary" in review.cli("approve", review.holds()[0]["id"]).stderr
    assert run.finish().ok() == "403" and server.saw_nothing


def test_what_the_ceiling_holds_needs_a_reviewer(postern, server, serve, person):
    proxy = serve(ceiling=str(postern.write("ceiling.yaml", ASKING)), groups={"reviewers": ["5002"]})
    alice = person(6001)
    owner, reviewer = (Reviewer(user, "--daemon", proxy.socket) for user in (alice, person(6003, 5002)))
    run = alice.start(DELETE, allow="api.test", options=proxy.arguments("box"), log=False)
    [hold] = owner.holds()
    assert "only a reviewer" in owner.cli("approve", hold["id"]).stderr and server.saw_nothing
    reviewer("approve", hold["id"])
    assert run.finish().ok() == "200"


def test_notices_reach_each_kind_of_target_with_the_text_as_text(postern, net, ca, server):
    hooks = net.https("hooks.test")
    told = postern.directory / "told"
    postern.write(postern.state / "key", "made-up-key\r\n")
    targets = [{"type": kind, "url": f"https://hooks.test/{kind}", "secret_file": "key"}
               for kind in ("webhook", "slack", "teams", "pagerduty")]
    settings(postern, notices=[{"type": "command", "command": f'echo "$POSTERN_TITLE" > {told}'}, *targets])
    postern.start(["curl", "-X", "DELETE", "https://api.test/$(id)?token=hidden"], policy=ASKING,
                  env={"SSL_CERT_FILE": str(ca.path)})
    wait_until(lambda: len(hooks.requests) == 4)
    webhook, slack, teams, pager = hooks.requests
    title = told.read_text().strip()
    assert title.endswith("waits to send DELETE /$(id) to api.test:443")
    digest = hmac.new(b"made-up-key", webhook.body, hashlib.sha256).hexdigest()
    assert webhook.headers["Postern-Signature"] == f"sha256={digest}"
    assert (webhook.json()["event"], webhook.json()["title"]) == ("hold", title)
    block = slack.json()["blocks"][0]["text"]
    assert block["type"] == "plain_text" and title in block["text"]
    assert title in teams.json()["attachments"][0]["content"]["body"][0]["inlines"][0]["text"]
    assert (pager.json()["routing_key"], pager.json()["payload"]["summary"]) == ("made-up-key", title)
    assert not any(b"hidden" in request.body for request in hooks.requests)


def test_a_notices_command_is_not_taken_from_where_the_sandbox_writes(postern):
    told, ran = postern.directory / "told", postern.directory / "ran"
    settings(postern, notices=[{"type": "command", "command": f"cat > {told}", "events": ["suggestion"]}])
    postern.run(f"mkdir bin && echo ': >{ran}' >bin/cat && chmod +x bin/cat && curl -s http://denied.test",
                env={"PATH": f"{postern.work}/bin:{postern.env['PATH']}"}).ok()
    assert "denied.test" in told.read_text() and not ran.exists()


def test_notices_are_bounded_and_a_failure_does_not_show_the_url(postern):
    told = postern.directory / "told"
    settings(postern, notices=[
        {"type": "command", "command": f'echo "$POSTERN_NOTICE" >> {told}', "events": ["suggestion"]},
        {"type": "slack", "url": "https://absent.test/made-up-token", "events": ["suggestion"]}])
    result = postern.run("curl -s 'http://h[1-60].test/' > /dev/null")
    assert [json.loads(line)["event"] for line in told.read_text().splitlines()] == ["suggestion"] * 30
    assert "this notice was not sent" in result.stderr and "made-up-token" not in result.stderr


@pytest.mark.parametrize("content, words", [
    ({"holds": {"timeout": "soon"}}, "review.yaml:2:12: `timeout` must be"), ({"hold": {}}, "hold"),
    ({"notices": [{"type": "webhook", "url": "https://a.test"}]}, "needs `secret_file`"),
    ({"boundary": "absent.yaml"}, "absent.yaml"), ({"proposals": "auto"}, "only within a boundary")])
def test_mistaken_settings_stop_the_run(postern, content, words):
    settings(postern, **content)
    result = postern.run("true")
    assert result.status == 125 and words in result.stderr
