# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the rig takes from Debian's linux-source package: the debug kernel and the selftests."""

import shutil
from pathlib import Path

from .common import BUILD, CACHE, CHECKOUT, JOBS, RigError, locked, read_list, step
from .root import guest_root

PACKAGE = "linux-source-7.3"
CONFIG = CHECKOUT / "tests/debug/kernel.config"
SELFTESTS = BUILD / "selftests"
# KASAN doubles a file's build time, and slows the guest. No object of the driver's reaches these.
UNCHECKED = "arch/% fs/% kernel/bpf/% kernel/events/% kernel/trace/% drivers/pci/% drivers/tty/%"
UNPACK = f"""
cd /tmp
apt-get download {PACKAGE}
dpkg-deb --fsys-tarfile ./*.deb | tar -xO ./usr/src/{PACKAGE}.tar.xz |
    tar -xJ --no-same-owner --strip-components=1 -C "$1"
"""


def source_tree() -> Path:
    tree = CACHE / PACKAGE
    with locked(tree):
        if not tree.exists():
            draft = CACHE / f"{PACKAGE}.new"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            root = guest_root()
            with locked(root.home):
                root.update_lists()
            unpack = root.command(["bash", "-eo", "pipefail", "-c", UNPACK, "-", draft], shared=[draft])
            step(f"unpacking {PACKAGE} (once)", unpack, CACHE / f"{PACKAGE}.log")
            draft.rename(tree)
    return tree


def copy_selftests() -> None:
    """Put the kernel's rxe selftests where a guest can see them."""
    for name in ("rdma", "kselftest"):
        shutil.copytree(
            source_tree() / "tools/testing/selftests" / name, SELFTESTS / name, dirs_exist_ok=True
        )


def debug_tree() -> Path:
    """The debug kernel's build tree, brought up to date with its configuration."""
    tree = CACHE / "debug-kernel"
    stamp = tree / "built-from"
    wanted = read_list(CONFIG)
    source = source_tree()  # modules are built against it too
    with locked(tree):
        if stamp.exists() and read_list(stamp) == wanted:
            return tree
        stamp.unlink(missing_ok=True)
        tree.mkdir(exist_ok=True)

        def make(title: str, *goals: str) -> None:
            # In the environment, so that the kernel's own exceptions still apply.
            command = [f"KASAN_SANITIZE=$(if $(filter {UNCHECKED},$(obj)/),n)"]
            command += ["make", f"-j{JOBS}", "-C", str(source), f"O={tree}", *goals]
            step(title, guest_root().command(command, shared=[source, tree]), tree / "build.log")

        make("configuring the debug kernel", f"KCONFIG_ALLCONFIG={CONFIG}", "allnoconfig")
        if refused := sorted(set(wanted) - set(read_list(tree / ".config"))):
            raise RigError(f"the debug kernel's configuration does not take {' '.join(refused)}")
        make("building the debug kernel (once; a quarter of an hour on two cores)", "bzImage", "modules")
        stamp.write_text("\n".join(wanted))
    return tree
