"""Provider profiles, shipped and OpenShell's, with real clients."""

import json
from urllib.parse import parse_qs

import pytest
import yaml

from harness import NODE, SHARED, Response, endpoint, needs, needs_shared, policy, rules
from harness.keys import PLACEHOLDER, basic
from harness.models import anthropic
from harness.registries import npm_registry

OPENSHELL_PROFILES = sorted((SHARED / "vectors/providers").glob("*.yaml"))


def profile(*endpoints, **credential):
    return {"id": "mine", "credentials": [{"name": "key", "env_vars": ["T"], "required": True, **credential}],
            "endpoints": list(endpoints), "binaries": ["/**"]}


@needs_shared
@pytest.mark.parametrize("path", OPENSHELL_PROFILES, ids=[path.stem for path in OPENSHELL_PROFILES])
def test_openshell_profile_attaches_unchanged(postern, keys, path):
    credentials = yaml.safe_load(path.read_text()).get("credentials", [])
    provider = postern.write(path.name, path.read_bytes())
    if credentials:
        keys.store("it", "--profile", provider, value={credential["name"]: keys.new() for credential in credentials})
    result = postern.run("env", options=["--provider", "it" if credentials else provider])
    env = dict(line.split("=", 1) for line in result.ok().splitlines())
    assert all(PLACEHOLDER.search(env[name]) for credential in credentials for name in credential["env_vars"])


@needs_shared
def test_openshell_profile_allows_only_its_binaries_and_rules(postern, net, keys):
    server, token = net.https("integrate.api.nvidia.com", "ok"), keys.new("nvapi-")
    path = postern.write("nvidia.yaml", (SHARED / "vectors/providers/nvidia.yaml").read_bytes())
    result = postern.run("""url=https://integrate.api.nvidia.com/v1
        for method in POST DELETE; do curl -sS -X $method -H "Authorization: Bearer $NVIDIA_API_KEY" $url; done
        /usr/bin/python3 -c "import urllib.request as web; web.urlopen('$url')"
    """, options=["--provider", path], env={"NVIDIA_API_KEY": token})
    assert server.lines == ["POST /v1"] and server.requests[0].headers["Authorization"] == f"Bearer {token}"
    assert result.log.one(decision="allow")["policy"] == "_provider_nvidia"


@pytest.mark.parametrize("name, variable, url", [
    ("anthropic", "ANTHROPIC_AUTH_TOKEN", "api.anthropic.com/v1/models"),
    ("openai", "CODEX_API_KEY", "api.openai.com/v1"), ("pypi", "TWINE_PASSWORD", "upload.pypi.org/"),
    ("github", "GH_TOKEN", "api.github.com/user"), ("gitlab", "GITLAB_TOKEN", "gitlab.com/api/v4/projects/a%2Fb"),
    ("slack", "SLACK_APP_TOKEN", "slack.com/api/auth.test"), ("npm", "NPM_TOKEN", "registry.npmjs.org/@a%2fb"),
    ("google", "GEMINI_API_KEY", "generativelanguage.googleapis.com/v1"),
])
@pytest.mark.parametrize("is_stored", [False, True])
def test_shipped_profile_allows_and_binds_its_service(postern, net, keys, name, variable, url, is_stored):
    server, token = net.https(url.partition("/")[0], "ok"), keys.new()
    if is_stored:
        keys.store(name, *{"anthropic": ["--field=auth_token"], "slack": ["--field=app_token"]}.get(name, []),
                   value=token)
    result = postern.run(f'curl -sS -H "Authorization: Bearer ${variable}" https://{url}', options=["--provider", name],
                         env={} if is_stored else {variable: token})
    assert (result.ok(), result.stderr) == ("ok", "")
    assert server.requests[0].headers["Authorization"] == f"Bearer {token}"


@pytest.mark.parametrize("options, cause", [
    (["--provider=github"], "--provider github: token is missing: set GITHUB_TOKEN"),
    (["--provider=anthropic"], "set ANTHROPIC_API_KEY"), (["--provider=none"], "nothing is stored under this name"),
    (["--provider=none.yaml"], "cannot open none.yaml"),
    (["--provider=openai", "--secret=OPENAI_API_KEY@a.test"], "OPENAI_API_KEY is already given by openai"),
])
def test_provider_that_cannot_be_attached_is_named(postern, keys, options, cause):
    result = postern.run("true", options=options, env={"OPENAI_API_KEY": keys.new()})
    assert result.status == 125 and cause in result.stderr


