// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Producing into and consuming from a ring that the engine shares.
#include "ring.h"

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstring>

namespace native {
namespace {

constexpr u32 rubbish = 0xdeadbeef;

u32 acquire(u32& index)
{
    return std::atomic_ref(index).load(std::memory_order_acquire);
}

void advance(u32& index, u32 mask)
{
    std::atomic_ref(index).store((acquire(index) + 1) & mask, std::memory_order_release);
}

} // namespace

void Ring::map()
{
    if (words_.empty())
        return;
    shift_ = header().element_shift;
    mask_ = header().index_mask;
    require((mask_ & (mask_ + 1)) == 0, "a ring has a power of two of elements");
    require(sizeof(rxe_ring_header) + ((u64{mask_} + 1) << shift_) <= bytes().size(),
            "a ring's elements fit its planned size");
}

u32 Ring::waiting()
{
    return (acquire(header().producer) - acquire(header().consumer)) & mask_;
}

u8* Ring::reserve()
{
    return waiting() == mask_ ? nullptr : element(acquire(header().producer));
}

void Ring::publish()
{
    advance(header().producer, mask_);
}

const u8* Ring::peek()
{
    return waiting() == 0 ? nullptr : element(acquire(header().consumer));
}

void Ring::consume()
{
    advance(header().consumer, mask_);
}

int Ring::post_receive(u64 id, std::span<const rxe_segment> segments)
{
    require(sizeof(rxe_receive_entry) + segments.size_bytes() <= element_bytes(), "a receive fits its WQE");
    u8* entry = reserve();
    if (entry == nullptr)
        return -ENOMEM;
    u32 length = 0;
    for (const rxe_segment& segment : segments)
        length += segment.length;
    std::memcpy(entry, &id, sizeof id);
    write_payload(entry + offsetof(rxe_receive_entry, payload), length, static_cast<u32>(segments.size()),
                  segments.data(), segments.size_bytes());
    publish();
    return 0;
}

void write_payload(u8* at, u32 length, u32 segments, const void* tail, u64 tail_bytes)
{
    const rxe_payload_info info{length, {rubbish, rubbish}, segments, {rubbish, rubbish}};
    std::memcpy(at, &info, sizeof info);
    if (tail_bytes > 0)
        std::memcpy(at + sizeof info, tail, tail_bytes);
}

} // namespace native
