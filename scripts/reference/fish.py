"""Completion for fish."""

from collections.abc import Iterator

from .commands import Command, Kind

OFFERS = {Kind.TEXT: "", Kind.FILE: " -F", Kind.PROGRAM: " -F -a '(__fish_complete_command)'",
          Kind.SANDBOX: " -a '(postern ps 2>/dev/null | string replace -r \" .*\" \"\" | tail -n +2)'"}
OPENING = """# Completion for postern.

# Whether the longest command that the line begins with is this one.
function __postern_is
    set -l command postern
    for word in (commandline -opc)[2..]
        contains -- "$command $word" {commands}; or break
        set command "$command $word"
    end
    test "$command" = "$argv"
end

complete -c postern -f"""


def quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def completions(command: Command) -> Iterator[str]:
    start = f"complete -c postern -n {quote(f'__postern_is {command.name}')}"
    for child in command.children:
        yield f"{start} -a {child.words[-1]} -d {quote(child.summary)}"
    for option in command.options:
        names = "".join(f" -l {name[2:]}" if name.startswith("--") else f" -s {name[1:]}" for name in option.names)
        offer = f" -a {quote(' '.join(option.choices))}" if option.choices else OFFERS[option.kind]
        value = f" {'-r' if option.kind == Kind.FILE else '-x'}{offer}" if option.value else ""
        yield f"{start}{names}{value} -d {quote(option.text)}"
    for kind in Kind:
        if kind in command.arguments and OFFERS[kind]:
            yield start + OFFERS[kind]


def script(top: Command) -> str:
    opening = OPENING.format(commands=" ".join(quote(command.name) for command in top.walk()))
    return "\n".join([opening, *(line for command in top.walk() for line in completions(command)), ""])
