"""stockade-oci by itself: the process in the pid file, hooks, user namespaces and cgroups."""

import json
import os
import signal
import socket
import subprocess
import unittest
from pathlib import Path

import namespace
from harness import CGROUPS, GID, IS_SANITIZED, UID, needs, pid_of
from oci_bundle import Bundle
from oci_engine_cases import MIB, WAITS
from oci_lab import (
    cgroup_directories,
    enter,
    live_processes,
    only_stockade,
    run,
    succeed,
    wait_for,
)


def setUpModule():
    enter()


def waiting(test):
    return Bundle(test, "sh", "-c", WAITS)


def idle(test):
    """One that needs no further process or memory."""
    return Bundle(test, "sh", "-c", "echo ready; exec sleep 999")


def ready(bundle, *flags, **settings):
    bundle.start(*flags, **settings).await_output("ready")
    return bundle


def namespaces_of(pid):
    return {
        kind: os.readlink(f"/proc/{pid}/ns/{kind}") for kind in ("net", "ipc", "uts", "mnt", "pid")
    }


class TheContainersProcess(unittest.TestCase):
    def test_its_root_is_the_containers_tree(self):
        bundle = waiting(self)
        for name in ("open", "shut"):
            (bundle.top / name).mkdir()
        bundle.bind(bundle.top / "open", "/open")
        bundle.bind(bundle.top / "shut", "/deep/shut", "ro")
        root = Path(f"/proc/{ready(bundle).pid}/root")
        (root / "open/file").write_text("volume")
        (root / "file").write_text("root")
        self.assertEqual((bundle.top / "open/file").read_text(), "volume")
        output = bundle.call("exec", bundle.id, "cat", "/open/file", "/file")
        self.assertEqual(succeed(output), "volumeroot")
        with self.assertRaisesRegex(OSError, "Read-only"):
            (root / "deep/shut/file").touch()
        self.assertNotIn(
            "/var/tmp", [line.split()[4] for line in open_lines(bundle.pid, "mountinfo")]
        )

    @only_stockade
    def test_nothing_in_that_tree_can_be_run_or_lost(self):
        for flags in ([], ["--no-pivot"]):
            bundle = ready(waiting(self), *flags)
            root = Path(f"/proc/{bundle.pid}/root")
            with self.assertRaises(PermissionError):
                run(root / "bin/busybox", "true")
            with self.assertRaisesRegex(OSError, "Read-only"):
                (root / "dev/shm/unseen").touch()
            code = {line.split()[-1] for line in open_lines(bundle.pid, "maps") if "xp " in line}
            if IS_SANITIZED:  # That build cannot be linked statically.
                code = {path for path in code if ".so" not in Path(path).suffixes}
            self.assertEqual(code - {"[vdso]", "[vsyscall]"}, {bundle.program})

    def test_links_in_the_image_cannot_lead_a_mount_out_of_it(self):
        bundle = Bundle(self)
        outside = bundle.top / "outside"
        outside.mkdir()
        (bundle.top / "file").write_text("given\n")
        (bundle.rootfs / "absolute").symlink_to(outside)
        (bundle.rootfs / "relative").symlink_to("../../outside")
        (bundle.rootfs / "etc/dangling").symlink_to("../run/deep/file")
        for destination in ("/absolute/a/file", "/relative/b/file", "/etc/dangling"):
            bundle.bind(bundle.top / "file", destination)
        bundle.config["process"]["cwd"] = "/absolute/work"
        output = bundle.sh("cat /absolute/a/file /outside/b/file /run/deep/file")
        self.assertEqual(output, "given\n" * 3)
        self.assertEqual(list(outside.iterdir()), [])

    @only_stockade
    def test_an_account_file_that_is_a_fifo_is_not_opened(self):
        bundle = Bundle(self)
        (bundle.rootfs / "etc/passwd").unlink()
        os.mkfifo(bundle.rootfs / "etc/passwd")
        self.assertEqual(bundle.sh("echo $HOME"), "/\n")

    def test_namespaces_are_made_or_joined(self):
        first, second = ready(waiting(self)), Bundle(self, "sh", "-c", f"hostname; {WAITS}")
        own = namespaces_of(first.pid)
        self.assertFalse(own.items() & namespaces_of("self").items())
        del second.config["hostname"]
        for entry in second.config["linux"]["namespaces"][1:4]:
            entry["path"] = f"/proc/{first.pid}/ns/{entry['type'].removesuffix('work')}"
        shared = namespaces_of(ready(second).pid).items() & own.items()
        self.assertEqual({kind for kind, _ in shared}, {"net", "ipc", "uts"})
        self.assertEqual(second.output(), "box\nready\n")

    def test_signals_pass_through_it_and_all_dies_with_it(self):
        before = set(live_processes())
        bundle = ready(waiting(self))
        extra = bundle.detach("exec", "-d", bundle.id, "sleep", "999")
        os.kill(bundle.pid, signal.SIGUSR1)
        bundle.await_output("usr1")
        os.kill(bundle.pid, signal.SIGKILL)
        self.assertEqual((bundle.wait(extra.pid), bundle.wait()), (137, 137))
        wait_for(lambda: set(live_processes()) <= before, live_processes)
        self.assertEqual(bundle.output(), "ready\nusr1\n")

    def test_an_execs_process_stands_for_that_exec_alone(self):
        bundle = ready(waiting(self))
        process = {"args": ["sh", "-c", WAITS.replace("ready", "$A")], "cwd": "/"}
        for number, status in ((signal.SIGTERM, 42), (signal.SIGKILL, 137)):
            process["env"] = ["PATH=/bin", f"A=exec{number}"]
            (bundle.top / "process").write_text(json.dumps(process))
            extra = bundle.detach("exec", "--process", bundle.top / "process", "-d", bundle.id)
            bundle.await_output(f"exec{number}")
            os.kill(extra.pid, number)
            self.assertEqual(bundle.wait(extra.pid), status)
            wait_for(
                lambda: "$A" not in succeed(bundle.call("exec", bundle.id, "ps", "-o", "args")),
                "it",
            )
        self.assertEqual(bundle.state()["status"], "running")

    @only_stockade
    def test_the_loss_of_a_part_ends_it_and_is_explained(self):
        bundle = ready(waiting(self))
        os.kill(pid_of("gofer", bundle.pid), signal.SIGKILL)
        self.assertEqual(bundle.wait(), 137)
        self.assertIn("the gofer was killed", bundle.output())

    @only_stockade
    def test_one_that_has_not_started_obeys_sigterm(self):
        bundle = waiting(self)
        succeed(bundle.create())
        succeed(bundle.call("kill", bundle.id))
        self.assertEqual((bundle.wait(), bundle.output()), (143, ""))

    def test_only_the_preserved_descriptors_arrive(self):
        bundle = Bundle(self, "sh", "-c", "echo three >&3; test ! -e /proc/1/fd/4")
        bundle.save()
        command = bundle.command("run", "--preserve-fds=1", "-b", bundle.path, bundle.id)
        self.assertEqual(succeed(run("sh", "-c", '"$@" 3>&1 4>&1', "-", *command)), "three\n")

    def test_with_a_console_socket_the_callers_streams_are_let_go(self):
        bundle = Bundle(self, "sh", "-c", "stty size; read line; echo got $line")
        bundle.config["process"].update(terminal=True, consoleSize={"height": 11, "width": 22})
        bundle.save()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(bundle.top / "console"))
            listener.listen()
            flags = ("--console-socket", bundle.top / "console", "-b", bundle.path)
            succeed(bundle.call("create", *flags, bundle.id))
            with listener.accept()[0] as connection:
                (master,) = socket.recv_fds(connection, 100, 2)[1]
        with open(master, "r+b", buffering=0) as terminal:
            succeed(bundle.call("start", bundle.id))
            self.assertEqual(terminal.readline(), b"11 22\r\n")
            terminal.write(b"it\r")
            self.assertEqual([terminal.readline(), terminal.readline()], [b"it\r\n", b"got it\r\n"])

    @only_stockade
    def test_the_ptrace_platform_and_the_audit_log(self):
        bundle = Bundle(self)
        bundle.flags = ["--platform", "ptrace", "--audit-dir", bundle.top]
        bundle.config["annotations"] = {"io.stockade.audit": "true"}
        self.assertEqual(bundle.sh("/bin/echo recorded"), "recorded\n")
        self.assertIn('"/bin/echo"', (bundle.top / f"{bundle.id}.jsonl").read_text())


