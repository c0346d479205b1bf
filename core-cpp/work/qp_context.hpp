// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the requester and the responder of one QP have in common. Only the owner of the QP's lane uses it,
// but for the state, which anyone may read.
#pragma once

#include "base/report.hpp"
#include "memory/lease.hpp"
#include "queue/receive_queue.hpp"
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
    Table<MemoryKey> keys;
    ValueTable<AddressHandle> handles;
    Table<SharedReceiveQueue> srqs;
    std::atomic<u32> port_mtu{RXE_MAX_MTU};

    explicit Resources(rxe_dev* host) : report(host) {}
};

class QpContext : Immovable {
public:
    QpContext(Resources& device, rxe_lane* host, const rxe_qp_config& config);

    rxe_qp_state state() const { return state_.load(std::memory_order_relaxed); }
    void enter(rxe_qp_state state);
    void raise(rxe_event event) const { rxe_host_qp_event(host, event); }

    void count(rxe_counter counter, u64 amount = 1) const { device.report.count(counter, amount); }
    void refuse(Reason reason, u32 packets = 1) const { device.report.refuse(reason, number, packets); }
    // Counts the refusal, remembers it, and stops the QP.
    void fail(Reason reason, rxe_qp_state state = RXE_QPS_ERROR);
    // The same, for a failure that no completion reports.
    void fail_fatally(Reason reason);

    void complete(CompletionQueue& cq, std::span<const Completion> completions);

    Reason invalidate(Key key, const Accessor& who, bool remote) const
    {
        return MemoryKey::invalidate(device.keys, device.qps, key, who, remote);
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
    u16 next_ip_id = 1;
    rxe_qp_attributes attributes{};
    Pager pager;
    Time last_burst_at = 0; // 0 while the host keeps nothing for sending

private:
    std::atomic<rxe_qp_state> state_{RXE_QPS_RESET};
};

} // namespace rxe
