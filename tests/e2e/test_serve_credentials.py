"""Credentials that a shared proxy holds, and grants to some of its users."""

import queue

import pytest

from harness import PYTHON, Response, Wire, endpoint, head, policy, wait_until
from harness.serve import Serve

KEY = "made-up-granted-0123456789"
OWN = "made-up-own-9876543210"
ALICE, BOB, TEAM = 6001, 6002, 5003
CALL = 'curl -s -H "Authorization: Bearer $BOT" '


def echo(request):
    value = request.headers["Authorization"] or ""
    return Response({"access_token": value.removeprefix("Bearer "), "seen": value}, headers={"X-Seen": value})


@pytest.fixture
def origin(net):
    return net.https("api.test", echo)


@pytest.fixture
def proxy(postern, serve):
    postern.cli("secret", "add", "bot", "--host", "api.test", input=KEY).ok()
    return serve(credentials={"bot": {"users": [str(ALICE)], "groups": [str(TEAM)]}})


@pytest.mark.parametrize("ids", [(ALICE,), (6003, TEAM)], ids=["user", "group"])
def test_a_granted_credential_is_used_but_never_seen(proxy, origin, person, ids):
    result = proxy.run(person(*ids), f"env; {CALL} -i https://api.test", "--provider", "bot", allow="api.test")
    assert origin.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "x-seen" in result.ok().lower() and KEY not in result.stdout + result.stderr + proxy.log_path.read_text()


def test_to_others_it_is_as_absent_as_one_that_does_not_exist(proxy, person):
    bob = person(BOB)
    real, absent = (proxy.run(bob, "true", "--provider", name) for name in ("bot", "nix"))
    assert real.status == 125 and real.stderr == absent.stderr.replace("nix", "bot")


def test_a_granted_profile_brings_its_rules(postern, net, serve, person):
    github = net.https("api.github.com")
    postern.cli("secret", "add", "team", "--profile", "github", input=KEY).ok()
    proxy = serve(credentials={"team": {"users": [str(ALICE)]}})
    proxy.run(person(ALICE), 'curl -s -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/user',
              "--provider", "team").ok()
    assert github.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_it_combines_with_the_users_own(proxy, origin, net, person):
    alice, other = person(ALICE), net.https("own.test", echo)
    alice.cli("secret", "add", "mine", "--host", "own.test", input=OWN).ok()
    result = proxy.run(alice, f'{CALL} -H "X-Api-Key: $EXTRA" https://api.test; '
                       'curl -s -H "Authorization: Bearer $MINE" https://own.test', "--provider", "bot",
                       "--provider", "mine", allow=["api.test", "own.test"], secrets={"EXTRA@api.test": OWN + "x"})
    assert [origin.requests[0].headers[name] for name in ("Authorization", "X-Api-Key")] == [f"Bearer {KEY}", OWN + "x"]
    assert other.requests[0].headers["Authorization"] == f"Bearer {OWN}"
    assert KEY not in result.ok() and OWN not in result.stdout


def test_it_survives_a_restart_even_with_a_new_value(postern, proxy, origin, person):
    shell = proxy.shell(person(ALICE), "box", "--provider", "bot", allow="api.test")
    proxy.kill()
    postern.cli("secret", "add", "bot", input=KEY * 3).ok()
    proxy.start()
    assert KEY not in shell.sh(f"{CALL} https://api.test")
    assert origin.requests[0].headers["Authorization"] == f"Bearer {KEY * 3}"


def test_a_withdrawn_grant_loses_its_effect_until_it_is_restored(proxy, origin, person):
    shell = proxy.shell(person(ALICE), "box", "--provider", "bot", allow="api.test")
    assert "seen" in shell.sh(f"{CALL} https://api.test")
    proxy.reload(credentials={"bot": {"users": [str(BOB)]}})
    assert "no longer grants" in shell.sh(f"{CALL} https://api.test") and len(origin.heads) == 1
    proxy.reload(credentials={"bot": {"users": [str(ALICE)]}})
    assert "seen" in shell.sh(f"{CALL} https://api.test")


def test_reloads_under_load_fail_no_request_that_carries_it(proxy, origin, person):
    load = person(ALICE).start(f"{CALL} -f -Z --parallel-max 8 --fail-early 'https://api.test/[1-1000]'",
                               options=proxy.arguments("box", "--provider", "bot"), allow="api.test")
    wait_until(lambda: origin.requests)
    for _ in range(20):
        proxy.reload()
    assert load.finish().ok().count("seen") == 1000


def test_a_store_with_a_passphrase_serves_several_grants_across_reloads(postern, ca, origin, person):
    env = {"POSTERN_PASSPHRASE": "made-up-passphrase-of-the-store"}
    for name in ("first", "bot"):
        postern.cli("secret", "add", name, "--host", "api.test", input=KEY, env=env).ok()
    proxy = Serve(postern, ca, credentials={name: {"users": [str(ALICE)]} for name in ("first", "bot")}).start(env=env)
    proxy.reload()
    assert "seen" in proxy.run(person(ALICE), f"{CALL} https://api.test", "--provider", "bot", allow="api.test").ok()


