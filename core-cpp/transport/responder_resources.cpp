// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/responder_resources.hpp"

namespace rxe {
namespace {

using ResourceKind = ResponderResources::Kind;

ResourceKind resource_kind_of(const Train& request)
{
    const Operation operation = request.layout().operation;
    if (operation == Operation::read)
        return ResourceKind::read;
    const bool is_atomic = operation == Operation::compare_swap || operation == Operation::fetch_add;
    return is_atomic ? ResourceKind::atomic : ResourceKind::empty;
}

ResponderResources::Response response_to(const Train& request, u32 serial)
{
    const u32 length = resource_kind_of(request) == ResourceKind::read ? request.length : 0;
    return {request.address, length, request.psn, serial, false};
}

} // namespace

void ResponderResources::reset()
{
    requests_.clear();
    responses_.clear();
    answered_ = 0;
    counted_ = 0;
}

bool ResponderResources::continues_read(const Train& request) const
{
    if (requests_.empty() || request.layout().operation != Operation::read)
        return false;
    const Request& newest = requests_.newest();
    return newest.kind == Kind::read && newest.key == request.key && request.address == read_end_ &&
           request.psn == newest.first + newest.packets;
}

// How many of the oldest requests have to make way for `request`.
u32 ResponderResources::to_evict(const Train& request) const
{
    if (counted_ < limit() || requests_.empty() || continues_read(request))
        return requests_.size() == RXE_MAX_READS ? 1 : 0;
    u32 count = 1;
    while (count != requests_.size() && requests_[count].continues)
        ++count;
    return count;
}

bool ResponderResources::has_room_for(const Train& request) const
{
    return limit() != 0 && to_evict(request) <= answered_;
}

Result<ResponderResources::Place> ResponderResources::find_place(const Train& request)
{
    const Place place{to_evict(request), continues_read(request)};
    if (limit() == 0 || place.evictions > answered_)
        return Reason::too_many_reads;
    if ((place.evictions == 0 && !requests_.reserve()) || !responses_.reserve())
        return Reason::no_memory;
    return place;
}

void ResponderResources::evict_oldest()
{
    while (!idle() && responses_[0].serial == oldest_serial_)
        responses_.pop();
    requests_.pop();
    ++oldest_serial_;
    --answered_;
    if (!requests_.empty() && requests_[0].continues)
        requests_[0].continues = false;
    else
        --counted_;
}

void ResponderResources::add(const Train& request, Place place, u32 packets, u32 msn, u64 value)
{
    const bool continues = place.continues;
    for (u32 count = place.evictions; count != 0; --count)
        evict_oldest();
    counted_ += continues ? 0 : 1;
    read_end_ = request.address + request.length;
    responses_.push(response_to(request, oldest_serial_ + requests_.size()));
    requests_.push({request.psn, packets, value, request.key, msn, request.xrc_srq, resource_kind_of(request),
                    continues, 0});
}

Reason ResponderResources::repeat(const Train& duplicate, u32 packets)
{
    for (u32 index = requests_.size(); index-- != 0;) {
        const Request& original = requests_[index];
        if (!Range{0, original.packets}.contains({duplicate.psn.since(original.first), packets}))
            continue;
        if (original.kind != resource_kind_of(duplicate) || original.key != duplicate.key)
            break;
        return queue_again(response_to(duplicate, oldest_serial_ + index));
    }
    return Reason::stale_request;
}

Reason ResponderResources::queue_again(const Response& again)
{
    const Psn first = request_of(again).first;
    const Range wanted{again.next.since(first), packets_left(again)};
    u32 index = responses_.partition_point([&](const Response& response) {
        return response.serial - oldest_serial_ < again.serial - oldest_serial_;
    });
    for (; index != responses_.size() && responses_[index].serial == again.serial; ++index) {
        const Range queued{responses_[index].next.since(first), packets_left(responses_[index])};
        if (queued.contains(wanted))
            return Reason::none;
        // The requester has gone back, and has no use for the rest until it has had this.
        if (wanted.contains(queued)) {
            responses_[index] = again;
            return Reason::none;
        }
        if (wanted.start < queued.start)
            break;
    }
    if (responses_.size() >= max_responses || !responses_.reserve())
        return Reason::no_memory;
    responses_.insert(index, again);
    return Reason::none;
}

u32 ResponderResources::advance(Response& response, u32 packets) const
{
    packets = std::min(packets, packets_left(response));
    const u32 bytes = std::min<u64>(u64{packets} * attributes_.mtu, response.length);
    response.begun = true;
    response.next = response.next + packets;
    response.length -= bytes;
    response.address += bytes;
    return packets;
}

// A response that ends before its request does is a duplicate's, and the first pass may still be under way.
void ResponderResources::mark_answered(const Response& response)
{
    const Request& request = request_of(response);
    if (response.next == request.first + request.packets)
        answered_ = std::max<u32>(answered_, response.serial - oldest_serial_ + 1);
}

void ResponderResources::on_sent(u32 taken, u32 doubtful)
{
    while (taken != 0) {
        const bool ends = taken >= packets_left(responses_[0]);
        taken -= advance(responses_[0], taken);
        if (ends) {
            mark_answered(responses_[0]);
            responses_.pop();
        }
    }
    // They may have arrived, and the requester then has a right to ask for more.
    for (u32 index = 0; doubtful != 0; ++index) {
        Response copy = responses_[index];
        doubtful -= advance(copy, doubtful);
        mark_answered(copy);
    }
}

} // namespace rxe
