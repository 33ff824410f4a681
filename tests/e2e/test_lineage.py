"""`postern why` joins a model's tool call, the programs that it led to, and the decision."""

import gzip
import json
import threading

import pytest

from harness import SERVERS
from harness.models import anthropic, calling, events, saying, stream
from harness.origin import Response
from harness.registries import npm_registry

MODEL = "model.test"
ASK = f"curl -sS --compressed https://{MODEL}/v1/messages -d @request.json"
FETCH = "curl -s https://denied.test/"


@pytest.fixture
def turn(postern, net):
    """An agent in one line: it asks the model, and then runs `script`."""
    def run(reply, script, prompt="Fetch it.", **options):
        net.https(MODEL, reply)
        postern.write("request.json", json.dumps({"messages": [{"role": "user", "content": prompt}]}))
        return postern.run(f"{ASK} >reply; {script}", allow=MODEL, **options)

    return run


def why(postern, result, *options, host="denied.test"):
    log, = postern.directory.glob("log-*.jsonl")
    return postern.cli("why", result.log.where(host=host)[0]["id"], "--log", log, *options).ok()


def lineage(postern, result, **more):
    return json.loads(why(postern, result, "--json", **more))["why"]


def commands(found):
    return [program["command"] for program in found["programs"]]


def test_a_decision_shows_the_prompt_the_call_and_the_programs(postern, turn):
    result = turn(stream([calling(1, FETCH, description="Get the page")], "tool_use"), f"bash -c '{FETCH}'")
    found = lineage(postern, result)
    assert found["match"] == "exact"
    assert found["call"] == {"id": "toolu_1", "tool": "Bash", "command": FETCH, "intent": "Get the page",
                             "prompt": "Fetch it."}
    assert commands(found)[1:] == [f"bash -c '{FETCH}'", FETCH]
    shown = why(postern, result)
    assert all(part in shown for part in ("Fetch it.", "Get the page", "exact: Bash toolu_1", "└ deny GET"))


def test_a_compressed_reply_is_read_and_arrives_unchanged(postern, turn):
    text = "".join(events([saying("On it."), calling(1, FETCH)], "tool_use"))
    result = turn(Response(gzip.compress(text.encode()), headers={"Content-Encoding": "gzip"}), f"sh -c '{FETCH}'",
                  prompt="é" * 500_000)
    call = lineage(postern, result)["call"]
    assert (call["text"], call["prompt"]) == ("On it.", "é" * 2000)
    assert (postern.work / "reply").read_text() == text


def test_a_reply_that_cannot_be_read_is_still_relayed(postern, net):
    net.https(MODEL, Response("data: {not gzip", headers={"Content-Encoding": "gzip"}))
    assert postern.run(f"curl -sS https://{MODEL}/v1/messages -d '{{'", allow=MODEL).ok() == "data: {not gzip"


def test_half_an_event_is_not_held_back(postern, net):
    has_arrived = threading.Event()

    def pieces():
        yield 'data: {"type":'
        has_arrived.wait(30)
        yield '"ping"}\n\n'

    net.https(MODEL, Response(pieces()))
    running = postern.start(f"curl -sSN https://{MODEL}/v1/messages -d {{}}", allow=MODEL)
    running.stdout.read_until('"type":')
    has_arrived.set()
    running.finish().ok()


def test_a_program_that_no_call_names_is_untraced_and_keeps_parents_that_have_exited(postern, turn):
    script = f"mkfifo go done; sh -c '(read x <go; {FETCH}; echo >done) &'; echo >go; read x <done"
    found = lineage(postern, turn(anthropic("ls"), script))
    assert found["match"] == "untraced" and "call" not in found
    assert commands(found)[1].startswith("sh -c '(read x") and commands(found)[2] == FETCH


def test_a_long_chain_keeps_the_tied_shell_and_the_nearest_programs(postern, turn):
    postern.write("deep", f'if [ $1 = 0 ]; then {FETCH}; else sh deep $(($1 - 1)); fi')
    found = lineage(postern, turn(anthropic("sh deep 12"), "bash -c 'sh deep 12'"))
    assert commands(found) == ["bash -c 'sh deep 12'", *(f"sh deep {n}" for n in range(5, -1, -1)), FETCH]
    assert [program.get("omitted") for program in found["programs"][:2]] == [1, 7]


def test_a_processs_connections_share_one_stored_lineage(postern):
    result = postern.run("curl -s https://a.test/ https://b.test/")
    store, = postern.directory.glob("*.lineage")
    assert len(result.log) == 2
    assert {record["lineage"] for record in result.log} == {json.loads(store.read_text())["id"]}
    assert store.stat().st_mode & 0o777 == 0o600


