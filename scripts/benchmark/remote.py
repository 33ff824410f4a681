"""What the remote channel costs: the same loads through `--remote` and through `--daemon`."""

import json
import subprocess
from pathlib import Path

from lab import seal

from .bed import LARGE, ORIGIN_H1, SMALL, TOKEN, UPLOAD, Bed, stop
from .contenders import POLICY, REST, Contender, family, ports
from .throughput import UPLOAD_SIZE, WRK, compare, post_script, wrk_megabytes, wrk_requests

WORKLOAD = "bench"


class Shared(Contender):
    """A sandbox on a `postern serve` of its own. The CPU time of both is counted."""

    def __init__(self, bed: Bed, name: str, is_remote: bool) -> None:
        super().__init__(bed, name, f"https://{ORIGIN_H1}")
        home, address = self.directory, f"127.0.0.1:{next(ports)}"
        certificate = bed.ca.issue("127.0.0.1", WORKLOAD)
        (home / "policy.yaml").write_text(POLICY.format(host=ORIGIN_H1, rules=REST))
        (home / "token").write_text(TOKEN)
        (home / "serve.yaml").write_text(json.dumps({
            "socket": "serve.sock", "upstream_ca": str(bed.ca.path), "metrics": "off",
            "credentials": {"token": {"file": "token", "hosts": [ORIGIN_H1], "users": [str(seal.ORDINARY.uid)]}},
            "remote": {"listen": address, "certificate": str(certificate.path), "key": str(certificate.key),
                       "client_ca": str(bed.ca.path),
                       "workloads": {WORKLOAD: {"policy": "policy.yaml", "providers": ["token"]}}}}))
        proxy = bed.spawn([bed.postern, "serve", "--config", "serve.yaml"], bed.proxy_cpu, home, seal.ORDINARY,
                          subprocess.PIPE, POSTERN_HOME=str(home / "state"), **bed.proxy_env)
        self.callback(stop, proxy)
        assert proxy.stderr
        if "ready" not in (said := proxy.stderr.readline()):
            raise RuntimeError(f"the proxy did not start: {said}")
        options: list[str | Path] = ["--daemon", home / "serve.sock", "--policy", home / "policy.yaml",
                                     "--provider", "token"]
        if is_remote:
            options = ["--remote", address, "--remote-cert", certificate.path, "--remote-key", certificate.key,
                       "--remote-ca", bed.ca.path]
        shell = bed.spawn([bed.postern, "run", *options, "--", "sh"], bed.proxy_cpu, self.work, seal.ORDINARY,
                          subprocess.STDOUT, HOME=str(home / "home"), **bed.proxy_env)
        self.attach(shell, shell)
        self._proxy_pids += family(proxy.pid)


def measure(bed: Bed) -> None:
    with Shared(bed, "Postern", is_remote=True) as remote, Shared(bed, "with --daemon", is_remote=False) as local:
        both = [remote, local]
        for contender in both:
            post_script(contender, "PUT", f'string.rep("x", {UPLOAD_SIZE})')
        compare(bed, "remote keep-alive: requests per CPU-second of both ends", both, f"{WRK} -c64 $URL{SMALL}",
                wrk_requests)
        compare(bed, "remote new: connections per CPU-second of both ends", both,
                f"{WRK} -c16 -H 'Connection: close' $URL{SMALL}", wrk_requests)
        compare(bed, "remote bulk: MB per CPU-second of both ends", both, f"{WRK} -c1 $URL{LARGE}", wrk_megabytes)
        compare(bed, "remote upload: MB per CPU-second of both ends", both, f"{WRK} -c1 -s request.lua $URL{UPLOAD}",
                lambda output: wrk_requests(output) * UPLOAD_SIZE / 1e6)
