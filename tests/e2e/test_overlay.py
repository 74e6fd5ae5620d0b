"""Copy-on-write trees behave as the real tree would, and the real tree never changes."""

import os
import textwrap

from harness import SandboxTest, both_platforms

PRELUDE = """
import errno, mmap, os, random, stat, tempfile
def attempt(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
def put(path, text, mode="w"):
    with open(path, mode) as file:
        file.write(text)
def get(path):
    with open(path) as file:
        return file.read()
"""

SHOW_TREE = """
first_names = {}
for top, dirs, files in os.walk("."):
    dirs.sort()
    for entry in sorted(os.scandir(top), key=lambda entry: entry.name):
        status = os.lstat(entry.path)
        assert entry.inode() == status.st_ino, entry.path
        facts = [stat.filemode(status.st_mode), first_names.setdefault(status.st_ino, entry.path)]
        if entry.is_symlink():
            facts.append(os.readlink(entry.path))
        elif entry.is_file():
            facts += [status.st_nlink, status.st_size, repr(get(entry.path)[:200])]
        print(entry.path, *facts)
"""


class TreeTest(SandboxTest):
    """The project has a small tree, and is copy-on-write."""

    def setUp(self):
        super().setUp()
        self.write("file", "old text")
        self.write("dir/inner", "inner")
        self.write("dir/sub/deep", "deep")
        self.mkdir("empty")
        os.link(self.write("twin", "twins"), self.project / "dir/twin")
        (self.project / "link").symlink_to("dir/inner")

    def check(self, program):
        """Runs it inside and then natively, so a change that reached the host shows too."""
        return self.compare("python3", "-c", PRELUDE + textwrap.dedent(program) + SHOW_TREE)

    def compare(self, *command):
        return self.assert_same_as_native(*command)


@both_platforms
class SameAsNative(TreeTest):
    def test_stores_through_a_mapping_reach_the_file(self):
        self.check("""
            reader = os.open("file", os.O_RDONLY)
            mmap.mmap(os.open("file", os.O_RDWR), 0)[:3] = b"map"
            print(os.read(reader, 99))
        """)

    def test_a_listing_that_renames_as_it_goes_ends(self):
        self.check("""
            for top in ("empty", "made", tempfile.mkdtemp()):
                os.makedirs(top, exist_ok=True)
                for number in range(1500):
                    put(f"{top}/{number:040}", "")
                for count, entry in enumerate(os.scandir(top)):
                    assert count < 100000
                    os.rename(entry.path, f"{top}/r{count:040}")
                print(len([os.unlink(entry) for entry in os.scandir(top)]))
                os.rmdir(top)
        """)

    def test_a_removed_directory_comes_back_empty(self):
        self.check("""
            print(attempt(os.rmdir, "dir/sub"), attempt(os.rename, "empty", "dir/sub"))
            os.unlink("dir/sub/deep")
            os.rmdir("dir/sub")
            os.mkdir("dir/sub")
            print(attempt(os.stat, "dir/sub/deep"), attempt(os.rename, "dir", "empty"))
        """)

    def test_changing_metadata_keeps_the_rest(self):
        os.utime(self.project / "file", (1000, 2000))
        self.check("""
            os.chmod("file", 0o600)
            os.rename("file", "moved")
            print(os.stat("moved").st_mtime)
            os.truncate("dir/inner", 3)
            os.truncate("twin", 9)
            before = os.stat("empty").st_mtime_ns
            os.utime("empty", (1, 1))
            os.mkfifo("empty/fifo")
            print(os.stat("empty").st_mtime_ns >= before)
        """)

    def test_extended_attributes_survive_a_write(self):
        try:
            os.setxattr(self.project / "file", "user.old", b"kept")
        except OSError as error:
            self.skipTest(f"no extended attributes here: {error}")
        self.check("""
            put("file", "!", "a")
            os.setxattr("file", "user.new", b"added")
            os.setxattr("dir", "user.new", b"added")
            print(sorted(os.listxattr("file")), os.getxattr("file", "user.old"))
            print(os.getxattr("dir", "user.new"))
        """)

    def test_random_operations(self):
        for top in "abc":
            for name in "ab":
                self.write(f"{top}/{name}/a", top + name)
            os.link(self.project / top / "a/a", self.project / top / "c")
        self.check("""
            rng = random.Random(1)
            def path():
                return "/".join(rng.choices("abcd", k=rng.choice((1, 2, 2, 3, 3))))
            for step in range(3000):
                call, *arguments = rng.choice((
                    (os.rename, path(), path()), (os.link, path(), path()), (os.unlink, path()),
                    (os.rmdir, path()), (os.mkdir, path()), (put, path(), str(step), "a"),
                    (os.truncate, path(), 3), (os.chmod, path(), rng.choice((0o700, 0o755))),
                ))
                print(step, attempt(call, *arguments))
        """)


