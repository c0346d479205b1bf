// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The sending side of a QP: WQEs become packets, and answers become completions. Recovery is go-back-N.
//
// Packets are numbered in 64 bits from the QP's start, so nothing here wraps; a PSN is such a number plus the
// first PSN. A READ takes one number for each packet of its response.
//
//   WQEs      retired ......... cursor_ ......... started_ ......... fetched
//   packets   unanswered_ ..... next_ ..... sent_ ..... numbered_
#pragma once

#include <optional>

#include "base/fifo.hpp"
#include "transport/backoff.hpp"
#include "transport/burst.hpp"
#include "transport/congestion.hpp"
#include "transport/doorbell_batch.hpp"
#include "transport/retry_timer.hpp"
#include "transport/work_request.hpp"

namespace rxe {

class Requester : Immovable {
public:
    Requester(Endpoint& endpoint, const rxe_qp_config& config);

    SendQueue& queue() { return queue_; }
    CompletionQueue* cq() const { return cq_; }

    // requester.cpp: the life of WQEs
    void reset();
    void discard_posted();
    void set_psn(Psn first);
    bool idle() const { return queue_.empty() && pause_.deadline() == never; }
    void work(Turn& turn, bool doorbell);
    // Sends what it can, and completes nothing.
    void send_posted(Turn& turn);
    void flush(Turn& turn);
    void resume_after_flush();
    bool awaits_room() const { return awaits_room_; }
    bool drained() const { return queue_.retired() == started_; }
    Time deadline() const;
    void describe(rxe_qp_attributes& attributes, rxe_qp_status& status) const;

    // requester_answers.cpp
    // Returns false if the packet has to be offered again later.
    bool accept(Turn& turn, const Packet& response);
    // `count` packets of turn.run have been written.
    void accept_run(Turn& turn, u32 count) { advance_to(turn, unanswered_ + count); }
    void on_congestion() { window_.on_congestion(unanswered_, sent_, round_trip_); }
    void on_peer_request(const Packet& request)
    {
        doorbells_.on_peer_request();
        peer_may_be_in_tree_ = !request.migrated();
    }

private:
    // A request that awaits responses: an atomic, a FLUSH, or one piece of a READ. A retry keeps to the
    // original piece, because a responder serves a duplicate only from within the request that it has seen.
    struct Question {
        u64 first_packet;
        u32 packets;
        u32 wqe;

        u64 end_packet() const { return first_packet + packets; }
    };

    struct Failure {
        u32 wqe;
        rxe_wc_status status;
        Reason reason;
        bool stopped_qp = false;
    };

    // After these, one packet goes alone until it is answered.
    enum class Probe : u8 { none, after_timeout, after_rnr };

    // requester.cpp
    void fetch();
    bool should_hold_doorbell(Time now);
    bool start_wqe(Turn& turn);
    bool is_fenced(const SendWqe& wqe) const;
    bool outstanding_wqe_uses(Key key) const;
    bool retire(Turn& turn);
    void complete_oldest(rxe_wc_status status, Reason reason);
    void fail_in_order(const Failure& failure);
    void fail_now(const Failure& failure);
    bool is_signalled(const SendWqe& wqe) const { return signal_all_ || wqe.has(RXE_WR_SIGNALED); }
    bool oldest_is_answered() const
    {
        return queue_.retired() != started_ && queue_[queue_.retired()].end_packet() <= unanswered_;
    }
    u32 wqe_with(u64 packet) const;
    Psn psn_of(u64 packet) const { return Psn(first_psn_ + packet); }

    // requester_transmit.cpp
    void transmit(Turn& turn);
    bool all_is_sent() const { return next_ == numbered_ && started_ == queue_.fetched() && !more_to_fetch_; }
    SendWqe* wqe_at_cursor(Turn& turn);
    bool send_burst(Turn& turn, SendWqe* wqe);
    Reason add_message_packets(Turn& turn, Burst& burst, const SendWqe& wqe);
    Reason add_question(Turn& turn, Burst& burst, const SendWqe& wqe, u32 packets);
    Reason add_packet(Turn& turn, Burst& burst, const SendWqe& wqe, Headers& headers, Range bytes);
    u32 window() const { return probe_ == Probe::none ? window_.size() : 1; }
    u32 window_room();
    u32 size_of_next_question(const SendWqe& wqe);
    bool needs_both_icrcs(const SendWqe& wqe) const
    {
        return wqe.request.opcode == RXE_WR_FLUSH && peer_may_be_in_tree_ &&
               !endpoint_.discovery.knows_peer();
    }
    void on_short_burst(Time now, u64 first, u32 size, rxe_burst_result result);
    bool on_unreadable_wqe(Turn& turn, Reason reason);
    void ask_for_ack(Turn& turn, const SendWqe& wqe);
    void account_for_burst(Time now, u64 first);
    bool on_network_refusal(Time now, Reason reason);
    void seek(u64 packet);

    // requester_answers.cpp
    bool refuses_current_read(const Packet& nak) const;
    void accept_acknowledgement(Turn& turn, u64 packet, Syndrome syndrome);
    bool accept_answer(Turn& turn, u64 packet, const Packet& response);
    bool acknowledge_before(Turn& turn, u64 end);
    void advance_to(Turn& turn, u64 end);
    void go_back(bool timeout);
    void recover_from_gap();
    void wait_for_receiver(Time now, Time delay);
    void check_timer(Time now);
    void resume_after_fault(Time now);
    bool silence_is_ours() const;
    Reason reason_for_silence() const;

    Endpoint& endpoint_;
    SendQueue queue_;
    CompletionQueue* const cq_;
    const bool signal_all_;

    u32 cursor_ = 0;
    u32 started_ = 0;
    bool more_to_fetch_ = false;
    bool flushing_ = false;
    std::optional<Failure> failure_;

    u32 first_psn_ = 0;
    u64 unanswered_ = 0;
    u64 next_ = 0;
    u64 sent_ = 0;
    u64 numbered_ = 0;
    u64 gap_ = never; // the last one that we went back to
    Fifo<Question> questions_;

    Probe probe_ = Probe::none;
    u8 rnr_retries_ = 0;
    // How often the peer has answered without acknowledging the oldest WQE, which cannot be sent again.
    u8 unreadable_retries_ = 0;
    u8 burst_timeouts_ = 0; // since an answer last showed that several packets arrived together
    bool awaits_room_ = false;
    bool peer_has_answered_ = false; // since the last such retry
    bool awaits_page_ = false;       // a response was dropped because its page is late
    bool awaits_host_ = false;       // for the oldest packet's page, or for its turn to reach a local peer
    // The in-tree driver leaves MigReq clear, and drops a FLUSH with the right ICRC. Until the peer has set
    // that bit, each FLUSH goes out twice, once with either ICRC. Any peer drops one of the two, or takes it
    // for a duplicate.
    bool peer_may_be_in_tree_ = true;
    Reason network_refusal_ = Reason::none; // of the latest burst
    Pause pause_;
    RoundTrip round_trip_;
    CongestionWindow window_;
    RetryTimer timer_;
    // For retries that may go on for ever. Each costs both ends some 20 us, so one user's take 2% of a CPU.
    Backoff<millisecond> backoff_;
    DoorbellBatch doorbells_;
};

} // namespace rxe
