// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Decides which of a connection's request packets leave and when.
//
// Between two of our ends only the holes are sent again. With any other peer, a loss means going back to the
// oldest packet.
//
//   completed() ............ next() ............ sent()
//              in flight        to be sent again after a go-back
#pragma once

#include "transport/backoff.hpp"
#include "transport/deliveries.hpp"
#include "transport/pacer.hpp"
#include "transport/push_back.hpp"
#include "transport/reorder_window.hpp"
#include "transport/retry_timer.hpp"
#include "transport/swift.hpp"

namespace rxe {

class Sender : Immovable {
public:
    // How far next() may advance in one burst.
    struct Limits {
        PacketNumber window_end;
        PacketNumber pacing_end;
    };

    // Packets of a message, of which only the last may ask for an ACK.
    struct Stretch {
        u32 packets;
        bool ack_request;
    };

    // What an event has led to, as far as the QP has to act on it.
    enum class [[nodiscard]] Outcome : u8{none, retries_exceeded, rnr_retries_exceeded};

    Sender(const rxe_qp_attributes& attributes, Timers& timers, rxe_account& account)
        : attributes_(attributes), timers_(timers), retry_(attributes, timers), backoff_(account.retrying_qps)
    {
    }

    void set_psn(Psn next) { first_psn_ = next_.first_psn(next); }
    void enable_selective_repeat() { selective_ = true; }
    // The QP has failed.
    void stop();

    // All before it have been acknowledged, and their responses placed.
    PacketNumber completed() const { return deliveries_.completed(); }
    PacketNumber next() const { return next_; }
    PacketNumber sent() const { return sent_; }
    Psn psn_of(PacketNumber packet) const { return packet.psn(first_psn_); }
    // A PSN before completed() gives a number far beyond sent().
    PacketNumber number_of(Psn psn) const { return completed() + psn.since(psn_of(completed())); }
    const OutstandingReads& reads() const { return deliveries_.reads(); }
    u32 window() const { return awaits_receiver_ ? 1 : swift_.window(); }
    u32 window_room() const;
    Time round_trip() const { return round_trip_.smoothed(); }
    bool is_timing() const { return round_trip_.is_timing(); }
    HostNoise& host_noise() { return swift_.host_noise(); }

    // Sending. Packets are announced as they are built, and confirmed once the host has answered for the
    // burst.
    bool is_paused(Time now) const { return timers_.is_pending(Timer::send_pause, now); }
    Limits limits(Time now) const;
    // These give no packets if the one at next() has to wait. `end` is that of its work request.
    // `direct_room` is what a direct burst would still take, or 0. Its packets need only one ACK.
    Stretch next_stretch(const Limits& limits, PacketNumber end, u32 direct_room);
    u32 next_read(const Limits& limits, PacketNumber end);
    void on_built(u32 packets, bool draws_answer, bool is_direct, Time now);
    // Makes sure of the memory for on_read_built().
    [[nodiscard]] bool reserve_read() { return deliveries_.reads().reserve(); }
    void on_read_built(u32 packets, Time now);
    // Of those built, the host took `taken`, and may have sent those up to `doubtful_end`.
    void on_burst_sent(PacketRange taken, PacketNumber doubtful_end, Time now);
    // The packets up to `end` cannot be built again, and are treated as if they were lost on the way.
    void skip_to(PacketNumber end, Time now);

    bool is_probing() const { return probes_ != Probes::none; }
    bool has_repeats() const { return is_probing() || deliveries_.has_losses(); }
    // Packets to send again, before anything else. The range is empty if none may leave now.
    PacketRange next_repeat(Time now);
    void on_repeated(PacketRange range, Time now);

    // This host would not send. A full queue is congestion, and anything else is like a loss.
    void on_queue_full(Time now);
    void on_unsendable(Time now);
    bool push_back_has_lasted() const { return push_back_.has_lasted(); }

