// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/send_work.hpp"

#include "work/injector.hpp"

namespace rxe {

SendWork::SendWork(QpContext& qp, const rxe_qp_config& config)
    : qp_(qp), queue_(config.send, config.send_ring, qp.kernel && qp.service == Service::ud),
      cq_(queue_.exists() ? static_cast<CompletionQueue*>(config.send_cq) : nullptr),
      signal_all_(config.signal_all)
{
}

SendWork::SendWork(QpContext& connection, const SendWork& all, SendList& list)
    : qp_(connection), queue_(list), cq_(all.cq_), signal_all_(all.signal_all_)
{
}

void SendWork::discard_posted()
{
    queue_.discard();
    cursor_ = started_ = queue_.retired();
}

void SendWork::reset()
{
    discard_posted();
    failure_.reset();
    flushing_ = false;
    done_ = numbered_ = rd_atomic_end_ = {};
}

void SendWork::fetch()
{
    const u32 limit = Turn::max_wqes - unstarted();
    Result<u32> count = queue_.fetch(limit);
    more_to_fetch_ = count && *count == limit;
    if (!count)
        qp_.fail_fatally(count.reason());
}

bool SendWork::outstanding_wqe_uses(Key key) const
{
    for (u32 index = queue_.retired(); index != started_; ++index)
        for (const rxe_segment& segment : queue_[index].segments())
            if (Key(segment.key) == key && queue_[index].end_packet() > done_)
                return true;
    return false;
}

// A fence waits for earlier READs and atomics; a fenced invalidation, for everything (IBA 10.8.3.3).
bool SendWork::is_fenced(const SendWqe& wqe) const
{
    if (wqe.has(RXE_WR_FENCE))
        return done_ < (kind_of(wqe).shape == WorkKind::Shape::local ? numbered_ : rd_atomic_end_);
    // A retry would need the key. Only kernel clients have local keys that can be invalidated.
    return wqe.request.opcode == RXE_WR_LOCAL_INV && qp_.kernel &&
           outstanding_wqe_uses(Key(wqe.request.immediate));
}

// Returns whether fault injection lets the next WQE start now.
[[gnu::noinline]] bool SendWork::passes_rules(Turn& turn)
{
    const Injector::Outcome outcome = qp_.injector()->on_send(turn.now, started_);
    if (failed(outcome.reason) && !turn.must_wait(outcome.reason))
        note_failure({started_, outcome.status, outcome.reason});
    return !failed(outcome.reason);
}

// Returns whether a WQE was started.
bool SendWork::start_next(Turn& turn)
{
    // Some steps walk over every started WQE. The window bounds those with packets, and this the others.
    constexpr u32 max_started = 16384;
    if (qp_.state() != RXE_QPS_RTS || outstanding() >= max_started)
        return false;
    if (unstarted() == 0) {
        turn.unfinished |= more_to_fetch_;
        return false;
    }
    SendWqe& wqe = queue_[started_];
    if (is_fenced(wqe))
        return false;

    Reason reason = admit(qp_, wqe);
    if (qp_.injector() && !failed(reason) && !passes_rules(turn))
        return false;
    if (!failed(reason) && kind_of(wqe).shape == WorkKind::Shape::local) {
        turn.lease.release();
        reason = execute_locally(qp_, wqe);
    }
    if (failed(reason)) {
        if (!turn.must_wait(reason))
            note_failure({started_, status_of_refused(wqe, reason), reason});
        return false;
    }
    wqe.first_packet = numbered_;
    numbered_ = wqe.end_packet();
    if (has_responses(wqe))
        rd_atomic_end_ = numbered_;
    ++started_;
    return true;
}

const SendWqe* SendWork::advance_to(Turn& turn, PacketNumber packet)
{
    if (age_of(cursor_) != 0 && packet < queue_[cursor_ - 1].end_packet())
        cursor_ = index_with(packet);
    for (;; ++cursor_) {
        if (failure_ && age_of(failure_->wqe) <= age_of(cursor_))
            return nullptr;
        if (cursor_ == started_ && !start_next(turn))
            return nullptr;
        if (packet < queue_[cursor_].end_packet())
            return &queue_[cursor_];
    }
}

// It is started_ if the packet has no WQE yet.
u32 SendWork::index_with(PacketNumber packet) const
{
    u32 low = queue_.retired();
    if (drained() || packet < queue_[low].end_packet())
        return low;
    for (u32 high = started_; low != high;) {
        const u32 middle = low + (high - low) / 2;
        if (queue_[middle].end_packet() <= packet)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool SendWork::is_abandoned(PacketNumber packet) const
{
    return failure_ && age_of(failure_->wqe) <= age_of(index_with(packet));
}

void SendWork::note_failure(const Failure& failure)
{
    if (!failure_ || age_of(failure.wqe) <= age_of(failure_->wqe))
        failure_ = failure;
}

void SendWork::fail_in_order(PacketNumber packet, rxe_wc_status status, Reason reason)
{
    note_failure({index_with(packet), status, reason});
}

void SendWork::fail_now(PacketNumber packet, rxe_wc_status status, Reason reason)
{
    const u32 index = index_with(packet);
    // A peer that is not one of ours knows only one way to refuse a doomed request.
    const bool is_refusal = counter_of(reason) == RXE_COUNT_refused_by_peer;
    if (const auto chosen =
            qp_.injector() && is_refusal ? qp_.injector()->status_of_doomed(index) : std::nullopt)
        return stop_qp({index, *chosen, Reason::injected});
    stop_qp({index, status, reason});
}

void SendWork::stop_qp(const Failure& failure)
{
    failure_ = failure;
    failure_->stopped_qp |= qp_.state() != RXE_QPS_ERROR;
    // An unreliable QP goes on receiving.
    qp_.fail(failure.reason, qp_.reliable() ? RXE_QPS_ERROR : RXE_QPS_SQE);
}

void SendWork::complete_oldest(rxe_wc_status status, Reason reason)
{
    const u32 oldest = queue_.retired();
    const SendWqe& wqe = queue_[oldest];
    cursor_ += cursor_ == oldest ? 1 : 0;
    started_ += started_ == oldest ? 1 : 0;
    queue_.retire();
    complete(wqe, status, reason);
}

void SendWork::complete(const SendWqe& wqe, rxe_wc_status status, Reason reason)
{
    const u8 opcode = kind_of(wqe).completion;
    if (status == RXE_WC_SUCCESS && opcode == RXE_WC_SEND)
        qp_.count(RXE_COUNT_rdma_sends);
    if (status == RXE_WC_SUCCESS && !is_signalled(wqe))
        return;
    Completion completion;
    completion.id = wqe.request.id;
    completion.length = is_atomic(wqe) ? sizeof(u64) : wqe.length;
    completion.status = status;
    completion.opcode = opcode;
    completion.reason = reason;
    qp_.complete(*cq_, {&completion, 1});
}

void SendWork::complete_before(Turn& turn, PacketNumber done)
{
    done_ = done;
    if (failure_ || oldest_is_done())
        retire(turn);
}

SendWork::Retired SendWork::retire(Turn& turn)
{
    for (u32 budget = Turn::max_wqes; budget != 0; --budget) {
        const u32 oldest = queue_.retired();
        if (failure_ && failure_->wqe == oldest) {
            if (qp_.state() != RXE_QPS_SQE)
                stop_qp(*failure_);
            return Retired::all_that_can;
        }
        if (!oldest_is_done())
            return Retired::all_that_can;
        const SendWqe& wqe = queue_[oldest];
        if (wqe.request.opcode == RXE_WR_READ_INV) {
            turn.lease.release();
            const Reason reason = qp_.invalidate(Key(wqe.segments()[0].key), qp_.accessor, false);
            if (turn.must_wait(reason))
                return Retired::some;
            if (failed(reason)) {
                stop_qp({oldest, RXE_WC_BIND_FAILED, reason});
                return Retired::all_that_can;
            }
        }
        complete_oldest(RXE_WC_SUCCESS, Reason::none);
    }
    turn.unfinished = true;
    return Retired::some;
}

void SendWork::flush(Turn& turn)
{
    // What was acknowledged before the QP stopped has still succeeded.
    flushing_ = flushing_ || retire(turn) == Retired::all_that_can;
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

void SendWork::resume_after_flush()
{
    while (queue_.retired() != queue_.fetched())
        complete_oldest(RXE_WC_FLUSHED, Reason::none);
    done_ = numbered_;
    failure_.reset();
    flushing_ = false;
}

} // namespace rxe
