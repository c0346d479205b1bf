// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// UC: no acknowledgements, and a damaged message is dropped whole.
#include "unit/fixture.h"

namespace native {
namespace {

class Uc : public Connected {
protected:
    Uc() : Connected({.type = RXE_QP_UC}) {}

    // The connection still carries a message.
    void expect_alive()
    {
        b.qp.receive(b.at(0, 64), 99);
        EXPECT_TRUE(does(wr::send(a.at(0, 33))));
        const Completion got = next(b.cq);
        EXPECT_EQ(std::tuple(got.status, got.length), std::tuple(RXE_WC_SUCCESS, 33U));
    }
};

TEST_F(Uc, SendsAndWritesArriveWithoutAcknowledgements)
{
    b.qp.receive(b.at(0, 3000));
    b.qp.receive({});
    EXPECT_TRUE(does(wr::send(a.at(0, 2500)).immediate(5)));
    EXPECT_TRUE(does(wr::write(a.at(2500, 60000), b.at(2500, 60000)).immediate(6)));
    EXPECT_EQ(be32toh(next(b.cq).immediate), 5U);
    EXPECT_EQ(next(b.cq).length, 60000U);
    EXPECT_TRUE(same(b.buffer.read(0, 62500), a.buffer.read(0, 62500)));
    for (const Sent& packet : link.log)
        EXPECT_EQ(std::tuple(packet.opcode & 0xe0, packet.envelope.source), std::tuple(op::uc, left.address));
}

TEST_F(Uc, AMessageThatLosesAPacketIsDroppedAndItsReceiveIsUsedAgain)
{
    for (const u8 victim : {op::send_first, op::send_middle, op::send_last}) {
        b.qp.receive(b.at(0, 4000), victim);
        link.lose(1, op::uc | victim);
        EXPECT_TRUE(does(wr::send(a.at(0, 3000))));
        EXPECT_TRUE(does(wr::send(a.at(5000, 2000))));
        const Completion got = next(b.cq);
        EXPECT_EQ(std::tuple(got.status, got.id, got.length), std::tuple(RXE_WC_SUCCESS, victim, 2000U));
        EXPECT_TRUE(same(b.buffer.read(0, 2000), a.buffer.read(5000, 2000)));
    }
    EXPECT_TRUE(quiet(b.cq));
}

TEST_F(Uc, WithoutAReceiveAMessageIsACountedDrop)
{
    EXPECT_TRUE(does(wr::send(a.at(0, 3000))));
    EXPECT_TRUE(does(wr::write({}, {}).immediate(1)));
    world.settle();
    EXPECT_EQ(right.count(RXE_COUNT_drop_no_receive), 2U);
    expect_alive();
}

TEST_F(Uc, ARefusedWriteIsDroppedAndTheQpCarriesOn)
{
    const Bytes before = b.buffer.bytes();
    const Window window(b.pd, 2);
    b.qp.post(wr::bind(window, b.at(0, 2000), access::write));
    ASSERT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(does(wr::write(a.at(0, 2001), with_key(b.at(0, 0), window.key()))));
    EXPECT_TRUE(does(wr::write(a.at(0, 3000), with_key(b.at(0, 0), 0))));
    world.settle();
    EXPECT_TRUE(same(b.buffer.bytes(), before));
    EXPECT_EQ(right.count(RXE_COUNT_refused_bounds), 1U);

    EXPECT_TRUE(does(wr::write(a.at(0, 2000), with_key(b.at(0, 0), window.key()))));
    world.settle();
    EXPECT_TRUE(same(b.buffer.read(0, 2000), a.buffer.read(0, 2000)));
    expect_alive();
}

TEST_F(Uc, AMessageTooLongForItsReceiveIsDropped)
{
    const Bytes beyond = b.buffer.read(100, 4000);
    b.qp.receive(b.at(0, 100));
    EXPECT_TRUE(does(wr::send(a.at(0, 101))));
    EXPECT_TRUE(quiet(b.cq));
    EXPECT_TRUE(same(b.buffer.read(100, 4000), beyond));
}

TEST_F(Uc, HasNoOperationThatNeedsAnAnswer)
{
    for (const Request& request : {wr::read(a.at(0, 8), b.at(0, 8)), wr::fetch_add(a.at(0, 8), b.at(0, 8), 1),
                                   wr::flush(b.at(0, 8)), wr::atomic_write(b.at(0, 8), 1)})
        EXPECT_TRUE(rejects(request, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_opcode));
}

TEST_F(Uc, ASendErrorStopsOnlyTheSendQueueUntilTheQpGoesBackToRts)
{
    a.qp.receive(a.at(0, 64));
    a.qp.post(wr::send(with_key(a.at(0, 8), 0)));
    a.qp.post(wr::send());
    EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_PROTECTION));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    EXPECT_EQ(a.qp.state(), RXE_QPS_SQE);

    b.qp.post(wr::send());
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_EQ(a.qp.move_to(RXE_QPS_RTS), 0);
    expect_alive();
}

TEST_F(Uc, PushBackLosesNothing)
{
    link.conditions.push_back = 0.2;
    EXPECT_TRUE(does(wr::write(a.buffer.all(), b.buffer.all())));
    world.settle();
    EXPECT_TRUE(same(b.buffer.bytes(), a.buffer.bytes()));
}

TEST_F(Uc, WithoutARouteASendStillCompletes)
{
    link.conditions.no_route = true;
    EXPECT_TRUE(does(wr::send(a.at(0, 5000))));
    EXPECT_GT(left.count(RXE_COUNT_drop_no_route), 0U);
    link.conditions.no_route = false;
    expect_alive();
}

} // namespace
} // namespace native
