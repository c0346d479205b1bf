// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Turns received datagrams into trains of sound packets, in order. The others are counted and skipped.
#pragma once

#include "base/report.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace rxe {

class Arrivals : Immovable {
public:
    Arrivals(std::span<const rxe_datagram> datagrams, Simd& simd, const Reporter& report);
    ~Arrivals();

    bool empty() const { return train_.empty(); }
    // The caller may take packets off it.
    Train& front() { return train_; }
    void pop();

private:
    void extend_train();
    void account_for_train();
    bool icrc_matches(const rxe_datagram& datagram);

    const rxe_datagram* next_; // the first that is in no train yet
    const rxe_datagram* end_;
    Simd& simd_;
    const Reporter& report_;
    Train train_;
    Icrc icrc_;
    const u8* icrc_headers_ = nullptr;
    u32 packets_ = 0;
    u32 bytes_ = 0;
};

} // namespace rxe
