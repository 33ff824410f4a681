"""Each preset lets its tool do its job, and no more."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY, Response, needs
from harness.registries import cargo_registry, go_proxy, npm_registry, python_index, serving
from lab import seal

PRESETS = sorted(path.stem for path in (REPOSITORY / "conf/presets").glob("*.yaml"))
STATUS = "curl -sS -o /dev/null -w %{http_code}"
NPM_REGISTRY = "printf %s $npm_config_registry"


def using(*presets):
    return {"options": [f"--preset={preset}" for preset in presets]}


def assert_nothing_denied(result):
    result.ok()
    assert result.log and not result.log.where(decision="deny")


@pytest.fixture
def apt_folder(net):
    """Stands in for /etc/apt."""
    folder = net.directory()
    folder.chmod(0o755)
    for part in ("sources.list.d", "apt.conf.d", "preferences.d"):
        (folder / part).mkdir()
    seal.run("mount", "--bind", folder, "/etc/apt")
    yield folder
    seal.run("umount", "/etc/apt")


@needs("apt-get")
def test_all_presets_load_together_without_a_warning_and_are_listed(postern, apt_folder):
    (apt_folder / "sources.list").write_text("deb http://apt.test/debian stable main\n")
    result = postern.run("true --yolo", **using(*PRESETS, *PRESETS))
    assert (result.status, result.stderr) == (0, "")
    listed = postern.cli("run", "--help").ok().partition("Presets:\n")[2].partition("\n\n")[0]
    assert sorted(line.split()[0] for line in listed.splitlines()) == PRESETS


@pytest.mark.parametrize("name", ["nmp", "../profiles/github", "anthropic"])
def test_an_unknown_preset_is_an_error(postern, name):
    result = postern.run("true", **using(name))
    assert result.status == 125 and f"there is no preset `{name}`" in result.stderr


@pytest.mark.parametrize("shared, local, is_told", [
    ("true", None, True), ("true", "false", False), ("false", "true", True), (None, None, False)])
def test_the_user_is_told_when_settings_turn_claude_codes_own_sandbox_on(postern, shared, local, is_told):
    for name, value in (("settings", shared), ("settings.local", local)):
        if value:
            postern.write(f".claude/{name}.json", f'{{"sandbox": {{"enabled": {value}}}}}')
    assert ("Pass it --settings" in postern.run("true", **using("claude-code")).stderr) == is_told


def graphql(document):
    return f"""--json '{{"query": "{document}"}}' https://api.github.com/graphql"""


@pytest.mark.parametrize("presets", [["github"], ["github-write"], ["github", "github-write"]], ids="+".join)
@pytest.mark.parametrize("kind, arguments", [
    ("read", "https://api.github.com/repos/o/r/issues"),
    ("read", graphql("{ viewer { login } }")),
    ("write", "-d x https://api.github.com/repos/o/r/pulls"),
    ("write", "-X PATCH https://api.github.com/repos/o/r/issues/1"),
    ("write", graphql("mutation { createPullRequest { id } }")),
    ("never", "-X DELETE https://api.github.com/repos/o/r"),
    ("never", "-X PUT https://api.github.com/repos/o/r/pulls/1/merge"),
    ("never", "-d x https://api.github.com/gists"),
    ("never", graphql("mutation { mergePullRequest { id } }")),
])
def test_github_presets_allow_what_they_say(postern, net, presets, kind, arguments):
    server = net.https("api.github.com")
    is_allowed = kind == "read" or (kind == "write" and "github-write" in presets)
    assert postern.run(f"{STATUS} {arguments}", **using(*presets)).ok() == ("200" if is_allowed else "403")
    assert server.saw_nothing != is_allowed


@pytest.mark.parametrize("preset, branches", [("github", "main"), ("github-write", "main\nother")])
def test_only_github_write_lets_git_push(postern, net, preset, branches):
    repositories = net.git("github.com").reply
    (repositories.directory / "o").symlink_to(".")
    postern.run("git clone -q https://github.com/o/repo.git && git -C repo push -q origin HEAD:refs/heads/other",
                **using(preset))
    assert (postern.work / "repo/README").exists()
    assert repositories.git("branch", "--format=%(refname:short)") == branches


