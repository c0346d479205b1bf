// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two QPs on one device, which hand packets to each other directly.
#include "unit/fixture.h"

namespace native {
namespace {

class OneHost : public TwoHosts {
protected:
    OneHost() { connect(a.qp, b.qp); }

    // The link sees only the packets that were built and queued.
    testing::AssertionResult nothing_was_queued() const
    {
        if (link.log.empty())
            return testing::AssertionSuccess();
        return testing::AssertionFailure() << describe(link.log[0]) << " was queued";
    }

    std::multiset<std::string> trace_of(const Request& request)
    {
        std::multiset<std::string> lines;
        world.trace_to([&](const std::string& line) { lines.insert(line); });
        a.qp.post(request);
        world.settle();
        world.trace_to({});
        return lines;
    }

    Endpoint a{left, {.entries = 64}};
    Endpoint b{left, {.entries = 64}};
};

TEST_F(OneHost, EachOperationIsOverWhenItsDoorbellReturns)
{
    const Bytes data = pattern(9000, 1);
    a.buffer.write(3, data);
    b.buffer.write(40000, bytes_of(5));
    b.qp.receive(b.at(20001, 9000));
    for (const Request& request :
         {wr::write(a.at(3, 9000), b.at(77, 9000)), wr::send(a.at(3, 9000)),
          wr::read(a.at(30005, 9000), b.at(77, 9000)), wr::fetch_add(a.at(50000, 8), b.at(40000, 8), 2)}) {
        a.qp.post(request);
        const std::optional<Completion> completion = a.cq.poll();
        ASSERT_TRUE(completion);
        EXPECT_EQ(completion->status, RXE_WC_SUCCESS);
    }
    EXPECT_TRUE(b.cq.poll());
    EXPECT_TRUE(same(b.buffer.read(20001, 9000), data));
    EXPECT_TRUE(same(a.buffer.read(30005, 9000), data));
    EXPECT_EQ(a.buffer.word(50000), 5U);
    EXPECT_EQ(b.buffer.word(40000), 7U);
    EXPECT_TRUE(nothing_was_queued());
}

TEST_F(OneHost, DataPacketsAreCountedAndTracedAsIfTheyWereBuilt)
{
    const auto observe = [&](bool direct) {
        world.direct = direct;
        connect(a.qp, b.qp);
        const u64 sent = left.count(RXE_COUNT_sent_bytes);
        const u64 received = left.count(RXE_COUNT_rcvd_bytes);
        const auto seen = trace_of(wr::read(a.at(0, 7001), b.at(0, 7001)).unsignaled());
        return std::tuple(seen, left.count(RXE_COUNT_sent_bytes) - sent,
                          left.count(RXE_COUNT_rcvd_bytes) - received);
    };
    const auto direct = observe(true);
    EXPECT_GT(std::get<1>(direct), 7001U);
    EXPECT_EQ(direct, observe(false));
}

TEST_F(OneHost, AShortMessageIsTracedAsItsPacketsAre)
{
    const auto observe = [&](bool direct) {
        world.direct = direct;
        connect(a.qp, b.qp);
        a.qp.post(wr::write(a.at(0, 1), b.at(0, 1))); // the first packet of a QP goes alone
        EXPECT_TRUE(succeeds(a.cq));
        return trace_of(wr::write(a.at(0, 2500), b.at(0, 2500)).unsignaled());
    };
    const auto direct = observe(true);
    EXPECT_EQ(direct.size(), 2 * (3U + 1U));
    EXPECT_EQ(direct, observe(false));
}

TEST_F(OneHost, AShortMessageIsCountedAndNumberedAsItsPacketsAre)
{
    const auto observe = [&](bool direct, u32 length) {
        world.direct = direct;
        connect(a.qp, b.qp);
        a.qp.post(wr::write(a.at(0, 1), b.at(0, 1))); // the first packet of a QP goes alone
        EXPECT_TRUE(succeeds(a.cq));
        const u64 packets = left.count(RXE_COUNT_rcvd_pkts);
        const u64 bytes = left.count(RXE_COUNT_rcvd_bytes);
        a.buffer.write(4000, pattern(length, direct ? 1 : 2));
        b.qp.receive({b.at(20000, 1500), b.at(21500, 4000)});
        a.qp.post(wr::send(a.at(4000, length)));
        EXPECT_EQ(next(b.cq).length, length);
        EXPECT_TRUE(succeeds(a.cq));
        a.qp.post(wr::write(a.at(4000, length), b.at(8000, length)));
        EXPECT_TRUE(succeeds(a.cq));
        EXPECT_TRUE(same(b.buffer.read(20000, length), a.buffer.read(4000, length)));
        EXPECT_TRUE(same(b.buffer.read(8000, length), a.buffer.read(4000, length)));
        return std::pair(left.count(RXE_COUNT_rcvd_pkts) - packets, left.count(RXE_COUNT_rcvd_bytes) - bytes);
    };
    for (const u32 length : {1025U, 2048U, 4095U, 4096U, 4097U})
        EXPECT_EQ(observe(true, length), observe(false, length)) << length;
    EXPECT_EQ(left.count(RXE_COUNT_out_of_seq_request) + left.count(RXE_COUNT_duplicate_request), 0U);
}

TEST_F(OneHost, AWriteThatIsRefusedAtItsFirstPacketNamesNoReceive)
{
    const Region read_only(b.pd, 3000, 0);
    b.qp.receive(b.at(0, 0));
    a.qp.post(wr::write(a.at(0, 3000), read_only.all()).immediate(1));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_TRUE(fails(b.cq, RXE_WC_FLUSHED));
}

TEST_F(OneHost, UnequalMtusFailAShortMessageToo)
{
    b.qp.connect(left.address, a.qp.number(), {.mtu = 4096});
    a.qp.post(wr::write(a.at(0, 1), b.at(0, 1)));
    EXPECT_TRUE(succeeds(a.cq));
    a.qp.post(wr::write(a.at(0, 4096), b.at(0, 4096)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST));
}

TEST_F(OneHost, EachExchangeOfALongMessageIsAcknowledged)
{
    const Region from(a.pd, 16 * mib);
    const Region to(b.pd, 16 * mib);
    a.qp.post(wr::write(from.all(), to.all())); // opens the window
    EXPECT_TRUE(succeeds(a.cq));
    const u32 before = a.qp.status().unacknowledged_psn;
    a.qp.post(wr::write(from.all(), to.all()));
    const u32 acknowledged = a.qp.status().unacknowledged_psn - before;
    EXPECT_GE(acknowledged & 0xffffff, mib / Settings{}.mtu);
    EXPECT_FALSE(a.cq.poll());
}

TEST_F(OneHost, AnAckDoesNotOvertakeAPacketThatWasQueued)
{
    world.direct = false;
    b.qp.post(wr::write(b.at(0, 8), a.at(0, 8)));
    world.direct = true;
    a.qp.post(wr::write(a.at(8, 8), b.at(8, 8)));
    EXPECT_FALSE(a.cq.poll());
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(succeeds(b.cq));
}

TEST_F(OneHost, AReceiveCompletesBeforeItsSend)
{
    Qp neighbour(a.pd, a.cq);
    connect(a.qp, neighbour);
    neighbour.receive(a.at(100, 10));
    a.qp.post(wr::send(a.at(0, 10)));
    EXPECT_EQ(next(a.cq).opcode, RXE_WC_RECEIVE);
    EXPECT_EQ(next(a.cq).opcode, RXE_WC_SEND);
}

TEST_F(OneHost, AWriteDoesNotOvertakeARead)
{
    b.buffer.write(0, pattern(3000, 1));
    a.buffer.write(5000, pattern(3000, 2));
    check(a.qp.publish(wr::read(a.at(0, 3000), b.at(0, 3000))));
    a.qp.post(wr::write(a.at(5000, 3000), b.at(0, 3000)));
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(same(a.buffer.read(0, 3000), pattern(3000, 1)));
    EXPECT_TRUE(nothing_was_queued());
}

TEST_F(OneHost, MoreReceivesThanATurnHoldsCompleteWithoutAQueue)
{
    for (u32 i = 0; i < 50; i++) {
        b.qp.receive(b.at(i, 1));
        check(a.qp.publish(wr::send(a.at(i, 1))));
    }
    a.buffer.write(0, pattern(50, 3));
    a.qp.post(wr::write(a.at(0, 0), b.at(0, 0)));
    EXPECT_TRUE(succeeds(a.cq, 51));
    EXPECT_TRUE(succeeds(b.cq, 50));
    EXPECT_TRUE(same(b.buffer.read(0, 50), pattern(50, 3)));
    EXPECT_TRUE(nothing_was_queued());
}

TEST_F(OneHost, ALongMessageLeavesItsRestToTheWorker)
{
    const Region from(a.pd, 8 * mib);
    const Region to(b.pd, 8 * mib);
    from.write(0, pattern(8 * mib, 4));
    a.qp.post(wr::write(from.all(), to.all()));
    EXPECT_LE(left.count(RXE_COUNT_sent_bytes), mib + RXE_MAX_BURST * RXE_MAX_PACKET);
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(to.read(0, 8 * mib), pattern(8 * mib, 4)));
    EXPECT_TRUE(nothing_was_queued());
}

TEST_F(OneHost, AWriteThatWouldOverrunChangesNothing)
{
    const Region small(b.pd, 5000);
    const Bytes before = small.read(0, 5000);
    rxe_segment target = small.all();
    target.length = 5001;
    a.qp.post(wr::write(a.at(0, 5001), target));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_TRUE(same(small.read(0, 5000), before));
    EXPECT_EQ(b.qp.events[RXE_EVENT_QP_ACCESS_ERROR], 1U);
}

TEST_F(OneHost, ASendStopsAtTheEndOfItsReceive)
{
    const Bytes beyond = b.buffer.read(3500, 6000);
    a.buffer.write(0, pattern(9000, 5));
    b.qp.receive(b.at(0, 3500));
    a.qp.post(wr::send(a.at(0, 9000)));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_LENGTH));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST));
    EXPECT_TRUE(same(b.buffer.read(3500, 6000), beyond));
}

