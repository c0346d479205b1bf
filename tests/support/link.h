// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A seeded network between nodes, as bad as a test wants it. It checks every packet that it is given.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "world.h"

namespace native {

// Rates are per packet.
struct Conditions {
    double loss = 0;
    double loss_bursts = 0; // each takes up to 30 packets in a row
    double duplication = 0;
    double corruption = 0;
    double reordering = 0;
    double marking = 0;   // ECN
    double push_back = 0; // the sender's own queue refuses the rest of a burst
    double doubt = 0;     // it refuses some of the rest, and does not tell which
    u64 delay = 10 * us;
    u64 jitter = 0; // the most that a burst is held up besides, as by a busy host; it keeps the order
    u64 spread = 0; // the most that each packet is held up on its own, as by netem; it reorders
    bool cut = false;
    bool no_route = false;
    u32 route_mtu = 9000;                // what the sender knows
    u32 wire_mtu = 9000;                 // larger packets vanish
    bool unsegmented = false;            // a burst arrives under its first packet's headers, as with UDP GSO
    bool fixed_ids = false;              // a NIC gives all offloaded packets one IPv4 id
    bool drops_checksums = false;        // as the RoCEv2 annex lets hardware do
    bool drops_offloaded_bursts = false; // but passes lone packets, and the small ones of a probe
    bool drops_hellos = false;           // so that each end takes the other for a standard peer

    // A shaper in front of each destination.
    u64 bits_per_second = 0;
    u32 queue_bytes = 0;
    u32 queue_packets = ~0U;
    bool shaper_is_local = false; // it pushes back where a switch would drop
};

// A packet that an engine sent, whether or not it arrived.
struct Sent : Packet {
    Envelope envelope;
    u64 time;
};

class Link : public Network, public Task {
public:
    using Match = std::function<bool(const Packet&)>;

    explicit Link(World& world);
    ~Link() override;

    // Loses the next `count` packets that match.
    void lose(u32 count, Match match);
    void lose(u32 count, u8 opcode);
    // Sends a packet that no engine made, past all faults.
    void inject(Frame frame);
    void replay(const Sent& sent) { inject(build(sent.envelope, sent)); }

    std::vector<Sent> sent(u8 opcode) const;
    u64 in_flight() const { return queue_.size(); }

    Conditions conditions;
    std::set<u32> standard_qps; // HELLOs to these numbers vanish
    bool recording = true;
    std::vector<Sent> log;
    std::vector<Sent> hellos; // which are not in the log, and which no rule loses
    u64 most_in_flight = 0;
    u64 overflows = 0;
    u64 losses = 0; // with the overflows
    // FLUSHes with the in-tree driver's ICRC. The link drops them, as a standard peer would.
    u64 in_tree_flushes = 0;

private:
    struct Rule {
        u32 count;
        Match match;
    };

    u32 route(const Gid& destination) override;
    rxe_burst_result carry(std::span<Frame> burst) override;
    u64 queued_here_until() const override { return queued_here_until_; }
    u64 due() const override;
    void run() override;

    bool shaper_is_full(const Frame& frame);
    bool passes_rules(const Frame& frame);
    void transmit(Frame frame);
    bool lost(const Frame& frame);

    World& world_;
    std::multimap<u64, Frame> queue_;
    std::map<Gid, std::deque<u64>> departures_; // from each shaper
    u64 queued_here_until_ = 0;
    std::vector<Rule> rules_;
    std::map<Gid, u64> held_until_;
    u32 left_of_loss_burst_ = 0;
};

} // namespace native
