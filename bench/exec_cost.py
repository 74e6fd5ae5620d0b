"""What a command costs in a sandbox that already runs, beside one that gets a new sandbox."""

import os
import subprocess
import tempfile
from dataclasses import replace

import host
import report
from measure import NATIVE, Results, Setting, measure
from workloads import Workload

RUN, EXEC = "stockade run", "stockade exec"
NAME = "bench"
JOBS = [Workload("true", ["true"]), Workload("sh", ["sh", "-c", "echo $((6 * 7))"])]
RUNS_LEAST = 51  # Each takes milliseconds.


def measure_exec(setting: Setting) -> Results:
    run = setting.stockade("exec")
    program, _, *options, _ = run
    contenders = {NATIVE: [], RUN: run, EXEC: [program, "exec", NAME, "--"]}
    with tempfile.TemporaryDirectory(dir="..") as state:
        os.environ["STOCKADE_HOME"] = os.path.abspath(state)
        try:
            subprocess.run([program, "start", *options, NAME], check=True)
            supervisor = tuple(host.children_by_parent()[os.getpid()])
            runs = max(setting.runs, RUNS_LEAST)
            setting = replace(setting, contenders=contenders, runs=runs, bystanders=supervisor)
            return measure(JOBS, setting)
        finally:
            subprocess.run([program, "rm", "--force", NAME], check=False)
            host.end_children()
            del os.environ["STOCKADE_HOME"]


def exec_table(results: Results) -> str:
    rows = []
    for name, row in results.items():
        if any(series.error for series in row.values()):
            rows.append([name, *[report.FAILED] * 4])
            continue
        times = [report.duration(series.median) for series in row.values()]
        rows.append([name, *times, f"{row[EXEC].median / row[RUN].median:.2f}"])
    return report.table(["Command", NATIVE, RUN, EXEC, "exec over run"], rows)
