// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/replies.hpp"

#include "transport/receiver.hpp"

namespace rxe {
namespace {

using Reply = Replies::Reply;

// A duplicate may be a stray copy of a READ that ended long ago, and whose key has rightly gone since. A peer
// that needs the data asks again, so only the refusal after these many fails the connection.
constexpr u32 tolerated_refusals = 2;
constexpr Time pause_after_cnp = 50 * microsecond;

Reply::Kind kind_for(Operation operation)
{
    if (operation == Operation::read)
        return Reply::read;
    return operation == Operation::compare_swap || operation == Operation::fetch_add ? Reply::atomic
                                                                                     : Reply::empty;
}

void begin_pass(Reply& reply, const Packet& request)
{
    reply.next = request.psn;
    reply.pending = true;
    reply.begun = false;
    if (reply.kind == Reply::read) {
        reply.address_or_value = request.address;
        reply.length = request.length;
    }
}

} // namespace

// It grows with the fault's age, so that a few retries outlast a long fault and many cost little.
u8 rnr_timer_for_fault(const Endpoint& endpoint)
{
    constexpr u8 last_code = 31;
    u8 timer = endpoint.attributes.min_rnr_timer;
    while (timer != 0 && timer != last_code && Syndrome::not_ready(timer).rnr_delay() < endpoint.pager.age())
        ++timer;
    return timer;
}

void send_cnp(Endpoint& endpoint, Turn& turn)
{
    Headers cnp;
    cnp.opcode = cnp_opcode;
    cnp.destination = endpoint.peer();
    if (!failed(Burst::send_one(endpoint, turn, cnp, cnp_payload_size)))
        endpoint.count(RXE_COUNT_cnp_sent);
}

void Replies::reset()
{
    replies_.clear();
    first_pending_ = 0;
    requests_ = 0;
    pause_ = {};
    pushed_back_ = false;
    fault_reported_ = false;
}

bool Replies::continues_read(const Packet& request) const
{
    if (replies_.empty() || request.layout().operation != Operation::read)
        return false;
    const Reply& newest = replies_.newest();
    return newest.kind == Reply::read && newest.key == request.key && request.address == read_end_ &&
           request.psn == newest.first + newest.packets;
}

// How many of the oldest replies have to make way for `request`.
u32 Replies::to_evict(const Packet& request) const
{
    if (requests_ < limit() || replies_.empty() || continues_read(request))
        return replies_.size() == RXE_MAX_READS ? 1 : 0;
    u32 count = 1;
    while (count != replies_.size() && replies_[count].continues)
        ++count;
    return count;
}

bool Replies::has_room_for(const Packet& request) const
{
    const u32 count = to_evict(request);
    return limit() != 0 && (count == 0 || replies_[count - 1].answered);
}

void Replies::evict_oldest()
{
    replies_.pop();
    first_pending_ -= first_pending_ != 0 ? 1 : 0;
    if (!replies_.empty() && replies_[0].continues)
        replies_[0].continues = false;
    else
        --requests_;
}

void Replies::add(const Packet& request, u32 packets, u32 msn, u64 value)
{
    RXE_ASSERT(has_room_for(request));
    Reply reply{};
    reply.continues = continues_read(request);
    for (u32 count = to_evict(request); count != 0; --count)
        evict_oldest();
    requests_ += reply.continues ? 0 : 1;
    read_end_ = request.address + request.length;
    reply.first = request.psn;
    reply.packets = packets;
    reply.msn = msn;
    reply.address_or_value = value;
    reply.key = request.key;
    reply.xrc_srq = request.xrc_srq;
    reply.kind = kind_for(request.layout().operation);
    begin_pass(reply, request);
    replies_.push(reply);
    skip_finished();
}

bool Replies::repeat(const Packet& duplicate)
{
    const Reply::Kind kind = kind_for(duplicate.layout().operation);
    const u32 packets = kind == Reply::read ? packets_for(duplicate.length, endpoint_.attributes.mtu) : 1;
    for (u32 index = replies_.size(); index-- != 0;) {
        Reply& reply = replies_[index];
        if (!Range{0, reply.packets}.contains({duplicate.psn.since(reply.first), packets}))
            continue;
        if (reply.kind != kind || reply.key != duplicate.key)
            return false;
        // A copy of the request that the first pass has yet to reach changes nothing.
        if (reply.pending && !reply.answered &&
            reply.next.since(reply.first) <= duplicate.psn.since(reply.first))
            return true;
        begin_pass(reply, duplicate);
        first_pending_ = std::min(first_pending_, index);
        return true;
    }
    return false;
}

// A requester that asks for a whole READ at once has no window to shrink.
void Replies::slow_down(Time now)
{
    if (!idle() && !pause_.holds(now))
        pause_.start_until(now + pause_after_cnp);
}

void Replies::skip_finished()
{
    while (!idle() && !replies_[first_pending_].pending)
        ++first_pending_;
}

// Moves a reply on by up to `packets`, and returns by how many.
u32 Replies::step(Reply& reply, u32 packets) const
{
    const u32 mtu = endpoint_.attributes.mtu;
    reply.begun = true;
    if (const u32 left = packets_for(reply.length, mtu); left <= packets) {
        reply.pending = false;
        reply.answered = true;
        return left;
    }
    reply.next = reply.next + packets;
    reply.length -= packets * mtu;
    reply.address_or_value += u64{packets} * mtu;
    return packets;
}

void Replies::mark_sent(u32 packets)
{
    for (; packets != 0; skip_finished())
        packets -= step(replies_[first_pending_], packets);
}

// These packets are sent again. But they may have arrived, and the requester then has a right to ask for
// more.
void Replies::mark_doubtful(u32 packets)
{
    for (u32 index = first_pending_; packets != 0; ++index) {
        Reply copy = replies_[index];
        if (copy.pending)
            packets -= step(copy, packets);
        replies_[index].answered = copy.answered;
    }
}

// Tells the requester, once for each time that it asks, that `reply` is waiting for a page.
void Replies::report_fault(Turn& turn, const Reply& reply)
{
    if (fault_reported_)
        return;
    fault_reported_ = true;
    Headers nak;
    nak.opcode = opcode_of(endpoint_.service, Code::acknowledge);
    nak.destination = endpoint_.peer();
    nak.syndrome = Syndrome::not_ready(rnr_timer_for_fault(endpoint_));
    nak.psn = reply.next;
    nak.msn = reply.msn - 1;
    if (!failed(Burst::send_one(endpoint_, turn, nak)))
        endpoint_.count(RXE_COUNT_send_rnr_err);
}

Replies::Failure Replies::send(Turn& turn)
{
    while (!idle() && !pause_.holds(turn.now)) {
        if (turn.response_bursts++ >= Turn::max_bursts) {
            turn.unfinished = true;
            break;
        }
        // The requester's window governs READ responses, and it cannot see our queue.
        if (std::exchange(pushed_back_, false))
            send_cnp(endpoint_, turn);

        const Failure failure = send_burst(turn);
        if (!failed(failure.reason))
            continue;
        Reply& reply = replies_[first_pending_];
        if (failure.reason == Reason::not_resident && endpoint_.pager.overdue()) {
            report_fault(turn, reply);
            // The requester may have this data already, so the replies behind it must not wait.
            if (reply.answered) {
                reply.pending = false;
                fault_reported_ = false;
                skip_finished();
                continue;
            }
        }
        if (turn.must_wait(failure.reason))
            break;
        if (failure.reason == Reason::no_buffer && !pause_.has_lasted()) {
            endpoint_.count(RXE_COUNT_send_pauses);
            pause_.on_refused(turn.now);
            pushed_back_ = true;
            break;
        }
        if (!is_from_network(failure.reason) && (!reply.answered || reply.refusals++ == tolerated_refusals))
            return failure;
        // As good as lost: the requester will ask again.
        endpoint_.refuse(failure.reason);
        reply.pending = false;
        skip_finished();
    }
    return {};
}

// On failure, the first pending reply is the one that failed.
Replies::Failure Replies::send_burst(Turn& turn)
{
    RXE_NOT_ZEROED Burst burst(endpoint_, turn, endpoint_.attributes.path);
    Reason reason = Reason::none;
    for (u32 index = first_pending_; index != replies_.size() && !burst.full() && !failed(reason); ++index) {
        Reply copy = replies_[index]; // the original moves on only as far as the network takes packets
        reason = add_packets(turn, burst, copy);
    }
    const auto [taken, doubtful] = burst.send();
    mark_sent(taken);
    mark_doubtful(doubtful);
    if (taken != 0) {
        endpoint_.responses_went_last = true;
        pause_.on_taken();
        fault_reported_ = false;
    }
    if (taken < burst.size())
        reason = Reason::no_buffer;
    return failed(reason) ? Failure{reason, replies_[first_pending_].next} : Failure{};
}

Reason Replies::add_packets(Turn& turn, Burst& burst, Reply& reply)
{
    if (!reply.pending)
        return Reason::none;
    Headers headers;
    headers.destination = endpoint_.peer();
    headers.msn = reply.msn;
    if (reply.length != 0)
        return add_read_packets(turn, burst, reply, headers);

    headers.opcode = opcode_of(endpoint_.service, reply.kind == Reply::atomic ? Code::atomic_acknowledge
                                                                              : Code::read_response_only);
    headers.psn = reply.next;
    headers.swap_or_add = reply.address_or_value;
    const Result<Bytes> payload = burst.begin(headers, 0);
    if (payload)
        burst.commit(headers, 0);
    return payload.reason();
}

Reason Replies::add_read_packets(Turn& turn, Burst& burst, Reply& reply, Headers& headers)
{
    constexpr MessageCodes codes{Code::read_response_first, Code::read_response_middle,
                                 Code::read_response_last, Code::read_response_only};
    // A duplicate has not been through the checks of a new request.
    if (!endpoint_.allows(right::remote_read))
        return Reason::qp_rights;
    Accessor who = endpoint_.accessor;
    if (endpoint_.service == Service::xrc) {
        const Ref<SharedReceiveQueue> srq = find_xrc_srq(endpoint_, reply.xrc_srq);
        if (!srq)
            return Reason::no_such_srq;
        who.domain = srq->domain();
    }

    while (reply.pending && !burst.full()) {
        const u32 before = burst.size();
        const u32 size = std::min(reply.length, endpoint_.attributes.mtu);
        headers.opcode = opcode_of(endpoint_.service, codes.at(!reply.begun, size == reply.length));
        headers.psn = reply.next;
        Result<Bytes> payload = burst.begin(headers, size);
        if (!payload)
            return payload.reason();
        // The key may have been invalidated since the last packet.
        Reason reason =
            turn.lease.acquire(reply.key, who, {reply.address_or_value, reply.length}, right::remote_read);
        if (!failed(reason))
            reason = turn.lease.read(*payload);
        if (failed(reason))
            return reason;
        burst.commit(headers, size);

        if (const u32 left = packets_for(reply.length, endpoint_.attributes.mtu); left > 2) {
            headers.opcode = opcode_of(endpoint_.service, codes.middle);
            headers.psn = reply.next + 1;
            reason = burst.add_run(headers, left - 2);
        }
        if (failed(reason))
            return reason;
        step(reply, burst.size() - before);
    }
    return Reason::none;
}

} // namespace rxe
