"""What must work under every engine and on every image. A test class adds `engine` and `image`."""

import fcntl
import itertools
import os
import select
import signal
import struct
import subprocess
import tempfile
import termios
from pathlib import Path

from harness import PATH
from oci_lab import (
    PATIENCE,
    SCRATCH,
    cgroup_directories,
    live_processes,
    mount_points,
    succeed,
    wait_for,
)

WAITS = "trap 'echo usr1' USR1; trap 'exit 42' TERM; echo ready; while :; do sleep 1 & wait; done"
MIB = 1 << 20
numbers = itertools.count()


class Terminal:
    """A command whose terminal is a new one of 30 rows and 100 columns."""

    def __init__(self, test, command, settings):
        self.master, slave = os.openpty()
        test.addCleanup(os.close, self.master)
        self.resize(30, 100)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            **{"env": {"PATH": PATH}, **settings},
            **streams,
        )
        test.addCleanup(self.process.wait)
        test.addCleanup(self.process.kill)
        os.close(slave)
        self.text = ""

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def announce_size(self):
        """Until there is output. ctr listens for SIGWINCH only after it has sent the first size."""

        def has_answered():
            os.killpg(self.process.pid, signal.SIGWINCH)
            return select.select([self.master], [], [], 0.1)[0]

        wait_for(has_answered, lambda: "an answer to the new size")

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, wanted):
        while wanted not in self.text:
            try:
                if not select.select([self.master], [], [], PATIENCE)[0]:
                    raise TimeoutError
                self.text += os.read(self.master, 4096).decode().replace("\r", "")
            except OSError:
                raise AssertionError(f"no {wanted!r} in {self.text!r}") from None
        self.text = self.text.partition(wanted)[2]


class EngineHelpers:
    def setUp(self):
        self.name = f"box{next(numbers)}x"
        self.directory = Path(tempfile.mkdtemp(dir=SCRATCH))
        self.directory.chmod(0o777)
        self.addCleanup(self.assert_nothing_is_left)

    def assert_nothing_is_left(self):
        self.engine.remove_all()

        def leftovers():
            ours = ("stockade", "conmon", "containerd-shim", "runc")
            groups = cgroup_directories()
            return [
                *(name for name in live_processes().values() if name.startswith(ours)),
                *(path for path in groups if "/libpod-" in path or "/k8s.io/" in path),
                *(path for path in mount_points() if path.endswith(("/merged", "/rootfs"))),
                *self.engine.records(),
            ]

        wait_for(lambda: not leftovers(), leftovers)

    def words(self, script, **options):
        command = ["sh", "-c", script] if isinstance(script, str) else script
        return self.engine.run_words(self.name, self.image, command, options)

    def container(self, script, text=None, **options):
        settings = {} if text is None else {"input": text}
        return self.engine.call(*self.words(script, **options), **settings)

    def detach(self, script=WAITS, **options):
        self.engine.detach(self.name, self.words(script, detach=True, **options))
        self.await_log("ready")

    def await_log(self, text):
        wait_for(lambda: text in self.engine.logs(self.name), lambda: self.engine.logs(self.name))

    def execute(self, script, **settings):
        return self.engine.call(
            *self.engine.exec_words(self.name, ["sh", "-c", script]), **settings
        )

    def converse(self, words):
        terminal = Terminal(self, [*self.engine.prefix, *words], self.engine.settings)
        terminal.expect("size 30 100\n")
        terminal.resize(40, 120)
        terminal.announce_size()
        terminal.expect("size 40 120\nname?")
        terminal.type("wox\x7frld\r")
        terminal.expect("hello world\n")
        terminal.type("\x03")
        self.assertEqual(terminal.process.wait(PATIENCE), 6)


CONVERSATION = """
    trap 'exit 6' INT
    for size in '30 100' '40 120'; do
        until [ "$(stty size 2>&1)" = "$size" ]; do sleep 0.02; done; echo "size $size"
    done
    test -t 1 && printf 'name?' && read name && echo "hello $name"
    while :; do sleep 0.1; done
"""


