// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Memory windows of both types: binding, access and invalidation.
#include "unit/fixture.h"

namespace native {
namespace {

class Windows : public Connected {
protected:
    static constexpr u32 rights = access::write | access::read | access::atomic;

    // Binds at `b`, and returns the range as a peer names it.
    rxe_segment bind(const Window& window, rxe_segment range, u32 granted = rights)
    {
        const u32 key = window.next_key();
        b.qp.post(wr::bind(window, range, granted));
        const Completion done = next(b.cq);
        EXPECT_EQ(std::tuple(done.status, done.opcode), std::tuple(RXE_WC_SUCCESS, RXE_WC_BIND));
        return {(granted & access::zero_based) != 0 ? 0 : range.addr, range.length, key};
    }

    testing::AssertionResult bind_fails(const Request& request, rxe_reason reason)
    {
        b.qp.post(request);
        testing::AssertionResult result = fails(b.cq, RXE_WC_BIND_FAILED, reason);
        reconnect();
        return result;
    }

    static rxe_segment shifted(rxe_segment range, int bytes)
    {
        return {range.addr + bytes, range.length, range.key};
    }

    // It grants nothing remotely, so only a window can.
    Region region{b.pd, 16 * kib, access::local_write | access::bind};
    Window type1{b.pd, 1};
    Window type2{b.pd, 2};
};

class EitherWindow : public Windows, public testing::WithParamInterface<u32> {
protected:
    // A refusal resets the QP, so each gets a fresh window.
    testing::AssertionResult refused_through(u32 granted, const std::function<Request(rxe_segment)>& request,
                                             rxe_reason reason)
    {
        const Window fresh(b.pd, GetParam());
        return refuses(request(bind(fresh, region.at(4096, 3000), granted)), reason, *region.memory);
    }

    Window& window = GetParam() == 1 ? type1 : type2;
};

TEST_P(EitherWindow, GrantsWhatItsRegionDoesNot)
{
    const rxe_segment granted = bind(window, region.at(4000, 3000));
    EXPECT_EQ(window.key(), granted.key);
    EXPECT_TRUE(does(wr::write(a.at(0, 3000), granted)));
    EXPECT_TRUE(same(region.read(4000, 3000), a.buffer.read(0, 3000)));
    EXPECT_TRUE(does(wr::fetch_add(a.at(8000, 8), shifted(granted, 2992), 1)));
    EXPECT_TRUE(does(wr::read(a.at(4000, 3000), granted)));
    EXPECT_TRUE(same(a.buffer.read(4000, 3000), region.read(4000, 3000)));
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), region.at(4000, 8)), RXE_REASON_region_no_write));
}

TEST_P(EitherWindow, EndsAtItsOwnBoundsAndNotTheRegions)
{
    for (const int shift : {-8, 3000}) {
        EXPECT_TRUE(refused_through(
            rights, [&](rxe_segment to) { return wr::fetch_add(a.at(0, 8), shifted(to, shift), 1); },
            RXE_REASON_window_bounds));
    }
    for (const int shift : {-1, 1}) {
        EXPECT_TRUE(refused_through(
            rights, [&](rxe_segment to) { return wr::write(a.at(0, 3000), shifted(to, shift)); },
            RXE_REASON_window_bounds));
        EXPECT_TRUE(refused_through(
            rights, [&](rxe_segment to) { return wr::read(a.at(0, 3000), shifted(to, shift)); },
            RXE_REASON_window_bounds));
    }
    EXPECT_TRUE(refused_through(
        rights,
        [&](rxe_segment to) {
            return wr::write(a.at(0, 16), {-u64{8}, 16, to.key});
        },
        RXE_REASON_window_bounds));
}

TEST_P(EitherWindow, MustGrantTheRightThatTheOperationNeeds) // C10-77
{
    ASSERT_EQ(region.change(b.pd, access::all), 0);
    EXPECT_TRUE(refused_through(
        rights & ~access::write, [&](rxe_segment to) { return wr::write(a.at(0, 8), to); },
        RXE_REASON_window_no_write));
    EXPECT_TRUE(refused_through(
        rights & ~access::read, [&](rxe_segment to) { return wr::read(a.at(0, 8), to); },
        RXE_REASON_window_no_read));
    EXPECT_TRUE(refused_through(
        rights & ~access::atomic, [&](rxe_segment to) { return wr::fetch_add(a.at(0, 8), to, 1); },
        RXE_REASON_window_no_atomic));
}

