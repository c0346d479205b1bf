// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the engine puts on the wire, and what it will not take from it.
#include <set>

#include "unit/fixture.h"

namespace native {
namespace {

using Wire = Scripted;

TEST_F(Wire, AWriteIsCutAtTheMtuWithItsRethFirstAndItsImmediateLast)
{
    const auto sent = post(wr::write(a.at(0, 2049), remote).immediate(0x01020304).solicited());
    ASSERT_EQ(opcodes(sent), (std::vector{op::write_first, op::write_middle, op::write_last_imm}));
    for (u32 i = 0; i < 3; i++) {
        EXPECT_EQ(sent[i].psn, first_psn + i);
        EXPECT_EQ(sent[i].qpn, peer_qpn);
        EXPECT_EQ(sent[i].pkey, 0xffff);
        EXPECT_EQ(sent[i].solicited, i == 2);
        EXPECT_TRUE(same(sent[i].payload, a.buffer.read(i * 1024, i == 2 ? 1 : 1024)));
    }
    EXPECT_EQ(sent[0].address, remote.addr);
    EXPECT_EQ(sent[0].key, remote.key);
    EXPECT_EQ(sent[0].length, 2049U);
    EXPECT_EQ(sent[2].immediate, 0x01020304U);
    EXPECT_TRUE(sent[2].ack_request);
}

TEST_F(Wire, EachKindOfSendHasItsOpcodes)
{
    const Request one = wr::send(a.at(0, 1024));
    const Request two = wr::send(a.at(0, 1025));
    EXPECT_EQ(opcodes(post(one)), std::vector{op::send_only});
    EXPECT_EQ(opcodes(post(two)), (std::vector{op::send_first, op::send_last}));
    EXPECT_EQ(opcodes(post(Request(one).immediate(1))), std::vector{op::send_only_imm});
    EXPECT_EQ(opcodes(post(Request(two).immediate(1))), (std::vector{op::send_first, op::send_last_imm}));
    EXPECT_EQ(opcodes(post(Request(two).invalidating(1))), (std::vector{op::send_first, op::send_last_inv}));
    const Sent invalidating = post(Request(one).invalidating(0x01020304)).at(0);
    EXPECT_EQ(invalidating.opcode, op::send_only_inv);
    EXPECT_EQ(invalidating.immediate, 0x01020304U);
}

TEST_F(Wire, AtomicOperandsAreInTheirPlaces)
{
    const Sent swap =
        post(wr::compare_swap(a.at(0, 8), remote, 0x0102030405060708, 0x1122334455667788)).at(0);
    EXPECT_EQ(swap.opcode, op::compare_swap);
    EXPECT_EQ(swap.compare, 0x0102030405060708U);
    EXPECT_EQ(swap.swap_add, 0x1122334455667788U);
    const Sent add = post(wr::fetch_add(a.at(0, 8), remote, 5)).at(0);
    EXPECT_EQ(add.opcode, op::fetch_add);
    EXPECT_EQ(add.swap_add, 5U);
    EXPECT_EQ(add.address, remote.addr);
    EXPECT_EQ(add.key, remote.key);

    deliver(Packet{.opcode = op::atomic_ack, .psn = first_psn, .original = 0x0a0b0c0d0e0f1011});
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_EQ(a.buffer.word(0), 0x0a0b0c0d0e0f1011U);
}

TEST_F(Wire, TrafficClassHopLimitAndFlowLabelReachTheHost)
{
    reconnect({.traffic_class = 0xb8, .hop_limit = 9, .flow_label = 0x12345});
    const Envelope sent = post(wr::send()).at(0).envelope;
    EXPECT_EQ(sent.traffic_class & 0xfc, 0xb8);
    EXPECT_EQ(sent.hop_limit, 9);
    EXPECT_EQ(sent.flow_label, 0x12345U);
}

TEST_F(Wire, SourcePortsSpreadQpsAndStayPutForEach)
{
    std::set<u16> ports;
    for (u32 i = 0; i < 32; i++) {
        Qp qp(a.pd, a.cq);
        qp.connect(ipv4(9), peer_qpn);
        qp.post(wr::send());
        qp.post(wr::send());
        const auto sent = answers();
        EXPECT_EQ(sent.at(0).envelope.source_port, sent.at(1).envelope.source_port);
        EXPECT_GE(sent[0].envelope.source_port, 0xc000);
        ports.insert(sent[0].envelope.source_port);
    }
    EXPECT_GT(ports.size(), 24U);
}

TEST_F(Wire, EveryTruncationOfTheHeadersIsACountedDrop)
{
    const Frame whole = frame_of(rdma(op::compare_swap, first_psn, 0, 0));
    for (u32 size = 0; size < whole.data.size(); size++) {
        Frame cut = whole;
        cut.data = part(whole.data, 0, size);
        cut.seal();
        EXPECT_TRUE(drops(cut, RXE_COUNT_drop_malformed)) << size;
    }
}

TEST_F(Wire, PaddingLongerThanThePayloadIsMalformed)
{
    Frame frame = frame_of({.opcode = op::send_only, .psn = first_psn});
    frame.data[1] |= 0x30;
    frame.seal();
    EXPECT_TRUE(drops(frame, RXE_COUNT_drop_malformed));
}

TEST_F(Wire, APacketBeyondTheLargestMtuIsMalformed)
{
    EXPECT_TRUE(
        drops(frame_of(rdma(op::write_only, first_psn, 0, 8192, Bytes(8192))), RXE_COUNT_drop_malformed));
}

TEST_F(Wire, UnknownOpcodesAndVersionsAreCountedDrops)
{
    for (const u8 opcode : Bytes{0x15, 0x18, 0x1f, 0x2c, 0x31, 0x40, 0x60, 0x66, 0x80, 0xc4, 0xff})
        EXPECT_TRUE(drops(frame_of({.opcode = opcode, .psn = first_psn, .payload = Bytes(64)}),
                          RXE_COUNT_drop_malformed))
            << +opcode;
    EXPECT_TRUE(
        drops(frame_of({.opcode = op::send_only, .psn = first_psn, .version = 1}), RXE_COUNT_drop_malformed));
    EXPECT_TRUE(acknowledged(rdma(op::write_only, first_psn, 0, 0)));
}

TEST_F(Wire, APacketMustSuitItsQp)
{
    Packet packet = rdma(op::write_only, first_psn, 0, 0);
    packet.qpn = a.qp.number() ^ 0x400000;
    EXPECT_TRUE(drops(frame_of(packet), RXE_COUNT_drop_no_qp));
    packet.qpn = a.qp.number();
    packet.pkey = 0x8001;
    EXPECT_TRUE(drops(frame_of(packet), RXE_COUNT_drop_pkey));
    EXPECT_TRUE(drops(frame_of(rdma(op::uc | op::write_only, first_psn, 0, 0)), RXE_COUNT_drop_wrong_peer));
    EXPECT_TRUE(drops(frame_of(rdma(op::xrc | op::write_only, first_psn, 0, 0)), RXE_COUNT_drop_wrong_peer));
    packet.pkey = 0x7fff; // a limited member may talk to a full one
    EXPECT_TRUE(acknowledged(packet));
}

TEST_F(Wire, AConnectedQpTakesPacketsOnlyFromItsPeer)
{
    const Bytes before = a.buffer.bytes();
    post(wr::send());
    envelope.source = ipv4(10);
    EXPECT_TRUE(drops(frame_of(rdma(op::write_only, first_psn, 0, 8, Bytes(8))), RXE_COUNT_drop_wrong_peer));
    EXPECT_TRUE(drops(frame_of({.opcode = op::ack, .psn = first_psn}), RXE_COUNT_drop_wrong_peer));
    EXPECT_TRUE(same(a.buffer.bytes(), before));
    EXPECT_TRUE(quiet(a.cq));
}

TEST_F(Wire, AStrangersPacketInTheMiddleOfThePeersBurstIsDropped)
{
    const Bytes before = a.buffer.read(0, 8);
    link.inject(frame_of(rdma(op::write_only, first_psn, 0, 0)));
    Frame forged = frame_of(rdma(op::write_only, first_psn + 1, 0, 8, Bytes(8)));
    forged.envelope.source = ipv4(10);
    forged.seal();
    deliver(forged);
    EXPECT_EQ(left.count(RXE_COUNT_drop_wrong_peer), 1U);
    EXPECT_TRUE(same(a.buffer.read(0, 8), before));
}

TEST_F(Wire, MigReqEcnBitsAUdpChecksumAndACnpDoNotBreakTheConnection)
{
    envelope.traffic_class = 2;
    envelope.udp_checksum = 0xbeef;
    EXPECT_TRUE(deliver(Packet{.opcode = op::cnp, .congestion_bits = 0x40, .payload = Bytes(16)}).empty());
    Packet packet = rdma(op::write_only, first_psn, 0, 4, {1, 2, 3, 4});
    packet.migrated = true;
    packet.congestion_bits = 0xc0;
    EXPECT_TRUE(acknowledged(packet));
    EXPECT_TRUE(same(a.buffer.read(0, 4), {1, 2, 3, 4}));
}

} // namespace
} // namespace native
