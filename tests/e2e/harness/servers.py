"""Real servers: nginx, git and programs written for Node."""

import http.client
import io
import json
import subprocess

from .origin import Response
from .process import Process
from .util import NODE_MODULES, PATH, wait_until

NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    log_format json escape=json '{{"method":"$request_method","target":"$request_uri","path":"$uri","status":$status,'
        '"protocol":"$server_protocol","connection":$connection,"authorization":"$http_authorization"}}';
    access_log access.log json;
    client_max_body_size 0;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen {address}:80;
        listen {address}:443 ssl {http2};
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate {certificate.path};
        ssl_certificate_key {certificate.key};
        root {root};
        {directives}
    }}
}}
"""


class Nginx(Process):
    """Serves the files in `root` on ports 80 and 443."""

    def __init__(self, directory, address, certificate, http2, directives):
        self.address = address
        self.root = directory / "root"
        self.root.mkdir()
        self._log = directory / "access.log"
        (directory / "nginx.conf").write_text(NGINX_CONF.format(
            address=address, certificate=certificate, http2="http2" * http2, root=self.root, directives=directives))
        super().__init__(["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"], env={"PATH": PATH})
        wait_until(lambda: (directory / "nginx.pid").exists() or "[emerg]" in self.stderr.text)
        if "[emerg]" in self.stderr.text:
            raise RuntimeError(self.stderr.text)

    def requests(self, at_least=0):
        """The access log, as dicts. nginx logs after it replies, so say how many lines to wait for."""
        wait_until(lambda: self._log.read_bytes().count(b"\n") >= at_least)
        return [json.loads(line) for line in self._log.read_text(errors="replace").splitlines()]


class NodeServer(Process):
    """The script listens on $ADDRESS and $PORT, with the files $CERT and $KEY, and then prints one line."""

    def __init__(self, script, address, port, certificate, env):
        self.address, self.port = address, port
        super().__init__(["node", script], env={
            "PATH": PATH, "NODE_PATH": NODE_MODULES, "ADDRESS": address, "PORT": str(port),
            "CERT": certificate.path, "KEY": certificate.key, **env})
        try:
            self.read_line()
        except AssertionError:
            self.close()
            raise RuntimeError(self.stderr.text) from None

    def events(self, at_least=0):
        """The later lines of its output, each parsed as JSON."""
        wait_until(lambda: self.stdout.text.count("\n") > at_least)
        return [json.loads(line) for line in self.stdout.text.split("\n")[1:-1]]


class GitRepositories:
    """An Origin's reply function that serves /repo.git, with one commit on main, through git http-backend."""

    def __init__(self, directory, authorization=None):
        self.directory = directory
        self._authorization = authorization
        self._env = {"PATH": PATH, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": directory / "repo.git"}
        self.git("init", "--bare", "--initial-branch=main")
        self.git("config", "http.receivepack", "true")
        self.git("fast-import", input="commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\n"
                                      "data 5\nFirst\nM 644 inline README\ndata 6\nhello\n")

    def git(self, *arguments, input=None):
        """Runs git in repo.git, and returns its output."""
        return subprocess.run(["git", *arguments], env=self._env, input=input, check=True, text=True,
                              capture_output=True).stdout.strip()

    def __call__(self, request):
        if self._authorization not in (None, request.headers["Authorization"]):
            return Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        env = {"HTTP_" + name.upper().replace("-", "_"): value for name, value in request.headers.items()}
        env.update(PATH=PATH, GIT_PROJECT_ROOT=self.directory, GIT_HTTP_EXPORT_ALL="1", PATH_INFO=request.path,
                   REQUEST_METHOD=request.method, QUERY_STRING=request.target.partition("?")[2],
                   CONTENT_TYPE=request.headers["Content-Type"] or "")
        output = io.BytesIO(subprocess.run(["git", "http-backend"], env=env, input=request.body,
                                           capture_output=True).stdout)
        headers = dict(http.client.parse_headers(output))
        return Response(output.read(), int(headers.pop("Status", "200")[:3]), headers)
