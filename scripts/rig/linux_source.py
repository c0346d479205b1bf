# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the rig takes from Debian's linux-source package: two kernels and the selftests."""

import shutil
from collections.abc import Callable
from pathlib import Path

from .common import BUILD, CACHE, CHECKOUT, JOBS, RigError, locked, read_list, step
from .root import compilers_root, guest_root

PACKAGE = "linux-source-7.3"
CONFIG = CHECKOUT / "tests/debug/kernel.config"
CLIENTS_CONFIG = CHECKOUT / "tests/debug/clients.config"
DEBUG_TREE = CACHE / "debug-kernel"
CFI_CONFIG = CHECKOUT / "tests/install/cfi.config"
CFI_TREE = CACHE / "cfi-kernel"
SELFTESTS = BUILD / "selftests"
# KASAN doubles a file's build time, and slows the guest. No object of the driver's reaches these.
UNCHECKED = "arch/% fs/% kernel/bpf/% kernel/events/% kernel/trace/% drivers/pci/% drivers/tty/%"
# SMB Direct does handle them.
CHECKED_ANYWAY = "fs/smb/%"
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


def make_debug_kernel(title: str, *arguments: str) -> None:
    source = source_tree()
    # In the environment, so that the kernel's own exceptions still apply.
    command = [f"KASAN_SANITIZE=$(if $(filter {UNCHECKED},$(filter-out {CHECKED_ANYWAY},$(obj)/)),n)"]
    command += ["make", f"-j{JOBS}", "-C", str(source), f"O={DEBUG_TREE}", *arguments]
    step(title, guest_root().command(command, shared=[source, DEBUG_TREE]), DEBUG_TREE / "build.log")


def configure(tree: Path, make: Callable[..., object], title: str, options: list[str]) -> set[str]:
    """Configure the kernel in tree with options, and return them with all that they bring."""
    wanted = tree / "wanted.config"
    wanted.write_text("\n".join(options) + "\n")
    make(title, f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig")
    taken = set(read_list(tree / ".config"))
    if refused := sorted(set(options) - taken):
        raise RigError(f"the kernel's configuration does not take {' '.join(refused)}")
    return taken


def debug_options() -> list[str]:
    return read_list(CONFIG) + read_list(CLIENTS_CONFIG)


def is_current(stamp: Path) -> bool:
    try:
        return read_list(stamp) == debug_options()
    except FileNotFoundError:
        return False


def debug_tree() -> Path:
    """The debug kernel's build tree, up to date but for the modules of clients.config."""
    stamp, options = DEBUG_TREE / "built-from", debug_options()
    source_tree()  # modules are built against it too
    if is_current(stamp):  # asked without the lock, which the build of the clients holds for minutes
        return DEBUG_TREE
    with locked(DEBUG_TREE):
        if is_current(stamp):
            return DEBUG_TREE
        DEBUG_TREE.mkdir(exist_ok=True)
        for old in DEBUG_TREE.glob("*built-from"):
            old.unlink()
        title = "configuring the debug kernel"
        basic = configure(DEBUG_TREE, make_debug_kernel, title, read_list(CONFIG))
        added = configure(DEBUG_TREE, make_debug_kernel, f"{title}'s RDMA clients", options) - basic
        make_debug_kernel("building the debug kernel (once; a quarter of an hour on two cores)", "bzImage")
        # An option that is emptied on the command line hides its module from the makefiles alone.
        # The image and the headers still provide for it, so it can be built later.
        hidden = sorted(option.removesuffix("m") for option in added if option.endswith("=m"))
        make_debug_kernel("building the debug kernel's modules (once)", *hidden, "modules")
        stamp.write_text("\n".join(options))
    return DEBUG_TREE


def build_debug_clients() -> None:
    """Add the modules of clients.config to the debug kernel. Its image stays as it is."""
    stamp = debug_tree() / "clients-built-from"
    with locked(DEBUG_TREE):
        if not is_current(stamp):
            make_debug_kernel("building the debug kernel's RDMA clients (once)", "modules")
            stamp.write_text("\n".join(debug_options()))


def make_cfi_kernel(title: str, *arguments: str) -> None:
    source = source_tree()
    command = ["make", f"-j{JOBS}", "-C", str(source), f"O={CFI_TREE}", "LLVM=1", *arguments]
    step(title, compilers_root().command(command, shared=[source, CFI_TREE]), CFI_TREE / "build.log")


def cfi_tree() -> Path:
    """The build tree of the kernel that clang builds with LTO and kCFI, up to date."""
    stamp, options = CFI_TREE / "built-from", read_list(CFI_CONFIG)
    source_tree()  # modules are built against it too
    with locked(CFI_TREE):
        if not stamp.exists() or read_list(stamp) != options:
            CFI_TREE.mkdir(exist_ok=True)
            stamp.unlink(missing_ok=True)
            configure(CFI_TREE, make_cfi_kernel, "configuring the kCFI kernel", options)
            make_cfi_kernel("building the kCFI kernel (once)", "bzImage", "modules")
            stamp.write_text("\n".join(options))
    return CFI_TREE
