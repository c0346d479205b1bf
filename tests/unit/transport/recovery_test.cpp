// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// RC on a bad network: loss, duplicates, a slow receiver, and giving up.
#include "unit/fixture.h"

namespace native {
namespace {

using Recovery = Connected;

constexpr u64 nominal_timeout = u64{4096} << Settings{}.timeout;

TEST_F(Recovery, AnySinglePacketOfAMixedConversationMayBeLost)
{
    for (u32 victim = 0; victim < 24; victim++) {
        reconnect();
        link.lose(1, [this, victim](const Packet&) { return link.log.size() == victim + 1; });
        a.buffer.write(0, pattern(3000, victim));
        const u64 count = b.buffer.word(8000);
        b.qp.receive(b.at(10000, 3000));
        a.qp.post(wr::write(a.at(0, 3000), b.at(0, 3000)).id(0));
        a.qp.post(wr::read(a.at(4000, 3000), b.at(0, 3000)).id(1));
        a.qp.post(wr::fetch_add(a.at(8000, 8), b.at(8000, 8), 1).id(2));
        a.qp.post(wr::flush(b.at(0, 3000)).id(3));
        a.qp.post(wr::atomic_write(b.at(8008, 8), victim).id(4));
        a.qp.post(wr::send(a.at(4000, 3000)).fenced().id(5));
        for (u32 id = 0; id < 6; id++) {
            const Completion done = next(a.cq);
            ASSERT_EQ(std::tuple(done.id, done.status), std::tuple(id, RXE_WC_SUCCESS)) << victim;
        }
        EXPECT_TRUE(same(b.buffer.read(10000, 3000), pattern(3000, victim)));
        EXPECT_EQ(std::tuple(a.buffer.word(8000), b.buffer.word(8000)), std::tuple(count, count + 1));
        EXPECT_EQ(b.buffer.word(8008), victim);
        EXPECT_EQ(b.cq.drain().size(), 1U);
    }
}

TEST_F(Recovery, WithAStandardPeerAGapDrawsOneNakAndIsMendedWithoutATimeout)
{
    link.conditions.drops_hellos = true;
    reconnect();
    link.lose(1, with_psn(op::write_middle, first_psn + 3));
    EXPECT_TRUE(does(wr::write(a.at(0, 20000), b.at(0, 20000))));
    EXPECT_TRUE(same(b.buffer.read(0, 20000), a.buffer.read(0, 20000)));
    EXPECT_EQ(left.count(RXE_COUNT_rcvd_seq_err), 1U);
    EXPECT_EQ(left.count(RXE_COUNT_ack_timeouts), 0U);
    EXPECT_EQ(link.sent(op::write_first).size(), 1U);
}

TEST_F(Recovery, ALostAckDoesNotDeliverASendTwice)
{
    b.qp.receive(b.at(0, 64));
    b.qp.receive(b.at(64, 64));
    link.lose(2, [](const Packet& packet) { return packet.opcode == op::ack || packet.opcode == op::sack; });
    EXPECT_TRUE(does(wr::send(a.at(0, 64))));
    EXPECT_EQ(b.cq.drain().size(), 1U);
    EXPECT_EQ(right.count(RXE_COUNT_duplicate_request), 2U);
}

TEST_F(Recovery, ALaterAckDoesNotCompleteAReadWhoseResponsesWereLost)
{
    link.lose(12, [](const Packet& packet) { return packet.is_read_response(); });
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)).id(1));
    a.qp.post(wr::read(a.at(4096, 12 * kib), b.at(4096, 12 * kib)).id(2));
    a.qp.post(wr::write(a.at(8, 8), b.at(8, 8)).id(3));
    EXPECT_EQ(next(a.cq).id, 1U);
    EXPECT_EQ(next(a.cq).id, 2U);
    EXPECT_TRUE(same(a.buffer.read(4096, 12 * kib), b.buffer.read(4096, 12 * kib)));
    EXPECT_EQ(next(a.cq).id, 3U);
    EXPECT_GE(link.sent(op::read).size(), 2U);
}

