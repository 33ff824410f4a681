"""The real Claude Code and Codex finish a turn under their presets, against stand-ins for their models."""

import pytest

from harness import SERVERS, as_each_user
from harness.models import anthropic

pytestmark = pytest.mark.slow

KEY = "made-up-real-key"


@pytest.fixture
def run_agent(postern, node_modules):
    def run(preset, secret, *command):
        return postern.run(command, options=["--preset", preset, "--read", node_modules], secrets={secret: KEY},
                           env={"PATH": f"{node_modules}/.bin:{postern.env['PATH']}"})

    return run


@pytest.fixture
def claude(net, run_agent):
    def turn(shell_command):
        server = net.https("api.anthropic.com", anthropic(shell_command))
        return server, run_agent("claude-code", "ANTHROPIC_API_KEY@api.anthropic.com",
                                 "claude", "-p", "hi", "--dangerously-skip-permissions")

    return turn


@pytest.fixture
def codex(net, run_agent):
    def turn(shell_command, sandbox="danger-full-access"):
        server = net.node("api.openai.com", SERVERS / "openai.cjs", env={"COMMAND": shell_command})
        return server, run_agent("codex", "CODEX_API_KEY@api.openai.com",
                                 "codex", "exec", "--skip-git-repo-check", "--sandbox", sandbox, "hi")

    return turn


@as_each_user
def test_claude_code_runs_a_command_and_never_holds_the_key(postern, claude):
    server, result = claude("echo $((6 * 7)) $ANTHROPIC_API_KEY | tee answer")
    assert result.ok().startswith("It said: 42 ") and result.stderr == ""
    assert (postern.work / "answer").read_text().startswith("42 ")
    prompts = [request for request in server.requests if request.path == "/v1/messages"]
    assert {request.headers["x-api-key"] for request in prompts} == {KEY}
    assert KEY not in result.stdout and KEY.encode() not in prompts[-1].body
    assert not result.log.where(decision="deny")


def test_a_command_of_claude_codes_does_not_get_its_rights(claude):
    server, result = claude("curl -s -o /dev/null -w %{http_code} https://api.anthropic.com/v1/models")
    assert result.ok() == "It said: 403\n"
    assert "GET /v1/models" not in server.lines


@as_each_user
def test_codex_runs_a_command_and_never_holds_the_key(postern, codex):
    server, result = codex("echo $((6 * 7)) $CODEX_API_KEY | tee answer")
    assert "\n42" in result.ok() and KEY not in result.stdout
    assert (postern.work / "answer").read_text().startswith("42")
    seen = {(event["upgrade"], event["authorization"]) for event in server.events(1)}
    assert seen == {("websocket", f"Bearer {KEY}")}
    assert "own sandbox" not in result.stderr
    assert {record["host"] for record in result.log} <= {"api.openai.com", "chatgpt.com"}


def test_the_user_is_told_when_codexs_own_sandbox_cannot_start(postern, codex):
    _, result = codex("touch made", sandbox="workspace-write")
    assert not (postern.work / "made").exists()
    assert result.stderr.startswith("postern: Codex's own sandbox cannot start")
    assert "--sandbox danger-full-access" in result.stderr
