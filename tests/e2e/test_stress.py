"""Clients and servers that pipeline, stall, half-close, abort and reset at random, over both versions of HTTP.

$STRESS_SEED chooses other plans, and $STRESS_SECONDS a longer run.
"""

import json
import os
from pathlib import Path

from harness import NODE, SERVERS, TIMEOUT, endpoint, needs, policy, rules, wait_until

SEED, SECONDS = os.environ.get("STRESS_SEED", "1"), int(os.environ.get("STRESS_SECONDS", "4"))
VERSIONS = {"one.test": "1.1", "two.test": "2", "one.bound.test": "1.1", "two.bound.test": "2"}
RULES = policy(*(endpoint(host, protocol="rest", rules=rules("* /**"),
                          deny_rules=[{"method": "*", "path": "/*/*/denied/**"}]) for host in VERSIONS))


@needs("node")
def test_erratic_peers_leave_no_wrong_body_no_socket_and_no_request_unlogged(postern, net, keys):
    servers = [net.node(host, SERVERS / "erratic.cjs", env={"VERSION": version}) for host, version in VERSIONS.items()]
    postern.write("client.cjs", (Path(__file__).parent / "programs/erratic.cjs").read_text())
    sandbox = postern.shell(policy=RULES, secrets={"T@*.bound.test": keys.new()})
    sandbox.sh("true")
    at_start = sandbox.count_sockets()

    sandbox.send(f"{NODE} client.cjs {SEED} {SECONDS} {' '.join(VERSIONS)} 2>&1; echo '<done>'\n")
    outcome = json.loads(sandbox.stdout.read_until("<done>", SECONDS + TIMEOUT))
    assert not outcome["faults"] and outcome["whole"]
    assert not "".join(server.stderr.text for server in servers)

    sandbox.sh("curl -s -d . " + " ".join(f"https://{host}/hang-up" for host in VERSIONS))
    wait_until(lambda: sandbox.count_sockets() <= at_start)
    logged = {record.get("path"): record["decision"] for record in sandbox.finish().log}
    events = [event for server in servers for event in server.events()]
    assert not [event for event in events if "fault" in event]
    assert {logged.get(event["path"]) for event in events} == {"allow"}
    assert not [event for event in events if "denied" in event["path"]]
    assert set(outcome["answered"]) <= set(logged)
