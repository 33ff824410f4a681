"""Asks a proxy's listener for metrics and probes."""

import contextlib
import http.client

from .util import TIMEOUT, wait_until


def fetch(address, path):
    """The status and the text."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=TIMEOUT)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def await_metric(address, line):
    wait_until(lambda: line in fetch(address, "/metrics")[1].splitlines())
