"""python3 -m model DIRECTORY KINDS FIRST:END STEPS PHASE...

Each kind, with each seed from FIRST up to END, is a case with its own folder in DIRECTORY. A phase
is `fill`, which makes the case's files; `look`, which prints them; or any other word, which seeds a
walk of STEPS random operations. KINDS is joined by commas, and may also name what the filesystem
lacks: no-xattrs; no-holes; no-links, among the first files; no-kept-rights, if an open directory or
a lock depends on the modes of the moment. With the word `signals`, a timer keeps interrupting.
"""

import os
import signal
import sys

from . import tree
from .files import Files
from .loans import Loans
from .memory import Memory
from .pipes import Pipes
from .sockets import Tcp, Udp, UnixSockets

WALKS = {walk.kind: walk for walk in (Files, Loans, Memory, Pipes, UnixSockets, Tcp, Udp)}
SIGNAL_SECONDS = 0.0003


def main(directory, kinds, seeds, steps, *phases):
    words = kinds.split(",")
    lacks = {word.removeprefix("no-") for word in words if word not in WALKS}
    cases = [(w, seed) for w in words if w in WALKS for seed in range(*map(int, seeds.split(":")))]
    os.umask(0o022)
    if "signals" in words:
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, SIGNAL_SECONDS, SIGNAL_SECONDS)
    for phase in phases:
        for kind, seed in cases:
            folder = f"{directory}/{kind}-{seed}"
            os.makedirs(folder, exist_ok=True)
            os.chdir(folder)
            walk = WALKS[kind](f"{seed} {phase}", lacks)
            if phase == "fill":
                walk.fill()
                continue
            print(f"== {kind} {seed} {phase}", flush=True)
            try:
                if phase == "look":
                    walk.lines += tree.describe(lacks)
                else:
                    walk.run(int(steps))
            finally:
                print(*walk.lines, sep="\n")
    signal.setitimer(signal.ITIMER_REAL, 0)


main(*sys.argv[1:])
