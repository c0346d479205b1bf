// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// On-demand paging: every operation can fault at either end, and a fault stalls only its own QP.
#include "unit/fixture.h"

namespace native {
namespace {

class Paging : public Connected {
protected:
    static constexpr u32 size = 40000;
    static constexpr Layout on_demand{.kind = RXE_MEMORY_ON_DEMAND, .first_offset = 200, .persistent = true};

    explicit Paging(u32 type = RXE_QP_RC) : Connected({.type = type}) {}

    void evict() const
    {
        near.memory->set_pages(0, size, Memory::Page::absent);
        far.memory->set_pages(0, size, Memory::Page::absent);
    }

    Region near{a.pd, size, access::all, on_demand};
    Region far{b.pd, size, access::all | access::persist, on_demand};
};

TEST_F(Paging, MessagesFaultTheirPagesInAtBothEnds)
{
    b.qp.receive(far.all());
    u32 seed = 0;
    for (const Request& request :
         {wr::send(near.all()), wr::write(near.all(), far.all()), wr::read(near.all(), far.all())}) {
        evict();
        near.write(0, pattern(size, ++seed));
        EXPECT_TRUE(does(request));
        EXPECT_TRUE(same(far.bytes(), near.bytes()));
    }
    EXPECT_EQ(next(b.cq).length, size);
    EXPECT_GT(left.count(RXE_COUNT_page_faults), 0U);
    EXPECT_GT(right.count(RXE_COUNT_page_faults), 0U);
}

TEST_F(Paging, AnAtomicThatFaultsAtBothEndsRunsOnce)
{
    far.write(0, bytes_of(5));
    EXPECT_TRUE(does(wr::fetch_add(near.at(3892, 8), far.at(0, 8), 1))); // its result straddles two pages
    EXPECT_EQ(std::tuple(near.word(3892), far.word(0)), std::tuple(5U, 6U));
    evict();
    EXPECT_TRUE(does(wr::atomic_write(far.at(0, 8), 9)));
    EXPECT_EQ(far.word(0), 9U);
}

TEST_F(Paging, AFlushFaultsInWhatItPersists)
{
    u64 persisted = 0;
    world.on_persist = [&](const u8*, u32 bytes) { persisted += bytes; };
    EXPECT_TRUE(does(wr::flush(far.all(), wr::flush_persistent)));
    EXPECT_EQ(persisted, size);
}

TEST_F(Paging, AReadOnlyPageFaultsAgainForAWrite)
{
    EXPECT_TRUE(does(wr::read(a.at(0, 8), far.at(0, 8))));
    EXPECT_TRUE(does(wr::read(a.at(0, 8), far.at(0, 8))));
    EXPECT_EQ(right.count(RXE_COUNT_page_faults), 1U);
    EXPECT_TRUE(does(wr::write(a.at(0, 8), far.at(0, 8))));
    EXPECT_EQ(right.count(RXE_COUNT_page_faults), 2U);
}

TEST_F(Paging, AFaultStallsOnlyItsOwnQp)
{
    Endpoint c(left);
    Endpoint d(right);
    connect(c.qp, d.qp);
    world.faults_stalled = true;
    a.qp.post(wr::write(a.at(0, size), far.all()));
    c.qp.post(wr::write(c.at(0, size), d.at(0, size)));
    EXPECT_TRUE(succeeds(c.cq));
    EXPECT_TRUE(quiet(a.cq, 200 * ms));
    world.faults_stalled = false;
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(far.bytes(), a.buffer.read(0, size)));
}

TEST_F(Paging, ASlowLocalFaultDoesNotUseUpTheRetries)
{
    world.faults_stalled = true;
    a.qp.post(wr::write(near.all(), b.at(0, size)));
    EXPECT_TRUE(quiet(a.cq, 10 * second));
    world.faults_stalled = false;
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Paging, PagesMayBeTakenAwayAllThroughATransfer)
{
    near.memory->fault_around = far.memory->fault_around = size;
    a.qp.post(wr::write(near.all(), far.all()));
    for (u32 i = 0; i < 20; i++) {
        world.run_for(15 * us);
        evict();
    }
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(far.bytes(), near.bytes()));
}

