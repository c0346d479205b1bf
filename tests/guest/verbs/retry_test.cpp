// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Retries: a receiver that is not ready, and one that is not there.
#include "support/fixture.h"

namespace verbs {
namespace {

using Retry = TwoDevices;

TEST_F(Retry, SendWaitsForALateReceive)
{
    const Connection ends(near, far);
    fill(ends.client.memory.bytes(0, 9000), 1);
    ends.client.qp.post({.local = {ends.client.memory.sge(0, 9000)}});
    ASSERT_FALSE(ends.client.cq.try_wait(moment));

    ends.server.qp.post_receive({ends.server.memory.sge(0, 9000)});
    EXPECT_EQ(ends.client.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_EQ(ends.server.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(ends.server.memory.bytes(0, 9000), 1));
}

TEST_F(Retry, RnrRetriesRunOut)
{
    const Connection ends(near, far, {}, {.rnr_retries = 3});
    const uint64_t before = near.counter("retry_rnr_exceeded_err");
    EXPECT_EQ(ends.client.execute({}), IBV_WC_RNR_RETRY_EXC_ERR);
    EXPECT_EQ(ends.client.qp.state(), IBV_QPS_ERR);
    EXPECT_EQ(ends.server.qp.state(), IBV_QPS_RTS);
    EXPECT_EQ(near.counter("retry_rnr_exceeded_err"), before + 1);
}

TEST_F(Retry, SevenRetriesAreNotEndless)
{
    const Connection ends(near, far, {}, {.timeout = 10, .retries = 7});
    ends.server.qp.move_to(IBV_QPS_RESET);
    const uint64_t before = near.counter("retry_exceeded_err");
    ends.client.qp.post({.id = 1});
    ends.client.qp.post({.id = 2});
    EXPECT_EQ(ends.client.cq.wait().status, IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(ends.client.cq.wait().status, IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(near.counter("retry_exceeded_err"), before + 1);
}

TEST_F(Retry, RequestReachesAPeerThatConnectsLate)
{
    const Endpoint early(near);
    const Endpoint late(far);
    early.qp.connect(late.qp.address());
    early.qp.post({.opcode = IBV_WR_RDMA_WRITE});
    ASSERT_FALSE(early.cq.try_wait(moment));
    late.qp.connect(early.qp.address());
    EXPECT_EQ(early.cq.wait().status, IBV_WC_SUCCESS);
}

} // namespace
} // namespace verbs
