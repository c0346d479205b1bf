// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a real host does to the engine: it sends part of a refused burst, runs out of room, takes seconds over
// a page fault, and lets a key die while a retry still needs it.
#include "unit/fixture.h"

namespace native {
namespace {

// Like the stack after software segmentation: all but the last packet of one burst leave, and the result is
// the last one's.
class PartialSend : public Network {
public:
    PartialSend(Network& inner, u8 opcode) : inner_(inner), opcode_(opcode) {}

    bool happened = false;

private:
    rxe_burst_result carry(std::span<Frame> burst) override
    {
        if (happened || burst.size() < 2 || burst[0].data[0] != opcode_)
            return inner_.carry(burst);
        happened = true;
        inner_.carry(burst.first(burst.size() - 1));
        return {0, static_cast<u32>(burst.size())};
    }

    Network& inner_;
    u8 opcode_;
};

using PartialSends = TwoHosts;

TEST_F(PartialSends, NoUnreliableMessageArrivesTwice)
{
    for (const u32 type : {RXE_QP_UD, RXE_QP_UC}) {
        Endpoint from(left, {.type = type});
        Endpoint to(right, {.type = type});
        connect(from.qp, to.qp);
        const AddressHandle handle(from.pd, right.address);
        PartialSend network(link, (type == RXE_QP_UD ? op::ud : op::uc) | op::send_only);
        world.network = &network;
        for (u32 n = 0; n < 8; n++) {
            to.qp.receive(to.at(0, 200));
            to.qp.receive(to.at(0, 200));
            check(from.qp.publish(wr::send(from.at(0, 64)).to(handle.number, to.qp.number(), default_qkey)));
        }
        check(from.qp.ring_doorbell());
        EXPECT_TRUE(succeeds(from.cq, 8));
        world.run_for(50 * ms);
        EXPECT_TRUE(network.happened);
        EXPECT_EQ(to.cq.drain().size(), 7U);
        world.network = &link;
    }
}

TEST_F(PartialSends, NoReliableRequestFails)
{
    for (const u8 opcode : {op::read_only, op::read, op::write_only}) {
        Endpoint from(left);
        const Endpoint to(right);
        connect(from.qp, to.qp);
        PartialSend network(link, opcode);
        world.network = &network;
        for (u32 n = 0; n < 32; n++) {
            const rxe_segment local = from.at(u64{n} * 128, 64);
            const rxe_segment remote = to.at(u64{n} * 128, 64);
            check(from.qp.publish(opcode == op::write_only ? wr::write(local, remote)
                                                           : wr::read(local, remote)));
        }
        check(from.qp.ring_doorbell());
        EXPECT_TRUE(succeeds(from.cq, 32));
        EXPECT_TRUE(network.happened);
        EXPECT_TRUE(same(from.buffer.read(31 * u64{128}, 64), to.buffer.read(31 * u64{128}, 64)));
        world.network = &link;
    }
}

using Room = Connected;

TEST_F(Room, RequestsAndResponsesWaitForIt)
{
    world.room = 0;
    a.qp.post(wr::write(a.at(0, 20000), b.at(0, 20000)));
    a.qp.post(wr::read(a.at(20000, 20000), b.at(0, 20000)));
    EXPECT_TRUE(quiet(a.cq));
    EXPECT_TRUE(link.log.empty());
    world.room = RXE_MAX_PACKET;
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(same(a.buffer.read(20000, 20000), a.buffer.read(0, 20000)));
    EXPECT_EQ(left.count(RXE_COUNT_retransmitted_pkts), 0U);
}

TEST_F(Room, AWaitForALocalPeerUsesUpNoRetries)
{
    world.direct = false;
    const Endpoint neighbour(left);
    connect(a.qp, neighbour.qp);
    world.room = RXE_MAX_PACKET;
    a.qp.post(wr::write(a.at(0, 20000), neighbour.at(0, 20000)));
    world.room = 0;
    link.lose(1, op::ack);
    EXPECT_TRUE(quiet(a.cq, 10 * second));
    world.room = ~0U;
    EXPECT_TRUE(succeeds(a.cq));
}

using SharedRoom = Scripted;

TEST_F(SharedRoom, ResponsesAndRequestsTakeTurnsAtIt)
{
    world.room = 0;
    deliver(rdma(op::read, first_psn, 0, 20000));
    post(wr::write(a.at(0, 20000), {0x10000, 20000, 0x4200}));
    world.another_cpu = [&] { world.room = link.log.empty() ? world.room : 0; };
    u32 responses = 0;
    for (u32 round = 0; round < 6; round++) {
        world.room = RXE_MAX_PACKET;
        responses += answers().at(0).is_response() ? 1 : 0;
    }
    world.another_cpu = {};
    EXPECT_EQ(responses, 3U);
}

class SlowFaults : public Connected {
protected:
    static constexpr Layout on_demand{.kind = RXE_MEMORY_ON_DEMAND};

