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
    const Network network(datagram);
    if (std::exchange(icrc_headers_, datagram.network) != datagram.network)
        icrc_.set_headers(network);
    const ConstBytes packet(datagram.data, datagram.size);
    const u32 received = load<u32>(datagram.data + datagram.size - icrc_size);
    // Receive offload merges packets with rising ids and with a fixed one, and forgets which it saw.
    return icrc_.compute(simd_, packet, network.id()) == received ||
           (datagram.segment != 0 && icrc_.compute(simd_, packet, network.burst_id()) == received);
}

void Arrivals::skip_unsound()
{
    for (; next_ != end_; ++next_) {
        Reason reason = parse(*next_, packet_);
        if (!failed(reason) && !next_->local && !icrc_matches(*next_))
            reason = Reason::bad_icrc;
        if (failed(reason)) {
            report_.refuse(reason);
            continue;
        }
        ++packets_;
        bytes_ += next_->size;
        if (tracing())
            rxe_host_trace_packet(report_.host(), false, to_u32(packet_.destination), packet_.opcode,
                                  packet_.psn.value(), packet_.payload.size());
        return;
    }
}

} // namespace rxe
