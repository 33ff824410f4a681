"""Everyday tools work unchanged, and their users learn why something was denied."""

import base64
import os
import subprocess

import pytest

from harness import SERVERS, Response, as_each_user, endpoint, needs, policy, rules
from harness.registries import npm_registry

IDENTITY = "-c user.name=Test -c user.email=test@example.com"


@as_each_user
def test_git_clones_under_a_rule_that_names_git(postern, net):
    net.git("git.test")
    fetch_only = rules("GET /**/info/refs", "POST /**/git-upload-pack")
    result = postern.run("git clone https://git.test/repo.git",
                         policy=policy(endpoint("git.test", protocol="rest", rules=fetch_only),
                                       binaries=["/usr/bin/git"]))
    result.ok()
    assert (postern.work / "repo/README").read_text() == "hello\n"
    assert {record["decision"] for record in result.log} == {"allow"}


@pytest.mark.parametrize("origin", ["h1", "h2"])
@pytest.mark.parametrize("client", ["HTTP/1.1", "HTTP/2"])
def test_git_pushes_5_mb_with_a_token_that_it_never_holds(postern, net, client, origin):
    server = net.git("git.test", http2=origin == "h2",
                     authorization="Basic " + base64.b64encode(b"x:made-up-real-token").decode())
    postern.write("large", os.urandom(5_000_000))
    result = postern.run(f"""set -e
        git clone -q -c http.version={client} https://x:$TOKEN@git.test/repo.git
        cd repo; mv ../large .; git add large; git {IDENTITY} commit -qm Large; git push -q; git rev-parse HEAD
        """, allow="git.test", secrets={"TOKEN@git.test": "made-up-real-token"})
    assert result.ok().strip() == server.reply.git("rev-parse", "main")


def test_git_shows_why_it_was_denied(postern, net):
    server = net.git("git.test")
    result = postern.run("git clone https://git.test/repo.git 2>&1")
    record = result.log.one(decision="deny")
    assert record["reason"] in result.stdout and record["id"] in result.stdout
    assert server.saw_nothing


NPM_INSTALL = "npm install --no-audit --no-update-notifier --registry https://npm.test/ @scope/greet 2>&1"


@pytest.mark.slow
def test_npm_installs_a_scoped_package(postern, net):
    server = net.https("npm.test", npm_registry("https://npm.test"))
    result = postern.run(f"{NPM_INSTALL} && node -p 'require(\"@scope/greet\")'", allow="npm.test")
    assert result.ok().endswith("hello\n")
    assert server.lines[0] == "GET /@scope%2fgreet"


@pytest.mark.slow
def test_npm_shows_the_setting_that_its_encoded_slash_needs(postern, net):
    server = net.https("npm.test")
    result = postern.run(NPM_INSTALL, policy=policy(endpoint("npm.test", protocol="rest", access="read-only")))
    assert "allow_encoded_slash" in result.stdout
    assert result.log.where(decision="deny")[-1]["id"] in result.stdout
    assert server.saw_nothing


@pytest.mark.slow
def test_the_summary_says_what_pip_keeps_quiet_about(postern, net):
    server = net.https("pypi.test")
    result = postern.run("python3 -m pip download --disable-pip-version-check -i https://pypi.test/simple greet 2>&1")
    record = result.log.one(decision="deny")
    assert record["reason"] in result.stderr and record["id"] in result.stderr
    assert server.saw_nothing


def test_the_denial_of_a_redirect_names_the_request_that_led_there(postern, net):
    net.https("api.test", Response(status=302, headers={"Location": "https://cdn.test/blob?signature=private"}))
    cdn = net.https("cdn.test")
    result = postern.run("curl -sSL https://api.test/download", allow="api.test")
    reason = result.log.one(decision="deny")["reason"]
    assert "cdn.test" in reason and "api.test/download" in reason and reason in result.ok()
    assert "private" not in str(result.log) + result.stderr
    assert cdn.saw_nothing


@needs("ssh")
@pytest.mark.usefixtures("node_modules")
def test_ssh_needs_no_set_up(postern, net):
    key = net.directory() / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    net.node("ssh.test", SERVERS / "ssh.cjs", port=22, env={"HOST_KEY": key})
    postern.write("known_hosts", "ssh.test " + key.with_suffix(".pub").read_text())
    result = postern.run("ssh -o UserKnownHostsFile=known_hosts ssh.test uptime", allow="ssh.test:22")
    assert result.ok() == "ran uptime"
    assert result.log.one(decision="allow")["binary"] == "/usr/bin/ssh"


@as_each_user
def test_a_c_program_builds_and_runs(postern):
    postern.write("main.c", '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d", answer()); }\n')
    postern.write("answer.c", "int answer(void) { return 42; }\n")
    postern.write("Makefile", "CC = gcc\nmain: main.o answer.o\n")
    result = postern.run("make -s -j2 && ./main")
    assert (result.ok(), result.stderr) == ("42", "")
    assert (postern.work / "main").stat().st_uid == postern.user.uid
