// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "queue/ring.hpp"

namespace rxe {
namespace {

u32 slots_for(u32 entries)
{
    return std::bit_ceil(entries + 1);
}

} // namespace

void Ring::plan(rxe_queue_size& size, u32 element_size)
{
    size.entries = slots_for(size.entries) - 1;
    size.ring_bytes = sizeof(rxe_ring_header) + u64{size.entries + 1} * std::bit_ceil(element_size);
}

Ring::Ring(void* memory, u32 entries, u32 element_size)
    : header_(static_cast<rxe_ring_header*>(memory)), mask_(slots_for(entries) - 1),
      shift_(std::countr_zero(std::bit_ceil(element_size)))
{
    if (header_) {
        header_->element_shift = shift_;
        header_->index_mask = mask_;
    }
}

void Ring::copy_elements(const Ring& to, u32 to_index, u32 from_index, u32 count) const
{
    for (u32 n = 0; n < count; ++n)
        __builtin_memcpy(to.element(to_index + n), element(from_index + n), u64{1} << shift_);
}

} // namespace rxe
