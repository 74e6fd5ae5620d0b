"""podman and containerd in the container lab, set up with the files in deploy/, behind one face."""

import json
import os
import re
import shutil
import subprocess
import time
import unittest
from pathlib import Path

from harness import GID, PATH, REPOSITORY, UID
from oci_lab import OTHER_RUNTIME, SCRATCH, run, runtime, succeed, wait_for

DEPLOY = REPOSITORY / "deploy"
CNI_PLUGINS = "/usr/lib/cni"
SUBNET = "10.99.0"
BRIDGE = {
    "cniVersion": "0.4.0",
    "name": "podman",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "lab0",
            "isGateway": True,
            "ipam": {"type": "host-local", "ranges": [[{"subnet": f"{SUBNET}.0/24"}]]},
        }
    ],
}


needs_bridge = unittest.skipUnless(Path(CNI_PLUGINS, "bridge").exists(), "no CNI plugins")


def deployed(name):
    """A shipped file, naming the program under test."""
    return (DEPLOY / name).read_text().replace("/usr/local/bin/stockade-oci", runtime())


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def set_up_bridge():
    shutil.rmtree("/etc/cni/net.d", ignore_errors=True)
    write("/etc/cni/net.d/lab.conflist", json.dumps(BRIDGE))


def own_limit(name):
    return succeed(run("bash", "-c", f"ulimit -H{name}")).strip().replace("unlimited", "-1")


class Engine:
    settings = {}

    def call(self, *words, **settings):
        return run(*self.prefix, *words, **{**self.settings, **settings})

    def do(self, *words, **settings):
        return succeed(self.call(*words, **settings))


