# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""iSCSI over RDMA: open-iscsi and ib_iser against ib_isert."""

import contextlib
from pathlib import Path

import scsi_target
from scenarios import Scenarios, Storage
from scsi_target import TARGET, configured

NAME = "iqn.2014-08.org.example:rxe"
GROUP = TARGET / "iscsi" / NAME / "tpgt_1"
PORT = 3260
SETTINGS = {
    "iface.transport_name": "iser",
    # An emulated guest can stall for longer than a ping may take.
    "node.conn[0].timeo.noop_out_interval": 0,
    "node.session.iscsi.DefaultTime2Wait": 0,
}


class Iser(Storage):
    modules = f"{scsi_target.MODULES} ib_iser ib_isert"

    @contextlib.contextmanager
    def served(self):
        (TARGET / "iscsi").mkdir(exist_ok=True)
        portal = GROUP / f"np/{self.pair.server.ipv4}:{PORT}"
        with scsi_target.exported(GROUP, self.folder / "disk"), configured(portal):
            (portal / "iser").write_text("1")
            (GROUP / "attrib/authentication").write_text("0")
            (GROUP / "attrib/generate_node_acls").write_text("1")
            (GROUP / "attrib/demo_mode_write_protect").write_text("0")
            (GROUP / "enable").write_text("1")
            yield

    @contextlib.contextmanager
    def connected(self):
        host = self.pair.client
        name = self.folder / "initiator"
        name.write_text(f"InitiatorName={NAME}-initiator\n")
        daemon = host.start(f"iscsid --foreground --initiatorname {name}")
        daemon.wait_for(lambda: "@ISCSIADM" in Path("/proc/net/unix").read_text(), "it listened")
        node = f"iscsiadm --mode node --targetname {NAME} --portal {self.pair.server.ipv4}:{PORT}"
        settings = " ".join(f"--name {key} --value {value}" for key, value in SETTINGS.items())
        host.run(f"{node} --op new")
        host.run(f"{node} --op update {settings}")
        host.run(f"{node} --login")
        try:
            self.path = scsi_target.wait_for_disk()
            yield
        finally:
            host.run(f"{node} --logout")
            host.run(f"{node} --op delete")
            daemon.stop()

    def reset(self):
        """A portal group that is disabled drops its sessions."""
        (GROUP / "enable").write_text("0")
        (GROUP / "enable").write_text("1")


class TestIser(Scenarios):
    protocol = Iser
