"""`run` of a bundle that executes /bin/true, under runc, stockade-oci and gVisor.

The bundle has runc's own default configuration, but for the terminal. As root, each container gets
cgroups below this process's; an ordinary user gets the rootless configuration. gVisor is spared the
cgroups and the network.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import report
from host import BenchError
from measure import NATIVE, RUNSC_FLAGS, Contenders, Results, Setting, measure
from workloads import Workload

PROGRAM = "/bin/true"
# Natively this is the command. For a runtime it is the container's id.
JOB = Workload("true", ["true"])


def make_bundle(bundle: Path) -> None:
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", PROGRAM], text=True))
    for path in [PROGRAM, *libraries]:
        copy = bundle / f"rootfs{path}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    subprocess.run(
        ["runc", "spec", *(["--rootless"] if os.geteuid() else [])], cwd=bundle, check=True
    )
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(args=[PROGRAM], terminal=False)
    (bundle / "config.json").write_text(json.dumps(config))


def measure_containers(build: Path, runsc: Path | None, runs: int, timeout: float) -> Results:
    if not shutil.which("runc"):
        raise BenchError("the containers mode needs runc on PATH")
    runtimes = {"runc": ["runc"], "stockade": [str(build / "stockade-oci")]}
    if runsc:
        flags = [*RUNSC_FLAGS, *(["--rootless"] if os.geteuid() else [])]
        runtimes["gvisor"] = [str(runsc), *flags]
    # The states go to memory, as they do under /run.
    with (
        tempfile.TemporaryDirectory() as top,
        tempfile.TemporaryDirectory(dir="/dev/shm") as states,
    ):
        bundle = Path(top, "bundle")
        make_bundle(bundle)
        contenders: Contenders = {NATIVE: []}
        for name, words in runtimes.items():
            contenders[name] = [
                *words,
                "--root",
                f"{states}/{name}",
                "run",
                "--bundle",
                str(bundle),
            ]
        before = Path.cwd()
        os.chdir(bundle)
        try:
            return measure([JOB], Setting(contenders, runs, timeout))
        finally:
            os.chdir(before)
            # gVisor leaves a namespace mounted in its state directory.
            for leftover in Path(states).glob("gvisor/*netns"):
                subprocess.run(["umount", leftover], check=False, capture_output=True)


def containers_table(results: Results) -> str:
    row = results[JOB.name]
    rows = []
    for name, series in row.items():
        if series.error or row["runc"].error:
            rows.append([name, *[report.FAILED] * 3])
        elif name != NATIVE:
            share = f"{series.median / row['runc'].median:.2f}"
            rows.append([name, report.duration(series.median), report.cpu(series), share])
    return report.table(["Runtime", "Time", "CPU seconds", "Time over runc's"], rows)
