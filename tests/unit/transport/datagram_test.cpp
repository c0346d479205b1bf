// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// UD and GSI: address handles, Q_Keys, the GRH and multicast.
#include <cstring>
#include <deque>

#include "unit/fixture.h"

namespace native {
namespace {

constexpr QpOptions datagrams{.type = RXE_QP_UD};

class Ud : public Connected {
protected:
    explicit Ud(Gid (*address)(u8) = ipv4) : Connected(datagrams, address) {}

    Request to_b(u32 size) const
    {
        return wr::send(a.at(0, size)).to(handle.number, b.qp.number(), default_qkey);
    }

    const AddressHandle handle{a.pd, right.address};
};

class UdOverIpv6 : public Ud {
protected:
    UdOverIpv6() : Ud(ipv6) {}
};

TEST_F(Ud, AMessageArrivesBehindItsGrhAndNamesItsSender)
{
    for (const u32 size : {0, 1, 333, 4096}) {
        b.qp.receive({b.at(0, 17), b.at(17, grh_bytes + size - 17)});
        EXPECT_TRUE(does(to_b(size).immediate(size)));
        const Completion got = next(b.cq);
        EXPECT_EQ(
            std::tuple(got.status, got.length, got.source_qpn, got.flags, be32toh(got.immediate)),
            std::tuple(RXE_WC_SUCCESS, grh_bytes + size, a.qp.number(), RXE_WC_GRH | RXE_WC_WITH_IMM, size));
        EXPECT_EQ(got.service_level, RXE_WC_IPV4);
        EXPECT_TRUE(same(b.buffer.read(grh_bytes, size), a.buffer.read(0, size)));
    }
}

TEST_F(Ud, TheGrhEndsInAValidIpv4HeaderHoweverThePacketTravelled)
{
    link.conditions.unsegmented = true;
    Endpoint neighbour(left, datagrams);
    neighbour.qp.connect({}, 0);
    for (Endpoint* receiver : {&b, &neighbour}) {
        const AddressHandle address(a.pd, receiver->node.address);
        for (u32 i = 0; i < 3; i++) {
            receiver->qp.receive(receiver->at(200 * i, 200));
            a.qp.publish(wr::send(a.at(0, 100)).to(address.number, receiver->qp.number(), default_qkey));
        }
        a.qp.ring_doorbell();
        ASSERT_TRUE(succeeds(receiver->cq, 3));
        for (u32 i = 0; i < 3; i++) {
            const Bytes header = receiver->buffer.read(200 * i + 20, 20);
            EXPECT_EQ(std::tuple(header[0], header[2], header[3]),
                      std::tuple(0x45, 0, 20 + 8 + 12 + 8 + 100 + 4));
            EXPECT_EQ(internet_checksum(header.data(), 20), 0);
            EXPECT_EQ(std::tuple(header[15], header[19]), std::tuple(1, receiver->node.address[15]));
        }
    }
}

TEST_F(UdOverIpv6, TheGrhIsTheIpv6Header)
{
    b.qp.receive(b.at(0, 200));
    EXPECT_TRUE(does(to_b(100)));
    EXPECT_EQ(next(b.cq).service_level, RXE_WC_IPV6);
    const Frame frame = build(link.log.at(0).envelope, link.log[0]);
    EXPECT_TRUE(same(b.buffer.read(0, grh_bytes), part(frame.network_headers(), 0, grh_bytes)));
}

// Each change of path ends a burst, so these take several turns.
TEST_F(Ud, AListForSeveralPathsHasLeftBeforeTheQpStops)
{
    const AddressHandle elsewhere(a.pd, ipv4(9));
    for (u32 n = 0; n < 20; n++) {
        check(a.qp.publish(to_b(8)));
        check(a.qp.publish(to_b(8).to(elsewhere.number, 0x999, default_qkey)));
    }
    check(a.qp.ring_doorbell());
    check(a.qp.move_to(RXE_QPS_ERROR));
    EXPECT_EQ(link.sent(op::ud | op::send_only).size(), 40U);
    EXPECT_TRUE(succeeds(a.cq, 40));
}

TEST_F(Ud, AWrongQkeyOrAMissingReceiveIsACountedDrop)
{
    EXPECT_TRUE(does(to_b(8)));
    world.settle();
    EXPECT_EQ(right.count(RXE_COUNT_drop_no_receive), 1U);
    b.qp.receive(b.at(0, 200));
    EXPECT_TRUE(does(to_b(8).to(handle.number, b.qp.number(), default_qkey + 1)));
    EXPECT_TRUE(quiet(b.cq));
    EXPECT_EQ(right.count(RXE_COUNT_drop_qkey), 1U);
}

TEST_F(Ud, AQkeyWithItsTopBitSetStandsForTheQpsOwn)
{
    EXPECT_TRUE(does(to_b(8).to(handle.number, b.qp.number(), 0x80000000)));
    EXPECT_EQ(link.log.at(0).qkey, default_qkey);
}

TEST_F(Ud, AMessageTooLongForItsReceiveIsDropped)
{
    const Bytes beyond = b.buffer.read(139, 100);
    b.qp.receive(b.at(0, 139));
    EXPECT_TRUE(does(to_b(100)));
    EXPECT_TRUE(quiet(b.cq));
    EXPECT_TRUE(same(b.buffer.read(139, 100), beyond));
}

TEST_F(Ud, AReceiveWithABadKeyIsAProtectionError)
{
    b.qp.receive(with_key(b.at(0, 200), 0));
    EXPECT_TRUE(does(to_b(100)));
    EXPECT_TRUE(fails(b.cq, RXE_WC_LOCAL_PROTECTION));
}

TEST_F(Ud, AMessageLongerThanThePortsMtuSendsNothingAndSucceeds) // C10-93.1.1
{
    rxe_engine_set_mtu(left.engine(), 1024);
    EXPECT_TRUE(does(to_b(1025)));
    EXPECT_TRUE(link.log.empty());
    EXPECT_TRUE(does(to_b(1024)));
    EXPECT_EQ(link.log.size(), 1U);
}

TEST_F(Ud, ASendHasCompletedWhenItsPostReturns)
{
    for (u32 i = 0; i < 50; i++) {
        a.qp.post(to_b(8));
        ASSERT_TRUE(a.cq.poll());
    }
}

TEST_F(Ud, OnlySendsAreAllowed)
{
    Request write = to_b(8);
    write.work.opcode = RXE_WR_WRITE;
    EXPECT_TRUE(rejects(write, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_opcode));
    EXPECT_TRUE(rejects(to_b(8).invalidating(1), RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_opcode));
}

TEST_F(Ud, AStaleForeignOrMadeUpHandleGivesAnErrorCompletion)
{
    const u32 stale = AddressHandle(a.pd, right.address).number;
    const AddressHandle successor(a.pd, right.address);
    const Domain other(left);
    const AddressHandle foreign(other, right.address);
    for (const u32 number : {stale, foreign.number, handle.number ^ 0x5555, 0xffffffff})
        EXPECT_TRUE(rejects(to_b(8).to(number, b.qp.number(), default_qkey), RXE_WC_LOCAL_QP_OPERATION,
                            RXE_REASON_wqe_address));
}

TEST_F(Ud, AHandleMayBeDestroyedWhileSendsWaitToUseIt)
{
    link.conditions.push_back = 1;
    {
        const AddressHandle brief(a.pd, right.address);
        a.qp.post(to_b(8).to(brief.number, b.qp.number(), default_qkey));
    }
    link.conditions.push_back = 0;
    EXPECT_TRUE(a.cq.await());
    for (const Sent& packet : link.log)
        EXPECT_EQ(packet.envelope.destination, right.address);
}

TEST_F(Ud, NoAddressIsTakenFromTheRing)
{
    Request request = to_b(8).to(0, b.qp.number(), default_qkey);
    const rxe_path path = left.path_to(right.address);
    std::memcpy(request.work.datagram.spare, &path, sizeof path);
    EXPECT_TRUE(rejects(request, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_address));
}

TEST_F(Ud, OneSenderReachesThreeQpsThroughThreeExtendedHandles)
{
    std::deque<Endpoint> receivers;
    std::deque<AddressHandle> handles;
    for (Node* node : {&right, &left, &right}) {
        Endpoint& receiver = receivers.emplace_back(*node, datagrams);
        receiver.qp.connect({}, 0);
        receiver.qp.receive(receiver.at(0, 200));
        handles.emplace_back(a.pd, node->address, receiver.qp.number());
        Request request = to_b(8).to(handles.back().number, 0, default_qkey).immediate(receiver.qp.number());
        request.work.datagram.flags = RXE_DATAGRAM_HANDLE_QPN;
        a.qp.publish(request);
    }
    a.qp.ring_doorbell();
    EXPECT_TRUE(succeeds(a.cq, 3));
    for (Endpoint& receiver : receivers)
        EXPECT_EQ(be32toh(next(receiver.cq).immediate), receiver.qp.number());
}

TEST_F(Ud, AHandlesQpnIsUsedOnlyOnRequestAndOnlyIfItHasOne)
{
    const AddressHandle extended(a.pd, right.address, 0x123456);
    EXPECT_TRUE(does(to_b(8).to(extended.number, 0x42, default_qkey)));
    EXPECT_EQ(link.log.at(0).qpn, 0x42U);

    Request request = to_b(8);
    request.work.datagram.flags = RXE_DATAGRAM_HANDLE_QPN;
    EXPECT_TRUE(rejects(request, RXE_WC_LOCAL_QP_OPERATION, RXE_REASON_wqe_no_qpn));
    EXPECT_EQ(error_of([&] { const AddressHandle wide(a.pd, right.address, 0x1000000); }), -EINVAL);
}

TEST_F(Ud, PushBackAndAMissingRouteNeverFailASend)
{
    link.conditions.push_back = 0.5;
    for (u32 i = 0; i < 40; i++) {
        b.qp.receive(b.at(0, 200));
        a.qp.post(to_b(8).immediate(i));
    }
    EXPECT_TRUE(succeeds(a.cq, 40));
    for (u32 i = 0; i < 40; i++)
        EXPECT_EQ(be32toh(next(b.cq).immediate), i);
    link.conditions.no_route = true;
    EXPECT_TRUE(does(to_b(8)));
    EXPECT_EQ(left.count(RXE_COUNT_drop_no_route), 1U);
}

TEST_F(TwoHosts, TheGsiQpIsNumberOneAndServesKernelClients)
{
    const QpOptions gsi{.type = RXE_QP_GSI, .kernel = true};
    Endpoint a(left, gsi);
    Endpoint b(right, gsi);
    EXPECT_EQ(a.qp.number(), 1U);
    EXPECT_NE(error_of([&] { const Qp another(a.pd, a.cq, gsi); }), 0);
    connect(a.qp, b.qp);
    rxe_qp_attributes attributes{};
    attributes.qkey = 0x80010000;
    ASSERT_EQ(a.qp.modify(attributes, RXE_QP_QKEY) + b.qp.modify(attributes, RXE_QP_QKEY), 0);

    right.vlan = 12;
    b.qp.receive(b.at(0, grh_bytes + 256));
    Request request = wr::send(a.at(0, 256)).to(0, 1, 0x80010000);
    request.path = left.path_to(right.address);
    a.qp.post(request);
    request.path.reset(); // the engine has its own copy
    const Completion got = next(b.cq);
    EXPECT_EQ(std::tuple(got.status, got.source_qpn, got.vlan, got.port),
              std::tuple(RXE_WC_SUCCESS, 1U, 12, 1));
    EXPECT_EQ(got.lane, &b.qp);
}

using Multicast = Ud;

TEST_F(Multicast, EveryAttachedQpOnEveryHostGetsOneCopy)
{
    const Gid group = ipv4_group(1);
    std::deque<Endpoint> members;
    for (Node* node : {&left, &right, &right}) {
        Endpoint& member = members.emplace_back(*node, datagrams);
        member.qp.connect({}, 0);
        for (u32 i = 0; i < 3; i++)
            member.qp.receive(member.at(0, 200));
        EXPECT_EQ(member.qp.attach(group), 0);
        EXPECT_EQ(member.qp.attach(group), 0);
    }
    b.qp.receive(b.at(0, 200));
    const AddressHandle address(a.pd, group);
    const Request request = to_b(100).to(address.number, multicast_qpn, default_qkey);

    EXPECT_TRUE(does(request));
    EXPECT_TRUE(quiet(b.cq));
    for (Endpoint& member : members) {
        EXPECT_EQ(member.cq.drain().size(), 1U);
        EXPECT_TRUE(same(member.buffer.read(grh_bytes, 100), a.buffer.read(0, 100)));
    }

    EXPECT_EQ(members[1].qp.detach(group), 0);
    EXPECT_TRUE(does(request));
    EXPECT_TRUE(succeeds(members[2].cq));
    EXPECT_TRUE(quiet(members[1].cq));
    EXPECT_EQ(members[2].qp.detach(group), 0);
    EXPECT_TRUE(right.groups.empty());
}

TEST_F(UdOverIpv6, MulticastReachesOnlyItsOwnGroup)
{
    ASSERT_EQ(b.qp.attach(ipv6_group(1)), 0);
    right.groups.push_back(ipv6_group(2)); // as if another program had joined it
    b.qp.receive(b.at(0, 200));
    for (const u16 number : {u16{2}, u16{1}}) {
        const AddressHandle address(a.pd, ipv6_group(number));
        EXPECT_TRUE(does(to_b(number).to(address.number, multicast_qpn, default_qkey)));
    }
    EXPECT_EQ(next(b.cq).length, grh_bytes + 1);
    EXPECT_EQ(right.count(RXE_COUNT_drop_no_qp), 1U);
    right.groups.pop_back();
}

TEST_F(Multicast, RefusalsLeaveNothingBehind)
{
    Qp connected(b.pd, b.cq);
    EXPECT_EQ(connected.attach(ipv4_group(1)), -EINVAL);
    EXPECT_EQ(b.qp.detach(ipv4_group(1)), -EINVAL);
    right.join_error = -ENODEV;
    EXPECT_EQ(b.qp.attach(ipv4_group(1)), -ENODEV);
    EXPECT_EQ(b.qp.detach(ipv4_group(1)), -EINVAL);
}

TEST_F(Multicast, GroupsAndTheirMembersAreLimited)
{
    std::deque<Qp> members;
    for (u32 i = 0; i < RXE_MAX_GROUP_QPS; i++)
        ASSERT_EQ(members.emplace_back(b.pd, b.cq, datagrams).attach(ipv4_group(0)), 0);
    EXPECT_EQ(b.qp.attach(ipv4_group(0)), -ENOMEM);
    EXPECT_EQ(b.qp.detach(ipv4_group(0)), -EINVAL);

    // Past the wrappers, whose lists would make this quadratic.
    const auto group = [](u32 number) { return ipv6_group(static_cast<u16>(number)); };
    for (u32 i = 1; i < RXE_MAX_GROUPS; i++) {
        ASSERT_EQ(rxe_engine_qp_attach(b.qp.handle(), group(i).data()), 0);
        right.groups.pop_back();
    }
    EXPECT_EQ(b.qp.attach(group(0)), -ENOMEM);
    for (u32 i = 1; i < RXE_MAX_GROUPS; i++) {
        right.groups.push_back(group(i));
        ASSERT_EQ(rxe_engine_qp_detach(b.qp.handle(), group(i).data()), 0);
    }
}

TEST_F(Ud, AFullBurstOfMessagesCompletesInOrder)
{
    for (u32 i = 0; i < RXE_MAX_BURST; i++) {
        b.qp.receive(b.at(0, 200), i);
        a.qp.publish(to_b(8));
    }
    a.qp.ring_doorbell();
    for (u32 i = 0; i < RXE_MAX_BURST; i++)
        EXPECT_EQ(next(b.cq).id, i);
}

TEST_F(Ud, AReceiveIndexOutOfRangeFailsTheQp)
{
    b.qp.receive_ring.header().producer = 0xffffffff;
    EXPECT_TRUE(does(to_b(8)));
    world.settle();
    EXPECT_TRUE(failed_because(b.qp, RXE_REASON_ring_index));
    EXPECT_EQ(b.qp.events[RXE_EVENT_QP_FATAL], 1U);
}

} // namespace
} // namespace native
