# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""NVMe over RDMA between two hosts, and fio to check what it stores."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from .host import Host, Pair
from .process import wait_until

SUBSYSTEM = "nqn.2014-08.org.example:rxe"
# If a Connect command ever overtakes the connection manager's RTU, lockdep objects to nvmet closing its port.
# So where lockdep runs, the port listens on every address, and an empty subsystem keeps it open.
PORT_STAYS = Path("/proc/lockdep").exists()
PLACEHOLDER = "nqn.2014-08.org.example:placeholder"
FIO = (
    "fio --name=check --rw=randwrite --bsrange=4k-256k --size=8M --direct=1 --ioengine=libaio"
    " --iodepth=8 --verify=crc32c --verify_fatal=1 --verify_state_save=0"
)


def script(host: Host, text: str) -> str:
    return host.run(f"sh -ec {shlex.quote(text)}")


def export_disk(host: Host, disk: str = "/dev/ram0", transport: str = "rdma") -> None:
    """The kernel's target and initiator only work in the first namespace."""
    address, extra = ("0.0.0.0", PLACEHOLDER) if PORT_STAYS else (host.ipv4, "")
    script(
        host,
        f"""
        [ -d /sys/module/nvmet_{transport} ] || modprobe -a brd nvmet_{transport}
        [ -d /sys/kernel/config/nvmet ] || mount -t configfs configfs /sys/kernel/config
        cd /sys/kernel/config/nvmet
        if [ ! -d ports/1 ]; then
            mkdir ports/1
            echo {transport} >ports/1/addr_trtype
            echo ipv4 >ports/1/addr_adrfam
            echo {address} >ports/1/addr_traddr
            echo 4420 >ports/1/addr_trsvcid
        fi
        for name in {SUBSYSTEM} {extra}; do
            mkdir -p subsystems/$name
            [ -e ports/1/subsystems/$name ] || ln -s "$PWD/subsystems/$name" ports/1/subsystems/
        done
        cd subsystems/{SUBSYSTEM}
        echo 1 >attr_allow_any_host
        mkdir namespaces/1
        printf {disk} >namespaces/1/device_path
        echo 1 >namespaces/1/enable
        """,
    )


def withdraw_disk(host: Host) -> None:
    port = "" if PORT_STAYS else "ports/1"
    script(
        host,
        f"""
        cd /sys/kernel/config/nvmet
        [ -d subsystems/{SUBSYSTEM} ] || exit 0
        rm -f ports/1/subsystems/{SUBSYSTEM}
        rmdir {port} subsystems/{SUBSYSTEM}/namespaces/1 subsystems/{SUBSYSTEM}
        """,
    )


def connect(pair: Pair, transport: str = "rdma") -> str:
    """Connect the client, and return the path of its new disk."""
    script(
        pair.client,
        f"""
        [ -d /sys/module/nvme_{transport} ] || modprobe nvme_{transport}
        nvme connect -t {transport} -n {SUBSYSTEM} -a {pair.server.ipv4} -s 4420 -w {pair.client.ipv4} \
            --reconnect-delay 1 --keep-alive-tmo 30
        """,
    )
    wait_until(lambda: "*" not in script(pair.client, "echo /dev/nvme*n1"), "the disk")
    return script(pair.client, "echo /dev/nvme*n1").strip()


def disconnect(host: Host) -> None:
    host.run(f"nvme disconnect -n {SUBSYSTEM}")


@contextlib.contextmanager
def remote_disk(pair: Pair, disk: str = "/dev/ram0", transport: str = "rdma") -> Iterator[str]:
    """The server's disk, as a path on the client."""
    with contextlib.ExitStack() as undo:
        undo.callback(withdraw_disk, pair.server)
        export_disk(pair.server, disk, transport)
        undo.callback(disconnect, pair.client)
        yield connect(pair, transport)
