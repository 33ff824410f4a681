"""Names, addresses and connections inside the sandbox."""

import ipaddress
import os
import signal
from pathlib import Path

import pytest

from harness import NODE, as_each_user, needs

DNS = """
import socket, struct
def query(name, kind):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!B2H", 0, kind, 1)
def ask(name, kind=1, server="127.0.0.53"):
    with socket.socket(socket.AF_INET6 if ":" in server else socket.AF_INET, socket.SOCK_DGRAM) as s:
        s.connect((server, 53))
        s.send(query(name, kind))
        return s.recv(512)
def outcome(reply):
    return reply[3] & 15, reply[7]
"""
NAMESERVERS = ["127.0.0.53", "::1", "192.0.2.53", "2001:db8::53"]


@pytest.mark.parametrize("database", ["ahostsv4", "ahostsv6"])
def test_a_name_gets_a_global_address_and_no_query_leaves(postern, dns, database):
    result = postern.run(["getent", database, "anything.test"])
    address = ipaddress.ip_address(result.ok().split()[0])
    assert address.is_global and not address.is_reserved and str(address.version) == database[-1]
    assert not dns.queries and not result.log


@as_each_user
@pytest.mark.parametrize("family", ["-4", "-6"])
@pytest.mark.parametrize("port", [1, 80, 65535])
def test_every_port_is_captured_in_both_families(postern, net, family, port):
    net.http("api.test", port=port)
    assert postern.run(f"curl -sS {family} http://api.test:{port}/", allow=f"api.test:{port}").ok() == "ok"


@pytest.mark.parametrize("server", NAMESERVERS)
def test_any_nameserver_answers_over_udp_and_tcp(postern, server):
    assert postern.python(DNS + f"""
expected = [ask(name, 1, "{server}") for name in ("a.test", "b.test")]
stream = socket.create_connection(("{server}", 53))
for byte in b"".join(struct.pack("!H", len(q)) + q for q in (query("a.test", 1), query("b.test", 1))):
    stream.send(bytes([byte]))
reader = stream.makefile("rb")
print(outcome(expected[0]), [reader.read(int.from_bytes(reader.read(2), "big")) for _ in range(2)] == expected)
""").ok() == "(0, 1) True\n"


def test_idle_dns_connections_do_not_keep_others_out(postern):
    assert postern.python(DNS + """
streams = [socket.create_connection(("127.0.0.53", 53)) for _ in range(200)]
streams[-1].send(struct.pack("!H", len(query("a.test", 1))) + query("a.test", 1))
print(outcome(streams[-1].recv(512)[2:]), streams[0].recv(1))
""").ok() == "(0, 1) b''\n"


@pytest.mark.parametrize("name, kind, outcome, code", [
    ("data.test", 16, (0, 0), "dns_query_type"),
    ("_sip._tcp.api.test", 33, (0, 0), "dns_query_type"),
    ("a\x1b b.test", 1, (3, 0), "dns_invalid_name"),
], ids=["txt", "srv", "invalid"])
def test_other_queries_get_a_prompt_logged_answer(postern, dns, name, kind, outcome, code):
    result = postern.python(DNS + f"print(outcome(ask({name!r}, {kind})))")
    assert result.ok() == f"{outcome}\n"
    assert result.log.one(layer="dns", decision="deny", code=code)["host"] == name
    assert not dns.queries and "\x1b" not in result.stderr


def test_side_queries_are_not_denials(postern):
    result = postern.python(DNS + "for kind in 28, 64, 65: ask('api.test', kind)\nsocket.getfqdn('192.0.2.1')")
    assert (result.ok(), result.stderr, result.log) == ("", "", [])


def test_a_flood_of_refusals_is_counted_in_few_records(postern):
    result = postern.python(DNS + "for i in range(5000): ask(f'{i}.test', 16)")
    counted = sum(int(record["reason"].split()[0]) for record in result.log.where(code="dns_flood"))
    assert len(result.log) < 1000 and len(result.log.where(code="dns_query_type")) + counted == 5000


def test_ranges_can_be_chosen_and_a_full_one_refuses_new_names(postern):
    result = postern.python(DNS + """
print(socket.gethostbyname("a.test"), socket.getaddrinfo("b.test", 0, socket.AF_INET6)[0][4][0])
print(outcome(ask("c.test")), socket.gethostbyname("a.test"))
""", options=["--address-range", "198.18.0.0/30", "--address-range", "2001:db8::/64"])
    assert result.ok() == "198.18.0.1 2001:db8::2\n(2, 0) 198.18.0.1\n"
    assert result.log.one(code="dns_name_limit")["host"] == "c.test"


