// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Running a QP's lane. Whoever brings work takes a turn at once if the lane is free; what does not fit in a
// turn goes to the host's worker.
//
// A function that holds an Exchange is not inlined, as little more would fit a stack frame in the kernel.
#include "device/queue_pair.hpp"

namespace rxe {
namespace {

// Turns that an owner takes for work that others bring meanwhile, before it hands over to the worker.
constexpr u32 max_extra_turns = 2;
constexpr u32 max_backlog_per_turn = 256;
// After this long without a burst, the host may free the lane's route and socket.
constexpr Time rest_after = 1000 * millisecond;
constexpr Time shortest_poll_interval = millisecond;
constexpr Time usual_poll_interval = 256 * millisecond; // longer only if the user has many failed QPs

// One train, in the form of Arrivals.
class LoneTrain {
public:
    explicit LoneTrain(const Train& train) : train_(train) {}

    bool empty() const { return train_.empty(); }
    Train& front() { return train_; }
    void pop() { train_.pop(train_.packets); }

private:
    Train train_;
};

// Counts the trains that one QP takes from the arrivals.
class CountedTrains {
public:
    explicit CountedTrains(Arrivals& arrivals) : arrivals_(arrivals) { note_front(); }

    bool empty() const { return arrivals_.empty(); }
    Train& front() { return arrivals_.front(); }
    void pop()
    {
        packets += front_packets_;
        bytes += front_bytes_;
        arrivals_.pop();
        note_front();
    }

    u32 packets = 0;
    u32 bytes = 0;

private:
    void note_front()
    {
        front_packets_ = front().packets;
        front_bytes_ = empty() ? 0 : front_packets_ * front().datagram->size;
    }

