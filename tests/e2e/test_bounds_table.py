"""Each row of the table in docs/limits.md names tests of that row, which run under caps."""

import ast
import importlib
import unittest

from bounds import CappedTest, table
from harness import REPOSITORY


def rows_marked_in(module):
    """Those that a string in it picks out, as the first argument of `row` does."""
    nodes = ast.walk(ast.parse((REPOSITORY / f"tests/e2e/{module}.py").read_text()))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    picks = (
        [what for what, _, _ in table() if what.startswith(text)]
        for text in texts
        if isinstance(text, str)
    )
    return {rows[0] for rows in picks if len(rows) == 1}


class Table(unittest.TestCase):
    def setUp(self):
        self.assertGreater(len(table()), 100)
        self.rows_of = {}
        for what, _, tests in table():
            for name in set(tests) - {"not input"}:
                self.rows_of.setdefault(name, set()).add(what)

    def test_unit_tests_set_the_caps(self):
        for name in (name for name in self.rows_of if name.startswith("`unit/")):
            source = (REPOSITORY / "tests" / name.strip("`")).read_text()
            self.assertIn("cap_memory_and_cpu_time();", source.partition("int main(")[2], name)

    def test_the_others_have_caps_and_check_their_rows(self):
        for name in (name for name in self.rows_of if not name.startswith("`unit/")):
            with self.subTest(name):
                module = importlib.import_module(f"test_{name}")
                for suite in unittest.defaultTestLoader.loadTestsFromModule(module):
                    for test in suite:
                        self.assertIsInstance(test, CappedTest)
                self.assertEqual(self.rows_of[name] - rows_marked_in(module.__name__), set())
