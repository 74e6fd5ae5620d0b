"""Policy files, their schema, profiles, and how flags, file and profile combine."""

import json
import re
import socket

from harness import PATH, REPOSITORY, SandboxTest

SECRET = "a-secret-of-some-length"
# A value for each key, in the form in which `stockade policy` prints it.
SAMPLES = {
    "read": ["a"],
    "write": ["b"],
    "cow": ["c"],
    "volume": ["a:/data:ro"],
    "tmpfs": ["/scratch:size=64MiB"],
    "cache": ["pip:/cache:cow"],
    "hide": [".env", "*.pem"],
    "project": "/usr",
    "write-project": True,
    "no-project": True,
    "rootfs": "a",
    "read-only": True,
    "allow": ["example.test:443", "@github"],
    "deny": ["192.0.2.0/24"],
    "network": "public",
    "publish": ["[::1]:8080:80"],
    "socket": ["socket"],
    "secret": ["KEY@a.example.test,*.b.example.test"],
    "env": ["A=grüß 😀", "KEY"],
    "env-file": ["variables"],
    "workdir": "/tmp",
    "user": "0:0",
    "hostname": "box",
    "ulimit": ["nofile=256:unlimited"],
    "preserve-fds": 1,
    "tty": True,
    "timeout": "90s",
    "idle-timeout": "30m",
    "cpu-time": "1500ms",
    "memory": "512MiB",
    "cpus": 0.5,
    "pids-limit": 100,
    "disk": "2GiB",
    "io-rate": "1MiB",
    "max-output": "1000B",
    "name": "box",
    "from": "box@ready",
    "audit": "audit.jsonl",
    "report": "report.json",
    "platform": "ptrace",
    "strace": True,
    "no-patch": True,
    "quiet": True,
}
FLAGS_ONLY = {"interactive", "policy", "unset", "explain", "schema", "help"}
# Reads a schema and documents, and says which are valid. Debian's module is for Debian's Python.
VALIDATE = """
import json, sys, jsonschema
schema, documents = json.load(sys.stdin)
jsonschema.Draft202012Validator.check_schema(schema)
print(json.dumps([jsonschema.Draft202012Validator(schema).is_valid(each) for each in documents]))
"""


def flags_for(key, value):
    values = value if isinstance(value, list) else [value]
    return [f"--{key}" if each is True else f"--{key}={each}" for each in values]


class PolicyTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.env.update(KEY=SECRET, STOCKADE_HOME=str(self.root / "state"))

    def print_policy(self, *options):
        return self.cli("policy", *options)

    def policy(self, *options):
        printed = json.loads(self.succeed(self.print_policy(*options)))
        self.assertEqual(printed.pop("version"), 1)
        return printed

    def file(self, content):
        """The options that name a policy file with these keys, or this text."""
        if isinstance(content, dict):
            content = json.dumps({"version": 1, **content})
        return "--policy", self.write(self.root / "policy.json", content)

    def refusal(self, content):
        result = self.sandbox(*self.file(content), "echo", "ran")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertEqual(result.stderr.count("\n"), 1)
        return result.stderr