TEST_P(EitherWindow, NeedsItsWholeKeyAndToBeBound)
{
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), with_key(region.all(), window.key())), RXE_REASON_invalid_key));
    EXPECT_TRUE(refused_through(
        rights, [&](rxe_segment to) { return wr::write(a.at(0, 8), with_key(to, to.key ^ 1)); },
        RXE_REASON_invalid_key));
}

TEST_P(EitherWindow, BindsOnlyInsideAValidBindableRegionOfItsPd)
{
    const Domain other(right);
    const Region foreign(other, 64);
    const Window foreign_window(other, GetParam());
    const Region unbindable(b.pd, 64, access::all & ~access::bind);
    EXPECT_TRUE(bind_fails(wr::bind(window, foreign.all(), rights), RXE_REASON_wrong_pd));
    EXPECT_TRUE(bind_fails(wr::bind(foreign_window, region.all(), rights), RXE_REASON_wrong_pd));
    EXPECT_TRUE(bind_fails(wr::bind(foreign_window, foreign.all(), rights), RXE_REASON_wrong_pd));
    EXPECT_TRUE(bind_fails(wr::bind(window, unbindable.all(), rights), RXE_REASON_bind_region_rights));
    EXPECT_TRUE(bind_fails(wr::bind(window, region.at(1, 16 * kib), rights), RXE_REASON_region_bounds));
    EXPECT_TRUE(bind_fails(wr::bind(window, region.at(-u64{1}, 8), rights), RXE_REASON_region_bounds));
    EXPECT_TRUE(bind_fails(wr::bind(window, with_key(region.all(), region.next_key()), rights),
                           RXE_REASON_invalid_key));
    Request wrapping = wr::bind(window, region.at(8, 0), rights);
    wrapping.work.bind.length = -u64{4};
    EXPECT_TRUE(bind_fails(wrapping, RXE_REASON_region_bounds));
    EXPECT_EQ(region.destroy(), 0);
}

TEST_P(EitherWindow, ABindNamesAWindowAndARegionAndKeepsTheWindowsIndex)
{
    const Request good = wr::bind(window, region.all(), rights);
    std::vector<Request> bad(4, good);
    bad[0].work.bind.region_key = window.key();
    bad[1].work.bind.window_key = region.key();
    bad[2].work.bind.window_key ^= 0x80000000;
    bad[3].work.bind.region_key ^= 0x80000000;
    for (const Request& request : bad) {
        b.qp.post(request);
        EXPECT_TRUE(fails(b.cq, RXE_WC_BIND_FAILED));
        reconnect();
    }
    Request hijack = good;
    hijack.work.bind.new_key = b.buffer.key();
    b.qp.post(hijack);
    next(b.cq);
    EXPECT_EQ(window.key() >> 8, good.work.bind.window_key >> 8);
}

TEST_P(EitherWindow, RemoteWriteAndAtomicsNeedLocalWriteOnTheRegion)
{
    const Region constant(b.pd, 64, access::bind);
    const Window brief(b.pd, GetParam());
    EXPECT_TRUE(bind_fails(wr::bind(brief, constant.all(), access::write), RXE_REASON_bind_region_rights));
    EXPECT_TRUE(bind_fails(wr::bind(brief, constant.all(), access::atomic), RXE_REASON_bind_region_rights));
    EXPECT_TRUE(does(wr::read(a.at(0, 64), bind(brief, constant.all(), access::read | access::local_write))));
}

TEST_P(EitherWindow, KeepsItsRegionFromBeingDestroyedOrChanged)
{
    const rxe_segment granted = bind(window, region.all());
    EXPECT_EQ(region.destroy(), -EBUSY);
    EXPECT_EQ(region.change(b.pd, access::all), -EBUSY);
    EXPECT_TRUE(does(wr::read(a.at(0, 8), granted)));
    EXPECT_EQ(window.destroy(), 0);
    EXPECT_EQ(region.destroy(), 0);
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), granted), RXE_REASON_unknown_key));
}

TEST_P(EitherWindow, IsBoundOnceEvenIfTheRequestsAroundTheBindAreRetried)
{
    link.lose(2, op::write_only);
    b.qp.post(wr::write(b.at(0, 8), a.at(0, 8)));
    b.qp.post(wr::bind(window, region.all(), rights));
    b.qp.post(wr::write(b.at(0, 8), a.at(0, 8)));
    EXPECT_TRUE(succeeds(b.cq, 3));
}

