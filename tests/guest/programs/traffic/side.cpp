// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the requester and the responder have in common: connecting, and the contents of the slots.
#include "programs/traffic/plan.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>

namespace traffic {
namespace {

// The messages that are the first of their round to use a slot end here.
uint64_t end_of_first_lap(const Plan& plan, const Round& round)
{
    return std::min(round.end(), round.first + plan.depth);
}

} // namespace

Side::Side(const verbs::Device& device, const verbs::Control& control, const Plan& plan)
    : plan(plan), cq(device, static_cast<int>(plan.receive_window())),
      memory(device.pd(), plan.slot_offset(plan.depth),
             verbs::full_access | (plan.on_demand ? unsigned{IBV_ACCESS_ON_DEMAND} : 0U))
{
    const verbs::QpOptions options{.send_depth = plan.depth / plan.qps + 1,
                                   .receive_depth = plan.receive_window() / plan.qps + 1,
                                   .first_psn = plan.first_psn};
    qps.reserve(plan.qps);
    for (uint32_t i = 0; i < plan.qps; ++i) {
        const auto& created = qps.emplace_back(device, cq, options);
        control.send(created.address());
        created.connect(control.receive<verbs::QpAddress>(), plan.path);
    }
    control.send(memory.remote());
    peer_memory = control.receive<verbs::Remote>();
}

ibv_sge Side::buffer(uint64_t message, size_t length) const
{
    return memory.sge(plan.slot_offset(plan.slot(message)), length);
}

ibv_wc Side::next_completion() const
{
    // A broken connection fails by itself. This only has to outlast 2 GiB under emulation.
    const ibv_wc completion = cq.wait(std::chrono::minutes(15));
    if (plan.linger && completion.status != IBV_WC_SUCCESS) {
        std::cerr << "traffic: lingering after " << ibv_wc_status_str(completion.status) << '\n';
        pause();
    }
    verbs::require_success(completion);
    return completion;
}

void Side::fill(const Round& round, bool (*chosen)(Operation)) const
{
    for (uint64_t message = round.first; message < end_of_first_lap(plan, round); ++message) {
        if (chosen(plan.operation(message)))
            verbs::fill(memory.bytes(plan.slot_offset(plan.slot(message)), plan.size), message);
    }
}

void Side::check(const Round& round, bool (*chosen)(Operation)) const
{
    for (uint64_t message = round.first; message < end_of_first_lap(plan, round); ++message) {
        if (!chosen(plan.operation(message)))
            continue;
        const size_t start = plan.slot_offset(plan.slot(message));
        if (!verbs::holds(memory.bytes(start, plan.size), message))
            throw std::runtime_error("message " + std::to_string(message) + " arrived damaged");
        if (!verbs::is_zero(memory.bytes(start + plan.size, 1)))
            throw std::runtime_error("message " + std::to_string(message) + " overran its buffer");
    }
}

} // namespace traffic
