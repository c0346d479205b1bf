// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Running a QP's lane. Whoever brings work takes a turn at once if the lane is free; what does not fit in a
// turn goes to the host's worker.
#include "device/queue_pair.hpp"
#include "transport/datagram.hpp"

namespace rxe {
namespace {

// Turns that an owner takes for work that others bring meanwhile, before it hands over to the worker.
constexpr u32 max_extra_turns = 2;
constexpr u32 max_backlog_per_turn = 256;
// After this long without a burst, the host may free the lane's route and socket.
constexpr Time rest_after = 1000 * millisecond;
constexpr Time shortest_look_interval = millisecond;
constexpr Time usual_look_interval = 256 * millisecond; // longer only if the user has many failed QPs

} // namespace

Errno QueuePair::doorbell()
{
    warm_up(*this);
    if (!takes_sends()) {
        const Seizure seizure(*this);
        if (takes_sends())
            return 0;
        // The provider has published its sends already, and will not take them back.
        requester_.discard_posted();
        return -EINVAL;
    }
    const AtomicSection atomic;
    run(true);
    return 0;
}

void QueuePair::run(bool doorbell)
{
    if (lane_.try_enter())
        leave(take_turn(doorbell));
}

void QueuePair::on_fault_done(bool resolved)
{
    endpoint_.pager.finish(resolved);
    run();
}

// `feed(take)` calls `take` with each packet. That returns the turn if the packet began a run, or else null.
template <typename Feed>
void QueuePair::receive_from(Simd& simd, Feed feed)
{
    const auto queue = [this](const Packet& packet) -> Turn* {
        if (const Reason reason = backlog_.push(*packet.datagram); failed(reason))
            endpoint_.refuse(reason);
        return nullptr;
    };
    if (!lane_.try_enter()) {
        feed(queue);
        simd.end();
        return run();
    }

    bool unfinished = false;
    {
        RXE_NOT_ZEROED Turn turn(endpoint_, simd);
        bool flowing = !backlog_.front() || drain_backlog(turn);
        feed([&](const Packet& packet) -> Turn* {
            turn.run = 0;
            flowing = flowing && dispatch(turn, packet);
            if (!flowing)
                return queue(packet);
            return turn.run != 0 && !Network(*packet.datagram).congestion_marked() ? &turn : nullptr;
        });
        unfinished = finish_turn(turn, false);
    }
    simd.end();
    leave(unfinished);
}

void QueuePair::receive(Arrivals& arrivals, Simd& simd)
{
    receive_from(simd, [&](auto take) {
        while (!arrivals.empty() && arrivals.front().destination == number()) {
            Turn* turn = take(arrivals.front());
            arrivals.pop();
            if (turn && arrivals.front_is_successor())
                take_run(*turn, arrivals);
        }
    });
}

// Most packets are from the middle of a message, and follow one that has just passed every check. All that
// could differ for them is the range, which turn.run bounds. One that cannot be written is left for
// dispatch().
[[gnu::flatten, gnu::noinline]] void QueuePair::take_run(Turn& turn, Arrivals& arrivals)
{
    const bool responses = is_response(arrivals.front().layout().operation);
    bool ack_request = false;
    u32 count = 0;
    for (; count != turn.run && arrivals.front_is_successor(); ++count, arrivals.pop()) {
        if (failed(turn.lease.write(arrivals.front().payload)))
            break;
        ack_request |= arrivals.front().ack_request;
    }
    if (count != 0 && responses)
        requester_.accept_run(turn, count);
    else if (count != 0)
        responder_.accept_run(count, ack_request);
}

void QueuePair::receive_multicast(const Packet& packet, Simd& simd)
{
    receive_from(simd, [&](auto take) { take(packet); });
}

// Returns whether work is left.
bool QueuePair::take_turn(bool doorbell)
{
    Simd simd;
    RXE_NOT_ZEROED Turn turn(endpoint_, simd);
    const bool has_backlog = backlog_.front() != nullptr;
    if (has_backlog)
        drain_backlog(turn);
    return finish_turn(turn, doorbell && !has_backlog);
}

[[gnu::always_inline]] inline bool QueuePair::finish_turn(Turn& turn, bool doorbell)
{
    const auto respond = [&] {
        if (!responder_.settled(turn) && endpoint_.state() != RXE_QPS_ERROR)
            responder_.settle(turn);
    };
    // Whoever goes first may take all the room below the stack, so responses and requests take turns at that.
    const bool requests_first =
        !responder_.replies().idle() && endpoint_.responses_went_last && requester_.awaits_room();
    if (!requests_first)
        respond();
    if (takes_sends() && endpoint_.state() < RXE_QPS_SQE && !requester_.idle())
        requester_.work(turn, doorbell);
    if (requests_first)
        respond();
    if (endpoint_.state() > RXE_QPS_RTS)
        wind_down(turn);
    if (endpoint_.discovery.has_work(turn.now))
        send_hellos(turn);
    arm_timer(turn.now);
    return turn.unfinished;
}

[[gnu::noinline]] void QueuePair::send_hellos(Turn& turn)
{
    if (endpoint_.state() == RXE_QPS_ERROR)
        return endpoint_.discovery.reset();
    while (const std::optional<Hello::Kind> kind = endpoint_.discovery.next_to_send(turn.now))
        Burst::send_hello(endpoint_, turn, *kind);
}

// One end is always ready before the other, so an offer that comes too early is no fault.
[[gnu::noinline]] void QueuePair::accept_hello(Turn& turn, const Packet& packet)
{
    const Reason reason = check_addressee(packet);
    const std::optional<Hello> hello = Hello::parse(packet.payload);
    if (!failed(reason) && hello)
        endpoint_.discovery.on_hello(*hello, turn.now);
    else if (reason != Reason::qp_not_ready)
        endpoint_.refuse(failed(reason) ? reason : Reason::packet_opcode);
}

// In the states in which no send starts.
[[gnu::noinline]] void QueuePair::wind_down(Turn& turn)
{
    if (draining_ && endpoint_.state() == RXE_QPS_SQD && requester_.drained()) {
        draining_ = false;
        if (endpoint_.attributes.notify_drained)
            endpoint_.raise(RXE_EVENT_SQ_DRAINED);
    }
    if (takes_sends() && endpoint_.state() >= RXE_QPS_SQE)
        requester_.flush(turn);
    if (endpoint_.state() == RXE_QPS_ERROR)
        flush_receives(turn);
}

// The worker is asked for while the lane is still ours, so that none is asked for after stop().
void QueuePair::leave(bool unfinished)
{
    for (u32 extra_turns = 0;; ++extra_turns) {
        if (unfinished)
            rxe_host_lane_schedule(endpoint_.host);
        if (lane_.try_leave())
            return;
        unfinished = unfinished || extra_turns >= max_extra_turns || take_turn(false);
    }
}

// Returns whether the backlog is empty, so that new packets may be taken directly.
bool QueuePair::drain_backlog(Turn& turn)
{
    for (u32 count = 0; count < max_backlog_per_turn; ++count) {
        const rxe_datagram* datagram = backlog_.front();
        if (!datagram)
            return true;
        Packet packet;
        if (!failed(parse(*datagram, packet)) && !dispatch(turn, packet))
            return false;
        backlog_.pop();
    }
    turn.unfinished = true;
    return false;
}

Reason QueuePair::check_addressee(const Packet& packet) const
{
    const rxe_qp_state state = endpoint_.state();
    if (state < RXE_QPS_RTR || state == RXE_QPS_ERROR)
        return Reason::qp_not_ready;

    const Operation operation = packet.layout().operation;
    if (operation == Operation::hello) {
        if (!endpoint_.reliable())
            return Reason::wrong_transport;
    } else if (operation == Operation::congestion) {
        if (endpoint_.service == Service::ud)
            return Reason::wrong_transport;
    } else if (packet.service() != endpoint_.service ||
               type_ == (is_response(operation) ? RXE_QP_XRC_RECEIVE : RXE_QP_XRC_SEND)) {
        return Reason::wrong_transport;
    }
    if (endpoint_.service == Service::ud)
        return Reason::none;

    const Network network(*packet.datagram);
    const rxe_path& path = endpoint_.attributes.path;
    const bool from_peer =
        network.source() == Gid(path.destination) && network.destination() == Gid(path.source);
    return from_peer ? Reason::none : Reason::wrong_peer;
}

// Returns false if the packet has to be offered again later.
bool QueuePair::dispatch(Turn& turn, const Packet& packet)
{
    if (packet.opcode == hello_opcode) {
        accept_hello(turn, packet);
        return true;
    }
    if (const Reason reason = check_addressee(packet); failed(reason)) {
        endpoint_.refuse(reason);
        return true;
    }
    if (endpoint_.service == Service::ud)
        return accept_datagram(endpoint_, receiver_, turn, packet);

    const Operation operation = packet.layout().operation;
    if (operation == Operation::congestion) {
        endpoint_.count(RXE_COUNT_cnp_rcvd);
        requester_.on_congestion();
        responder_.replies().slow_down(turn.now);
        return true;
    }
    if (Network(*packet.datagram).congestion_marked() && operation != Operation::acknowledge) {
        endpoint_.count(RXE_COUNT_ecn_marked_pkts);
        responder_.on_congestion_mark(turn);
        if (is_response(operation)) // it is our window that paces READ responses
            requester_.on_congestion();
    }
    if (is_response(operation))
        return requester_.accept(turn, packet);

    if (endpoint_.state() == RXE_QPS_RTR && !std::exchange(established_, true))
        endpoint_.raise(RXE_EVENT_ESTABLISHED);
    requester_.on_peer_request(packet);
    return responder_.accept(turn, packet);
}

void QueuePair::flush_receives(Turn& turn)
{
    responder_.reset(responder_.expected());
    if (endpoint_.kernel) {
        // A post that did not see the error state is over once we have had this lock.
        const Guard guard(post_lock_);
    }
    const u32 flushed = receiver_.flush(turn);
    if (receiver_.uses_srq() && type_ != RXE_QP_XRC_SEND && !std::exchange(reported_last_wqe_, true))
        endpoint_.raise(RXE_EVENT_LAST_WQE);

    // User space rings no doorbell for a receive, yet waits for it to be flushed.
    const bool is_due = look_for_receives_at_ == never || turn.now >= look_for_receives_at_;
    if (!endpoint_.kernel && receiver_.queue().exists() && (is_due || flushed != 0)) {
        if (flushed != 0)
            looks_.stop();
        look_for_receives_at_ =
            turn.now + std::max(looks_.next_delay(turn.now, usual_look_interval), shortest_look_interval);
    }
}

Time QueuePair::rest_deadline(Time now)
{
    Time& last_burst_at = endpoint_.last_burst_at;
    if (last_burst_at != 0 && now >= last_burst_at + rest_after)
        last_burst_at = rxe_host_lane_rest(endpoint_.host) ? 0 : now;
    return last_burst_at != 0 ? last_burst_at + rest_after : never;
}

// The host's timer is only ever made earlier. One that fires early costs a turn that finds nothing to do.
void QueuePair::arm_timer(Time now)
{
    if (now >= timer_at_)
        timer_at_ = never;
    const Time deadline = std::min({requester_.deadline(), responder_.deadline(), endpoint_.pager.deadline(),
                                    look_for_receives_at_, rest_deadline(now)});
    if (deadline < timer_at_) {
        timer_at_ = deadline;
        rxe_host_lane_arm_timer(endpoint_.host, deadline);
    }
}

} // namespace rxe
