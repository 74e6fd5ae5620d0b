"""The limits of containers; see bounds.py."""

import copy
import json
import os
import select
import socket

import namespace
from bounds import MIB, CappedTest, assert_documented, caps, row, sanitized_too
from harness import TIMEOUT, needs
from oci_bundle import Bundle
from oci_lab import enter, only_stockade, run, succeed

FAR = "44.77.0.11"
ANSWERER = """
import socket
end = socket.socket(type=socket.SOCK_DGRAM)
end.bind(("", 9000))
print("ready", flush=True)
peers = []
for _ in range(1000):
    peers.append(end.recvfrom(1)[1])
    end.sendto(b"x", peers[-1])
for peer in peers:
    try:
        end.sendto(b"again", peer)
        end.sendto(b"", ("127.0.0.1", 9000))
        end.recv(1)
    except PermissionError:
        continue
"""


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def seccomp(rules):
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}


DENIAL = {"names": ["acct"], "action": "SCMP_ACT_ERRNO"}
DISTINCT_DENIALS = [
    {**DENIAL, "args": [{"index": n % 6, "value": n << 32 | n, "op": "SCMP_CMP_EQ"}]}
    for n in range(4096)
]
TMPFS = {"destination": "/m", "type": "tmpfs", "source": "tmpfs"}
ID_RANGE = {"containerID": 0, "hostID": 9, "size": 1}
# The row, its number, a property and its value, and words of the refusal.
PROPERTIES = (
    ("`config.json`", "16 MiB", "unknown", " " * 16 * MIB, "too large"),
    ("`config.json`", "32", "unknown", nested(32), "nesting too deep"),
    ("`config.json`", "65,536", "process.args", ["x"] * 65_537, "65536"),
    ("`config.json`", "1,024", "mounts", [TMPFS] * 1025, "1024"),
    ("`config.json`", "340", "linux.uidMappings", [ID_RANGE] * 341, "340"),
    ("a seccomp profile", "4,096", "linux.seccomp", seccomp([DENIAL] * 4097), "4096"),
    ("a seccomp profile", "4,096", "linux.seccomp", seccomp(DISTINCT_DENIALS), "instructions"),
)


