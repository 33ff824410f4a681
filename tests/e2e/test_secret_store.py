"""`postern secret`, and the sources that a stored credential can have."""

import json
import os
import signal
import threading

import pytest

from harness import TIMEOUT, Response, needs, wait_until

GET = 'curl -sS -H "X-Api-Key: $T" https://api.test/'


@pytest.fixture
def api(net):
    return net.https("api.test", "ok")


@pytest.fixture
def attach(postern):
    return lambda **options: postern.shell(allow=["api.test", "other.test"], options=["--provider", "T"], **options)


def key_sent(sandbox, api):
    assert sandbox.sh(GET) == "ok"
    return api.requests[-1].headers["X-Api-Key"]


def listed(postern, **options):
    return {entry["name"]: entry
            for entry in map(json.loads, postern.cli("secret", "list", "--json", **options).ok().splitlines())}


def test_add_list_and_remove(postern, keys):
    assert postern.cli("secret", "list").ok() == ""
    keys.store("github", value=keys.new("ghp_"))
    keys.store("my-api", "--host", "api.test:8443/v1/**", "--from-command", "true")
    assert listed(postern) == {
        "github": {"name": "github", "profile": "github", "fields": {"token": "value"}},
        "my-api": {"name": "my-api", "variable": "MY_API", "hosts": ["api.test:8443/v1/**"],
                   "fields": {"value": "command"}}}
    postern.cli("secret", "remove", "github").ok()
    assert postern.cli("secret", "list").ok() == (
        "my-api  variable MY_API  value from command  hosts api.test:8443/v1/**\n")
    assert "nothing is stored under `github`" in postern.cli("secret", "remove", "github").stderr


def test_store_is_private(postern, keys):
    keys.store("T", value=keys.new())
    assert {path.stat().st_mode & 0o077 for path in postern.state.rglob("*")} == {0}
    (postern.state / "secrets/key").chmod(0o640)
    assert "chmod 600" in postern.cli("secret", "list").stderr


@pytest.mark.parametrize("arguments", [["T", "{}"], ["T={}"], ["T", "--value={}"]])
def test_value_in_an_argument_is_refused_and_not_repeated(postern, keys, arguments):
    secret = keys.new()
    assert postern.cli("secret", "add", *(word.format(secret) for word in arguments), input="x").status == 2
    assert not listed(postern)


@pytest.mark.parametrize("options, value, cause", [
    ([], "\n", "standard input is empty"), ([], "x" * 20000, "larger than the limit"), ([], b"\xff\xfe", "not UTF-8"),
    (["--profile", "none"], "x", "there is no profile `none`"), (["--host", "a b"], "x", "is not HOST"),
    (["--profile", "aws", "--field", "none"], "x", "no field `none`"), (["--ttl", "soon"], "x", "a duration"),
    (["--profile", "google"], '{"other": "x"}', "no JSON object with a field"),
], ids=lambda value: str(value)[:20])
def test_bad_addition_says_why(postern, options, value, cause):
    result = postern.cli("secret", "add", "T", *options, input=value)
    assert result.status and cause in result.stderr


