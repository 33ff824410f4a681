"""One page for postern, and one for each of its commands."""

import re
from collections.abc import Iterator
from pathlib import Path

from .commands import REPEATS, Command
from .help_text import Help, Table

SUMMARY = "run a program with only the network that a policy allows"


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + text if text.startswith(".") else text


def prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"\\fB\1\\fR", escape(text))


def syntax(text: str) -> str:
    """What is typed as it stands is bold, and what stands for something else is italic."""
    def style(index: int, piece: str) -> str:
        return rf"\f{'I' if piece[0].isupper() else 'B'}{escape(piece)}\fR" if index % 2 else escape(piece)
    return "".join(style(*item) for item in enumerate(re.split(r"([\w-]+)", text)))


def synopsis(help: Help) -> str:
    return "\n.br\n".join(map(syntax, help.usages))


def body(help: Help) -> Iterator[str]:
    for block in help.blocks:
        if isinstance(block, Table):
            if block.heading:
                yield f".PP\n{prose(block.heading)}:"
            for row in block.rows:
                text = row.text.removesuffix(REPEATS)
                yield f".TP\n{syntax(row.term)}\n{prose(text)}" + ". May be repeated." * (text != row.text)
        elif block != "* May be repeated.":
            yield f".PP\n{prose(block)}"


def page(command: Command, summary: str, version: str, ending: str) -> str:
    name = command.name.replace(" ", "-")
    lines = [f'.TH {escape(name.upper())} 1 "" "{version}" "Postern Manual"', ".nh", ".ad l",
             ".SH NAME", rf"{escape(name)} \- {prose(summary)}",
             ".SH SYNOPSIS", synopsis(command.help), ".SH DESCRIPTION", *body(command.help)]
    shown = [command.help]
    for child in command.walk() if command.words else ():
        if child.help not in shown:
            shown.append(child.help)
            lines += [f'.SH "{escape(child.name.upper())}"', synopsis(child.help), *body(child.help)]
    return "\n".join([*lines, ending])


def pages(top: Command, version: str) -> dict[str, str]:
    commands = {f"postern-{command.words[0]}": command for command in top.children if command.help != top.help}
    ending = Path(__file__).with_name("postern.man").read_text()
    ending += ",\n".join(f".BR {escape(name)} (1)" for name in commands) + "\n"
    return {"postern.1": page(top, SUMMARY, version, ending),
            **{f"{name}.1": page(command, command.summary[0].lower() + command.summary[1:], version,
                                 '.SH "SEE ALSO"\n.BR postern (1)\n') for name, command in commands.items()}}
