# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""This guest against a second one, which runs the in-tree driver or an earlier release of ours."""

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from lab import packets, storage, tools

pytestmark = pytest.mark.peer


@pytest.fixture(params=["to_peer", "from_peer"])
def ends(request, guests):
    return guests if request.param == "to_peer" else guests.reversed()


def test_pingpong(ends, family):
    assert "invalid data" not in tools.pingpong(ends, "-s 9001", family)


@pytest.mark.parametrize("command", ["write_bw -s 4099", "read_bw -s 4099", "send_bw -s 4099", "atomic_bw"])
def test_perftest(ends, family, command):
    assert "BW average" in tools.perftest(ends, f"ib_{command} -n 20", family)


@pytest.mark.parametrize("size", [1, 1027, 200001])
def test_every_operation_with_odd_sizes(ends, family, size):
    tools.traffic(ends, f"--op all --size {size} --qps 2 --count 32", family)


def test_every_packet_that_we_send_is_standard(guests, family):
    with packets.Tap(guests.client) as tap:
        for pair in (guests, guests.reversed()):
            tools.traffic(pair, "--op all --size 9001 --count 7", family)
        frames = tap.drain()
    network = IPv6 if family == "ipv6" else IP
    ours = [frame for frame in frames if frame[network].src == guests.client.address(family)]
    assert len(ours) >= 45
    assert {(frame[UDP].chksum, frame[BTH].resv7) for frame in ours} == {(0, 0)}
    assert all(packets.icrc_is_right(frame) for frame in ours)
    assert {frame[IP].tos if IP in frame else frame[IPv6].tc for frame in ours} == {0}, "none is ECN-capable"
    assert sum(frame[BTH].opcode == packets.HELLO for frame in ours) <= 2 * 3


def test_every_operation_under_loss(ends):
    ends.set_qdisc("netem loss 3%")
    try:
        tools.traffic(ends, "--op all --size 20001 --count 64 --timeout 16")
    finally:
        ends.set_qdisc("pfifo")


# Of four requests from PSN 0xffff00, the third's ACK never arrives, and the fourth's response is lost twice.
LOST_ANSWERS = """
table inet lost {
    chain output {
        type filter hook output priority 0
        udp dport 4791 @th,136,24 0xffff02 drop
        udp dport 4791 @th,136,24 0xffff03 @th,64,8 != 0x11 numgen inc mod 1000 < 2 drop
    }
}
"""


@pytest.mark.parametrize("operation", ["read", "fetch-add"])
def test_a_repeated_write_does_not_complete_the_request_behind_it(guests, operation):
    before = guests.client.counters()["duplicate_request"]
    guests.client.nft(LOST_ANSWERS)
    try:
        tools.traffic(guests.reversed(), f"--op write,{operation} --size 8 --depth 2 --count 4 --timeout 16")
    finally:
        guests.client.run("nft delete table inet lost")
    assert guests.client.counters()["duplicate_request"] >= before + 3


def test_rping(ends, family):
    tools.rping(ends, family)


def test_multicast(ends):
    tools.mckey(ends, "239.1.2.3")


def test_nvme(ends):
    with storage.remote_disk(ends) as disk:
        ends.client.run(f"{storage.FIO} --filename={disk}")
