// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Which QPs are attached to which multicast groups.
#pragma once

#include "base/owned.hpp"
#include "base/sync.hpp"
#include "wire/network.hpp"

namespace rxe {

class MulticastGroups : Immovable {
public:
    struct Members {
        u32 count = 0;
        std::array<u32, RXE_MAX_GROUP_QPS> numbers{};

        std::span<const u32> all() const { return std::span(numbers).first(count); }
    };

    explicit MulticastGroups(rxe_dev* host) : host_(host) {}

    // These two sleep, and are never called at the same time.
    Errno attach(const Gid& address, u32 qp);
    Errno detach(const Gid& address, u32 qp);

    Members members_of(const Gid& address);

private:
    struct Group {
        Gid address;
        Members members;
        Owned<Group> next;
    };

    // The link that holds the group, or the empty one where it would go.
    Owned<Group>& link_to(const Gid& address);

    rxe_dev* const host_;
    Lock lock_{RXE_LOCK_GROUPS}; // keeps lookups away from changes
    u32 count_ = 0;
    std::array<Owned<Group>, 256> buckets_;
};

} // namespace rxe
