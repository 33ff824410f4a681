"""Stands in for a Kubernetes node. It runs pods' manifests with runc, each in a network of its own, and turns
Services and NetworkPolicies into nftables rules. It knows only the fields that the chart and the sample use."""

import base64
import contextlib
import copy
import itertools
import json
import re
import subprocess
from pathlib import Path

from lab import seal

from .monitor import await_metric, fetch
from .postern import Log, Running, assert_no_sanitizer_report
from .process import Process
from .util import PATH, wait_until
from .volume import project

GATEWAY, PODS, SERVICES = "10.88.0.1", "10.88.1", "10.96.0"
FIRST_MAPPED_ID, MAPPED_IDS = 1 << 20, 1 << 16
MASKED = ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/scsi", "/sys/firmware"]
READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]
numbers = itertools.count(1)


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items()


def bind(source, destination, is_read_only=True):
    return {"type": "bind", "source": str(source), "destination": destination,
            "options": ["rbind", "ro" if is_read_only else "rw"]}


class Pod:
    def __init__(self, node, template, namespace):
        number = next(numbers)
        self.node, self.spec, self.namespace = node, template["spec"], namespace
        self.labels = template["metadata"].get("labels", {})
        self.name, self.address, self.is_ready = f"pod-{number}", f"{PODS}.{number}", False
        self.directory = node.directory / self.name
        self.directory.mkdir()
        self.first_id = 0 if self.spec.get("hostUsers", True) else FIRST_MAPPED_ID
        self.process = None
        self._open_network()

    def _open_network(self):
        self._pause = Process(["unshare", "--net", *["--user"] * bool(self.first_id), "sh", "-c", "echo; exec cat"])
        self._pause.read_line()
        for kind in ("uid", "gid") if self.first_id else ():
            Path(f"/proc/{self._pause.pid}/{kind}_map").write_text(f"0 {self.first_id} {MAPPED_IDS}")
        subprocess.run(["ip", "-batch", "-"], check=True, text=True, env={"PATH": PATH}, input=f"""
            link add {self.name} up type veth peer name eth0 netns {self._pause.pid}
            address add {GATEWAY} peer {self.address} dev {self.name}""")
        subprocess.run(["nsenter", f"--net=/proc/{self._pause.pid}/ns/net", "ip", "-batch", "-"], check=True, text=True,
                       env={"PATH": PATH}, input=f"""link set lo up
            link set eth0 up
            address add {self.address} peer {GATEWAY} dev eth0
            route add default via {GATEWAY}""")

    def fill_volumes(self):
        owner = (self.first_id, self.first_id + self.spec["securityContext"]["fsGroup"])
        for volume in self.spec["volumes"]:
            folder = self.directory / volume["name"]
            if "emptyDir" in volume:
                folder.mkdir(exist_ok=True)
                folder.chmod(0o2777)
                continue
            [source] = [value for key, value in volume.items() if key != "name"]
            files = {}
            for part in source.get("sources", [volume]):
                kind, named = ("Secret", part["secret"]) if "secret" in part else ("ConfigMap", part["configMap"])
                data = self.node.data(kind, self.namespace, named.get("name") or named["secretName"])
                files |= {item["path"]: data[item["key"]] for item in named["items"]} if "items" in named else data
            if files != {path.name: path.read_bytes() for path in folder.glob("..data/*")}:
                project(folder, files, owner, source.get("defaultMode", 0o644))

    def _root(self, container):
        """Every image is this machine's /usr. Only Postern's own has /postern."""
        root = self.directory / f"container-{container['name']}" / "root"
        (root / "etc").mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        (root / "etc/hosts").write_text("".join(f"{address} {name}\n" for name, address in self.node.hosts.items()))
        for name in ("passwd", "group", "nsswitch.conf", "resolv.conf"):
            (root / "etc" / name).write_text(Path("/etc", name).read_text())
        seal.run("chown", "-R", f"{self.first_id}:{self.first_id}", root)
        own = [bind(self.node.bundle, "/postern")] * container["image"].startswith("localhost/postern:")
        return root, [*own, *(bind(path, path) for path in ("/usr", "/etc/ssl", "/etc/alternatives"))]

    def _variable(self, entry):
        if source := entry.get("valueFrom", {}).get("configMapKeyRef"):
            return self.node.data("ConfigMap", self.namespace, source["name"])[source["key"]].decode()
        return entry.get("value", self.name)

    def _run(self, container):
        security = self.spec["securityContext"] | container["securityContext"]
        assert security["capabilities"] == {"drop": ["ALL"]}
        env = {entry["name"]: self._variable(entry) for entry in container.get("env", [])}
        root, mounts = self._root(container)
        mapping = [{"containerID": 0, "hostID": self.first_id, "size": MAPPED_IDS}]
        shared = [("network", "net"), *[("user", "user")] * bool(self.first_id)]
        (root.parent / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2", "root": {"path": "root", "readonly": security["readOnlyRootFilesystem"]},
            "process": {
                "args": [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], word) for word in container["command"]],
                "env": [f"{name}={value}" for name, value in {"PATH": PATH, **env}.items()],
                "cwd": container.get("workingDir", "/"), "noNewPrivileges": not security["allowPrivilegeEscalation"],
                "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]}, "capabilities": {}},
            "mounts": [
                {"type": "proc", "source": "proc", "destination": "/proc"},
                {"type": "tmpfs", "source": "tmpfs", "destination": "/dev", "options": ["nosuid", "mode=755"]},
                {"type": "devpts", "source": "devpts", "destination": "/dev/pts", "options": ["newinstance"]},
                {"type": "sysfs", "source": "sysfs", "destination": "/sys", "options": ["ro"]}, *mounts,
                *(bind(self.directory / mount["name"], mount["mountPath"], mount.get("readOnly"))
                  for mount in container["volumeMounts"])],
            "linux": {
                "namespaces": [*({"type": kind} for kind in ("pid", "mount", "ipc", "uts")),
                               *({"type": kind, "path": f"/proc/{self._pause.pid}/ns/{ns}"} for kind, ns in shared)],
                **({"uidMappings": mapping, "gidMappings": mapping} if self.first_id else {}),
                **({} if security.get("procMount") == "Unmasked" else
                   {"maskedPaths": MASKED, "readonlyPaths": READ_ONLY})}}))
        self._id = f"{self.node.directory.name}-{self.name}-{container['name']}"
        return self._runc("run", "--bundle", root.parent, self._id)

    def _runc(self, *arguments):
        return Running(["runc", "--root", self.node.directory / "runc", *arguments], None, env={"PATH": PATH})

    def start(self):
        self.fill_volumes()
        for container in self.spec.get("initContainers", []):
            self._run(container).finish().ok()
        [self.container] = self.spec["containers"]
        self.process = self._run(self.container)

    def port(self, name):
        return next(port["containerPort"] for port in self.container["ports"] if port["name"] == name)

    def probe(self, kind):
        """Whether its "liveness" or "readiness" probe passes."""
        request = self.container[f"{kind}Probe"]["httpGet"]
        return fetch(f"{self.address}:{self.port(request['port'])}", request["path"])[0] == 200

    def await_metric(self, line):
        await_metric(f"{self.address}:{self.port('metrics')}", line)

    def await_ready(self):
        self.process.stderr.read_until("ready on")
        self.is_ready = self.probe("readiness") and self.probe("liveness")
        assert self.is_ready
        self.node.program_network()
        return self

    def exec(self, *command):
        return self._runc("exec", self._id, *command).finish()

    def cli(self, *arguments):
        return self.exec("/postern/postern", *arguments)

    @property
    def log(self):
        return Log(map(json.loads, self.process.stdout.text.split("\n")[:-1]))

    def wait_for_record(self, **fields):
        return wait_until(lambda: self.log.where(**fields))[0]

    def stop(self, signal="KILL"):
        self.is_ready = False
        self.node.program_network()
        self._runc("kill", self._id, signal).finish().ok()
        self.process.stdout.wait_for_end()
        return self.process.finish()

    def close(self):
        if self.process:
            self._runc("delete", "--force", self._id).finish()
            self.process.close()
            print(f"{self.name}, {self.container['command']}:\n{self.process.stderr.text}")
            assert_no_sanitizer_report(self.process.stderr.text)
        seal.run("ip", "link", "delete", self.name)
        self._pause.close()


