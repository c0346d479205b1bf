# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Build the programs of tests/CMakeLists.txt with the host's compilers, and run them."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .common import BUILD, CHECKOUT, JOBS, Command, locked, say, step, tool

NATIVE = BUILD / "native"
FUZZERS = ("packets", "rings", "verbs")
FUZZ_SECONDS = 1200
LEAST_COVERAGE = 95.0
COVERAGE_SEEDS = 300


def configure(compiler: str = "clang++") -> Path:
    folder = NATIVE / compiler
    command: Command = [tool("cmake"), "-G", "Ninja", "-S", CHECKOUT / "tests", "-B", folder]
    step("configuring", [*command, f"-DCMAKE_CXX_COMPILER={tool(compiler)}"], folder / "configure.log")
    return folder


def build_native(*programs: str, compiler: str = "clang++") -> Path:
    """Return the folder that holds the programs."""
    folder = NATIVE / compiler
    with locked(folder):
        if not (folder / "build.ninja").exists():
            configure(compiler)
        command: Command = [tool("ninja"), "-C", folder, "-j", JOBS, *programs]
        step(f"building {', '.join(programs)}", command, folder / "build.log")
    return folder / "bin"


def without_randomised_addresses(command: Command) -> Command:
    """The sanitizers of LLVM before 18 crash at start-up where the kernel randomises many address bits."""
    setarch = ["setarch", "--addr-no-randomize"]
    allowed = subprocess.run([*setarch, "true"], capture_output=True, check=False).returncode == 0
    return [*setarch, *command] if allowed else command


def run_program(command: Command, **variables: str) -> bool:
    environment = {**os.environ, **variables}
    with subprocess.Popen(without_randomised_addresses(command), env=environment) as process:
        try:
            return process.wait() == 0
        finally:
            process.terminate()


def fuzz(arguments: Sequence[str]) -> bool:
    """Each fuzzer grows a corpus in build/fuzz, unless it is given inputs or a number of runs."""
    chosen = [name for name in FUZZERS if name in arguments] or FUZZERS
    options = [word for word in arguments if word not in FUZZERS]
    keeps_corpus = all(word.startswith("-") and not word.startswith("-runs=") for word in options)
    programs = build_native(*(f"fuzz-{name}" for name in chosen))
    for name in chosen:
        corpus = BUILD / "fuzz" / name
        corpus.mkdir(parents=True, exist_ok=True)
        defaults = [f"-max_total_time={FUZZ_SECONDS}", "-max_len=2048", "-len_control=0", "-timeout=120"]
        defaults += [f"-artifact_prefix={corpus}-", "-print_final_stats=1", "-verbosity=0", "-print_funcs=0"]
        say(f"fuzzing {name}")
        if not run_program([programs / f"fuzz-{name}", *defaults, *options, *[corpus] * keeps_corpus]):
            return False
    return True


def check_coverage() -> bool:
    programs = build_native("unit-coverage", "sim-coverage")
    unit, folder = programs / "unit-coverage", BUILD / "coverage"
    shutil.rmtree(folder, ignore_errors=True)
    runs: list[Command] = [
        [unit, "--gtest_brief=1"],
        [programs / "sim-coverage", "--count", str(COVERAGE_SEEDS)],
    ]
    if not all(run_program(run, LLVM_PROFILE_FILE=f"{folder}/%p.profraw") for run in runs):
        return False
    profile = folder / "merged.profdata"
    subprocess.run([tool("llvm-profdata"), "merge", "-o", profile, *folder.glob("*.profraw")], check=True)

    def llvm_cov(*words: str) -> str:
        command: Command = [tool("llvm-cov"), *words, f"-instr-profile={profile}", unit, "core-cpp"]
        return subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=True).stdout

    (folder / "lines.txt").write_text(llvm_cov("show"))
    report = json.loads(llvm_cov("export", "-summary-only"))["data"][0]
    for file in report["files"]:
        if missed := file["summary"]["lines"]["count"] - file["summary"]["lines"]["covered"]:
            print(f"{missed:5} not run in {Path(file['filename']).relative_to(CHECKOUT)}")
    lines = report["totals"]["lines"]
    print(f"{lines['covered']} of {lines['count']} lines ran: {lines['percent']:.1f}%", end=" ")
    print(f"(at least {LEAST_COVERAGE:.0f}% must). Each line's count is in {folder / 'lines.txt'}")
    return bool(lines["percent"] >= LEAST_COVERAGE)
