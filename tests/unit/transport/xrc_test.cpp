// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// XRC: one connection that reaches every SRQ of a domain.
#include "unit/fixture.h"

namespace native {
namespace {

class Xrc : public TwoHosts {
protected:
    // A process behind the receive QP, with its own PD, CQ and SRQ.
    struct Process {
        explicit Process(const Domain& shared)
            : pd(shared.node), cq(shared.node), buffer(pd, 16 * kib),
              srq(pd, {.xrc_domain = &shared, .cq = &cq})
        {
        }
        Domain pd;
        Cq cq;
        Region buffer;
        Srq srq;
    };

    Xrc() { connect(a.qp, target); }

    Endpoint a{left, {.type = RXE_QP_XRC_SEND}};
    Domain domain{right};
    Process one{domain};
    Process other{domain};
    Qp target{domain, one.cq, {.type = RXE_QP_XRC_RECEIVE}};
};

TEST_F(Xrc, EachQpHasOnlyTheRingThatItUses)
{
    EXPECT_EQ(a.qp.config.receive.ring_bytes, 0U);
    EXPECT_EQ(target.config.send.ring_bytes + target.config.receive.ring_bytes, 0U);
    EXPECT_NE(target.ring_doorbell(), 0);
}

TEST_F(Xrc, EachSendGoesToTheSrqThatItNames)
{
    for (Process* process : {&one, &other}) {
        process->srq.receive(process->buffer.all(), process->srq.number());
        a.qp.post(wr::send(a.at(0, 2500)).to_srq(process->srq.number()));
        EXPECT_TRUE(succeeds(a.cq));
        const Completion got = next(process->cq);
        EXPECT_EQ(std::tuple(got.status, got.id, got.length, got.qpn),
                  std::tuple(RXE_WC_SUCCESS, process->srq.number(), 2500U, target.number()));
        EXPECT_TRUE(same(process->buffer.read(0, 2500), a.buffer.read(0, 2500)));
    }
    EXPECT_EQ(link.sent(op::xrc | op::send_middle).at(0).srq, one.srq.number());
    EXPECT_EQ(link.sent(op::xrc | op::ack).size(), 2U);
}

TEST_F(Xrc, EveryOperationSurvivesLoss)
{
    link.conditions.loss = 0.1;
    const u32 srq = other.srq.number();
    other.buffer.write(0, bytes_of(0));
    for (u32 round = 0; round < 30; round++) {
        a.buffer.write(8, pattern(5000, round));
        other.srq.receive({});
        a.qp.post(wr::write(a.at(8, 5000), other.buffer.at(8, 5000)).immediate(round).to_srq(srq));
        a.qp.post(wr::fetch_add(a.at(0, 8), other.buffer.at(0, 8), 1).to_srq(srq));
        a.qp.post(wr::read(a.at(8000, 5000), other.buffer.at(8, 5000)).to_srq(srq));
        ASSERT_TRUE(succeeds(a.cq, 3));
        EXPECT_EQ(be32toh(next(other.cq).immediate), round);
        EXPECT_EQ(a.buffer.word(0), round);
        EXPECT_TRUE(same(a.buffer.read(8000, 5000), pattern(5000, round)));
    }
}

TEST_F(Xrc, KeysAreCheckedAgainstThePdOfTheNamedSrq)
{
    a.qp.post(wr::write(a.at(0, 8), one.buffer.at(0, 8)).to_srq(other.srq.number()));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_TRUE(failed_because(target, RXE_REASON_wrong_pd));
}

TEST_F(Xrc, AnSrqOutsideTheDomainCannotBeReached)
{
    const Domain elsewhere(right);
    const Process stranger(elsewhere);
    const Srq plain(one.pd);
    const u32 gone = Process(domain).srq.number();
    for (const u32 number : {stranger.srq.number(), plain.number(), gone}) {
        connect(a.qp, target);
        a.qp.post(wr::send().to_srq(number));
        EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST));
        EXPECT_TRUE(failed_because(target, RXE_REASON_no_such_srq));
    }
}

TEST_F(Xrc, AnEmptySrqMakesTheSenderWait)
{
    a.qp.post(wr::send().to_srq(one.srq.number()));
    other.srq.receive({});
    EXPECT_TRUE(quiet(a.cq, 10 * ms));
    one.srq.receive({});
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Xrc, AnSrqAndItsCqMayBeDestroyedInTheMiddleOfAMessage)
{
    {
        Process leaving(domain);
        leaving.srq.receive(leaving.buffer.all());
        link.lose(1, op::xrc | op::send_last);
        a.qp.post(wr::send(a.at(0, 2500)).to_srq(leaving.srq.number()));
        world.run_for(50 * us);
    }
    EXPECT_NE(next(a.cq).status, RXE_WC_SUCCESS);
}

TEST_F(Xrc, AReceiveInUseIsFlushedToItsOwnCqWhenTheTargetFails)
{
    other.srq.receive(other.buffer.all());
    link.lose(1, op::xrc | op::send_last);
    a.qp.post(wr::send(a.at(0, 2500)).to_srq(other.srq.number()));
    world.run_for(50 * us);
    target.move_to(RXE_QPS_ERROR);
    EXPECT_TRUE(fails(other.cq, RXE_WC_FLUSHED));
}

TEST_F(Xrc, AMessageCannotChangeItsSrqHalfway)
{
    one.srq.receive(one.buffer.all());
    other.srq.receive(other.buffer.all());
    link.lose(1, op::xrc | op::send_last);
    a.qp.post(wr::send(a.at(0, 2000)).to_srq(one.srq.number()));
    Sent last = link.log.back();
    last.srq = other.srq.number();
    link.replay(last);
    EXPECT_TRUE(quiet(other.cq, 100 * us));
}

TEST_F(Xrc, AReadEndsWithTheSrqThatItNames)
{
    const Region into(a.pd, mib);
    const Region from(one.pd, mib);
    auto brief = std::make_unique<Srq>(one.pd, SrqOptions{.xrc_domain = &domain, .cq = &one.cq});
    a.qp.post(wr::read(into.all(), from.all()).to_srq(brief->number()));
    link.conditions.push_back = 1;
    world.run_for(50 * us);
    brief.reset();
    link.conditions.push_back = 0;
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_TRUE(failed_because(target, RXE_REASON_no_such_srq));
}

TEST_F(Xrc, ASendQpTakesNoRequest)
{
    link.inject(build({.source = right.address, .destination = left.address},
                      {.opcode = op::xrc | op::write_only, .psn = first_psn, .qpn = a.qp.number()}));
    world.settle();
    EXPECT_EQ(left.count(RXE_COUNT_drop_wrong_peer), 1U);
}

TEST_F(Xrc, ItsSrqsNeedACqAndServeNoOtherTypeOfQp)
{
    EXPECT_EQ(error_of([&] { const Srq srq(one.pd, {.xrc_domain = &domain}); }), -EINVAL);
    EXPECT_EQ(error_of([&] { const Qp qp(one.pd, one.cq, {.srq = &one.srq}); }), -EINVAL);
}

} // namespace
} // namespace native
