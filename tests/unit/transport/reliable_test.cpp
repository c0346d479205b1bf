// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// RC on a good network: every operation, at every kind of size.
#include "unit/fixture.h"

namespace native {
namespace {

using Rc = Connected;

struct Variant {
    const char* name;
    Gid (*address)(u8);
    bool kernel;
    u32 mtu;
};

class RcSizes : public Connected, public testing::WithParamInterface<Variant> {
protected:
    RcSizes() : Connected({.kernel = GetParam().kernel}, GetParam().address) { reconnect({.mtu = mtu}); }

    // `b`'s buffer, once `size` bytes of `a`'s have gone from offset 3 to offset 5.
    Bytes after_transfer(u32 size) const
    {
        a.buffer.write(3, pattern(size, size));
        Bytes expected = b.buffer.bytes();
        std::copy_n(pattern(size, size).begin(), size, expected.begin() + 5);
        return expected;
    }

    const u32 mtu = GetParam().mtu;
    const std::vector<u32> sizes{0, 1, 2, 3, 4, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 7, 65001};
};

TEST_P(RcSizes, Send)
{
    for (const u32 size : sizes) {
        const Bytes expected = after_transfer(size);
        b.qp.receive(b.at(5, 65500), 70);
        a.qp.post(wr::send(a.at(3, size)).id(size));

        const Completion sent = next(a.cq);
        EXPECT_EQ(std::tuple(sent.status, sent.opcode, sent.id, sent.qpn),
                  std::tuple(RXE_WC_SUCCESS, RXE_WC_SEND, size, a.qp.number()));
        const Completion got = next(b.cq);
        EXPECT_EQ(std::tuple(got.status, got.opcode, got.id, got.qpn, got.length, got.flags),
                  std::tuple(RXE_WC_SUCCESS, RXE_WC_RECEIVE, 70U, b.qp.number(), size, 0U));
        EXPECT_TRUE(same(b.buffer.bytes(), expected)) << size;
    }
}

TEST_P(RcSizes, Write)
{
    for (const u32 size : sizes) {
        const Bytes expected = after_transfer(size);
        a.qp.post(wr::write(a.at(3, size), b.at(5, size)));
        const Completion done = next(a.cq);
        EXPECT_EQ(std::tuple(done.status, done.opcode), std::tuple(RXE_WC_SUCCESS, RXE_WC_WRITE));
        EXPECT_TRUE(same(b.buffer.bytes(), expected)) << size;
    }
    EXPECT_TRUE(quiet(b.cq));
}

TEST_P(RcSizes, WriteWithImmediate)
{
    for (const u32 size : sizes) {
        const Bytes expected = after_transfer(size);
        b.qp.receive({});
        EXPECT_TRUE(does(wr::write(a.at(3, size), b.at(5, size)).immediate(size)));
        const Completion got = next(b.cq);
        EXPECT_EQ(std::tuple(got.status, got.opcode, got.length, got.flags, be32toh(got.immediate)),
                  std::tuple(RXE_WC_SUCCESS, RXE_WC_RECEIVE_WRITE_IMM, size, RXE_WC_WITH_IMM, size));
        EXPECT_TRUE(same(b.buffer.bytes(), expected)) << size;
    }
}

TEST_P(RcSizes, Read)
{
    for (const u32 size : sizes) {
        const Bytes expected = after_transfer(size);
        b.qp.post(wr::read(b.at(5, size), a.at(3, size)));
        const Completion done = next(b.cq);
        EXPECT_EQ(std::tuple(done.status, done.opcode, done.length),
                  std::tuple(RXE_WC_SUCCESS, RXE_WC_READ, size));
        EXPECT_TRUE(same(b.buffer.bytes(), expected)) << size;
    }
    EXPECT_EQ(right.count(RXE_COUNT_retransmitted_pkts), 0U);
}

INSTANTIATE_TEST_SUITE_P(On, RcSizes,
                         testing::Values(Variant{"Ipv4Mtu256", ipv4, false, 256},
                                         Variant{"Ipv6Mtu1024", ipv6, false, 1024},
                                         Variant{"KernelMtu4096", ipv4, true, 4096}),
                         [](const auto& variant) { return variant.param.name; });

TEST_F(Rc, SendCarriesImmediateData)
{
    b.qp.receive(b.at(0, 4000));
    EXPECT_TRUE(does(wr::send(a.at(0, 3000)).immediate(0xcafe0001)));
    const Completion got = next(b.cq);
    EXPECT_EQ(got.flags, RXE_WC_WITH_IMM);
    EXPECT_EQ(be32toh(got.immediate), 0xcafe0001);
}

TEST_F(Rc, FetchAndAddReturnsTheOldValueAndWraps)
{
    b.buffer.write(16, bytes_of(~u64{0}));
    a.qp.post(wr::fetch_add(a.at(3, 8), b.at(16, 8), 3));
    const Completion done = next(a.cq);
    EXPECT_EQ(std::tuple(done.status, done.opcode, done.length),
              std::tuple(RXE_WC_SUCCESS, RXE_WC_FETCH_ADD, 8U));
    EXPECT_EQ(a.buffer.word(3), ~u64{0});
    EXPECT_EQ(b.buffer.word(16), 2U);
}

TEST_F(Rc, CompareAndSwapStoresOnlyOnAMatch)
{
    b.buffer.write(0, bytes_of(10));
    EXPECT_TRUE(does(wr::compare_swap(a.at(0, 8), b.at(0, 8), 11, 99)));
    EXPECT_EQ(b.buffer.word(0), 10U);
    a.qp.post(wr::compare_swap(a.at(8, 8), b.at(0, 8), 10, 99));
    EXPECT_EQ(next(a.cq).opcode, RXE_WC_COMPARE_SWAP);
    EXPECT_EQ(std::tuple(a.buffer.word(0), a.buffer.word(8), b.buffer.word(0)), std::tuple(10U, 10U, 99U));
}

TEST_F(Rc, AMisalignedAtomicIsAnInvalidRequest)
{
    a.qp.post(wr::fetch_add(a.at(0, 8), b.at(4, 8), 1));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST));
    EXPECT_TRUE(failed_because(b.qp, RXE_REASON_misaligned));
}