class BasicCases(EngineHelpers):
    def test_streams_and_exit_status(self):
        result = self.container(
            "read line; echo $line $$; echo err >&2; exit 7", "in\n", stdin=True
        )
        self.assertEqual((result.stdout, result.stderr, result.returncode), ("in 1\n", "err\n", 7))

    def test_a_missing_program_is_named(self):
        result = self.container(["missing"])
        self.assertIn(
            '"missing": executable file not found in $PATH', result.stderr.replace("\\", "")
        )
        self.assertEqual(result.returncode, 127 if "podman" in self.engine.prefix else 1)

    def test_terminal(self):
        self.converse(self.words(CONVERSATION, tty=True, stdin=True))

    def test_detach_logs_exec_signal_and_stop(self):
        self.detach()
        result = self.execute("read line; echo $line >/note; echo $PPID; exit 3", input="kept\n")
        self.assertEqual((result.stdout, result.returncode), ("0\n", 3))
        self.converse(self.engine.exec_words(self.name, ["sh", "-c", CONVERSATION], tty=True))
        self.assertEqual(succeed(self.execute("cat /note")), "kept\n")
        self.engine.kill(self.name, "USR1")
        self.await_log("ready\nusr1\n")
        self.engine.stop(self.name)
        self.assertEqual(self.engine.wait(self.name), 42)

    def test_copy_in_and_out_and_kill(self):
        self.detach(f"echo inside >/made; {WAITS}")
        (self.directory / "given").write_text("outside\n")
        self.engine.copy_in(self.name, self.directory / "given", "/etc/given")
        self.assertEqual(succeed(self.execute("cat /etc/given")), "outside\n")
        self.assertFalse(Path("/etc/given").exists())
        self.engine.copy_out(self.name, "/made", self.directory / "taken")
        self.assertEqual((self.directory / "taken").read_text(), "inside\n")
        self.engine.kill(self.name, "KILL")
        self.assertEqual(self.engine.wait(self.name), 137)

    def test_read_only_root_with_tmpfs_and_volume(self):
        (self.directory / "file").write_text("shown\n")
        script = """
            cat /data/file; touch /new || echo root; touch /data/new || echo volume
            echo small >/scratch/a && cat /scratch/a
            head -c 2000000 /dev/zero >/scratch/b || echo full
        """
        result = self.container(
            script, read_only=True, tmpfs=("/scratch", "1m"), volume=(self.directory, "/data", "ro")
        )
        self.assertEqual(succeed(result).split(), ["shown", "root", "volume", "small", "full"])

    def test_user(self):
        script = (
            "id -u; id -g; touch /tmp/own; stat -c %u:%g /tmp/own /etc; touch /etc/x || echo no"
        )
        output = succeed(self.container(script, user="1000:1001"))
        self.assertEqual(output.split(), ["1000", "1001", "1000:1001", "0:0", "no"])

    def test_owners_in_a_volume(self):
        script = "cd /data; echo x >file; chown 12:34 file; chmod 640 file; stat -c %u:%g file"
        output = succeed(self.container(script, volume=(self.directory, "/data", "rw")))
        self.assertEqual(output, "12:34\n")
        made = (self.directory / "file").stat()
        shift = 199999 if "user" in self.engine.settings else 0
        self.assertEqual((made.st_uid - shift, made.st_gid - shift), (12, 34))
        self.assertEqual(made.st_mode & 0o7777, 0o640)


class CgroupCases(EngineHelpers):
    def test_pause_and_statistics(self):
        self.detach(f"x=$(head -c {8 * MIB} /dev/zero | tr '\\0' x); {WAITS}")
        self.assertGreater(self.engine.memory_bytes(self.name), 8 * MIB)
        self.engine.pause(self.name, True)
        self.assertEqual(self.engine.status(self.name), "paused")
        self.engine.pause(self.name, False)
        self.assertEqual(self.engine.status(self.name), "running")
        self.assertEqual(succeed(self.execute("echo alive")), "alive\n")

    def test_pids_limit(self):
        script = "for i in $(seq 20); do sleep 999 & echo $i; done"
        result = self.container(script, pids=10)
        self.assertEqual(result.stdout.split()[-1], "9")
        self.assertIn("fork", result.stderr)

    def test_the_engine_reports_running_out_of_memory(self):
        go = "until [ -e /go ]; do sleep 0.02; done"
        self.detach(
            f"echo ready; {go}; exec dd if=/dev/zero of=/dev/null bs=400M count=1", memory=64 * MIB
        )
        self.engine.copy_in(self.name, "/etc/hosts", "/go")
        self.assertEqual(self.engine.wait(self.name), 137)
        self.assertTrue(self.engine.was_out_of_memory(self.name))
