// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reliable connections when all goes well: every operation, flag and shape of buffer.
#include "support/fixture.h"

namespace verbs {
namespace {

using Reliable = Connected;

// Around the padding, the path MTU, a page and a burst.
constexpr std::array<size_t, 14> lengths{0,    1,    2,    3,    4,     5,     1023,
                                         1024, 1025, 4096, 4097, 65535, 65537, 200'001};

// Whether `length` bytes of the pattern for that length lie at an odd offset, and nothing beside them.
bool only_message_arrived(const Region& memory, size_t length)
{
    return is_zero(memory.bytes(0, 3)) && holds(memory.bytes(3, length), length) &&
           is_zero(memory.bytes(3 + length, 8));
}

TEST_F(Reliable, SendDeliversEveryLength)
{
    for (const size_t length : lengths) {
        SCOPED_TRACE(length);
        fill(client.memory.bytes(1, length), length);
        server.qp.post_receive({server.memory.sge(3, length + 8)}, length);
        ASSERT_EQ(client.execute({.local = {client.memory.sge(1, length)}}), IBV_WC_SUCCESS);
        const ibv_wc received = server.cq.wait();
        ASSERT_EQ(received.status, IBV_WC_SUCCESS);
        EXPECT_EQ(received.opcode, IBV_WC_RECV);
        EXPECT_EQ(received.wr_id, length);
        EXPECT_EQ(received.byte_len, length);
        EXPECT_EQ(received.qp_num, server.qp.number());
        EXPECT_TRUE(only_message_arrived(server.memory, length));
    }
}

TEST_F(Reliable, WritePlacesEveryLengthAndTellsNobody)
{
    for (const size_t length : lengths) {
        SCOPED_TRACE(length);
        fill(client.memory.bytes(1, length), length);
        client.qp.post({.opcode = IBV_WR_RDMA_WRITE,
                        .local = {client.memory.sge(1, length)},
                        .remote = server.memory.remote(3)});
        const ibv_wc done = client.cq.wait();
        ASSERT_EQ(done.status, IBV_WC_SUCCESS);
        EXPECT_EQ(done.opcode, IBV_WC_RDMA_WRITE);
        EXPECT_TRUE(only_message_arrived(server.memory, length));
    }
    EXPECT_FALSE(server.cq.poll());
}

TEST_F(Reliable, ReadFetchesEveryLength)
{
    for (const size_t length : lengths) {
        SCOPED_TRACE(length);
        fill(server.memory.bytes(1, length), length);
        client.qp.post({.opcode = IBV_WR_RDMA_READ,
                        .local = {client.memory.sge(3, length)},
                        .remote = server.memory.remote(1)});
        const ibv_wc done = client.cq.wait();
        ASSERT_EQ(done.status, IBV_WC_SUCCESS);
        EXPECT_EQ(done.opcode, IBV_WC_RDMA_READ);
        EXPECT_EQ(done.byte_len, length);
        EXPECT_TRUE(only_message_arrived(client.memory, length));
    }
}

TEST_F(Reliable, ImmediateDataReachesTheReceiveCompletion)
{
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM}) {
        server.qp.post_receive({server.memory.sge(0, 5000)});
        ASSERT_EQ(client.execute({.opcode = opcode,
                                  .local = {client.memory.sge(0, 5000)},
                                  .remote = server.memory.remote(),
                                  .immediate = 0x01020304}),
                  IBV_WC_SUCCESS);
        const ibv_wc received = server.cq.wait();
        EXPECT_EQ(received.opcode, opcode == IBV_WR_SEND_WITH_IMM ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
        EXPECT_NE(received.wc_flags & IBV_WC_WITH_IMM, 0U);
        EXPECT_EQ(received.imm_data, 0x01020304U);
        EXPECT_EQ(received.byte_len, 5000U);
    }
}

TEST_F(Reliable, ZeroLengthWriteAndReadCheckNoKey)
{
    EXPECT_EQ(client.execute({.opcode = IBV_WR_RDMA_WRITE, .remote = {1, 0xbad}}), IBV_WC_SUCCESS);
    EXPECT_EQ(client.execute({.opcode = IBV_WR_RDMA_READ, .remote = {1, 0xbad}}), IBV_WC_SUCCESS);
}

TEST_F(Reliable, AtomicsReturnTheOldValue)
{
    const auto atomic = [&](ibv_wr_opcode opcode, uint64_t compare_or_add, uint64_t swap) {
        EXPECT_EQ(client.execute({.opcode = opcode,
                                  .local = {client.memory.sge(0, 8)},
                                  .remote = server.memory.remote(8),
                                  .compare_or_add = compare_or_add,
                                  .swap = swap}),
                  IBV_WC_SUCCESS);
        return client.memory.word(0);
    };
    server.memory.word(8) = 0xffffffff;
    EXPECT_EQ(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0), 0xffffffffU);
    EXPECT_EQ(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 1, 7), 0x100000001U);
    EXPECT_EQ(server.memory.word(8), 0x100000001U);
    EXPECT_EQ(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 0x100000001, 7), 0x100000001U);
    EXPECT_EQ(server.memory.word(8), 7U);
}

