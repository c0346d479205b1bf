# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""taps.py IP QUEUES: bridge two taps in this namespace, and pass their queues back over standard input."""

import fcntl
import os
import socket
import struct
import subprocess
import sys

TUNSETIFF = 0x400454CA
IFF_TAP, IFF_MULTI_QUEUE, IFF_NO_PI, IFF_VNET_HDR = 0x2, 0x100, 0x1000, 0x4000
TAPS = ("tap0", "tap1")


def open_queue(tap: str) -> int:
    queue = os.open("/dev/net/tun", os.O_RDWR)
    flags = IFF_TAP | IFF_MULTI_QUEUE | IFF_NO_PI | IFF_VNET_HDR
    fcntl.ioctl(queue, TUNSETIFF, struct.pack("16sH22x", tap.encode(), flags))
    return queue


def main(ip: str, count: str) -> None:
    queues = [open_queue(tap) for tap in TAPS for _ in range(int(count))]
    commands = ["link add bridge0 up type bridge mcast_snooping 0"]
    commands += [f"link set {tap} master bridge0 up" for tap in TAPS]
    subprocess.run([ip, "-batch", "-"], input="\n".join(commands), text=True, check=True)
    socket.send_fds(socket.socket(fileno=0), [b"."], queues)


if __name__ == "__main__":
    main(*sys.argv[1:])