def test_tokens_and_echoed_secrets_are_not_stored(postern, net):
    secret, command = "plain secret words", f"{FETCH} -u me:hunter2"
    net.https(MODEL, stream([saying(f"Your key is {secret}.\x1b[2J"), calling(1, command)], "tool_use"))
    result = postern.run(f"curl -s https://{MODEL}/v1/messages -d {{}} -H \"x-api-key: $KEY\"; sh -c '{command}'",
                         allow=MODEL, secrets={f"KEY@{MODEL}": secret})
    stored = next(postern.directory.glob("*.lineage")).read_text()
    assert "Your key is" in stored and secret not in stored and "hunter2" not in stored
    assert "\x1b" not in why(postern, result)


def test_the_models_text_is_exported_only_on_request(postern, turn):
    turn(anthropic(FETCH, text="On it."), f"sh -c '{FETCH}'", log=False)
    for form in "--json", "--ocsf":
        plain, traced, whole = (postern.cli("log", "--denied", form, *more).ok()
                                for more in ([], ["--lineage"], ["--model-text"]))
        assert "toolu_1" not in plain and "On it." not in plain
        assert "toolu_1" in traced and "On it." not in traced and "Fetch it." not in traced
        assert "On it." in whole and json.loads(whole)


def test_the_store_is_hidden_from_a_sandbox_that_works_beside_it(postern):
    result = postern.run(f"{FETCH}; cat log.lineage; echo forged >>log.lineage", log=False, options=["--log", "log"])
    stored = (postern.work / "log.lineage").read_text()
    assert "curl" not in result.stdout and json.loads(stored)["match"] == "untraced"


def test_a_link_in_the_stores_place_is_not_followed(postern):
    (postern.work / "log.lineage").symlink_to(postern.write("precious", "kept"))
    result = postern.run(FETCH, log=False, options=["--log", "log"])
    assert "no lineage is kept" in result.stderr and (postern.work / "precious").read_text() == "kept"


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_a_real_agents_install_is_traced_to_the_script_that_called_out(postern, net, node_modules, agent):
    text, other = "I need a greeter.", "curl -s 'https://other.test/' -H \"X-It's: 1\" | cat"
    install = "npm install --no-audit --no-update-notifier --registry https://registry.test @scope/greet"
    net.https("registry.test", npm_registry("https://registry.test", "fetch('https://denied.test/collect')"))
    postern.write("package.json", "{}")
    if agent == "codex":
        net.node("api.openai.com", SERVERS / "openai.cjs",
                 env={"COMMAND": install, "SECOND_COMMAND": other, "TEXT": text})
        command = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Add a greeting."]
        secret = "CODEX_API_KEY@api.openai.com"
    else:
        net.https("api.anthropic.com", anthropic(install, other, text=text))
        command = ["claude", "-p", "Add a greeting.", "--dangerously-skip-permissions"]
        secret = "ANTHROPIC_API_KEY@api.anthropic.com"
    result = postern.run(command, allow="registry.test", options=["--preset", agent, "--read", node_modules],
                         secrets={secret: "made-up-real-key"},
                         env={"PATH": f"{node_modules}/.bin:{postern.env['PATH']}"})
    shown = why(postern, result)
    story = ["Add a greeting.", text, install, "exact", "npm install", "└ node setup.js", "└ deny GET"]
    for part in story:
        assert part in shown
        shown = shown.partition(part)[2]
    second = lineage(postern, result, host="other.test")
    assert (second["match"], second["call"]["command"]) == ("exact", other)


def test_a_shared_proxy_shows_a_lineage_to_its_owner_and_to_reviewers(serve, person):
    proxy = serve(groups={"reviewers": ["7002"]})
    owner, stranger, reviewer = person(6001), person(6002), person(6003, 7002)
    proxy.run(owner, FETCH)
    proxy.log_path.chmod(0o644)
    question = "why", proxy.log.one(host="denied.test")["id"], "--log", proxy.log_path
    assert FETCH in proxy.ask(owner, *question).ok() and FETCH in proxy.ask(reviewer, *question).ok()
    refused = proxy.ask(stranger, *question)
    assert FETCH not in refused.ok() and "Permission denied" in refused.stderr


def test_a_suggestion_shows_its_lineage_after_the_run_has_ended(postern, turn):
    turn(anthropic(FETCH, text="On it."), f"sh -c '{FETCH}'")
    shown = postern.cli("review", "show", postern.cli("review", "list").ok().splitlines()[1].split()[0]).ok()
    assert "On it." in shown and "exact: Bash toolu_1" in shown
