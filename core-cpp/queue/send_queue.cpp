// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "queue/send_queue.hpp"

#include <cstddef>

namespace rxe {
namespace {

constexpr u32 segment_size = sizeof(rxe_segment);

bool can_be_inline(u32 opcode)
{
    return opcode <= RXE_WR_SEND_IMM || opcode == RXE_WR_SEND_INV || opcode == RXE_WR_ATOMIC_WRITE;
}

// Providers leave whatever they like in the payload of these.
bool has_no_payload(u32 opcode)
{
    return opcode == RXE_WR_BIND || opcode == RXE_WR_LOCAL_INV || opcode == RXE_WR_REGISTER;
}

// ibv_wr_set_inline_data() and ibv_wr_atomic_write() set no flag: they leave a length without segments.
bool carries_inline(const rxe_work_request& request, const rxe_payload_info& payload)
{
    return can_be_inline(request.opcode) && ((request.flags & RXE_WR_INLINE) != 0 || payload.segments == 0);
}

u64 total_length(Segments segments)
{
    u64 length = 0;
    for (const rxe_segment& segment : segments)
        length += segment.length;
    return length;
}

} // namespace

Errno SendQueue::plan(rxe_queue_size& size)
{
    if (size.entries > RXE_MAX_WQES || size.segments > RXE_MAX_SEGMENTS || size.inline_bytes > RXE_MAX_INLINE)
        return -EINVAL;
    // Segments and inline data share their room, so each is granted all of it.
    size.segments = std::max({size.segments, (size.inline_bytes + segment_size - 1) / segment_size, 1U});
    size.inline_bytes = size.segments * segment_size;
    Ring::plan(size, sizeof(rxe_send_entry) + size.inline_bytes);
    return 0;
}

static_assert(RXE_MAX_SEGMENTS * segment_size == RXE_MAX_INLINE);
static_assert(offsetof(rxe_work_request, unconnected) + sizeof(rxe_work_request{}.unconnected) ==
              RXE_REQUEST_HEAD);

SendQueue::SendQueue(const rxe_queue_size& size, void* ring, bool has_paths)
    : ring_(ring, size.entries, sizeof(rxe_send_entry) + size.inline_bytes), room_(size.inline_bytes),
      max_segments_(size.segments), has_paths_(has_paths), stride_(sizeof(SendWqe) + room_)
{
}

bool SendQueue::allocate()
{
    return !exists() || copies_.allocate(u64{ring_.capacity() + 1} * stride_);
}

void SendQueue::copy_in(const u8* element, SendWqe& wqe) const
{
    const auto* entry = reinterpret_cast<const rxe_send_entry*>(element);
    RXE_NOT_ZEROED rxe_payload_info payload;
    copy_once(&payload, &entry->payload, sizeof payload);
    copy_once(&wqe.request, &entry->request, RXE_REQUEST_HEAD);
    if (has_paths_ || wqe.request.opcode == RXE_WR_REGISTER)
        copy_once(wqe.request.datagram.spare, entry->request.datagram.spare, SendWqe::spare_used);
    wqe.is_inline = carries_inline(wqe.request, payload);
    wqe.length = 0;
    wqe.segment_count = 0;
    wqe.defect = Reason::none;

    if (has_no_payload(wqe.request.opcode))
        return;
    if (wqe.request.opcode == RXE_WR_FLUSH) {
        wqe.length = payload.length;
    } else if (!wqe.is_inline && wqe.has(RXE_WR_INLINE)) {
        // The provider has copied the buffer's bytes over the segments.
        wqe.defect = Reason::wqe_inline;
    } else if (wqe.is_inline && payload.length > room_) {
        wqe.defect = Reason::wqe_length;
    } else if (wqe.is_inline) {
        wqe.length = payload.length;
        copy_once(&wqe + 1, entry + 1, wqe.length);
    } else if (payload.segments > max_segments_) {
        wqe.defect = Reason::wqe_segments;
    } else {
        // The stock provider's own sum can be wrong.
        wqe.segment_count = payload.segments;
        const auto* segments = reinterpret_cast<const rxe_segment*>(entry + 1);
        u64 length = 0;
        for (rxe_segment& copy : std::span(reinterpret_cast<rxe_segment*>(&wqe + 1), payload.segments)) {
            copy_once(&copy, segments++, sizeof copy);
            length += copy.length;
        }
        if (length <= RXE_MAX_MESSAGE)
            wqe.length = length;
        else
            wqe.defect = Reason::wqe_length;
    }
}

Result<u32> SendQueue::fetch(u32 limit)
{
    if (list_) {
        const u32 count = list_->admit(limit);
        fetched_ += count;
        return count;
    }
    Result<u32> outstanding = ring_.waiting(retired_);
    const u32 copied = fetched_ - retired_;
    if (!outstanding || *outstanding < copied)
        return Reason::ring_index;
    const u32 count = std::min(*outstanding - copied, limit);
    for (u32 n = 0; n < count; ++n, ++fetched_)
        copy_in(ring_.element(fetched_), slot(fetched_));
    return count;
}

void SendQueue::take(SendWqe& into)
{
    copy_in(ring_.element(fetched_++), into);
    retire();
}

void SendQueue::discard()
{
    if (!exists())
        return;
    retired_ = fetched_ = ring_.producer();
    ring_.set_consumer(retired_);
}

Errno SendQueue::write_entry(u32 index, const rxe_kernel_send& send)
{
    if (send.segment_count > max_segments_)
        return -EINVAL;
    const Segments segments(send.segments, send.segment_count);
    const bool is_inline = can_be_inline(send.request.opcode) && (send.request.flags & RXE_WR_INLINE) != 0;
    if (is_inline && total_length(segments) > room_)
        return -EINVAL;
    auto* entry = reinterpret_cast<rxe_send_entry*>(ring_.vacant(index));
    if (!entry)
        return -ENOMEM;

    __builtin_memcpy(&entry->request, &send.request, RXE_REQUEST_HEAD);
    if (send.path)
        store(entry->request.datagram.spare, *send.path);
    if (send.memory)
        store(entry->request.datagram.spare, *send.memory);
    entry->payload.segments = segments.size();
    if (!is_inline) {
        entry->payload.length = 0;
        copy_segments(reinterpret_cast<rxe_segment*>(entry + 1), segments);
        return 0;
    }
    entry->payload.length = total_length(segments);
    auto* room = reinterpret_cast<u8*>(entry + 1);
    for (const rxe_segment& segment : segments)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): a kernel client's own address
        room = std::copy_n(reinterpret_cast<const u8*>(segment.addr), segment.length, room);
    return 0;
}

Errno SendQueue::post(rxe_send_list* list)
{
    for (u32 index = ring_.producer();; ++index) {
        RXE_NOT_ZEROED rxe_kernel_send send;
        const int found = rxe_host_next_send(list, &send);
        const Errno error = found > 0 ? write_entry(index, send) : found;
        if (found == 0 || error != 0) {
            ring_.set_producer(index);
            return error;
        }
    }
}

} // namespace rxe
