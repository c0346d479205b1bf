// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The order of requests, and their acknowledgement.
#include "transport/responder.hpp"

namespace rxe {
namespace {

constexpr Time cnp_interval = 50 * microsecond;

bool is_message(const Packet& request)
{
    return request.layout().operation == Operation::send || request.layout().operation == Operation::write;
}

} // namespace

void Responder::reset(Psn expected)
{
    replies_.reset();
    expected_ = expected;
    msn_ = 0;
    message_ = {};
    progress_ = 0;
    owed_.reset();
    gap_reported_ = false;
    read_is_new_ = false;
    fatal_.reset();
    nak_pause_ = {};
}

bool Responder::accept(Turn& turn, const Packet& request)
{
    if (Receiver::must_publish_before(turn, request))
        settle(turn);
    // The specification lets a later request overtake a READ, but programs are better off if it does not.
    if ((read_is_new_ && request.layout().operation != Operation::read) ||
        (!replies_.idle() && !replies_.has_room_for(request)))
        send_replies(turn);
    if (fatal_ || endpoint_.state() == RXE_QPS_ERROR) {
        endpoint_.refuse(Reason::qp_not_ready);
        return true;
    }

    if (endpoint_.reliable()) {
        if (request.psn != expected_) {
            accept_out_of_order(turn, request);
            return true;
        }
    } else if (request.psn != expected_ || request.layout().has(trait::first)) {
        // On UC, a gap ends the message. Its receive is used for the next (IBA 9.8.2).
        message_ = {};
        expected_ = request.psn;
    }

    const Verdict verdict = execute(turn, request);
    const bool page_is_late =
        verdict.reason == Reason::not_resident && endpoint_.reliable() && endpoint_.pager.overdue();
    if (!page_is_late && turn.must_wait(verdict.reason))
        return false;
    progress_ = 0;
    if (page_is_late) {
        answer_not_ready(rnr_timer_for_fault(endpoint_));
        return true;
    }
    if (failed(verdict.reason)) {
        refuse(turn, verdict);
        return true;
    }
    // The in-tree requester heeds no second NAK until an ACK has shown it that its retry arrived.
    const bool fills_gap = std::exchange(gap_reported_, false);
    if (owed_ && owed_->kind() == Syndrome::Kind::receiver_not_ready)
        owed_ = Syndrome();
    if ((request.ack_request || fills_gap) && !owed_ && endpoint_.reliable() && is_message(request))
        owed_ = Syndrome();
    return true;
}

void Responder::accept_run(u32 count, bool ack_request)
{
    expected_ = expected_ + count;
    message_.received += count * endpoint_.attributes.mtu;
    if (ack_request && !owed_ && endpoint_.reliable())
        owed_ = Syndrome();
}

void Responder::accept_out_of_order(Turn& turn, const Packet& request)
{
    if (!request.psn.precedes(expected_)) {
        endpoint_.count(RXE_COUNT_out_of_seq_request);
        if (std::exchange(gap_reported_, true)) // IBA 9.7.5.1.2: one NAK for each gap
            return;
        // The NAK implies this ACK, but see accept() for a requester that needs both.
        if (owed_ && owed_->kind() == Syndrome::Kind::ack && replies_.idle())
            send_acknowledgement(turn);
        owed_ = Syndrome(Syndrome::Nak::sequence);
        return;
    }
    endpoint_.count(RXE_COUNT_duplicate_request);
    replies_.on_retry();
    if (is_message(request))
        owed_ = owed_ ? *owed_ : Syndrome();
    else if (replies_.repeat(request))
        read_is_new_ = true;
    else
        endpoint_.refuse(Reason::stale_request);
}

void Responder::answer_not_ready(u8 timer)
{
    endpoint_.count(RXE_COUNT_send_rnr_err);
    owed_ = Syndrome::not_ready(timer);
    gap_reported_ = true;
}

void Responder::refuse(Turn& turn, const Verdict& verdict)
{
    if (verdict.reason == Reason::no_memory) { // as good as lost
        endpoint_.refuse(verdict.reason);
    } else if (endpoint_.reliable() && verdict.reason == Reason::no_receive) {
        answer_not_ready(endpoint_.attributes.min_rnr_timer);
    } else if (endpoint_.reliable()) {
        owed_ = Syndrome(verdict.nak);
        fatal_ = verdict;
        settle(turn);
    } else if (verdict.receive_status != RXE_WC_FLUSHED) {
        stop(turn, verdict);
    } else {
        endpoint_.refuse(verdict.reason);
        message_ = {};
    }
}

void Responder::send_replies(Turn& turn)
{
    read_is_new_ = false;
    const Replies::Failure failure = replies_.send(turn);
    if (!failed(failure.reason))
        return;
    replies_.reset();
    expected_ = failure.psn;
    owed_ = Syndrome(Syndrome::Nak::access);
    fatal_ = Verdict{failure.reason, Syndrome::Nak::access};
}

void Responder::send_acknowledgement(Turn& turn)
{
    Headers ack;
    ack.opcode = opcode_of(endpoint_.service, Code::acknowledge);
    ack.destination = endpoint_.peer();
    ack.syndrome = *owed_;
    ack.psn = ack.syndrome.kind() == Syndrome::Kind::ack ? expected_.previous() : expected_;
    ack.msn = msn_;
    // A retry draws any other answer again, but a QP that has stopped answers nothing.
    if (Burst::send_one(endpoint_, turn, ack) == Reason::no_buffer && fatal_ && !nak_pause_.has_lasted())
        nak_pause_.on_refused(turn.now);
    else
        owed_.reset();
}

void Responder::settle(Turn& turn)
{
    if (!replies_.idle())
        send_replies(turn);
    // An ACK that overtook a response would tell the requester that the response was lost.
    if (owed_ && !replies_.idle())
        endpoint_.count(RXE_COUNT_ack_deferred);
    else if (owed_ && !nak_pause_.holds(turn.now))
        send_acknowledgement(turn);
    receiver_.publish(turn);
    if (fatal_ && !owed_)
        stop(turn, *std::exchange(fatal_, std::nullopt));
}

// A receive's completion tells of an error in it, and an event tells of any other (IBA 11.6.3.2).
void Responder::stop(Turn& turn, const Verdict& verdict)
{
    if (endpoint_.state() == RXE_QPS_ERROR)
        return;
    const bool in_receive = verdict.receive_status != RXE_WC_FLUSHED && receiver_.has_claim();
    if (in_receive)
        receiver_.complete_in_error(turn, verdict.receive_status, verdict.reason);
    endpoint_.fail(verdict.reason);
    if (verdict.nak == Syndrome::Nak::access)
        endpoint_.raise(RXE_EVENT_QP_ACCESS_ERROR);
    else if (!in_receive)
        endpoint_.raise(verdict.nak == Syndrome::Nak::operation ? RXE_EVENT_QP_FATAL
                                                                : RXE_EVENT_QP_REQUEST_ERROR);
}

void Responder::on_congestion_mark(Turn& turn)
{
    if (turn.now < next_cnp_at_)
        return;
    next_cnp_at_ = turn.now + cnp_interval;
    send_cnp(endpoint_, turn);
}

} // namespace rxe
