"""The man pages and completions that scripts/reference writes, as groff and real shells read them."""

import re
import subprocess

import pytest

from harness import REPOSITORY, needs
from reference.commands import read_commands

# The ways in which cli/ names an option that it reads: a whole string, or a row for getopt_long.
OPTION_IN_SOURCE = re.compile(r'"--([a-z][a-z-]*[a-z])"|\{ "([a-z][a-z-]*)", (?:no|required|optional)_argument')
OTHER_PROGRAMS_OPTIONS = {"inner_sandbox.c"}

BASH = """. "$1/postern.bash"
while IFS= read -r COMP_LINE; do
    COMP_POINT=${#COMP_LINE}
    _postern postern "${COMP_LINE##*[ =]}"
    echo "${COMPREPLY[*]}"
done"""
FISH = """source $argv[1]/postern.fish
while read line
    echo (complete -C $line | string replace -r '\\t.*' '' | string replace -r '^--.*=' '')
end"""
# zsh completes only in its line editor, so one runs on a terminal and says what it would add.
ZSH = r"""zmodload zsh/zpty
cat >rc <<END
fpath=($1 \$fpath); autoload compinit; compinit -uD
compadd() { local found; [[ \${@[1,(i)(-|--)]} == *-[OAD]\ * ]] || { builtin compadd -O found "\$@"; all+=(\$found) }
    builtin compadd "\$@" }
offer() { all=(); _main_complete; print -r -- "<<\$all>>"; compstate[insert]= compstate[list]= }
zle -C offer complete-word offer; bindkey -e; bindkey '^I' offer
END
zpty shell zsh -fi
zpty -w shell '. ./rc; echo re""ady'
zpty -r shell seen '*ready*'
while IFS= read -r line; do
    zpty -wn shell $'\025'$line$'\t'
    zpty -r shell seen '*<<*>>*'
    print -r -- ${${seen##*<<}%%>>*}
done"""
SHELLS = [pytest.param(["bash", "-c", BASH, "bash"], id="bash"),
          pytest.param(["zsh", "-fc", ZSH, "zsh"], id="zsh", marks=needs("zsh")),
          pytest.param(["fish", "--no-config", "-c", FISH], id="fish", marks=needs("fish"))]


@pytest.fixture(scope="module")
def commands(binary):
    return list(read_commands(str(binary)).walk())


@pytest.fixture(scope="module")
def generated(binary, sealed):
    subprocess.run(["/usr/bin/python3", "-Bm", "reference", binary, sealed / "reference"], check=True,
                   cwd=REPOSITORY / "scripts")
    return sealed / "reference"


def offers(postern, shell, generated, lines):
    result = postern.outside([*shell, generated], input="".join(f"{line}\n" for line in lines),
                             env={"PATH": f"{postern.binary.parent}:{postern.env['PATH']}", "TERM": "dumb"})
    assert not result.stderr
    return dict(zip(lines, (set(line.split()) for line in result.ok().splitlines()), strict=True))


def test_every_option_that_is_read_belongs_to_a_command(commands):
    read = {f"--{whole or row}" for path in (REPOSITORY / "cli").glob("*.c") if path.name not in OTHER_PROGRAMS_OPTIONS
            for whole, row in OPTION_IN_SOURCE.findall(path.read_text())}
    assert {"--policy", "--within", "--from-vault"} <= read
    assert not read - {name for command in commands for option in command.options for name in option.names}


def test_every_command_in_the_table_is_found(commands):
    table = set(re.findall(r'\{ "([a-z-]+)", command_', (REPOSITORY / "cli/main.c").read_text()))
    assert "run" in table and table == {command.words[0] for command in commands if command.words}


@needs("groff")
def test_man_pages_name_every_command_and_option(commands, generated):
    shown = {}
    for page in generated.glob("*.1"):
        groff = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n", page], text=True,
                               capture_output=True, check=True)
        assert not groff.stderr
        shown[page.stem] = set(re.findall(r"[\w-]+", groff.stdout))
    for command in commands:
        name = "postern" if command.words[:1] in ((), ("help",)) else f"postern-{command.words[0]}"
        options = {name for option in command.options for name in option.names} - {"--help"}
        assert {*command.words, *options} <= shown[name] and name in shown["postern"]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_offers_every_command_and_option(postern, commands, generated, shell):
    found = offers(postern, shell, generated, [f"{command.name} {start}" for command in commands
                                               for start in (["--", ""] if command.children else ["--"])])
    for command in commands:
        assert found[f"{command.name} --"] == {option.names[-1] for option in command.options}
        assert {child.words[-1] for child in command.children} <= found.get(f"{command.name} ", set())


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_offers_values(postern, generated, shell):
    postern.write("agent.yaml", "")
    postern.shell(options=["--name", "build-7"]).sh("true")
    expected = {
        "postern run --preset git": {"github", "github-write"},
        "postern run --allow a.test:80 --proposals=ma": {"manual"},
        "postern run --policy ag": {"agent.yaml"},
        "postern run --name ag": set(),
        "postern run --ask -- setpri": {"setpriv"},
        "postern review approve 3f1c --scope ": {"once", "sandbox", "policy"},
        "postern policy validate ag": {"agent.yaml"},
        "postern freeze bu": {"build-7"},
    }
    assert offers(postern, shell, generated, list(expected)) == expected
