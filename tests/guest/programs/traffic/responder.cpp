// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The end of `traffic` that posts receives and checks what was written to it.
#include "programs/traffic/plan.h"

#include <stdexcept>

namespace traffic {
namespace {

class Responder {
public:
    explicit Responder(const Side& side)
        : side_(side), plan_(side.plan), awaited_(plan_.receive_window()), atomics_(plan_.qps)
    {
    }

    // Posts receives as far ahead as the window and the round allow.
    void post_receives(const Round& round)
    {
        for (; next_ < round.end() && !awaited_[next_ % awaited_.size()]; ++next_) {
            const Operation operation = plan_.operation(next_);
            if (is_atomic(operation))
                ++atomics_[next_ % plan_.qps];
            if (!is_send(operation) && !has_immediate(operation))
                continue;
            side_.qp(next_).post_receive({side_.buffer(next_, plan_.size)}, next_);
            awaited_[next_ % awaited_.size()] = true;
            ++outstanding_;
        }
    }

    void receive(const Round& round)
    {
        while (outstanding_ > 0) {
            retire(side_.next_completion());
            post_receives(round);
        }
    }

    void check_counters() const
    {
        for (uint32_t qp = 0; qp < plan_.qps; ++qp) {
            if (side_.memory.word(Plan::counter_offset(qp)) != atomics_[qp])
                throw std::runtime_error("an atomic did not run exactly once");
        }
    }

private:
    void retire(const ibv_wc& completion)
    {
        const uint64_t message = completion.wr_id;
        const Operation operation = plan_.operation(message);
        const bool immediate = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
        if (!awaited_[message % awaited_.size()] || completion.byte_len != plan_.size ||
            completion.opcode != (is_send(operation) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM) ||
            immediate != has_immediate(operation) ||
            (immediate && completion.imm_data != static_cast<uint32_t>(message)))
            throw std::runtime_error("message " + std::to_string(message) +
                                     " has a wrong receive completion");
        awaited_[message % awaited_.size()] = false;
        --outstanding_;
    }

    const Side& side_;
    const Plan& plan_;
    std::vector<bool> awaited_;
    std::vector<uint64_t> atomics_;
    uint64_t next_ = 0;
    uint64_t outstanding_ = 0;
};

} // namespace

void respond(const verbs::Device& device, const verbs::Control& control)
{
    const Side side(device, control, control.receive<Plan>());
    Responder responder(side);
    for (auto round = control.receive<Round>(); round.messages != 0; round = control.receive<Round>()) {
        side.fill(round, pulls_data);
        responder.post_receives(round);
        control.send(true);
        responder.receive(round);
        control.receive<bool>(); // every request has completed
        side.check(round, pushes_data);
        responder.check_counters();
        control.send(true);
    }
}

} // namespace traffic
