"""The command line: usage, exit statuses, and the options that shape the guest's process."""

import json
import os
import re
import shutil
import socket

from harness import GID, PROGRAMS, REPOSITORY, UID, SandboxTest, not_sanitized, staged


class Usage(SandboxTest):
    def refusal(self, *arguments, status=125, **overrides):
        """The one line that a refused command prints."""
        result = self.cli(*arguments, **overrides)
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        self.assertRegex(result.stderr, r"\Astockade: [^\n]*\n\Z")
        return result.stderr

    def test_help_and_version(self):
        for arguments in (["--help"], ["run", "--help"]):
            text = self.ok(*arguments)
            self.assertIn("stockade run python3 job.py", text)
            self.assertIn(".env included", text)
        self.assertRegex(self.ok("--version"), r"^stockade \d+\.\d+")

    def test_bad_usage_names_the_cause(self):
        self.assertIn("no command", self.refusal())
        self.assertIn("no command to run", self.refusal("run", "-q"))
        self.assertIn("stockade run python3", self.refusal("python3"))
        self.assertIn("--read needs a value", self.refusal("run", "--read"))
        self.assertIn('"--yaml"', self.refusal("syscalls", "--yaml"))
        for options, cause in (
            (["--rea", "/usr"], "unknown option --rea"),
            (["-qx"], "unknown option -x"),
            (["--strace=yes"], "takes no value"),
            (["--timeout", "0"], "such as 500ms"),
            (["--disk", "lots"], "such as 512m"),
            (["--platform", "kvm"], "seccomp or ptrace"),
            (["-u", "alice"], "UID[:GID]"),
            (["-u", "4294967295"], "UID[:GID]"),
            (["-v", "/usr"], "HOST:GUEST"),
            (["-v", "/usr:relative"], "HOST:GUEST"),
            (["-v", "/usr:/x:z"], "HOST:GUEST"),
            (["-v", "/usr:/"], "--rootfs"),
            (["--tmpfs", "/x:noexec"], "size=N"),
            (["-e", "=x"], "NAME=VALUE"),
            (["--env-file", "/dev/zero"], "larger than 16 MiB"),
            (["--hostname", "a b"], "--hostname"),
            (["--ulimit", "nofile=9:8"], "SOFT at most HARD"),
            (["--preserve-fds", "1"], "descriptor 3: it is not open"),
            (["--read", "absent"], '"absent": No such file or directory; check the path given to'),
            (["--read", "/proc"], "--read"),
            (["--rootfs", "/bin/sh"], "Not a directory"),
            (["--read", "/usr/bin", "--hide", "/usr"], "--hide covers"),
            (["-w", "/absent"], 'cannot start in "/absent"'),
            (["--read", "\x1b[2J\n"], r"\x1b[2J\x0a"),
        ):
            with self.subTest(options):
                self.assertIn(cause, self.refusal("run", *options, "echo", "ran"))

    def test_a_command_that_cannot_run(self):
        self.write("plain", "#!/bin/sh\n")
        self.write("garbage", b"\x7fELF", 0o755)
        self.write("orphan", "#!/absent\n", 0o755)
        self.assertIn("not found", self.refusal("run", "absent", status=127))
        self.assertIn("not found", self.refusal("run", "", status=127))
        self.assertIn("interpreter", self.refusal("run", "./orphan", status=127))
        self.assertIn("Permission denied", self.refusal("run", "./plain", status=126))
        self.assertIn("Permission denied", self.refusal("run", "/usr", status=126))
        self.assertIn("Exec format error", self.refusal("run", "./garbage", status=126))

    def test_a_directory_or_a_datagram_socket_is_not_passed_on(self):
        directory = os.open(self.home, os.O_RDONLY)
        self.addCleanup(os.close, directory)
        self.assertIn("directory", self.refusal("run", "true", stdin=directory))
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
            self.assertIn("socket", self.refusal("run", "true", stdin=datagrams))

    def test_an_installed_copy_finds_its_parts(self):
        for name in PROGRAMS:
            place = "bin" if name == "stockade" else "libexec/stockade"
            shutil.copy(staged(name), self.mkdir(self.root / "prefix" / place))
        (self.home / "link").symlink_to(self.root / "prefix/bin/stockade")
        self.assertEqual(self.succeed(self.native(self.home / "link", "run", "echo", "a")), "a\n")


