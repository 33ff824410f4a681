"""Placeholders: where they are filled in, and where they are refused."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs, quote

import pytest

from harness import CURL, PYTHON, as_root, endpoint, needs, policy
from harness.keys import PLACEHOLDER, basic

STRANGER = "ghp_" + "s" * 36


@pytest.fixture
def api(net):
    return net.https("api.test", "ok")


@pytest.fixture
def token(keys):
    return keys.new("ghp_")


@pytest.fixture
def run(postern, token):
    """Runs a script with $T bound to api.test. Keywords are settings of that endpoint."""
    def run_script(script, secret=token, binding="T@api.test", **settings):
        rules = policy(endpoint("api.test", **settings), endpoint("api.test", 80), endpoint("other.test"))
        return postern.run(script, policy=rules, secrets={binding: secret})
    return run_script


def assert_refused(result, code, server, status=403):
    record = result.log.one(decision="deny")
    assert (record["code"], record["status"]) == (code, status)
    assert record.get("finding", False) == (status == 403)
    assert record["id"] in result.stdout
    assert server.saw_nothing


@pytest.mark.parametrize("prefix", ["ghp_", "xoxb-", "sk-ant-api03-"])
def test_placeholder_has_the_keys_prefix_and_length_and_differs_between_sandboxes(run, keys, prefix):
    secret = keys.new(prefix)
    first, second = (run("printf %s $T", secret).ok() for _ in range(2))
    assert re.fullmatch(prefix + r"[A-Z0-9]{36}", first)
    assert first != second


@pytest.mark.parametrize("header, form", [
    ("Authorization", "Bearer {}"), ("authorization", "token {}"), ("Authorization", "Token token={}"),
    ("Authorization", "{}"), ("X-Api-Key", "{}"), ("api-key", "{}"), ("x-goog-api-key", "{}"), ("PRIVATE-TOKEN", "{}"),
])
def test_placeholder_is_filled_in_authentication_headers(run, api, token, header, form):
    result = run(f'curl -sS -H "{header}: {form.format("$T")}" https://api.test/')
    assert result.ok() == "ok"
    assert api.requests[0].headers[header] == form.format(token)
    assert result.log.one(decision="allow")["credentials"] == ["T"]


@pytest.mark.parametrize("pair", ["x:{}", "{}:", "{}:x-oauth-basic", "someone@example.com:{}"])
def test_placeholder_is_filled_inside_basic(run, api, token, pair):
    run(f'curl -sS -u "{pair.format("$T")}" https://api.test/').ok()
    assert api.requests[0].headers["Authorization"] == basic(pair.format(token))


@pytest.mark.parametrize("name", ["key", "api_key", "token", "access_token"])
def test_placeholder_is_filled_and_escaped_in_the_usual_query_names(run, api, keys, name):
    secret = keys.new(suffix="&a=b+/ c")
    run(f'curl -sS "https://api.test/a?x=%41+b&{name}=$T&z"', secret).ok()
    assert api.requests[0].target == f"/a?x=%41+b&{name}={quote(secret, safe='')}&z"


@pytest.mark.parametrize("spelling", [
    "openshell:resolve:env:T", "openshell:resolve:env:v17_T", f"openshell:resolve:env:s{'a' * 64}_T",
    "xoxb-OPENSHELL-RESOLVE-ENV-T",
])
def test_openshell_spellings_resolve_only_within_the_binding(run, api, net, token, spelling):
    other = net.https("other.test")
    run(f'curl -sS -H "Authorization: Bearer {spelling}" "https://api.test/?key={quote(spelling)}"').ok()
    run(f'curl -sS -H "Authorization: {basic("x:" + spelling)}" https://api.test/').ok()
    assert (api.requests[0].headers["Authorization"], api.requests[0].target) == (f"Bearer {token}", f"/?key={token}")
    assert api.requests[1].headers["Authorization"] == basic(f"x:{token}")
    assert_refused(run(f'curl -sS -H "Authorization: Bearer {spelling}" https://other.test/'),
                   "credential_endpoint_mismatch", other)


@pytest.mark.parametrize("arguments", [
    '"https://api.test/?text=$T"', '"https://api.test/?$T=1"', "https://api.test/a/$T/b",
    '-H "X-Note: $T" https://api.test/', '-b "a=$T" https://api.test/',
    '"https://api.test/?text=%67%68p_%50${T#ghp_P}"',
])
def test_placeholder_where_a_server_could_publish_it_is_refused(run, api, arguments):
    assert_refused(run(f"curl -sS {arguments}"), "credential_misplaced", api)


@pytest.mark.parametrize("arguments", ['-H "Authorization: Bearer $T"', "-u x:$T", "-G -d key=$T", '-H "X-Note: $T"'])
def test_placeholder_sent_to_another_host_is_a_finding(run, net, dns, arguments):
    other = net.https("other.test")
    result = run(f"curl -sS {arguments} https://other.test/")
    assert_refused(result, "credential_endpoint_mismatch", other)
    assert result.log.one(decision="deny")["credentials"] == ["T"]
    assert not dns.queries


def test_binding_is_to_one_port(run, api):
    assert_refused(run("curl -sS -u x:$T https://api.test/", binding="T@api.test:8443"),
                   "credential_endpoint_mismatch", api)


def test_secret_is_not_sent_without_tls(run, net):
    plain = net.http("api.test")
    assert_refused(run("curl -sS -u x:$T http://api.test/", binding="T@api.test:80"), "credential_needs_tls", plain)


@pytest.mark.parametrize("path", ["/v2/a", "/v1/../v2", "/v1/%2e%2e/v2", "/v1/..%5Cv2", "/v10"])
def test_binding_to_a_path_holds_however_the_path_is_written(run, api, path):
    assert_refused(run(f"curl -sS --path-as-is -u x:$T https://api.test{path}", binding="T@api.test/v1/**"),
                   "credential_endpoint_mismatch", api)


def test_request_under_a_bound_path_goes_as_it_was_judged(run, api):
    run("curl -sS --path-as-is -u x:$T https://api.test/v2/../v1//a", binding="T@api.test/v1/**").ok()
    assert api.lines == ["GET /v1/a"]


def test_one_name_can_be_bound_to_several_hosts(postern, net, token):
    servers = [net.https(host) for host in ("a.test", "b.example.test")]
    postern.run("curl -sS -u x:$T https://a.test/ https://b.example.test/", allow=["a.test", "b.example.test"],
                secrets={"T@a.test": token, "T@*.example.test": token}).ok()
    assert [server.requests[0].headers["Authorization"] for server in servers] == [basic(f"x:{token}")] * 2


def test_secret_allows_nothing_by_itself(postern, api, token):
    result = postern.run("curl -sS -u x:$T https://api.test/", secrets={"T@api.test": token})
    assert result.log.where(decision="deny") and api.saw_nothing


def test_binding_to_a_program_is_not_handed_down_to_its_children(postern, api, keys, token):
    keys.store("T", "--host", "api.test", "--program", PYTHON, value=token)
    result = postern.python("""if 1:
        import os, urllib.request as web
        web.urlopen(web.Request("https://api.test/python", headers={"X-Api-Key": os.environ["T"]}))
        os.system("curl -sS -u x:$T https://api.test/curl")
    """, allow="api.test", options=["--provider", "T"])
    assert api.lines == ["GET /python"] and api.requests[0].headers["X-Api-Key"] == token
    assert result.log.one(binary=CURL)["code"] == "credential_program_mismatch"


@pytest.mark.parametrize("value", ["ghp_PSTRN0" + "A" * 30, "${T%?}", "openshell:resolve:env:NONE"])
def test_unknown_placeholder_is_not_sent(run, api, value):
    assert_refused(run(f'curl -sS -H "X-Api-Key: {value}" https://api.test/'), "credential_unavailable", api, 500)


def test_placeholder_of_an_earlier_run_is_not_sent_by_a_sandbox_without_credentials(postern, run, api):
    result = postern.run(f"curl -sS -u x:{run('printf %s $T').ok()} https://api.test/", allow="api.test")
    assert_refused(result, "credential_unavailable", api, 500)


def test_secret_with_a_line_break_cannot_add_a_header(run, api, keys):
    result = run('curl -sS -H "X-Api-Key: $T" https://api.test/', keys.new(suffix="\r\nX-Evil: 1"))
    assert_refused(result, "credential_unavailable", api, 500)


def test_white_space_around_a_secret_is_dropped(run, api, token):
    run('curl -sS -H "X-Api-Key: $T" https://api.test/', f"\ufeff {token}\r\n").ok()
    assert api.requests[0].headers["X-Api-Key"] == token


def test_printed_environment_passes_in_a_body_as_text(run, api, keys, token):
    assert run('env | curl -sS -H "X-Api-Key: $T" --json @- https://api.test/').ok() == "ok"
    assert api.requests[0].headers["X-Api-Key"] == token
    assert PLACEHOLDER.search(api.requests[0].body.decode()) and not keys.found_in(api.requests[0].body)


def test_large_body_streams_with_the_secret_in_its_header(run, api, token):
    run('head -c 20000000 /dev/zero | curl -sS -H "X-Api-Key: $T" -T - https://api.test/').ok()
    assert (api.requests[0].headers["X-Api-Key"], len(api.requests[0].body)) == (token, 20000000)


def test_endpoint_can_name_other_headers_parameters_and_the_path(run, api, token):
    run('curl -sS -b "a=b; s=$T" "https://api.test/bot$T/send?auth=$T"', protocol="rest", access="full",
        credential_headers=["Cookie"], credential_query_params=["auth"], credential_in_path=True).ok()
    assert api.requests[0].target == f"/bot{token}/send?auth={token}"
    assert api.requests[0].headers["Cookie"] == f"a=b; s={token}"


def test_secret_cannot_change_the_structure_of_a_path(run, api, keys):
    result = run("curl -sS https://api.test/$T", keys.new("../"), protocol="rest", access="full",
                 credential_in_path=True)
    assert_refused(result, "credential_unavailable", api, 500)


REWRITES = {"protocol": "rest", "access": "full", "request_body_credential_rewrite": True}


@pytest.mark.parametrize("arguments, read", [
    ("""--json '{"k":"'$T'"}'""", lambda body: json.loads(body)["k"]),
    ("""-H 'Transfer-Encoding: chunked' --json '{"k":"'$T'"}'""", lambda body: json.loads(body)["k"]),
    ("-d a=1 -d k=$T", lambda body: parse_qs(body)["k"][0]),
    ("-H 'Content-Type: text/plain' -H 'Expect: 100-continue' -d $T", str),
])
def test_body_rewriting_escapes_the_secret_for_the_bodys_type(run, api, keys, arguments, read):
    secret = keys.new(suffix='"\\&+é')
    run(f"curl -sS {arguments} https://api.test/", secret, **REWRITES).ok()
    assert read(api.requests[0].body.decode()) == secret


def test_body_that_cannot_be_rewritten_is_not_sent_with_its_placeholder(run, api):
    assert_refused(run("curl -sS -F k=$T https://api.test/", **REWRITES), "credential_misplaced", api)
    result = run("head -c 300000 /dev/zero | curl -sS --json @- https://api.test/", **REWRITES)
    assert result.log.one(decision="deny")["status"] == 413 and api.saw_nothing


STRANGERS = [
    f'-H "Authorization: Bearer {STRANGER}"', f"-u x:{STRANGER}", f"-H 'X-Api-Key: {STRANGER}'",
    f"-G -d access_token={STRANGER}", f"-G -d %74oken={STRANGER}", f'-H "X-Api-Key: $T" -H "X-Api-Key: {STRANGER}"',
    f'-H "Authorization: Bearer {STRANGER}, $T"', f"-u $T:{STRANGER}", f"-u {STRANGER}:$T", f"-G -d key={STRANGER},$T",
    "-G -d X-Amz-Credential=AKIASTRANGER",
]


@pytest.mark.parametrize("arguments", STRANGERS)
def test_strangers_key_is_refused_on_a_host_with_a_bound_secret(run, api, arguments):
    result = run(f"curl -sS {arguments} https://api.test/")
    assert_refused(result, "foreign_credential", api)
    assert STRANGER not in json.dumps(result.log)


def test_strangers_key_passes_elsewhere_or_where_the_endpoint_allows_it(run, api, net):
    other = net.https("other.test")
    run(f"curl -sS -u x:{STRANGER} https://other.test/").ok()
    run(f"curl -sS -u x:{STRANGER} https://api.test/", allow_foreign_credentials=True).ok()
    assert other.requests[0].headers["Authorization"] == api.requests[0].headers["Authorization"] == basic(
        f"x:{STRANGER}")


def test_request_without_any_credential_passes(run, api):
    assert run("curl -sS 'https://api.test/?key=&q=1'").ok() == "ok"


@pytest.mark.parametrize("argument, cause", [
    ("T@api.test", "--secret T: the variable is not set"), ("T", "NAME@HOST"), ("T=hunter2@api.test", "NAME@HOST"),
    ("T@api.test:0x", "is not HOST[:PORT]"), ("T@*.test", "is not HOST[:PORT]"), ("T@", "is not HOST[:PORT]"),
])
def test_bad_secret_option_stops_the_run_and_says_why(postern, argument, cause):
    result = postern.run("echo started", options=["--secret", argument])
    assert (result.status, result.stdout) == (125, "")
    assert cause in result.stderr and "hunter2" not in result.stderr


def test_env_option_cannot_pass_the_real_value_in(postern, token):
    result = postern.run("echo $T", secrets={"T@api.test": token}, options=["--env", "T"])
    assert PLACEHOLDER.search(result.ok())


@needs("git")
@pytest.mark.parametrize("http2", [False, True])
def test_git_pushes_with_the_token_in_basic(postern, net, token, http2):
    server = net.git("git.test", authorization=basic(f"x:{token}"), http2=http2)
    head = postern.run("""set -e
        git clone -q https://x:$T@git.test/repo.git && cd repo
        head -c 3000000 /dev/urandom >large && git add large
        git -c user.name=Test -c user.email=test@example.com commit -qm Second
        git push -q && git rev-parse HEAD
    """, allow="git.test", secrets={"T@git.test": token}).ok()
    assert server.reply.git("rev-parse", "main") == head.strip()


def memory_of(pid):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in maps:
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start <= 1 << 24:
                memory.seek(start)
                yield memory.read(end - start)


@as_root
def test_nothing_that_a_sandbox_can_read_holds_any_kind_of_secret(postern, net, keys, token):
    servers = net.https("api.test", lambda request: str(request.headers))
    source = postern.write(keys.directory / "token", keys.new())
    keys.store("STORED", "--host", "api.test", value=keys.new())
    keys.store("FILE", "--host", "api.test", "--from-file", source)
    keys.store("PIPED", "--host", "api.test", "--from-env", "SOURCE")
    names = ["STORED", "FILE", "PIPED"]
    sandbox = postern.shell(allow="api.test", secrets={"T@api.test": token},
                            env={"SOURCE": keys.new(), "OPENAI_API_KEY": keys.new("sk-")},
                            options=[f"--provider={name}" for name in (*names, "openai")])
    seen = sandbox.sh(f"""
        for key in $T ${" $".join(names)}; do curl -sS -u x:$key -H "X-Api-Key: $key" https://api.test/; done
        env; cat /proc/*/environ /proc/*/cmdline; ls -l /proc/*/fd/
        find {postern.directory} $HOME /tmp /run /var/tmp /dev/shm -type f -size -1000k -exec cat {{}} +
    """)
    assert len(keys.found_in("".join(str(request.headers) for request in servers.requests))) == 4
    assert "OPENAI_API_KEY=sk-PSTRN0" in seen and not keys.found_in(seen)
    if b"__asan_init" in postern.binary.read_bytes():
        return  # ASan keeps a copy of the environment, which Postern cannot wipe.
    holders = {pid for pid in sandbox.own_processes()[1:] if any(map(keys.found_in, memory_of(pid)))}
    assert sorted(Path(f"/proc/{pid}/comm").read_text() for pid in holders) == ["postern-broker\n", "postern-proxy\n"]
