// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/responder.hpp"

#include "work/packet_builder.hpp"

namespace rxe {
namespace {

// A duplicate may be a stray copy of a READ that ended long ago, and whose key has rightly gone since. A peer
// that needs the data asks again, so only the refusal after these many fails the connection.
constexpr u32 tolerated_refusals = 2;
constexpr Time pause_after_cnp = 50 * microsecond;

bool needs_response(const Train& request)
{
    return request.layout().operation != Operation::send && request.layout().operation != Operation::write;
}

// It grows with the fault's age, so that a few retries outlast a long fault and many cost little.
u8 rnr_timer_for_fault(const QpContext& qp)
{
    constexpr u8 last_code = 31;
    u8 timer = qp.attributes.min_rnr_timer;
    while (timer != 0 && timer != last_code && Syndrome::not_ready(timer).rnr_delay() < qp.pager.age())
        ++timer;
    return timer;
}

} // namespace

u32 Responder::psns_of(const Train& request) const
{
    return request.layout().operation == Operation::read ? packets_for(request.length, qp_.attributes.mtu)
                                                         : 1;
}

// The specification lets a later request overtake a READ, but programs are better off if it does not.
bool Responder::must_respond_before(const Train& request)
{
    return (read_is_new_ && request.layout().operation != Operation::read) ||
           (!resources().idle() && !resources().has_room_for(request));
}

// Whether the request needs nothing to be kept, and nothing to be sent first.
bool Responder::can_take_at_once(const Turn& turn, const Train& request)
{
    return request.psn == receiver().expected() && !receiver().holds_requests() &&
           !ReceiveWork::must_publish_before(turn, request) && !must_respond_before(request);
}

// Sends what has to leave before `request` runs. Returns false if the QP has stopped taking requests.
bool Responder::make_way_for(Turn& turn, const Train& request)
{
    if (ReceiveWork::must_publish_before(turn, request))
        flush_output(turn);
    if (must_respond_before(request))
        send_responses(turn);
    return !fatal_ && qp_.state() != RXE_QPS_ERROR;
}

Intake Responder::accept(Turn& turn, Train& request)
{
    if (request.is_direct() && !can_take_at_once(turn, request))
        return Intake::blocked;
    if (!make_way_for(turn, request)) {
        qp_.refuse(Reason::qp_not_ready, request.packets);
        request.pop(request.packets);
        return Intake::taken;
    }

    switch (receiver().order_of(request.psn)) {
    case Receiver::Order::early:
        qp_.count(RXE_COUNT_out_of_seq_request, request.packets);
        for (; !request.empty(); request.pop(1))
            if (const Reason reason = receiver().on_early(request, psns_of(request), turn.now, turn.simd);
                failed(reason))
                qp_.refuse(reason);
        check_first_psn(request.psn);
        return Intake::taken;
    case Receiver::Order::duplicate:
        accept_duplicate(turn, request);
        return Intake::taken;
    default:
        const Intake intake = execute(turn, request);
        if (intake == Intake::taken && receiver().holds_requests())
            execute_held(turn);
        return intake;
    }
}

// The request has the expected PSN.
Intake Responder::execute(Turn& turn, Train& request)
{
    Result<ResponderResources::Place> place =
        needs_response(request) ? resources().find_place(request) : ResponderResources::Place{};
    const Verdict verdict = place ? executor_.execute(turn, request) : Verdict{place.reason()};

    if (verdict.reason == Reason::not_resident && qp_.pager.overdue()) {
        executor_.abandon_request();
        refuse_for_now(rnr_timer_for_fault(qp_));
    } else if (turn.must_wait(verdict.reason)) {
        return Intake::blocked;
    } else if (failed(verdict.reason)) {
        refuse(turn, verdict);
        if (fatal_ && !request.is_direct())
            flush_output(turn);
    } else if (needs_response(request)) {
        resources().add(request, *place, psns_of(request), receiver().msn() + 1, verdict.value);
        read_is_new_ = read_is_new_ || request.layout().operation == Operation::read;
        receiver().on_executed_with_response(psns_of(request), turn.now);
    } else {
        receiver().on_executed(request, verdict.packets, turn.now);
    }
    request.pop(verdict.packets);
    return Intake::taken;
}

void Responder::execute_held(Turn& turn)
{
    while (const rxe_datagram* datagram = receiver().next_held()) {
        Train request;
        if (!turn.may_release() || failed(parse(*datagram, request)) || !make_way_for(turn, request) ||
            execute(turn, request) == Intake::blocked)
            return;
    }
}

// Until a request has been executed, none can be a duplicate, and none can be far ahead. One that is only a
// little ahead may have overtaken the first.
void Responder::check_first_psn(Psn psn)
{
    constexpr u32 longest_lead = 32768; // as far as the reorder buffer reaches
    const Psn first(qp_.attributes.receive_psn);
    if (receiver().expected() == first && receiver().msn() == 0 && psn.since(first) >= longest_lead)
        qp_.refuse(Reason::wrong_psn);
}

void Responder::accept_duplicate(Turn& turn, Train& request)
{
    // The rest of the train may be new.
    const u32 packets = std::min(request.packets, receiver().expected().since(request.psn));
    qp_.count(RXE_COUNT_duplicate_request, packets);
    receiver().on_duplicate({request.psn, packets}, needs_response(request), turn.now);
    // The requester is asking again, so it has to hear again of a page that is late.
    late_page_reported_ = false;
    if (needs_response(request)) {
        push_back_.renew_patience();
        const Reason reason = resources().repeat(request, psns_of(request));
        read_is_new_ = read_is_new_ || !failed(reason);
        if (failed(reason))
            qp_.refuse(reason);
    }
    check_first_psn(request.psn);
    request.pop(packets);
}

void Responder::refuse_for_now(u8 rnr_timer)
{
    qp_.count(RXE_COUNT_send_rnr_err);
    receiver().refuse(Syndrome::not_ready(rnr_timer));
}

void Responder::refuse(Turn& turn, const Verdict& verdict)
{
    if (verdict.reason == Reason::no_memory) {
        qp_.refuse(verdict.reason);
        receiver().on_dropped(turn.now);
    } else if (verdict.reason == Reason::no_receive) {
        refuse_for_now(qp_.attributes.min_rnr_timer);
    } else {
        receiver().refuse(Syndrome(verdict.nak));
        fatal_ = verdict;
    }
}

void Responder::on_timers(Time now)
{
    connection_.timers().take_expiry(Timer::response_pause, now);
    receiver().on_timers(now);
}

// A requester that asks for a whole READ at once has no window to shrink.
void Responder::on_cnp(Time now)
{
    if (!resources().idle() && !is_paused(now))
        connection_.timers().set(Timer::response_pause, now + pause_after_cnp);
}

void Responder::settle(Turn& turn)
{
    if (receiver().holds_requests())
        execute_held(turn);
    flush_output(turn);
}

void Responder::flush_output(Turn& turn)
{
    if (!resources().idle())
        send_responses(turn);
    // A direct ACK completes its send at once, which must not show before the receive does. No reply can
    // overtake it meanwhile, as both lanes are taken.
    if (turn.has_direct_packets)
        receives_.publish(turn);
    // An ACK that overtook a response would tell the requester that the response was lost.
    if (receiver().owes_acknowledgement() && !resources().idle())
        qp_.count(RXE_COUNT_ack_deferred);
    while (receiver().owes_acknowledgement() && resources().idle() && !(fatal_ && is_paused(turn.now))) {
        const Receiver::Acknowledgement ack = receiver().acknowledgement();
        // A retry draws any other answer again, but a QP that has stopped answers nothing.
        if (send(turn, ack) == Reason::no_buffer && fatal_ && !push_back_.has_lasted())
            connection_.timers().set(Timer::response_pause, push_back_.on_refused(turn.now));
        else
            receiver().on_acknowledgement_sent(ack);
    }
    receives_.publish(turn);
    if (fatal_ && !receiver().owes_acknowledgement()) {
        executor_.fail(turn, *fatal_);
        last_nak_ = fatal_->nak;
        fatal_.reset();
    }
}

void Responder::repeat_refusal(Turn& turn)
{
    // If this one is lost too, the next retry draws another.
    static_cast<void>(send(turn, {Syndrome(last_nak_), receiver().expected(), receiver().msn()}));
}

Reason Responder::send(Turn& turn, const Receiver::Acknowledgement& ack)
{
    const u8 opcode = ack.syndrome ? opcode_of(qp_.service, Code::acknowledge) : sack_opcode;
    Train packet = Train::direct(qp_.headers(opcode), {}, 1);
    packet.psn = ack.psn;
    packet.msn = ack.msn;
    RXE_NOT_ZEROED std::array<u8, Sack::size_for(Sack::max_blocks)> sack;
    if (ack.syndrome)
        packet.syndrome = *ack.syndrome;
    else
        packet.payload = receiver().write_sack(sack);
    if (turn.has_direct_packets && turn.exchange && !qp_.membership && turn.exchange->answer(packet))
        return Reason::none;
    RXE_NOT_ZEROED Burst burst(qp_, turn, connection_.discovery(), Burst::Load::control);
    return burst.send_one(packet, packet.payload);
}

void Responder::send_responses(Turn& turn)
{
    read_is_new_ = awaits_room_ = false;
    while (!resources().idle() && !is_paused(turn.now)) {
        if (turn.response_bursts++ >= Turn::max_bursts) {
            turn.unfinished = true;
            return;
        }
        // The requester's window governs READ responses, and it cannot see our queue.
        if (owes_cnp_)
            owes_cnp_ = failed(send_cnp(turn));

        const Reason reason = send_response_burst(turn);
        if (reason == Reason::not_resident && qp_.pager.overdue()) {
            report_late_page(turn);
            // The requester may have this data already, so the responses behind it must not wait.
            if (resources().was_answered(resources().response(0))) {
                resources().drop_first_response();
                late_page_reported_ = false;
                continue;
            }
        }
        if (turn.must_wait(reason)) {
            read_is_new_ = reason == Reason::busy;
            awaits_room_ = reason == Reason::no_room;
            return;
        }
        if (reason == Reason::no_buffer && !push_back_.has_lasted()) {
            qp_.count(RXE_COUNT_send_pauses);
            owes_cnp_ = owes_cnp_ || !push_back_.is_refusing();
            connection_.timers().set(Timer::response_pause, push_back_.on_refused(turn.now));
        } else if (failed(reason)) {
            give_up_response(reason);
        }
    }
}

// On failure, the first pending response is the one that failed.
Reason Responder::send_response_burst(Turn& turn)
{
    RXE_NOT_ZEROED Burst burst(qp_, turn, connection_.discovery());
    Reason reason = Reason::none;
    for (u32 index = 0; index != resources().pending() && !burst.full() && !failed(reason); ++index)
        reason = PacketBuilder(qp_, turn, burst).add_response(resources(), resources().response(index));
    const auto [taken, doubtful] = burst.send();
    resources().on_sent(taken, doubtful);
    if (taken != 0) {
        push_back_.on_taken();
        late_page_reported_ = false;
    }
    return taken < burst.size() ? Reason::no_buffer : reason;
}

// Tells the requester, once for each time that it asks, that the first response is waiting for a page.
void Responder::report_late_page(Turn& turn)
{
    if (late_page_reported_)
        return;
    late_page_reported_ = true;
    const ResponderResources::Response& response = resources().response(0);
    const Syndrome not_ready = Syndrome::not_ready(rnr_timer_for_fault(qp_));
    if (!failed(send(turn, {not_ready, response.next, resources().request_of(response).msn - 1})))
        qp_.count(RXE_COUNT_send_rnr_err);
}

void Responder::give_up_response(Reason reason)
{
    const ResponderResources::Response& response = resources().response(0);
    const bool is_fatal =
        !is_from_network(reason) && (!resources().was_answered(response) ||
                                     resources().request_of(response).refusals++ == tolerated_refusals);
    if (!is_fatal) {
        // As good as lost: the requester will ask again.
        qp_.refuse(reason);
        return resources().drop_first_response();
    }
    receiver().refuse(Syndrome(Syndrome::Nak::access), response.next);
    resources().reset();
    fatal_ = Verdict{reason, Syndrome::Nak::access};
}

} // namespace rxe
