"""What the lab serves on demand. Each function sets its part up once, and works for every name."""

import functools
import json
import shutil
import zipfile
from pathlib import Path

from harness import PATH
from lab import WEB, the_lab

INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@functools.cache
def git_repository():
    """/git/demo, whose README says `cloned`."""
    the_lab().shell("""
        git init -q git/demo && cd git/demo && echo cloned >README && git add README
        git -c user.name=Lab -c user.email=lab@allowed.test commit -qm Start
    """)


@functools.cache
def pip_index():
    """/simple, with the package `labdemo`, whose WORD is `installed`."""
    lab, wheel, info = the_lab(), "labdemo-1.0-py3-none-any.whl", "labdemo-1.0.dist-info"
    lab.shell("mkdir -p www/simple/labdemo")
    with zipfile.ZipFile(lab.www / "simple/labdemo" / wheel, "w") as archive:
        archive.writestr("labdemo.py", "WORD = 'installed'\n")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: labdemo\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    lab.write("www/simple/labdemo/index.html", f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')


@functools.cache
def npm_registry():
    """/npm, with the package `labdemo`, which exports `installed` and is kept on allowed.test."""
    lab, package = the_lab(), {"name": "labdemo", "version": "1.0.0"}
    lab.shell(f"""
        mkdir -p www/npm package
        echo '{json.dumps(package)}' >package/package.json
        echo 'module.exports = "installed"' >package/index.js
        tar czf www/npm/labdemo.tgz package
    """)
    version = {**package, "dist": {"tarball": "https://allowed.test/npm/labdemo.tgz"}}
    index = {"name": "labdemo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    lab.write("www/npm/labdemo", json.dumps(index))


@functools.cache
def apt_repository():
    """/apt, flat and unsigned, with `labdemo`, whose /usr/share/labdemo says `installed`."""
    the_lab().shell(r"""
        mkdir -p www/apt deb/DEBIAN deb/usr/share
        echo installed >deb/usr/share/labdemo
        printf '%s\n' 'Package: labdemo' 'Version: 1.0' 'Architecture: all' \
            'Maintainer: Lab <lab@allowed.test>' 'Description: demo' >deb/DEBIAN/control
        dpkg-deb --root-owner-group -b deb www/apt/labdemo.deb
        cd www/apt
        printf '%s\n' "$(cat ../../deb/DEBIAN/control)" 'Filename: ./labdemo.deb' \
            "Size: $(stat -c %s labdemo.deb)" "SHA256: $(sha256sum <labdemo.deb | cut -c-64)" \
            >Packages
    """)


@functools.cache
def ssh_server():
    """Port 22 of WEB. Returns the text of the private key of the user `tester`."""
    lab = the_lab()
    lab.shell("for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done")
    lab.start(
        22,
        *(shutil.which("sshd", path=PATH), "-De", "-f/dev/null", f"-h{lab.root}/host_key"),
        *(f"-oListenAddress={WEB}", "-oPidFile=none", "-oStrictModes=no"),
        f"-oAuthorizedKeysFile={lab.root}/user_key.pub",
    )
    return (lab.root / "user_key").read_text()


@functools.cache
def postgresql():
    """Port 5432 of WEB and of the lab's 127.0.0.1, with TLS on offer. It trusts `tester`."""
    lab = the_lab()
    lab.shell(
        f"{INITDB} -N -D data -U tester -A trust; echo host all all all trust >data/pg_hba.conf"
    )
    lab.start(
        5432,
        *(INITDB.with_name("postgres"), "-D", "data", "-F", "-k", "", "-h", f"{WEB},127.0.0.1"),
        *("-l", f"--ssl_cert_file={lab.root}/server.pem", f"--ssl_key_file={lab.root}/server.key"),
    )
    lab.shell(f"until {INITDB.with_name('pg_isready')} -h {WEB}; do sleep 0.05; done")
