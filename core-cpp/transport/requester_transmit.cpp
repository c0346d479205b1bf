// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Turning started WQEs into bursts of packets, as far as the window allows.
#include "transport/requester.hpp"

namespace rxe {
namespace {

// One answer that does not cover a WQE may be old. This many, each after a timeout, are not.
constexpr u8 max_unreadable_retries = 3;

bool same_path(const rxe_path& one, const rxe_path& other)
{
    return __builtin_memcmp(&one, &other, sizeof one) == 0;
}

} // namespace

void Requester::transmit(Turn& turn)
{
    doorbells_.on_transmit(turn.now);
    awaits_host_ = awaits_room_ = false;
    if (pause_.holds(turn.now) || endpoint_.state() == RXE_QPS_ERROR)
        return;
    for (u32 bursts = 0; bursts < Turn::max_bursts; ++bursts) {
        SendWqe* wqe = wqe_at_cursor(turn);
        if (!wqe || !send_burst(turn, wqe))
            return;
    }
    turn.unfinished |= wqe_at_cursor(turn) != nullptr;
}

// The WQE that packet next_ belongs to, or null if that packet may not go now.
SendWqe* Requester::wqe_at_cursor(Turn& turn)
{
    for (;; ++cursor_) {
        if (failure_ && failure_->wqe == cursor_)
            return nullptr;
        if (cursor_ == started_ && !start_wqe(turn))
            return nullptr;
        SendWqe& wqe = queue_[cursor_];
        if (next_ >= wqe.end_packet())
            continue;
        const bool is_question = kind_of(wqe).shape == WorkKind::Shape::question;
        return (is_question ? size_of_next_question(wqe) : window_room()) != 0 ? &wqe : nullptr;
    }
}

u32 Requester::window_room()
{
    if (!endpoint_.reliable())
        return RXE_MAX_BURST;
    if (next_ < unanswered_ + window())
        return unanswered_ + window() - next_;
    window_.on_filled(next_);
    return 0;
}

// How many packets the request at next_ asks for, or 0 if it must wait.
u32 Requester::size_of_next_question(const SendWqe& wqe)
{
    const u32 room = window_room();
    for (u32 n = 0; !questions_.empty() && next_ < questions_.newest().end_packet(); ++n) {
        if (next_ >= questions_[n].end_packet())
            continue;
        const u32 rest = questions_[n].end_packet() - next_;
        return rest <= room || next_ == unanswered_ ? rest : 0;
    }
    if (questions_.size() >= endpoint_.attributes.max_reads)
        return 0;
    const u32 rest = wqe.end_packet() - next_;
    if (rest <= room)
        return rest;
    window_.on_filled(next_ + room);
    // Many slivers would cost more than the wait for a fair piece.
    return room >= window() / 4 ? room : 0;
}

// Returns whether another burst may follow.
bool Requester::send_burst(Turn& turn, SendWqe* wqe)
{
    const bool datagrams = endpoint_.service == Service::ud;
    const u64 first = next_;
    const SendWqe& first_wqe = *wqe;
    RXE_NOT_ZEROED Burst burst(endpoint_, turn, datagrams ? wqe->path() : endpoint_.attributes.path);
    Reason reason = Reason::none;
    // A request for several packets ends the burst, so that its nth packet is number first + n.
    while (wqe && (!datagrams || same_path(wqe->path(), first_wqe.path()))) {
        if (needs_both_icrcs(*wqe) && burst.size() == RXE_MAX_BURST - 1)
            break;
        reason = kind_of(*wqe).shape == WorkKind::Shape::question
                     ? add_question(turn, burst, *wqe, size_of_next_question(*wqe))
                     : add_message_packets(turn, burst, *wqe);
        if (failed(reason) || burst.full() || next_ != first + burst.size())
            break;
        wqe = all_is_sent() ? nullptr : wqe_at_cursor(turn);
    }

    if (const rxe_burst_result result = burst.send(); result.taken < burst.size()) {
        on_short_burst(turn.now, first, burst.size(), result);
        return on_network_refusal(turn.now, Reason::no_buffer);
    }
    account_for_burst(turn.now, first);
    if (!failed(reason))
        return wqe != nullptr;
    if (is_from_network(reason))
        return on_network_refusal(turn.now, reason);
    awaits_room_ = reason == Reason::no_room;
    awaits_host_ =
        (awaits_room_ && burst.is_local()) || (reason == Reason::not_resident && next_ == unanswered_);
    return !turn.must_wait(reason) && on_unreadable_wqe(turn, reason);
}

// Doubtful packets may have arrived. A reliable QP sends them again, and is ready for their answers. An
// unreliable one must not, as its peer would deliver them twice.
void Requester::on_short_burst(Time now, u64 first, u32 size, rxe_burst_result result)
{
    const u32 touched = result.taken + result.doubtful;
    const u64 doubtful_end = touched == size ? next_ : std::min(first + touched, next_);
    if (!endpoint_.reliable())
        endpoint_.count(RXE_COUNT_send_err, result.doubtful);
    seek(endpoint_.reliable() ? std::min(first + result.taken, next_) : doubtful_end);
    account_for_burst(now, first);
    sent_ = std::max(sent_, doubtful_end);
}

// The data of the WQE at the cursor is out of reach. If all of it has been sent before, the peer may have it
// and have acted on it, even by invalidating the key. Only the peer can tell, so the WQE is passed over as if
// its packets were lost, and fails once the peer has shown that it lacks them. Returns whether to go on.
bool Requester::on_unreadable_wqe(Turn& turn, Reason reason)
{
    const SendWqe& wqe = queue_[cursor_];
    const bool is_oldest = wqe.first_packet <= unanswered_;
    if (is_oldest && peer_has_answered_)
        ++unreadable_retries_;
    if (!endpoint_.reliable() || wqe.end_packet() > sent_ || kind_of(wqe).shape != WorkKind::Shape::message ||
        (is_oldest && unreadable_retries_ > max_unreadable_retries)) {
        fail_in_order({cursor_, RXE_WC_LOCAL_PROTECTION, reason});
        return false;
    }
    if (is_oldest)
        ask_for_ack(turn, wqe);
    next_ = wqe.end_packet();
    if (!timer_.running())
        timer_.restart(turn.now, round_trip_);
    return true;
}

// Any responder answers a duplicate WRITE by acknowledging all that it has, and executes nothing.
void Requester::ask_for_ack(Turn& turn, const SendWqe& wqe)
{
    Headers duplicate;
    duplicate.opcode = opcode_of(endpoint_.service, Code::write_only);
    duplicate.destination = endpoint_.peer();
    duplicate.xrc_srq = wqe.request.xrc_srq;
    duplicate.psn = psn_of(unanswered_).previous();
    duplicate.ack_request = true;
    peer_has_answered_ = false;
    // If it is lost, the timer asks again.
    static_cast<void>(Burst::send_one(endpoint_, turn, duplicate));
}

Reason Requester::add_message_packets(Turn& turn, Burst& burst, const SendWqe& wqe)
{
    const MessageCodes codes = kind_of(wqe).codes;
    const u32 mtu = endpoint_.service == Service::ud ? RXE_MAX_MTU : endpoint_.attributes.mtu;
    const bool may_solicit = wqe.has(RXE_WR_SOLICITED) && wqe.request.opcode != RXE_WR_WRITE;
    const u64 window_end = next_ + window_room();
    const u64 end = std::min({wqe.end_packet(), window_end, next_ + RXE_MAX_BURST - burst.size()});
    // Several ACKs a window keep it sliding.
    const u32 ack_interval = std::bit_floor(std::clamp(window() / 2, 1U, RXE_MAX_BURST));
    // The packet that fills the window asks for one too, unless it ends a sliver: that ACK would free another
    // sliver, and so on for ever (RFC 813).
    const u64 last_to_ask = window_end - next_ >= ack_interval / 2 ? window_end - 1 : never;

    Headers headers = headers_of(endpoint_, wqe);
    while (next_ != end) {
        const u64 ack_at = std::min({wqe.end_packet() - 1, last_to_ask, next_ | (ack_interval - 1)});
        const u32 offset = (next_ - wqe.first_packet) * mtu;
        const bool last = next_ + 1 == wqe.end_packet();
        headers.opcode = opcode_of(endpoint_.service, codes.at(next_ == wqe.first_packet, last));
        headers.solicited = last && may_solicit;
        headers.ack_request = endpoint_.reliable() && next_ == ack_at;
        Reason reason = add_packet(turn, burst, wqe, headers, {offset, last ? wqe.length - offset : mtu});
        if (failed(reason))
            return reason;
        // A run's packets have a BTH alone, and XRC's name their SRQ.
        if (++next_ >= ack_at || wqe.is_inline || endpoint_.service == Service::xrc)
            continue;

        const u32 before = burst.size();
        headers.opcode = opcode_of(endpoint_.service, codes.middle);
        headers.psn = psn_of(next_);
        reason = burst.add_run(headers, std::min(ack_at, end) - next_);
        next_ += burst.size() - before;
        if (failed(reason))
            return reason;
    }
    return Reason::none;
}

Reason Requester::add_question(Turn& turn, Burst& burst, const SendWqe& wqe, u32 packets)
{
    const bool is_new = questions_.empty() || next_ >= questions_.newest().end_packet();
    if (is_new && !questions_.reserve())
        return Reason::no_buffer;
    Headers headers = headers_of(endpoint_, wqe);
    headers.opcode = opcode_of(endpoint_.service, kind_of(wqe).codes.only);
    headers.ack_request = true;
    if (is_read(wqe)) {
        const u32 mtu = endpoint_.attributes.mtu;
        const u32 offset = (next_ - wqe.first_packet) * mtu;
        headers.address += offset;
        headers.length = std::min(wqe.length - offset, packets * mtu);
    }
    const u32 payload = headers.layout().has(trait::payload) ? wqe.length : 0;
    if (const Reason reason = add_packet(turn, burst, wqe, headers, {0, payload}); failed(reason))
        return reason;
    if (needs_both_icrcs(wqe) && !burst.is_local() && !failed(add_packet(turn, burst, wqe, headers, {})))
        burst.use_in_tree_icrc();
    if (is_new)
        questions_.push({next_, packets, cursor_});
    next_ += packets;
    return Reason::none;
}

// Builds packet next_ around `bytes` of the WQE's data.
Reason Requester::add_packet(Turn& turn, Burst& burst, const SendWqe& wqe, Headers& headers, Range bytes)
{
    headers.psn = psn_of(next_);
    Result<Bytes> payload = burst.begin(headers, bytes.length);
    if (!payload)
        return payload.reason();
    if (wqe.is_inline)
        __builtin_memcpy(payload->data(), wqe.inline_bytes() + bytes.start, bytes.length);
    else if (const Reason reason =
                 turn.lease.gather(wqe.segments(), endpoint_.accessor, bytes.start, *payload);
             failed(reason))
        return reason;
    burst.commit(headers, bytes.length);
    if (headers.ack_request && next_ >= sent_)
        round_trip_.on_sent(next_, turn.now);
    return Reason::none;
}

// Packets [first, next_) have left.
void Requester::account_for_burst(Time now, u64 first)
{
    if (next_ == first)
        return;
    if (first < sent_)
        endpoint_.count(RXE_COUNT_retransmitted_pkts, std::min(next_, sent_) - first);
    sent_ = std::max(sent_, next_);
    endpoint_.responses_went_last = false;
    pause_.on_taken();
    network_refusal_ = Reason::none;
    if (!endpoint_.reliable())
        unanswered_ = next_;
    else if (!timer_.running())
        timer_.restart(now, round_trip_);
}

// A full queue is congestion and a missing route is loss; neither fails a send. Returns whether to go on.
bool Requester::on_network_refusal(Time now, Reason reason)
{
    const bool congested = reason == Reason::no_buffer;
    network_refusal_ = reason;
    if (congested)
        endpoint_.count(RXE_COUNT_send_pauses);
    if (!congested || pause_.has_lasted())
        endpoint_.refuse(reason);

    if (!endpoint_.reliable() && next_ != numbered_ && (!congested || pause_.has_lasted())) {
        unanswered_ = sent_ = ++next_;
        return true;
    }
    if (pause_.has_lasted() && endpoint_.reliable())
        pause_.start_until(now + backoff_.next_delay(now));
    pause_.on_refused(now);
    // Without a queue on the path the burst was only too sudden, and the pause spreads it out.
    if (congested && round_trip_.shows_queue())
        on_congestion();
    else if (congested)
        window_.on_refused(next_ - unanswered_);
    if (endpoint_.reliable() && !timer_.running())
        timer_.restart(now, round_trip_);
    return false;
}

void Requester::seek(u64 packet)
{
    next_ = packet;
    cursor_ = wqe_with(packet);
    if (failure_ && failure_->wqe - queue_.retired() < cursor_ - queue_.retired())
        cursor_ = failure_->wqe;
    round_trip_.cancel();
}

} // namespace rxe
