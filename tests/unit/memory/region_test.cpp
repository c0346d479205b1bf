// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Regions: the access check, every kind of memory, fast registration and re-registration.
#include "unit/fixture.h"

namespace native {
namespace {

using Regions = Connected;

TEST_F(Regions, EachOperationNeedsItsOwnRight) // C10-57
{
    const auto all_but = [&](u32 right_withheld) { return Region(b.pd, 64, access::all & ~right_withheld); };
    const Region unwritable = all_but(access::write);
    const Region unreadable = all_but(access::read);
    const Region unatomic = all_but(access::atomic);
    EXPECT_TRUE(
        refuses(wr::write(a.at(0, 8), unwritable.all()), RXE_REASON_region_no_write, *unwritable.memory));
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), unreadable.all()), RXE_REASON_region_no_read));
    EXPECT_TRUE(
        refuses(wr::fetch_add(a.at(0, 8), unatomic.all(), 1), RXE_REASON_region_no_atomic, *unatomic.memory));
    EXPECT_EQ(right.count(RXE_COUNT_refused_rights), 3U);

    EXPECT_TRUE(does(wr::read(a.at(0, 8), unwritable.all())));
    EXPECT_TRUE(does(wr::fetch_add(a.at(0, 8), unreadable.all(), 1)));
    EXPECT_TRUE(does(wr::write(a.at(0, 8), unatomic.all())));
}

TEST_F(Regions, EachOperationNeedsItsRightOnTheQpToo)
{
    const std::pair<u32, Request> cases[] = {
        {access::write, wr::write(a.at(0, 8), b.at(0, 8))},
        {access::write, wr::atomic_write(b.at(0, 8), 1)},
        {access::read, wr::read(a.at(0, 8), b.at(0, 8))},
        {access::atomic, wr::compare_swap(a.at(0, 8), b.at(0, 8), 0, 1)}};
    for (const auto& [needed, request] : cases) {
        reconnect({.access = needed});
        EXPECT_TRUE(does(request));
        reconnect({.access = access::remote & ~needed});
        EXPECT_TRUE(refuses(request, RXE_REASON_qp_rights));
    }
}

TEST_F(Regions, ARangeMustLieInsideToTheByteAndAWriteIsRefusedWhole)
{
    const Region inner(b.pd, b.buffer.memory, 1000, 5000, access::all);
    EXPECT_TRUE(does(wr::write(a.at(0, 5000), inner.all())));
    EXPECT_TRUE(does(wr::read(a.at(0, 1), inner.at(4999, 1))));
    a.buffer.write(0, pattern(6000));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 5001), inner.all()), RXE_REASON_region_bounds));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 1), inner.at(5000, 1)), RXE_REASON_region_bounds));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), inner.at(-u64{1}, 8)), RXE_REASON_region_bounds));
    EXPECT_TRUE(refuses(wr::read(a.at(0, 5000), inner.at(1, 5000)), RXE_REASON_region_bounds));
    EXPECT_TRUE(refuses(wr::fetch_add(a.at(0, 8), inner.at(5000, 8), 1), RXE_REASON_region_bounds));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 16), {-u64{8}, 16, inner.key()}), RXE_REASON_region_bounds));
}

TEST_F(Regions, AKeyMustBeCurrentAndOfTheQpsPd) // C10-56
{
    const Domain other(right);
    const Region foreign(other, b.buffer.memory, 0, 64, access::all);
    const rxe_segment gone = Region(b.pd, b.buffer.memory, 0, 64, access::all).all();
    const Region successor(b.pd, b.buffer.memory, 0, 64, access::all);
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), foreign.all()), RXE_REASON_wrong_pd));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), gone), RXE_REASON_unknown_key));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), with_key(gone, b.buffer.next_key())), RXE_REASON_invalid_key));
}

TEST_F(Regions, AZeroLengthReadOrWriteChecksNoKey)
{
    EXPECT_TRUE(does(wr::write({}, {0x123, 0, 0xbad})));
    EXPECT_TRUE(does(wr::read({}, {0x123, 0, 0xbad})));
    EXPECT_TRUE(does(wr::write(rxe_segment{0x123, 0, 0xbad}, {})));
}

