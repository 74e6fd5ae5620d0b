"""Everyday programs give the same output and status as they do natively."""

import shutil

from harness import PATH, SandboxTest, both_platforms, needs


@both_platforms
class Programs(SandboxTest):
    def same(self, script, status=0):
        return self.assert_same_as_native("bash", "-c", script, status=status)

    def test_bash_pipelines_subshells_traps_and_here_documents(self):
        output = self.same(
            r"""
            sleep 100 & kill $!; wait $!; echo "killed $?"
            trap 'echo leaving' EXIT
            trap 'echo got USR1' USR1
            seq 1000 | grep 7 | sort -rn | head -3 | tr '\n' ' '; echo "${PIPESTATUS[0]}"
            x=outer; (x=inner; echo $x; exit 3); echo "$x $?"
            cat <<END
            here $((6 * 7)) $(echo nested "$(echo twice)")
END
            kill -USR1 $$
            diff <(echo a) <(echo b); echo "diff $?"
            yes | head -1
            exec 5>file; echo five >&5; read -r line <file; echo "$line"
            exit 7
            """,
            status=7,
        )
        self.assertIn("got USR1", output)

    def test_coreutils_find_tar_sed_and_awk(self):
        self.write("src/a.txt", "one 1\ntwo 2\nthree 3\n")
        output = self.same(
            r"""
            set -e
            cp -a src copy; mkdir -p copy/deep/er
            ln copy/a.txt copy/hard; ln -s ../a.txt copy/deep/l
            mkfifo copy/fifo; chmod 640 copy/a.txt; truncate -s 1M copy/deep/er/sparse
            touch -d 2001-02-03T04:05:06Z copy/a.txt; mv copy moved
            tar czf t.tgz moved; mkdir out; tar xzf t.tgz -C out
            find out ! -type d -printf '%p %y %m %n %s %l\n' | sort
            stat -c %Y out/moved/hard; readlink -f out/moved/deep/l
            sed -i s/two/TWO/ out/moved/a.txt
            awk '{ sum += $2; print $1 } END { print sum }' out/*/a.txt
            dd if=/dev/zero bs=4k count=9 status=none | sha256sum; wc -c <out/moved/deep/er/sparse
            rm -r out moved t.tgz; ls; id -u
            """
        )
        self.assertIn("TWO\nthree\n6\n", output)

    def test_python_threads_subprocess_asyncio_and_sqlite(self):
        self.write(
            "job.py",
            """
import asyncio, concurrent.futures, sqlite3, subprocess, sys

with concurrent.futures.ThreadPoolExecutor(8) as pool:
    print(sum(pool.map(lambda n: sum(range(n)), range(500))))
print(subprocess.run(["tr", "a-z", "A-Z"], input=b"quiet", capture_output=True).stdout)

async def child(n):
    process = await asyncio.create_subprocess_exec("echo", str(n), stdout=subprocess.PIPE)
    await asyncio.sleep(0.01)
    return (await process.communicate())[0]

async def main():
    print(await asyncio.gather(*map(child, range(4))), await asyncio.to_thread(abs, -1))

asyncio.run(main())
with sqlite3.connect("data.db") as db:
    db.execute("pragma journal_mode=wal")
    db.execute("create table t(n)")
    db.executemany("insert into t values(?)", [(n,) for n in range(1000)])
print(sqlite3.connect("data.db").execute("select sum(n) from t").fetchone())
sys.exit(4)
""",
        )
        self.assertIn("(499500,)", self.assert_same_as_native("python3", "job.py", status=4))

    @needs("node")
    def test_node_files_timers_and_children(self):
        self.write(
            "job.js",
            """
const fs = require("fs"), { execFile, execSync } = require("child_process");
(async () => {
  await fs.promises.mkdir("d/e", { recursive: true });
  await fs.promises.writeFile("d/e/f", "x".repeat(100000));
  console.log(fs.readdirSync("d"), (await fs.promises.readFile("d/e/f")).length);
  await new Promise((done) => setTimeout(done, 20));
  console.log(execSync("wc -c <d/e/f").toString());
  execFile("sh", ["-c", "echo child; exit 2"], (error, out) => console.log(error.code, out));
})();
""",
        )
        self.assertIn("2 child", self.assert_same_as_native("node", "job.js"))

    @needs("gcc", "make")
    def test_make_builds_a_program_with_gcc(self):
        self.write("Makefile", "app: main.o twice.o\n\t$(CC) -o $@ $^\n")
        self.write("twice.c", "int twice(int n) { return 2 * n; }\n")
        self.write(
            "main.c",
            "#include <stdio.h>\nint twice(int);\n"
            'int main() { printf("%d", twice(21)); return 5; }',
        )
        self.assertEqual(self.same("make -s -j2 CC=gcc && ./app", status=5), "42")

    @needs("git")
    def test_git_commits_under_the_users_name(self):
        self.write(self.home / ".gitconfig", "[user]\n\tname = A Tester\n\temail = a@example.org\n")
        self.write("file", "text\n")
        output = self.same(
            """
            set -e; export GIT_{AUTHOR,COMMITTER}_DATE=2001-02-03T04:05:06Z
            git init -q -b main; git add .; git commit -qm first
            echo more >>file; git status --short; git commit -qam second
            git gc -q; git fsck; git log --stat
            """
        )
        self.assertIn("A Tester <a@example.org>", output)

    @needs("busybox")
    def test_a_static_busybox_as_the_root(self):
        with open(shutil.which("busybox", path=PATH), "rb") as source:
            busybox = self.write(self.root / "image/bin/busybox", source.read(), 0o755)
        if self.native("ldd", busybox).returncode == 0:
            self.skipTest("this busybox is not static")
        for name in ("sh", "ls", "sed", "cat"):
            busybox.with_name(name).symlink_to("busybox")

        script = "ls /bin | sed s/^/./; echo new >/file; cat /file; test ! -e /usr"
        result = self.sandbox("--rootfs", self.root / "image", "--no-project", "sh", "-c", script)
        self.assertEqual(self.succeed(result), ".busybox\n.cat\n.ls\n.sed\n.sh\nnew\n")
        self.assertEqual([entry.name for entry in (self.root / "image").iterdir()], ["bin"])
