# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernel's trace buffer."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

TRACING = Path("/sys/kernel/tracing")


@contextlib.contextmanager
def traced(events: str) -> Iterator[Path]:
    """Record one group of events into an empty buffer, and yield the file that shows it."""
    trace, switch = TRACING / "trace", TRACING / "events" / events / "enable"
    (TRACING / "options/record-cmd").write_text("0")  # QEMU can botch its patching of the scheduler
    trace.write_text("")
    switch.write_text("1")
    try:
        yield trace
    finally:
        switch.write_text("0")