TEST_F(Recovery, AReadResumesFromItsFirstMissingByte)
{
    link.lose(2,
              [](const Packet& packet) { return packet.is_read_response() && packet.psn == first_psn + 3; });
    EXPECT_TRUE(does(wr::read(a.at(0, 8000), b.at(0, 8000))));
    EXPECT_TRUE(same(a.buffer.read(0, 8000), b.buffer.read(0, 8000)));
    const auto requests = link.sent(op::read);
    ASSERT_GE(requests.size(), 3U);
    for (const u32 retry : {1, 2}) {
        EXPECT_EQ(requests[retry].psn, first_psn + 3);
        EXPECT_EQ(requests[retry].address, b.at(3072, 0).addr);
        EXPECT_LE(requests[retry].length, 8000U - 3072);
    }
}

TEST_F(Recovery, ARetryOfALongReadStaysInsideThePieceFirstAskedFor)
{
    const Region from(b.pd, 2 * mib);
    const Region into(a.pd, 2 * mib);
    link.conditions.loss = 0.02;
    EXPECT_TRUE(does(wr::read(into.all(), from.all())));
    EXPECT_TRUE(same(into.bytes(), from.bytes()));

    std::map<u64, u64> pieces; // from end to start
    for (const Sent& request : link.sent(op::read)) {
        const auto piece = pieces.upper_bound(request.address);
        if (piece == pieces.end())
            pieces[request.address + request.length] = request.address;
        else
            EXPECT_LE(request.address + request.length, piece->first);
    }
    EXPECT_GT(pieces.size(), 1U);
}

TEST_F(Recovery, AnAtomicWhoseResponseIsLostRunsOnce)
{
    b.buffer.write(0, bytes_of(40));
    link.lose(3, op::atomic_ack);
    EXPECT_TRUE(does(wr::fetch_add(a.at(0, 8), b.at(0, 8), 2)));
    EXPECT_EQ(a.buffer.word(0), 40U);
    EXPECT_EQ(b.buffer.word(0), 42U);
}

TEST_F(Recovery, DataIsIntactAndAtomicsRunOnceUnderEveryFaultAtOnce)
{
    link.conditions = {.loss = 0.1, .duplication = 0.05, .corruption = 0.05, .reordering = 0.1};
    b.buffer.write(0, bytes_of(0));
    for (u32 round = 0; round < 100; round++) {
        a.buffer.write(8, pattern(20000, round));
        a.qp.post(wr::write(a.at(8, 20000), b.at(8, 20000)));
        a.qp.post(wr::fetch_add(a.at(0, 8), b.at(0, 8), 1));
        a.qp.post(wr::read(a.at(30000, 20000), b.at(8, 20000)));
        ASSERT_TRUE(succeeds(a.cq, 3));
        ASSERT_EQ(a.buffer.word(0), round);
        ASSERT_TRUE(same(a.buffer.read(30000, 20000), pattern(20000, round)));
    }
    EXPECT_GT(right.count(RXE_COUNT_drop_icrc), 0U);
}

TEST_F(Recovery, SevenRetriesAreSevenAndTheRestIsFlushed)
{
    link.conditions.cut = true;
    const u64 start = world.now();
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)).unsignaled());
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)).unsignaled());
    a.qp.receive(a.at(0, 8));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_no_answer));
    EXPECT_GE(world.now() - start, 8 * nominal_timeout);
    EXPECT_LE(world.now() - start, 8 * 4 * nominal_timeout + ms);
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(failed_because(a.qp, RXE_REASON_no_answer));
    EXPECT_EQ(left.count(RXE_COUNT_retry_exceeded_err), 1U);
}

TEST_F(Recovery, ATimeoutOfZeroNeverGivesUp)
{
    reconnect({.timeout = 0});
    link.conditions.cut = true;
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)));
    EXPECT_TRUE(quiet(a.cq, 600 * second));
}

