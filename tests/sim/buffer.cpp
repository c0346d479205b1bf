// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The model of memory.
#include "sim/buffer.h"

#include <algorithm>

namespace native::sim {

Buffer::Buffer(Stage& stage, const Domain& pd, u32 size, u32 rights)
    : pd_(pd), size_(size), rights_(rights), first_offset_(8 * stage.random.below(32)),
      on_demand_(stage.paging && stage.random.one_in(2)),
      original_(pattern(size + 2 * margin, stage.random.next())), planned_(part(original_, margin, size))
{
    memory_ = new_memory(stage.random, original_);
    region_ = Stage::create<Region>(pd, memory_, margin, size, rights);
    range_ = region_->all();
}

std::shared_ptr<Memory> Buffer::new_memory(Random& random, const Bytes& contents) const
{
    Layout layout{
        .page_shift = random.pick<u8>({8, 9, 12}), .first_offset = first_offset_, .persistent = true};
    if (on_demand_)
        layout.kind = RXE_MEMORY_ON_DEMAND;
    else if (random.one_in(4))
        layout.kind = RXE_MEMORY_LINEAR;
    auto memory = std::make_shared<Memory>(contents.size(), layout);
    memory->fault_around = random.pick({0U, 1000U, 100000U});
    memory->write(0, contents);
    return memory;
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
    range_.key = fast_->next_key();
    return wr::fast_register(range_.key, access::local_write | access::read,
                             memory_->describe(margin, size_));
}

void Buffer::widen_region()
{
    region_ = Stage::create<Region>(pd_, memory_, 0U, memory_->size(), rights_);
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

void Buffer::revoke_rights()
{
    if (!region_ || region_->change(pd_, 0) != 0)
        return;
    rights_ = 0;
    if (!fast_)
        freeze();
}

void Buffer::relocate(Random& random)
{
    if (!region_ || fast_)
        return;
    const std::shared_ptr<Memory> copy = new_memory(random, memory_->bytes());
    if (region_->change(pd_, rights_, copy) == 0)
        memory_ = copy;
}

void Buffer::set_pages(Memory::Page state)
{
    if (!on_demand_)
        return;
    memory_->set_pages(0, memory_->size(), state);
    Prefetch seen;
    if (region_ && rxe_engine_prefetch(pd_.node.engine(), pd_.number, &range_, false, &seen) == 0)
        expect(seen.memory == memory_.get() && seen.length == size_, "a prefetch names its own range", 0);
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
