// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What each BTH opcode means, and which headers follow it (IBA 9.2.1, A14 and A19).
#pragma once

#include "base/types.hpp"

namespace rxe {

// The top three bits of an opcode. The last is our own, in the manufacturer's range.
enum class Service : u8 { rc = 0x00, uc = 0x20, ud = 0x60, cnp = 0x80, xrc = 0xa0, unconnected = 0xe0 };

constexpr bool is_reliable(Service service)
{
    return service == Service::rc || service >= Service::xrc;
}

// The low five bits.
enum class Code : u8 {
    send_first = 0x00,
    send_middle = 0x01,
    send_last = 0x02,
    send_last_immediate = 0x03,
    send_only = 0x04,
    send_only_immediate = 0x05,
    write_first = 0x06,
    write_middle = 0x07,
    write_last = 0x08,
    write_last_immediate = 0x09,
    write_only = 0x0a,
    write_only_immediate = 0x0b,
    read_request = 0x0c,
    read_response_first = 0x0d,
    read_response_middle = 0x0e,
    read_response_last = 0x0f,
    read_response_only = 0x10,
    acknowledge = 0x11,
    atomic_acknowledge = 0x12,
    compare_swap = 0x13,
    fetch_add = 0x14,
    send_last_invalidate = 0x16,
    send_only_invalidate = 0x17,
    flush = 0x1c,
    atomic_write = 0x1d,
};

constexpr u8 opcode_of(Service service, Code code)
{
    return static_cast<u8>(service) | static_cast<u8>(code);
}

constexpr u8 cnp_opcode = 0x81;

// Our own packets have opcodes from the manufacturer's range, and a header version that makes every other
// peer drop them before it looks further. docs/wire.md specifies them.
constexpr u8 first_extension_opcode = 0xc0;
constexpr u8 hello_opcode = 0xc0;
constexpr u8 sack_opcode = 0xc1;
constexpr u32 extension_version = 1;

// Between unconnected QPs; docs/unconnected.md specifies them.
constexpr u8 setup_opcode = 0xc2;
constexpr u8 close_opcode = 0xc3;
constexpr u8 reset_opcode = 0xc4;

// A HELLO, a SACK and a CNP belong to no service, and so have second opcodes that come with a CETH.
constexpr u8 with_ceth(u8 opcode)
{
    switch (opcode) {
    case hello_opcode:
        return 0xc8;
    case sack_opcode:
        return 0xc9;
    case cnp_opcode:
        return 0xca;
    default:
        return opcode;
    }
}

// The codes of one kind of message, by a packet's place in it.
struct MessageCodes {
    Code first, middle, last, only;

    constexpr Code at(bool is_first, bool is_last) const
    {
        if (is_first)
            return is_last ? only : first;
        return is_last ? last : middle;
    }
};

enum class Operation : u8 {
    invalid,
    congestion,
    hello,
    setup,
    close,
    reset,
    // Requests
    send,
    write,
    read,
    compare_swap,
    fetch_add,
    flush,
    atomic_write,
    // Responses
    read_response,
    acknowledge,
    atomic_acknowledge,
    selective_acknowledge,
};

// Of a SEND, a WRITE or a READ's response that carries nothing but its data.
constexpr MessageCodes plain_codes(Operation operation)
{
    if (operation == Operation::send)
        return {Code::send_first, Code::send_middle, Code::send_last, Code::send_only};
    if (operation == Operation::write)
        return {Code::write_first, Code::write_middle, Code::write_last, Code::write_only};
    return {Code::read_response_first, Code::read_response_middle, Code::read_response_last,
            Code::read_response_only};
}

constexpr bool is_request(Operation operation)
{
    return operation >= Operation::send && operation < Operation::read_response;
}

constexpr bool is_response(Operation operation)
{
    return operation >= Operation::read_response;
}

// These may come before a QP is ready or after it has gone, through nobody's fault.
constexpr bool may_outlive_connection(Operation operation)
{
    return operation == Operation::hello || operation == Operation::close || operation == Operation::reset;
}

// The headers are in their order on the wire.
namespace trait {
constexpr u16 ceth = 1 << 0; // our own, which names a connection between unconnected QPs
constexpr u16 deth = 1 << 1;
constexpr u16 xrceth = 1 << 2;
constexpr u16 feth = 1 << 3;
constexpr u16 reth = 1 << 4;
constexpr u16 atomiceth = 1 << 5;
constexpr u16 aeth = 1 << 6;
constexpr u16 atomicacketh = 1 << 7;
constexpr u16 immediate = 1 << 8;
constexpr u16 ieth = 1 << 9;
constexpr u16 payload = 1 << 10;
constexpr u16 first = 1 << 11;
constexpr u16 last = 1 << 12;
constexpr u16 only = first | last;
} // namespace trait

constexpr u32 bth_size = 12;
constexpr u32 ceth_size = 12;
constexpr u32 icrc_size = 4;
constexpr u32 cnp_payload_size = 16;

struct Layout {
    Operation operation = Operation::invalid;
    u8 header_size = 0; // with the BTH
    u16 traits = 0;

