"""What snapshots and clones cost beside `cp -a`, and what storing files costs a guest."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import report
from measure import Results, Series, Setting

FILES = 10_000
# A file of up to 16 KiB goes into the journal, and a longer one is a host file.
SIZES = {"1 KiB": 1024, "20 KiB": 20 * 1024}
COPY = "cp -a"
SNAPSHOT_STEPS = ("snapshot", "clone", "snapshot, stopped", "clone, stopped")
WRITE_STEPS = ("write natively", "write in memory", "write, stored", "start")
WRITER = """
import os, sys
top, count, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
data = os.urandom(size)
for number in range(count):
    if number % 100 == 0:
        os.makedirs(f"{top}/{number // 100}", exist_ok=True)
    with open(f"{top}/{number // 100}/{number}", "wb") as file:
        file.write(data)
"""


def timed(*command: str) -> float:
    """Nothing that was written earlier is still on its way to the disk."""
    os.sync()
    start = time.perf_counter()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def one_round(stockade: str, size: int) -> dict[str, float]:
    """Each snapshot and clone is of a sandbox whose files have all changed since the last."""
    write = ("python3", "-c", WRITER, "tree", str(FILES), str(size))
    seconds = {"write in memory": timed(stockade, "run", "-q", "--", *write)}
    for step in SNAPSHOT_STEPS:
        try:
            timed(stockade, "start", "-q", "box")
            seconds["write, stored"] = timed(stockade, "exec", "box", "--", *write)
            if step.endswith("stopped"):
                timed(stockade, "stop", "box")
            seconds[step] = timed(stockade, step.partition(",")[0], "box", "other")
            timed(stockade, "stop", "box")
            seconds["start"] = timed(stockade, "start", "-q", "box")
        finally:
            for name in ("box", "other"):
                subprocess.run([stockade, "rm", "-f", name], check=False, capture_output=True)
    seconds["write natively"] = timed(*write)
    seconds[COPY] = timed("cp", "-a", "tree", "copy")
    shutil.rmtree("tree")
    shutil.rmtree("copy")
    return seconds


def measure_storage(setting: Setting) -> Results:
    stockade = setting.stockade("storage")[0]
    results: Results = {name: {} for name in SIZES}
    before = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="bench-storage-", dir=before.parent) as top:
        os.environ["STOCKADE_HOME"] = f"{top}/state"
        Path(top, "project").mkdir()
        os.chdir(f"{top}/project")
        try:
            for name, size in SIZES.items():
                for _ in range(setting.runs):
                    for step, seconds in one_round(stockade, size).items():
                        results[name].setdefault(step, Series()).seconds.append(seconds)
        finally:
            os.chdir(before)
            del os.environ["STOCKADE_HOME"]
    return results


def storage_table(results: Results) -> str:
    def cell(row: dict[str, Series], step: str) -> str:
        share = f" ({row[step].median / row[COPY].median:.1%})" if step in SNAPSHOT_STEPS else ""
        return report.duration(row[step].median) + share

    rows = [
        [step, *(cell(row, step) for row in results.values())]
        for step in (COPY, *SNAPSHOT_STEPS, *WRITE_STEPS)
    ]
    return report.table([f"{FILES:,} files of", *results], rows)
