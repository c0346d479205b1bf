# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The SCSI RDMA Protocol: ib_srp against ib_srpt, connected by rdma_cm."""

import contextlib
import fcntl
import itertools
import struct
from pathlib import Path

import scsi_target
from scenarios import Scenarios, Storage
from scsi_target import TARGET, configured, linked

from lab.host import DEVICES
from lab.process import wait_until

PORT = 5555
SG_SCSI_RESET, SG_SCSI_RESET_HOST = 0x2284, 3
REMOTE_PORTS = Path("/sys/class/srp_remote_ports")

# A deleted connection keeps its name for a moment after its SCSI host has gone.
_initiator_numbers = itertools.count(1)


class Srp(Storage):
    modules = f"{scsi_target.MODULES} ib_srp ib_srpt"

    @contextlib.contextmanager
    def served(self):
        fabric = TARGET / "srpt"
        fabric.mkdir(exist_ok=True)
        # The target's port is named after the second half of its first GID.
        gid = (DEVICES / self.pair.server.device / "ports/1/gids/0").read_text().strip()
        group = fabric / gid.split(":", 4)[4] / "tpgt_1"
        # It knows an rdma_cm initiator by the address that was dialled.
        initiator = group / "acls" / self.pair.server.ipv4
        (fabric / "discovery_auth/rdma_cm_port").write_text(str(PORT))
        with (
            scsi_target.exported(group, self.folder / "disk") as unit,
            configured(initiator, initiator / "lun_0"),
            linked(initiator / "lun_0/unit", unit),
        ):
            (group / "enable").write_text("1")
            yield
        (fabric / "discovery_auth/rdma_cm_port").write_text("0")

    @contextlib.contextmanager
    def connected(self):
        client, server = self.pair.hosts
        guid = Path("/sys/module/ib_srpt/parameters/srpt_service_guid").read_text().strip()
        target = f"id_ext={guid},ioc_guid={guid},src={client.ipv4},dest={server.ipv4}:{PORT}"
        target += f",initiator_ext={next(_initiator_numbers):x}"
        Path(f"/sys/class/infiniband_srp/srp-{client.device}-1/add_target").write_text(target)
        try:
            self.path = scsi_target.wait_for_disk()
            yield
        finally:
            for port in REMOTE_PORTS.iterdir():
                (port / "delete").write_text("1")
            wait_until(lambda: not any(Path("/sys/class/scsi_host").iterdir()), "the SCSI host to go")

    def reset(self):
        with self.path.open("rb") as disk:
            fcntl.ioctl(disk, SG_SCSI_RESET, struct.pack("i", SG_SCSI_RESET_HOST))


class TestSrp(Scenarios):
    protocol = Srp
