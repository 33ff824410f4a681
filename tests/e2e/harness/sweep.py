"""Makes one kind of call over and over, with another fault each time, and checks what came of them.

A seeded sample of the faults is tried. SWEEP=all tries every one, SWEEP=N tries N, and $SWEEP_SEED picks others.
"""

import bisect
import collections
import itertools
import json
import os
import random
from dataclasses import dataclass, field
from datetime import datetime, timezone

import pytest

from .policies import NODE, endpoint, policy, rules
from .util import REPOSITORY, SERVERS, wait_until

JSON = {"content-type": "application/json"}
KEYED = {"authorization": "Bearer $T"}
KEY = "sk-forbidden0123456789abcdef"
REFUSING_CLOSES = (1008, 1011)


def sample(faults, usual_count):
    count = os.environ.get("SWEEP", usual_count)
    faults = list(faults)
    count = len(faults) if count == "all" else min(int(count), len(faults))
    print(f"trying {count} of {len(faults)}")
    return random.Random(os.environ.get("SWEEP_SEED", "1")).sample(faults, count)


@dataclass
class Call:
    kind: str
    status: int
    route: str = "rest"
    method: str = "GET"
    headers: dict = field(default_factory=dict)
    body: str = ""
    server: str = "1.1"
    is_new_host: bool = False  # So that it needs a leaf, a DNS query and a connection.
    domain: str = "api.test"


def mcp(method, **params):
    return dict(route="mcp", method="POST", headers={**JSON, "accept-encoding": "gzip"},
                body=json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))


def graphql(query):
    return dict(route="graphql", method="POST", headers=JSON, body=json.dumps({"query": query}))


CALLS = {
    "http1-first": Call("http1", 200, headers=KEYED, is_new_host=True),
    "http2-first": Call("http2", 200, headers=KEYED, is_new_host=True, server="2"),
    "http1-filled-body": Call("http1", 200, method="POST", headers={**KEYED, **JSON, "accept-encoding": "gzip"},
                              body='{"key": "$T"}', server="2"),
    "http2-large-body": Call("http2", 200, method="POST", headers=KEYED, body="a" * 100_000),
    "http1-denied": Call("http1", 403, method="DELETE", route="rest/forbidden", headers=KEYED),
    "http2-denied-host": Call("http2", 403, route="forbidden", domain="other.test", is_new_host=True),
    "foreign-key": Call("http1", 403, route="rest/forbidden", headers={"authorization": "Bearer stranger"}),
    "mcp-list": Call("http2", 200, **mcp("tools/list")),
    "mcp-call": Call("http1", 200, **mcp("tools/call", name="read", arguments={"file": "a"})),
    "mcp-denied": Call("http1", 200, **mcp("tools/call", name="read", arguments={"file": "forbidden"})),
    "graphql": Call("http1", 200, **graphql("query Q { ...F } fragment F on Query { viewer { name } }")),
    "graphql-denied": Call("http2", 403, **graphql("{ viewer ...F } fragment F on Query { forbidden }")),
    "websocket": Call("websocket", 101, route="socket", headers=KEYED, body='{"key": "$T"}'),
    "websocket-denied": Call("websocket", 1008, route="socket/quiet", headers=KEYED, body="forbidden"),
    "redacted": Call("http1", 200, method="POST", body=f"a {KEY} b", domain="redacted.test"),
    "tunnel": Call("http1", 200, domain="skip.test", is_new_host=True),
}

# Most denials come from deny rules, which a match that fails for want of memory could miss.
RULES = policy(
    endpoint("*.api.test", protocol="rest", path="/rest/**", rules=rules("* /**"), request_body_credential_rewrite=True,
             deny_rules=[{"method": "DELETE", "path": "/**/forb*/**"}]),
    endpoint("*.api.test", protocol="mcp", path="/mcp/**",
             rules=[{"allow": {"method": "tools/list"}}, {"allow": {"method": "tools/call", "tool": "*"}}],
             deny_rules=[{"method": "tools/call", "tool": "forb*"},
                         {"method": "tools/call", "tool": "read", "arguments": {"file": "forb*"}}]),
    endpoint("*.api.test", protocol="graphql", path="/graphql/**", rules=[{"allow": {"operation_type": "query"}}],
             deny_rules=[{"operation_type": "query", "fields": ["forbidden"]}]),
    endpoint("*.api.test", protocol="websocket", path="/socket/**", access="read-write",
             websocket_credential_rewrite=True, deny_rules=[{"method": "WEBSOCKET_TEXT", "path": "/socket/quiet/**"}]),
    endpoint("*.skip.test", tls="skip"), endpoint("*.redacted.test"), binaries=[NODE],
    network_middlewares={"keys": {"middleware": "openshell/regex", "config": {"mode": "redact"},
                                  "on_error": "fail_open", "endpoints": {"include": ["*.redacted.test"]}}})


