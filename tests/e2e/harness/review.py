"""`postern review`, as one user."""

import json

from .util import wait_until


class Reviewer:
    def __init__(self, postern, *options):
        self._postern, self._options = postern, options

    def cli(self, *arguments):
        return self._postern.cli("review", *arguments, *self._options)

    def lines(self, *arguments):
        return [json.loads(line) for line in self.cli(*arguments, "--json").ok().splitlines()]

    def __call__(self, *arguments):
        """For an action with one result."""
        [result] = self.lines(*arguments)
        return result

    def only(self):
        """The one item that is pending."""
        return self("list")

    def holds(self, count=1):
        """Waits until so many requests are held."""
        def listed():
            found = [item for item in self.lines("list") if item["kind"] == "hold"]
            return found if len(found) >= count else None
        return wait_until(listed)

    def choice(self, item, scope):
        return next(choice for choice in self("show", item["id"])["choices"] if choice["scope"] == scope)


def status(url, *options):
    """A script that prints the status of one request."""
    return f"curl -sg -o /dev/null -w '%{{http_code}}' {' '.join(options)} '{url}'"


def rules_of(item):
    return [rule["allow"] for rule in item["entry"]["endpoints"][0]["rules"]]


def risks_of(item):
    return {risk["code"] for risk in item["risks"]}
