"""Runs one module of CPython's test suite and prints each case's outcome as soon as it is known.

The lines have the form `@@ OUTCOME ID`. They come between the tests' own output. A second argument
names a directory that holds the module as a package, where it is not installed.
"""

import importlib
import os
import sys
import unittest
from pathlib import Path
from typing import Any


class Reporter(unittest.TestResult):
    def __init__(self) -> None:
        super().__init__()
        self.out = os.dup(1)  # Tests redirect the standard streams.
        self.pid = os.getpid()

    def say(self, text: str) -> None:
        if os.getpid() == self.pid:
            os.write(self.out, f"\n{text}\n".encode(errors="backslashreplace"))

    def startTest(self, test: unittest.TestCase) -> None:
        self.say(f"@@ unfinished {test.id()}")

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.say(f"@@ pass {test.id()}")

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        self.say(f"@@ skip {test.id()}\n{reason}")

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self.say(f"@@ fail {test.id()}\n{self.errors.pop()[1]}")

    addFailure = addError

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.addSuccess(test)

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err is not None:
            self.addError(test, err)


def main(module: str, directory: str | None = None) -> None:
    support: Any = importlib.import_module("test.support")
    support.use_resources = []  # as regrtest has it: no network, nothing huge or slow
    support.verbose = 0
    names = [f"test.{module}"]
    if directory:  # The package's own discovery works only under the standard library.
        sys.modules["test"].__path__.append(directory)
        files = sorted(Path(directory, module).glob("test_*.py"))
        names = [f"test.{module}.{file.stem}" for file in files]
    unittest.defaultTestLoader.loadTestsFromNames(names).run(Reporter())


if __name__ == "__main__":
    main(*sys.argv[1:])
