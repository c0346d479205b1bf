// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "wire/arrivals.hpp"

namespace rxe {

Arrivals::Arrivals(std::span<const rxe_datagram> datagrams, Simd& simd, const Reporter& report)
    : next_(datagrams.data()), end_(next_ + datagrams.size()), simd_(simd), report_(report)
{
    skip_unsound();
}

Arrivals::~Arrivals()
{
    report_.count(RXE_COUNT_rcvd_pkts, packets_);
    report_.count(RXE_COUNT_rcvd_bytes, bytes_);
}

bool Arrivals::icrc_matches(const rxe_datagram& datagram)
{
    if (datagram.local)
        return true;
    const Network network(datagram);
    if (std::exchange(icrc_headers_, datagram.network) != datagram.network)
        icrc_.set_headers(network);
    const ConstBytes packet(datagram.data, datagram.size);
    const u32 received = load<u32>(datagram.data + datagram.size - icrc_size);
    if ((datagram.data[offloaded_byte] & offloaded_bit) != 0 && icrc_.compute(simd_, packet, 0) == received)
        return true;
    const u32 right = icrc_.compute(simd_, packet, network.id());
    // Receive offload merges packets with rising ids and with a fixed one, and forgets which it saw.
    return right == received || in_tree_icrc(simd_, packet, right) == received ||
           (datagram.segment != 0 && icrc_.compute(simd_, packet, network.burst_id()) == received);
}

void Arrivals::account_for_front()
{
    ++packets_;
    bytes_ += next_->size;
    if (tracing())
        rxe_host_trace_packet(report_.host(), false, to_u32(packet_.destination), packet_.opcode,
                              packet_.psn.value(), packet_.payload.size());
}

[[gnu::flatten]] void Arrivals::take_next()
{
    is_successor_ = Network(*next_).same_flow_as(Network(next_[-1])) && parse_successor(*next_, packet_) &&
                    icrc_matches(*next_);
    if (is_successor_)
        account_for_front();
    else
        skip_unsound();
}

[[gnu::noinline]] void Arrivals::skip_unsound()
{
    for (; !empty(); ++next_) {
        Reason reason = parse(*next_, packet_);
        if (!failed(reason) && !icrc_matches(*next_))
            reason = Reason::bad_icrc;
        if (!failed(reason))
            return account_for_front();
        report_.refuse(reason);
    }
}

} // namespace rxe
