# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A firewall in user space that accepts every packet of netfilter queue 0. Run it as a program."""

import socket
import struct

NETLINK_NETFILTER, SOL_NETLINK, NETLINK_NO_ENOBUFS = 12, 270, 5
PACKET, VERDICT, CONFIG = 0x300, 0x301, 0x302
BIND, COPY_METADATA, ACCEPT = 1, 1, 1


def message(kind: int, attribute: int, value: bytes) -> bytes:
    body = bytes(4) + struct.pack("=HH", 4 + len(value), attribute) + value + bytes(-len(value) % 4)
    return struct.pack("=IHHII", 16 + len(body), kind, 1, 0, 0) + body


def main() -> None:
    queue = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    queue.setsockopt(SOL_NETLINK, NETLINK_NO_ENOBUFS, 1)
    queue.send(message(CONFIG, 1, struct.pack("!BxH", BIND, 0)))
    queue.send(message(CONFIG, 2, struct.pack("!IB", 0, COPY_METADATA)))
    print("ready", flush=True)
    while received := queue.recv(4096):
        if struct.unpack_from("=H", received, 4)[0] == PACKET:
            packet_id = received[24:28]  # the first attribute starts with it
            queue.send(message(VERDICT, 2, struct.pack("!I", ACCEPT) + packet_id))


if __name__ == "__main__":
    main()
