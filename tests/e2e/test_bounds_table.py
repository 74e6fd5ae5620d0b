"""Each row of the table in docs/limits.md names tests that exist."""

import unittest

from bounds import table
from harness import REPOSITORY


def source_of(name):
    if not name.startswith("`"):
        return REPOSITORY / f"tests/e2e/test_{name}.py"
    return REPOSITORY / ("tests" if name.startswith("`unit/") else "") / name.strip("`")


class Table(unittest.TestCase):
    def test_each_row_has_a_test(self):
        self.assertGreater(len(table()), 100)
        for what, _, tests in table():
            if tests != ["not input"]:
                self.assertEqual([name for name in tests if not source_of(name).exists()], [], what)
