// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/reliable_service.hpp"

#include "wire/network.hpp"

namespace rxe {

void ReliableService::describe(rxe_qp_attributes& attributes, rxe_qp_status& status)
{
    const Sender& sender = connection_.sender();
    attributes.send_psn = sender.psn_of(sender.sent()).value();
    attributes.receive_psn = connection_.receiver().expected().value();
    status.unacknowledged_psn = sender.psn_of(sender.completed()).value();
    status.window = sender.window();
    status.round_trip_ns = sender.round_trip();
    status.offloads = connection_.discovery().offloads();
}

Intake ReliableService::accept(Turn& turn, Train& train)
{
    const Operation operation = train.layout().operation;
    if (operation == Operation::hello || operation == Operation::congestion) {
        accept_control(turn, train);
        train.pop(1);
        return Intake::taken;
    }

    const bool marked = !train.is_direct() && Network(*train.datagram).congestion_marked();
    const u32 packets = train.packets;
    Intake intake = Intake::taken;
    if (is_response(operation)) {
        intake = requester_.accept(turn, train);
    } else {
        connection_.in_tree().observe(train);
        requester_.on_peer_request();
        intake = responder_.accept(turn, train);
    }
    if (marked && intake == Intake::taken)
        on_marks(turn, operation, packets - train.packets);
    return intake;
}

[[gnu::noinline]] void ReliableService::accept_control(Turn& turn, const Train& packet)
{
    if (packet.layout().operation == Operation::congestion) {
        qp_.count(RXE_COUNT_cnp_rcvd);
        connection_.sender().on_cnp(turn.now);
        responder_.on_cnp(turn.now);
    } else if (const std::optional<Hello> hello = Hello::parse(packet.payload)) {
        connection_.on_hello(*hello, turn.now);
    } else {
        qp_.refuse(Reason::packet_opcode);
    }
}

[[gnu::noinline]] void ReliableService::on_marks(Turn& turn, Operation operation, u32 packets)
{
    if (operation == Operation::acknowledge || operation == Operation::selective_acknowledge)
        return;
    qp_.count(RXE_COUNT_ecn_marked_pkts, packets);
    // It is our window that governs responses, but a standard responder may have a rate of its own to lower.
    if (is_response(operation))
        connection_.sender().on_marks(packets, turn.now);
    else
        connection_.receiver().on_marks(packets);
    if (!connection_.receiver().is_selective())
        static_cast<void>(responder_.send_cnp(turn)); // if it is lost, the next mark draws another
}

[[gnu::noinline]] void ReliableService::on_timers(Turn& turn)
{
    requester_.on_timers(turn);
    responder_.on_timers(turn.now);
    connection_.timers().update_earliest();
}

void ReliableService::respond(Turn& turn)
{
    if (!responder_.settled(turn) && qp_.state() != RXE_QPS_ERROR)
        responder_.settle(turn);
}

void ReliableService::work(Turn& turn, bool may_send, bool doorbell)
{
    if (qp_.state() == RXE_QPS_ERROR)
        return;
    if (turn.now >= connection_.timers().earliest())
        on_timers(turn);

    // Whoever goes first may take all the room below the stack, so responses and requests take turns at that.
    const bool compete = requester_.awaits_room() && !connection_.resources().idle();
    const bool responses_first = !compete || !responses_went_first_;
    responses_went_first_ = responses_first;
    if (responses_first)
        respond(turn);
    if (may_send && !requester_.idle() && qp_.state() != RXE_QPS_ERROR)
        requester_.work(turn, doorbell);
    if (!responses_first)
        respond(turn);

    // A QP that spoke unasked would often do so at the same moment as its peer. On a WireGuard tunnel that
    // has no session yet, the two handshakes then cross, and nothing passes for five seconds or more.
    if (connection_.discovery().has_work(turn.now) && connection_.is_in_use() && qp_.state() != RXE_QPS_ERROR)
        send_hellos(turn);
}

[[gnu::noinline]] void ReliableService::send_hellos(Turn& turn)
{
    while (const std::optional<Hello::Kind> kind = connection_.discovery().next_to_send(turn.now)) {
        RXE_NOT_ZEROED Burst burst(qp_, turn, connection_.discovery(), Burst::Load::control);
        burst.send_hello(*kind);
    }
}

void ReliableService::stop()
{
    connection_.stop();
    requester_.stop();
}

} // namespace rxe
