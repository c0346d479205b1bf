// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The payload of a selective acknowledgement, which only two of our ends exchange. docs/wire.md specifies it.
#pragma once

#include <optional>

#include "base/bytes.hpp"

namespace rxe {

class Sack {
public:
    // Running totals since the connection began. They wrap, and a lost SACK loses nothing of them.
    struct Counts {
        u16 marked = 0;     // requests that arrived with an ECN mark
        u16 duplicates = 0; // requests that arrived twice

        bool operator==(const Counts&) const = default;
    };

    // PSNs whose requests the responder holds. The offset is from the BTH's PSN, which it expects next.
    struct Block {
        u16 offset;
        u16 packets;
    };

    static constexpr u32 max_blocks = 64;

    static constexpr u32 size_for(u32 blocks) { return counts_size + blocks * block_size; }

    static std::optional<Sack> parse(ConstBytes payload)
    {
        if (payload.size() < counts_size || payload.size() > size_for(max_blocks) ||
            payload.size() % block_size != 0)
            return std::nullopt;
        return Sack(payload);
    }

    static void write(Bytes payload, Counts counts)
    {
        store_be<u16>(payload.data(), counts.marked);
        store_be<u16>(&payload[2], counts.duplicates);
    }
    static void write(Bytes payload, u32 index, Block block)
    {
        store_be<u16>(&payload[size_for(index)], block.offset);
        store_be<u16>(&payload[size_for(index) + 2], block.packets);
    }

    Counts counts() const { return {load_be<u16>(payload_.data()), load_be<u16>(&payload_[2])}; }
    u32 blocks() const { return (payload_.size() - counts_size) / block_size; }
    Block block(u32 index) const
    {
        return {load_be<u16>(&payload_[size_for(index)]), load_be<u16>(&payload_[size_for(index) + 2])};
    }

private:
    static constexpr u32 counts_size = 4;
    static constexpr u32 block_size = 4;

    explicit Sack(ConstBytes payload) : payload_(payload) {}

    ConstBytes payload_;
};

} // namespace rxe
