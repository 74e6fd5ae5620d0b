"""snapshot, rollback and clone; the stored format, and what becomes of a damaged one."""

import os
import struct
import tarfile
from pathlib import Path

from harness import GID, UID, stockade
from storing import LARGE, StorageTest
from test_confinement import without

MIB = 1 << 20
SAMPLE = Path(__file__).with_name("stored-sample-1.tar.gz")
BATCH = struct.Struct("<4sHHQqQ")

# Stores each line that it reads through a mapping, a descriptor and a small file.
HOLDER = f"""
import mmap, os, sys
names = "mapped", "written", "small"
mapped, written, small = (os.open(name, os.O_RDWR | os.O_CREAT) for name in names)
os.ftruncate(mapped, {LARGE}); os.ftruncate(written, {LARGE})
memory = mmap.mmap(mapped, 4)
view = mmap.mmap(os.open("written", os.O_RDONLY), 4, prot=mmap.PROT_READ)
os.close(mapped)
for line in sys.stdin.buffer:
    memory[:] = line; os.pwrite(written, line, 0); os.pwrite(small, line, 0)
    print(view[:3].decode(), flush=True)
"""
HELD = "head -qn 1 mapped written small"


class Snapshots(StorageTest):
    def test_a_stopped_sandbox_goes_back_and_forth(self):
        self.leave(f"echo one >small; yes one | head -c {LARGE} >large")
        self.ok("snapshot", "box", "one")
        self.boot()
        self.inside("echo two >small; echo two | dd of=large conv=notrunc; touch new")
        self.ok("stop", "box")
        self.ok("snapshot", "box", "two")
        self.assertEqual(self.tags(), ["one", "two"])
        for tag, shown in (("one", "one\none\n"), ("two", "two\ntwo\n"), ("one", "one\none\n")):
            self.ok("rollback", "box", tag)
            self.assertEqual(self.look("head -qn 1 *"), shown)
        self.assertEqual(self.states(), {"box": "stopped"})

    def test_a_rollback_ends_the_processes_and_brings_the_sandbox_back(self):
        self.write("file", "host\n")
        self.boot()
        self.inside("echo guest >>file")
        self.ok("snapshot", "box", "good")
        self.detach("exec sleep 600")
        self.inside("rm -rf ./*")
        self.refused('no snapshot "bad"', "rollback", "box", "bad")
        self.eventually(lambda: "sleep 600" in self.titles(), True)
        self.ok("rollback", "box", "good")
        self.assertNotIn("sleep 600", self.titles())
        self.assertEqual(self.inside("cat file"), "host\nguest\n")

    def test_open_and_mapped_files_go_on_without_changing_a_snapshot(self):
        self.boot()
        holder = self.start_native(stockade(), "exec", "box", "python3", "-c", HOLDER)
        for word in ("one", "two", "end"):
            print(word, file=holder.stdin, flush=True)
            self.assertEqual(holder.stdout.readline(), f"{word}\n")
            if word != "end":
                self.ok("snapshot", "box", word)
        self.assertEqual(self.inside(HELD), "end\n" * 3)
        self.ok("stop", "box")
        for source, word in (("box@one", "one"), ("box@two", "two"), ("box", "end")):
            self.assertEqual(self.look(HELD, source), f"{word}\n" * 3)

    def test_sealing_works_on_a_host_without_namespaces(self):
        started = self.native(*without("namespaces"), stockade(), "start", "box")
        if "Landlock" in started.stderr:
            self.skipTest("the host has no Landlock")
        self.succeed(started)
        self.attach(f"exec 3>large; yes old | head -c {LARGE} >&3; echo ready; read")
        self.ok("snapshot", "box", "old")
        self.inside("echo new | dd of=large conv=notrunc")
        self.assertEqual(self.look("head -1 large", "box@old"), "old\n")
        self.assertEqual(self.look("head -1 large"), "new\n")

    def test_a_paused_sandbox_is_copied_and_stays_paused(self):
        self.boot()
        self.inside("echo kept >file")
        self.ok("pause", "box")
        self.ok("snapshot", "box", "paused")
        self.assertEqual(self.states(), {"box": "paused"})
        self.assertEqual(self.look("cat file", "box@paused"), "kept\n")
        self.ok("resume", "box")
        self.assertEqual(self.inside("cat file"), "kept\n")

    def test_clones_share_files_and_outlive_their_source(self):
        self.boot("--hostname", "first")
        self.inside("head -c 4M /dev/urandom >large; echo box >whose")
        digest = self.inside("sha1sum large")
        self.ok("clone", "box", "second")
        self.ok("clone", "second", "third")
        self.assertLess(self.stored_bytes(), 5 * MIB)
        self.inside("rm large; echo later >whose")
        self.ok("rm", "-f", "box", "second")
        self.boot(name="third")
        shown = self.inside("sha1sum large; cat whose /etc/hostname", name="third")
        self.assertEqual(shown, f"{digest}box\nfirst\n")
        self.ok("rm", "-f", "third")
        self.assertEqual(os.listdir(self.state / "generations"), [])

    def test_removing_snapshots_frees_what_only_they_had(self):
        self.boot()
        self.inside("head -c 2M /dev/urandom >kept")
        digest = self.inside("sha1sum kept")
        for tag in "abc":
            self.inside(f"yes {tag} | head -c 2M >large")
            self.ok("snapshot", "box", tag)
        self.ok("stop", "box")
        self.assertGreater(self.stored_bytes(), 8 * MIB)
        self.ok("snapshot", "--rm", "box", "a")
        self.ok("snapshot", "--rm", "box", "c")
        self.assertLess(self.stored_bytes(), 7 * MIB)
        self.assertEqual(self.look("head -1 large; sha1sum kept", "box@b"), f"b\n{digest}")
        self.ok("snapshot", "--rm", "box", "b")
        self.assertLess(self.stored_bytes(), 5 * MIB)
        self.assertEqual(self.look("head -1 large; sha1sum kept"), f"c\n{digest}")

    def test_many_snapshots_leave_few_journals_and_generations(self):
        self.boot()
        for number in range(40):
            self.inside(f"echo {number} >>file")
            self.ok("snapshot", "box", "tag")
            self.ok("snapshot", "--rm", "box", "tag")
        self.restart()
        self.assertEqual(self.inside("cat file").split(), [str(n) for n in range(40)])
        self.assertLess(len(os.listdir(self.state / "generations")), 34)

    def test_mistakes_are_named(self):
        self.leave("true")
        self.ok("snapshot", "box", "tag")
        self.refused('a snapshot "tag" already', "snapshot", "box", "tag")
        self.refused("cannot be the name of a snapshot", "snapshot", "box", "../tag")
        self.refused("cannot be the name of a sandbox", "clone", "box", "a/b")
        self.refused('no sandbox "none"', "snapshot", "none", "tag")
        self.refused('no snapshot "none"', "clone", "box@none", "new")
        self.refused('no snapshot "none"', "snapshot", "--rm", "box", "none")
        self.refused('a sandbox "box" already', "clone", "box@tag", "box")
        self.assertEqual(list(self.states()), ["box"])


