// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/burst.hpp"

namespace rxe {

Burst::Burst(Endpoint& endpoint, Turn& turn, const rxe_path& path) : endpoint_(endpoint), turn_(turn)
{
    burst_.path = path;
    burst_.source_port = source_port_for(path, endpoint.number, endpoint.peer());
    burst_.first_id = endpoint.next_ip_id;
    // An unreliable QP cannot repeat a doubtful packet, and would lose it to a queue that was only full.
    if (!endpoint.reliable())
        burst_.form = RXE_FORM_SEPARATE;
    else if (endpoint.discovery.offloads())
        burst_.form = RXE_FORM_OFFLOADED;
    // A packet is ECN-capable if a mark will come back to slow us, or if the program asks. The mark itself is
    // the network's to set.
    const u8 ecn = path.traffic_class & ecn_mask;
    if (ecn == ecn_mask || (ecn == 0 && endpoint.discovery.peer_has(Feature::congestion)))
        burst_.path.traffic_class = (path.traffic_class & ~ecn_mask) | ecn_capable;
}

// Such packets are small and never wait. A mark on one would slow nothing (RFC 3168 6.1.4).
void Burst::carry_no_data()
{
    needs_room_ = false;
    if ((endpoint_.attributes.path.traffic_class & ecn_mask) == 0)
        burst_.path.traffic_class &= ~ecn_mask;
}

[[gnu::noinline]] Reason Burst::open()
{
    turn_.lease.release();
    endpoint_.last_burst_at = turn_.now;
    route_ = rxe_host_burst_open(endpoint_.host, &burst_);
    if (route_ == RXE_ROUTE_NETWORK)
        icrc_.set_headers(burst_);
    return route_ == RXE_ROUTE_NONE ? Reason::no_route : Reason::none;
}

[[gnu::flatten]] Result<Bytes> Burst::begin(const Headers& headers, u32 payload_size)
{
    RXE_ASSERT(!full());
    if (route_ == RXE_ROUTE_NONE && failed(open()))
        return Reason::no_route;
    const u32 size = packet_size(headers, payload_size);
    if (size > burst_.max_packet)
        return Reason::too_big;
    if (size > burst_.room && needs_room_) {
        out_of_room_ = true;
        return Reason::no_room;
    }
    burst_.room -= size;
    auto* buffer = static_cast<u8*>(rxe_host_burst_add(endpoint_.host, size));
    if (!buffer)
        return Reason::no_buffer;
    packet_ = {buffer, size};
    return build(headers, payload_size, buffer);
}

// The ICRC is taken over the finished packet, while it is in the cache, so it holds even if user space
// changes the source meanwhile.
[[gnu::flatten]] void Burst::commit(const Headers& headers, u32 payload_size)
{
    const bool offloaded = burst_.form == RXE_FORM_OFFLOADED;
    if (offloaded)
        packet_[offloaded_byte] |= offloaded_bit;
    const u16 id = offloaded ? 0 : burst_.first_id + count_;
    const u32 icrc = route_ == RXE_ROUTE_NETWORK ? icrc_.compute(turn_.simd, packet_, id) : 0;
    store(packet_.data() + packet_.size() - icrc_size, icrc);
    sizes_[count_++] = packet_.size();
    if (tracing())
        rxe_host_trace_packet(endpoint_.device.report.host(), true, to_u32(headers.destination),
                              headers.opcode, headers.psn.value(), payload_size);
}

[[gnu::flatten]] Reason Burst::add_run(Headers headers, u32 count)
{
    RXE_ASSERT(headers.layout().header_size == bth_size);
    const u32 mtu = endpoint_.attributes.mtu;
    const u32 size = packet_size(headers, mtu);
    count = std::min<u64>({count, turn_.lease.room() / mtu, burst_.room / size, RXE_MAX_BURST - count_});
    burst_.room -= count * size;
    const u32 end = count_ + count;
    for (; count_ != end; headers.psn = headers.psn + 1) {
        auto* buffer = static_cast<u8*>(rxe_host_burst_add(endpoint_.host, size));
        if (!buffer)
            return Reason::no_buffer;
        packet_ = {buffer, size};
        build_bth(headers, 0, buffer);
        if (const Reason reason = turn_.lease.read({buffer + bth_size, mtu}); failed(reason))
            return reason;
        commit(headers, mtu);
    }
    return Reason::none;
}

rxe_burst_result Burst::send()
{
    if (route_ == RXE_ROUTE_NONE)
        return {};
    turn_.lease.release();
    turn_.simd.end();
    endpoint_.next_ip_id += count_;
    const rxe_burst_result result = rxe_host_burst_send(endpoint_.host, &burst_, count_);
    if (out_of_room_)
        rxe_host_lane_await_room(endpoint_.host);

    u32 bytes = 0;
    for (const u16 size : std::span(sizes_).first(result.taken))
        bytes += size;
    endpoint_.count(RXE_COUNT_sent_pkts, result.taken);
    endpoint_.count(RXE_COUNT_sent_bytes, bytes);
    return result;
}

void Burst::use_in_tree_icrc()
{
    u8* icrc = packet_.data() + packet_.size() - icrc_size;
    store(icrc, in_tree_icrc(turn_.simd, packet_, load<u32>(icrc)));
}

void Burst::add_hello(Hello::Kind kind)
{
    Headers headers;
    headers.opcode = hello_opcode;
    headers.destination = endpoint_.peer();
    if (Result<Bytes> payload = begin(headers, Hello::size)) {
        Hello{kind, our_features}.write(*payload);
        commit(headers, Hello::size);
    }
}

// A probe is two equal packets in one burst, so that it is segmented as data would be.
void Burst::send_hello(Endpoint& endpoint, Turn& turn, Hello::Kind kind)
{
    const bool is_probe = kind == Hello::Kind::probe_last;
    RXE_NOT_ZEROED Burst burst(endpoint, turn, endpoint.attributes.path);
    burst.carry_no_data();
    burst.burst_.form = is_probe ? RXE_FORM_OFFLOADED : RXE_FORM_STANDARD;
    if (!failed(burst.open()) && !burst.is_local()) {
        if (is_probe)
            burst.add_hello(Hello::Kind::probe_first);
        if (burst.size() == (is_probe ? 1 : 0))
            burst.add_hello(kind);
    }
    burst.send();
}

Reason Burst::send_one(Endpoint& endpoint, Turn& turn, const Headers& headers, u32 zero_bytes)
{
    RXE_NOT_ZEROED Burst burst(endpoint, turn, endpoint.attributes.path);
    burst.carry_no_data();
    Result<Bytes> payload = burst.begin(headers, zero_bytes);
    if (payload) {
        std::fill(payload->begin(), payload->end(), 0);
        burst.commit(headers, zero_bytes);
    }
    if (burst.send().taken != 0)
        return Reason::none;
    const Reason reason = payload ? Reason::no_buffer : payload.reason();
    endpoint.refuse(reason);
    return reason;
}

} // namespace rxe
