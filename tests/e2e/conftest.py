"""The fixtures of the end-to-end tests."""

import json
import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import NODE, REPOSITORY
from harness.clock import Clock
from harness.keys import Keys
from harness.network import Network
from harness.postern import Postern
from harness.review import Reviewer
from harness.serve import Serve
from harness.sweep import Sweep
from harness.util import NODE_MODULES
from lab import seal
from lab.ca import Authority
from lab.dns import Dns


def pytest_configure(config):
    with config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        seal.gain_capabilities()


def scratch_directory(parent=None):
    """Unlike tmp_path, it has a short name and every user can enter it."""
    path = Path(tempfile.mkdtemp(prefix="postern-", dir=parent))
    path.chmod(0o755)
    yield path
    subprocess.run(["rm", "-rf", "--one-file-system", path], check=True)


@pytest.fixture(scope="session", autouse=True)
def sealed():
    """The directory that holds all of this process's test files."""
    os.umask(0o022)
    for path in scratch_directory():
        (path / "etc").mkdir()
        seal.seal(path / "etc")
        yield path


@pytest.fixture(scope="session")
def binary(sealed):
    (sealed / "bin").mkdir()
    with seal.installed_postern(os.environ.get("POSTERN", REPOSITORY / "postern"), sealed / "bin") as path:
        yield path


@pytest.fixture(scope="session")
def node_modules(sealed):
    """The packages of tests/package.json, at a path that an ordinary user can reach."""
    if not NODE_MODULES.is_dir():
        pytest.skip("`npm ci --prefix tests` has not been run")
    path = sealed / "node_modules"
    path.mkdir()
    seal.run("mount", "--bind", "-o", "ro", NODE_MODULES, path)
    yield path
    seal.run("umount", "--lazy", path)


@pytest.fixture
def javascript(postern, node_modules):
    """Runs the body of an async function in a sandbox. Gives the Result, whose `value` is what it returned."""
    def run(body, *, options=(), **more):
        source = f"""const {{ once }} = require('events');
            (async () => {{ {body} }})().then((value) => process.stdout.write(JSON.stringify(value), process.exit))"""
        options = ["--read", node_modules, "--env", f"NODE_PATH={node_modules}", *options]
        result = postern.run([NODE, "-e", source], options=options, **more)
        result.value = json.loads(result.ok())
        return result
    return run


@pytest.fixture(scope="session")
def ca(sealed):
    return Authority(sealed / "ca")


@pytest.fixture(scope="session")
def dns_server(sealed):
    return Dns()


@pytest.fixture
def dns(dns_server):
    dns_server.reset()
    return dns_server


@pytest.fixture
def net(sealed, dns, ca):
    for path in scratch_directory(sealed):
        with Network(path, dns, ca) as network:
            yield network


@pytest.fixture
def user(request):
    if getattr(request, "param", "ordinary") == "ordinary":
        return seal.ORDINARY
    if os.geteuid() != 0:
        pytest.skip("the tests were not started by root")
    return seal.ROOT


@pytest.fixture
def postern(binary, sealed, user, ca, dns):
    for path in scratch_directory(sealed):
        launcher = Postern(binary, path, user, ca)
        yield launcher
        launcher.close()


@pytest.fixture
def keys(postern):
    """The test fails if a secret made here turns up in any output or file."""
    made = Keys(postern)
    yield made
    made.assert_none_leaked()


@pytest.fixture
def person(binary, sealed, ca, dns):
    """person(uid, gid) is like `postern`, for another user."""
    if os.geteuid() != 0:
        pytest.skip("the tests were not started by root")
    with contextlib.ExitStack() as stack:
        def make(uid, gid=None):
            path = stack.enter_context(contextlib.contextmanager(scratch_directory)(sealed))
            launcher = Postern(binary, path, seal.User(uid, gid or uid), ca)
            stack.callback(launcher.close)
            return launcher
        yield make


@pytest.fixture
def serve(postern, ca):
    """serve(**config) starts a shared proxy as the user of `postern`."""
    return lambda **config: Serve(postern, ca, **config).start()


@pytest.fixture
def sweep(postern, net, keys, node_modules):
    return lambda call, **options: Sweep(postern, net, keys, node_modules, call, **options)


@pytest.fixture
def clock(postern):
    return Clock(postern.directory)


@pytest.fixture
def disk(postern):
    """disk(path, kib) mounts a small file system of the user's there."""
    with contextlib.ExitStack() as stack:
        def mount(path, kib):
            owner = f",uid={postern.user.uid},gid={postern.user.gid}" if os.geteuid() == 0 else ""
            seal.run("mount", "-t", "tmpfs", "-o", f"size={kib}k,mode=700{owner}", "tmpfs", postern.mkdir(path))
            stack.callback(seal.run, "umount", "--lazy", postern.work / path)
            return postern.work / path
        yield mount


@pytest.fixture
def review(postern):
    return Reviewer(postern)
