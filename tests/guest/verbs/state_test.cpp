// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The queue pair state machine, and what each state does with posted work.
#include "support/fixture.h"

#include <system_error>

namespace verbs {
namespace {

using State = Connected;

TEST_F(State, SendBeforeRtsIsRefusedAndNeverSent)
{
    const Endpoint sender(near);
    const Endpoint receiver(far);
    receiver.qp.connect(sender.qp.address());
    receiver.qp.post_receive({});
    receiver.qp.post_receive({});

    EXPECT_EQ(sender.qp.try_post({}), EINVAL) << "in RESET";
    sender.qp.to_init();
    EXPECT_EQ(sender.qp.try_post({}), EINVAL) << "in INIT";
    sender.qp.to_rtr(receiver.qp.address());
    EXPECT_EQ(sender.qp.try_post({}), EINVAL) << "in RTR";
    sender.qp.to_rts();

    sender.qp.post({.opcode = IBV_WR_SEND_WITH_IMM, .id = 4, .immediate = 4});
    EXPECT_EQ(sender.cq.wait().wr_id, 4U);
    EXPECT_EQ(receiver.cq.wait().imm_data, 4U);
    EXPECT_FALSE(receiver.cq.try_wait(moment));
}

TEST_F(State, WorkPostedInErrorIsFlushed)
{
    client.qp.move_to(IBV_QPS_ERR);
    EXPECT_EQ(client.execute({}), IBV_WC_WR_FLUSH_ERR);
    client.qp.post_receive({});
    EXPECT_EQ(client.cq.wait().status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(State, ErrorFlushesBothQueuesInOrder)
{
    // The sends wait, because the server has no receive.
    for (uint64_t i = 0; i < 5; ++i) {
        client.qp.post({.id = i, .flags = 0});
        client.qp.post_receive({}, 100 + i);
    }
    client.qp.move_to(IBV_QPS_ERR);
    uint64_t next_send = 0;
    uint64_t next_receive = 100;
    for (int i = 0; i < 10; ++i) {
        const ibv_wc flushed = client.cq.wait();
        EXPECT_EQ(flushed.status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(flushed.wr_id, flushed.wr_id < 100 ? next_send++ : next_receive++);
    }
    EXPECT_FALSE(client.cq.try_wait(moment));
}

TEST_F(State, ResetForgetsOldWorkAndAllowsANewConnection)
{
    ASSERT_TRUE(connection.carries_data());
    client.qp.post({.id = 1});
    client.qp.post_receive({}, 2);
    client.qp.move_to(IBV_QPS_RESET);
    server.qp.move_to(IBV_QPS_RESET);

    client.qp.connect(server.qp.address());
    server.qp.connect(client.qp.address());
    EXPECT_TRUE(connection.carries_data());
    client.qp.move_to(IBV_QPS_ERR);
    EXPECT_FALSE(client.cq.try_wait(moment));
}

TEST_F(State, StatesCannotBeSkipped)
{
    const Endpoint fresh(near);
    EXPECT_THROW(fresh.qp.to_rtr(server.qp.address()), std::system_error);
    fresh.qp.to_init();
    EXPECT_THROW(fresh.qp.to_rts(), std::system_error);
    EXPECT_EQ(fresh.qp.state(), IBV_QPS_INIT);
}

TEST_F(State, FirstRequestInRtrIsServedAndRaisesAnEvent)
{
    const Endpoint active(near);
    const Endpoint passive(far);
    passive.qp.to_init();
    passive.qp.to_rtr(active.qp.address());
    active.qp.connect(passive.qp.address());
    EXPECT_EQ(active.execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
    EXPECT_EQ(next_event_type(far), IBV_EVENT_COMM_EST);
}

TEST_F(State, SendQueueDrainsAndResumes)
{
    // The first send has started, and stays in flight until the server posts a receive.
    const uint64_t refusals = far.counter("send_rnr_err");
    client.qp.post({.id = 1});
    while (far.counter("send_rnr_err") == refusals)
        ASSERT_FALSE(client.cq.try_wait(Timeout(1)));

    ibv_qp_attr drain{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    ASSERT_EQ(ibv_modify_qp(client.qp.get(), &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
    client.qp.post({.id = 2});
    EXPECT_EQ(next_event_type(near, moment), std::nullopt);
    EXPECT_EQ(client.qp.attributes().sq_draining, 1);

    server.qp.post_receive({});
    server.qp.post_receive({});
    EXPECT_EQ(client.cq.wait().wr_id, 1U);
    EXPECT_EQ(next_event_type(near), IBV_EVENT_SQ_DRAINED);
    EXPECT_EQ(client.qp.attributes().sq_draining, 0);
    EXPECT_FALSE(client.cq.try_wait(moment));

    client.qp.move_to(IBV_QPS_RTS);
    EXPECT_EQ(client.cq.wait().wr_id, 2U);
}

TEST_F(State, LastWqeEventComesOnceAfterTheFinalReceive)
{
    ibv_srq_init_attr sizes{.attr = {.max_wr = 8, .max_sge = 1}};
    const auto srq = own(ibv_create_srq(far.pd(), &sizes), "ibv_create_srq");
    const Endpoint sender(near);
    const Endpoint receiver(far, {.srq = srq.get()});
    sender.qp.connect(receiver.qp.address());
    receiver.qp.connect(sender.qp.address());
    receiver.qp.post_receive({}, 1);
    receiver.qp.post_receive({}, 2);
    ASSERT_EQ(sender.execute({}), IBV_WC_SUCCESS);

    receiver.qp.move_to(IBV_QPS_ERR);
    ASSERT_EQ(next_event_type(far), IBV_EVENT_QP_LAST_WQE_REACHED);
    EXPECT_EQ(receiver.cq.poll().value_or(ibv_wc{}).wr_id, 1U);
    // The other receive belongs to the shared queue, so it is not flushed.
    EXPECT_FALSE(receiver.cq.try_wait(moment));
    receiver.qp.move_to(IBV_QPS_ERR);
    EXPECT_EQ(next_event_type(far, moment), std::nullopt);
}

TEST_F(State, ObjectsInUseCannotBeDestroyed)
{
    EXPECT_EQ(ibv_destroy_cq(client.cq.get()), EBUSY);
    EXPECT_EQ(ibv_dealloc_pd(near.pd()), EBUSY);
    EXPECT_TRUE(connection.carries_data());
}

} // namespace
} // namespace verbs
