// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/datagram.hpp"

#include "wire/network.hpp"

namespace rxe {
namespace {

Reason place_datagram(Receiver& receiver, Turn& turn, const Packet& packet)
{
    Reason reason = receiver.claim(turn, grh_size + packet.payload.size());
    if (!failed(reason))
        reason = receiver.place(turn, grh_size, packet.payload);
    if (!failed(reason))
        reason = receiver.place(turn, 0, Network(*packet.datagram).grh());
    return reason;
}

} // namespace

bool accept_datagram(Endpoint& endpoint, Receiver& receiver, Turn& turn, const Packet& packet)
{
    if (Receiver::must_publish_before(turn, packet))
        receiver.publish(turn);
    const Reason reason =
        packet.qkey == endpoint.attributes.qkey ? place_datagram(receiver, turn, packet) : Reason::wrong_qkey;
    if (turn.must_wait(reason))
        return false;

    switch (reason) {
    case Reason::none: {
        Completion& completion = receiver.complete(turn, packet, grh_size + packet.payload.size());
        completion.source = packet.source;
        completion.flags |= RXE_WC_GRH;
        completion.network = Network(*packet.datagram).is_ipv4() ? RXE_WC_IPV4 : RXE_WC_IPV6;
        completion.vlan = packet.datagram->vlan;
        break;
    }
    case Reason::wrong_qkey:
    case Reason::no_receive:
        endpoint.refuse(reason);
        break;
    // Anyone can send a long datagram, so it must not use up a receive, even one that is in hand already.
    case Reason::short_receive:
    case Reason::receive_too_small:
        endpoint.refuse(Reason::short_receive);
        break;
    case Reason::ring_index:
        endpoint.fail_fatally(reason);
        break;
    default:
        receiver.complete_in_error(turn, Receiver::status_for(reason), reason);
        endpoint.fail(reason);
    }
    return true;
}

} // namespace rxe
