// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// All that a reliable QP knows about its peer and the path to it.
//
// It does no I/O and reads no clock. Events and the time go in; what to send, what has been delivered and the
// next deadline come out. work/requester.hpp and work/responder.hpp carry its decisions out.
#pragma once

#include "transport/discovery.hpp"
#include "transport/receiver.hpp"
#include "transport/responder_resources.hpp"
#include "transport/sender.hpp"

namespace rxe {

class Connection : Immovable {
public:
    // The attributes name the path and set the limits. They may change, and must outlive the connection.
    Connection(const rxe_qp_attributes& attributes, const ReorderBudget& budget)
        : budget_(budget), sender_(attributes, timers_, budget.account), early_responses_(budget_),
          receiver_(timers_, budget_, in_tree_), resources_(attributes)
    {
    }

    Timers& timers() { return timers_; }
    Discovery& discovery() { return discovery_; }
    InTreePeer& in_tree() { return in_tree_; }

    // Our requests, and the responses to them that came early.
    Sender& sender() { return sender_; }
    ReorderBuffer& early_responses() { return early_responses_; }

    // The peer's requests, and our responses to them.
    Receiver& receiver() { return receiver_; }
    ResponderResources& resources() { return resources_; }

    // Whether a request has left, or the peer has been heard from.
    bool is_in_use() const
    {
        return sender_.sent() != PacketNumber() || receiver_.msn() != 0 || discovery_.knows_peer();
    }

    void on_hello(const Hello& hello, Time now)
    {
        discovery_.on_hello(hello, now);
        if (discovery_.peer_has(Feature::selective_repeat))
            enable_selective_repeat();
    }
    // A SACK proves the feature too, in case all of the peer's HELLOs were lost.
    void enable_selective_repeat()
    {
        sender_.enable_selective_repeat();
        receiver_.enable_selective_repeat();
    }

    // The QP has failed: nothing more is sent, and nothing waits.
    void stop()
    {
        sender_.stop();
        early_responses_.clear();
        receiver_.reset(receiver_.expected());
        resources_.reset();
        discovery_.reset();
        timers_.stop_all();
    }

private:
    const ReorderBudget budget_;
    Timers timers_;
    [[no_unique_address]] Discovery discovery_; // the next member fits in its padding
    InTreePeer in_tree_;
    Sender sender_;
    ReorderBuffer early_responses_;
    Receiver receiver_;
    ResponderResources resources_;
};

} // namespace rxe
