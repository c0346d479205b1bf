// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// User space's side of a mapped ring, used as the stock provider uses it.
#pragma once

#include <span>

#include "basics.h"

namespace native {

class Ring {
public:
    Ring() = default;
    explicit Ring(u64 bytes) : words_(bytes / sizeof(u64)) {}

    // Null for a queue that has no ring.
    void* memory() { return words_.empty() ? nullptr : words_.data(); }
    std::span<u8> bytes() { return {static_cast<u8*>(memory()), words_.size() * sizeof(u64)}; }
    rxe_ring_header& header() { return *static_cast<rxe_ring_header*>(memory()); }

    // Reads the shape that the engine wrote. It is kept, so a test may then spoil the header.
    void map();
    u32 capacity() const { return mask_; }
    u32 element_bytes() const { return 1U << shift_; }
    u8* element(u32 index) { return &bytes()[sizeof(rxe_ring_header) + (u64{index & mask_} << shift_)]; }

    u32 waiting();
    // The next element to fill, or null if the ring is full.
    u8* reserve();
    void publish();
    // The oldest element, or null if the ring is empty.
    const u8* peek();
    void consume();

    // Returns -ENOMEM if the ring is full.
    int post_receive(u64 id, std::span<const rxe_segment> segments);

private:
    std::vector<u64> words_;
    u32 shift_ = 0;
    u32 mask_ = 0;
};

// Writes the end of a WQE. The fields that are for the driver's own use get rubbish.
void write_payload(u8* at, u32 length, u32 segments, const void* tail, u64 tail_bytes);

} // namespace native
