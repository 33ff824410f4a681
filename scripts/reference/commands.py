"""The tree of commands, with the options and arguments that each takes."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from .help_text import Help, Row, parse_help

REPEATS = " *"
OPTION_IN_USAGE = re.compile(r"(--[a-z][\w-]*)(?: ([A-Z][^\s\]]*|\w+(?:\|\w+)+))?")
CHOICES_IN_TEXT = re.compile(r"\b[a-z_]+(?:, [a-z_]+)*,? or [a-z_]+")


class Kind(Enum):
    TEXT = auto()
    FILE = auto()
    PROGRAM = auto()
    SANDBOX = auto()


@dataclass
class Option:
    names: list[str]
    value: str
    text: str
    choices: list[str]

    @property
    def kind(self) -> Kind:
        return Kind.FILE if names_file(self.value) else Kind.TEXT


@dataclass
class Command:
    words: tuple[str, ...]
    summary: str
    help: Help
    options: list[Option] = field(default_factory=list)
    arguments: list[Kind] = field(default_factory=list)  # The last stands for any further ones.
    children: list["Command"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return " ".join(("postern", *self.words))

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()


def names_file(value: str) -> bool:
    return bool(re.search(r"(^\[?|\|)(FILE|PATH|SOCKET|DIR|DIRECTORY|FOLDER|BOUNDARY|OLD|NEW)\b", value))


def ask(postern: str, *arguments: str) -> str:
    return subprocess.run([postern, *arguments], check=True, text=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE).stdout


def make_option(names: list[str], value: str, text: str, help: Help) -> Option:
    choices = value.split("|") if re.fullmatch(r"[a-z_]+(\|[a-z_]+)+", value) else []
    if value in ("MODE", "WORD", "WHEN") and (listed := CHOICES_IN_TEXT.search(text.replace(" (default)", ""))):
        choices = re.split(r",? or |, ", listed[0])
    for table in help.tables:
        if f"--{table.heading.lower()}" == f"{names[-1]}s":
            choices = [row.term for row in table.rows]
    return Option(names, value, text.removesuffix(REPEATS), choices)


def options_of(usages: list[str], help: Help, with_tables: bool) -> list[Option]:
    options = []
    for row in (row for table in help.tables for row in table.rows if with_tables):
        if match := re.fullmatch(r"((?:-[\w-]+, )*-[\w-]+) ?(.*)", row.term):
            options.append(make_option(match[1].split(", "), match[2], row.text, help))
    for name, value in OPTION_IN_USAGE.findall(" ".join([*usages, "--help"])):
        if not any(name in option.names for option in options):
            options.append(make_option([name], value, "", help))
    return options


def arguments_of(usage: str) -> list[Kind]:
    words = re.findall(r"[A-Z][A-Z:]*", OPTION_IN_USAGE.sub("", usage).replace("[OPTION...]", ""))
    if "COMMAND" in words or "[--]" in usage:
        return [Kind.PROGRAM]
    return [Kind.FILE if names_file(word) else Kind.SANDBOX if word == "SANDBOX" else Kind.TEXT for word in words]


def usages_of(name: str, usages: list[str]) -> list[str]:
    """What follows the name, in each usage line that begins with it."""
    return [usage.removeprefix(name).strip() for usage in usages if f"{usage} ".startswith(f"{name} ")]


def is_branch(usage: str) -> bool:
    return bool(re.match(r"(COMMAND|ACTION)\b", usage))


def child_rows(usages: list[str], help: Help) -> dict[str, Row]:
    """Subcommands are named by usage lines, or by a table if the usage begins with COMMAND or ACTION."""
    rows = [Row(usage, "") for usage in usages]
    if any(map(is_branch, usages)):
        rows += [row for table in help.tables for row in table.rows]
    return {row.term.split()[0]: row for row in rows if re.match("[a-z]", row.term)}


def read_child(postern: str, parent: Command, word: str, row: Row) -> Command:
    words = (*parent.words, word)
    command = Command(words, row.text, parse_help(ask(postern, *words, "--help")))
    if command.help != parent.help:
        return describe(postern, command)
    # It shares its parent's help, whose table of options may be for another subcommand.
    shared = [usage for usage in usages_of(parent.name, parent.help.usages) if parent.words and is_branch(usage)]
    command.options = options_of([row.term, *shared], command.help, bool(shared) or "[OPTION...]" in row.term)
    command.arguments = arguments_of(row.term)
    return command


def describe(postern: str, command: Command) -> Command:
    usages = usages_of(command.name, command.help.usages)
    own = [usage for usage in usages if not re.match("[a-z]", usage) and not is_branch(usage)]
    command.options = options_of(own, command.help, bool(own))
    command.arguments = arguments_of(own[0]) if own else []
    command.children = [read_child(postern, command, word, row)
                        for word, row in child_rows(usages, command.help).items()]
    return command


def read_commands(postern: str) -> Command:
    return describe(postern, Command((), "", parse_help(ask(postern, "--help"))))
