"""What --audit costs: the same workloads under Stockade, with and without it."""

from dataclasses import replace
from pathlib import Path

import report
from host import BenchError
from measure import NATIVE, Results, Setting, measure, with_options
from workloads import Workload

PLAIN, AUDITED = "stockade", "stockade --audit"
# The job that the figure is given for, and those that make the most records.
JOBS = ("make", "spawn", "untar")


def measure_audit(workloads: list[Workload], setting: Setting) -> Results:
    log = Path("..", "bench-audit.jsonl").resolve()
    plain = setting.stockade("audit")
    contenders = {NATIVE: [], PLAIN: plain, AUDITED: with_options(plain, "--audit", str(log))}
    chosen = [workload for workload in workloads if workload.name in JOBS]
    if not chosen:
        raise BenchError(f"the audit mode takes the workloads {', '.join(JOBS)}")
    try:
        return measure(chosen, replace(setting, contenders=contenders))
    finally:
        log.unlink(missing_ok=True)


def audit_table(results: Results) -> str:
    rows = []
    for name, row in results.items():
        plain, audited = row[PLAIN], row[AUDITED]
        if plain.error or audited.error:
            rows.append([name, *[report.FAILED] * 3])
            continue
        times = [report.duration(series.median) for series in (plain, audited)]
        rows.append([name, *times, f"{audited.median / plain.median - 1:+.1%}"])
    return report.table(["Workload", PLAIN, AUDITED, "cost"], rows)