TEST_F(OneHost, AMessageRunsThroughTheSegmentsOfBothEnds)
{
    const Bytes data = pattern(20000, 3);
    a.buffer.write(30000, {data.begin(), data.begin() + 4096});
    a.buffer.write(100, {data.begin() + 4096, data.begin() + 11000});
    a.buffer.write(10000, {data.begin() + 11000, data.end()});
    b.qp.receive({b.at(40000, 5001), b.at(0, 0), b.at(7, 3000), b.at(10000, 20000)});
    a.qp.post(wr::send({a.at(30000, 4096), a.at(100, 6904), a.at(0, 0), a.at(10000, 9000)}));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_EQ(next(b.cq).length, data.size());
    EXPECT_TRUE(same(b.buffer.read(40000, 5001), {data.begin(), data.begin() + 5001}));
    EXPECT_TRUE(same(b.buffer.read(7, 3000), {data.begin() + 5001, data.begin() + 8001}));
    EXPECT_TRUE(same(b.buffer.read(10000, 11999), {data.begin() + 8001, data.end()}));
    EXPECT_TRUE(nothing_was_queued());
}

TEST_F(OneHost, TheKeyOfEachLaterSegmentIsChecked)
{
    const Region read_only(b.pd, 8192, 0);
    const Bytes before = read_only.read(0, 8192);
    a.buffer.write(0, pattern(16384, 4));
    b.qp.receive({b.at(0, 4096), read_only.at(0, 8192), b.at(4096, 4096)});
    a.qp.post(wr::send(a.at(0, 16384)));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_PROTECTION));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_OPERATION));
    EXPECT_TRUE(same(read_only.read(0, 8192), before));

    // The source's second segment is of another PD.
    connect(a.qp, b.qp);
    b.buffer.write(0, pattern(8192, 5));
    b.buffer.write(24096, Bytes(8192));
    a.qp.post(wr::write({a.at(0, 4096), b.at(0, 8192), a.at(0, 4096)}, b.at(20000, 16384)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_PROTECTION));
    EXPECT_TRUE(same(b.buffer.read(24096, 8192), Bytes(8192)));
}

