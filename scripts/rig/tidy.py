# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""clang-tidy over the CMake projects, skipping units that passed and whose input is unchanged.

It takes the projects' unity builds, because most of its time goes into the system's headers.
"""

import json
import re
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .build import build_provider
from .common import BUILD, CACHE, CHECKOUT, JOBS, digest, step
from .root import guest_root

PROJECTS = ("tests", "tests/guest")
PASSED = CACHE / "tidy-passed"
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+)[">]', re.MULTILINE)


def compile_commands(project: str) -> list[Any]:
    """The project's compilation database, each entry with the folder that holds it."""
    folder = BUILD / "tidy" / project.replace("/", "-")
    configure = ["cmake", "-G", "Ninja", "-S", project, "-B", str(folder)]
    configure += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON"]
    step(f"configuring {project}", guest_root().command(configure), folder / "configure.log")
    entries = json.loads((folder / "compile_commands.json").read_text())
    return [{**entry, "database": folder} for entry in entries]


def inputs(entry: Any) -> tuple[Path, ...]:
    """The project's files that a unit may include, without the one that CMake generated."""
    search = [Path(word[2:]) for word in shlex.split(entry["command"]) if word.startswith(f"-I{CHECKOUT}")]
    found = [Path(entry["file"])]
    for file in found:
        for name in INCLUDE.findall(file.read_text()):
            candidates = ((folder / name).resolve() for folder in (file.parent, *search))
            found += {path for path in candidates if path.is_file() and path not in found}
    return tuple(sorted(file for file in found if not file.is_relative_to(BUILD)))


def check(entry: Any) -> bool:
    texts = [file.read_text() for file in (CHECKOUT / ".clang-tidy", *inputs(entry))]
    mark = PASSED / digest(entry["command"].replace(str(CHECKOUT), ""), texts)
    if mark.exists():
        return True
    # The flags are g++'s, and warnings are its business too.
    command = ["clang-tidy", "--quiet", "--extra-arg=-w", "-p", entry["database"], entry["file"]]
    result = subprocess.run(guest_root().command(command), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.touch()
    return True


def clang_tidy(files: Sequence[Path]) -> bool:
    wanted = {CHECKOUT / file for file in files}
    build_provider()  # for the programs that include its header
    # Of the flavours that are built from the same files, the last stands for all.
    units = {inputs(entry): entry for project in PROJECTS for entry in compile_commands(project)}
    entries = [entry for unit, entry in units.items() if wanted.intersection(unit)]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(JOBS)) as pool:
        verdicts = list(pool.map(check, entries))
    return all(verdicts)
