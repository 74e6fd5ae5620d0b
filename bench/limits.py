"""How closely limits hold, and what they cost: `python3 bench/limits.py BUILD [ROW...]`.

Run it as root for cgroups, and as an ordinary user for the supervisor's polling. Each hog has a
bound of its own, and runs under rlimits too.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

MIB = 1 << 20
ROUNDS = 5
START_ROUNDS = 40
OUTER_CAP = ("prlimit", f"--data={4096 * MIB}", "--cpu=60")


class Runner:
    def __init__(self, build: Path, report: Path) -> None:
        self.build = build
        self.report = report

    def seconds(self, *arguments: str) -> float:
        """Runs a sandbox whose input stays open if it is a hog that a limit must end."""
        command = [*OUTER_CAP, str(self.build / "stockade"), "run", "--no-project", *arguments]
        stdin = subprocess.PIPE if "--report" in arguments else subprocess.DEVNULL
        start = time.monotonic()
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, stdin=stdin, stdout=quiet, stderr=quiet) as process:
            process.wait()
        return time.monotonic() - start

    def hog(self, limit: str, job: str) -> list[str]:
        return [*limit.split(), "-v", f"{self.build}/tests/hog:/hog:ro", "/hog", *job.split()]

    def worst(self, key: str, limit: str, job: str) -> float:
        def once() -> float:
            self.seconds("--report", str(self.report), *self.hog(limit, job))
            return float(json.loads(self.report.read_text())[key])

        return max(once() for _ in range(ROUNDS))


def memory(runner: Runner) -> None:
    for limit, job in (
        (32, "memory 512"),
        (256, "memory 1024"),
        (256, "copied 100"),
        (256, "hidden 1024"),
        (1536, "memory 3072"),
    ):
        peak = runner.worst("peak_memory_bytes", f"--memory {limit}m", job)
        print(f"--memory {limit}m, hog {job}: {peak / (limit * MIB) - 1:+.0%} at worst")


def cpu(runner: Runner) -> None:
    used = runner.worst("cpu_seconds", "--cpu-time 200ms", "spin 5000") * 1000
    print(f"--cpu-time 200ms: {used:.0f} ms at worst")
    share = 1 / runner.seconds(*runner.hog("--cpus 0.25", "spin 1000"))
    print(f"--cpus 0.25: {share:.3f} CPUs")


def start(runner: Runner) -> None:
    limits = ("", "--memory 512m", "--memory 512m --cpus 1 --pids-limit 100")
    rounds = [
        [runner.seconds(*limit.split(), "true") for limit in limits] for _ in range(START_ROUNDS)
    ]
    for limit, times in zip(limits, zip(*rounds, strict=True), strict=True):
        print(f"run {limit} true: {statistics.median(times) * 1000:.1f} ms")


ROWS: dict[str, Callable[[Runner], None]] = {"memory": memory, "cpu": cpu, "start": start}


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(ROWS):
        sys.exit(f"usage: limits.py BUILD [{'|'.join(ROWS)}]...")
    with tempfile.TemporaryDirectory() as directory:
        runner = Runner(Path(sys.argv[1]).resolve(), Path(directory) / "report.json")
        for name in sys.argv[2:] or ROWS:
            ROWS[name](runner)


if __name__ == "__main__":
    main()
