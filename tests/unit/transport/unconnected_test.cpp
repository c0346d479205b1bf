// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Unconnected QPs: their states, requests, errors, receives, keys, limits and restarts.
#include <deque>

#include "support/cpu.h"
#include "unit/fault/rules.h"

namespace native {
namespace {

// An unconnected QP that is ready to send, and a handle for each peer that it has named.
struct Member : Endpoint {
    explicit Member(Node& on, QpOptions options = {}, const Settings& settings = {})
        : Endpoint(on, unconnected(options))
    {
        qp.start(settings);
    }
    static QpOptions unconnected(QpOptions options)
    {
        options.type = RXE_QP_UNCONNECTED;
        return options;
    }

    u32 handle_for(const Gid& address, u32 qpn)
    {
        return handles.try_emplace({address, qpn}, pd, address, qpn).first->second.number;
    }
    Request to(const Qp& peer, Request request, u32 qkey = default_qkey)
    {
        return request.to_peer(handle_for(peer.node.address, peer.number()), qkey);
    }
    void post(const Endpoint& peer, const Request& request) { qp.post(to(peer.qp, request)); }
    Request write_to(const Endpoint& peer, u32 length = 8)
    {
        return to(peer.qp, wr::write(at(0, length), peer.at(0, length)));
    }
    testing::AssertionResult reaches(const Endpoint& peer)
    {
        qp.post(write_to(peer));
        return succeeds(cq);
    }
    u32 outgoing() const { return qp.status().outgoing_connections; }
    u32 incoming() const { return qp.status().incoming_connections; }

    std::map<std::pair<Gid, u32>, AddressHandle> handles;
};

constexpr u8 unconnected(u8 operation)
{
    return op::unconnected | operation;
}

class Unconnected : public TwoHosts {
protected:
    explicit Unconnected(Gid (*address)(u8) = ipv4) : TwoHosts(address), third(world, address(3)) {}

    void replay_all(const std::vector<Sent>& packets)
    {
        for (const Sent& packet : packets)
            link.replay(packet);
        world.settle();
    }
    // A packet from a QP that the test plays, at an address that nobody has. Returns the answers.
    std::vector<Sent> forge(const Endpoint& to, u32 from, Packet packet)
    {
        packet.qpn = to.qp.number();
        packet.source_qpn = from | from_initiator;
        packet.version = 1;
        link.log.clear();
        link.inject(build({.source = ipv4(9), .destination = to.node.address}, packet));
        world.settle();
        return link.log;
    }
    std::vector<Sent> forge_connect(const Endpoint& to, u32 from, u64 nonce, u32 qkey = default_qkey)
    {
        return forge(
            to, from,
            {.opcode = op::setup, .connection = nonce, .payload = SetupPayload{.qkey = qkey}.bytes()});
    }

