// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The order of a connection's incoming requests, and the acknowledgements that they are owed.
//
// An early request waits in the reorder buffer. One of our peers hears of it in a SACK, and decides for
// itself what is lost. Any other gets one NAK for the gap, once that has lasted longer than the path
// reorders.
#pragma once

#include "transport/in_tree_peer.hpp"
#include "transport/reorder_buffer.hpp"
#include "transport/reorder_window.hpp"
#include "transport/timers.hpp"

namespace rxe {

class Receiver : Immovable {
public:
    enum class Order : u8 { expected, early, duplicate };

    // What to send next. With no syndrome, it is a SACK.
    struct Acknowledgement {
        std::optional<Syndrome> syndrome;
        Psn psn;
        u32 msn;
    };

    Receiver(Timers& timers, const ReorderBudget& budget, const InTreePeer& in_tree)
        : timers_(timers), in_tree_(in_tree), early_(budget)
    {
    }

    void reset(Psn expected);
    void enable_selective_repeat() { selective_ = true; }

    bool is_selective() const { return selective_; }
    Psn expected() const { return expected_; }
    u32 msn() const { return msn_; }
    Order order_of(Psn psn) const
    {
        if (psn == expected_)
            return Order::expected;
        return psn.precedes(expected_) ? Order::duplicate : Order::early;
    }

    // The next `packets` of a SEND or a WRITE have been executed.
    void on_executed(const Train& train, u32 packets, Time now);
    // The next request has been executed, and takes `psns`. Its response acknowledges all before it.
    void on_executed_with_response(u32 psns, Time now);
    // The train's first packet, which takes `psns`.
    Reason on_early(const Train& train, u32 psns, Time now, Simd& simd);
    void on_duplicate(ReorderBuffer::Run psns, bool has_response, Time now);
    // The next request could not be executed for lack of memory, and is as good as lost.
    void on_dropped(Time now);
    void on_marks(u32 packets) { counts_.marked += selective_ ? packets : 0; }
    // The next request has been refused, with an RNR NAK or a fatal one.
    void refuse(Syndrome syndrome);
    // So has an earlier one, whose response cannot be built.
    void refuse(Syndrome syndrome, Psn psn);
    void on_timers(Time now);

    // The early request whose turn has come, or null. It stays here until it has been executed.
    const rxe_datagram* next_held() { return early_.empty() ? nullptr : early_.advance_to(expected_); }
    bool holds_requests() const { return !early_.empty(); }

    bool owes_acknowledgement() const { return ack_owed_ || nak_owed_; }
    Acknowledgement acknowledgement();
    // Returns the part of `room` that it has filled.
    ConstBytes write_sack(Bytes room) const;
    void on_acknowledgement_sent(const Acknowledgement& sent);

private:
    enum class Gap : u8 {
        none,
        open,     // later requests have come
        reported, // by a NAK, so the peer is sending everything again (IBA 9.7.5.1.2)
        refused,  // the expected request drew an RNR NAK, so those behind it are of no use
    };

    void advance(u32 psns, Time now);
    void close_gap(Time now);
    void open_gap(Time now);
    void leave_to_response(ReorderBuffer::Run duplicates, bool has_response);
    Psn acknowledgeable() const;

    Timers& timers_;
    const InTreePeer& in_tree_;
    ReorderWindow reorder_window_;
    [[no_unique_address]] ReorderBuffer early_; // the next member fits in its padding
    Psn expected_;
    u32 msn_ = 0;
    u32 trailing_responses_ = 0; // the PSNs since the newest SEND or WRITE
    std::optional<Psn> last_naked_;
    std::optional<Psn> left_to_response_; // the oldest duplicate that a response has yet to acknowledge
    Sack::Counts counts_;
    Sack::Counts reported_counts_;
    std::optional<Syndrome> nak_owed_;
    Gap gap_ = Gap::none;
    bool ack_owed_ = false;
    bool selective_ = false;
};

} // namespace rxe
