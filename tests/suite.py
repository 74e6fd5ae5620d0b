"""What the runners of outside test suites share: their options, and running one logged job."""

import argparse
import contextlib
import enum
import fnmatch
import os
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
EXIT_STOCKADE_FAILED = 125


class Ending(enum.Enum):
    EXITED = "exited"
    HANG = "hang"  # still running at the time limit
    CRASH = "crash"  # the sandbox itself failed


@dataclass(frozen=True)
class Job:
    ending: Ending
    status: int
    output: str


def make_parser(suite: str, description: str | None, timeout: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python3 -m tests.{suite}", description=description)
    add = parser.add_argument
    add("--stockade", type=Path, default=BUILD / "stockade", help="the program to test")
    add("--platform", choices=["seccomp", "ptrace"], default="seccomp")
    add("-j", "--jobs", type=int, default=2, help="sandboxes at once (default: %(default)s)")
    add("--timeout", type=float, default=timeout, help="seconds for each (default: %(default)s)")
    add("--logs", type=Path, default=BUILD / f"{suite}-logs", help="where output is kept")
    add("-k", dest="patterns", action="append", metavar="GLOB[,GLOB...]", help="only these names")
    return parser


def select(
    parser: argparse.ArgumentParser, options: argparse.Namespace, names: Sequence[str]
) -> list[str]:
    """The names that -k chooses. Ends the program if the options cannot work."""
    if not os.access(options.stockade, os.X_OK):
        parser.error(f"cannot run {options.stockade}; build it, or name it with --stockade")
    if options.jobs < 1 or options.timeout <= 0:
        parser.error("--jobs and --timeout must be above 0")
    globs = ",".join(options.patterns or ["*"]).split(",")
    chosen = [name for name in names if any(fnmatch.fnmatchcase(name, glob) for glob in globs)]
    if not chosen:
        parser.error("no test matches; -k takes globs over whole names, such as 'futex*'")
    return chosen


def in_sandbox(options: argparse.Namespace, shown: Path, user: str) -> list[str]:
    """The start of a command line for a sandbox that has a private copy of `shown`."""
    return [
        *(str(options.stockade), "run", "-q", "--platform", options.platform, "-u", user),
        *("--no-project", "--cow", str(shown)),
    ]


def run_job(command: Sequence[str], log: Path, timeout: float, cwd: str | None = None) -> Job:
    """Runs `command` with its output in `log`, and leaves none of its process group behind."""
    log.parent.mkdir(parents=True, exist_ok=True)
    log.unlink(missing_ok=True)
    ending = Ending.EXITED
    with log.open("ab") as out:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            cwd=cwd,
            start_new_session=True,
        )
    try:
        process.wait(timeout)
    except subprocess.TimeoutExpired:
        ending = Ending.HANG
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    status = process.wait()
    output = log.read_text(errors="replace")
    if status == EXIT_STOCKADE_FAILED and "stockade: " in output:
        ending = Ending.CRASH
    return Job(ending, status, output)


def first_line_with(output: str, *markers: str) -> str:
    """The first line with one of `markers`, made safe for a terminal."""
    lines = (line for line in output.splitlines() if any(marker in line for marker in markers))
    return ascii(next(lines, "").strip()[:160])[1:-1]
