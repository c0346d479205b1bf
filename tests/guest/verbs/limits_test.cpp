// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the device says about itself is true: each stated limit can be reached, and not passed.
#include "support/fixture.h"

#include <system_error>

namespace verbs {
namespace {

using Limits = TwoDevices;

// The error number with which a queue pair is refused, or 0.
int qp_refusal(const Device& device, const QpOptions& options)
{
    const CompletionQueue cq(device, 1);
    try {
        const QueuePair created(device, cq, options);
        return 0;
    } catch (const std::system_error& error) {
        return error.code().value();
    }
}

TEST_F(Limits, AreAtLeastThoseOfTheInTreeDriver)
{
    const ibv_device_attr limits = near.limits();
    EXPECT_GE(limits.max_sge, 32);
    EXPECT_GE(limits.max_sge_rd, 32);
    EXPECT_GE(limits.max_srq_sge, 27);
    EXPECT_GE(limits.max_ah, 32767);
    EXPECT_GE(limits.max_qp_rd_atom, 128);
    EXPECT_GE(limits.max_qp_init_rd_atom, 128);
    EXPECT_EQ(near.port_attributes().max_msg_sz, 1U << 31);
    EXPECT_EQ(qp_refusal(near, {.inline_bytes = 512}), 0);
}

TEST_F(Limits, PathMigrationIsNotAdvertised)
{
    EXPECT_EQ(near.limits().device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG, 0U);
}

TEST_F(Limits, QueuePairsStopAtTheStatedSizes)
{
    const auto sges = static_cast<uint32_t>(near.limits().max_sge);
    const auto depth = static_cast<uint32_t>(near.limits().max_qp_wr);
    EXPECT_EQ(qp_refusal(near, {.sges = sges}), 0);
    EXPECT_EQ(qp_refusal(near, {.sges = sges + 1}), EINVAL);
    EXPECT_EQ(qp_refusal(near, {.send_depth = depth + 1}), EINVAL);
    EXPECT_EQ(qp_refusal(near, {.receive_depth = depth + 1}), EINVAL);
}

TEST_F(Limits, CompletionQueueHoldsAMillionEntries)
{
    const int most = near.limits().max_cqe;
    ASSERT_GE(most, 1'000'000);
    EXPECT_GE(CompletionQueue(near, 1'000'000).get()->cqe, 1'000'000);
    EXPECT_EQ(ibv_create_cq(near.context(), most + 1, nullptr, nullptr, 0), nullptr);
    EXPECT_EQ(errno, EINVAL);
}

TEST_F(Limits, AsManyReadsAsStatedCanBeInFlight)
{
    const auto reads = static_cast<uint8_t>(near.limits().max_qp_rd_atom);
    const Connection ends(near, far, {.send_depth = reads}, {.reads_in_flight = reads});
    fill(ends.server.memory.bytes(0, reads * size_t{64}), 1);
    for (size_t offset = 0; offset < reads * size_t{64}; offset += 64)
        ends.client.qp.post({.opcode = IBV_WR_RDMA_READ,
                             .local = {ends.client.memory.sge(offset, 64)},
                             .remote = ends.server.memory.remote(offset)});
    for (int i = 0; i < reads; ++i)
        ASSERT_EQ(ends.client.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(ends.client.memory.bytes(0, reads * size_t{64}), 1));
}

TEST_F(Limits, InlineLimitFoundByTrialIsTrue)
{
    uint32_t wanted = 4096;
    for (; qp_refusal(near, {.inline_bytes = wanted}) != 0; wanted -= 64) {
        ASSERT_EQ(qp_refusal(near, {.inline_bytes = wanted}), EINVAL);
        ASSERT_GT(wanted, 512U);
    }
    const Connection ends(near, far, {.inline_bytes = wanted});
    const uint32_t granted = ends.client.qp.attributes().cap.max_inline_data;
    ASSERT_GE(granted, wanted);

    fill(ends.client.memory.bytes(0, granted), 1);
    EXPECT_EQ(ends.client.execute({.opcode = IBV_WR_RDMA_WRITE,
                                   .local = {ends.client.memory.sge(0, granted)},
                                   .remote = ends.server.memory.remote(),
                                   .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE}),
              IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(ends.server.memory.bytes(0, granted), 1));
}

} // namespace
} // namespace verbs
