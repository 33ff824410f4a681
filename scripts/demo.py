"""Shows Postern at work against a stand-in for api.github.com, in a network namespace with no route out."""

import json
import os
import secrets
import shlex
import socket
import ssl
import subprocess
import sys
import tempfile
import textwrap
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab import seal
from lab.ca import Authority
from lab.dns import Dns

HOST = "api.github.com"
ADDRESS = f"{seal.PUBLIC}.1.1"
REPOSITORY_URL = f"https://{HOST}/repos/octo/hello"
TOKEN = f"real-{secrets.token_hex(8)}"
POLICY = f"""\
version: 1
network_policies:
  github:
    binaries: [{{path: /usr/bin/curl}}]
    endpoints:
      - host: {HOST}
        port: 443
        protocol: rest
        rules:
          - allow: {{method: GET, path: "/repos/**"}}
"""


@dataclass
class Step:
    title: str
    script: str
    reaches_server: bool = False


STEPS = [
    Step("The shell holds only a placeholder.", "echo $GITHUB_TOKEN"),
    Step("curl may read, and the server gets the real token.",
         f'curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" {REPOSITORY_URL}', reaches_server=True),
    Step("curl may not delete.", f'curl -sS -X DELETE -H "Authorization: Bearer $GITHUB_TOKEN" {REPOSITORY_URL}'),
    Step("Python may not even read.",
         f"python3 -c 'import urllib.request as u; u.urlopen(\"{REPOSITORY_URL}\")' 2>&1 | tail -n 1"),
    Step("No other host can be reached.", "curl -sS https://example.com/"),
]
received: list[str] = []


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        received.append(f"{self.command} {self.path}, Authorization: {self.headers['Authorization']}")
        body = json.dumps({"full_name": "octo/hello", "private": True}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        """The steps print what the server received."""


def start_server(authority: Authority) -> None:
    certificate = authority.issue(HOST)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.path, certificate.key)
    server = ThreadingHTTPServer((ADDRESS, 443), StandIn, bind_and_activate=False)
    server.socket = context.wrap_socket(socket.create_server((ADDRESS, 443)), server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "    "), flush=True)


def play(shell: "subprocess.Popen[str]", step: Step) -> bool:
    """Types one step into the sandbox's shell. True if it went as its title says."""
    assert shell.stdin and shell.stdout
    received.clear()
    print(f"\n{step.title}")
    show(f"sandbox$ {step.script}")
    print(f"{{ {step.script}; }} 2>&1; printf '\\n.\\n'", file=shell.stdin, flush=True)
    output = ""
    while (line := shell.stdout.readline()) != ".\n":
        if not line:
            sys.exit("The sandbox ended early.")
        output += line
    show(output)
    if "https:" in step.script:
        show(f"[the server received: {'; '.join(received) or 'nothing'}]")
    expected = [f"GET /repos/octo/hello, Authorization: Bearer {TOKEN}"] if step.reaches_server else []
    return received == expected and TOKEN not in output


def demonstrate(postern: str, directory: Path) -> bool:
    seal.seal(directory)
    dns = Dns()
    dns.set(HOST, ADDRESS)
    authority = Authority(directory / "ca")
    start_server(authority)
    work = directory / "work"
    work.mkdir()
    (work / "github.yaml").write_text(POLICY)
    env = {"PATH": "/usr/bin:/bin", "HOME": str(directory / "home"), "POSTERN_HOME": str(directory / "state"),
           "GITHUB_TOKEN": TOKEN}
    launch = [*seal.as_user(seal.CALLER), postern]
    run = ["run", "--policy", "github.yaml", "--secret", f"GITHUB_TOKEN@{HOST}", "--upstream-ca", "../ca/ca.pem",
           "--", "sh"]

    print(f"A local server stands in for {HOST}; nothing here touches the internet.\n")
    show(f"$ cat github.yaml\n{POLICY}$ GITHUB_TOKEN={TOKEN} postern {shlex.join(run)}")
    with subprocess.Popen([*launch, *run], cwd=work, env=env, text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as shell:
        outcomes = [play(shell, step) for step in STEPS]
        print("\nAt exit, Postern sums up what it denied.")
        show(f"sandbox$ exit\n{shell.communicate()[0]}")
    print("\nEach decision is one line of the log.")
    show("$ postern log")
    show(subprocess.check_output([*launch, "log", "--text"], cwd=work, env=env, text=True))
    print(f"\nThe only name that the DNS server was asked for: {', '.join(sorted(dns.names))}")
    return all(outcomes) and dns.names == {HOST}


def main() -> None:
    seal.gain_capabilities()
    with tempfile.TemporaryDirectory(prefix="postern-demo-") as directory:
        if not demonstrate(os.environ["POSTERN"], Path(directory)):
            sys.exit("The demonstration did not go as described.")
    print("\nNow try your own command: scripts/quickstart run --allow example.com -- curl https://example.com/")


if __name__ == "__main__":
    main()
