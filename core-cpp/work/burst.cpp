// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/burst.hpp"

namespace rxe {

Burst::Burst(QpContext& qp, Turn& turn, const Discovery& peer, Load load)
    : Burst(qp, turn, qp.attributes.path, load, peer.offloads() ? RXE_FORM_OFFLOADED : RXE_FORM_STANDARD,
            peer.peer_has(Feature::congestion))
{
}

// An unreliable QP cannot repeat a doubtful packet, and would lose it to a queue that was only full.
Burst::Burst(QpContext& qp, Turn& turn, const rxe_path& path, Load load)
    : Burst(qp, turn, path, load, RXE_FORM_SEPARATE, false)
{
}

Burst::Burst(QpContext& qp, Turn& turn, const rxe_path& path, Load load, rxe_form form,
             bool peer_reports_marks)
    : qp_(qp), turn_(turn), needs_room_(load == Load::data)
{
    burst_.path = path;
    burst_.source_port = source_port_for(path, qp.number, qp.peer());
    burst_.first_id = qp.next_ip_id;
    burst_.form = form;
    // A packet is ECN-capable if the program asks, or if a mark will come back to slow us. A mark on an ACK
    // would slow nothing (RFC 3168 6.1.4). The mark itself is the network's to set.
    const u8 ecn = path.traffic_class & ecn_mask;
    if (ecn == ecn_mask || (ecn == 0 && peer_reports_marks && load == Load::data))
        burst_.path.traffic_class = (path.traffic_class & ~ecn_mask) | ecn_capable;
}

Reason Burst::open()
{
    turn_.lease.release();
    qp_.last_burst_at = turn_.now;
    route_ = qp_.device.outage.cuts_off() ? RXE_ROUTE_NONE : rxe_host_burst_open(qp_.host, &burst_);
    if (needs_icrc())
        icrc_.set_headers(burst_);
    return route_ == RXE_ROUTE_NONE ? Reason::no_route : Reason::none;
}

Reason Burst::choose_carrier(u32 payload_size)
{
    // A stream of larger packets waits for the host's queue to empty, or it would never leave that queue
    // again.
    constexpr u32 cheap_to_queue = 512;
    Exchange* exchange = turn_.exchange;
    if (!exchange || !qp_.reliable() || !exchange->reach(burst_.peer, qp_))
        return Reason::none;
    const bool has_queued = rxe_host_lane_has_queued(qp_.host);
    if (needs_room_ && (exchange->is_spent() || (has_queued && payload_size > cheap_to_queue)))
        return Reason::busy;
    is_direct_ = !has_queued;
    if (is_direct_)
        capacity_ = direct_capacity(qp_.attributes.mtu);
    return Reason::none;
}

Reason Burst::prepare(u32 payload_size)
{
    if (route_ != RXE_ROUTE_NONE)
        return Reason::none;
    if (failed(open()))
        return Reason::no_route;
    return burst_.peer ? choose_carrier(payload_size) : Reason::none;
}

Result<Bytes> Burst::begin(const Headers& headers, u32 payload_size)
{
    RXE_ASSERT(!full());
    if (const Reason reason = prepare(payload_size); failed(reason))
        return reason;
    if (is_direct_)
        return Bytes{burst_.scratch, payload_size};
    return build_headers(headers, payload_size);
}

[[gnu::flatten]] Result<Bytes> Burst::build_headers(const Headers& headers, u32 payload_size)
{
    const u32 size = packet_size(headers, payload_size);
    if (size > burst_.max_packet)
        return Reason::too_big;
    if (size > burst_.room && needs_room_) {
        out_of_room_ = true;
        return Reason::no_room;
    }
    burst_.room -= size;
    u8* buffer = rxe_host_burst_add(qp_.host, size, 1).first;
    if (!buffer)
        return Reason::no_buffer;
    packet_ = {buffer, size};
    return build(headers, payload_size, buffer);
}

Reason Burst::commit(const Headers& headers, ConstBytes payload, Middle middle)
{
    if (is_direct_)
        return deliver(headers, payload, middle);
    seal(headers, payload.size());
    if (middle.packets == 0)
        return Reason::none;
    Headers next = headers;
    next.opcode = middle.opcode;
    next.psn = headers.psn + 1;
    return add_middle_packets(next, middle.packets);
}

[[gnu::noinline]] Reason Burst::deliver(const Headers& headers, ConstBytes payload, Middle middle)
{
    const u32 mtu = qp_.attributes.mtu;
    middle.packets = std::min(middle.packets, capacity_ - count_ - 1);
    Train train = Train::direct(headers, payload, 1 + middle.packets, &turn_.lease);
    const u32 taken = turn_.exchange->deliver(train);
    // The peer's own turn may clear the way. If it has just had one, the packet has to wait in a queue.
    if (taken == 0)
        return needs_room_ && turn_.exchange->has_delivered() ? Reason::busy
                                                              : queue_instead(headers, payload);
    count_ += taken;
    bytes_ += packet_size(headers, payload.size()) + (taken - 1) * (bth_size + mtu + icrc_size);
    return Reason::none;
}

bool Burst::takes_whole(u32 packets) const
{
    return is_direct_ && packets <= capacity_ - count_ && turn_.exchange->peer_takes_whole();
}

void Burst::deliver_whole(const Headers& only, ConstBytes payload, u32 packets)
{
    Train train = Train::direct(only, payload, packets);
    const u32 taken = turn_.exchange->deliver(train);
    count_ += taken;
    if (taken != 0)
        bytes_ += packet_size(only, taken == packets ? payload.size() : qp_.attributes.mtu) +
                  (taken - 1) * (bth_size + icrc_size);
}

Reason Burst::queue_instead(const Headers& headers, ConstBytes payload)
{
    RXE_ASSERT(count_ == 0);
    is_direct_ = false;
    capacity_ = RXE_MAX_BURST;
    turn_.exchange->end_burst(0, 0);
    Result<Bytes> place = build_headers(headers, payload.size());
    if (!place)
        return place.reason();
    std::copy(payload.begin(), payload.end(), place->begin());
    seal(headers, payload.size());
    return Reason::none;
}

// The ICRC is taken over the finished packet, while it is in the cache, so it holds even if user space
// changes the source meanwhile.
[[gnu::flatten]] void Burst::seal(const Headers& headers, u32 payload_size)
{
    const bool offloaded = burst_.form == RXE_FORM_OFFLOADED;
    if (offloaded)
        packet_[offloaded_byte] |= offloaded_bit;
    const u16 id = offloaded ? 0 : burst_.first_id + count_;
    u32 icrc = 0;
    if (needs_icrc()) {
        icrc_.set_size(packet_.size());
        icrc = icrc_.compute(turn_.simd.level(), packet_, id);
    }
    store(packet_.data() + packet_.size() - icrc_size, icrc);
    sizes_[count_++] = packet_.size();
    bytes_ += packet_.size();
    if (tracing())
        rxe_host_trace_packet(qp_.device.report.host(), true, to_u32(headers.destination), headers.opcode,
                              headers.psn.value(), payload_size);
}

Reason Burst::build_middle_packets(rxe_simd level, const Headers& headers, MiddleShape shape, u32 count)
{
    const MiddleHeaders middle(headers, shape.offloaded ? offloaded_bit : 0);
    const Icrc icrc = icrc_; // a copy, which no store to a packet can change
    Lease::Stream source(turn_.lease, count * shape.mtu);
    Psn psn = headers.psn;
    for (const u32 end = count_ + count; count_ != end;) {
        const rxe_places places = rxe_host_burst_add(qp_.host, shape.size, end - count_);
        if (!places.first)
            return Reason::no_buffer;
        u8* packet = places.first;
        for (u32 index = 0; index != places.count; ++index, packet += shape.size) {
            u8* trailer = packet + shape.size - icrc_size;
            middle.write(packet, psn + index);
            if (const Reason reason = source.read(level, {trailer - shape.mtu, shape.mtu}); failed(reason)) {
                count_ += index;
                return reason;
            }
            const u16 id = shape.offloaded ? 0 : burst_.first_id + count_ + index;
            store<u32>(trailer, shape.with_icrc ? icrc.compute(level, {packet, shape.size}, id) : 0);
        }
        count_ += places.count;
        psn = psn + places.count;
    }
    return Reason::none;
}

[[gnu::noinline]] Reason Burst::add_middle_packets(const Headers& headers, u32 count)
{
    const u32 mtu = qp_.attributes.mtu;
    const u32 size = packet_size(headers, mtu);
    count = std::min<u64>({count, turn_.lease.room() / mtu, burst_.room / size, RXE_MAX_BURST - count_});
    if (count == 0)
        return Reason::none;
    burst_.room -= count * size;
    if (needs_icrc())
        icrc_.set_size(size);

    const u32 first = count_;
    const Reason reason = turn_.simd.run([this, &headers, mtu, size, count](rxe_simd level) {
        const MiddleShape shape{mtu, size, burst_.form == RXE_FORM_OFFLOADED, needs_icrc()};
        // Two of our ends on ordinary Ethernet get a loop that has nothing left to decide.
        constexpr MiddleShape usual{usual_mtu, bth_size + usual_mtu + icrc_size, true, true};
        return shape == usual ? build_middle_packets(level, headers, usual, count)
                              : build_middle_packets(level, headers, shape, count);
    });

    bytes_ += (count_ - first) * size;
    std::fill(sizes_.begin() + first, sizes_.begin() + count_, size);
    for (u32 index = 0; tracing() && index != count_ - first; ++index)
        rxe_host_trace_packet(qp_.device.report.host(), true, to_u32(headers.destination), headers.opcode,
                              (headers.psn + index).value(), mtu);
    return reason;
}

rxe_burst_result Burst::send()
{
    if (route_ == RXE_ROUTE_NONE)
        return {};
    turn_.lease.release();
    turn_.simd.end();
    if (is_direct_) {
        turn_.exchange->end_burst(count_, bytes_);
        rxe_host_burst_send(qp_.host, &burst_, 0);
        qp_.count_sent(count_, bytes_);
        return {count_, 0};
    }

    qp_.next_ip_id += count_;
    const rxe_burst_result result = rxe_host_burst_send(qp_.host, &burst_, count_);
    if (out_of_room_)
        rxe_host_lane_await_room(qp_.host);
    for (const u16 size : std::span(sizes_).first(count_).subspan(result.taken))
        bytes_ -= size;
    qp_.count_sent(result.taken, bytes_);
    return result;
}

void Burst::use_in_tree_icrc()
{
    u8* icrc = packet_.data() + packet_.size() - icrc_size;
    store(icrc, in_tree_icrc(turn_.simd.level(), packet_, load<u32>(icrc)));
}

void Burst::add_hello(Hello::Kind kind)
{
    const Headers headers = qp_.headers(hello_opcode);
    if (Result<Bytes> payload = begin(headers, Hello::size)) {
        Hello{kind, our_features}.write(*payload);
        seal(headers, Hello::size);
    }
}

// A probe is two equal packets in one burst, so that it is segmented as data would be.
void Burst::send_hello(Hello::Kind kind)
{
    const bool is_probe = kind == Hello::Kind::probe_last;
    burst_.form = is_probe ? RXE_FORM_OFFLOADED : RXE_FORM_STANDARD;
    if (!failed(open()) && !is_local()) {
        if (is_probe)
            add_hello(Hello::Kind::probe_first);
        if (size() == (is_probe ? 1 : 0))
            add_hello(kind);
    }
    send();
}

Reason Burst::send_one(const Headers& headers, ConstBytes payload)
{
    Result<Bytes> place = begin(headers, payload.size());
    if (place)
        std::copy(payload.begin(), payload.end(), place->begin());
    Reason reason = place ? commit(headers, *place) : place.reason();
    if (send().taken != 0)
        return Reason::none;
    reason = failed(reason) ? reason : Reason::no_buffer;
    qp_.refuse(reason);
    return reason;
}

} // namespace rxe
