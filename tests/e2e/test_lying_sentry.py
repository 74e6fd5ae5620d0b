"""The supervisor keeps its limits against a sentry that does not play along."""

import shutil

from harness import PROGRAMS, staged
from named import PATIENCE, NamedTest


class LyingSentry(NamedTest):
    def setUp(self):
        super().setUp()
        programs = self.mkdir(self.root / "bin")
        for name in PROGRAMS:
            (programs / name).hardlink_to(staged(name))
        (programs / "stockade-sentry").unlink()
        shutil.copy(staged("tests/lying_sentry"), programs / "stockade-sentry")
        self.program = programs / "stockade"

    def cli(self, *arguments, **overrides):
        return self.native(self.program, *arguments, **overrides)

    def test_it_cannot_outlive_the_time_limit_by_saying_that_the_command_has_exited(self):
        result = self.cli("run", "--timeout", "1s", "true", timeout=PATIENCE)
        self.assertIn(result.returncode, (124, 125), result.stderr)

    def test_it_cannot_grow_the_memfds_that_no_memory_limit_counts(self):
        said = self.cli("start", "box").stderr
        self.detach("true")
        self.assertEqual(self.titles(), [])
        self.eventually(
            lambda: (said + self.ok("logs", "box")).splitlines(),
            ["configuration is fixed", "command is fixed", "list is fixed"],
        )
