"""Stockade builds itself, and passes its unit tests, inside Stockade."""

import shutil

from harness import REPOSITORY, SandboxTest, needs

BUILD_AND_TEST = """
    cmake -B build >/dev/null
    units=$(cd tests/unit; for file in *.c; do echo "unit-${file%.c}"; done)
    cmake --build build -j "$(nproc)" --target stockade $units >/dev/null
    build/stockade --version
    cd build; ctest -R ^unit/ --output-on-failure --no-tests=error
"""


@needs("cmake", "gcc", "make")
class SelfHosting(SandboxTest):
    def test_the_build_and_the_unit_tests(self):
        source = self.project / "source"
        shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns(".*", "build"))
        self.assertIn(
            "100% tests passed", self.sh(BUILD_AND_TEST, "-u", "0", cwd=source, timeout=3000)
        )
