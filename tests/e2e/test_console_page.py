"""The console's page, in headless Chromium."""

import json
import signal

import pytest

from harness import CURL, endpoint, needs, policy, rules
from harness.console import Browser, Console
from harness.logs import denial, lines, record
from harness.models import calling, stream
from harness.programs import compile_c

pytestmark = [pytest.mark.slow, needs("chromium")]

STATUS = "curl -so /dev/null -w '%{http_code}'"
MARKUP = "<img src=x onerror=alert(1)><b id=planted>bold</b>"
NOTHING_PLANTED = "return await page.locator('main img, #planted').count() === 0"


@pytest.fixture(scope="module")
def chromium(sealed, node_modules):
    (sealed / "browser").mkdir(exist_ok=True)
    process = Browser(sealed / "browser")
    yield process
    process.wait()


@pytest.fixture
def browser(chromium):
    """The test fails if the page throws an error or breaks its own content policy."""
    yield chromium
    assert chromium("const found = faults(); await open('about:blank'); return found") == []


@pytest.fixture
def console(postern, browser):
    started = Console(postern)
    browser.open(started.link)
    browser("await see('No decisions yet')")
    return started


@pytest.fixture
def server(net):
    return net.https("api.test")


@pytest.fixture
def shell(postern, server):
    reads = policy(endpoint("api.test", protocol="rest", rules=rules("GET /user")), binaries=[CURL])
    return postern.shell(policy=reads, options=["--name", "agent"], log=False)


def show_log(postern, browser, records, **options):
    log = postern.write("decisions.jsonl", lines(records))
    browser.open(Console(postern, "--log", log).link, **options)
    return log


def test_a_denial_appears_and_its_approval_admits_the_retry_but_no_sibling(console, browser, shell, server):
    assert shell.sh(f"{STATUS} https://api.test/repos/o/r/issues") == "403"
    diff = browser("""
        await row('/repos/o/r/issues').click();
        await click('Review this request');
        const diff = await details().locator('.diff').innerText();
        await click('Approve');
        await see('Approved: GET /repos/o/r/issues');
        return diff""")
    assert "/repos/o/r/issues" in diff and server.saw_nothing
    assert shell.sh(f"{STATUS} https://api.test/repos/o/r/issues") == "200"
    assert shell.sh(f"{STATUS} https://api.test/repos/o/r/hooks") == "403"
    browser("await click('Undo'); await see('Undone')")
    assert shell.sh(f"{STATUS} https://api.test/repos/o/r/issues") == "403"
    assert server.lines == ["GET /repos/o/r/issues"]


def test_the_keyboard_alone_approves_for_a_while_mutes_and_undoes(postern, console, browser, shell):
    shell.sh(f"{STATUS} https://api.test/second; {STATUS} https://api.test/first")
    browser("""
        await see('2 deny');
        await press('/');
        await page.keyboard.type('first');
        await see('1 decision ');
        await press('Enter');
        await see('Review this request');
        await press('a', 'Enter');
        await see('What an approval changes');
        await press('a', 'Tab', 'ArrowDown', 'Shift+Tab', 'Enter');
        await see('Approved: GET /first');
        await details().getByRole('heading', { name: 'GET /second' }).waitFor();
        await press('m', 'Enter');
        await see('Nothing to review')""")
    mute, approval = console.line().result("history")
    assert mute["action"] == "mute" and approval["expires"] - approval["time"] == pytest.approx(900, abs=5)
    assert shell.sh(f"{STATUS} https://api.test/first") == "200"
    browser("await press('5'); await row('/first').waitFor(); await press('j', 'u', 'Enter'); await see('Undone')")
    assert shell.sh(f"{STATUS} https://api.test/first") == "403"


def test_a_diff_that_has_changed_since_it_was_shown_is_not_applied(postern, console, browser, server):
    file = postern.write("rules.yaml", policy(endpoint("api.test", protocol="rest", rules=rules("GET /user"))))
    postern.run(f"{STATUS} https://api.test/repos", policy=file, log=False)
    browser("await tab('Review'); await see('What an approval changes')")
    edited = postern.write(file, file.read_text() + "# Edited meanwhile\n").read_text()
    browser("await click('Approve'); await page.locator('#toast .bad').waitFor(); await see('Edited meanwhile')")
    assert file.read_text() == edited


@pytest.mark.parametrize("button, status", [("Approve", "200"), ("Reject", "403")])
def test_a_held_request_waits_for_the_button(postern, console, browser, server, button, status):
    asks = policy(endpoint("api.test", protocol="rest", rules=[{"ask": {"method": "DELETE", "path": "/**"}}]))
    run = postern.start(f"{STATUS} -X DELETE https://api.test/repos/o/r", policy=asks, log=False)
    browser("await tab('Holds'); await row('denied in').waitFor(); await see('A rule says to ask')")
    assert server.saw_nothing
    browser("await click(button); await see('No request is waiting')", button=button)
    assert run.finish().ok() == status
    assert len(server.lines) == (button == "Approve")


def test_html_in_a_path_an_argument_and_a_command_is_text(postern, console, browser, server):
    tools = policy(endpoint("api.test", protocol="mcp", path="/mcp", rules=[{"allow": {"method": "initialize"}}]))
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "save", "arguments": {"a": MARKUP}}}
    shell = postern.start([postern.write(MARKUP, "#!/bin/sh\nexec sh", 0o755)], policy=tools, log=False)
    path = "/<img/src=x/onerror=alert(1)>"
    shell.sh(f"curl -s --json '{json.dumps(call)}' https://api.test/mcp; curl -s 'https://other.test{path}'")
    for script in ("await row(path).click(); await details().getByText(path).first().waitFor()",
                   "await tab('Review'); await row('save').click(); await see(MARKUP)",
                   "await row('other.test').click(); await details().getByText(path).first().waitFor()",
                   "await tab('Sandboxes'); await see(MARKUP)"):
        assert browser(f"{script}; {NOTHING_PLANTED}", MARKUP=MARKUP, path=path)
    assert server.saw_nothing


