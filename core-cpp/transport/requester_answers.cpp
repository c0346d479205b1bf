// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the requester makes of responses, and of their absence.
#include "transport/requester.hpp"

namespace rxe {
namespace {

constexpr u8 endless_rnr_retries = 7;
constexpr u8 max_burst_timeouts = 4;
// The longest payload that any Ethernet carries.
constexpr u32 surely_small_payload = 1024;

} // namespace

bool Requester::accept(Turn& turn, const Packet& response)
{
    const u64 packet = unanswered_ + response.psn.since(psn_of(unanswered_));
    const bool is_acknowledge = response.layout().operation == Operation::acknowledge;
    peer_has_answered_ = true;
    // A sequence NAK names the packet that the peer wants next, which may be one that we have yet to send.
    const bool names_next =
        is_acknowledge && response.syndrome.bits() == Syndrome(Syndrome::Nak::sequence).bits();
    if (packet >= sent_ + (names_next ? 1 : 0)) {
        if (is_acknowledge && refuses_current_read(response))
            fail_now({wqe_with(unanswered_), RXE_WC_REMOTE_ACCESS, Reason::peer_access});
        else if (!is_acknowledge || response.psn + 1 != psn_of(unanswered_))
            endpoint_.refuse(Reason::stale_response);
        return true;
    }
    if (packet == 0 || is_acknowledge)
        peer_may_be_in_tree_ = !response.migrated();
    if (!is_acknowledge)
        return accept_answer(turn, packet, response);
    accept_acknowledgement(turn, packet, response.syndrome);
    return true;
}

// A needless retry can be refused after its data has arrived. The responder has stopped all the same.
bool Requester::refuses_current_read(const Packet& nak) const
{
    if (unanswered_ == sent_ || nak.syndrome.bits() != Syndrome(Syndrome::Nak::access).bits())
        return false;
    const SendWqe& wqe = queue_[wqe_with(unanswered_)];
    return is_read(wqe) && psn_of(unanswered_).since(nak.psn) <= unanswered_ - wqe.first_packet;
}

void Requester::accept_acknowledgement(Turn& turn, u64 packet, Syndrome syndrome)
{
    const auto refused = [&](rxe_wc_status status, Reason reason) {
        fail_now({wqe_with(packet), status, reason});
    };
    if (syndrome.kind() == Syndrome::Kind::reserved)
        return endpoint_.refuse(Reason::packet_opcode);
    const bool complete =
        acknowledge_before(turn, syndrome.kind() == Syndrome::Kind::ack ? packet + 1 : packet);
    if (endpoint_.state() == RXE_QPS_ERROR)
        return;

    if (syndrome.kind() == Syndrome::Kind::ack) {
        if (!complete)
            recover_from_gap();
    } else if (syndrome.kind() == Syndrome::Kind::receiver_not_ready) {
        endpoint_.count(RXE_COUNT_rcvd_rnr_err);
        if (complete)
            wait_for_receiver(turn.now, syndrome.rnr_delay());
        else
            recover_from_gap();
    } else {
        switch (syndrome.nak()) {
        case Syndrome::Nak::sequence:
            endpoint_.count(RXE_COUNT_rcvd_seq_err);
            return recover_from_gap();
        case Syndrome::Nak::invalid_request:
            return refused(RXE_WC_REMOTE_INVALID_REQUEST, Reason::peer_invalid_request);
        case Syndrome::Nak::access:
            return refused(RXE_WC_REMOTE_ACCESS, Reason::peer_access);
        case Syndrome::Nak::operation:
            return refused(RXE_WC_REMOTE_OPERATION, Reason::peer_operation);
        default:
            return refused(RXE_WC_BAD_RESPONSE, Reason::bad_response);
        }
    }
}

// A READ response or an atomic's. Its place in the message is not checked, as responders differ on whether a
// replay starts with a "first" packet; its PSN and length say all that matters.
bool Requester::accept_answer(Turn& turn, u64 packet, const Packet& response)
{
    if (packet != unanswered_ && !acknowledge_before(turn, packet)) {
        recover_from_gap();
        return true;
    }
    if (endpoint_.state() == RXE_QPS_ERROR)
        return true;
    if (questions_.empty() || packet < questions_[0].first_packet) {
        fail_now({wqe_with(packet), RXE_WC_BAD_RESPONSE, Reason::bad_response});
        return true;
    }

    const u32 index = questions_[0].wqe;
    const SendWqe& wqe = queue_[index];
    const u32 mtu = endpoint_.attributes.mtu;
    const u32 offset = (packet - wqe.first_packet) * mtu;
    const bool atomic = response.layout().operation == Operation::atomic_acknowledge;
    if (atomic != is_atomic(wqe) ||
        response.payload.size() != (is_read(wqe) ? std::min(mtu, wqe.length - offset) : 0)) {
        fail_now({index, RXE_WC_BAD_RESPONSE, Reason::bad_response});
        return true;
    }
    const Reason reason = turn.lease.scatter(wqe.segments(), endpoint_.accessor, offset,
                                             atomic ? bytes_of(response.swap_or_add) : response.payload);
    // The peer's own requests wait behind this response, so it is asked for again once the page is in.
    if (reason == Reason::not_resident && endpoint_.pager.overdue()) {
        awaits_page_ = true;
        return true;
    }
    if (turn.must_wait(reason))
        return false;
    if (failed(reason)) {
        fail_now({index, RXE_WC_LOCAL_PROTECTION, reason});
        return true;
    }
    const u64 left = questions_[0].end_packet() - (packet + 1);
    if (left == 0)
        questions_.pop();
    advance_to(turn, packet + 1);
    if (left > 1)
        turn.run = std::min(left - 1, turn.lease.room() / mtu);
    return true;
}

// Any response acknowledges the packets before it, but it cannot stand in for the answer to a question.
// Returns false if it skipped one, which means that the answer was lost (IBA 9.7.4.1.2).
bool Requester::acknowledge_before(Turn& turn, u64 end)
{
    const u64 reached = questions_.empty() ? end : std::min(end, questions_[0].first_packet);
    if (reached > unanswered_)
        advance_to(turn, reached);
    return unanswered_ == end;
}

void Requester::advance_to(Turn& turn, u64 end)
{
    round_trip_.on_answered(end, turn.now);
    window_.on_answered(end - unanswered_, end, round_trip_);
    if (end - unanswered_ > 1)
        burst_timeouts_ = 0;
    unanswered_ = end;
    rnr_retries_ = 0;
    unreadable_retries_ = 0;
    awaits_page_ = false;
    backoff_.stop();
    if (unanswered_ == sent_)
        timer_.stop();
    else
        timer_.restart(turn.now, round_trip_);

    // If the answer to a probe covers all that was sent, no request was lost.
    if (std::exchange(probe_, Probe::none) == Probe::after_timeout && unanswered_ != sent_) {
        window_.on_loss(unanswered_, sent_, round_trip_);
        gap_ = next_ <= unanswered_ ? unanswered_ : gap_;
    }
    if (oldest_is_answered())
        retire(turn);
    if (next_ < unanswered_)
        seek(unanswered_);
}

void Requester::go_back(bool timeout)
{
    seek(unanswered_);
    if (tracing())
        rxe_host_trace_retransmit(endpoint_.device.report.host(), to_u32(endpoint_.number),
                                  psn_of(next_).value(), window_.size(), timeout);
}

// Every packet behind a gap reports it, so each gap is acted on once. The timer covers a lost retry.
void Requester::recover_from_gap()
{
    if (unanswered_ == sent_ || endpoint_.state() == RXE_QPS_ERROR || awaits_page_ ||
        std::exchange(gap_, unanswered_) == unanswered_)
        return;
    if (endpoint_.attributes.retry_count == 0)
        return fail_now({wqe_with(unanswered_), RXE_WC_RETRY_EXCEEDED, Reason::no_answer});
    timer_.note_loss();
    window_.on_loss(unanswered_, sent_, round_trip_);
    if (probe_ == Probe::after_timeout)
        probe_ = Probe::none;
    go_back(false);
}

void Requester::wait_for_receiver(Time now, Time delay)
{
    if (probe_ == Probe::after_rnr && next_ == unanswered_) // a copy of the NAK that we are waiting out
        return;
    const u8 allowed = endpoint_.attributes.rnr_retry;
    if (allowed != endless_rnr_retries && rnr_retries_++ >= allowed)
        return fail_now({wqe_with(unanswered_), RXE_WC_RNR_RETRY_EXCEEDED, Reason::peer_not_ready});
    timer_.stop();
    if (allowed == endless_rnr_retries)
        delay = std::max(delay, backoff_.next_delay(now));
    pause_.start_until(now + delay);
    probe_ = Probe::after_rnr;
    go_back(false);
}

void Requester::resume_after_fault(Time now)
{
    awaits_page_ = false;
    gap_ = unanswered_;
    timer_.restart(now, round_trip_);
    go_back(false);
}

// While a page fault is young, the peer's answers may be waiting behind the packet that caused it.
bool Requester::silence_is_ours() const
{
    const Pager& pager = endpoint_.pager;
    return awaits_page_ || awaits_host_ || (pager.waiting() && !pager.overdue());
}

void Requester::check_timer(Time now)
{
    if (now < timer_.deadline())
        return;

    const RetryTimer::Expiry expiry = timer_.expire(now, round_trip_);
    if (expiry == RetryTimer::Expiry::give_up)
        return fail_now({wqe_with(unanswered_), RXE_WC_RETRY_EXCEEDED, reason_for_silence()});
    if (expiry == RetryTimer::Expiry::retry) {
        endpoint_.count(RXE_COUNT_completer_retry_err);
        pause_.start_until(now); // each retry that counts is really made
    }
    endpoint_.count(RXE_COUNT_ack_timeouts);
    round_trip_.on_timeout();
    // A path may drop offloaded bursts, and yet pass the lone packet that follows each timeout.
    if (sent_ - unanswered_ > 1)
        ++burst_timeouts_;
    if (timer_.silence_has_lasted() || burst_timeouts_ == max_burst_timeouts) {
        burst_timeouts_ = 0;
        endpoint_.discovery.on_silence(now);
    }
    if (timer_.silence_has_lasted()) {
        window_.restart();
        timer_.postpone_retransmission(now + backoff_.next_delay(now));
    }
    probe_ = Probe::after_timeout;
    go_back(true);
}

Reason Requester::reason_for_silence() const
{
    if (network_refusal_ == Reason::no_route)
        return Reason::no_answer_no_route;
    const SendWqe& wqe = queue_[wqe_with(unanswered_)];
    const bool large = wqe.request.opcode != RXE_WR_FLUSH &&
                       std::min(wqe.length, endpoint_.attributes.mtu) > surely_small_payload;
    return large || network_refusal_ == Reason::too_big ? Reason::no_answer_to_large : Reason::no_answer;
}

} // namespace rxe