    Arrivals& arrivals_;
    u32 front_packets_ = 0;
    u32 front_bytes_ = 0;
};

} // namespace

Errno QueuePair::doorbell()
{
    warm_up(*this);
    if (!takes_sends()) {
        const Seizure seizure(*this);
        if (takes_sends())
            return 0;
        // The provider has published its sends already, and will not take them back.
        sends_.discard_posted();
        return -EINVAL;
    }
    const AtomicSection atomic;
    if (lane_.try_enter())
        leave(answer_doorbell());
    return 0;
}

// Returns whether work is left. A doorbell that only adds to a hold needs no turn, as the timer is set
// already.
bool QueuePair::answer_doorbell()
{
    ReliableService* reliable = std::get_if<ReliableService>(&service_);
    if (!reliable || !reliable->requester().holds_doorbells() || faults())
        return take_turn(true);
    return !reliable->requester().extend_hold(rxe_host_now()) && take_turn(false);
}

void QueuePair::run()
{
    if (lane_.try_enter())
        leave(take_turn(false));
}

void QueuePair::on_fault_done(bool resolved)
{
    qp_.pager.finish(resolved);
    run();
}

void QueuePair::add_to_backlog(Train& train)
{
    for (; !train.empty(); train.pop(1))
        if (const Reason reason = backlog_.push(*train.datagram); failed(reason))
            qp_.refuse(reason);
}

// Takes trains for as long as they have the first one's destination.
template <typename Trains>
void QueuePair::receive_all(Trains& trains, Simd& simd, u32& spins)
{
    const Qpn destination = trains.front().destination;
    const bool intercepts = intercepts_packets();
    if (intercepts || !lane_.enter_soon(spins)) {
        for (; !trains.empty() && trains.front().destination == destination; trains.pop())
            intercepts ? intercept(trains.front()) : add_to_backlog(trains.front());
        simd.end();
        return run();
    }

    bool unfinished = false;
    {
        RXE_NOT_ZEROED Exchange exchange(*this, simd);
        Turn& turn = exchange.first_turn();
        bool flowing = !backlog_.front() || drain_backlog(turn);
        for (; !trains.empty() && trains.front().destination == destination; trains.pop()) {
            while (flowing && !trains.front().empty())
                flowing = dispatch(turn, trains.front()) == Intake::taken;
            if (!flowing)
                add_to_backlog(trains.front());
        }
        unfinished = exchange.finish(false);
    }
    simd.end();
    leave(unfinished);
}

[[gnu::noinline]] void QueuePair::receive(Arrivals& arrivals, Simd& simd, u32& spins)
{
    CountedTrains trains(arrivals);
    receive_all(trains, simd, spins);
    qp_.count_received(trains.packets, trains.bytes);
}

[[gnu::noinline]] void QueuePair::receive_multicast(const Train& datagram, Simd& simd, u32& spins)
{
    LoneTrain train(datagram);
    receive_all(train, simd, spins);
}

// Returns whether work is left.
[[gnu::noinline]] bool QueuePair::take_turn(bool doorbell)
{
    Simd simd;
    RXE_NOT_ZEROED Exchange exchange(*this, simd);
    const bool has_backlog = backlog_.front() != nullptr;
    if (has_backlog)
        drain_backlog(exchange.first_turn());
    return exchange.finish(doorbell && !has_backlog);
}

bool QueuePair::finish_turn(Turn& turn, bool doorbell)
{
    if (faults())
        return finish_turn_with_faults(turn, doorbell);
    with_service([&](auto& service) { service.work(turn, may_send(), doorbell); });
    if (qp_.state() > RXE_QPS_RTS)
        wind_down(turn);
    arm_timer(turn.now);
    return turn.unfinished;
}

// In the states in which no send starts.
[[gnu::noinline]] void QueuePair::wind_down(Turn& turn)
{
    // The sends that its connections have are older than those in the ring.
    if (unconnected() && !unconnected()->close_some(turn, UnconnectedService::Sends::flush)) {
        turn.unfinished = true;
        return;
    }
    if (qp_.draining && qp_.state() == RXE_QPS_SQD && sends_.drained()) {
        qp_.draining = false;
        if (qp_.attributes.notify_drained)
            qp_.raise(RXE_EVENT_SQ_DRAINED);
    }
    if (qp_.state() >= RXE_QPS_SQE)
        with_service([](auto& service) { service.stop(); });
    if (takes_sends() && qp_.state() >= RXE_QPS_SQE)
        sends_.flush(turn);
    if (qp_.state() == RXE_QPS_ERROR)
        flush_receives(turn);
}

// The worker is asked for while the lane is still ours, so that none is asked for after stop().
void QueuePair::leave(bool unfinished)
{
    for (u32 extra_turns = 0;; ++extra_turns) {
        if (unfinished)
            rxe_host_lane_schedule(qp_.host);
        if (lane_.try_leave())
            return;
        unfinished = unfinished || extra_turns >= max_extra_turns || take_turn(false);
    }
}

// For an owner that is in the middle of another QP's work, and so takes no extra turn.
void QueuePair::leave_to_host(bool unfinished)
{
    if (unfinished)
        rxe_host_lane_schedule(qp_.host);
    while (!lane_.try_leave())
        rxe_host_lane_kick(qp_.host);
}

// Returns whether the backlog is empty, so that new packets may be taken directly.
bool QueuePair::drain_backlog(Turn& turn)
{
    for (u32 count = 0; count < max_backlog_per_turn; ++count) {
        const rxe_datagram* datagram = backlog_.front();
        if (!datagram)
            return true;
        if (faults() && faults()->is_stalled(turn.now))
            return false;
        Train train;
        if (!failed(parse(*datagram, train)) && dispatch(turn, train) == Intake::blocked)
            return false;
        backlog_.pop();
    }
    turn.unfinished = true;
    return false;
}

[[gnu::noinline]] bool QueuePair::suits_transport(const Train& train) const
{
    const Operation operation = train.layout().operation;
    bool suits = train.service() == qp_.service;
    if (train.opcode >= first_extension_opcode)
        suits = qp_.reliable() && train.layout().has(trait::ceth) == (qp_.service == Service::unconnected);
    else if (operation == Operation::congestion)
        suits = qp_.service != Service::ud && qp_.service != Service::unconnected;
    // Each XRC QP has only one of the two halves.
    const bool is_for_other_half = is_response(operation) ? type_ == RXE_QP_XRC_RECEIVE
                                                          : is_request(operation) && type_ == RXE_QP_XRC_SEND;
    return suits && !is_for_other_half;
}

Reason QueuePair::check_addressee(const Train& train) const
{
    const rxe_qp_state state = qp_.state();
    if (state < RXE_QPS_RTR || state == RXE_QPS_ERROR)
        return Reason::qp_not_ready;
    const bool is_plain_rc = qp_.service == Service::rc && train.service() == Service::rc;
    if (!is_plain_rc && !suits_transport(train))
        return Reason::wrong_transport;
    if (qp_.service == Service::ud || train.is_direct())
        return Reason::none;

    const Network network(*train.datagram);
    const rxe_path& path = qp_.attributes.path;
    const bool from_peer = network.source() == Gid(path.destination) ||
                           (qp_.service == Service::unconnected && !network.source().is_multicast());
    return from_peer && network.destination() == Gid(path.source) ? Reason::none : Reason::wrong_peer;
}

Intake QueuePair::dispatch(Turn& turn, Train& train)
{
    if (const Reason reason = check_addressee(train); failed(reason)) {
        if (!may_outlive_connection(train.layout().operation) || reason != Reason::qp_not_ready)
            qp_.refuse(reason, train.packets);
        train.pop(train.packets);
        return Intake::taken;
    }
    if (qp_.state() == RXE_QPS_RTR && !established_ && qp_.service != Service::ud &&
        is_request(train.layout().operation)) {
        established_ = true;
        qp_.raise(RXE_EVENT_ESTABLISHED);
    }
    return with_service([&](auto& service) { return service.accept(turn, train); });
}

void QueuePair::flush_receives(Turn& turn)
{
    if (qp_.kernel) {
        // A post that did not see the error state is over once we have had this lock.
        const Guard guard(post_lock_);
    }
    const u32 flushed = receives_.flush(turn);
    if (receives_.uses_srq() && type_ != RXE_QP_XRC_SEND && !reported_last_wqe_) {
        reported_last_wqe_ = true;
        qp_.raise(RXE_EVENT_LAST_WQE);
    }

    // User space rings no doorbell for a receive, yet waits for it to be flushed.
    const bool is_due = poll_receives_at_ == never || turn.now >= poll_receives_at_;
    if (!qp_.kernel && receives_.queue().exists() && (is_due || flushed != 0)) {
        if (flushed != 0)
            poll_backoff_.stop();
        poll_receives_at_ = turn.now + std::max(poll_backoff_.next_delay(turn.now, usual_poll_interval),
                                                shortest_poll_interval);
    }
}

Time QueuePair::rest_deadline(Time now)
{
    Time& last_burst_at = qp_.last_burst_at;
    if (last_burst_at != 0 && now >= last_burst_at + rest_after) {
        last_burst_at = rxe_host_lane_is_sending(qp_.host) ? now : 0;
        if (last_burst_at == 0)
            rxe_host_lane_rest(qp_.host);
    }
    return last_burst_at != 0 ? coarse(last_burst_at + rest_after) : never;
}

void QueuePair::arm_timer(Time now)
{
    const Time of_work =
        std::min(with_service([](auto& service) { return service.deadline(); }), qp_.pager.deadline());
    const Time of_idleness = std::min(poll_receives_at_, rest_deadline(now));
    wake_at(std::min(of_work, of_idleness), now);
}

// The host's timer is only ever made earlier. One that fires early costs a turn that finds nothing to do.
void QueuePair::wake_at(Time deadline, Time now)
{
    if (now >= timer_at_)
        timer_at_ = never;
    if (deadline < timer_at_) {
        timer_at_ = deadline;
        rxe_host_lane_arm_timer(qp_.host, deadline);
    }
}

} // namespace rxe
