"""The time that `postern policy prove` takes, start-up and loading included."""

import copy
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from .bed import Bed

Policy = dict[str, Any]

REAL_POLICIES = Path(__file__).resolve().parents[3] / "shared/conformance/real-policies"
RULES = 10_000


def with_one_more_rule(policy: Policy) -> Policy:
    """The last endpoint that has rules may also DELETE one path; failing that, there is one more host."""
    changed = copy.deepcopy(policy)
    entries = changed["network_policies"] = changed.get("network_policies") or {}
    ruled = [endpoint for entry in entries.values() for endpoint in entry.get("endpoints", [])
             if endpoint.get("rules") and endpoint.get("protocol") == "rest"]
    if ruled:
        ruled[-1]["rules"].append({"allow": {"method": "DELETE", "path": "/added/*"}})
    else:
        entries["added"] = {"binaries": [{"path": "/**"}], "endpoints": [{"host": "added.test", "port": 443}]}
    return changed


def policy_of(endpoints: list[dict[str, Any]]) -> Policy:
    return {"version": 1, "network_policies": {"large": {"binaries": [{"path": "/usr/bin/curl"}],
                                                         "endpoints": endpoints}}}


def one_endpoint(protocol: str, rule: Callable[[int], dict[str, Any]]) -> Policy:
    return policy_of([{"host": "api.test", "port": 443, "protocol": protocol,
                       "rules": [{"allow": rule(i)} for i in range(RULES)]}])


def subjects() -> Iterator[tuple[str, Policy]]:
    for path in sorted(REAL_POLICIES.glob("*.yaml")):
        yield path.stem, yaml.safe_load(path.read_text())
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
    print(f"\n{'policy prove, ms':44}{'within itself':19}with one more rule")
    with tempfile.TemporaryDirectory() as directory:
        original, changed = Path(directory, "original.json"), Path(directory, "changed.json")
        for name, policy in subjects():
            original.write_text(json.dumps(policy))
            changed.write_text(json.dumps(with_one_more_rule(policy)))
            print(f"  {name:40}{time_proof(bed, original, original)}{time_proof(bed, changed, original)}".rstrip())
    if not REAL_POLICIES.is_dir():
        print(f"  Real policies are not measured, as there is no {REAL_POLICIES}")
