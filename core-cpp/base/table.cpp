// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "base/table.hpp"

namespace rxe {
namespace {

constexpr u32 half_bits = 12;
constexpr u32 half_mask = (1U << half_bits) - 1;
constexpr u32 no_index = ~0U;

// The round function of a Feistel network over 24 bits.
u32 mix(u32 half, u64 secret)
{
    u64 mixed = (half ^ secret) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 32)) * (secret | 1);
    return static_cast<u32>(mixed >> (64 - half_bits));
}

constexpr bool is_reserved(u32 number)
{
    return number <= 1 || number >= mask24;
}

} // namespace

Slots::~Slots()
{
    for (u32 chunk = 0; chunk < chunks_.size() && chunks_[chunk].load(); ++chunk)
        rxe_host_free(chunks_[chunk].load());
}

bool Slots::init(u32 capacity)
{
    for (u64& secret : secrets_)
        secret = rxe_host_random();
    capacity_ = capacity;
    // A number comes back when its slot has been through every generation. A reserved number may cost one of
    // them, and the first reuse may have found the slots before it freed already.
    const u32 generations = (mask24 + 1) / capacity;
    quarantine_ = reuse_distance / (generations - 2) + 1;
    return chunks_.allocate(capacity / slots_per_chunk) && hazards_.allocate(std::bit_ceil(rxe_host_cpus()));
}

u32 Slots::scramble(u32 plain) const
{
    u32 high = (plain >> half_bits) & half_mask;
    u32 low = plain & half_mask;
    high ^= mix(low, secrets_[0]);
    low ^= mix(high, secrets_[1]);
    high ^= mix(low, secrets_[2]);
    low ^= mix(high, secrets_[3]);
    return high << half_bits | low;
}

u32 Slots::index_of(u32 number) const
{
    u32 high = number >> half_bits;
    u32 low = number & half_mask;
    low ^= mix(high, secrets_[3]);
    high ^= mix(low, secrets_[2]);
    low ^= mix(high, secrets_[1]);
    high ^= mix(low, secrets_[0]);
    return (high << half_bits | low) & (capacity_ - 1);
}

Slots::Slot& Slots::at(u32 index) const
{
    Slot* chunk = chunks_[index / slots_per_chunk].load(std::memory_order_acquire);
    return chunk[index % slots_per_chunk * lines_per_slot_];
}

bool Slots::add_chunk(u32 index)
{
    auto* chunk = static_cast<Slot*>(rxe_host_alloc(sizeof(Slot) * lines_per_slot_ * slots_per_chunk));
    if (!chunk)
        return false;
    Slot* absent = nullptr;
    if (!chunks_[index / slots_per_chunk].compare_exchange_strong(absent, chunk))
        rxe_host_free(chunk);
    return true;
}

u32 Slots::take_index()
{
    for (;;) {
        u32 wanted = 0;
        {
            const Guard guard(lock_);
            if (free_count_ > quarantine_ || never_used_ == capacity_) {
                if (free_count_ == 0)
                    return no_index;
                --free_count_;
                return std::exchange(oldest_free_, at(oldest_free_).next_free);
            }
            if (chunks_[never_used_ / slots_per_chunk].load())
                return never_used_++;
            wanted = never_used_;
        }
        if (!add_chunk(wanted))
            return no_index;
    }
}

u32 Slots::reserve()
{
    const u32 index = take_index();
    if (index == no_index)
        return 0;
    u32 number = 0;
    while (is_reserved(number))
        number = scramble(at(index).generation++ * capacity_ + index);
    return number;
}

void Slots::publish(u32 number, void* object, Asked asked)
{
    Slot& slot = at(index_of(number));
    slot.object = object;
    slot.asked.store(asked, std::memory_order_relaxed);
    slot.number.store(number);
}

void Slots::remove(u32 number)
{
    const u32 index = index_of(number);
    Slot& slot = at(index);
    slot.number.store(0);
    while (references_to(slot) != 0)
        rxe_host_pause();

    const Guard guard(lock_);
    (free_count_++ == 0 ? oldest_free_ : at(newest_free_).next_free) = index;
    newest_free_ = index;
}

u32 Slots::references_to(const Slot& slot) const
{
    u32 count = slot.references.load();
    if (slot.asked.load(std::memory_order_relaxed) == Asked::rarely)
        for (const Hazards& of_cpu : std::span(hazards_.data(), hazards_.size()))
            for (const Hazard& hazard : of_cpu)
                count += hazard.slot.load() == &slot ? hazard.references.load() : 0;
    return count;
}

u32 Slots::next_number(u32& cursor) const
{
    while (cursor != capacity_ && chunks_[cursor / slots_per_chunk].load(std::memory_order_acquire))
        if (const u32 number = at(cursor++).number.load())
            return number;
    return 0;
}

Identity Slots::identity_of(u32 number) const
{
    return Identity{u64{at(index_of(number)).generation} << 32 | number};
}

bool Slots::is_published(Identity identity) const
{
    // The reference keeps the slot from being reserved again while its generation is read.
    const u32 number = static_cast<u32>(identity);
    const Ref<void*> object(find(number));
    return object && identity_of(number) == identity;
}

// Testing the number here keeps a flood of stale ones from holding up remove().
[[gnu::noinline]] Slots::Slot* Slots::search(u32 number) const
{
    const u32 index = index_of(number);
    Slot* chunk = chunks_[index / slots_per_chunk].load(std::memory_order_acquire);
    Slot* slot = chunk ? &chunk[index % slots_per_chunk * lines_per_slot_] : nullptr;
    return slot && slot->number.load() == number ? slot : nullptr;
}

Slots::Reference Slots::find(u32 number) const
{
    if (is_reserved(number))
        return {};
    Hazards& own = hazards_[rxe_host_cpu()];
    Hazard& hazard = own[own[0].references.load(std::memory_order_relaxed)];
    std::atomic<Slot*>& recent = own.recent[number % own.recent.size()];
    Slot* slot = recent.load(std::memory_order_acquire);
    if (!slot || slot->number.load() != number) {
        slot = search(number);
        if (!slot)
            return {};
        recent.store(slot, std::memory_order_release);
    }

    std::atomic<u32>* count = &hazard.references;
    if (u32 vacant = 0; slot->asked.load(std::memory_order_relaxed) == Asked::often ||
                        !count->compare_exchange_strong(vacant, 1)) {
        count = &slot->references;
        count->fetch_add(1);
    } else if (hazard.slot.load() != slot) {
        hazard.slot.store(slot);
    }
    // Either remove() sees the reference, or we see the number gone.
    if (slot->number.load() == number)
        return {slot, count};
    count->fetch_sub(1);
    return {};
}

} // namespace rxe
