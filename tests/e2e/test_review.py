"""`stockade diff` and `stockade apply`, on files."""

import json
import os
import pty

from reviewing import EDITS, START, InterruptionTest, ReviewTest, tree


class Diff(ReviewTest):
    def test_every_kind_of_change_is_patched_and_applied(self):
        edits = EDITS + "chmod 600 private; chmod 750 src"
        self.host(START)
        before, expected = tree(self.project), self.expected(START, edits)
        self.leave(edits)
        self.assertEqual(set(self.diff()) & {"M same", "M src/deep/"}, set())
        self.assert_patch_gives(START, expected)
        self.assertEqual(tree(self.project), before)
        self.apply()
        self.assertEqual(tree(self.project), tree(expected))

    def test_the_listing(self):
        self.host("mkdir d; echo 1 >a; echo 2 >b; echo 3 >c; echo 4 >d/e; echo 5 >f")
        self.leave("echo >>a; mv b d/b; chmod +x c; rm d/e; touch f; mkdir g; ln -s a l; : >.envrc")
        lines = ["A .envrc [used by direnv]", "M a", "M c (mode 644 -> 755)", "R b -> d/b", "D d/e"]
        self.assertEqual(self.diff(), [*lines, "A g/", "A l (link to a)"])
        self.assertEqual(self.diff("d", "a"), ["M a", "A d/b", "D d/e"])
        self.assertEqual(self.ok("diff", "box", "e", cwd=self.project / "d"), "D d/e\n")
        self.assertEqual(
            self.changes()["d/b"],
            {"path": "d/b", "change": "renamed", "type": "file", "from": "b", "conflict": False}
            | {"old_mode": "100644", "new_mode": "100644"}
            | {"target": None, "used_by": None, "withheld": None},
        )

    def test_control_characters_reach_no_terminal(self):
        name = b"\x1b]0;x\x07\r\n\x9b\xc2\x9b\xe2\x80\xae\xf0\x9f\x99\x82"
        word = "$'" + "".join(f"\\x{byte:02x}" for byte in name) + "'"
        self.leave(f"mkdir {word}; cd {word}; echo {word} >.envrc; ln -s {word} l; mkfifo {word}")
        self.assertIn(
            (name + b"/.envrc").hex(), [item["path_hex"] for item in self.changes().values()]
        )
        for words in (["diff"], ["diff", "--json"], ["diff", "--patch"], ["apply"]):
            with self.subTest(words):
                master, terminal = pty.openpty()
                self.addCleanup(os.close, master)
                self.addCleanup(os.close, terminal)
                self.ok(*words, "box", stdout=terminal, stderr=terminal)
                os.write(terminal, b"END")
                shown = b""
                while not shown.endswith(b"END"):
                    shown += os.read(master, 4096)
                self.assertIn(b".envrc", shown)
                self.assertRegex(
                    shown.replace(b"\r\n", b""), rb"\A([ -~]|\xef\xbf\xbd|\xf0\x9f..)*\Z"
                )

    def test_bad_usage(self):
        self.leave("true")
        self.leave("true", "--write", ".", name="through")
        for words, message in (
            (["diff"], "no sandbox is named"),
            (["diff", "nobody"], '"nobody"'),
            (["diff", "--patch", "--json", "box"], "choose one"),
            (["apply", "--patch", "box"], "unknown option"),
            (["apply", "box", "../home"], "outside the project"),
            (["apply", "box", "typo"], 'has "typo"'),
            (["diff", "through"], "keeps no changes"),
        ):
            with self.subTest(words):
                result = self.cli(*words)
                self.assertEqual(result.returncode, 125)
                self.assertIn(message, result.stderr)


