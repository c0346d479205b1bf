// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Send and receive rings, which user space may fill with anything.
#include "unit/fixture.h"

namespace native {
namespace {

using WorkQueues = Connected;

TEST_F(WorkQueues, InlineDataNeedsNoKeyWhetherOrNotItIsFlagged)
{
    for (const Request& request : {wr::write({}, b.at(0, 0)).inlined(pattern(64, 1)),
                                   wr::write({}, b.at(0, 0)).carrying(pattern(7, 2))}) {
        EXPECT_TRUE(does(request));
        EXPECT_TRUE(same(b.buffer.read(0, request.length), request.inline_data));
    }
}

TEST_F(TwoHosts, TheGrantedSizesAreTrue)
{
    for (const bool kernel : {false, true}) {
        for (const u32 asked : {0U, 1U, 200U, RXE_MAX_INLINE}) {
            Endpoint a(left, {.kernel = kernel, .entries = 5, .segments = 3, .inline_bytes = asked});
            Endpoint b(right);
            connect(a.qp, b.qp, {.mtu = 256});
            const rxe_queue_size granted = a.qp.config.send;
            EXPECT_GE(granted.entries, 5U);
            EXPECT_GE(granted.segments, 3U);
            EXPECT_GE(granted.inline_bytes, asked);

            for (u32 i = 1; i < granted.entries; i++)
                a.qp.post(wr::write(Segments(granted.segments, a.at(0, 1)), b.at(0, 0)));
            a.qp.post(wr::write({}, b.at(0, 0)).carrying(pattern(granted.inline_bytes)));
            EXPECT_TRUE(succeeds(a.cq, granted.entries));
            EXPECT_TRUE(same(b.buffer.read(0, granted.inline_bytes), pattern(granted.inline_bytes)));
        }
    }
}

TEST_F(WorkQueues, ARequestsLengthIsTheSumOfItsSegmentsWhateverTheWqeSays)
{
    Request request = wr::send({a.at(0, 10), a.at(10, 20)});
    request.length = 10;
    b.qp.receive(b.at(0, 64));
    EXPECT_TRUE(does(request));
    EXPECT_EQ(next(b.cq).length, 30U);
}

TEST_F(WorkQueues, AnOpcodeThatUserSpaceMayNotUseIsAnError)
{
    for (const u32 opcode : {10U, u32{RXE_WR_READ_INV}, 12U, 16U, u32{RXE_WR_REGISTER}, 0xffffffffU})
        EXPECT_TRUE(rejects(Request(opcode, a.at(0, 8)), RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_opcode))
            << opcode;
}

TEST_F(WorkQueues, CountsAndLengthsPastTheirLimitsAreErrors)
{
    for (const u32 count : {a.qp.config.send.segments + 1, 0x10000001U, 0xffffffffU}) {
        Request request = wr::send(a.at(0, 8));
        request.segment_count = count;
        EXPECT_TRUE(rejects(request, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_segments));
    }
    Request oversized = wr::send().inlined(pattern(8));
    oversized.length = a.qp.config.send.inline_bytes + 1;
    for (const Request& request :
         {oversized, wr::send({a.at(0, RXE_MAX_MESSAGE), a.at(0, 1)}),
          wr::send({a.at(0, 0xffffffff), a.at(0, 9)}), wr::fetch_add(a.at(0, 4), b.at(0, 8), 1)})
        EXPECT_TRUE(rejects(request, RXE_WC_LOCAL_LENGTH, RXE_REASON_wqe_length));
}

TEST_F(WorkQueues, AReadIsAnErrorWhenMaxRdAtomicIsZero)
{
    reconnect({.max_reads = 0});
    EXPECT_TRUE(
        rejects(wr::read(a.at(0, 8), b.at(0, 8)), RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_reads_disabled));
}

TEST_F(WorkQueues, ASendThatOverflowsItsReceiveIsALengthErrorAndAnInvalidRequest)
{
    const Bytes beyond = b.buffer.read(2000, 2000);
    b.qp.receive(b.at(0, 2000));
    b.qp.receive(b.at(0, 4000));
    a.qp.post(wr::send(a.at(0, 2001)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_LENGTH, RXE_REASON_receive_too_small));
    EXPECT_TRUE(fails(b.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(same(b.buffer.read(2000, 2000), beyond));
}

TEST_F(WorkQueues, AReceiveWithTooManySegmentsFailsBothEnds)
{
    b.qp.receive(b.at(0, 64));
    reinterpret_cast<rxe_receive_entry*>(b.qp.receive_ring.element(0))->payload.segments = 0x10000001;
    a.qp.post(wr::send(a.at(0, 8)));
    EXPECT_EQ(next(b.cq).reason, RXE_REASON_wqe_segments);
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_OPERATION));
}

TEST_F(WorkQueues, AReceiveIsReadOnceEvenIfItChangesInMidMessage)
{
    b.qp.receive(b.at(0, 3000), 1);
    link.lose(1, op::send_last);
    a.qp.post(wr::send(a.at(0, 3000)));
    world.run_for(50 * us);
    std::fill_n(b.qp.receive_ring.element(0), b.qp.receive_ring.element_bytes(), 0xee);
    EXPECT_EQ(next(b.cq).id, 1U);
    EXPECT_TRUE(same(b.buffer.read(0, 3000), a.buffer.read(0, 3000)));
}

TEST_F(WorkQueues, TheEngineNeverReadsBackWhatItPublishes)
{
    for (u32 i = 0; i < 3; i++) {
        a.qp.publish(wr::write(a.at(0, 8), b.at(0, 8)).id(i));
        rxe_ring_header& header = a.qp.send_ring.header();
        header.element_shift = header.index_mask = header.consumer = 0xffffffff;
        a.qp.ring_doorbell();
        EXPECT_EQ(next(a.cq).id, i);
        EXPECT_EQ(header.consumer, i + 1);
    }
}

TEST_F(WorkQueues, AProducerIndexOutOfRangeFailsThatQpAlone)
{
    Endpoint c(left);
    Endpoint d(right);
    connect(c.qp, d.qp);
    a.qp.send_ring.header().producer = 0x80000001;
    a.qp.ring_doorbell();
    world.settle();
    EXPECT_TRUE(failed_because(a.qp, RXE_REASON_ring_index));
    EXPECT_EQ(a.qp.events[RXE_EVENT_QP_FATAL], 1U);
    EXPECT_TRUE(link.log.empty());

    c.qp.post(wr::write(c.at(0, 8), d.at(0, 8)));
    EXPECT_TRUE(succeeds(c.cq));
    d.qp.receive_ring.header().producer = d.qp.receive_ring.capacity() + 1;
    c.qp.post(wr::send());
    EXPECT_TRUE(fails(c.cq, RXE_WC_REMOTE_OPERATION));
    EXPECT_TRUE(failed_because(d.qp, RXE_REASON_ring_index));
}

TEST_F(WorkQueues, AProducerThatLapsRequestsInFlightDoesNotOverwriteThem)
{
    link.conditions.cut = true;
    for (u32 i = 0; i < 10; i++)
        a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)).id(i));
    world.settle();
    for (u32 lap = 0; lap < 3; lap++) {
        for (const u32 producer : {100, 5, 10}) {
            a.qp.send_ring.header().producer = producer;
            a.qp.ring_doorbell();
        }
    }
    link.conditions.cut = false;
    for (u32 i = 0; i < 10; i++)
        EXPECT_EQ(next(a.cq).id, i);
}