@only_stockade
class Containers(CappedTest):
    def setUp(self):
        super().setUp()
        enter()
        self.bundle = Bundle(self, "true")
        self.bundle.prefix = caps(seconds=60)
        self.config = self.bundle.config
        self.config["linux"]["resources"] = {"memory": {"limit": 256 * MIB}}
        self.config["process"]["rlimits"] = [{"type": "RLIMIT_CPU", "soft": 60, "hard": 60}]

    def assert_refused(self, pattern):
        result = self.bundle.run()
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, pattern)

    def bind_socket(self, name):
        """Its path may be longer than an address."""
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.bundle.top / "socket"))
        self.bundle.bind((self.bundle.top / "socket").rename(self.bundle.top / name), f"/{name}")

    @sanitized_too
    def test_properties(self):
        for words, number, path, value, refusal in PROPERTIES:
            with self.subTest(words, number=number):
                self.bundle.config = copy.deepcopy(self.config)
                self.bundle.change(path, value)
                self.assert_refused(refusal)
                assert_documented(self, words, number)

    @row("a container's id", "255")
    def test_id(self):
        self.config["linux"]["cgroupsPath"] = f"/{self.bundle.id}"
        self.bundle.id = "x" * 255
        succeed(self.bundle.run())
        self.bundle.id += "x"
        self.assert_refused("invalid container ID")

    @row("links on the way to", "40")
    def test_links(self):
        (self.bundle.rootfs / "0").mkdir()
        for number in range(41):
            (self.bundle.rootfs / str(number + 1)).symlink_to(str(number))
        self.config["mounts"].append({**TMPFS, "destination": "/40/m"})
        succeed(self.bundle.run())
        self.config["mounts"][-1]["destination"] = "/41/m"
        self.assert_refused("symbolic links")

    @row("what is shown of a hook", "600")
    def test_output_of_a_hook(self):
        hook = {"path": "/bin/sh", "args": ["sh", "-c", "printf %0601d 0; false"]}
        self.config["hooks"] = {"createRuntime": [hook]}
        self.assert_refused("[^0]0{600}(?!0)")

    @row("binds of directories", "255")
    def test_binds(self):
        for number in range(255):
            self.bundle.bind(self.bundle.rootfs / "etc", f"/mnt/{number}")
        succeed(self.bundle.run())
        self.bundle.bind(self.bundle.rootfs / "etc", "/mnt/more")
        self.assert_refused("at most 255")

    @row("binds of sockets", "16")
    def test_sockets(self):
        for number in range(16):
            self.bind_socket(f"{number:0200}")
        succeed(self.bundle.run())
        self.bind_socket("more")
        self.assert_refused("at most 16 bind mounts of sockets")

    @row("depth of a `tmpcopyup`", "64")
    def test_copy_up(self):
        self.config["mounts"].append({**TMPFS, "destination": "/home", "options": ["tmpcopyup"]})
        deepest = self.bundle.rootfs.joinpath("home", *"d" * 64)
        deepest.mkdir(parents=True)
        succeed(self.bundle.run())
        (deepest / "d").mkdir()
        self.assert_refused("too long")

    @row("the image's `/etc/passwd`", "4 MiB")
    def test_passwd(self):
        entry = "root:x:0:0::/found:/bin/sh\n"
        for start, home in ((4 * MIB - len(entry), "/found\n"), (4 * MIB, "/\n")):
            (self.bundle.rootfs / "etc/passwd").write_text("\n".rjust(start, "#") + entry)
            self.assertEqual(self.bundle.sh("echo $HOME"), home)

    @needs("ip")
    @row("interfaces;", "32", "128", "256")
    def test_network_description(self):
        """The devices are in a network of their own, and lead only to each other."""
        succeed(run("ip", "netns", "add", "crowded"))
        self.addCleanup(run, "ip", "netns", "delete", "crowded")
        lines = ["link set lo up"]
        lines += [f"link add a{n} type veth peer name b{n}" for n in range(17)]
        lines += [f"address add 10.1.0.{n}/32 dev lo" for n in range(130)]
        lines += [f"route add 10.2.{n // 200}.{n % 200}/32 dev lo" for n in range(260)]
        succeed(run("ip", "-n", "crowded", "-batch", "-", input="\n".join(lines)))
        self.config["linux"]["namespaces"][1]["path"] = "/run/netns/crowded"
        script = "ip -o link | wc -l; ip -o address | grep -c inet; ip route | wc -l"
        self.assertEqual(self.bundle.sh(script).split(), ["32", "128", "256"])

    @needs("/usr/bin/python3")
    @row("peers that a UDP socket", "256")
    def test_udp_peers(self):
        namespace.add_address("lo:0", FAR)
        self.config["linux"]["namespaces"][1]["path"] = f"/proc/{os.getpid()}/ns/net"
        for path in filter(os.path.exists, ("/usr", "/lib", "/lib64")):
            self.bundle.bind(path, path, "ro")
        self.config["annotations"] = {"io.stockade.allow": "a.invalid"}
        self.config["process"]["args"] = ["/usr/bin/python3", "-Sc", ANSWERER]
        self.bundle.start().await_output("ready")
        peers = [self.enterContext(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(1000)]
        for peer in peers:
            peer.settimeout(TIMEOUT)
            peer.sendto(b"x", (FAR, 9000))
            self.assertEqual(peer.recv(9), b"x")
        self.assertEqual(self.bundle.wait(), 0, self.bundle.output())
        ready = select.select(peers, [], [], 0)[0]
        self.assertIn(len(ready), range(128, 257))
