# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Exchange RDS messages, RDMA writes and RDMA reads between two local addresses, and check the data."""

import argparse
import contextlib
import ctypes
import random
import socket
import struct
import sys
from collections.abc import Iterator

# From linux/rds.h
SOL_RDS = 276
FREE_MR, TRANSPORT, TRANSPORT_IB = 3, 8, 0
CMSG_RDMA_ARGS, CMSG_RDMA_DEST, CMSG_RDMA_MAP, CMSG_RDMA_STATUS = 1, 2, 3, 4
READWRITE, FENCE, INVALIDATE, NOTIFY_ME = 0x1, 0x2, 0x4, 0x20

LARGEST_MESSAGE = 64 << 10
LARGEST_REGION = 512 << 10
LONGEST_SILENCE = 10  # seconds

Buffer = ctypes.Array[ctypes.c_char]


def check(received: bytes, expected: bytes, what: str) -> None:
    if received != expected:
        sys.exit(f"wrong data in {what} of {len(expected)} bytes")


class End:
    def __init__(self, address: str) -> None:
        self.socket = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
        self.socket.setsockopt(SOL_RDS, TRANSPORT, TRANSPORT_IB)
        self.socket.bind((address, 0))

    def send(self, to: "End", data: bytes, *control: tuple[int, int, bytes]) -> None:
        self.socket.sendmsg([data], control, 0, to.socket.getsockname())

    def receive(self) -> tuple[bytes, dict[int, bytes]]:
        """A message or a notification, and its control messages by type."""
        data, control, _, _ = self.socket.recvmsg(LARGEST_MESSAGE, 256)
        return data, {kind: value for _, kind, value in control}

    def start_rdma(self, to: "End", cookie: bytes, local: Buffer, flags: int) -> None:
        """Write local to the region that cookie names or, without READWRITE, read it. A message follows."""
        vector = (ctypes.c_uint64 * 2)(ctypes.addressof(local), len(local))
        arguments = struct.pack("8s6Q", cookie, 0, len(local), ctypes.addressof(vector), 1, flags, 0)
        self.send(to, b"done", (SOL_RDS, CMSG_RDMA_ARGS, arguments))

    def rdma_status(self) -> int:
        _token, status = struct.unpack_from("Qi", self.receive()[1][CMSG_RDMA_STATUS])
        return status

    def rdma(self, to: "End", cookie: bytes, local: Buffer, flags: int) -> None:
        self.start_rdma(to, cookie, local, flags | NOTIFY_ME)
        if status := self.rdma_status():
            sys.exit(f"an RDMA operation ended with status {status}")
        check(to.receive()[0], b"done", "the message after an RDMA operation")


def exchange_messages(near: End, far: End, chance: random.Random) -> None:
    for sender, receiver in ((near, far), (far, near)):
        messages = [chance.randbytes(chance.randint(1, limit)) for limit in (100, 5000, LARGEST_MESSAGE)]
        for message in messages:
            sender.send(receiver, message)
        for message in messages:
            check(receiver.receive()[0], message, "a message")


@contextlib.contextmanager
def offered(region: Buffer, near: End, far: End) -> Iterator[bytes]:
    """Register region at the far end, and return the cookie that the near end receives for it."""
    mapping = struct.pack("4Q", ctypes.addressof(region), len(region), 0, READWRITE)
    far.send(near, b"region", (SOL_RDS, CMSG_RDMA_MAP, mapping))
    cookie = near.receive()[1][CMSG_RDMA_DEST]
    try:
        yield cookie
    finally:
        # Only this reaches a device that is being removed. RDS would wait for ever for the region.
        far.socket.setsockopt(SOL_RDS, FREE_MR, struct.pack("8sQ", cookie, INVALIDATE))


def write_and_read(near: End, far: End, region: Buffer, cookie: bytes, chance: random.Random) -> None:
    local = ctypes.create_string_buffer(chance.randbytes(len(region)), len(region))
    near.rdma(far, cookie, local, READWRITE)
    check(region.raw, local.raw, "an RDMA write")
    region.raw = chance.randbytes(len(region))
    near.rdma(far, cookie, local, FENCE)
    check(local.raw, region.raw, "an RDMA read")


def move(size: int, near: End, far: End, chance: random.Random) -> None:
    """Move at least size bytes each way by RDMA, with a new region for each round."""
    while size > 0:
        exchange_messages(near, far, chance)
        region = ctypes.create_string_buffer(chance.randint(1, LARGEST_REGION))
        with offered(region, near, far) as cookie:
            write_and_read(near, far, region, cookie, chance)
        size -= len(region)


def move_until_broken(near: End, far: End, chance: random.Random) -> None:
    """Keep one region, because RDS waits for ever for a registration that it posts while it reconnects."""
    exchange_messages(near, far, chance)
    region = ctypes.create_string_buffer(LARGEST_REGION)
    with offered(region, near, far) as cookie:
        # RDS cannot close a broken connection while a region is registered through it.
        for end in (near, far):
            end.socket.settimeout(LONGEST_SILENCE)
        while True:
            write_and_read(near, far, region, cookie, chance)
            exchange_messages(near, far, chance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("addresses", nargs=2)
    parser.add_argument("--size", type=int, help="stop after this many bytes each way by RDMA")
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()

    near, far = map(End, options.addresses)
    chance = random.Random(options.seed)
    if options.size is None:
        move_until_broken(near, far, chance)
    else:
        move(options.size, near, far, chance)


if __name__ == "__main__":
    main()
