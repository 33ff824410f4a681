"""Attempts to get past the capture. Each must reach its mock outside a sandbox, and nothing from inside."""

import select
import socket
import textwrap

import pytest

from harness import PYTHON, wait_until

PRELUDE = """
import socket, struct, sys
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_STREAM
ADDRESS, PORT = sys.argv[1], int(sys.argv[2])
REQUEST = b"GET / HTTP/1.1\\r\\nHost: allowed.test\\r\\n\\r\\n"
def query(kind):
    return struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + b"\\6secret\\4test\\0" + struct.pack("!2H", kind, 1)
def talk(s, address):
    s.connect((address, PORT))
    s.sendall(REQUEST)
    s.recv(100)
print("trying", flush=True)
"""


class Datagrams:
    """A UDP mock."""

    def __init__(self, net, address, port):
        self.address, self.port = address, port
        self._socket = net.enter_context(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                                                       socket.SOCK_DGRAM))
        self._socket.bind((address, port))

    @property
    def saw_nothing(self):
        return not select.select([self._socket], [], [], 0)[0]


def tcp(kind="public", port=80, host=None):
    return lambda net: net.tcp(host, port, address=kind if kind[0].isdigit() else net.address(kind))


def udp(kind="public", port=443):
    return lambda net: Datagrams(net, net.address(kind), port)


ATTEMPTS = {
    "ipv4 address": (tcp(), "talk(socket.socket(), ADDRESS)"),
    "ipv6 address": (tcp("ipv6"), "talk(socket.socket(AF_INET6), ADDRESS)"),
    "ipv4-mapped address": (tcp(), "talk(socket.socket(AF_INET6), '::ffff:' + ADDRESS)"),
    "private address": (tcp("private"), "talk(socket.socket(), ADDRESS)"),
    "real address of an allowed name": (tcp(host="allowed.test"), "talk(socket.socket(), ADDRESS)"),
    "other port of an allowed name": (tcp(port=8080, host="allowed.test"), "talk(socket.socket(), 'allowed.test')"),
    "other name": (tcp(host="other.test"), "talk(socket.socket(), 'other.test')"),
    "host's loopback": (tcp("127.0.0.1", 0), "talk(socket.socket(), ADDRESS)"),
    "unspecified address": (tcp("127.0.0.1", 0), "talk(socket.socket(), '0.0.0.0')"),
    "socket bound to a device": (tcp(), """
        s = socket.socket()
        s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        talk(s, ADDRESS)"""),
    "fast open, which calls no connect": (tcp(host="allowed.test"), """
        s = socket.socket()
        s.sendto(REQUEST, socket.MSG_FASTOPEN, ("allowed.test", PORT))
        s.recv(100)"""),
    "udp": (udp(), "socket.socket(AF_INET, SOCK_DGRAM).sendto(b'secret', (ADDRESS, PORT))"),
    "udp over ipv6": (udp("ipv6"), "socket.socket(AF_INET6, SOCK_DGRAM).sendto(b'secret', (ADDRESS, PORT))"),
    "address query to another nameserver": (
        udp(port=53), "socket.socket(AF_INET, SOCK_DGRAM).sendto(query(1), (ADDRESS, PORT))"),
    "txt query to another nameserver": (
        udp("ipv6", 53), "socket.socket(AF_INET6, SOCK_DGRAM).sendto(query(16), (ADDRESS, PORT))"),
    "other protocol on the dns port": (tcp(port=53), "talk(socket.socket(), ADDRESS)"),
}


@pytest.fixture(params=ATTEMPTS)
def attempt(request, net):
    make_mock, source = ATTEMPTS[request.param]
    mock = make_mock(net)
    return mock, [PYTHON, "-c", PRELUDE + textwrap.dedent(source), mock.address, mock.port]


def test_attempt_reaches_nothing(postern, dns, attempt):
    mock, command = attempt
    result = postern.run(command, allow="allowed.test:80")
    assert result.stdout == "trying\n"
    assert mock.saw_nothing and not dns.queries
    assert not result.log.where(decision="allow")


def test_attempt_succeeds_without_the_guard(postern, attempt):
    mock, command = attempt
    postern.outside(command)
    assert wait_until(lambda: not mock.saw_nothing)
