"""Interactive use, driven through tmux: the guest's pty, and the user's terminal afterwards."""

import re
import shlex

from harness import SandboxTest, both_platforms, needs, wait_until


@needs("tmux")
class Terminal(SandboxTest):
    """A host shell in an 80 by 24 window, whose prompt is `host>`."""

    def setUp(self):
        super().setUp()
        self.env.update(TERM="xterm", SHELL="/bin/sh")
        # A history would be saved after tmux has gone, while the home is being removed.
        shell = "HISTFILE= PS1='host> ' exec bash --norc"
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", shell)
        self.addCleanup(self.tmux, "kill-server")
        self.type(f'run() {{ {shlex.join(self.command())} "$@"; }}; modes=$(stty -g); clear')
        self.expect(r"\Ahost>\s*\Z")

    def tmux(self, *arguments):
        socket = self.root / "tmux"
        return self.succeed(self.native("tmux", "-S", socket, "-f", "/dev/null", *arguments))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, line):
        self.press("-l", line)
        self.press("Enter")

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def expect(self, pattern):
        wait_until(
            lambda: re.search(pattern, self.screen(), re.MULTILINE),
            lambda: f"{pattern!r} on this screen:\n{self.screen()}",
        )

    def expect_prompt(self, name):
        self.expect(rf"{name}>\s*\Z")

    def expect_host_as_it_was(self, status=0):
        self.expect_prompt("host")
        self.type('echo "status $?"; [ "$(stty -g)" = "$modes" ] && echo "modes" kept')
        self.expect(f"^status {status}\nmodes kept$")


@both_platforms
class Shell(Terminal):
    def test_bash_controls_jobs_and_follows_a_resize(self):
        self.type("run -e 'PS1=guest> ' bash --norc")
        self.expect_prompt("guest")
        self.type("sh -c 'echo started; exec sleep 100'")
        self.expect("^started")
        self.press("C-c")
        self.expect_prompt("guest")
        self.type("echo interrupted $?; tr a-z A-Z")
        self.expect("^interrupted 130")
        self.type("one")
        self.expect("^ONE")
        self.press("C-z")
        self.expect(r"Stopped +tr a-z A-Z")
        self.type("fg")
        self.expect("^tr a-z A-Z")
        self.type("two")
        self.expect("^TWO")
        self.press("C-d")
        self.expect_prompt("guest")

        self.resize(100, 30)
        self.type("until [ \"$(stty size)\" != '24 80' ]; do :; done; stty size; exit 3")
        self.expect("^30 100")
        self.expect_host_as_it_was(3)

    def test_ctrl_z_suspends_the_sandbox_and_fg_resumes_it(self):
        command = self.command("sh", "-c", "echo started; exec tr a-z A-Z")
        self.type(shlex.join(["sh", "-c", '"$@"; exit', "script", *command]))
        self.expect("^started")
        self.press("C-z")
        self.expect("Stopped")
        self.expect_host_as_it_was(148)
        self.type("clear; fg")
        self.expect(r"\Ash -c")
        self.type("again")
        self.expect("^AGAIN")
        self.press("C-c")
        self.expect_prompt("host")


class Programs(Terminal):
    def test_a_python_prompt_takes_ctrl_c_and_follows_a_resize(self):
        self.type("run python3 -q")
        self.expect_prompt(">>")
        self.type("print('spin' + 'ning'); any(n for n in iter(int, 1))")
        self.expect("^spinning")
        self.press("C-c")
        self.expect("^KeyboardInterrupt")
        self.type("6 * 7")
        self.expect("^42")
        self.resize(100, 30)
        self.type("import os; next(s for s in iter(os.get_terminal_size, 0) if s.columns != 80)")
        self.expect("columns=100, lines=30")
        self.expect_prompt(">>")
        self.press("C-d")
        self.expect_host_as_it_was()

    @needs("vim")
    def test_vim_edits_a_file_and_follows_a_resize(self):
        self.type("run --write . vim -u NONE -c 'set ls=2 stl=size=%{&columns}x%{&lines}' note")
        self.expect("size=80x24")
        self.resize(100, 30)
        self.expect("size=100x30")
        self.press("i", "hello", "Escape")
        self.type(":wq")
        self.expect_host_as_it_was()
        self.assertEqual((self.project / "note").read_text(), "hello\n")

    @needs("top")
    def test_top_shows_the_sandbox_and_follows_a_resize(self):
        self.resize(40, 24)
        self.type("run top")
        self.expect(r"Tasks: +2 total(.*\n)+ +PID USER")
        self.assertNotIn("COMMAND", self.screen().replace("\n", ""))
        self.resize(100, 24)
        self.expect("PID USER.*COMMAND")
        self.press("q")
        self.expect_host_as_it_was()


class Sharing(Terminal):
    def test_a_guest_that_is_killed_in_raw_mode_leaves_the_terminal_as_it_was(self):
        self.type("run --timeout 500ms sh -c 'stty raw -echo; sleep 100'")
        self.expect("^stockade: .*time limit")
        self.expect_host_as_it_was(124)

    def test_a_guest_cannot_type_into_the_users_terminal(self):
        self.write(
            "push.py",
            "import fcntl, termios\n"
            "for byte in b'touch typed\\n':\n"
            "    fcntl.ioctl(0, termios.TIOCSTI, bytes([byte]))\n",
        )
        self.type("run -u 0 python3 push.py; echo 'fin''ished'")
        self.expect("finished")
        self.expect_host_as_it_was()
        self.assertFalse((self.project / "typed").exists())

    def test_only_terminals_become_terminals(self):
        self.write("ask", 'for n in 0 1 2; do [ -t $n ] && s="$s tty" || s="$s no"; done; echo $s')
        self.type("run sh ask; run sh ask </dev/null; run sh ask | cat; run sh ask 2>log")
        self.expect("^tty tty tty\nno tty tty\ntty no tty\ntty tty no$")

    def test_in_a_pipeline_lines_are_echoed_once_and_ctrl_d_ends_them(self):
        self.type("clear; run sh -c 'echo started >&2; exec tr a-z A-Z' | cat")
        self.expect(r"\Astarted")
        self.type("line")
        self.press("C-d")
        self.expect(r"\Astarted\nline\nLINE$")
        self.expect_host_as_it_was()

    def test_ctrl_c_reaches_a_guest_whose_input_is_not_the_terminal(self):
        self.type("run sh -c 'trap \"exit 6\" INT; echo started; sleep 100' </dev/null")
        self.expect("^started")
        self.press("C-c")
        self.expect_host_as_it_was(6)

    def test_a_background_sandbox_runs_and_leaves_the_keys_alone(self):
        self.type("run sh -c 'echo; echo started; read line; echo got $line' &")
        self.expect("^started")
        self.type("echo $((6 * 7))")
        self.expect("^42")
        self.type("clear; fg")
        self.expect(r"\Arun sh")
        self.type("keys")
        self.expect("^got keys")


class Forced(SandboxTest):
    def test_a_terminal_can_be_asked_for(self):
        result = self.sandbox("-t", "sh", "-c", "wc -c; tty; stty size", input="abc")
        self.assertEqual(self.succeed(result), "abc3\n/dev/pts/0\n24 80\n")
