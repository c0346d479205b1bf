# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the kernel has logged since some moment."""

import contextlib
import os


class KernelLog(contextlib.AbstractContextManager["KernelLog"]):
    def __init__(self) -> None:
        self._descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._descriptor, 0, os.SEEK_END)

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def take(self, containing: str = "") -> list[str]:
        """The messages since the last call."""
        messages = []
        with contextlib.suppress(BlockingIOError):
            while record := os.read(self._descriptor, 8192).decode(errors="replace"):
                messages.append(record.split(";", 1)[1].splitlines()[0])
        return [message for message in messages if containing in message]