TEST_F(OneHost, AQpThatNamesAnotherAddressTakesNothing)
{
    b.qp.connect(right.address, a.qp.number(), {});
    const Bytes before = b.buffer.read(0, 100);
    a.buffer.write(0, pattern(100, 6));
    a.qp.post(wr::write(a.at(0, 100), b.at(0, 100)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
    EXPECT_TRUE(same(b.buffer.read(0, 100), before));
}

TEST_F(OneHost, PagesOfBothEndsMayBeAbsent)
{
    const Region from(a.pd, 40000, access::all, {.kind = RXE_MEMORY_ON_DEMAND});
    const Region to(b.pd, 40000, access::all, {.kind = RXE_MEMORY_ON_DEMAND});
    from.write(0, pattern(40000, 7));
    from.memory->set_pages(8192, 4096, Memory::Page::absent);
    to.memory->set_pages(20480, 4096, Memory::Page::absent);
    a.qp.post(wr::write(from.all(), to.all()));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(to.read(0, 40000), pattern(40000, 7)));
    EXPECT_EQ(left.count(RXE_COUNT_retransmitted_pkts), 0U);
}

TEST_F(OneHost, NoPacketOvertakesOneThatWasQueued)
{
    world.direct = false;
    a.qp.post(wr::write(a.at(0, 3000), b.at(0, 3000)));
    world.direct = true;
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)));
    a.qp.post(wr::write(a.at(0, 3000), b.at(0, 3000)));
    EXPECT_TRUE(succeeds(a.cq, 3));
    EXPECT_EQ(left.count(RXE_COUNT_out_of_seq_request), 0U);
    // The last waited for the queue to empty, and then went directly.
    EXPECT_EQ(link.sent(op::write_first).size(), 1U);
}

