// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The requester, against a peer whose every answer the test chooses.
#include "unit/fixture.h"

namespace native {
namespace {

using Requester = Scripted;

Packet ack(u32 psn, u8 code = syndrome::ack)
{
    return {.opcode = op::ack, .psn = psn & psn_mask, .syndrome = code};
}

TEST_F(Requester, OneAckCompletesEverythingUpToIt)
{
    for (u32 i = 0; i < 4; i++)
        post(wr::send(a.at(0, 2000)));
    deliver(ack(first_psn + 4)); // into the middle of the third
    EXPECT_EQ(a.cq.drain().size(), 2U);
    EXPECT_EQ(a.qp.status().unacknowledged_psn, first_psn + 5);
    deliver(ack(first_psn + 7));
    EXPECT_EQ(a.cq.drain().size(), 2U);
}

TEST_F(Requester, AReadWaitsForTheMemoryToRememberIt)
{
    world.settle();
    const u64 before = left.count(RXE_COUNT_sent_pkts);
    world.fail_allocation = 1;
    a.qp.post(wr::read(a.at(0, 8), remote));
    EXPECT_EQ(left.count(RXE_COUNT_sent_pkts), before);
    EXPECT_EQ(opcodes(answers()), std::vector<u8>{op::read});
}

TEST_F(Requester, OnlySoManyLocalRequestsRunAheadOfAnUnansweredSend)
{
    constexpr u32 count = 20000;
    const Window window(a.pd, 2);
    Qp deep(a.pd, a.cq, {.entries = count + 2, .segments = 1, .inline_bytes = 0});
    deep.connect(envelope.source, peer_qpn);
    deep.post(wr::send().unsignaled());
    for (u32 i = 0; i < count; i++)
        ASSERT_EQ(deep.publish(wr::invalidate(window.key()).unsignaled()), 0);
    deep.post(wr::send());
    world.run_for(ms);
    EXPECT_EQ(deep.attributes().send_psn, first_psn + 1);

    Packet answer = ack(first_psn);
    answer.qpn = deep.number();
    deliver(answer);
    world.run_for(ms);
    EXPECT_EQ(deep.attributes().send_psn, first_psn + 2);
}

TEST_F(Requester, AnswersToNothingOutstandingAreIgnored)
{
    post(wr::send());
    for (const u32 psn : {first_psn - 2, first_psn + 2, first_psn + 0x7fffff, first_psn + 0x800000}) {
        deliver(ack(psn));
        deliver(ack(psn, syndrome::access));
        deliver(Packet{.opcode = op::read_only, .psn = psn});
        deliver(Packet{.opcode = op::atomic_ack, .psn = psn});
    }
    deliver(ack(first_psn + 1));
    EXPECT_TRUE(quiet(a.cq));
    EXPECT_GT(left.count(RXE_COUNT_drop_stale), 0U);
    deliver(ack(first_psn));
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Requester, ASequenceNakAcknowledgesWhatPrecedesItAndResendsTheRest)
{
    post(wr::send());
    post(wr::write(a.at(0, 4096), remote));
    const auto again = deliver(ack(first_psn + 3, syndrome::sequence));
    EXPECT_EQ(a.cq.drain().size(), 1U);
    ASSERT_EQ(opcodes(again), (std::vector{op::write_middle, op::write_last}));
    EXPECT_EQ(again[0].psn, first_psn + 3);
    EXPECT_TRUE(same(again[0].payload, a.buffer.read(2048, 1024)));
}

TEST_F(Requester, AFatalNakFailsTheRequestThatItNames)
{
    const std::tuple<u8, rxe_wc_status, rxe_reason> naks[] = {
        {syndrome::invalid_request, RXE_WC_REMOTE_INVALID_REQUEST, RXE_REASON_peer_invalid_request},
        {syndrome::access, RXE_WC_REMOTE_ACCESS, RXE_REASON_peer_access},
        {syndrome::operation, RXE_WC_REMOTE_OPERATION, RXE_REASON_peer_operation},
    };
    for (const auto& [code, status, reason] : naks) {
        reconnect();
        for (u32 i = 0; i < 3; i++)
            post(wr::send());
        deliver(ack(first_psn + 1, code));
        EXPECT_TRUE(succeeds(a.cq));
        EXPECT_TRUE(fails(a.cq, status, reason));
        EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    }
}

TEST_F(Requester, ARefusedRetryFailsItsReadEvenIfThatPartHasArrived)
{
    post(wr::read(a.at(0, 3000), remote));
    deliver(Packet{.opcode = op::read_first, .psn = first_psn, .payload = Bytes(1024)});
    deliver(ack(first_psn - 1, syndrome::access));
    EXPECT_TRUE(quiet(a.cq));
    deliver(ack(first_psn, syndrome::access));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS, RXE_REASON_peer_access));
}

