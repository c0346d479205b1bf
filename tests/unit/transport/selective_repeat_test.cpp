// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Early packets wait and run in order, and two of our ends repeat only what is missing.
#include "unit/fixture.h"

namespace native {
namespace {

constexpr u32 mtu = Settings{}.mtu;

class SelectiveRepeat : public Connected {
protected:
    // The window grows to hold a whole message.
    SelectiveRepeat()
    {
        for (u32 i = 0; i < 4; i++)
            EXPECT_TRUE(does(wr::write(a.buffer.all(), b.buffer.all())));
        a.buffer.write(0, pattern(size, 1));
        b.buffer.write(0, pattern(size, 2));
        link.log.clear();
    }

    // The packet is counted from the start of the next message.
    void lose(u32 times, u8 opcode, u32 packet) { link.lose(times, with_psn(opcode, next_psn + packet)); }
    testing::AssertionResult moved() const { return same(a.buffer.read(0, size), b.buffer.read(0, size)); }
    u64 repeated() const { return left.count(RXE_COUNT_retransmitted_pkts); }
    u64 timeouts() const { return left.count(RXE_COUNT_ack_timeouts); }

    static constexpr u32 size = 40 * mtu;
    static constexpr u32 next_psn = first_psn + 4 * 64;
};

TEST_F(SelectiveRepeat, OnlyTheLostPacketsOfAWriteAreRepeated)
{
    for (const u32 packet : {3, 4, 20})
        lose(1, op::write_middle, packet);
    EXPECT_TRUE(does(wr::write(a.at(0, size), b.at(0, size))));
    EXPECT_TRUE(moved());
    EXPECT_EQ(std::tuple(repeated(), timeouts(), right.count(RXE_COUNT_duplicate_request)),
              std::tuple(3U, 0U, 0U));
}

TEST_F(SelectiveRepeat, OnlyTheLostPacketsOfASendAreRepeated)
{
    lose(1, op::send_first, 0);
    b.qp.receive(b.at(0, size));
    EXPECT_TRUE(does(wr::send(a.at(0, size))));
    EXPECT_TRUE(moved());
    EXPECT_EQ(std::tuple(repeated(), timeouts()), std::tuple(1U, 0U));
}

TEST_F(SelectiveRepeat, OnlyTheLostResponsesOfAReadAreAskedForAgain)
{
    for (const u32 packet : {3, 4, 20})
        lose(1, op::read_middle, packet);
    const u64 before = right.count(RXE_COUNT_sent_pkts);
    EXPECT_TRUE(does(wr::read(a.at(0, size), b.at(0, size))));
    EXPECT_TRUE(moved());
    EXPECT_EQ(std::tuple(right.count(RXE_COUNT_sent_pkts) - before, timeouts()), std::tuple(43U, 0U));
}

TEST_F(SelectiveRepeat, ALostRepeatIsFoundByALaterOneWithoutATimeout)
{
    lose(2, op::write_middle, 3);
    for (u32 i = 0; i < 8; i++)
        a.qp.post(wr::write(a.at(0, size), b.at(0, size)));
    EXPECT_TRUE(succeeds(a.cq, 8));
    EXPECT_EQ(std::tuple(repeated(), timeouts()), std::tuple(2U, 0U));
}

TEST_F(SelectiveRepeat, OneTimeoutMendsALostTail)
{
    link.lose(30, [](const Packet& packet) { return packet.psn >= next_psn + 10; });
    EXPECT_TRUE(does(wr::write(a.at(0, size), b.at(0, size))));
    EXPECT_TRUE(moved());
    EXPECT_EQ(timeouts(), 1U);
    EXPECT_LE(repeated(), 40U);
}

TEST_F(SelectiveRepeat, AProbeAsksForNoMoreOfAReadThanTwoPackets)
{
    link.lose(40, [](const Packet& packet) { return packet.is_read_response(); });
    EXPECT_TRUE(does(wr::read(a.at(0, size), b.at(0, size))));
    EXPECT_TRUE(moved());
    const std::vector<Sent> requests = link.sent(op::read);
    EXPECT_EQ(std::tuple(requests.at(1).length, requests.at(2).length), std::tuple(mtu, mtu));
}

TEST_F(SelectiveRepeat, LaterReadsAndAtomicsWaitForALostWriteAndRunOnce)
{
    lose(1, op::write_only, 0);
    a.buffer.write(0, bytes_of(40));
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)));
    a.qp.post(wr::fetch_add(a.at(8, 8), b.at(0, 8), 2));
    a.qp.post(wr::read(a.at(16, 8), b.at(0, 8)));
    EXPECT_TRUE(succeeds(a.cq, 3));
    EXPECT_EQ(std::tuple(a.buffer.word(8), a.buffer.word(16), repeated()), std::tuple(40U, 42U, 1U));
}