    Node third;
    Member a{left};
    Member b{right};
    Member c{third};
};

class UnconnectedIpv6 : public Unconnected {
protected:
    UnconnectedIpv6() : Unconnected(ipv6) {}
};

// States

TEST_F(Unconnected, ItsOnlyStatesAreRtsErrorAndReset)
{
    for (const rxe_qp_state state : {RXE_QPS_INIT, RXE_QPS_RTR, RXE_QPS_RTS, RXE_QPS_SQD, RXE_QPS_SQE})
        EXPECT_EQ(a.qp.move_to(state), -EINVAL) << state;
    EXPECT_EQ(a.qp.move_to(RXE_QPS_ERROR), 0);
    EXPECT_EQ(a.qp.move_to(RXE_QPS_RTS), -EINVAL);
    EXPECT_EQ(a.qp.move_to(RXE_QPS_RESET), 0);
    EXPECT_EQ(a.qp.try_post(a.write_to(b)), -EINVAL);
    EXPECT_EQ(a.qp.move_to(RXE_QPS_INIT), -EINVAL);
    EXPECT_EQ(a.qp.move_to(RXE_QPS_RTS), 0);
    EXPECT_EQ(a.qp.attributes().qkey, default_qkey);
    EXPECT_TRUE(a.reaches(b));
    EXPECT_TRUE(b.reaches(a));
}

TEST_F(Unconnected, UnsoundConfigurationsAreRefused)
{
    const auto creation = [&](const QpOptions& options) {
        return error_of([&] { const Qp qp(a.pd, a.cq, Member::unconnected(options)); });
    };
    EXPECT_EQ(creation({.max_peers = 0}), -EINVAL);
    EXPECT_EQ(creation({.max_peers = RXE_MAX_PEERS + 1}), -EINVAL);
    EXPECT_EQ(creation({.kernel = true}), -EOPNOTSUPP);
    const Qp fresh(a.pd, a.cq, Member::unconnected({}));
    EXPECT_EQ(fresh.move_to(RXE_QPS_RTS), -EINVAL);
    EXPECT_EQ(error_of([&] { fresh.start({.timeout = 0}); }), -EINVAL);

    u32 failures = 0;
    for (world.fail_allocation = 1; creation({}) == -ENOMEM;)
        world.fail_allocation = ++failures + 1;
    world.fail_allocation = 0;
    EXPECT_GE(failures, 7U);
}

TEST_F(Unconnected, TheErrorStateFlushesEveryPeersSendsAndEveryReceive)
{
    Member many(left, {.entries = 511, .max_peers = 4});
    for (u32 id = 0; id < 800; id++) // more than its slots, so that some are still in the ring
        many.qp.post(wr::send().id(id).to_peer(many.handle_for(ipv4(9), 100 + id % 100), default_qkey));
    many.qp.receive(many.at(0, 8), 800);
    check(many.qp.move_to(RXE_QPS_ERROR));

    std::map<u32, u64> next_of_peer;
    const std::vector<Completion> flushed = many.cq.drain();
    ASSERT_EQ(flushed.size(), 801U);
    for (const Completion& completion : flushed) {
        EXPECT_EQ(completion.status, RXE_WC_FLUSHED);
        EXPECT_EQ(completion.id / 100, next_of_peer[completion.id % 100]++);
    }
    EXPECT_EQ(many.outgoing(), 0U);
}

// Requests

TEST_F(Unconnected, EveryRequestWorksAtEverySize)
{
    Member neighbour(left);
    for (Member* peer : {&b, &c, &neighbour, &a}) {
        u32 seed = 0;
        for (const u32 size : {0U, 1U, 1024U, 1025U, 30000U}) {
            const rxe_segment near = a.at(0, size);
            const rxe_segment far = peer->at(32 * kib, size);
            for (const Request& request : {wr::send(near), wr::send(near).immediate(7), wr::write(near, far),
                                           wr::write(near, far).immediate(7), wr::read(near, far)}) {
                const u32 opcode = request.work.opcode;
                const bool receives = opcode != RXE_WR_WRITE && opcode != RXE_WR_READ;
                a.buffer.write(0, pattern(size, ++seed));
                if (receives)
                    peer->qp.receive(far);
                a.post(*peer, request);
                world.run_for(5 * ms);
                std::vector<Completion> done = a.cq.drain();
                for (const Completion& completion : peer->cq.drain())
                    done.push_back(completion);
                ASSERT_EQ(done.size(), receives ? 2U : 1U);
                for (const Completion& completion : done) {
                    EXPECT_EQ(std::tuple(completion.status, completion.length), std::tuple(0U, size));
                    if (completion.opcode >= RXE_WC_RECEIVE)
                        EXPECT_EQ(completion.immediate, request.work.immediate);
                }
                EXPECT_TRUE(same(peer->buffer.read(32 * kib, size), a.buffer.read(0, size)));
            }
        }
        peer->buffer.write(32 * kib, bytes_of(5));
        a.post(*peer, wr::fetch_add(a.at(0, 8), peer->at(32 * kib, 8), 2));
        a.post(*peer, wr::compare_swap(a.at(8, 8), peer->at(32 * kib, 8), 7, 9));
        EXPECT_TRUE(succeeds(a.cq, 2));
        EXPECT_EQ(std::tuple(a.buffer.word(0), a.buffer.word(8), peer->buffer.word(32 * kib)),
                  std::tuple(5U, 7U, 9U));
    }
}

TEST_F(Unconnected, AMessageMayHaveTwoGibibytesAndNoMore)
{
    const Layout huge{.page_shift = 20, .aliased = true};
    const Region near(a.pd, u64{RXE_MAX_MESSAGE} + 8, access::all, huge);
    const Region far(b.pd, u64{RXE_MAX_MESSAGE} + 8, access::all, huge);
    a.post(b, wr::write({near.at(0, RXE_MAX_MESSAGE), near.at(0, 1)}, far.at(0, 0)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_LENGTH));
    a.post(b, wr::write(near.at(0, RXE_MAX_MESSAGE), far.at(0, 0)));
    world.settle();
    EXPECT_EQ(link.sent(unconnected(op::write_first)).at(0).length, RXE_MAX_MESSAGE);
    EXPECT_GT(link.sent(unconnected(op::write_middle)).size(), 10U);
    EXPECT_FALSE(a.cq.poll());
}

TEST_F(Unconnected, OtherRequestsAndBadHandlesFailAlone)
{
    const AddressHandle plain(a.pd, right.address);
    const Domain other_pd(left);
    const AddressHandle foreign(other_pd, right.address, b.qp.number());
    const AddressHandle from_elsewhere(a.pd, third.path_to(right.address), b.qp.number());
    const AddressHandle group(a.pd, ipv4_group(1), b.qp.number());
    for (const u32 handle : {0U, foreign.number, from_elsewhere.number, group.number}) {
        a.qp.post(wr::send().to_peer(handle, default_qkey));
        EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_address));
    }
    a.qp.post(wr::send().to_peer(plain.number, default_qkey));
    EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_no_qpn));
    for (const Request& request : {wr::flush(b.at(0, 8)), wr::atomic_write(b.at(0, 8), 1), wr::invalidate(1),
                                   wr::send().invalidating(1)}) {
        a.post(b, request);
        EXPECT_TRUE(fails(a.cq, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_opcode));
    }
    EXPECT_TRUE(a.reaches(b));
}

TEST_F(Unconnected, TheEndsAgreeOnTheSmallerMtuAndReadLimit)
{
    Member modest(right, {}, {.mtu = 256, .max_peer_reads = 1});
    for (u32 i = 0; i < 8; i++)
        a.post(modest, wr::read(a.at(0, 1024), modest.at(0, 1024)));
    EXPECT_TRUE(succeeds(a.cq, 8));
    EXPECT_EQ(link.sent(unconnected(op::read_first)).at(0).payload.size(), 256U);
    modest.qp.post(modest.write_to(a, 1024));
    EXPECT_TRUE(succeeds(modest.cq));
    EXPECT_EQ(link.sent(unconnected(op::write_first)).at(0).payload.size(), 256U);
}