class Agreement(PolicyTest):
    def setUp(self):
        super().setUp()
        self.schema = json.loads(self.succeed(self.print_policy("--schema")))
        for name in "abc":
            self.mkdir(name)
        self.write("variables", "B=2\n")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.project / "socket"))

    def test_the_published_schema_is_current(self):
        published = json.loads((REPOSITORY / "docs/policy.schema.json").read_text())
        for schema in (published, self.schema):
            for key in schema["properties"].values():
                key.pop("description", None)
        self.assertEqual(
            published, self.schema, "run: build/stockade policy --schema >docs/policy.schema.json"
        )

    def test_every_flag_is_a_key(self):
        flags = set()
        for command in ("run", "start", "policy"):
            text = self.ok(command, "--help")
            flags.update(re.findall(r"^  (?:-\w, )?--([\w-]+)", text, re.MULTILINE))
        keys = set(self.schema["properties"]) - {"version", "$schema"}
        self.assertEqual(flags - FLAGS_ONLY, keys)
        self.assertEqual(keys, {*SAMPLES, "profile"})

    def test_a_key_means_what_its_flag_means_and_is_printed_back(self):
        for key, value in SAMPLES.items():
            with self.subTest(key):
                self.assertEqual(self.policy(*flags_for(key, value)), {key: value})
                self.assertEqual(self.policy(*self.file({key: value})), {key: value})

    def test_the_schema_and_the_parser_accept_the_same_types(self):
        documents = [{}, {"version": 2}, {"version": "1"}, {"version": 1, "$schema": "x"}]
        for key, value in {**SAMPLES, "profile": "strict", "unknown": 1}.items():
            others = [None, False, "", [], [1], {}, 30]
            documents += [{"version": 1, key: each} for each in (value, *others)]
        result = self.native(
            "/usr/bin/python3", "-c", VALIDATE, input=json.dumps([self.schema, documents])
        )
        if "No module named 'jsonschema'" in result.stderr:
            self.skipTest("not installed: python3-jsonschema")
        for document, is_valid in zip(documents, json.loads(self.succeed(result)), strict=True):
            result = self.print_policy("--schema", *self.file(json.dumps(document)))
            self.assertEqual(result.returncode, 0 if is_valid else 125, (document, result.stderr))

    def test_a_printed_policy_gives_the_same_sandbox(self):
        self.write("$odd/~name", "x")
        options = [
            *("--profile", "workspace", "--write", "a", "--read", "./a", "-v", "b:/b:cow"),
            *("--read", "$odd", "--hide", "~name", "--hide", "$x*", "--allow", "example.test"),
            *("-e", "A=1", "-e", "PATH", "-e", "A=2", "--env-file", "variables", "-u", "7"),
        ]
        printed = self.succeed(self.print_policy(*options))
        again = self.file(printed)
        self.assertEqual(self.succeed(self.print_policy(*again)), printed)
        for key in ("mounts", "network", "process", "limits"):
            self.assertEqual(
                self.policy("--explain", *again)[key], self.policy("--explain", *options)[key]
            )
        script = "echo $A $B $PATH $(id -u) *; touch a/x 2>&- || echo refused"
        self.assertEqual(self.sh(script, *again), self.sh(script, *options))
        self.assertEqual(
            self.sh(script, *again), f"2 2 {PATH} 7 $odd a b c socket variables\nrefused\n"
        )

    def test_no_secret_and_no_value_of_the_users_is_printed(self):
        self.env["OWN"] = "mine"
        options = ("-e", f"KEY={SECRET}", "--secret", "KEY@example.test", "-e", "OWN")
        self.assertEqual(self.policy(*options)["env"], ["KEY", "OWN"])


