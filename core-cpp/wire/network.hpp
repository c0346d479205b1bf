// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The IP and UDP headers around a packet, as far as the transport cares (IBA A17.3).
#pragma once

#include "base/bytes.hpp"
#include "base/numbers.hpp"

namespace rxe {

constexpr u16 roce_port = 4791;
constexpr u32 ipv4_header_size = 20;
constexpr u32 ipv6_header_size = 40;
constexpr u32 udp_header_size = 8;
constexpr u32 grh_size = 40;

// The ECN field of a traffic class.
constexpr u8 ecn_mask = 3;
constexpr u8 ecn_capable = 2;

// An IPv6 address, or an IPv4-mapped one.
class Gid {
public:
    Gid() = default;
    explicit Gid(const u8* bytes) : high_(load<u64>(bytes)), low_(load<u64>(bytes + 8)) {}
    static Gid from_ipv4(const u8* bytes)
    {
        Gid gid;
        gid.low_ = u64{load<u32>(bytes)} << 32 | ipv4_marker;
        return gid;
    }

    const u8* bytes() const { return bytes_of(*this).data(); }
    bool is_ipv4() const { return high_ == 0 && static_cast<u32>(low_) == ipv4_marker; }
    bool is_multicast() const { return is_ipv4() ? bytes()[12] >> 4 == 0xe : bytes()[0] == 0xff; }
    u64 hash() const { return (high_ ^ swap_bytes(low_)) * 0x9e3779b97f4a7c15; }
    bool operator==(const Gid&) const = default;

private:
    static constexpr u32 ipv4_marker = 0xffff0000;

    u64 high_ = 0;
    u64 low_ = 0;
};

// A view of the headers that a datagram arrived with.
class Network {
public:
    explicit Network(const rxe_datagram& datagram) : datagram_(datagram), ip_(datagram.network) {}

    bool is_ipv4() const { return ip_[0] >> 4 == 4; }
    ConstBytes bytes() const
    {
        return {ip_, (is_ipv4() ? ipv4_header_size : ipv6_header_size) + udp_header_size};
    }
    Gid source() const { return is_ipv4() ? Gid::from_ipv4(ip_ + 12) : Gid(ip_ + 8); }
    Gid destination() const { return is_ipv4() ? Gid::from_ipv4(ip_ + 16) : Gid(ip_ + 24); }
    bool congestion_marked() const { return ((is_ipv4() ? ip_[1] : ip_[1] >> 4) & ecn_mask) == ecn_mask; }
    u8 traffic_class() const { return is_ipv4() ? ip_[1] : load_be<u16>(ip_) >> 4; }

    // The same traffic class, and the same in all that the ICRC covers but for lengths and the id.
    bool same_flow_as(const Network& other) const
    {
        if (ip_ == other.ip_)
            return true;
        if (!same<u16>(other, 0))
            return false;
        if (is_ipv4())
            return same<u16>(other, 6) && same<u64>(other, 12) && same<u32>(other, ipv4_header_size);
        return source() == other.source() && destination() == other.destination() &&
               same<u32>(other, ipv6_header_size);
    }

    // Segmentation numbers a burst's packets upwards from its id. IPv6 has none.
    u16 burst_id() const { return load_be<u16>(ip_ + 4); }
    u16 id() const { return burst_id() + datagram_.segment; }

    // What a UD receive starts with: the packet's own IP header, at the end of 40 bytes (IBA A17.4.5.2).
    std::array<u8, grh_size> grh() const;

private:
    template <typename T>
    bool same(const Network& other, u32 at) const
    {
        return load<T>(ip_ + at) == load<T>(other.ip_ + at);
    }

    const rxe_datagram& datagram_;
    const u8* ip_;
};

// The UDP source port that spreads flows over paths: from the flow label, or else from the QP numbers.
u16 source_port_for(const rxe_path& path, Qpn local, Qpn remote);

} // namespace rxe