TEST_F(WorkQueues, ASlotIsFreeByTheTimeItsCompletionShows)
{
    u32 seen = 0;
    world.on_unlock = [&](const rxe_lock*) { // completions are published under the CQ's lock
        seen += a.cq.ring.waiting();
        EXPECT_LE(a.cq.ring.waiting() + a.qp.send_ring.waiting(), 1U);
        EXPECT_LE(b.cq.ring.waiting() + b.qp.receive_ring.waiting(), 1U);
    };
    b.qp.receive({});
    a.qp.post(wr::send());
    world.settle();
    world.on_unlock = {};
    EXPECT_GT(seen, 0U);
}

class KernelQueues : public Connected {
protected:
    KernelQueues() : Connected({.kernel = true, .entries = 4}) {}
};

TEST_F(KernelQueues, APostOnlyEnqueues)
{
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)));
    EXPECT_TRUE(link.log.empty());
    const Completion done = next(a.cq);
    EXPECT_EQ(done.status, RXE_WC_SUCCESS);
    EXPECT_EQ(done.lane, &a.qp);
}

TEST_F(KernelQueues, AFullQueueRefusesUntilThereIsRoom)
{
    for (u32 i = 0; i < a.qp.config.send.entries; i++)
        a.qp.post(wr::send());
    EXPECT_EQ(a.qp.try_post(wr::send()), -ENOMEM);
    for (u32 i = 0; i < b.qp.config.receive.entries; i++)
        b.qp.receive({});
    EXPECT_EQ(b.qp.try_receive({}), -ENOMEM);
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_EQ(a.qp.try_post(wr::send()), 0);
    EXPECT_EQ(b.qp.try_receive({}), 0);
}

TEST_F(KernelQueues, ARequestThatDoesNotFitIsRefusedAtOnce)
{
    EXPECT_EQ(a.qp.try_post(wr::send(Segments(a.qp.config.send.segments + 1, a.at(0, 1)))), -EINVAL);
    EXPECT_EQ(a.qp.try_post(wr::send().inlined(pattern(a.qp.config.send.inline_bytes + 1))), -EINVAL);
    EXPECT_EQ(a.qp.try_receive(Segments(a.qp.config.receive.segments + 1, a.at(0, 1))), -EINVAL);
    EXPECT_TRUE(does(wr::write({}, {})));
}

TEST_F(KernelQueues, DrainingWorksByPostingToAFailedQp)
{
    a.qp.move_to(RXE_QPS_ERROR);
    world.settle();
    a.qp.post(wr::write({}, {}).unsignaled());
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    a.qp.receive({});
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    world.run_for(second + 2 * ms);
    EXPECT_EQ(a.qp.due(), never);
}

} // namespace
} // namespace native
