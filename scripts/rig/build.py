# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Incremental builds of what a guest runs: on the host's CPU, with the guest's compiler."""

import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .common import BUILD, CACHE, CHECKOUT, JOBS, RIG, Command, RigError, digest, fingerprint, locked, step
from .kernel import Kernel
from .root import guest_root

MODULE_FOLDERS = ("kernel", "core-cpp", "uapi")
RELEASE = "0fc1d122a222131702312c6a3e12435419a84c29"  # version 0.1.0, with which this one must interoperate
KBUILD_OUTPUT = re.compile(r"^\.|\.(o|ko|mod|mod\.c|d|order|symvers)$")
WARNING = re.compile(r"\bwarning:", re.IGNORECASE)

# Every checkout builds under one name, so that ccache, where a root has it, serves them all.
COMPILER_CACHE = CACHE / "ccache"
CACHED_MAKE = """
mkdir /tmp/rxe-cpp
mount --bind "$1" /tmp/rxe-cpp
export CCACHE_DIR="$2" PATH="/usr/lib/ccache:$PATH"
shift 2
exec "$@" M=/tmp/rxe-cpp modules
"""


@dataclass(frozen=True)
class Variant:
    """One way to build the module."""

    suffix: str = ""  # of the build's folder
    module: str = "rdma_rxe.ko"
    make_flags: Sequence[str] = ()
    test_files: Sequence[str] = ()  # patterns
    commit: str = ""  # instead of the checkout's files


PLAIN = Variant()
KUNIT = Variant("-kunit", make_flags=["RXE_KUNIT=1"], test_files=["tests/kunit/*"])
TWIN = Variant("-twin", "rdma_twin.ko", ["RXE_TWIN=1"], ["tests/bench/Kbuild"])
RELEASED = Variant("-released", commit=RELEASE)


def sources(*patterns: str, tree: Path = CHECKOUT) -> list[Path]:
    files = (file for pattern in patterns for file in tree.glob(pattern))
    return [file for file in files if file.is_file() and not KBUILD_OUTPUT.search(file.name)]


def module_sources(tree: Path = CHECKOUT) -> list[Path]:
    return sources("Kbuild", *(f"{folder}/**/*" for folder in MODULE_FOLDERS), tree=tree)


def export(commit: str, folder: Path, *paths: str) -> Path:
    """The paths, or all files, as they were at commit."""
    tree = folder / commit
    tree.mkdir(parents=True, exist_ok=True)
    archive = ["git", "-C", str(CHECKOUT), "archive", commit, *paths]
    files = subprocess.run(archive, stdout=subprocess.PIPE, check=False)
    if files.returncode:
        raise RigError(f"this clone lacks commit {commit}; fetch the whole history")
    subprocess.run(["tar", "-xC", tree], input=files.stdout, check=True)
    return tree


def mirror(files: list[Path], folder: Path, tree: Path = CHECKOUT) -> None:
    """Link files into folder: before Linux 6.13, Kbuild can only write beside the sources."""
    links = {folder / file.relative_to(tree): file for file in files}
    for old in list(folder.rglob("*")):
        if old.is_symlink() and links.get(old) != old.readlink():
            old.unlink()
    for link, file in links.items():
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)


def build_module(kernel: Kernel, variant: Variant = PLAIN) -> Path:
    """Build the module for kernel, and refuse any compiler, objtool or modpost warning."""
    folder = BUILD / "module" / (kernel.release + variant.suffix)
    module, stamp = folder / variant.module, folder / "built-from"
    with locked(folder):
        tree = CHECKOUT
        if variant.commit:
            tree = export(variant.commit, BUILD / "commits", "Kbuild", *MODULE_FOLDERS)
        files = module_sources(tree) + sources(*variant.test_files)
        state = fingerprint([*files, kernel.image])
        if module.exists() and stamp.exists() and stamp.read_text() == state:
            return module
        stamp.unlink(missing_ok=True)
        mirror(files, folder, tree)
        COMPILER_CACHE.mkdir(exist_ok=True)
        start = time.time()
        make = ["make", f"-j{JOBS}", "-C", str(kernel.headers), "KCFLAGS=-Werror"]
        make += ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"] if kernel.arm64 else []
        make += [*kernel.make_flags, *variant.make_flags]
        log = folder / "build.log"
        try:
            script: Command = ["sh", "-ec", CACHED_MAKE, "sh", folder, COMPILER_CACHE, *make]
            command = kernel.builder.command(script, shared=[COMPILER_CACHE, *kernel.shared])
            step(f"building the module for {kernel.release}", command, log)
        finally:
            warnings = [line for line in log.read_text().splitlines() if WARNING.search(line)]
            if warnings:
                discard_objects(folder, since=start)
        if warnings:
            raise RigError("the module's build warned:\n" + "\n".join(warnings))
        stamp.write_text(state)
    return module


