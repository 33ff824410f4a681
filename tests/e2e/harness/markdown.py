"""The parts of the project's Markdown pages."""

import re
from dataclasses import dataclass

from .util import REPOSITORY

PAGES = sorted(str(path.relative_to(REPOSITORY)) for pattern in ("*.md", "docs/*.md", "deploy/**/*.md", "tests/*.md")
               for path in REPOSITORY.glob(pattern))
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.S | re.M)
LINE_END = re.compile(r"(?<!\\)\n")


@dataclass
class Block:
    language: str
    text: str
    lead: str  # The last line of prose before it.

    @property
    def commands(self):
        """Pairs: a command, and the lines that are shown after it."""
        if self.language == "sh":
            return [(command, []) for command in LINE_END.split(self.text) if command.strip()]
        examples = re.split(r"^\$ ", self.text, flags=re.M)[1:] if self.language == "console" else []
        return [(command, shown) for command, *shown in map(LINE_END.split, examples)]


class Page:
    def __init__(self, name):
        self.path = REPOSITORY / name
        text = self.path.read_text()
        self.prose = FENCE.sub("", text)
        self.blocks = [Block(*fence.groups(), text[:fence.start()].rstrip().rpartition("\n")[2])
                       for fence in FENCE.finditer(text)]
        self.spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]
        self.links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", self.prose))

    @property
    def anchors(self):
        headings = re.findall(r"^#+ (.*)", self.prose, re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