// Delivery

TEST_F(Unconnected, EachRequestRunsOnceAndInOrderForItsPeerOnABadNetwork)
{
    link.conditions = {.loss = 0.1, .duplication = 0.1, .reordering = 0.2};
    constexpr u32 rounds = 30;
    for (Member* peer : {&b, &c})
        peer->buffer.write(0, bytes_of(0));
    for (u32 round = 0; round < rounds; round++) {
        b.qp.receive(b.at(8, 3000));
        c.qp.receive(c.at(8, 3000));
        for (Member* peer : {&b, &c}) {
            const u64 result = 4096 + 16 * round + (peer == &c ? 8 : 0);
            a.post(*peer, wr::send(a.at(0, 3000)).immediate(round).unsignaled());
            a.post(*peer, wr::fetch_add(a.at(result, 8), peer->at(0, 8), 1).id(round));
        }
    }
    std::map<Gid, u64> completed;
    for (u32 i = 0; i < 2 * rounds; i++) {
        const Completion completion = next(a.cq);
        EXPECT_EQ(std::tuple(completion.status, completion.id),
                  std::tuple(0U, completed[completion.peer()]++));
    }
    world.run_for(second);
    for (u32 i = 0; i < 2 * rounds; i++)
        EXPECT_EQ(a.buffer.word(4096 + 8 * i), i / 2);
    for (Member* peer : {&b, &c}) {
        EXPECT_EQ(peer->buffer.word(0), rounds);
        const std::vector<Completion> received = peer->cq.drain();
        ASSERT_EQ(received.size(), rounds);
        for (u32 round = 0; round < rounds; round++)
            EXPECT_EQ(be32toh(received[round].immediate), round);
    }
    EXPECT_FALSE(link.sent(op::ceth_sack).empty());
}

TEST_F(Unconnected, SendsThatWerePostedHaveLeftBeforeTheQpStops)
{
    for (const std::string end : {"error", "reset", "destroy"}) {
        auto sender = std::make_unique<Member>(left);
        Member receiver(right);
        ASSERT_TRUE(sender->reaches(receiver));
        u32 posted = 0;
        for (link.log.clear(); link.sent(unconnected(op::send_only)).size() == posted; posted++) {
            ASSERT_LT(posted, 20U) << "no doorbell was held";
            world.run_for(30 * us);
            receiver.qp.receive(receiver.at(0, 64));
            sender->post(receiver, wr::send().inlined(Bytes(8)).unsignaled());
        }
        if (end == "destroy")
            sender.reset();
        else
            check(sender->qp.move_to(end == "error" ? RXE_QPS_ERROR : RXE_QPS_RESET));
        world.settle();
        EXPECT_EQ(receiver.cq.drain().size(), posted) << end;
    }
}

TEST_F(Unconnected, ASlowPeerHoldsUpNoOtherHoweverOftenTheRingWraps)
{
    a.post(b, wr::send().id(1)); // which has no receive
    for (u32 i = 0; i < 3 * a.qp.send_ring.capacity(); i++)
        ASSERT_TRUE(a.reaches(c));
    b.qp.receive({});
    EXPECT_EQ(next(a.cq).id, 1U);
}

TEST_F(Unconnected, ABusyPeerDoesNotStarveTheOthers)
{
    const Region near(a.pd, 4 * mib);
    const Region far(b.pd, 4 * mib);
    link.recording = false;
    ASSERT_TRUE(a.reaches(b) && a.reaches(c) && b.reaches(a));
    for (const u32 room : {~0U, 2 * RXE_MAX_PACKET}) {
        world.room = room;
        a.post(b, wr::write(near.all(), far.all()).id(1));
        b.post(a, wr::read(far.all(), near.all()));
        a.qp.post(a.write_to(c, 30000).id(2));
        EXPECT_EQ(next(a.cq).id, 2U);
        EXPECT_TRUE(succeeds(a.cq));
        EXPECT_TRUE(succeeds(b.cq));
    }
}

TEST_F(Unconnected, AStuckPageHoldsUpOnlyThePeerThatNeedsIt)
{
    const Region lazy(b.pd, 8192, access::all, {.kind = RXE_MEMORY_ON_DEMAND});
    world.faults_stalled = true;
    a.post(b, wr::write(a.at(0, 8192), lazy.all()));
    world.settle();
    EXPECT_TRUE(c.reaches(b));
    EXPECT_TRUE(b.reaches(c));
    EXPECT_TRUE(b.reaches(c));
    EXPECT_TRUE(quiet(a.cq, 3 * second));
    world.faults_stalled = false;
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(same(lazy.bytes(), a.buffer.read(0, 8192)));
}

TEST_F(Unconnected, MoreSendsThanTheWindowOrThePoolHoldsAllComplete)
{
    Member deep(left, {.entries = 2047});
    link.recording = false;
    for (u32 id = 0; id < 4000; id++) {
        check(deep.qp.publish(deep.write_to(b).id(id)));
        if (id == 2000)
            for (u32 turn = 0; turn < 8; turn++)
                check(deep.qp.ring_doorbell());
    }
    check(deep.qp.ring_doorbell());
    for (u32 id = 0; id < 4000; id++)
        ASSERT_EQ(next(deep.cq).id, id);
}

