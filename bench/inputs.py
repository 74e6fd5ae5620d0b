"""Generates the workloads' inputs, and keeps them until this file changes."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

MODULES = 500
SOURCES = 40
FILES = 5_000
FILES_PER_DIRECTORY = 100
INSERTS = 2_000
# Git reads a file again at every status if it is as new as the index.
PAST_TIME = 1_600_000_000
RECIPE = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()

MAKEFILE = """\
$(OUT)/program: $(patsubst %.c,$(OUT)/%.o,$(wildcard *.c))
\tgcc -o $@ $^
$(OUT)/%.o: %.c
\tgcc -O1 -c -o $@ $<
"""

PART = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int part{n}(void)
{{
    char text[32];
    snprintf(text, sizeof(text), "%d", {n} * {n});
    return atoi(text) + (int)strlen(text);
}}
"""


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (PAST_TIME, PAST_TIME))


def printing_main(expression: str, declarations: str = "") -> str:
    body = f'printf("%d\\n", {expression});'
    return f"#include <stdio.h>\n{declarations}\nint main(void) {{ {body} return 0; }}\n"


def make_modules(root: Path) -> None:
    for n in range(MODULES):
        write(root / f"module{n}.js", f"module.exports = (sum) => sum + {n};\n")
    write(
        root / "main.js",
        f"let sum = 0;\nfor (let n = 0; n < {MODULES}; n++) sum = require(`./module${{n}}`)(sum);\n"
        "console.log(sum);\n",
    )


def make_project(root: Path) -> None:
    parts = range(1, SOURCES)
    for n in parts:
        write(root / f"part{n}.c", PART.format(n=n))
    declarations = "".join(f"int part{n}(void);\n" for n in parts)
    write(root / "main.c", printing_main(" + ".join(f"part{n}()" for n in parts), declarations))
    write(root / "Makefile", MAKEFILE)


def make_repository(root: Path, archive: Path) -> None:
    for n in range(FILES):
        text = "".join(f"line {line} of file {n}\n" for line in range(10 + n % 90))
        write(root / "files" / f"dir{n // FILES_PER_DIRECTORY}" / f"file{n}.txt", text)
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    for command in (
        [*git, "init", "-q", "-b", "main"],
        [*git, "add", "."],
        [*git, "commit", "-q", "-m", "Add the files"],
        ["tar", "-cf", str(archive), "files"],
    ):
        subprocess.run(command, cwd=root, check=True)


def make_inserts(path: Path) -> None:
    inserts = "".join(f"INSERT INTO items VALUES ({n}, 'item {n}');\n" for n in range(INSERTS))
    write(
        path,
        "PRAGMA synchronous=OFF;\nCREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT);\n"
        f"{inserts}SELECT count(*), sum(id) FROM items;\n",
    )


def prepare(work: Path, programs: list[Path]) -> None:
    """Fills `work`, and copies the programs there so that every contender sees them."""
    stamp = work / "recipe"
    if not stamp.exists() or stamp.read_text() != RECIPE:
        shutil.rmtree(work, ignore_errors=True)
        write(work / "hello.c", printing_main("6 * 7"))
        make_modules(work / "modules")
        make_project(work / "project")
        make_repository(work / "repo", work / "files.tar")
        make_inserts(work / "inserts.sql")
        write(stamp, RECIPE)
    (work / "bin").mkdir(exist_ok=True)
    for program in programs:
        shutil.copy(program, work / "bin")
