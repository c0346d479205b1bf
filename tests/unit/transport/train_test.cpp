// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Packets from the middle of a message are taken as one train, which must refuse all that they would one by
// one.
#include "unit/fixture.h"

namespace native {
namespace {

class Trains : public Scripted {
protected:
    static constexpr u32 mtu = Settings{}.mtu;
    static constexpr u32 packets = 10;
    static constexpr u32 victim = 6;

    // `first`, and then middle packets. Together they carry `sent`.
    std::vector<Frame> frames_from(Packet first, u8 middle) const
    {
        std::vector<Frame> frames;
        for (u32 i = 0; i < packets; i++) {
            first.psn = first_psn + i;
            first.payload = part(sent, i * mtu, mtu);
            frames.push_back(frame_of(first));
            first.opcode = middle;
        }
        return frames;
    }

    std::vector<Frame> write_of(u32 length) const
    {
        return frames_from(rdma(op::write_first, first_psn, 0, length), op::write_middle);
    }

    // Only the packets before the victim are placed.
    testing::AssertionResult stops_at_victim(const std::vector<Frame>& frames) const
    {
        Bytes expected = a.buffer.bytes();
        std::copy_n(sent.begin(), victim * mtu, expected.begin());
        left.receive(frames);
        return same(a.buffer.bytes(), expected);
    }

    const Bytes sent = pattern(packets * mtu, 7);
};

TEST_F(Trains, EndAtAWrongIcrc)
{
    std::vector<Frame> frames = write_of(20 * mtu);
    frames[victim].data[100] ^= 1;
    EXPECT_TRUE(stops_at_victim(frames));
    EXPECT_EQ(left.count(RXE_COUNT_drop_icrc), 1U);
}

TEST_F(Trains, EndAtAHeaderThatChangedOnTheWay)
{
    std::vector<Frame> frames = write_of(20 * mtu);
    frames[victim].envelope.source_port++;
    EXPECT_TRUE(stops_at_victim(frames));
    EXPECT_EQ(left.count(RXE_COUNT_drop_icrc), 1U);
}

TEST_F(Trains, EndAtAGap)
{
    std::vector<Frame> frames = write_of(20 * mtu);
    frames.erase(frames.begin() + victim);
    EXPECT_TRUE(stops_at_victim(frames));
    ASSERT_EQ(link.log.size(), 2U); // the first packet asked for an ACK
    EXPECT_EQ(std::tuple(link.log[1].syndrome, link.log[1].psn),
              std::tuple(syndrome::sequence, first_psn + victim));
}

TEST_F(Trains, EndAtAStrangersPacket)
{
    std::vector<Frame> frames = write_of(20 * mtu);
    frames[victim].envelope.source = ipv4(10);
    frames[victim].seal();
    EXPECT_TRUE(stops_at_victim(frames));
    EXPECT_EQ(left.count(RXE_COUNT_drop_wrong_peer), 1U);
}

TEST_F(Trains, EndWhereAWritesLastPacketIsDue)
{
    EXPECT_TRUE(stops_at_victim(write_of((victim + 1) * mtu)));
    EXPECT_TRUE(failed_because(a.qp, RXE_REASON_request_length));
}

TEST_F(Trains, EndWithTheReceive)
{
    a.qp.receive(a.at(0, victim * mtu + 8));
    EXPECT_TRUE(stops_at_victim(frames_from({.opcode = op::send_first}, op::send_middle)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_LENGTH));
}

TEST_F(Trains, EndWithTheRegionOfAReceiveThatOverrunsIt)
{
    const Region inner(a.pd, a.buffer.memory, 0, victim * mtu + 8, access::all);
    a.qp.receive(inner.at(0, 20 * mtu));
    EXPECT_TRUE(stops_at_victim(frames_from({.opcode = op::send_first}, op::send_middle)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_PROTECTION));
}

TEST_F(Trains, EndWithTheReadThatTheyAnswer)
{
    post(wr::read(a.at(0, victim * mtu), remote));
    EXPECT_TRUE(stops_at_victim(frames_from({.opcode = op::read_first}, op::read_middle)));
    EXPECT_EQ(left.count(RXE_COUNT_drop_stale), packets - victim);
}

TEST_F(Trains, HideNeitherACongestionMarkNorARequestForAnAck)
{
    Packet first = rdma(op::write_first, first_psn, 0, 20 * mtu);
    first.ack_request = false;
    std::vector<Frame> frames = frames_from(first, op::write_middle);
    frames[4].data[8] |= 0x80;
    frames[4].seal();
    frames[victim].envelope.traffic_class = 3;
    left.receive(frames);
    EXPECT_EQ(opcodes(link.log), (std::vector{op::cnp, op::ack}));
    EXPECT_TRUE(same(a.buffer.read(0, packets * mtu), sent));
}

} // namespace
} // namespace native
