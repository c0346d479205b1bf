// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/requester.hpp"

#include "work/injector.hpp"

namespace rxe {

void Requester::work(Turn& turn, bool doorbell)
{
    work_.fetch();
    if (!connection_.early_responses().empty())
        place_held_responses(turn);
    if (awaits_page_ && !qp_.pager.waiting()) {
        awaits_page_ = false;
        sender().go_back();
    }
    if (sender().has_holes() && !awaits_page_ && qp_.state() != RXE_QPS_ERROR)
        act_on(sender().detect_losses(turn.now));
    // The turn that ends the hold does the rest.
    if (doorbell && should_hold_doorbell(turn.now))
        return;
    doorbells_.on_transmit(turn.now);
    transmitter_.transmit(turn);
    if (awaits_page_)
        sender().cancel_timing();
    if (silence_is_ours())
        sender().suspend(turn.now);
    else
        sender().resume(turn.now);
    work_.complete_before(turn, sender().completed());
}

bool Requester::extend_hold(Time now)
{
    work_.fetch();
    return qp_.state() == RXE_QPS_RTS && should_hold_doorbell(now);
}

void Requester::send_posted(Turn& turn)
{
    work_.fetch();
    doorbells_.on_transmit(turn.now);
    transmitter_.transmit(turn);
}

bool Requester::should_hold_doorbell(Time now)
{
    if (work_.unstarted() == 0)
        return false;
    const SendWqe& newest = work_.newest();
    const bool is_signalled = work_.is_signalled(newest);
    // A lone signalled send is never held, whatever the room.
    const u32 room = is_signalled && work_.outstanding() == 0 ? 0 : sender().window_room();
    return doorbells_.should_hold(
        now, {work_.unstarted(), work_.outstanding(), room, newest.length, is_signalled});
}

Intake Requester::accept(Turn& turn, Train& answer)
{
    transmitter_.on_answer();
    const Operation operation = answer.layout().operation;
    if (operation == Operation::acknowledge)
        accept_acknowledge(turn, answer);
    else if (operation == Operation::selective_acknowledge)
        accept_sack(turn, answer);
    else
        return accept_response(turn, answer);
    answer.pop(1);
    work_.complete_before(turn, sender().completed());
    return Intake::taken;
}

void Requester::accept_acknowledge(Turn& turn, const Train& ack)
{
    const PacketNumber packet = sender().number_of(ack.psn);
    // A sequence NAK names the packet that the peer wants next, which may be one that we have yet to send.
    const bool names_next = ack.syndrome.bits() == Syndrome(Syndrome::Nak::sequence).bits();
    if (packet >= sender().sent() + (names_next ? 1 : 0))
        return accept_stale_acknowledge(ack);

    connection_.in_tree().observe(ack);
    switch (ack.syndrome.kind()) {
    case Syndrome::Kind::ack:
        return sender().on_ack(packet + 1, turn.now);
    case Syndrome::Kind::receiver_not_ready:
        qp_.count(RXE_COUNT_rcvd_rnr_err);
        return act_on(sender().on_rnr_nak(packet, ack.syndrome.rnr_delay(), turn.now));
    case Syndrome::Kind::nak:
        return accept_nak(turn, packet, ack.syndrome.nak());
    default:
        return qp_.refuse(Reason::packet_opcode);
    }
}

void Requester::accept_stale_acknowledge(const Train& ack)
{
    const PacketNumber oldest = sender().completed();
    const u32 age = sender().psn_of(oldest).since(ack.psn);
    // A needless retry of a READ can be refused after its data has arrived. The responder has stopped all the
    // same.
    if (oldest != sender().sent() && ack.syndrome.bits() == Syndrome(Syndrome::Nak::access).bits()) {
        const SendWqe& wqe = work_.wqe_with(oldest);
        if (is_read(wqe) && age <= oldest - wqe.first_packet)
            return work_.fail_now(oldest, RXE_WC_REMOTE_ACCESS, Reason::peer_access);
    }
    if (age != 1)
        qp_.refuse(Reason::stale_response);
    if (age != 1 || ack.syndrome.kind() == Syndrome::Kind::nak)
        peer_expects_other_psn_ = true;
}

void Requester::accept_nak(Turn& turn, PacketNumber packet, Syndrome::Nak nak)
{
    if (nak == Syndrome::Nak::sequence) {
        qp_.count(RXE_COUNT_rcvd_seq_err);
        if (!awaits_page_)
            act_on(sender().on_sequence_nak(packet, turn.now));
        return;
    }

    sender().on_executed(packet, turn.now);
    work_.complete_before(turn, sender().completed());
    if (qp_.state() == RXE_QPS_ERROR)
        return;
    switch (nak) {
    case Syndrome::Nak::invalid_request:
        return work_.fail_now(packet, RXE_WC_REMOTE_INVALID_REQUEST, Reason::peer_invalid_request);
    case Syndrome::Nak::access:
        return work_.fail_now(packet, RXE_WC_REMOTE_ACCESS, Reason::peer_access);
    case Syndrome::Nak::operation:
        return work_.fail_now(packet, RXE_WC_REMOTE_OPERATION, Reason::peer_operation);
    default:
        return work_.fail_now(packet, RXE_WC_BAD_RESPONSE, Reason::bad_response);
    }
}

void Requester::on_last_acknowledgement(Turn& turn, Psn expected)
{
    const PacketNumber end = sender().number_of(expected);
    if (end > sender().sent())
        return;
    sender().on_executed(end, turn.now);
    work_.complete_before(turn, sender().completed());
}

void Requester::accept_sack(Turn& turn, const Train& train)
{
    const std::optional<Sack> sack = Sack::parse(train.payload);
    if (!sack)
        return qp_.refuse(Reason::packet_length);
    const PacketNumber expected = sender().number_of(train.psn);
    if (expected > sender().sent()) {
        peer_expects_other_psn_ = true;
        return qp_.refuse(Reason::stale_response);
    }
    connection_.enable_selective_repeat();
    sender().on_sack(expected, *sack, turn.now);
}

// A READ response or an atomic's. Its place in the message is not checked, as responders differ on whether a
// replay starts with a "first" packet; its PSN and length say all that matters.
Intake Requester::accept_response(Turn& turn, Train& response)
{
    const PacketNumber packet = sender().number_of(response.psn);
    if (packet >= sender().sent()) {
        if (response.psn.precedes(sender().psn_of(sender().completed())))
            sender().on_duplicate_response(response.psn, turn.now);
        qp_.refuse(Reason::stale_response);
        response.pop(1);
        return Intake::taken;
    }
    if (packet == PacketNumber())
        connection_.in_tree().observe(response);

    if (packet != sender().completed()) {
        sender().on_executed(packet, turn.now);
        work_.complete_before(turn, sender().completed());
    }
    if (packet != sender().completed() || qp_.state() == RXE_QPS_ERROR) {
        if (response.is_direct())
            return Intake::blocked;
        hold_response(turn, response, packet);
        return Intake::taken;
    }
    const Intake intake = place_response(turn, response);
    if (intake == Intake::taken && !connection_.early_responses().empty())
        place_held_responses(turn);
    return intake;
}

void Requester::hold_response(Turn& turn, Train& response, PacketNumber packet)
{
    const PacketRange piece = sender().reads().piece_with(packet);
    if (piece.empty() || awaits_page_ || qp_.state() == RXE_QPS_ERROR) {
        qp_.refuse(Reason::stale_response);
        return response.pop(1);
    }

    using Outcome = ReorderBuffer::Outcome;
    const Psn expected = sender().psn_of(sender().completed());
    PacketRange held{packet, packet};
    Outcome outcome = Outcome::held;
    while (!response.empty() && held.end != piece.end && outcome != Outcome::no_room) {
        outcome =
            connection_.early_responses().hold(*response.datagram, {response.psn, 1}, expected, turn.simd);
        if (outcome == Outcome::duplicate)
            sender().on_duplicate_response(response.psn, turn.now);
        if (outcome == Outcome::no_room)
            qp_.refuse(Reason::reorder_buffer_full);
        else
            held.end = held.end + 1;
        response.pop(1);
    }
    sender().on_responses_held(held, turn.now);
}

// The response is to the oldest packet.
Intake Requester::place_response(Turn& turn, Train& response)
{
    const PacketNumber packet = sender().completed();
    const PacketRange piece = sender().reads().piece_with(packet);
    const SendWqe& wqe = work_.wqe_with(packet);
    const u32 mtu = qp_.attributes.mtu;
    const u32 offset = (packet - wqe.first_packet) * mtu;
    const bool atomic = response.layout().operation == Operation::atomic_acknowledge;
    if (piece.empty() || atomic != is_atomic(wqe) ||
        response.payload.size() != (is_read(wqe) ? std::min(mtu, wqe.length - offset) : 0)) {
        work_.fail_now(packet, RXE_WC_BAD_RESPONSE, Reason::bad_response);
        response.pop(1);
        return Intake::taken;
    }

    const Reason reason = turn.lease.scatter(wqe.segments(), qp_.accessor, offset,
                                             atomic ? bytes_of(response.swap_or_add) : response.payload);
    // The peer's own requests wait behind this response, so it is asked for again once the page is in.
    if (reason == Reason::not_resident && qp_.pager.overdue())
        awaits_page_ = true;
    else if (turn.must_wait(reason))
        return Intake::blocked;
    else if (failed(reason))
        work_.fail_now(packet, RXE_WC_LOCAL_PROTECTION, reason);
    if (failed(reason)) {
        response.pop(1);
        return Intake::taken;
    }

    // The last packet of the piece may be shorter, and so is checked on its own.
    const u64 middle_packets = PacketRange{packet + 2, piece.end}.size();
    const u32 placed = 1 + (middle_packets != 0 ? turn.write_rest_of(response, middle_packets * mtu) : 0);
    response.pop(placed);
    sender().on_responses_placed(placed, turn.now);
    work_.complete_before(turn, sender().completed());
    return Intake::taken;
}

void Requester::place_held_responses(Turn& turn)
{
    ReorderBuffer& held = connection_.early_responses();
    while (!awaits_page_ && qp_.state() != RXE_QPS_ERROR) {
        const rxe_datagram* datagram = held.advance_to(sender().psn_of(sender().completed()));
        Train response;
        if (!datagram || !turn.may_release() || failed(parse(*datagram, response)) ||
            place_response(turn, response) == Intake::blocked)
            return;
    }
    held.clear();
}

void Requester::act_on(Sender::Outcome outcome)
{
    if (outcome == Sender::Outcome::retries_exceeded)
        work_.fail_now(sender().completed(), RXE_WC_RETRY_EXCEEDED, Reason::no_answer);
    else if (outcome == Sender::Outcome::rnr_retries_exceeded)
        work_.fail_now(sender().completed(), RXE_WC_RNR_RETRY_EXCEEDED, Reason::peer_not_ready);
}

void Requester::on_timers(Turn& turn)
{
    const RetryTimer::Expiry expiry = sender().on_timers(turn.now);
    if (expiry == RetryTimer::Expiry::give_up)
        work_.fail_now(sender().completed(), RXE_WC_RETRY_EXCEEDED, reason_for_timeout());
    else if (expiry != RetryTimer::Expiry::none)
        probe(turn, expiry == RetryTimer::Expiry::retry);
}

void Requester::probe(Turn& turn, bool is_retry)
{
    // A packet that has not left this host is not late, and a probe would only queue behind it. But the
    // lane's packets may be another connection's.
    if (!is_retry && !qp_.membership && rxe_host_lane_is_sending(qp_.host))
        return;
    if (is_retry)
        qp_.count(RXE_COUNT_completer_retry_err);
    qp_.count(RXE_COUNT_ack_timeouts);
    sender().probe(turn.now);
    if (sender().take_suspicion_of_bursts())
        connection_.discovery().on_silence(turn.now);
}

// While a page fault is young, the peer's answers may be waiting behind the packet that caused it.
bool Requester::silence_is_ours() const
{
    return awaits_page_ || transmitter_.awaits_host() || (qp_.pager.waiting() && !qp_.pager.overdue());
}

Reason Requester::reason_for_silence(Reason otherwise)
{
    if (qp_.device.outage.cuts_off() ||
        (qp_.injector() && qp_.injector()->has_withheld_answers(rxe_host_now())))
        return Reason::no_answer_injected;
    if (transmitter_.refusal() == Reason::no_route)
        return Reason::no_answer_no_route;
    return rxe_host_lane_is_filtered(qp_.host) ? Reason::no_answer_firewall : otherwise;
}

Reason Requester::reason_for_timeout()
{
    // The longest payload that any Ethernet carries.
    constexpr u32 surely_small_payload = 1024;
    if (const Reason reason = reason_for_silence(Reason::none); failed(reason))
        return reason;
    // Once a packet has been acknowledged, an answer that fits no request is only a late one.
    if (peer_expects_other_psn_ && sender().completed() == PacketNumber())
        return Reason::no_answer_wrong_psn;
    const SendWqe& wqe = work_.wqe_with(sender().completed());
    const bool large =
        wqe.request.opcode != RXE_WR_FLUSH && std::min(wqe.length, qp_.attributes.mtu) > surely_small_payload;
    return large || transmitter_.refusal() == Reason::too_big ? Reason::no_answer_to_large
                                                              : Reason::no_answer;
}

} // namespace rxe
