# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""One QEMU process: its accelerator, its devices and the channels to it."""

import contextlib
import json
import os
import platform
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .common import CACHE, tool
from .kernel import Kernel

# The console shows warnings and worse. A fatal fault ends QEMU through the reboot.
KERNEL_ARGUMENTS = "console=ttyS0 loglevel=5 oops=panic panic=-1 reboot=t sysrq_always_enabled"
# Under emulation the clock watchdog stalls the guest, and string instructions make copies crawl.
EMULATED_ARGUMENTS = "tsc=reliable no_timer_check mitigations=off cryptomgr.notests"
EMULATED_CPU = "max,-erms,-fsrm,-la57"
PMEM_MIB = 256


@dataclass(frozen=True)
class Machine:
    kernel: Kernel
    initramfs: Path
    disk: Path
    cpus: int
    memory: int
    counted: bool
    pmem: bool
    append: str


def kvm_works(kernel: Kernel) -> bool:
    """Whether KVM runs a kernel to its first panic: nested hosts may offer one that cannot."""
    if platform.machine() != "x86_64" or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    verdict = CACHE / "kvm"
    if verdict.exists() and verdict.read_text().startswith(boot):
        return verdict.read_text().endswith("works")
    command = [tool("qemu-system-x86_64"), "-accel", "kvm", "-cpu", "host", "-m", "512"]
    command += ["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"]
    command += ["-kernel", str(kernel.image), "-append", KERNEL_ARGUMENTS]
    try:
        probe = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=8, check=False
        )
        works = b"Unable to mount root fs" in probe.stdout
    except subprocess.TimeoutExpired:
        works = False
    verdict.write_text(f"{boot} {'works' if works else 'fails'}")
    return works


def processor(machine: Machine) -> tuple[list[str], str]:
    """QEMU's options for the CPU, and the kernel arguments that go with them."""
    if machine.counted:
        counting = ["-accel", "tcg", "-smp", "1", "-icount", "shift=0,sleep=off"]
        # An idle guest's clock leaps ahead, so a wait for the host looks like a hung task.
        patient = "sysctl.kernel.hung_task_timeout_secs=0"
        return [*counting, "-cpu", EMULATED_CPU], f"{EMULATED_ARGUMENTS} {patient}"
    cpus = ["-smp", str(machine.cpus)]
    if kvm_works(machine.kernel):
        return ["-accel", "kvm", "-cpu", "host", *cpus], ""
    return ["-accel", "tcg,thread=multi", "-cpu", EMULATED_CPU, *cpus], EMULATED_ARGUMENTS


def escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def base_command(machine: Machine) -> list[str]:
    cpu, arguments = processor(machine)
    memory = machine.memory
    if machine.pmem:
        arguments += f" memmap={PMEM_MIB}M!256M"
        memory += PMEM_MIB
    return [
        tool("qemu-system-x86_64"),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        *cpu,
        *("-m", str(memory)),
        *("-kernel", str(machine.kernel.image), "-initrd", str(machine.initramfs)),
        *("-append", f"{KERNEL_ARGUMENTS} {arguments} {machine.append}"),
        *("-drive", f"file={escaped(machine.disk)},format=raw,if=virtio,snapshot=on"),
        *("-serial", "chardev:console", "-mon", "monitor,mode=control"),
        *("-device", "virtio-serial-pci,max_ports=3"),
        *("-device", "virtserialport,nr=1,chardev=stdout"),
        *("-device", "virtserialport,nr=2,chardev=stderr"),
    ]


@dataclass(frozen=True)
class Guest:
    """A running guest, as the host's ends of its channels."""

    process: subprocess.Popen[bytes]
    console: socket.socket
    monitor: socket.socket
    stdout: socket.socket
    stderr: socket.socket

    def dump_state(self) -> None:
        """Have the kernel print every CPU's stack and the blocked tasks on its console."""
        with contextlib.suppress(OSError):
            self._execute("qmp_capabilities")
            for key in (b"8", b"l", b"w"):
                self._execute("chardev-send-break", id="console")
                time.sleep(0.5)
                self.console.send(key)
                time.sleep(0.5)

    def _execute(self, command: str, **arguments: str) -> None:
        self.monitor.send(json.dumps({"execute": command, "arguments": arguments}).encode())


@contextlib.contextmanager
def boot(
    machine: Machine, shares: dict[str, Path], cables: Sequence[tuple[socket.socket, str]]
) -> Iterator[Guest]:
    """Start a guest with a 9p share for each tag, and a NIC for each cable end and MAC address."""
    command = base_command(machine)
    channels = {name: socket.socketpair() for name in ("console", "monitor", "stdout", "stderr")}
    for name, (_, theirs) in channels.items():
        command += ["-chardev", f"socket,id={name},fd={theirs.fileno()}"]
    for tag, folder in shares.items():
        export = f"path={escaped(folder)},mount_tag={tag},security_model=none,multidevs=remap"
        command += ["-virtfs", f"local,{export}"]
    for number, (end, address) in enumerate(cables):
        command += ["-netdev", f"socket,id=cable{number},fd={end.fileno()}"]
        command += ["-device", f"virtio-net-pci,netdev=cable{number},mac={address},romfile="]

    passed = [theirs for _, theirs in channels.values()] + [end for end, _ in cables]
    process = subprocess.Popen(
        [tool("setpriv"), "--pdeathsig", "KILL", *command],
        stdin=subprocess.DEVNULL,
        pass_fds=[end.fileno() for end in passed],
    )
    try:
        for end in passed:
            end.close()
        yield Guest(process, **{name: ours for name, (ours, _) in channels.items()})
    finally:
        process.kill()
        process.wait()