@pytest.mark.parametrize("text, cause", [
    ("id: a\ncredentails: []", "p.yaml:2:1"), ("id: A", "p.yaml:1:5: id may hold only"), ("", "a profile is a mapping"),
    ("id: a\nendpoints: [{host: a.test}]", "port"),
    ("id: a\ncredentials: [{name: k, token_grant: {audience: x}}]", "token_grant is not supported"),
])
def test_bad_profile_is_refused_with_its_place(postern, text, cause):
    result = postern.run("true", options=["--provider", postern.write("p.yaml", text)])
    assert result.status == 125 and cause in result.stderr


def test_profile_names_a_header_a_parameter_and_a_place_in_the_path(postern, net, keys):
    server, token = net.https("api.test"), keys.new("123:")
    text = yaml.safe_dump(profile(endpoint("api.test"), header_name="X-Mine", query_param="auth",
                                  path_template="/bot{credential}/send"))
    result = postern.run('curl -sS -H "X-Mine: $T" "https://api.test/bot$T/send?auth=$T" https://api.test/say/$T',
                         options=["--provider", postern.write("p.yaml", "\ufeff" + text.replace("\n", "\r\n"))],
                         env={"T": token})
    assert server.lines == [f"GET /bot{token}/send?auth={token.replace(':', '%3A')}"]
    assert server.requests[0].headers["X-Mine"] == token
    assert result.log.one(decision="deny")["code"] == "credential_misplaced"


def test_credential_binding_binds_a_profile_without_endpoints(postern, net, keys):
    bound, other, token = net.https("api.test"), net.https("other.test"), keys.new()
    binding = policy(endpoint("api.test", protocol="rest", access="full", credential_binding={"provider": "mine"}),
                     endpoint("other.test"))
    result = postern.run("curl -sS -u x:$T https://api.test/ https://other.test/", policy=binding,
                         options=["--provider", postern.write("p.yaml", profile())], env={"T": token})
    assert bound.requests[0].headers["Authorization"] == basic(f"x:{token}") and other.saw_nothing
    assert result.log.one(decision="deny")["code"] == "credential_endpoint_mismatch"
    assert "which no --provider attaches" in postern.run("true", policy=binding).stderr
    path = postern.write("p.yaml", profile(endpoint("a.test")))
    assert "has endpoints of its own" in postern.run("true", policy=binding, options=["--provider", path],
                                                     env={"T": token}).stderr


def test_stored_profile_ignores_later_changes_to_its_file(postern, net, keys):
    other = net.https("other.test")
    keys.store("it", "--profile", postern.write("p.yaml", profile(endpoint("api.test"))), value=keys.new())
    postern.write("p.yaml", profile(endpoint("other.test")))
    result = postern.run("curl -sS -u x:$T https://other.test/", allow="other.test", options=["--provider", "it"])
    assert result.log.one(decision="deny")["code"] == "credential_endpoint_mismatch" and other.saw_nothing


def test_stored_hosts_replace_the_profiles(postern, net, keys):
    own, public = net.https("git.test"), net.https("gitlab.com")
    keys.store("work", "--profile", "gitlab", "--host", "git.test", value=keys.new("glpat-"))
    postern.run("curl -sS -u x:$GITLAB_TOKEN https://git.test/ https://gitlab.com/", allow=["git.test", "gitlab.com"],
                options=["--provider", "work"]).ok()
    assert len(own.requests) == 1 and public.saw_nothing


@needs("git")
def test_git_needs_no_set_up_and_pushes_only_where_a_policy_says_so(postern, net, keys):
    env = {"GITHUB_TOKEN": keys.new("ghp_"), "GITLAB_TOKEN": keys.new("glpat-")}
    github = net.git("github.com", authorization=basic(f"x-access-token:{env['GITHUB_TOKEN']}"))
    net.git("gitlab.com", authorization=basic(f"oauth2:{env['GITLAB_TOKEN']}"))
    options = {"options": ["--provider=github", "--provider=gitlab"], "env": env}
    postern.run("git clone -q https://github.com/repo.git && git ls-remote https://gitlab.com/repo.git", **options).ok()
    push = "git -C repo push -q origin main:copy"
    assert postern.run(push, **options).status != 0
    assert not github.reply.git("branch", "--list", "copy")
    pushes = policy(endpoint("github.com", protocol="rest", rules=rules("POST /repo.git/git-receive-pack")))
    postern.run(push, policy=pushes, **options).ok()
    assert github.reply.git("branch", "--list", "copy")


