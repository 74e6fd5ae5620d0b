"""Runs tests of the Linux Test Project, each as guest root in a sandbox of its own.

Only an exit status of 0 is a pass; a skip is not. The exit status is 0 if all passed.
"""

import argparse
import shlex
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.suite import Ending, Job, first_line_with, in_sandbox, make_parser, run_job, select

EXIT_SKIPPED = 32


def read_list(path: Path) -> dict[str, list[str]]:
    rows = (shlex.split(line, comments=True) for line in path.read_text().splitlines())
    return {row[0]: row[1:] or row for row in rows if row}


def judge(job: Job) -> tuple[str, str]:
    """The verdict, and the line that explains it."""
    if job.ending is Ending.CRASH:
        return "crash", first_line_with(job.output, "stockade: ")
    if job.ending is Ending.HANG or "Test timeouted" in job.output:
        return "hang", ""
    if job.status == 0:
        return "pass", ""
    if job.status == EXIT_SKIPPED:
        return "skip", first_line_with(job.output, "TCONF")
    reason = first_line_with(job.output, "TFAIL", "TBROK", "TWARN", "stockade: ")
    return "fail", reason or f"exit status {job.status}"


def run_test(options: argparse.Namespace, name: str, command: list[str]) -> tuple[str, str]:
    programs = options.directory.resolve()
    sandbox = in_sandbox(options, programs, "0")
    sandbox += ["-w", str(programs)]  # Tests look for their helpers where they start.
    sandbox += ["-e", f"PATH={programs}:/usr/bin:/bin:/usr/sbin:/sbin", "--"]
    log = options.logs / options.platform / f"{name}.log"
    return judge(run_job(sandbox + command, log, options.timeout))


def main() -> int:
    parser = make_parser("ltp", __doc__, timeout=90)
    parser.add_argument("directory", type=Path, help="the built tests, such as LTP's testcases/bin")
    parser.add_argument("list", type=Path, help="a name and a command on each line, as in runtest/")
    options = parser.parse_args()
    if not options.directory.is_dir():
        parser.error(f"{options.directory} is not a directory; name the one with the built tests")
    try:
        commands = read_list(options.list)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the list of tests {options.list}: {error}")
    names = select(parser, options, list(commands))

    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(lambda name: run_test(options, name, commands[name]), names)
        for name, (verdict, reason) in zip(names, results, strict=True):
            totals[verdict] += 1
            if verdict != "pass":
                print(f"{verdict:5} {name:22} {reason}", flush=True)
    others = ", ".join(f"{totals[kind]} {kind}" for kind in ("fail", "skip", "hang", "crash"))
    print(
        f"{totals['pass']} of {len(names)} pass ({totals['pass'] / len(names):.1%}) on "
        f"{options.platform}; {others}; logs in {options.logs / options.platform}"
    )
    return 0 if totals["pass"] == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
