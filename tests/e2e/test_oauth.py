"""Tokens that are got outside the sandbox, and tokens that are kept from it."""

import base64
import gzip
import json
import time
from urllib.parse import parse_qs, urlencode

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness import Response, endpoint, wait_until
from harness.keys import PLACEHOLDER, TokenEndpoint

TOKEN_URL = "https://login.test/token"
GET = 'curl -sS -H "Authorization: Bearer $T" https://api.test/'
LOGIN = f"curl -sS -d grant_type=authorization_code -d code=1 {TOKEN_URL}"


@pytest.fixture(autouse=True)
def broker_trusts_the_test_ca(postern, ca):
    postern.env["SSL_CERT_FILE"] = str(ca.path)


@pytest.fixture
def api(net):
    return net.https("api.test", "ok")


@pytest.fixture
def issuer(net, keys):
    return net.https("login.test", TokenEndpoint(keys)).reply


def write_profile(postern, *credentials, **more):
    return postern.write("p.yaml", {"id": "mine", "credentials": list(credentials), "binaries": ["/**"],
                                    "endpoints": [endpoint("api.test")], **more})


@pytest.fixture
def store_grant(postern, keys):
    def store(strategy, **material):
        refresh = {"strategy": strategy, "token_url": TOKEN_URL, "scopes": ["read", "write"],
                   "material": [{"name": name, "required": True} for name in material]}
        path = write_profile(postern, {"name": "token", "env_vars": ["T"], "refresh": refresh})
        keys.store("it", "--profile", path, value=material)
    return store


@pytest.fixture
def attach(postern):
    return lambda: postern.shell(allow=["login.test", "other.test"], options=["--provider", "it"])


def tokens_seen(api):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in api.requests]


def test_hundred_concurrent_requests_in_two_sandboxes_share_one_refresh(store_grant, issuer, api, attach):
    first = issuer.refresh_token
    store_grant("oauth2_refresh_token", client_id="me", refresh_token=first)
    sandboxes = [attach(), attach()]
    for sandbox in sandboxes:
        sandbox.send(f"{GET}[1-100] --no-progress-meter --http1.1 --parallel --parallel-immediate --parallel-max 100\n")
    assert [sandbox.finish().ok() for sandbox in sandboxes] == ["ok" * 100] * 2
    assert issuer.forms == [{"grant_type": "refresh_token", "refresh_token": first, "client_id": "me",
                             "scope": "read write"}]
    assert tokens_seen(api) == issuer.access_tokens * 200


def test_single_use_refresh_token_is_saved_for_the_next_refresh_and_the_next_run(store_grant, issuer, api, attach):
    issuer.expires_in = 1
    store_grant("oauth2_refresh_token", client_id="me", refresh_token=issuer.refresh_token)
    for count in (2, 4):
        sandbox = attach()
        wait_until(lambda: sandbox.sh(GET) != "ok" or len(set(tokens_seen(api))) >= count)
        assert not sandbox.finish().log.where(decision="deny")
    assert len(issuer.forms) == len(issuer.access_tokens)


def test_token_is_not_used_until_its_refresh_token_is_saved(postern, store_grant, issuer, api, attach):
    store_grant("oauth2_refresh_token", client_id="me", refresh_token=issuer.refresh_token)
    obstacle = postern.mkdir(postern.state / "secrets/new")
    sandbox = attach()
    assert "T is unavailable: cannot write" in sandbox.sh(GET) and api.saw_nothing
    obstacle.rmdir()
    wait_until(lambda: sandbox.sh(GET) == "ok")
    assert len(issuer.forms) == 1


def test_revoked_grant_is_named_and_not_retried_until_it_is_replaced(store_grant, keys, issuer, api, attach):
    store_grant("oauth2_refresh_token", client_id="me", refresh_token=keys.new())
    sandbox = attach()
    for _ in range(3):
        assert f"the credential T is unavailable: {TOKEN_URL} answered 400 invalid_grant" in sandbox.sh(GET)
    assert len(issuer.forms) == 1 and api.saw_nothing
    keys.store("it", "--field", "refresh_token", value=issuer.refresh_token)
    wait_until(lambda: sandbox.sh(GET) == "ok")


