// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Corners in which hardware is the guide: what both ends see on each refusal, and what a flag does on an
// opcode that has no use for it.
#include "unit/fixture.h"

namespace native {
namespace {

class Corners : public Connected {
protected:
    explicit Corners(u32 type = RXE_QP_RC) : Connected({.type = type}) {}

    // Each opcode that needs an answer of its own, aimed at `target`.
    std::vector<Request> reads_and_atomics(const rxe_segment& target) const
    {
        return {wr::read(a.at(0, 8), target), wr::fetch_add(a.at(0, 8), target, 1),
                wr::compare_swap(a.at(0, 8), target, 1, 2)};
    }

    const rxe_segment forbidden = with_key(b.at(0, 8), b.buffer.next_key());
};

TEST_F(Corners, ARefusedWriteWithImmediateDataFailsItsReceive)
{
    b.qp.receive({}, 1);
    b.qp.receive({}, 2);
    a.qp.post(wr::write(a.at(0, 8), forbidden).immediate(7));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_ACCESS, RXE_REASON_invalid_key));
    EXPECT_TRUE(fails(b.cq, RXE_WC_FLUSHED));
    EXPECT_EQ(b.qp.events[RXE_EVENT_QP_ACCESS_ERROR], 1U);

    reconnect();
    EXPECT_TRUE(refuses(wr::write(a.at(0, 8), forbidden).immediate(7), RXE_REASON_invalid_key));
}

TEST_F(Corners, AnyOtherRefusedAccessFlushesTheReceives)
{
    std::vector<Request> requests = reads_and_atomics(forbidden);
    requests.insert(requests.end(),
                    {wr::write(a.at(0, 8), forbidden), wr::flush(forbidden), wr::atomic_write(forbidden, 1)});
    for (const Request& request : requests) {
        const u32 events = b.qp.events[RXE_EVENT_QP_ACCESS_ERROR];
        b.qp.receive({});
        a.qp.post(request);
        EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS)) << request.work.opcode;
        EXPECT_TRUE(fails(b.cq, RXE_WC_FLUSHED)) << request.work.opcode;
        EXPECT_EQ(b.qp.events[RXE_EVENT_QP_ACCESS_ERROR], events + 1);
        reconnect();
    }
}

TEST_F(Corners, AReadOrAnAtomicCannotBeInline)
{
    for (Request& request : reads_and_atomics(b.at(0, 8)))
        EXPECT_TRUE(rejects(request.flag(RXE_WR_INLINE), RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_inline));
}

TEST_F(Corners, ARequestWithoutDataIgnoresItsPayloadAndTheInlineFlag)
{
    const Window window(a.pd, 2);
    const u32 key = window.next_key();
    for (Request request :
         {wr::bind(window, a.at(0, 8), access::read), wr::invalidate(key), wr::flush(b.at(0, 8))}) {
        request.segment_count = 1000;
        EXPECT_TRUE(does(request.flag(RXE_WR_INLINE))) << request.work.opcode;
    }
}

TEST_F(Corners, OnlyARequestThatTakesAReceiveIsSolicited)
{
    std::vector<Request> requests = reads_and_atomics(b.at(0, 8));
    requests.insert(requests.end(), {wr::write(a.at(0, 8), b.at(0, 8)), wr::flush(b.at(0, 8)),
                                     wr::atomic_write(b.at(0, 8), 1)});
    constexpr u32 unknown_flags = ~0xfU;
    for (Request& request : requests)
        EXPECT_TRUE(does(request.solicited().fenced().flag(unknown_flags))) << request.work.opcode;
    for (const Sent& packet : link.log)
        EXPECT_FALSE(packet.solicited) << describe(packet);
}

TEST_F(Corners, RetryCountsAboveSevenCountAsSeven)
{
    reconnect({.retry_count = 15, .rnr_retry = 255});
    EXPECT_EQ(std::tuple(a.qp.attributes().retry_count, a.qp.attributes().rnr_retry), std::tuple(7, 7));
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
}

TEST_F(Corners, AProgramCannotMarkItsOwnPacketsAsCongested)
{
    reconnect({.traffic_class = 0x63});
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
    EXPECT_EQ(link.log.at(0).envelope.traffic_class, 0x62);
    EXPECT_EQ(right.count(RXE_COUNT_cnp_sent), 0U);
}

TEST_F(Corners, ADeadPeerIsGivenUpAfterTwiceTheNominalTime)
{
    link.conditions.cut = true;
    const u64 start = world.now();
    a.qp.post(wr::send());
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
    constexpr double nominal = 8 * (4096U << 14);
    EXPECT_NEAR(static_cast<double>(world.now() - start) / nominal, 2, 0.05);
}

TEST_F(Corners, SendsThatWerePostedHaveLeftBeforeTheQpStops)
{
    for (const bool destroyed : {false, true}) {
        auto sender = std::make_unique<Qp>(a.pd, a.cq);
        connect(*sender, b.qp);
        for (u32 n = 0; n < 20; n++) {
            b.qp.receive(b.at(0, 64));
            sender->post(wr::send().inlined(Bytes(8)).unsignaled());
            world.run_for(2 * us);
        }
        if (destroyed)
            sender.reset();
        else
            check(sender->move_to(RXE_QPS_ERROR));
        world.settle();
        EXPECT_EQ(b.cq.drain().size(), 20U);
    }
}

TEST_F(Corners, AMoveToTheErrorStateReturnsWithEverythingFlushed)
{
    Endpoint deep(left, {.entries = 1000});
    deep.qp.connect(ipv4(9), 0x999);
    for (u32 n = 0; n < 1000; n++) {
        deep.qp.receive({});
        check(deep.qp.publish(wr::send()));
    }
    check(deep.qp.move_to(RXE_QPS_ERROR));
    EXPECT_EQ(deep.cq.drain().size(), 2000U);
}

