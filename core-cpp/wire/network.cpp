// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "wire/network.hpp"

namespace rxe {
namespace {

u16 ipv4_checksum(const u8* header)
{
    u32 sum = 0;
    for (u32 at = 0; at < ipv4_header_size; at += 2)
        sum += load_be<u16>(header + at);
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

} // namespace

std::array<u8, grh_size> Network::grh() const
{
    std::array<u8, grh_size> grh{};
    const u16 udp_length = udp_header_size + datagram_.size;
    if (!is_ipv4()) {
        __builtin_memcpy(grh.data(), ip_, ipv6_header_size);
        store_be<u16>(&grh[4], udp_length);
        return grh;
    }
    u8* header = &grh[grh_size - ipv4_header_size];
    __builtin_memcpy(header, ip_, ipv4_header_size);
    store_be<u16>(header + 2, ipv4_header_size + udp_length);
    store_be<u16>(header + 4, id());
    store_be<u16>(header + 10, 0);
    store_be<u16>(header + 10, ipv4_checksum(header));
    return grh;
}

u16 source_port_for(const rxe_path& path, Qpn local, Qpn remote)
{
    constexpr u32 first_dynamic_port = 0xc000;
    constexpr u32 port_bits = 14;
    u32 label = path.flow_label;
    if (label == 0)
        label = (to_u32(local) + to_u32(remote)) * 0x9e3779b1 >> 12;
    return first_dynamic_port | ((label ^ label >> port_bits) & ((1U << port_bits) - 1));
}

} // namespace rxe
