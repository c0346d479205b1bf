// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The end of `traffic` that posts the requests and keeps the time.
#include "programs/traffic/plan.h"

#include <algorithm>
#include <iostream>
#include <stdexcept>

namespace traffic {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start)
{
    return std::chrono::duration<double>(Clock::now() - start).count();
}

// In the order of Operation.
constexpr std::array opcodes{
    IBV_WR_SEND,      IBV_WR_SEND_WITH_IMM,        IBV_WR_RDMA_WRITE,        IBV_WR_RDMA_WRITE_WITH_IMM,
    IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP};

class Requester {
public:
    explicit Requester(const Side& side)
        : side_(side), plan_(side.plan), busy_(plan_.depth), progress_(plan_.qps)
    {
    }

    void run(const Round& round)
    {
        uint64_t next = round.first;
        for (uint64_t completed = 0; completed < round.messages; ++completed) {
            while (next < round.end() && !busy_[plan_.slot(next)])
                post(next++);
            retire(side_.next_completion().wr_id);
        }
    }

    [[nodiscard]] uint64_t bytes() const { return bytes_; }

private:
    struct Progress {
        uint64_t completed;
        uint64_t atomics_posted;
        uint64_t atomics_completed;
    };

    void post(uint64_t message)
    {
        const Operation operation = plan_.operation(message);
        verbs::Request request{
            .opcode = opcodes.at(static_cast<size_t>(operation)),
            .local = {side_.buffer(message, length(message))},
            .remote = side_.peer_memory,
            .id = message,
            .immediate = static_cast<uint32_t>(message),
        };
        if (is_atomic(operation)) {
            // Either kind adds one to its queue pair's counter, so a repeat or a gap shows in the next
            // result.
            const uint32_t qp = message % plan_.qps;
            const uint64_t before = progress_[qp].atomics_posted++;
            request.remote.address += Plan::counter_offset(qp);
            request.compare_or_add = operation == Operation::fetch_add ? 1 : before;
            request.swap = before + 1;
        } else {
            request.remote.address += plan_.slot_offset(plan_.slot(message));
        }
        busy_[plan_.slot(message)] = true;
        side_.qp(message).post(std::move(request));
    }

    void retire(uint64_t message)
    {
        Progress& progress = progress_[message % plan_.qps];
        if (message / plan_.qps != progress.completed++)
            throw std::runtime_error("message " + std::to_string(message) + " completed out of turn");
        if (is_atomic(plan_.operation(message)) &&
            side_.memory.word(plan_.slot_offset(plan_.slot(message))) != progress.atomics_completed++)
            throw std::runtime_error("atomic " + std::to_string(message) + " returned the wrong value");
        busy_[plan_.slot(message)] = false;
        bytes_ += length(message);
    }

    [[nodiscard]] size_t length(uint64_t message) const
    {
        return is_atomic(plan_.operation(message)) ? sizeof(uint64_t) : plan_.size;
    }

    const Side& side_;
    const Plan& plan_;
    std::vector<bool> busy_;
    std::vector<Progress> progress_;
    uint64_t bytes_ = 0;
};

} // namespace

Result request(const verbs::Device& device, const verbs::Control& control, const Plan& plan,
               const Extent& extent)
{
    control.send(plan);
    const Side side(device, control, plan);
    std::cout << "connected" << std::endl;

    Requester requester(side);
    Result result;
    const uint64_t round_length = extent.round_length != 0 ? extent.round_length : plan.depth;
    const auto start = Clock::now();
    for (;;) {
        Round round{.first = result.messages, .messages = round_length};
        if (extent.seconds == 0)
            round.messages = std::min(round_length, extent.messages - result.messages);
        else if (seconds_since(start) >= extent.seconds)
            round.messages = 0;
        control.send(round);
        if (round.messages == 0)
            return result;

        side.fill(round, pushes_data);
        control.receive<bool>(); // the responder is ready
        const auto posted = Clock::now();
        requester.run(round);
        result = {round.end(), requester.bytes(), result.seconds + seconds_since(posted)};
        control.send(true);
        side.check(round, pulls_data);
        control.receive<bool>(); // the responder has checked its memory
    }
}

} // namespace traffic
