// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/multicast.hpp"

namespace rxe {
namespace {

// The index of `qp`, or the count of members.
u32 position_of(const MulticastGroups::Members& members, u32 qp)
{
    u32 index = 0;
    while (index != members.count && members.numbers[index] != qp)
        ++index;
    return index;
}

} // namespace

Owned<MulticastGroups::Group>& MulticastGroups::link_to(const Gid& address)
{
    Owned<Group>* link = &buckets_[address.hash() >> 56];
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    return *link;
}

Errno MulticastGroups::attach(const Gid& address, u32 qp)
{
    if (!address.is_multicast())
        return -EINVAL;
    Owned<Group>& link = link_to(address);
    if (!link) {
        Owned<Group> group = count_ < RXE_MAX_GROUPS ? make<Group>() : nullptr;
        if (!group)
            return -ENOMEM;
        group->address = address;
        if (const Errno error = rxe_host_group_join(host_, address.bytes()))
            return error;
        ++count_;
        const Guard guard(lock_);
        link = std::move(group);
    }

    const Guard guard(lock_);
    Members& members = link->members;
    if (position_of(members, qp) != members.count) // attaching twice is attaching once
        return 0;
    if (members.count == members.numbers.size())
        return -ENOMEM;
    members.numbers[members.count++] = qp;
    return 0;
}

Errno MulticastGroups::detach(const Gid& address, u32 qp)
{
    Owned<Group>& link = link_to(address);
    const u32 index = link ? position_of(link->members, qp) : 0;
    if (!link || index == link->members.count)
        return -EINVAL;

    Owned<Group> emptied;
    {
        const Guard guard(lock_);
        Members& members = link->members;
        members.numbers[index] = members.numbers[--members.count];
        if (members.count != 0)
            return 0;
        emptied = std::move(link);
        link = std::move(emptied->next);
    }
    --count_;
    rxe_host_group_leave(host_, address.bytes());
    return 0;
}

MulticastGroups::Members MulticastGroups::members_of(const Gid& address)
{
    const Guard guard(lock_);
    const Owned<Group>& group = link_to(address);
    return group ? group->members : Members{};
}

} // namespace rxe
