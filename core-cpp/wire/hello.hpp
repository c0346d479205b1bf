// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The payload of a HELLO, by which two of our ends find each other out. docs/wire.md specifies it.
#pragma once

#include <optional>

#include "base/bytes.hpp"

namespace rxe {

enum class Feature : u16 {
    offload = 1 << 0,          // accepts packets of the offloaded form
    congestion = 1 << 1,       // tells the sender of ECN marks
    selective_repeat = 1 << 2, // sends and accepts SACKs, and serves any part of a READ again
};

constexpr u16 our_features = static_cast<u16>(Feature::offload) | static_cast<u16>(Feature::congestion) |
                             static_cast<u16>(Feature::selective_repeat);

struct Hello {
    enum class Kind : u8 { offer, reply, probe_first, probe_last, confirm, withdraw };

    static constexpr u32 size = 8;
    static constexpr u32 magic = 0x7278652b; // "rxe+"
    static constexpr u8 version = 1;

    // A later version may append to the payload, and add kinds and features.
    static std::optional<Hello> parse(ConstBytes payload)
    {
        if (payload.size() < size || load_be<u32>(payload.data()) != magic || payload[4] < version)
            return std::nullopt;
        return Hello{static_cast<Kind>(payload[5]), load_be<u16>(&payload[6])};
    }

    void write(Bytes payload) const
    {
        store_be<u32>(payload.data(), magic);
        payload[4] = version;
        payload[5] = static_cast<u8>(kind);
        store_be<u16>(&payload[6], features);
    }

    Kind kind;
    u16 features;
};

} // namespace rxe