TEST_F(Reliable, ThirtyTwoSgesGatherAndScatter)
{
    const Connection wide(near, far, {.sges = 32});
    // The pieces lie in reverse order with gaps between them, and one of them is empty.
    std::vector<ibv_sge> gathered;
    std::vector<ibv_sge> scattered;
    for (size_t i = 0; i < 32; ++i) {
        fill(wide.client.memory.bytes((31 - i) * 4001, i * 97), i);
        gathered.push_back(wide.client.memory.sge((31 - i) * 4001, i * 97));
        scattered.push_back(wide.server.memory.sge((31 - i) * 5003, i * 97));
    }
    wide.server.qp.post_receive(scattered);
    ASSERT_EQ(wide.client.execute({.local = gathered}), IBV_WC_SUCCESS);
    EXPECT_EQ(wide.server.cq.wait().byte_len, 97U * 31 * 32 / 2);
    for (size_t i = 0; i < 32; ++i)
        EXPECT_TRUE(holds(wide.server.memory.bytes((31 - i) * 5003, i * 97), i)) << i;
}

TEST_F(Reliable, ReadScattersIntoThirtyTwoSges)
{
    const Connection wide(near, far, {.sges = 32});
    std::vector<ibv_sge> scattered;
    for (size_t i = 0; i < 32; ++i) {
        fill(wide.server.memory.bytes(i * 333, 333), i);
        scattered.push_back(wide.client.memory.sge((31 - i) * 4001, 333));
    }
    ASSERT_EQ(wide.client.execute(
                  {.opcode = IBV_WR_RDMA_READ, .local = scattered, .remote = wide.server.memory.remote()}),
              IBV_WC_SUCCESS);
    for (size_t i = 0; i < 32; ++i)
        EXPECT_TRUE(holds(wide.client.memory.bytes((31 - i) * 4001, 333), i)) << i;
}

TEST_F(Reliable, InlineDataIsCopiedAtThePostAndNeedsNoKey)
{
    const Connection ends(near, far, {.inline_bytes = 512});
    ibv_sge unregistered = ends.client.memory.sge(0, 512);
    unregistered.lkey = 0;
    fill(ends.client.memory.bytes(0, 512), 1);
    // No receive is posted yet, so the data that arrives is a retransmission.
    ends.client.qp.post({.local = {unregistered}, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE});
    fill(ends.client.memory.bytes(0, 512), 2);
    ends.server.qp.post_receive({ends.server.memory.sge(0, 512)});
    ASSERT_EQ(ends.server.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(ends.server.memory.bytes(0, 512), 1));
}

TEST_F(Reliable, FencedWriteSendsWhatTheReadFetched)
{
    constexpr size_t length = 100'000;
    fill(server.memory.bytes(0, length), 1);
    client.qp.post({.opcode = IBV_WR_RDMA_READ,
                    .local = {client.memory.sge(0, length)},
                    .remote = server.memory.remote(),
                    .flags = 0});
    ASSERT_EQ(client.execute({.opcode = IBV_WR_RDMA_WRITE,
                              .local = {client.memory.sge(0, length)},
                              .remote = server.memory.remote(length),
                              .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE}),
              IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(server.memory.bytes(length, length), 1));
}

TEST_F(Reliable, OnlySignalledRequestsComplete)
{
    // More requests than the send queue holds, so the unsignalled ones must give their places back.
    for (uint64_t id = 1; id <= 320; ++id) {
        const bool signalled = id % 32 == 0;
        client.qp.post({.opcode = IBV_WR_RDMA_WRITE,
                        .local = {client.memory.sge(0, 8)},
                        .remote = server.memory.remote(),
                        .id = id,
                        .flags = signalled ? unsigned{IBV_SEND_SIGNALED} : 0U});
        if (signalled) {
            ASSERT_EQ(client.cq.wait().wr_id, id);
        }
    }
    EXPECT_FALSE(client.cq.poll());
}

TEST_F(Reliable, SequenceNumbersWrapInsideAMessage)
{
    for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        const Connection ends(near, far, {.first_psn = 0xfffffd});
        const Region& source = opcode == IBV_WR_RDMA_WRITE ? ends.client.memory : ends.server.memory;
        const Region& sink = opcode == IBV_WR_RDMA_WRITE ? ends.server.memory : ends.client.memory;
        fill(source.bytes(0, 50'000), 1);
        ASSERT_EQ(ends.client.execute({.opcode = opcode,
                                       .local = {ends.client.memory.sge(0, 50'000)},
                                       .remote = ends.server.memory.remote()}),
                  IBV_WC_SUCCESS);
        EXPECT_TRUE(holds(sink.bytes(0, 50'000), 1));
        EXPECT_TRUE(ends.carries_data());
    }
}

TEST_F(Reliable, SendCompletesBeforeTheReplyIsReceived)
{
    for (int round = 0; round < 200; ++round) {
        server.qp.post_receive({server.memory.sge(0, 64)});
        client.qp.post_receive({client.memory.sge(64, 64)});
        client.qp.post({.local = {client.memory.sge(0, 64)}});
        // Spinning gives the reply its best chance to overtake the acknowledgement.
        const auto deadline = std::chrono::steady_clock::now() + patience;
        while (!server.cq.poll())
            ASSERT_LT(std::chrono::steady_clock::now(), deadline);
        ASSERT_EQ(server.execute({.local = {server.memory.sge(0, 64)}}), IBV_WC_SUCCESS);
        ASSERT_EQ(client.cq.wait().opcode, IBV_WC_SEND) << "in round " << round;
        ASSERT_EQ(client.cq.wait().opcode, IBV_WC_RECV);
    }
}

} // namespace
} // namespace verbs
