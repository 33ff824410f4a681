"""The harness itself: if it were blind, every "the server saw nothing" would pass."""

import socket
import subprocess

import pytest

from harness import Response, as_each_user, assert_no_sanitizer_report


def test_the_namespace_has_no_way_out():
    assert [name for _, name in socket.if_nameindex() if is_up(name)] == ["lo"]
    assert subprocess.check_output(["ip", "route", "show", "default"]) == b""


def is_up(interface):
    return subprocess.check_output(["ip", "link", "show", "up", "dev", interface]) != b""


@pytest.mark.parametrize("kind", ["public", "private", "ipv6"])
def test_a_server_counts_a_connection_that_sends_nothing(net, kind):
    server = net.https("api.test", address=net.address(kind))
    assert server.saw_nothing
    socket.create_connection((server.address, 443)).close()
    assert server.connections == 1


@as_each_user
def test_requests_and_queries_are_recorded(postern, net, dns, ca, user):
    server = net.https("api.test", lambda request: Response(iter([request.body, "!"])))
    assert postern.outside(f"id -u; curl -sS --cacert {ca.path} -d hi https://api.test/a").ok() == f"{user.uid}\nhi!"
    assert (server.lines, server.server_names, dns.names) == (["POST /a"], ["api.test"], {"api.test"})


def test_the_ordinary_user_has_no_capabilities(postern):
    assert int(postern.outside("grep CapEff /proc/self/status").ok().split()[1], 16) == 0


@pytest.mark.parametrize("http2", [False, True])
def test_the_git_server_can_be_cloned(postern, net, ca, http2):
    net.git("git.test", http2=http2)
    postern.outside(f"GIT_SSL_CAINFO={ca.path} git clone https://git.test/repo.git").ok()
    assert (postern.work / "repo/README").read_text() == "hello\n"


def test_a_node_server_reports_events(postern, net):
    server = net.node("node.test", """
        require('http').createServer((request, response) => {
            console.log(JSON.stringify(request.url));
            response.end('ok');
        }).listen(process.env.PORT, process.env.ADDRESS, () => console.log('ready'));""", port=80)
    assert postern.spawn(["sh"]).sh("curl -sS http://node.test/a") == "ok"
    assert server.events(1) == ["/a"]


@pytest.mark.parametrize("report", ["==7==ERROR: AddressSanitizer: heap-use-after-free",
                                    "==7==ERROR: LeakSanitizer: detected memory leaks",
                                    "a.c:1:2: runtime error: signed integer overflow"])
def test_a_sanitizer_report_fails_a_test(report):
    with pytest.raises(AssertionError):
        assert_no_sanitizer_report(report)
