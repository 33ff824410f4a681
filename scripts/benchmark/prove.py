"""The time that `postern policy prove` takes, start-up and loading included."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from .bed import Bed

REAL_POLICIES = Path(__file__).resolve().parents[3] / "shared/conformance/real-policies"
RULES = 10_000


def with_one_rule_changed(policy: str) -> str:
    """Its last rule of the first kind that it has is about something else."""
    for old, new in (('(?<=method: )"?GET"?|"GET"', '"DELETE"'), (r"(?<=tool_)\d|(?<=field)\d", "x"),
                     (r"(?<=port: )\d+", "4443")):
        if places := list(re.finditer(old, policy)):
            return policy[:places[-1].start()] + new + policy[places[-1].end():]
    added = "network_policies: {a: {binaries: [{path: /**}], endpoints: [{host: a.test, port: 443}]}}"
    return re.sub("(?m)^network_policies:.*", "", policy) + f"\n{added}\n"


def policy_of(endpoints: list[dict[str, Any]]) -> str:
    entry = {"binaries": [{"path": "/usr/bin/curl"}], "endpoints": endpoints}
    return json.dumps({"version": 1, "network_policies": {"large": entry}})


def one_endpoint(protocol: str, rule: Callable[[int], dict[str, Any]]) -> str:
    return policy_of([{"host": "api.test", "port": 443, "protocol": protocol,
                       "rules": [{"allow": rule(i)} for i in range(RULES)]}])


def subjects() -> Iterator[tuple[str, str]]:
    for path in sorted(REAL_POLICIES.glob("*.yaml")):
        yield path.stem, path.read_text()
    yield f"{RULES:,} hosts", policy_of([{"host": f"h{i}.test", "port": 443, "protocol": "rest",
                                          "rules": [{"allow": {"method": "GET", "path": "/v1/**"}}]}
                                         for i in range(RULES)])
    yield f"{RULES:,} paths", one_endpoint("rest", lambda i: {"method": "GET", "path": f"/repos/*/r{i}/**"})
    yield f"{RULES:,} tools", one_endpoint("mcp", lambda i: {"method": "tools/call", "tool": f"tool_{i}"})
    yield f"{RULES:,} GraphQL fields", one_endpoint("graphql", lambda i: {"operation_type": "query",
                                                                          "fields": [f"field{i}"]})


def time_proof(bed: Bed, policy: Path, boundary: Path) -> str:
    samples = []
    for _ in range(bed.rounds):
        start = time.perf_counter()
        done = subprocess.run([bed.postern, "policy", "prove", policy, "--within", boundary, "--json"],
                              capture_output=True, check=False)
        samples.append(1000 * (time.perf_counter() - start))
    return f"{median(samples):>8,.1f} {json.loads(done.stdout)['result']:10}"


def measure(bed: Bed) -> None:
    print(f"\n{'policy prove, ms':44}{'within itself':19}with one rule changed")
    with tempfile.TemporaryDirectory() as directory:
        original, changed = Path(directory, "original.yaml"), Path(directory, "changed.yaml")
        for name, policy in subjects():
            original.write_text(policy)
            changed.write_text(with_one_rule_changed(policy))
            print(f"  {name:40}{time_proof(bed, original, original)}{time_proof(bed, changed, original)}".rstrip())
    if not REAL_POLICIES.is_dir():
        print(f"  Real policies are not measured, as there is no {REAL_POLICIES}")
