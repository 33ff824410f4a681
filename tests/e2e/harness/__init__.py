"""The end-to-end harness. tests/README.md shows how to use it."""

import pytest

pytest.register_assert_rewrite("harness.postern", "harness.remote")

from .origin import Request, Response  # noqa: E402
from .policies import CURL, NODE, PYTHON, endpoint, entry, policy, rules  # noqa: E402
from .postern import assert_no_sanitizer_report  # noqa: E402
from .util import REPOSITORY, SERVERS, SHARED, TIMEOUT, needs, needs_shared, wait_until  # noqa: E402
from .wire import Wire, head  # noqa: E402

as_root = pytest.mark.parametrize("user", ["root"], indirect=True)
as_each_user = pytest.mark.parametrize("user", ["ordinary", "root"], indirect=True)

__all__ = [
    "CURL", "NODE", "PYTHON", "REPOSITORY", "SERVERS", "SHARED", "TIMEOUT", "Request", "Response", "Wire",
    "as_each_user", "as_root", "assert_no_sanitizer_report", "endpoint", "entry", "head", "needs", "needs_shared",
    "policy", "rules", "wait_until",
]
