"""Every link, command and option that a page names exists."""

import re

import pytest

from harness import REPOSITORY
from harness.markdown import PAGES, Page
from reference.commands import read_commands

# `postern` where a command can start, and its words up to whatever ends it.
INVOCATION = re.compile(r"""(?:^|[|;&(] *|=\S+ +|\bsudo +)postern +((?:'[^']*'|"[^"]*"|\S\|\S|[^|;&#)'"])*)""")
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# Those that pages name without their program.
OTHER_PROGRAMS_OPTIONS = {
    "--approval-mode", "--cpu", "--memory", "--dangerously-skip-permissions", "--sandbox", "--settings", "--no-sandbox",
    "--security-opt", "--disable-ebpf",
    "--detach", "--user", "--userns", "--privileged",
}
each_page = pytest.mark.parametrize("name", PAGES)


@pytest.fixture(scope="module")
def top(binary):
    return read_commands(str(binary))


def options_of(command):
    return {name for each in command.walk() for option in each.options for name in option.names}


def unknown_words(top, arguments):
    command, words = top, re.sub(r"""'[^']*'|"[^"]*"|\\\n""", " ", arguments).split()
    while words and (child := next((child for child in command.children if child.words[-1] == words[0]), None)):
        command, words = child, words[1:]
    if words and command.children and not command.arguments and re.fullmatch("[a-z][a-z-]*", words[0]):
        return {words[0]}
    own = words[:words.index("--")] if "--" in words else words
    return set(OPTION.findall(" ".join(own))) - options_of(command)


@each_page
def test_links_lead_somewhere(name):
    page = Page(name)
    for link in page.links:
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.path.parent / file if file else page.path
            assert target.exists() and (not anchor or anchor in Page(target).anchors), link


def test_every_page_is_linked_from_another():
    linked = {(page.path.parent / link.partition("#")[0]).resolve() for page in map(Page, PAGES) for link in page.links}
    assert not [name for name in PAGES if name.startswith("docs/") and REPOSITORY / name not in linked]


@each_page
def test_commands_and_options_exist(top, name):
    page = Page(name)
    for text in [*page.spans, *(command for block in page.blocks for command, _ in block.commands)]:
        for arguments in INVOCATION.findall(text):
            assert not unknown_words(top, arguments), text
        if script := re.match(r"(?:sudo )?(scripts/[\w./-]+)", text):
            assert (REPOSITORY / script[1]).exists(), text
    bare = {option[0] for option in map(OPTION.match, page.spans) if option}
    assert sorted(bare - options_of(top) - OTHER_PROGRAMS_OPTIONS) == []


def test_the_check_notices_what_does_not_exist(top):
    [arguments] = INVOCATION.findall("KEY=x postern run --alow a.test --ask -- curl --fail | sort --stable")
    assert unknown_words(top, arguments) == {"--alow"}
    assert unknown_words(top, "policy show") == {"show"} and unknown_words(top, "ps --ask") == {"--ask"}
