// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the requester and the responder of one QP have in common. Only the owner of the QP's lane uses it,
// but for the state, which anyone may read.
#pragma once

#include "base/report.hpp"
#include "memory/lease.hpp"
#include "queue/receive_queue.hpp"
#include "transport/discovery.hpp"
#include "wire/opcode.hpp"

namespace rxe {

struct AddressHandle {
    Domain domain;
    rxe_path path;
    u32 qpn; // or RXE_NO_QPN
};

// The parts of a device that its transports use.
struct Resources {
    Reporter report;
    Table<QueuePair> qps;
    Table<Grant> keys;
    ValueTable<AddressHandle> handles;
    Table<SharedReceiveQueue> srqs;
    std::atomic<u32> port_mtu{RXE_MAX_MTU};

    explicit Resources(rxe_dev* host) : report(host) {}
};

class Endpoint : Immovable {
public:
    Endpoint(Resources& device, rxe_lane* host, const rxe_qp_config& config);

    rxe_qp_state state() const { return state_.load(std::memory_order_relaxed); }
    void enter(rxe_qp_state state);
    void raise(rxe_event event) const { rxe_host_qp_event(host, event); }

    void count(rxe_counter counter, u64 amount = 1) const { device.report.count(counter, amount); }
    void refuse(Reason reason) const { device.report.refuse(reason, number); }
    // Counts the refusal, remembers it, and stops the QP.
    void fail(Reason reason, rxe_qp_state state = RXE_QPS_ERROR);
    // The same, for a failure that no completion reports.
    void fail_fatally(Reason reason);

    void complete(CompletionQueue& cq, std::span<const Completion> completions);

    Reason invalidate(Key key, const Accessor& who, bool remote) const
    {
        return Grant::invalidate(device.keys, device.qps, key, who, remote);
    }

    bool reliable() const { return is_reliable(service); }
    bool allows(Rights wanted) const { return Rights(attributes.access).covers(wanted); }
    Qpn peer() const { return Qpn{attributes.peer_qpn}; }

    Resources& device;
    rxe_lane* const host;
    const Service service;
    const bool kernel;
    Accessor accessor;
    Qpn number{};
    Reason last_failure = Reason::none;
    bool responses_went_last = false; // of the two kinds of data that share the host's room
    u16 next_ip_id = 1;
    rxe_qp_attributes attributes{};
    Pager pager;
    Discovery discovery;
    Time last_burst_at = 0; // 0 while the host keeps nothing for sending

private:
    std::atomic<rxe_qp_state> state_{RXE_QPS_RESET};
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

// One stretch of a lane's work. It is bounded: what is left over is for the next turn.
class Turn : Immovable {
public:
    static constexpr u32 max_bursts = 4; // of requests, and as many of responses
    static constexpr u32 max_wqes = 256; // for each kind of work on them

    Turn(Endpoint& endpoint, Simd& simd) : simd(simd), lease(endpoint.device.keys, endpoint.pager, simd)
    {
        endpoint.pager.begin_turn(now);
    }

    // Whether the reason only asks for another try. That try is then sure to come.
    bool must_wait(Reason reason)
    {
        unfinished |= reason == Reason::busy;
        return is_transient(reason);
    }

    const Time now = rxe_host_now();
    Simd& simd;
    Lease lease;
    Ref<SharedReceiveQueue> xrc_srq; // named by the latest XRC request
    // How many successors of the packet just taken need no more than a write at the lease's cursor.
    u32 run = 0;
    u32 response_bursts = 0;
    bool unfinished = false;
    HeldCompletions received;
};

} // namespace rxe
