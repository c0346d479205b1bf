// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The verbs of a queue pair.
#include "device/queue_pair.hpp"

#include "device/device.hpp"
#include "device/qp_transitions.hpp"

namespace rxe {
namespace {

// The retry counts are fields of three bits. Hardware and the in-tree driver take larger values.
constexpr u8 max_retries = 7;

// For a verb that has seized a lane, and keeps it meanwhile.
void yield_in_lane()
{
    rxe_host_atomic_end();
    rxe_host_yield();
    rxe_host_atomic_begin();
}

} // namespace

Errno QueuePair::plan(rxe_qp_config& config)
{
    const u32 type = config.type;
    const bool is_xrc = type == RXE_QP_XRC_SEND || type == RXE_QP_XRC_RECEIVE;
    const bool is_unconnected = type == RXE_QP_UNCONNECTED && !config.kernel;
    if (!is_xrc && !is_unconnected && (type < RXE_QP_GSI || type > RXE_QP_UD))
        return -EOPNOTSUPP;
    if (is_unconnected && (config.max_peers == 0 || config.max_peers > RXE_MAX_PEERS))
        return -EINVAL;
    if (config.srq && (is_xrc || static_cast<SharedReceiveQueue*>(config.srq)->xrc_domain() != Domain::none))
        return -EINVAL;

    rxe_queue_size send = type != RXE_QP_XRC_RECEIVE ? config.send : rxe_queue_size{};
    rxe_queue_size receive = is_xrc || config.srq ? rxe_queue_size{} : config.receive;
    if (type != RXE_QP_XRC_RECEIVE && SendQueue::plan(send) != 0)
        return -EINVAL;
    if (!is_xrc && !config.srq && ReceiveQueue::plan(receive) != 0)
        return -EINVAL;
    config.send = send;
    config.receive = receive;
    return 0;
}

QueuePair::QueuePair(Device& device, rxe_lane* host, const rxe_qp_config& config)
    : pager_(host), qp_(device.resources(), host, pager_, config), sends_(qp_, config),
      receives_(qp_, config), backlog_(device.backlog_quota(), *config.account), device_(device),
      type_(config.type), poll_backoff_(config.account->failed_qps)
{
    qp_.attributes.port = 1;
    if (type_ != RXE_QP_UNCONNECTED)
        make_service();
}

bool QueuePair::allocate(const rxe_qp_config& config)
{
    if (!sends_.queue().allocate() || !receives_.allocate())
        return false;
    if (type_ != RXE_QP_UNCONNECTED)
        return true;
    const ReorderBudget budget{device_.reorder_quota(), backlog_.account()};
    service_.emplace<Owned<UnconnectedService>>(
        make<UnconnectedService>(qp_, sends_, receives_, budget, config.max_peers));
    return unconnected() && unconnected()->allocate();
}

QueuePair::~QueuePair()
{
    if (faults())
        HostDelete()(faults());
}

// It knows nothing of any earlier peer.
void QueuePair::make_service()
{
    if (qp_.reliable())
        service_.emplace<ReliableService>(qp_, sends_, receives_,
                                          ReorderBudget{device_.reorder_quota(), backlog_.account()});
    else
        service_.emplace<UnreliableService>(qp_, sends_, receives_);
}

void QueuePair::set_table_number(u32 number)
{
    table_number_ = number;
    qp_.accessor.qp = qp_.device.qps.identity_of(number);
    qp_.number = type_ == RXE_QP_GSI ? Qpn::gsi : Qpn{number};
}

// A send that was held for a batch, or left for the worker, would have been on its way by now on hardware.
// A long transfer would not, and must not delay the verb that aborts it.
void QueuePair::send_posted()
{
    constexpr u32 max_turns = 16;
    for (u32 turns = 1; send_some() && turns != max_turns; ++turns)
        yield_in_lane();
}

// Returns whether another turn would send more.
bool QueuePair::send_some()
{
    if (qp_.state() != RXE_QPS_RTS || !takes_sends() || (sends_.queue().empty() && !unconnected()))
        return false;
    Simd simd;
    RXE_NOT_ZEROED Turn turn(qp_, simd);
    with_service([&](auto& service) { service.send_posted(turn); });
    return turn.unfinished;
}

// Returns whether the QP is rid of an unconnected QP's connections, as any other is.
bool QueuePair::close_some(UnconnectedService::Sends sends)
{
    if (!unconnected())
        return true;
    Simd simd;
    RXE_NOT_ZEROED Turn turn(qp_, simd);
    return unconnected()->close_some(turn, sends);
}

void QueuePair::stop()
{
    lane_.seize();
    backlog_.clear();
    if (faults())
        faults()->delayed.clear();
    send_posted();
    while (!close_some(UnconnectedService::Sends::discard))
        yield_in_lane();
    {
        // The post whose completion led the client here is over once we have had this lock.
        const Guard guard(post_lock_);
    }
    for (CompletionQueue* cq : {sends_.cq(), receives_.cq()})
        if (cq)
            cq->forget(qp_.host);
    rxe_host_atomic_end();
}

Errno QueuePair::check_change(const rxe_qp_attributes& attributes, u32 mask, rxe_qp_state to) const
{
    const rxe_qp_state from = qp_.state();
    if ((mask & RXE_QP_CURRENT_STATE) != 0 && attributes.current_state != from)
        return -EINVAL;
    if (!is_valid_transition(type_, from, to, mask))
        return -EINVAL;
    if (unconnected() && to == RXE_QPS_RTS) {
        // The first time, it has no attributes to keep.
        constexpr u32 needed = RXE_QP_PATH | RXE_QP_MTU | RXE_QP_TIMEOUT;
        if (qp_.attributes.mtu == 0 && (mask & needed) != needed)
            return -EINVAL;
        if (!unconnected()->is_closed())
            return -EBUSY;
    }
    // What sends in flight rely on can change only when there are none.
    if (from == RXE_QPS_SQD && to == RXE_QPS_SQD && qp_.draining)
        return -EBUSY;
    if (qp_.device.outage.has_failed() && to != RXE_QPS_ERROR && to != RXE_QPS_RESET && type_ != RXE_QP_GSI)
        return -EIO;
    return 0;
}

Errno QueuePair::modify(const rxe_qp_attributes& attributes, u32 mask)
{
    if (const Errno error = check_attribute_values(attributes, mask))
        return error;
    // The sends to a dead peer would keep their slots for ever.
    if (unconnected() && (mask & RXE_QP_TIMEOUT) != 0 && attributes.timeout == 0)
        return -EINVAL;
    if (const Errno error = qp_.state() == RXE_QPS_RESET ? follow_device_rules() : 0)
        return error;
    if (const Errno error = change(attributes, mask))
        return error;
    if (unconnected())
        finish_closing();
    if ((mask & RXE_QP_STATE) != 0 && attributes.state == RXE_QPS_ERROR)
        finish_flush();
    return 0;
}

// There may be too many connections to end in one turn.
void QueuePair::finish_closing()
{
    for (;; rxe_host_yield()) {
        const Seizure seizure(*this);
        const bool has_failed = qp_.state() == RXE_QPS_ERROR;
        if (qp_.state() == RXE_QPS_RTS ||
            close_some(has_failed ? UnconnectedService::Sends::flush : UnconnectedService::Sends::discard))
            return;
    }
}

// The caller may destroy the QP next. User space can go on posting, so this flushes one ring's worth at most.
void QueuePair::finish_flush()
{
    const u32 entries = std::max(sends_.queue().capacity(), receives_.queue().capacity());
    for (u32 turns = entries / Turn::max_wqes; turns != 0; --turns) {
        rxe_host_yield();
        const Seizure seizure(*this);
        if (!take_turn(false))
            return;
    }
}

Errno QueuePair::change(const rxe_qp_attributes& attributes, u32 mask)
{
    const Seizure seizure(*this);
    send_posted();
    const rxe_qp_state from = qp_.state();
    const rxe_qp_state to = (mask & RXE_QP_STATE) != 0 ? static_cast<rxe_qp_state>(attributes.state) : from;
    if (const Errno error = check_change(attributes, mask, to))
        return error;

    apply(attributes, mask);
    if (from == RXE_QPS_SQE && to == RXE_QPS_RTS)
        sends_.resume_after_flush();
    qp_.draining = from == RXE_QPS_RTS && to == RXE_QPS_SQD;
    if (qp_.draining && (mask & RXE_QP_NOTIFY_DRAINED) == 0)
        qp_.attributes.notify_drained = false;
    qp_.enter(to);
    // A program that drains a failed QP moves it to the error state again, and then posts a last receive.
    poll_backoff_.stop();
    poll_receives_at_ = never;
    if (to == RXE_QPS_RESET)
        reset();
    return 0;
}

void QueuePair::apply(const rxe_qp_attributes& attributes, u32 mask)
{
    const auto set = [&](u32 attribute, auto rxe_qp_attributes::*field) {
        if ((mask & attribute) != 0)
            qp_.attributes.*field = attributes.*field;
    };
    set(RXE_QP_NOTIFY_DRAINED, &rxe_qp_attributes::notify_drained);
    set(RXE_QP_ACCESS, &rxe_qp_attributes::access);
    set(RXE_QP_QKEY, &rxe_qp_attributes::qkey);
    set(RXE_QP_PATH, &rxe_qp_attributes::path);
    set(RXE_QP_MTU, &rxe_qp_attributes::mtu);
    set(RXE_QP_TIMEOUT, &rxe_qp_attributes::timeout);
    set(RXE_QP_MAX_READS, &rxe_qp_attributes::max_reads);
    set(RXE_QP_MAX_PEER_READS, &rxe_qp_attributes::max_peer_reads);
    set(RXE_QP_MIN_RNR_TIMER, &rxe_qp_attributes::min_rnr_timer);
    set(RXE_QP_PEER_QPN, &rxe_qp_attributes::peer_qpn);
    set(RXE_QP_RECEIVE_PSN, &rxe_qp_attributes::receive_psn);
    if ((mask & RXE_QP_RETRY_COUNT) != 0)
        qp_.attributes.retry_count = std::min(attributes.retry_count, max_retries);
    if ((mask & RXE_QP_RNR_RETRY) != 0)
        qp_.attributes.rnr_retry = std::min(attributes.rnr_retry, max_retries);
    if ((mask & RXE_QP_RECEIVE_PSN) != 0)
        with_service([&](auto& service) { service.set_receive_psn(Psn(attributes.receive_psn)); });
    if ((mask & RXE_QP_SEND_PSN) != 0)
        with_service([&](auto& service) { service.set_send_psn(Psn(attributes.send_psn)); });
}

void QueuePair::reset()
{
    if (!unconnected())
        qp_.attributes = {};
    qp_.attributes.port = 1;
    qp_.last_failure = Reason::none;
    qp_.last_drop.store(Reason::none, std::memory_order_relaxed);
    qp_.pager.forget_failure();
    if (faults()) {
        faults()->reset();
        faults()->delayed.clear();
    }
    {
        const Guard guard(post_lock_);
        sends_.reset();
        receives_.reset();
    }
    if (!unconnected())
        make_service();
    established_ = false;
    reported_last_wqe_ = false;
}

void QueuePair::query(rxe_qp_attributes& attributes, rxe_qp_status& status)
{
    const Seizure seizure(*this, Seizure::When::free);
    status = {};
    attributes = qp_.attributes;
    attributes.state = attributes.current_state = qp_.state();
    if (qp_.service == Service::ud)
        attributes.mtu = qp_.device.port_mtu.load(std::memory_order_relaxed);
    with_service([&](auto& service) { service.describe(attributes, status); });
    status.last_failure = static_cast<rxe_reason>(qp_.last_failure);
    status.last_drop = static_cast<rxe_reason>(qp_.last_drop.load(std::memory_order_relaxed));
    status.sent_bytes = qp_.totals.sent_bytes;
    status.received_bytes = qp_.totals.received_bytes.load(std::memory_order_relaxed);
    status.retransmitted_packets = qp_.totals.retransmitted_packets;
    status.injected_faults = faults() ? faults()->fired() : 0;
    status.draining = qp_.draining && qp_.state() == RXE_QPS_SQD;
}

// The turn is asked for under the lock, because a completion may lead the client to destroy the QP at once.
Errno QueuePair::post_sends(rxe_send_list* list)
{
    const Guard guard(post_lock_);
    if (!qp_.kernel || !takes_sends())
        return -EINVAL;
    const Errno error = sends_.queue().post(list);
    rxe_host_lane_kick(qp_.host);
    return error;
}

Errno QueuePair::post_receives(rxe_receive_list* list)
{
    const Guard guard(post_lock_);
    if (!qp_.kernel || qp_.state() == RXE_QPS_RESET) // C10-97.2.1
        return -EINVAL;
    const Errno error = receives_.queue().post(list);
    if (qp_.state() == RXE_QPS_ERROR)
        rxe_host_lane_schedule(qp_.host);
    return error;
}

} // namespace rxe
