"""Runs the examples of the README, the docs and the manual, from their own text, in the lab."""

import json
import re
import signal
import unittest
import urllib.request

import test_slow_examples  # noqa: F401  (for the blocks that it claims)
from example_lab import CALL_THE_API, CLAIMED, KEY, ExampleTest, shows
from examples import block, blocks, transcript
from harness import REPOSITORY, needs, wait_until

# Blocks that neither file runs: words from each, and what it is or where it runs.
ELSEWHERE = {
    "scripts/run python3": "test_slow_packages.py; its second line runs these tests",
    "podman --runtime": "test_oci_podman.py",
    "bench/run.py": "a benchmark",
    "the supervisor: policy": "a diagram",
    "format -> stockade-1": "a diagram",
    "stockade exec [-e": "a synopsis",
}
# Their commands build, test and measure Stockade itself.
DEVELOPERS_PAGES = {"testing.md", "compatibility.md", "performance.md", "security.md"}


class Readme(ExampleTest):
    @needs("npm", "dpkg")
    @shows("README.md", "stockade run python3 job.py")
    def test_single_runs(self, text):
        self.prepare_for_runs()
        [server] = re.findall(r".*http\.server.*", text)
        self.assert_runs_worked(self.shell(text.replace(server, "")))

        process = self.start_native("bash", "-c", f"exec {server}")

        def fetch():
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    "http://127.0.0.1:8080/data.csv"
                ) as reply:
                    return reply.read()
            except OSError:
                return None

        self.assertEqual(wait_until(fetch, "the server"), b"1,2\n")
        process.terminate()
        self.assertEqual(process.wait(), 128 + signal.SIGTERM)

    @needs("pip")
    @shows("README.md", "stockade start")
    def test_a_named_sandbox(self, text):
        self.activate_environment()
        self.assertIn("Successfully installed labdemo", self.shell(text))
        self.assertEqual(self.read("src/parser.c"), "new\n")
        self.assertIn('"./agent"', self.read("log.jsonl"))
        self.shell(re.search("# or: (.*)", text)[1])


