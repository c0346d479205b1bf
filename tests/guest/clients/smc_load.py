# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Stream data both ways over an SMC connection between two local addresses, and check it."""

import argparse
import os
import random
import socket
import sys
import threading

AF_SMC = 43
SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33
BLOCK = 1 << 20


def bound_socket(address: str, buffer: int) -> socket.socket:
    # Python knows no addresses of the family AF_SMC. They are IPv4's, so it is told that instead.
    made = socket.socket(socket.AF_INET, fileno=socket.socket(AF_SMC).detach())
    for option in (SO_SNDBUFFORCE, SO_RCVBUFFORCE):
        made.setsockopt(socket.SOL_SOCKET, option, buffer)
    made.bind((address, 0))
    return made


def connect(addresses: list[str], buffer: int) -> tuple[socket.socket, socket.socket]:
    near, listener = (bound_socket(address, buffer) for address in addresses)
    with listener:
        listener.listen()
        # SMC's client drops the server's CONFIRM LINK if that comes before it has begun to wait, and both
        # then fall back to TCP. So the server's worker must not preempt it.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        near.connect(listener.getsockname())
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        far, _ = listener.accept()
    for end in (near, far):
        # SMC settles for a smaller buffer if it must, and reports twice the size that it took.
        taken = end.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
        if taken != buffer:
            sys.exit(f"the receive buffer has {taken} bytes")
    return near, far


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("addresses", nargs=2)
    parser.add_argument("--size", type=int, help="stop after this many bytes each way")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--buffer", type=int, required=True, help="bytes of each socket buffer")
    options = parser.parse_args()

    near, far = connect(options.addresses, options.buffer)
    chance = random.Random(options.seed)
    moved = 0
    with near, far:
        while options.size is None or moved < options.size:
            blocks = [chance.randbytes(BLOCK) for _ in range(2)]
            for sender, block in zip((near, far), blocks, strict=True):
                threading.Thread(target=sender.sendall, args=(block,), daemon=True).start()
            for receiver, block in zip((far, near), blocks, strict=True):
                received = receiver.recv(BLOCK, socket.MSG_WAITALL)
                if not block.startswith(received):
                    sys.exit(f"wrong data after {moved} bytes")
                if len(received) < BLOCK:
                    sys.exit("the connection broke")
            moved += BLOCK


if __name__ == "__main__":
    main()
