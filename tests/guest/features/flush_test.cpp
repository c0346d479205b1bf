// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// FLUSH and ATOMIC WRITE: rights, ranges, persistent memory, loss and replay.
#include "features/operations.h"
#include "support/fixture.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <iostream>

namespace verbs {
namespace {

constexpr unsigned flushable = full_access | IBV_ACCESS_FLUSH_GLOBAL;

struct Flush : TwoDevices {
    explicit Flush(const PathOptions& path = {.access = remote_access | flush_access})
        : connection(near, far, flushing, path)
    {
    }

    [[nodiscard]] ibv_wc_status flush(Remote place, size_t length, uint8_t placement = IBV_FLUSH_GLOBAL,
                                      uint8_t selectivity = IBV_FLUSH_RANGE) const
    {
        post_flush(client.qp, place, length, placement, selectivity);
        return client.cq.wait().status;
    }

    [[nodiscard]] ibv_wc_status store(Remote place, uint64_t value) const
    {
        post_atomic_write(client.qp, place, value);
        return client.cq.wait().status;
    }

    Connection connection;
    const Endpoint& client = connection.client;
    Region region{far.pd(), 16 * page, flushable};
};

// Also run on a lossy link.
TEST_F(Flush, RecordsAreWrittenFlushedAndCommittedInOrder)
{
    constexpr size_t length = 5001;
    for (uint64_t record = 1; record <= 100; ++record) {
        fill(client.memory.bytes(0, length), record);
        client.qp.post({.opcode = IBV_WR_RDMA_WRITE,
                        .local = {client.memory.sge(0, length)},
                        .remote = region.remote(page)});
        post_flush(client.qp, region.remote(page), length);
        post_atomic_write(client.qp, region.remote(), record);
        for (const ibv_wc_opcode opcode : {IBV_WC_RDMA_WRITE, IBV_WC_FLUSH, IBV_WC_ATOMIC_WRITE}) {
            const ibv_wc done = client.cq.wait();
            ASSERT_EQ(done.status, IBV_WC_SUCCESS) << "record " << record;
            ASSERT_EQ(done.opcode, opcode);
        }
        ASSERT_EQ(region.word(0), record);
        ASSERT_TRUE(holds(region.bytes(page, length), record));
    }
}

TEST_F(Flush, WholeRegionIgnoresAddressAndLength)
{
    EXPECT_EQ(flush({1, region.remote().key}, 0xffffffff, IBV_FLUSH_GLOBAL, IBV_FLUSH_MR), IBV_WC_SUCCESS);
}

TEST_F(Flush, RangePastTheRegion)
{
    EXPECT_EQ(flush(region.remote(), region.size()), IBV_WC_SUCCESS);
    EXPECT_EQ(flush(region.remote(1), region.size()), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Flush, RegionWithoutTheRight)
{
    EXPECT_EQ(flush(connection.server.memory.remote(), page), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Flush, RegionWithOnlyOneOfTwoRights)
{
    EXPECT_EQ(flush(region.remote(), page, IBV_FLUSH_GLOBAL | IBV_FLUSH_PERSISTENT), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Flush, QueuePairWithoutTheRight)
{
    const Connection plain{near, far, flushing};
    post_flush(plain.client.qp, region.remote(), page);
    EXPECT_EQ(plain.client.cq.wait().status, IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(plain.server.qp.state(), IBV_QPS_ERR);
}

TEST_F(Flush, NoPlacementType)
{
    EXPECT_EQ(flush(region.remote(), page, 0), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Flush, UnknownPlacementType)
{
    EXPECT_EQ(flush(region.remote(), page, IBV_FLUSH_GLOBAL | 4), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Flush, UnknownSelectivity)
{
    EXPECT_EQ(flush(region.remote(), page, IBV_FLUSH_GLOBAL, 2), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Flush, WindowEndsTheRange)
{
    const Region whole{far.pd(), 2 * page, flushable | bindable};
    const auto window = new_window(far.pd(), IBV_MW_TYPE_2);
    ASSERT_EQ(bind(connection.server, window.get(), part_of(whole, 0, page, IBV_ACCESS_FLUSH_GLOBAL)),
              IBV_WC_SUCCESS);
    EXPECT_EQ(flush({whole.remote().address, window->rkey}, page), IBV_WC_SUCCESS);
    EXPECT_EQ(flush({whole.remote().address, window->rkey}, page + 1), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Flush, OrdinaryMemoryCannotHaveThePersistentRight)
{
    const Mapping memory{page};
    EXPECT_EQ(refusal(ibv_reg_mr(far.pd(), memory.get(), page, full_access | flush_access)), EINVAL);
}

using AtomicWrite = Flush;

TEST_F(AtomicWrite, StoresEightBytesAndNoMore)
{
    ASSERT_EQ(store(region.remote(8), 0x0123456789abcdef), IBV_WC_SUCCESS);
    EXPECT_EQ(std::exchange(region.word(8), 0), 0x0123456789abcdef);
    EXPECT_TRUE(is_zero(region.bytes()));
}

TEST_F(AtomicWrite, Misaligned)
{
    EXPECT_EQ(store(region.remote(4), 1), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_TRUE(is_zero(region.bytes()));
}

TEST_F(AtomicWrite, PastTheRegion)
{
    EXPECT_EQ(store(region.remote(region.size()), 1), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(AtomicWrite, NeedsTheRemoteWriteRight)
{
    const Region unwritable{far.pd(), page, full_access & ~IBV_ACCESS_REMOTE_WRITE};
    EXPECT_EQ(store(unwritable.remote(), 1), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(is_zero(unwritable.bytes()));
}

// The caller drops every response until this prints "executed".
struct MutedFlush : Flush {
    MutedFlush() : Flush({.access = remote_access | flush_access, .timeout = 21}) {}
};

TEST_F(MutedFlush, DuplicatesAreAnsweredWithoutRunningAgain)
{
    std::optional<Region> flushed{std::in_place, far.pd(), page, flushable};
    const uint64_t duplicates = far.counter("duplicate_request");
    post_flush(client.qp, flushed->remote(), page);
    post_atomic_write(client.qp, region.remote(), 7);
    wait_until([&] { return std::atomic_ref(region.word(0)).load() == 7; });

    // From here, a second FLUSH would find no region, and a second store would show.
    flushed.reset();
    region.word(0) = 0;
    ASSERT_FALSE(client.cq.poll());
    std::cout << "executed" << std::endl;

    EXPECT_EQ(client.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_EQ(client.cq.wait().status, IBV_WC_SUCCESS);
    EXPECT_EQ(region.word(0), 0);
    EXPECT_GE(far.counter("duplicate_request"), duplicates + 2);
}

// The caller provides device DAX, and counts the bytes that each case writes back from the cache.
struct PersistentFlush : Flush {
    static constexpr size_t size = size_t{8} << 20;
    static constexpr size_t length = 3 * page;

    void TearDown() override { close(fd); }

    void write_and_flush(uint8_t placement, uint8_t selectivity) const
    {
        const Remote place{memory.address(page), mr->rkey};
        const uint64_t seed = mr->rkey;
        fill(client.memory.bytes(0, length), seed);
        ASSERT_EQ(transfer(client, IBV_WR_RDMA_WRITE, place, length), IBV_WC_SUCCESS);
        ASSERT_EQ(flush(place, length, placement, selectivity), IBV_WC_SUCCESS);
        EXPECT_TRUE(holds(Mapping(size, fd).bytes(page, length), seed));
    }

    // A file system moves its blocks, so its files can be registered only on demand.
    const std::string file = setting("RXE_DAX_FILE", "");
    const unsigned access = full_access | flush_access | (file.empty() ? 0 : IBV_ACCESS_ON_DEMAND);
    int fd = open(file.empty() ? "/dev/dax0.0" : file.c_str(), O_RDWR);
    Mapping memory{size, fd};
    Owned<ibv_mr> mr = own(ibv_reg_mr(far.pd(), memory.get(), size, access), "ibv_reg_mr");
};

TEST_F(PersistentFlush, Range)
{
    write_and_flush(IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE);
}

TEST_F(PersistentFlush, WholeRegion)
{
    write_and_flush(IBV_FLUSH_PERSISTENT | IBV_FLUSH_GLOBAL, IBV_FLUSH_MR);
}

TEST_F(PersistentFlush, OrdinaryMemoryCannotTakeThePlaceOfAFile)
{
    const Mapping ordinary{size};
    EXPECT_EQ(refusal(ibv_reg_mr(far.pd(), ordinary.get(), size, access)), EINVAL);
    ASSERT_EQ(
        mmap(memory.get(), size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        memory.get());
    EXPECT_EQ(flush({memory.address(), mr->rkey}, length, IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE),
              IBV_WC_REM_ACCESS_ERR);
}

TEST_F(PersistentFlush, VisibilityOnly)
{
    write_and_flush(IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
}

} // namespace
} // namespace verbs