TEST_F(Recovery, AVeryShortTimeoutIsRaisedToTheMinimum)
{
    reconnect({.timeout = 1, .retry_count = 0});
    link.conditions.delay = 5 * ms;
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
}

TEST_F(Recovery, ASecondWithoutCarrierOrRouteIsOnlyLoss)
{
    for (bool* outage : {&link.conditions.cut, &link.conditions.no_route}) {
        *outage = true;
        a.qp.post(wr::write(a.at(0, 5000), b.at(0, 5000)));
        EXPECT_TRUE(quiet(a.cq, second));
        *outage = false;
        EXPECT_TRUE(succeeds(a.cq));
    }
    EXPECT_GT(left.count(RXE_COUNT_drop_no_route), 0U);
}

TEST_F(Recovery, AResponderWithoutARouteAnswersOnceItHasOne)
{
    a.qp.post(wr::read(a.at(0, 5000), b.at(0, 5000)));
    a.qp.post(wr::write(a.at(8000, 8), b.at(8000, 8)));
    link.conditions.no_route = true;
    EXPECT_TRUE(quiet(a.cq, 100 * ms));
    link.conditions.no_route = false;
    EXPECT_TRUE(succeeds(a.cq, 2));
}

TEST_F(Recovery, AMissingRouteIsNamed)
{
    link.conditions.no_route = true;
    a.qp.post(wr::send());
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_no_answer_no_route));
}

TEST_F(Recovery, LargePacketsThatVanishAreNamed)
{
    reconnect({.mtu = 4096});
    link.conditions.wire_mtu = 1500;
    EXPECT_TRUE(does(wr::write(a.at(0, 64), b.at(0, 64))));
    a.qp.post(wr::write(a.at(0, 8192), b.at(0, 8192)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_no_answer_to_large));
}