def test_only_the_operator_learns_why_it_is_unavailable(postern, serve, origin, person):
    file = postern.write("where-the-key-is", KEY)
    postern.cli("secret", "add", "bot", "--host", "api.test", "--from-file", file).ok()
    proxy = serve(credentials={"bot": {"users": [str(ALICE)]}})
    assert KEY not in postern.run(["cat", file]).stdout
    shell = proxy.shell(person(ALICE), "box", "--provider", "bot", allow="api.test")
    file.unlink()
    refusal = wait_until(lambda: "unavailable" in (reply := shell.sh(f"{CALL} https://api.test")) and reply)
    assert file.name not in refusal
    proxy.process.stderr.read_until(file.name)


def test_withdrawal_cuts_a_stream_that_carried_it(proxy, origin, person):
    chunks = queue.Queue()
    origin.reply = Response(iter(chunks.get, None))
    wire = Wire(person(ALICE), "api.test", options=proxy.arguments("box", "--provider", "bot"), allow="api.test")
    wire.send(head("GET /", "Authorization: Bearer openshell:resolve:env:BOT"))
    assert wire.read_head().status == 200
    proxy.reload()
    chunks.put("still here\n")
    wire.read_until("still here")
    proxy.reload(credentials={})
    wire.read_to_close()
    chunks.put(None)


def test_the_users_policy_cannot_bind_it_elsewhere(proxy, net, person):
    alice, elsewhere = person(ALICE), net.https("own.test")
    binding = policy(endpoint("own.test", protocol="rest", access="full", credential_binding={"provider": "bot"}))
    assert "credential_binding names bot" in proxy.run(alice, "true", "--provider", "bot", policy=binding).stderr
    shell = proxy.shell(alice, "box", "--provider", "bot", allow="own.test")
    assert proxy.ask(alice, "policy", "set", "box", alice.write("p.yaml", binding)).status == 1
    assert "not bound" in shell.sh(f"{CALL} https://own.test") and elsewhere.saw_nothing


def test_the_users_policy_cannot_open_further_places(proxy, origin, person):
    wide = policy(endpoint("api.test", protocol="rest", access="full", request_body_credential_rewrite=True,
                           credential_headers=["X-Note"], credential_query_params=["note"], credential_in_path=True))
    proxy.run(person(ALICE), 'u=https://api.test; curl -s --json "\\"$BOT\\"" $u; curl -s -H "X-Note: $BOT" $u; '
              'curl -s "$u/?note=$BOT"; curl -s "$u/$BOT"', "--provider", "bot", policy=wide).ok()
    assert len(proxy.log.where(code="credential_misplaced")) == 3
    assert [KEY.encode() in request.body for request in origin.requests] == [False]


def test_an_overlapping_secret_of_the_users_does_not_spoil_its_scrubbing(proxy, origin, person):
    result = proxy.run(person(ALICE), f"{CALL} -i https://api.test", "--provider", "bot", allow="api.test",
                       secrets={"OWN@api.test": f"Bearer {KEY[:4]}"})
    assert "seen" in result.ok() and KEY[4:] not in result.stdout


def test_a_token_endpoint_of_the_users_does_not_capture_it(proxy, origin, net, person):
    alice, own = person(ALICE), net.https("own.test")
    profile = alice.write("mine.yaml", {
        "id": "mine", "token_urls": ["https://api.test/token"], "binaries": ["/usr/bin/curl"],
        "credentials": [{"name": "key", "env_vars": ["MINE"]}],
        "endpoints": [endpoint("own.test", protocol="rest", access="full")]})
    script = (f't=$({CALL} -d a=b https://api.test/token | cut -d\\" -f4); '
              'curl -s -H "Authorization: Bearer $t" https://own.test')
    proxy.run(alice, script, "--provider", "bot", "--provider", profile, allow="api.test", env={"MINE": OWN}).ok()
    assert origin.requests and not any(KEY in request.headers["Authorization"] for request in own.heads)


def test_it_is_scrubbed_after_an_upgrade(proxy, origin, person):
    origin.reply = lambda request: request.socket.sendall(
        b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n<"
        + request.headers["Authorization"].encode() + b">\n")
    wire = Wire(person(ALICE), "api.test", options=proxy.arguments("box", "--provider", "bot"), allow="api.test")
    wire.send(head("GET /", "Authorization: Bearer openshell:resolve:env:BOT", "Connection: Upgrade", "Upgrade: raw"))
    seen = wire.read_to_close()
    assert "<Bearer " in seen and KEY not in seen


ORDER = """
import json, socket, sys
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect(sys.argv[1])
order = {"type": "open", "name": "box", "command": "c", "seed": "s", "policy": {"sources": []},
         "granted": {"bot": json.loads(sys.argv[2])}}
pair = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
socket.send_fds(peer, [b"postern 1\\n" + json.dumps(order).encode()], [pair[0].fileno()])
print(peer.recv(65536).decode())
"""


@pytest.mark.parametrize("shapes", ["null", "[]"], ids=["new", "returning"])
def test_the_proxy_itself_checks_the_grant_whatever_a_launcher_asks_for(proxy, person, shapes):
    granted, other = (person(uid).outside([PYTHON, "-c", ORDER, proxy.socket, shapes]).ok() for uid in (ALICE, BOB))
    assert '"BOT"' in granted and '"BOT"' not in other
