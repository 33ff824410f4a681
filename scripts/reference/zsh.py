"""Completion for zsh: one function for each command."""

import re
import shlex
from collections.abc import Iterator

from .commands import Command, Kind

ACTIONS = {Kind.TEXT: " ", Kind.FILE: "_files", Kind.PROGRAM: "_normal", Kind.SANDBOX: "_postern_sandboxes"}
OPENING = """#compdef postern

_postern_sandboxes() {
\tcompadd "$@" -- ${(f)"$(postern ps 2>/dev/null | awk 'NR > 1 { print $1 }')"}
}
"""


def escape(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)


def function_name(command: Command) -> str:
    return "_" + command.name.replace(" ", "_")


def specifications(command: Command) -> Iterator[str]:
    for option in command.options:
        action = f"({' '.join(option.choices)})" if option.choices else ACTIONS[option.kind]
        for name in option.names:
            equals = "=" if option.value and name.startswith("--") else ""
            yield f"*{name}{equals}[{escape(option.text)}]" + f":{escape(option.value)}:{action}" * bool(option.value)
    for number, kind in enumerate(command.arguments, 1):
        place = "(-)*:" if kind == Kind.PROGRAM else "*" if number == len(command.arguments) else str(number)
        yield f"{place}:{kind.name.lower()}:{ACTIONS[kind]}"


def function(command: Command) -> str:
    lines = []
    if command.children:
        lines += ["if ((CURRENT > 2)); then", "\tcase $words[2] in"]
        lines += [f"\t{child.words[-1]}) shift words; ((CURRENT--)); {function_name(child)}; return ;;"
                  for child in command.children]
        described = shlex.join(f"{child.words[-1]}:{child.summary}".removesuffix(":") for child in command.children)
        lines += ["\tesac", "else", f"\tlocal commands=({described})", "\t_describe command commands", "fi"]
    lines.append(" \\\n\t\t".join(["_arguments -S :", *map(shlex.quote, specifications(command))]))
    return f"{function_name(command)}() {{\n" + "".join(f"\t{line}\n" for line in lines) + "}\n"


def script(top: Command) -> str:
    return "\n".join([OPENING, *map(function, top.walk()), '_postern "$@"\n'])
