// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "queue/receive_queue.hpp"

namespace rxe {
namespace {

u32 receive_element_size(u32 segments)
{
    return sizeof(rxe_receive_entry) + segments * sizeof(rxe_segment);
}

} // namespace

Errno ReceiveQueue::plan(rxe_queue_size& size)
{
    if (size.entries > RXE_MAX_WQES || size.segments > RXE_MAX_SEGMENTS)
        return -EINVAL;
    size.segments = std::max(size.segments, 1U);
    Ring::plan(size, receive_element_size(size.segments));
    return 0;
}

ReceiveQueue::ReceiveQueue(const rxe_queue_size& size, void* ring)
    : ring_(ring, size.entries, receive_element_size(size.segments)), max_segments_(size.segments)
{
}

Result<u32> ReceiveQueue::take(ReceiveWqe& wqe, u32 needed)
{
    Result<u32> waiting = ring_.waiting(consumed_);
    if (!waiting)
        return waiting;
    if (*waiting == 0)
        return Reason::no_receive;

    const u8* element = ring_.element(consumed_);
    RXE_NOT_ZEROED rxe_receive_entry entry;
    copy_once(&entry, element, sizeof entry);
    wqe.id = entry.id;
    wqe.defect = entry.payload.segments > max_segments_ ? Reason::wqe_segments : Reason::none;
    wqe.segment_count = failed(wqe.defect) ? 0 : entry.payload.segments;
    u64 capacity = 0;
    for (u32 n = 0; n < wqe.segment_count; ++n) {
        copy_once(&wqe.storage[n], element + receive_element_size(n), sizeof(rxe_segment));
        capacity += wqe.storage[n].length;
    }
    wqe.capacity = std::min<u64>(capacity, RXE_MAX_MESSAGE);
    if (wqe.capacity < needed && !failed(wqe.defect))
        return Reason::short_receive;
    ring_.set_consumer(++consumed_);
    return *waiting - 1;
}

void ReceiveQueue::discard()
{
    if (!exists())
        return;
    consumed_ = ring_.producer();
    ring_.set_consumer(consumed_);
}

Errno ReceiveQueue::write_entry(u32 index, const rxe_kernel_receive& receive)
{
    if (receive.segment_count > max_segments_)
        return -EINVAL;
    auto* entry = reinterpret_cast<rxe_receive_entry*>(ring_.vacant(index));
    if (!entry)
        return -ENOMEM;
    entry->id = receive.id;
    entry->payload.segments = receive.segment_count;
    copy_segments(reinterpret_cast<rxe_segment*>(entry + 1), {receive.segments, receive.segment_count});
    return 0;
}

Errno ReceiveQueue::post(rxe_receive_list* list)
{
    if (!exists())
        return -EINVAL;
    for (u32 index = ring_.producer();; ++index) {
        rxe_kernel_receive receive;
        const int found = rxe_host_next_receive(list, &receive);
        const Errno error = found > 0 ? write_entry(index, receive) : found;
        if (found == 0 || error != 0) {
            ring_.set_producer(index);
            return error;
        }
    }
}

Errno ReceiveQueue::post(const ReceiveWqe& wqe)
{
    const u32 index = ring_.producer();
    const Errno error = write_entry(index, {wqe.id, wqe.storage.data(), wqe.segment_count});
    if (error == 0)
        ring_.set_producer(index + 1);
    return error;
}

Errno SharedReceiveQueue::plan(rxe_queue_size& size)
{
    return size.entries == 0 ? -EINVAL : ReceiveQueue::plan(size);
}

SharedReceiveQueue::SharedReceiveQueue(rxe_srq* host, const rxe_srq_config& config)
    : host_(host), domain_(Domain{config.domain}), xrc_domain_(Domain{config.xrc_domain}),
      cq_(static_cast<CompletionQueue*>(config.cq)), queue_(config.size, config.ring)
{
}

Result<u32> SharedReceiveQueue::take(ReceiveWqe& wqe, u32 needed)
{
    const Guard guard(lock_);
    if (has_failed_)
        return Reason::injected;
    Result<u32> left = queue_.take(wqe, needed);
    if (left && *left < limit_) {
        limit_ = 0; // the event fires once per arming (IBA 11.6.3.1)
        rxe_host_srq_event(host_, RXE_EVENT_SRQ_LIMIT);
    }
    return left;
}

void SharedReceiveQueue::reach_limit()
{
    const Guard guard(lock_);
    limit_ = 0;
    rxe_host_srq_event(host_, RXE_EVENT_SRQ_LIMIT);
}

void SharedReceiveQueue::fail()
{
    const Guard guard(lock_);
    if (!has_failed_)
        rxe_host_srq_event(host_, RXE_EVENT_SRQ_ERROR);
    has_failed_ = true;
}

Errno SharedReceiveQueue::post(rxe_receive_list* list)
{
    const Guard guard(lock_);
    return queue_.post(list);
}

u32 SharedReceiveQueue::limit()
{
    const Guard guard(lock_);
    return limit_;
}

Errno SharedReceiveQueue::modify(const u32* limit, u32 entries, void* ring)
{
    const Ring next = ring ? Ring(ring, entries, receive_element_size(queue_.max_segments_)) : queue_.ring_;
    if ((limit ? *limit : this->limit()) > next.capacity())
        return -EINVAL;
    if (ring) {
        const Errno error = queue_.ring_.move_to(
            next, lock_,
            [&] {
                return Ring::Indices{queue_.consumed_, queue_.ring_.producer()};
            },
            [&](Ring::Indices moved) { queue_.consumed_ = moved.consumer; });
        if (error)
            return error;
    }
    const Guard guard(lock_);
    if (limit)
        limit_ = *limit;
    return 0;
}

} // namespace rxe
