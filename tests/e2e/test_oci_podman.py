"""Debian's podman, as root, with Stockade as its runtime."""

import re
import shlex
import unittest
from pathlib import Path

from examples import block, inline
from harness import needs
from oci_engine_cases import BasicCases, CgroupCases, EngineHelpers
from oci_engines import Podman, needs_bridge
from oci_images import archive_with, busybox_archive, image_name
from oci_lab import enter, runtime, succeed

PROGRAM = """
import os
print(os.getuid(), os.getgid(), os.statvfs("/tmp").f_blocks * os.statvfs("/tmp").f_frsize >> 20)
for path in "/tmp/file", "/app/file", "/usr/file":
    try:
        open(path, "w").close()
        print("written")
    except OSError as error:
        print(error.strerror)
"""


NGINX = """
user app; daemon off; pid /tmp/pid; error_log stderr notice; worker_processes 2;
events {}
http {
    log_format plain '$remote_addr $request'; access_log /dev/stdout plain; sendfile on;
    client_body_temp_path /tmp/a; proxy_temp_path /tmp/b; fastcgi_temp_path /tmp/c;
    uwsgi_temp_path /tmp/d; scgi_temp_path /tmp/e;
    server { listen 80; root /site; }
}
"""


def setUpModule():
    enter()


class PodmanCases(EngineHelpers):
    def run_python(self, image):
        (self.directory / "main.py").write_text(PROGRAM)
        flags = (
            "--network none --memory 512m --cpus 0.5 --read-only --tmpfs /tmp:rw,size=100m "
            f"--pids-limit 128 -u 1000:1000 -v {self.directory}:/app:ro"
        )
        output = self.engine.do("run", *flags.split(), image, "python3", "/app/main.py")
        self.assertEqual(output, "1000 1000 100\nwritten\n" + "Read-only file system\n" * 2)

    def build(self, *steps):
        (self.directory / "Containerfile").write_text("\n".join([f"FROM {self.image}", *steps]))
        return self.engine.call("build", "--network=none", "-t", "built", self.directory)

    def test_build(self):
        succeed(
            self.build(
                "RUN mkdir /made && echo one >/made/file && chown -R 1000 /made && rm /bin/ls",
                "USER 1000",
                "RUN echo two >>/made/file && ! touch /etc/file",
            )
        )
        self.image = "built"
        output = succeed(self.container("cat /made/file; stat -c %u /made/file; test ! -e /bin/ls"))
        self.assertEqual(output.split(), ["one", "two", "1000"])
        self.assertIn("exit status 9", self.build("RUN exit 9").stderr)


@needs("podman", "conmon")
class OnBusybox(BasicCases, CgroupCases, PodmanCases, unittest.TestCase):
    image = image_name("busybox")

    @classmethod
    def setUpClass(cls):
        cls.engine = Podman()
        cls.engine.load(busybox_archive())

    @needs_bridge
    def test_the_examples_in_the_docs(self):
        def follow(text, *command):
            text = text.replace("$PWD/build", str(Path(runtime()).parent))
            _, *words = shlex.split(re.sub(r"debian|IMAGE", self.image, text))
            return self.engine.do(*words, *command)

        self.assertRegex(follow(inline("README.md", "podman --runtime")), "^Linux .*x86_64")
        self.assertRegex(follow(block("docs/containers.md", "uname -a")), "^Linux .*x86_64")
        for find, words in ((inline, "podman --runtime"), (block, "--annotation")):
            self.assertEqual(follow(find("docs/containers.md", words), "echo", "ran"), "ran\n")

    def test_python_under_every_restriction(self):
        self.engine.load(archive_with("python3"))
        self.run_python(image_name("python3"))

    @needs_bridge
    def test_a_user_namespace_with_a_network_that_is_set_up_late(self):
        script = "id -u; stat -c %u /home/app/private; touch /data/file; ip -o -4 addr show eth0"
        flags = ("--rm", "--uidmap=0:100000:5000", "--ip=10.99.0.70", f"-v={self.directory}:/data")
        output = self.engine.do("run", *flags, self.image, "sh", "-ec", script)
        self.assertRegex(output, r"\A0\n1000\n.*inet 10\.99\.0\.70/24")
        self.assertEqual((self.directory / "file").stat().st_uid, 100000)

    @needs("nginx")
    @needs_bridge
    def test_nginx_serves_another_container(self):
        self.engine.load(archive_with("nginx"))
        (self.directory / "nginx.conf").write_text(NGINX)
        (self.directory / "index.html").write_text(page := "a line of the page\n" * 20000)
        self.engine.do(
            *("run", "-d", "--name", self.name, "--ip=10.99.0.50"),
            *("-v", f"{self.directory}:/site:ro", image_name("nginx")),
            *("nginx", "-e", "stderr", "-c", "/site/nginx.conf"),
        )
        self.await_log("start worker process")
        client = ("run", "--rm", "--ip=10.99.0.60", self.image)
        output = self.engine.do(*client, "wget", "-qO-", "10.99.0.50")
        self.assertEqual(output, page)
        self.await_log("10.99.0.60 GET / ")
        self.engine.stop(self.name)
        self.assertEqual(self.engine.wait(self.name), 0)
