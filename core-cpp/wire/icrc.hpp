// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The invariant CRC of RoCEv2 (IBA A17.3.3). It covers the IP header, the UDP header and the packet, with
// ones in place of every field that may change on the way.
#pragma once

#include "wire/crc.hpp"
#include "wire/network.hpp"

namespace rxe {

// A reserved bit of the BTH. It marks a packet of the offloaded form, whose ICRC takes the IPv4 id as 0.
constexpr u32 offloaded_byte = 8;
constexpr u8 offloaded_bit = 1;

// Computes ICRCs for the packets of one burst, which differ only in length and id.
class Icrc {
public:
    void set_headers(const rxe_burst& outgoing);
    void set_headers(const Network& incoming);
    // After the headers.
    void set_size(u32 size);

    // `packet` has that size, and runs from the BTH to the end of the ICRC's place.
    u32 compute(rxe_simd level, ConstBytes packet, u16 id) const;

private:
    u8* start_ip_header(bool ipv4);
    void mask_variant_fields();

    // The masked headers and the BTH's mask, behind zeros, which change no remainder.
    CrcHead head_; // set_headers() comes first
    bool ipv4_ = false;
};

// Linux's in-tree driver (as of 7.3) lets the ICRC of an RC FLUSH run over the packet a second time, and
// takes no other. Returns that ICRC given the right one, and for any other packet the right one.
u32 in_tree_icrc(rxe_simd level, ConstBytes packet, u32 right);

} // namespace rxe