TEST_F(Regions, ARefusedWriteWithImmediateRaisesItsEventEvenWithAReceivePosted)
{
    b.qp.receive({});
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), b.at(64 * kib, 8)).immediate(1), RXE_REASON_region_bounds));
}

TEST_F(Regions, ALocalKeyIsCheckedLikeARemoteOne)
{
    const Domain other(left);
    const Region foreign(other, 64);
    const Window window(a.pd, 1);
    a.qp.post(wr::bind(window, a.at(0, 64), access::read));
    ASSERT_TRUE(succeeds(a.cq));
    const std::pair<rxe_segment, rxe_reason> cases[] = {
        {foreign.all(), RXE_REASON_wrong_pd},
        {a.at(64 * kib - 7, 8), RXE_REASON_region_bounds},
        {with_key(a.at(0, 8), a.buffer.key() ^ 0x80000000), RXE_REASON_unknown_key},
        {with_key(a.at(0, 8), window.key()), RXE_REASON_window_as_lkey}};
    for (const auto& [segment, reason] : cases)
        EXPECT_TRUE(rejects(wr::write({a.at(0, 8), segment}, b.at(0, 0)), RXE_WC_LOCAL_PROTECTION, reason));
}

TEST_F(Regions, OnlyAWritableRegionTakesTheResultOfAReadOrAtomic)
{
    const Region constant(a.pd, 64, 0);
    const Bytes before = constant.bytes();
    EXPECT_TRUE(does(wr::write(constant.all(), b.at(0, 64))));
    for (const Request& request :
         {wr::read(constant.all(), b.at(64, 64)), wr::fetch_add(constant.at(0, 8), b.at(64, 8), 1)}) {
        a.qp.post(request);
        EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_PROTECTION, RXE_REASON_region_no_local_write));
        reconnect();
    }
    EXPECT_TRUE(same(constant.bytes(), before));
}

TEST_F(Regions, AReceiveIntoReadOnlyMemoryFailsBothEnds)
{
    const Region constant(b.pd, 64, 0);
    const Bytes before = constant.bytes();
    b.qp.receive(constant.all());
    a.qp.post(wr::send(a.at(0, 8)));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_PROTECTION, RXE_REASON_region_no_local_write));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_OPERATION));
    EXPECT_TRUE(same(constant.bytes(), before));
}

TEST_F(Regions, RegistrationRefusesRightsThatMakeNoSense)
{
    for (const u32 rights : {access::write, access::atomic})
        EXPECT_EQ(error_of([&] { const Region region(b.pd, 64, rights); }), -EINVAL);
}

TEST_F(Regions, ARegionMayNotWrapRoundTheAddressSpace)
{
    rxe_memory memory = b.buffer.memory->describe();
    memory.iova = -u64{4096};
    rxe_engine_key* key = nullptr;
    EXPECT_EQ(rxe_engine_region_create(right.engine(), b.pd.number, 0, &memory, &key), -EINVAL);
}

TEST_F(Regions, AZeroLengthRegionGrantsNothing)
{
    const Region empty(b.pd, 0);
    EXPECT_TRUE(refuses(wr::write(a.at(0, 1), empty.all()), RXE_REASON_region_bounds));
}

TEST_F(Regions, EveryKindOfMemoryWorksAtBothEnds)
{
    for (const Layout& layout :
         {Layout{.page_shift = 9, .first_offset = 504}, Layout{.page_shift = 16, .first_offset = 65528},
          Layout{.kind = RXE_MEMORY_LINEAR, .first_offset = 8}, Layout{.kind = RXE_MEMORY_DIRECT},
          Layout{.kind = RXE_MEMORY_ON_DEMAND, .first_offset = 16}}) {
        const Region near(a.pd, 20000, access::all, layout);
        const Region far(b.pd, 20000, access::all, layout);
        EXPECT_TRUE(does(wr::write(near.at(1, 9999), far.at(10001, 9999))));
        EXPECT_TRUE(same(far.read(10001, 9999), near.read(1, 9999)));
        EXPECT_TRUE(does(wr::read(near.at(10000, 10000), far.at(0, 10000))));
        EXPECT_TRUE(same(near.read(10000, 10000), far.read(0, 10000)));
        const u64 old = far.word(8);
        EXPECT_TRUE(does(wr::fetch_add(near.at(4, 8), far.at(8, 8), 1)));
        EXPECT_EQ(std::tuple(near.word(4), far.word(8)), std::tuple(old, old + 1));
    }
}

