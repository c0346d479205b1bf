# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""clang-tidy over the CMake projects, skipping files that passed and whose input is unchanged."""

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
    configure += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_UNITY_BUILD=OFF"]
    configure += ["-DCMAKE_CXX_SCAN_FOR_MODULES=OFF", "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON"]
    step(f"configuring {project}", guest_root().command(configure), folder / "configure.log")
    entries = json.loads((folder / "compile_commands.json").read_text())
    return [{**entry, "database": folder} for entry in entries]


def inputs(source: Path, search: Sequence[Path]) -> list[Path]:
    """The file, and the project's headers that it may include."""
    found = [source]
    for file in found:
        for name in INCLUDE.findall(file.read_text()):
            candidates = ((folder / name).resolve() for folder in (file.parent, *search))
            found += {path for path in candidates if path.is_file() and path not in found}
    return sorted(found)


def check(entry: Any) -> bool:
    source, words = Path(entry["file"]), shlex.split(entry["command"])
    search = [Path(word[2:]) for word in words if word.startswith(f"-I{CHECKOUT}")]
    texts = [file.read_text() for file in (CHECKOUT / ".clang-tidy", *inputs(source, search))]
    mark = PASSED / digest(entry["command"].replace(str(CHECKOUT), ""), texts)
    if mark.exists():
        return True
    # The flags are g++'s, and warnings are its business too.
    command = ["clang-tidy", "--quiet", "--extra-arg=-w", "-p", entry["database"], source]
    result = subprocess.run(guest_root().command(command), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.touch()
    return True


def clang_tidy(files: Sequence[Path]) -> bool:
    wanted = {str(CHECKOUT / file) for file in files}
    build_provider()  # for the programs that include its header
    projects = [project for project in PROJECTS if (CHECKOUT / project / "CMakeLists.txt").exists()]
    known = (entry for project in projects for entry in compile_commands(project))
    entries = {entry["file"]: entry for entry in known if entry["file"] in wanted}
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(JOBS)) as pool:
        verdicts = list(pool.map(check, entries.values()))
    return all(verdicts)
