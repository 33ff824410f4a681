"""The Helm chart, and the programs that judge it."""

import json
import shutil
import subprocess

import pytest
import yaml

from .util import PATH, REPOSITORY, TIMEOUT

CHART = REPOSITORY / "deploy/chart"
RELEASE = ["postern", CHART, "--namespace", "postern", "--values", "-"]


def tool(name):
    found = shutil.which(name, path=f"{REPOSITORY}/build/kube-tools/bin:{PATH}")
    return found or pytest.skip(f"not installed: {name}; scripts/install-kube-tools fetches it with micromamba")


def run_tool(name, *arguments, input=None, env=None):
    """`input` is sent as JSON."""
    return subprocess.run([tool(name), *arguments], input=json.dumps(input), capture_output=True, text=True,
                          timeout=TIMEOUT, env={"HOME": "/nonexistent", **(env or {})})


def render(values):
    result = run_tool("helm", "template", *RELEASE, input=values)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def sample_pod():
    return yaml.safe_load((REPOSITORY / "deploy/agent-pod.yaml").read_text())
