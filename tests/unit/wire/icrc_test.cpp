// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The ICRC, with every set of instructions that this machine has. The link compares each one that the
// engine sends with zlib's.
#include "support/cpu.h"
#include "unit/fixture.h"

namespace native {
namespace {

class Icrc : public Scripted, public testing::WithParamInterface<rxe_simd> {
protected:
    Icrc() : Scripted({.segments = 8})
    {
        world.simd = GetParam();
        reconnect({.mtu = 4096});
    }

    // Every length up to several of the widest folds, and then those around the larger powers of two.
    static std::vector<u32> lengths()
    {
        std::vector<u32> all;
        for (u32 length = 0; length <= 4096; length++)
            if (length <= 600 || (length + 3) % 512 < 7)
                all.push_back(length);
        return all;
    }

    Bytes payload_sent(const Segments& from)
    {
        const std::vector<Sent> sent = post(wr::send(from).unsignaled());
        deliver(Packet{.opcode = op::ack, .psn = sent.at(0).psn});
        return sent.at(0).payload;
    }
};

TEST_P(Icrc, IsRightForEveryLengthSent)
{
    for (const u32 length : lengths())
        ASSERT_TRUE(same(payload_sent(a.at(length % 67, length)), a.buffer.read(length % 67, length)))
            << length;
}

TEST_P(Icrc, IsRightForEveryAlignmentAndEveryPlaceOfAPageBreak)
{
    for (u32 before_break = 0; before_break <= 300; before_break++)
        ASSERT_TRUE(
            same(payload_sent(a.at(4096 - before_break, 301)), a.buffer.read(4096 - before_break, 301)));
}

TEST_P(Icrc, IsRightOverRaggedSegments)
{
    for (u32 round = 0; round < 200; round++) {
        Segments segments;
        Bytes expected;
        for (u32 i = 0; i < 8; i++) {
            const u32 offset = world.random.below(9000);
            const u32 length = world.random.below(world.random.pick({4U, 40U, 400U}));
            segments.push_back(a.at(offset, length));
            const Bytes bytes = a.buffer.read(offset, length);
            expected.insert(expected.end(), bytes.begin(), bytes.end());
        }
        ASSERT_TRUE(same(payload_sent(segments), expected));
    }
}

TEST_P(Icrc, IsAcceptedAtEveryLengthAndAlignment)
{
    u32 psn = first_psn;
    for (const u32 length : lengths()) {
        const Frame frame = frame_of(rdma(op::write_only, psn++, 0, length, pattern(length, length)));
        const Bytes headers = frame.network_headers();
        Bytes shifted(length % 33 + frame.data.size());
        u8* start = &shifted[length % 33];
        std::copy(frame.data.begin(), frame.data.end(), start);
        const rxe_datagram datagram{headers.data(), start, static_cast<u16>(frame.data.size()), 0,
                                    RXE_NO_VLAN,    false};
        left.receive({&datagram, 1});
        ASSERT_TRUE(same(a.buffer.read(0, length), pattern(length, length))) << length;
    }
}

TEST_P(Icrc, CatchesAFlipInAnyByteBeforeAByteIsPlaced)
{
    const Bytes before = a.buffer.bytes();
    const Frame good = frame_of(rdma(op::write_only, first_psn, 0, 601, pattern(601)));
    for (u32 byte = 0; byte < good.data.size(); byte++) {
        Frame bad = good;
        bad.data[byte] ^= static_cast<u8>(1 << byte % 8);
        if (byte != 4) // the congestion bits are masked
            link.inject(bad);
    }
    EXPECT_TRUE(answers().empty());
    EXPECT_TRUE(same(a.buffer.bytes(), before));
    EXPECT_GE(left.count(RXE_COUNT_drop_icrc), good.data.size() - 12);
    EXPECT_EQ(deliver(good).size(), 1U);
}

INSTANTIATE_TEST_SUITE_P(Simd, Icrc, testing::ValuesIn(simd_levels()));

using IcrcCoverage = Scripted;

TEST_F(IcrcCoverage, IncludesTheIpIdAndTheSourcePort)
{
    Frame frame = frame_of(rdma(op::write_only, first_psn, 0, 0));
    frame.envelope.id++;
    EXPECT_TRUE(drops(frame, RXE_COUNT_drop_icrc));
    frame.envelope.id--;
    frame.envelope.source_port++;
    EXPECT_TRUE(drops(frame, RXE_COUNT_drop_icrc));
}

TEST_F(IcrcCoverage, LeavesOutWhatARouterMayChange)
{
    Frame frame = frame_of(rdma(op::write_only, first_psn, 0, 0));
    frame.envelope.hop_limit = 3;
    frame.envelope.traffic_class = 0xb8;
    frame.envelope.udp_checksum = 0x1234;
    frame.data[4] = 0xc0;
    EXPECT_EQ(opcodes(deliver(frame)), std::vector{op::ack});
}

class LongMessages : public TwoHosts, public testing::WithParamInterface<rxe_simd> {};

TEST_P(LongMessages, ArriveWholeAtEveryMtuAndAcrossPages)
{
    world.simd = GetParam();
    Endpoint a(left);
    Endpoint b(right);
    for (const u32 mtu : {256U, 512U, 1024U, 2048U, 4096U})
        for (const u32 offset : {0U, 1U, 3000U}) {
            connect(a.qp, b.qp, {.mtu = mtu});
            const Bytes data = pattern(30001, mtu + offset);
            a.buffer.write(offset, data);
            a.qp.post(wr::write(a.at(offset, 30001), b.at(2 * offset, 30001)));
            EXPECT_TRUE(succeeds(a.cq));
            EXPECT_TRUE(same(b.buffer.read(2 * offset, 30001), data)) << mtu << " " << offset;
        }
    EXPECT_EQ(right.count(RXE_COUNT_drop_icrc), 0U);
}

INSTANTIATE_TEST_SUITE_P(Simd, LongMessages, testing::ValuesIn(simd_levels()));

TEST_F(TwoHosts, UnsegmentedBurstsVerifyOverBothIpVersions)
{
    link.conditions.unsegmented = true;
    for (const auto address : {ipv4, ipv6}) {
        Node one(world, address(3));
        Node other(world, address(4));
        Endpoint a(one);
        Endpoint b(other);
        connect(a.qp, b.qp);
        a.qp.post(wr::write(a.at(0, 20001), b.at(0, 20001)));
        EXPECT_TRUE(succeeds(a.cq));
        EXPECT_TRUE(same(b.buffer.read(0, 20001), a.buffer.read(0, 20001)));
        EXPECT_EQ(other.count(RXE_COUNT_drop_icrc), 0U);
    }
}

} // namespace
} // namespace native
