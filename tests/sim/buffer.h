// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A registered range with a margin on each side, and the model of what it may hold.
#pragma once

#include "sim/stage.h"

namespace native::sim {

class Buffer : Pinned {
public:
    Buffer(Stage& stage, const Domain& pd, u32 size, u32 rights);

    u32 size() const { return size_; }
    rxe_segment all() const { return range_; }
    // The whole range in up to three pieces, perhaps with an empty one.
    Segments pieces(Random& random) const;
    // Through a fast registration from now on, which the returned request makes.
    Request register_fast();
    bool is_fast() const { return fast_ != nullptr; }
    // Its region covers the margins too, so that only a window keeps them safe.
    void widen_region();

    // What it holds once every request so far has succeeded.
    const Bytes& planned() const { return planned_; }
    // A request will write these bytes at its start, in whole or in part.
    void plan(const Bytes& bytes);
    // Anything may be left in it, as by a message that was cut short.
    void allow_anything() { anything_ = true; }
    bool starts_with(const Bytes& bytes) const { return memory_->read(margin, bytes.size()) == bytes; }
    Bytes read(u32 length) const { return memory_->read(margin, length); }

    // From now on not a byte may change.
    void freeze() { frozen_ = memory_->bytes(); }
    void deregister();
    // These two register it anew. The second moves it to other pages, which no request may notice.
    void revoke_rights();
    void relocate(Random& random);
    // If it is paged on demand.
    void set_pages(Memory::Page state);
    // Every byte is as it began or as planned, and the margins are as they began.
    void verify(u64 id) const;

private:
    static constexpr u32 margin = 16;

    std::shared_ptr<Memory> new_memory(Random& random, const Bytes& contents) const;

    const Domain& pd_;
    u32 size_;
    u32 rights_;
    u32 first_offset_;
    bool on_demand_;
    bool anything_ = false;
    std::shared_ptr<Memory> memory_;
    std::unique_ptr<Region> region_;
    std::unique_ptr<FastRegion> fast_;
    rxe_segment range_{};
    Bytes original_;
    Bytes planned_;
    Bytes frozen_;
};

} // namespace native::sim