TEST_F(TwoHosts, ThirtyTwoSegmentsGatherAndScatter)
{
    Endpoint a(left, {.segments = 32});
    Endpoint b(right, {.segments = 32});
    connect(a.qp, b.qp);
    Segments from;
    Segments into;
    for (u32 i = 0; i < 32; i++) {
        from.push_back(a.at(2000 * i, 13 * i));
        into.push_back(b.at(2000 * i + 1, 13 * (31 - i)));
    }
    const auto joined = [](const Endpoint& end, const Segments& segments) {
        Bytes all;
        for (const rxe_segment& segment : segments)
            for (const u8 byte : end.buffer.read(segment.addr - end.at(0, 0).addr, segment.length))
                all.push_back(byte);
        return all;
    };

    b.qp.receive(into);
    a.qp.post(wr::send(from));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(joined(b, into), joined(a, from)));

    a.qp.post(wr::read(from, b.at(100, 0)));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(joined(a, from), b.buffer.read(100, 13 * 31 * 16)));
}

TEST_F(Rc, OnlySignalledRequestsComplete)
{
    for (u32 round = 0; round < 20; round++) { // many times round the ring
        for (u32 i = 0; i < 63; i++)
            a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)).unsignaled());
        a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)).id(round));
        EXPECT_EQ(next(a.cq).id, round);
    }
    EXPECT_TRUE(quiet(a.cq));
}

TEST_F(Rc, SignalAllOverridesTheFlag)
{
    Qp qp(a.pd, a.cq, {.signal_all = true});
    connect(qp, b.qp);
    qp.post(wr::write({}, {}).unsignaled());
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Rc, AFenceHoldsAWriteUntilTheReadBeforeItHasItsData)
{
    const Bytes original = b.buffer.read(0, 5000);
    link.lose(1, op::read_last);
    a.qp.post(wr::read(a.at(0, 5000), b.at(0, 5000)));
    a.qp.post(wr::write(a.at(0, 5000), b.at(8000, 5000)).fenced());
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(same(b.buffer.read(8000, 5000), original));
}

TEST_F(Rc, AReadSeesTheWriteBeforeIt)
{
    a.qp.post(wr::write(a.at(0, 9000), b.at(0, 9000)));
    a.qp.post(wr::read(a.at(10000, 9000), b.at(0, 9000)));
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(same(a.buffer.read(10000, 9000), a.buffer.read(0, 9000)));
}

