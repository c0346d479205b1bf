// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "wire/arrivals.hpp"

namespace rxe {
namespace {

u32 icrc_of(ConstBytes packet)
{
    return load<u32>(packet.data() + packet.size() - icrc_size);
}

bool is_offloaded(const rxe_datagram& datagram)
{
    return (datagram.data[offloaded_byte] & offloaded_bit) != 0;
}

} // namespace

Arrivals::Arrivals(std::span<const rxe_datagram> datagrams, Simd& simd, const Reporter& report)
    : next_(datagrams.data()), end_(next_ + datagrams.size()), simd_(simd), report_(report)
{
    pop();
}

bool Arrivals::icrc_matches(const rxe_datagram& datagram)
{
    if (datagram.local)
        return true;
    if (icrc_headers_ != datagram.network) {
        icrc_headers_ = datagram.network;
        icrc_.set_headers(Network(datagram));
    }
    icrc_.set_size(datagram.size);
    const ConstBytes packet(datagram.data, datagram.size);
    const u16 id = is_offloaded(datagram) ? 0 : Network(datagram).id();
    return icrc_.compute(simd_.level(), packet, id) == icrc_of(packet) || has_unusual_icrc(datagram);
}

[[gnu::noinline]] bool Arrivals::has_unusual_icrc(const rxe_datagram& datagram)
{
    const Network network(datagram);
    const ConstBytes packet(datagram.data, datagram.size);
    const u32 received = icrc_of(packet);
    // Receive offload merges packets with rising ids and with a fixed one, and forgets which it saw.
    if (datagram.segment != 0 && icrc_.compute(simd_.level(), packet, network.burst_id()) == received)
        return true;
    const u32 right = icrc_.compute(simd_.level(), packet, network.id());
    return right == received || in_tree_icrc(simd_.level(), packet, right) == received;
}

void Arrivals::trace_train() const
{
    for (u32 index = 0; tracing() && index != train_.packets; ++index)
        rxe_host_trace_packet(report_.host(), false, to_u32(train_.destination), train_.opcode,
                              (train_.psn + index).value(), train_.payload.size());
}

const rxe_datagram* Arrivals::end_of_train(rxe_simd level, const rxe_datagram* limit, u32 size,
                                           bool offloaded, bool local)
{
    const rxe_datagram first = *train_.datagram;
    const Icrc icrc = icrc_; // a copy, so that the share of the headers is worked out once
    const rxe_datagram* next = next_;
    bool ack_request = train_.ack_request;
    for (Psn psn = train_.psn + 1; next != limit; ++next, psn = psn + 1) {
        if (!continues(first, *next, psn) || !Network(first).same_flow_as(Network(*next)))
            break;
        const ConstBytes packet(next->data, size);
        if (!local && icrc.compute(level, packet, offloaded ? 0 : Network(*next).id()) != icrc_of(packet) &&
            !has_unusual_icrc(*next))
            break;
        ack_request |= asks_for_ack(*next);
    }
    train_.ack_request = ack_request;
    return next;
}

[[gnu::noinline]] void Arrivals::extend_train()
{
    // A train's bytes are read twice, for the ICRCs and for the copy, so they should fit the first-level
    // cache.
    constexpr u32 max_train_bytes = 32 * 1024;
    const rxe_datagram* end = next_ + std::min<u64>(end_ - next_, max_train_bytes / train_.datagram->size);
    if (next_ == end)
        return;
    next_ = simd_.run([this, end](rxe_simd level) {
        const rxe_datagram& first = *train_.datagram;
        const bool offloaded = is_offloaded(first);
        // Two of our ends on ordinary Ethernet get a loop that has nothing left to decide.
        constexpr u32 usual_size = bth_size + usual_mtu + icrc_size;
        return first.size == usual_size && offloaded && !first.local
                   ? end_of_train(level, end, usual_size, true, false)
                   : end_of_train(level, end, first.size, offloaded, first.local);
    });
    train_.packets = next_ - train_.datagram;
}

void Arrivals::pop()
{
    train_.packets = 0;
    while (next_ != end_) {
        const rxe_datagram& datagram = *next_++;
        Reason reason = parse(datagram, train_);
        if (!failed(reason) && !icrc_matches(datagram))
            reason = Reason::bad_icrc;
        if (failed(reason)) {
            train_.packets = 0;
            report_.refuse(reason);
            continue;
        }
        if ((train_.layout().traits & ~trait::ceth) == trait::payload) // from the middle of a message
            extend_train();
        return trace_train();
    }
}

} // namespace rxe
