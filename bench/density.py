"""The memory and CPU time that idle sandboxes take."""

import os
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import host
from host import BenchError
from measure import Setting

READY = b"ready\n"
IDLE_COMMAND = ["sh", "-c", "echo ready; exec sleep 3600"]
SETTLE_SECONDS = 1
WATCH_SECONDS = 3


@dataclass
class Density:
    """Figures for one sandbox."""

    bytes_each: float = 0
    cpu_share_each: float = 0  # of one core
    # Only root may see how a process that is not dumpable shares its pages.
    upper_bound: bool = False
    error: str | None = None


def read_bytes_field(path: str, label: str) -> int:
    match = re.search(rf"^{label}:\s+(\d+) kB", Path(path).read_text(), re.MULTILINE)
    return int(match[1]) * 1024 if match else 0


def add_memory(density: Density, pid: int, count: int) -> None:
    try:
        density.bytes_each += read_bytes_field(f"/proc/{pid}/smaps_rollup", "Pss") / count
    except PermissionError:
        density.bytes_each += read_bytes_field(f"/proc/{pid}/status", "VmRSS") / count
        density.upper_bound = True
    except ProcessLookupError:
        pass  # A zombie has no memory.


def cpu_seconds(pids: list[int]) -> float:
    # The clock id is the one that clock_getcpuclockid(3) gives.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def start_idle(prefix: list[str]) -> int:
    """Returns the pipe that has the sandbox's output, once its command runs."""
    reader, writer = os.pipe()
    try:
        host.spawn(prefix + IDLE_COMMAND, writer)
    finally:
        os.close(writer)
    said = os.read(reader, 1024)
    if said != READY:
        os.close(reader)
        raise BenchError(f"an idle sandbox said {said!r}")
    return reader


def measure_one(prefix: list[str], count: int, timeout: float) -> Density:
    density = Density()
    readers = []
    try:
        for _ in range(count):
            with host.time_limit(timeout):
                readers.append(start_idle(prefix))
        time.sleep(SETTLE_SECONDS)
        pids = host.descendants()
        before = cpu_seconds(pids)
        time.sleep(WATCH_SECONDS)
        density.cpu_share_each = (cpu_seconds(pids) - before) / WATCH_SECONDS / count
        with host.as_invoker():
            for pid in pids:
                add_memory(density, pid, count)
    except (BenchError, OSError) as error:
        density.error = str(error)
    finally:
        host.end_children()
        for reader in readers:
            os.close(reader)
    return density


def measure_density(setting: Setting, count: int) -> dict[str, Density]:
    print("running density", file=sys.stderr)
    return {
        name: measure_one(prefix, count, setting.timeout)
        for name, prefix in setting.contenders.items()
    }
