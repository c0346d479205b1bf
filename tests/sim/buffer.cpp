// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The model of memory.
#include "sim/buffer.h"

#include <algorithm>

namespace native::sim {

Buffer::Buffer(Stage& stage, const Domain& pd, u32 size, u32 rights)
    : pd_(pd), size_(size), on_demand_(stage.paging && stage.random.one_in(2))
{
    Random& random = stage.random;
    Layout layout{.page_shift = random.pick<u8>({8, 9, 12}), .first_offset = 8 * random.below(32), .persistent = true};
    if (on_demand_)
        layout.kind = RXE_MEMORY_ON_DEMAND;
    else if (random.one_in(4))
        layout.kind = RXE_MEMORY_LINEAR;
    memory_ = std::make_shared<Memory>(size + 2 * margin, layout);
    memory_->fault_around = random.pick({0U, 1000U, 100000U});
    original_ = pattern(memory_->size(), random.next());
    memory_->write(0, original_);
    planned_ = part(original_, margin, size);
    region_ = Stage::create<Region>(pd, memory_, margin, size, rights);
    range_ = region_->all();
}

Segments Buffer::pieces(Random& random) const
{
    Segments segments;
    rxe_segment rest = range_;
    for (u32 cuts = random.below(3); cuts > 0; cuts--) {
        const u32 length = random.between(0, rest.length);
        segments.push_back({rest.addr, length, rest.key});
        rest.addr += length;
        rest.length -= length;
    }
    segments.push_back(rest);
    return segments;
}

Request Buffer::register_fast()
{
    fast_ = Stage::create<FastRegion>(pd_);
    fast_->stage(memory_->describe(margin, size_));
    range_.key = fast_->next_key();
    return wr::fast_register(range_.key, access::local_write);
}

void Buffer::widen_region(u32 rights)
{
    region_ = Stage::create<Region>(pd_, memory_, 0U, memory_->size(), rights);
    range_.key = region_->key();
}

void Buffer::plan(const Bytes& bytes)
{
    std::copy(bytes.begin(), bytes.end(), planned_.begin());
}

void Buffer::deregister()
{
    fast_.reset();
    if (region_ && region_->destroy() == 0) {
        region_.reset();
        freeze();
    }
}

void Buffer::reregister(u32 rights)
{
    if (region_ && region_->change(pd_, rights) == 0 && rights == 0 && !fast_)
        freeze();
}

void Buffer::evict()
{
    if (on_demand_)
        memory_->set_pages(0, memory_->size(), Memory::Page::absent);
}

void Buffer::verify(u64 id) const
{
    const Bytes now = memory_->bytes();
    expect(frozen_.empty() || now == frozen_, "no byte moves once access has ended", id);
    expect(std::equal(now.begin(), now.begin() + margin, original_.begin()) &&
               std::equal(now.end() - margin, now.end(), original_.end() - margin),
           "nothing is touched outside a granted range", id);
    if (anything_ || now == original_ || std::equal(planned_.begin(), planned_.end(), now.begin() + margin))
        return;
    for (u32 i = 0; i < size_; i++)
        expect(now[margin + i] == original_[margin + i] || now[margin + i] == planned_[i],
               "every byte is either untouched or the one that was sent", id);
}

} // namespace native::sim
