// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the two ends of `traffic` agree on.
//
// Messages go in rounds. Before a round both ends fill the memory that it will read, and after it both check
// the memory that it wrote. Message i uses queue pair i % qps and slot i % depth, and the slot decides its
// operation and its contents. So a round no longer than `depth` checks every byte that moved.
#pragma once

#include "support/control.h"
#include "support/queue_pair.h"

#include <array>

namespace traffic {

enum class Operation : uint8_t { send, send_imm, write, write_imm, read, fetch_add, compare_swap };

inline bool is_atomic(Operation operation)
{
    return operation == Operation::fetch_add || operation == Operation::compare_swap;
}

inline bool has_immediate(Operation operation)
{
    return operation == Operation::send_imm || operation == Operation::write_imm;
}

inline bool is_send(Operation operation)
{
    return operation == Operation::send || operation == Operation::send_imm;
}

inline bool pulls_data(Operation operation)
{
    return operation == Operation::read;
}

inline bool pushes_data(Operation operation)
{
    return !is_atomic(operation) && !pulls_data(operation);
}

struct Plan {
    std::array<Operation, 16> operations{Operation::send};
    uint32_t operation_count = 1;
    uint64_t size = 65536;
    uint32_t qps = 1;
    uint32_t depth = 16;
    uint32_t first_psn = 0xffff00; // wraps after 256 packets
    bool on_demand = false;
    bool linger = false;
    verbs::PathOptions path;

    [[nodiscard]] uint32_t slot(uint64_t message) const { return message % depth; }
    [[nodiscard]] Operation operation(uint64_t message) const
    {
        return operations.at(slot(message) % operation_count);
    }

    // Memory holds one counter for each queue pair's atomics, and then the slots.
    [[nodiscard]] static size_t counter_offset(uint32_t qp) { return qp * sizeof(uint64_t); }
    [[nodiscard]] size_t slot_offset(uint32_t index) const
    {
        return counter_offset(qps) + index * ((size + 8) & ~size_t{7});
    }

    // The responder posts receives this many messages ahead, so that a sender seldom finds none.
    [[nodiscard]] uint32_t receive_window() const { return 4 * depth; }
};

// Starts a round. One of no messages ends the run.
struct Round {
    uint64_t first;
    uint64_t messages;

    [[nodiscard]] uint64_t end() const { return first + messages; }
};

// What each end owns, connected to the other end's.
struct Side {
    Side(const verbs::Device& device, const verbs::Control& control, const Plan& plan);

    [[nodiscard]] const verbs::QueuePair& qp(uint64_t message) const { return qps[message % qps.size()]; }
    [[nodiscard]] ibv_sge buffer(uint64_t message, size_t length) const;
    // Waits for a completion, and throws unless it is a success.
    [[nodiscard]] ibv_wc next_completion() const;

    // Fills or checks the slots of a round whose operations are `chosen`.
    void fill(const Round& round, bool (*chosen)(Operation)) const;
    void check(const Round& round, bool (*chosen)(Operation)) const;

    Plan plan;
    verbs::CompletionQueue cq;
    verbs::Region memory;
    std::vector<verbs::QueuePair> qps;
    verbs::Remote peer_memory{};
};

// When the requester stops.
struct Extent {
    uint64_t messages = 64;
    double seconds = 0;        // if not 0, this counts instead
    uint64_t round_length = 0; // 0 means `depth`
};

struct Result {
    uint64_t messages = 0;
    uint64_t bytes = 0;
    double seconds = 0; // spent moving data, without the filling and checking
};

Result request(const verbs::Device& device, const verbs::Control& control, const Plan& plan,
               const Extent& extent);
void respond(const verbs::Device& device, const verbs::Control& control);

} // namespace traffic