def open_lines(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text().splitlines()


def hook(script, **more):
    return [{"path": "/bin/sh", "args": ["sh", "-c", script], **more}]


@only_stockade
class Hooks(unittest.TestCase):
    def test_each_runs_in_its_place_and_reads_the_state(self):
        bundle = Bundle(self, "sh", "-c", f"cat /hooked; {WAITS}")
        log = bundle.top / "hooks"
        stages = ("prestart", "createRuntime", "createContainer", "poststart", "poststop")
        note = f'echo "$STAGE $(readlink /proc/self/ns/net) $(cat)" >>{log}'
        bundle.config["hooks"] = {stage: hook(note, env=[f"STAGE={stage}"]) for stage in stages}
        inside = "cat >/state; echo $0 $(hostname) $(test -e /var/tmp || echo apart) >/hooked"
        bundle.config["hooks"]["startContainer"] = [
            {"path": "/bin/busybox", "args": ["sh", "-c", inside]}
        ]
        succeed(bundle.create())
        self.assertEqual(len(log.read_text().splitlines()), 3)
        self.assertFalse((bundle.rootfs / "hooked").exists())
        outer, inner = namespaces_of("self")["net"], namespaces_of(bundle.pid)["net"]
        succeed(bundle.call("start", bundle.id))
        bundle.await_output("sh box apart\nready")
        succeed(bundle.call("delete", "-f", bundle.id))

        lines = [line.split(" ", 2) for line in log.read_text().splitlines()]
        seen = [(a, b, json.loads(c)["status"], json.loads(c)["pid"]) for a, b, c in lines]
        self.assertEqual(
            seen,
            [
                ("prestart", outer, "creating", bundle.pid),
                ("createRuntime", outer, "creating", bundle.pid),
                ("createContainer", inner, "creating", bundle.pid),
                ("poststart", outer, "running", bundle.pid),
                ("poststop", outer, "stopped", 0),
            ],
        )
        state = json.loads((bundle.rootfs / "state").read_text())
        self.assertEqual((state["status"], state["pid"], state["id"]), ("created", 1, bundle.id))

    def test_a_failure_stops_the_container(self):
        for stage in ("createRuntime", "createContainer", "startContainer", "poststart"):
            with self.subTest(stage):
                bundle = Bundle(self, "sleep", "999")
                bundle.config["hooks"] = {
                    stage: hook("echo why >&2; exit 3"),
                    "poststop": hook("exit 1") + hook(f"touch {bundle.top}/after"),
                }
                result = bundle.run()
                self.assertEqual(result.returncode, 1)
                self.assertIn(f"{stage} hook #0 (/bin/sh): exit status 3: why", result.stderr)
                self.assertTrue((bundle.top / "after").exists())
                self.assertEqual(list(bundle.states.iterdir()), [])

    def test_a_hook_is_ended_at_its_timeout(self):
        for stage in ("prestart", "startContainer"):
            bundle = Bundle(self, "true")
            bundle.config["hooks"] = {stage: hook("sleep 999", timeout=1)}
            self.assertIn("past its timeout", bundle.run().stderr)
        wait_for(lambda: "sleep" not in live_processes().values(), "the hook to end")

    def test_a_create_that_is_killed_can_be_deleted(self):
        bundle, groups = Bundle(self, "true"), cgroup_directories()
        bundle.config["hooks"] = {"prestart": hook("kill -9 $PPID")}
        self.assertEqual(bundle.create().returncode, -signal.SIGKILL)
        wait_for(lambda: bundle.state()["status"] == "stopped", "the supervisor to give up")
        succeed(bundle.call("delete", bundle.id))
        self.assertEqual(cgroup_directories(), groups)


class UserNamespaces(unittest.TestCase):
    def test_ids_are_mapped(self):
        bundle = Bundle(self)
        succeed(run("chown", "-hR", "--from=0", "100000:200000", bundle.rootfs))
        os.chown(bundle.rootfs / "home/app/private", 101000, 201000)
        linux = bundle.config["linux"]
        linux["namespaces"].append({"type": "user"})
        linux["uidMappings"] = [{"containerID": 0, "hostID": 100000, "size": 2000}]
        linux["gidMappings"] = [{"containerID": 0, "hostID": 200000, "size": 2000}]
        output = bundle.sh("id -u; stat -c %u:%g /etc /home/app/private; touch /f; chown 5:6 /f")
        self.assertEqual(output.split(), ["0", "0:0", "1000:1000"])
        made = (bundle.rootfs / "f").stat()
        self.assertEqual((made.st_uid, made.st_gid), (100005, 200006))
        bundle.config["process"]["user"]["uid"] = 2000
        self.assertEqual(bundle.run().returncode, 1)

    def test_an_ordinary_user_runs_what_spec_writes(self):
        bundle = Bundle(self, "true")
        succeed(run("chown", "-hR", f"{UID}:{GID}", bundle.top))
        bundle.settings = {"user": UID, "group": GID, "extra_groups": []}
        self.assertIn("requires user namespaces", bundle.run().stderr)
        (bundle.path / "config.json").unlink()
        succeed(bundle.call("spec", "--rootless", "-b", bundle.path))
        self.assertIn("exists", bundle.call("spec", "-b", bundle.path).stderr)
        bundle.config = json.loads((bundle.path / "config.json").read_text())
        bundle.config["process"].update(terminal=False, args=["sh", "-c", WAITS])
        output = ready(bundle).call("exec", bundle.id, "sh", "-c", "id -u; echo $HOME")
        self.assertEqual(succeed(output), "0\n/root\n")
        succeed(bundle.call("kill", bundle.id))
        self.assertEqual(bundle.wait(), 42)


def setting(path, controller, v1_name, v2_name):
    v1 = CGROUPS / controller / path / v1_name
    return (v1 if v1.exists() else CGROUPS / path / v2_name).read_text().split()[0]


class Cgroups(unittest.TestCase):
    def limits(self):
        return [
            setting("limited", "memory", "memory.limit_in_bytes", "memory.max"),
            setting("limited", "cpu", "cpu.cfs_quota_us", "cpu.max"),
        ]

    def test_limits_are_set_updated_and_reported(self):
        bundle, groups = idle(self), cgroup_directories()
        bundle.config["linux"].update(
            cgroupsPath="/limited",
            resources={
                "memory": {"limit": 64 * MIB, "swap": 64 * MIB},
                "cpu": {"quota": 90000, "period": 100000, "shares": 512, "cpus": "0"},
                "pids": {"limit": 100},
            },
        )
        ready(bundle)
        self.assertEqual(self.limits(), [str(64 * MIB), "90000"])
        members = json.loads(succeed(bundle.call("ps", "--format", "json", bundle.id)))
        self.assertIn(bundle.pid, members)
        self.assertIn(str(bundle.pid), succeed(bundle.call("list")))

        changes = {"memory": {"limit": 96 * MIB, "swap": 96 * MIB}, "pids": {"limit": 12}}
        succeed(bundle.call("update", "--resources=-", bundle.id, input=json.dumps(changes)))
        succeed(bundle.call("pause", bundle.id))
        succeed(bundle.call("update", "--cpu-quota", "150000", bundle.id))
        succeed(bundle.call("resume", bundle.id))
        self.assertEqual(self.limits(), [str(96 * MIB), "150000"])
        data = json.loads(succeed(bundle.call("events", "--stats", bundle.id)))["data"]
        self.assertEqual(data["memory"]["usage"]["limit"], 96 * MIB)
        self.assertTrue(data["cpu"]["usage"]["total"] and data["pids"]["current"])
        many = "exec >/dev/null 2>&1; for i in $(seq 12); do sleep 999 & done"
        self.assertEqual(bundle.call("exec", bundle.id, "sh", "-c", many).returncode, 2)
        succeed(bundle.call("delete", "-f", bundle.id))
        self.assertEqual(cgroup_directories(), groups)

    def test_events_tell_of_an_oom_kill_that_the_container_survives(self):
        bundle = idle(self)
        bundle.config["linux"]["resources"] = {"memory": {"limit": 64 * MIB, "swap": 64 * MIB}}
        log = ready(bundle).top / "events"
        with log.open("w") as output:
            command = bundle.command("events", "--interval", "50ms", bundle.id)
            events = subprocess.Popen(command, stdout=output)
        self.addCleanup(events.wait)
        self.addCleanup(events.kill)
        wait_for(lambda: '"stats"' in log.read_text(), "statistics")
        hog = ("sh", "-c", "x=x; for i in $(seq 29); do x=$x$x; done")
        self.assertEqual(bundle.call("exec", bundle.id, *hog).returncode, 137)
        wait_for(lambda: '"oom"' in log.read_text(), "the event")
        self.assertEqual(bundle.state()["status"], "running")

    @only_stockade
    @needs("busctl")
    def test_a_scope_is_asked_of_systemd(self):
        bundle = waiting(self)
        unified = CGROUPS / next(n for n in ("unified", "systemd", "") if (CGROUPS / n).exists())
        scope = unified / "a.slice/a-b.slice/libpod-x.scope"
        stand_in = bundle.top / "busctl"
        stand_in.write_text(
            f'#!/bin/sh\necho "$@" >>{bundle.top}/asked\n'
            f"mkdir -p {scope} && echo $PPID >{scope}/cgroup.procs\n"
        )
        stand_in.chmod(0o755)
        namespace.cover("/usr/bin/busctl", stand_in)
        self.addCleanup(run, "umount", "/usr/bin/busctl")
        bundle.flags = ["--systemd-cgroup"]
        bundle.config["linux"]["cgroupsPath"] = "/plain"
        self.assertIn("SLICE:PREFIX:NAME", bundle.create().stderr)
        bundle.config["linux"]["cgroupsPath"] = "a-b.slice:libpod:x"
        bundle.config["linux"]["resources"] = {"memory": {"limit": 64 * MIB}}
        ready(bundle)
        asked = f"libpod-x.scope fail 6 Slice s a-b.slice PIDs au 1 {bundle.pid} Delegate b true"
        self.assertIn(asked, (bundle.top / "asked").read_text())
        self.addCleanup(
            run, "find", CGROUPS, "-depth", "-type", "d", "-name", "a*.slice", "-delete"
        )
        self.addCleanup(bundle.call, "delete", "-f", bundle.id)
        path = scope.relative_to(unified) / "container"
        self.assertEqual(
            setting(path, "memory", "memory.limit_in_bytes", "memory.max"), str(64 * MIB)
        )


class Features(unittest.TestCase):
    @only_stockade
    def test_every_mount_option_that_is_listed_works(self):
        bundle = Bundle(self)
        features = json.loads(succeed(bundle.call("features")))
        self.assertIn("rro", features["mountOptions"])
        self.assertIn("user", features["linux"]["namespaces"])
        for option in features["mountOptions"]:
            kind = "bind" if "bind" in option else "tmpfs"
            entry = {"destination": f"/{option}", "type": kind, "source": "rootfs/etc"}
            bundle.config["mounts"].append({**entry, "options": [option]})
        self.assertEqual(bundle.sh("ls /rbind/group"), "/rbind/group\n")
