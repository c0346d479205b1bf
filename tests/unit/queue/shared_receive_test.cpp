// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Shared receive queues.
#include "unit/fixture.h"

namespace native {
namespace {

// Two clients on the left, and their two server QPs on one SRQ, which has a PD of its own.
class SharedReceives : public TwoHosts, public testing::WithParamInterface<bool> {
protected:
    SharedReceives()
    {
        connect(a.qp, serves_a);
        connect(c.qp, serves_c);
    }

    void consume(u32 count)
    {
        for (u32 i = 0; i < count; i++)
            a.qp.post(wr::send());
        EXPECT_TRUE(succeeds(a.cq, count));
    }

    Endpoint a{left};
    Endpoint c{left};
    Domain pd{right};
    Domain srq_pd{right};
    Cq cq{right};
    Region buffer{srq_pd, 16 * kib};
    Srq srq{srq_pd, {.entries = 7, .kernel = GetParam()}};
    Qp serves_a{pd, cq, {.srq = &srq}};
    Qp serves_c{pd, cq, {.srq = &srq}};
};

TEST_P(SharedReceives, InterleavedMessagesEachKeepTheirOwnReceive)
{
    EXPECT_EQ(serves_a.config.receive.ring_bytes, 0U);
    srq.receive(buffer.at(0, 4000), 1);
    srq.receive(buffer.at(4000, 4000), 2);
    link.lose(1, op::send_last);
    a.qp.post(wr::send(a.at(0, 3000)));
    c.qp.post(wr::send(c.at(0, 3000)));
    const Completion earlier = next(cq);
    const Completion later = next(cq);
    EXPECT_EQ(std::tuple(earlier.id, earlier.qpn), std::tuple(2U, serves_c.number()));
    EXPECT_EQ(std::tuple(later.id, later.qpn), std::tuple(1U, serves_a.number()));
    EXPECT_TRUE(same(buffer.read(0, 3000), a.buffer.read(0, 3000)));
    EXPECT_TRUE(same(buffer.read(4000, 3000), c.buffer.read(0, 3000)));
}

TEST_P(SharedReceives, BuffersBelongToTheSrqsPdAndRemoteKeysToTheQps)
{
    const Region of_the_qp(pd, 64);
    c.qp.post(wr::write(c.at(0, 8), buffer.all()));
    EXPECT_TRUE(fails(c.cq, RXE_WC_REMOTE_ACCESS));
    srq.receive(of_the_qp.all());
    a.qp.post(wr::write(a.at(0, 8), of_the_qp.all()));
    EXPECT_TRUE(succeeds(a.cq));
    a.qp.post(wr::send(a.at(0, 8)));
    EXPECT_TRUE(fails(cq, RXE_WC_LOCAL_PROTECTION, RXE_REASON_wrong_pd));
}

TEST_P(SharedReceives, TheLimitEventFiresOnceWhenFewerAreLeft)
{
    for (u32 i = 0; i < 5; i++)
        srq.receive({});
    EXPECT_EQ(srq.set_limit(srq.size.entries + 1), -EINVAL);
    ASSERT_EQ(srq.set_limit(3), 0);
    consume(2);
    EXPECT_EQ(std::tuple(srq.events[RXE_EVENT_SRQ_LIMIT], srq.limit()), std::tuple(0U, 3U));
    consume(1);
    EXPECT_EQ(std::tuple(srq.events[RXE_EVENT_SRQ_LIMIT], srq.limit()), std::tuple(1U, 0U));
    consume(2);
    EXPECT_EQ(srq.events[RXE_EVENT_SRQ_LIMIT], 1U);
}

TEST_P(SharedReceives, ResizingKeepsThePostedReceivesInOrder)
{
    u32 id = 0;
    for (; id < 7; id++)
        srq.receive({}, id);
    EXPECT_EQ(srq.try_receive({}), -ENOMEM);
    consume(3);
    for (; id < 10; id++)
        srq.receive({}, id);
    EXPECT_EQ(srq.resize(2), -EINVAL);
    ASSERT_EQ(srq.resize(30), 0);
    for (; id < 25; id++)
        srq.receive({}, id);
    consume(22);
    for (id = 0; id < 25; id++)
        EXPECT_EQ(next(cq).id, id);
    ASSERT_EQ(srq.set_limit(20), 0);
    EXPECT_EQ(srq.resize(7), -EINVAL);
}

TEST_P(SharedReceives, ResizingKeepsMoreReceivesThanItCopiesUnderItsLock)
{
    constexpr u32 count = 1000;
    ASSERT_EQ(srq.resize(count), 0);
    for (u32 id = 0; id < count; id++)
        srq.receive({}, id);
    ASSERT_EQ(srq.resize(2 * count), 0);
    for (u32 id = 0; id < count; id++) {
        consume(1);
        ASSERT_EQ(next(cq).id, id);
    }
}

TEST_P(SharedReceives, AFailedQpRaisesOneLastWqeEventAfterItsFinalCompletion)
{
    srq.receive(buffer.all(), 1);
    srq.receive(buffer.all(), 2);
    link.lose(1, op::send_last);
    a.qp.post(wr::send(a.at(0, 3000)));
    world.run_for(50 * us);

    serves_a.events.listener = [&](rxe_event) { EXPECT_EQ(cq.ring.waiting(), 1U); };
    serves_a.move_to(RXE_QPS_ERROR);
    serves_a.move_to(RXE_QPS_ERROR);
    world.run_for(second);
    EXPECT_EQ(serves_a.events[RXE_EVENT_LAST_WQE], 1U);
    EXPECT_TRUE(fails(cq, RXE_WC_FLUSHED));

    c.qp.post(wr::send());
    const Completion got = next(cq);
    EXPECT_EQ(std::tuple(got.status, got.id), std::tuple(RXE_WC_SUCCESS, 2U));
}

TEST_P(SharedReceives, DatagramsUseThemToo)
{
    Endpoint sender(left, {.type = RXE_QP_UD});
    const Qp receiver(pd, cq, {.type = RXE_QP_UD, .srq = &srq});
    connect(sender.qp, receiver);
    const AddressHandle handle(sender.pd, right.address);
    srq.receive(buffer.all());
    sender.qp.post(wr::send(sender.at(0, 9)).to(handle.number, receiver.number(), default_qkey));
    EXPECT_EQ(next(cq).length, grh_bytes + 9);
}

INSTANTIATE_TEST_SUITE_P(Of, SharedReceives, testing::Bool(),
                         [](const auto& kernel) { return kernel.param ? "Kernel" : "User"; });

TEST_F(Connected, AnSrqRefusesSizesPastItsLimits)
{
    for (const SrqOptions& options : {SrqOptions{.entries = 0}, SrqOptions{.entries = RXE_MAX_WQES + 1},
                                      SrqOptions{.segments = RXE_MAX_SEGMENTS + 1}})
        EXPECT_EQ(error_of([&] { const Srq srq(b.pd, options); }), -EINVAL);
    Srq srq(b.pd, {.kernel = true});
    EXPECT_EQ(srq.try_receive(Segments(srq.size.segments + 1, b.at(0, 1))), -EINVAL);
}

} // namespace
} // namespace native
