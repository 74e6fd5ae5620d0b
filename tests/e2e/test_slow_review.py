"""`stockade apply`: interrupted in more ways, and after random edits."""

import random

from harness import needs, stockade
from reviewing import InterruptionTest, ReviewTest, tree


class Interruptions(InterruptionTest):
    def test_sigkill_before_each_removal(self):
        for result in self.crawl("unlinkat", "signal=KILL"):
            self.assertEqual(result.returncode, -9, result.stderr)

    def test_a_disk_that_keeps_filling_up(self):
        for result in self.crawl("linkat", "error=ENOSPC"):
            self.assertRegex(result.stderr, r"No space left on device[^\n]*\n\Z")
            self.assertEqual(self.host("find . -name '.stockade*'"), "")

    def test_sigkill_before_each_write(self):
        for result in self.crawl("write", "signal=KILL"):
            self.assertEqual(result.returncode, -9, result.stderr)


@needs("unshare", "mount")
class FullDisk(ReviewTest):
    def test_the_old_file_stays_until_there_is_room(self):
        mount = "mount -t tmpfs -o size=1m tmpfs project; cd project"
        if self.native("unshare", "-rm", "sh", "-ec", mount, cwd=self.root).returncode:
            self.skipTest("cannot mount a tmpfs")
        script = f"""{mount}
            echo old >b; head -c 700k /dev/zero >filler
            $0 run -q --name box sh -c 'echo new >a; head -c 500k /dev/zero >b; echo new >c'
            $0 apply box 2>&1 || echo $?; ls -A; cat b
            rm filler; $0 apply box; $0 diff box; ls -A; wc -c <b
        """
        result = self.native("unshare", "-rm", "sh", "-ec", script, stockade(), cwd=self.root)
        expected = r"cannot apply b: No space.*\n125\na\nb\nfiller\nold\na\nb\nc\n512000\n\Z"
        self.assertRegex(self.succeed(result), expected)


class RandomEdits(ReviewTest):
    COMMANDS = (
        "test -L {a} || echo {n} >>{a}",
        "test -L {a} || echo {n} >{a}",
        "mkdir -p {a}",
        "mkdir -p {a}",
        "rm -r {a}",
        "mv -T {a} {b}",
        "mv -T {a} {b}",
        "cp -aT {a} {b}",
        "ln -sT /nowhere/{n} {a}",
        "test -L {a} || chmod 7{n}0 {a}",
    )

    def script(self, dice):
        def path():
            return "/".join(dice.choices("abc", k=dice.choice((1, 1, 2, 2, 3))))

        lines = dice.choices(self.COMMANDS, k=dice.choice((3, 10, 30)))
        lines = [line.format(a=path(), b=path(), n=dice.randrange(8)) for line in lines]
        lines = [line for line in lines if not line.startswith("cp") or line.count("/") == 0]
        return "exec 2>/dev/null\n" + "".join(f"({line}) || true\n" for line in lines)

    def test_the_host_follows_the_guest_round_after_round(self):
        for seed in range(8):
            dice = random.Random(seed)
            self.project = self.mkdir(self.root / f"project-{seed}")
            done = self.script(dice) + self.script(dice)
            self.host(done)
            self.boot()
            for _ in range(8):
                step = self.script(dice)
                self.inside(step)
                if dice.random() < 0.3:
                    self.ok("stop", "box")
                expected = self.expected(done, step)
                if self.ok("diff", "--patch", "box"):
                    self.assert_patch_gives(done, expected)
                self.apply()
                self.assertEqual(tree(self.project), tree(expected), f"{seed}: {step}")
                self.cli("start", "box")
                done += step
            self.ok("stop", "box")
            self.ok("rm", "box")
