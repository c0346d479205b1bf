// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/reorder_buffer.hpp"

namespace rxe {

ReorderBuffer::Entry* ReorderBuffer::allocate(const rxe_datagram& datagram)
{
    const u32 cost = cost_of(datagram);
    if (bytes_ + cost > RXE_MAX_QP_REORDER ||
        !take_within(RXE_MAX_ACCOUNT_REORDER, budget_.account.reorder_bytes, cost))
        return nullptr;
    if (budget_.device.take(cost)) {
        if (void* memory = rxe_host_alloc_atomic(sizeof(Entry) + datagram.size)) {
            bytes_ += cost;
            return static_cast<Entry*>(memory);
        }
        budget_.device.give_back(cost);
    }
    give_back(budget_.account.reorder_bytes, cost);
    return nullptr;
}

ReorderBuffer::Outcome ReorderBuffer::hold(const rxe_datagram& datagram, Run psns, Psn expected, Simd& simd)
{
    advance_to(expected);
    const u32 start = psns.first.since(expected);
    if (!Range{0, max_distance}.contains({start, psns.packets}))
        return Outcome::no_room;
    const auto start_of = [expected](const Chain& chain) { return chain.psns.first.since(expected); };
    const u32 index = runs_.partition_point(
        [&](const Chain& chain) { return start_of(chain) + chain.psns.packets <= start; });
    const bool is_last = index == runs_.size();
    if (!is_last && start_of(runs_[index]) < start + psns.packets)
        return Outcome::duplicate;

    const bool joins_previous =
        index != 0 && runs_[index - 1].psns.first + runs_[index - 1].psns.packets == psns.first;
    const bool joins_next = !is_last && start_of(runs_[index]) == start + psns.packets;
    if (!joins_previous && !joins_next && (runs_.size() == Sack::max_blocks || !runs_.reserve()))
        return Outcome::no_room;
    Entry* entry = allocate(datagram);
    if (!entry)
        return Outcome::no_room;
    auto* bytes = reinterpret_cast<u8*>(entry + 1);
    simd.copy(bytes, datagram.data, datagram.size);
    *entry = {nullptr, datagram, psns.packets};
    entry->datagram.network = nullptr;
    entry->datagram.data = bytes;

    Chain chain{psns, entry, entry};
    if (joins_next) {
        const Chain& next = runs_[index];
        entry->next = next.oldest;
        chain = {{psns.first, psns.packets + next.psns.packets}, entry, next.newest};
        runs_.erase(index);
    }
    if (!joins_previous) {
        runs_.insert(index, chain);
        return joins_next ? Outcome::held : Outcome::held_behind_new_gap;
    }
    Chain& previous = runs_[index - 1];
    previous.newest->next = entry;
    previous.newest = chain.newest;
    previous.psns.packets += chain.psns.packets;
    return Outcome::held;
}

void ReorderBuffer::drop_oldest()
{
    Chain& chain = runs_[0];
    Entry* entry = chain.oldest;
    chain.oldest = entry->next;
    chain.psns = {chain.psns.first + entry->psns, chain.psns.packets - entry->psns};
    if (!chain.oldest)
        runs_.pop();

    const u32 cost = cost_of(entry->datagram);
    bytes_ -= cost;
    give_back(budget_.account.reorder_bytes, cost);
    budget_.device.give_back(cost);
    rxe_host_free(entry);
}

const rxe_datagram* ReorderBuffer::advance_to(Psn expected)
{
    while (!empty() && runs_[0].psns.first.since(expected) >= max_distance)
        drop_oldest();
    return !empty() && runs_[0].psns.first == expected ? &runs_[0].oldest->datagram : nullptr;
}

void ReorderBuffer::clear()
{
    while (!empty())
        drop_oldest();
}

} // namespace rxe
