// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A completion queue: its ring, its notifications and their moderation.
#pragma once

#include "base/report.hpp"
#include "queue/ring.hpp"

struct rxe_engine_cq {};

namespace rxe {

struct Completion {
    u64 id = 0;
    u32 length = 0;
    u32 immediate = 0;
    Qpn source{};
    u16 vlan = RXE_NO_VLAN;
    u8 status = RXE_WC_SUCCESS;
    u8 opcode = 0;
    u8 flags = 0;
    u8 network = 0;
    Reason reason = Reason::none;
    bool solicited = false;
};

class CompletionQueue : public rxe_engine_cq, Immovable {
public:
    static Errno plan(rxe_queue_size& size);

    CompletionQueue(rxe_cq* host, const Reporter& report, u32 flags, u32 entries, void* ring);

    // Returns false if the queue has overflowed, after which it takes nothing more (IBA 11.6.3.2).
    // `peer_gid` is null, but for an unconnected QP.
    [[nodiscard]] bool push(Qpn qpn, rxe_lane* lane, std::span<const Completion> completions,
                            const u8* peer_gid);
    // The same happens without an overflow.
    void fail(Reason reason);
    // Why push() has failed. It does not change after that.
    Reason failure() const { return failure_; }

    bool arm(bool solicited_only);
    void moderate(u16 count, u16 period_us);
    void on_timer();
    Errno resize(u32 entries, void* ring);

    // For kernel clients
    u32 poll(rxe_kernel_completion& out);
    // Withdraws the completions of a QP that is going away, as they would point to it.
    void forget(const rxe_lane* lane);

private:
    enum class Armed : u8 { no, for_solicited, for_any };

    void write(Qpn qpn, rxe_lane* lane, const Completion& completion, Time now);
    rxe_completion& entry(u32 index) const
    {
        return *reinterpret_cast<rxe_completion*>(ring_.element(index));
    }
    void announce(u32 count, bool failure);
    void notify();

    rxe_cq* const host_;
    const Reporter& report_;
    const bool kernel_;
    const bool timestamps_;

    Lock lock_{RXE_LOCK_CQ};
    Ring ring_;
    u32 produced_ = 0;
    Reason failure_ = Reason::none;
    Armed armed_ = Armed::no;
    u32 held_ = 0; // completions whose notification is being held back
    u16 moderation_count_ = 0;
    u16 moderation_period_us_ = 0;
};

} // namespace rxe
