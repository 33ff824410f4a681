"""The README and the guides are typed into a terminal, from top to bottom, against stand-in servers.

A YAML block is saved if its first line, or the sentence before it, names its file. Each command of an `sh` block must
succeed. What a `console` block shows must appear in that order, where `...` is any text. An id that it shows stands for
the real one from then on. The system's folders move into the test's own, and one user plays every part.
"""

import contextlib
import re
import shlex
import shutil
import signal

import pytest

from harness import REPOSITORY, assert_no_sanitizer_report, wait_until
from harness.markdown import Page
from harness.terminal import Terminal
from lab import seal

# scripts/check-clone and scripts/check-release run the first kinds. The others need a container engine or a cluster.
RUN_ELSEWHERE = re.compile(r"(sudo )?(scripts/|apt-get |autoreconf |make |docker |podman |helm |kubectl )")
# These only read, and what they show may lag behind a job in the background.
WATCHES = re.compile(r"(sudo )?postern (ps|log|review list)\b(?! verify)")
ID = r"\b(?=[A-Za-z]*\d)(?:[0-9A-Z]{6}|[0-9A-Z]{26}|[0-9a-f]{12}|[0-9a-f]{32})\b"
FOLDERS = ("/etc/postern", "/run/postern", "/var/lib/postern", "/var/log/postern")
IN_THE_READMES_SHELL = "for method in DELETE GET; do curl -X $method https://api.github.com/repos/acme/site; done"
SUDO = 'sudo() { [ "$1" != -u ] || shift 2; env "$@"; }'


class Reader:
    def __init__(self, postern, typed):
        self.postern, self._typed, self._service = postern, typed, None
        self._real = {folder: str(postern.mkdir(postern.directory / folder[1:])) for folder in FOLDERS}
        self._real |= {f"[{group}]": f'["{postern.user.gid}"]' for group in ("developers", "security")}
        self.save("/etc/postern/serve.yaml", (REPOSITORY / "deploy/serve.yaml").read_text())
        self.terminal = Terminal(postern)
        self.terminal.enter(f"PS2=; set +b; stty cols 160; {SUDO}")

    def real(self, text):
        return re.sub("|".join(map(re.escape, self._real)), lambda shown: self._real[shown[0]], text)

    def save(self, name, text):
        self.postern.write(self.real(name), self.real(text))

    def systemctl(self, action):
        """Does with the unit's own lines what systemd would."""
        unit = self.real((REPOSITORY / "deploy/postern.service").read_text()).replace("/usr/local/bin/", "")
        env = dict(re.findall(r"^Environment=(\w+)=(.*)", unit, re.M))
        if action == "reload":
            for line in re.findall(r"^ExecReload=(.*)", unit, re.M):
                line = line.replace("/bin/kill", "kill").replace("$MAINPID", str(self._service.pid))
                self.postern.outside(line, env=env).ok()
            self._service.stderr.read_until("reloaded")
            return
        if action == "restart":
            self._service.signal(signal.SIGTERM)
            self._service.finish().ok()
        self._service = self.postern.spawn(shlex.split(re.search(r"^ExecStart=(.*)", unit, re.M)[1]), env=env)
        self._service.stderr.read_until("ready on")
        self.enter("export POSTERN_DAEMON=/run/postern/postern.sock")

    def enter(self, command):
        said = self.terminal.enter(f"{{ {self.real(command)}\n}} <<<{shlex.quote(self._typed)}; echo \"<$?>\"")
        output, status = re.match(r"(.*)<(\d+)>", said, re.S).groups()
        return output, int(status)

    def shows(self, output, lines):
        """Whether the output has these lines. If so, their ids are noted."""
        rest, ids = iter(output.splitlines()), {}
        for line in filter(lambda line: line.strip(" ."), lines):
            pattern = r"\s*".join(".*" if word == "..." else rf"\b(\w{{{len(word)}}})\b" if re.fullmatch(ID, word) else
                                  r"\d+s" if re.fullmatch(r"\d+s", word) else re.escape(word) for word in line.split())
            found = next(filter(None, (re.fullmatch(pattern, each.strip()) for each in rest)), None)
            if not found:
                return False
            ids |= zip((word for word in line.split() if re.fullmatch(ID, word)), found.groups())
        self._real |= ids
        return True

    def type(self, command, shown, must_succeed):
        if service := re.fullmatch(r"sudo systemctl (enable --now|reload|restart) postern", command):
            self.systemctl(service[1])
        elif WATCHES.match(command) and any(shown):
            wait_until(lambda: self.shows(self.enter(command)[0], shown))
        else:
            output, status = self.enter(command)
            assert self.shows(output, shown), f"{command}\n{output}"
            assert status == 0 or (not must_succeed and status == 1 and any(shown)), f"{command}\n{output}"

    def follow(self, page):
        for block in page.blocks:
            name = re.match(r"# (\S+)\n", block.text) or re.search(r"`(\S+\.yaml)`:$", block.lead)
            if block.language == "yaml" and name:
                self.save(name[1], block.text)
            for command, shown in block.commands:
                if not RUN_ELSEWHERE.match(command):
                    self.type(command, shown, block.language == "sh")


@pytest.fixture
def trusted(net, ca):
    """The pages give no --upstream-ca, so the system trusts the stand-ins, and only them."""
    roots = net.directory()
    roots.chmod(0o755)
    shutil.copy(ca.path, roots / "ca-certificates.crt")
    seal.run("openssl", "rehash", roots)
    seal.run("mount", "--bind", roots, "/etc/ssl/certs")
    yield
    seal.run("umount", "--lazy", "/etc/ssl/certs")


@pytest.mark.parametrize("name, requests", [
    ("README.md", ["GET /repos/acme/site"]),
    ("docs/platform.md", ["GET /repos/acme/site/issues/12", "GET /repos/acme/site with the token"]),
    ("docs/sre.md", ["GET /repos/acme/site"]),
    ("docs/reviewers.md", ["POST /repos/acme/site/issues/12/comments"]),
    ("docs/openshell.md", ["GET /repos/acme/site with the token"]),
])
def test_a_page_works_as_it_is_written(postern, net, dns, trusted, keys, name, requests):
    github, denied = net.https("api.github.com", '{"full_name": "acme/site"}\n'), net.https("example.com")
    dns.set("down.example.com", net.address())
    token = keys.new("ghp_")
    # test_agents.py runs the real one.
    agent = postern.write(postern.directory / "tools/claude", '#!/bin/sh\necho "$ANTHROPIC_API_KEY" | grep .\n', 0o755)
    postern.env |= {"PATH": f"{postern.binary.parent}:{agent.parent}:{postern.env['PATH']}", "NO_COLOR": "1",
                    "GITHUB_TOKEN": token, "ANTHROPIC_API_KEY": keys.new("sk-ant-")}
    reader = Reader(postern, typed=IN_THE_READMES_SHELL if name == "README.md" else token)
    with contextlib.closing(reader.terminal):
        reader.follow(Page(name))
        reader.terminal.enter("wait")
    assert_no_sanitizer_report(reader.terminal.screen.text)
    assert not keys.found_in(reader.terminal.screen.text) and denied.saw_nothing
    assert requests == [request.line + " with the token" * (token in str(request.headers["Authorization"]))
                        for request in github.requests]
