# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the driver puts on the wire, and what it makes of packets that scapy builds."""

import struct

import pytest
from scapy.contrib.roce import AETH, BTH, cnp
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from lab import packets, tools
from lab.packets import ScriptedPeer, Tap
from lab.process import wait_until

NAK_INVALID_REQUEST = 0x61
ECT_0, CONGESTION_EXPERIENCED = 2, 3


def capture(pair, options, family="ipv4"):
    """The frames of a transfer, after the kernel has cut the bursts into packets."""
    with Tap(pair.server) as tap:
        tools.traffic(pair, options, family)
        frames = tap.drain()
    assert frames
    return frames


class TestSent:
    @pytest.fixture(scope="class")
    def cable(self, two_namespaces):
        for host in two_namespaces.hosts:
            host.stop_offloads()
            # The RDMA core replaces a program's hop limit by the route's.
            host.run("sysctl net.ipv4.ip_default_ttl=9 net.ipv6.conf.eth0.hop_limit=9")
        return two_namespaces

    def test_icrc_of_segmented_bursts(self, cable, family):
        frames = capture(cable, "--op all --size 9001 --count 7", family)
        assert len(frames) >= 45
        assert max(len(frame.original) for frame in frames) <= 1514
        assert all(packets.icrc_is_right(frame) for frame in frames)
        assert all((frame[UDP].chksum != 0) == (frame[BTH].resv7 == packets.OFFLOADED) for frame in frames)
        assert frames[-1][BTH].resv7 == packets.OFFLOADED

    @pytest.mark.parametrize("size", [1, 2, 3, 4])
    def test_icrc_covers_the_padding_of_tiny_payloads(self, cable, size):
        frames = capture(cable, f"--op send,write,read --size {size} --count 3")
        assert all(packets.icrc_is_right(frame) for frame in frames)
        assert max(frame[BTH].padcount for frame in frames) == -size % 4

    def test_path_attributes_reach_the_ipv4_header(self, cable):
        for frame in capture(cable, "--size 3000 --count 1 --traffic-class 104"):
            assert (frame[IP].tos & ~3, frame[IP].ttl, frame[IP].flags) == (104, 9, "DF")

    def test_path_attributes_reach_the_ipv6_header(self, cable):
        path = "--traffic-class 104 --flow-label 74565"
        for frame in capture(cable, f"--size 3000 --count 1 {path}", "ipv6"):
            assert (frame[IPv6].tc & ~3, frame[IPv6].hlim, frame[IPv6].fl) == (104, 9, 74565)

    def test_data_packets_between_our_ends_are_ecn_capable(self, cable):
        frames = capture(cable, "--size 3000 --count 3 --depth 1")
        assert [f[IP].tos & 3 for f in frames if f[IP].src == cable.client.ipv4][-3:] == [ECT_0] * 3

    def test_source_port_spreads_queue_pairs(self, cable):
        frames = capture(cable, "--size 1 --qps 8 --count 16")
        flows = {(f[BTH].dqpn, f[UDP].sport) for f in frames if f[IP].src == cable.client.ipv4}
        assert len(flows) == 8, "each queue pair keeps to one port"
        assert len({port for _, port in flows}) >= 6
        assert min(port for _, port in flows) >= 0xC000


def set_field(layer, name, value):
    def change(frame):
        setattr(frame[layer], name, value)
        return frame

    return change


def cut_udp_payload(length):
    def change(frame):
        payload = bytes(frame[UDP].payload)[:length]
        frame[UDP].remove_payload()
        return frame / payload

    return change


