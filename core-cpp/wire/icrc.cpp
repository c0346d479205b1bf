// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "wire/icrc.hpp"

#include "wire/opcode.hpp"

namespace rxe {
namespace {

constexpr u32 bth_at = sizeof(CrcHead) - bth_size;
constexpr u32 udp_at = bth_at - udp_header_size;
constexpr u32 ipv4_at = udp_at - ipv4_header_size;
constexpr u32 ipv6_at = udp_at - ipv6_header_size;
constexpr u8 udp_protocol = 17;

static_assert(crc_overlap == bth_size && crc_field_at == ipv4_at + 4);

} // namespace

// Eight bytes of ones stand in for an LRH. The CRC's initial ones cancel the first four.
u8* Icrc::start_ip_header(bool ipv4)
{
    ipv4_ = ipv4;
    head_ = {};
    u8* ip = &head_[ipv4 ? ipv4_at : ipv6_at];
    store<u32>(ip - 4, ~0U);
    return ip;
}

void Icrc::mask_variant_fields()
{
    if (ipv4_) {
        head_[ipv4_at + 1] = 0xff;                // type of service
        store<u16>(&head_[crc_field_at], 0);      // each packet brings its own id
        head_[ipv4_at + 8] = 0xff;                // time to live
        store<u16>(&head_[ipv4_at + 10], 0xffff); // checksum
    } else {
        store_be<u32>(&head_[ipv6_at], 0x6fffffff); // traffic class and flow label
        head_[ipv6_at + 7] = 0xff;                  // hop limit
    }
    store<u16>(&head_[udp_at + 6], 0xffff); // checksum
    head_[bth_at + 4] = 0xff;               // FECN, BECN and reserved bits
}

void Icrc::set_headers(const rxe_burst& outgoing)
{
    const rxe_path& path = outgoing.path;
    u8* ip = start_ip_header(Gid(path.destination).is_ipv4());
    if (ipv4_) {
        ip[0] = 0x45;
        ip[6] = 0x40; // don't fragment
        ip[9] = udp_protocol;
        __builtin_memcpy(ip + 12, &path.source[12], 4);
        __builtin_memcpy(ip + 16, &path.destination[12], 4);
    } else {
        ip[6] = udp_protocol;
        __builtin_memcpy(ip + 8, path.source, 16);
        __builtin_memcpy(ip + 24, path.destination, 16);
    }
    store_be<u16>(&head_[udp_at], outgoing.source_port);
    store_be<u16>(&head_[udp_at + 2], roce_port);
    mask_variant_fields();
}

void Icrc::set_headers(const Network& incoming)
{
    u8* ip = start_ip_header(incoming.is_ipv4());
    if (ipv4_)
        __builtin_memcpy(ip, incoming.bytes().data(), ipv4_header_size + udp_header_size);
    else
        __builtin_memcpy(ip, incoming.bytes().data(), ipv6_header_size + udp_header_size);
    mask_variant_fields();
}

void Icrc::set_size(u32 size)
{
    const u16 udp_length = udp_header_size + size;
    if (ipv4_)
        store_be<u16>(&head_[ipv4_at + 2], ipv4_header_size + udp_length);
    else
        store_be<u16>(&head_[ipv6_at + 4], udp_length);
    store_be<u16>(&head_[udp_at + 4], udp_length);
}

u32 Icrc::compute(rxe_simd level, ConstBytes packet, u16 id) const
{
    return ~crc32(level, head_, id != 0 && ipv4_ ? swap_bytes(id) : 0,
                  packet.first(packet.size() - icrc_size));
}

[[gnu::noinline]] u32 in_tree_icrc(rxe_simd level, ConstBytes packet, u32 right)
{
    constexpr u8 flush = opcode_of(Service::rc, Code::flush);
    constexpr u32 size = layouts[flush].header_size;
    if (packet[0] != flush || packet.size() != size + icrc_size)
        return right;
    std::array<u8, crc_overlap + size> again{};
    u8* start = &again[crc_overlap];
    __builtin_memcpy(start, packet.data(), size);
    store<u32>(start, load<u32>(start) ^ ~right); // carries on from that remainder
    return ~crc32(level, {}, 0, again);
}

} // namespace rxe
