"""Splits one `--help` into its usage lines, paragraphs and tables."""

import re
from dataclasses import dataclass


@dataclass
class Row:
    term: str
    text: str


@dataclass
class Table:
    heading: str
    rows: list[Row]


@dataclass
class Help:
    usages: list[str]
    blocks: list[str | Table]

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table)]


def parse_rows(lines: list[str]) -> list[Row]:
    """A row is a term, two spaces and its text. Lines that are indented further go on with the text."""
    rows: list[Row] = []
    for line in lines:
        if rows and not re.match(r"  \S| {6}--", line):
            rows[-1].text = f"{rows[-1].text} {line.strip()}".strip()
        else:
            term, _, text = line.strip().partition("  ")
            rows.append(Row(term, text.strip()))
    return rows


def parse_block(text: str) -> str | Table:
    lines = text.splitlines()
    if lines[0].startswith(" "):
        return Table("", parse_rows(lines))
    if lines[0].endswith(":") and lines[1:] and lines[1].startswith(" "):
        return Table(lines[0].removesuffix(":"), parse_rows(lines[1:]))
    return " ".join(line.strip() for line in lines)


def parse_help(text: str) -> Help:
    usage, *blocks = re.split(r"\n{2,}", text.strip("\n"))
    if not usage.startswith("usage: postern"):
        raise ValueError(f"a help must begin with `usage: postern`, not:\n{usage}")
    usages = re.split(r"\n +(?=postern )", usage.removeprefix("usage: "))
    return Help([" ".join(line.split()) for line in usages], [parse_block(block) for block in blocks])
