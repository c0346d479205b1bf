// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Re-registration, implicit on-demand paging, huge pages and prefetch.
#include "features/operations.h"
#include "support/fixture.h"

#include <algorithm>

namespace verbs {
namespace {

struct Reregister : Connected {
    static constexpr size_t size = 16 * page;

    [[nodiscard]] int change(int what, ibv_pd* pd, void* start, unsigned access) const
    {
        return ibv_rereg_mr(region.get(), what, pd, start, size, static_cast<int>(access));
    }

    [[nodiscard]] ibv_wc_status write_to(const Mapping& memory) const
    {
        fill(client.memory.bytes(0, size), 1);
        return transfer(client, IBV_WR_RDMA_WRITE, {memory.address(), region->rkey}, size);
    }

    Mapping first{size};
    Mapping second{size};
    Owned<ibv_pd> other = own(ibv_alloc_pd(far.context()), "ibv_alloc_pd");
    Owned<ibv_mr> region = own(ibv_reg_mr(far.pd(), first.get(), size, full_access | bindable), "ibv_reg_mr");
};

TEST_F(Reregister, Translation)
{
    ASSERT_EQ(change(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, second.get(), 0), 0);
    EXPECT_EQ(write_to(second), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(second.bytes(0, size), 1));
    EXPECT_EQ(write_to(first), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(is_zero(first.bytes(0, size)));
}

TEST_F(Reregister, Domain)
{
    ASSERT_EQ(change(IBV_REREG_MR_CHANGE_PD, other.get(), nullptr, 0), 0);
    EXPECT_EQ(write_to(first), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(ibv_dealloc_pd(other.get()), EBUSY);
}

TEST_F(Reregister, Rights)
{
    ASSERT_EQ(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, IBV_ACCESS_REMOTE_READ), 0);
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_READ, {first.address(), region->rkey}, size), IBV_WC_SUCCESS);
    EXPECT_EQ(write_to(first), IBV_WC_REM_ACCESS_ERR);
}

// Pages pinned for reading may be the kernel's shared page of zeros.
TEST_F(Reregister, GainingTheWriteRightPinsThePagesAgain)
{
    region = own(ibv_reg_mr(far.pd(), second.get(), size, IBV_ACCESS_REMOTE_READ), "ibv_reg_mr");
    ASSERT_EQ(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, full_access), 0);
    EXPECT_EQ(write_to(second), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(second.bytes(0, size), 1));
    EXPECT_TRUE(is_zero(Mapping(size).bytes(0, size)));
}

TEST_F(Reregister, ReadOnlyMemoryCannotGainTheWriteRight)
{
    ASSERT_EQ(mprotect(second.get(), size, PROT_READ), 0);
    region = own(ibv_reg_mr(far.pd(), second.get(), size, IBV_ACCESS_REMOTE_READ), "ibv_reg_mr");
    EXPECT_EQ(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, full_access), IBV_REREG_MR_ERR_CMD);
    EXPECT_EQ(write_to(second), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Reregister, RefusalLeavesTheRegionAsItWas)
{
    ASSERT_EQ(mprotect(second.get(), size, PROT_NONE), 0);
    EXPECT_EQ(change(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, second.get(), 0), IBV_REREG_MR_ERR_CMD);
    EXPECT_EQ(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, IBV_ACCESS_REMOTE_WRITE),
              IBV_REREG_MR_ERR_CMD);
    EXPECT_EQ(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, full_access | flush_access),
              IBV_REREG_MR_ERR_CMD);
    EXPECT_EQ(write_to(first), IBV_WC_SUCCESS);
}

TEST_F(Reregister, RegionWithAWindowIsBusy)
{
    const auto window = new_window(far.pd(), IBV_MW_TYPE_1);
    ASSERT_EQ(bind(server, window.get(), {region.get(), first.address(), page, remote_access}),
              IBV_WC_SUCCESS);
    EXPECT_EQ(change(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, second.get(), 0), IBV_REREG_MR_ERR_CMD);
    EXPECT_EQ(errno, EBUSY);
}

TEST_F(Reregister, TrafficCarriesOnWhileThePagesArePinnedAgain)
{
    const Remote place{first.address(), region->rkey};
    const std::jthread changing([&](const std::stop_token& stop) {
        while (!stop.stop_requested() && !HasFailure())
            EXPECT_EQ(change(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, first.get(), 0), 0);
    });
    for (uint64_t round = 0; round < 100; ++round) {
        fill(client.memory.bytes(0, size), round);
        ASSERT_EQ(transfer(client, IBV_WR_RDMA_WRITE, place, size), IBV_WC_SUCCESS);
        ASSERT_TRUE(holds(first.bytes(0, size), round));
    }
}

