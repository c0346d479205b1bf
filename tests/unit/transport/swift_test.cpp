// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The congestion controller on its own, on a path that is no more than a formula.
#include <gtest/gtest.h>

#include "transport/swift.hpp"

namespace rxe {
namespace {

class SwiftTest : public testing::Test {
protected:
    // A window is sent and delivered. What the path cannot hold waits in its queue.
    void run_rounds(u32 rounds, u32 lost_in_each = 0)
    {
        for (; rounds != 0; --rounds) {
            const u32 packets = swift.window();
            latest = std::max(base, packets * packet_time);
            now += latest;
            swift.on_sample({now - latest, latest}, now);
            swift.on_delivered(packets);
            if (lost_in_each != 0)
                swift.on_congestion(lost_in_each, now);
        }
    }

    Swift swift;
    Time now = 1;
    Time base = 10 * millisecond;
    Time packet_time = 10 * microsecond;
    Time latest = 0;
};

TEST_F(SwiftTest, DoublesOnAnEmptyPath)
{
    run_rounds(5);
    EXPECT_EQ(swift.window(), 32 * Swift::initial_window);
}

TEST_F(SwiftTest, SettlesWithTheTargetsQueue)
{
    run_rounds(60);
    // Half a millisecond, a sixteenth of the base, and the geometric mean of 7 ms and the packet's time.
    EXPECT_NEAR(static_cast<double>(latest - base), 1.39 * millisecond, 0.3 * millisecond);
}

TEST_F(SwiftTest, ALossWithoutAQueueCostsPartOfAPacket)
{
    run_rounds(5);
    swift.on_congestion(4, now);
    EXPECT_EQ(swift.window(), 317U);
}

TEST_F(SwiftTest, LossesBehindAQueueCostHalfTheWindowOnceInARound)
{
    base = 100 * microsecond;
    packet_time = 100 * microsecond;
    run_rounds(40);
    now += latest;
    const u32 before = swift.window();
    for (u32 i = 0; i < 10; i++)
        swift.on_congestion(1, now);
    EXPECT_EQ(swift.window(), (before + 1) / 2);
}

TEST_F(SwiftTest, LessThanAPacketIsKeptByPacing)
{
    for (u32 i = 0; i < 20; i++) {
        now += swift.pacing_interval();
        run_rounds(1, 10);
    }
    EXPECT_EQ(swift.window(), 1U);
    EXPECT_GT(swift.pacing_interval(), 4 * base);
}

TEST_F(SwiftTest, FollowsAPathThatGrowsLonger)
{
    run_rounds(40);
    base *= 3;
    u32 rounds = 0;
    for (; swift.window() < base / packet_time && rounds < 100; ++rounds)
        run_rounds(1);
    EXPECT_LE(rounds, 10U);
}

TEST_F(SwiftTest, ReachesAFullBurstInOneRoundOnlyOnAShortPath)
{
    run_rounds(1);
    EXPECT_EQ(swift.window(), 2 * Swift::initial_window);

    swift = {};
    base = 200 * microsecond;
    run_rounds(1);
    EXPECT_GE(swift.window(), RXE_MAX_BURST);
}

TEST_F(SwiftTest, DelayAloneLeavesHalfAPacket)
{
    base = millisecond;
    run_rounds(10);
    for (u32 round = 0; round < 30; ++round) {
        base = 100 * millisecond + round % 4 * 10 * millisecond;
        run_rounds(1);
    }
    EXPECT_LE(swift.pacing_interval(), 2 * 130 * millisecond);
}

TEST_F(SwiftTest, KeepsNoQueueForJitterThatHasGone)
{
    packet_time = 100 * microsecond;
    swift.set_jitter(base / 2);
    run_rounds(200);
    EXPECT_LT(swift.window() * packet_time, base + 4 * millisecond);
}

TEST_F(SwiftTest, KeepsABurstInFlightOnAHostThatIsItselfTheQueue)
{
    base = 2 * millisecond;
    packet_time = millisecond;
    run_rounds(100);
    EXPECT_LT(swift.window(), 8U);

    for (u32 sample = 0; sample < 8; ++sample)
        swift.host_noise().on_sample(packet_time / 2);
    u32 largest = 0;
    for (u32 round = 0; round < 100; ++round) {
        run_rounds(1);
        largest = std::max(largest, swift.window());
    }
    EXPECT_GE(largest, 32U);
    EXPECT_GE(swift.longest_burst(), 16 * swift.pacing_interval());
}

TEST(HostNoise, OneQuickSendShowsThatTheHostIsQuick)
{
    HostNoise noise;
    const Time usual = noise.value();
    noise.on_sample(2 * microsecond);
    EXPECT_FALSE(noise.wants_samples());
    for (u32 sample = 0; sample < 20; ++sample)
        noise.on_sample(millisecond);
    EXPECT_EQ(noise.value(), usual);
}

TEST_F(SwiftTest, ForgetsALeastRoundTripThatNeverComesBack)
{
    packet_time = 100 * microsecond;
    run_rounds(40);
    const Time longer = 3 * base;
    // The jitter keeps the round trip from looking level.
    while (now < 20'000 * millisecond) {
        base = longer + now / 7 % (4 * millisecond);
        run_rounds(1);
    }
    EXPECT_GE(swift.window(), longer / packet_time * 3 / 4);
}

} // namespace
} // namespace rxe