def start_caller(postern, net, node_modules, secret, *options, **more):
    """A sandbox with programs/caller.cjs in it."""
    for program in ("programs/caller.cjs", "servers/cutter.cjs"):
        postern.write(program, (REPOSITORY / "tests/e2e" / program).read_text())
    options = ["--read", node_modules, "--env", f"NODE_PATH={node_modules}", "--env", f"CA={net.ca.path.read_text()}",
               *options]
    return postern.start([NODE, "programs/caller.cjs"], policy=RULES, secrets={"T@*.api.test": secret},
                         options=options, **more)


def ask(caller, call, host, path):
    """Postern's own answers differ each time, so their text becomes "denied"."""
    caller.send(json.dumps({**vars(call), "host": host, "path": path}) + "\n")
    outcome = json.loads(caller.read_line())
    return {**outcome, "body": "denied"} if "Postern" in outcome.get("body", "") else outcome


@dataclass
class Round:
    start: str
    describe: object
    outcome: dict = None
    records: list = field(default_factory=list)  # Its own, and those of the call after it.

    def fault(self, right, codes):
        if self.outcome == right:
            return None
        outcome = self.outcome
        if not ("error" in outcome or outcome.get("body") == "denied" or outcome["status"] in REFUSING_CLOSES):
            return f"a wrong answer, {str(outcome)[:300]}"
        if len(self.records) < 2:
            return "no record"
        others = {record["code"] for record in self.records if "memory" not in record.get("reason", "")} - codes
        return f"the blame fell on {others}" if others else None


class Sweep:
    """A caller, and servers/mirror.cjs for it to call."""

    def __init__(self, postern, net, keys, node_modules, call, env=None):
        self.call, self._secret, self._dns = call, keys.new(), net.dns
        self.server = net.node(f"*.{call.domain}", SERVERS / "mirror.cjs", env={"VERSION": call.server})
        self.sandbox = start_caller(postern, net, node_modules, self._secret, env=env)
        self._body = call.body.replace("$T", self._secret).replace(KEY, "[REDACTED]")
        self._numbers = itertools.count(100_000)
        self._rounds = []
        self.move_to_new_host()
        self._right = self.make_call()
        assert self._right.get("status") == call.status, self._right
        self._sockets_at_rest = self.sandbox.count_sockets()

    def move_to_new_host(self, label="n"):
        self._host = f"{label}-{next(self._numbers)}.{self.call.domain}"
        self._dns.set(self._host, self.server.address)

    def make_call(self):
        return ask(self.sandbox, self.call, self._host, f"/{self.call.route}/{next(self._numbers)}")

    def attempt(self, faulty_call, describe):
        """The call after a faulty one must be answered rightly."""
        round = Round(datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), describe)
        self._rounds.append(round)
        try:
            round.outcome = faulty_call()
            outcome = self.make_call()
            if outcome != self._right and self.call.is_new_host:
                outcome = self.make_call()  # The first may have shared the faulty call's DNS query.
            assert outcome == self._right, f"the next call gave {outcome}"
        except AssertionError as error:
            raise AssertionError(f"{error}\nafter {describe()}") from None
        return round.outcome == self._right

    def check(self, *codes):
        """`codes` are those that a faulty call may be logged with."""
        self.server.close()
        wait_until(lambda: self.sandbox.count_sockets() <= self._sockets_at_rest)
        result = self.sandbox.finish()
        assert result.status == 0 and "lost" not in result.stderr and "denied from now on" not in result.stderr

        allowed = {(record.get("method"), record.get("path")) for record in result.log.where(decision="allow")}
        for event in self.server.events():
            assert "forbidden" not in str(event) and "PSTRN" not in str(event), event
            assert self.call.domain == "skip.test" or (event["method"], event["path"]) in allowed, event
            assert event.get("body", "") in ("", self._body), event

        codes, starts = {"allowed", *codes}, [round.start for round in self._rounds]
        for record in result.log:
            if index := bisect.bisect(starts, record["time"]):
                self._rounds[index - 1].records.append(record)
            else:
                codes.add(record["code"])
        faults = collections.defaultdict(list)
        for round in self._rounds:
            faults[round.fault(self._right, codes)].append(round)
        faults.pop(None, None)
        if faults:
            pytest.fail("\n".join(f"{fault}, {len(rounds)} times, as after {rounds[0].describe()}"
                                  for fault, rounds in faults.items()))
