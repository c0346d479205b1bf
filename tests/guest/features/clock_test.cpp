// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Completion timestamps, the device clock and CQ moderation.
#include "features/extended_queue.h"
#include "support/fixture.h"

namespace verbs {
namespace {

struct Clock : TwoDevices {
    [[nodiscard]] uint64_t device_now() const
    {
        ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
        check(ibv_query_rt_values_ex(near.context(), &values), "ibv_query_rt_values_ex");
        return values.raw_clock.tv_nsec;
    }

    static uint64_t real_now() { return std::chrono::system_clock::now().time_since_epoch().count(); }

    // Makes a completion, and returns what `read` says of it.
    static uint64_t stamp(const ExtendedQueue& queue, uint64_t (*read)(ibv_cq_ex*))
    {
        queue.complete_one();
        ibv_poll_cq_attr options{};
        wait_until([&] { return ibv_start_poll(queue.cq, &options) == 0; });
        const uint64_t time = read(queue.cq);
        ibv_end_poll(queue.cq);
        return time;
    }
};

TEST_F(Clock, CountsNanosecondsInAllItsBits)
{
    ibv_device_attr_ex limits{};
    ASSERT_EQ(ibv_query_device_ex(near.context(), nullptr, &limits), 0);
    EXPECT_EQ(limits.hca_core_clock, 1'000'000) << "kHz";
    EXPECT_EQ(limits.completion_timestamp_mask, ~uint64_t{0});
}

// Also run in a time namespace.
TEST_F(Clock, TimestampLiesBetweenPostAndPoll)
{
    const ExtendedQueue queue{near, {.cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP}};
    for (int i = 0; i < 20; ++i) {
        const uint64_t before = device_now();
        const uint64_t time = stamp(queue, ibv_wc_read_completion_ts);
        ASSERT_LE(before, time);
        ASSERT_LE(time, device_now());
    }
}

TEST_F(Clock, WallClockTimestampLiesBetweenPostAndPoll)
{
    const ExtendedQueue queue{near, {.cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK}};
    const uint64_t before = real_now();
    const uint64_t time = stamp(queue, ibv_wc_read_completion_wallclock_ns);
    EXPECT_LE(before, time);
    EXPECT_LE(time, real_now());
}

TEST_F(Clock, UnknownValue)
{
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RESERVED};
    EXPECT_EQ(ibv_query_rt_values_ex(near.context(), &values), EINVAL);
}

struct Moderation : Connected {
    static constexpr uint16_t longest_us = 65535;

    [[nodiscard]] int moderate(uint16_t count, uint16_t period_us, uint32_t mask = IBV_CQ_ATTR_MODERATE) const
    {
        ibv_modify_cq_attr attributes{mask, {count, period_us}};
        return ibv_modify_cq(client.cq.get(), &attributes);
    }

    // How long the notification of `count` completions takes.
    [[nodiscard]] std::chrono::nanoseconds delay(int count) const
    {
        client.cq.arm();
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < count; ++i)
            client.qp.post({.opcode = IBV_WR_RDMA_WRITE});
        EXPECT_TRUE(client.cq.notified());
        const auto taken = std::chrono::steady_clock::now() - start;
        for (int i = 0; i < count; ++i)
            wait_until([&] { return client.cq.poll().has_value(); });
        return taken;
    }

    // A stalled guest makes any one notification late, but not all of them.
    [[nodiscard]] bool can_be_prompt(int count) const
    {
        for (int attempt = 0; attempt < 200; ++attempt) {
            if (delay(count) < std::chrono::microseconds(longest_us))
                return true;
        }
        return false;
    }
};

TEST_F(Moderation, HoldsTheEventUntilThePeriodEnds)
{
    ASSERT_EQ(moderate(4, longest_us), 0);
    EXPECT_GE(delay(3), std::chrono::microseconds(longest_us));
}

TEST_F(Moderation, ReleasesTheEventAtTheCount)
{
    ASSERT_EQ(moderate(4, longest_us), 0);
    EXPECT_TRUE(can_be_prompt(4));
}

TEST_F(Moderation, ZeroTurnsItOff)
{
    ASSERT_EQ(moderate(4, longest_us), 0);
    ASSERT_EQ(moderate(0, 0), 0);
    EXPECT_TRUE(can_be_prompt(1));
}

TEST_F(Moderation, QueueIsDestroyedWithItsEventHeld)
{
    ASSERT_EQ(moderate(4, longest_us), 0);
    client.cq.arm();
    client.qp.post({.opcode = IBV_WR_RDMA_WRITE});
    wait_until([&] { return client.cq.poll().has_value(); });
}

TEST_F(Moderation, UnknownAttribute)
{
    EXPECT_EQ(moderate(4, 4, IBV_CQ_ATTR_RESERVED), EINVAL);
}

} // namespace
} // namespace verbs
