"""A named sandbox's files last, and behave as those in memory do."""

import itertools
import os
import resource
import shutil

import test_overlay
from harness import staged, wait_until
from named import PATIENCE
from storing import LARGE, StorageTest

MIB = 1 << 20

EVERY_KIND = f"""
    cd "$1"; mkdir -p new/inner; echo small >new/small; head -c {LARGE} /dev/urandom >new/large
    : >new/empty; ln new/small new/twin; ln -s ../file new/link; mkfifo new/fifo
    truncate -s 5M new/sparse; echo x >$'new/odd\\n\\xff'; chmod 1750 new/inner
    touch -d 2001-02-03T04:05:06.7Z new/empty; echo more >>file; chmod 600 plain; rm gone
    mv dir moved; echo through >>twin; mv link new/moved-link; rm -r emptied; mkdir emptied
    python3 -c 'import os; [os.setxattr(p, "user.a", b"\\0b") for p in ("new", "plain", "file")]'
"""

RANDOM_CHANGES = f"""
import mmap, os, random, sys
rng = random.Random(sys.argv[1])
def path():
    return rng.choice(sys.argv[2:]) + "/" + "/".join(rng.choices("abc", k=rng.choice((1, 2, 3))))
def write(path, offset, size):
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    os.pwrite(fd, rng.randbytes(size), offset)
    if rng.random() < 0.1:
        mmap.mmap(fd, 1)[0] = 7
    if rng.random() < 0.05:
        os.fsync(fd)
    os.close(fd)
for step in range(1500):
    size = rng.choice((1, 100, 16384, {LARGE}))
    call, *arguments = rng.choice((
        (os.rename, path(), path()), (os.link, path(), path()), (os.unlink, path()),
        (os.rmdir, path()), (os.mkdir, path()), (os.mkdir, path()), (os.truncate, path(), size - 1),
        (write, path(), rng.choice((0, 50)), size), (os.symlink, "nowhere", path()),
        (os.chmod, path(), rng.choice((0o700, 0o755))),
        (os.setxattr, path(), "user.a", b"%d" % step),
    ))
    try:
        call(*arguments)
    except OSError:
        pass
"""


class StoredOverlay(test_overlay.SameAsNative):
    """The overlay's own tests, over a stored layer."""

    names = itertools.count()

    def command(self, *arguments):
        self.env["STOCKADE_HOME"] = str(self.root / "state")
        return super().command("--name", f"box{next(self.names)}", *arguments)


class SystemCalls(StorageTest):
    def test_the_calls_on_files_work_on_a_stored_layer(self):
        families = "attributes directory file_lifetime locks mmap names open read_write splice"
        for family in families.split():
            with self.subTest(family):
                program = staged(f"syscall-tests/syscall-{family}")
                options = ("--name", family, "--no-project", "--read", program, "-w", "/tmp")
                self.assertIn("PASSED", self.sh(f"{program} 2>&1", *options))


