"""usage: python3 -m reference POSTERN FOLDER"""

import sys
from pathlib import Path

from . import bash, fish, man, zsh
from .commands import ask, read_commands

postern, folder = sys.argv[1], Path(sys.argv[2])
top = read_commands(postern)
files = {"postern.bash": bash.script(top), "_postern": zsh.script(top), "postern.fish": fish.script(top),
         **man.pages(top, ask(postern, "--version").strip())}
folder.mkdir(parents=True, exist_ok=True)
for name, text in files.items():
    (folder / name).write_text(text)
