"""The tests' end of tests/probe/: the board on which a sanitizer build's programs report."""

import re
import shutil
import struct
import subprocess
from enum import IntEnum
from pathlib import Path

BOARD_BYTES = 64 * 1024
HEAD = struct.Struct("32sIIIII204s")  # of `struct board`
FRAME = re.compile(r"\((/\S+)\+(0x[0-9a-f]+)\)(?: \(BuildId: \w+\))?")


class Order(IntEnum):
    NONE = 0
    FAIL_ALLOCATION = 1
    FAIL_HOST_CALL = 2
    OVERFLOW = 3
    UNDEFINED = 4
    LEAK = 5
    ASSERT = 6
    FORBIDDEN_CALL = 7


def name_frames(frames):
    """The functions and lines at each (module, offset), or the pairs themselves without LLVM."""
    queries = [f"{module} {offset}" for module, offset in frames]
    if not queries or not shutil.which("llvm-symbolizer"):
        return queries
    command = ["llvm-symbolizer", "--pretty-print", "--basenames"]
    found = subprocess.run(
        command, input="\n".join(queries), text=True, capture_output=True, check=False
    )
    names = [name.replace("\n", "") for name in found.stdout.strip().split("\n\n")]
    return names if len(names) == len(queries) else queries


class Board:
    """Serves the programs in `directory`."""

    def __init__(self, directory):
        self.path = Path(directory) / "probe-board"
        self.path.touch()
        self.path.chmod(0o666)
        self.give(Order.NONE)

    def give(self, order, program="", chosen=0, skips_repeats=False):
        """Wipes the board, and orders something of each `program` that starts from now on."""
        head = HEAD.pack(program.encode(), order, chosen, skips_repeats, 0, 0, b"")
        with self.path.open("r+b") as board:
            board.write(head.ljust(BOARD_BYTES, b"\0"))

    def read(self):
        with self.path.open("rb") as board:
            program, _, _, _, chances, length, injected = HEAD.unpack(board.read(HEAD.size))
            texts = (program, injected, board.read(length))
        return chances, *(text.replace(b"\0", b"").decode(errors="replace") for text in texts)

    def chances(self):
        """How many faults could have been injected."""
        return self.read()[0]

    def injected(self):
        """The call and the fault, or "" if the run ended before the chosen chance."""
        return " ".join(self.read()[2].split()[:2])

    def callers(self):
        """Of the call that failed, for `name_frames`."""
        _, program, injected, _ = self.read()
        return [(self.path.with_name(program), offset) for offset in injected.split()[2:]]

    def take_report(self):
        """What was reported, with names for its frames; "" if nothing. Wipes the board."""
        report = self.read()[3]
        if report:
            self.give(Order.NONE)
        names = iter(name_frames(FRAME.findall(report)))
        return FRAME.sub(lambda _: next(names), report)
