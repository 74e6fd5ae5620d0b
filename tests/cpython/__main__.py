"""Runs modules of CPython's own test suite natively and in a sandbox, and compares case by case.

Needs Debian's libpython3.11-testsuite. The native run is an unprivileged user's, in a network
namespace with only loopback. The exit status is 0 if all that passes natively passes inside.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.suite import Ending, first_line_with, in_sandbox, make_parser, run_job, select

PYTHON = "/usr/bin/python3"
INSTALLED = Path("/usr/lib/python3.11/test")
REPORTER = Path(__file__).resolve().with_name("report_cases.py")
NOBODY = 65534
MODULES = [
    *("os", "posix", "io", "fcntl", "mmap", "select", "selectors", "poll", "epoll", "signal"),
    *("threading", "subprocess", "multiprocessing_fork", "multiprocessing_forkserver"),
    *("multiprocessing_spawn", "multiprocessing_main_handling", "concurrent_futures", "asyncio"),
    *("socket", "pty", "resource", "time", "shutil", "tempfile", "pathlib", "sqlite3"),
]
WITH_LOOPBACK = 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'


def outcomes(output: str) -> dict[str, str]:
    """Each case's last outcome."""
    return {case: outcome for outcome, case in re.findall(r"^@@ (\w+) (.+)$", output, re.MULTILINE)}


def source_of(options: argparse.Namespace, module: str) -> list[str]:
    """The directory to take the module from, if it is a package that only --source has."""
    name = f"test_{module}"
    if not options.source or (INSTALLED / name).exists() or not (options.source / name).is_dir():
        return []
    return [str(options.source.resolve())]


def run_native(options: argparse.Namespace, module: str) -> str:
    log = options.logs / "native" / f"{module}.log"
    if options.reuse_native and log.exists():
        return str(log.read_text(errors="replace"))
    with tempfile.TemporaryDirectory() as scratch:
        command = []
        if os.getuid() == 0:
            os.chown(scratch, NOBODY, NOBODY)
            command += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        command += ["env", "-i", f"HOME={scratch}", "PATH=/usr/bin:/bin:/usr/sbin", "LANG=C.UTF-8"]
        command += ["unshare", "--map-current-user", "--keep-caps", "--net"]
        command += ["sh", "-c", WITH_LOOPBACK, "sh"]
        command += [PYTHON, shutil.copy(REPORTER, scratch), f"test_{module}"]
        command += source_of(options, module)
        return run_job(command, log, options.timeout, cwd=scratch).output


def compare(options: argparse.Namespace, module: str) -> tuple[int, int, list[str]]:
    """How many cases pass natively, how many of them pass inside, and what is wrong."""
    output = run_native(options, module)
    if f"No module named 'test.test_{module}'" in output:
        print(f"test_{module} is not installed, so it is left out of the totals; see --source")
        return 0, 0, []
    native = outcomes(output)
    expected = [case for case, outcome in native.items() if outcome == "pass"]
    if not expected or "unfinished" in native.values():
        return 0, 0, [f"no whole native run to compare with; see {options.logs / 'native'}"]

    user = f"{NOBODY}:{NOBODY}" if os.getuid() == 0 else f"{os.getuid()}:{os.getgid()}"
    command = in_sandbox(options, REPORTER.parent, user)
    source = source_of(options, module)
    command += [f"--read={directory}" for directory in source]
    command += ["-w", "/tmp", "-e", "LANG=C.UTF-8", "--", PYTHON, str(REPORTER), f"test_{module}"]
    command += source
    job = run_job(command, options.logs / options.platform / f"{module}.log", options.timeout)
    inside = outcomes(job.output)
    problems = [f"{inside[case]} {case}" for case in expected if inside.get(case, "pass") != "pass"]
    missing = sum(case not in inside for case in expected)
    passed = len(expected) - missing - len(problems)
    if missing:
        problems.append(f"{missing} cases did not run")
    if job.ending is not Ending.EXITED:
        problems.append(f"{job.ending.value} {first_line_with(job.output, 'stockade: ')}")
    return len(expected), passed, problems


def main() -> int:
    parser = make_parser("cpython", __doc__, timeout=900)
    parser.add_argument("--reuse-native", action="store_true", help="keep earlier native results")
    parser.add_argument("--source", type=Path, help="CPython's Lib/test, for what is not installed")
    options = parser.parse_args()
    if options.source and not options.source.is_dir():
        parser.error(f"{options.source} is not a directory; name Lib/test in CPython's source")
    modules = select(parser, options, MODULES)

    all_expected = all_passed = all_problems = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(lambda module: compare(options, module), modules)
        for module, (expected, passed, problems) in zip(modules, results, strict=True):
            print(f"{module}: {passed} of {expected}", *problems, sep="\n    ", flush=True)
            all_expected += expected
            all_passed += passed
            all_problems += len(problems)
    print(
        f"{all_passed} of the {all_expected} cases that pass natively pass on {options.platform}; "
        f"logs in {options.logs}"
    )
    return 1 if all_problems or not all_expected else 0


if __name__ == "__main__":
    sys.exit(main())