TEST_F(Recovery, APathMtuAboveTheRoutesIsCounted)
{
    reconnect({.mtu = 4096});
    link.conditions.route_mtu = 1500;
    a.qp.post(wr::write(a.at(0, 8192), b.at(0, 8192)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
    EXPECT_GT(left.count(RXE_COUNT_drop_too_big), 0U);
}

TEST_F(Recovery, PathMtusThatDisagreeFailWithAReason)
{
    b.qp.connect(left.address, a.qp.number(), {.mtu = 512});
    a.qp.post(wr::write(a.at(0, 4096), b.at(0, 4096)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST));
    EXPECT_TRUE(failed_because(b.qp, RXE_REASON_request_length));
}

TEST_F(Recovery, PacketBuffersThatCannotBeHadOnlyDelay)
{
    world.allocation_failures = 0.3;
    a.qp.post(wr::write(a.at(0, 30000), b.at(0, 30000)));
    a.qp.post(wr::read(a.at(30000, 30000), b.at(0, 30000)));
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(same(a.buffer.read(30000, 30000), a.buffer.read(0, 30000)));
}

TEST_F(Recovery, RnrRetrySevenWaitsForAsLongAsItTakes)
{
    reconnect({.min_rnr_timer = 20});
    a.qp.post(wr::send(a.at(0, 3000)));
    a.qp.post(wr::write(a.at(0, 3000), b.at(4000, 3000)).immediate(1));
    EXPECT_TRUE(quiet(a.cq, 10 * second));
    b.qp.receive(b.at(0, 3000));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(quiet(a.cq, 10 * second));
    b.qp.receive({});
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(succeeds(b.cq, 2));
    EXPECT_TRUE(same(b.buffer.read(4000, 3000), a.buffer.read(0, 3000)));
}

TEST_F(Recovery, OtherRnrRetryCountsRunOutAfterWaitingAsAsked)
{
    for (const u8 retries : Bytes{0, 1, 6}) {
        reconnect({.rnr_retry = retries, .min_rnr_timer = 14}); // 1.28 ms
        a.qp.post(wr::send());
        EXPECT_TRUE(fails(a.cq, RXE_WC_RNR_RETRY_EXCEEDED, RXE_REASON_peer_not_ready));
        const auto sends = link.sent(op::send_only);
        ASSERT_EQ(sends.size(), retries + 1U);
        for (u32 i = 1; i < sends.size(); i++)
            EXPECT_GE(sends[i].time - sends[i - 1].time, 1280 * us);
        EXPECT_EQ(link.sent(op::ack).at(0).syndrome, syndrome::rnr | 14);
        EXPECT_EQ(b.qp.state(), RXE_QPS_RTS);
    }
}

TEST_F(Recovery, EachMessageHasItsOwnRnrRetries)
{
    reconnect({.rnr_retry = 1, .min_rnr_timer = 14});
    for (u32 i = 0; i < 5; i++) {
        a.qp.post(wr::send());
        world.settle();
        b.qp.receive({});
        EXPECT_TRUE(succeeds(a.cq));
    }
}

// The peer has failed, so asking for the READ again would only hide the cause behind a timeout.
TEST_F(Recovery, ARefusedRequestKeepsItsStatusBehindAReadWhoseDataWasLost)
{
    link.lose(1, op::read_only);
    a.qp.post(wr::read(a.at(0, 8), b.at(0, 8)));
    a.qp.post(wr::write(a.at(0, 8), b.at(64 * kib, 8)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
}

TEST_F(Recovery, WithNoRetriesAGapFailsAtOnce)
{
    reconnect({.retry_count = 0});
    link.lose(1, op::write_first);
    a.qp.post(wr::write(a.at(0, 3000), b.at(0, 3000)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
    EXPECT_EQ(link.sent(op::write_first).size(), 1U);
}

class GoBackN : public Connected {
protected:
    // The window grows to hold a whole READ.
    GoBackN()
    {
        link.conditions.drops_hellos = true;
        reconnect();
        for (u32 i = 0; i < 4; i++)
            EXPECT_TRUE(does(wr::write(a.buffer.all(), b.buffer.all())));
        link.log.clear();
    }

    static constexpr u32 next_psn = first_psn + 4 * 64;
};

// The in-tree responder ignores a duplicate that starts before an earlier one.
TEST_F(GoBackN, NeverAsksForAnEarlierPartOfAReadThanBefore)
{
    link.lose(7,
              [](const Packet& packet) { return packet.is_read_response() && packet.psn >= next_psn + 3; });
    EXPECT_TRUE(does(wr::read(a.at(0, 10 * kib), b.at(0, 10 * kib))));
    const std::vector<Sent> requests = link.sent(op::read);
    EXPECT_TRUE(std::ranges::is_sorted(requests, {}, &Sent::address));
    EXPECT_EQ(std::tuple(requests.size(), left.count(RXE_COUNT_ack_timeouts)), std::tuple(3U, 1U));
}

TEST_F(GoBackN, GivesUpIfOnlyTheRequestsBehindAReadAreAnswered)
{
    link.lose(~0U, op::read_only);
    a.qp.post(wr::read(a.at(0, 8), b.at(0, 8)));
    a.qp.post(wr::read(a.at(0, 2 * kib), b.at(0, 2 * kib)));
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
}

TEST_F(GoBackN, ReadsAtTheWindowsPaceAfterAnOutage)
{
    const Region from(b.pd, 8 * mib);
    const Region into(a.pd, 8 * mib);
    link.conditions.delay = ms;
    reconnect({.timeout = 13, .max_reads = 2});
    a.qp.post(wr::read(into.all(), from.all()));
    world.run_for(15 * ms);
    link.conditions.cut = true;
    EXPECT_TRUE(quiet(a.cq, 100 * ms));
    link.conditions.cut = false;
    const u64 start = world.now();
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_LT(world.now() - start, 202 * ms); // a probe's deadline is rounded up by a millisecond
}

} // namespace
} // namespace native
