// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/exchange.hpp"

#include "device/device.hpp"

namespace rxe {
namespace {

// This stands for the check of a packet's addresses, both ways.
bool are_connected(const QpContext& one, const QpContext& other)
{
    const rxe_path& there = one.attributes.path;
    const rxe_path& back = other.attributes.path;
    if (one.service == Service::unconnected) // which goes by the connection's id
        return other.service == one.service && Gid(there.destination) == Gid(back.source);
    return other.service == one.service && other.peer() == one.number &&
           Gid(there.source) == Gid(back.destination) && Gid(there.destination) == Gid(back.source);
}

} // namespace

Turn& Exchange::End::open_turn(Simd& simd, Time now)
{
    turn = new (&room) Turn(qp->qp_, simd, now);
    return *turn;
}

void Exchange::End::close_turn()
{
    if (turn)
        turn->~Turn();
    turn = nullptr;
}

Exchange::Exchange(QueuePair& home, Simd& simd) : simd_(simd)
{
    ends_[0].qp = &home;
    ends_[0].open_turn(simd);
}

bool Exchange::finish(bool doorbell)
{
    end_turn(doorbell);
    if (peer_)
        take_further_turns();
    return ends_[0].unfinished;
}

// Not inlined: its bursts and an exchange are too much for one stack frame in the kernel.
[[gnu::noinline]] void Exchange::end_turn(bool doorbell)
{
    End& end = sender();
    end.turn->exchange = this;
    has_delivered_ = false;
    end.unfinished = end.qp->finish_turn(*end.turn, doorbell);
    end.close_turn();
}

// Once the exchange is spent only ACKs pass, and they draw no answer.
[[gnu::noinline]] void Exchange::take_further_turns()
{
    while (receiver().turn || (receiver().unfinished && !is_spent())) {
        ++turns_;
        End& end = sender();
        if (!end.turn)
            end.qp->drain_backlog(end.open_turn(simd_));
        // An ACK that completes the last send leaves nothing to do, and brings no timer forward.
        if (std::exchange(end.has_only_answer, false) && !end.unfinished && end.qp->has_completed_all())
            end.close_turn();
        else
            end_turn(false);
    }
    peer_->leave_to_host(ends_[1].unfinished);
}

bool Exchange::take_peer(rxe_engine* device, const QpContext& home)
{
    Ref<QueuePair> peer = static_cast<Device*>(device)->find_qp(home.peer());
    if (!peer || !peer->lane_.enter_if_free())
        return false;
    if (!are_connected(home, peer->qp_)) {
        peer->leave_to_host(false);
        return false;
    }
    ends_[1].qp = &*peer;
    peer_ = std::move(peer);
    return true;
}

bool Exchange::reach(rxe_engine* device, const QpContext& from)
{
    if (!peer_ && !take_peer(device, from))
        return false;
    const QueuePair& qp = *receiver().qp;
    // Faults are injected into packets as they come from the host.
    return &qp.device() == device && qp.number() == from.peer() && !qp.backlog_.front() &&
           !qp.intercepts_packets() && !qp.qp_.device.outage.cuts_off();
}

u32 Exchange::deliver(Train& train)
{
    End& end = receiver();
    if (!end.turn) {
        // The turn begins within ours, so only a round trip that is being timed needs a look at the clock.
        const bool needs_clock = turns_ != 0 && end.qp->may_be_timing();
        end.open_turn(simd_, needs_clock ? rxe_host_now() : sender().turn->now).has_direct_packets = true;
    }
    end.has_only_answer = false;
    const u32 offered = train.packets;
    if ((tracing() ? dispatch_traced(train) : end.qp->dispatch(*end.turn, train)) == Intake::blocked)
        return 0;
    has_delivered_ = true;
    return offered - train.packets;
}

// Each device traces the packets that would have been built, so that tracing changes nothing else.
[[gnu::noinline, gnu::cold]] Intake Exchange::dispatch_traced(Train& train)
{
    const Train offered = train;
    if (receiver().qp->dispatch(*receiver().turn, train) == Intake::blocked)
        return Intake::blocked;

    const u32 mtu = sender().qp->qp_.attributes.mtu;
    const Layout& layout = offered.layout();
    const MessageCodes codes = plain_codes(layout.operation);
    const bool is_whole = offered.packets > 1 && layout.has(trait::last);
    for (u32 index = 0; index != offered.packets - train.packets; ++index) {
        const Code code = codes.at(index == 0, is_whole && index + 1 == offered.packets);
        const u8 opcode = index == 0 && !is_whole ? offered.opcode : opcode_of(offered.service(), code);
        const u32 size = std::min<u32>(offered.payload.size() - (is_whole ? index * mtu : 0), mtu);
        for (const End* end : {&sender(), &receiver()})
            rxe_host_trace_packet(end->qp->qp_.device.report.host(), end == &sender(),
                                  to_u32(offered.destination), opcode, (offered.psn + index).value(), size);
    }
    return Intake::taken;
}

// Within one device no route is looked up, so the way back is open to whatever came directly.
bool Exchange::answer(Train& packet)
{
    const QpContext& from = sender().qp->qp_;
    if (!reach(&sender().qp->device(), from) || rxe_host_lane_has_queued(from.host))
        return false;
    const u32 size = packet_size(packet, packet.payload.size());
    sender().turn->lease.release();
    const bool is_first = !receiver().turn;
    const bool taken = deliver(packet) != 0;
    receiver().has_only_answer = is_first;
    end_burst(taken ? 1 : 0, taken ? size : 0);
    if (taken)
        from.count_sent(1, size);
    return taken;
}

void Exchange::end_burst(u32 packets, u32 bytes)
{
    End& end = receiver();
    if (end.turn)
        end.turn->lease.release();
    end.qp->qp_.count_received(packets, bytes);
    bytes_ += bytes;
}

bool Exchange::peer_takes_whole()
{
    const QueuePair& peer = *receiver().qp;
    return !peer.faults() && peer.qp_.attributes.mtu == sender().qp->qp_.attributes.mtu;
}

} // namespace rxe