class Process(SandboxTest):
    def test_the_status_is_the_guests(self):
        self.assertEqual(self.sandbox("sh", "-c", "exit 42").returncode, 42)
        self.assertEqual(self.sandbox("sh", "-c", "kill -KILL $$").returncode, 137)

    def test_arguments_and_streams_pass_unchanged(self):
        words = ["", "-q", "a b", "é\n", "x" * 100_000]
        self.assertEqual(
            self.succeed(self.sandbox("printf", "%s|", *words)), "|".join([*words, ""])
        )
        data = os.urandom(1 << 20)
        result = self.sandbox("-i", "tee", "/dev/stderr", input=data, text=False)
        self.assertTrue(result.stdout == data and result.stderr == data)

    def test_the_search_passes_over_a_file_that_cannot_run(self):
        self.write("first/tool", "#!/bin/sh\necho first\n")
        self.write("second/tool", "#!/bin/sh\necho second\n", 0o755)
        self.assertEqual(self.succeed(self.sandbox("-e", "PATH=first:second", "tool")), "second\n")

    def test_variables(self):
        self.env["OWN"] = "mine"
        self.write("vars", "# comment\n\n  A=from file\r\nB=x=y\n")
        options = ["--env-file", "vars", "-eB=last", "-e", "OWN", "--env=UNSET"]
        output = self.sh('echo "$A,$B,$OWN,${UNSET-none}"', *options)
        self.assertEqual(output, "from file,last,mine,none\n")

    def test_variable_files_as_editors_save_them(self):
        for content in (b"\xef\xbb\xbfA=1\r\nB=2", b"# note\rA=1\rB=2\r"):
            with self.subTest(content):
                self.write("vars", content)
                self.assertEqual(self.sh("echo $A$B", "--env-file", "vars"), "12\n")
        self.assertEqual(self.sh("echo $A$B", "-eA=0", "--env-file", "vars"), "02\n")
        for value, kept in (('"x"', "quotes"), ("x # note", '"#"')):
            with self.subTest(value):
                self.write("vars", f"\nA={value}\n")
                result = self.sandbox("--env-file", "vars", "printenv", "A")
                self.assertEqual(result.stdout, f"{value}\n")
                self.assertIn(f'line 2 in "vars": the value includes the {kept}', result.stderr)

    def test_a_bad_variable_file_is_refused_without_showing_its_values(self):
        for content, cause in (
            ("A=secret\n".encode("utf-16-le"), "UTF-8"),
            ("A=1\r\nexport B=secret\n", "line 2"),
            ("A=secret\n" * 10001, "more than 10000"),
        ):
            with self.subTest(cause):
                self.write("vars", content)
                result = self.sandbox("--env-file", "vars", "true")
                self.assertEqual(result.returncode, 125)
                self.assertIn(cause, result.stderr)
                self.assertNotIn("secret", result.stderr)

    def test_the_user_has_a_name_and_a_home(self):
        script = "id -u; id -g; id -un; id -gn >/dev/null; touch ~/file; getent passwd $UID"
        *ids, name, account = self.sh(script).split()
        self.assertEqual(ids, [str(UID), str(GID)])
        self.assertTrue(account.startswith(f"{name}:x:{UID}:{GID}::{self.home}:"))
        self.assertEqual(self.sh(script, "-u", "0").split()[:3], ["0", "0", "root"])
        self.assertEqual(self.sh(script, "-u", "7001:7002").split()[:2], ["7001", "7002"])

    def test_directory_hostname_umask_and_limits(self):
        self.mkdir("sub")
        options = ["-w", "sub", "--hostname", "box", "--ulimit", "nofile=64:128"]
        output = self.sh("pwd; uname -n; umask; ulimit -Sn; ulimit -Hn", *options, umask=0o027)
        self.assertEqual(output.split(), [f"{self.project}/sub", "box", "0027", "64", "128"])

    @not_sanitized("no limit on address space can hold")
    def test_the_users_soft_limits_bind_the_guest_and_not_the_sandbox(self):
        command = self.command("bash", "-c", "ulimit -f; ulimit -v; ulimit -n")
        script = 'ulimit -S -f 100 -v 500000 -n 32; exec "$@"'
        output = self.succeed(self.native("bash", "-c", script, "bash", *command))
        self.assertEqual(output.split(), ["100", "500000", "32"])

    def test_preserved_descriptors(self):
        command = self.command("--preserve-fds", "1", "sh", "-c", "echo a >&3; ls /proc/$$/fd")
        output = self.succeed(self.native("sh", "-c", '"$@" 3>three 4>four', "sh", *command))
        self.assertEqual(output.split(), ["0", "1", "2", "3"])
        self.assertEqual((self.project / "three").read_text(), "a\n")

    def test_closed_standard_descriptors_do_no_harm(self):
        command = self.command("sh", "-c", "cat; echo lost; exit 3")
        self.assertEqual(self.native("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command).returncode, 3)

    def test_strace_shows_calls(self):
        result = self.sandbox("--strace", "cat", "/absent")
        self.assertRegex(result.stderr, r'openat\(.*"/absent".*ENOENT')


class Listings(SandboxTest):
    @not_sanitized("the filters are wider")
    def test_the_system_call_page_is_current(self):
        self.assertEqual(
            (REPOSITORY / "docs/syscalls.md").read_text(),
            self.ok("syscalls", "--markdown"),
            "run: build/stockade syscalls --markdown >docs/syscalls.md",
        )

    @not_sanitized("the filters are wider")
    def test_the_security_page_has_every_host_call(self):
        text = (REPOSITORY / "docs/security.md").read_text().split("| Calls | Why |")[1]
        listed, process = {}, None
        for name, calls in re.findall(r"^\| (\w*) ?\| (.*?) \|", text.split("\n\n")[0], re.M):
            process = name or process
            listed.setdefault(process, set()).update(calls.replace("`", "").split())
        filters = json.loads(self.ok("syscalls", "--json"))["host_filters"]
        for process, rules in filters.items():
            allowed = {rule["name"] for rule in rules if rule["action"] == "allow"}
            self.assertEqual(listed[process], allowed, process)

    def test_calls_and_filters_are_listed(self):
        report = json.loads(self.ok("syscalls", "--json"))
        calls = {call["name"]: call for call in report["syscalls"]}
        self.assertEqual(calls["read"], {"name": "read", "number": 0, "support": "full"})
        self.assertEqual(calls["bpf"]["support"], "absent")
        self.assertEqual(set(report["host_filters"]), {"guest", "sentry", "gofer", "egress"})
        text = self.ok("syscalls")
        for rules in report["host_filters"].values():
            for rule in rules:
                self.assertIn(rule["why"], text)

    def test_the_doctor_reports_in_words(self):
        self.assertIn("Stockade runs here", self.ok("doctor"))
