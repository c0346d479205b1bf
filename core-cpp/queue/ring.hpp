// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A ring that user space may have mapped. Its geometry is kept here, out of reach, and an index that is
// read from it is checked before it is used.
#pragma once

#include "base/sync.hpp"

namespace rxe {

class Ring {
public:
    struct Indices {
        u32 consumer;
        u32 producer;
    };

    // Raises size.entries to what a ring of them holds, and sets size.ring_bytes.
    static void plan(rxe_queue_size& size, u32 element_size);

    Ring() = default;
    // Takes zeroed memory of the planned size.
    Ring(void* memory, u32 entries, u32 element_size);

    bool exists() const { return header_ != nullptr; }
    u32 capacity() const { return mask_; }
    u32 wrap(u32 index) const { return index & mask_; }
    u8* element(u32 index) const { return reinterpret_cast<u8*>(header_ + 1) + (u64{wrap(index)} << shift_); }

    // As user space may have left them: not to be trusted.
    u32 producer() const { return std::atomic_ref(header_->producer).load(std::memory_order_acquire); }
    u32 consumer() const { return std::atomic_ref(header_->consumer).load(std::memory_order_acquire); }
    void set_producer(u32 index)
    {
        std::atomic_ref(header_->producer).store(wrap(index), std::memory_order_release);
    }
    void set_consumer(u32 index)
    {
        std::atomic_ref(header_->consumer).store(wrap(index), std::memory_order_release);
    }

    // How many elements are published from our own index `consumed` on.
    Result<u32> waiting(u32 consumed) const
    {
        const u32 produced = producer();
        if (produced > mask_)
            return Reason::ring_index;
        return wrap(produced - consumed);
    }

    // For a producer in the kernel: the element at `index`, which it has yet to publish, or null if the ring
    // is full.
    u8* vacant(u32 index) const { return wrap(index + 1) == consumer() ? nullptr : element(index); }

    // Copies what waits in this ring to `next`, and becomes `next`. A ring can be large, so only a last few
    // elements are copied under the lock. `current()` and `moved(indices)` are called under it.
    template <typename Current, typename Moved>
    Errno move_to(Ring next, Lock& lock, Current current, Moved moved)
    {
        u32 first = 0;
        u32 copied = 0;
        for (u32 pass = 0; pass < max_move_passes; ++pass) {
            u32 fresh = 0;
            {
                const Guard guard(lock);
                const Indices now = current();
                first = pass == 0 ? now.consumer : first;
                fresh = wrap(now.producer - first - copied);
                const Indices after{wrap(now.consumer - first), copied + fresh};
                if (after.producer > next.capacity() || after.consumer > after.producer)
                    return -EINVAL;
                if (fresh <= max_copied_under_lock) {
                    copy_elements(next, copied, first + copied, fresh);
                    next.set_consumer(after.consumer);
                    next.set_producer(after.producer);
                    *this = next;
                    moved(after);
                    return 0;
                }
            }
            for (const u32 end = copied + fresh; copied != end; rxe_host_yield()) {
                const u32 count = std::min(end - copied, max_copied_under_lock);
                copy_elements(next, copied, first + copied, count);
                copied += count;
            }
        }
        return -EBUSY;
    }

private:
    static constexpr u32 max_copied_under_lock = 256;
    static constexpr u32 max_move_passes = 16;

    void copy_elements(const Ring& to, u32 to_index, u32 from_index, u32 count) const;

    rxe_ring_header* header_ = nullptr;
    u32 mask_ = 0;
    u32 shift_ = 0;
};

// Copies untrusted bytes so that the compiler cannot go back to the original.
inline void copy_once(void* to, const void* from, u64 size)
{
    __builtin_memcpy(to, from, size);
    asm volatile("" : : "r"(to) : "memory");
}

// For the usual one or two, a call costs more than the copy.
inline void copy_segments(rxe_segment* to, std::span<const rxe_segment> segments)
{
    for (const rxe_segment& segment : segments)
        copy_once(to++, &segment, sizeof segment);
}

} // namespace rxe
