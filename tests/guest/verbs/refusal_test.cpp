// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A bad key, range or length ends with the specified status, changes no memory and harms no other connection.
#include "support/fixture.h"

namespace verbs {
namespace {

struct Refusal : Connected {
    void SetUp() override { fill(client.memory.bytes(0, 8192), 1); }

    void TearDown() override { EXPECT_TRUE(bystander.carries_data()); }

    // The request ends with `status`, and the one behind it is flushed.
    void expect_failure(Request request, ibv_wc_status status) const
    {
        // A failure is reported even if the request is not signalled.
        request.id = 1;
        request.flags = 0;
        client.qp.post(request);
        client.qp.post({.opcode = IBV_WR_RDMA_WRITE, .id = 2});
        const ibv_wc failed = client.cq.wait();
        EXPECT_EQ(failed.wr_id, 1U);
        EXPECT_EQ(failed.status, status);
        EXPECT_EQ(client.cq.wait().status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(client.qp.state(), IBV_QPS_ERR);
    }

    Connection bystander{near, far};
};

// Each of these cases runs for every operation that names remote memory.
struct RemoteRefusal : Refusal, testing::WithParamInterface<ibv_wr_opcode> {
    [[nodiscard]] static size_t length() { return GetParam() == IBV_WR_ATOMIC_FETCH_AND_ADD ? 8 : 5000; }

    [[nodiscard]] static unsigned needed_right()
    {
        return GetParam() == IBV_WR_RDMA_WRITE  ? IBV_ACCESS_REMOTE_WRITE
               : GetParam() == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ
                                                : IBV_ACCESS_REMOTE_ATOMIC;
    }

    void expect_access_error(Remote remote, const Region& untouched) const
    {
        expect_failure({.opcode = GetParam(),
                        .local = {client.memory.sge(0, length())},
                        .remote = remote,
                        .compare_or_add = 1},
                       IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(next_event_type(far), IBV_EVENT_QP_ACCESS_ERR);
        EXPECT_TRUE(is_zero(untouched.bytes()));
        EXPECT_TRUE(holds(client.memory.bytes(0, 8192), 1));
    }
};

INSTANTIATE_TEST_SUITE_P(, RemoteRefusal,
                         testing::Values(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD));

TEST_P(RemoteRefusal, KeyWithAnotherTag)
{
    const Remote good = server.memory.remote();
    expect_access_error({good.address, good.key ^ 1}, server.memory);
}

TEST_P(RemoteRefusal, KeyOfADeregisteredRegion)
{
    const uint32_t stale =
        own(ibv_reg_mr(far.pd(), server.memory.bytes().data(), 8192, full_access), "ibv_reg_mr")->rkey;
    expect_access_error({server.memory.remote().address, stale}, server.memory);
}

TEST_P(RemoteRefusal, KeyOfAnotherProtectionDomain)
{
    const auto other = own(ibv_alloc_pd(far.context()), "ibv_alloc_pd");
    const Region foreign(other.get(), 8192);
    expect_access_error(foreign.remote(), foreign);
}

TEST_P(RemoteRefusal, RegionWithoutTheRight)
{
    const Region limited(far.pd(), 8192, full_access & ~needed_right());
    expect_access_error(limited.remote(), limited);
}

TEST_P(RemoteRefusal, RangeThatEndsPastTheRegion)
{
    const Region small(far.pd(), 8191);
    expect_access_error(small.remote(8192 - length()), small);
}

TEST_P(RemoteRefusal, RangeThatStartsBeforeTheRegion)
{
    const Remote good = server.memory.remote();
    expect_access_error({good.address - 8, good.key}, server.memory);
}

TEST_P(RemoteRefusal, RangeThatWrapsAround)
{
    expect_access_error({~uint64_t{7}, server.memory.remote().key}, server.memory);
}

TEST_P(RemoteRefusal, QueuePairWithoutTheRight)
{
    const Connection limited(near, far, {}, {.access = remote_access & ~needed_right()});
    const ibv_wc_status status = limited.client.execute({.opcode = GetParam(),
                                                         .local = {client.memory.sge(0, length())},
                                                         .remote = server.memory.remote(),
                                                         .compare_or_add = 1});
    EXPECT_EQ(status, IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(is_zero(server.memory.bytes(0, 8192)));
}

TEST_F(Refusal, BadLocalKey)
{
    ibv_sge source = client.memory.sge(0, 100);
    source.lkey ^= 1;
    expect_failure({.opcode = IBV_WR_RDMA_WRITE, .local = {source}, .remote = server.memory.remote()},
                   IBV_WC_LOC_PROT_ERR);
    EXPECT_TRUE(is_zero(server.memory.bytes(0, 100)));
}

TEST_F(Refusal, LocalRangePastItsRegion)
{
    expect_failure({.opcode = IBV_WR_RDMA_WRITE,
                    .local = {client.memory.sge(client.memory.size() - 99, 100)},
                    .remote = server.memory.remote()},
                   IBV_WC_LOC_PROT_ERR);
}

TEST_F(Refusal, ReadIntoMemoryThatIsNotWritable)
{
    const Region read_only(near.pd(), 4096, 0);
    fill(server.memory.bytes(0, 100), 2);
    expect_failure(
        {.opcode = IBV_WR_RDMA_READ, .local = {read_only.sge(0, 100)}, .remote = server.memory.remote()},
        IBV_WC_LOC_PROT_ERR);
    EXPECT_TRUE(is_zero(read_only.bytes()));
}

TEST_F(Refusal, MessageLongerThanTwoGibibytes)
{
    expect_failure({.local = {client.memory.sge(0, (size_t{1} << 31) + 1)}}, IBV_WC_LOC_LEN_ERR);
}

TEST_F(Refusal, SendThatOverflowsTheReceiveBuffer)
{
    server.qp.post_receive({server.memory.sge(0, 4999)});
    expect_failure({.local = {client.memory.sge(0, 5000)}}, IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(server.cq.wait().status, IBV_WC_LOC_LEN_ERR);
    EXPECT_TRUE(is_zero(server.memory.bytes(4999, 8)));
}

TEST_F(Refusal, ReceiveBufferWithABadKey)
{
    ibv_sge sink = server.memory.sge(0, 100);
    sink.lkey ^= 1;
    server.qp.post_receive({sink});
    expect_failure({.local = {client.memory.sge(0, 100)}}, IBV_WC_REM_OP_ERR);
    EXPECT_EQ(server.cq.wait().status, IBV_WC_LOC_PROT_ERR);
    EXPECT_TRUE(is_zero(server.memory.bytes(0, 100)));
}

TEST_F(Refusal, EarlierRequestsStillSucceed)
{
    ibv_sge bad = client.memory.sge(0, 100);
    bad.lkey ^= 1;
    client.qp.post({.opcode = IBV_WR_RDMA_READ,
                    .local = {client.memory.sge(0, 200'000)},
                    .remote = server.memory.remote()});
    client.qp.post({.local = {bad}});
    EXPECT_EQ(client.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_EQ(client.cq.wait().status, IBV_WC_LOC_PROT_ERR);
}

} // namespace
} // namespace verbs
