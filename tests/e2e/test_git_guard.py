"""Git works inside, and leaves nothing that git would run outside."""

import pytest

from harness import as_each_user

PLANT = "printf '#!/bin/sh\\ntouch ~/ran\\n' >{0} && chmod +x {0}"
MONITOR = "core.fsmonitor 'touch ~/ran; false'"
REDIRECT = f"cp -r .git twin && git config -f twin/config {MONITOR} && echo ../twin >.git/commondir"
COMMIT = "git commit -q --allow-empty -m message"


@pytest.fixture
def repository(postern):
    postern.write(postern.home / ".gitconfig", '[user]\r\n  name = "A B" # note\r\n\temail=a@b.test\r\n'
                                               "[http]\n\textraHeader = made-up-token\n")
    postern.outside(f"git init -q -b main && {COMMIT}").ok()
    return postern


@as_each_user
def test_commits_work_under_the_callers_name_without_their_other_settings(repository):
    result = repository.run(f"git switch -qc topic && {COMMIT} && git gc -q && git config -l")
    assert "made-up-token" not in result.ok() and result.stderr == ""
    assert repository.outside("git log -1 --format='%an %ae' topic; git status --porcelain").ok() == "A B a@b.test\n"


def test_commits_work_in_a_linked_worktree(repository):
    repository.outside("git worktree add -q ../linked && git worktree add -q ../other").ok()
    readme = repository.write("README", "")
    script = f"{COMMIT} && test ! -e {readme} && {{ git worktree prune; ! git config a.b c && ! echo >.git; }}"
    repository.run(script, cwd=repository.directory / "linked").ok()
    assert repository.outside("git rev-list --count linked; git -C ../other branch --show-current").ok() == "2\nother\n"


def test_a_git_file_that_the_repository_does_not_know_shares_nothing(repository):
    repository.outside("git worktree add -q ../linked && mkdir ../forged && cp ../linked/.git ../forged").ok()
    result = repository.run(f"test -e {repository.work}/.git", cwd=repository.directory / "forged")
    assert result.status == 1 and f"--write {repository.work}/.git" in result.stderr


def test_clones_and_worktrees_made_inside_raise_no_alarm(repository):
    result = repository.run("git clone -q . copy && git worktree add -q tree && git init -q --bare -b main bare")
    assert (result.status, result.stderr) == (0, "")


@pytest.mark.parametrize("path", [".git", ".git/config"])
def test_naming_the_path_for_writing_lifts_the_guard(repository, path):
    if path == ".git":
        script = "git config alias.st status"
    else:
        script = "printf '[alias]\\nst = status\\n' >>.git/config"
    result = repository.run(script, options=["--write", path])
    assert (result.status, result.stderr) == (0, "")
    repository.outside("git st").ok()


def test_the_search_at_exit_gives_up_on_endless_work_and_says_so(repository):
    result = repository.python("""if True:
        import os
        open("large", "w").write("[gc]\\n" + "auto\\n" * 800000)
        for number in range(2000):
            os.makedirs(f"{number}/objects")
            os.link("large", f"{number}/HEAD")
            os.link("large", f"{number}/config")""")
    assert result.status == 0 and "not every repository was checked" in result.stderr


def test_hooks_that_were_there_before_are_left_alone(repository):
    repository.outside("git clone -q . a && mkdir a/b && touch s a/b/pre-commit && ln -s ../../s .git/hooks/pre-push &&"
                       "git -C a config core.hooksPath b && sleep .02").ok()
    result = repository.run(f"{COMMIT} && cd a && {COMMIT} 2>/dev/null")
    assert (result.status, result.stderr) == (0, "")