// Errors

TEST_F(Unconnected, ADeadPeerFailsItsOwnRequestsAndTheQpCarriesOn)
{
    ASSERT_TRUE(a.reaches(b));
    link.conditions.cut = true;
    a.qp.post(a.write_to(b).unsignaled());
    a.qp.post(a.write_to(b));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_no_answer));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    link.conditions.cut = false;
    EXPECT_EQ(a.qp.state(), RXE_QPS_RTS);
    EXPECT_TRUE(a.reaches(c));
    EXPECT_TRUE(a.reaches(b));
    EXPECT_EQ(b.incoming(), 1U);
}

TEST_F(Unconnected, ARefusedKeyFailsOneDirectionOfOnePeerEvenIfTheNakIsLost)
{
    const Domain other_pd(right);
    const Region foreign(other_pd, 64);
    const Bytes before = foreign.bytes();
    ASSERT_TRUE(a.reaches(b));
    b.post(a, wr::send()); // waits for a receive all through this
    a.post(c, wr::send());
    link.lose(3, [](const Packet& packet) { return packet.syndrome == syndrome::access; });
    a.post(b, wr::write(a.at(0, 64), foreign.all()));
    a.qp.post(a.write_to(b));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS, RXE_REASON_peer_access));
    EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(same(foreign.bytes(), before));
    EXPECT_EQ(std::tuple(b.qp.state(), b.qp.status().last_failure),
              std::tuple(RXE_QPS_RTS, RXE_REASON_wrong_pd));
    EXPECT_EQ(b.qp.events[RXE_EVENT_QP_ACCESS_ERROR], 0U);

    EXPECT_TRUE(a.reaches(b));
    a.qp.receive({});
    c.qp.receive({});
    EXPECT_TRUE(succeeds(b.cq));
    EXPECT_TRUE(succeeds(a.cq, 2));
}

TEST_F(Unconnected, NoRequestOvertakesAFailedOneThatWasPostedBeforeIt)
{
    Member deep(left, {.entries = 1023, .max_peers = 1});
    ASSERT_TRUE(deep.reaches(b));
    b.qp.receive({});
    check(deep.qp.publish(deep.to(b.qp, wr::write(with_key(deep.at(0, 8), 1), b.at(0, 8)))));
    // Several turns' worth, of which the later ones want the failed connection's place.
    for (u32 i = 0; i < 900; i++)
        check(deep.qp.publish(deep.write_to(i < 600 ? c : a).unsignaled()));
    deep.post(b, wr::send().id(1));
    EXPECT_TRUE(fails(deep.cq, RXE_WC_LOCAL_PROTECTION));
    deep.post(b, wr::send().immediate(2));
    EXPECT_TRUE(fails(deep.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(succeeds(deep.cq));
    EXPECT_EQ(be32toh(next(b.cq).immediate), 2U);
}

TEST_F(Unconnected, APeerThatLacksTheTransportFailsWithinSecondsWhateverTheTimeout)
{
    Endpoint rc(right);
    Endpoint ud(right, {.type = RXE_QP_UD});
    rc.qp.connect(left.address, a.qp.number());
    ud.qp.connect(left.address, 0);
    for (const u32 qpn : {rc.qp.number(), ud.qp.number(), 0x999U}) {
        const u64 start = world.now();
        a.qp.post(wr::send().to_peer(a.handle_for(right.address, qpn), default_qkey));
        EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_no_unconnected_peer));
        EXPECT_LT(world.now() - start, 1200 * ms);
    }
    EXPECT_EQ(rc.qp.state(), RXE_QPS_RTS);

    a.qp.start({.timeout = 31});
    const u64 start = world.now();
    a.post(ud, wr::send());
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_no_unconnected_peer));
    EXPECT_LT(world.now() - start, 4200 * ms);
    link.conditions.no_route = true;
    a.post(b, wr::send());
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_no_answer_no_route));
}

TEST_F(Unconnected, ItTakesNoPacketOfAnotherTransportOrForAnotherAddress)
{
    for (const u8 opcode : {op::send_only, static_cast<u8>(op::ud | op::send_only), op::cnp})
        link.inject(build({.source = ipv4(9), .destination = right.address},
                          {.opcode = opcode, .qpn = b.qp.number()}));
    world.settle();
    EXPECT_EQ(right.count(RXE_COUNT_drop_wrong_peer), 3U);
    rxe_qp_attributes elsewhere = b.qp.attributes_for(ipv4(9), 0, {});
    elsewhere.path = third.path_to(third.address);
    elsewhere.state = RXE_QPS_RTS;
    check(b.qp.move_to(RXE_QPS_RESET));
    check(b.qp.modify(elsewhere, RXE_QP_STATE | RXE_QP_PATH));
    EXPECT_TRUE(forge_connect(b, 5, 1).empty());
    EXPECT_EQ(right.count(RXE_COUNT_drop_wrong_peer), 4U);
}