TEST_F(SelectiveRepeat, AReadThatWasHeldAndWhoseResponsesWereLostIsNotFetchedByProbesAlone)
{
    lose(1, op::write_only, 0);
    link.lose(40, [](const Packet& packet) { return packet.is_read_response(); });
    a.qp.post(wr::write(a.at(size, 8), b.at(size, 8)));
    a.qp.post(wr::read(a.at(0, size), b.at(0, size)));
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(moved());
    EXPECT_LE(timeouts(), 1U);
}

TEST_F(SelectiveRepeat, AReadsLastByteIsPlacedLast)
{
    const Bytes before = a.buffer.bytes();
    lose(~0U, op::read_first, 0);
    lose(~0U, op::read_only, 0);
    a.qp.post(wr::read(a.at(0, size), b.at(0, size)));
    EXPECT_TRUE(quiet(a.cq, 5 * ms));
    EXPECT_TRUE(same(a.buffer.bytes(), before));
}

TEST_F(SelectiveRepeat, RequestsThatThePeerHasDroppedAfterAllAreRepeated)
{
    // The RNR NAK makes the peer drop what it held, and the requester does not hear of it.
    lose(1, op::send_only, 0);
    link.lose(
        1, [](const Packet& packet) { return packet.opcode == op::ack && packet.syndrome >= syndrome::rnr; });
    a.qp.post(wr::send());
    a.qp.post(wr::write(a.at(0, size), b.at(0, size)));
    world.run_for(200 * us);
    b.qp.receive({});
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(moved());
    EXPECT_LE(timeouts(), 2U);
}

TEST_F(SelectiveRepeat, WithoutRoomToHoldAnythingThePeerAsksToGoBack)
{
    right.accounts[0].reorder_bytes = RXE_MAX_ACCOUNT_REORDER;
    lose(1, op::write_middle, 3);
    EXPECT_TRUE(does(wr::write(a.at(0, size), b.at(0, size))));
    EXPECT_TRUE(moved());
    EXPECT_EQ(std::tuple(left.count(RXE_COUNT_rcvd_seq_err), timeouts()), std::tuple(1U, 0U));
    EXPECT_GT(right.count(RXE_COUNT_drop_backlog), 0U);
}

