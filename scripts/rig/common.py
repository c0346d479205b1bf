# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Places, messages, locks and logged commands that the whole rig uses."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

RIG = Path(__file__).resolve().parent
CHECKOUT = RIG.parent.parent
BUILD = CHECKOUT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "rxe-cpp"
DOWNLOADS = CACHE / "downloads"
JOBS = str(len(os.sched_getaffinity(0)))

# As with timeout(1) and env(1), this status tells the rig's failures from the command's.
RIG_FAILED = 125
# As with Automake and CTest, this status says that a check could not be made.
SKIPPED = 77

Command = Sequence[str | Path]


class RigError(Exception):
    """A failure that the user can act on; it is shown without a traceback."""


def say(message: str) -> None:
    print(f"rig: {message}", file=sys.stderr, flush=True)


def run_main(main: Callable[[], int]) -> NoReturn:
    """Exit with main's status, unwinding first on a signal so that no guest is left behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        sys.exit(main())
    except RigError as error:
        say(str(error))
        sys.exit(RIG_FAILED)


def tool(name: str) -> str:
    """The path of a host program, which may be in an sbin folder that users' PATH leaves out."""
    path = shutil.which(name, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if path is None:
        raise RigError(f"{name} is not installed; `make setup` installs what the rig needs")
    return path


@contextlib.contextmanager
def locked(target: Path) -> Iterator[None]:
    """Keep other runs from building target at the same time."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{target}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run to finish {target}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def step(title: str, command: Command, log: Path) -> str:
    """Run a slow command with its output in log, show progress, and return the output."""
    say(title)
    log.parent.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    with log.open("w") as sink:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
    try:
        while process.poll() is None:
            try:
                process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                latest = tail(log.read_text(errors="replace"), 1).strip()[:80]
                say(f"  {title.partition(' (')[0]}, {time.monotonic() - start:.0f} s: {latest}")
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout=5)
        process.kill()  # unshare ignores the milder signal
        process.wait()
    output = log.read_text(errors="replace")
    if process.returncode != 0:
        raise RigError(f"{title} failed:\n{tail(output, 80)}\nThe whole log is {log}")
    return output


def tail(text: str, lines: int) -> str:
    return "\n".join(text.splitlines()[-lines:])


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def fingerprint(files: Iterable[Path]) -> str:
    """A digest that changes when any of the files is touched, added or removed."""
    states = [(str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in sorted(files)]
    return digest(states)


def read_list(file: Path) -> list[str]:
    """The words of a file, less its comments."""
    lines = file.read_text().splitlines()
    return [word for line in lines for word in line.partition("#")[0].split()]