def test_html_and_direction_marks_in_any_key_of_the_log_are_text(postern, browser):
    keys = "sandbox binary script host method tool policy code reason error layer address".split()
    show_log(postern, browser, [denial(path=f"/{MARKUP}\u202efdp.exe", **dict.fromkeys(keys, MARKUP)),
                                record(time=7, host={"a": 1}, credentials=3, decision="constructor", binary=[])])
    text = browser("await row('constructor').click(); await row('deny').click(); return details().innerText()")
    assert f"/{MARKUP}\\u{{202e}}fdp.exe" in text and "\u202e" not in text
    assert browser(NOTHING_PLANTED)


def test_the_keyboard_alone_freezes_resumes_and_stops(postern, console, browser, shell):
    def state():
        return json.loads(postern.cli("ps", "--json").ok())["state"]

    browser("await press('4'); await see('Freeze'); await press('f', 'Enter'); await see('Resume')")
    assert state() == "frozen"
    browser("await press('f', 'Enter'); await see('Freeze'); await press('s', 'Enter'); await see('Stop agent?');"
            "await press('Enter'); await page.getByRole('dialog').waitFor({ state: 'hidden' })")
    assert state() == "running"
    browser("await press('s', 'Enter', 'Tab', 'Enter'); await see('No sandbox is running')")
    assert shell.finish().status != 0


def test_a_denial_and_its_suggestion_show_the_prompt_and_the_call_behind_them(postern, console, browser, net):
    fetch = "curl -s https://other.test/page"
    net.https("model.test", stream([calling(1, fetch, description=MARKUP)], "tool_use"))
    postern.write("request.json", json.dumps({"messages": [{"role": "user", "content": "Fetch it."}]}))
    postern.run(f"curl -s https://model.test/v1/messages -d @request.json; bash -c '{fetch}'", allow="model.test",
                log=False)
    for script in ("await row('other.test').click()", "await click('Review this request')"):
        chain = browser(f"{script}; await see('Fetch it.'); return details().locator('.chain').innerText()")
        assert all(part in chain for part in (MARKUP, "It called Bash", fetch)) and browser(NOTHING_PLANTED)


def test_a_finding_leads_to_its_quarantined_sandbox_and_what_was_seen(postern, console, browser):
    compile_c("attempt", postern.work / "attempt")
    postern.expects_findings = True
    shell = postern.shell(options=["--quarantine"], log=False)
    shell.send("./attempt init_module delete_module\n")
    browser("""
        await click('findings');
        await row('init_module').click();
        await click('Go to the sandbox');
        await row('quarantined').waitFor();
        await details().getByText('delete_module').waitFor();
        await click('Resume');
        await row('running').waitFor()""")
    assert shell.sh("echo awake").endswith("awake\n")


def test_the_token_leaves_the_address_and_no_request_carries_it_in_a_url(console, browser):
    address, urls, cookies = browser("""
        const urls = [];
        page.on('request', (request) => urls.push(request.url()));
        page.on('websocket', (socket) => urls.push(socket.url()));
        await page.reload();
        await see('No decisions yet');
        return [page.url(), urls, await page.context().cookies()]""")
    assert console.token not in address + "".join(urls) and cookies == []
    assert all(url.partition("://")[2].startswith(f"127.0.0.1:{console.port}/") for url in urls)
    browser.open(console.origin)
    browser("await see('This page needs its link')")


def test_a_lost_console_is_shown_and_the_next_ones_link_is_taken(postern, console, browser):
    console.process.signal(signal.SIGINT)
    console.process.finish().ok()
    browser("await see('may be out of date')")
    link = Console(postern, "--listen", str(console.port)).link
    browser("await see('This page needs its link'); await page.goto(link); await see('No decisions yet')", link=link)


def test_100000_decisions_are_counted_searched_paged_and_followed(postern, browser):
    def made(number):
        time = f"2027-01-02T13:{number // 6000:02}:{number % 6000 / 100:09.6f}Z"
        return (record if number % 1000 else denial)(path=f"/item/{number}/", time=time)

    log = show_log(postern, browser, map(made, range(100_000)))
    assert browser("await see('100,000 decisions'); await row('/item/99999/').waitFor(); return rows().count()") == 300
    browser("await click('Older'); await row('/item/99699/').waitFor(); await click('Back to the latest')")
    browser("await click('deny'); await see('100 decisions'); await page.getByRole('searchbox').fill('item/7000/');"
            "await see(/^1 decision · 1 deny$/); await click('Pause')")
    with log.open("a") as file:
        file.write(lines([denial(path="/item/7000/again")]))
    assert browser("await see('Show 1 new'); return rows().count()") == 1
    browser("await click('Pause'); await row('again').waitFor()")


def test_a_narrow_dark_screen_shows_the_list_or_the_details_and_never_scrolls_sideways(postern, browser):
    show_log(postern, browser, [denial(path="/" + "long" * 200)], viewport={"width": 360, "height": 640},
             colorScheme="dark")
    look = "return page.evaluate(() => [document.body.scrollWidth, getComputedStyle(document.body).backgroundColor])"
    width, dark = browser(f"await row('long').waitFor(); {look}")
    assert browser("await row('long').click(); await see('no rule allows it'); return rows().count()") == 0
    assert browser(look) == [width, dark] and width == 360
    assert browser(f"await press('Escape'); await row('long').waitFor(); await click('Theme'); {look}")[1] != dark
