// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/work_request.hpp"

#include "abi/engine.h"

namespace rxe {
namespace {

using Shape = WorkKind::Shape;
using Needs = WorkKind::Needs;

constexpr u32 atomic_size = 8;

constexpr MessageCodes codes_ending_in(Operation operation, Code last, Code only)
{
    const MessageCodes plain = plain_codes(operation);
    return {plain.first, plain.middle, last, only};
}

constexpr WorkKind send(Needs needs, Code last, Code only)
{
    return {Shape::message, needs, false, RXE_WC_SEND, codes_ending_in(Operation::send, last, only)};
}

constexpr WorkKind write(Code last, Code only)
{
    return {Shape::message, Needs::connection, false, RXE_WC_WRITE,
            codes_ending_in(Operation::write, last, only)};
}

constexpr WorkKind rd_atomic(u8 completion, Code code, bool kernel_only = false)
{
    return {Shape::rd_atomic, Needs::reliable_connection, kernel_only, completion, {code, code, code, code}};
}

constexpr WorkKind local(u8 completion, bool kernel_only = false)
{
    return {Shape::local, Needs::connection, kernel_only, completion, {}};
}

// The last entry stands for every unknown opcode.
constexpr auto kinds = [] {
    std::array<WorkKind, RXE_WR_REGISTER + 2> table{};
    table[RXE_WR_SEND] = send(Needs::any_qp, Code::send_last, Code::send_only);
    table[RXE_WR_SEND_IMM] = send(Needs::any_qp, Code::send_last_immediate, Code::send_only_immediate);
    table[RXE_WR_SEND_INV] =
        send(Needs::reliable_connection, Code::send_last_invalidate, Code::send_only_invalidate);
    table[RXE_WR_WRITE] = write(Code::write_last, Code::write_only);
    table[RXE_WR_WRITE_IMM] = write(Code::write_last_immediate, Code::write_only_immediate);
    table[RXE_WR_READ] = rd_atomic(RXE_WC_READ, Code::read_request);
    table[RXE_WR_READ_INV] = rd_atomic(RXE_WC_READ, Code::read_request, true);
    table[RXE_WR_COMPARE_SWAP] = rd_atomic(RXE_WC_COMPARE_SWAP, Code::compare_swap);
    table[RXE_WR_FETCH_ADD] = rd_atomic(RXE_WC_FETCH_ADD, Code::fetch_add);
    table[RXE_WR_FLUSH] = rd_atomic(RXE_WC_FLUSH, Code::flush);
    table[RXE_WR_ATOMIC_WRITE] = rd_atomic(RXE_WC_ATOMIC_WRITE, Code::atomic_write);
    table[RXE_WR_BIND] = local(RXE_WC_BIND);
    table[RXE_WR_LOCAL_INV] = local(RXE_WC_LOCAL_INV);
    table[RXE_WR_REGISTER] = local(RXE_WC_REGISTER, true);
    for (u32 opcode = RXE_WR_WRITE; opcode <= RXE_WR_FETCH_ADD; ++opcode)
        table[opcode].unconnected = true;
    return table;
}();

bool allows(const QpContext& qp, const WorkKind& kind)
{
    if (qp.service == Service::unconnected)
        return kind.unconnected;
    Needs offered = qp.service == Service::uc ? Needs::connection : Needs::any_qp;
    if (qp.reliable())
        offered = Needs::reliable_connection;
    return kind.shape != Shape::invalid && kind.needs <= offered && (qp.kernel || !kind.kernel_only);
}

bool length_suits(const SendWqe& wqe)
{
    switch (wqe.request.opcode) {
    case RXE_WR_COMPARE_SWAP:
    case RXE_WR_FETCH_ADD:
        return wqe.length >= atomic_size;
    case RXE_WR_ATOMIC_WRITE:
        return wqe.length == atomic_size;
    case RXE_WR_READ_INV:
        return wqe.segment_count == 1;
    default:
        return true;
    }
}

Reason find_destination(const QpContext& qp, SendWqe& wqe)
{
    auto& datagram = wqe.request.datagram;
    const bool wants_handle_qpn = (datagram.flags & RXE_DATAGRAM_HANDLE_QPN) != 0;
    if (qp.kernel)
        return Reason::none;

    const Ref<const AddressHandle> handle = qp.device.handles.find(datagram.handle);
    if (!handle || handle->domain != qp.accessor.domain)
        return Reason::wqe_address;
    if (wants_handle_qpn && handle->qpn == RXE_NO_QPN)
        return Reason::wqe_no_qpn;
    if (wants_handle_qpn)
        datagram.qpn = handle->qpn;
    wqe.set_path(handle->path);
    return Reason::none;
}

u32 count_packets(const QpContext& qp, const SendWqe& wqe)
{
    const Shape shape = kind_of(wqe).shape;
    if (qp.service == Service::ud) // C10-93.1.1: a longer message sends nothing, and succeeds
        return wqe.length <= qp.device.port_mtu.load(std::memory_order_relaxed) ? 1 : 0;
    if (shape == Shape::message || is_read(wqe))
        return packets_for(wqe.length, qp.attributes.mtu);
    return shape == Shape::rd_atomic ? 1 : 0;
}

} // namespace

const WorkKind& kind_of(const SendWqe& wqe)
{
    return kinds[std::min<u32>(wqe.request.opcode, kinds.size() - 1)];
}

Reason admit(const QpContext& qp, SendWqe& wqe)
{
    const WorkKind& kind = kind_of(wqe);
    if (!allows(qp, kind))
        return Reason::wqe_opcode;
    if (failed(wqe.defect))
        return wqe.defect;
    if (!length_suits(wqe))
        return Reason::wqe_length;
    if (kind.shape == Shape::rd_atomic && qp.attributes.max_reads == 0)
        return Reason::reads_disabled;
    wqe.packets = count_packets(qp, wqe);
    if (qp.service != Service::ud)
        return Reason::none;
    if (wqe.packets == 0)
        qp.refuse(Reason::too_big);
    return find_destination(qp, wqe);
}

Reason execute_locally(const QpContext& qp, const SendWqe& wqe)
{
    const Table<MemoryKey>& keys = qp.device.keys;
    const auto& bind = wqe.request.bind;
    switch (wqe.request.opcode) {
    case RXE_WR_BIND:
        return MemoryKey::bind(keys,
                               {{bind.addr, bind.length},
                                Key(bind.region_key),
                                Key(bind.window_key),
                                Key(bind.new_key),
                                Rights(bind.access)},
                               qp.accessor);
    case RXE_WR_REGISTER:
        return MemoryKey::register_fast(keys, Key(bind.new_key), Rights(bind.access), wqe.memory(),
                                        qp.accessor);
    default:
        return qp.invalidate(Key(wqe.request.immediate), qp.accessor, false);
    }
}

rxe_wc_status status_of_refused(const SendWqe& wqe, Reason reason)
{
    if (reason == Reason::wqe_length)
        return RXE_WC_LOCAL_LENGTH;
    if (reason == Reason::peer_wrong_qkey)
        return RXE_WC_REMOTE_INVALID_REQUEST;
    // The specification's "memory management operation error", which covers all three kinds.
    const bool was_executed = reason != Reason::wqe_opcode;
    return kind_of(wqe).shape == Shape::local && was_executed ? RXE_WC_BIND_FAILED
                                                              : RXE_WC_LOCAL_QP_OPERATION;
}

Headers headers_of(const QpContext& qp, const SendWqe& wqe)
{
    const rxe_work_request& request = wqe.request;
    Headers headers = qp.headers();
    headers.xrc_srq = request.xrc_srq;
    headers.immediate = request.immediate;
    headers.length = wqe.length;
    if (qp.service == Service::ud) {
        headers.destination = Qpn{request.datagram.qpn & mask24};
        headers.source = qp.number;
        headers.qkey = qkey_to_send(qp, request.datagram.qkey);
    } else if (is_atomic(wqe)) {
        const bool swaps = request.opcode == RXE_WR_COMPARE_SWAP;
        headers.address = request.atomic.addr;
        headers.key = Key(request.atomic.key);
        headers.swap_or_add = swaps ? request.atomic.swap : request.atomic.compare_add;
        headers.compare = swaps ? request.atomic.compare_add : 0;
    } else if (request.opcode == RXE_WR_FLUSH) {
        // A value too large for its field goes out as the largest, which the responder refuses as well.
        headers.address = request.flush.addr;
        headers.key = Key(request.flush.key);
        headers.placement = std::min<u8>(request.flush.placement, 0xf);
        headers.selectivity = std::min<u8>(request.flush.selectivity, 0x3);
    } else {
        headers.address = request.rdma.addr;
        headers.key = Key(request.rdma.key);
    }
    return headers;
}

} // namespace rxe
