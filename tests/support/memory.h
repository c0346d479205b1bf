// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Memory of every kind that a host can describe, and the regions and windows over it.
#pragma once

#include <memory>

#include "node.h"

struct rxe_odp {};

namespace native {

namespace access {
constexpr u32 local_write = RXE_ACCESS_LOCAL_WRITE;
constexpr u32 write = RXE_ACCESS_REMOTE_WRITE;
constexpr u32 read = RXE_ACCESS_REMOTE_READ;
constexpr u32 atomic = RXE_ACCESS_REMOTE_ATOMIC;
constexpr u32 flush = RXE_ACCESS_FLUSH_GLOBAL;
constexpr u32 persist = RXE_ACCESS_FLUSH_PERSISTENT;
constexpr u32 bind = RXE_ACCESS_BIND;
constexpr u32 zero_based = RXE_ACCESS_ZERO_BASED;
constexpr u32 remote = write | read | atomic | flush;
constexpr u32 all = local_write | remote | bind;
} // namespace access

struct Layout {
    rxe_memory_kind kind = RXE_MEMORY_PAGES;
    u8 page_shift = 12;
    u32 first_offset = 0; // into the first page
    bool persistent = false;
    bool aliased = false; // every page is the same one, so that a huge region costs little
};

// Each page is an allocation of its own, so ASan sees an access that runs off one.
class Memory : public rxe_odp, public std::enable_shared_from_this<Memory>, Pinned {
public:
    enum class Page : u8 { absent, readable, writable, unmapped };

    Memory(u64 size, const Layout& layout);
    ~Memory() { require(holds_ == 0, "the engine releases every hold on pages"); }

    u64 size() const { return size_; }
    // The address by which requests name the first byte.
    u64 address() const;
    rxe_memory describe(u64 offset, u64 length);
    rxe_memory describe() { return describe(0, size_); }

    void write(u64 offset, const Bytes& bytes);
    Bytes read(u64 offset, u64 length) const;
    Bytes bytes() const { return read(0, size_); }
    u64 word(u64 offset) const;

    // On-demand paging. These take addresses.
    bool hold();
    void release();
    void* resident_page(u64 at, bool write) const;
    bool fault_in(u64 at, u64 length, bool write);
    // Like an MMU notifier, it waits for holds to end.
    void set_pages(u64 offset, u64 length, Page state);

    std::atomic<bool> invalidating{false};
    u64 fault_around = 0; // bytes brought in beyond the page that faulted

private:
    u64 page_index(u64 at) const;
    // The bytes from `offset` to the end of its page, but no more than `most`.
    std::span<u8> run_at(u64 offset, u64 most) const;
    bool paged() const { return layout_.kind == RXE_MEMORY_PAGES || layout_.kind == RXE_MEMORY_ON_DEMAND; }

    u64 size_;
    Layout layout_;
    std::vector<Bytes> storage_;
    std::vector<void*> pages_;
    std::vector<std::atomic<Page>> states_;
    std::atomic<u32> holds_{0};
};

class Key : Pinned {
public:
    ~Key();

    u32 key() const { return rxe_engine_key_value(handle_); }
    // The key with the next tag, as ibv_inc_rkey() makes it.
    u32 next_key() const { return (key() & ~0xffU) | ((key() + 1) & 0xff); }
    int destroy();

protected:
    explicit Key(Node& node) : node_(node) {}

    Node& node_;
    rxe_engine_key* handle_ = nullptr;
};

class Region : public Key {
public:
    // Over new memory, which starts out as a pattern of its own.
    Region(const Domain& pd, u64 size, u32 access = access::all, const Layout& layout = {});
    // Over a part of some memory.
    Region(const Domain& pd, std::shared_ptr<Memory> whole, u64 offset, u64 size, u32 access);
    ~Region() { check_destroyed(); }

    // Offsets count from the region's first byte.
    rxe_segment at(u64 offset, u32 length) const { return {address_ + offset, length, key()}; }
    rxe_segment all() const { return at(0, static_cast<u32>(size_)); }
    void write(u64 offset, const Bytes& bytes) const { memory->write(offset_ + offset, bytes); }
    Bytes read(u64 offset, u64 length) const { return memory->read(offset_ + offset, length); }
    Bytes bytes() const { return read(0, size_); }
    u64 word(u64 offset) const { return memory->word(offset_ + offset); }

    // ibv_rereg_mr(), to the same part of `replacement` if there is one.
    int change(const Domain& pd, u32 access, const std::shared_ptr<Memory>& replacement = nullptr);

    std::shared_ptr<Memory> memory;

private:
    // The key must go before the memory does.
    void check_destroyed() { require(destroy() == 0, "a region without windows can be destroyed"); }

    u64 offset_;
    u64 size_;
    u64 address_;
};

class FastRegion : public Key {
public:
    explicit FastRegion(const Domain& pd);
};

class Window : public Key {
public:
    Window(const Domain& pd, u32 type);
};

// The same range, named by another key.
inline rxe_segment with_key(rxe_segment range, u32 key)
{
    range.key = key;
    return range;
}

// What rxe_engine_prefetch() passed to the host.
struct Prefetch {
    Memory* memory = nullptr;
    u64 address = 0;
    u64 length = 0;
};

} // namespace native