class Lasting(StorageTest):
    def fill(self, top):
        for name in ("file", "plain", "gone", "dir/sub/deep", "emptied/old", "twin"):
            self.write(top / name, name)
        os.link(top / "twin", top / "other-twin")
        (top / "link").symlink_to("file")

    def test_every_kind_of_change_survives_a_restart(self):
        other = self.root / "other"
        self.fill(self.project)
        self.fill(other)
        self.boot("--cow", other)
        for top in (self.project, other):
            self.ok("exec", "box", "bash", "-ec", EVERY_KIND, "bash", top)
        before = self.describe(self.project, other)
        self.restart()
        self.assertEqual(self.describe(self.project, other), before)
        self.assertEqual(self.inside("cat other-twin moved/sub/deep"), "twinthrough\ndir/sub/deep")
        self.assertEqual((self.project / "twin").read_text(), "twin")

    def test_random_changes_survive_restarts_and_snapshots(self):
        tops = (self.project, self.root / "other", "/tmp/work")
        for top, name in itertools.product(tops[:2], ("a/a/a", "a/b", "b/c/a", "c")):
            self.write(top / name, name)
        self.boot("--cow", tops[1])
        self.inside("mkdir /tmp/work")
        seen = {}
        for tag in ("first", "second", "third"):
            self.ok("exec", "box", "python3", "-c", RANDOM_CHANGES, tag, *tops)
            seen[tag] = self.describe(*tops)
            self.ok("snapshot", "box", tag)
        self.restart()
        self.assertEqual(self.describe(*tops), seen["third"])
        self.ok("snapshot", "--rm", "box", "first")
        self.ok("rollback", "box", "second")
        self.assertEqual(self.describe(*tops), seen["second"])

    def test_the_system_root_home_and_tmp_last_but_a_tmpfs_does_not(self):
        places = "/top /usr/local/f /etc/f /var/tmp/f ~/f /tmp/f /scratch/f /dev/shm/f"
        self.boot("-u", "0", "--tmpfs", "/scratch")
        self.inside(f"touch {places}")
        self.restart()
        missing = self.inside(f"for f in {places}; do [ -e $f ] || echo $f; done")
        self.assertEqual(missing.split(), ["/scratch/f", "/dev/shm/f"])

    def test_files_that_stockade_makes_are_renewed_unless_the_guest_changed_them(self):
        self.leave("echo added:x:9: >>/etc/group", "-u", "0", "--hostname", "first")
        shown = self.sh("cat /etc/hostname; tail -1 /etc/group", "--from", "box", "--hostname", "b")
        self.assertEqual(shown, "b\nadded:x:9:\n")

    def test_the_hosts_later_changes_show_except_under_the_guests(self):
        for name in ("kept", "edited", "chmodded", "lost/chmodded", "dir/moved"):
            self.write(name, "old\n")
        self.leave("echo own >edited; chmod 600 chmodded lost/*; echo own >lost/own; mv dir new")
        for name in ("kept", "edited", "chmodded", "added"):
            self.write(name, "host\n")
        shutil.rmtree(self.project / "lost")
        shutil.rmtree(self.project / "dir")
        shown = "added:host chmodded:host edited:own kept:host lost/own:own new/moved:old"
        self.assertEqual(self.look("grep -r . | sort").split(), shown.split())

    def test_a_name_that_the_host_has_gained_too_stays_removed(self):
        self.leave("echo guest >both")
        self.write("both", "host")
        self.assertEqual(self.look("rm both; ls"), "")

    def test_a_change_to_a_linked_host_file_outlives_the_name_that_was_used(self):
        scripts = {
            "before": "echo new >>before; rm before",
            "after": "rm after; echo new >>after-twin",
            "mode": "chmod 600 mode; echo other >other; mv other mode",
            "large": f"head -c {LARGE} /dev/urandom >large; rm large",
        }
        twins = [f"{name}-twin" for name in scripts]
        for name, twin in zip(scripts, twins, strict=True):
            os.link(self.write(name, "old\n"), self.project / twin)
        self.boot()
        self.inside("\n".join(scripts.values()))
        changed = self.describe(*twins)
        self.restart()
        self.assertEqual(self.describe(*twins), changed)
        self.assertEqual(self.inside("cat before-twin after-twin"), 2 * "old\nnew\n")
        with_large = self.stored_bytes()
        self.inside("rm large-twin; echo more >>before-twin")
        self.restart()
        self.assertEqual(self.inside("cat before-twin"), "old\nnew\nmore\n")
        self.assertLess(self.stored_bytes(), with_large - LARGE // 2)

    def test_a_tree_that_is_not_shown_for_a_while_keeps_its_changes(self):
        other = self.mkdir(self.root / "other")
        self.leave(f"echo kept >{other}/file", "--cow", other)
        churn = "head -c 3M /dev/zero | split -b 16k; sync xaa; rm x*"
        self.leave(churn, "--from", "box", name="second")
        self.assertLess((self.generation(name="second") / "journal").stat().st_size, MIB)
        self.assertEqual(self.sh(f"cat {other}/file", "--from", "second", "--cow", other), "kept\n")

    def test_a_run_that_a_limit_ends_keeps_its_files(self):
        result = self.sandbox("--name", "box", "--max-output", "1k", "sh", "-c", "echo a >f; yes")
        self.assertEqual(result.returncode, 124)
        self.assertEqual(self.look("cat f"), "a\n")

    def test_from_without_a_name_drops_its_own_changes(self):
        self.leave("echo first >file")
        self.assertEqual(self.sandbox("--from", "box", "cat", "file").stderr, "")
        result = self.sandbox("--from", "box", "truncate", "-s0", "file")
        self.assertIn("were dropped", result.stderr)
        self.assertEqual(self.look("cat file"), "first\n")
        self.assertEqual(len(os.listdir(self.state / "generations")), 2)


class Resources(StorageTest):
    def test_small_files_take_no_host_inodes(self):
        self.leave("for i in $(seq 300); do echo $i >f$i; done")
        self.assertEqual(sorted(os.listdir(self.generation())), ["journal", "length"])

    def test_a_running_sandbox_gives_back_what_is_removed(self):
        self.boot()
        self.inside("head -c 4M /dev/zero >large; head -c 4M /dev/zero | split -b 8k; sync large")
        self.assertGreater(self.stored_bytes(), 8 * MIB)
        self.inside("rm large x*")
        wait_until(lambda: self.stored_bytes() < 2 * MIB, "the space to be freed", PATIENCE)

    def test_the_disk_limit_counts_what_was_stored_before(self):
        self.boot("--disk", "2m")
        self.inside("head -c 1500k /dev/zero >first")
        self.restart()
        second = "head -c 1500k /dev/zero 2>&1 >second || :"
        self.assertIn("No space left", self.inside(second))
        self.inside("dd if=/dev/zero of=first bs=4k count=300 conv=notrunc")
        self.assertEqual(self.inside(f"rm first; {second}"), "")

    def test_more_files_are_open_than_the_host_gives_descriptors(self):
        program = f"""if True:
            import os
            fds = [os.open(str(n), os.O_RDWR | os.O_CREAT) for n in range(600)]
            for n, fd in enumerate(fds):
                os.pwrite(fd, b"%d" % n, {LARGE})
                os.unlink(str(n))
            print(all(os.pread(fd, 9, {LARGE}) == b"%d" % n for n, fd in enumerate(fds)))
        """
        shown = self.python(
            program,
            *("--name", "box", "--ulimit", "nofile=1024"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        )
        self.assertEqual(shown, "True\n")


class Caches(StorageTest):
    def test_a_cache_lasts_wherever_it_is_mounted(self):
        self.sh("echo one >/a/file; test -O /a", "--cache", "c:/a")
        self.assertEqual(self.sh("cat ~/.b/file", "--cache", f"c:{self.home}/.b"), "one\n")
        self.assertEqual([cache["name"] for cache in self.json("caches")["caches"]], ["c"])
        self.ok("caches", "--rm", "c")
        self.assertEqual(self.stored_bytes(), 0)
        self.refused('no cache "c"', "caches", "--rm", "c")

    def test_a_copy_on_write_run_neither_changes_it_nor_sees_it_change(self):
        self.sh(f"echo one >/c/file; truncate -s {LARGE} /c/file", "--cache", "c:/c")
        script = "echo cow >/c/own; echo ready; read; head -1 /c/file"
        reader = self.start("--cache", "c:/c:cow", "bash", "-c", script)
        self.assertEqual(reader.stdout.readline(), "ready\n")
        self.assertEqual(self.sh("rm /c/file; ls /c", "--cache", "c:/c"), "")
        self.assertEqual(reader.communicate("\n")[0], "one\n")
        self.assertEqual(self.sh("ls /c", "--cache", "c:/c"), "")

    def test_a_second_writer_is_told(self):
        self.boot("--cache", "c:/c")
        self.refused('cache "c" is in use', "run", "--cache", "c:/c", "true")
        self.refused("asked for twice", "run", "--cache", "d:/a", "--cache", "d:/b", "true")

    def test_a_rollback_leaves_a_cache_alone(self):
        self.boot("--cache", "c:/c")
        self.ok("snapshot", "box", "before")
        self.inside("echo kept >/c/file; sync /c/file; echo lost >file")
        self.ok("rollback", "box", "before")
        self.assertEqual(self.inside("cat /c/file; ls"), "kept\n")


class Hidden(StorageTest):
    def test_no_guest_sees_the_state_directory(self):
        self.leave("true")
        for flag in ("--read", "--write", "--cow"):
            self.assertNotIn("state", self.sh(f"ls {self.root}", flag, self.root).split())
        self.refused("hidden", "run", "--read", self.state / "sandboxes", "true")

    def test_no_guest_makes_or_redirects_it(self):
        (self.project / "link").symlink_to(self.mkdir("real"))
        self.env["STOCKADE_HOME"] = str(self.project / "link/state")
        script = "mkdir real/state || echo a; rm link || echo b; mv real other || echo c"
        self.assertEqual(self.sh(script, "--write", ".").split(), ["a", "b", "c"])
