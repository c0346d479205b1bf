// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "queue/completion_queue.hpp"

#include <cstddef>

#include "abi/engine.h"

namespace rxe {

Errno CompletionQueue::plan(rxe_queue_size& size)
{
    if (size.entries == 0 || size.entries > RXE_MAX_CQES)
        return -EINVAL;
    Ring::plan(size, sizeof(rxe_completion));
    return 0;
}

CompletionQueue::CompletionQueue(rxe_cq* host, const Reporter& report, u32 flags, u32 entries, void* ring)
    : host_(host), report_(report), kernel_((flags & RXE_CQ_KERNEL) != 0),
      timestamps_((flags & RXE_CQ_TIMESTAMPS) != 0), ring_(ring, entries, sizeof(rxe_completion))
{
}

void CompletionQueue::write(Qpn qpn, rxe_lane* lane, const Completion& completion, Time now)
{
    // A kernel client's ring is never mapped, so two spare fields can carry what only it needs.
    const rxe_completion filled{
        .id = completion.id,
        .status = completion.status,
        .opcode = completion.opcode,
        .reason = static_cast<u32>(completion.reason),
        .length = completion.length,
        .immediate = completion.immediate,
        .qpn = to_u32(qpn),
        .source_qpn = to_u32(completion.source),
        .flags = completion.flags,
        .pkey_index = 0,
        .source_lid = kernel_ ? completion.vlan : u16{0},
        .service_level = completion.network,
        .path_bits = 0,
        .port = 1,
        .reserved1 = 0,
        .timestamp = now,
        .reserved2 = kernel_ ? reinterpret_cast<u64>(lane) : 0,
    };
    entry(produced_++) = filled;
    if (tracing()) {
        const rxe_completion traced = filled;
        rxe_host_trace_completion(report_.host(), &traced);
    }
}

bool CompletionQueue::push(Qpn qpn, rxe_lane* lane, std::span<const Completion> completions,
                           const u8* peer_gid)
{
    const Guard guard(lock_);
    if (failed(failure_))
        return false;
    const u32 consumed = ring_.consumer();
    const bool index_is_sound = consumed <= ring_.capacity();
    const u64 room = index_is_sound ? ring_.capacity() - ring_.wrap(produced_ - consumed) : 0;
    const auto fitting = completions.first(std::min<u64>(room, completions.size()));

    const Time now = timestamps_ ? rxe_host_now() : 0;
    bool solicited = false;
    bool failure = false;
    for (const Completion& completion : fitting) {
        write(qpn, lane, completion, now);
        if (peer_gid && !timestamps_ && !kernel_)
            __builtin_memcpy(reinterpret_cast<u8*>(&entry(produced_ - 1)) +
                                 offsetof(rxe_completion, timestamp),
                             peer_gid, sizeof(rxe_path::destination));
        solicited |= completion.solicited;
        failure |= completion.status != RXE_WC_SUCCESS;
    }
    ring_.set_producer(produced_);
    if (!fitting.empty() && armed_ != Armed::no &&
        (armed_ == Armed::for_any || solicited || failure || held_ != 0))
        announce(fitting.size(), failure);

    if (fitting.size() == completions.size())
        return true;
    failure_ = Reason::cq_overflow;
    report_.refuse(index_is_sound ? Reason::cq_overflow : Reason::ring_index, qpn);
    rxe_host_cq_event(host_, RXE_EVENT_CQ_ERROR);
    return false;
}

void CompletionQueue::fail(Reason reason)
{
    const Guard guard(lock_);
    if (failed(failure_))
        return;
    failure_ = reason;
    rxe_host_cq_event(host_, RXE_EVENT_CQ_ERROR);
}

void CompletionQueue::announce(u32 count, bool failure)
{
    const bool first = held_ == 0;
    held_ += count;
    if (failure || moderation_period_us_ == 0 || held_ >= moderation_count_)
        notify();
    else if (first)
        rxe_host_cq_arm_timer(host_, rxe_host_now() + moderation_period_us_ * microsecond);
}

void CompletionQueue::notify()
{
    armed_ = Armed::no;
    held_ = 0;
    rxe_host_cq_notify(host_);
}

void CompletionQueue::on_timer()
{
    const Guard guard(lock_);
    if (held_ != 0)
        notify();
}

bool CompletionQueue::arm(bool solicited_only)
{
    const Guard guard(lock_);
    armed_ = std::max(armed_, solicited_only ? Armed::for_solicited : Armed::for_any);
    return ring_.consumer() != ring_.wrap(produced_);
}

void CompletionQueue::moderate(u16 count, u16 period_us)
{
    const Guard guard(lock_);
    moderation_count_ = count;
    moderation_period_us_ = period_us;
    if (held_ != 0)
        notify();
}

Errno CompletionQueue::resize(u32 entries, void* ring)
{
    return ring_.move_to(
        Ring(ring, entries, sizeof(rxe_completion)), lock_,
        [&] {
            return Ring::Indices{ring_.consumer(), produced_};
        },
        [&](Ring::Indices moved) { produced_ = moved.producer; });
}

u32 CompletionQueue::poll(rxe_kernel_completion& out)
{
    const Guard guard(lock_);
    for (u32 index = ring_.consumer(); kernel_ && ring_.wrap(produced_ - index) != 0; ++index) {
        out.entry = entry(index);
        ring_.set_consumer(index + 1);
        out.vlan = std::exchange(out.entry.source_lid, 0);
        // NOLINTNEXTLINE(performance-no-int-to-ptr): see write()
        out.lane = reinterpret_cast<rxe_lane*>(std::exchange(out.entry.reserved2, 0));
        if (out.lane)
            return ring_.wrap(produced_ - index);
    }
    return 0;
}

void CompletionQueue::forget(const rxe_lane* lane)
{
    const Guard guard(lock_);
    for (u32 index = ring_.consumer(); kernel_ && ring_.wrap(produced_ - index) != 0; ++index)
        if (entry(index).reserved2 == reinterpret_cast<u64>(lane))
            entry(index).reserved2 = 0;
}

} // namespace rxe
