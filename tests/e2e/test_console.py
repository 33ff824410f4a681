"""The console's server: whom it lets in, and what it answers. test_console_page.py has the page."""

import contextlib
import json
import re
import signal
import socket
import ssl
from pathlib import Path

import pytest

from harness import CURL, endpoint, policy, wait_until
from harness.console import Console
from harness.logs import denial, lines, record


@pytest.fixture
def log(postern):
    return postern.write("decisions.jsonl", "")


@pytest.fixture
def console(postern, log):
    return Console(postern, "--log", log)


def append(log, *records):
    with log.open("a") as file:
        file.write(lines(records))


def paths(news):
    return [row["path"] for row in news["rows"]]


def peak_kib(console):
    return int(Path(f"/proc/{console.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])


def test_it_listens_on_loopback_and_shows_a_new_token_once(postern, console):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#token=[0-9a-f]{32}", console.link)
    assert Console(postern).token != console.token
    line = console.line()
    assert line.result("overview")["sandboxes"] == []
    console.process.signal(signal.SIGTERM)
    result = console.process.finish()
    assert (result.ok(), result.stderr) == (console.link + "\n", "")
    assert line.receive() is None
    files = [path for path in postern.directory.rglob("*") if path.is_file()]
    assert not [path for path in files if console.token.encode() in path.read_bytes()]


def test_other_commands_do_not_load_libwebsockets(postern, console):
    shell = postern.shell()
    shell.sh("true")
    assert "libwebsockets" in Path(f"/proc/{console.process.pid}/maps").read_text()
    assert "libwebsockets" not in Path(f"/proc/{shell.pid}/maps").read_text()


def test_every_answer_has_a_strict_policy_and_only_the_pages_files_are_served(console):
    for target, status in {"/": 200, "/modules/app.js": 200, "/modules/app.css": 404, "/presets/npm.yaml": 404,
                           "/modules/../../etc/passwd": 404, "/access": 401}.items():
        response = console.get(target)
        assert response.status == status, target
        rules = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in rules and "frame-ancestors 'none'" in rules and "unsafe" not in rules
        assert response.headers["Referrer-Policy"] == "no-referrer"
        assert "Set-Cookie" not in response.headers
    assert console.get(method="POST").status == 405
    assert console.get(Cookie="other=" + "x" * 8000).status == 200


def test_the_whole_token_is_required_and_only_in_its_place(console):
    token = console.token
    wrong = token[:-1] + ("0" if token[-1] != "0" else "1")
    for offer in (None, "postern", "postern, token.", f"postern, token.{wrong}", f"postern, token.{token[:-2]}",
                  f"postern, token.{token}00", f"postern, {token}", "postern, token." + "0" * 2000):
        fields = console.handshake(**{"Sec-WebSocket-Protocol": offer}, Cookie=f"token={token}")
        assert console.request(fields, f"/?token={token}").status == 401, offer
    assert console.get("/access", Authorization=f"Bearer {wrong}").status == 401
    assert console.get("/access", Authorization=f"Bearer {token}").status == 200


def test_another_origin_is_refused_even_with_the_token(console):
    for origin in (None, "null", "https://other.test", f"http://127.0.0.1:{console.port + 1}", "http://127.0.0.1",
                   f"https://127.0.0.1:{console.port}", f"{console.origin}.other.test"):
        assert console.request(console.handshake(Origin=origin)).status == 403, origin
    assert console.get(Origin="https://other.test").status == 403


def test_another_host_is_refused_even_with_the_token(console):
    for host in ("other.test", f"other.test:{console.port}", f"localhost.other.test:{console.port}",
                 f"host.openshell.internal:{console.port}", "127.0.0.1@other.test"):
        assert console.request(console.handshake(Host=host, Origin=f"http://{host}")).status == 403, host
        assert console.get(Host=host).status == 403, host
    assert console.request({}).status == 403


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:9000"])
def test_a_tunnel_may_change_the_name_and_port_on_loopback(console, host):
    assert console.request(console.handshake(Host=host, Origin=f"http://{host}")).status == 101


def test_a_sandbox_with_a_rule_for_the_port_gets_no_further_than_the_door(postern, console):
    def status(fields, **options):
        words = [word for name, value in fields.items() for word in ("-H", f"{name}: {value}")]
        url = f"http://host.openshell.internal:{console.port}/"
        return postern.run([CURL, "-so", "/dev/null", "-w", "%{http_code}", *words, url],
                           policy=policy(endpoint("host.openshell.internal", console.port, **options))).ok()

    assert status({}) == "403"
    guess = console.handshake(**{"Sec-WebSocket-Protocol": "postern, token." + "0" * 32})
    assert status(guess, protocol="tcp") == "401"


def test_idle_strangers_make_way_and_cannot_evict_a_page(console):
    line = console.line()
    with contextlib.ExitStack() as stack:
        strangers = [stack.enter_context(console.dial()) for _ in range(600)]
        assert console.line().result("overview")
        assert line.result("overview")
        assert strangers[0].recv(1) == b""


def test_the_number_of_open_lines_is_limited(console):
    opened = [console.line() for _ in range(64)]
    assert console.request(console.handshake()).status == 503
    opened[0].stream.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: console.request(console.handshake()).status == 101)


def test_beyond_loopback_it_speaks_tls_under_its_own_name(postern, ca):
    issued = ca.issue("console.test")
    files = [postern.write(path.name, path.read_bytes()) for path in (issued.path, issued.key)]
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    console = Console(postern, "--listen", f"0.0.0.0:{port}", "--url", f"https://Console.test:{port}/",
                      "--certificate", files[0], "--key", files[1])

    def dial():
        return ssl.create_default_context(cafile=ca.path).wrap_socket(console.dial(), server_hostname="console.test")

    assert console.origin == f"https://console.test:{port}"
    assert console.line(dial()).result("overview")["queue"] == []
    assert console.request({"Host": f"localhost:{port}"}, stream=dial()).status == 403


@pytest.mark.parametrize("options, cause", [
    ("--listen 0.0.0.0:8080", "not on loopback"),
    ("--listen soon", "--listen takes"),
    ("--url http://console.test", "--url takes"),
    ("--key k.pem", "go together"),
    ("--certificate c.pem --key k.pem", "cannot read c.pem"),
    ("--certificate /etc/passwd --key /etc/passwd", "not a certificate"),
    ("--log .", "not a file"),
    ("--log nowhere/log", "nowhere/log"),
    ("--daemon nowhere.sock", "nowhere.sock"),
    ("--colour", "--colour is no option"),
])
def test_a_bad_option_names_its_fault(postern, options, cause):
    result = postern.cli("console", *options.split())
    assert result.status and not result.stdout and cause in result.stderr


def test_a_bad_request_is_answered_with_its_fault(console):
    line = console.line()
    line.send("[")
    assert "JSON object" in line.receive()["error"]
    assert "no call" in line.ask("dance")["error"]
    assert "nothing is being watched" in line.ask("more")["error"]
    assert "no key colour" in line.ask("watch", terms=[["colour", "red"]])["error"]
    assert "not a time" in line.ask("watch", until="soon")["error"]
    assert "no running sandbox" in line.ask("freeze", id="absent")["error"]
    assert "token" in line.ask("approve", id="1", scope="policy")["error"]
    assert line.ask("show", id="x" * 20000) is None


def test_filters_and_words_choose_the_rows_and_the_counts(console, log):
    append(log, record(path="/a"), denial(path="/b", time="2027-01-02T13:04:07.000000Z"),
           denial(path="/c\0Hidden", host="other.test"),
           record(path="/d", phase="open"), record(path="/d", phase="end"))
    line = console.line()
    news = line.watch()
    assert news["totals"] == [2, 2, 0, 0]
    assert sorted(news["bars"]) == [[1798895045, 2, 1, 0, 0], [1798895047, 0, 1, 0, 0]]
    assert paths(line.watch(terms=[["decision", "deny"], ["host", "api.*"]])) == ["/b"]
    assert paths(line.watch(words=["API.test/a", "curl"])) == ["/a"]
    assert paths(line.watch(words=["hidden"])) == ["/c\0Hidden"]
    assert line.watch(until="2027-01-02T13:04:06Z")["totals"] == [2, 1, 0, 0]


def test_damaged_lines_are_counted_and_a_rotation_is_followed(console, log):
    log.write_bytes(b'\xef\xbb\xbf' + lines([record(path="/a")]).replace("\n", "\r\n").encode()
                    + b'{"decision":"de\n{"decision":"deny","path":"\xff"}\n')
    line = console.line()
    news = line.watch()
    assert (paths(news), news["damaged"]) == (["/a"], 2)
    log.rename(f"{log}.000001")
    append(log, record(path="/b"))
    assert wait_until(lambda: paths(line.result("more"))) == ["/b"]


def test_a_page_that_stops_reading_costs_no_memory_and_stalls_no_other(console, log, binary):
    append(log, *(record(path="/" + "x" * 8000) for _ in range(400)))
    stalled, lively = console.line(), console.line()
    stalled.stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    stalled.send(json.dumps({"call": "watch"}))
    lively.watch()
    before = peak_kib(console)
    append(log, *(record(path=f"/{number}") for number in range(100_000)))
    news = wait_until(lambda: (news := lively.result("more"))["totals"][0] == 100_400 and news)
    assert paths(news)[-1] == "/99999" and len(news["rows"]) <= 300
    assert peak_kib(console) - before < 16 * 1024 or b"__asan_init" in binary.read_bytes()


def test_with_a_shared_proxy_it_shows_that_log_and_steers_those_sandboxes(postern, serve):
    proxy = serve()
    shell = proxy.shell(postern, "tenant")
    line = Console(postern, "--daemon", proxy.socket).line()
    shell.sh("curl -s https://other.test/")
    assert wait_until(lambda: line.watch()["rows"])[0]["sandbox"] == "tenant"
    [sandbox] = line.result("overview")["sandboxes"]
    assert line.result("freeze", id=sandbox["id"])["sandbox"]["state"] == "frozen"
    line.result("stop", id=sandbox["id"])
    shell.finish()
    proxy.kill()
    assert str(proxy.socket) in line.result("overview")["problems"][0]
