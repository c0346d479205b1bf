// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The life of a send WQE: fetched, started, and completed in order.
#include "transport/requester.hpp"

namespace rxe {

Requester::Requester(Endpoint& endpoint, const rxe_qp_config& config)
    : endpoint_(endpoint), queue_(config.send, config.send_ring),
      cq_(queue_.exists() ? static_cast<CompletionQueue*>(config.send_cq) : nullptr),
      signal_all_(config.signal_all), timer_(endpoint.attributes), backoff_(config.account->retrying_qps)
{
}

void Requester::discard_posted()
{
    queue_.discard();
    cursor_ = started_ = queue_.retired();
}

void Requester::reset()
{
    discard_posted();
    failure_.reset();
    flushing_ = false;
    first_psn_ = 0;
    unanswered_ = next_ = sent_ = numbered_ = 0;
    gap_ = never;
    questions_.clear();
    probe_ = Probe::none;
    rnr_retries_ = 0;
    unreadable_retries_ = 0;
    burst_timeouts_ = 0;
    awaits_page_ = awaits_host_ = awaits_room_ = false;
    peer_may_be_in_tree_ = true;
    backoff_.stop();
    network_refusal_ = Reason::none;
    pause_ = {};
    round_trip_ = {};
    window_ = {};
    timer_ = RetryTimer(endpoint_.attributes);
    doorbells_ = {};
}

void Requester::set_psn(Psn first)
{
    first_psn_ = first.value() - numbered_;
}

Time Requester::deadline() const
{
    return std::min({timer_.deadline(), pause_.deadline(), doorbells_.deadline()});
}

void Requester::describe(rxe_qp_attributes& attributes, rxe_qp_status& status) const
{
    attributes.send_psn = psn_of(sent_).value();
    status.unacknowledged_psn = psn_of(unanswered_).value();
    status.window = window_.size();
    status.round_trip_ns = round_trip_.smoothed();
}

void Requester::work(Turn& turn, bool doorbell)
{
    fetch();
    if (awaits_page_ && !endpoint_.pager.waiting())
        resume_after_fault(turn.now);
    check_timer(turn.now);
    if (!doorbell || !should_hold_doorbell(turn.now))
        transmit(turn);
    if (silence_is_ours())
        timer_.suspend(turn.now);
    else
        timer_.resume(turn.now);
    if (failure_ || oldest_is_answered())
        retire(turn);
}

void Requester::send_posted(Turn& turn)
{
    fetch();
    transmit(turn);
}

void Requester::fetch()
{
    const u32 limit = Turn::max_wqes - (queue_.fetched() - started_);
    Result<u32> count = queue_.fetch(limit);
    more_to_fetch_ = count && *count == limit;
    if (!count)
        endpoint_.fail_fatally(count.reason());
}

bool Requester::should_hold_doorbell(Time now)
{
    if (!endpoint_.reliable() || queue_.fetched() == started_)
        return false;
    const SendWqe& newest = queue_[queue_.fetched() - 1];
    const u32 room = window() - std::min<u64>(next_ - unanswered_, window());
    return doorbells_.should_hold(now, {queue_.fetched() - started_, started_ - queue_.retired(), room,
                                        newest.length, is_signalled(newest)});
}

bool Requester::outstanding_wqe_uses(Key key) const
{
    for (u32 index = queue_.retired(); index != started_; ++index)
        for (const rxe_segment& segment : queue_[index].segments())
            if (Key(segment.key) == key && queue_[index].end_packet() > unanswered_)
                return true;
    return false;
}

// A fence waits for earlier READs and atomics; a fenced invalidation, for everything (IBA 10.8.3.3).
bool Requester::is_fenced(const SendWqe& wqe) const
{
    if (wqe.has(RXE_WR_FENCE))
        return kind_of(wqe).shape == WorkKind::Shape::local ? unanswered_ != numbered_ : !questions_.empty();
    // A retry would need the key. Only kernel clients have local keys that can be invalidated.
    return wqe.request.opcode == RXE_WR_LOCAL_INV && endpoint_.kernel &&
           outstanding_wqe_uses(Key(wqe.request.immediate));
}

// Gives the next WQE its packet numbers, or carries it out if it has no packets.
bool Requester::start_wqe(Turn& turn)
{
    // Going back walks over every started WQE. The window bounds those with packets, and this the others.
    constexpr u32 max_started = 16384;
    if (endpoint_.state() != RXE_QPS_RTS || started_ - queue_.retired() >= max_started)
        return false;
    if (started_ == queue_.fetched()) {
        turn.unfinished |= more_to_fetch_;
        return false;
    }
    SendWqe& wqe = queue_[started_];
    if (is_fenced(wqe))
        return false;

    Reason reason = admit(endpoint_, wqe);
    if (!failed(reason) && kind_of(wqe).shape == WorkKind::Shape::local) {
        turn.lease.release();
        reason = execute_locally(endpoint_, wqe);
    }
    if (failed(reason)) {
        if (!turn.must_wait(reason))
            fail_in_order({started_, status_of_refused(wqe, reason), reason});
        return false;
    }
    wqe.first_packet = std::exchange(numbered_, numbered_ + wqe.packets);
    ++started_;
    return true;
}

u32 Requester::wqe_with(u64 packet) const
{
    u32 index = queue_.retired();
    while (index != started_ && queue_[index].end_packet() <= packet)
        ++index;
    return index;
}

// The sends before it still get their chance to complete.
void Requester::fail_in_order(const Failure& failure)
{
    if (!failure_ || failure.wqe - queue_.retired() <= failure_->wqe - queue_.retired())
        failure_ = failure;
}

void Requester::fail_now(const Failure& failure)
{
    failure_ = failure;
    failure_->stopped_qp |= endpoint_.state() != RXE_QPS_ERROR;
    // An unreliable QP goes on receiving.
    endpoint_.fail(failure.reason, endpoint_.reliable() ? RXE_QPS_ERROR : RXE_QPS_SQE);
}

void Requester::complete_oldest(rxe_wc_status status, Reason reason)
{
    const u32 oldest = queue_.retired();
    const SendWqe& wqe = queue_[oldest];
    cursor_ += cursor_ == oldest ? 1 : 0;
    started_ += started_ == oldest ? 1 : 0;
    queue_.retire();

    Completion completion;
    completion.id = wqe.request.id;
    completion.length = is_atomic(wqe) ? sizeof(u64) : wqe.length;
    completion.status = status;
    completion.opcode = kind_of(wqe).completion;
    completion.reason = reason;
    if (status == RXE_WC_SUCCESS && completion.opcode == RXE_WC_SEND)
        endpoint_.count(RXE_COUNT_rdma_sends);
    if (status != RXE_WC_SUCCESS || is_signalled(wqe))
        endpoint_.complete(*cq_, {&completion, 1});
}

// Completes the sends that have been answered. Returns false if some have to wait for another turn.
bool Requester::retire(Turn& turn)
{
    for (u32 budget = Turn::max_wqes; budget != 0; --budget) {
        const u32 oldest = queue_.retired();
        if (failure_ && failure_->wqe == oldest) {
            if (endpoint_.state() != RXE_QPS_SQE)
                fail_now(*failure_);
            return true;
        }
        if (!oldest_is_answered())
            return true;
        const SendWqe& wqe = queue_[oldest];
        if (wqe.request.opcode == RXE_WR_READ_INV) {
            turn.lease.release();
            const Reason reason = endpoint_.invalidate(Key(wqe.segments()[0].key), endpoint_.accessor, false);
            if (turn.must_wait(reason))
                return false;
            if (failed(reason)) {
                fail_now({oldest, RXE_WC_BIND_FAILED, reason});
                return true;
            }
        }
        complete_oldest(RXE_WC_SUCCESS, Reason::none);
    }
    turn.unfinished = true;
    return false;
}

void Requester::flush(Turn& turn)
{
    timer_.stop();
    backoff_.stop();
    pause_ = {};
    doorbells_ = {};
    questions_.clear();

    // What was answered before the QP stopped has still succeeded.
    flushing_ = flushing_ || retire(turn);
    if (!flushing_)
        return;

    fetch();
    for (u32 budget = Turn::max_wqes; budget != 0 && queue_.retired() != queue_.fetched(); --budget) {
        // A failure that was still waiting for its turn did not stop the QP.
        if (failure_ && failure_->wqe == queue_.retired() && failure_->stopped_qp) {
            complete_oldest(failure_->status, failure_->reason);
            failure_.reset();
        } else {
            complete_oldest(RXE_WC_FLUSHED, Reason::none);
        }
    }
    turn.unfinished |= more_to_fetch_ || queue_.retired() != queue_.fetched();
}

void Requester::resume_after_flush()
{
    while (queue_.retired() != queue_.fetched())
        complete_oldest(RXE_WC_FLUSHED, Reason::none);
    unanswered_ = next_ = sent_ = numbered_;
    failure_.reset();
    flushing_ = false;
}

} // namespace rxe