TEST_F(SelectiveRepeat, APacketThatIsStillInThisHostsQueueIsNotLate)
{
    link.conditions = {.bits_per_second = 200'000, .queue_bytes = mib, .shaper_is_local = true};
    EXPECT_TRUE(does(wr::write(a.at(0, 2 * mtu), b.at(0, 2 * mtu))));
    EXPECT_EQ(repeated(), 0U);
}

class EarlyRequests : public Scripted {
protected:
    Packet write_of(u32 packet, u8 value) const
    {
        return rdma(op::write_only, first_psn + packet, 0, 1, {value});
    }
    u32 charged() const { return left.accounts[0].reorder_bytes; }

    void claim_selective_repeat()
    {
        deliver(Packet{.opcode = op::hello, .version = 1, .payload = {'r', 'x', 'e', '+', 1, 1, 0, 4}});
    }
};

TEST_F(EarlyRequests, RunInOrderOnceTheGapIsFilled)
{
    for (const u8 packet : Bytes{3, 1, 2, 1})
        deliver(write_of(packet, packet));
    EXPECT_GT(charged(), 0U);
    EXPECT_TRUE(answered(write_of(0, 0), syndrome::ack, first_psn + 3));
    EXPECT_EQ(std::tuple(a.buffer.read(0, 1), charged()), std::tuple(Bytes{3}, 0U));
}

TEST_F(EarlyRequests, MeetTheKeysAsTheyAreWhenTheirTurnComes)
{
    std::optional<Region> region(std::in_place, a.pd, 64);
    Packet early = write_of(1, 7);
    early.address = region->all().addr;
    early.key = region->all().key;
    deliver(early);
    region.reset();
    EXPECT_TRUE(answered(write_of(0, 0), syndrome::access, first_psn + 1));
    EXPECT_EQ(charged(), 0U);
}

TEST_F(EarlyRequests, AreBoundedInBytes)
{
    reconnect({.mtu = 4096});
    for (u32 packet = 1; packet < 2100; packet++)
        left.receive(std::vector{frame_of(rdma(op::write_only, first_psn + packet, 0, 4096, Bytes(4096)))});
    EXPECT_EQ(charged(), RXE_MAX_QP_REORDER);
    EXPECT_GT(left.count(RXE_COUNT_drop_backlog), 0U);
}

TEST_F(EarlyRequests, AreBoundedInGaps)
{
    for (u32 gap = 0; gap < 70; gap++)
        deliver(write_of(2 * gap + 1, 0));
    EXPECT_EQ(left.count(RXE_COUNT_drop_backlog), 6U);
}

TEST_F(EarlyRequests, AreGivenUpAfterSecondsAndWhenTheQpFails)
{
    deliver(write_of(1, 0));
    world.run_for(3 * second);
    EXPECT_EQ(charged(), 0U);
    deliver(write_of(1, 0));
    EXPECT_GT(charged(), 0U);
    check(a.qp.move_to(RXE_QPS_ERROR));
    EXPECT_EQ(charged(), 0U);
}

TEST_F(EarlyRequests, DrawNoNakAtOnceAfterOneHasProvedNeedless)
{
    EXPECT_TRUE(answered(write_of(1, 0), syndrome::sequence, first_psn));
    deliver(write_of(0, 0));
    deliver(write_of(0, 0));

    link.inject(frame_of(write_of(3, 0)));
    world.run_for(50 * us);
    EXPECT_TRUE(answered(write_of(2, 0), syndrome::ack, first_psn + 3));
    EXPECT_TRUE(answered(write_of(5, 0), syndrome::sequence, first_psn + 4));
}

TEST_F(EarlyRequests, AreNamedInASackForOneOfOurPeers)
{
    claim_selective_repeat();
    envelope.traffic_class = 3;
    deliver(write_of(2, 0));
    deliver(write_of(2, 0));
    const std::vector<Sent> sent = deliver(rdma(op::read, first_psn + 5, 0, 3 * mtu));
    ASSERT_EQ(opcodes(sent), std::vector{op::sack});
    EXPECT_EQ(std::tuple(sent[0].version, sent[0].psn), std::tuple(1, first_psn));
    EXPECT_EQ(sent[0].payload, (Bytes{0, 3, 0, 1, 0, 2, 0, 1, 0, 5, 0, 3}));
}

using Sacks = Scripted;

TEST_F(Sacks, ThatAreMalformedOrNameUnsentPacketsChangeNothing)
{
    post(wr::write(a.at(0, 3 * mtu), remote));
    const auto sack = [&](u32 psn, Bytes payload) {
        return frame_of({.opcode = op::sack, .psn = psn, .version = 1, .payload = std::move(payload)});
    };
    EXPECT_TRUE(drops(sack(first_psn, {}), RXE_COUNT_drop_malformed));
    EXPECT_TRUE(drops(sack(first_psn, Bytes(4 + 65 * 4)), RXE_COUNT_drop_malformed));
    EXPECT_TRUE(drops(sack(first_psn + 4, Bytes(4)), RXE_COUNT_drop_stale));
    EXPECT_TRUE(deliver(sack(first_psn, {0, 0, 0, 0, 0, 9, 255, 255})).empty());
    // What is only held has not succeeded.
    deliver(sack(first_psn, {0, 0, 0, 0, 0, 0, 0, 3}));
    EXPECT_TRUE(quiet(a.cq));
}

} // namespace
} // namespace native
