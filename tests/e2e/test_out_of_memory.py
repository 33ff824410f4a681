"""Each allocation on the request path fails in turn: once, and then with all that follow it. See harness/sweep.py."""

import itertools
import json

import pytest

from harness import CURL, endpoint, needs, policy, rules, wait_until
from harness.allocations import Allocations, describe
from harness.sweep import CALLS, sample

CODES = ("out_of_memory", "handoff_failed")

pytestmark = needs("node")


@pytest.fixture
def allocations(postern):
    return Allocations(postern)


def faults(allocations, pid, action, usual_count, in_openssl=False):
    count = allocations.count(pid, action, in_openssl=in_openssl)
    assert count
    return sample(itertools.product(range(count), (False, True)), usual_count)


@pytest.fixture
def starve(sweep, allocations):
    def run(name, process, *codes, in_openssl=False):
        calls = sweep(CALLS[name], env=allocations.env)
        pid = calls.sandbox.named(process)

        def call():
            if calls.call.is_new_host:
                calls.move_to_new_host()
            return calls.make_call()

        def attempt(number, lasting):
            stack = []

            def faulty_call():
                with allocations.failing(pid, number, stack, in_openssl=in_openssl, lasting=lasting):
                    return call()
            calls.attempt(faulty_call, lambda: f"{lasting=} {describe(stack)}")

        for fault in faults(allocations, pid, call, 10, in_openssl):
            attempt(*fault)
        calls.check(*CODES, *codes)
    return run


@pytest.mark.parametrize("name", CALLS)
def test_the_proxy_answers_rightly_or_fails_one_call(starve, name):
    starve(name, "postern-proxy")


@pytest.mark.parametrize("name", ["http1-first", "tunnel"])
def test_the_same_holds_when_it_is_openssl_that_fails(starve, name):
    """OpenSSL does not always say why it failed."""
    starve(name, "postern-proxy", "tls_handshake_failed", "malformed_hello", in_openssl=True)


@pytest.mark.parametrize("name", ["http1-first", "http2-denied-host"])
def test_the_same_holds_when_it_is_the_supervisor(starve, name):
    starve(name, "postern-super", "unknown_program")


def test_a_sandbox_keeps_its_proxy_when_news_of_a_denial_cannot_be_sent(postern, net, allocations):
    net.https("api.test")
    shell = postern.shell(allow="api.test", env=allocations.env)
    shell.sh("true")
    with allocations.failing(shell.named("postern-proxy"), 0, [], in_first_thread=True, lasting=True) as plan:
        shell.sh("curl -s https://other.test/")
        wait_until(lambda: plan.count > 12)
    assert shell.sh("curl -s https://api.test/") == "ok" and "lost" not in shell.finish().stderr


def test_a_program_never_keeps_the_rights_of_the_one_that_it_replaced(postern, net, allocations):
    server = net.http("api.test")
    only_bash = policy(endpoint("api.test", 80, protocol="rest", rules=rules("GET /**")),
                       binaries=[{"path": "/usr/bin/bash", "inherit": False}])
    shell = postern.shell(policy=only_bash, env=allocations.env)
    script = (r"""bash -c 'exec 3<>/dev/tcp/api.test/80; printf "GET /bash HTTP/1.0\r\n\r\n" >&3; head -1 <&3; """
              f"exec {CURL} -s http://api.test/curl'")
    assert shell.sh(script).startswith("HTTP/1.1 200")
    pid = shell.named("postern-super")
    for number, lasting in faults(allocations, pid, lambda: shell.sh(script), 20):
        with allocations.failing(pid, number, stack := [], lasting=lasting):
            shell.sh(script)
        assert shell.sh(script).startswith("HTTP/1.1 200"), describe(stack)
        assert set(server.lines) == {"GET /bash"}, describe(stack)
    assert len(shell.finish().log.where(decision="allow", path="/bash")) == len(server.lines)


@pytest.mark.parametrize("in_openssl", [False, True])
def test_a_first_request_that_fails_is_no_worse(postern, net, keys, allocations, in_openssl):
    """It is the first request that makes the TLS contexts, the leaves' key and the resolver."""
    server = net.https("api.test", lambda request: request.headers["Authorization"])
    fetch, secret = 'curl -sS -H "Authorization: $T" https://api.test/', keys.new()

    def start():
        shell = postern.shell(allow="api.test", secrets={"T@api.test": secret}, env=allocations.env)
        return shell, shell.sh('printf "$T"'), shell.named("postern-proxy")

    shell, _, pid = start()
    for number, lasting in faults(allocations, pid, lambda: shell.sh(fetch), 4, in_openssl):
        shell, placeholder, pid = start()
        seen = len(server.requests)
        with allocations.failing(pid, number, stack := [], in_openssl=in_openssl, lasting=lasting):
            answer = shell.sh(fetch)
        for text in (answer, answer := shell.sh(fetch)):
            assert text == placeholder or "Postern" in text or text.startswith("curl: "), describe(stack)
        # OpenSSL does not try again what it sets up only once.
        assert answer == placeholder or in_openssl or lasting, describe(stack)
        assert len(shell.finish().log.where(decision="allow", path="/")) >= len(server.requests) - seen


def test_a_token_that_cannot_be_captured_is_withheld(postern, net, keys, allocations):
    """The lengths make a string end where a parser's buffer must grow."""
    net.https("login.test", lambda request: {"token": keys.new(size=30), "accessToken": keys.new(size=62)})
    profile = postern.write("p.yaml", {"id": "mine", "credentials": [], "binaries": ["/**"],
                                       "endpoints": [endpoint("api.test")], "token_urls": ["https://login.test/token"]})
    shell = postern.shell(allow="login.test", options=["--provider", profile], env=allocations.env)
    form = json.dumps({"grant_type": "authorization_code", "code": "c" * 62})
    log_in = f"curl -sS --json '{form}' https://login.test/token"
    assert shell.sh(log_in).count("PSTRN0") == 2
    pid = shell.named("postern-proxy")
    for number, lasting in faults(allocations, pid, lambda: shell.sh(log_in), 10):
        with allocations.failing(pid, number, stack := [], lasting=lasting):
            assert not keys.found_in(shell.sh(log_in)), describe(stack)
    assert shell.sh(log_in).count("PSTRN0") == 2
    shell.finish().ok()
