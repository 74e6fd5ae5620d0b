"""The limits of named sandboxes and their stored files that are quick to reach; see bounds.py."""

from bounds import KIB, MIB, BoundsTest, each, row, sanitized_too


class Named(BoundsTest):
    @row("results of detached", "256 KiB", "2,000")
    def test_results(self):
        def run_with_a_full_file():
            """Copies the last record, as if so many commands had run."""
            self.ok("stop", "box")
            text = results.read_text()
            record = "".join(text.splitlines(keepends=True)[-2:])
            self.write(results, text + record * ((256 * KIB - len(text)) // len(record)), 0o600)
            self.boot()
            self.ok("wait", "box", self.detach("true"))

        results = self.state / "sandboxes/box/commands"
        self.boot()
        first = self.detach("true")
        self.ok("wait", "box", first)
        self.assertLess(results.stat().st_size * 2000, 2 * 256 * KIB)
        run_with_a_full_file()
        self.ok("wait", "box", first)
        run_with_a_full_file()
        self.assert_fails(self.capped("wait", "box", first), first)

    @sanitized_too
    @row("the log", "4 MiB")
    def test_log(self):
        self.boot()
        self.ok("wait", "box", self.detach("echo first; yes | head -c 9M; echo last"))
        log = self.succeed(self.capped("logs", "box"))
        self.assertIn(len(log), range(4 * MIB, 6 * MIB))
        self.assertEqual((log[:2], log[-7:]), ("y\n", "y\nlast\n"))
        sizes = [path.stat().st_size for path in self.state.glob("sandboxes/box/log*")]
        self.assertEqual([size <= 4 * MIB for size in sizes], [True, True])

    @row("commands in `inspect`", "64")
    def test_program_in_inspect(self):
        self.boot()
        self.ok("exec", "-d", "box", "/bin/sleep".rjust(65, "/"), 1000)
        (command,) = self.json("inspect", "box")["commands"]
        self.assertEqual(command["program"], "/bin/slee".rjust(64, "/"))

    @row("`ps`", "455")
    def test_arguments_in_ps(self):
        self.boot()
        self.attach("echo ready; read #" + "x" * 999)
        self.assertEqual(max(map(len, self.titles())), 455)

    @row("stored options", "160 KiB")
    def test_update(self):
        self.boot("--allow", "a.invalid")
        rules = each("--deny", 1000, "h{}." + ".".join(["n" * 60] * 3) + ".invalid")
        self.assert_fails(self.capped("update", *rules, "box"), "160 KiB")
        self.succeed(self.capped("update", *rules[:200], "box"))
