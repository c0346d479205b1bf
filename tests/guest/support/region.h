// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Registered memory, and the patterns that show whether data arrived intact.
#pragma once

#include "support/owned.h"

#include <cstddef>
#include <cstdint>
#include <span>

namespace verbs {

using Bytes = std::span<uint8_t>;

// A pattern differs with its seed and with the distance from its start, so a misplaced packet shows.
void fill(Bytes bytes, uint64_t seed);
[[nodiscard]] bool holds(Bytes bytes, uint64_t seed);
[[nodiscard]] bool is_zero(Bytes bytes);

// Sizes and seals a memfd, and returns a dma-buf of all of it.
[[nodiscard]] int export_dmabuf(int memfd, size_t size);

inline constexpr unsigned remote_access =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr unsigned full_access = IBV_ACCESS_LOCAL_WRITE | remote_access;

// A place in a peer's memory.
struct Remote {
    uint64_t address;
    uint32_t key;
};

// Fresh zeroed pages with a memory region over them.
class Region {
public:
    Region(ibv_pd* pd, size_t size, unsigned access = full_access);

    [[nodiscard]] ibv_mr* get() const { return mr_.get(); }
    [[nodiscard]] size_t size() const { return mr_->length; }
    [[nodiscard]] Bytes bytes() const { return {memory_.get(), size()}; }
    [[nodiscard]] Bytes bytes(size_t offset, size_t length) const { return bytes().subspan(offset, length); }
    [[nodiscard]] uint64_t& word(size_t offset) const;
    [[nodiscard]] ibv_sge sge(size_t offset, size_t length) const;
    [[nodiscard]] Remote remote(size_t offset = 0) const;

private:
    struct Unmap {
        size_t size;
        void operator()(uint8_t* memory) const;
    };

    std::unique_ptr<uint8_t, Unmap> memory_;
    Owned<ibv_mr> mr_;
};

} // namespace verbs
