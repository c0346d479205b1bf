// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The congestion window, shapers and ECN. Time is virtual, so these rates do not depend on the machine.
#include <deque>

#include "support/flows.h"
#include "unit/fixture.h"

namespace native {
namespace {

class Congestion : public Connected {
protected:
    static constexpr u64 line_rate = 100'000'000;

    Congestion()
    {
        link.recording = false;
        world.settle();
    }

    void shape(bool local)
    {
        link.conditions = {.delay = 50 * us,
                           .bits_per_second = line_rate,
                           .queue_bytes = 64 * kib,
                           .shaper_is_local = local};
    }

    u64 bits_per_second(const Request& request)
    {
        const u64 start = world.now();
        EXPECT_TRUE(does(request));
        EXPECT_TRUE(same(near.bytes(), far.bytes()));
        return u64{request.length} * 8 * second / (world.now() - start);
    }

    const Region near{a.pd, mib};
    const Region far{b.pd, mib};
};

TEST_F(Congestion, AWriteThroughAShaperOnThisHostRunsNearLineRateWithoutLoss)
{
    shape(true);
    EXPECT_GT(bits_per_second(wr::write(near.all(), far.all())), line_rate * 85 / 100);
    EXPECT_EQ(left.count(RXE_COUNT_rcvd_seq_err), 0U);
}

TEST_F(Congestion, AReadThroughAShaperOnThePeerRunsNearLineRate)
{
    shape(true);
    EXPECT_GT(bits_per_second(wr::read(near.all(), far.all())), line_rate * 85 / 100);
}

TEST_F(Congestion, AWriteThroughADistantBottleneckKeepsMostOfItsRate)
{
    shape(false);
    EXPECT_GT(bits_per_second(wr::write(near.all(), far.all())), line_rate * 85 / 100);
}

TEST_F(Congestion, AReadThroughADistantBottleneckKeepsMostOfItsRate)
{
    shape(false);
    EXPECT_GT(bits_per_second(wr::read(near.all(), far.all())), line_rate * 85 / 100);
}

// The first packet finds the queue empty, and its round trip is far shorter than those of the rest.
TEST_F(Congestion, NeedlessTimeoutsDoNotKeepTheRoundTripFromBeingMeasuredAgain)
{
    shape(false);
    link.conditions.queue_bytes = 32 * kib;
    EXPECT_GT(bits_per_second(wr::read(near.all(), far.all())), line_rate / 2);
    EXPECT_LT(left.count(RXE_COUNT_ack_timeouts), 10U);
}

TEST_F(Congestion, PushBackIsAPauseAndNotALoss)
{
    link.conditions.push_back = 0.2;
    EXPECT_GT(bits_per_second(wr::write(near.all(), far.all())), 0U);
    EXPECT_GT(left.count(RXE_COUNT_send_pauses), 0U);
    EXPECT_EQ(right.count(RXE_COUNT_out_of_seq_request), 0U);
}

TEST_F(Congestion, TheWindowStartsSmallGrowsOnALongPathAndShrinksOnLoss)
{
    link.conditions.delay = 5 * ms;
    world.run_for(100 * ms); // past the drain that the clock brings
    a.qp.post(wr::write(near.all(), far.all()));
    world.run_for(4 * ms);
    EXPECT_LE(link.log.size(), 10U);
    EXPECT_TRUE(succeeds(a.cq));
    const rxe_qp_status grown = a.qp.status();
    EXPECT_GE(grown.window, 256U);
    EXPECT_NEAR(static_cast<double>(grown.round_trip_ns), 10.0 * ms, 1.0 * ms);

    link.lose(10, op::write_middle);
    EXPECT_TRUE(does(wr::write(near.at(0, 16000), far.all())));
    EXPECT_LT(a.qp.status().window, grown.window);
}

// Packets arrive one by one here, so each request for an ACK draws its own, as it does from other drivers.
TEST_F(Congestion, AGrowingWindowDoesNotCrumbleIntoSliversThatEachDrawAnAck)
{
    shape(true);
    link.conditions.queue_bytes = mib;
    link.conditions.delay = 25 * ms;
    for (u32 i = 0; i < 8; i++)
        EXPECT_TRUE(does(wr::write(near.all(), far.all())));
    EXPECT_LT(right.count(RXE_COUNT_sent_pkts), left.count(RXE_COUNT_sent_pkts) / 24);
}

// A window that halves at each loss averages 12 packets at this rate.
TEST_F(Congestion, RandomLossBetweenBusyHostsIsNotTakenForCongestion)
{
    link.conditions = {.loss = 0.01, .delay = 200 * us, .jitter = ms};
    constexpr u32 messages = 16;
    for (const Request& request : {wr::write(near.all(), far.all()), wr::read(near.all(), far.all())}) {
        reconnect();
        u32 windows = 0;
        for (u32 i = 0; i < messages; i++) {
            EXPECT_TRUE(does(request));
            windows += a.qp.status().window;
        }
        EXPECT_GT(windows / messages, 28U);
    }
}

TEST_F(Congestion, ALostTailIsResentLongBeforeTheNominalTimeout)
{
    for (u32 i = 0; i < 10; i++)
        EXPECT_TRUE(does(wr::write(near.at(0, 8), far.all())));
    link.lose(1, op::write_only);
    const u64 start = world.now();
    EXPECT_TRUE(does(wr::write(near.at(0, 8), far.all())));
    EXPECT_LT(world.now() - start, 20 * ms);
}

TEST_F(Congestion, FourSendersEachGetWithinTwiceAFairShare)
{
    shape(false);
    struct Sender {
        explicit Sender(Node& from, const Endpoint& to) : end(from), peer(to.pd, to.cq)
        {
            connect(end.qp, peer);
        }
        Endpoint end;
        Qp peer;
        u32 done = 0;
    };
    std::deque<Sender> senders;
    for (u32 i = 0; i < 4; i++) {
        Sender& sender = senders.emplace_back(left, b);
        for (u32 depth = 0; depth < 8; depth++)
            sender.end.qp.post(wr::write(sender.end.buffer.all(), far.all()));
    }
    u32 total = 0;
    for (u32 tick = 0; tick < 2000; tick++) {
        world.run_for(ms);
        for (Sender& sender : senders) {
            for (const Completion& completion : sender.end.cq.drain()) {
                ASSERT_EQ(completion.status, RXE_WC_SUCCESS);
                sender.end.qp.post(wr::write(sender.end.buffer.all(), far.all()));
                sender.done++;
                total++;
            }
        }
    }
    EXPECT_GT(u64{total} * 64 * kib * 8 / 2, line_rate / 2);
    for (const Sender& sender : senders) {
        EXPECT_GE(sender.done, total / 8);
        EXPECT_LE(sender.done, total / 2);
    }
}

using Ecn = Scripted;

TEST_F(Ecn, ARunOfMarkedPacketsDrawsOneStandardCnp)
{
    envelope.traffic_class = 3;
    for (u32 i = 0; i < 10; i++)
        link.inject(frame_of(rdma(op::write_only, first_psn + i, 0, 0)));
    world.settle();
    const auto notifications = link.sent(op::cnp);
    ASSERT_EQ(notifications.size(), 1U);
    const Sent& cnp = notifications[0];
    EXPECT_EQ(std::tuple(cnp.qpn, cnp.psn, cnp.congestion_bits), std::tuple(peer_qpn, 0U, 0x40));
    EXPECT_TRUE(same(cnp.payload, Bytes(16)));
    EXPECT_EQ(left.count(RXE_COUNT_ecn_marked_pkts), 10U);
    EXPECT_EQ(link.sent(op::ack).back().psn, first_psn + 9);
}

TEST_F(Ecn, ACnpSlowsTheSender)
{
    post(wr::write(a.buffer.all(), remote));
    const u32 before = a.qp.status().window;
    deliver(Packet{.opcode = op::cnp, .payload = Bytes(16)});
    EXPECT_LT(a.qp.status().window, before);
    EXPECT_EQ(left.count(RXE_COUNT_cnp_rcvd), 1U);
}

TEST_F(Congestion, FourFlowsDoNotTakeTheirQueueForThePath)
{
    shape(false);
    Flows flows(link, left, right);
    for (u32 i = 0; i < 4; i++)
        flows.add();
    flows.run_for(2 * second); // until all have seen the queue empty
    for (u32 period = 0; period < 8; period++)
        EXPECT_GT(flows.run_for(250 * ms).least(), flows.line_rate() / 4 * 0.8) << period;
}

TEST_F(Congestion, MarksOnEveryPacketSlowATransferButDoNotStopIt)
{
    link.conditions.marking = 1;
    EXPECT_GT(bits_per_second(wr::write(near.all(), far.all())), 0U);
    EXPECT_LT(a.qp.status().window, 32U);
    reconnect();
    EXPECT_GT(bits_per_second(wr::read(near.all(), far.all())), 0U);
    EXPECT_LT(a.qp.status().window, 32U);
}

} // namespace
} // namespace native