class Mistakes(PolicyTest):
    def test_each_has_its_place_and_cause(self):
        for keys, complaint in (
            (
                '"memroy": "1g"',
                'column 3, at memroy: unknown key "memroy"; the nearest valid key is "memory"',
            ),
            ('"readOnly": true', 'the nearest valid key is "read-only"'),
            ('"policy": "other.json"', 'unknown key "policy"'),
            (
                '"deny": [],\n  "deny": []',
                "line 3, column 3, at deny: the key is repeated, from line 2",
            ),
            ('"deny": [], "d\\u0065ny": []', "the key is repeated"),
            ('"allow": "a.test"', "at allow: expected a list, in [ ], but found a string"),
            ('"hide": ["é", 7]', "line 2, column 17, at hide[1]: expected a string"),
            ('"read-only": "yes"', "at read-only: expected true or false"),
            ('"timeout": "soon"', 'at timeout: bad value "soon"'),
            ('"allow": ["a b"]', 'at allow[0]: bad rule "a b"'),
            ('"profile": "lax"', "strict, workspace or agent"),
            ('"idle-timeout": "1m"', "`stockade run` does not take this key"),
            ('"hide": ["$HOME/.ssh"]', "variables are not expanded"),
            ('"read": ["~root"]', "only for your own home"),
            ('"hide": ["a\\u0000b"]', "NUL"),
            ('"hide": ["C:\\keys"]', "bad escape"),
            ('"hide": ["open]', "closing quote"),
            ('"hide": ["a" "b"]', "expected a comma or ]"),
            ('"hide": [,]', "expected a string"),
            ("// note", "a comment"),
            ("“hide”: []", "curly or single quote"),
            ('"quiet": True', "true, false"),
            ('"quiet": true}{', "nothing after"),
            ('"\\u001b[2J": 1', r"\x1b[2J"),
            ('"hide": ' + "[" * 100000, "nested more than 8 deep"),
            ('"hide": [' + '"a",' * 20000, "more than 16384 values"),
            (" " * 2**22, "larger than 4 MiB"),
        ):
            with self.subTest(complaint):
                message = self.refusal('{"version": 1,\n  ' + keys + "\n}")
                self.assertIn('policy.json", line ', message)
                self.assertIn(complaint, message)

    def test_the_version_is_checked_first(self):
        self.assertIn("has version 2", self.refusal('{"new": 1, "version": 2}'))
        self.assertIn('add "version": 1', self.refusal("{}"))
        self.assertIn("the file ends", self.refusal(""))

    def test_a_bad_variable_is_named_without_its_value(self):
        self.assertNotIn(SECRET, self.refusal({"env": [f" KEY={SECRET}"]}))

    def test_a_flag_that_is_mistyped_or_misplaced(self):
        self.assertIn("the nearest is --timeout", self.sandbox("--timout=1", "true").stderr)
        self.assertIn("does not take --explain", self.sandbox("--explain", "true").stderr)


class AsPeopleSaveThem(PolicyTest):
    def forms(self, text):
        yield "plain", text.encode()
        yield "mark", text.encode("utf-8-sig")
        yield "CRLF", text.replace("\n", "\r\n").encode()
        yield "CR", text.replace("\n", "\r").encode()
        yield "blank lines", ("\n \t\n" + text.replace("\n", "\n\n")).encode()
        yield "no last line end", text.rstrip().encode()
        for order in ("le", "be"):
            yield order, ("\ufeff" + text.replace("\n", "\r\n")).encode(f"utf-16-{order}")

    def test_policy(self):
        for name, saved in self.forms('{\n"version": 1,\n"hide": ["é😀",],\n}\n'):
            with self.subTest(name):
                self.assertEqual(self.policy(*self.file(saved)), {"hide": ["é😀"]})

    def test_variables(self):
        for name, saved in self.forms("A=é😀\n\ufeffB=2\nUSER \n"):
            with self.subTest(name):
                self.write("variables", saved)
                self.assertEqual(self.sh("echo $A$B$USER", "--env-file=variables"), "é😀2tester\n")

    def test_presets(self):
        for name, saved in self.forms('{\n"version": 1,\n"presets": {"work": ["a.test",],},\n}\n'):
            with self.subTest(name):
                self.write(self.home / ".config/stockade/presets.json", saved)
                network = self.policy("--explain", "--allow=@work")["network"]
                self.assertEqual(network["allow"], ["a.test"])

    def test_an_encoding_that_would_be_a_guess_is_refused(self):
        text = '{"version": 1,\n"hide": ["é"]}'
        self.assertIn("line 2 is not valid UTF-8", self.refusal(text.encode("latin-1")))
        self.assertIn("without a byte order mark", self.refusal(text.encode("utf-16-le")))
        self.assertIn("not valid UTF-16", self.refusal(text.encode("utf-16")[:-1]))

    def test_a_variable_that_would_be_misread_is_pointed_out(self):
        for line, status, complaint in (
            ("A:1", 125, "bad line 1"),
            ("A\u00a0=1", 125, "bad line 1"),
            ("A=1 ", 0, "includes the blanks"),
        ):
            self.write("variables", line)
            result = self.sandbox("--env-file", "variables", "true")
            self.assertEqual(result.returncode, status)
            self.assertIn(complaint, result.stderr)


