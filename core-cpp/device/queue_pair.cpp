// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The verbs of a queue pair.
#include "device/queue_pair.hpp"

#include "device/device.hpp"
#include "device/qp_transitions.hpp"

namespace rxe {
namespace {

// The retry counts are fields of three bits. Hardware and the in-tree driver take larger values.
constexpr u8 max_retries = 7;

} // namespace

Errno QueuePair::plan(rxe_qp_config& config)
{
    const u32 type = config.type;
    const bool is_xrc = type == RXE_QP_XRC_SEND || type == RXE_QP_XRC_RECEIVE;
    if (!is_xrc && (type < RXE_QP_GSI || type > RXE_QP_UD))
        return -EOPNOTSUPP;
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
    : endpoint_(device.resources(), host, config), requester_(endpoint_, config),
      receiver_(endpoint_, config), responder_(endpoint_, receiver_),
      backlog_(device.backlog_quota(), *config.account), device_(device), type_(config.type),
      looks_(config.account->failed_qps)
{
    endpoint_.attributes.port = 1;
}

void QueuePair::set_table_number(u32 number)
{
    table_number_ = number;
    endpoint_.accessor.qp = endpoint_.device.qps.identity_of(number);
    endpoint_.number = type_ == RXE_QP_GSI ? Qpn::gsi : Qpn{number};
}

// A send that was held for a batch, or left for the worker, would have been on its way by now on hardware.
void QueuePair::send_posted()
{
    if (endpoint_.state() != RXE_QPS_RTS || !takes_sends() || requester_.idle())
        return;
    Simd simd;
    RXE_NOT_ZEROED Turn turn(endpoint_, simd);
    requester_.send_posted(turn);
}

void QueuePair::stop()
{
    lane_.seize();
    backlog_.clear();
    send_posted();
    {
        // The post whose completion led the client here is over once we have had this lock.
        const Guard guard(post_lock_);
    }
    for (CompletionQueue* cq : {requester_.cq(), receiver_.cq()})
        if (cq)
            cq->forget(endpoint_.host);
    rxe_host_atomic_end();
}

Errno QueuePair::check_change(const rxe_qp_attributes& attributes, u32 mask, rxe_qp_state to) const
{
    const rxe_qp_state from = endpoint_.state();
    if ((mask & RXE_QP_CURRENT_STATE) != 0 && attributes.current_state != from)
        return -EINVAL;
    if (!is_valid_transition(type_, from, to, mask))
        return -EINVAL;
    // What sends in flight rely on can change only when there are none.
    if (from == RXE_QPS_SQD && to == RXE_QPS_SQD && draining_)
        return -EBUSY;
    return 0;
}

Errno QueuePair::modify(const rxe_qp_attributes& attributes, u32 mask)
{
    if (const Errno error = check_attribute_values(attributes, mask))
        return error;
    if (const Errno error = change(attributes, mask))
        return error;
    if ((mask & RXE_QP_STATE) != 0 && attributes.state == RXE_QPS_ERROR)
        finish_flush();
    return 0;
}

// The caller may destroy the QP next. User space can go on posting, so this flushes one ring's worth at most.
void QueuePair::finish_flush()
{
    const u32 entries = std::max(requester_.queue().capacity(), receiver_.queue().capacity());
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
    const rxe_qp_state from = endpoint_.state();
    const rxe_qp_state to = (mask & RXE_QP_STATE) != 0 ? static_cast<rxe_qp_state>(attributes.state) : from;
    if (const Errno error = check_change(attributes, mask, to))
        return error;

    apply(attributes, mask);
    if (from == RXE_QPS_SQE && to == RXE_QPS_RTS)
        requester_.resume_after_flush();
    if (to == RXE_QPS_RTR && endpoint_.reliable())
        endpoint_.discovery.start();
    draining_ = from == RXE_QPS_RTS && to == RXE_QPS_SQD;
    if (draining_ && (mask & RXE_QP_NOTIFY_DRAINED) == 0)
        endpoint_.attributes.notify_drained = false;
    endpoint_.enter(to);
    // A program that drains a failed QP moves it to the error state again, and then posts a last receive.
    looks_.stop();
    look_for_receives_at_ = never;
    if (to == RXE_QPS_RESET)
        reset();
    return 0;
}

void QueuePair::apply(const rxe_qp_attributes& attributes, u32 mask)
{
    const auto set = [&](u32 attribute, auto rxe_qp_attributes::*field) {
        if ((mask & attribute) != 0)
            endpoint_.attributes.*field = attributes.*field;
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
    if ((mask & RXE_QP_RETRY_COUNT) != 0)
        endpoint_.attributes.retry_count = std::min(attributes.retry_count, max_retries);
    if ((mask & RXE_QP_RNR_RETRY) != 0)
        endpoint_.attributes.rnr_retry = std::min(attributes.rnr_retry, max_retries);
    if ((mask & RXE_QP_RECEIVE_PSN) != 0)
        responder_.reset(Psn(attributes.receive_psn));
    if ((mask & RXE_QP_SEND_PSN) != 0)
        requester_.set_psn(Psn(attributes.send_psn));
}

void QueuePair::reset()
{
    endpoint_.attributes = {};
    endpoint_.attributes.port = 1;
    endpoint_.last_failure = Reason::none;
    endpoint_.discovery.reset();
    endpoint_.pager.forget_failure();
    {
        const Guard guard(post_lock_);
        requester_.reset();
        receiver_.reset();
    }
    responder_.reset(Psn());
    established_ = false;
    reported_last_wqe_ = false;
}

void QueuePair::query(rxe_qp_attributes& attributes, rxe_qp_status& status)
{
    const Seizure seizure(*this);
    attributes = endpoint_.attributes;
    attributes.state = attributes.current_state = endpoint_.state();
    attributes.receive_psn = responder_.expected().value();
    if (endpoint_.service == Service::ud)
        attributes.mtu = endpoint_.device.port_mtu.load(std::memory_order_relaxed);
    requester_.describe(attributes, status);
    status.last_failure = static_cast<rxe_reason>(endpoint_.last_failure);
    status.offloads = endpoint_.discovery.offloads();
    status.draining = draining_ && endpoint_.state() == RXE_QPS_SQD;
}

// The worker is asked for under the lock, because a completion may lead the client to destroy the QP at once.
Errno QueuePair::post_sends(rxe_send_list* list)
{
    const Guard guard(post_lock_);
    if (!endpoint_.kernel || !takes_sends())
        return -EINVAL;
    const Errno error = requester_.queue().post(list);
    rxe_host_lane_schedule(endpoint_.host);
    return error;
}

Errno QueuePair::post_receives(rxe_receive_list* list)
{
    const Guard guard(post_lock_);
    if (!endpoint_.kernel || endpoint_.state() == RXE_QPS_RESET) // C10-97.2.1
        return -EINVAL;
    const Errno error = receiver_.queue().post(list);
    if (endpoint_.state() == RXE_QPS_ERROR)
        rxe_host_lane_schedule(endpoint_.host);
    return error;
}

} // namespace rxe
