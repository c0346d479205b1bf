// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Creating, polling and resizing the queues that QPs share.
#include "queues.h"

#include <cstring>

#include "cpu.h"

namespace native {

Cq::Cq(Node& node, u32 entries, u32 flags) : node_(node), kernel_((flags & RXE_CQ_KERNEL) != 0)
{
    rxe_queue_size size{entries, 0, 0, 0};
    check(rxe_engine_cq_plan(&size));
    ring = Ring(size.ring_bytes);
    capacity = size.entries;
    check(rxe_engine_cq_create(node.engine(), this, flags, capacity, ring.memory(), &handle_));
    ring.map();
    node.world.add(*this);
}

Cq::~Cq()
{
    node_.world.remove(*this);
    rxe_engine_cq_destroy(node_.engine(), handle_);
}

std::optional<Completion> Cq::poll()
{
    if (kernel_) {
        const InContext context(Context::any);
        rxe_kernel_completion out{};
        if (!rxe_engine_cq_poll(handle_, &out))
            return {};
        return Completion{out.entry, out.lane, out.vlan};
    }
    const u8* element = ring.peek();
    if (element == nullptr)
        return {};
    rxe_completion entry{};
    std::memcpy(&entry, element, sizeof entry);
    ring.consume();
    return Completion{entry};
}

std::vector<Completion> Cq::drain()
{
    std::vector<Completion> all;
    while (const std::optional<Completion> next = poll())
        all.push_back(*next);
    return all;
}

std::optional<Completion> Cq::await()
{
    std::optional<Completion> next;
    node_.world.run_until([&] { return (next = poll()).has_value(); });
    return next;
}

bool Cq::arm(bool solicited_only)
{
    const InContext context(Context::any);
    return rxe_engine_cq_arm(handle_, solicited_only);
}

int Cq::resize(u32 entries)
{
    return error_of([&] {
        rxe_queue_size size{entries, 0, 0, 0};
        check(rxe_engine_cq_plan(&size));
        Ring replacement(size.ring_bytes);
        check(rxe_engine_cq_resize(handle_, size.entries, replacement.memory()));
        ring = std::move(replacement);
        ring.map();
        capacity = size.entries;
    });
}

void Cq::run()
{
    if (deadline.exchange(never) == never)
        return;
    const InContext context(Context::any);
    rxe_engine_cq_timer(handle_);
}

Srq::Srq(const Domain& pd, const SrqOptions& options)
    : size{options.entries, options.segments, 0, 0}, node_(pd.node), kernel_(options.kernel)
{
    check(rxe_engine_srq_plan(&size));
    ring = Ring(size.ring_bytes);
    const rxe_srq_config config{.domain = pd.number,
                                .xrc_domain = options.xrc_domain != nullptr ? options.xrc_domain->number : 0,
                                .cq = options.cq != nullptr ? options.cq->handle() : nullptr,
                                .size = size,
                                .ring = ring.memory()};
    check(rxe_engine_srq_create(node_.engine(), this, &config, &handle_));
    ring.map();
}

Srq::~Srq()
{
    rxe_engine_srq_destroy(node_.engine(), handle_);
}

int Srq::try_receive(const Segments& into, u64 id)
{
    if (!kernel_)
        return ring.post_receive(id, into);
    const InContext context(Context::any);
    const rxe_kernel_receive receive{id, into.data(), static_cast<u32>(into.size())};
    rxe_receive_list list{{&receive, 1}};
    return rxe_engine_srq_post(handle_, &list);
}

int Srq::resize(u32 entries)
{
    return error_of([&] {
        rxe_queue_size planned{entries, size.segments, 0, 0};
        check(rxe_engine_srq_plan(&planned));
        Ring replacement(planned.ring_bytes);
        check(rxe_engine_srq_modify(handle_, nullptr, planned.entries, replacement.memory()));
        ring = std::move(replacement);
        ring.map();
        size = planned;
    });
}

} // namespace native
