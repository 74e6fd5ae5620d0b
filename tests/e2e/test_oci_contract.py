"""Runs the same bundles and commands under runc and under Stockade, and compares what engines see.

Each row gives a program, changes to the usual configuration, and steps. A step is a command of the
runtime's, where ID stands for the container, or one of: "create"; "wait" for the exit status;
"await TEXT" in the output; and "output". After each step the state is compared too.
"""

import json
import shlex
import unittest

from harness import needs
from oci_bundle import Bundle
from oci_engine_cases import WAITS
from oci_lab import enter, stockade_oci

# What engines look for in an error.
PHRASES = (
    "does not exist",
    "already exists",
    "container not running",
    "container not paused",
    "executable file not found in",
    "no such file or directory",
    "permission denied",
    "invalid container id",
    "not stopped: running",
    "not stopped: paused",
    "that has stopped",
    "already running",
    "in a stopped container",
    "in a paused container",
    "unknown signal",
    "uts namespace",
    "console socket",
    "exit status 3",
)
UP = "create; start ID; await ready"
FAILING_HOOK = [{"path": "/bin/sh", "args": ["sh", "-c", "exit 3"]}]
USER = {"process.user": {"uid": 1000, "gid": 1000, "additionalGids": [7, 8], "umask": 0o27}}

ROWS = {
    "life": ("echo out; exit 7", {}, "create; output; start ID; wait; output; delete ID"),
    "run": ("echo out; exit 7", {}, "run -b BUNDLE ID; run --keep -b BUNDLE ID; delete ID"),
    "fault": ("sh -c 'kill -SEGV $$' 2>&-; echo $?", {}, "run -b BUNDLE ID"),
    "pid_1": ("echo $$ $PPID; kill -TERM 1; kill -KILL 1; echo alive", {}, "run -b BUNDLE ID"),
    "pid_1_adopts": ("grep PPid /proc/$(sleep 99 >&- & echo $!)/status", {}, "run -b BUNDLE ID"),
    "orphans_die": ("sleep 1000 & exit 5", {}, "create; start ID; wait; delete ID"),
    "repeats": (
        WAITS,
        {},
        "create; create; start ID; await ready; start ID; create; delete ID; kill ID; wait; "
        "start ID; kill ID; kill ID KILL; kill --all ID 9; pause ID; resume ID; exec ID true; "
        "delete ID; delete ID",
    ),
    "signals": (
        WAITS,
        {},
        f"{UP}; kill ID bogus; kill ID 0; kill ID HUP; kill ID sigusr1; await usr1; "
        "kill ID 15; wait",
    ),
    "kill": (WAITS, {}, f"{UP}; kill ID SIGKILL; wait; delete ID"),
    "kill_all": ("sh -c 'echo ready; exec sleep 99'; exit $?", {}, f"{UP}; kill -a ID TERM; wait"),
    "kill_created": (WAITS, {}, "create; kill ID 9; wait; start ID; output; delete ID"),
    "delete_created": (WAITS, {}, "create; delete ID; wait; output"),
    "delete_forced": (WAITS, {}, f"{UP}; delete --force ID; wait"),
    "pause": (
        WAITS,
        {},
        f"{UP}; resume ID; pause ID; exec ID true; delete ID; start ID; resume ID; exec ID true; "
        "pause ID; delete -f ID; wait",
    ),
    "unknown": (
        "true",
        {},
        "state ID; start ID; kill ID; delete ID; delete --force ID; pause ID; resume ID; ps ID; "
        "exec ID true; update --pids-limit 5 ID; events --stats ID; list -q",
    ),
    "bad_id": ("true", {}, "create -b BUNDLE a/b; create -b BUNDLE ..; create -b BUNDLE 'a b'"),
    "exec": (
        WAITS,
        {},
        f"{UP}; exec ID sh -c 'echo $PPID $HOME; hostname; exit 9'; exec ID missing; "
        "exec ID /missing; exec ID /etc/passwd; exec --cwd /missing ID true; "
        "exec -u 1000:5 -g 6 -e A=b --cwd /tmp ID sh -c 'id -u; id -G; echo $A $HOME $PWD'; "
        "exec ID sh -c 'kill -9 $$'; list -q",
    ),
    "exec_created": (WAITS, {}, "create; exec ID echo early; output"),
    "not_in_path": (["missing"], {}, "create"),
    "not_there": (["/bin/missing"], {}, "create"),
    "not_executable": (["/etc/passwd"], {}, "create"),
    "directory": (["/etc"], {}, "create"),
    "user": ("id -u; id -G; umask; echo $HOME", USER, "run -b BUNDLE ID"),
    "settings": (
        "pwd; hostname; ulimit -n; ulimit -Hn; echo $HOME $A",
        {
            "process.cwd": "/made/here",
            "process.env": ["PATH=/bin", "HOME=/h", "A=1", "A=2"],
            "process.rlimits": [{"type": "RLIMIT_NOFILE", "soft": 100, "hard": 200}],
            "unknown": {"ignored": True},
            "annotations": {"a": "b"},
        },
        "create; start ID; wait; output",
    ),
    "read_only": ("touch /f 2>&1; touch /dev/shm/f", {"root.readonly": True}, "run -b BUNDLE ID"),
    "no_args": ([], {}, "create"),
    "relative_cwd": ("true", {"process.cwd": "tmp"}, "create"),
    "no_root": ("true", {"root.path": "missing"}, "create"),
    "no_source": (
        "true",
        {"mounts": [{"destination": "/m", "source": "/missing", "options": ["bind"]}]},
        "create",
    ),
    "no_uts": ("true", {"linux.namespaces": [{"type": "mount"}]}, "create"),
    "no_console": ("true", {"process.terminal": True}, "create"),
    "prestart_fails": ("true", {"hooks": {"prestart": FAILING_HOOK}}, "create"),
    "container_hook_fails": ("true", {"hooks": {"createContainer": FAILING_HOOK}}, "create"),
}


