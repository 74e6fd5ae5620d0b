"""Results as Markdown tables."""

import statistics

from density import Density
from measure import NATIVE, Results, Series, ratio
from network import NetworkResults
from workloads import WORKLOADS

FAILED = "failed"
MIB = 1 << 20


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, rule, *rows])


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale * 0.9995:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def factor(value: float | None) -> str:
    if value is None:
        return FAILED
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def quotient(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def cpu(series: Series) -> str:
    return FAILED if series.error else f"{statistics.median(series.cpu_seconds):.3f}"


def sandboxes(results: Results) -> list[str]:
    return [name for name in next(iter(results.values())) if name != NATIVE]


def real_rows(results: Results) -> list[dict[str, Series]]:
    return [results[w.name] for w in WORKLOADS if w.real and w.name in results]


def mean_ratio(results: Results, contender: str) -> float | None:
    """The geometric mean over the real workloads; there is none if one of them failed."""
    ratios = [ratio(row, contender) for row in real_rows(results)]
    valid = [value for value in ratios if value]
    return statistics.geometric_mean(valid) if valid and len(valid) == len(ratios) else None


def times(results: Results) -> str:
    names = sandboxes(results)
    header = ["Workload", NATIVE, "CPU s"]
    for name in names:
        header += [name, "CPU s", "ratio"]
    rows = []
    for workload, row in results.items():
        cells = [f"`{workload}`"]
        for name, series in row.items():
            shown = FAILED if series.error else f"{duration(series.median)} ±{series.spread:.0%}"
            cells += [shown, cpu(series)]
            if name != NATIVE:
                cells.append(f"**{factor(ratio(row, name))}**")
        rows.append(cells)
    if real := real_rows(results):
        rows.append([f"geometric mean of {len(real)} real", "", ""])
        for name in names:
            rows[-1] += ["", "", f"**{factor(mean_ratio(results, name))}**"]
    return table(header, rows)


def under_load(quiet: Results, loaded: dict[str, Results]) -> str:
    """Each ratio to native under a load, as a multiple of the quiet ratio."""
    columns = [(name, load) for name in sandboxes(quiet) for load in loaded]
    rows = [
        [f"`{workload}`"]
        + [
            factor(quotient(ratio(loaded[load][workload], name), ratio(row, name)))
            for name, load in columns
        ]
        for workload, row in quiet.items()
    ]
    return table(["Workload"] + [f"{name}, {load}" for name, load in columns], rows)


def scaling(results: Results) -> str:
    """The results come in pairs: a job, then the same at ten times the size."""
    names = [NATIVE, *sandboxes(results)]
    jobs = list(results)
    rows = []
    for small, large in zip(jobs[::2], jobs[1::2], strict=True):
        rows.append([f"{small} → {large.split()[1]}"])
        for name in names:
            before, after = results[small][name], results[large][name]
            if before.error or after.error:
                rows[-1] += [FAILED, FAILED]
            else:
                rows[-1].append(f"{duration(before.median)} → {duration(after.median)}")
                rows[-1].append(f"**{factor(after.median / before.median)}**")
    return table(["Objects"] + [cell for name in names for cell in (name, "growth")], rows)


def density(results: dict[str, Density]) -> str:
    rows = []
    for name, idle in results.items():
        if idle.error or results[NATIVE].error:
            rows.append([name, FAILED, FAILED])
        elif name != NATIVE:
            extra = (idle.bytes_each - results[NATIVE].bytes_each) / MIB
            bound = "at most " if idle.upper_bound else ""
            rows.append([name, f"{bound}{extra:.2f} MiB", f"{idle.cpu_share_each:.4%}"])
    return table(["Idle sandbox", "Memory over native", "Share of a core"], rows)


def network(results: NetworkResults) -> str:
    rows = []
    for job, row in results.items():
        medians = [None if rates.error else rates.median for rates in row.values()]
        share = quotient(medians[-1], medians[0])
        cells = [f"{median:,.0f}" if median else FAILED for median in medians]
        rows.append([job, *cells, f"**{share:.0%}**" if share else FAILED])
    return table(["Traffic", *next(iter(results.values())), "Share of native"], rows)
