// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The transport headers of a packet as typed fields: the one parser and the one builder.
#pragma once

#include "base/numbers.hpp"
#include "wire/opcode.hpp"

namespace rxe {

class Lease;

constexpr u16 default_pkey = 0xffff;

// The syndrome of an AETH (IBA 9.7.5.2.4).
class Syndrome {
public:
    enum class Kind : u8 { ack = 0x00, receiver_not_ready = 0x20, reserved = 0x40, nak = 0x60 };
    enum class Nak : u8 { sequence, invalid_request, access, operation };

    // An ACK that gives no credit count: RNR NAKs do the flow control.
    constexpr Syndrome() = default;
    constexpr explicit Syndrome(u8 bits) : bits_(bits) {}
    constexpr explicit Syndrome(Nak nak) : bits_(static_cast<u8>(Kind::nak) | static_cast<u8>(nak)) {}
    static constexpr Syndrome not_ready(u8 timer)
    {
        return Syndrome(static_cast<u8>(static_cast<u8>(Kind::receiver_not_ready) | timer));
    }

    constexpr u8 bits() const { return bits_; }
    constexpr Kind kind() const { return static_cast<Kind>(bits_ & 0x60); }
    constexpr Nak nak() const { return static_cast<Nak>(bits_ & 0x1f); }

    // 10 us, 20, 30, 40, 60, 80, 120 and so on; code 0 is the longest (IBA table 45).
    constexpr Time rnr_delay() const
    {
        const u32 code = (bits_ & 0x1f) != 0 ? bits_ & 0x1f : 32;
        return 10 * microsecond * (code == 1 ? 1 : (2 + code % 2) << (code / 2 - 1));
    }

private:
    u8 bits_ = 0x1f;
};

static_assert(Syndrome::not_ready(12).rnr_delay() == 640 * microsecond);
static_assert(Syndrome::not_ready(31).rnr_delay() == 491520 * microsecond);
static_assert(Syndrome::not_ready(0).rnr_delay() == 655360 * microsecond);

// The two fields of a FETH (IBA A19.4.3).
namespace flush_field {
constexpr u8 global = 1;
constexpr u8 persistent = 2;
constexpr u8 range = 0;
constexpr u8 whole_region = 1;
} // namespace flush_field

// A field is meaningful only if the opcode's layout has its header.
struct Headers {
    // BTH
    u8 opcode = 0;
    bool solicited = false;
    bool ack_request = false;
    Syndrome syndrome; // AETH, with `msn`
    Qpn destination{};
    Psn psn;
    u32 msn = 0;
    // DETH
    u32 qkey = 0;
    Qpn source{}; // also in a CETH
    // XRCETH
    u32 xrc_srq = 0;
    // ImmDt as it is on the wire, or the key of an IETH
    u32 immediate = 0;
    // RETH and AtomicETH
    u64 address = 0;
    Key key;
    u32 length = 0;
    u64 swap_or_add = 0; // also the original value of an AtomicAckETH
    u64 compare = 0;
    // FETH
    u8 placement = 0;
    u8 selectivity = 0;
    // CETH
    bool from_initiator = false;
    ConnectionId connection{};

    const Layout& layout() const { return layouts[opcode]; }
    Service service() const { return static_cast<Service>(opcode & 0xe0); }
};

// Received packets whose lengths have been checked: one of any kind, or several from the middle of a message.
// Those differ only in their payloads, their AckReq bits and their PSNs, which rise by one. The headers and
// the payload are the first packet's, but the train asks for an ACK if any of them does.
//
// A direct train (work/exchange.hpp) has no datagrams, so it cannot be kept. It may start with a message's
// first packet, only that one may ask for an ACK, and what pop() leaves of it is the sender's to offer again.
// It may also be all of a short message, with the headers and the payload of an "only" packet.
struct Train : Headers {
    ConstBytes payload;
    const rxe_datagram* datagram = nullptr; // the others follow it
    Lease* rest = nullptr;                  // in a direct train, the other payloads are at its cursor
    u32 packets = 0;
    bool migrated = false; // the BTH's MigReq

    static Train direct(const Headers& headers, ConstBytes payload, u32 packets, Lease* rest = nullptr)
    {
        return {headers, payload, nullptr, rest, packets, true};
    }

    bool empty() const { return packets == 0; }
    bool is_direct() const { return datagram == nullptr; }
    ConstBytes payload_of(u32 index) const
    {
        return {datagram[index].data + layout().header_size, payload.size()};
    }

    // Takes packets off the front.
    void pop(u32 count);
};

// Makes a train of one packet.
Reason parse(const rxe_datagram& datagram, Train& train);
bool asks_for_ack(const rxe_datagram& datagram);

// Whether `next` could be packet `psn` of the train that begins with `first`, as far as its transport headers
// tell.
bool continues(const rxe_datagram& first, const rxe_datagram& next, Psn psn);

// From the BTH to the ICRC.
inline u32 packet_size(const Headers& headers, u32 payload_size)
{
    return headers.layout().header_size + ((payload_size + 3) & ~3U) + icrc_size;
}

// Fills a buffer of packet_size() but for the payload, whose place it returns, and the ICRC.
Bytes build(const Headers& headers, u32 payload_size, u8* buffer);

// The headers of packets from the middle of a message, built once.
class MiddleHeaders {
public:
    // `reserved_bits` are those beside the AckReq bit.
    MiddleHeaders(const Headers& headers, u8 reserved_bits);

    // Writes into the payload's place too, so it comes first.
    void write(u8* buffer, Psn psn) const;

private:
    std::array<u64, (bth_size + ceth_size) / sizeof(u64)> words_{};
    u32 flags_;
};

} // namespace rxe
