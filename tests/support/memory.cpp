// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Pages, and their registration with the engine.
#include "memory.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "cpu.h"

namespace native {
namespace {

constexpr u64 first_page_address = 0x7f0000000000;

std::shared_ptr<Memory> patterned_memory(World& world, u64 size, const Layout& layout)
{
    auto memory = std::make_shared<Memory>(size, layout);
    memory->write(0, pattern(layout.aliased ? u64{1} << layout.page_shift : size, world.entropy()));
    return memory;
}

} // namespace

Memory::Memory(u64 size, const Layout& layout) : size_(size), layout_(layout)
{
    const u64 extent = layout.first_offset + size;
    const u64 page_size = paged() ? u64{1} << layout.page_shift : std::max<u64>(extent, 1);
    const u64 count = std::max<u64>((extent + page_size - 1) / page_size, 1);
    storage_.resize(layout.aliased ? 1 : count, Bytes(page_size));
    pages_.resize(count);
    for (u64 i = 0; i < count; i++)
        pages_[i] = storage_[i % storage_.size()].data();
    if (layout.kind == RXE_MEMORY_ON_DEMAND)
        states_ = std::vector<std::atomic<Page>>(count);
}

u64 Memory::address() const
{
    const bool direct = layout_.kind == RXE_MEMORY_DIRECT;
    return (direct ? reinterpret_cast<uintptr_t>(pages_[0]) : first_page_address) + layout_.first_offset;
}

rxe_memory Memory::describe(u64 offset, u64 length)
{
    rxe_memory memory{};
    memory.kind = layout_.kind;
    memory.page_shift = layout_.page_shift;
    memory.persistent = layout_.persistent;
    memory.offset = layout_.first_offset + offset;
    memory.iova = address() + offset;
    memory.length = length;
    switch (layout_.kind) {
    case RXE_MEMORY_PAGES:
        memory.pages = pages_.data() + (memory.offset >> layout_.page_shift);
        memory.offset &= (u64{1} << layout_.page_shift) - 1;
        break;
    case RXE_MEMORY_LINEAR:
        memory.base = pages_[0];
        break;
    case RXE_MEMORY_DIRECT:
        memory.offset = memory.iova = 0;
        memory.length = ~u64{0};
        break;
    case RXE_MEMORY_ON_DEMAND:
        memory.odp = this;
        memory.offset = memory.iova;
        break;
    }
    return memory;
}

std::span<u8> Memory::run_at(u64 offset, u64 most) const
{
    require(offset + most <= size_, "a test stays inside its own memory");
    const u64 page_size = storage_[0].size();
    const u64 position = layout_.first_offset + offset;
    const u64 within = position % page_size;
    return {static_cast<u8*>(pages_[position / page_size]) + within, std::min(most, page_size - within)};
}

void Memory::write(u64 offset, const Bytes& bytes)
{
    for (u64 done = 0; done < bytes.size();) {
        const std::span<u8> run = run_at(offset + done, bytes.size() - done);
        std::memcpy(run.data(), &bytes[done], run.size());
        done += run.size();
    }
}

Bytes Memory::read(u64 offset, u64 length) const
{
    Bytes bytes;
    bytes.reserve(length);
    while (bytes.size() < length) {
        const std::span<u8> run = run_at(offset + bytes.size(), length - bytes.size());
        bytes.insert(bytes.end(), run.data(), run.data() + run.size());
    }
    return bytes;
}

u64 Memory::word(u64 offset) const
{
    u64 value = 0;
    std::memcpy(&value, read(offset, sizeof value).data(), sizeof value);
    return value;
}

bool Memory::hold()
{
    holds_++;
    if (!invalidating)
        return true;
    holds_--;
    return false;
}

void Memory::release()
{
    require(holds_-- > 0, "a release follows a hold");
}

u64 Memory::page_index(u64 at) const
{
    return (at - first_page_address) >> layout_.page_shift;
}

void* Memory::resident_page(u64 at, bool write) const
{
    require(holds_ > 0, "pages are looked up under a hold");
    const u64 index = page_index(at);
    const Page state = index < states_.size() ? states_[index].load() : Page::unmapped;
    return state == Page::writable || (state == Page::readable && !write) ? pages_[index] : nullptr;
}

bool Memory::fault_in(u64 at, u64 length, bool write)
{
    const u64 first = page_index(at);
    const u64 last = page_index(at + std::min(std::max<u64>(length, 1) - 1, fault_around));
    u64 index = first;
    for (; index <= last && index < states_.size() && states_[index] != Page::unmapped; index++)
        if (write || states_[index] == Page::absent)
            states_[index] = write ? Page::writable : Page::readable;
    return index > first;
}

void Memory::set_pages(u64 offset, u64 length, Page state)
{
    invalidating = true;
    while (holds_ > 0)
        std::this_thread::yield();
    for (u64 i = page_index(address() + offset); i <= page_index(address() + offset + length - 1); i++)
        states_.at(i) = state;
    invalidating = false;
}

Key::~Key()
{
    require(destroy() == 0, "a key that nothing depends on can be destroyed");
}

int Key::destroy()
{
    const int error = handle_ != nullptr ? rxe_engine_key_destroy(node_.engine(), handle_) : 0;
    if (error == 0)
        handle_ = nullptr;
    return error;
}

Region::Region(const Domain& pd, u64 size, u32 access, const Layout& layout)
    : Region(pd, patterned_memory(pd.node.world, size, layout), 0, size, access)
{
}

Region::Region(const Domain& pd, std::shared_ptr<Memory> whole, u64 offset, u64 size, u32 access)
    : Key(pd.node), memory(std::move(whole)), offset_(offset), size_(size),
      address_((access & access::zero_based) != 0 ? 0 : memory->address() + offset)
{
    const rxe_memory description = memory->describe(offset, size);
    check(rxe_engine_region_create(node_.engine(), pd.number, access, &description, &handle_));
}

int Region::change(const Domain& pd, u32 access, const std::shared_ptr<Memory>& replacement)
{
    const rxe_memory description = (replacement ? replacement : memory)->describe(offset_, size_);
    const int error = rxe_engine_region_change(handle_, pd.number, access, &description);
    if (error == 0 && replacement) {
        memory = replacement;
        address_ = description.iova;
    }
    return error;
}

FastRegion::FastRegion(const Domain& pd) : Key(pd.node)
{
    check(rxe_engine_fast_region_create(node_.engine(), pd.number, &handle_));
}

Window::Window(const Domain& pd, u32 type) : Key(pd.node)
{
    check(rxe_engine_window_create(node_.engine(), pd.number, type, &handle_));
}

} // namespace native
