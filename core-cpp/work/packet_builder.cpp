// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/packet_builder.hpp"

#include "work/receive_work.hpp"

namespace rxe {
namespace {

bool may_invalidate_source(const SendWqe& wqe, const Headers& headers)
{
    return headers.layout().has(trait::ieth) &&
           std::any_of(wqe.segments().begin(), wqe.segments().end(), [&](const rxe_segment& segment) {
               return Key(segment.key).index() == Key(headers.immediate).index();
           });
}

} // namespace

Reason PacketBuilder::add_request(const SendWqe& wqe, const Headers& headers, Range bytes,
                                  Burst::Middle middle)
{
    Result<Bytes> place = burst_.begin(headers, bytes.length);
    if (!place)
        return place.reason();
    ConstBytes payload = *place;
    Reason reason = Reason::none;
    if (wqe.is_inline) {
        __builtin_memcpy(place->data(), wqe.inline_bytes() + bytes.start, bytes.length);
    } else if (burst_.is_direct() && !may_invalidate_source(wqe, headers)) {
        Result<ConstBytes> borrowed = turn_.lease.borrow(wqe.segments(), qp_.accessor, bytes.start, *place);
        reason = borrowed.reason();
        payload = *borrowed;
    } else {
        reason = turn_.lease.gather(wqe.segments(), qp_.accessor, bytes.start, *place);
    }
    // An invalidation waits for every lease on its key, which may be left from an earlier request too.
    if (burst_.is_direct() && headers.layout().has(trait::ieth) && payload.data() == place->data())
        turn_.lease.release();
    return failed(reason) ? reason : burst_.commit(headers, payload, middle);
}

// A page of data costs a direct peer far less as one packet than as several.
Reason PacketBuilder::offer_whole(const SendWqe& wqe, const Headers& only)
{
    if (const Reason reason = burst_.prepare(qp_.attributes.mtu); failed(reason))
        return reason;
    // What only a last packet carries must not take effect in a message that is refused before that.
    if (!burst_.takes_whole(wqe.packets) || wqe.is_inline ||
        only.layout().has(trait::immediate | trait::ieth))
        return Reason::none;
    // After any failure here, the packets are tried one by one, and meet it in their turn.
    if (Result<Bytes> room = burst_.begin(only, wqe.length))
        if (Result<ConstBytes> payload = turn_.lease.borrow(wqe.segments(), qp_.accessor, 0, *room))
            burst_.deliver_whole(only, *payload, wqe.packets);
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
    if (count > 1 && count == wqe.packets && wqe.length <= RXE_MAX_MTU && qp_.service == Service::rc) {
        headers.opcode = opcode_of(qp_.service, codes.only);
        headers.psn = psn;
        headers.solicited = may_solicit;
        headers.ack_request = ack_request;
        if (const Reason reason = offer_whole(wqe, headers); failed(reason))
            return reason;
    }
    for (u32 done = burst_.size() - size_before; done != count && !burst_.full();
         done = burst_.size() - size_before) {
        const u32 offset = (first + done) * mtu;
        const bool last = first + done + 1 == wqe.packets;
        headers.opcode = opcode_of(qp_.service, codes.at(first + done == 0, last));
        headers.psn = psn + done;
        headers.solicited = last && may_solicit;
        headers.ack_request = ack_request && done + 1 == count;
        // Those up to the range's last come from the same lease and have a BTH alone, unless they name an XRC
        // SRQ.
        const bool has_middle = done + 2 < count && !wqe.is_inline && qp_.service != Service::xrc;
        const Reason reason =
            add_request(wqe, headers, {offset, last ? wqe.length - offset : mtu},
                        {opcode_of(qp_.service, codes.middle), has_middle ? count - done - 2 : 0});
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
    return add_request(wqe, headers, {0, headers.layout().has(trait::payload) ? wqe.length : 0}, {});
}

Reason PacketBuilder::add_response(const ResponderResources& resources, ResponderResources::Response response)
{
    const ResponderResources::Request& request = resources.request_of(response);
    Headers headers = qp_.headers();
    headers.msn = request.msn;
    if (response.length != 0)
        return add_read_response(resources, response, headers);

    const bool is_atomic = request.kind == ResponderResources::Kind::atomic;
    headers.opcode = opcode_of(qp_.service, is_atomic ? Code::atomic_acknowledge : Code::read_response_only);
    headers.psn = response.next;
    headers.swap_or_add = request.value;
    Result<Bytes> place = burst_.begin(headers, 0);
    return place ? burst_.commit(headers, *place) : place.reason();
}

Reason PacketBuilder::commit_from_lease(const Headers& headers, Bytes place, Burst::Middle middle)
{
    if (!burst_.is_direct()) {
        const Reason reason = turn_.lease.read(place);
        return failed(reason) ? reason : burst_.commit(headers, place, middle);
    }
    Result<ConstBytes> payload = turn_.lease.borrow(place);
    return payload ? burst_.commit(headers, *payload, middle) : payload.reason();
}

Reason PacketBuilder::add_read_response(const ResponderResources& resources,
                                        ResponderResources::Response response, Headers& headers)
{
    constexpr MessageCodes codes = plain_codes(Operation::read_response);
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
        const u32 left = size == response.length ? 1 : resources.packets_left(response);
        const Burst::Middle middle{opcode_of(qp_.service, codes.middle), left - std::min(left, 2U)};
        Result<Bytes> place = burst_.begin(headers, size);
        if (!place)
            return place.reason();
        // The key may have been invalidated since the last packet.
        Reason reason =
            turn_.lease.acquire(request.key, who, {response.address, response.length}, right::remote_read);
        if (!failed(reason))
            reason = commit_from_lease(headers, *place, middle);
        if (failed(reason))
            return reason;
        resources.advance(response, burst_.size() - size_before);
    }
    return Reason::none;
}

} // namespace rxe
