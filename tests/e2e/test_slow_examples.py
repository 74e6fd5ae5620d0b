"""The examples that test_examples.py leaves out, because their tools take seconds to start."""

from example_lab import ExampleTest, shows
from harness import needs


class Heavy(ExampleTest):
    @needs("gcc", "gdb", "strace")
    @shows("docs/processes.md", "strace -f", "ulimit -c")
    def test_debuggers(self, live, dumped):
        self.write("crashes.c", "int main(void) { return *(volatile int *)0; }")
        self.shell("gcc -o crashes crashes.c")
        for text in (live, dumped):
            self.assertRegex(self.shell(text), r"#0 .* in main")

    @needs("pip")
    @shows("docs/sandboxes.md", "--idle-timeout")
    def test_a_named_sandbox(self, text):
        self.activate_environment()
        self.assertIn("passed", self.shell(text))
        self.assertEqual(self.states(), {})

    @needs("pip")
    @shows("docs/storage.md", "stockade snapshots")
    def test_storage(self, text):
        self.boot()
        self.assertRegex(self.shell(text), r"(?s)ready.*made.*downloaded labdemo.* pip\n")
        self.assertEqual(self.states(), {"box": "running", "second": "stopped"})

    @needs("npm", "dpkg")
    def test_the_manual_of_run(self):
        self.prepare_for_runs()
        self.assert_runs_worked(self.shell(self.examples("run")))
        self.assertEqual(self.ok("diff", "try"), "M src/parser.c\n")