TYPIST = """
import contextlib, os, pty, sys, termios, time
pid, terminal = pty.fork()
if not pid:
    os.execv(sys.argv[1], sys.argv[1:])
for answer in sys.stdin:
    shown = b""
    while not shown.endswith(b": "):
        shown += os.read(terminal, 1)
    while termios.tcgetattr(terminal)[3] & termios.ECHO:
        time.sleep(0.001)
    os.write(terminal, answer.encode())
    print(shown.decode(), os.read(terminal, 1).decode())
with contextlib.suppress(OSError):
    while rest := os.read(terminal, 4096):
        os.write(1, rest)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


def test_terminal_prompts_show_neither_the_value_nor_the_passphrase(postern, keys, api, attach):
    secret, passphrase = keys.new(), keys.new()
    shown = postern.outside(["/usr/bin/python3", "-c", TYPIST, postern.binary, "secret", "add", "T", "--passphrase",
                             "--host", "api.test"], input=f"{secret}\n{passphrase}\n{passphrase}\n").ok()
    assert "T (value): " in shown and "Passphrase" in shown
    assert key_sent(attach(env={"POSTERN_PASSPHRASE": passphrase}), api) == secret
    assert not (postern.state / "secrets/key").exists()
    assert "the passphrase is wrong" in postern.cli("secret", "list", env={"POSTERN_PASSPHRASE": "guess"}).stderr
    assert "needs a passphrase" in postern.cli("secret", "list").stderr


def test_a_value_that_the_terminal_cuts_short_is_not_stored(postern):
    shown = postern.outside(["/usr/bin/python3", "-c", TYPIST, postern.binary, "secret", "add", "T"],
                            input="x" * 5000 + "\n").stdout
    assert "a terminal takes at most 4094 bytes" in shown and not listed(postern)


def test_key_can_be_a_systemd_credential(postern, keys):
    postern.write(keys.directory / "postern-store-key", os.urandom(32), 0o400)
    env = {"CREDENTIALS_DIRECTORY": str(keys.directory)}
    keys.store("T", value=keys.new(), env=env)
    assert list(listed(postern, env=env)) == ["T"]
    assert "systemd credential postern-store-key" in postern.cli("secret", "list").stderr


@pytest.mark.parametrize("offset, cause", [(0, "not a credential store"), (12, "damaged"),
                                           (30, "damaged"), (50, "damaged"), (-1, "damaged")])
def test_changed_store_is_refused_and_not_overwritten(postern, keys, offset, cause):
    keys.store("T", value=keys.new())
    path = postern.state / "secrets/store"
    data = bytearray(path.read_bytes())
    data[offset] ^= 2
    path.write_bytes(data)
    assert cause in postern.cli("secret", "add", "U", input="x").stderr
    assert path.read_bytes() == data


def test_concurrent_writers_lose_nothing(postern):
    writers = [postern.spawn(f"echo x | {postern.binary} secret add T{number}") for number in range(16)]
    assert [writer.finish().stderr for writer in writers] == [""] * 16
    assert len(listed(postern)) == 16


@needs("strace")
@pytest.mark.parametrize("is_first", [True, False])
def test_add_killed_at_each_change_to_a_file_leaves_the_old_store_or_the_new(postern, keys, is_first):
    """strace sends SIGKILL as the nth such system call begins, for every n until there are no more."""
    old = set() if is_first else {"OLD"}
    outcomes = set()
    for call in ("mkdir", "openat", "flock", "write", "fsync", "renameat", "exit_group"):
        for number in range(1, 200):
            postern.outside(["rm", "-rf", postern.state]).ok()
            for name in old:
                keys.store(name, value="x")
            status = postern.outside(["strace", "-qqo/dev/null", f"--inject=?{call}:signal=KILL:when={number}",
                                      postern.binary, "secret", "add", "NEW"], input="y",
                                     env={"ASAN_OPTIONS": "detect_leaks=0"}).status
            if status != -signal.SIGKILL:
                break
            names = set(listed(postern))
            assert names in (old, old | {"NEW"})
            outcomes.add("NEW" in names)
            keys.store("LATER", value="z")
    assert outcomes == {False, True}


def test_secret_option_falls_back_on_the_store(postern, keys, api):
    secret = keys.new()
    keys.store("T", value=f"{secret}\r\n")
    postern.run(GET, allow="api.test", options=["--secret", "T@api.test"]).ok()
    assert api.requests[0].headers["X-Api-Key"] == secret


def test_stored_value_rotates_and_is_revoked_under_a_running_sandbox(postern, keys, api, attach):
    old, new = keys.new("ghp_"), keys.new("ghp_", 50)
    keys.store("T", "--host", "api.test", value=old)
    sandbox = attach()
    assert key_sent(sandbox, api) == old
    keys.store("T", value=new)
    wait_until(lambda: key_sent(sandbox, api) == new)
    api.reply = f"{old} {new}"
    assert sandbox.sh(GET).startswith("ghp_PSTRN0")
    postern.cli("secret", "remove", "T").ok()
    wait_until(lambda: "the credential T is unavailable: it was removed" in sandbox.sh(GET))


def test_entry_that_is_bound_anew_is_not_sent_to_its_old_host(keys, api, attach):
    old = keys.new()
    keys.store("T", "--host", "api.test", value=old)
    sandbox = attach()
    assert key_sent(sandbox, api) == old
    keys.store("T", "--host", "other.test", value=keys.new())
    wait_until(lambda: "binding has changed" in sandbox.sh(GET))
    assert {request.headers["X-Api-Key"] for request in api.requests} == {old}


def test_variable_source_is_read_at_each_run(keys, api, attach):
    keys.store("T", "--host", "api.test", "--from-env", "SOURCE")
    for secret in (keys.new(), keys.new()):
        assert key_sent(attach(env={"SOURCE": secret}), api) == secret
    result = attach().finish()
    assert result.status == 125 and "T is unavailable: the variable SOURCE is not set" in result.stderr


def test_file_rotated_in_place_keeps_its_placeholder(postern, keys, api, attach):
    path = postern.write(keys.directory / "token", keys.new())
    keys.store("T", "--host", "api.test", "--from-file", path, "--ttl", "0")
    sandbox = attach()
    for secret in (keys.new(), keys.new(size=80)):
        path.write_text(f"{secret}\n")
        assert key_sent(sandbox, api) == secret
    path.unlink()
    assert f"the credential T is unavailable: cannot open {path}" in sandbox.sh(GET)
    assert len(api.requests) == 2


def test_kubernetes_volume_rotates_and_is_hidden_even_in_a_shared_directory(postern, keys, api):
    volume = postern.mkdir(keys.directory / "volume")

    def publish(version):
        secret = keys.new()
        postern.write(volume / version / "token", secret)
        (volume / "..next").symlink_to(version)
        (volume / "..next").rename(volume / "..data")
        return secret

    first = publish("..1")
    (volume / "token").symlink_to("..data/token")
    keys.store("T", "--host", "api.test", "--from-file", volume / "token")
    sandbox = postern.shell(allow="api.test", options=["--provider", "T", "--read", keys.directory])
    assert key_sent(sandbox, api) == first
    second = publish("..2")
    wait_until(lambda: key_sent(sandbox, api) == second)
    assert not keys.found_in(sandbox.sh(f"cat {volume}/token {volume}/..2/token"))


def test_file_that_the_sandbox_would_see_stops_the_run(postern, keys):
    postern.write(keys.directory / "token", keys.new())
    keys.store("T", "--host", "api.test", "--from-file", "token", cwd=keys.directory)
    result = postern.run("cat token", options=["--provider", "T"], cwd=keys.directory)
    assert result.status == 125 and "which the sandbox would see" in result.stderr


def test_command_is_run_once_for_its_lifetime_and_shapes_the_placeholder(postern, keys, api, attach):
    secret = keys.new("gho_")
    path, runs = postern.write(keys.directory / "token", secret), keys.directory / "runs"
    keys.store("T", "--host", "api.test", "--from-command", f"pwd >>{runs}; cat {path}; cat {path} >&2")
    sandbox = attach()
    assert sandbox.sh("echo $T").startswith("gho_PSTRN0")
    assert [key_sent(sandbox, api) for _ in range(3)] == [secret] * 3
    assert runs.read_text() == "/\n"


@pytest.mark.parametrize("path", ["{work}/bin:{tools}:{usual}", "{tools}:{work}/a/bin:{work}/bin:{usual}",
                                  "{usual}:{tools}:{work}/bin"])
def test_command_is_not_taken_from_where_the_sandbox_writes(postern, keys, api, attach, path):
    secret, ran = keys.new(), postern.home / "ran"
    token = postern.write(keys.directory / "token", secret)
    tool = postern.write(keys.directory / "tools/fetch", f"#!/bin/sh\nextra\ncat {token}\n", 0o755)
    keys.store("T", "--host", "api.test", "--from-command", "fetch", "--ttl", "0")
    sandbox = attach(env={"PATH": path.format(work=postern.work, tools=tool.parent, usual=postern.env["PATH"])})
    assert sandbox.sh(f"mkdir bin && echo ': >{ran}' >bin/extra && chmod +x bin/extra") == ""
    assert key_sent(sandbox, api) == secret and not ran.exists()


@pytest.mark.parametrize("command, cause", [("exit 3", "failed with status 3"), ("true", "output is empty"),
                                            ("yes", "wrote more than")])
def test_failing_command_stops_the_run_and_is_named(keys, attach, command, cause):
    keys.store("T", "--host", "api.test", "--from-command", command)
    result = attach().finish()
    assert result.status == 125 and "T is unavailable" in result.stderr and cause in result.stderr


class Vault:
    def __init__(self, keys):
        self.token, self.secret, self.status = keys.new("hvs."), keys.new(), 200
        self.logins = []
        self.is_open = threading.Event()
        self.is_open.set()

    def __call__(self, request):
        self.is_open.wait(TIMEOUT)
        if request.method == "POST":
            self.logins.append((request.path, request.json()))
            return {"auth": {"client_token": self.token, "lease_duration": 60}}
        if (request.path, request.headers["X-Vault-Token"]) != ("/v1/kv/data/team/api", self.token):
            return Response({"errors": []}, 403)
        return Response({"data": {"data": {"key": self.secret}, "metadata": {"version": 1}}}, self.status)


@pytest.fixture
def vault(net, keys, ca, postern):
    """Its store_entry() makes T come from it."""
    server = net.https("vault.test", Vault(keys))
    postern.env.update(VAULT_ADDR="https://vault.test", VAULT_CACERT=str(ca.path), VAULT_NAMESPACE="team")
    server.store_entry = lambda *options: keys.store("T", "--host", "api.test", "--from-vault", "kv/team/api#key",
                                                     "--ttl", "0", *options)
    return server


def test_vault_secret_rotates_and_its_failure_is_named(vault, keys, api, attach):
    vault.store_entry()
    sandbox = attach(env={"VAULT_TOKEN": vault.reply.token})
    assert key_sent(sandbox, api) == vault.reply.secret
    vault.reply.secret = keys.new()
    assert key_sent(sandbox, api) == vault.reply.secret
    assert vault.requests[0].headers["X-Vault-Namespace"] == "team"
    vault.reply.status = 503
    assert "the credential T is unavailable: Vault answered 503 (sealed or down)" in sandbox.sh(GET)


def test_vault_login_by_approle_and_by_service_account(vault, postern, keys, api, attach):
    vault.store_entry()
    assert key_sent(attach(env={"VAULT_ROLE_ID": "role", "VAULT_SECRET_ID": "id"}), api) == vault.reply.secret
    assert vault.reply.logins[-1] == ("/v1/auth/approle/login", {"role_id": "role", "secret_id": "id"})
    vault.store_entry("--vault-role", "agent")
    jwt = postern.write(keys.directory / "jwt", "pod\n")
    assert key_sent(attach(env={"VAULT_JWT_FILE": str(jwt)}), api) == vault.reply.secret
    assert vault.reply.logins[-1] == ("/v1/auth/kubernetes/login", {"role": "agent", "jwt": "pod"})


@pytest.mark.parametrize("env, cause", [({"VAULT_CACERT": ""}, "certificate"),
                                        ({"VAULT_ADDR": "http://vault.test"}, "neither https nor on loopback")])
def test_vault_token_goes_only_to_a_verified_server(vault, postern, attach, env, cause):
    postern.env.update(env)
    vault.store_entry()
    assert cause in attach(env={"VAULT_TOKEN": vault.reply.token}).finish().stderr
    assert not vault.heads


def test_slow_source_delays_no_other_request_and_its_waiter_can_leave(vault, net, api, attach):
    net.https("other.test", "other")
    vault.store_entry()
    sandbox = attach(env={"VAULT_TOKEN": vault.reply.token})
    key_sent(sandbox, api)
    vault.reply.is_open.clear()
    asked = len(vault.requests)
    sandbox.sh(f"{GET} >/dev/null & waiter=$!")
    wait_until(lambda: len(vault.requests) > asked)
    assert sandbox.sh("curl -sS https://other.test/ https://api.test/") == "otherok"
    sandbox.sh("kill $waiter; wait")
    vault.reply.is_open.set()
    assert key_sent(sandbox, api) == vault.reply.secret


def test_lost_broker_fails_requests_that_need_it(postern, keys, api, attach):
    path, pid = postern.write(keys.directory / "token", keys.new()), keys.directory / "pid"
    keys.store("T", "--host", "api.test", "--from-command", f"echo $PPID >{pid}; cat {path}", "--ttl", "0")
    sandbox = attach()
    key_sent(sandbox, api)
    broker = int(pid.read_text())
    assert broker in sandbox.descendants()
    os.kill(broker, signal.SIGKILL)
    assert "the credential T is unavailable: the process that fetches it has ended" in sandbox.sh(GET)
    assert len(api.requests) == 1 and sandbox.finish().status == 0