class Apply(ReviewTest):
    def test_a_running_sandbox_is_applied_again_and_again(self):
        steps = [
            "echo 1 >>kept; mv moved there; mkdir made; echo 1 >made/a; echo 1 >new; chmod +x tool",
            "echo 2 >>kept; cat there >>kept; rm new made/a; echo 2 >made/b; chmod -x tool",
            "echo 0 >kept; mv there moved; rm -r made; cat tool >new",
        ]
        start = "echo 0 >kept; echo moved >moved; echo tool >tool"
        self.host(start)
        self.boot()
        for count, step in enumerate(steps, 1):
            self.inside(step)
            self.apply()
            self.assertEqual(tree(self.project), tree(self.expected(start, *steps[:count])))

    def test_a_rollback_can_be_applied_too(self):
        self.boot()
        self.inside("echo good >file")
        self.ok("snapshot", "box", "good")
        self.inside("echo bad >file")
        self.apply()
        self.ok("rollback", "box", "good")
        self.apply()
        self.assertEqual(tree(self.project), {"file": (0o100644, b"good\n")})

    def test_what_the_host_does_after_an_apply_is_its_own(self):
        self.leave("mkdir made; echo guest | tee made/edited made/removed")
        self.apply()
        self.host("cd made; echo host | tee edited added; rm removed; chmod 700 .")
        self.assertEqual(self.diff(), [])

    def test_a_conflict_stops_everything(self):
        self.host(
            "mkdir d e; for f in edited removed deleted d/edited e/f clean; do echo 0 >$f; done"
        )
        self.leave(
            "for f in edited removed added clean; do echo guest >$f; done; rm -r d e deleted"
        )
        self.host(
            "for f in edited deleted added d/edited e/new; do echo host >$f; done; rm removed"
        )
        before = tree(self.project)
        conflicts = {path for path, item in self.changes().items() if item["conflict"]}
        self.assertEqual(conflicts, {"edited", "removed", "deleted", "added", "d/edited", "e/new"})
        result = self.cli("apply", "box")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"d/edited has changed on the host(.|\n)*--force")
        self.assertEqual(tree(self.project), before)
        self.apply("clean")
        self.assertEqual(tree(self.project), before | {"clean": (0o100644, b"guest\n")})
        self.assertEqual(self.cli("apply", "box").returncode, 1)
        self.apply("--force")
        self.assertEqual(set(tree(self.project)), {"edited", "removed", "added", "clean"})

    def test_a_named_path_brings_its_directories(self):
        self.leave("mkdir -p a/b; touch a/b/wanted a/other")
        self.apply("a/b/wanted")
        self.assertEqual(set(tree(self.project)), {"a", "a/b", "a/b/wanted"})
        self.assertEqual(self.diff(), ["A a/other"])

    def test_no_link_is_followed(self):
        outside = self.write(self.root / "outside/file", "outside\n").parent
        self.host(
            f"mkdir swapped; ln -s {outside} old; ln -s {outside}/file file; ln {outside}/file hard"
        )
        before = tree(outside)
        self.boot()
        self.inside(f"ln -s {outside} out; rm old file; mkdir old; echo x | tee file old/file")
        self.inside("chmod +x hard")
        self.assertIn("look at out before", self.apply())
        self.inside("rm out; mkdir out; echo x | tee out/file swapped/file")
        self.host(f"rmdir swapped; ln -s {outside} swapped")
        self.assertEqual(self.cli("apply", "box").returncode, 1)
        self.apply("--force")
        self.assertEqual(tree(outside), before)
        for name in ("out", "old", "swapped"):
            self.assertEqual(tree(self.project)[f"{name}/file"], (0o100644, b"x\n"))

    def test_repositories_special_files_and_special_bits_stay_behind(self):
        self.host("git init -q --template= vendor")
        script = """
            git init -q .; git init -q nested; mkdir .GIT 'sub' 'sub/.git.' sub/GIT~1
            touch .GIT/config sub/.git./config sub/GIT~1/config; echo 'gitdir: x' >sub/.git
            rm -rf vendor; mkfifo fifo; echo x >setuid; chmod 6755 setuid; truncate -s 5G huge
        """
        self.leave(script, "--disk", "100g")
        self.assertEqual(self.cli("diff", "--patch", "box").stdout.count("diff --git"), 1)
        self.assertEqual(self.apply().count("was not applied"), 9)
        self.assertEqual(self.host("ls -A . nested sub vendor | xargs"),
                         ".: nested setuid sub vendor nested: sub: vendor: .git\n")  # fmt: skip
        self.assertEqual(tree(self.project)["setuid"], (0o100755, b"x\n"))

    def test_no_bare_repository_is_made_even_in_steps(self):
        self.boot()
        self.inside("git init -q --bare --template= bare; mv bare/objects /tmp")
        self.apply()
        self.inside("mv /tmp/objects bare")
        self.assertIn("bare repository", self.apply())
        self.assertEqual(self.native("git", "-C", "bare", "config", "core.bare").stdout, "")

    def test_a_layer_cannot_touch_what_is_hidden(self):
        self.host("mkdir d; echo secret | tee .env d/.env d/other")
        self.leave("echo guest >.env; rm -r d")
        # As if a sentry that was taken over had written those changes.
        settings = self.state / "sandboxes/box/settings.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"hide": ["*.env"]}))
        self.assertEqual(self.diff(), ["D d/other"])
        self.apply()
        self.assertEqual(self.host("cat .env d/*.env d/.env 2>&- || true"), "secret\nsecret\n")


class Interruptions(InterruptionTest):
    def test_sigkill_before_each_rename(self):
        for result in self.crawl("renameat", "signal=KILL"):
            self.assertEqual(result.returncode, -9, result.stderr)
