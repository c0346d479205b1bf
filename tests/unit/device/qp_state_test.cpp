// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The QP state machine: its transitions, their attributes, and what each state does with work.
#include "unit/fixture.h"

namespace native {
namespace {

using QpStates = Connected;

class Transitions : public TwoHosts, public testing::WithParamInterface<u32> {
protected:
    void enter(rxe_qp_state state)
    {
        qp.connect(right.address, 0x999, {}, std::min(state, RXE_QPS_RTS));
        if (state > RXE_QPS_RTS)
            check(qp.move_to(state));
    }

    int try_move(rxe_qp_state state, u32 mask)
    {
        rxe_qp_attributes attributes = qp.attributes_for(right.address, 0x999, {});
        attributes.state = state;
        return qp.modify(attributes, mask);
    }

    Domain pd{left};
    Cq cq{left};
    Qp qp{pd, cq, {.type = GetParam()}};
};

TEST_P(Transitions, OnlyThoseOfTheSpecificationAreAllowed)
{
    // The columns are RESET, INIT, RTR, RTS, SQD, SQE and ERR.
    const std::pair<rxe_qp_state, std::string> table[] = {
        {RXE_QPS_RESET, "yy....?"}, {RXE_QPS_INIT, "yyy...y"}, {RXE_QPS_RTR, "y..y..y"},
        {RXE_QPS_RTS, "y..yy.y"},   {RXE_QPS_SQD, "y..yy.y"},  {RXE_QPS_ERROR, "y.....y"}};
    for (const auto& [from, allowed] : table) {
        for (u32 column = 0; column < allowed.size(); column++) {
            const auto to = static_cast<rxe_qp_state>(column);
            const bool step_up = to <= RXE_QPS_RTS && to == from + 1;
            if (allowed[column] == '?') // the specification allows it and Linux's core does not
                continue;
            enter(from);
            EXPECT_EQ(try_move(to, step_up ? required_mask(GetParam(), to) : u32{RXE_QP_STATE}),
                      allowed[column] == 'y' ? 0 : -EINVAL)
                << from << " to " << to;
            EXPECT_EQ(qp.state(), allowed[column] == 'y' ? to : from);
        }
    }
}

TEST_P(Transitions, EachStepUpNeedsAllOfItsAttributesAndTakesNoStrangeOne)
{
    for (const rxe_qp_state to : {RXE_QPS_INIT, RXE_QPS_RTR, RXE_QPS_RTS}) {
        enter(static_cast<rxe_qp_state>(to - 1));
        const u32 mask = required_mask(GetParam(), to);
        for (u32 bit = 2; bit != 0; bit <<= 1) {
            if ((mask & bit) != 0) {
                EXPECT_EQ(try_move(to, mask & ~bit), -EINVAL) << to << " without " << bit;
            }
        }
        EXPECT_EQ(try_move(to, mask | (to == RXE_QPS_RTS ? RXE_QP_PEER_QPN : RXE_QP_SEND_PSN)), -EINVAL);
        EXPECT_EQ(try_move(to, mask), 0);
    }
}

INSTANTIATE_TEST_SUITE_P(OfType, Transitions,
                         testing::Values(RXE_QP_GSI, RXE_QP_RC, RXE_QP_UC, RXE_QP_UD, RXE_QP_XRC_SEND,
                                         RXE_QP_XRC_RECEIVE),
                         testing::PrintToStringParamName());

TEST_F(QpStates, AValueOutOfRangeIsRefusedAndChangesNothing)
{
    using Spoil = void (*)(rxe_qp_attributes&);
    const std::pair<rxe_qp_state, Spoil> cases[] = {
        {RXE_QPS_INIT, [](auto& bad) { bad.port = 2; }},
        {RXE_QPS_INIT, [](auto& bad) { bad.pkey_index = 1; }},
        {RXE_QPS_INIT, [](auto& bad) { bad.state = 7; }},
        {RXE_QPS_RTR, [](auto& bad) { bad.mtu = 8192; }},
        {RXE_QPS_RTR, [](auto& bad) { bad.mtu = 1000; }},
        {RXE_QPS_RTR, [](auto& bad) { bad.mtu = 0; }},
        {RXE_QPS_RTR, [](auto& bad) { bad.peer_qpn = 0x1000000; }},
        {RXE_QPS_RTR, [](auto& bad) { bad.max_peer_reads = RXE_MAX_READS + 1; }},
        {RXE_QPS_RTR, [](auto& bad) { bad.min_rnr_timer = 32; }},
        {RXE_QPS_RTS, [](auto& bad) { bad.max_reads = RXE_MAX_READS + 1; }},
        {RXE_QPS_RTS, [](auto& bad) { bad.timeout = 32; }},
    };
    for (const auto& [to, spoil] : cases) {
        a.qp.connect(right.address, 0x999, {}, static_cast<rxe_qp_state>(to - 1));
        rxe_qp_attributes attributes = a.qp.attributes_for(right.address, 0x999, {});
        attributes.state = to;
        spoil(attributes);
        EXPECT_EQ(a.qp.modify(attributes, required_mask(RXE_QP_RC, to)), -EINVAL);
        EXPECT_EQ(a.qp.state(), to - 1U);
    }
}

TEST_F(QpStates, ThereIsNoAlternatePathAndTheCurrentStateMustBeTrue)
{
    rxe_qp_attributes attributes = a.qp.attributes();
    attributes.current_state = RXE_QPS_RTS;
    EXPECT_EQ(a.qp.modify(attributes, RXE_QP_STATE | RXE_QP_CURRENT_STATE | RXE_QP_MIGRATION_STATE), 0);
    EXPECT_NE(a.qp.modify(attributes, RXE_QP_ALTERNATE_PATH), 0);
    attributes.migration_state = 1;
    EXPECT_NE(a.qp.modify(attributes, RXE_QP_MIGRATION_STATE), 0);
    attributes.current_state = RXE_QPS_SQD;
    EXPECT_EQ(a.qp.modify(attributes, RXE_QP_STATE | RXE_QP_CURRENT_STATE), -EINVAL);
}

TEST_F(QpStates, AQueryReturnsWhatWasSetAndHowFarThePsnsHaveCome)
{
    reconnect({.mtu = 512,
               .access = access::write,
               .timeout = 15,
               .retry_count = 3,
               .rnr_retry = 4,
               .min_rnr_timer = 5,
               .max_reads = 6,
               .max_peer_reads = 8});
    EXPECT_TRUE(does(wr::write(a.at(0, 1500), b.at(0, 1500))));
    const rxe_qp_attributes now = a.qp.attributes();
    EXPECT_EQ(std::tuple(now.mtu, now.access, now.peer_qpn, now.port),
              std::tuple(512U, access::write, b.qp.number(), 1U));
    EXPECT_EQ((Bytes{now.timeout, now.retry_count, now.rnr_retry, now.min_rnr_timer, now.max_reads,
                     now.max_peer_reads}),
              (Bytes{15, 3, 4, 5, 6, 8}));
    EXPECT_EQ(gid_of(now.path.destination), right.address);
    EXPECT_EQ(std::tuple(now.send_psn, b.qp.attributes().receive_psn),
              std::tuple(first_psn + 3, first_psn + 3));
}

TEST_F(QpStates, AccessFlagsCanChangeUnderTraffic)
{
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
    ASSERT_EQ(b.qp.modify({}, RXE_QP_ACCESS), 0);
    EXPECT_TRUE(refuses(wr::write(a.at(8, 8), b.at(0, 8)), RXE_REASON_qp_rights));
}

TEST_F(QpStates, ASendPostedBeforeRtsIsRefusedAndNeverSent)
{
    for (const bool kernel : {false, true}) {
        Qp qp(a.pd, a.cq, {.kernel = kernel});
        rxe_qp_attributes attributes = qp.attributes_for(right.address, b.qp.number(), {});
        for (const rxe_qp_state state : {RXE_QPS_INIT, RXE_QPS_RTR, RXE_QPS_RTS}) {
            EXPECT_EQ(qp.try_post(wr::send()), -EINVAL);
            attributes.state = state;
            ASSERT_EQ(qp.modify(attributes, required_mask(RXE_QP_RC, state)), 0);
        }
        EXPECT_TRUE(quiet(a.cq));
        EXPECT_TRUE(link.log.empty());
        qp.post(wr::write({}, {}));
        world.settle();
        EXPECT_EQ(opcodes(std::exchange(link.log, {})).at(0), op::write_only);
        a.cq.drain();
    }
}

TEST_F(QpStates, PacketsAreDroppedBeforeRtrAndTheFirstInRtrRaisesEstablished)
{
    b.qp.connect(left.address, a.qp.number(), {}, RXE_QPS_INIT);
    b.qp.receive({}, 1);
    b.qp.receive({}, 2);
    a.qp.post(wr::send());
    EXPECT_TRUE(quiet(b.cq));
    EXPECT_GE(right.count(RXE_COUNT_drop_qp_state), 1U);

    rxe_qp_attributes attributes = b.qp.attributes_for(left.address, a.qp.number(), {});
    attributes.state = RXE_QPS_RTR;
    ASSERT_EQ(b.qp.modify(attributes, required_mask(RXE_QP_RC, RXE_QPS_RTR)), 0);
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(does(wr::send()));
    EXPECT_EQ(next(b.cq).id, 1U);
    EXPECT_EQ(b.qp.events[RXE_EVENT_ESTABLISHED], 1U);
}

TEST_F(QpStates, TheErrorStateFlushesEachQueueInOrderAndWhateverComesLater)
{
    link.conditions.cut = true;
    for (u32 i = 0; i < 3; i++) {
        a.qp.post(wr::send().unsignaled().id(i));
        a.qp.receive({}, 10 + i);
    }
    ASSERT_EQ(a.qp.move_to(RXE_QPS_ERROR), 0);
    u64 ids[] = {0, 10};
    for (u32 i = 0; i < 6; i++) {
        const Completion flushed = next(a.cq);
        EXPECT_EQ(std::tuple(flushed.status, flushed.qpn), std::tuple(RXE_WC_FLUSHED, a.qp.number()));
        EXPECT_EQ(flushed.id, ids[flushed.id / 10]++);
    }

    link.log.clear();
    a.qp.post(wr::send());
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    world.run_for(10 * second);
    a.qp.receive({}); // this rings no doorbell
    const u64 posted = world.now();
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    EXPECT_LE(world.now() - posted, second);
    EXPECT_TRUE(link.log.empty());
}

TEST_F(QpStates, ALongQueueIsFlushedCompletely)
{
    Endpoint deep(left, {.entries = 5000});
    deep.qp.connect(ipv4(9), 0x999);
    for (u32 i = 0; i < 5000; i++) {
        deep.qp.publish(wr::send());
        deep.qp.receive({});
    }
    deep.qp.ring_doorbell();
    deep.qp.move_to(RXE_QPS_ERROR);
    world.run_for(ms);
    EXPECT_EQ(deep.cq.ring.waiting(), 10000U);
}

TEST_F(QpStates, ResetForgetsAllWorkWithoutCompletingIt)
{
    link.lose(1, op::send_last);
    b.qp.receive(b.at(0, 4000), 1);
    b.qp.receive(b.at(0, 4000), 2);
    a.qp.post(wr::send(a.at(0, 3000)));
    world.run_for(50 * us);
    connect(a.qp, b.qp, {.psn = 77});
    EXPECT_TRUE(quiet(a.cq, 10 * second));
    EXPECT_TRUE(quiet(b.cq));

    b.qp.receive(b.at(0, 4000), 3);
    EXPECT_TRUE(does(wr::send(a.at(0, 5))));
    const Completion got = next(b.cq);
    EXPECT_EQ(std::tuple(got.id, got.length), std::tuple(3U, 5U));
}

TEST_F(QpStates, DrainingFinishesWhatWasStartedAndHoldsTheRest)
{
    link.lose(1, op::write_last);
    a.qp.post(wr::write(a.buffer.all(), b.buffer.all()));
    ASSERT_EQ(a.qp.drain_sends(), 0);
    a.qp.post(wr::send());
    EXPECT_TRUE(a.qp.status().draining);
    EXPECT_EQ(a.qp.events[RXE_EVENT_SQ_DRAINED], 0U);

    EXPECT_TRUE(succeeds(a.cq));
    b.qp.receive({});
    EXPECT_TRUE(quiet(a.cq, 10 * second));
    EXPECT_FALSE(a.qp.status().draining);
    EXPECT_EQ(a.qp.events[RXE_EVENT_SQ_DRAINED], 1U);
    b.qp.post(wr::read(b.at(0, 8), a.at(0, 8))); // it still responds
    EXPECT_TRUE(succeeds(b.cq));

    ASSERT_EQ(a.qp.move_to(RXE_QPS_RTS), 0);
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(QpStates, AnIdleQpDrainsAtOnceAndSaysSoOnlyIfAsked)
{
    ASSERT_EQ(a.qp.move_to(RXE_QPS_SQD), 0);
    world.settle();
    EXPECT_EQ(a.qp.events[RXE_EVENT_SQ_DRAINED], 0U);
    ASSERT_EQ(a.qp.move_to(RXE_QPS_RTS), 0);
    ASSERT_EQ(a.qp.drain_sends(), 0);
    world.settle();
    EXPECT_EQ(a.qp.events[RXE_EVENT_SQ_DRAINED], 1U);
}

TEST_F(QpStates, ADrainedQpCanChangeItsReadLimits)
{
    reconnect({.max_reads = 1, .max_peer_reads = 1});
    EXPECT_TRUE(does(wr::fetch_add(a.at(0, 8), b.at(0, 8), 1)));
    for (const Qp* qp : {&a.qp, &b.qp}) {
        ASSERT_EQ(qp->move_to(RXE_QPS_SQD), 0);
        rxe_qp_attributes attributes = qp->attributes();
        attributes.max_reads = attributes.max_peer_reads = 32;
        ASSERT_EQ(qp->modify(attributes, RXE_QP_STATE | RXE_QP_MAX_READS | RXE_QP_MAX_PEER_READS), 0);
        ASSERT_EQ(qp->move_to(RXE_QPS_RTS), 0);
    }
    const u64 before = b.buffer.word(0);
    link.lose(32, op::atomic_ack);
    for (u32 i = 0; i < 32; i++)
        a.qp.post(wr::fetch_add(a.at(0, 8), b.at(0, 8), 1));
    EXPECT_TRUE(succeeds(a.cq, 32));
    EXPECT_EQ(b.buffer.word(0), before + 32);
}

TEST_F(QpStates, ADrainingQpCannotChangeWhatItsSendsRelyOn)
{
    a.qp.post(wr::read(a.at(0, 8), b.at(0, 8)));
    ASSERT_EQ(a.qp.drain_sends(), 0);
    EXPECT_EQ(a.qp.modify({}, RXE_QP_MAX_READS), -EBUSY);
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(QpStates, AKernelClientCannotPostAReceiveInReset) // C10-97.2.1
{
    EXPECT_EQ(Qp(a.pd, a.cq, {.kernel = true}).try_receive({}), -EINVAL);
}

} // namespace
} // namespace native
