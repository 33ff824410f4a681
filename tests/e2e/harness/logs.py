"""Decision logs made by hand, and a second implementation of their hash chain."""

import hashlib
import itertools
import json

_numbers = itertools.count(1)


def record(**fields):
    """An allowed GET, unless the fields say otherwise. None leaves a key out."""
    whole = {"time": "2027-01-02T13:04:05.123456Z", "id": f"01M1234567ABCDEFGH{next(_numbers):08}", "decision": "allow",
             "layer": "http", "sandbox": "build-7", "binary": "/usr/bin/curl", "sha256": "9f" * 32, "pid": 4711,
             "host": "api.test", "port": 443, "method": "GET", "path": "/", "status": 200, "duration_ms": 0.2, **fields}
    return {key: value for key, value in whole.items() if value is not None}


def denial(**fields):
    return record(**{"decision": "deny", "code": "no_matching_rule", "reason": "no rule allows it", "status": 403,
                     **fields})


def lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def parse(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def sealed(*batches):
    """The text of a log, as docs/log.md describes it."""
    text, head = "", "0" * 32
    for batch in batches:
        covered = f'{lines(batch)[:-2]},"chain":"{head}:'
        head = hashlib.sha256(covered.encode()).hexdigest()[:32]
        text += f'{covered}{head}"}}\n'
    return text