TEST_F(Requester, AReservedSyndromeNeverMeansSuccess)
{
    for (const u8 code : Bytes{0x40, 0x5f, 0x64, 0x7f}) {
        reconnect();
        post(wr::send());
        deliver(ack(first_psn, code));
        EXPECT_NE(next(a.cq).status, RXE_WC_SUCCESS) << +code;
    }
}

TEST_F(Requester, AnAckAloneNeverCompletesARequestThatNeedsAResponse)
{
    for (const Request& request : {wr::read(a.at(0, 8), remote), wr::fetch_add(a.at(0, 8), remote, 1),
                                   wr::flush(remote), wr::atomic_write(remote, 1)}) {
        reconnect();
        post(request);
        deliver(ack(first_psn));
        const std::optional<Completion> done = a.cq.poll();
        EXPECT_TRUE(!done || done->status != RXE_WC_SUCCESS) << request.work.opcode;
    }
}

TEST_F(Requester, AReadResponseAcknowledgesEarlierSends)
{
    post(wr::send());
    post(wr::read(a.at(0, 4), remote));
    deliver(Packet{.opcode = op::read_only, .psn = first_psn + 1, .payload = {1, 2, 3, 4}});
    EXPECT_TRUE(succeeds(a.cq, 2));
}

TEST_F(Requester, AResponseOfTheWrongSizeOrKindPlacesNothing)
{
    const Bytes before = a.buffer.bytes();
    const Request read = wr::read(a.at(0, 100), remote);
    const std::pair<Request, Packet> cases[] = {
        {read, {.opcode = op::read_only, .payload = Bytes(104)}},
        {read, {.opcode = op::read_only, .payload = Bytes(96)}},
        {read, {.opcode = op::read_first, .payload = Bytes(1024)}},
        {read, {.opcode = op::atomic_ack}},
        {wr::read(a.at(0, 3000), remote), {.opcode = op::read_first, .payload = Bytes(512)}},
        {wr::fetch_add(a.at(0, 8), remote, 1), {.opcode = op::read_only, .payload = Bytes(8)}},
        {wr::send(a.at(0, 8)), {.opcode = op::read_only, .payload = Bytes(8)}},
        {wr::flush(remote), {.opcode = op::read_only, .payload = Bytes(8)}},
    };
    for (auto [request, response] : cases) {
        reconnect();
        post(request);
        response.psn = first_psn;
        deliver(response);
        EXPECT_TRUE(fails(a.cq, RXE_WC_BAD_RESPONSE, RXE_REASON_bad_response)) << describe(response);
        EXPECT_TRUE(same(a.buffer.bytes(), before));
    }
}

TEST_F(Requester, ADuplicateResponseDoesNotOverwriteACompletedRead)
{
    const Packet response{.opcode = op::read_only, .psn = first_psn, .payload = Bytes(8, 1)};
    post(wr::read(a.at(0, 8), remote));
    deliver(response);
    EXPECT_TRUE(succeeds(a.cq));
    a.buffer.write(0, bytes_of(7));
    deliver(response);
    EXPECT_EQ(a.buffer.word(0), 7U);
}