TEST_F(Paging, AnInvalidationUnderWayIsWaitedOut)
{
    far.memory->invalidating = true;
    a.qp.post(wr::write(a.at(0, 8), far.all()));
    EXPECT_TRUE(quiet(a.cq));
    far.memory->invalidating = false;
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Paging, AnUnmappedAddressIsAnAccessErrorAtItsOwnEnd)
{
    far.memory->set_pages(0, size, Memory::Page::unmapped);
    near.memory->set_pages(0, size, Memory::Page::unmapped);
    for (const Request& request :
         {wr::write(a.at(0, 8), far.all()), wr::read(a.at(0, 8), far.all()),
          wr::fetch_add(a.at(0, 8), far.all(), 1), wr::flush(far.all(), wr::flush_persistent)})
        EXPECT_TRUE(refuses(request, RXE_REASON_page_fault, *far.memory));

    for (const Request& request : {wr::send(near.all()), wr::read(near.all(), b.at(0, size)),
                                   wr::fetch_add(near.at(0, 8), b.at(0, 8), 1)}) {
        a.qp.post(request);
        EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_PROTECTION, RXE_REASON_page_fault));
        reconnect();
    }
    b.qp.receive(far.all());
    a.qp.post(wr::send(a.at(0, 8)));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_PROTECTION, RXE_REASON_page_fault));
}

TEST_F(Paging, AFailedFaultDoesNotCondemnThePageOnceItIsMapped)
{
    far.memory->set_pages(0, size, Memory::Page::unmapped);
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), far.all()), RXE_REASON_page_fault));
    evict();
    EXPECT_TRUE(does(wr::write(a.at(0, 8), far.all())));
}

TEST_F(Paging, ARegionMayGoAndAQpBeResetWhileAFaultIsPending)
{
    world.faults_stalled = true;
    a.qp.post(wr::write(a.at(0, 8), far.all()));
    world.settle();
    EXPECT_EQ(far.destroy(), 0);
    reconnect();
    a.qp.post(wr::read(near.at(0, 8), b.at(0, 8)));
    world.faults_stalled = false;
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Paging, AnImplicitRegionCoversEveryAddress)
{
    rxe_memory everything = far.memory->describe();
    everything.offset = everything.iova = 0;
    everything.length = ~u64{0};
    rxe_engine_key* implicit = nullptr;
    ASSERT_EQ(rxe_engine_region_create(right.engine(), b.pd.number, access::all, &everything, &implicit), 0);
    const u32 key = rxe_engine_key_value(implicit);
    EXPECT_TRUE(does(wr::write(a.at(0, size), with_key(far.all(), key))));
    EXPECT_TRUE(same(far.bytes(), a.buffer.read(0, size)));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), {4096, 8, key}), RXE_REASON_page_fault));
    EXPECT_EQ(rxe_engine_key_destroy(right.engine(), implicit), 0);
}

TEST_F(Paging, PrefetchPassesOnOnlyACheckedRange)
{
    Prefetch seen;
    const auto prefetch = [&](const Domain& pd, const rxe_segment& range, bool write) {
        return rxe_engine_prefetch(right.engine(), pd.number, &range, write, &seen);
    };
    const Domain other(right);
    const Region constant(b.pd, 64, 0, on_demand);
    EXPECT_NE(prefetch(other, far.all(), false), 0);
    EXPECT_NE(prefetch(b.pd, far.at(1, size), false), 0);
    EXPECT_NE(prefetch(b.pd, b.buffer.all(), false), 0);
    EXPECT_NE(prefetch(b.pd, with_key(far.all(), 0), false), 0);
    EXPECT_NE(prefetch(b.pd, constant.all(), true), 0);
    EXPECT_EQ(seen.memory, nullptr);
    EXPECT_EQ(prefetch(b.pd, far.at(100, 5000), true), 0);
    EXPECT_EQ(std::tuple(seen.memory, seen.address, seen.length),
              std::tuple(far.memory.get(), far.at(100, 0).addr, 5000U));
}

class UcPaging : public Paging {
protected:
    UcPaging() : Paging(RXE_QP_UC) {}
};

TEST_F(UcPaging, AFaultLosesNoMessage)
{
    b.qp.receive(far.all());
    EXPECT_TRUE(does(wr::send(near.all())));
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(same(far.bytes(), near.bytes()));
}

class UdPaging : public Paging {
protected:
    UdPaging() : Paging(RXE_QP_UD) {}
};

TEST_F(UdPaging, AFaultLosesNoMessage)
{
    const AddressHandle handle(a.pd, right.address);
    b.qp.receive(far.all());
    EXPECT_TRUE(does(wr::send(near.at(0, 4096)).to(handle.number, b.qp.number(), default_qkey)));
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(same(far.read(grh_bytes, 4096), near.read(0, 4096)));
}

} // namespace
} // namespace native
