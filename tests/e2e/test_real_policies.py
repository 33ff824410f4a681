"""Policies that others wrote for OpenShell run, and do not only load."""

import pytest
import yaml

from harness import SHARED, as_each_user, needs_shared

pytestmark = needs_shared

FOLDER = SHARED / "conformance/real-policies"
STATUS = "curl -sS -o /dev/null -w '%{http_code} '"


def text_of(name):
    return (FOLDER / f"{name}.yaml").read_text()


@as_each_user
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.yaml")))
def test_a_shell_works_as_the_user_that_the_policy_names_and_reaches_nothing_else(postern, net, dns, name):
    server, document = net.https("unlisted.test"), yaml.safe_load(text_of(name))
    result = postern.run(f"set -e; id -un >made; touch /tmp/a $HOME/a; {STATUS} https://unlisted.test/",
                         policy=text_of(name))
    assert result.ok() == "403 "
    assert server.saw_nothing and not dns.queries
    made = postern.work / "made"
    assert made.stat().st_uid == postern.user.uid
    if document.get("process", {}).get("run_as_user") == "sandbox":
        assert made.read_text() == "sandbox\n"


@as_each_user
def test_the_quickstart_lets_curl_read_github_and_no_more(postern, net):
    server = net.https("api.github.com")
    result = postern.run(f"touch /sandbox/a && {STATUS} https://api.github.com/zen; "
                         f"{STATUS} -d x https://api.github.com/repos/o/r/issues",
                         policy=text_of("openshell-quickstart"))
    assert result.ok() == "200 403 " and server.lines == ["GET /zen"]


def test_git_may_clone_but_not_push(postern, net):
    server = net.git("github.com")
    result = postern.run("git clone -q https://github.com/repo.git && cd repo && cat README && "
                         "! git push -q origin HEAD:refs/heads/other", policy=text_of("community-openclaw"))
    assert result.ok() == "hello\n"
    assert result.log.one(decision="deny")["path"] == "/repo.git/git-receive-pack"
    assert server.reply.git("branch", "--format=%(refname:short)") == "main"


def test_a_service_on_the_host_takes_only_the_listed_requests(postern, net):
    server = net.http(None, address="127.0.0.1", port=9090)
    result = postern.run(f"for path in build push; do {STATUS} -d x http://host.openshell.internal:9090/$path; done",
                         policy=text_of("fullsend-host-api-restricted"))
    assert result.ok() == "200 403 " and server.lines == ["POST /build"]


def test_gitlabs_encoded_project_path_arrives_encoded(postern, net):
    server = net.https("gitlab.com")
    postern.run("curl -sSf https://gitlab.com/api/v4/projects/a%2Fb", policy=text_of("fullsend-gitlab-retro")).ok()
    assert server.lines == ["GET /api/v4/projects/a%2Fb"]


def test_redis_is_reached_on_a_private_address(postern, net):
    net.tcp("redis.openshell.demo", 6379, lambda stream: stream.recv(6) and stream.sendall(b"+PONG"),
            address=net.address("private"))
    result = postern.run(["bash", "-c", "exec 3<>/dev/tcp/redis.openshell.demo/6379; echo PING >&3; cat <&3"],
                         policy=text_of("openshell-redis"))
    assert result.ok() == "+PONG"


def test_a_host_behind_a_missing_fail_closed_middleware_is_denied(postern, net):
    guarded, free = net.https("httpbin.org"), net.https("httpbingo.org")
    result = postern.run(f"for host in httpbin httpbingo; do {STATUS} -d x https://$host.org/anything; done",
                         policy=text_of("openshell-content-guard"))
    assert result.ok() == "403 200 "
    assert guarded.saw_nothing and free.lines == ["POST /anything"]