INSTANTIATE_TEST_SUITE_P(Type, EitherWindow, testing::Values(1, 2), testing::PrintToStringParamName());

TEST_F(Windows, OnlyTypesOneAndTwoExist)
{
    for (const u32 type : {0, 3})
        EXPECT_EQ(error_of([&] { const Window window(b.pd, type); }), -EINVAL);
}

TEST_F(Windows, Type1ServesEveryQpOfItsPdAndNoOther) // C10-76.2.1
{
    const rxe_segment granted = bind(type1, region.all());
    Qp sibling(b.pd, b.cq);
    connect(a.qp, sibling);
    EXPECT_TRUE(does(wr::read(a.at(0, 8), granted)));
    Endpoint stranger(right);
    connect(a.qp, stranger.qp);
    a.qp.post(wr::read(a.at(0, 8), granted));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_TRUE(failed_because(stranger.qp, RXE_REASON_wrong_pd));
}

TEST_F(Windows, Type1CanBeReboundAndALengthOfZeroUnbindsIt)
{
    const rxe_segment old = bind(type1, region.all());
    const rxe_segment current = bind(type1, b.at(0, 64));
    EXPECT_EQ(region.destroy(), 0);
    EXPECT_TRUE(does(wr::read(a.at(0, 8), current)));
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), old), RXE_REASON_invalid_key));
    const rxe_segment unbound = bind(type1, b.at(0, 0));
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), unbound), RXE_REASON_invalid_key));
    EXPECT_EQ(b.buffer.change(b.pd, access::all), 0);
}

TEST_F(Windows, Type1IsNeverZeroBasedAndCannotBeInvalidated) // o10-37.2.26
{
    EXPECT_TRUE(
        bind_fails(wr::bind(type1, region.all(), rights | access::zero_based), RXE_REASON_bind_flags));
    const rxe_segment granted = bind(type1, region.all());
    b.qp.post(wr::invalidate(granted.key));
    EXPECT_EQ(next(b.cq).reason, RXE_REASON_permanent_key);
    reconnect();
    b.qp.receive({});
    EXPECT_TRUE(refuses(wr::send().invalidating(granted.key), RXE_REASON_permanent_key));
    EXPECT_TRUE(does(wr::read(a.at(0, 8), granted)));
}

TEST_F(Windows, Type2ServesOnlyTheQpThatBoundIt) // o10-37.2.43
{
    const rxe_segment granted = bind(type2, region.all());
    Qp sibling(b.pd, b.cq);
    for (const Request& request : {wr::read(a.at(0, 8), granted), wr::send().invalidating(granted.key)}) {
        connect(a.qp, sibling);
        sibling.receive({});
        a.qp.post(request);
        EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
        EXPECT_TRUE(failed_because(sibling, RXE_REASON_window_wrong_qp));
    }
}

TEST_F(Windows, Type2OutlivesItsQpButPassesToNoLaterOne)
{
    {
        Qp binder(b.pd, b.cq);
        connect(a.qp, binder);
        binder.post(wr::bind(type2, region.all(), rights));
        ASSERT_TRUE(succeeds(b.cq));
    }
    for (u32 i = 0; i < 50; i++) {
        Qp heir(b.pd, b.cq);
        connect(a.qp, heir);
        a.qp.post(wr::read(a.at(0, 8), with_key(region.all(), type2.key())));
        ASSERT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    }
}

TEST_F(Windows, Type2MustBeFreeAndHaveALength)
{
    EXPECT_TRUE(bind_fails(wr::bind(type2, region.at(0, 0), rights), RXE_REASON_bind_flags));
    bind(type2, region.all());
    EXPECT_TRUE(bind_fails(wr::bind(type2, region.all(), rights), RXE_REASON_bind_in_use));
}

TEST_F(Windows, AZeroBasedWindowIsAddressedByOffsetAndStaysInItsRegion)
{
    const u32 by_offset = rights | access::zero_based;
    EXPECT_TRUE(
        bind_fails(wr::bind(type2, region.at(16 * kib - 100, 101), by_offset), RXE_REASON_region_bounds));
    const rxe_segment granted = bind(type2, region.at(5000, 100), by_offset);
    EXPECT_TRUE(does(wr::write(a.at(0, 10), shifted(granted, 90))));
    EXPECT_TRUE(same(region.read(5090, 10), a.buffer.read(0, 10)));
    EXPECT_TRUE(
        refuses(wr::write(a.at(0, 10), shifted(granted, 91)), RXE_REASON_window_bounds, *region.memory));
}

