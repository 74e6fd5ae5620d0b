"""Debian's containerd with Stockade as its runtime: through ctr, and through CRI as Kubernetes."""

import unittest

import oci_cri
from harness import needs
from oci_engine_cases import WAITS, BasicCases, CgroupCases, EngineHelpers
from oci_engines import Containerd, needs_bridge
from oci_images import busybox_archive, image_name
from oci_lab import enter, only_stockade, run, wait_for


def setUpModule():
    enter()


class WithContainerd(unittest.TestCase):
    image = image_name("busybox")

    @classmethod
    def setUpClass(cls):
        cls.engine = Containerd(cls.image)
        cls.addClassCleanup(cls.engine.close)
        cls.engine.load(busybox_archive())


@needs("containerd", "ctr")
class OnBusybox(BasicCases, CgroupCases, WithContainerd):
    pass


@needs("containerd", "ctr", "curl")
@needs_bridge
class Pods(EngineHelpers, WithContainerd):
    def pod(self, name, annotations=()):
        def has_image():
            try:
                return oci_cri.call(self.engine.socket, "ImageStatus", {1: {1: self.image}})
            except AssertionError:  # It is still starting.
                return False

        wait_for(has_image, "CRI to know the image")
        return oci_cri.Pod(self, self.engine.socket, name, self.directory, annotations)

    def serve(self, pod, volumes):
        script = f"echo page >/tmp/index.html; httpd -p 80 -h /tmp; {WAITS}"
        server = pod.start("server", self.image, script, volumes)
        wait_for(lambda: "ready" in pod.log("server"), lambda: pod.log("server"))
        return server

    def test_two_containers_share_localhost_and_a_volume(self):
        (self.directory / "volume").mkdir()
        volumes = {"/shared": self.directory / "volume"}
        pod = self.pod("web")
        server = self.serve(pod, volumes)
        script = f"wget -qO /shared/copy http://localhost/; hostname; {WAITS}"
        client = pod.start("client", self.image, script, volumes)
        wait_for(lambda: pod.log("client") == ["web", "ready"], lambda: pod.log("client"))
        self.assertEqual(
            pod.execute(server, "cat /shared/copy; echo err >&2; exit 4"), ("page\n", "err\n", 4)
        )
        self.assertEqual(run("curl", "-sS", pod.address()).stdout, "page\n")
        self.assertTrue(all(pod.use(server)))

        self.assertEqual(pod.stop(client), 42)
        self.assertEqual(pod.execute(server, "echo alive"), ("alive\n", "", 0))

    @only_stockade
    def test_an_annotation_limits_where_a_pod_connects(self):
        addresses = []
        for name in ("allowed", "other"):
            (self.directory / "server.log").unlink(missing_ok=True)
            self.serve(pod := self.pod(name), {})
            addresses.append(pod.address())
        pod = self.pod("limited", {"io.stockade.allow": f"{addresses[0]}:80"})
        client = pod.start("client", self.image, WAITS, {})
        outputs = [pod.execute(client, f"wget -qO- {address}")[0] for address in addresses]
        self.assertEqual(outputs, ["page\n", ""])
