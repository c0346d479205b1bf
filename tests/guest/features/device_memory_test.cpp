// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Device memory: copies, regions on it and the device's quota.
#include "features/operations.h"
#include "support/fixture.h"

namespace verbs {
namespace {

struct DeviceMemory : Connected {
    [[nodiscard]] ibv_dm* try_allocate(size_t length, uint32_t log_alignment = 0) const
    {
        ibv_alloc_dm_attr attributes{length, log_alignment};
        return ibv_alloc_dm(far.context(), &attributes);
    }

    [[nodiscard]] ibv_mr* try_register(size_t offset, size_t length,
                                       unsigned access = full_access | IBV_ACCESS_ZERO_BASED) const
    {
        return ibv_reg_dm_mr(far.pd(), memory.get(), offset, length, access);
    }

    [[nodiscard]] Bytes contents()
    {
        check(ibv_memcpy_from_dm(copy.data(), memory.get(), 0, size), "ibv_memcpy_from_dm");
        return copy;
    }

    static constexpr size_t size = 3 * page;
    Owned<ibv_dm> memory = own(try_allocate(size), "ibv_alloc_dm");
    std::vector<uint8_t> copy = std::vector<uint8_t>(size, 0xff);
};

TEST_F(DeviceMemory, StartsZeroedAndKeepsWhatIsCopiedIn)
{
    EXPECT_TRUE(is_zero(contents()));
    fill(client.memory.bytes(0, 5000), 1);
    ASSERT_EQ(ibv_memcpy_to_dm(memory.get(), 12, client.memory.bytes().data(), 5000), 0);
    EXPECT_TRUE(holds(contents().subspan(12, 5000), 1));
    EXPECT_TRUE(is_zero(contents().first(12)) && is_zero(contents().subspan(5012)));
}

TEST_F(DeviceMemory, BadCopies)
{
    using Range = std::pair<uint64_t, size_t>;
    for (const auto& [offset, length] : {Range{2, 4}, Range{4, 2}, Range{size, 4}, Range{4, size},
                                         Range{~uint64_t{3}, 8}, Range{8, ~size_t{3}}}) {
        EXPECT_EQ(ibv_memcpy_to_dm(memory.get(), offset, copy.data(), length), EINVAL);
        EXPECT_EQ(ibv_memcpy_from_dm(copy.data(), memory.get(), offset, length), EINVAL);
    }
    EXPECT_EQ(ibv_memcpy_from_dm(nullptr, memory.get(), 0, 4), EFAULT);
    EXPECT_TRUE(is_zero(contents()));
}

TEST_F(DeviceMemory, RegionIsZeroBasedAndEndsAtItsLength)
{
    const auto region = own(try_register(page, page), "ibv_reg_dm_mr");
    fill(client.memory.bytes(0, page), 1);
    ASSERT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {0, region->rkey}, page), IBV_WC_SUCCESS);
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {1, region->rkey}, page), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(holds(contents().subspan(page, page), 1));
    EXPECT_TRUE(is_zero(contents().first(page)) && is_zero(contents().last(page)));
}

TEST_F(DeviceMemory, AtomicMustBeAlignedInMemoryAsWellAsInTheRegion)
{
    const auto region = own(try_register(4, page), "ibv_reg_dm_mr");
    EXPECT_EQ(transfer(client, IBV_WR_ATOMIC_FETCH_AND_ADD, {0, region->rkey}, 8), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_TRUE(is_zero(contents()));
}

TEST_F(DeviceMemory, EmptyRegionIsAllowedAndGrantsNothing)
{
    const auto region = own(try_register(0, 0), "ibv_reg_dm_mr");
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_READ, {0, region->rkey}, 1), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(DeviceMemory, BadRegions)
{
    EXPECT_EQ(refusal(try_register(4, size)), EINVAL);
    EXPECT_EQ(refusal(try_register(0, size, full_access)), EINVAL);
    for (const unsigned impossible : {IBV_ACCESS_ON_DEMAND, IBV_ACCESS_FLUSH_PERSISTENT})
        EXPECT_EQ(refusal(try_register(0, size, full_access | IBV_ACCESS_ZERO_BASED | impossible)), EINVAL);
}

TEST_F(DeviceMemory, CannotBeFreedUnderARegion)
{
    const auto region = own(try_register(0, size), "ibv_reg_dm_mr");
    EXPECT_EQ(ibv_free_dm(memory.get()), EBUSY);
}

TEST_F(DeviceMemory, RegionCannotBeMovedOffIt)
{
    const auto region = own(try_register(0, size), "ibv_reg_dm_mr");
    EXPECT_EQ(ibv_rereg_mr(region.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, copy.data(), size, 0),
              IBV_REREG_MR_ERR_CMD);
}

TEST_F(DeviceMemory, QuotaIsTrueAndComesBack)
{
    ibv_device_attr_ex limits{};
    ASSERT_EQ(ibv_query_device_ex(far.context(), nullptr, &limits), 0);
    EXPECT_EQ(refusal(try_allocate(0)), EINVAL);
    EXPECT_EQ(refusal(try_allocate(limits.max_dm_size + 1)), EINVAL);
    EXPECT_EQ(refusal(try_allocate(page, 31)), EINVAL);

    const auto rest = own(try_allocate(limits.max_dm_size - size), "ibv_alloc_dm");
    EXPECT_EQ(refusal(try_allocate(4)), ENOMEM);
    memory.reset();
    memory.reset(try_allocate(size));
    EXPECT_TRUE(memory);
}

} // namespace
} // namespace verbs
