// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A queue pair: the lane on which its requester and responder run, and the verbs that change it.
#pragma once

#include "device/backlog.hpp"
#include "device/lane.hpp"
#include "transport/requester.hpp"
#include "transport/responder.hpp"
#include "wire/arrivals.hpp"

struct rxe_engine_qp {};

namespace rxe {

class Device;

// The contexts of the public functions are those of their C forms in abi/engine.h.
class QueuePair : public rxe_engine_qp, Immovable {
public:
    static Errno plan(rxe_qp_config& config);

    QueuePair(Device& device, rxe_lane* host, const rxe_qp_config& config);
    [[nodiscard]] bool allocate() { return requester_.queue().allocate() && receiver_.allocate(); }

    Device& device() const { return device_; }
    u32 type() const { return type_; }
    Qpn number() const { return endpoint_.number; }
    // The GSI QP's number is 1, whatever its place in the table.
    u32 table_number() const { return table_number_; }
    void set_table_number(u32 number);

    // queue_pair.cpp: verbs
    Errno modify(const rxe_qp_attributes& attributes, u32 mask);
    void query(rxe_qp_attributes& attributes, rxe_qp_status& status);
    Errno post_sends(rxe_send_list* list);
    Errno post_receives(rxe_receive_list* list);
    // The QP must have left the table. It keeps its lane for good.
    void stop();

    // queue_pair_turn.cpp: running the lane
    Errno doorbell();
    void run(bool doorbell = false);
    void on_fault_done(bool resolved);
    // Takes packets for as long as they are for this QP.
    void receive(Arrivals& arrivals, Simd& simd);
    void receive_multicast(const Packet& packet, Simd& simd);

private:
    class Seizure;

    // queue_pair.cpp
    Errno check_change(const rxe_qp_attributes& attributes, u32 mask, rxe_qp_state to) const;
    void apply(const rxe_qp_attributes& attributes, u32 mask);
    Errno change(const rxe_qp_attributes& attributes, u32 mask);
    void send_posted();
    void finish_flush();
    void reset();
    bool takes_sends() const { return endpoint_.state() >= RXE_QPS_RTS && requester_.cq(); }

    // queue_pair_turn.cpp
    template <typename Feed>
    void receive_from(Simd& simd, Feed feed);
    void take_run(Turn& turn, Arrivals& arrivals);
    bool take_turn(bool doorbell);
    bool finish_turn(Turn& turn, bool doorbell);
    void wind_down(Turn& turn);
    void leave(bool unfinished);
    bool drain_backlog(Turn& turn);
    bool dispatch(Turn& turn, const Packet& packet);
    Reason check_addressee(const Packet& packet) const;
    void flush_receives(Turn& turn);
    void accept_hello(Turn& turn, const Packet& packet);
    void send_hellos(Turn& turn);
    Time rest_deadline(Time now);
    void arm_timer(Time now);

    Lane lane_;
    Endpoint endpoint_;
    Requester requester_;
    Receiver receiver_;
    Responder responder_;
    Backlog backlog_;

    Device& device_;
    const u32 type_;
    u32 table_number_ = 0;
    Lock post_lock_{RXE_LOCK_POST}; // serialises kernel clients' posts
    Time timer_at_ = never;         // as the host was last told
    Time look_for_receives_at_ = never;
    // A look costs a few microseconds, so one user's failed QPs spend under 1% of a CPU on them.
    Backoff<500 * microsecond> looks_;
    bool established_ = false;
    bool draining_ = false;
    bool reported_last_wqe_ = false;
};

// The kernel's allocator would round a larger one up to twice this size.
#ifdef RXE_ASSERTS
static_assert(sizeof(QueuePair) <= 1024);
#endif

// Owns a QP's lane for a verb.
class QueuePair::Seizure : Immovable {
public:
    explicit Seizure(QueuePair& qp) : qp_(qp) { qp_.lane_.seize(); }
    ~Seizure()
    {
        qp_.leave(qp_.take_turn(false));
        rxe_host_atomic_end();
    }

private:
    QueuePair& qp_;
};

} // namespace rxe