class Docs(ExampleTest):
    @needs("jq")
    @shows("docs/audit.md", "--audit audit.jsonl")
    def test_audit(self, text):
        lines = self.shell(text).splitlines()
        self.assertEqual(lines[:3], ["tested", "make test", "/bin/echo tested"])
        self.assertEqual({json.loads(line)["trusted"] for line in lines[3:-1]}, {True})
        self.assertEqual(lines[-1], "exited")

    @shows("docs/audit.md", '"sequence"')
    def test_an_audit_record(self, text):
        self.sh("touch out/f; mv out/f out/g", "--write", "out", "--audit", "log")
        shown = json.loads(text)
        [real] = [
            record
            for record in map(json.loads, self.read("log").splitlines())
            if (record["source"], record["event"]) == (shown["source"], shown["event"])
        ]
        self.assertEqual(list(real), list(shown))

    @shows("docs/audit.md", "train.py")
    def test_an_explained_failure(self, text):
        commands, printed = transcript(text.replace("/home/me", str(self.root)))
        self.write("train.py", "import sys; open(sys.argv[1])")
        self.write(self.root / "data/set.csv", "")
        self.assertEqual(self.attempt(commands).stderr.splitlines()[-len(printed) :], printed)

    @shows("docs/limits.md", "stockade update --memory")
    def test_limits(self, text):
        self.boot()
        self.assertIn("tested", self.shell(text))
        self.assertIn("memory", self.json("inspect", "box")["options"])

    @shows("docs/network.md", "export API_KEY", "stockade: refused")
    def test_network(self, text, refusal):
        self.script("agent", f"{CALL_THE_API}; ! curl -s https://paste.example.net")
        result = self.attempt(text.replace("...", KEY))
        self.assert_key_was_sent(self.succeed(result))
        self.assertEqual(result.stderr, refusal)

    @shows("docs/policy.md", '"profile"', "--policy team.json", "bad policy")
    def test_policy(self, policy, text, refusal):
        self.mkdir(self.home / "datasets")
        self.write("team.json", policy.replace('"memory"', '"memroy"'))
        self.assertEqual(self.attempt(text).stderr, refusal)
        self.write("team.json", policy)
        self.assertEqual(self.shell(text), "tested\n")
        self.assertIs(json.loads(self.read("team.json"))["read-only"], True)

    @needs("less")
    @shows("docs/review.md", "--name fix")
    def test_review(self, text):
        self.script(
            "agent.sh",
            "touch .envrc; echo new >src/parser.c; mv src/util.c src/text.c; chmod +x tools/check\n"
            "git add .; git commit -qm Fix",
        )
        self.shell("""
            mkdir tools; echo util >src/util.c; echo check >tools/check
            git init -qb main; git add .; git commit -qm Start
        """)
        commands, printed = transcript(text)
        output = self.shell(commands)
        old, new = self.shell("git rev-parse --short=10 @~; git rev-parse --short=10 @").split()
        printed[-1] = re.sub(r"\w+ -> \w+", f"{old} -> {new}", printed[-1])
        self.assertEqual(output.splitlines()[: len(printed)], printed)
        self.assertIn("\n+new\n", output)
        self.assertEqual(self.shell("git status --short"), "")

    @shows("docs/review.md", "stockade cp")
    def test_cp(self, text):
        self.boot()
        self.inside("echo 42 >/tmp/results")
        self.shell(text)
        self.assertEqual(self.inside("cat /tmp/data.csv") + self.read("results"), "1,2\n42\n")

    @shows("docs/sandboxes.md", "exec -d")
    def test_a_detached_command(self, text):
        self.boot()
        result = self.attempt(text)
        self.assertEqual((result.returncode, result.stderr), (137, ""))

    @shows("docs/usage.md", "Bearer")
    def test_a_secret(self, text):
        self.env["API_KEY"] = KEY
        self.assert_key_was_sent(self.shell(text.replace("/v1/me", "/echo")))

    @shows("docs/usage.md", '"presets"')
    def test_presets(self, text):
        self.write(self.home / ".config/stockade/presets.json", text)
        for name, rules in json.loads(text)["presets"].items():
            network = json.loads(self.ok("policy", "--explain", "--allow", f"@{name}"))["network"]
            self.assertLessEqual(set(rules), set(network["allow"]))


class Manual(ExampleTest):
    def test_the_overview(self):
        self.assertEqual(self.shell(self.examples()), "job ran\ntested\n")

    def test_every_other_command(self):
        names = re.findall(r"^  (\w+)  ", self.ok("--help").split("Commands:")[1], re.M)
        before = {
            "start": "stockade stop box",
            "snapshot": "stockade snapshot --rm box ready",
            "resume": "stockade pause box",
            "caches": "stockade run --cache pip:/cache true",
        }
        for name in sorted(set(names) - {"run"}):
            with self.subTest(name):
                self.remove_all()
                self.boot("--allow", "allowed.test")
                self.inside(f"touch /tmp/results; echo {name} >src/parser.c")
                self.ok("snapshot", "box", "ready")
                self.env["id"] = self.detach("./server")
                self.shell(f"{before.get(name, '')}\n{self.examples(name)}")


class Text(unittest.TestCase):
    def test_no_example_is_left_out(self):
        docs = [path for path in REPOSITORY.glob("docs/*.md") if path.name not in DEVELOPERS_PAGES]
        for page in ["README.md", *(f"docs/{path.name}" for path in docs)]:
            known = [*ELSEWHERE, *(words for where, words in CLAIMED if where == page)]
            unknown = [text for text in blocks(page) if not any(words in text for words in known)]
            self.assertEqual(unknown, [], f"give each example in {page} a test")

    def test_the_handler_in_the_guide_is_the_real_one(self):
        source = (REPOSITORY / "sentry/syscalls/eventfd.c").read_text()
        for function in block("CONTRIBUTING.md", "SYSCALL(").split("\n\n"):
            self.assertIn(function, source)
