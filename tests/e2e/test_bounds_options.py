"""The limits on options, and on the files that they name; see bounds.py."""

import socket

from bounds import MIB, BoundsTest, assert_documented, each, guest_caps, row

# The row, its number, options of `run`, and words of the refusal. A bytes word is a file's content.
OPTIONS = (
    ("a policy or presets file", "4 MiB", ["--policy", b"{}".ljust(4 * MIB + 1)], "4 ?MiB"),
    ("a policy or presets file", "4 MiB", ["--policy", "/dev/zero"], "larger than"),
    (
        "a policy or presets file",
        "16,384",
        ["--policy", b'{"a":[%s]}' % (b"0," * 16384)],
        "16,?384",
    ),
    ("a policy or presets file", "8 deep", ["--policy", b'{"a":' * 9999], "deep"),
    ("a policy or presets file", "8 deep", ["--policy", b'{"a":' * 8 + b"{}" + b"}" * 8], "deep"),
    ("a policy or presets file", "UTF-8", ["--policy", b'{"\xff": 0}'], "UTF-8"),
    ("a policy or presets file", "255", ["--policy", b'{"%s": 0}' % (b"k" * 256)], "key"),
    ("an env file", "16 MiB", ["--env-file", "/dev/zero"], "16 ?MiB"),
    ("variables", "10,000", each("-e", 10_001, "V{}=x"), "10,?000"),
    ("the name of a sandbox", "64", ["--name", "n" * 65], "64"),
    ("the name of a sandbox", "64", ["--cache", "n" * 65 + ":/c"], "64"),
    ("the name of a sandbox", "the first", ["--name", ".n"], "letter"),
    ("a size in bytes", "2^62", ["--disk", 2**62 + 1024], "--disk"),
    ("a size in bytes", "2^62", ["--timeout", f"{2**62 // 10**9 + 1}s"], "--timeout"),
    ("`--hostname`", "64", ["--hostname", "n" * 65], "64"),
    ("`--cpus`", "4,096", ["--cpus", "4097"], "--cpus"),
    ("`--cpus`", "0.01", ["--cpus", "0.009"], "--cpus"),
    ("a host name in a rule", "253", ["--allow", "n." * 126 + "nn"], "--allow"),
    ("a host name in a rule", "63", ["--allow", "n" * 64 + ".invalid"], "--allow"),
    ("`--pids-limit`", "4,194,304", ["--pids-limit", "4194305"], "--pids-limit"),
    ("the smallest `--memory`", "8 MiB", ["--memory", "8191k"], "8 ?MiB"),
    ("`--preserve-fds`", "32", ["--preserve-fds", "33"], "32"),
    ("host trees", "256", each("-v", 257, "/usr/bin:/mnt/{}:ro"), "256"),
    ("components in all", "4,096", each("--hide", 4097, "name{}"), "4,?096"),
    ("caches", "32", each("--cache", 33, "c{0}:/c{0}"), "32"),
    ("network rules", "1,024", each("--deny", 1025, "h{}.invalid"), "1,?024"),
    ("published ports", "256", each("-p", 257, "20{:03}:80"), "256"),
    ("granted sockets", "16", each("--socket", 17, "socket{}"), "16"),
    ("secrets", "64", each("--secret", 65, "S{}@h.invalid"), "64"),
    ("hosts of one secret", "64", ["--secret", "S0@" + "h.invalid," * 64 + "h.invalid"], "64"),
    ("a secret's value", "8,192", ["--secret", "LONG@h.invalid"], "8,?192"),
    ("a secret's value", "8 to", ["--secret", "SHORT@h.invalid"], "8"),
    ("a secret's value", "control", ["--secret", "ODD@h.invalid"], "control"),
)


class Options(BoundsTest):
    def test_options(self):
        self.env.update({f"S{number}": f"value-{number:04}" for number in range(65)})
        self.env.update(LONG="x" * 8193, SHORT="x" * 7, ODD="two\nlines")
        for number in range(17):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(self.project / f"socket{number}"))
        for words, number, options, refusal in OPTIONS:
            with self.subTest(words, number=number):
                options = [self.write("file", w) if isinstance(w, bytes) else w for w in options]
                result = self.capped("run", *options, "echo", "ran")
                self.assertEqual((result.returncode, result.stdout), (125, ""))
                self.assertRegex(result.stderr, rf"\Astockade: .*{refusal}.*\n\Z")
                assert_documented(self, words, number)

    @row("granted sockets", "107")
    def test_path_of_a_socket(self):
        path = self.project / "socket"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
        path.chmod(0o777)
        path = path.rename(str(path).ljust(107, "s"))
        self.succeed(self.capped("run", "--socket", path, "true"))
        path = path.rename(f"{path}s")
        self.assert_fails(self.capped("run", "--socket", path, "true"), "too long")

    @row("`NO_PROXY`", "16,383")
    def test_no_proxy(self):
        self.env.update(HTTPS_PROXY="http://127.0.0.1:9", NO_PROXY="a," * 8191 + "a")
        self.succeed(self.capped("run", "--allow", "a.invalid", "true"))
        self.env["NO_PROXY"] += "a"
        self.assert_fails(self.capped("run", "--allow", "a.invalid", "true"), "shorten NO_PROXY")

    @row("`NO_PROXY`", "16,383")
    def test_address_of_a_proxy(self):
        self.env["HTTPS_PROXY"] = "http://127.0.0.1:9/".ljust(16_384, "x")
        self.assert_fails(self.capped("run", "--allow", "a.invalid", "true"), "shorten")

    @row("one of Stockade's messages", "1,023")
    def test_message(self):
        result = self.capped("run", "--" + "x" * 2000, "true")
        self.assertEqual(len(result.stderr), len("stockade: \n") + 1023)

    @row("what `--strace` shows", "128", "32")
    def test_strace(self):
        script = f"test -e {'p' * 200}; echo {'b' * 200}"
        trace = self.sandbox(*guest_caps(), "--strace", "sh", input=script).stderr
        self.assertRegex(trace, '"p{128}"')
        self.assertRegex(trace, 'write.*"b{32}"')

    @row("a command with its variables", "32 MiB")
    def test_command(self):
        options = []
        for name in "AB":
            lines = (f"{name}{number}={'x' * 100_000}\n" for number in range(165))
            options += ["--env-file", self.write(name, "".join(lines))]
        self.ok("start", *options, "box")
        self.assert_fails(self.capped("exec", "box", "true", *["x" * 100_000] * 6), "32 MiB")

    @row("files that git's configuration", "64")
    def test_git_includes(self):
        self.write(".git/HEAD", "ref: refs/heads/main\n")
        for count, status in ((64 - 6, 0), (65 - 6, 125)):
            self.write(".git/config", "".join(f"[include]\npath = f{n}\n" for n in range(count)))
            result = self.capped("run", "--write", ".", "true")
            self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn("more than 64 files", result.stderr)
