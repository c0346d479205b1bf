// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Turns received datagrams into trains of sound packets, in order. The others are counted and skipped.
#pragma once

#include "base/report.hpp"
#include "base/simd.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace rxe {

class Arrivals : Immovable {
public:
    Arrivals(std::span<const rxe_datagram> datagrams, Simd& simd, const Reporter& report);

    bool empty() const { return train_.empty(); }
    // The caller may take packets off it.
    Train& front() { return train_; }
    void pop();

private:
    void extend_train();
    const rxe_datagram* end_of_train(rxe_simd level, const rxe_datagram* limit, u32 size, bool offloaded,
                                     bool local);
    void trace_train() const;
    bool icrc_matches(const rxe_datagram& datagram);
    bool has_unusual_icrc(const rxe_datagram& datagram);

    const rxe_datagram* next_; // the first that is in no train yet
    const rxe_datagram* end_;
    Simd& simd_;
    const Reporter& report_;
    Train train_;
    Icrc icrc_;
    const u8* icrc_headers_ = nullptr;
};

} // namespace rxe