class Layers(PolicyTest):
    def test_flags_win_over_the_file_and_the_file_over_the_profile(self):
        file = self.file({"profile": "workspace", "memory": "1g", "timeout": 9, "hide": ["a"]})
        self.assertEqual(
            self.policy("--timeout=7", "--hide=b", *file),
            {
                "hide": ["a", "b"],
                "write-project": True,
                "timeout": "7s",
                "memory": "1GiB",
                "cpus": 2,
            },
        )
        self.assertEqual(self.policy("--profile=strict", *file)["cpus"], 0.5)

    def test_a_value_about_the_same_thing_replaces_the_one_below(self):
        file = self.file(
            {"write": ["."], "env": ["A=1", "B=1"], "publish": ["8080:1"], "deny": ["a.test"]}
        )
        self.assertEqual(
            self.policy(*file, "--read", self.project, "-eA=2", "-p8080:2", "--allow=a.test"),
            {
                "read": [str(self.project)],
                "allow": ["a.test"],
                "publish": ["127.0.0.1:8080:2"],
                "env": ["B=1", "A=2"],
            },
        )

    def test_null_false_and_unset_drop_what_is_below(self):
        file = self.file({"profile": "strict", "timeout": None, "read-only": False, "hide": ["a"]})
        self.assertEqual(
            self.policy(*file, "--unset=hide", "--unset=cpus", "--unset=network"),
            {"no-project": True, "memory": "512MiB"},
        )

    def test_network_none_closes_all_that_is_below_and_keeps_secrets_secret(self):
        file = self.file({"profile": "agent", "secret": ["KEY@a.test"], "env": ["KEY"]})
        policy = self.policy(*file, "--network=none")
        self.assertNotIn("allow", policy)
        self.assertEqual(policy["deny"], ["a.test"])
        self.assertNotIn(SECRET, self.sh("echo $KEY", *file, "--network=none"))

    def test_unset_does_not_turn_a_secret_into_a_variable(self):
        file = self.file({"secret": ["KEY@a.test"], "env": ["KEY"]})
        result = self.sandbox(*file, "--unset=secret", "printenv", "KEY")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertEqual(self.policy(*file, "--unset=secret", "--unset=env"), {})

    def test_paths_are_from_the_current_directory_or_the_home(self):
        self.write(self.home / "notes/today", "from home\n")
        self.write("sub/private", "")
        self.mkdir("sub/out")
        file = self.file({"read": ["~/notes"], "write": ["out"], "hide": ["private"]})
        script = "cat ~/notes/today; ls; touch out/made"
        self.assertEqual(self.sh(script, *file, cwd=self.project / "sub"), "from home\nout\n")
        self.assertTrue((self.project / "sub/out/made").exists())

    def test_another_project(self):
        other = self.write(self.root / "other/file", "").parent
        self.write("here", "")
        script = f"pwd; ls . {self.project}"
        self.assertEqual(
            self.sh(script, "--project", "../other", "--read", "here").split(),
            [str(other), ".:", "file", f"{self.project}:", "here"],
        )

    def test_no_file_is_read_unless_it_is_named(self):
        for name in ("stockade.json", ".stockade.json", "policy.json", ".stockade/policy.json"):
            self.write(name, '{"version": 1, "write-project": true}')
        self.assertEqual(self.policy(), {})

    def test_a_guest_cannot_change_the_policy_file(self):
        text = '{"version": 1, "write": ["."], "env-file": ["variables"]}'
        variables = self.write("variables", "")
        path = self.write("ci/policy.json", text)
        script = "touch ci/other; echo >ci/policy.json || rm ci/policy.json || mv ci old || echo no"
        self.assertEqual(self.sh(script, "--policy", "ci/policy.json"), "no\n")
        self.sh("echo KEY >variables || true", "--policy", "ci/policy.json")
        self.assertEqual((path.read_text(), variables.read_text()), (text, ""))


