// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// UC messages, and UD receives through a shared receive queue.
#include "features/operations.h"
#include "support/fixture.h"

namespace verbs {
namespace {

struct Unreliable : TwoDevices {
    static constexpr size_t length = 20'001;

    Connection connection{near, far, {.type = IBV_QPT_UC}};
    const Endpoint& client = connection.client;
    const Endpoint& server = connection.server;
};

TEST_F(Unreliable, SendArrives)
{
    EXPECT_TRUE(connection.carries_data());
}

TEST_F(Unreliable, WriteWithImmediateArrives)
{
    fill(client.memory.bytes(0, length), 1);
    server.qp.post_receive({});
    ASSERT_EQ(transfer(client, IBV_WR_RDMA_WRITE_WITH_IMM, server.memory.remote(3), length), IBV_WC_SUCCESS);
    EXPECT_EQ(server.cq.wait().byte_len, length);
    EXPECT_TRUE(holds(server.memory.bytes(3, length), 1));
}

TEST_F(Unreliable, WriteOutsideAWindowIsDroppedAndTheNextMessageArrives)
{
    const Region region{far.pd(), 2 * page, bindable};
    const auto window = new_window(far.pd(), IBV_MW_TYPE_2);
    ASSERT_EQ(bind(server, window.get(), part_of(region, 0, page, IBV_ACCESS_REMOTE_WRITE)), IBV_WC_SUCCESS);
    fill(client.memory.bytes(0, page), 1);
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {region.remote(1).address, window->rkey}, page),
              IBV_WC_SUCCESS);
    EXPECT_TRUE(connection.carries_data());
    EXPECT_TRUE(is_zero(region.bytes()));
}

TEST_F(Unreliable, ReadIsNotAnOperation)
{
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_READ, server.memory.remote(), 8), IBV_WC_LOC_QP_OP_ERR);
}

TEST_F(Unreliable, SendWithInvalidateIsNotAnOperation)
{
    EXPECT_EQ(client.execute({.opcode = IBV_WR_SEND_WITH_INV}), IBV_WC_LOC_QP_OP_ERR);
}

TEST_F(Unreliable, DatagramLongerThanItsReceiveLeavesThatForTheNext)
{
    const DatagramPeer sender{near};
    const DatagramPeer receiver{far};
    const auto handle = new_handle(near, far.gid());
    ASSERT_EQ(sender.execute({.local = {sender.memory.sge(0, DatagramPeer::length + 1)},
                              .ah = handle.get(),
                              .destination = receiver.qp.number()}),
              IBV_WC_SUCCESS);
    ASSERT_EQ(sender.send(handle.get(), receiver.qp.number(), 1), IBV_WC_SUCCESS);
    EXPECT_TRUE(receiver.receives(1));
}

struct SharedQueue : TwoDevices {
    void modify(ibv_srq_attr attributes, int mask) const
    {
        ASSERT_EQ(ibv_modify_srq(srq.get(), &attributes, mask), 0);
    }

    void post(uint64_t count)
    {
        for (; count > 0; --count)
            receiver.qp.post_receive({receiver.memory.sge(0, page)}, posted++);
    }

    void deliver(uint64_t count)
    {
        for (; count > 0; --count) {
            ASSERT_EQ(sender.send(handle.get(), receiver.qp.number(), delivered), IBV_WC_SUCCESS);
            ASSERT_EQ(receiver.cq.wait().wr_id, delivered);
            ASSERT_TRUE(holds(receiver.memory.bytes(grh_size, DatagramPeer::length), delivered++));
        }
    }

    ibv_srq_init_attr shape{.attr = {.max_wr = 7, .max_sge = 1}};
    Owned<ibv_srq> srq = own(ibv_create_srq(far.pd(), &shape), "ibv_create_srq");
    DatagramPeer receiver{far, srq.get()};
    DatagramPeer sender{near};
    Owned<ibv_ah> handle = new_handle(near, far.gid());
    uint64_t posted = 0;
    uint64_t delivered = 0;
};

TEST_F(SharedQueue, LimitRaisesOneEvent)
{
    post(5);
    modify({.srq_limit = 3}, IBV_SRQ_LIMIT);
    deliver(2);
    EXPECT_EQ(next_event_type(far, moment), std::nullopt);
    deliver(1);
    EXPECT_EQ(next_event_type(far), IBV_EVENT_SRQ_LIMIT_REACHED);
    deliver(2);
    EXPECT_EQ(next_event_type(far, moment), std::nullopt);
}

TEST_F(SharedQueue, ResizeKeepsTheReceivesInOrder)
{
    post(6);
    deliver(4);
    post(4);
    modify({.max_wr = 100}, IBV_SRQ_MAX_WR);
    post(50);
    deliver(56);
}

} // namespace
} // namespace verbs
