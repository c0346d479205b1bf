// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/packet_builder.hpp"

#include "work/receive_work.hpp"

namespace rxe {

Reason PacketBuilder::add_request(const SendWqe& wqe, const Headers& headers, Range bytes)
{
    Result<Bytes> payload = burst_.begin(headers, bytes.length);
    if (!payload)
        return payload.reason();
    if (wqe.is_inline)
        __builtin_memcpy(payload->data(), wqe.inline_bytes() + bytes.start, bytes.length);
    else if (const Reason reason = turn_.lease.gather(wqe.segments(), qp_.accessor, bytes.start, *payload);
             failed(reason))
        return reason;
    burst_.commit(headers, bytes.length);
    return Reason::none;
}

Reason PacketBuilder::add_message(const SendWqe& wqe, PacketRange range, Psn psn, bool ack_request)
{
    const MessageCodes codes = kind_of(wqe).codes;
    const u32 mtu = qp_.service == Service::ud ? RXE_MAX_MTU : qp_.attributes.mtu;
    const bool may_solicit = wqe.has(RXE_WR_SOLICITED) && wqe.request.opcode != RXE_WR_WRITE;
    const u32 size_before = burst_.size();
    const u32 first = range.first - wqe.first_packet;
    const u32 count = range.size();

    Headers headers = headers_of(qp_, wqe);
    for (u32 done = 0; done != count; done = burst_.size() - size_before) {
        const u32 offset = (first + done) * mtu;
        const bool last = first + done + 1 == wqe.packets;
        headers.opcode = opcode_of(qp_.service, codes.at(first + done == 0, last));
        headers.psn = psn + done;
        headers.solicited = last && may_solicit;
        headers.ack_request = ack_request && done + 1 == count;
        Reason reason = add_request(wqe, headers, {offset, last ? wqe.length - offset : mtu});

        // Those up to the range's last come from the same lease and have a BTH alone, unless they name an XRC
        // SRQ.
        if (!failed(reason) && done + 2 < count && !wqe.is_inline && qp_.service != Service::xrc) {
            headers.opcode = opcode_of(qp_.service, codes.middle);
            headers.psn = headers.psn + 1;
            reason = burst_.add_middle_packets(headers, count - done - 2);
        }
        if (failed(reason))
            return reason;
    }
    return Reason::none;
}

Reason PacketBuilder::add_rd_atomic(const SendWqe& wqe, PacketRange range, Psn psn)
{
    Headers headers = headers_of(qp_, wqe);
    headers.opcode = opcode_of(qp_.service, kind_of(wqe).codes.only);
    headers.psn = psn;
    headers.ack_request = true;
    if (is_read(wqe)) {
        const u32 offset = (range.first - wqe.first_packet) * qp_.attributes.mtu;
        headers.address += offset;
        headers.length = std::min(wqe.length - offset, range.size() * qp_.attributes.mtu);
    }
    return add_request(wqe, headers, {0, headers.layout().has(trait::payload) ? wqe.length : 0});
}

Reason PacketBuilder::add_response(const ResponderResources& resources, ResponderResources::Response response)
{
    const ResponderResources::Request& request = resources.request_of(response);
    Headers headers;
    headers.destination = qp_.peer();
    headers.msn = request.msn;
    if (response.length != 0)
        return add_read_response(resources, response, headers);

    const bool is_atomic = request.kind == ResponderResources::Kind::atomic;
    headers.opcode = opcode_of(qp_.service, is_atomic ? Code::atomic_acknowledge : Code::read_response_only);
    headers.psn = response.next;
    headers.swap_or_add = request.value;
    const Result<Bytes> payload = burst_.begin(headers, 0);
    if (payload)
        burst_.commit(headers, 0);
    return payload.reason();
}

Reason PacketBuilder::add_read_response(const ResponderResources& resources,
                                        ResponderResources::Response response, Headers headers)
{
    constexpr MessageCodes codes{Code::read_response_first, Code::read_response_middle,
                                 Code::read_response_last, Code::read_response_only};
    const ResponderResources::Request& request = resources.request_of(response);
    // A duplicate has not been through the checks of a new request.
    if (!qp_.allows(right::remote_read))
        return Reason::qp_rights;
    Accessor who = qp_.accessor;
    if (qp_.service == Service::xrc) {
        const Ref<SharedReceiveQueue> srq = find_xrc_srq(qp_, request.xrc_srq);
        if (!srq)
            return Reason::no_such_srq;
        who.domain = srq->domain();
    }

    while (response.length != 0 && !burst_.full()) {
        const u32 size_before = burst_.size();
        const u32 size = std::min(response.length, qp_.attributes.mtu);
        headers.opcode = opcode_of(qp_.service, codes.at(!response.begun, size == response.length));
        headers.psn = response.next;
        Result<Bytes> payload = burst_.begin(headers, size);
        if (!payload)
            return payload.reason();
        // The key may have been invalidated since the last packet.
        Reason reason =
            turn_.lease.acquire(request.key, who, {response.address, response.length}, right::remote_read);
        if (!failed(reason))
            reason = turn_.lease.read(*payload);
        if (failed(reason))
            return reason;
        burst_.commit(headers, size);

        if (const u32 left = resources.packets_left(response); left > 2) {
            headers.opcode = opcode_of(qp_.service, codes.middle);
            headers.psn = response.next + 1;
            reason = burst_.add_middle_packets(headers, left - 2);
        }
        if (failed(reason))
            return reason;
        resources.advance(response, burst_.size() - size_before);
    }
    return Reason::none;
}

} // namespace rxe