class Storage(SandboxTest):
    def test_only_changed_data_counts_against_the_disk_limit(self):
        for name in ("chmod", "replace", "append"):
            self.write(name, b"x" * (4 << 20))
        with self.write("sparse", "start").open("r+") as sparse:
            sparse.truncate(1 << 32)
        script = """
            chmod 600 chmod; mv chmod moved; echo new > replace; echo end >> sparse
            { echo more >> append; } 2>&1 | grep -o 'No space left on device'
            stat -c %s moved replace append sparse
        """
        expected = f"No space left on device\n{4 << 20}\n4\n{4 << 20}\n{(1 << 32) + 4}\n"
        self.assertEqual(self.sh(script, "--disk", "2m"), expected)

    def test_a_changed_file_outlives_what_the_host_does_to_its_name(self):
        self.write("dir/mine", "host\n")
        self.write("dir/theirs", "old\n")
        script = """
            echo guest >> dir/mine; cat dir/theirs; read -r
            until [ "$(cat dir/theirs)" = new ]; do :; done; cat dir/mine
        """
        guest = self.start("-q", "bash", "-c", script)
        self.assertEqual(guest.stdout.readline(), "old\n")
        for name in ("mine", "theirs"):
            self.write("staged", "new\n").rename(self.project / "dir" / name)
        self.assertEqual(guest.communicate("\n"), ("host\nguest\n", ""))

    def test_only_lasting_changes_to_the_project_are_reported(self):
        self.write("dir/module.py", "")
        for script, reported in {
            "cat dir/module.py; touch /tmp/x": False,
            "touch dir/new; rm dir/new": False,
            "mkdir dir/__pycache__; touch dir/__pycache__/module.pyc": False,
            "touch dir/new": True,
            "echo >> dir/module.py": True,
            "chmod +x dir/module.py": True,
            "rm dir/module.py": True,
        }.items():
            with self.subTest(script):
                result = self.sandbox("sh", "-ec", script)
                self.succeed(result)
                self.assertEqual("--write" in result.stderr, reported, result.stderr)

    def test_guest_root_uses_empty_files_and_directories_that_the_host_keeps_shut(self):
        for name, text in (("lock", ""), ("log", ""), ("secret", "text"), ("partial/theirs", "")):
            self.write(name, text, 0)
        (self.project / "partial").chmod(0)
        script = """
            exec 3<>lock; echo line >> log; cat log
            cat secret 2>&- || echo refused; { echo >> secret; } 2>&- || echo refused
            chmod 700 partial; touch partial/mine; ls partial
        """
        self.assertEqual(self.sh(script, "-u", "0"), "line\nrefused\nrefused\nmine\n")

    def test_a_protected_path_is_protected_in_a_copy_too(self):
        self.write(".git/config", "original\n")
        script = """
            cd /copy; touch .git/other
            for change in 'echo >> .git/config' 'chmod 600 .git/config' 'rm -f .git/config' \\
                'mv .git/other .git/config' 'ln .git/config x' 'mkdir .git/hooks' 'mv .git x'; do
                if (eval "$change") 2>&-; then echo "allowed: $change"; fi
            done
            ls .git; cat .git/config
        """
        output = self.sh(script, "--write", ".", "-v", f"{self.project}:/copy:cow")
        self.assertEqual(output, "config\nother\noriginal\n")
