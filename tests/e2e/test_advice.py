"""The lines that explain a failure, and the failures that get none."""

import shlex
import socket

from harness import SandboxTest, needs


class AdviceTest(SandboxTest):
    def advice(self, *arguments):
        """Our own lines after a command that fails."""
        result = self.sandbox(*arguments)
        self.assertNotIn(result.returncode, (0, 125), result.stderr)
        lines = result.stderr.splitlines()
        return [line for line in lines if line.startswith("stockade:") and "dropped" not in line]

    def assert_advice(self, expected, *arguments):
        lines = self.advice(*arguments)
        self.assertEqual(len(lines), 1, lines)
        self.assertIn(expected, lines[0])

    def assert_helps(self, flag, *command):
        """The advice ends in `flag`, and taking it makes the command succeed."""
        (line,) = self.advice(*command)
        self.assertEqual(shlex.split(line.partition(", add ")[2]), list(map(str, flag)))
        self.succeed(self.sandbox(*flag, *command))


class Explained(AdviceTest):
    def test_a_path_that_is_not_shown(self):
        data = self.write(self.root / "data/it's; $(odd).csv", "")
        key = self.write(self.home / ".config/key", "")
        (self.project / "link").symlink_to(key)
        self.assert_helps(["--read", key], "cat", key)
        self.assert_helps(["--read", key], "cat", "link")
        self.assert_helps(["--read", data.parent], "ls", "../data")
        self.assert_helps(["--read", data], "python3", "-c", f"open({str(data)!r})")
        self.assert_helps(["--read", data], "test", "-e", data)
        self.assert_helps(["--write", data.parent], "touch", data.parent / "new")

    def test_a_program_that_is_not_shown(self):
        tool = self.write(self.root / "tools/tool", "#!/bin/sh\n", 0o755)
        self.assert_helps(["--read", tool], "sh", "-c", f"PATH={tool.parent}:/bin; tool")

    def test_a_failure_that_is_told_on_standard_output(self):
        data = self.write(self.root / "fixture.json", "")
        program = f"try: open('{data}')\nexcept OSError: import unittest; print('FAILED'); exit(1)"
        self.assert_helps(["--read", data], "python3", "-c", program)

    def test_a_hidden_path(self):
        self.write("a.pem", "")
        self.assert_advice("--hide", "--hide", "*.pem", "cat", "a.pem")

    def test_a_read_only_path(self):
        self.assert_advice(f"--write {self.project}", "--read", ".", "touch", "new")
        self.assert_advice("--tmpfs /opt", "-u0", "--read-only", "touch", "/opt/new")
        self.assert_helps(["-u", "0"], "touch", "/usr/new")

    @needs("git")
    def test_a_protected_path(self):
        self.succeed(self.native("git", "init", "-q"))
        self.assert_advice("is protected", "--write", ".", "touch", ".git/hooks/pre-commit")

    def test_a_service_on_the_host(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
            script = f"echo >/dev/tcp/127.0.0.1/{port}"
            self.assert_helps(["--allow", f"localhost:{port}"], "bash", "-c", script)
        with socket.socket() as idle:
            idle.bind(("127.0.0.1", 0))
            script = f"echo >/dev/tcp/127.0.0.1/{idle.getsockname()[1]}"
            self.assertEqual(self.advice("bash", "-c", script), [])

    def test_a_socket_on_the_host(self):
        path = self.root / "service"
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(path))
            server.listen()
            path.chmod(0o666)
            program = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
            self.assert_helps(["--socket", path], "python3", "-c", program)

    def test_an_unsupported_call(self):
        self.assert_advice("no namespaces", "unshare", "-U", "true")
        for number, name in (321, "bpf"), (425, "io_uring_setup"), (999, "999"):
            program = f"import ctypes, os; os._exit(ctypes.CDLL(None).syscall({number}) < 0)"
            self.assert_advice(name, "python3", "-c", program)

    def test_a_limit(self):
        self.assert_advice("--disk", "--disk", "1m", "dd", "if=/dev/zero", "of=/tmp/x")
        program = "import os\nwhile True: os.open('/', 0)"
        self.assert_advice("nofile", "--ulimit", "nofile=50", "python3", "-c", program)

    def test_two_lines_at_most_and_the_latest_first(self):
        paths = [self.write(self.root / f"file{i}", "") for i in range(4)]
        lines = self.advice("cat", *paths)
        self.assertEqual([line.split()[-1] for line in lines], [str(paths[3]), str(paths[2])])
        self.assertEqual(self.advice("-q", "cat", *paths), [])

    def test_control_characters_are_escaped(self):
        path = self.write(self.root / "a\x1b[2J\nb", "")
        (line,) = self.advice("test", "-e", path)
        self.assertIn(r"a\x1b[2J\x0ab", line)


class Unexplained(AdviceTest):
    def setUp(self):
        super().setUp()
        for name in ".bashrc", ".gitconfig", ".npmrc", ".config/git/ignore", ".local/lib/x":
            self.write(self.home / name, "")
        for name in "package.json", "pyproject.toml", "setup.cfg", "node_modules/x/index.js":
            self.write(self.root / name, "{}")

    def test_ordinary_failures(self):
        self.write("test_it.py", "import unittest\nclass T(unittest.TestCase):\n def test(_): 1/0")
        for script in [
            "false",
            "cat absent /absent",
            "absent-program",
            "bash -lic false",
            "python3 -B -m unittest",
            "dd if=/dev/zero of=/dev/full",
        ]:
            with self.subTest(script):
                self.assertEqual(self.advice("sh", "-c", script), [])

    @needs("git", "node", "gcc", "make")
    def test_tools_that_probe(self):
        self.write("bad.c", "int main( {")
        for script in ["git status", "node -e 'require(\"y\")'", "node -e 'throw 1'", "make bad"]:
            with self.subTest(script):
                self.assertEqual(self.advice("sh", "-c", script), [])

    def test_a_refusal_that_a_program_got_over(self):
        data = self.write(self.root / "optional", "")
        self.assertEqual(self.advice("sh", "-c", f"sh -c 'test -e {data} || true'; false"), [])

    def test_a_file_that_the_guest_went_on_to_make(self):
        name = self.write(self.home / "output", "")
        script = f"test -e {name} || echo >{name}; echo {name} is wrong >/dev/stderr; false"
        self.assertEqual(self.advice("sh", "-c", script), [])

    def test_success(self):
        data = self.write(self.root / "data", "")
        self.assertNotIn("stockade:", self.sandbox("sh", "-c", f"cat {data}; true").stderr)
