// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The workers and the network of the threaded tests.
#include "threads/machine.h"

#include <chrono>

namespace native {

Machine::Machine()
{
    world.threaded = true;
    world.network = this;
    for (u32 i = 0; i < 2; i++) {
        workers_.emplace_back([this](const std::stop_token& stop) {
            while (!stop.stop_requested()) {
                work_a_little();
                std::this_thread::sleep_for(std::chrono::microseconds(20));
            }
        });
    }
}

void Machine::together(std::initializer_list<std::function<void()>> jobs)
{
    const std::vector<std::jthread> threads(jobs.begin(), jobs.end());
}

// Multicast goes to the right.
rxe_burst_result Machine::carry(std::span<Frame> burst)
{
    if (burst.empty())
        return {};
    Mailbox& mailbox = burst[0].envelope.destination == left.address ? to_left_ : to_right_;
    const std::lock_guard guard(mailbox.lock);
    mailbox.bursts.emplace_back(burst.begin(), burst.end());
    return {static_cast<u32>(burst.size()), 0};
}

bool Machine::deliver(Mailbox& mailbox, const Node& node)
{
    std::unique_lock guard(mailbox.lock);
    if (mailbox.bursts.empty())
        return false;
    const std::vector<Frame> burst = std::move(mailbox.bursts.front());
    mailbox.bursts.pop_front();
    guard.unlock();
    node.receive(burst);
    return true;
}

// The clock moves only when there is nothing to deliver, so that timers do not flood a slow machine.
void Machine::work_a_little()
{
    const bool delivered_left = deliver(to_left_, left);
    const bool delivered_right = deliver(to_right_, right);
    world.run_due_tasks();
    if (!delivered_left && !delivered_right)
        world.advance(20 * us);
}

void Machine::work_until(const std::function<bool()>& done)
{
    while (!done())
        work_a_little();
}

Completion Machine::await(Cq& cq)
{
    std::optional<Completion> completion;
    work_until([&] { return (completion = cq.poll()).has_value(); });
    return *completion;
}

} // namespace native
