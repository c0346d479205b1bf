# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""SMC-R version 2: stream sockets that meet over TCP, and then carry their data by RDMA writes."""

import contextlib
import os
import socket
import struct

from scenarios import MIB, Scenarios, Sockets, check_data, connections

from lab.process import wait_until

# From linux/netlink.h, linux/genetlink.h and linux/smc.h
NETLINK_GENERIC, REQUEST, ACK, ERROR = 16, 1, 4, 2
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
ADD_UEID, REMOVE_UEID, EID_ENTRY = 10, 11, 1

# Two ends use version 2, the one for RoCEv2, only if they share an enterprise id.
ENTERPRISE_ID = "RXE".ljust(32)


def ask_netlink(family: int, command: int, attribute: int, text: str) -> dict[int, bytes]:
    """Send a generic netlink command with one string, and return the answer's attributes."""
    value = text.encode() + b"\0"
    body = struct.pack("BBxxHH", command, 1, 4 + len(value), attribute) + value + bytes(-len(value) % 4)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as netlink:
        netlink.send(struct.pack("IHH8x", 16 + len(body), family, REQUEST | ACK) + body)
        answer = netlink.recv(8192)
    kind, error = struct.unpack_from("4xH10xi", answer)
    if kind == ERROR:
        if error:
            raise OSError(-error, os.strerror(-error))
        return {}
    attributes, rest = {}, answer[20:]
    while rest:
        length, number = struct.unpack_from("HH", rest)
        attributes[number] = rest[4:length]
        rest = rest[length + -length % 4 :]
    return attributes


class Smc(Sockets):
    modules = "smc"
    program = "smc_load.py"
    hides_resets = False  # only a second link would
    buffer = 64 << 10

    @contextlib.contextmanager
    def served(self):
        """Debian 13 has no smc-tools to set the enterprise id with."""
        # Both devices suit both ends, so SMC would add a second link, and its failover can corrupt data.
        self.pair.client.run("sysctl net.smc.smcr_max_links_per_lgr=1")
        description = ask_netlink(CONTROLLER, GET_FAMILY, FAMILY_NAME, "SMC_GEN_NETLINK")
        (family,) = struct.unpack("H", description[FAMILY_ID])
        ask_netlink(family, ADD_UEID, EID_ENTRY, ENTERPRISE_ID)
        try:
            yield
        finally:
            ask_netlink(family, REMOVE_UEID, EID_ENTRY, ENTERPRISE_ID)

    def load_command(self, seed):
        return f"{super().load_command(seed)} --buffer {self.buffer}"

    def reset(self):
        """SMC gives up the links of a port that goes down."""
        client, server = self.pair.hosts
        server.ip("link set far down")
        wait_until(lambda: not connections(client), "SMC to give up its link")
        server.ip("link set far up", "route add default dev far table 2")
        server.wait_for_gid(server.ipv4)


class TestSmc(Scenarios):
    protocol = Smc

    def test_a_4_mib_buffer_does_not_fall_back_to_tcp(self, client):
        """The buffer is registered as one region. If that failed, no data would reach the devices."""
        client.buffer = 4 * MIB
        with client.served():
            check_data(client, 8 * MIB)
