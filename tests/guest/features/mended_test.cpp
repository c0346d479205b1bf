// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The faults of the stock provider that the patch series mends. These pass on either driver.
#include "features/extended_queue.h"
#include "features/operations.h"
#include "support/fixture.h"

#include <array>
#include <future>

namespace verbs {
namespace {

struct Mended : TwoDevices {
    template <typename Setter>
    void expect_delivered(size_t length, Setter set_data) const
    {
        fill(client.memory.bytes(0, length), 1);
        server.qp.post_receive({server.memory.sge(0, page)});
        ASSERT_EQ(send(set_data), 0);
        ASSERT_EQ(client.cq.wait().status, IBV_WC_SUCCESS);
        EXPECT_EQ(server.cq.wait().byte_len, length);
        EXPECT_TRUE(holds(server.memory.bytes(0, length), 1));
    }

    template <typename Setter>
    [[nodiscard]] int send(Setter set_data) const
    {
        return post_built(client.qp.extended(), [&](ibv_qp_ex* qp) {
            ibv_wr_send(qp);
            set_data(qp);
        });
    }

    Connection connection{
        near, far, {.sges = 2, .inline_bytes = 64, .send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_FLUSH}};
    const Endpoint& client = connection.client;
    const Endpoint& server = connection.server;
    uint8_t* data = client.memory.bytes().data();
};

TEST_F(Mended, ListOfUnequalSges)
{
    const std::array list{client.memory.sge(0, 10), client.memory.sge(10, 90)};
    expect_delivered(100, [&](ibv_qp_ex* qp) { ibv_wr_set_sge_list(qp, list.size(), list.data()); });
}

TEST_F(Mended, MisalignedAtomicFailsAsACompletion)
{
    EXPECT_EQ(client.execute({.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                              .local = {client.memory.sge(0, 8)},
                              .remote = server.memory.remote(4)}),
              IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Mended, InlineData)
{
    expect_delivered(40, [&](ibv_qp_ex* qp) { ibv_wr_set_inline_data(qp, data, 40); });
}

TEST_F(Mended, ListOfInlineData)
{
    const std::array<ibv_data_buf, 2> list{{{data, 10}, {data + 10, 30}}};
    expect_delivered(40, [&](ibv_qp_ex* qp) { ibv_wr_set_inline_data_list(qp, list.size(), list.data()); });
}

TEST_F(Mended, ListOfInlineDataOverTheLimit)
{
    const size_t limit = client.qp.attributes().cap.max_inline_data;
    const std::array<ibv_data_buf, 2> list{{{data, limit}, {data, 1}}};
    EXPECT_EQ(send([&](ibv_qp_ex* qp) { ibv_wr_set_inline_data_list(qp, list.size(), list.data()); }),
              ENOSPC);
}

TEST_F(Mended, FlushOfFourGibibytes)
{
    const auto flush = [](ibv_qp_ex* qp) {
        ibv_wr_flush(qp, 0, 0, size_t{1} << 32, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
    };
    EXPECT_EQ(post_built(client.qp.extended(), flush), EINVAL);
}

TEST_F(Mended, UnbindWithoutARegion)
{
    const Region region{far.pd(), page, bindable};
    const auto window = new_window(far.pd(), IBV_MW_TYPE_1);
    ASSERT_EQ(bind(server, window.get(), part_of(region, 0, page)), IBV_WC_SUCCESS);
    EXPECT_EQ(bind(server, window.get(), {}), IBV_WC_SUCCESS);
}

TEST_F(Mended, QueuePairWithoutSendOpsIsNotExtended)
{
    ibv_qp_init_attr_ex attributes{.send_cq = client.cq.get(),
                                   .recv_cq = client.cq.get(),
                                   .cap = {1, 1, 1, 1},
                                   .qp_type = IBV_QPT_RC,
                                   .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                                   .pd = near.pd()};
    EXPECT_EQ(ibv_qp_to_qp_ex(own(ibv_create_qp_ex(near.context(), &attributes), "ibv_create_qp").get()),
              nullptr);
}

TEST_F(Mended, ResetRemovesTheQueuePairsCompletionsAndNoOthers)
{
    const CompletionQueue shared{near, 7};
    const QueuePair staying{near, shared};
    const QueuePair leaving{near, shared};
    for (const QueuePair* qp : {&staying, &leaving}) {
        qp->connect(server.qp.address());
        qp->move_to(IBV_QPS_ERR);
    }
    // The second round wraps around the ring.
    for (int round = 0; round < 2; ++round) {
        for (uint64_t id = 0; id < 6; ++id) {
            shared.arm();
            (id % 2 == 0 ? staying : leaving).post({.id = id});
            ASSERT_TRUE(shared.notified());
        }
        leaving.move_to(IBV_QPS_RESET);
        for (const uint64_t id : {0, 2, 4})
            EXPECT_EQ(shared.wait().wr_id, id);
        EXPECT_FALSE(shared.poll());
        leaving.connect(server.qp.address());
        leaving.move_to(IBV_QPS_ERR);
    }
}

TEST_F(Mended, ExtendedCqStaysLockedUntilThePollEnds)
{
    const ExtendedQueue queue{near, {.cqe = 8}};
    queue.complete_one();
    ibv_poll_cq_attr options{};
    wait_until([&] { return ibv_start_poll(queue.cq, &options) == 0; });
    EXPECT_EQ(ibv_next_poll(queue.cq), ENOENT);

    auto rival = std::async(std::launch::async, [&] { return ibv_start_poll(queue.cq, &options); });
    EXPECT_EQ(rival.wait_for(moment), std::future_status::timeout);
    ibv_end_poll(queue.cq);
    EXPECT_EQ(rival.get(), ENOENT);
}

} // namespace
} // namespace verbs