TEST_F(Unconnected, ABrokenRingOrAFullCqFailsTheWholeQp)
{
    b.qp.receive_ring.header().producer = ~0U;
    a.post(b, wr::send());
    EXPECT_NE(next(a.cq).status, RXE_WC_SUCCESS);
    EXPECT_TRUE(failed_because(b.qp, RXE_REASON_ring_index));
    EXPECT_EQ(b.qp.events[RXE_EVENT_QP_FATAL], 1U);

    for (u32 i = 0; i <= a.cq.capacity; i++) {
        a.qp.post(a.write_to(c));
        world.run_for(50 * us);
    }
    EXPECT_TRUE(failed_because(a.qp, RXE_REASON_cq_overflow));
    world.settle();
    EXPECT_EQ(c.incoming(), 0U);
}

// Receives

TEST_F(UnconnectedIpv6, ACompletionNamesItsSenderWellEnoughToAnswer)
{
    Srq srq(b.pd);
    Qp server(b.pd, b.cq, Member::unconnected({.srq = &srq}));
    server.start();
    for (Member* client : {&a, &c}) {
        srq.receive(b.at(0, 5000));
        client->qp.receive({});
    }
    a.qp.post(a.to(server, wr::send(a.at(0, 5000))));
    c.qp.post(c.to(server, wr::write(c.at(0, 8), b.at(8000, 8)).immediate(1)));
    world.settle();
    for (const Completion& request : b.cq.drain())
        server.post(wr::send().to_peer(b.handle_for(request.peer(), request.source_qpn), default_qkey));
    EXPECT_TRUE(succeeds(b.cq, 2));
    EXPECT_TRUE(succeeds(a.cq, 2));
    EXPECT_TRUE(succeeds(c.cq, 2));
}

TEST_F(Unconnected, MessagesOfTwoPeersFillTwoReceivesAtOnce)
{
    b.qp.receive(b.at(0, 8000), 0);
    b.qp.receive(b.at(8000, 8000), 8000);
    link.lose(1, unconnected(op::send_middle));
    a.post(b, wr::send(a.at(0, 8000)));
    c.post(b, wr::send(c.at(0, 8000)));
    for (const Member* sender : {&c, &a}) {
        const Completion completion = next(b.cq);
        EXPECT_EQ(std::tuple(completion.peer(), completion.source_qpn),
                  std::tuple(sender->node.address, sender->qp.number()));
        EXPECT_TRUE(same(b.buffer.read(completion.id, 8000), sender->buffer.read(0, 8000)));
    }
}

TEST_F(Unconnected, AReceiveThatAVanishedPeerHadBegunServesTheNextMessageOrIsFlushed)
{
    for (const u64 id : {1, 2}) {
        b.qp.receive(b.at(0, 8000), id);
        link.lose(~0U, unconnected(op::send_last));
        a.post(b, wr::send(a.at(0, 8000)));
        EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED));
        EXPECT_TRUE(quiet(b.cq));
        if (id == 1)
            c.post(b, wr::send(c.at(0, 100)));
        else
            check(b.qp.move_to(RXE_QPS_ERROR));
        const Completion completion = next(b.cq);
        EXPECT_EQ(std::tuple(completion.id, completion.status),
                  std::tuple(id, id == 1 ? RXE_WC_SUCCESS : RXE_WC_FLUSHED));
    }
}

TEST_F(Unconnected, AMessageThatOutgrowsItsReceiveFailsOnlyThatReceive)
{
    b.qp.receive(b.at(0, 10));
    b.qp.receive(b.at(0, 10));
    a.post(b, wr::send(a.at(0, 11)));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_LENGTH));
    c.post(b, wr::send(c.at(0, 10)));
    EXPECT_TRUE(succeeds(b.cq));
}

TEST_F(Unconnected, ASendBehindAFailureIsFlushedHoweverLongItWaitsInTheRing)
{
    Member small(left, {.entries = 3});
    small.post(b, wr::write(small.at(0, 8), small.at(0, 8)).id(1)); // the key is not the peer's
    for (u32 i = 0; i < 4; i++) // these fill the slots, as their peer has no receives
        small.post(c, wr::send());
    small.qp.post(small.write_to(b).id(2));
    EXPECT_TRUE(fails(small.cq, RXE_WC_REMOTE_ACCESS));
    EXPECT_TRUE(quiet(small.cq, 20 * second));

    for (u32 i = 0; i < 4; i++)
        c.qp.receive({});
    for (u32 i = 0; i < 5; i++) {
        const Completion completion = next(small.cq);
        EXPECT_EQ(completion.status, completion.id == 2 ? RXE_WC_FLUSHED : RXE_WC_SUCCESS);
    }
}

// Who may send

TEST_F(Unconnected, AWrongQkeyFailsInOneRoundTrip)
{
    const u64 start = world.now();
    a.qp.post(a.to(b.qp, wr::send(), default_qkey + 1));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST, RXE_REASON_peer_wrong_qkey));
    EXPECT_LT(world.now() - start, 3 * link.conditions.delay);

    a.qp.post(a.to(b.qp, a.write_to(b), 1U << 31)); // the QP's own
    EXPECT_TRUE(succeeds(a.cq));
    b.qp.receive({});
    a.qp.post(a.to(b.qp, wr::send(), default_qkey + 1));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_INVALID_REQUEST, RXE_REASON_peer_wrong_qkey));
    EXPECT_TRUE(quiet(b.cq));
}

