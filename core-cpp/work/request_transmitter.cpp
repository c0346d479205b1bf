// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/request_transmitter.hpp"

namespace rxe {

void RequestTransmitter::transmit(Turn& turn)
{
    awaits_host_ = awaits_room_ = false;
    if (sender().is_paused(turn.now) || qp_.state() == RXE_QPS_ERROR)
        return;
    if (sender().has_repeats() && send_repeats(turn) == Then::stop)
        return;
    for (u32 bursts = 0; work_.has_packets_from(sender().next()); ++bursts) {
        if (bursts == Turn::max_bursts) {
            turn.unfinished = true;
            return;
        }
        const SendWqe* wqe = work_.advance_to(turn, sender().next());
        if (!wqe || send_burst(turn, wqe) == Then::stop)
            return;
    }
}

RequestTransmitter::Then RequestTransmitter::send_repeats(Turn& turn)
{
    // Most holes are of one packet, so a turn may send more of these bursts than of full ones.
    constexpr u32 least_cost = RXE_MAX_BURST / 8;
    for (u32 cost = 0; cost < Turn::max_bursts * RXE_MAX_BURST;) {
        const PacketRange range = sender().next_repeat(turn.now);
        if (range.empty())
            return sender().has_repeats() ? Then::stop : Then::go_on;
        if (repeat(turn, range) == Then::stop)
            return Then::stop;
        cost += std::clamp(range.size(), least_cost, RXE_MAX_BURST);
    }
    turn.unfinished = true;
    return Then::stop;
}

// Sends as much of the range as belongs to one WQE and fits one burst.
RequestTransmitter::Then RequestTransmitter::repeat(Turn& turn, PacketRange range)
{
    const SendWqe& wqe = work_.wqe_with(range.first);
    range.end = std::min(range.end, wqe.end_packet());
    if (work_.is_abandoned(range.first)) {
        sender().on_repeated(range, turn.now);
        return Then::go_on;
    }

    RXE_NOT_ZEROED Burst burst(qp_, turn, connection_.discovery());
    Reason reason = Reason::none;
    if (has_responses(wqe)) {
        reason = add_rd_atomic(turn, burst, wqe, range);
    } else {
        range.end = std::min(range.end, range.first + RXE_MAX_BURST);
        reason = PacketBuilder(qp_, turn, burst).add_message(wqe, range, sender().psn_of(range.first), true);
    }
    const u32 taken = burst.send().taken;
    const PacketRange sent{range.first, has_responses(wqe) && taken != 0 ? range.end : range.first + taken};
    if (taken != 0) {
        refusal_ = Reason::none;
        report_repeat(sent);
        sender().on_repeated(sent, turn.now);
    }

    reason = taken < burst.size() ? Reason::no_buffer : reason;
    if (!failed(reason))
        return Then::go_on;
    if (is_from_network(reason) || is_transient(reason)) {
        on_held_up(turn, reason, burst.is_local(), sent.end);
        return Then::stop;
    }
    if (!passes_over(turn, wqe, sent.end, reason))
        return Then::stop;
    sender().on_repeated({sent.end, range.end}, turn.now);
    return Then::go_on;
}

RequestTransmitter::Then RequestTransmitter::send_burst(Turn& turn, const SendWqe* wqe)
{
    const PacketNumber first = sender().next();
    const Sender::Limits limits = sender().limits(turn.now);
    // Each response brings a turn, and few of them make room for the next READ.
    if (!sender().reads().empty() && has_responses(*wqe) &&
        sender().next_read(limits, wqe->end_packet()) == 0)
        return Then::stop;
    RXE_NOT_ZEROED Burst burst(qp_, turn, connection_.discovery());
    Reason reason = Reason::none;
    Then then = Then::go_on;
    // A request for several packets ends the burst, so that the burst's nth packet has the number first + n.
    while (!burst.full() && sender().next() == first + burst.size()) {
        if (needs_both_icrcs(*wqe) && burst.size() == RXE_MAX_BURST - 1)
            break;
        Result<u32> added = add_next(turn, burst, *wqe, limits);
        reason = added.reason();
        if (!added)
            break;
        wqe = *added != 0 && work_.has_packets_from(sender().next()) ? work_.advance_to(turn, sender().next())
                                                                     : nullptr;
        if (!wqe) {
            then = Then::stop;
            break;
        }
    }

    const rxe_burst_result result = burst.send();
    if (result.taken == 1 && sender().host_noise().wants_samples())
        sender().host_noise().on_sample(rxe_host_now() - turn.now);
    const PacketNumber built_end = sender().next();
    const auto end_of = [&](u32 count) {
        return count == burst.size() ? built_end : std::min(first + count, built_end);
    };
    const PacketRange taken{first, end_of(result.taken)};
    if (!taken.empty()) {
        refusal_ = Reason::none;
        if (first < sender().sent())
            report_repeat(taken.within({first, sender().sent()}));
    }
    sender().on_burst_sent(taken, end_of(result.taken + result.doubtful), turn.now);

    reason = result.taken < burst.size() ? Reason::no_buffer : reason;
    if (!failed(reason))
        return then;
    if (is_from_network(reason) || is_transient(reason)) {
        on_held_up(turn, reason, burst.is_local(), taken.end);
        return Then::stop;
    }
    if (!passes_over(turn, *wqe, taken.end, reason))
        return Then::stop;
    sender().skip_to(wqe->end_packet(), turn.now);
    return Then::go_on;
}

void RequestTransmitter::report_repeat(PacketRange range)
{
    qp_.count(RXE_COUNT_retransmitted_pkts, range.size());
    if (tracing())
        rxe_host_trace_retransmit(qp_.device.report.host(), to_u32(qp_.number),
                                  sender().psn_of(range.first).value(), sender().window(),
                                  sender().is_probing());
}

// Adds packets from sender().next() on. Returns how many numbers they take, which is 0 if they have to wait.
Result<u32> RequestTransmitter::add_next(Turn& turn, Burst& burst, const SendWqe& wqe,
                                         const Sender::Limits& limits)
{
    const PacketNumber first = sender().next();
    if (has_responses(wqe)) {
        const u32 packets = sender().next_read(limits, wqe.end_packet());
        if (packets == 0)
            return 0U;
        if (!sender().reserve_read())
            return Reason::no_buffer;
        if (const Reason reason = add_rd_atomic(turn, burst, wqe, {first, first + packets}); failed(reason))
            return reason;
        sender().on_read_built(packets, turn.now);
        return packets;
    }

    const u32 direct_room = was_direct_ ? Burst::direct_capacity(qp_.attributes.mtu) - burst.size() : 0;
    const Sender::Stretch stretch = sender().next_stretch(limits, wqe.end_packet(), direct_room);
    if (stretch.packets == 0)
        return 0U;
    const u32 size_before = burst.size();
    const Reason reason =
        PacketBuilder(qp_, turn, burst)
            .add_message(wqe, {first, first + stretch.packets}, sender().psn_of(first), stretch.ack_request);
    const u32 packets = burst.size() - size_before;
    was_direct_ = burst.is_direct();
    sender().on_built(packets, stretch.ack_request && packets == stretch.packets, was_direct_, turn.now);
    if (failed(reason))
        return reason;
    return packets;
}

bool RequestTransmitter::needs_both_icrcs(const SendWqe& wqe)
{
    return wqe.request.opcode == RXE_WR_FLUSH && connection_.in_tree().needs_both_flush_icrcs() &&
           !connection_.discovery().knows_peer();
}

Reason RequestTransmitter::add_rd_atomic(Turn& turn, Burst& burst, const SendWqe& wqe, PacketRange range)
{
    PacketBuilder builder(qp_, turn, burst);
    const Psn psn = sender().psn_of(range.first);
    const Reason reason = builder.add_rd_atomic(wqe, range, psn);
    if (!failed(reason) && needs_both_icrcs(wqe) && !burst.is_local() &&
        !failed(builder.add_rd_atomic(wqe, range, psn)))
        burst.use_in_tree_icrc();
    return reason;
}

// `packet` could not leave for now, which fails no send.
void RequestTransmitter::on_held_up(Turn& turn, Reason reason, bool is_local, PacketNumber packet)
{
    if (turn.must_wait(reason)) {
        awaits_room_ = reason == Reason::no_room;
        awaits_host_ =
            (awaits_room_ && is_local) || (reason == Reason::not_resident && packet == sender().completed());
        return;
    }
    refusal_ = reason;
    if (reason != Reason::no_buffer || sender().push_back_has_lasted())
        qp_.refuse(reason);
    if (reason == Reason::no_buffer) {
        qp_.count(RXE_COUNT_send_pauses);
        sender().on_queue_full(turn.now);
    } else {
        sender().on_unsendable(turn.now);
    }
}

// The WQE's data is out of reach. If all of it has been sent before, the peer may have it and have acted on
// it, even by invalidating the key. Only the peer can tell, so the WQE is passed over as if its packets were
// lost, and fails once the peer has shown that it lacks them.
bool RequestTransmitter::passes_over(Turn& turn, const SendWqe& wqe, PacketNumber packet, Reason reason)
{
    // One answer that does not cover a WQE may be old. This many, each after a timeout, are not.
    constexpr u8 max_unreadable_retries = 3;
    const bool is_oldest = packet == sender().completed();
    if (is_oldest) {
        unreadable_retries_ = unreadable_ == packet ? unreadable_retries_ + (peer_has_answered_ ? 1 : 0) : 0;
        unreadable_ = packet;
    }
    if (wqe.end_packet() > sender().sent() || has_responses(wqe) ||
        (is_oldest && unreadable_retries_ > max_unreadable_retries)) {
        work_.fail_in_order(packet, RXE_WC_LOCAL_PROTECTION, reason);
        return false;
    }
    if (is_oldest)
        ask_for_ack(turn, wqe);
    return true;
}

// Any responder answers a duplicate WRITE by acknowledging all that it has, and executes nothing.
void RequestTransmitter::ask_for_ack(Turn& turn, const SendWqe& wqe)
{
    Headers duplicate = qp_.headers(opcode_of(qp_.service, Code::write_only));
    duplicate.xrc_srq = wqe.request.xrc_srq;
    duplicate.psn = sender().psn_of(sender().completed()).previous();
    duplicate.ack_request = true;
    peer_has_answered_ = false;
    RXE_NOT_ZEROED Burst burst(qp_, turn, connection_.discovery(), Burst::Load::control);
    // If it is lost, the timer asks again.
    static_cast<void>(burst.send_one(duplicate));
}

} // namespace rxe