    // Answers. The peer has executed all before `end`, and has sent the responses for them.
    void on_executed(PacketNumber end, Time now);
    void on_ack(PacketNumber end, Time now);
    void on_sack(PacketNumber expected, const Sack& sack, Time now);
    Outcome on_sequence_nak(PacketNumber expected, Time now);
    Outcome on_rnr_nak(PacketNumber packet, Time delay, Time now);
    // Early responses are being held. on_executed() has been told of the first.
    void on_responses_held(PacketRange range, Time now)
    {
        on_progress(deliveries_.on_responses_held(range), now);
    }
    // The responses from completed() on are in their places.
    void on_responses_placed(u32 packets, Time now)
    {
        on_progress(deliveries_.on_responses_placed(packets), now);
    }
    void on_duplicate_response(Psn psn, Time now);
    void on_marks(u32 packets, Time now) { swift_.on_congestion(packets, now); }
    void on_cnp(Time now) { swift_.on_congestion_event(now, eighth_of_window()); }

    // Time. Call detect_losses() after answers as well.
    Outcome detect_losses(Time now);
    RetryTimer::Expiry on_timers(Time now);
    bool has_holes() const { return deliveries_.has_holes(); }
    // Whether the path may be dropping whole bursts. It says so once for each run of timeouts.
    bool take_suspicion_of_bursts();
    // For an expiry that asks for it.
    void probe(Time now);
    // An answer has been dropped here, so the next one says nothing about the path.
    void cancel_timing() { round_trip_.cancel(); }
    void suspend(Time now) { retry_.suspend(now); }
    void resume(Time now) { retry_.resume(now, patience()); }
    // Everything from completed() on is sent again.
    void go_back();

private:
    enum class Probes : u8 { none, newest, oldest, oldest_and_newest };

    // From completed() to next_. A SACK's offsets reach further.
    static constexpr u32 max_span = 2 * Swift::max_window;

    RetryTimer::Patience patience() const { return {round_trip_.likely_longest(), swift_.pacing_interval()}; }
    // The number of lost packets that costs so much, at three quarters of a packet each.
    u32 eighth_of_window() const { return (window() + 5) / 6; }
    u32 in_flight() const;
    u32 max_reads() const;
    u32 ack_interval() const;
    u32 room_within(const Limits& limits);
    bool may_time(PacketNumber packet) const;
    bool is_alone_and_lately_timed(Time now) const;
    void on_sent(u32 packets, Time now);
    PacketRange newest_probe() const;
    void pause_until(Time until);

    bool has_gone_back() const { return went_back_to_ == completed() && !has_probed_; }
    void on_progress(Deliveries::Progress progress, Time now);
    Outcome go_back_for_loss(Time now);
    void on_completed(u32 packets, Time now);
    void go_back_if_tail_cannot_be_probed(Time now);
    void on_sack_counts(Sack::Counts counts, Time now);
    void on_needless_repeat(Time now);

    const rxe_qp_attributes& attributes_;
    Timers& timers_;

    PacketNumber next_;
    PacketNumber sent_;                        // the first that has never left
    PacketNumber asked_until_;                 // the end of the newest packet that draws an answer
    PacketNumber filled_until_;                // the window held back the packet with this number
    std::optional<PacketNumber> went_back_to_; // at the latest go-back

    Deliveries deliveries_;
    ReorderWindow reorder_window_;
    RoundTrip round_trip_;
    Swift swift_;
    Pacer pacer_;
    RetryTimer retry_;
    // For retries that may go on for ever. Each costs both ends some 20 us, so one user's take 2% of a CPU.
    Backoff<millisecond> backoff_;

    Psn first_psn_;
    Sack::Counts peer_counts_;
    PushBack push_back_;
    Probes probes_ = Probes::none;
    u8 rnr_retries_ = 0;
    u8 burst_timeouts_ = 0;         // since an answer last showed that several packets arrived together
    bool awaits_receiver_ = false;  // after an RNR NAK, one packet goes alone until it is answered
    bool has_probed_ = false;       // since the latest go-back, so its gap may be reported again
    bool has_repaired_ = false;     // a hole since the last probe, so a duplicate may mean reordering
    bool is_tail_in_doubt_ = false; // nothing has come since a probe's answer
    bool selective_ = false;
};

} // namespace rxe
