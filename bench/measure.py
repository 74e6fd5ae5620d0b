"""Times a workload under each contender in turn, and checks its output against the native run's."""

import os
import re
import shutil
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import host
from host import BenchError
from workloads import Workload

NATIVE = "native"
INSIDE_TIME = re.compile(rb"^ns_each=([0-9.]+)\n", re.MULTILINE)
EXCERPT_BYTES = 300
# Without --network=none, runsc changes the host's firewall.
RUNSC_FLAGS = ["--network=none", "--ignore-cgroups"]

# What goes before the command, by contender. The native one comes first.
Contenders = dict[str, list[str]]


@dataclass(frozen=True)
class Setting:
    contenders: Contenders
    runs: int
    timeout: float
    copies: int = 1  # that run at once
    bystanders: tuple[int, ...] = ()  # our children that are no part of a run

    def stockade(self, mode: str) -> list[str]:
        """What goes before a command under Stockade, for a mode that needs it."""
        if "stockade" not in self.contenders:
            raise BenchError(f"the {mode} mode needs the contender stockade")
        return self.contenders["stockade"]


@dataclass(frozen=True)
class Run:
    seconds: float  # the mean of the copies; for one operation, if timed inside
    cpu_seconds: float  # for one copy
    outcomes: set[tuple[int, bytes]]  # the exit statuses and outputs


@dataclass
class Series:
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def spread(self) -> float:
        """Half the range, as a share of the median."""
        return (max(self.seconds) - min(self.seconds)) / 2 / self.median


# By workload, then by contender.
Results = dict[str, dict[str, Series]]


def ratio(row: dict[str, Series], contender: str) -> float | None:
    if row[contender].error or row[NATIVE].error:
        return None
    return row[contender].median / row[NATIVE].median


def with_options(prefix: list[str], *options: str) -> list[str]:
    """Stockade's prefix ends with `--`; the native one is empty."""
    return [*prefix[:-1], *options, "--"] if prefix else []


def instantiate(command: list[str], copies: int) -> list[list[str]]:
    """Gives each copy its own empty directory and port."""
    shutil.rmtree("out", ignore_errors=True)
    commands = []
    with ExitStack() as held:
        for copy in range(copies):
            out = Path("out", str(copy))
            out.mkdir(parents=True)
            probe = held.enter_context(socket.socket())
            probe.bind(("127.0.0.1", 0))
            port = str(probe.getsockname()[1])
            commands.append([w.replace("@OUT@", str(out)).replace("@PORT@", port) for w in command])
    return commands


def run_once(command: list[str], setting: Setting) -> Run:
    commands = instantiate(command, setting.copies)
    times, outcomes, cpu_seconds = [], set(), 0.0
    with ExitStack() as stack:
        outputs = [stack.enter_context(tempfile.TemporaryFile(dir="..")) for _ in commands]
        running, ended = {}, []
        try:
            with host.time_limit(setting.timeout):
                for words, output in zip(commands, outputs, strict=True):
                    start = time.perf_counter()
                    running[host.spawn(words, output.fileno())] = (start, output)
                while running:
                    pid, code, used = host.reap()
                    end = time.perf_counter()
                    cpu_seconds += used
                    if pid in running:
                        start, output = running.pop(pid)
                        ended.append((end - start, code, output))
        finally:
            cpu_seconds += host.end_children(setting.bystanders)
        for seconds, code, output in ended:
            output.seek(0)
            text = output.read()
            inside = INSIDE_TIME.search(text)
            times.append(float(inside[1]) / 1e9 if inside else seconds)
            outcomes.add((code, INSIDE_TIME.sub(b"", text)))
    return Run(statistics.mean(times), cpu_seconds / setting.copies, outcomes)


def run_round(command: list[str], status: int, setting: Setting, row: dict[str, Series]) -> None:
    """Adds one run to each contender's series, unless that or the native one has failed."""
    expected = None
    for name, prefix in setting.contenders.items():
        series = row[name]
        if row[NATIVE].error:
            series.error = series.error or "no native run to compare with"
        if series.error:
            continue
        try:
            run = run_once(prefix + command, setting)
        except (BenchError, OSError) as error:
            series.error = str(error)
            continue
        expected = expected or (status, min(run.outcomes)[1])
        for code, text in run.outcomes - {expected}:
            series.error = f"status {code} and output {text[-EXCERPT_BYTES:]!r}"
            if name != NATIVE:
                series.error += f"; natively {status} and {expected[1][-EXCERPT_BYTES:]!r}"
        series.seconds.append(run.seconds)
        series.cpu_seconds.append(run.cpu_seconds)


def measure(workloads: list[Workload], setting: Setting) -> Results:
    """The first round of each workload warms the caches, and is checked but not counted."""
    results: Results = {}
    for workload in workloads:
        print(f"running {workload.name}", file=sys.stderr)
        row = {name: Series() for name in setting.contenders}
        if workload.proof:
            run_round(["sh", "-c", workload.proof], 0, setting, row)
        else:
            run_round(workload.command, workload.status, setting, row)
        row = {name: Series(error=series.error) for name, series in row.items()}
        for _ in range(setting.runs):
            run_round(workload.command, workload.status, setting, row)
        results[workload.name] = row
    return results


@contextmanager
def busy_cores() -> Iterator[tuple[int, ...]]:
    """Keeps every core busy with other work, and yields the processes that do it."""
    try:
        spin = ["sh", "-c", "while :; do :; done"]
        yield tuple(host.spawn(spin, sys.stderr.fileno()) for _ in os.sched_getaffinity(0))
    finally:
        host.end_children()
