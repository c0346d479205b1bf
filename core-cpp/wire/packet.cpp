// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "wire/packet.hpp"

#include "base/bytes.hpp"

namespace rxe {
namespace {

// Bits of the BTH's first, second and third word.
constexpr u32 solicited_bit = 1U << 23;
constexpr u32 migrated_bit = 1U << 22;
constexpr u32 pad_shift = 20;
constexpr u32 version_shift = 16;
constexpr u32 partition_mask = 0x7fff;
constexpr u32 becn_bit = 1U << 30;
constexpr u32 ack_request_bit = 1U << 31;
// Of a CETH's first word.
constexpr u32 initiator_bit = 1U << 31;

constexpr u32 version_for(u8 opcode)
{
    return opcode >= first_extension_opcode ? extension_version : 0;
}

bool have_same_ceth(const rxe_datagram& one, const rxe_datagram& other)
{
    return load<u32>(one.data + bth_size) == load<u32>(other.data + bth_size) &&
           load<u64>(one.data + bth_size + 4) == load<u64>(other.data + bth_size + 4);
}

class Reader {
public:
    explicit Reader(const u8* at) : at_(at) {}
    u32 word() { return load_be<u32>(std::exchange(at_, at_ + 4)); }
    u64 double_word() { return load_be<u64>(std::exchange(at_, at_ + 8)); }

private:
    const u8* at_;
};

class Writer {
public:
    explicit Writer(u8* at) : at_(at) {}
    void word(u32 value) { store_be<u32>(std::exchange(at_, at_ + 4), value); }
    void double_word(u64 value) { store_be<u64>(std::exchange(at_, at_ + 8), value); }

private:
    u8* at_;
};

void parse_extensions(Reader in, Layout layout, Headers& headers)
{
    if (layout.has(trait::ceth)) {
        const u32 word = in.word();
        headers.from_initiator = (word & initiator_bit) != 0;
        headers.source = Qpn{word & mask24};
        headers.connection = ConnectionId{in.double_word()};
    }
    if (layout.has(trait::deth)) {
        headers.qkey = in.word();
        headers.source = Qpn{in.word() & mask24};
    }
    if (layout.has(trait::xrceth))
        headers.xrc_srq = in.word() & mask24;
    if (layout.has(trait::feth)) {
        const u32 word = in.word();
        headers.placement = word & 0xf;
        headers.selectivity = word >> 4 & 0x3;
    }
    if (layout.has(trait::reth | trait::atomiceth)) {
        headers.address = in.double_word();
        headers.key = Key(in.word());
    }
    if (layout.has(trait::reth))
        headers.length = in.word();
    if (layout.has(trait::atomiceth)) {
        headers.swap_or_add = in.double_word();
        headers.compare = in.double_word();
    }
    if (layout.has(trait::aeth)) {
        const u32 word = in.word();
        headers.syndrome = Syndrome(static_cast<u8>(word >> 24));
        headers.msn = word & mask24;
    }
    if (layout.has(trait::atomicacketh))
        headers.swap_or_add = in.double_word();
    if (layout.has(trait::immediate))
        headers.immediate = swap_bytes(in.word());
    if (layout.has(trait::ieth))
        headers.immediate = in.word();
}

// With the CETH, if the opcode has one.
void build_bth(const Headers& headers, u32 pad, u8* buffer)
{
    Writer out(buffer);
    const bool is_cnp = headers.opcode == cnp_opcode;
    out.word(u32{headers.opcode} << 24 | (headers.solicited ? solicited_bit : 0) |
             (is_cnp ? 0 : migrated_bit) | pad << pad_shift | version_for(headers.opcode) << version_shift |
             default_pkey);
    out.word(to_u32(headers.destination) | (is_cnp ? becn_bit : 0));
    out.word(headers.psn.value() | (headers.ack_request ? ack_request_bit : 0));
    if (headers.opcode >= first_extension_opcode && headers.layout().has(trait::ceth)) {
        out.word(to_u32(headers.source) | (headers.from_initiator ? initiator_bit : 0));
        out.double_word(static_cast<u64>(headers.connection));
    }
}

void build_extensions(Writer out, Layout layout, const Headers& headers)
{
    if (layout.has(trait::deth)) {
        out.word(headers.qkey);
        out.word(to_u32(headers.source));
    }
    if (layout.has(trait::xrceth))
        out.word(headers.xrc_srq & mask24);
    if (layout.has(trait::feth))
        out.word(headers.selectivity << 4 | headers.placement);
    if (layout.has(trait::reth | trait::atomiceth)) {
        out.double_word(headers.address);
        out.word(headers.key.value());
    }
    if (layout.has(trait::reth))
        out.word(headers.length);
    if (layout.has(trait::atomiceth)) {
        out.double_word(headers.swap_or_add);
        out.double_word(headers.compare);
    }
    if (layout.has(trait::aeth))
        out.word(u32{headers.syndrome.bits()} << 24 | (headers.msn & mask24));
    if (layout.has(trait::atomicacketh))
        out.double_word(headers.swap_or_add);
    if (layout.has(trait::immediate))
        out.word(swap_bytes(headers.immediate));
    if (layout.has(trait::ieth))
        out.word(headers.immediate);
}

} // namespace

Reason parse(const rxe_datagram& datagram, Train& train)
{
    const u32 size = datagram.size;
    if (size < bth_size + icrc_size || size % 4 != 0)
        return Reason::packet_length;

    Reader in(datagram.data);
    const u32 first_word = in.word();
    const Layout layout = layouts[first_word >> 24];
    if (layout.operation == Operation::invalid ||
        (first_word >> version_shift & 0xf) != version_for(first_word >> 24))
        return Reason::packet_opcode;

    const u32 overhead = layout.header_size + (first_word >> pad_shift & 3) + icrc_size;
    if (size < overhead || size - overhead > (layout.has(trait::payload) ? RXE_MAX_MTU : 0))
        return Reason::packet_length;
    // We are a full member of the default partition, and of no other.
    if ((first_word & partition_mask) != (default_pkey & partition_mask))
        return Reason::wrong_pkey;

    train.opcode = first_word >> 24;
    train.solicited = (first_word & solicited_bit) != 0;
    train.migrated = (first_word & migrated_bit) != 0;
    train.destination = Qpn{in.word() & mask24};
    const u32 third_word = in.word();
    train.ack_request = (third_word & ack_request_bit) != 0;
    train.psn = Psn(third_word);
    if (layout.header_size != bth_size)
        parse_extensions(in, layout, train);
    train.payload = {datagram.data + layout.header_size, size - overhead};
    train.datagram = &datagram;
    train.packets = 1;
    return Reason::none;
}

bool asks_for_ack(const rxe_datagram& datagram)
{
    return (u32{datagram.data[8]} << 24 & ack_request_bit) != 0;
}

bool continues(const rxe_datagram& first, const rxe_datagram& next, Psn psn)
{
    return next.size == first.size && next.local == first.local &&
           load<u64>(next.data) == load<u64>(first.data) &&
           ((load_be<u32>(next.data + 8) ^ (u32{first.data[8]} << 24 | psn.value())) & ~ack_request_bit) ==
               0 &&
           (first.data[0] < first_extension_opcode || have_same_ceth(next, first));
}

void Train::pop(u32 count)
{
    RXE_ASSERT(count <= packets);
    packets -= count;
    if (empty() || is_direct())
        return;
    payload = payload_of(count);
    datagram += count;
    psn = psn + count;
}

Bytes build(const Headers& headers, u32 payload_size, u8* buffer)
{
    const Layout layout = headers.layout();
    build_bth(headers, -payload_size & 3, buffer);
    if (layout.header_size != bth_size)
        build_extensions(Writer(buffer + bth_size + (layout.has(trait::ceth) ? ceth_size : 0)), layout,
                         headers);

    u8* payload = buffer + layout.header_size;
    store<u32>(payload + payload_size, 0); // the pad; what is left over falls on the ICRC
    return {payload, payload_size};
}

MiddleHeaders::MiddleHeaders(const Headers& headers, u8 reserved_bits)
    : flags_((headers.ack_request ? ack_request_bit : 0) | u32{reserved_bits} << 24)
{
    RXE_ASSERT((headers.layout().traits & ~trait::ceth) == trait::payload);
    build_bth(headers, 0, reinterpret_cast<u8*>(words_.data()));
}

void MiddleHeaders::write(u8* buffer, Psn psn) const
{
    __builtin_memcpy(buffer, words_.data(), sizeof words_);
    store_be<u32>(buffer + 8, flags_ | psn.value());
}

} // namespace rxe