class TestReceived:
    @pytest.fixture(scope="class")
    def cable(self, shared_lab):
        pair = shared_lab.cabled()
        shared_lab.add_link(pair.server)
        pair.server.stop_offloads()
        return pair

    @pytest.fixture
    def peer(self, cable):
        with ScriptedPeer(cable) as scripted:
            yield scripted

    @staticmethod
    def assert_write_works(peer, change=lambda frame: frame):
        peer.send(change(peer.write(b"accepted")))
        answer = peer.expect(packets.ACKNOWLEDGE)
        assert (answer[BTH].dqpn, answer[BTH].psn) == (peer.QPN, peer.psn)
        assert answer[AETH].syndrome < 0x20
        assert peer.memory.read(8, 0) == b"accepted"
        peer.psn += 1

    @pytest.mark.parametrize(
        "change",
        [
            pytest.param(set_field(BTH, "migreq", 1), id="MigReq"),
            pytest.param(set_field(BTH, "pkey", 0x7FFF), id="limited member"),
            pytest.param(set_field(IP, "tos", ECT_0), id="ECN capable"),
            pytest.param(set_field(IP, "tos", CONGESTION_EXPERIENCED), id="ECN marked"),
            pytest.param(set_field(UDP, "chksum", None), id="UDP checksum"),
        ],
    )
    def test_what_other_implementations_set_is_accepted(self, peer, change):
        self.assert_write_works(peer, change)
        self.assert_write_works(peer)

    def test_marked_packet_draws_a_standard_cnp(self, peer):
        peer.send(set_field(IP, "tos", CONGESTION_EXPERIENCED)(peer.write(b"marked!!")))
        notice = peer.expect(packets.CNP)
        assert bytes(notice[BTH])[:-4] == bytes(IP() / UDP() / cnp(peer.QPN))[28:-4]
        assert packets.icrc_is_right(notice)

    def test_cnp_is_counted_and_breaks_nothing(self, cable, peer):
        before = cable.server.counters()["cnp_rcvd"]
        peer.send(peer.frame(packets.CNP, bytes(16), becn=1, ackreq=0, psn=0))
        self.assert_write_works(peer)
        wait_until(lambda: cable.server.counters()["cnp_rcvd"] == before + 1, "cnp_rcvd")

    def test_repeated_atomic_gets_the_same_answer_and_runs_once(self, peer):
        peer.memory.write(struct.pack("=Q", 40), 8)
        for _ in range(2):
            peer.send(peer.fetch_add(2))
            answer = peer.expect(packets.ATOMIC_ACKNOWLEDGE)
            assert bytes(answer[BTH].payload)[4:12] == struct.pack("!Q", 40)
        assert peer.memory.read(8, 0) == struct.pack("=Q", 42)

    @pytest.mark.parametrize(
        ("change", "counter"),
        [
            pytest.param(set_field(BTH, "icrc", 1), "drop_icrc", id="ICRC"),
            pytest.param(set_field(BTH, "version", 1), "drop_malformed", id="version"),
            pytest.param(set_field(BTH, "opcode", 0xFF), "drop_malformed", id="opcode"),
            pytest.param(cut_udp_payload(7), "drop_malformed", id="half a BTH"),
            pytest.param(set_field(BTH, "dqpn", 0xFFFFFE), "drop_no_qp", id="QP number"),
            pytest.param(set_field(BTH, "pkey", 0x8001), "drop_pkey", id="P_Key"),
            pytest.param(set_field(BTH, "opcode", 0x2A), "drop_wrong_peer", id="UC opcode"),
            pytest.param(set_field(IP, "src", "10.0.0.77"), "drop_wrong_peer", id="sender"),
        ],
    )
    def test_bad_packet_is_a_counted_drop(self, cable, peer, change, counter):
        before = cable.server.counters()[counter]
        peer.send(change(peer.write(b"bad data")))
        wait_until(lambda: cable.server.counters()[counter] == before + 1, counter, 20)
        assert peer.memory.read(8, 0) == bytes(8)
        self.assert_write_works(peer)

    def test_write_longer_than_it_states_is_an_invalid_request(self, cable, peer):
        peer.send(peer.write(b"too much", stated_length=4))
        assert peer.expect(packets.ACKNOWLEDGE)[AETH].syndrome == NAK_INVALID_REQUEST
        assert peer.memory.read(8, 0) == bytes(8)
        with ScriptedPeer(cable) as another:
            self.assert_write_works(another)
