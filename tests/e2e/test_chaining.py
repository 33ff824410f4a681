"""Leaving through a corporate proxy, and the listener for clients that set HTTPS_PROXY."""

import queue
import signal
import socket
from pathlib import Path

import pytest

from harness import CURL, Response, endpoint, needs, policy, rules, wait_until
from lab.ca import Authority

PASSWORD = "made-up:p@ssword-0123"
SQUID_CONF = """
http_port {address}:3128 {bump}
pid_filename none
cache_log /dev/null
netdb_filename none
access_log stdio:{work}/access.log
cache deny all
pinger_enable off
hosts_file {work}/hosts
visible_hostname squid.test
auth_param basic program {work}/check
auth_param basic children 1
acl known proxy_auth REQUIRED
http_access allow known
http_access deny all
"""
BUMP = """
sslcrtd_program /usr/lib/squid/security_file_certgen
sslcrtd_children 1
tls_outgoing_options cafile={ca}
ssl_bump bump all
"""
CHECK = """#!/bin/sh
while read -r user password; do
    case "$user $password" in "team made-up"*0123) echo OK ;; *) echo ERR ;; esac
done
"""


def listens(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def start_squid(postern, net, inspector=None, **origins):
    """Only Squid knows the names NAME.test. Returns the section for the configuration."""
    address = net.address("private")
    postern.write("hosts", "".join(f"{origin.address} {name}.test\n" for name, origin in origins.items()))
    for name in origins:
        del net.dns.records[f"{name}.test"]
    postern.write("check", CHECK, 0o755)
    bump = f"ssl-bump generate-host-certificates=off tls-cert={inspector.path} tls-key={inspector.key}" \
        if inspector else ""
    config = SQUID_CONF.format(address=address, work=postern.work, bump=bump)
    config += BUMP.format(ca=net.ca.path) if inspector else ""
    postern.spawn(["squid", "-N", "-d1", "-n", f"p{address.replace('.', 'x')}", "-f",
                   postern.write("squid.conf", config)])
    wait_until(lambda: listens(address, 3128), 20)
    return {"url": f"http://{address}:3128", "user": "team", "password_file": str(postern.write("password", PASSWORD))}


@needs("squid")
def test_traffic_leaves_through_squid_but_for_the_exceptions(postern, net, serve):
    secure, plain, _ = net.https("secure.test", "1"), net.http("plain.test", "2"), net.https("git.inside.test", "3")
    gateway = start_squid(postern, net, secure=secure, plain=plain)
    proxy = serve(upstream_proxy={**gateway, "except": ["inside.test"]})
    urls = "https://secure.test http://plain.test https://git.inside.test"
    result = proxy.run(postern, f"curl -s {urls}", allow=["secure.test", "plain.test:80", "git.inside.test"])
    assert result.ok() == "123"
    access = postern.work / "access.log"
    wait_until(lambda: "CONNECT secure.test:443 team" in access.read_text())
    assert "GET http://plain.test/ team" in access.read_text() and "inside" not in access.read_text()
    assert plain.requests[0].headers["Proxy-Authorization"] is None

    postern.write("password", "wrong")
    proxy.reload()
    assert "407" in proxy.run(postern, "curl -s https://secure.test", allow="secure.test").ok()
    assert len(secure.requests) == 1


@needs("squid")
def test_a_sandboxs_own_proxy_follows_https_proxy(postern, net):
    gateway = start_squid(postern, net, secure=net.https("secure.test"))
    url = gateway["url"].replace("//", "//team:made-up%3Ap%40ssword-0123@")
    assert postern.run("curl -s https://secure.test", allow="secure.test", env={"HTTPS_PROXY": url}).ok() == "ok"


@needs("squid")
def test_a_squid_that_inspects_tls_is_trusted_only_by_its_ca(postern, net, serve):
    corporate = Authority(postern.directory / "corporate")
    origin = net.https("secure.test")
    gateway = start_squid(postern, net, corporate.issue("secure.test"), secure=origin)
    proxy = serve(upstream_proxy=gateway)
    assert "certificate" in proxy.run(postern, "curl -s https://secure.test", allow="secure.test").ok()
    assert not origin.heads
    proxy.reload(upstream_proxy={**gateway, "ca": str(corporate.path)})
    assert proxy.run(postern, "curl -s https://secure.test", allow="secure.test").ok() == "ok"


@pytest.fixture
def explicit(postern, serve):
    postern.write("password", PASSWORD)
    document = policy(endpoint("api.test", protocol="rest", rules=rules("GET /a")), endpoint("a.test", 80),
                      endpoint("b.test", 80))
    document["network_policies"]["named"] = {"endpoints": [endpoint("named.test")], "binaries": [{"path": CURL}]}
    postern.write("ci.yaml", document)
    proxy = serve(explicit_proxy={"listen": "3128",
                                  "clients": {"ci": {"password_file": "password", "policy": "ci.yaml"}}})
    postern.outside(["curl", "-sf", "-u", f"ci:{PASSWORD}", "-o", "ca.pem", "http://127.0.0.1:3128/ca.pem"]).ok()
    return proxy


def through(postern, *urls, user=f"ci:{PASSWORD}"):
    """For each URL, the status of CONNECT and that of the request."""
    return postern.outside(["curl", "-s", "-x", "127.0.0.1:3128", *(["-U", user] if user else []), "--cacert", "ca.pem",
                            "-w", "%{stderr}%{http_connect}/%{http_code} ", *urls]).stderr.split()


def test_no_port_is_open_by_default(postern, serve):
    serve()
    assert postern.outside("ss -Hltn").ok() == ""


def test_the_explicit_listener_judges_as_a_sandbox_is_judged(postern, net, explicit):
    api, a, _ = net.https("api.test"), net.http("a.test"), net.http("b.test")
    assert [status[-3:] for status in through(postern, "https://api.test/a", "https://api.test/b")] == ["200", "403"]
    assert through(postern, "http://a.test", "http://b.test") == ["000/200", "000/200"]
    assert api.lines == ["GET /a"] and a.requests[0].headers["Proxy-Authorization"] is None
    explicit.process.wait_for_record(sandbox="ci", path="/b", decision="deny")


@pytest.mark.parametrize("login", [None, "ci:wrong", f"other:{PASSWORD}"], ids=["none", "password", "name"])
def test_the_explicit_listener_authenticates(postern, net, explicit, login):
    api, plain = net.https("api.test"), net.http("a.test")
    assert through(postern, "https://api.test/a", "http://a.test", user=login) == ["407/000", "000/407"]
    assert api.saw_nothing and plain.saw_nothing


def test_an_explicit_client_never_matches_a_rule_that_names_a_program(postern, net, explicit):
    origin = net.https("named.test")
    assert through(postern, "https://named.test") == ["200/403"] and origin.saw_nothing


def test_explicit_clients_follow_sighup(postern, net, explicit):
    net.https("new.test")
    postern.write("password", PASSWORD * 2)
    postern.write("ci.yaml", policy(endpoint("new.test")))
    explicit.reload()
    wait_until(lambda: through(postern, "https://new.test", user=f"ci:{PASSWORD * 2}") == ["200/200"])
    assert through(postern, "https://new.test") == ["407/000"]


def test_sigterm_frees_the_explicit_port_and_lets_a_reply_finish(postern, net, explicit):
    chunks = queue.Queue()
    origin = net.http("a.test", Response(iter(chunks.get, None)))
    curl = postern.spawn(["curl", "-s", "-x", "127.0.0.1:3128", "-U", f"ci:{PASSWORD}", "http://a.test"])
    wait_until(lambda: origin.requests)
    explicit.reload()
    explicit.process.signal(signal.SIGTERM)
    wait_until(lambda: not listens("127.0.0.1", 3128))
    for chunk in ("whole", None):
        chunks.put(chunk)
    assert curl.finish().ok() == "whole"
    explicit.process.finish().ok()


def test_an_explicit_client_uses_its_providers(postern, net, explicit):
    origin = net.https("api.test")
    postern.cli("secret", "add", "bot", "--host", "api.test", input="made-up-key-0123456789").ok()
    explicit.reload(explicit_proxy={"listen": "3128", "clients": {
        "ci": {"password_file": "password", "policy": "ci.yaml", "providers": ["bot"]}}})
    header = "Authorization: Bearer openshell:resolve:env:BOT"
    wait_until(lambda: through(postern, "-H", header, "https://api.test/a") == ["200/200"]
               and "made-up" in origin.requests[-1].headers["Authorization"])


def test_the_explicit_listener_is_confined_and_ends_quietly_with_the_proxy(explicit):
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in explicit.process.descendants()]
    front, = (status for status in statuses if "postern-front" in status)
    assert "Seccomp:\t2" in front and "NoNewPrivs:\t1" in front
    assert explicit.kill().stderr.count("\n") == 1
    assert not listens("127.0.0.1", 3128)
