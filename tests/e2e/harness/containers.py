"""An image made of this machine's files, and the engines that run it under `postern container`."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from lab import seal

from .postern import complete, words
from .process import Process
from .programs import compile_c
from .util import PATH

IMAGE = "localhost/lab"
PROGRAMS = ["sh", "curl", "cat", "cp", "env", "id", "mkdir", "mv", "sleep", "touch"]
NUMBERS = itertools.count(1)


def build_root(root):
    """/usr/bin/other is a second curl, /usr/bin/fetch a link to the first, and /usr/bin/call is programs/call.c."""
    for name in ("usr/bin", "usr/src/app", "etc/ssl/certs", "root", "tmp", "var/tmp", "proc", "sys", "dev"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "bin").symlink_to("usr/bin")
    programs = [shutil.copy(shutil.which(name, path="/usr/bin:/bin"), root / "usr/bin" / name) for name in PROGRAMS]
    for library in set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True))):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    shutil.copy(root / "usr/bin/curl", root / "usr/bin/other")
    (root / "usr/bin/fetch").symlink_to("/bin/curl")
    compile_c("call", root / "usr/bin/call")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    (root / "etc/ssl/certs/ca-certificates.crt").write_text("# the image's own authorities\n")
    return root


class Engine:
    """Runs containers as the user of `postern`. Keywords that are not named here are those of Postern.start()."""

    def __init__(self, postern, command, env=None):
        self.postern, self.command, self.env = postern, command, env or {}
        self.names = []

    def arguments(self, command, flags, volumes):
        volumes = [f"--volume={source}:{destination}" for source, destination in volumes]
        return ["--interactive", f"--name={self.name}", *volumes, *flags, IMAGE, *command]

    @property
    def name(self):
        """Of the latest container."""
        return self.names[-1]

    def start(self, command, *, flags=(), volumes=(), env=None, config=None, **options):
        self.names.append(f"lab-{os.getpid()}-{next(NUMBERS)}")
        arguments = self.arguments(words(command), flags, volumes, **({"change": config} if config else {}))
        return self.postern.start([*self.command, "run", *arguments], verb="container",
                                  env={**self.env, **(env or {})}, **options)

    def run(self, command, **options):
        return complete(self.start(command, **options), "", 120)

    def shell(self, **options):
        """Returns once the container runs."""
        shell = self.start(["sh"], **options)
        shell.sh("true")
        return shell

    def cli(self, *arguments):
        return self.postern.outside([*self.command, *arguments], env=self.env)

    def first_pid(self):
        return int(self.cli("inspect", "--format={{.State.Pid}}", self.name).ok())

    def close(self):
        if self.names:
            self.cli("rm", "--force", *self.names)


class Runc(Engine):
    """Each container has a bundle of its own, from `runc spec`. `config` is a function that changes that."""

    def __init__(self, postern, image):
        super().__init__(postern, ["runc", "--root", postern.directory / "runc"])
        self.root = postern.directory / "rootfs"
        subprocess.run(["cp", "-a", image, self.root], check=True)
        subprocess.run(["chown", "-hR", f"{postern.user.uid}:{postern.user.gid}", self.root], check=True)

    def arguments(self, command, flags, volumes, change=None):
        self.bundle = self.postern.mkdir(self.postern.directory / self.name)
        self.cli("spec", "--bundle", self.bundle, *(["--rootless"] if self.postern.user.uid else [])).ok()
        config = json.loads((self.bundle / "config.json").read_text())
        config["root"] = {"path": "../rootfs"}
        config["process"].update(terminal=False, args=list(map(str, command)))
        config["mounts"] += [{"source": str(source), "destination": destination, "options": ["rbind"]}
                             for source, destination in volumes]
        if change:
            change(config)
        (self.bundle / "config.json").write_text(json.dumps(config))
        return ["--bundle", self.bundle, *flags, self.name]

    def first_pid(self):
        return json.loads(self.cli("state", self.name).ok())["pid"]

    def close(self):
        for name in self.names:
            self.cli("delete", "--force", name)


def import_image(command, root, **options):
    archive = subprocess.check_output(["tar", "--create", "--directory", root, "."])
    subprocess.run([*command, "import", "--change=ENV PATH=/usr/bin", "-", IMAGE], input=archive, check=True, **options)


@contextlib.contextmanager
def rootless_podman(directory, root):
    """Gives the ordinary user's Podman the image. Yields its command and variables."""
    user = seal.ORDINARY
    for name in ("subuid", "subgid"):
        seal.replace_file(directory, f"/etc/{name}", "tester:200000:65536\n")
    settings = directory / ".config/containers"
    settings.mkdir(parents=True)
    (settings / "containers.conf").write_text(
        '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n[containers]\nlog_driver = "k8s-file"\n')
    (settings / "storage.conf").write_text('[storage]\ndriver = "overlay"\n')
    (directory / "run").mkdir(0o700)
    seal.run("chown", "-R", f"{user.uid}:{user.gid}", directory)
    env = {"HOME": str(directory), "XDG_RUNTIME_DIR": f"{directory}/run", "TMPDIR": f"{directory}/run"}
    try:
        import_image([*seal.as_user(user), "podman"], root, env={"PATH": PATH, **env}, cwd=directory)
        yield ["podman"], env
    finally:
        for pause in directory.glob("run/**/pause.pid"):
            os.kill(int(pause.read_text()), signal.SIGKILL)


@contextlib.contextmanager
def docker_engine(directory, root, binary):
    """Starts an engine that has no network and leaves nothing behind, for the ordinary user's group."""
    group = f"postern-lab-{os.getpid()}"
    (directory / "daemon.json").write_text(json.dumps({
        "runtimes": {"postern": {"path": str(binary), "runtimeArgs": ["runtime"]}},
        "hosts": [f"unix://{directory}/socket"], "group": "tester", "data-root": f"{directory}/data",
        "bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False,
        "cgroup-parent": f"/{group}", "exec-opts": ["native.cgroupdriver=cgroupfs"]}))
    script = f"""for place in /run /opt /etc/docker; do mount -t tmpfs tmpfs $place; done
                 exec dockerd --config-file {directory}/daemon.json"""
    engine = Process(["unshare", "--mount", "sh", "-c", script], env={"PATH": PATH})
    command = ["/usr/bin/docker", f"--host=unix://{directory}/socket"]
    try:
        engine.stderr.read_until("API listen on")
        import_image(command, root, env={"PATH": PATH, "HOME": str(directory)})
        yield command, {}
    finally:
        engine.signal(signal.SIGTERM)
        engine.wait()
        for path in [*Path("/sys/fs/cgroup").glob(f"*/{group}"), *Path("/sys/fs/cgroup").glob(group)]:
            with contextlib.suppress(OSError):
                path.rmdir()