struct OnDemand : Connected {
    static constexpr size_t size = 32 * page;
    static constexpr unsigned access = full_access | IBV_ACCESS_ON_DEMAND;

    [[nodiscard]] Owned<ibv_mr> register_everything() const
    {
        return own(ibv_reg_mr(far.pd(), nullptr, SIZE_MAX, access), "ibv_reg_mr");
    }

    void expect_written(const Mapping& target, size_t offset, uint32_t key, uint64_t seed) const
    {
        fill(client.memory.bytes(0, size), seed);
        ASSERT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {target.address(offset), key}, size), IBV_WC_SUCCESS);
        EXPECT_TRUE(holds(target.bytes(offset, size), seed));
    }

    [[nodiscard]] int prefetch(ibv_sge range,
                               ibv_advise_mr_advice advice = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                               uint32_t flags = IBV_ADVISE_MR_FLAG_FLUSH) const
    {
        return ibv_advise_mr(far.pd(), advice, flags, &range, 1);
    }

    [[nodiscard]] size_t resident_pages() const
    {
        std::vector<unsigned char> pages(size / page);
        check(mincore(memory.get(), size, pages.data()), "mincore");
        return std::ranges::count(pages, 1);
    }

    Mapping memory{size};
    Owned<ibv_mr> region = own(ibv_reg_mr(far.pd(), memory.get(), size, access), "ibv_reg_mr");
    ibv_sge whole{memory.address(), size, region->lkey};
};

TEST_F(OnDemand, ImplicitRegionFollowsTheAddressSpace)
{
    const auto everything = register_everything();
    uint64_t unmapped = 0;
    for (uint64_t seed = 0; seed < 3; ++seed) {
        const Mapping later{2 * size};
        expect_written(later, 123, everything->rkey, seed);
        unmapped = later.address();
    }
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {unmapped, everything->rkey}, 8), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(OnDemand, ImplicitRegionDoesNotReachTheKernel)
{
    const auto everything = register_everything();
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_READ, {0xffffffff81000000, everything->rkey}, 8),
              IBV_WC_REM_ACCESS_ERR);
}

TEST_F(OnDemand, HugePages)
{
    constexpr size_t huge = size_t{2} << 20;
    const Mapping pages{2 * huge, -1, MAP_HUGETLB};
    const auto mr =
        own(ibv_reg_mr(far.pd(), pages.get(), 2 * huge, access | IBV_ACCESS_HUGETLB), "ibv_reg_mr");
    expect_written(pages, huge - 1001, mr->rkey, 1);
    expect_written(pages, huge - 7, register_everything()->rkey, 2);
}

TEST_F(OnDemand, PrefetchSparesTheTransferItsFaults)
{
    ASSERT_EQ(resident_pages(), 0);
    ASSERT_EQ(prefetch(whole), 0);
    EXPECT_EQ(resident_pages(), size / page);
    const uint64_t faults = far.counter("page_faults");
    expect_written(memory, 0, region->rkey, 1);
    EXPECT_EQ(far.counter("page_faults"), faults);
}

TEST_F(OnDemand, PrefetchInTheBackground)
{
    ASSERT_EQ(prefetch(whole, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0), 0);
    wait_until([&] { return resident_pages() == size / page; });
}

TEST_F(OnDemand, PrefetchWithoutFaultsBringsNothingIn)
{
    ASSERT_EQ(prefetch(whole, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT), 0);
    EXPECT_EQ(resident_pages(), 0);
}

TEST_F(OnDemand, PrefetchRefusals)
{
    const auto other = own(ibv_alloc_pd(far.context()), "ibv_alloc_pd");
    const Region foreign{other.get(), page, access};
    const Region read_only{far.pd(), page, IBV_ACCESS_ON_DEMAND};
    EXPECT_NE(prefetch({whole.addr + 1, size, whole.lkey}), 0);
    EXPECT_NE(prefetch({whole.addr, size, whole.lkey ^ 1}), 0);
    EXPECT_NE(prefetch(foreign.sge(0, page)), 0);
    EXPECT_NE(prefetch(read_only.sge(0, page)), 0);
    EXPECT_NE(prefetch(server.memory.sge(0, page)), 0);
    EXPECT_EQ(resident_pages(), 0);
}

} // namespace
} // namespace verbs