class Profiles(PolicyTest):
    def test_strict(self):
        self.assertEqual(
            self.policy("--profile=strict"),
            {
                "no-project": True,
                "read-only": True,
                "network": "none",
                "timeout": "5s",
                "memory": "512MiB",
                "cpus": 0.5,
            },
        )
        self.write("file", "")
        script = f"test ! -e {self.project}/file; touch /usr/x 2>&1 || true"
        self.assertIn("Read-only", self.sh(script, "--profile=strict", "--timeout=60", "-u0"))

    def test_workspace(self):
        self.assertEqual(
            self.policy("--profile=workspace"),
            {"write-project": True, "timeout": "5m", "memory": "2GiB", "cpus": 2},
        )
        self.mkdir(".git/hooks")
        self.write(".git/config", "")
        script = "for f in made .git/config .git/hooks/pre-commit .envrc; do echo x >$f || :; done"
        self.sh(script, "--profile=workspace")
        written = [path for path in self.project.rglob("*") if path.is_file() and path.read_text()]
        self.assertEqual(written, [self.project / "made"])

    def test_agent_starts_though_a_preset_has_no_host(self):
        settings = 'Dir::Etc::SourceList "/absent";\nDir::Etc::SourceParts "/absent";\n'
        self.env["APT_CONFIG"] = str(self.write(self.root / "apt.conf", settings))
        policy = self.policy("--profile=agent", "--explain")
        self.assertEqual(set(policy["network"]["presets"]), {"pip", "npm", "cargo", "go", "apt"})
        self.assertEqual(policy["network"]["presets"]["apt"]["rules"], [])
        self.assertNotIn("timeout", self.policy("--profile=agent"))
        self.assertEqual(self.sh("touch made; ls", "--profile=agent"), "made\n")
        self.assertFalse((self.project / "made").exists())


class Stored(PolicyTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.cli, "rm", "--force", "box", cwd=self.root)

    def test_a_sandbox_comes_back_the_same_from_anywhere_and_keeps_no_secret(self):
        self.mkdir("out")
        self.write("private", "")
        keys = {"write": ["out"], "hide": ["private"], "secret": ["KEY@a.test"], "env": ["A=1"]}
        self.ok("start", *self.file(keys), "-e", f"KEY={SECRET}", "box")
        self.ok("stop", "box")
        self.file({})
        self.ok("start", "-eB=2", "box", cwd=self.mkdir(self.root / "elsewhere"))
        output = self.ok("exec", "box", "sh", "-c", "touch out/made; echo $PWD * $A$B ${KEY%-*}")
        self.assertEqual(output, f"{self.project} out 12 stockade-secret\n")
        self.assertTrue((self.project / "out/made").exists())
        self.ok("stop", "box")
        for path in (self.root / "state").rglob("*"):
            self.assertFalse(path.is_file() and SECRET.encode() in path.read_bytes(), path)

    def test_a_link_in_place_of_its_directory_is_not_followed(self):
        directory = self.mkdir("sub")
        self.ok("run", "--name", "box", "true", cwd=directory)
        directory.rmdir()
        directory.symlink_to(self.mkdir(self.home / ".ssh"))
        result = self.cli("start", "box")
        self.assertEqual(result.returncode, 125)
        self.assertIn("leads through a link", result.stderr)

    def test_update_unsets_only_what_it_can_change(self):
        self.assertIn("does not take --hide", self.cli("update", "--unset=hide", "box").stderr)