def state_of(bundle):
    result = bundle.call("state", bundle.id)
    if result.returncode:
        return phrases(result)
    state = json.loads(result.stdout)
    return {
        "status": state["status"],
        "annotations": state.get("annotations"),
        "pid": "own" if state["pid"] == bundle.pid else state["pid"],
        "names": [state["id"], state["bundle"], state["rootfs"]]
        == [bundle.id, str(bundle.path), str(bundle.rootfs)],
    }


def phrases(result):
    text = result.stderr.lower() if result.returncode else ""
    return [phrase for phrase in PHRASES if phrase in text]


def take(bundle, step):
    if step == "wait":
        return bundle.wait()
    if step == "output":
        return bundle.output()
    if step.startswith("await "):
        return bundle.await_output(step.removeprefix("await "))
    names = {"ID": bundle.id, "BUNDLE": bundle.path}
    words = [names.get(word, word) for word in shlex.split(step)]
    result = bundle.create() if step == "create" else bundle.call(*words)
    return result.returncode, (result.stdout or "").replace(bundle.id, "ID"), phrases(result)


def split_steps(script):
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";")
    lexer.whitespace_split = True
    return [shlex.join(step.split("\0")) for step in "\0".join(lexer).split("\0;\0")]


def setUpModule():
    enter()


@needs("runc")
class SameAsRunc(unittest.TestCase):
    maxDiff = None

    def observe(self, program, args, changes, script):
        bundle = Bundle(self, *(["sh", "-c", args] if isinstance(args, str) else args))
        bundle.program = program
        for path, value in changes.items():
            bundle.change(path, value)
        bundle.save()
        steps, seen = split_steps(script), []
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            seen.append((step, take(bundle, step)))
            if following != "wait":  # Else it may or may not have ended yet.
                seen.append(state_of(bundle))
        return seen

    def test_every_row(self):
        for name, row in ROWS.items():
            with self.subTest(name):
                self.assertEqual(self.observe(stockade_oci(), *row), self.observe("runc", *row))