TEST_F(Corners, AFailedRebindLeavesTheOldBinding)
{
    const Window window(b.pd, 1);
    const Region unbindable(b.pd, 64, access::local_write);
    for (const rxe_segment& bad : {b.at(0, mib), unbindable.all(), with_key(b.at(0, 64), 0x4200)}) {
        Qp binder(b.pd, b.cq);
        binder.connect(ipv4(9), 0x999);
        binder.post(wr::bind(window, b.at(0, 64), access::write));
        ASSERT_TRUE(succeeds(b.cq));
        const u32 key = window.key();
        binder.post(wr::bind(window, bad, access::write));
        EXPECT_TRUE(fails(b.cq, RXE_WC_BIND_FAILED));
        EXPECT_TRUE(does(wr::write(a.at(0, 8), with_key(b.at(0, 8), key))));
    }
}

TEST_F(Corners, OnlyItsOwnQpInvalidatesATypeTwoWindowWhileThatQpExists)
{
    const Window window(a.pd, 2);
    auto binder = std::make_unique<Qp>(a.pd, a.cq);
    binder->connect(ipv4(9), 0x999);
    binder->post(wr::bind(window, a.at(0, 64), access::write));
    ASSERT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(rejects(wr::invalidate(window.key()), RXE_WC_BIND_FAILED, RXE_REASON_window_wrong_qp));
    binder.reset();
    EXPECT_TRUE(does(wr::invalidate(window.key())));
}

TEST_F(Corners, NoNumberComesBackWithinAMillion)
{
    std::vector<bool> seen(psn_mask + 1);
    const rxe_memory memory = a.buffer.memory->describe();
    for (u32 n = 0; n <= 1'000'000; n++) {
        rxe_engine_key* region = nullptr;
        check(rxe_engine_region_create(left.engine(), a.pd.number, 0, &memory, &region));
        const u32 index = rxe_engine_key_value(region) >> 8;
        check(rxe_engine_key_destroy(left.engine(), region));
        if (seen[index])
            FAIL() << "an index came back after " << n << " registrations";
        seen[index] = true;
    }
}

TEST_F(Corners, AFirstFlushCarriesEitherIcrcUntilThePeerShowsThatItIsNotInTree)
{
    link.conditions.drops_hellos = true;
    reconnect({.retry_count = 0});
    EXPECT_TRUE(does(wr::flush(b.at(0, 8))));
    EXPECT_TRUE(does(wr::flush(b.at(0, 8))));
    EXPECT_EQ(std::tuple(link.sent(op::flush).size(), link.in_tree_flushes), std::tuple(2U, 1U));
}

class UcCorners : public Corners {
protected:
    UcCorners() : Corners(RXE_QP_UC) {}
};

TEST_F(UcCorners, ARefusedMessageLeavesItsReceiveForTheNext)
{
    u64 id = 0;
    for (const Request& refused :
         {wr::send(a.at(0, 200)), wr::send(a.at(0, 3000)), wr::write(a.at(0, 8), forbidden).immediate(7)}) {
        b.qp.receive(b.at(0, 100), ++id);
        EXPECT_TRUE(does(refused));
        EXPECT_TRUE(does(wr::send(a.at(0, 10))));
        const Completion got = next(b.cq);
        EXPECT_EQ(std::tuple(got.id, got.status, got.length), std::tuple(id, RXE_WC_SUCCESS, 10U));
    }
    EXPECT_EQ(right.count(RXE_COUNT_drop_no_receive), 2U);
}

class UdCorners : public Corners {
protected:
    UdCorners() : Corners(RXE_QP_UD) {}

    Request datagram(u32 length, const Qp& to) const
    {
        return wr::send(a.at(0, length)).to(handle.number, to.number(), default_qkey);
    }

    const AddressHandle handle{a.pd, right.address};
};

TEST_F(UdCorners, ALongDatagramIsDroppedAndLeavesItsReceiveForTheNext)
{
    b.qp.receive(b.at(0, 100));
    EXPECT_TRUE(does(datagram(200, b.qp)));
    EXPECT_TRUE(does(datagram(10, b.qp)));
    const Completion got = next(b.cq);
    EXPECT_EQ(std::tuple(got.status, got.length), std::tuple(RXE_WC_SUCCESS, grh_bytes + 10));
    EXPECT_EQ(right.count(RXE_COUNT_drop_no_receive), 1U);
}

TEST_F(UdCorners, NorDoesItUseUpAReceiveThatALostDatagramHasClaimed)
{
    const Region paged(b.pd, 100, access::all, {.kind = RXE_MEMORY_ON_DEMAND});
    b.qp.receive(paged.all());
    EXPECT_TRUE(does(datagram(10, b.qp)));
    world.fail_allocation = 1; // of its copy, while it waits for the page
    world.settle();
    ASSERT_EQ(right.count(RXE_COUNT_drop_backlog), 1U);
    EXPECT_TRUE(does(datagram(200, b.qp)));
    EXPECT_TRUE(does(datagram(10, b.qp)));
    EXPECT_TRUE(succeeds(b.cq));
}

TEST_F(UdCorners, ASharedReceiveStaysForTheOtherQps)
{
    Srq srq(b.pd);
    const Qp one(b.pd, b.cq, {.type = RXE_QP_UD, .srq = &srq});
    const Qp other(b.pd, b.cq, {.type = RXE_QP_UD, .srq = &srq});
    connect(one, other);
    srq.receive(b.at(0, 100));
    EXPECT_TRUE(does(datagram(200, one)));
    EXPECT_TRUE(does(datagram(10, other)));
    EXPECT_EQ(next(b.cq).qpn, other.number());
}

} // namespace
} // namespace native
