# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Write to a disk or a file and read it back, 16 requests at a time, until I/O fails.

fio cannot do this: when a disk that is going away reads as empty, it checks its own stale buffer.
"""

import argparse
import mmap
import os
import random
import threading

DEPTH = 16
PAGE = 4096
LARGEST = 256 << 10


def write_and_read(file: int, start: int, noise: bytes, chance: random.Random) -> None:
    """Use LARGEST bytes of file from start on, and say why it stopped."""
    written, read = (memoryview(mmap.mmap(-1, LARGEST)) for _ in range(2))
    while True:
        size = PAGE * chance.randint(1, LARGEST // PAGE)
        origin = chance.randrange(len(noise) - size)
        data = noise[origin : origin + size]
        written[:size] = data
        if os.pwrite(file, written[:size], start) < size or os.preadv(file, [read[:size]], start) < size:
            print("a transfer was cut short")
            return
        if bytes(read[:size]) != data:
            print(f"wrong data in {size} bytes at {start}")
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()

    chance = random.Random(options.seed)
    noise = chance.randbytes(2 * LARGEST)
    file = os.open(options.path, os.O_RDWR | os.O_CREAT | os.O_DIRECT)
    for number in range(DEPTH):
        arguments = (file, number * LARGEST, noise, random.Random(chance.random()))
        threading.Thread(target=write_and_read, args=arguments).start()


if __name__ == "__main__":
    main()
