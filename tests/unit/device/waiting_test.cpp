// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What waiting costs: however many of a user's QPs wait, they wake up at a bounded rate, and another user's
// QPs do not notice.
#include <deque>

#include "unit/fixture.h"

namespace native {
namespace {

class Waiting : public Connected {
protected:
    static constexpr QpOptions small{.entries = 1, .segments = 1, .inline_bytes = 0, .user = 1};

    Waiting() { link.recording = false; }

    // Each has a SEND outstanding, and its peer has no receive.
    void add_senders(u32 count, const Settings& settings)
    {
        for (u32 n = 0; n < count; n++) {
            Qp& sender = crowd.emplace_back(a.pd, crowd_cq, small);
            connect(sender, peers.emplace_back(b.pd, b.cq, small), settings);
            sender.post(wr::send());
        }
    }

    // After `settling`.
    u64 wake_ups_in_a_second(u64 settling)
    {
        world.run_for(settling);
        for (Qp& qp : crowd)
            qp.runs = 0;
        world.run_for(second);
        u64 sum = 0;
        for (const Qp& qp : crowd)
            sum += qp.runs;
        return sum;
    }

    Cq crowd_cq{left, 2000};
    std::deque<Qp> crowd;
    std::deque<Qp> peers;
};

TEST_F(Waiting, EndlessRnrRetriesShareOneRate)
{
    add_senders(100, {.min_rnr_timer = 12});
    EXPECT_LT(wake_ups_in_a_second(200 * ms), 2200U);

    // Another user's retries keep their own pace.
    a.qp.post(wr::send());
    world.run_for(50 * ms);
    b.qp.receive({});
    world.run_for(1500 * us);
    EXPECT_TRUE(a.cq.poll());

    for (Qp& peer : peers)
        peer.receive({});
    world.run_for(110 * ms);
    EXPECT_EQ(crowd_cq.drain().size(), crowd.size());
}

TEST_F(Waiting, SoDoEndlessRetriesWithoutARoute)
{
    link.conditions.no_route = true;
    add_senders(200, {.timeout = 0});
    EXPECT_LT(wake_ups_in_a_second(second), 2200U);
}

TEST_F(Waiting, SoDoTheLooksOfFailedQpsForReceivesToFlush)
{
    for (u32 n = 0; n < 1000; n++) {
        const Qp& qp = crowd.emplace_back(a.pd, crowd_cq, small);
        qp.connect(right.address, 0x999, {}, RXE_QPS_INIT);
        check(qp.move_to(RXE_QPS_ERROR));
    }
    EXPECT_LE(wake_ups_in_a_second(second), 2000U);

    crowd[0].receive({});
    world.run_for(510 * ms);
    EXPECT_TRUE(crowd_cq.poll());

    check(crowd[1].move_to(RXE_QPS_ERROR));
    crowd[1].receive({});
    world.run_for(2 * ms);
    EXPECT_TRUE(crowd_cq.poll());
}

TEST_F(Waiting, OneUsersParkedPacketsLeaveRoomForAnothers)
{
    const Region slow(b.pd, 4096, access::all, {.kind = RXE_MEMORY_ON_DEMAND});
    const auto park = [&](u32 user, u32 packets) {
        Qp& sender = crowd.emplace_back(a.pd, crowd_cq, QpOptions{.type = RXE_QP_UC});
        connect(sender, peers.emplace_back(b.pd, b.cq, QpOptions{.type = RXE_QP_UC, .user = user}),
                {.mtu = 4096});
        for (u32 n = 0; n < packets; n++)
            sender.post(wr::write(a.at(0, 4096), slow.all()).unsignaled());
        world.settle();
    };
    world.faults_stalled = true;
    for (u32 n = 0; n < RXE_MAX_DEVICE_BACKLOG / RXE_MAX_QP_BACKLOG; n++)
        park(1, 520);
    const u64 dropped = right.count(RXE_COUNT_drop_backlog);
    EXPECT_GT(dropped, 0U);
    park(2, 100);
    EXPECT_EQ(right.count(RXE_COUNT_drop_backlog), dropped);
}

} // namespace
} // namespace native
