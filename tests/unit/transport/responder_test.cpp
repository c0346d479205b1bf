// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The responder, against a peer whose every request the test chooses.
#include <deque>

#include "unit/fixture.h"

namespace native {
namespace {

using Responder = Scripted;

Packet data(u8 opcode, u32 psn, u32 size)
{
    return {.opcode = opcode, .psn = psn, .ack_request = true, .payload = pattern(size, psn)};
}

TEST_F(Responder, TheMsnCountsWholeMessages)
{
    EXPECT_EQ(deliver(rdma(op::write_only, first_psn, 0, 0)).at(0).msn, 1U);
    EXPECT_EQ(deliver(rdma(op::write_first, first_psn + 1, 0, 1025, Bytes(1024))).at(0).msn, 1U);
    EXPECT_EQ(deliver(data(op::write_last, first_psn + 2, 1)).at(0).msn, 2U);
}

TEST_F(Responder, ABurstDrawsOneAck)
{
    for (u32 i = 0; i < 20; i++)
        link.inject(frame_of(rdma(op::write_only, first_psn + i, i, 1, {1})));
    const auto sent = answers();
    ASSERT_EQ(sent.size(), 1U);
    EXPECT_EQ(sent[0].psn, first_psn + 19);
}

TEST_F(Responder, AGapDrawsANakForTheExpectedPsnAndPlacesNothing)
{
    const Bytes before = a.buffer.bytes();
    EXPECT_TRUE(answered(rdma(op::write_only, first_psn + 1, 0, 8, Bytes(8)), syndrome::sequence, first_psn));
    EXPECT_TRUE(deliver(rdma(op::write_only, first_psn + 2, 0, 8, Bytes(8))).empty());
    EXPECT_TRUE(same(a.buffer.bytes(), before));
    EXPECT_TRUE(answered(rdma(op::write_only, first_psn, 0, 0), syndrome::ack, first_psn + 2));
    EXPECT_TRUE(answered(rdma(op::write_only, first_psn + 5, 0, 0), syndrome::sequence, first_psn + 3));
}

TEST_F(Responder, ARetryThatFillsAGapDrawsAnAckEvenIfAnotherGapFollowsAtOnce)
{
    EXPECT_TRUE(answered(data(op::write_middle, first_psn + 1, 1024), syndrome::sequence, first_psn));
    Packet retry = rdma(op::write_first, first_psn, 0, 8192, pattern(1024));
    retry.ack_request = false;
    link.inject(frame_of(retry));
    const auto sent = deliver(data(op::write_middle, first_psn + 3, 1024));
    ASSERT_EQ(sent.size(), 2U);
    EXPECT_EQ(std::tuple(sent[0].syndrome, sent[0].psn), std::tuple(syndrome::ack, first_psn + 1));
    EXPECT_EQ(std::tuple(sent[1].syndrome, sent[1].psn), std::tuple(syndrome::sequence, first_psn + 2));
}

TEST_F(Responder, HalfOfAllPsnsAreDuplicatesAndHalfAreAhead)
{
    const Bytes before = a.buffer.bytes();
    deliver(rdma(op::write_only, (first_psn - 0x7fffff) & psn_mask, 0, 8, Bytes(8)));
    EXPECT_EQ(left.count(RXE_COUNT_duplicate_request), 1U);
    EXPECT_TRUE(
        answered(rdma(op::write_only, first_psn + 0x7fffff, 0, 8, Bytes(8)), syndrome::sequence, first_psn));
    EXPECT_TRUE(same(a.buffer.bytes(), before));
}

TEST_F(Responder, ADuplicateWriteIsAcknowledgedButNotPlaced)
{
    const Packet old = rdma(op::write_only, first_psn, 0, 8, bytes_of(1));
    EXPECT_TRUE(acknowledged(old));
    EXPECT_TRUE(acknowledged(rdma(op::write_only, first_psn + 1, 0, 8, bytes_of(2))));
    EXPECT_TRUE(answered(old, syndrome::ack, first_psn + 1));
    EXPECT_EQ(a.buffer.word(0), 2U);
}

TEST_F(Responder, AnInTreePeersDuplicateWriteIsAcknowledgedByTheResponseBehindIt)
{
    u32 psn = first_psn;
    for (const u8 opcode : {op::read, op::fetch_add}) {
        const Packet write = rdma(op::write_only, psn++, 0, 0);
        const Packet request = rdma(opcode, psn++, 0, 8);
        EXPECT_TRUE(acknowledged(write));
        const Sent response = deliver(request).at(0);
        for (u32 retry = 0; retry < 2; retry++) {
            EXPECT_TRUE(deliver(write).empty());
            EXPECT_EQ(opcodes(deliver(request)), std::vector{response.opcode});
        }
        link.inject(frame_of(write));
        link.inject(frame_of(write));
        EXPECT_EQ(opcodes(deliver(request)), std::vector{response.opcode});
    }
}

TEST_F(Responder, APeerThatRepeatsOnlyItsWritesGetsAnAckThatNamesNoRead)
{
    const Packet first = rdma(op::write_only, first_psn, 0, 0);
    const Packet second = rdma(op::write_only, first_psn + 1, 0, 0);
    for (const Packet& request :
         {first, second, rdma(op::read, first_psn + 2, 0, 2048), rdma(op::read, first_psn + 4, 0, 8)})
        deliver(request);
    EXPECT_TRUE(deliver(second).empty());
    EXPECT_TRUE(deliver(first).empty());
    EXPECT_TRUE(deliver(second).empty());
    EXPECT_TRUE(answered(first, syndrome::ack, second.psn));
}

TEST_F(Responder, AnyOtherPeersDuplicateWriteDrawsAnAckForAllThatHasRun)
{
    Packet write = rdma(op::write_only, first_psn, 0, 0);
    write.migrated = true;
    deliver(write);
    deliver(rdma(op::read, first_psn + 1, 0, 8));
    EXPECT_TRUE(answered(write, syndrome::ack, first_psn + 1));
}

TEST_F(Responder, AReadIsAnsweredInOrderWithTheRightOpcodes)
{
    const auto sent = deliver(rdma(op::read, first_psn, 7, 2050));
    ASSERT_EQ(opcodes(sent), (std::vector{op::read_first, op::read_middle, op::read_last}));
    for (u32 i = 0; i < 3; i++) {
        EXPECT_EQ(sent[i].psn, first_psn + i);
        EXPECT_TRUE(same(sent[i].payload, a.buffer.read(7 + 1024 * i, i == 2 ? 2 : 1024)));
    }
    EXPECT_TRUE(acknowledged(rdma(op::write_only, first_psn + 3, 0, 0)));
}

TEST_F(Responder, AnAckNeverOvertakesTheResponsesBeforeIt)
{
    reconnect({.mtu = 256});
    link.inject(frame_of(rdma(op::read, first_psn, 0, 65536)));
    const auto sent = deliver(rdma(op::write_only, first_psn + 256, 0, 0));
    ASSERT_EQ(sent.size(), 257U);
    for (u32 i = 0; i < sent.size(); i++)
        EXPECT_EQ(sent[i].psn, first_psn + i);
}

TEST_F(Responder, AReadRepeatedInTheMiddleOfAWriteIsReplayedAndTheWriteCarriesOn)
{
    const Packet read = rdma(op::read, first_psn, 8000, 100);
    deliver(read);
    EXPECT_TRUE(acknowledged(rdma(op::write_first, first_psn + 1, 0, 1030, pattern(1024))));
    EXPECT_TRUE(same(deliver(read).at(0).payload, a.buffer.read(8000, 100)));
    EXPECT_TRUE(acknowledged(data(op::write_last, first_psn + 2, 6)));
    EXPECT_TRUE(same(a.buffer.read(0, 1024), pattern(1024)));
    EXPECT_TRUE(same(a.buffer.read(1024, 6), pattern(6, first_psn + 2)));
}

TEST_F(Responder, APartOfAReadCanBeAskedForAgain)
{
    deliver(rdma(op::read, first_psn, 0, 4096));
    const auto sent = deliver(rdma(op::read, first_psn + 2, 2048, 2048));
    ASSERT_EQ(opcodes(sent), (std::vector{op::read_first, op::read_last}));
    EXPECT_EQ(sent[0].psn, first_psn + 2);
    EXPECT_TRUE(same(sent[1].payload, a.buffer.read(3072, 1024)));
}

TEST_F(Responder, ADuplicateReadCannotReachFurtherThanItsKey)
{
    deliver(rdma(op::read, first_psn, 0, 8));
    for (const Sent& answer : deliver(rdma(op::read, first_psn, 64 * kib, 8)))
        EXPECT_TRUE(answer.payload.empty() || answer.payload == a.buffer.read(0, 8));
}

TEST_F(Responder, ADuplicateReadNeedsTheQpsRightStill)
{
    deliver(rdma(op::read, first_psn, 0, 8));
    ASSERT_EQ(a.qp.modify({.access = access::write}, RXE_QP_ACCESS), 0);
    const u64 refused = left.count(RXE_COUNT_refused_rights);
    EXPECT_TRUE(deliver(rdma(op::read, first_psn, 8, 8)).empty());
    EXPECT_EQ(left.count(RXE_COUNT_refused_rights), refused + 1);
}

TEST_F(Responder, TheNakThatStopsAQpWaitsForAFullQueue)
{
    link.conditions.push_back = 1;
    EXPECT_TRUE(deliver(rdma(op::read, first_psn, 64 * kib, 8)).empty());
    link.conditions.push_back = 0;
    world.run_for(50 * ms);
    const auto naks = link.sent(op::ack);
    ASSERT_EQ(naks.size(), 1U);
    EXPECT_EQ(naks[0].syndrome, syndrome::access);
    EXPECT_TRUE(failed_because(a.qp, RXE_REASON_region_bounds));
}

TEST_F(Responder, AResponseWaitsForAFullQueueWhileItIsAskedFor)
{
    const Packet read = rdma(op::read, first_psn, 0, 8);
    const auto responses_after_refusals_for = [&](u64 time) {
        link.conditions.push_back = 1;
        EXPECT_TRUE(deliver(read).empty());
        world.run_for(time);
        link.conditions.push_back = 0;
        world.run_for(20 * ms);
        return link.sent(op::read_only).size();
    };
    EXPECT_EQ(responses_after_refusals_for(500 * ms), 0U);
    EXPECT_EQ(responses_after_refusals_for(100 * ms), 1U);
}

TEST_F(Responder, AsManyAtomicsAsItHasResourcesCanBeReplayed)
{
    reconnect({.max_peer_reads = 128});
    a.buffer.write(0, bytes_of(0));
    Packet add = rdma(op::fetch_add, first_psn, 0, 0);
    add.swap_add = 1;
    for (u32 pass = 0; pass < 2; pass++) {
        for (u32 i = 0; i < 128; i++) {
            add.psn = first_psn + i;
            const Sent answer = deliver(add).at(0);
            ASSERT_EQ(std::tuple(answer.opcode, answer.psn, answer.original),
                      std::tuple(op::atomic_ack, add.psn, i));
        }
    }
    EXPECT_EQ(a.buffer.word(0), 128U);
}

TEST_F(Responder, ADuplicateWhoseResourceIsGoneIsDroppedAndNotRun)
{
    reconnect({.max_peer_reads = 2});
    a.buffer.write(0, bytes_of(0));
    Packet add = rdma(op::fetch_add, first_psn, 0, 0);
    add.swap_add = 1;
    for (add.psn = first_psn; add.psn < first_psn + 300; add.psn++)
        deliver(add);
    add.psn = first_psn;
    EXPECT_TRUE(drops(frame_of(add), RXE_COUNT_drop_stale));
    Packet flush = rdma(op::flush, first_psn, 0, 8);
    flush.flush = wr::flush_global;
    EXPECT_TRUE(drops(frame_of(flush), RXE_COUNT_drop_stale));
    EXPECT_EQ(a.buffer.word(0), 300U);
}

TEST_F(Responder, WithoutMemoryForItsReplyARequestIsLostAndNoOlderReplyIs)
{
    a.buffer.write(0, bytes_of(0));
    Packet add = rdma(op::fetch_add, first_psn, 0, 0);
    add.swap_add = 1;
    for (; add.psn < first_psn + 4; add.psn++)
        deliver(add);
    world.fail_allocation = 1;
    EXPECT_TRUE(answered(add, syndrome::sequence, add.psn));
    EXPECT_EQ(left.count(RXE_COUNT_drop_backlog), 1U);
    EXPECT_EQ(deliver(add).at(0).original, 4U);
    add.psn = first_psn;
    EXPECT_EQ(deliver(add).at(0).original, 0U);
    EXPECT_EQ(a.buffer.word(0), 5U);
}

TEST_F(Responder, ItsResourcesAreRoundedUpToAPowerOfTwo)
{
    reconnect({.max_peer_reads = 3});
    for (u32 i = 0; i < 4; i++)
        deliver(rdma(op::read, first_psn + i, 0, 8));
    EXPECT_EQ(deliver(rdma(op::read, first_psn, 0, 8)).size(), 1U);
}

TEST_F(Responder, ALowerLimitOnReadsHoldsAtOnce)
{
    deliver(rdma(op::read, first_psn, 0, 8));
    ASSERT_EQ(a.qp.move_to(RXE_QPS_SQD), 0);
    ASSERT_EQ(a.qp.modify({}, RXE_QP_MAX_PEER_READS), 0);
    EXPECT_TRUE(finds_invalid(rdma(op::read, first_psn + 1, 0, 8), RXE_REASON_too_many_reads));
}

TEST_F(Responder, ReadsAreInvalidWithoutResources)
{
    reconnect({.max_peer_reads = 0});
    EXPECT_TRUE(finds_invalid(rdma(op::read, first_psn, 0, 8), RXE_REASON_too_many_reads));
}

TEST_F(Responder, AMessageStartsWithAFirstPacket)
{
    for (const u8 opcode : {op::send_middle, op::send_last, op::write_middle, op::write_last_imm}) {
        a.qp.receive(a.at(0, 4096));
        EXPECT_TRUE(finds_invalid(data(opcode, first_psn, 1024), RXE_REASON_opcode_sequence));
    }
}

TEST_F(Responder, AMessageContinuesAsItBegan)
{
    for (const Packet& intruder :
         {data(op::send_last, first_psn + 1, 8), data(op::send_only, first_psn + 1, 8),
          rdma(op::write_only, first_psn + 1, 0, 0), rdma(op::read, first_psn + 1, 0, 8)}) {
        a.qp.receive(a.at(0, 4096));
        EXPECT_TRUE(acknowledged(rdma(op::write_first, first_psn, 0, 2048, Bytes(1024))));
        EXPECT_TRUE(finds_invalid(intruder, RXE_REASON_opcode_sequence));
    }
}

TEST_F(Responder, APayloadMustAgreeWithTheMtuAndTheReth)
{
    const Bytes before = a.buffer.bytes();
    for (const Packet& packet :
         {rdma(op::write_only, first_psn, 0, 8, Bytes(12)), rdma(op::write_only, first_psn, 0, 8, Bytes(4)),
          rdma(op::write_only, first_psn, 0, 0, Bytes(4)),
          rdma(op::write_only, first_psn, 0, 2048, Bytes(2048)),
          rdma(op::write_first, first_psn, 0, 4096, Bytes(512)),
          rdma(op::write_first, first_psn, 0, 8, Bytes(1024)), data(op::send_first, first_psn, 1020),
          data(op::send_only, first_psn, 1028), rdma(op::read, first_psn, 0, RXE_MAX_MESSAGE + 1)}) {
        a.qp.receive(a.at(0, 4096));
        EXPECT_TRUE(finds_invalid(packet, RXE_REASON_request_length));
    }
    EXPECT_TRUE(same(a.buffer.bytes(), before));
}

TEST_F(Responder, AWriteEndsExactlyWhereItsRethSaid)
{
    const Bytes before = a.buffer.read(1024, 2048);
    for (const Packet& rest :
         {data(op::write_last, first_psn + 1, 12), data(op::write_last, first_psn + 1, 4),
          data(op::write_middle, first_psn + 1, 1024)}) {
        EXPECT_TRUE(acknowledged(rdma(op::write_first, first_psn, 0, 1032, Bytes(1024))));
        EXPECT_TRUE(finds_invalid(rest, RXE_REASON_request_length));
    }
    EXPECT_TRUE(same(a.buffer.read(1024, 2048), before));
}

TEST_F(Responder, AfterAnRnrNakLaterPacketsWaitInSilence)
{
    EXPECT_TRUE(answered(data(op::send_first, first_psn, 1024), syndrome::rnr | 1, first_psn));
    EXPECT_TRUE(deliver(data(op::send_last, first_psn + 1, 8)).empty());
    a.qp.receive(a.at(0, 4096));
    EXPECT_TRUE(acknowledged(data(op::send_first, first_psn, 1024)));
    EXPECT_TRUE(acknowledged(data(op::send_last, first_psn + 1, 8)));
    EXPECT_EQ(next(a.cq).length, 1032U);
}

TEST_F(Responder, AHugeReadIsServedABitAtATime)
{
    const Region huge(a.pd, RXE_MAX_MESSAGE, access::all, {.page_shift = 16, .aliased = true});
    const Frame frame = frame_of({.opcode = op::read,
                                  .psn = first_psn,
                                  .address = huge.all().addr,
                                  .key = huge.key(),
                                  .length = RXE_MAX_MESSAGE});
    left.receive({&frame, 1});
    EXPECT_GT(link.log.size(), 0U);
    EXPECT_LE(link.log.size(), 32 * RXE_MAX_BURST);
    const u64 so_far = link.log.size();
    EXPECT_TRUE(world.run_until([&] { return link.log.size() > so_far; }));
}

TEST_F(Responder, PacketsThatArriveWhileTheLaneIsBusyWaitAndKeepTheirOrder)
{
    u32 count = 0;
    world.another_cpu = [&] {
        for (; count < 200; count++) {
            const Frame frame = frame_of(rdma(op::write_only, first_psn + count, 0, 8, bytes_of(count)));
            left.receive({&frame, 1});
        }
    };
    EXPECT_EQ(post(wr::send()).back().psn, first_psn + 199);
    EXPECT_EQ(a.buffer.word(0), 199U);
}

TEST_F(Responder, ABusyQpsBacklogIsBounded)
{
    const Frame frame = frame_of(rdma(op::write_only, first_psn, 0, 1024, Bytes(1024)));
    const u64 idle = world.allocated_bytes;
    u64 flooded = 0;
    world.another_cpu = [&] {
        if (flooded != 0)
            return;
        for (u32 i = 0; i < 2 * RXE_MAX_QP_BACKLOG / 1024; i++)
            left.receive({&frame, 1});
        flooded = world.allocated_bytes;
    };
    post(wr::send());
    EXPECT_GT(left.count(RXE_COUNT_drop_backlog), 0U);
    EXPECT_LE(flooded - idle, RXE_MAX_QP_BACKLOG + RXE_MAX_QP_BACKLOG / 4);
    EXPECT_TRUE(world.run_until([&] { return world.allocated_bytes == idle; }));
}

TEST_F(Responder, TheBacklogsOfADeviceAreBoundedTogetherAndGoWithTheirQps)
{
    const Region absent(a.pd, 4096, access::all, {.kind = RXE_MEMORY_ON_DEMAND});
    const u64 idle = world.allocated_bytes;
    world.faults_stalled = true;
    std::deque<Qp> stalled;
    while (stalled.size() < RXE_MAX_DEVICE_BACKLOG / RXE_MAX_QP_BACKLOG + 1) {
        Qp& qp = stalled.emplace_back(a.pd, a.cq,
                                      QpOptions{.entries = 1, .user = static_cast<u32>(stalled.size() % 3)});
        qp.connect(ipv4(9), peer_qpn, {.mtu = 4096});
        const Frame frame = frame_of({.opcode = op::write_only,
                                      .psn = first_psn,
                                      .qpn = qp.number(),
                                      .address = absent.all().addr,
                                      .key = absent.key(),
                                      .length = 3900,
                                      .payload = Bytes(3900)});
        for (u32 i = 0; i < RXE_MAX_QP_BACKLOG / 4096; i++)
            left.receive({&frame, 1});
    }
    EXPECT_EQ(left.count(RXE_COUNT_drop_backlog), RXE_MAX_QP_BACKLOG / 4096);
    EXPECT_TRUE(acknowledged(rdma(op::write_only, first_psn, 0, 0))); // a QP that keeps up needs none
    stalled.clear();
    EXPECT_LT(world.allocated_bytes - idle, 64 * kib);
}

TEST_F(Responder, ADuplicateOfAnotherKindOrKeyIsDropped)
{
    Packet read = rdma(op::read, first_psn, 0, 8);
    deliver(read);
    EXPECT_TRUE(drops(frame_of(rdma(op::fetch_add, first_psn, 0, 0)), RXE_COUNT_drop_stale));
    read.key ^= 1;
    EXPECT_TRUE(drops(frame_of(read), RXE_COUNT_drop_stale));
}

TEST_F(Responder, NothingIsExecutedBehindARefusalThatWaitsForAReadsResponses)
{
    const Region large(a.pd, mib);
    const Bytes before = a.buffer.bytes();
    link.inject(frame_of({.opcode = op::read,
                          .psn = first_psn,
                          .address = large.all().addr,
                          .key = large.key(),
                          .length = mib}));
    link.inject(frame_of(rdma(op::write_only, first_psn + 1024, 64 * kib, 8, Bytes(8))));
    const auto sent = deliver(rdma(op::write_only, first_psn + 1024, 0, 8, Bytes(8)));
    ASSERT_EQ(sent.size(), 1025U);
    EXPECT_EQ(sent.back().syndrome, syndrome::access);
    EXPECT_TRUE(same(a.buffer.bytes(), before));
}

TEST_F(Responder, ACnpPausesTheResponsesToALongRead)
{
    const Region large(a.pd, mib);
    const std::array frames{frame_of({.opcode = op::read,
                                      .psn = first_psn,
                                      .address = large.all().addr,
                                      .key = large.key(),
                                      .length = mib}),
                            frame_of({.opcode = op::cnp, .payload = Bytes(16)})};
    left.receive(frames);
    EXPECT_TRUE(link.log.empty());
    EXPECT_EQ(answers().size(), 1024U);
}

} // namespace
} // namespace native
