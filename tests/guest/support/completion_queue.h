// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A completion queue that sleeps on its channel instead of spinning.
#pragma once

#include "support/device.h"

namespace verbs {

class CompletionQueue {
public:
    explicit CompletionQueue(const Device& device, int entries = 1024);

    [[nodiscard]] ibv_cq* get() const { return cq_.get(); }

    // The next completion if there is one now.
    [[nodiscard]] std::optional<ibv_wc> poll() const;
    // The next completion, if one comes in time.
    [[nodiscard]] std::optional<ibv_wc> try_wait(Timeout timeout) const;
    // The next completion. Throws if none comes.
    [[nodiscard]] ibv_wc wait(Timeout timeout = patience) const;

    void arm(bool solicited_only = false) const;
    // Takes one notification from the channel, if one comes in time.
    [[nodiscard]] bool notified(Timeout timeout = patience) const;

private:
    Owned<ibv_comp_channel> channel_;
    Owned<ibv_cq> cq_;
};

// Throws, with the status in words, unless the request succeeded.
void require_success(const ibv_wc& completion);

} // namespace verbs