TEST_F(Windows, Type2IsInvalidatedLocallyAndThenFreeToBindAgain)
{
    const rxe_segment old = bind(type2, region.all());
    for (u32 twice = 0; twice < 2; twice++) { // the second time is harmless
        b.qp.post(wr::invalidate(old.key));
        const Completion done = next(b.cq);
        EXPECT_EQ(std::tuple(done.status, done.opcode), std::tuple(RXE_WC_SUCCESS, RXE_WC_LOCAL_INV));
    }
    EXPECT_TRUE(refuses(wr::read(a.at(0, 8), old), RXE_REASON_invalid_key));
    EXPECT_TRUE(does(wr::read(a.at(0, 8), bind(type2, region.all()))));
}

TEST_F(Windows, AStaleOrForeignKeyInvalidatesNothing)
{
    const rxe_segment granted = bind(type2, region.all());
    Endpoint stranger(right);
    Qp sibling(b.pd, stranger.cq);
    for (const auto& [qp, key] : {std::pair{&stranger.qp, granted.key}, std::pair{&sibling, granted.key ^ 1},
                                  std::pair{&sibling, granted.key ^ 0x80000000}}) {
        qp->connect(left.address, 0x999);
        qp->post(wr::invalidate(key));
        EXPECT_NE(next(stranger.cq).status, RXE_WC_SUCCESS);
    }
    EXPECT_TRUE(does(wr::read(a.at(0, 8), granted)));
}

TEST_F(Windows, ASendWithInvalidateEndsAccessAndSaysSoInLibibverbsTerms)
{
    const rxe_segment granted = bind(type2, region.all());
    for (u32 twice = 0; twice < 2; twice++) {
        b.qp.receive(b.at(0, 3000));
        EXPECT_TRUE(does(wr::send(a.at(0, 3000)).invalidating(granted.key)));
        const Completion got = next(b.cq);
        EXPECT_EQ(std::tuple(got.status, got.flags, got.immediate),
                  std::tuple(RXE_WC_SUCCESS, 8U, granted.key));
    }
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), granted), RXE_REASON_invalid_key, *region.memory));
}

TEST_F(Windows, NoByteMovesAfterAnInvalidationInTheMiddleOfALongMessage)
{
    for (const bool reading : {false, true}) {
        reconnect();
        const Region near(a.pd, mib);
        const Region far(b.pd, mib);
        const Window window(b.pd, 2);
        const rxe_segment granted = bind(window, far.all());
        a.qp.post(reading ? wr::read(near.all(), granted) : wr::write(near.all(), granted));
        world.run_for(35 * us);
        b.qp.post(wr::invalidate(granted.key));
        ASSERT_TRUE(succeeds(b.cq));

        far.write(0, Bytes(mib, 0x5e));
        link.log.clear();
        EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
        EXPECT_TRUE(same(far.bytes(), Bytes(mib, 0x5e)));
        for (const Sent& packet : link.log)
            EXPECT_FALSE(packet.is_read_response());
    }
}

TEST_F(Windows, AReplayedReadChecksTheKeyAgain)
{
    const rxe_segment granted = bind(type1, region.all());
    link.lose(1, op::read_only);
    a.qp.post(wr::read(a.at(0, 8), granted));
    world.run_for(50 * us);
    bind(type1, region.all());
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_EQ(link.sent(op::read_only).size(), 1U);
}

TEST_F(Windows, AnInvalidationCompletesOnlyWhenAnotherCpusBurstHasEnded)
{
    const Region far(b.pd, 32 * kib, access::all, {.kind = RXE_MEMORY_ON_DEMAND});
    far.memory->set_pages(0, 32 * kib, Memory::Page::writable);
    const Window window(b.pd, 1);
    const rxe_segment granted = bind(window, far.all());
    Qp binder(b.pd, b.cq);
    binder.connect(left.address, 0x999);
    world.settle();

    a.qp.post(wr::write(a.at(0, 32 * kib), granted));
    bool posted = false;
    world.another_cpu = [&] { // first called when the responder looks up a page
        if (std::exchange(posted, true))
            return;
        binder.post(wr::bind(window, far.at(0, 0), 0));
        EXPECT_FALSE(b.cq.poll());
    };
    EXPECT_TRUE(succeeds(b.cq));
    const Bytes frozen = far.bytes();
    next(a.cq);
    EXPECT_TRUE(same(far.bytes(), frozen));
}

} // namespace
} // namespace native