def discard_objects(folder: Path, since: float) -> None:
    """Make the next build repeat this one's work, and so its warnings."""
    for output in [*folder.rglob("*.o"), *folder.glob("*.ko"), *folder.glob("Module.symvers")]:
        if output.stat().st_mtime >= since:
            output.unlink()


def build_small_module(kernel: Kernel, source: Path) -> Path:
    """Build the module that the folder source is named for, once for all checkouts."""
    files = sorted(sources("*", tree=source))
    name = digest([file.read_bytes() for file in files], fingerprint([kernel.image]))
    folder = CACHE / "modules" / f"{source.name}-{name}"
    module, stamp = folder / f"{source.name}.ko", folder / "built"
    with locked(folder):
        if not stamp.exists():
            folder.mkdir(exist_ok=True)
            for file in files:
                shutil.copy(file, folder)
            make: Command = ["make", "-C", kernel.headers, *kernel.make_flags, f"M={folder}", "modules"]
            command = kernel.builder.command(make, shared=[folder, *kernel.shared])
            step(f"building {module.name} for {kernel.release} (once)", command, folder / "build.log")
            stamp.touch()
    return module


def build_stale_int3(kernel: Kernel) -> Path:
    return build_small_module(kernel, RIG / "stale_int3")


def build_programs() -> Path:
    """Build tests/guest/CMakeLists.txt, and return the folder that holds its programs."""
    if (BUILD / "provider/stage").exists():
        build_provider()  # some of them then use its header, which may be out of date
    project, folder = CHECKOUT / "tests/guest", BUILD / "guest"
    script = '[ -e "$2/build.ninja" ] || cmake -G Ninja -S "$1" -B "$2"; ninja -C "$2" -j "$3"'
    with locked(folder):
        command = guest_root().command(["sh", "-ec", script, "sh", project, folder, JOBS])
        step("building the guest's programs", command, BUILD / "guest.log")
    return folder


def build_provider(debian: str = "trixie") -> Path:
    """Build the patched rdma-core, and return the tree to lay over the guest's root."""
    name = "provider" if debian == "trixie" else f"provider-{debian}"
    command: Command = [CHECKOUT / "scripts/provider", "--debian", debian]
    with locked(BUILD / f"{name}-for-guest"):
        step("building the provider", command, BUILD / f"{name}.log")
    return BUILD / name / "stage"


def build_packages() -> None:
    step("building the Debian packages", [CHECKOUT / "scripts/deb"], BUILD / "deb.log")


def build_forky_packages() -> None:
    command: Command = [CHECKOUT / "scripts/deb", "--debian", "forky"]
    step("building the packages for Debian testing", command, BUILD / "deb-forky.log")


def build_released_packages() -> None:
    """Build the last release's packages with its own scripts, and link their folder as build/deb-released."""
    link = BUILD / "deb-released"
    if not link.exists():
        tree = export(RELEASE, BUILD / "released")
        step("building the last release's packages", [tree / "scripts/deb"], BUILD / "deb-released.log")
        link.unlink(missing_ok=True)
        link.symlink_to(tree / "build/deb")


def build_rpm() -> None:
    step("building the RPM package", [CHECKOUT / "scripts/rpm"], BUILD / "rpm.log")


def archive_head() -> None:
    """Pack what a clone would hold. A worktree cannot be cloned inside a root, which lacks its repository."""
    options = ["--prefix=rxe-cpp/", f"--output={BUILD}/head.tar"]
    step("packing HEAD", ["git", "-C", CHECKOUT, "archive", *options, "HEAD"], BUILD / "head.log")