TEST_F(Regions, AZeroBasedRegionIsAddressedByOffset)
{
    const Region region(b.pd, 100, access::all | access::zero_based, {.first_offset = 40});
    EXPECT_TRUE(does(wr::write(a.at(0, 10), {90, 10, region.key()})));
    EXPECT_TRUE(same(region.read(90, 10), a.buffer.read(0, 10)));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), {region.memory->address(), 8, region.key()}),
                        RXE_REASON_region_bounds));
}

TEST_F(Regions, AnAtomicIsRefusedIfTheMemoryBehindAnAlignedAddressIsNot)
{
    const Region region(b.pd, 64, access::all | access::zero_based, {.first_offset = 4092});
    EXPECT_TRUE(refuses(wr::fetch_add(a.at(0, 8), region.at(0, 8), 1), RXE_REASON_misaligned, *region.memory,
                        RXE_WC_REMOTE_INVALID_REQUEST));
}

TEST_F(Regions, DeregistrationInTheMiddleOfAMessageEndsItAtEitherEnd)
{
    for (const bool reading : {false, true}) {
        for (const bool at_requester : {false, true}) {
            reconnect();
            auto near = std::make_unique<Region>(a.pd, mib);
            auto far = std::make_unique<Region>(b.pd, mib);
            a.qp.post(reading ? wr::read(near->all(), far->all()) : wr::write(near->all(), far->all()));
            world.run_for(35 * us);
            (at_requester ? near : far).reset();
            EXPECT_TRUE(fails(a.cq, at_requester ? RXE_WC_LOCAL_PROTECTION : RXE_WC_REMOTE_ACCESS));
        }
    }
}

TEST_F(Regions, ReregistrationChangesRightsAndPdAndKeepsTheKey)
{
    const u32 key = b.buffer.key();
    const Domain other(right);
    ASSERT_EQ(b.buffer.change(b.pd, access::read), 0);
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), b.at(0, 8)), RXE_REASON_region_no_write));
    ASSERT_EQ(b.buffer.change(other, access::all), 0);
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), b.at(0, 8)), RXE_REASON_wrong_pd));
    ASSERT_EQ(b.buffer.change(b.pd, access::all), 0);
    EXPECT_EQ(b.buffer.change(other, access::write), -EINVAL);
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
    EXPECT_EQ(b.buffer.key(), key);
}

TEST_F(Regions, AWriteUnderWayMovesToTheNewMemoryOfItsRegion)
{
    const Region near(a.pd, mib);
    Region far(b.pd, mib);
    a.qp.post(wr::write(near.all(), far.all()));
    world.run_for(35 * us);
    ASSERT_EQ(far.change(b.pd, access::all, std::make_shared<Memory>(mib, Layout{.page_shift = 9})), 0);
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(far.read(0, 1024), Bytes(1024)));
    EXPECT_TRUE(same(far.read(mib / 2, mib / 2), near.read(mib / 2, mib / 2)));
}

TEST_F(Regions, AnOrdinaryRegionCannotBeInvalidated)
{
    EXPECT_TRUE(rejects(wr::invalidate(a.buffer.key()), RXE_WC_BIND_FAILED, RXE_REASON_permanent_key));
    b.qp.receive({});
    EXPECT_TRUE(refuses(wr::send().invalidating(b.buffer.key()), RXE_REASON_permanent_key));
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
}

class FastRegistration : public Connected {
protected:
    FastRegistration() : Connected({.kernel = true}) {}

    // Registers part of `pages` at `b`, and returns how to reach it.
    rxe_segment grant(u64 offset, u32 length, u32 rights = access::all)
    {
        b.qp.post(wr::fast_register(region.next_key(), rights, pages.describe(offset, length)));
        const Completion done = next(b.cq);
        EXPECT_EQ(std::tuple(done.status, done.opcode), std::tuple(RXE_WC_SUCCESS, RXE_WC_REGISTER));
        return {pages.address() + offset, length, region.key()};
    }

