"""Moves a program into network and mount namespaces of its own, with no route out."""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000

NAMESERVER = "127.0.0.53"
# Postern never dials loopback, so servers listen on these. They exist only inside the namespace.
PUBLIC = "93.184"
PRIVATE = "10.77"
PUBLIC6 = "2606:2800:220"


@dataclass(frozen=True)
class User:
    uid: int
    gid: int


ROOT = User(0, 0)
CALLER = User(os.geteuid(), os.getegid())
ORDINARY = User(4242, 4242) if CALLER.uid == 0 else CALLER


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})


def gain_capabilities() -> None:
    """Starts an ordinary user's program again in a user namespace, where it may make other namespaces."""
    if os.geteuid() != 0 and "POSTERN_LAB_USER_NAMESPACE" not in os.environ:
        os.environ["POSTERN_LAB_USER_NAMESPACE"] = "1"
        os.execvp("unshare", ["unshare", "--map-current-user", "--keep-caps", sys.executable, *sys.orig_argv[1:]])


def apparmor_restricts_namespaces() -> bool:
    """As on Ubuntu 24.04, where an ordinary user's program needs a profile to make a user namespace."""
    setting = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    return setting.exists() and setting.read_text() == "1\n"


@contextlib.contextmanager
def installed_postern(source: str | Path, directory: Path) -> Iterator[Path]:
    """A copy that the ordinary user can reach and run, and that a rebuild does not disturb."""
    postern = Path(shutil.copy(source, directory / "postern"))
    with contextlib.ExitStack() as stack:
        if os.geteuid() == 0 and apparmor_restricts_namespaces():
            profile = directory / "apparmor-profile"
            text = subprocess.check_output([postern, "doctor", "--apparmor"], text=True)
            profile.write_text(text.replace("profile postern ", f"profile postern-lab-{os.getpid()} "))
            run("apparmor_parser", "--skip-cache", "--add", profile)
            stack.callback(run, "apparmor_parser", "--remove", profile)
        yield postern


def as_user(user: User) -> list[str]:
    """The prefix that runs a command as this user, without the capabilities that this process holds."""
    if user.uid == 0:
        return []
    identity = [f"--reuid={user.uid}", f"--regid={user.gid}", "--clear-groups"] if os.geteuid() == 0 else []
    return ["setpriv", *identity, "--inh-caps=-all", "--ambient-caps=-all"]


def replace_file(directory: Path, path: str, text: str) -> None:
    copy = directory / Path(path).name
    copy.write_text(text)
    run("mount", "--bind", copy, path)


def seal(directory: Path) -> None:
    """Seals the calling thread, and so every thread and process that it starts. Files go in the directory."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make network and mount namespaces")
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    for prefix in (PUBLIC, PRIVATE):
        run("ip", "address", "add", f"{prefix}.0.1/16", "dev", "lo")
    replace_file(directory, "/etc/resolv.conf", f"nameserver {NAMESERVER}\n")
    replace_file(directory, "/etc/hosts", f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n")
    replace_file(directory, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
    if os.geteuid() == 0:
        account = f"tester:x:{ORDINARY.uid}:{ORDINARY.gid}::/nonexistent:/bin/sh\n"
        replace_file(directory, "/etc/passwd", Path("/etc/passwd").read_text() + account)
        replace_file(directory, "/etc/group", Path("/etc/group").read_text() + f"tester:x:{ORDINARY.gid}:\n")
