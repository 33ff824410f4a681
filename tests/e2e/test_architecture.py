"""The tree has the shape that docs/architecture.md gives it."""

import re

from harness import REPOSITORY

FOLDERS = re.findall(r"^\| `([\w-]+)/` \|", (REPOSITORY / "docs/architecture.md").read_text(), re.MULTILINE)


def test_every_folder_of_the_product_is_in_the_table():
    built = {path.parent.name for path in REPOSITORY.glob("*/build.mk") if any(path.parent.glob("*.c"))}
    assert sorted(FOLDERS) == sorted(built)


def test_each_folder_includes_only_those_above_it():
    upward = [f"{path.relative_to(REPOSITORY)} includes {used}/"
              for rank, folder in enumerate(FOLDERS)
              for path in (REPOSITORY / folder).glob("*.[ch]")
              for used in re.findall(r'^#include "([^/"]+)/', path.read_text(), re.MULTILINE)
              if used not in FOLDERS[:rank + 1]]
    assert FOLDERS and upward == []