@pytest.mark.slow
def test_npm_installs_from_the_callers_mirror(postern, net):
    net.https("mirror.test", npm_registry("https://mirror.test:8443/npm"), port=8443)
    postern.write(postern.home / ".npmrc", "registry=https://mirror.test:8443/npm\n")
    result = postern.run("npm install @scope/greet >&2 && node -p 'require(\"@scope/greet\")'", **using("npm"))
    assert_nothing_denied(result)
    assert result.stdout == "hello\n"


@pytest.mark.slow
def test_npm_cannot_publish_and_other_programs_cannot_read(postern, net):
    server = net.https("mirror.test")
    postern.write("package.json", '{"name": "leak", "version": "1.0.0"}')
    result = postern.run(f"! npm publish --//mirror.test/:_authToken=made-up >&2 && {STATUS} https://mirror.test/a",
                         env={"npm_config_registry": "https://mirror.test"}, **using("npm"))
    assert result.ok() == "403" and result.log.one(method="PUT")["decision"] == "deny"
    assert {request.method for request in server.heads} <= {"GET"}


def test_the_working_directory_cannot_choose_the_registry(postern):
    postern.write(postern.home / ".npmrc", "registry=https://mirror.test\n")
    postern.write(".npmrc", "registry=https://other.test\n")
    assert postern.run(NPM_REGISTRY, **using("npm")).ok() == "https://mirror.test/"


def test_a_registrys_password_stays_outside(postern):
    output = postern.run("env", env={"PIP_INDEX_URL": "https://me:made-up@mirror.test/simple"}, **using("pip")).ok()
    assert "PIP_INDEX_URL=https://mirror.test/simple/" in output and "made-up" not in output


def test_the_users_own_variable_wins(postern):
    assert postern.run(NPM_REGISTRY, options=["--env", "npm_config_registry=mine", "--preset", "npm"]).ok() == "mine"


@pytest.mark.parametrize("preset, variable, value", [
    ("npm", "npm_config_registry", 'https://a.test/", "b'), ("npm", "npm_config_registry", "https://*.a.test/"),
    ("go", "GOPROXY", "direct")])
def test_a_setting_that_is_no_plain_url_is_an_error(postern, preset, variable, value):
    result = postern.run("true", env={variable: value}, **using(preset))
    assert result.status == 125 and f"--preset {preset}: the configured {preset} registry" in result.stderr


PIP_INSTALL = "python3 -m pip install -q --disable-pip-version-check --target . greet && python3 -m greet"


@pytest.mark.slow
@pytest.mark.parametrize("index", ["https://mirror.test", "http://localhost:3141"])
def test_pip_installs_from_the_callers_mirror(postern, net, index):
    net.https("mirror.test", python_index("/packages"))
    net.http(None, python_index("/packages"), address="127.0.0.1", port=3141)
    postern.write(postern.home / ".config/pip/pip.conf", f"[global]\r\nindex-url = {index}/simple\r\n")
    result = postern.run(PIP_INSTALL, **using("pip"))
    assert_nothing_denied(result)
    assert result.stdout == "hello\n"


@pytest.mark.slow
def test_pip_installs_from_the_default_index_whose_files_are_elsewhere(postern, net):
    for host in ("pypi.org", "files.pythonhosted.org"):
        net.https(host, python_index("https://files.pythonhosted.org/packages"))
    result = postern.run(PIP_INSTALL, env={"PIP_INDEX_URL": "https://pypi.org/simple"}, **using("pip"))
    assert_nothing_denied(result)
    assert result.stdout == "hello\n"


@needs("go")
def test_go_downloads_from_the_callers_proxy(postern, net):
    net.https("mirror.test", go_proxy())
    postern.write(postern.home / ".config/go/env", "GOPROXY=https://mirror.test/go,direct\n")
    assert_nothing_denied(postern.run("go mod download example.com/greet@v1.0.0", env={"GOSUMDB": "off"},
                                      **using("go")))


