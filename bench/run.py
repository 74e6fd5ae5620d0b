#!/usr/bin/env python3
"""Runs workloads natively, under Stockade, bubblewrap and gVisor, and prints Markdown tables.

Contenders take turns, and every output is checked against the native one. A time is the median,
with half the range after it; CPU seconds are those of all of a run's processes. `getpid`, `syscall`
and the scaling jobs are timed inside, for one operation. Started by root, it runs as --user.

modes:
  times    each workload, on a quiet machine
  density  the memory and CPU time of idle sandboxes
  load     the workloads again with every core busy, and with several sandboxes at once
  scaling  the time for each object, at two sizes ten times apart
  audit    what --audit adds to a build, and to the jobs that make the most records
  exec     a command in a sandbox that already runs, beside one in a new sandbox
  storage  snapshots and clones of 10,000 changed files, beside `cp -a`
  network  downloads, a published server and many connections; runs alone, in its own network
  containers  `run` of an OCI bundle under runc, stockade-oci and gVisor; runs alone, and stays root

examples:
  bench/run.py --runsc gvisor/usr/bin/runsc --svg docs/performance.svg
  bench/run.py -m times -w git,grep -c stockade -n 11
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import chart
import host
import inputs
import report
from audit_cost import audit_table, measure_audit
from containers import containers_table, measure_containers
from density import Density, measure_density
from exec_cost import exec_table, measure_exec
from host import BenchError
from measure import NATIVE, RUNSC_FLAGS, Contenders, Results, Setting, busy_cores, measure
from network import NetworkResults, enter_own_network, measure_network
from storage import measure_storage, storage_table
from workloads import SCALES, WORKLOADS, Workload, scaled

MODES = [
    "times",
    "density",
    "load",
    "scaling",
    "audit",
    "exec",
    "storage",
    "network",
    "containers",
]
SEARCH_PATH = "/usr/local/bin:/usr/bin:/bin"
CROWD = 8
COUNT_MAX = 10_000


@dataclass
class Findings:
    machine: str
    times: dict[str, Results] = field(default_factory=dict)  # by condition
    density: dict[str, Density] = field(default_factory=dict)
    network: NetworkResults = field(default_factory=dict)

    def failures(self) -> list[str]:
        traffic = [
            f"{job}, {name}: {rates.error}"
            for job, row in self.network.items()
            for name, rates in row.items()
            if rates.error
        ]
        return (
            traffic
            + [
                f"{job} ({condition}), {name}: {series.error}"
                for condition, results in self.times.items()
                for job, row in results.items()
                for name, series in row.items()
                if series.error
            ]
            + [
                f"density, {name}: {idle.error}"
                for name, idle in self.density.items()
                if idle.error
            ]
        )


def some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    known = list(dict.fromkeys(choices))

    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return text.split(",")

    return parse


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= COUNT_MAX:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {COUNT_MAX}")
    return int(text)


def absolute(text: str) -> Path:
    return Path(text).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    jobs = [workload.name for workload in WORKLOADS] + list(SCALES)
    build = Path(__file__).resolve().parent.parent / "build"
    add("-m", "--modes", type=some_of(MODES), default=MODES[:2], help="default: times,density")
    add("-w", "--workloads", type=some_of(jobs), default=jobs, help="default: all")
    add("-c", "--contenders", type=some_of([NATIVE, *chart.COLOURS]), help="default: all found")
    add("-n", "--runs", type=count, default=5, help="of each workload; default: 5")
    add("--sandboxes", type=count, default=100, help="for density; default: 100")
    add("--timeout", type=count, default=300, help="seconds for one run; default: 300")
    add("--platform", choices=["seccomp", "ptrace"], help="Stockade's; default: its own choice")
    add("--build", type=absolute, default=build, help="Stockade's build directory")
    add("--runsc", type=absolute, default=shutil.which("runsc"), help="gVisor's, 2023 or later")
    add("--user", default="nobody", help="whom root runs as; default: nobody")
    add("--directory", type=absolute, help="for inputs; default: /var/tmp/stockade-bench-UID")
    add("--json", type=absolute, help="write every sample to this file")
    add("--svg", type=absolute, help="write a chart of the quiet ratios to this file")
    options = parser.parse_args()
    if {"network", "containers"} & set(options.modes) and len(options.modes) > 1:
        parser.error("the network and containers modes run alone")
    return options


def prepare_inputs(work: Path, build: Path) -> None:
    programs = [build / "bench" / name for name in ("bench-micro", "bench-scale")]
    for program in programs:
        if not os.access(program, os.R_OK):
            raise BenchError(f"uid {os.getuid()} cannot read {program}; build it, or use --build")
    inputs.prepare(work, programs)


def enter_directory(options: argparse.Namespace) -> Path:
    """Sets up the work directory and the environment that all contenders get."""
    base: Path = options.directory or Path(f"/var/tmp/stockade-bench-{os.getuid()}")
    base.mkdir(mode=0o755, exist_ok=True)
    status = base.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise BenchError(f"{base} is not a directory of uid {os.getuid()}; use --directory")
    home, work = base / "bench-home", base / "bench-work"
    home.mkdir(exist_ok=True)
    os.environ.clear()
    os.environ.update(PATH=SEARCH_PATH, HOME=str(home), LANG="C.UTF-8")

    if "network" in options.modes:
        work = base / "bench-network"  # It makes its own few inputs.
        work.mkdir(exist_ok=True)
    else:
        prepare_inputs(work, options.build)
    os.chdir(work)
    return work


def find_contenders(options: argparse.Namespace, work: Path) -> Contenders:
    platform = ["--platform", options.platform] if options.platform else []
    view = shlex.split("--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp")
    gvisor = ["--rootless", *RUNSC_FLAGS, "do"]
    known = {
        "stockade": ([str(options.build / "stockade"), "run", "-q", *platform, "--"], "build it"),
        "bubblewrap": (["bwrap", *view, "--bind", str(work), str(work)], "install bubblewrap"),
        "gvisor": ([str(options.runsc or "runsc"), *gvisor], "name it with --runsc"),
    }
    contenders: Contenders = {NATIVE: []}
    for name, (prefix, remedy) in known.items():
        if options.contenders and name not in options.contenders:
            continue
        if shutil.which(prefix[0]):
            contenders[name] = prefix
        elif options.contenders:
            raise BenchError(f"cannot run {prefix[0]}; {remedy}")
        else:
            print(f"leaving out {name}: cannot run {prefix[0]}; {remedy}", file=sys.stderr)
    return contenders


def choose_workloads(names: list[str]) -> list[Workload]:
    chosen = [workload for workload in WORKLOADS if workload.name in names]
    missing = sorted({need for w in chosen for need in w.needs if not shutil.which(need)})
    if missing:
        raise BenchError(f"not in {SEARCH_PATH}: {', '.join(missing)}; install, or use --workloads")
    return chosen


def section(title: str, table: str) -> None:
    print(f"### {title}\n\n{table}", flush=True)


def run_modes(options: argparse.Namespace, setting: Setting) -> Findings:
    findings = Findings(host.describe())
    print(f"{findings.machine}; medians of {setting.runs}\n")
    timed = {"times", "load"}.intersection(options.modes)
    workloads = choose_workloads(options.workloads) if timed else []
    if workloads:
        findings.times["quiet"] = measure(workloads, setting)
        section("Quiet machine", report.times(findings.times["quiet"]))
    if workloads and "load" in options.modes:
        with busy_cores() as spinners:
            loaded = {"cores busy": measure(workloads, replace(setting, bystanders=spinners))}
        loaded[f"{CROWD} at once"] = measure(workloads, replace(setting, copies=CROWD))
        for condition, results in loaded.items():
            section(condition.capitalize(), report.times(results))
        section("Loaded ratio over quiet ratio", report.under_load(findings.times["quiet"], loaded))
        findings.times.update(loaded)
    sizes = {kind: size for kind, size in SCALES.items() if kind in options.workloads}
    if sizes and "scaling" in options.modes:
        jobs = [scaled(kind, n) for kind, size in sizes.items() for n in (size // 10, size)]
        findings.times["scaling"] = measure(jobs, setting)
        section("Time for each object", report.scaling(findings.times["scaling"]))
    if "audit" in options.modes:
        findings.times["audit"] = measure_audit(choose_workloads(options.workloads), setting)
        section("Audit log", audit_table(findings.times["audit"]))
    if "exec" in options.modes:
        findings.times["exec"] = measure_exec(setting)
        section("Named sandbox", exec_table(findings.times["exec"]))
    if "storage" in options.modes:
        findings.times["storage"] = measure_storage(setting)
        section("Stored files", storage_table(findings.times["storage"]))
    if "density" in options.modes:
        findings.density = measure_density(setting, options.sandboxes)
        section(f"{options.sandboxes} idle sandboxes", report.density(findings.density))
    if "network" in options.modes:
        findings.network = measure_network(setting)
        section("Network", report.network(findings.network))
    if not findings.times and not findings.density and not findings.network:
        raise BenchError("none of these workloads belongs to these modes; see --help")
    return findings


def run_containers(options: argparse.Namespace) -> Findings:
    results = measure_containers(options.build, options.runsc, options.runs, options.timeout)
    print(f"{host.describe()}; medians of {options.runs}\n")
    section("Containers", containers_table(results))
    return Findings(host.describe(), {"containers": results})


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if "network" in options.modes:
            enter_own_network()
        host.adopt_orphans()
        if "containers" in options.modes:
            findings = run_containers(options)
        else:
            host.become_ordinary_user(options.user)
            contenders = find_contenders(options, enter_directory(options))
            findings = run_modes(options, Setting(contenders, options.runs, options.timeout))
        with host.as_invoker():
            if options.json:
                options.json.write_text(json.dumps(asdict(findings), indent=1) + "\n")
            if options.svg and "quiet" in findings.times:
                options.svg.write_text(chart.draw(findings.times["quiet"]))
        problems = findings.failures()
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        problems = [str(error)]
    except KeyboardInterrupt:
        problems = ["interrupted"]
    for problem in problems:
        print(f"bench: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
