// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two nodes on real threads: workers run lanes and deliver packets while a test's own threads use verbs.
#pragma once

#include <deque>
#include <map>
#include <thread>

#include <gtest/gtest.h>

#include "support/endpoint.h"

namespace native {

class Machine : public testing::Test, Network {
protected:
    // A timeout of 0 never gives up, however long a thread is kept off its CPU.
    static constexpr Settings patient{.timeout = 0};

    Machine();

    // Runs each on a thread of its own, and waits for all.
    static void together(std::initializer_list<std::function<void()>> jobs);
    // Lends a hand with the work until `done`.
    void work_until(const std::function<bool()>& done);
    Completion await(Cq& cq);
    void work_a_little();

    World world;
    Node left{world, ipv4(1)};
    Node right{world, ipv4(2)};

private:
    struct Mailbox {
        std::mutex lock;
        std::deque<std::vector<Frame>> bursts;
    };

    rxe_burst_result carry(std::span<Frame> burst) override;
    static bool deliver(Mailbox& mailbox, const Node& node);

    Mailbox to_left_;
    Mailbox to_right_;
    std::vector<std::jthread> workers_;
};

} // namespace native
