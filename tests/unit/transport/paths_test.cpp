// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Long, slow and crowded paths. Time is virtual, so these rates do not depend on the machine.
#include "support/flows.h"
#include "unit/fixture.h"

namespace native {
namespace {

constexpr u64 megabit = 1'000'000;

class Paths : public TwoHosts, public testing::WithParamInterface<u32> {
protected:
    void start(const Conditions& path, u32 count = 1, bool standard = false)
    {
        link.conditions = path;
        for (u32 i = 0; i < count; i++)
            flows.add({.opcode = GetParam(), .standard = standard});
    }

    double share_of_link(const Flows::Outcome& outcome) const { return outcome.total() / flows.line_rate(); }

    Flows flows{link, left, right};
};

INSTANTIATE_TEST_SUITE_P(, Paths, testing::Values(RXE_WR_WRITE, RXE_WR_READ),
                         [](const auto& run) { return run.param == RXE_WR_READ ? "Read" : "Write"; });

TEST_P(Paths, ReorderingCostsLittleEvenWithAStandardPeer)
{
    start({.delay = 200 * us, .spread = 200 * us, .bits_per_second = 500 * megabit, .queue_bytes = mib}, 1,
          true);
    // The widest gaps are rare, so the reordering window takes a while to meet them.
    flows.run_for(120 * ms);
    const Flows::Outcome outcome = flows.run_for(120 * ms);
    EXPECT_GT(share_of_link(outcome), 0.9);
    EXPECT_LT(outcome.repeated_share(), 0.02);
}

TEST_P(Paths, RandomLossCostsLittle)
{
    start({.loss = 0.01, .delay = 200 * us, .bits_per_second = 1000 * megabit, .queue_bytes = mib});
    const Flows::Outcome outcome = flows.run_for(50 * ms);
    EXPECT_GT(share_of_link(outcome), 0.85);
    EXPECT_LT(outcome.repeated_share(), 0.03);
}

TEST_P(Paths, ARoundTripOfFourTimeoutsIsFilledWithoutRepeats)
{
    start({.delay = 150 * ms, .bits_per_second = 5 * megabit, .queue_bytes = mib});
    EXPECT_LT(flows.run_for(6 * second).repeated, 12U);
    const Flows::Outcome outcome = flows.run_for(6 * second);
    EXPECT_GT(share_of_link(outcome), 0.85);
    EXPECT_EQ(outcome.repeated, 0U);
}

TEST_P(Paths, ASlowLinkCarriesNewDataAndKeepsAShortQueue)
{
    start({.bits_per_second = megabit, .queue_bytes = mib});
    const Flows::Outcome outcome = flows.run_for(10 * second);
    EXPECT_GT(share_of_link(outcome), 0.9);
    EXPECT_LT(outcome.repeated_share(), 0.02);
    EXPECT_LT(link.in_flight(), 12U);
}

TEST_P(Paths, EightQpsFillASlowLink)
{
    start({.bits_per_second = 10 * megabit, .queue_bytes = mib}, 8);
    const Flows::Outcome outcome = flows.run_for(4 * second);
    EXPECT_GT(share_of_link(outcome), 0.9);
    EXPECT_LT(outcome.repeated_share(), 0.02);
}

TEST_P(Paths, QpsThatStartTogetherSurviveAQueueOfMostOfASecond)
{
    start({.bits_per_second = megabit, .queue_bytes = mib}, 8);
    EXPECT_GT(flows.run_for(10 * second).least(), flows.line_rate() / 8 / 3);
}

TEST_P(Paths, ACrowdSharesAShortQueueWhereverItIs)
{
    start({.bits_per_second = 10 * megabit, .queue_bytes = mib, .queue_packets = 8}, 32);
    for (const bool local : {false, true}) {
        link.conditions.shaper_is_local = local;
        const Flows::Outcome outcome = flows.run_for(10 * second);
        EXPECT_GT(share_of_link(outcome), 0.9);
        EXPECT_GT(outcome.least(), flows.line_rate() / 32 / 2);
    }
}

TEST_P(Paths, AFewMarksSlowAFlowAndDoNotCrippleIt)
{
    start({.marking = 0.02, .delay = 2 * ms, .bits_per_second = 1000 * megabit, .queue_bytes = 4 * mib});
    flows.run_for(100 * ms);
    const double share = share_of_link(flows.run_for(50 * ms));
    EXPECT_GT(share, 0.3);
    EXPECT_LT(share, 0.9);
}

using LongPath = Connected;

// The first probes leave before anything is known, so one of them may leave just before the first answer
// comes.
TEST_F(LongPath, AFirstReadDoesNotGoBackWheneverItsAnswerComes)
{
    const Region to(a.pd, 256 * 1024);
    const Region from(b.pd, 256 * 1024);
    link.conditions = {.drops_hellos = true, .bits_per_second = 10 * megabit, .queue_bytes = mib};
    u64 probes = 0;
    for (u64 round_trip = 52 * ms; round_trip < 320 * ms; round_trip += 6 * ms) {
        reconnect({.timeout = 14});
        link.conditions.delay = round_trip / 2;
        EXPECT_TRUE(does(wr::read(to.all(), from.all())));
        const auto is_response = [](const Sent& packet) { return !packet.payload.empty(); };
        const u64 repeated = std::ranges::count_if(link.log, is_response) - 256;
        EXPECT_LE(repeated, left.count(RXE_COUNT_ack_timeouts) - probes) << round_trip / ms << " ms";
        probes = left.count(RXE_COUNT_ack_timeouts);
        world.run_for(round_trip);
    }
}

using GrowingPath = Connected;

TEST_F(GrowingPath, IsUsedAtHalfTheSpeedOfAFreshQpOrBetter)
{
    const Region from(a.pd, 4 * mib);
    const Region to(b.pd, 4 * mib);
    link.recording = false;
    const auto time_of_write = [&] {
        const u64 start = world.now();
        EXPECT_TRUE(does(wr::write(from.all(), to.all())));
        return world.now() - start;
    };
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
    link.conditions.delay = 5 * ms;
    const u64 after_change = time_of_write();
    reconnect();
    EXPECT_LT(after_change, 2 * time_of_write());
}

} // namespace
} // namespace native
