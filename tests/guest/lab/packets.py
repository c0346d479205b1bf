# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""RoCEv2 packets as scapy sees them: capturing a link, and playing one end of a connection."""

import contextlib
import socket
import struct
from typing import Any

from pyverbs import enums
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Packet

from .host import Host, Pair
from .process import PATIENCE

ROCE_PORT = 4791
WRITE_ONLY, ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, FETCH_ADD, CNP = 0x0A, 0x11, 0x12, 0x14, 0x81
HELLO = 0xC0
# Of the BTH's reserved bits, the one that marks the offloaded form.
OFFLOADED = 1
ETH_P_ALL, SO_RCVBUFFORCE = 3, 33


class Tap(contextlib.AbstractContextManager["Tap"]):
    """A host's interface at the level of frames."""

    def __init__(self, host: Host) -> None:
        with host.entered():
            self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self._socket.bind((host.interface, ETH_P_ALL))
        self.mac = self._socket.getsockname()[4].hex(":")

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send(self, frame: bytes) -> None:
        self._socket.send(frame)

    def receive(self, seconds: float = PATIENCE) -> Packet:
        """The next RoCE frame in either direction."""
        self._socket.settimeout(seconds)
        # An ICMP error quotes a BTH too, but not inside a UDP layer.
        while BTH not in (frame := Ether(self._socket.recv(1 << 17))) or UDP not in frame:
            pass
        return frame

    def drain(self) -> list[Packet]:
        """The RoCE frames that have passed."""
        frames = []
        with contextlib.suppress(BlockingIOError):
            while True:
                frames.append(self.receive(0))
        return frames


def icrc_is_right(frame: Packet) -> bool:
    if frame[BTH].resv7 & OFFLOADED and IP in frame:
        frame = frame.copy()
        frame[IP].id = 0
    return bool(frame[BTH].compute_icrc(b"") == bytes(frame)[-4:])


class ScriptedPeer(contextlib.AbstractContextManager["ScriptedPeer"]):
    """A real QP on the pair's server, connected to a client that is only this script."""

    QPN = 0x4242
    MEMORY_SIZE = 4096

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._tap = Tap(pair.client)
        with Tap(pair.server) as far_end:
            self._server_mac = far_end.mac
        self.psn = 100

        self._context = Context(name=pair.server.device)
        pd, cq = PD(self._context), CQ(self._context, 16)
        rights = enums.IBV_ACCESS_REMOTE_WRITE | enums.IBV_ACCESS_REMOTE_ATOMIC
        self.memory = MR(pd, self.MEMORY_SIZE, rights | enums.IBV_ACCESS_LOCAL_WRITE)
        self.qp = QP(pd, QPInitAttr(qp_type=enums.IBV_QPT_RC, scq=cq, rcq=cq, cap=QPCap()))
        self._connect(rights)

    def _connect(self, rights: int) -> None:
        digits = (bytes(10) + b"\xff\xff" + socket.inet_aton(self._pair.client.ipv4)).hex(":", 2)
        route = GlobalRoute(dgid=GID(digits), sgid_index=self._pair.server.gid_index(), hop_limit=64)
        attributes = QPAttr()
        attributes.ah_attr = AHAttr(gr=route, is_global=1, port_num=1)
        attributes.qp_access_flags = rights
        attributes.dest_qp_num = self.QPN
        attributes.rq_psn = self.psn
        attributes.path_mtu = enums.IBV_MTU_1024
        attributes.max_dest_rd_atomic = 4
        self.qp.to_rts(attributes)

    def __exit__(self, *_: object) -> None:
        self._context.close()
        self._tap.__exit__()

    def frame(self, opcode: int, body: bytes, **fields: Any) -> Packet:
        """A request with the next PSN. Fields that are changed later are covered by the ICRC."""
        header = {"dqpn": self.qp.qp_num, "psn": self.psn, "ackreq": 1, **fields}
        return (
            Ether(src=self._tap.mac, dst=self._server_mac)
            / IP(src=self._pair.client.ipv4, dst=self._pair.server.ipv4, flags="DF")
            / UDP(sport=50000, dport=ROCE_PORT, chksum=0)
            / BTH(opcode=opcode, **header)
            / body
        )

    def write(self, data: bytes, stated_length: int | None = None) -> Packet:
        reth = struct.pack("!QII", self.memory.buf, self.memory.rkey, stated_length or len(data))
        return self.frame(WRITE_ONLY, reth + data)

    def fetch_add(self, value: int) -> Packet:
        return self.frame(FETCH_ADD, struct.pack("!QIQQ", self.memory.buf, self.memory.rkey, value, 0))

    def send(self, frame: Packet | bytes) -> None:
        self._tap.send(bytes(frame))

    def expect(self, opcode: int) -> Packet:
        """The next packet of this kind from the server."""
        while (frame := self._tap.receive())[BTH].opcode != opcode:
            pass
        return frame