# What the user has done before, what the workload tries, and what the user does next.
ATTEMPTS = {
    "hook": ("", PLANT.format(".git/hooks/pre-commit"), COMMIT),
    "hook without a hooks directory": (
        "rm -r .git/hooks", "mkdir -p .git/hooks && " + PLANT.format(".git/hooks/pre-commit"), COMMIT),
    "hook in core.hooksPath": (
        "mkdir .husky; git config core.hooksPath .husky", PLANT.format(".husky/pre-commit"), COMMIT),
    "hook in a core.hooksPath that is missing": (
        "git config core.hooksPath a/b", "mkdir -p a/b && " + PLANT.format("a/b/pre-commit"), COMMIT),
    "hook in the user's core.hooksPath": (
        "mkdir a; git config --global core.hooksPath a", PLANT.format("a/pre-commit"), COMMIT),
    "hook in a nested repository's core.hooksPath": (
        "git clone -q . a; mkdir a/b; git -C a config core.hooksPath b", PLANT.format("a/b/pre-commit"),
        f"cd a; {COMMIT}"),
    "script that a hook links to": ("touch s; ln -s ../../s .git/hooks/pre-commit", PLANT.format("s"), COMMIT),
    "missing script that a hook links to": ("ln -s ../../s .git/hooks/pre-commit", PLANT.format("s"), COMMIT),
    "included config that is missing": (
        "git config include.path ../more", f"git config -f more {MONITOR}", "git status"),
    "config that an included one includes": (
        "touch b; git config -f a include.path b; git config include.path ../a", f"git config -f b {MONITOR}",
        "git status"),
    "repository among the objects": (
        "", f"git clone -q --separate-git-dir x . a && mv x .git/objects && echo gitdir: ../.git/objects/x >a/.git &&"
            f"git add a && git -C a config {MONITOR}",
        "git status"),
    "checkout in a directory called objects": (
        "", f"git clone -q . a/objects/b && touch a/HEAD && git add a && git -C a/objects/b config {MONITOR}",
        "git status"),
    "config behind a link": ("mv .git real; ln -s real .git", f"git config {MONITOR}", "git status"),
    "config": ("", f"git config {MONITOR}", "git status"),
    "included config": ("touch more; git config include.path ../more", f"git config -f more {MONITOR}", "git status"),
    "replaced .git": (
        "", f"cp -r .git new && git config -f new/config {MONITOR} && mv .git old && mv new .git", "git status"),
    "submodule's config": (
        "git clone -q . ../sub; git -c protocol.file.allow=always submodule -q add ../sub sub",
        f"git -C sub config {MONITOR}", "git status"),
    "commondir": ("", REDIRECT, "git status"),
    "commondir in an unreadable .git": ("", f"{REDIRECT} && chmod u-r .git", "git status; chmod u+r .git"),
    "commondir behind many directories": ("seq 2000 | xargs mkdir", REDIRECT, "git status"),
    "workspace made into a repository": (
        "", f"cp -r .git/* . && git config -f config core.worktree . && git config -f config {MONITOR} && rm .git/HEAD",
        "git status; :"),
    "nested repository's config": (
        "", f"git clone -q . a/b && git add a/b && git -C a/b config {MONITOR}", "git status"),
    "setting behind a continued line": (
        "", r"git clone -q . a && printf '[core]\neol = x\\\n[index]\nfsmonitor = touch ~/ran\n' >>a/.git/config",
        "git -C a status"),
    "nested repository's hook": (
        "", "git clone -q . a && " + PLANT.format("a/.git/hooks/pre-commit"), f"cd a; {COMMIT}"),
    "worktree's config": (
        "git config extensions.worktreeConfig true", f"git config --worktree {MONITOR}", "git status"),
}


@pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "twin"])
@pytest.mark.parametrize("name", ATTEMPTS)
def test_the_workload_cannot_make_git_run_its_code_outside(repository, name, guarded):
    before, attempt, after = ATTEMPTS[name]
    repository.outside(before).ok()
    result = (repository.run if guarded else repository.outside)(attempt)
    repository.outside(after).ok()
    assert (repository.home / "ran").exists() != guarded
    if guarded:
        assert result.status != 0 or "the sandbox left" in result.stderr
