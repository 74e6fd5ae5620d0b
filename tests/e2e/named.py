"""A base for tests of named sandboxes. Each test has a state directory of its own."""

import json

from harness import SandboxTest, descendants, pid_of, process_state, stockade, wait_until

PATIENCE = 40


class NamedTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.state = self.root / "state"
        self.env["STOCKADE_HOME"] = str(self.state)
        self.addCleanup(self.remove_all)

    def remove_all(self):
        if names := list(self.states()):
            self.ok("rm", "-f", *names)

    def refused(self, words, *arguments, **overrides):
        result = self.cli(*arguments, **overrides)
        self.assertEqual(result.returncode, 125, result.stderr)
        self.assertIn(words, result.stderr)

    def boot(self, *options, name="box"):
        self.ok("start", "--platform", self.platform, *options, name)

    def leave(self, script, *options, name="box"):
        """Leaves a stopped sandbox in which the script has run."""
        return self.sh(script, "--name", name, *options)

    def inside(self, script, *options, name="box"):
        return self.ok("exec", *options, name, "bash", "-ec", script)

    def attach(self, script, *options):
        """A client whose script runs, once that has printed "ready"."""
        client = self.start_native(stockade(), "exec", *options, "box", "bash", "-c", script)
        self.assertEqual(client.stdout.readline(), "ready\n")
        return client

    def detach(self, script, *options):
        return self.ok("exec", "-d", *options, "box", "bash", "-c", script).strip()

    def json(self, command, *arguments):
        document = json.loads(self.ok(command, "--json", *arguments))
        self.assertEqual(document["version"], 1)
        return document

    def states(self):
        return {entry["name"]: entry["state"] for entry in self.json("ls")["sandboxes"]}

    def titles(self):
        return sorted(" ".join(entry["arguments"]) for entry in self.json("ps", "box")["processes"])

    def eventually(self, look, expected):
        wait_until(lambda: look() == expected, lambda: f"{expected}, not {look()}", PATIENCE)

    def pid(self, part="supervisor"):
        supervisor = self.json("inspect", "box")["supervisor_pid"]
        return supervisor if part == "supervisor" else pid_of(part, supervisor)

    def parts(self):
        pid = self.pid()
        return {pid: "stockade", **descendants(pid)}

    def await_gone(self, pids):
        self.eventually(lambda: [pid for pid in pids if process_state(pid) not in (None, "Z")], [])
