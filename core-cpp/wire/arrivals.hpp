// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The sound packets among received datagrams, in order. The others are counted and skipped.
#pragma once

#include "base/report.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace rxe {

class Arrivals : Immovable {
public:
    Arrivals(std::span<const rxe_datagram> datagrams, Simd& simd, const Reporter& report);
    ~Arrivals();

    bool empty() const { return next_ == end_; }
    const Packet& front() const { return packet_; }
    // Whether front() is the successor of the packet before it, from the same sender. See parse_successor().
    bool front_is_successor() const { return is_successor_; }
    void pop()
    {
        is_successor_ = false;
        if (++next_ != end_)
            take_next();
    }

private:
    void take_next();
    void skip_unsound();
    void account_for_front();
    bool icrc_matches(const rxe_datagram& datagram);

    const rxe_datagram* next_;
    const rxe_datagram* end_;
    Simd& simd_;
    const Reporter& report_;
    Packet packet_;
    bool is_successor_ = false;
    Icrc icrc_;
    const u8* icrc_headers_ = nullptr;
    u32 packets_ = 0;
    u32 bytes_ = 0;
};

} // namespace rxe
