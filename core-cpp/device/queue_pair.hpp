// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A queue pair: the lane on which its requester and responder run, and the verbs that change it.
#pragma once

#include <variant>

#include "device/backlog.hpp"
#include "device/lane.hpp"
#include "wire/arrivals.hpp"
#include "work/injector.hpp"
#include "work/reliable_service.hpp"
#include "work/unconnected_service.hpp"
#include "work/unreliable_service.hpp"

struct rxe_engine_qp {};

namespace rxe {

class Device;

// The contexts of the public functions are those of their C forms in abi/engine.h.
class QueuePair : public rxe_engine_qp, Immovable {
public:
    static Errno plan(rxe_qp_config& config);

    QueuePair(Device& device, rxe_lane* host, const rxe_qp_config& config);
    ~QueuePair();
    [[nodiscard]] bool allocate(const rxe_qp_config& config);

    Device& device() const { return device_; }
    u32 type() const { return type_; }
    Qpn number() const { return qp_.number; }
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
    void run();
    void on_fault_done(bool resolved);
    // Takes packets for as long as they are for this QP.
    void receive(Arrivals& arrivals, Simd& simd, u32& spins);
    void receive_multicast(const Train& datagram, Simd& simd, u32& spins);

    // queue_pair_faults.cpp: fault injection. These sleep.
    Errno set_rules(std::span<const rxe_fault_rule> rules, u64 first_id);
    // Makes the QP ready for the device's rules, if one selects it.
    Errno follow_device_rules();
    void on_rule_added(u64 rule);
    void on_rules_removed();
    void on_device_failed();

private:
    friend class Exchange;
    class Seizure;
    struct Faults;

    // queue_pair.cpp
    Errno check_change(const rxe_qp_attributes& attributes, u32 mask, rxe_qp_state to) const;
    void apply(const rxe_qp_attributes& attributes, u32 mask);
    Errno change(const rxe_qp_attributes& attributes, u32 mask);
    void send_posted();
    bool send_some();
    void finish_flush();
    void finish_closing();
    bool close_some(UnconnectedService::Sends sends);
    void reset();
    void make_service();
    bool takes_sends() const { return qp_.state() >= RXE_QPS_RTS && sends_.cq(); }
    bool has_completed_all() { return qp_.state() == RXE_QPS_RTS && !faults() && sends_.queue().empty(); }
    bool may_be_timing()
    {
        ReliableService* reliable = std::get_if<ReliableService>(&service_);
        return !reliable || reliable->is_timing();
    }
    bool may_send() const { return takes_sends() && qp_.state() < RXE_QPS_SQE; }

    // Null for any other type of QP.
    UnconnectedService* unconnected() const
    {
        const auto* service = std::get_if<Owned<UnconnectedService>>(&service_);
        return service ? service->get() : nullptr;
    }

    // Calls `call` with the QP's service. The module has no indirect calls on its data path.
    template <typename Call>
    auto with_service(Call call)
    {
        if (ReliableService* reliable = std::get_if<ReliableService>(&service_))
            return call(*reliable);
        if (UnreliableService* unreliable = std::get_if<UnreliableService>(&service_))
            return call(*unreliable);
        return call(**std::get_if<Owned<UnconnectedService>>(&service_));
    }

    // queue_pair_turn.cpp
    template <typename Trains>
    void receive_all(Trains& trains, Simd& simd, u32& spins);
    void add_to_backlog(Train& train);
    bool answer_doorbell();
    bool take_turn(bool doorbell);
    bool finish_turn(Turn& turn, bool doorbell);
    void wind_down(Turn& turn);
    void leave(bool unfinished);
    void leave_to_host(bool unfinished);
    bool drain_backlog(Turn& turn);
    Intake dispatch(Turn& turn, Train& train);
    bool suits_transport(const Train& train) const;
    Reason check_addressee(const Train& train) const;
    void flush_receives(Turn& turn);
    Time rest_deadline(Time now);
    void arm_timer(Time now);
    void wake_at(Time deadline, Time now);

    // queue_pair_faults.cpp
    Faults* faults() const;
    bool intercepts_packets() const { return qp_.injector() && qp_.injector()->intercepts_packets(); }
    Subject subject() const;
    [[nodiscard]] bool make_faults(const Subject& subject);
    void intercept(Train& train);
    Time release_delayed(Turn& turn);
    bool finish_turn_with_faults(Turn& turn, bool doorbell);

    Lane lane_;
    bool established_ = false;
    bool reported_last_wqe_ = false;
    Pager pager_;
    QpContext qp_;
    SendWork sends_;
    ReceiveWork receives_;
    std::variant<std::monostate, ReliableService, UnreliableService, Owned<UnconnectedService>> service_;
    Backlog backlog_;

    Device& device_;
    const u32 type_;
    u32 table_number_ = 0;
    Lock post_lock_{RXE_LOCK_POST}; // serialises kernel clients' posts
    Time timer_at_ = never;         // as the host was last told
    Time poll_receives_at_ = never; // in the error state
    // A poll costs a few microseconds, so one user's failed QPs spend under 1% of a CPU on them.
    Backoff<500 * microsecond> poll_backoff_;
};

// With the RDMA core's share and the shim's, an idle QP then takes less than a page.
#ifdef RXE_ASSERTS
static_assert(sizeof(QueuePair) <= 1664);
#endif

// What a QP needs once a rule of fault injection has selected it.
struct QueuePair::Faults : Injector {
    Faults(QueuePair& qp, const Subject& subject);

    Backlog delayed;
};

inline QueuePair::Faults* QueuePair::faults() const
{
    return static_cast<Faults*>(qp_.injector());
}

// Owns a QP's lane for a verb.
class QueuePair::Seizure : Immovable {
public:
    enum class When : u8 { next, free };

    explicit Seizure(QueuePair& qp, When when = When::next) : qp_(qp)
    {
        if (when == When::next)
            qp_.lane_.seize();
        else
            qp_.lane_.seize_when_free();
    }
    ~Seizure()
    {
        qp_.leave(qp_.take_turn(false));
        rxe_host_atomic_end();
    }

private:
    QueuePair& qp_;
};

} // namespace rxe
