// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The model of receives.
#include "sim/inbox.h"

namespace native::sim {

void Inbox::top_up(u32 count)
{
    while (posted_.size() < count) {
        auto buffer =
            std::make_unique<Buffer>(stage_, pd_, grh_bytes + stage_.longest_message, access::local_write);
        const u64 id = stage_.next_id++ | receive_bit;
        if (post_(buffer->pieces(stage_.random), id) != 0)
            return;
        posted_.emplace(id, std::move(buffer));
    }
}

std::unique_ptr<Buffer> Inbox::take(u64 id, bool in_order)
{
    const auto found = posted_.find(id);
    expect(found != posted_.end(), "a receive completes once, on a QP of its own queue", id);
    expect(!in_order || found == posted_.begin(), "a QP's own receives complete in order", id);
    return std::move(posted_.extract(found).mapped());
}

void Inbox::forget()
{
    for (const auto& [id, buffer] : posted_) {
        buffer->allow_anything();
        buffer->verify(id);
    }
    posted_.clear();
}

Host::Host(Stage& stage, const Gid& address)
    : node(stage.world, address),
      shared(stage, srq_pd, [this](const Segments& into, u64 id) { return srq.try_receive(into, id); }),
      xrc(stage, pd, [this](const Segments& into, u64 id) { return xrc_srq.try_receive(into, id); })
{
}

} // namespace native::sim
