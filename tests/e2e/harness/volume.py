"""A folder that changes as a mounted ConfigMap or Secret does."""

import os
import tempfile
from pathlib import Path


def project(folder, files, owner=(-1, -1), mode=0o644):
    """Replaces all its files, a dict of names and bytes, by one rename of the link `..data`."""
    folder.mkdir(exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    version.chmod(0o755)
    for name, content in files.items():
        (version / name).write_bytes(content)
        (version / name).chmod(mode)
        os.chown(version / name, *owner)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").rename(folder / "..data")
