"""Package registries that hold one package, called greet. Each is an Origin's reply function."""

import hashlib
import io
import json
import tarfile
import zipfile
from urllib.parse import unquote

from .origin import Response


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def zip_archive(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def serving(files):
    """Finds a file by the end of the path, so that a registry may sit below any prefix."""
    def reply(request):
        found = [body for name, body in files.items() if unquote(request.path).endswith(name)]
        return found[0] if found else Response(status=404)

    return reply


def npm_registry(url, postinstall=None):
    manifest = {"name": "@scope/greet", "version": "1.0.0"}
    if postinstall:
        manifest["scripts"] = {"postinstall": "node setup.js"}
    package = tarball({"package/package.json": json.dumps(manifest), "package/index.js": "module.exports = 'hello'",
                       "package/setup.js": postinstall or ""})
    version = {**manifest, "dist": {"tarball": f"{url}/@scope/greet/-/greet-1.0.0.tgz"}}
    return serving({
        "/@scope/greet": {"name": "@scope/greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}},
        "/greet-1.0.0.tgz": package})


def python_index(files_url):
    name = "greet-1.0-py3-none-any.whl"
    wheel = zip_archive({
        "greet.py": "print('hello')", "greet-1.0.dist-info/RECORD": "",
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"})
    page = Response(f'<!DOCTYPE html><a href="{files_url}/{name}">{name}</a>', headers={"Content-Type": "text/html"})
    return serving({"/greet/": page, name: wheel})


def go_proxy():
    module = "module example.com/greet\n"
    source = zip_archive({"example.com/greet@v1.0.0/go.mod": module})
    return serving({"/v1.0.0.info": {"Version": "v1.0.0"}, "/v1.0.0.mod": module, "/v1.0.0.zip": source})


def cargo_registry(downloads_url):
    crate = tarball({"greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n',
                     "greet-1.0.0/src/lib.rs": ""})
    version = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    return serving({"/config.json": {"dl": downloads_url}, "/gr/ee/greet": version, "/greet/1.0.0/download": crate})
