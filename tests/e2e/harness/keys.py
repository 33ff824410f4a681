"""Made-up secrets, a search for them, and stand-ins for the services that issue them."""

import base64
import hashlib
import hmac
import itertools
import json
import re
import secrets
import threading
from urllib.parse import parse_qsl, quote, unquote

from .origin import Response

PLACEHOLDER = re.compile(r"PSTRN0[A-Z2-7]{26}")


def spellings(secret):
    """As it is, percent-encoded, in JSON, and at each offset in base64."""
    yield from (secret, quote(secret, safe=""), json.dumps(secret)[1:-1])
    for shift in range(3):
        yield base64.b64encode(b"x" * shift + secret.encode()).decode()[4:-4]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


class Keys:
    """Makes secrets, and knows them afterwards. Files that hold one on purpose go in `directory`."""

    def __init__(self, postern):
        self._postern = postern
        self._made = []
        self.directory = postern.mkdir(postern.directory / "sources")

    def new(self, prefix="", size=36, suffix=""):
        return self.note(prefix + secrets.token_hex(size)[:size] + suffix)

    def note(self, secret):
        self._made.append(secret)
        return secret

    def store(self, name, *options, value="", **more):
        """Runs `postern secret add`. A dict is given as JSON."""
        text = json.dumps(value) if isinstance(value, dict) else value
        self._postern.cli("secret", "add", name, *options, input=text, **more).ok()

    def found_in(self, data):
        data = data.encode() if isinstance(data, str) else data
        return [secret for secret in self._made if any(form.encode() in data for form in spellings(secret))]

    def assert_none_leaked(self):
        """In what any command printed, or in any file: logs, the store, the home and the working directory."""
        for output in self._postern.outputs():
            assert not self.found_in(output)
        for path in self._postern.directory.rglob("*"):
            if path.is_file() and self.directory not in path.parents:
                assert not self.found_in(path.read_bytes()), path


class TokenEndpoint:
    """An Origin's reply function. Each refresh token works once."""

    def __init__(self, keys, expires_in=3600):
        self._keys = keys
        self._lock = threading.Lock()
        self.expires_in = expires_in
        self.refresh_token = keys.new("refresh-")
        self.access_tokens = []
        self.forms = []

    def __call__(self, request):
        is_json = request.headers["Content-Type"] == "application/json"
        form = request.json() if is_json else dict(parse_qsl(request.body.decode()))
        with self._lock:
            self.forms.append(form)
            if form["grant_type"] == "refresh_token" and form["refresh_token"] != self.refresh_token:
                return Response({"error": "invalid_grant", "error_description": form["refresh_token"]}, 400)
            self.refresh_token = self._keys.new("refresh-")
            self.access_tokens.append(self._keys.new("access-"))
            return {"access_token": self.access_tokens[-1], "refresh_token": self.refresh_token,
                    "token_type": "Bearer", "expires_in": self.expires_in}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class AwsVerifier:
    """Checks Signature Version 4 as AWS does, sharing no code with Postern or with the clients."""

    AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)")

    def __init__(self, keys, with_token=True):
        self.key_id, self.secret = keys.note("AKIA" + secrets.token_hex(8).upper()), keys.new("a/b+")
        self.token = keys.new(size=200, suffix="/+==") if with_token else None
        self.scopes = []

    @property
    def env(self):
        return {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret,
                **({"AWS_SESSION_TOKEN": self.token} if self.token else {})}

    def fault(self, request):
        """What is wrong with the request, or None."""
        headers = request.headers
        key_id, scope, names, signature = self.AUTHORIZATION.fullmatch(headers["Authorization"]).groups()
        self.scopes.append(scope.split("/")[1:3])
        payload = headers["X-Amz-Content-Sha256"] or sha256(request.body)
        must_be_signed = {"host", *(name.lower() for name in headers if name.lower().startswith("x-amz-"))}
        if (key_id, headers["X-Amz-Security-Token"]) != (self.key_id, self.token):
            return "InvalidAccessKeyId"
        if len(payload) == 64 and payload != sha256(request.body):
            return "XAmzContentSHA256Mismatch"
        canonical = self._canonical(request, scope, names, payload)
        if not must_be_signed <= set(names.split(";")) or signature != self._sign(request, scope, "", canonical):
            return "SignatureDoesNotMatch"
        if payload == "STREAMING-AWS4-HMAC-SHA256-PAYLOAD":
            return self._chunk_fault(request, scope, signature)
        return None

    def guarding(self, reply):
        """A reply function that refuses what is not rightly signed."""
        def guarded(request):
            if fault := self.fault(request):
                return Response(f"<Error><Code>{fault}</Code></Error>", 403)
            return reply(request) if callable(reply) else reply
        return guarded

    @staticmethod
    def _canonical(request, scope, names, payload):
        path = quote(unquote(request.path) if "/s3/" in scope else request.path)
        pairs = parse_qsl(request.target.partition("?")[2], keep_blank_values=True)
        query = "&".join(map("=".join, sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)))
        fields = "".join(f"{name}:{','.join(' '.join(value.split()) for value in request.headers.get_all(name))}\n"
                         for name in names.split(";"))
        return "\n".join([request.method, path, query, fields, names, payload]).encode()

    def _sign(self, request, scope, previous, content):
        lines = ["AWS4-HMAC-SHA256" + "-PAYLOAD" * bool(previous), request.headers["X-Amz-Date"], scope,
                 *([previous, sha256(b"")] if previous else []), sha256(content)]
        *_, digest = itertools.accumulate([*scope.split("/"), "\n".join(lines)], initial=b"AWS4" + self.secret.encode(),
                                          func=lambda key, text: hmac.digest(key, text.encode(), "sha256"))
        return digest.hex()

    def _chunk_fault(self, request, scope, previous):
        rest = request.body
        while rest:
            line, _, rest = rest.partition(b"\r\n")
            size, _, signature = line.decode().partition(";chunk-signature=")
            if signature != self._sign(request, scope, previous, rest[:int(size, 16)]):
                return "ChunkSignatureDoesNotMatch"
            previous, rest = signature, rest[int(size, 16) + 2:]
        return None