    // Keeps faults waiting for three times as long as `a` bears a dead peer.
    testing::AssertionResult outlasts_a_stall(const Request& request)
    {
        world.faults_stalled = true;
        a.qp.post(request);
        testing::AssertionResult result = quiet(a.cq, 3 * second);
        world.faults_stalled = false;
        return result ? succeeds(a.cq) : result;
    }

    Region near{a.pd, 5000, access::all, on_demand};
    Region far{b.pd, 5000, access::all, on_demand};
};

TEST_F(SlowFaults, AWriteDrawsRnrNaksAndThenSucceeds)
{
    EXPECT_TRUE(outlasts_a_stall(wr::write(a.at(0, 5000), far.all())));
    EXPECT_TRUE(same(far.bytes(), a.buffer.read(0, 5000)));
    EXPECT_GT(left.count(RXE_COUNT_rcvd_rnr_err), 0U);
    EXPECT_LT(left.count(RXE_COUNT_rcvd_rnr_err), 20U);
}

TEST_F(SlowFaults, SoDoesASend)
{
    b.qp.receive(far.all());
    EXPECT_TRUE(outlasts_a_stall(wr::send(a.at(0, 5000))));
    EXPECT_EQ(next(b.cq).length, 5000U);
    EXPECT_TRUE(same(far.bytes(), a.buffer.read(0, 5000)));
}

TEST_F(SlowFaults, SoDoesARead)
{
    EXPECT_TRUE(outlasts_a_stall(wr::read(a.at(0, 5000), far.all())));
    EXPECT_TRUE(same(a.buffer.read(0, 5000), far.bytes()));
    EXPECT_GT(left.count(RXE_COUNT_rcvd_rnr_err), 0U);
}

TEST_F(SlowFaults, OneThatFailsIsReportedWhicheverEndItIsAt)
{
    near.memory->set_pages(0, 5000, Memory::Page::unmapped);
    far.memory->set_pages(0, 5000, Memory::Page::unmapped);
    const std::pair<Request, rxe_wc_status> cases[] = {
        {wr::write(a.at(0, 5000), far.all()), RXE_WC_REMOTE_ACCESS},
        {wr::read(near.all(), b.at(0, 5000)), RXE_WC_LOCAL_PROTECTION}};
    for (const auto& [request, status] : cases) {
        reconnect({.min_rnr_timer = 26});
        const u64 before = left.count(RXE_COUNT_page_faults) + right.count(RXE_COUNT_page_faults);
        world.faults_stalled = true;
        a.qp.post(request);
        EXPECT_TRUE(quiet(a.cq, 20 * ms));
        world.faults_stalled = false;
        EXPECT_TRUE(fails(a.cq, status));
        EXPECT_EQ(left.count(RXE_COUNT_page_faults) + right.count(RXE_COUNT_page_faults), before + 1);
    }
}

TEST_F(SlowFaults, AnAtomicRunsOnceWhicheverEndIsSlow)
{
    far.write(0, bytes_of(5));
    EXPECT_TRUE(outlasts_a_stall(wr::fetch_add(a.at(0, 8), far.at(0, 8), 1)));
    EXPECT_TRUE(outlasts_a_stall(wr::fetch_add(near.at(0, 8), far.at(0, 8), 1)));
    EXPECT_EQ(std::tuple(near.word(0), far.word(0)), std::tuple(6U, 7U));
}

TEST_F(SlowFaults, AWriteThatRanOutOfRnrRetriesNeverLands)
{
    reconnect({.rnr_retry = 2});
    const Bytes before = far.bytes();
    world.faults_stalled = true;
    a.qp.post(wr::write(a.at(0, 5000), far.all()));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RNR_RETRY_EXCEEDED));
    world.faults_stalled = false;
    world.run_for(10 * ms);
    EXPECT_TRUE(same(far.bytes(), before));
}