TEST_F(Requester, NoMoreReadsAreInFlightThanMaxRdAtomic)
{
    reconnect({.max_reads = 2});
    EXPECT_EQ(post(wr::read(a.at(0, 8), remote)).size(), 1U);
    EXPECT_EQ(post(wr::fetch_add(a.at(8, 8), remote, 1)).size(), 1U);
    EXPECT_TRUE(post(wr::flush(remote)).empty());
    EXPECT_EQ(opcodes(deliver(Packet{.opcode = op::read_only, .psn = first_psn, .payload = Bytes(8)})),
              std::vector{op::flush});
}

TEST_F(Requester, EachPieceOfALongReadCountsAgainstMaxRdAtomic)
{
    const Region into(a.pd, 4 * mib);
    reconnect({.max_reads = 1});
    const auto requests = post(wr::read(into.all(), remote));
    ASSERT_EQ(requests.size(), 1U);
    EXPECT_LT(requests[0].length, 4 * mib);
}

TEST_F(Requester, EveryRetransmissionIsRebuiltFromTheOriginalRequest)
{
    for (const Request& request :
         {wr::flush(remote, wr::flush_persistent), wr::atomic_write(remote, 77),
          wr::send().inlined(pattern(33)), wr::compare_swap(a.at(0, 8), remote, 1, 2),
          wr::write(a.at(0, 9), remote).immediate(3)}) {
        reconnect();
        const Sent first = post(request).at(0);
        std::fill_n(a.qp.send_ring.element(0), a.qp.send_ring.element_bytes(), 0xee);
        ASSERT_TRUE(world.run_until([&] { return !link.log.empty(); }));
        EXPECT_TRUE(same(build({}, link.log[0]).data, build({}, first).data)) << describe(link.log[0]);
    }
}

TEST_F(Requester, APeerThatOnlyEverNaksUsesUpTheRetries)
{
    post(wr::send());
    for (u32 i = 0; i < 10000 && a.cq.ring.waiting() == 0; i++)
        deliver(ack(first_psn, syndrome::sequence));
    ASSERT_EQ(a.cq.ring.waiting(), 1U);
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
}

TEST_F(Requester, ALocalErrorWaitsItsTurnBehindEarlierRequests)
{
    post(wr::send().id(1));
    EXPECT_TRUE(post(wr::send(with_key(a.at(0, 8), 0)).id(2)).empty());
    EXPECT_TRUE(post(wr::send().id(3)).empty());
    EXPECT_TRUE(quiet(a.cq));
    deliver(ack(first_psn));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_PROTECTION));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
}

TEST_F(Requester, ALocalErrorThatIsStillWaitingIsFlushedIfTheResponderFailsAlike)
{
    post(wr::send());
    post(wr::send(with_key(a.at(0, 8), 0)));
    Packet write = rdma(op::write_only, first_psn, 0, 8, Bytes(8));
    write.key = 0;
    deliver(write);
    EXPECT_TRUE(failed_because(a.qp, RXE_REASON_unknown_key));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
}

TEST_F(Requester, AnAckInTheSameBurstAsARequestCompletesFirst)
{
    a.qp.receive({});
    post(wr::send());
    link.inject(frame_of({.opcode = op::send_only, .psn = first_psn}));
    link.inject(frame_of(ack(first_psn)));
    EXPECT_EQ(next(a.cq).opcode, RXE_WC_SEND);
    EXPECT_EQ(next(a.cq).opcode, RXE_WC_RECEIVE);
}

TEST_F(Requester, WhatOneAckCoversHasSucceededEvenIfItTakesSeveralTurnsAndTheQpFails)
{
    constexpr u32 count = 1500;
    Endpoint deep(left, {.entries = 2000});
    deep.qp.connect(ipv4(9), peer_qpn);
    const Window window(deep.pd, 2);
    deep.qp.publish(wr::send());
    for (u32 i = 0; i < count; i++)
        deep.qp.publish(wr::invalidate(window.key()));
    deep.qp.post(wr::send());
    world.settle();

    Packet refusal = ack(first_psn + 1, syndrome::access);
    refusal.qpn = deep.qp.number();
    deliver(refusal);
    EXPECT_TRUE(succeeds(deep.cq, 1 + count));
    EXPECT_TRUE(fails(deep.cq, RXE_WC_REMOTE_ACCESS));
}

} // namespace
} // namespace native