class Podman(Engine):
    prefix = ("podman", "--runtime", "stockade")

    def __init__(self):
        set_up_bridge()
        shutil.rmtree("/etc/containers", ignore_errors=True)
        write("/etc/containers/policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')
        write("/etc/containers/containers.conf.d/stockade.conf", deployed("containers.conf"))
        files, tasks = own_limit("n"), own_limit("u")
        write(
            "/etc/containers/containers.conf",
            f'[containers]\ndefault_ulimits = ["nofile={files}:{files}", "nproc={tasks}:{tasks}"]\n'
            'log_driver = "k8s-file"\n[network]\nnetwork_backend = "cni"\n'
            '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n',
        )
        self.settings = {"env": {"PATH": PATH, "HOME": "/run/home", "TMPDIR": str(SCRATCH)}}
        Path("/run/home").mkdir(exist_ok=True)

    def load(self, archive):
        self.do("load", "-q", "-i", archive)

    def run_words(self, name, image, command, options):
        flags = {
            "detach": lambda _: [],
            "stdin": lambda _: ["-i"],
            "tty": lambda _: ["-t"],
            "volume": lambda value: ["-v", ":".join(map(str, value))],
            "user": lambda value: ["--user", value],
            "read_only": lambda _: ["--read-only"],
            "tmpfs": lambda value: ["--tmpfs", f"{value[0]}:size={value[1]}"],
            "pids": lambda value: ["--pids-limit", value],
            "memory": lambda value: ["--memory", value, "--memory-swap", value],
        }
        words = [word for key, value in options.items() for word in flags[key](value)]
        words += [] if options.get("detach") else ["--rm"]
        return ["run", "--network=none", "--name", name, *words, image, *command]

    def detach(self, name, words):
        # conmon notes an OOM kill in its working directory, and podman 4 looks in the bundle.
        self.do("create", *words[1:])
        self.do("start", name, cwd=self.inspect(name)["StaticDir"])

    def exec_words(self, name, command, tty=False):
        return ["exec", "-i", *(["-t"] if tty else []), name, *command]

    def inspect(self, name):
        return json.loads(self.do("inspect", name))[0]

    def status(self, name):
        return self.inspect(name)["State"]["Status"].replace("exited", "stopped")

    def logs(self, name):
        result = self.call("logs", name)
        return result.stdout + result.stderr

    def kill(self, name, signal):
        self.do("kill", "-s", signal, name)

    def stop(self, name):
        self.do("stop", "-t", "60", name)

    def pause(self, name, paused):
        self.do("pause" if paused else "unpause", name)

    def wait(self, name):
        return int(self.do("wait", name))

    def was_out_of_memory(self, name):
        return self.inspect(name)["State"]["OOMKilled"]

    def memory_bytes(self, name):
        return int(self.do("stats", "--no-stream", "--format={{.ContainerStats.MemUsage}}", name))

    def copy_in(self, name, source, destination):
        self.do("cp", source, f"{name}:{destination}")

    def copy_out(self, name, source, destination):
        self.do("cp", f"{name}:{source}", destination)

    def remove_all(self):
        self.do("rm", "--all", "--force", "--time=0")

    def records(self):
        return list(Path("/run", OTHER_RUNTIME or "stockade-oci").glob("*"))


class RootlessPodman(Podman):
    def __init__(self):
        super().__init__()
        home, runtime_directory = SCRATCH / "rootless", Path(f"/run/user/{UID}")
        for directory in (home, runtime_directory):
            directory.mkdir(parents=True, mode=0o700)
            os.chown(directory, UID, GID)
        with open("/etc/passwd", "a") as accounts:
            accounts.write(f"tester:x:{UID}:{GID}::{home}:/bin/sh\n")
        with open("/etc/group", "a") as groups:
            groups.write(f"tester:x:{GID}:\n")
        for name in ("subuid", "subgid"):
            write(f"/etc/{name}", "tester:200000:65536\n")
        env = {"PATH": PATH, "HOME": str(home), "XDG_RUNTIME_DIR": str(runtime_directory)}
        self.settings = {"env": env, "user": UID, "group": GID, "extra_groups": []}

    def records(self):
        return list(Path(f"/run/user/{UID}", OTHER_RUNTIME or "stockade-oci").glob("*"))


class Containerd(Engine):
    prefix = ("ctr", "--namespace", "k8s.io")
    socket = "/run/containerd/containerd.sock"

    def __init__(self, pause_image):
        set_up_bridge()
        cri = 'plugins."io.containerd.grpc.v1.cri"'
        write(
            "/etc/containerd/config.toml",
            deployed("containerd.toml").replace("SystemdCgroup = true", "SystemdCgroup = false")
            + f'[{cri}]\nsandbox_image = "{pause_image}"\nrestrict_oom_score_adj = true\n'
            f'[{cri}.cni]\nbin_dir = "{CNI_PLUGINS}"\n'
            f'[{cri}.containerd]\ndefault_runtime_name = "stockade"\n'
            '[plugins."io.containerd.internal.v1.opt"]\npath = "/run/opt"\n',
        )
        self.events = SCRATCH / "events"
        self.processes = [self.start(["containerd"], SCRATCH / "containerd.log")]
        wait_for(lambda: Path(self.socket).exists() and not self.call("version").returncode, "it")
        self.processes.append(self.start([*self.prefix, "events"], self.events))
        wait_for(self.hears_events, "ctr to listen")

    def start(self, command, log):
        with log.open("w") as output:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env={"PATH": PATH}
            )

    def hears_events(self):
        self.do("namespaces", "create", f"probe{time.monotonic_ns()}")
        return self.events.read_text()

    def close(self):
        for process in reversed(self.processes):
            process.terminate()
            process.wait()

    def load(self, archive):
        self.do("images", "import", archive)

    def run_words(self, name, image, command, options):
        """What ctr has no flag for goes into the container's specification."""
        flags = {
            "detach": lambda _: ["-d", "--log-uri", f"file://{SCRATCH}/{name}.log"],
            "tty": lambda _: ["-t"],
            "volume": lambda value: [
                "--mount",
                "type=bind,src={},dst={},options=rbind:{}".format(*value),
            ],
            "read_only": lambda _: ["--read-only"],
            "tmpfs": lambda value: [
                "--mount",
                "type=tmpfs,src=tmpfs,dst={},options=size={}".format(*value),
            ],
            "memory": lambda value: ["--memory-limit", value],
        }
        words = ["run", "--runc-binary", runtime(), *([] if options.get("detach") else ["--rm"])]
        words += [
            word for key in options.keys() & flags.keys() for word in flags[key](options[key])
        ]
        if not options.keys() & {"user", "pids"}:
            return [*words, image, name, *command]
        return [*words, "--config", self.edited_spec(name, image, command, options), name]

    def detach(self, _, words):
        self.do(*words)

    def edited_spec(self, name, image, command, options):
        self.do("containers", "create", "--", image, f"{name}-model", *command)
        spec = json.loads(self.do("containers", "info", "--spec", f"{name}-model"))
        root = SCRATCH / f"{name}-root"
        root.mkdir()
        succeed(run("sh", "-ec", self.do("snapshots", "mounts", root, f"{name}-model")))
        spec["root"]["path"] = str(root)
        spec["linux"]["cgroupsPath"] = f"/k8s.io/{name}"
        if "user" in options:
            spec["process"]["user"] = dict(
                zip(("uid", "gid"), map(int, options["user"].split(":")), strict=True)
            )
        if "pids" in options:
            spec["linux"]["resources"]["pids"] = {"limit": options["pids"]}
        write(SCRATCH / f"{name}.json", json.dumps(spec))
        return SCRATCH / f"{name}.json"

    def exec_words(self, name, command, tty=False):
        unique = f"e{time.monotonic_ns()}"
        return ["tasks", "exec", "--exec-id", unique, *(["-t"] if tty else []), name, *command]

    def task(self, name):
        return re.search(rf"^{name} +(\d+) +(\w+)", self.do("tasks", "list"), re.M).groups()

    def status(self, name):
        return self.task(name)[1].lower()

    def logs(self, name):
        return (SCRATCH / f"{name}.log").read_text()

    def kill(self, name, signal):
        self.do("tasks", "kill", "-s", f"SIG{signal}", name)

    def stop(self, name):
        self.kill(name, "TERM")

    def pause(self, name, paused):
        self.do("tasks", "pause" if paused else "resume", name)

    def event(self, topic, name):
        pattern = rf' /tasks/{topic} ({{"container_id":"{name}"(,"id":"{name}".*)?}})$'
        found = wait_for(lambda: re.search(pattern, self.events.read_text(), re.M), topic)
        return json.loads(found[1])

    def wait(self, name):
        return self.event("exit", name).get("exit_status", 0)

    def was_out_of_memory(self, name):
        return bool(self.event("oom", name))

    def memory_bytes(self, name):
        table = self.do("tasks", "metrics", name)
        return int(re.search(r"^memory\.usage\w* +(\d+)", table, re.M)[1])

    # ctr has no cp. Other clients of containerd go through the root of the task's process.
    def copy_in(self, name, source, destination):
        shutil.copy(source, f"/proc/{self.task(name)[0]}/root{destination}")

    def copy_out(self, name, source, destination):
        shutil.copy(f"/proc/{self.task(name)[0]}/root{source}", destination)

    def remove_all(self):
        for name in self.do("tasks", "list", "-q").split():
            self.do("tasks", "delete", "--force", name)
        for root in SCRATCH.glob("*-root"):
            succeed(run("umount", root))
            root.rmdir()
        for name in self.do("containers", "list", "-q").split():
            self.do("containers", "delete", name)

    def records(self):
        return list(Path("/run/containerd/runc").glob("*/*"))
