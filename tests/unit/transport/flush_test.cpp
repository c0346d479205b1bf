// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// FLUSH and ATOMIC WRITE.
#include "unit/fixture.h"

namespace native {
namespace {

class Flush : public Connected {
protected:
    static constexpr u8 both = wr::flush_global | wr::flush_persistent;
    static constexpr u32 rights = access::all | access::persist;

    Flush()
    {
        world.on_persist = [this](const u8* start, u32 size) {
            persisted.insert(persisted.end(), start, start + size);
        };
    }

    Bytes persisted;
    Region pmem{b.pd, 20000, rights, {.first_offset = 24, .persistent = true}};
};

TEST_F(Flush, TakesOnePsnAndIsAnsweredByAnEmptyReadResponse)
{
    a.qp.post(wr::flush(pmem.at(8, 9000), wr::flush_persistent, wr::flush_range));
    const Completion done = next(a.cq);
    EXPECT_EQ(std::tuple(done.status, done.opcode), std::tuple(RXE_WC_SUCCESS, RXE_WC_FLUSH));
    ASSERT_EQ(opcodes(link.log), (std::vector{op::flush, op::read_only}));
    const Sent& request = link.log[0];
    EXPECT_EQ(std::tuple(request.flush, request.address, request.length),
              std::tuple(2U, pmem.at(8, 0).addr, 9000U));
    EXPECT_TRUE(link.log[1].payload.empty());
    EXPECT_EQ(a.qp.attributes().send_psn, first_psn + 1);
}

TEST_F(Flush, PersistsItsRangeAfterTheWritesBeforeIt)
{
    link.lose(1, op::write_middle);
    a.qp.post(wr::write(a.at(0, 9000), pmem.at(100, 9000)));
    a.qp.post(wr::flush(pmem.at(100, 9000), both));
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(same(persisted, a.buffer.read(0, 9000)));
}

TEST_F(Flush, ForVisibilityPersistsNothing)
{
    EXPECT_TRUE(does(wr::flush(pmem.all())));
    EXPECT_TRUE(does(wr::flush(b.buffer.all())));
    EXPECT_TRUE(persisted.empty());
}

TEST_F(Flush, OfAWholeRegionIgnoresAddressAndLength)
{
    EXPECT_TRUE(does(wr::flush({1, 0xffffffff, pmem.key()}, wr::flush_persistent, wr::flush_region)));
    EXPECT_EQ(link.log.at(0).flush, 0x12U);
    EXPECT_TRUE(same(persisted, pmem.bytes()));
}

TEST_F(Flush, OfMoreThanFourGibYieldsTheCpu)
{
    const u64 size = u64{5} << 30;
    const Region huge(b.pd, size, rights, {.page_shift = 21, .persistent = true, .aliased = true});
    u64 total = 0;
    std::map<u64, u64> per_run;
    world.on_persist = [&](const u8*, u32 bytes) {
        total += bytes;
        per_run[b.qp.runs] += bytes;
    };
    EXPECT_TRUE(does(wr::flush(huge.at(0, 0), wr::flush_persistent, wr::flush_region)));
    EXPECT_EQ(total, size);
    for (const auto& [run, bytes] : per_run)
        ASSERT_LE(bytes, 64 * mib);
}

TEST_F(Flush, ARangeIsBoundsChecked)
{
    EXPECT_TRUE(refuses(wr::flush(pmem.at(1, 20000), both), RXE_REASON_region_bounds));
    EXPECT_TRUE(refuses(wr::flush(pmem.at(1, 20000)), RXE_REASON_region_bounds));
    EXPECT_TRUE(persisted.empty());
}

TEST_F(Flush, EachPlacementTypeNeedsItsRightOnTheRegion)
{
    for (const auto& [right_held, granted] :
         {std::pair{access::flush, wr::flush_global}, std::pair{access::persist, wr::flush_persistent}}) {
        const Region region(b.pd, 64, right_held, {.persistent = true});
        EXPECT_TRUE(does(wr::flush(region.all(), granted)));
        EXPECT_TRUE(refuses(wr::flush(region.all(), both ^ granted), RXE_REASON_region_no_flush));
        EXPECT_TRUE(refuses(wr::flush(region.all(), both), RXE_REASON_region_no_flush));
        EXPECT_TRUE(refuses(wr::flush(region.all(), both, wr::flush_region), RXE_REASON_region_no_flush));
    }
}

TEST_F(Flush, EachPlacementTypeNeedsItsRightOnTheQp)
{
    for (const auto& [right_held, granted] :
         {std::pair{access::flush, wr::flush_global}, std::pair{access::persist, wr::flush_persistent}}) {
        reconnect({.access = right_held});
        EXPECT_TRUE(does(wr::flush(pmem.all(), granted)));
        EXPECT_TRUE(refuses(wr::flush(pmem.all(), both), RXE_REASON_qp_rights));
    }
}

TEST_F(Flush, OnlyPersistentMemoryCanHaveThePersistentRight)
{
    EXPECT_EQ(error_of([&] { const Region region(b.pd, 64, rights); }), -EINVAL);
    EXPECT_EQ(b.buffer.change(b.pd, rights), -EINVAL);
}

TEST_F(Flush, AWindowsKeyNeverReachesBeyondTheWindow)
{
    const Window window(b.pd, 1);
    b.qp.post(wr::bind(window, pmem.at(5000, 100), access::persist));
    ASSERT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(does(wr::flush({0, 0, window.key()}, wr::flush_persistent, wr::flush_region)));
    EXPECT_TRUE(same(persisted, pmem.read(5000, 100)));
    EXPECT_TRUE(refuses(wr::flush(with_key(pmem.at(5000, 101), window.key()), wr::flush_persistent),
                        RXE_REASON_window_bounds));
    EXPECT_TRUE(refuses(wr::flush(with_key(pmem.at(5000, 100), window.key())), RXE_REASON_window_no_flush));
}

TEST_F(Flush, WhoseResponseIsLostIsAnsweredAgainWithoutRunningAgain)
{
    link.lose(2, op::read_only);
    EXPECT_TRUE(does(wr::flush(pmem.at(0, 100), both)));
    EXPECT_EQ(link.sent(op::read_only).size(), 3U);
    EXPECT_EQ(persisted.size(), 100U);
}

TEST_F(Flush, AnAtomicWriteStoresEightBytesAndIsAnsweredLikeAFlush)
{
    a.qp.post(wr::atomic_write(b.at(8, 8), 0x0102030405060708));
    const Completion done = next(a.cq);
    EXPECT_EQ(std::tuple(done.status, done.opcode), std::tuple(RXE_WC_SUCCESS, RXE_WC_ATOMIC_WRITE));
    EXPECT_EQ(b.buffer.word(8), 0x0102030405060708U);
    ASSERT_EQ(opcodes(link.log), (std::vector{op::atomic_write, op::read_only}));
    EXPECT_EQ(link.log[0].length, 8U);
}

TEST_F(Flush, AnAtomicWriteWaitsForALongFlushBeforeIt)
{
    const Region big(b.pd, 256 * mib, rights, {.page_shift = 16, .persistent = true, .aliased = true});
    b.buffer.write(0, bytes_of(0));
    world.on_persist = [&](const u8*, u32) { ASSERT_EQ(b.buffer.word(0), 0U); };
    a.qp.publish(wr::flush(big.all(), both));
    a.qp.post(wr::atomic_write(b.at(0, 8), 1));
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_EQ(b.buffer.word(0), 1U);
}

TEST_F(Flush, AnAtomicWriteWhoseResponseIsLostIsNotStoredAgain)
{
    link.lose(1, op::read_only);
    a.qp.post(wr::atomic_write(b.at(0, 8), 1));
    ASSERT_TRUE(world.run_until([&] { return b.buffer.word(0) == 1; }));
    b.buffer.write(0, bytes_of(2));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_EQ(b.buffer.word(0), 2U);
}

TEST_F(Flush, AnAtomicWriteNeedsTheWriteRightAndAlignment)
{
    const Region writable(b.pd, 64, access::local_write | access::write);
    const Region atomic(b.pd, 64, access::local_write | access::atomic);
    EXPECT_TRUE(does(wr::atomic_write(writable.at(56, 8), 1)));
    EXPECT_TRUE(refuses(wr::atomic_write(atomic.at(0, 8), 1), RXE_REASON_region_no_write, *atomic.memory));
    EXPECT_TRUE(refuses(wr::atomic_write(writable.at(64, 8), 1), RXE_REASON_region_bounds));
    EXPECT_TRUE(
        refuses(wr::atomic_write(b.at(4, 8), 1), RXE_REASON_misaligned, RXE_WC_REMOTE_INVALID_REQUEST));
}

using FlushPacket = Scripted;

TEST_F(FlushPacket, WithNoTypeOrAnUnknownTypeOrSelectivityIsInvalid)
{
    for (const u32 feth : {0x00, 0x10, 0x04, 0x09, 0x21, 0x31}) {
        Packet packet = rdma(op::flush, first_psn, 0, 8);
        packet.flush = feth;
        EXPECT_TRUE(finds_invalid(packet, RXE_REASON_bad_flush));
    }
}

TEST_F(FlushPacket, AnAtomicWriteOfAnyOtherSizeStoresNothing)
{
    const Bytes before = a.buffer.bytes();
    for (const auto& [claimed, carried] : {std::pair{8, 4}, {8, 16}, {4, 4}, {16, 16}, {0, 8}, {8, 0}}) {
        reconnect();
        for (const Sent& answer : deliver(rdma(op::atomic_write, first_psn, 0, claimed, Bytes(carried))))
            EXPECT_EQ(answer.syndrome, syndrome::invalid_request);
    }
    EXPECT_TRUE(same(a.buffer.bytes(), before));
}

} // namespace
} // namespace native
