# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How much the kernel holds, for tests of what is left behind."""

from pathlib import Path


def _fields(file: str) -> dict[str, int]:
    lines = (line.split() for line in Path(file).read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines}


def pinned_pages() -> int:
    Path("/proc/sys/vm/stat_refresh").write_text("1")  # or each CPU's last second is missing
    counts = _fields("/proc/vmstat")
    return counts["nr_foll_pin_acquired"] - counts["nr_foll_pin_released"]


def kernel_kibibytes() -> int:
    """Memory that is in use, but neither a process's nor a cache."""
    Path("/proc/sys/vm/drop_caches").write_text("2")
    for shrink in Path("/sys/kernel/slab").glob("kmalloc-*/shrink"):
        shrink.write_text("1")
    Path("/proc/sys/vm/stat_refresh").write_text("1")
    # Free pages that wait on a CPU's own list are not in MemFree.
    zones = Path("/proc/zoneinfo").read_text().splitlines()
    waiting = 4 * sum(int(line.split()[1]) for line in zones if "count:" in line)
    sizes = _fields("/proc/meminfo")
    others = ("MemFree", "AnonPages", "Cached", "Buffers", "SReclaimable")
    return sizes["MemTotal"] - sum(sizes[name] for name in others) - waiting
