# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernel's SCSI target, which SRP and iSER share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from scenarios import MIB, wait_for_path

TARGET = Path("/sys/kernel/config/target")
MODULES = "sd_mod target_core_file"


@contextlib.contextmanager
def configured(*folders: Path) -> Iterator[None]:
    """Make folders of configfs in order, and remove them in reverse."""
    with contextlib.ExitStack() as undo:
        for folder in folders:
            folder.mkdir()
            undo.callback(folder.rmdir)
        yield


@contextlib.contextmanager
def linked(link: Path, target: Path) -> Iterator[None]:
    link.symlink_to(target)
    try:
        yield
    finally:
        link.unlink()


@contextlib.contextmanager
def exported(group: Path, file: Path) -> Iterator[Path]:
    """Make a portal group whose only logical unit is stored in file, and return that unit."""
    disk, unit = TARGET / "core/fileio_0/disk", group / "lun/lun_0"
    with configured(disk.parent, disk, group.parent, group, unit):
        (disk / "control").write_text(f"fd_dev_name={file},fd_dev_size={16 * MIB}")
        (disk / "enable").write_text("1")
        with linked(unit / "disk", disk):
            yield unit


def wait_for_disk() -> Path:
    """The guest has no other SCSI disk. The scan links to its queue last, once it can be opened."""
    return Path("/dev", wait_for_path("/sys/block/sd*/queue").parent.name)