TEST_F(Rc, PsnsWrapInTheMiddleOfEveryOperationEvenUnderLoss)
{
    for (u32 before_wrap = 1; before_wrap <= 14; before_wrap++) {
        reconnect({.psn = psn_mask + 1 - before_wrap});
        link.lose(1, [](const Packet& packet) { return packet.psn == psn_mask; });
        a.buffer.write(0, pattern(4000, before_wrap));
        const u64 count = b.buffer.word(8000);
        b.qp.receive(b.at(10000, 4000));
        a.qp.post(wr::write(a.at(0, 4000), b.at(0, 4000)));
        a.qp.post(wr::read(a.at(4000, 4000), b.at(0, 4000)));
        a.qp.post(wr::fetch_add(a.at(8000, 8), b.at(8000, 8), 1));
        a.qp.post(wr::send(a.at(4000, 4000)).fenced());
        ASSERT_TRUE(succeeds(a.cq, 4)) << before_wrap;
        EXPECT_TRUE(same(b.buffer.read(10000, 4000), pattern(4000, before_wrap)));
        EXPECT_EQ(b.buffer.word(8000), count + 1);
    }
}

TEST_F(Rc, ASendCompletesBeforeTheReceiveOfItsReply)
{
    for (u32 round = 0; round < 100; round++) {
        a.qp.receive(a.at(0, 64));
        b.qp.receive(b.at(0, 64));
        a.qp.post(wr::send(a.at(64, 64)));
        ASSERT_TRUE(succeeds(b.cq));
        b.qp.post(wr::send(b.at(64, 64)));
        ASSERT_EQ(next(a.cq).opcode, RXE_WC_SEND);
        ASSERT_EQ(next(a.cq).opcode, RXE_WC_RECEIVE);
        ASSERT_TRUE(succeeds(b.cq));
    }
}

TEST_F(Rc, TheAckLeavesBeforeThePeerCanSeeTheRequest)
{
    bool seen_early = false;
    link.lose(1, [&](const Packet& packet) {
        seen_early |= packet.opcode == op::ack && b.cq.ring.waiting() > 0;
        return false;
    });
    b.qp.receive(b.at(0, 64));
    EXPECT_TRUE(does(wr::send(a.at(0, 64))));
    EXPECT_FALSE(seen_early);
}

TEST_F(Rc, TwoQpsOfOneDeviceTalkWithoutTheNetwork)
{
    Endpoint neighbour(left);
    connect(a.qp, neighbour.qp);
    link.conditions.cut = true;
    EXPECT_TRUE(does(wr::write(a.at(0, 50000), neighbour.at(0, 50000))));
    EXPECT_TRUE(same(neighbour.buffer.read(0, 50000), a.buffer.read(0, 50000)));
}

TEST_F(Rc, AQpCanTalkToItself)
{
    a.qp.connect(left.address, a.qp.number());
    EXPECT_TRUE(does(wr::read(a.at(30000, 30000), a.at(0, 30000))));
    EXPECT_TRUE(same(a.buffer.read(30000, 30000), a.buffer.read(0, 30000)));
}

TEST_F(Rc, AnIdleQpCostsNoCpu)
{
    EXPECT_TRUE(does(wr::write(a.at(0, 5000), b.at(0, 5000))));
    world.run_for(2 * second);
    const u64 runs = a.qp.runs + b.qp.runs;
    world.run_for(3600 * second);
    EXPECT_EQ(a.qp.runs + b.qp.runs, runs);
}

TEST_F(Rc, ATwoGibReadCompletesWithBoundedQueuesWhileOthersCarryOn)
{
    const Layout aliased{.page_shift = 16, .aliased = true};
    Endpoint server(left);
    const Region from(server.pd, RXE_MAX_MESSAGE, access::all, aliased);
    const Region into(a.pd, RXE_MAX_MESSAGE, access::all, aliased);
    Endpoint bystander(left);
    connect(a.qp, server.qp, {.mtu = 4096});
    connect(bystander.qp, b.qp);
    link.recording = false;

    a.qp.post(wr::read(into.all(), from.all()));
    world.run_for(100 * us);
    bystander.qp.post(wr::write(bystander.at(0, 8), b.at(0, 8)));
    EXPECT_TRUE(succeeds(bystander.cq));
    EXPECT_FALSE(a.cq.poll());

    const Completion done = next(a.cq);
    EXPECT_EQ(std::tuple(done.status, done.length), std::tuple(RXE_WC_SUCCESS, RXE_MAX_MESSAGE));
    EXPECT_TRUE(same(into.read(0, 64 * kib), from.read(0, 64 * kib)));
    EXPECT_LE(link.most_in_flight * 4096, 64 * mib);
}

} // namespace
} // namespace native
