// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/receiver.hpp"

namespace rxe {

Ref<SharedReceiveQueue> find_xrc_srq(const Endpoint& endpoint, u32 number)
{
    Ref<SharedReceiveQueue> srq = endpoint.device.srqs.find(number);
    if (srq && srq->xrc_domain() != endpoint.accessor.domain)
        srq.reset();
    return srq;
}

Receiver::Receiver(Endpoint& endpoint, const rxe_qp_config& config)
    : endpoint_(endpoint), queue_(config.receive, config.receive_ring),
      srq_(static_cast<SharedReceiveQueue*>(config.srq)),
      cq_(endpoint.service != Service::xrc ? static_cast<CompletionQueue*>(config.receive_cq) : nullptr)
{
}

// An XRC request may name any SRQ of the domain.
bool Receiver::allocate()
{
    const u32 own = srq_ ? srq_->max_segments() : queue_.max_segments();
    return wqe_.storage.allocate(endpoint_.service == Service::xrc ? RXE_MAX_SEGMENTS : own);
}

void Receiver::reset()
{
    queue_.discard();
    claimed_ = false;
}

Reason Receiver::claim(Turn& turn, u32 needed)
{
    SharedReceiveQueue* srq = srq_for(turn);
    const u32 xrc_srq = turn.xrc_srq ? srq->number() : 0;
    if (!claimed_) {
        if (const Result<u32> left = srq ? srq->take(wqe_, needed) : queue_.take(wqe_, needed); !left)
            return left.reason();
        claimed_ = true;
        claimed_xrc_srq_ = xrc_srq;
    }
    return claimed_xrc_srq_ == xrc_srq ? wqe_.defect : Reason::no_such_srq;
}

Reason Receiver::place(Turn& turn, u32 offset, ConstBytes bytes)
{
    if (u64{offset} + bytes.size() > wqe_.capacity)
        return Reason::receive_too_small;
    const SharedReceiveQueue* srq = srq_for(turn);
    const Accessor owner{srq ? srq->domain() : endpoint_.accessor.domain, endpoint_.accessor.qp};
    return turn.lease.scatter(wqe_.segments(), owner, offset, bytes);
}

rxe_wc_status Receiver::status_for(Reason reason)
{
    switch (reason) {
    case Reason::receive_too_small:
        return RXE_WC_LOCAL_LENGTH;
    case Reason::wqe_segments:
        return RXE_WC_LOCAL_QP_OPERATION;
    default:
        return RXE_WC_LOCAL_PROTECTION;
    }
}

Completion& Receiver::next_completion(Turn& turn)
{
    RXE_ASSERT(claimed_);
    claimed_ = false;
    Completion& completion = turn.received.add();
    completion.id = wqe_.id;
    completion.opcode = RXE_WC_RECEIVE;
    return completion;
}

Completion& Receiver::complete(Turn& turn, const Packet& last, u32 length)
{
    const Layout layout = last.layout();
    Completion& completion = next_completion(turn);
    completion.length = length;
    completion.solicited = last.solicited;
    completion.source = endpoint_.peer();
    if (layout.operation == Operation::write)
        completion.opcode = RXE_WC_RECEIVE_WRITE_IMM;
    if (layout.has(trait::immediate | trait::ieth)) {
        completion.immediate = last.immediate;
        completion.flags = layout.has(trait::ieth) ? RXE_WC_WITH_INV : RXE_WC_WITH_IMM;
    }
    endpoint_.count(RXE_COUNT_rdma_recvs);
    return completion;
}

void Receiver::complete_in_error(Turn& turn, rxe_wc_status status, Reason reason)
{
    Completion& completion = next_completion(turn);
    completion.status = status;
    completion.reason = reason;
}

void Receiver::publish(Turn& turn)
{
    const std::span<const Completion> completions = turn.received.take();
    if (completions.empty())
        return;
    // An XRC receive completes on its SRQ's CQ, and is gone if that SRQ is.
    if (endpoint_.service == Service::xrc && (!turn.xrc_srq || turn.xrc_srq->number() != claimed_xrc_srq_))
        turn.xrc_srq = find_xrc_srq(endpoint_, claimed_xrc_srq_);
    if (CompletionQueue* cq = turn.xrc_srq ? turn.xrc_srq->cq() : cq_)
        endpoint_.complete(*cq, completions);
}

// The receives of an SRQ stay there for the other QPs, but for the one in hand.
u32 Receiver::flush(Turn& turn)
{
    u32 count = 0;
    for (; count < Turn::max_wqes; ++count) {
        if (turn.received.full())
            publish(turn);
        claimed_ = claimed_ || (queue_.exists() && queue_.take(wqe_));
        if (!claimed_)
            break;
        complete_in_error(turn, RXE_WC_FLUSHED, Reason::none);
    }
    publish(turn);
    turn.unfinished |= count == Turn::max_wqes;
    return count;
}

} // namespace rxe
