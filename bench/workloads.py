"""What the benchmark runs.

Commands run in the work directory. In them, @OUT@ stands for an empty directory and @PORT@ for a
free loopback port.
"""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    name: str
    command: list[str]
    needs: tuple[str, ...] = ()  # programs on PATH
    real: bool = False  # counts in the geometric mean
    # For a command that prints nothing: a script that does the same work and shows its result.
    proof: str | None = None
    status: int = 0  # with which the command exits


def micro(name: str, real: bool = False) -> Workload:
    return Workload(name, ["bin/bench-micro", name], real=real)


def program(name: str, line: str, proof: str | None = None) -> Workload:
    command = shlex.split(line)
    return Workload(name, command, (command[0],), True, proof and f"{line} && {proof}")


def script(name: str, text: str, *needs: str, proof: str | None = None) -> Workload:
    return Workload(name, ["bash", "-ec", text], ("bash", *needs), True, proof)


UNPACK = "tar -xf files.tar -C @OUT@"
REMOVE = "rm -r @OUT@/files"

# The client starts only once this very server has said that it listens.
REDIS = """
exec 3< <(exec redis-server --bind 127.0.0.1 --port @PORT@ --save '' --dir @OUT@)
server=$!
grep -q 'Ready to accept' <&3
redis-benchmark -p @PORT@ -n 50000 -t get,set --csv | cut -d, -f1
redis-cli -p @PORT@ dbsize
kill $server
cat <&3 >/dev/null
"""

WORKLOADS = [
    Workload("start", ["/bin/true"]),
    micro("getpid"),
    micro("syscall"),
    micro("cpu"),
    micro("alloc"),
    program("python", "python3 -c 'import json, asyncio, unittest, sqlite3, email, http.server'"),
    program("node", "node modules/main.js"),
    program("gcc", "gcc hello.c -o @OUT@/hello", proof="@OUT@/hello"),
    program("make", "make -s -j2 -C project OUT=../@OUT@", proof="@OUT@/program"),
    script("spawn", "for ((i = 0; i < 300; i++)); do /bin/true; done; echo $i"),
    program("git", "git -C repo status", proof="git -C repo ls-files | wc -l"),
    Workload(
        "grep",
        ["grep", "-r", "absent-word", "repo/files"],
        real=True,
        proof="grep -r 'line 7 ' repo/files | LC_ALL=C sort | cksum",
        status=1,
    ),
    script(
        "untar",
        f"{UNPACK}; {REMOVE}",
        proof=f"{UNPACK} && diff -r repo/files @OUT@/files && {REMOVE} && ls -A @OUT@",
    ),
    program("sqlite", "sqlite3 @OUT@/bench.db '.read inserts.sql'"),
    script("pipe", "dd if=/dev/zero bs=64k count=16384 status=none | cat | wc -c"),
    micro("threads", real=True),
    script("redis", REDIS, "redis-server", "redis-benchmark", "redis-cli"),
]

# The larger size of each kind of object. It is compared with a tenth as many.
SCALES = {
    "files": 100_000,
    "epoll": 10_000,
    "threads": 2_000,
    "processes": 1_000,
    "mappings": 50_000,
}


def scaled(kind: str, count: int) -> Workload:
    return Workload(f"{kind} {count}", ["bin/bench-scale", kind, str(count), "@OUT@"])