TEST_F(Unconnected, TheQpsAccessFlagsApply)
{
    b.qp.start({.access = access::read});
    a.qp.post(a.write_to(b));
    EXPECT_TRUE(fails(a.cq, RXE_WC_REMOTE_ACCESS));
    a.post(b, wr::read(a.at(0, 8), b.at(0, 8)));
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Unconnected, ASenderWithoutTheKeyCostsNoMemoryAndDrawsNoLongerAnswer)
{
    ASSERT_TRUE(a.reaches(b));
    const u64 id = link.sent(unconnected(op::write_only)).at(0).connection;
    b.qp.receive(b.at(0, 8));
    world.settle();
    world.on_allocate = [](const void*, u64) { ADD_FAILURE() << "it allocated"; };
    for (u32 stranger = 0; stranger < 20; stranger++) {
        const std::vector<Sent> refusal = forge_connect(b, stranger, stranger, stranger);
        ASSERT_EQ(refusal.size(), 1U);
        EXPECT_EQ(SetupPayload::of(refusal[0]).kind, SetupPayload::wrong_qkey);
        // Not even a connection's id is of use from another address.
        const Packet request{.opcode = unconnected(op::send_only), .psn = 1, .connection = id + stranger};
        EXPECT_EQ(opcodes(forge(b, a.qp.number(), request)), std::vector{op::reset});
        for (const u8 opcode : {op::close, op::reset, op::ceth_hello, op::ceth_cnp, unconnected(op::ack)})
            EXPECT_TRUE(forge(b, a.qp.number(), {.opcode = opcode, .connection = id}).empty());
    }
    world.on_allocate = {};
    EXPECT_EQ(std::tuple(b.incoming(), right.count(RXE_COUNT_drop_qkey)), std::tuple(1U, 20U));
    EXPECT_FALSE(b.cq.poll());
}

TEST_F(Unconnected, AFloodWithoutTheKeyDrawsFewAnswersAndKeepsNobodyOut)
{
    u64 answers = 0;
    for (u32 stranger = 0; stranger < 400; stranger++) // for 200 ms
        answers += forge_connect(b, stranger, 1, 0).size();
    EXPECT_NEAR(answers, 64 + 50, 2);
    const u64 start = world.now();
    EXPECT_TRUE(a.reaches(b));
    EXPECT_LT(world.now() - start, ms);
}

// First contact

TEST_F(Unconnected, FirstContactTakesOneMoreRoundTrip)
{
    link.conditions.delay = ms;
    for (const u64 round_trips : {2, 1}) {
        const u64 start = world.now();
        EXPECT_TRUE(a.reaches(b));
        EXPECT_EQ((world.now() - start) / (2 * ms), round_trips);
    }
    EXPECT_EQ(opcodes(link.log),
              (std::vector{op::setup, op::setup, unconnected(op::write_only), unconnected(op::ack),
                           unconnected(op::write_only), unconnected(op::ack)}));
    for (const Sent& packet : link.log)
        EXPECT_EQ(packet.version, 1U);
}

TEST_F(Unconnected, ALostOrRepeatedHandshakeMakesOneConnection)
{
    link.lose(2, [](const Packet& packet) { return (packet.source_qpn & from_initiator) != 0; });
    link.lose(2, op::setup);
    link.conditions.duplication = 1;
    EXPECT_TRUE(a.reaches(b));
    EXPECT_EQ(right.count(RXE_COUNT_connections_accepted), 1U);
}

TEST_F(Unconnected, ConnectionsFindTheOffloadedFormAndHeedEcn)
{
    ASSERT_TRUE(a.reaches(b));
    link.conditions.marking = 1;
    link.log.clear();
    a.qp.post(a.write_to(b, 20000));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_NE(link.sent(unconnected(op::write_middle)).at(0).envelope.udp_checksum, 0);
    EXPECT_FALSE(link.sent(op::ceth_sack).empty());
}

TEST_F(Unconnected, TwoQpsOfOneHostBuildNoPackets)
{
    Member neighbour(left);
    ASSERT_TRUE(a.reaches(neighbour));
    link.log.clear();
    a.qp.post(a.write_to(neighbour, 5000));
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(link.log.empty());
}

// State

TEST_F(Unconnected, StateIsChargedToTheQpsOwnerAndGoesWhenIdle)
{
    const Request request = a.to(b.qp, wr::read(a.at(0, 9000), b.at(0, 9000)));
    const u64 at_rest = world.allocated_bytes;
    std::map<const rxe_lane*, u64> charged;
    world.on_allocate = [&](const void*, u64 size) { charged[this_cpu().payer] += size; };
    link.lose(1, unconnected(op::read_middle));
    a.qp.post(request);
    EXPECT_TRUE(succeeds(a.cq));
    world.on_allocate = {};
    EXPECT_FALSE(charged.contains(nullptr));
    EXPECT_GT(std::min(charged[&a.qp], charged[&b.qp]), 1024U);

    world.run_for(4900 * ms);
    EXPECT_EQ(std::tuple(a.outgoing(), b.incoming()), std::tuple(1U, 1U));
    world.run_for(200 * ms);
    EXPECT_EQ(world.allocated_bytes, at_rest);
    world.run_for(60 * second);
    const u64 runs = a.qp.runs + b.qp.runs;
    world.run_for(600 * second);
    EXPECT_EQ(a.qp.runs + b.qp.runs, runs);
}

TEST_F(Unconnected, AVanishedInitiatorsStateExpires)
{
    ASSERT_TRUE(a.reaches(b));
    link.conditions.cut = true;
    world.run_for(29 * second);
    EXPECT_EQ(b.incoming(), 1U);
    world.run_for(2 * second);
    EXPECT_EQ(b.incoming(), 0U);
}

