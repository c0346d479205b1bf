# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernels that a guest can boot, and where each comes from."""

import re
from dataclasses import dataclass
from pathlib import Path

from .common import CACHE, RigError, locked
from .root import BOOKWORM, TRIXIE, Root, guest_root


@dataclass(frozen=True)
class Kernel:
    name: str  # as given to --kernel
    release: str  # as uname -r prints it
    image: Path
    modules: Path  # its folder under /lib/modules, on the host
    headers: Path  # its Kbuild folder, as a path inside builder
    builder: Root  # the root whose compiler builds modules for it
    shared: tuple[Path, ...] = ()  # host folders that such a build reads

    @property
    def cache(self) -> Path:
        return CACHE / "boot" / self.release


def find_kernel(name: str) -> Kernel:
    if name == "6.1":
        BOOKWORM.require(["g++", "make", "kmod", "xz-utils"])
        return debian_kernel(name, BOOKWORM)
    if re.fullmatch(r"\d+\.\d+", name):
        return debian_kernel(name, guest_root())
    raise RigError(f"--kernel {name}: not a series such as 6.12")


def debian_kernel(series: str, root: Root) -> Kernel:
    """The newest kernel of a series, installed in root on first use."""

    def newest(packages: set[str]) -> str | None:
        pattern = rf"linux-image-({re.escape(series)}\.[\d.-]+(?:\+deb\d+)?-amd64)"
        releases = [found[1] for name in packages if (found := re.fullmatch(pattern, name))]
        return max(releases, key=lambda r: [int(n) for n in re.findall(r"\d+", r)], default=None)

    release = newest(root.packages())
    if release is None:
        with locked(root.home):
            root.update_lists()
            release = newest(set(root.output(["apt-cache", "pkgnames", "linux-image-"]).split()))
        if release is None:
            raise RigError(f"Debian {root.suite} has no Linux {series}")
        packages = [f"linux-image-{release}", f"linux-headers-{release}"]
        root.require(packages, backports=root == TRIXIE and series != "6.12")
    return Kernel(
        name=series,
        release=release,
        image=root.tree / "boot" / f"vmlinuz-{release}",
        modules=root.tree / "usr/lib/modules" / release,
        headers=Path("/usr/src") / f"linux-headers-{release}",
        builder=root,
    )