def test_slack_token_is_filled_in_its_form_field_alone(postern, net, keys):
    server, token = net.https("slack.com"), keys.new("xoxb-")
    result = postern.run("""url=https://slack.com/api/chat.postMessage
        curl -sS -d token=$SLACK_BOT_TOKEN -d text=$SLACK_BOT_TOKEN $url; curl -sS -d token=xoxb-stranger $url
    """, options=["--provider", "slack"], env={"SLACK_BOT_TOKEN": token})
    (form,) = [parse_qs(request.body.decode()) for request in server.requests]
    assert form["token"] == [token] and form["text"][0].startswith("xoxb-PSTRN0")
    assert result.log.one(decision="deny")["code"] == "foreign_credential"


@needs("npm")
def test_npm_token_goes_to_the_users_registry_and_not_the_projects(postern, net, keys):
    url, token = "https://npm.test/team", keys.new("npm_")
    packages = npm_registry(url)
    net.https("npm.test", lambda request: packages(request) if request.headers["Authorization"] == f"Bearer {token}"
              else Response(status=401))
    postern.write(postern.home / ".npmrc", f'\ufeff; mine\r\n@a:registry=https://a.test/\r\nregistry = "{url}/"\r\n')
    postern.write(".npmrc", "registry=https://other.test/\n")
    postern.write("package.json", "{}")
    postern.run(["npm", "install", "--no-audit", "@scope/greet"], options=["--provider", "npm"],
                env={"NPM_TOKEN": token}).ok()
    assert (postern.work / "node_modules/@scope/greet/index.js").exists()


def test_pypi_token_goes_to_the_configured_repository(postern, net, keys):
    server, token = net.https("pypi.test"), keys.new("pypi-")
    postern.write(postern.home / ".pypirc", "[pypi]\nrepository: https://pypi.test/upload/\n[b]\nrepository=https://b/")
    postern.run("curl -sS -u $TWINE_USERNAME:$TWINE_PASSWORD -F name=a $TWINE_REPOSITORY_URL",
                options=["--provider", "pypi"], env={"TWINE_PASSWORD": token}).ok()
    assert server.lines == ["POST /upload/"]
    assert server.requests[0].headers["Authorization"] == basic(f"__token__:{token}")


@pytest.fixture
def run_sdk(postern, node_modules):
    return lambda source, provider, env: postern.run([NODE, "-e", source], env=env, options=[
        "--provider", provider, "--read", node_modules, "--env", f"NODE_PATH={node_modules}"]).ok()


@needs("node")
def test_anthropic_sdk_streams_a_message(run_sdk, net, keys):
    server, key = net.https("api.anthropic.com", anthropic("ls")), keys.new("sk-ant-api03-", 95)
    output = run_sdk("""new (require('@anthropic-ai/sdk'))().messages
        .stream({ model: 'mock', max_tokens: 9, messages: [{ role: 'user', content: process.env.ANTHROPIC_API_KEY }] })
        .finalMessage().then((message) => console.log(JSON.stringify(message.content[0].input)))
    """, "anthropic", {"ANTHROPIC_API_KEY": key})
    assert json.loads(output) == {"command": "ls"}
    assert keys.found_in(str(server.requests[0].headers)) and not keys.found_in(server.requests[0].body)


@needs("node")
def test_openai_sdk_gets_a_completion(run_sdk, net, keys):
    key = keys.new("sk-proj-", 156)
    server = net.https("api.openai.com", lambda request: {
        "choices": [{"message": {"role": "assistant", "content": request.headers["Authorization"]}}]})
    output = run_sdk("""new (require('openai'))().chat.completions.create({ model: 'mock', messages: [] })
        .then((reply) => console.log(reply.choices[0].message.content === `Bearer ${process.env.OPENAI_API_KEY}`))
    """, "openai", {"OPENAI_API_KEY": key})
    assert output == "true\n" and server.requests[0].headers["Authorization"] == f"Bearer {key}"
