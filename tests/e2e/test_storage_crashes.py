"""SIGKILL and a full disk lose nothing that was flushed, and leave a sandbox that opens."""

import os
import random
import signal
import unittest

from harness import needs, stockade, wait_until
from named import PATIENCE
from storing import LARGE, StorageTest

# Round N appends to a log that outgrows the journal, replaces a file by renaming, and makes one in
# a new directory; each in another way of flushing. Then it prints N.
COMMON = f"""
import os, sys
def content(n):
    return b"%08d" % n * (1 if n % 2 else {LARGE} // 8)
def line(n):
    return b"%2000d" % n
"""
WRITER = f"""{COMMON}
log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_DSYNC)
for n in range(int(sys.argv[1]), 1 << 30):
    with open("noise", "wb") as file:
        file.write(content(n + 1))
    os.pwrite(log, line(n), 2000 * n)
    os.makedirs(f"d{{n}}/e", exist_ok=True)
    for name, flush in ((f"d{{n}}/e/f", os.fdatasync), ("draft", os.fsync)):
        with open(name, "wb", buffering=0) as file:
            file.write(content(n))
            flush(file.fileno())
    os.rename("draft", "latest")
    directory = os.open(".", os.O_RDONLY)
    os.fsync(directory)
    os.close(directory)
    os.write(1, b"%d\\n" % n)
"""
CHECKER = f"""{COMMON}
count = int(sys.argv[1])
latest = open("latest", "rb").read()
assert int(latest[:8]) >= count - 1 and latest == content(int(latest[:8])), latest[:8]
assert open("log", "rb").read(2000 * count) == b"".join(map(line, range(count)))
assert all(open(f"d{{n}}/e/f", "rb").read() == content(n) for n in range(count))
"""
PARTS = ("supervisor", "sentry", "gofer")


class Kills(StorageTest):
    rounds = 1

    def start_writer(self, first):
        return self.start_native(stockade(), "exec", "box", "python3", "-c", WRITER, first)

    def check(self, count, source=None):
        command = ("run", "--from", source) if source else ("exec", "box")
        self.ok(*command, "python3", "-c", CHECKER, count)

    def kill_during(self, start_other):
        """Kills each part in turn, as the writer finishes a round and the other command begins."""
        rng, count = random.Random(1), 0
        self.boot()
        for number, part in enumerate(PARTS * self.rounds):
            victim = self.pid(part)
            writer = self.start_writer(count)
            count = int(writer.stdout.readline()) + 1
            other, least = start_other(f"tag{number}"), count
            for _ in range(rng.randrange(6)):
                count = int(writer.stdout.readline()) + 1
            os.kill(victim, signal.SIGKILL)
            count = max([count - 1, *map(int, writer.stdout.read().split())]) + 1
            has_worked = other and other.wait(PATIENCE) == 0
            self.eventually(self.states, {"box": "stopped"})
            self.boot()
            self.check(count)
            if has_worked or f"tag{number}" in self.tags():
                self.check(least, f"box@tag{number}")

    def test_during_writes(self):
        self.kill_during(lambda tag: None)

    def test_during_a_snapshot(self):
        self.kill_during(lambda tag: self.start_native(stockade(), "snapshot", "box", tag))

    def test_what_was_not_flushed_reaches_the_disk_by_itself(self):
        self.boot()
        self.inside("echo unflushed >file")
        journal = self.generation() / "journal"
        wait_until(lambda: b"unflushed" in journal.read_bytes(), "the journal", PATIENCE)
        os.kill(self.pid("sentry"), signal.SIGKILL)
        self.eventually(self.states, {"box": "stopped"})
        self.assertEqual(self.look("cat file"), "unflushed\n")


@needs("strace")
class ClientKills(StorageTest):
    steps = ("symlinkat", "rename", "sendmsg")

    def put(self, word):
        self.inside(f"echo {word} >small; yes {word} | head -c {LARGE} >large; sync small large")

    def shown(self, source):
        small, large = self.look("head -qn 1 small large", source).split()
        self.assertEqual(small, large)
        return small

    def at_every_step(self, make_arguments):
        """Yields after the command has been killed before each of its steps."""
        killed = 0
        for call in self.steps:
            for nth in range(1, 100):
                injection = ("-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={nth}")
                arguments = make_arguments(f"{call}{nth}")
                result = self.native("strace", "-qq", *injection, stockade(), *arguments)
                yield f"{call}{nth}", result.returncode == 0
                if result.returncode == 0:
                    break
                self.assertEqual(result.returncode, -signal.SIGKILL, result.stderr)
                killed += 1
        self.assertGreater(killed, 2)

    def test_snapshot(self):
        def change(word):
            self.boot()
            self.put(word)
            if len(word) % 2:
                self.ok("stop", "box")
            return "snapshot", "box", word

        for word, has_finished in self.at_every_step(change):
            if has_finished or word in self.tags():
                self.assertEqual(self.shown(f"box@{word}"), word)
            self.assertEqual(self.shown("box"), word)
            self.ok("stop", "box")

    def test_rollback(self):
        def change(word):
            self.boot()
            self.put(word)
            self.ok("stop", "box")
            return "rollback", "box", "old"

        change("old")
        self.ok("snapshot", "box", "old")
        for word, has_finished in self.at_every_step(change):
            self.assertIn(self.shown("box"), ["old"] if has_finished else ["old", word])
        self.assertEqual(self.shown("box@old"), "old")


# Runs in user and mount namespaces of its own, where the state directory is a small tmpfs.
FULL_DISK = """
mount -t tmpfs -o size=3m,mode=700 none "$STOCKADE_HOME"
s=$1 writer=$2 checker=$3
trap '$s rm -f box' EXIT
$s start box
$s exec box sh -c 'head -c 500k /dev/zero >spare; sync spare'
last=$($s exec box python3 -c "$writer" 0 2>errors | tail -1)
grep -q 'No space left' errors
cat /dev/zero >"$STOCKADE_HOME/filler" 2>/dev/null || :
$s exec box sh -c 'yes | head -c 9000 >late && sync late' 2>&1 | grep -q 'No space left'
$s snapshot box full 2>&1 | grep -q 'No space left'
$s stop box || :
$s start box
$s exec box python3 -c "$checker" $((last + 1))
$s stop box || :
rm "$STOCKADE_HOME/filler"; $s start box
$s exec box sh -c 'head -c 300k /dev/zero >room 2>&-; sync'
cat /dev/zero >"$STOCKADE_HOME/filler" 2>/dev/null || :
$s exec box sh -ec 'rm room noise d*[02468]/e/f; head -c 200k /dev/zero >new; sync new'
$s snapshot box freed
$s run --from box@freed stat -c %s new
"""


@needs("unshare")
class FullDisk(StorageTest):
    def test_it_loses_nothing_and_the_guest_can_make_room(self):
        self.mkdir(self.state)
        unshare = ("unshare", "--map-root-user", "--mount")
        if self.native(*unshare, "mount", "-t", "tmpfs", "none", self.state).returncode:
            raise unittest.SkipTest("the host allows no mounts in a user namespace")
        result = self.native(*unshare, "bash", "-exc", FULL_DISK, "-", stockade(), WRITER, CHECKER)
        self.assertEqual(self.succeed(result).split()[-1], "204800")