    constexpr bool has(u16 wanted) const { return (traits & wanted) != 0; }
};

namespace opcode_table {

struct Row {
    Code code;
    Operation operation;
    u16 traits;
};

using namespace trait;
constexpr std::array<Row, 25> rows{{
    {Code::send_first, Operation::send, payload | first},
    {Code::send_middle, Operation::send, payload},
    {Code::send_last, Operation::send, payload | last},
    {Code::send_last_immediate, Operation::send, payload | last | immediate},
    {Code::send_only, Operation::send, payload | only},
    {Code::send_only_immediate, Operation::send, payload | only | immediate},
    {Code::write_first, Operation::write, payload | first | reth},
    {Code::write_middle, Operation::write, payload},
    {Code::write_last, Operation::write, payload | last},
    {Code::write_last_immediate, Operation::write, payload | last | immediate},
    {Code::write_only, Operation::write, payload | only | reth},
    {Code::write_only_immediate, Operation::write, payload | only | reth | immediate},
    {Code::read_request, Operation::read, only | reth},
    {Code::read_response_first, Operation::read_response, payload | first | aeth},
    {Code::read_response_middle, Operation::read_response, payload},
    {Code::read_response_last, Operation::read_response, payload | last | aeth},
    {Code::read_response_only, Operation::read_response, payload | only | aeth},
    {Code::acknowledge, Operation::acknowledge, only | aeth},
    {Code::atomic_acknowledge, Operation::atomic_acknowledge, only | aeth | atomicacketh},
    {Code::compare_swap, Operation::compare_swap, only | atomiceth},
    {Code::fetch_add, Operation::fetch_add, only | atomiceth},
    {Code::send_last_invalidate, Operation::send, payload | last | ieth},
    {Code::send_only_invalidate, Operation::send, payload | only | ieth},
    {Code::flush, Operation::flush, only | feth | reth},
    {Code::atomic_write, Operation::atomic_write, payload | only | reth},
}};

constexpr Layout layout_for(Operation operation, u16 traits)
{
    constexpr std::array<u8, 10> header_sizes{ceth_size, 8, 4, 4, 16, 28, 4, 8, 4, 4};
    Layout layout{operation, bth_size, traits};
    for (u32 header = 0; header < header_sizes.size(); ++header)
        layout.header_size += (traits >> header & 1) * header_sizes[header];
    return layout;
}

constexpr std::array<Layout, 256> build()
{
    std::array<Layout, 256> table{};
    for (const auto& [code, operation, traits] : rows) {
        table[opcode_of(Service::rc, code)] = layout_for(operation, traits);
        table[opcode_of(Service::xrc, code)] =
            layout_for(operation, is_response(operation) ? traits : traits | xrceth);
        if (code <= Code::write_only_immediate)
            table[opcode_of(Service::uc, code)] = layout_for(operation, traits);
        if (code == Code::send_only || code == Code::send_only_immediate)
            table[opcode_of(Service::ud, code)] = layout_for(operation, traits | deth);
        if (code <= Code::fetch_add)
            table[opcode_of(Service::unconnected, code)] = layout_for(operation, traits | ceth);
    }
    table[cnp_opcode] = layout_for(Operation::congestion, payload | only);
    table[hello_opcode] = layout_for(Operation::hello, payload | only);
    table[sack_opcode] = layout_for(Operation::selective_acknowledge, payload | only);
    for (const u8 opcode : std::array{cnp_opcode, hello_opcode, sack_opcode})
        table[with_ceth(opcode)] = layout_for(table[opcode].operation, ceth | payload | only);
    table[setup_opcode] = layout_for(Operation::setup, ceth | payload | only);
    table[close_opcode] = layout_for(Operation::close, ceth | only);
    table[reset_opcode] = layout_for(Operation::reset, ceth | only);
    return table;
}

} // namespace opcode_table

inline constexpr std::array<Layout, 256> layouts = opcode_table::build();

static_assert(layouts[opcode_of(Service::rc, Code::write_only_immediate)].header_size == 32);
static_assert(layouts[opcode_of(Service::ud, Code::send_only)].header_size == 20);
static_assert(layouts[opcode_of(Service::unconnected, Code::write_only_immediate)].header_size ==
              RXE_MAX_TRANSPORT_HEADERS);

} // namespace rxe
