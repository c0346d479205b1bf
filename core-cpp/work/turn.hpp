// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One stretch of a lane's work. It is bounded: what is left over is for the next turn.
#pragma once

#include "wire/packet.hpp"
#include "work/qp_context.hpp"

namespace rxe {

class Exchange;

// What has become of the packets at the front of a train.
enum class [[nodiscard]] Intake : u8{
    taken,   // one or more, which are off the train
    blocked, // none, so they have to be offered again later
};

// The receive completions of a turn that are yet to be published.
class HeldCompletions {
public:
    HeldCompletions() {} // NOLINT(modernize-use-equals-default): that would construct every slot

    bool empty() const { return size_ == 0; }
    bool full() const { return size_ == capacity; }
    Completion& add()
    {
        RXE_ASSERT(!full());
        return *new (&slots_[size_++]) Completion;
    }
    // They stay valid until the next add().
    std::span<const Completion> take() { return {slots_, std::exchange(size_, 0)}; }

private:
    static constexpr u32 capacity = 16;

    u32 size_ = 0;
    union {
        Completion slots_[capacity];
    };
};

class Turn : Immovable {
public:
    static constexpr u32 max_bursts = 4;     // of requests, and as many of responses
    static constexpr u32 max_wqes = 256;     // for each kind of work on them
    static constexpr u32 max_released = 256; // packets from the reorder buffers

    Turn(QpContext& qp, Simd& simd, Time now = rxe_host_now())
        : now(now), simd(simd), lease(qp.device.keys, qp.pager, simd)
    {
        qp.pager.begin_turn(now);
    }

    // Whether the reason only asks for another try. That try is then sure to come.
    bool must_wait(Reason reason)
    {
        unfinished |= reason == Reason::busy;
        return is_transient(reason);
    }

    // Whether one more packet may be taken from a reorder buffer.
    bool may_release()
    {
        if (++released_ <= max_released)
            return true;
        unfinished = true;
        return false;
    }

    // The train's first packet has passed every check and has been written at the lease's cursor. All that
    // can differ for the others is the range, so this writes them too, within `limit` bytes and the lease's
    // reach. Returns how many it wrote.
    u32 write_rest_of(const Train& train, u64 limit)
    {
        if (train.packets == 1)
            return 0;
        const u32 size = train.payload.size();
        u32 most = std::min<u64>(train.packets - 1, limit / size);
        if (train.is_direct())
            return lease.copy_from(*train.rest, most * size) / size;
        most = std::min<u64>(most, lease.room() / size);
        return simd.run([this, &train, size, most](rxe_simd level) {
            const rxe_datagram* others = train.datagram + 1;
            const u32 header_size = train.layout().header_size;
            Lease::Stream target(lease, most * size);
            u32 written = 0;
            while (written != most &&
                   !failed(target.write(level, {others[written].data + header_size, size})))
                ++written;
            return written;
        });
    }

    const Time now;
    Simd& simd;
    Lease lease;
    Ref<SharedReceiveQueue> xrc_srq; // named by the latest XRC request
    Exchange* exchange = nullptr;    // set once it is this QP's turn to send
    u32 response_bursts = 0;
    bool has_direct_packets = false;
    bool unfinished = false;
    HeldCompletions received;

private:
    u32 released_ = 0;
};

} // namespace rxe
