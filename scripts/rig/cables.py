# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cables between two guests, and the NICs at their ends."""

import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from .common import RIG, RigError, tool

QUEUES = 2
# QEMU's device for each model.
NICS = {
    "virtio": "virtio-net-pci",
    "virtio-multiqueue": f"virtio-net-pci,mq=on,vectors={2 * QUEUES + 2}",
    "e1000e": "e1000e",
}


@dataclass(frozen=True)
class Plug:
    """One end of a cable, and the NIC that it goes into."""

    backend: str
    device: str
    descriptors: Sequence[int]

    @property
    def serves_one_boot(self) -> bool:
        """QEMU leaves a tap's further queues detached, and the next QEMU aborts on that."""
        return len(self.descriptors) > 1

    def arguments(self, name: str) -> list[str]:
        return ["-netdev", f"{self.backend},id={name}", "-device", f"{self.device},netdev={name},romfile="]


def bridged_taps() -> list[int]:
    """The queues of two taps. They are in a namespace of their own, which lasts while they are open."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [tool("unshare"), "--map-root-user", "--net", sys.executable, str(RIG / "taps.py")]
        command += [tool("ip"), str(QUEUES)]
        if subprocess.run(command, stdin=theirs.fileno(), check=False).returncode:
            raise RigError("several queues need /dev/net/tun and a user namespace")
        return list(socket.recv_fds(ours, 1, 2 * QUEUES)[1])


def cable(number: int, nic: str) -> list[Plug]:
    """Only a tap gives QEMU's NICs several queues, and passes their offloads on."""
    devices = [f"{NICS[nic]},mac=52:54:00:00:0{number}:0{side}" for side in (1, 2)]
    if nic == "virtio-multiqueue":
        taps = bridged_taps()
        sides = (taps[:QUEUES], taps[QUEUES:])
        return [
            Plug(f"tap,fds={':'.join(map(str, queues))}", device, queues)
            for device, queues in zip(devices, sides, strict=True)
        ]
    ends = [end.detach() for end in socket.socketpair()]
    return [Plug(f"socket,fd={end}", device, [end]) for device, end in zip(devices, ends, strict=True)]
