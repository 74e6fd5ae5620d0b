"""Container images made from local files, as archives that podman and containerd both load."""

import functools
import hashlib
import io
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

from harness import PATH
from oci_lab import SCRATCH, busybox_tree, run, succeed

# As a pod's first container, it must stay until it is told to go.
PAUSE = ["sh", "-c", "trap exit TERM; sleep 99999 & wait"]


def image_name(name):
    return f"localhost/{name}:test"


def make_archive(name, tree):
    layer = SCRATCH / f"{name}.layer"
    succeed(run("tar", "--numeric-owner", "-C", tree, "-cf", layer, "."))
    with layer.open("rb") as content:
        digest = hashlib.sha256(content.read()).hexdigest()
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": [f"PATH={PATH}"], "Cmd": PAUSE},
        "history": [{"created_by": "tar"}],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [image_name(name)], "Layers": ["layer.tar"]}]
    path = SCRATCH / f"{name}.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(layer, "layer.tar")
        for member, value in (("config.json", config), ("manifest.json", manifest)):
            entry = tarfile.TarInfo(member)
            entry.size = len(text := json.dumps(value).encode())
            archive.addfile(entry, io.BytesIO(text))
    layer.unlink()
    return path


@functools.cache
def busybox_archive():
    return make_archive("busybox", busybox_tree())


def add_program(tree, name):
    """Copies one of the host's programs into `tree`, with its libraries."""
    program = shutil.which(name, path="/usr/sbin:/usr/bin")
    for path in [program, *re.findall(r"(/\S+) \(0x", succeed(run("ldd", program)))]:
        copy = Path(f"{tree}{path}")
        if not os.path.lexists(copy):  # A link there may lead to the host's own file.
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def add_python(tree):
    """The host's python3, with the top of its library."""
    add_program(tree, "python3")
    library = Path(succeed(run("/usr/bin/python3", "-c", "import os; print(os.__file__)"))).parent
    copy = Path(f"{tree}{library}")
    for package in ("encodings", "collections", "lib-dynload"):
        shutil.copytree(library / package, copy / package, ignore=shutil.ignore_patterns("*.pyc"))
    for module in library.glob("*.py"):
        shutil.copy(module, copy)


@functools.cache
def archive_with(name):
    """Busybox, and the host's python3 or nginx."""
    tree = SCRATCH / name
    succeed(run("cp", "-a", busybox_tree(), tree))
    if name == "python3":
        add_python(tree)
    else:
        add_program(tree, name)
    return make_archive(name, tree)
