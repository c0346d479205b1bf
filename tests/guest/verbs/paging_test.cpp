// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Explicit on-demand paging: pages that come, go and make a queue pair wait.
#include "support/fixture.h"
#include "support/held_pages.h"

#include <sys/mman.h>

namespace verbs {
namespace {

struct Paging : Connected {
    static constexpr size_t length = size_t{64} * 1024;

    [[nodiscard]] Request write() const
    {
        return {.opcode = IBV_WR_RDMA_WRITE, .local = {source.sge(0, length)}, .remote = sink.remote()};
    }

    Region source{near.pd(), length, full_access | IBV_ACCESS_ON_DEMAND};
    Region sink{far.pd(), length, full_access | IBV_ACCESS_ON_DEMAND};
};

TEST_F(Paging, TransferFollowsPagesThatWereReplaced)
{
    for (uint64_t seed = 0; seed < 3; ++seed) {
        ASSERT_EQ(madvise(source.bytes().data(), length, MADV_DONTNEED), 0);
        ASSERT_EQ(madvise(sink.bytes().data(), length, MADV_DONTNEED), 0);
        fill(source.bytes(), seed);
        ASSERT_EQ(client.execute(write()), IBV_WC_SUCCESS);
        EXPECT_TRUE(holds(sink.bytes(), seed));
    }
}

TEST_F(Paging, RemotePageThatCannotBeWrittenIsAnAccessError)
{
    ASSERT_EQ(client.execute(write()), IBV_WC_SUCCESS);
    ASSERT_EQ(mprotect(sink.bytes().data(), length, PROT_READ), 0);
    fill(source.bytes(), 1);
    EXPECT_EQ(client.execute(write()), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(is_zero(sink.bytes()));
}

TEST_F(Paging, LocalPageThatCannotBeReadIsAProtectionError)
{
    ASSERT_EQ(mprotect(source.bytes().data(), length, PROT_NONE), 0);
    EXPECT_EQ(client.execute(write()), IBV_WC_LOC_PROT_ERR);
}

TEST_F(Paging, FaultStallsOnlyItsOwnQueuePair)
{
    const Connection bystander(near, far);
    fill(source.bytes(), 1);
    {
        const HeldPages held(sink.bytes());
        client.qp.post(write());
        ASSERT_TRUE(held.faulted());
        EXPECT_TRUE(bystander.carries_data());
        EXPECT_FALSE(client.cq.poll());
    }
    EXPECT_EQ(client.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(sink.bytes(), 1));
}

} // namespace
} // namespace verbs