    Memory pages{20000, {.page_shift = 9}};
    FastRegion region{b.pd};
};

TEST_F(FastRegistration, ARegionWorksOnlyBetweenRegistrationAndInvalidation)
{
    EXPECT_TRUE(
        refuses(wr::write(a.at(0, 8), {pages.address(), 8, region.key()}), RXE_REASON_invalid_key, pages));
    const rxe_segment first = grant(777, 5000);
    EXPECT_TRUE(does(wr::write(a.at(0, 5000), first)));
    EXPECT_TRUE(same(pages.read(777, 5000), a.buffer.read(0, 5000)));

    b.qp.post(wr::invalidate(first.key));
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), first), RXE_REASON_invalid_key));
    const rxe_segment later = grant(777, 100, access::read);
    EXPECT_TRUE(does(wr::read(a.at(0, 100), later)));
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), first), RXE_REASON_invalid_key));
}

TEST_F(FastRegistration, APeerInvalidatesItWithASend)
{
    const rxe_segment granted = grant(0, 64);
    b.qp.receive({});
    EXPECT_TRUE(does(wr::send().invalidating(granted.key)));
    const Completion got = next(b.cq);
    EXPECT_EQ(std::tuple(got.flags, got.immediate), std::tuple(RXE_WC_WITH_INV, granted.key));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), granted), RXE_REASON_invalid_key, pages));
}

TEST_F(FastRegistration, AChainOfRegisterUseAndFencedInvalidateSurvivesLoss)
{
    link.conditions.loss = 0.2;
    for (u32 round = 0; round < 30; round++) {
        const u32 key = region.next_key();
        pages.write(round, pattern(9000, round));
        b.qp.post(wr::fast_register(key, access::local_write, pages.describe(round, 9000)).unsignaled());
        b.qp.post(wr::write(rxe_segment{pages.address() + round, 9000, key}, a.at(0, 9000)).unsignaled());
        b.qp.post(wr::invalidate(key).fenced());
        ASSERT_TRUE(succeeds(b.cq));
        ASSERT_TRUE(same(a.buffer.read(0, 9000), pattern(9000, round)));
    }
}

TEST_F(FastRegistration, AReadWithInvalidateKillsItsOwnBuffersKey)
{
    const rxe_segment granted = grant(0, 3000);
    Request read = wr::read(granted, a.at(0, 3000));
    read.work.opcode = RXE_WR_READ_INV;
    b.qp.post(read);
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(same(pages.read(0, 3000), a.buffer.read(0, 3000)));
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), granted), RXE_REASON_invalid_key));
}

TEST_F(FastRegistration, OnlyAFreeFastRegionOfTheQpsPdCanBeRegistered)
{
    const Domain other(right);
    const FastRegion foreign(other);
    grant(0, 64);
    for (const u32 key : {region.next_key(), foreign.next_key(), b.buffer.key(), region.key() ^ 0x80000000}) {
        b.qp.post(wr::fast_register(key, access::all, pages.describe()));
        EXPECT_NE(next(b.cq).status, RXE_WC_SUCCESS);
        reconnect();
    }
}

TEST_F(FastRegistration, ARegionWithAWindowBoundCannotBeInvalidated)
{
    const rxe_segment granted = grant(0, 64);
    const Window window(b.pd, 1);
    Qp user(b.pd, b.cq);
    user.connect(left.address, 0x999);
    user.post(wr::bind(window, granted, access::read));
    ASSERT_TRUE(succeeds(b.cq));
    b.qp.post(wr::invalidate(granted.key));
    EXPECT_EQ(next(b.cq).reason, RXE_REASON_region_has_windows);
}

TEST_F(FastRegistration, AReadWithInvalidateFailsOnAnOrdinaryRegion)
{
    Request read = wr::read(a.at(0, 8), b.at(0, 8));
    read.work.opcode = RXE_WR_READ_INV;
    a.qp.post(read);
    EXPECT_TRUE(fails(a.cq, RXE_WC_BIND_FAILED, RXE_REASON_permanent_key));
}

} // namespace
} // namespace native