class Format(StorageTest):
    def three_batches(self):
        """Returns the journal, and where each batch starts."""
        self.leave("for n in 1 2 3; do echo $n >file; sync file; done")
        journal = self.generation() / "journal"
        data, starts = journal.read_bytes(), [0]
        while starts[-1] < len(data):
            starts.append(starts[-1] + BATCH.size + BATCH.unpack_from(data, starts[-1])[3])
        return journal, starts[:-1]

    def as_after_a_crash(self, journal, data):
        journal.write_bytes(data)
        journal.with_name("length").unlink()

    def flipped(self, journal, offset):
        data = bytearray(journal.read_bytes())
        data[offset] ^= 2
        return data

    def test_a_torn_end_is_dropped_after_a_crash(self):
        journal, _ = self.three_batches()
        self.as_after_a_crash(journal, journal.read_bytes()[:-5])
        self.boot()
        self.assertIn(self.inside("cat file; echo 4 >file"), ("2\n", ""))
        self.restart()
        self.assertEqual(self.inside("cat file"), "4\n")

    def test_damage_to_what_was_flushed_is_refused_even_after_a_crash(self):
        journal, starts = self.three_batches()
        self.as_after_a_crash(journal, self.flipped(journal, starts[-3] + BATCH.size + 8))
        self.refused("its index is damaged", "start", "box")

    def test_a_shortened_journal_is_refused_and_a_rollback_mends_it(self):
        journal, starts = self.three_batches()
        os.truncate(journal, starts[-1])
        self.refused("its index is damaged", "start", "box")
        self.refused("its index is damaged", "diff", "box")
        self.ok("rm", "box")

        self.leave("echo good >file")
        self.ok("snapshot", "box", "good")
        self.boot()
        self.ok("stop", "box")
        journal = self.generation() / "journal"
        journal.write_bytes(self.flipped(journal, -1))
        self.refused("its index is damaged", "start", "box")
        self.ok("rollback", "box", "good")
        self.assertEqual(self.look("cat file"), "good\n")

    def test_a_newer_version_is_refused_and_left_alone(self):
        journal, starts = self.three_batches()
        data = self.flipped(journal, starts[-1] + 4)
        self.as_after_a_crash(journal, data)
        self.refused("a newer version", "start", "box")
        self.assertEqual(journal.read_bytes(), data)
        self.ok("rm", "box")

        (self.state / "format").unlink()
        (self.state / "format").symlink_to("stockade-2")
        self.addCleanup((self.state / "format").unlink)
        self.refused('its format is "stockade-2"', "start", "box")
        self.assertEqual(self.sh("echo plain"), "plain\n")

    def test_the_sample_of_version_1_opens(self):
        with tarfile.open(SAMPLE) as sample:
            for member in sample:
                member.uid, member.gid = UID, GID
            sample.extraction_filter = lambda member, _: member
            sample.extractall(self.root, numeric_owner=True)
        lower = self.mkdir(self.root / "lower")
        for name in ("edited", "removed", "mode", "dir/inner", "untouched"):
            self.write(lower / name, "host\n")
        script = """
            cd /data; find . -mindepth 1 ! -type d -printf '%p %M %n %s %l\n' | sort
            cat edited twin; tail -1 large; stat -c %Y small
            python3 -c 'import os; print(os.getxattr("small", "user.note"))'
        """
        options = ("-u", "0", "--no-project", "-v", f"{lower}:/data:cow")
        self.assertEqual(
            [line.strip() for line in self.sh(script, "--from", "sample", *options).splitlines()],
            [
                "./edited -rw-r--r-- 1 11",
                "./fifo prw-r--r-- 1 0",
                "./large -rw-r--r-- 1 16399",
                "./link lrwxrwxrwx 1 5 small",
                "./mode -rwx------ 1 5",
                "./moved/inner -rw-r--r-- 1 5",
                "./small -rw-r--r-- 2 6",
                "./twin -rw-r--r-- 2 6",
                "./untouched -rw-r--r-- 1 5",
                *("host", "guest", "small", "later", "1000000000", "b'kept'"),
            ],
        )
        shown = self.sh("cat /data/removed; tail -1 /data/large", "--from", "sample@one", *options)
        self.assertEqual(shown, "host\n3500\n")
        self.assertEqual(self.sh("cat /c/file", "--cache", "sample:/c"), "cached\n")