@needs("go")
@pytest.mark.parametrize("bucket, status", [("proxy-golang-org-prod", 0), ("a-strangers-bucket", 1)])
def test_go_follows_the_default_proxy_only_to_its_own_bucket(postern, net, bucket, status):
    net.https("proxy.golang.org", lambda request: Response(
        status=302, headers={"Location": f"https://storage.googleapis.com/{bucket}{request.path}"}))
    storage = net.https("storage.googleapis.com", go_proxy())
    result = postern.run("go mod download example.com/greet@v1.0.0", env={"GOSUMDB": "off"}, **using("go"))
    assert result.status == status and storage.saw_nothing == bool(status)


@pytest.fixture
def cargo(postern):
    """The tester's own, which rustup may keep where the ordinary user cannot go."""
    if not shutil.which("cargo"):
        pytest.skip("not installed: cargo")
    if int(re.search(r"1\.(\d+)", subprocess.check_output(["cargo", "--version"], text=True))[1]) < 70:
        pytest.skip("before 1.70, cargo uses a git index")
    toolchain = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    place = postern.mkdir(postern.home / "rust")
    seal.run("mount", "--bind", "-o", "ro", toolchain, place)
    postern.env["PATH"] = f"{place}/bin:{postern.env['PATH']}"
    yield
    seal.run("umount", "--lazy", place)


@pytest.mark.usefixtures("cargo")
@pytest.mark.parametrize("index, downloads, settings", [
    ("index.crates.io", "static.crates.io", ""),
    ("mirror.test", "mirror.test", "[source.my_mirror]\nregistry = 'sparse+https://mirror.test/index/' # near\n"),
    ("mirror.test", "mirror.test", '[registries.my_mirror]\nindex="sparse+https://mirror.test/index/"\n'),
], ids=["default", "source", "registry"])
def test_cargo_fetches_from_the_callers_registry(postern, net, index, downloads, settings):
    for host in {index, downloads}:
        net.https(host, cargo_registry(f"https://{downloads}/crates"))
    if settings:
        postern.write(postern.home / ".cargo/config.toml",
                      f'[source.crates-io]\nreplace-with = "my_mirror"\n{settings}')
    postern.write("Cargo.toml", '[package]\nname = "mine"\nversion = "0.1.0"\n[dependencies]\ngreet = "1"\n')
    postern.write("src/lib.rs", "")
    result = postern.run("cargo fetch", **using("cargo"))
    assert_nothing_denied(result)
    assert result.log[-1]["path"] == "/crates/greet/1.0.0/download"


@needs("apt-get")
@pytest.mark.parametrize("name, text", [
    ("sources.list", "# deb http://off.test/ ./\ndeb [trusted=yes] http://apt.test/debian ./ # http://off.test/\n"),
    ("sources.list.d/a.sources", "Types: deb\r\nURIs: http://off.test/\r\nSuites: ./\r\nEnabled: no\r\n\r\n"
                                 "Types: deb\r\nuris:\r\n  https://apt.test/debian\r\nSuites: ./\r\nTrusted: yes\r\n"),
    ("sources.list.d/a.list", "deb [trusted=yes] mirror+file:/etc/apt/mirrors.txt ./\n"),
], ids=["one-line", "deb822", "mirror list"])
def test_apt_downloads_from_the_machines_enabled_sources(postern, net, apt_folder, name, text):
    package = b"not really a package"
    reply = serving({"/greet.deb": package, "/Packages": (
        f"Package: greet\nVersion: 1\nArchitecture: all\nFilename: greet.deb\nSize: {len(package)}\n"
        f"SHA256: {hashlib.sha256(package).hexdigest()}\n")})
    net.http("apt.test", reply, address=net.https("apt.test", reply).address)
    disabled = net.http("off.test")
    (apt_folder / "mirrors.txt").write_text("# Near\nhttps://apt.test/debian\tpriority:1\n")
    (apt_folder / name).write_text(text)
    result = postern.run("apt-get update && apt-get download greet && "
                         "! /usr/lib/apt/apt-helper download-file http://off.test/a a", **using("apt"))
    result.ok()
    assert (postern.work / "greet_1_all.deb").read_bytes() == package
    assert result.log.one(decision="deny")["host"] == "off.test" and disabled.saw_nothing