TEST_F(OneHost, ASendMayInvalidateTheKeyOfItsOwnData)
{
    Endpoint client(left, {.kernel = true});
    Qp server(client.pd, client.cq, {.kernel = true});
    connect(client.qp, server);
    FastRegion region(client.pd);
    const auto memory = std::make_shared<Memory>(4096, Layout{});
    memory->write(0, pattern(3000, 8));
    const u32 key = region.next_key();
    server.receive(client.at(0, 3000));
    client.qp.post(wr::fast_register(key, access::all, memory->describe(0, 4096)).unsignaled());
    client.qp.post(wr::send(rxe_segment{memory->address(), 3000, key}).invalidating(key));
    EXPECT_TRUE(succeeds(client.cq, 2));
    EXPECT_TRUE(same(client.buffer.read(0, 3000), pattern(3000, 8)));
    EXPECT_TRUE(nothing_was_queued());
}

TEST_F(OneHost, APacketMayOverlapItsTarget)
{
    Qp neighbour(a.pd, a.cq);
    connect(a.qp, neighbour);
    a.buffer.write(0, pattern(1000, 9));
    a.qp.post(wr::write(a.at(0, 1000), a.at(40, 1000)));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(a.buffer.read(40, 1000), pattern(1000, 9)));
}

} // namespace
} // namespace native
