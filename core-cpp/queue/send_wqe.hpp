// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The private copy of a send, followed in memory by its segments or its inline bytes.
#pragma once

#include "base/bytes.hpp"
#include "base/numbers.hpp"

namespace rxe {

struct SendWqe {
    rxe_work_request request;
    u32 length;
    u8 segment_count;
    bool is_inline;
    Reason defect; // why it cannot be carried out

    // Set when it starts.
    PacketNumber first_packet;
    u32 packets;

    u32 next_slot; // in a list of an unconnected QP's copies

    bool has(rxe_wr_flag flag) const { return (request.flags & flag) != 0; }
    PacketNumber end_packet() const { return first_packet + packets; }
    Segments segments() const { return {reinterpret_cast<const rxe_segment*>(this + 1), segment_count}; }
    const u8* inline_bytes() const { return reinterpret_cast<const u8*>(this + 1); }

    // Where a datagram goes, and what a kernel client's registration maps. Each lies in the request's spare
    // bytes, and is valid only once the driver has written it there.
    static constexpr u32 spare_used = std::max(sizeof(rxe_path), sizeof(rxe_memory));
    rxe_path path() const { return load<rxe_path>(request.datagram.spare); }
    void set_path(const rxe_path& path) { store(request.datagram.spare, path); }
    rxe_memory memory() const { return load<rxe_memory>(request.datagram.spare); }
};

static_assert(SendWqe::spare_used <= sizeof(rxe_work_request{}.datagram.spare));

} // namespace rxe