def test_token_that_cannot_be_renewed_serves_until_it_expires(net, store_grant, keys, api, attach):
    server = net.https("login.test", TokenEndpoint(keys, expires_in=3))
    store_grant("oauth2_client_credentials", client_id="me", client_secret=keys.new())
    sandbox = attach()
    assert sandbox.sh(GET) == "ok"
    server.reply = Response(status=503)
    wait_until(lambda: "answered 503" in sandbox.sh(GET))
    assert len(set(tokens_seen(api))) == 1 and len(server.requests) == 2


def test_client_credentials_grant(store_grant, keys, issuer, api, attach):
    secret = keys.new(suffix="&+=")
    store_grant("oauth2_client_credentials", client_id="me", client_secret=secret)
    assert attach().sh(GET) == "ok"
    assert issuer.forms == [{"grant_type": "client_credentials", "client_id": "me", "client_secret": secret,
                             "scope": "read write"}]
    assert tokens_seen(api) == issuer.access_tokens


def unbase64(text):
    return base64.urlsafe_b64decode(text + "==")


def test_google_service_accounts_key_file_is_traded_for_a_token(postern, net, keys):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                            serialization.NoEncryption()).decode()
    keys.note(pem.split("\n")[5])
    issuer = net.https("oauth2.googleapis.com", TokenEndpoint(keys)).reply
    vertex = net.https("aiplatform.googleapis.com")
    keys.store("google", value={"type": "service_account", "client_email": "a@example.com", "client_id": "1",
                                "private_key": pem})
    postern.run('curl -sS -H "Authorization: Bearer $GOOGLE_OAUTH_ACCESS_TOKEN" https://aiplatform.googleapis.com/',
                options=["--provider", "google"]).ok()
    assert tokens_seen(vertex) == issuer.access_tokens
    assert issuer.forms[0]["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    header, claims, signature = issuer.forms[0]["assertion"].split(".")
    key.public_key().verify(unbase64(signature), f"{header}.{claims}".encode(), padding.PKCS1v15(), hashes.SHA256())
    assert json.loads(unbase64(header)) == {"alg": "RS256", "typ": "JWT"}
    claims = json.loads(unbase64(claims))
    assert claims.pop("iat") <= time.time() < claims.pop("exp") <= time.time() + 3600
    assert claims == {"iss": "a@example.com", "aud": "https://oauth2.googleapis.com/token",
                      "scope": "https://www.googleapis.com/auth/cloud-platform"}


@pytest.fixture
def login_sandbox(postern):
    """It has no credential yet, and logs in by itself."""
    return postern.shell(allow=["login.test", "other.test"],
                         options=["--provider", write_profile(postern, token_urls=[TOKEN_URL])])


def test_tokens_from_a_login_inside_the_sandbox_stay_outside_and_work(login_sandbox, net, issuer, api):
    other = net.https("other.test")
    tokens = json.loads(login_sandbox.sh(LOGIN))
    assert PLACEHOLDER.search(tokens["access_token"]) and PLACEHOLDER.search(tokens["refresh_token"])
    assert (tokens["token_type"], tokens["expires_in"]) == ("Bearer", 3600)
    for encode, option in [(urlencode, "-d"), (json.dumps, "--json")] * 6:
        body = encode({"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]})
        tokens = json.loads(login_sandbox.sh(f"curl -sS {option} '{body}' {TOKEN_URL}"))
        assert login_sandbox.sh(f"T={tokens['access_token']}; {GET}") == "ok"
    assert tokens_seen(api) == issuer.access_tokens[1:]
    assert "is not bound to other.test" in login_sandbox.sh("curl -sS -u x:$T https://other.test/")
    assert other.saw_nothing


def test_strangers_refresh_token_cannot_be_traded_for_a_placeholder(login_sandbox, issuer):
    login_sandbox.sh(f"curl -sS -d grant_type=refresh_token -d refresh_token=theirs {TOKEN_URL}")
    assert login_sandbox.wait_for_record(decision="deny")["code"] == "foreign_credential" and not issuer.forms


@pytest.mark.parametrize("proof", ["-d code=1", "-H \"X-Api-Key: $KEY\" -d code=1", "-H \"X-Api-Key: $KEY\" -F code=1",
                                   "-H \"X-Api-Key: $KEY\" -G -d code=1"])
def test_login_beside_an_attached_credential_gives_no_way_into_a_strangers_account(postern, net, keys, api, proof):
    net.https("login.test", {"access_token": keys.new()})
    path = write_profile(postern, {"name": "key", "env_vars": ["KEY"]}, token_urls=[TOKEN_URL])
    result = postern.run(f"T=$(curl -sS {proof} {TOKEN_URL} | cut -d'\"' -f4); echo $T; {GET}", allow="login.test",
                         options=["--provider", path], env={"KEY": keys.new()})
    assert PLACEHOLDER.match(result.stdout)
    assert result.log.one(decision="deny")["code"] == "foreign_credential" and api.saw_nothing


@pytest.mark.parametrize("proof", ["-d client_secret=$KEY", "-u me:$KEY"])
def test_token_that_the_sandbox_gets_with_its_own_credential_works(postern, keys, issuer, api, proof):
    path = write_profile(postern, {"name": "client_secret", "env_vars": ["KEY"]}, token_urls=[TOKEN_URL])
    postern.run(f"T=$(curl -sS -d grant_type=client_credentials {proof} {TOKEN_URL} | cut -d'\"' -f4); {GET}",
                allow="login.test", options=["--provider", path], env={"KEY": keys.new()}).ok()
    assert tokens_seen(api) == issuer.access_tokens != []


@pytest.mark.parametrize("form, path", [("nested", "/token/"), ("gzip", "/Token"), ("form", "/a/../token?x"),
                                        ("nested", "/token.json")])
def test_token_is_kept_in_every_form_of_reply_and_of_path(login_sandbox, net, keys, api, form, path):
    token = keys.new()
    net.https("login.test", {
        "nested": {"user": {"access_token": token}},
        "gzip": Response(gzip.compress(json.dumps({"access_token": token}).encode()),
                         headers={"Content-Encoding": "gzip"}),
        "form": urlencode({"scope": "a b", "access_token": token}),
    }[form])
    reply = login_sandbox.sh(f"curl -sS --path-as-is --compressed -d x 'https://login.test{path}'")
    placeholder = parse_qs(reply)["access_token"][0] if form == "form" else reply.split('"')[-2]
    login_sandbox.sh(f"T={placeholder}; {GET}")
    assert tokens_seen(api) == [token]


@pytest.mark.parametrize("reply", ['{"access_token": "%s"', '{"token": "%s", "id": 99999999999999999999}',
                                   '{"accessToken": "%s", "name": "\\u0000"}', "<idToken>%s</idToken>"])
def test_token_reply_that_cannot_be_read_is_withheld(login_sandbox, net, keys, reply):
    net.https("login.test", reply % keys.new())
    assert not keys.found_in(login_sandbox.sh(LOGIN))
    assert "could not be read" in login_sandbox.finish().log.one(path="/token")["error"]


def test_identity_token_keeps_its_claims_and_loses_its_signature(login_sandbox, net, keys):
    readable = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9."
    net.https("login.test", {"id_token": readable + keys.new(size=86)})
    assert json.loads(login_sandbox.sh(LOGIN))["id_token"].startswith(readable + "PSTRN0")


def test_stored_refresh_token_that_the_sandbox_trades_in_is_replaced_in_the_store(postern, keys, issuer, attach):
    path = write_profile(postern, {"name": "refresh_token", "env_vars": ["R"]}, token_urls=[TOKEN_URL])
    keys.store("it", "--profile", path, value=issuer.refresh_token)
    for _ in range(2):
        sandbox = attach()
        for _ in range(2):
            reply = sandbox.sh(f"curl -sS -d grant_type=refresh_token -d refresh_token=$R {TOKEN_URL}")
            assert json.loads(reply)["refresh_token"] == sandbox.sh("printf %s $R")
        sandbox.finish().ok()
    assert len(issuer.access_tokens) == 4
