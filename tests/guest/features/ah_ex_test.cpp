// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// AH_EX through the provider's direct verbs.
#include "features/operations.h"
#include "support/fixture.h"

#include <infiniband/rxedv.h>

#include <array>

namespace verbs {
namespace {

struct DirectAhEx : TwoDevices {
    [[nodiscard]] ibv_ah* try_create(uint32_t qpn, uint64_t comp_mask = 0)
    {
        rxedv_ah_init_attr peer{comp_mask, qpn};
        return rxedv_create_ah(near.pd(), &route, &peer);
    }

    [[nodiscard]] Owned<ibv_ah> handle_to(const DatagramPeer& receiver)
    {
        return own(try_create(receiver.qp.number()), "rxedv_create_ah");
    }

    ibv_ah_attr route = near.route_to(far.gid());
    DatagramPeer sender{near};
    std::array<DatagramPeer, 3> receivers{DatagramPeer{far}, DatagramPeer{far}, DatagramPeer{far}};
};

TEST_F(DirectAhEx, OneSenderReachesThreeQueuePairsThroughThreeHandles)
{
    const std::array handles{handle_to(receivers[0]), handle_to(receivers[1]), handle_to(receivers[2])};
    for (size_t i = 0; i < handles.size(); ++i)
        ASSERT_EQ(sender.send(handles.at(i).get(), RXEDV_QPN_FROM_AH, i), IBV_WC_SUCCESS);
    for (size_t i = 0; i < handles.size(); ++i)
        EXPECT_TRUE(receivers.at(i).receives(i));
}

TEST_F(DirectAhEx, Refusals)
{
    EXPECT_EQ(refusal(try_create(1U << 24)), EINVAL);
    EXPECT_EQ(refusal(try_create(2, 1)), EOPNOTSUPP);
    const ibv_ah_attr good = route;
    route.port_num = 2;
    EXPECT_EQ(refusal(try_create(2)), EINVAL);
    route = good;
    route.grh.sgid_index = 15;
    EXPECT_EQ(refusal(try_create(2)), EINVAL);
    route = good;
    route.is_global = 0;
    EXPECT_EQ(refusal(try_create(2)), EINVAL);
}

TEST_F(DirectAhEx, PlainHandleCannotSupplyTheNumber)
{
    const auto plain = new_handle(near, far.gid());
    EXPECT_EQ(sender.qp.try_post({.ah = plain.get(), .destination = RXEDV_QPN_FROM_AH}), EINVAL);
}

// One thread sends through a handle while the other destroys it and makes one for another peer.
TEST_F(DirectAhEx, HandlesAreDestroyedUnderTraffic)
{
    constexpr size_t batch = 32;
    const auto survivor = handle_to(receivers[1]);
    for (int round = 0; round < 50; ++round) {
        const DatagramPeer victim{near};
        auto handle = handle_to(receivers[0]);
        // In SQD the sends wait in the ring, so they look the handle up only after the provider is done with
        // it.
        victim.qp.move_to(IBV_QPS_SQD);
        for (size_t i = 0; i < batch; ++i)
            victim.qp.post(
                {.local = {victim.memory.sge(0, 64)}, .ah = handle.get(), .destination = RXEDV_QPN_FROM_AH});

        std::jthread sending([&] { victim.qp.move_to(IBV_QPS_RTS); });
        std::this_thread::sleep_for(std::chrono::microseconds(round * 50));
        handle.reset();
        const auto successor = handle_to(receivers[2]);

        ibv_wc_status previous = IBV_WC_SUCCESS;
        for (size_t i = 0; i < batch; ++i) {
            const ibv_wc_status status = victim.cq.wait().status;
            if (previous != IBV_WC_SUCCESS)
                ASSERT_EQ(status, IBV_WC_WR_FLUSH_ERR);
            else
                ASSERT_TRUE(status == IBV_WC_SUCCESS || status == IBV_WC_LOC_QP_OP_ERR) << status;
            previous = status;
        }
        ASSERT_EQ(sender.send(survivor.get(), RXEDV_QPN_FROM_AH, round), IBV_WC_SUCCESS);
        ASSERT_TRUE(receivers[1].receives(round));
    }
    EXPECT_FALSE(receivers[2].cq.poll());
}

} // namespace
} // namespace verbs