TEST_F(SlowFaults, AResponseThatWaitsForItsPageDoesNotHoldUpThePeer)
{
    reconnect({.retry_count = 0});
    world.faults_stalled = true;
    a.qp.post(wr::read(near.all(), b.at(0, 5000)));
    world.settle();
    b.qp.post(wr::write(b.at(0, 8), a.at(0, 8)));
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(quiet(a.cq, 3 * second));
    world.faults_stalled = false;
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(near.bytes(), b.buffer.read(0, 5000)));
}

TEST_F(SlowFaults, TheWaitForOurOwnPageIsNoRoundTrip)
{
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
    world.run_for(10 * ms);
    world.faults_stalled = true;
    a.qp.post(wr::read(near.at(0, 8), b.at(0, 8)));
    EXPECT_TRUE(quiet(a.cq, 10 * second));
    // Its RNR NAK answers the READ alone.
    a.qp.post(wr::send(a.at(0, 8)));
    world.run_for(10 * ms);
    EXPECT_LT(a.qp.status().round_trip_ns, 10 * ms);
    b.qp.receive(b.at(0, 8));
    world.faults_stalled = false;
    EXPECT_TRUE(succeeds(a.cq, 2));
}

TEST_F(SlowFaults, AFaultFromBeforeAResetDoesNotHideADeadPeer)
{
    world.faults_stalled = true;
    b.qp.post(wr::write(b.at(0, 64), near.at(0, 64)));
    reconnect();
    link.conditions.cut = true;
    a.qp.post(wr::write(a.at(0, 64), b.at(0, 64)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
}

// `b` is a storage client, which sends from a fast region.
class DyingKeys : public Connected {
protected:
    DyingKeys() : Connected({.kernel = true})
    {
        a.qp.receive(a.at(0, 4096));
        b.qp.receive(b.at(0, 64));
        b.qp.post(wr::fast_register(key, access::all, pages.describe()).unsignaled());
    }

    Memory pages{4096, {}};
    FastRegion region{b.pd};
    const u32 key = region.next_key();
    const Request transfer = wr::send(rxe_segment{pages.address(), 4096, key});
};

TEST_F(DyingKeys, AnUnfencedInvalidationWaitsForTheSendThatUsesItsKey)
{
    link.lose(1, op::send_last);
    link.lose(1, op::ack);
    b.qp.post(transfer);
    b.qp.post(wr::invalidate(key));
    EXPECT_TRUE(succeeds(b.cq, 2));
    EXPECT_TRUE(same(a.buffer.read(0, 4096), pages.bytes()));
}

TEST_F(DyingKeys, AnUnfencedInvalidationWaitsForNoOtherSend)
{
    link.conditions.cut = true;
    b.qp.post(wr::send(b.at(0, 8)));
    b.qp.post(wr::invalidate(key));
    b.qp.post(wr::write(b.at(0, 8), a.at(0, 8)));
    world.settle();
    EXPECT_EQ(link.sent(op::write_only).size(), 1U);
}

TEST_F(DyingKeys, ASendThatLostOnlyItsAckSurvivesThePeersInvalidation)
{
    link.lose(3,
              [&](const Packet& packet) { return packet.opcode == op::ack && packet.qpn == b.qp.number(); });
    b.qp.post(transfer);
    ASSERT_TRUE(succeeds(a.cq));
    a.qp.post(wr::send(a.at(0, 8)).invalidating(key));
    EXPECT_TRUE(succeeds(b.cq, 2));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(quiet(a.cq, second));
}

TEST_F(DyingKeys, ASendThatWasLostFailsOnceItsKeyIsDead)
{
    link.lose(1, op::send_last);
    b.qp.post(transfer);
    a.qp.post(wr::send(a.at(0, 8)).invalidating(key));
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_PROTECTION, RXE_REASON_invalid_key));
}

using UnequalLimits = Connected;

TEST_F(UnequalLimits, OneLongReadNeedsOnlyOneResponderResource)
{
    reconnect({.max_reads = 16, .max_peer_reads = 1});
    link.conditions.loss = 0.01;
    const Region from(b.pd, mib);
    const Region into(a.pd, mib);
    for (u32 round = 0; round < 5; round++)
        ASSERT_TRUE(does(wr::read(into.all(), from.all())));
    EXPECT_TRUE(same(into.bytes(), from.bytes()));
}

} // namespace
} // namespace native
