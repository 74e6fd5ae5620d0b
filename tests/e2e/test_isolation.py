"""What the default policy keeps from a guest. Every secret and socket here is the test's own."""

import os
import socket
import threading

from harness import SandboxTest, both_platforms

SECRET = "the-secret-text"


def snapshot(root):
    """All that a guest might have changed beneath `root`."""
    state = {}
    for path in [root, *root.rglob("*")]:
        status = path.lstat()
        content = path.read_bytes() if path.is_file() else None
        state[path] = (status.st_mode, status.st_mtime_ns, status.st_nlink, content)
    return state


@both_platforms
class Isolation(SandboxTest):
    def setUp(self):
        super().setUp()
        self.secret = self.write(self.home / ".ssh/key", SECRET, 0o600)
        self.neighbour = self.write(self.root / "neighbour/key", SECRET)

    def assert_unreadable(self, *paths, options=()):
        for user in ((), ("-u", "0")):
            result = self.sandbox(*user, *options, "cat", "/etc/hostname", *paths)
            self.assertEqual((result.returncode, result.stdout), (1, "stockade\n"), result.stderr)

    def test_the_home_is_empty(self):
        self.assert_unreadable(self.secret, self.neighbour)
        self.assertEqual(self.sh("echo ~; ls -A ~"), f"{self.home}\n")

    def test_the_home_and_its_ancestors_are_never_the_project(self):
        for directory in (self.home, self.root, "/"):
            result = self.sandbox("sh", "-c", f"pwd; cat {self.secret}", cwd=directory)
            self.assertEqual(result.stdout, f"{self.home}\n")
            self.assertIn(f'stockade: "{directory}" is not shown', result.stderr)

    def test_a_repository_at_the_home_does_not_widen_the_project(self):
        self.mkdir(self.home / ".git")
        inner = self.write(self.home / "work/file", "shown").parent
        self.assertEqual(self.sh("cat file; ls -A ~", cwd=inner), "shownwork\n")

    def test_no_host_file_changes(self):
        self.write("kept", "old")
        self.write("tree/file", "old")
        before = snapshot(self.root)
        script = """
            echo new >kept; chmod 600 kept; ln kept link; touch -d 2001-01-01 tree/file
            mv tree moved; rm -r moved; mkdir made; echo new >~/file; echo new >../outside
            echo new >/usr/bin/stockade-test-file; cat kept
        """
        result = self.sandbox("-u", "0", "bash", "-ec", script)
        self.assertEqual(self.succeed(result), "new\n")
        self.assertEqual(snapshot(self.root), before)
        self.assertFalse(os.path.exists("/usr/bin/stockade-test-file"))

    def test_private_system_files_are_not_shown(self):
        self.assert_unreadable("/etc/shadow", "/etc/machine-id", "/var/log/dpkg.log")

    def test_no_host_process_is_seen_or_signalled(self):
        bystander = self.start_native("sleep", "1234")
        output = self.sh(
            f"kill -0 {bystander.pid} 2>&- && exit 1; cat /proc/[0-9]*/comm", "-u", "0"
        )
        self.assertLessEqual(set(output.split()), {"init", "bash", "cat"})
        self.assertIsNone(bystander.poll())

    def test_only_the_listed_variables_get_in(self):
        self.env.update(TOKEN=SECRET, TERM="vt100", LC_TIME="C", LD_LIBRARY_PATH="/nowhere")
        names = {line.split("=")[0] for line in self.succeed(self.sandbox("env")).splitlines()}
        self.assertEqual(names, {"PATH", "HOME", "USER", "LANG", "TERM", "LC_TIME"})
        self.assertNotIn(SECRET, self.sh("cat /proc/[0-9]*/environ || true", "-u", "0"))

    def test_no_descriptor_leaks_in(self):
        with open(self.secret) as file:
            output = self.sh("ls /proc/$$/fd; :", pass_fds=[file.fileno()])
        self.assertEqual(output.split(), ["0", "1", "2"])

    def test_no_host_socket_is_reached(self):
        path, abstract = str(self.project / "socket"), f"\0{self.root}"
        listeners = [socket.create_server(("127.0.0.1", 0))]
        for address in (path, abstract):
            listeners.append(socket.create_server(address, family=socket.AF_UNIX))
        os.chmod(path, 0o777)
        for listener in listeners:
            self.addCleanup(listener.close)
            listener.setblocking(False)

        output = self.python(f"""
import socket
for family, address in ((socket.AF_INET, {listeners[0].getsockname()}),
                        (socket.AF_UNIX, {path!r}), (socket.AF_UNIX, {abstract!r})):
    try:
        socket.socket(family).connect(address)
    except OSError:
        print("refused")
""")
        self.assertEqual(output, "refused\n" * 3)
        for listener in listeners:
            self.assertRaises(BlockingIOError, listener.accept)

    def test_dot_dot_and_symbolic_links_stay_inside(self):
        (self.project / "absolute").symlink_to(self.secret)
        (self.project / "relative").symlink_to("../neighbour/key")
        (self.project / "root").symlink_to("/")
        paths = ("../neighbour/key", "absolute", "relative", f"root{self.secret}")
        for options in ((), ("--write", "."), ("--read", ".")):
            self.assert_unreadable(*paths, f"/usr/../..{self.secret}", options=options)

    def test_proc_leads_nowhere_else(self):
        self.assert_unreadable(
            f"/proc/self/root{self.secret}",
            f"/proc/1/root{self.secret}",
            "/proc/self/cwd/../neighbour/key",
            "/proc/self/fd/0/../neighbour/key",
        )

    def test_a_hard_link_does_not_make_a_file_writable(self):
        shown = self.write(self.root / "shown/file", "old")
        script = f"! ln {shown} link && ! ln -L /proc/self/fd/3 link 3<{shown} && ls"
        self.assertEqual(self.sh(script, "--write", ".", "--read", shown.parent), "")
        self.assertEqual(shown.stat().st_nlink, 1)

    def test_a_directory_moved_out_of_a_tree_does_not_lead_out(self):
        inner = self.mkdir("inner/most")
        script = "cd inner/most; echo in; read; sleep 0.1; cat ../../key ../key key; echo done"
        guest = self.start("--write", ".", "bash", "-c", script)
        self.assertEqual(guest.stdout.readline(), "in\n")
        inner.parent.rename(self.neighbour.parent / "inner")
        self.assertEqual(guest.communicate("\n")[0], "done\n")

    def test_a_directory_swapped_for_a_link_during_walks_does_not_lead_out(self):
        self.write("turn/key", "harmless")
        turn, spare, link = (self.project / name for name in ("turn", "spare", "link"))
        link.symlink_to(self.neighbour.parent)
        done = threading.Event()

        def swap():
            while not done.wait(0.0002):
                for old, new in ((turn, spare), (link, turn), (turn, link), (spare, turn)):
                    old.rename(new)

        swapper = threading.Thread(target=swap)
        swapper.start()
        self.addCleanup(swapper.join)
        self.addCleanup(done.set)
        program = """
import time
seen, end = set(), time.monotonic() + 0.5
while time.monotonic() < end or not seen:
    try:
        seen.add(open("turn/key").read())
    except OSError:
        pass
print(*seen)
"""
        self.assertEqual(self.python(program, "--write", "."), "harmless\n")
