// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A completion queue that sleeps on its channel instead of spinning.
#include "support/completion_queue.h"

#include <stdexcept>

namespace verbs {

CompletionQueue::CompletionQueue(const Device& device, int entries)
    : channel_(own(ibv_create_comp_channel(device.context()), "ibv_create_comp_channel")),
      cq_(own(ibv_create_cq(device.context(), entries, nullptr, channel_.get(), 0), "ibv_create_cq"))
{
}

std::optional<ibv_wc> CompletionQueue::poll() const
{
    ibv_wc completion{};
    const int found = ibv_poll_cq(get(), 1, &completion);
    check(found < 0 ? EIO : 0, "ibv_poll_cq");
    return found > 0 ? std::optional(completion) : std::nullopt;
}

std::optional<ibv_wc> CompletionQueue::try_wait(Timeout timeout) const
{
    do {
        if (auto completion = poll())
            return completion;
        arm();
        // A completion that came just before the arming raises no notification.
        if (auto completion = poll())
            return completion;
    } while (notified(timeout));
    return std::nullopt;
}

ibv_wc CompletionQueue::wait(Timeout timeout) const
{
    if (auto completion = try_wait(timeout))
        return *completion;
    throw std::runtime_error(poll() ? "a completion came without its notification" : "no completion came");
}

void CompletionQueue::arm(bool solicited_only) const
{
    check(ibv_req_notify_cq(get(), solicited_only ? 1 : 0), "ibv_req_notify_cq");
}

bool CompletionQueue::notified(Timeout timeout) const
{
    if (!readable(channel_->fd, timeout))
        return false;
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    check(ibv_get_cq_event(channel_.get(), &cq, &context), "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
    return true;
}

void require_success(const ibv_wc& completion)
{
    if (completion.status != IBV_WC_SUCCESS)
        throw std::runtime_error("request " + std::to_string(completion.wr_id) +
                                 " failed: " + ibv_wc_status_str(completion.status));
}

} // namespace verbs
