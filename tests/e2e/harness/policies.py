"""Shorthand for policies. YAML text or a plain dict serves wherever these do."""

import os
import shutil

from .util import PATH

CURL = "/usr/bin/curl"
PYTHON = "/usr/bin/python3"
NODE = os.path.realpath(shutil.which("node", path=PATH) or "/usr/bin/node")


def rules(*lines):
    """Allow rules, from lines such as "GET /repos/**"."""
    return [{"allow": dict(zip(("method", "path"), line.split()))} for line in lines]


def endpoint(host, port=443, **fields):
    return {"host": host, "port": port, **fields}


def entry(*endpoints, binaries=("/**",)):
    """A binary is a path, or a dict with more keys."""
    return {"endpoints": list(endpoints),
            "binaries": [binary if isinstance(binary, dict) else {"path": str(binary)} for binary in binaries]}


def policy(*endpoints, binaries=("/**",), **sections):
    """A policy with one entry, named "test". Other keywords are top-level sections."""
    return {"version": 1, "network_policies": {"test": entry(*endpoints, binaries=binaries)}, **sections}