@pytest.mark.parametrize("value", ["wide", "127.0.0.0/16", "10.0.0.1"])
def test_an_unusable_range_is_refused(postern, value):
    result = postern.run("echo ran", options=["--address-range", value])
    assert (result.status, result.stdout) == (125, "") and value in result.stderr


def test_an_address_that_was_never_handed_out_stays_a_literal(postern, net):
    literal = ipaddress.ip_address(net.address())
    server = net.http(None, address=str(literal))
    network = ipaddress.ip_network(f"{literal}/24", strict=False)
    result = postern.python(f"""
import socket, urllib.request
print(urllib.request.urlopen("http://{literal}/").read())
print("{literal}" in [socket.gethostbyname(f"host{{i}}.test") for i in range(253)])
""", allow=f"{literal}:80", options=["--address-range", network])
    assert result.ok() == "b'ok'\nFalse\n"
    assert server.lines == ["GET /"]


def test_the_workloads_own_server_gets_only_local_calls(postern, net):
    net.http("api.test", "outside", port=8080)
    assert postern.python("""
import socket, urllib.request
own = socket.create_server(("", 8080), family=socket.AF_INET6, dualstack_ipv6=True)
print(urllib.request.urlopen("http://api.test:8080/").read().decode())
for host in "127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "192.0.0.8", "fd70:6f73:7465:726e::1", socket.gethostname():
    with socket.create_connection((host, 8080)):
        own.accept()
""", allow="api.test:8080").ok() == "outside\n"


def test_closed_local_ports_and_udp_are_refused_at_once(postern):
    assert postern.python("""
import errno, socket
print(socket.socket().connect_ex(("127.0.0.1", 1)) == errno.ECONNREFUSED)
s = socket.socket(type=socket.SOCK_DGRAM)
s.connect(("api.test", 443))
s.send(b"quic")
try:
    s.recv(1)
except ConnectionRefusedError:
    print(True)
""", allow="api.test").ok() == "True\nTrue\n"


@needs("node")
def test_node_can_list_the_interfaces(postern):
    assert postern.run([NODE, "-p", "Object.keys(os.networkInterfaces()).join()"]).ok() == "lo\n"


def test_a_stream_that_the_server_begins_is_relayed(postern, net):
    net.tcp("db.test", 5432, lambda stream: stream.sendall(b"hello\n") or stream.sendall(stream.recv(9).upper()))
    script = "exec 3<>/dev/tcp/db.test/5432; head -1 <&3; echo query >&3; cat <&3"
    assert postern.run(["bash", "-c", script], allow="db.test:5432").ok() == "hello\nQUERY\n"


def test_a_connection_made_just_before_the_end_is_logged_with_its_program(postern):
    result = postern.run(["bash", "-c", "printf 'GET / HTTP/1.1\\r\\nHost: a.test\\r\\n\\r\\n' > /dev/tcp/a.test/80"])
    assert result.log.one(decision="deny")["binary"] == "/usr/bin/bash"


def proxy_of(running):
    return next(pid for pid in running.descendants() if Path(f"/proc/{pid}/comm").read_text() == "postern-proxy\n")


def test_without_its_proxy_a_sandbox_keeps_its_addresses_and_connections_are_closed(postern, net):
    server = net.http("api.test")
    shell = postern.shell(allow="api.test:80")
    addresses = shell.sh("getent ahosts api.test")
    os.kill(proxy_of(shell), signal.SIGKILL)
    shell.stderr.read_until("lost")
    assert shell.sh("curl -s api.test; echo $?") in ("52\n", "56\n")  # An empty reply, or a reset.
    assert shell.sh("getent ahosts api.test") == addresses
    assert server.saw_nothing


def test_connections_wait_for_a_stalled_proxy(postern, net):
    net.http("api.test")
    running = postern.start(["/usr/bin/python3", "-uc", """
import socket
print("ready"), input()
streams = [socket.create_connection(("api.test", 80)) for _ in range(800)]
print("connected")
for stream in streams:
    with stream:
        stream.sendall(b"GET / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
        assert stream.recv(12) == b"HTTP/1.1 200"
"""], allow="api.test:80")
    running.read_line()
    proxy = proxy_of(running)
    os.kill(proxy, signal.SIGSTOP)
    try:
        running.send("\n")
        running.read_line()
    finally:
        os.kill(proxy, signal.SIGCONT)
    assert running.finish().ok() == "ready\nconnected\n"
