# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernels that a guest can boot, and where each comes from."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .common import CACHE, RigError, digest, fingerprint, locked, read_list
from .linux_source import cfi_tree, debug_tree
from .root import BOOKWORM, CROSS_TO_ARM64, MORE_KERNELS, Root, arm64_root, compilers_root, guest_root

MAIN_KERNELS = ("6.12", "7.3")


@dataclass(frozen=True)
class Kernel:
    release: str  # as uname -r prints it
    image: Path
    modules: Path  # its folder under /lib/modules, on the host
    headers: Path  # its Kbuild folder, as a path inside builder
    builder: Root  # the root whose compiler builds modules for it
    shared: tuple[Path, ...] = ()  # host folders that such a build reads
    acpi: bool = True
    make_flags: tuple[str, ...] = ()  # that choose its compiler

    @property
    def arm64(self) -> bool:
        return self.release.endswith("-arm64")

    def user_space(self, debian: str) -> Root:
        return arm64_root() if self.arm64 else guest_root(debian)


def find_kernel(name: str) -> Kernel:
    if name == "6.1":
        BOOKWORM.require(["g++", "make", "kmod", "mount", "xz-utils"])
        return debian_kernel(name, BOOKWORM)
    if name == "6.12-arm64":
        CROSS_TO_ARM64.require(["g++-aarch64-linux-gnu", "make", "kmod", "mount", "pahole", "xz-utils"])
        kernel = debian_kernel("6.12", CROSS_TO_ARM64, "arm64")
        version = kernel.release.removesuffix("-arm64")
        CROSS_TO_ARM64.require([f"linux-headers-{version}-common", f"linux-kbuild-{version}"])
        return kernel
    if name in MAIN_KERNELS:
        return debian_kernel(name, guest_root())
    if found := re.fullmatch(r"(\d+\.\d+)(-rt)?", name):
        MORE_KERNELS.require(["ccache", "g++", "make", "kmod", "mount", "pahole", "xz-utils"])
        return debian_kernel(found[1], MORE_KERNELS, "rt-amd64" if found[2] else "amd64")
    if name == "debug":
        return built_kernel(debug_tree())
    if name == "cfi":
        return built_kernel(cfi_tree())
    if Path(name).is_dir():
        return built_kernel(Path(name).resolve())
    raise RigError(f"--kernel {name}: not a series such as 6.12 or 7.3-rt, `debug`, `cfi` or a build tree")


def built_kernel(tree: Path) -> Kernel:
    """The kernel in a build tree, with its modules installed into the cache."""
    image, order = tree / "arch/x86/boot/bzImage", tree / "modules.order"
    if not image.exists() or not order.exists():
        raise RigError(f"{tree} holds no x86-64 kernel with modules; run `make bzImage modules`")
    release = (tree / "include/config/kernel.release").read_text().strip()
    # The tree names its source as the link does, so no further link is followed.
    source = tree / "source"
    shared = (tree, Path(os.path.normpath(tree / source.readlink()))) if source.is_symlink() else (tree,)
    objects = [tree / name for name in order.read_text().split()]
    built = [file.with_suffix(".ko") for file in objects]
    prefix = CACHE / "modules" / digest(tree)
    modules = prefix / "lib/modules" / release
    with locked(prefix):
        state, stamp = fingerprint([image, *filter(Path.exists, built)]), prefix / "built-from"
        if not stamp.exists() or stamp.read_text() != state:
            shutil.rmtree(prefix, ignore_errors=True)
            for file in filter(Path.exists, [*built, *tree.glob("modules.*")]):
                folder = modules / "kernel" if file.suffix == ".ko" else modules
                (folder / file.relative_to(tree)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, folder / file.relative_to(tree))
            guest_root().output(["depmod", "--basedir", prefix, release], shared=[prefix])
            stamp.write_text(state)
    options = read_list(tree / ".config")
    acpi = "CONFIG_ACPI=y" in options
    if "CONFIG_CC_IS_CLANG=y" in options:
        return Kernel(release, image, modules, tree, compilers_root(), shared, acpi, ("LLVM=1",))
    return Kernel(release, image, modules, tree, guest_root(), shared, acpi)


def debian_kernel(series: str, root: Root, flavour: str = "amd64") -> Kernel:
    """The newest kernel of a series, installed in root on first use."""

    def newest(packages: set[str]) -> str | None:
        pattern = rf"linux-image-({re.escape(series)}\.[\d.-]+(?:\+deb\d+)?-{flavour})(:\w+)?"
        releases = [found[1] for name in packages if (found := re.fullmatch(pattern, name))]
        releases.sort(key=lambda release: [int(n) for n in re.findall(r"\d+", release)])
        return releases[-1] if releases else None

    release = newest(root.packages())
    if release is None:
        with locked(root.home):
            root.update_lists()
            release = newest(set(root.output(["apt-cache", "pkgnames", "linux-image-"]).split()))
        if release is None:
            raise RigError(f"Debian {root.suite} has no Linux {series}")
        foreign = ":arm64" if flavour == "arm64" else ""
        packages = [f"linux-{part}-{release}{foreign}" for part in ("image", "headers")]
        root.require(packages, backports=root.backports and series != "6.12")
    return Kernel(
        release=release,
        image=root.tree / "boot" / f"vmlinuz-{release}",
        modules=root.tree / "usr/lib/modules" / release,
        headers=Path("/usr/src") / f"linux-headers-{release}",
        builder=root,
    )
