// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The sending side of UD and UC QPs. A packet is done with once the host has taken it.
#pragma once

#include "transport/push_back.hpp"
#include "work/packet_builder.hpp"
#include "work/send_work.hpp"

namespace rxe {

class UnreliableRequester {
public:
    UnreliableRequester(QpContext& qp, SendWork& work) : qp_(qp), work_(work) {}

    Psn next_psn() const { return next_.psn(first_psn_); }
    void set_psn(Psn next) { first_psn_ = next_.first_psn(next); }
    Time deadline() const { return paused_until_; }
    bool idle() const { return work_.queue().empty() && paused_until_ == never; }

    void work(Turn& turn);
    // Sends what it can, and completes nothing.
    void send_posted(Turn& turn);
    // The sends have been flushed.
    void skip_flushed();

private:
    enum class Then : u8 { go_on, stop };

    Then send_burst(Turn& turn, const SendWqe* wqe);
    Then on_refusal(Time now, Reason reason);

    QpContext& qp_;
    SendWork& work_;
    PacketNumber next_;
    Time paused_until_ = never;
    Psn first_psn_;
    PushBack push_back_;
};

} // namespace rxe