TEST_F(Unconnected, AQpReachesMorePeersThanItsLimitByClosingIdleConnections)
{
    Member small(left, {.entries = 7, .max_peers = 2});
    std::deque<Member> peers;
    for (u32 i = 0; i < 8; i++)
        peers.emplace_back(right, QpOptions{.entries = 1});
    for (const Member& peer : peers) {
        EXPECT_TRUE(small.reaches(peer));
        EXPECT_LE(small.outgoing(), 2U);
    }
    // Busy connections are bounded by the queue's depth instead, so that no request waits for a place.
    small.post(b, wr::send());
    small.post(c, wr::send());
    for (u32 round = 0; round < 3; round++) {
        for (u32 i = 0; i < 8; i++)
            small.qp.post(small.write_to(peers[i]));
        EXPECT_TRUE(succeeds(small.cq, 8));
        EXPECT_LE(small.outgoing(), 8U);
    }
}

TEST_F(Unconnected, AnIdlePeerMakesRoomAndLosesNothing)
{
    Member small(right, {.max_peers = 1});
    for (u32 round = 0; round < 3; round++) {
        EXPECT_TRUE(a.reaches(small));
        EXPECT_TRUE(c.reaches(small));
        EXPECT_EQ(small.incoming(), 1U);
    }
    EXPECT_EQ(right.count(RXE_COUNT_connections_accepted), 6U);
}

TEST_F(Unconnected, AStrangerCannotPushOutALivePeer)
{
    Member small(right, {.max_peers = 1});
    ASSERT_TRUE(a.reaches(small));
    c.qp.post(c.write_to(small));
    for (u32 round = 0; round < 20; round++) {
        EXPECT_EQ(SetupPayload::of(forge_connect(small, round, round).at(0)).kind, SetupPayload::full);
        world.run_for(100 * ms);
        EXPECT_TRUE(a.reaches(small));
    }
    EXPECT_TRUE(fails(c.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_peer_full));

    // Nor one that is silent while it has a request outstanding.
    small.qp.start({.min_rnr_timer = 0});
    world.settle();
    a.post(small, wr::send());
    world.settle();
    c.qp.post(c.write_to(small));
    EXPECT_TRUE(fails(c.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_peer_full));
    small.qp.receive({});
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_EQ(right.count(RXE_COUNT_connections_accepted), 2U);
}

TEST_F(Unconnected, SendersWithTheKeyGetFourPlacesEachAndTheLimitInAll)
{
    for (u64 nonce = 0; nonce < 10; nonce++)
        forge_connect(b, 5, nonce);
    EXPECT_EQ(b.incoming(), 4U);
    for (u32 qpn = 100; qpn < 200; qpn++)
        forge_connect(b, qpn, 1);
    EXPECT_EQ(b.incoming(), QpOptions{}.max_peers);
    EXPECT_TRUE(b.reaches(a));
}

TEST_F(Unconnected, AShortageOfMemoryOnlyDelaysFirstContact)
{
    const Request request = a.write_to(b);
    world.allocation_failures = 1;
    a.qp.post(request);
    EXPECT_TRUE(quiet(a.cq, 100 * ms));
    world.allocation_failures = 0.3;
    EXPECT_TRUE(succeeds(a.cq));
    world.allocation_failures = 0;
}

// Restarts

TEST_F(Unconnected, NoOldPacketRunsAgainAfterEitherEndHasForgotten)
{
    const std::array<std::function<void()>, 4> ways{
        [&] { b.qp.start(); },
        [&] { a.qp.start(); },
        [&] { world.run_for(6 * second); },
        [&] {
            link.lose(1, op::close);
            a.qp.start();
        },
    };
    for (const auto& forget : ways) {
        link.log.clear();
        b.buffer.write(0, bytes_of(0));
        a.post(b, wr::fetch_add(a.at(0, 8), b.at(0, 8), 1));
        EXPECT_TRUE(succeeds(a.cq));
        const std::vector<Sent> old = link.log;
        forget();
        world.settle();
        replay_all(old);
        replay_all(old);
        EXPECT_EQ(b.buffer.word(0), 1U);

        // The new request has the same PSN as the old one, whose response must not pass for its own.
        link.lose(1, unconnected(op::fetch_add));
        a.post(b, wr::fetch_add(a.at(0, 8), b.at(0, 8), 1));
        world.settle();
        replay_all(old);
        EXPECT_TRUE(succeeds(a.cq));
        EXPECT_EQ(std::tuple(a.buffer.word(0), b.buffer.word(0)), std::tuple(1U, 2U));
        world.run_for(31 * second);
    }
}

TEST_F(Unconnected, ALateRequestFromBeforeARestartDoesNotRunAfterNewOnes)
{
    ASSERT_TRUE(a.reaches(b));
    b.qp.receive({});
    link.lose(1, unconnected(op::send_only));
    link.lose(1, op::close);
    a.post(b, wr::send());
    a.qp.start();
    ASSERT_TRUE(a.reaches(b));
    replay_all(link.sent(unconnected(op::send_only)));
    EXPECT_TRUE(quiet(b.cq));
}

