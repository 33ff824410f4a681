"""Policies that are large in one way each."""

import json
from typing import Any

from ..prove import policy_of

GET = {"port": 443, "protocol": "rest", "rules": [{"allow": {"method": "GET", "path": "/v1/**"}}]}


def with_rules(*rules: dict[str, Any]) -> str:
    return policy_of([{**GET, "host": "h1.test", "rules": [{"allow": {"method": "GET", **rule}} for rule in rules]}])


def hosts(count: int) -> str:
    return policy_of([{**GET, "host": f"h{i}.test"} for i in range(count)])


def wildcard_hosts(count: int) -> str:
    return policy_of([{**GET, "host": f"*.h{i}.test"} for i in range(count)])


def paths(count: int) -> str:
    return with_rules(*({"path": f"/v1/*/r{i}/**"} for i in range(count)))


def queries(count: int) -> str:
    return with_rules(*({"path": "/v1/**", "query": {"q": f"r{i}"}} for i in range(count)))


def routes(count: int) -> str:
    """Their settings differ, so it must be shown that no two meet."""
    return policy_of([{**GET, "host": "h1.test", "path": f"/v1/r{i}/**", "allow_encoded_slash": i % 2 == 0}
                      for i in range(count)])


def programs(count: int) -> str:
    """Each has an entry of its own, for the same host."""
    return json.dumps({"version": 1, "network_policies": {
        f"entry{i}": {"binaries": [{"path": f"/usr/bin/tool{i}"}], "endpoints": [{**GET, "host": "h1.test"}]}
        for i in range(count)}})


def stars(count: int) -> str:
    return with_rules({"path": "/v1/" + "*a" * count})
