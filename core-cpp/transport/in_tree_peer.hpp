// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The workarounds for a peer that runs Linux's in-tree driver, as of 7.3. None costs any other peer
// more than a retry.
//
// One is kept for every standard peer, in Sender::newest_probe(). Once that driver has served a duplicate
// READ from some address, it ignores those that start before it. So a piece is only ever asked for again from
// its oldest missing packet.
#pragma once

#include "wire/packet.hpp"

namespace rxe {

class InTreePeer {
public:
    // That driver leaves MigReq clear, where hardware and our own set it.
    void observe(const Train& train) { suspected_ = !train.migrated; }

    // It drops a FLUSH with the right ICRC, so each goes out twice, once with either. Any peer drops one of
    // the two, or takes it for a duplicate.
    bool needs_both_flush_icrcs() const { return suspected_; }
    // Its requester heeds no second NAK until an ACK has shown that its retry arrived. So the packet that
    // fills a gap is acknowledged unasked, and that ACK is sent even if a NAK implies it.
    bool needs_ack_between_naks() const { return suspected_; }
    // An ACK for the last PSN of a READ or an atomic completes it there, without the data. One for an earlier
    // PSN can do so to a READ that has partly arrived. So no ACK names a request that has a response, and a
    // duplicate before the newest such request is left to be acknowledged by that response.
    bool takes_acks_for_responses() const { return suspected_; }

private:
    bool suspected_ = true; // until the peer has sent something
};

} // namespace rxe