TEST_F(Unconnected, ARequestIsNotSentAgainToATargetThatHasRestarted)
{
    ASSERT_TRUE(a.reaches(b));
    b.buffer.write(0, bytes_of(0));
    link.lose(1, unconnected(op::atomic_ack));
    link.lose(1, op::close);
    a.post(b, wr::fetch_add(a.at(0, 8), b.at(0, 8), 1));
    world.settle();
    b.qp.start();
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_peer_closed));
    EXPECT_EQ(b.buffer.word(0), 1U);
    EXPECT_TRUE(a.reaches(b));
}

TEST_F(Unconnected, AQpThatGoesAcknowledgesWhatItHasRunAndFailsTheRestAtOnce)
{
    auto leaving = std::make_unique<Member>(right);
    ASSERT_TRUE(leaving->reaches(a));
    link.lose(~0U, [](const Packet& packet) { return packet.is_response(); });
    a.qp.post(a.write_to(*leaving));
    a.post(*leaving, wr::send());
    world.settle();
    leaving.reset();
    const u64 start = world.now();
    EXPECT_TRUE(succeeds(a.cq));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_peer_closed));
    EXPECT_LT(world.now() - start, ms);
    world.settle();
    EXPECT_EQ(a.incoming() + a.outgoing(), 0U);
}

TEST_F(Unconnected, ThePlacesOfAPeerThatRestartsOftenComeFree)
{
    link.lose(~0U, op::close);
    link.lose(6, unconnected(op::write_only));
    link.conditions.drops_hellos = true;
    for (u32 restart = 0; restart < 6; restart++) {
        a.qp.post(a.write_to(b));
        world.run_for(15 * ms);
        a.qp.start();
    }
    EXPECT_TRUE(a.reaches(b));
    EXPECT_EQ(b.incoming(), 1U);
}

// Fault injection

TEST_F(Unconnected, AnInjectedErrorFailsOnePeersRequests)
{
    for (const rxe_wc_status status :
         {RXE_WC_RETRY_EXCEEDED, RXE_WC_LOCAL_PROTECTION, RXE_WC_REMOTE_ACCESS, RXE_WC_REMOTE_OPERATION}) {
        check(fault::set_own(a.qp, {fault::complete(status).on(RXE_FAULT_OP_READ)}));
        check(a.qp.publish(a.to(b.qp, wr::read(a.at(0, 8), b.at(0, 8)))));
        a.qp.post(a.write_to(b));
        const Completion failure = next(a.cq);
        EXPECT_EQ(std::tuple(failure.status, failure.reason, failure.opcode),
                  std::tuple(status, RXE_REASON_injected, RXE_WC_READ));
        EXPECT_TRUE(fails(a.cq, RXE_WC_FLUSHED));
        EXPECT_TRUE(a.reaches(c));
        EXPECT_TRUE(a.reaches(b));
    }
    EXPECT_EQ(a.qp.status().injected_faults, 4U);
}

TEST_F(Unconnected, RulesCountTheRequestsOfAllPeers)
{
    fault::add(right, fault::complete(RXE_WC_LOCAL_PROTECTION).on(RXE_FAULT_OP_RECV).nth(2));
    for (u32 i = 0; i < 3; i++)
        b.qp.receive({});
    a.post(b, wr::send());
    EXPECT_TRUE(succeeds(b.cq));
    c.post(b, wr::send()); // with the same PSN
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_PROTECTION, RXE_REASON_injected));
    EXPECT_TRUE(fails(c.cq, RXE_WC_REMOTE_OPERATION));
    a.post(b, wr::send());
    EXPECT_TRUE(succeeds(a.cq, 2));
}

TEST_F(Unconnected, InjectedLossesDelaysRnrNaksAndStallsAreSurvived)
{
    for (const fault::Rule& rule :
         {fault::drop(), fault::delay(5 * ms), fault::Rule(RXE_FAULT_RNR), fault::stall(50 * ms)}) {
        fault::add(right, rule);
        b.qp.receive(b.at(0, 3000));
        a.post(b, wr::send(a.at(0, 3000)));
        EXPECT_TRUE(succeeds(a.cq));
        EXPECT_TRUE(succeeds(b.cq));
        EXPECT_EQ(fault::list(right).at(0).fired, 1U);
        fault::clear(right);
    }
    check(fault::set_own(a.qp, {fault::stall(50 * ms)}));
    a.qp.post(a.write_to(c));
    EXPECT_TRUE(quiet(a.cq, 45 * ms));
    EXPECT_TRUE(succeeds(a.cq));
}

TEST_F(Unconnected, AnInjectedFatalEventFailsTheWholeQp)
{
    b.post(c, wr::send());
    fault::add(right, fault::event(RXE_EVENT_SQ_DRAINED));
    fault::add(right, fault::event(RXE_EVENT_QP_ACCESS_ERROR));
    fault::add(right, fault::event(RXE_EVENT_QP_FATAL).on(RXE_FAULT_OP_WRITE));
    a.qp.post(a.write_to(b));
    EXPECT_TRUE(fails(a.cq, RXE_WC_RETRY_EXCEEDED, RXE_REASON_peer_closed));
    EXPECT_TRUE(fails(b.cq, RXE_WC_FLUSHED));
    EXPECT_TRUE(failed_because(b.qp, RXE_REASON_injected));
    EXPECT_EQ(b.qp.events[RXE_EVENT_QP_FATAL], 1U);
}

} // namespace
} // namespace native