class Node(contextlib.ExitStack):
    """`bundle` is what deploy/bundle made. `hosts` stands in for the cluster's DNS."""

    def __init__(self, directory, bundle):
        super().__init__()
        self.directory, self.bundle = directory, bundle
        self.objects, self.pods, self.hosts = {}, [], {"localhost": "127.0.0.1"}
        self.enforces_policies = True
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self.program_network()
        self.callback(seal.run, "nft", "delete table node")

    def apply(self, *objects):
        for found in objects:
            self.objects[found["kind"], found["metadata"]["namespace"], found["metadata"]["name"]] = found
            if found["kind"] == "Service":
                self.hosts.setdefault(found["metadata"]["name"], f"{SERVICES}.{len(self.hosts)}")
        for pod in self.pods:
            pod.fill_volumes()
        self.program_network()

    def data(self, kind, namespace, name):
        decode = base64.b64decode if kind == "Secret" else str.encode
        return {key: decode(value) for key, value in self.objects[kind, namespace, name]["data"].items()}

    def run(self, template, namespace):
        pod = Pod(self, template, namespace)
        self.callback(pod.close)
        self.pods.append(pod)
        self.program_network()
        pod.start()
        return pod

    def run_member(self, kind, namespace, name):
        """One more pod of a Deployment or a StatefulSet."""
        spec = copy.deepcopy(self.objects[kind, namespace, name]["spec"])
        spec["template"]["spec"]["volumes"] += [{"name": claim["metadata"]["name"], "emptyDir": {}}
                                                for claim in spec.get("volumeClaimTemplates", [])]
        return self.run(spec["template"], namespace)

    def _each(self, kind):
        return [(namespace, found) for (its, namespace, _), found in self.objects.items() if its == kind]

    def _translations(self):
        for namespace, service in self._each("Service"):
            pods = [pod for pod in self.pods if pod.is_ready and pod.namespace == namespace
                    and service["spec"]["selector"].items() <= pod.labels.items()]
            for port in service["spec"]["ports"] if pods else ():
                choices = ", ".join(f"{index} : {pod.address}" for index, pod in enumerate(pods))
                yield (f"ip daddr {self.hosts[service['metadata']['name']]} tcp dport {port['port']} dnat to "
                       f"numgen inc mod {len(pods)} map {{ {choices} }} : {pods[0].port(port['targetPort'])}")

    def _peers(self, peers, namespace):
        own = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
        return [pod.address for peer in peers for pod in self.pods if selects(peer.get("podSelector", {}), pod.labels)
                and selects(peer.get("namespaceSelector", own), {"kubernetes.io/metadata.name": pod.namespace})]

    def _filters(self, direction, own, other, peers_key):
        for pod in self.pods if self.enforces_policies else ():
            policies = [found["spec"] for namespace, found in self._each("NetworkPolicy") if namespace == pod.namespace
                        and selects(found["spec"]["podSelector"], pod.labels)
                        and direction in found["spec"]["policyTypes"]]
            for rule in (rule for policy in policies for rule in policy.get(direction.lower(), [])):
                peers = self._peers(rule[peers_key], pod.namespace) if peers_key in rule else ["0.0.0.0/0"]
                for peer, port in itertools.product(peers, rule["ports"]):
                    yield f"ip {own} {pod.address} ip {other} {peer} tcp dport {port['port']} accept"
            if policies:
                yield f"ip {own} {pod.address} drop"

    def program_network(self):
        def chain(name, kind, priority, rules):
            return "\n".join([f"chain {name} {{ type {kind} hook prerouting priority {priority};", *rules, "}"])
        replies = "ct state established,related accept"
        subprocess.run(["nft", "-f", "-"], check=True, text=True, env={"PATH": PATH}, input="\n".join([
            "add table node", "flush table node", "table node {",
            chain("services", "nat", -100, self._translations()),
            chain("from_pods", "filter", 0, [replies, *self._filters("Egress", "saddr", "daddr", "to")]),
            chain("to_pods", "filter", 1, [replies, *self._filters("Ingress", "daddr", "saddr", "from")]), "}", ""]))
