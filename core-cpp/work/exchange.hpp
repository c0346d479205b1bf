// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The turns that one entry into a lane leads to.
//
// If the QP's peer is on this host and its lane is free, the exchange takes that lane as well. Packets then
// go to the peer directly: none is built, and the peer copies the payload out of the sender's lease. The two
// QPs take turns until neither has anything to say, or a bound is reached.
//
// Only one of the two sends at a time. The other just takes packets, and answers once its turn has come. What
// it cannot take at once is built and queued by the host, like the packets of any other QP.
//
// The source file is device/exchange.cpp, as it has to know the QueuePair.
#pragma once

#include "work/turn.hpp"

namespace rxe {

class Exchange : Immovable {
public:
    // Begins a turn of `home`, whose lane the caller owns.
    Exchange(QueuePair& home, Simd& simd);

    Turn& first_turn() { return *ends_[0].turn; }
    // Ends that turn, and takes those that follow from it. Returns whether `home` has work left.
    [[nodiscard]] bool finish(bool doorbell);

    // For the end that is sending. Whether its peer, which is on `device`, can be given packets directly.
    bool reach(rxe_engine* device, const QpContext& from);
    // What remains is for the host's worker. ACKs still pass.
    bool is_spent() const { return bytes_ >= max_bytes || turns_ >= max_turns; }
    // Returns how many of the packets the peer took.
    u32 deliver(Train& train);
    // Whether the peer has taken any packet in this turn.
    bool has_delivered() const { return has_delivered_; }
    // For the end that is sending, in a turn in which it took packets directly. Returns whether the peer has
    // taken this answer to them, which then needs no burst.
    bool answer(Train& packet);
    void end_burst(u32 packets, u32 bytes);
    // Whether a message may reach it as one packet: it has our MTU, and no rule that looks at each packet.
    bool peer_takes_whole();

private:
    // As much as one turn may send at the largest MTU.
    static constexpr u32 max_bytes = Turn::max_bursts * RXE_MAX_BURST * RXE_MAX_MTU;
    static constexpr u32 max_turns = 16;

    // A std::optional would clear all of a Turn's room, which costs a small message a twentieth of its time.
    struct End : Immovable {
        End() {} // NOLINT(modernize-use-equals-default): that would construct the turn
        ~End() { close_turn(); }
        Turn& open_turn(Simd& simd, Time now = rxe_host_now());
        void close_turn();

        QueuePair* qp = nullptr;
        Turn* turn = nullptr; // in `room`, while one is open
        bool unfinished = false;
        bool has_only_answer = false; // the open turn has taken nothing else
        union {
            Turn room;
        };
    };

    End& sender() { return ends_[turns_ % 2]; }
    End& receiver() { return ends_[1 - turns_ % 2]; }
    bool take_peer(rxe_engine* device, const QpContext& home);
    void end_turn(bool doorbell);
    void take_further_turns();
    Intake dispatch_traced(Train& train);

    Simd& simd_;
    Ref<QueuePair> peer_;
    u32 turns_ = 0;
    u32 bytes_ = 0;
    bool has_delivered_ = false;
    End ends_[2];
};

} // namespace rxe
