"""Completion for bash: tables, and the function in postern.bash that reads them."""

import shlex
from pathlib import Path

from .commands import Command


def table(name: str, entries: dict[str, list[str]]) -> str:
    rows = "".join(f"\t[{shlex.quote(key)}]={shlex.quote(' '.join(words))}\n" for key, words in entries.items())
    return f"declare -gA _postern_{name}=(\n{rows})\n"


def script(top: Command) -> str:
    commands = list(top.walk())
    return Path(__file__).with_name("postern.bash").read_text() + "".join([
        table("children", {each.name: [child.words[-1] for child in each.children] for each in commands}),
        table("options", {each.name: [name for option in each.options for name in option.names] for each in commands}),
        table("arguments", {each.name: [kind.name for kind in each.arguments] for each in commands}),
        table("values", {f"{each.name} {name}": option.choices or [option.kind.name]
                         for each in commands for option in each.options if option.value for name in option.names})])
