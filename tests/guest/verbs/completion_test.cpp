// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Completion queues: notification, resizing and overflow.
#include "support/fixture.h"

namespace verbs {
namespace {

struct Completion : Connected {
    // Delivers one message, whose receive completes with `id`.
    void deliver(uint64_t id, unsigned flags = 0) const
    {
        server.qp.post_receive({}, id);
        ASSERT_EQ(client.execute({.flags = IBV_SEND_SIGNALED | flags}), IBV_WC_SUCCESS);
    }
};

TEST_F(Completion, EachArmingNotifiesOnce)
{
    deliver(1);
    EXPECT_FALSE(server.cq.notified(moment));
    server.cq.arm();
    deliver(2);
    EXPECT_TRUE(server.cq.notified());
    deliver(3);
    EXPECT_FALSE(server.cq.notified(moment));
}

TEST_F(Completion, SolicitedArmingWaitsForASolicitedMessage)
{
    server.cq.arm(true);
    deliver(1);
    EXPECT_FALSE(server.cq.notified(moment));
    deliver(2, IBV_SEND_SOLICITED);
    EXPECT_TRUE(server.cq.notified());
}

TEST_F(Completion, FailureCountsAsSolicited)
{
    server.qp.post_receive({});
    server.cq.arm(true);
    server.qp.move_to(IBV_QPS_ERR);
    EXPECT_TRUE(server.cq.notified());
}

TEST_F(Completion, ResizeKeepsWhatIsQueued)
{
    uint64_t delivered = 0;
    for (const int entries : {5000, 40}) {
        for (int i = 0; i < 10; ++i)
            deliver(delivered++);
        ASSERT_EQ(ibv_resize_cq(server.cq.get(), entries), 0);
        EXPECT_GE(server.cq.get()->cqe, entries);
    }
    EXPECT_EQ(ibv_resize_cq(server.cq.get(), 4), EINVAL);
    deliver(delivered++);
    for (uint64_t id = 0; id < delivered; ++id)
        ASSERT_EQ(server.cq.wait().wr_id, id);
}

TEST_F(Completion, OverflowRaisesAnEventAndSparesOtherQueues)
{
    const CompletionQueue small(near, 4);
    const QueuePair qp(near, small, {.send_depth = static_cast<uint32_t>(small.get()->cqe) + 1});
    const Endpoint peer(far);
    qp.connect(peer.qp.address());
    peer.qp.connect(qp.address());
    for (int i = 0; i <= small.get()->cqe; ++i)
        qp.post({.opcode = IBV_WR_RDMA_WRITE});

    // The queue pair's own fatal event may come first.
    auto event = next_event_type(near);
    if (event == IBV_EVENT_QP_FATAL)
        event = next_event_type(near);
    EXPECT_EQ(event, IBV_EVENT_CQ_ERR);
    EXPECT_TRUE(connection.carries_data());
}

} // namespace
} // namespace verbs
