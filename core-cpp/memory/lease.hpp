// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The only way to registered memory: a checked range, and a cursor that moves through it.
//
// A lease keeps its memory key from one packet to the next, so a burst pays for one lookup, but every
// acquire() checks that the key is still valid. It must be released before the host's network stack is
// entered.
#pragma once

#include "base/simd.hpp"
#include "memory/memory_key.hpp"
#include "memory/pager.hpp"

namespace rxe {

class Lease : Immovable {
public:
    class Stream;

    Lease(const Table<MemoryKey>& keys, Pager& pager, Simd& simd) : keys_(keys), pager_(pager), simd_(simd) {}
    ~Lease() { release(); }

    // Checks an access, and puts the cursor at the start of `range`.
    Reason acquire(Key key, const Accessor& who, Range range, Rights wanted)
    {
        if (const Reason reason = hold(key, who, wanted); failed(reason))
            return reason;
        later_segments_ = {};
        return seek(range);
    }

    // All that the key reaches.
    Result<Range> extent_of(Key key, const Accessor& who, Rights wanted);

    void release();

    // How many more bytes at the cursor the same access covers: the rest of the range, or of the segment.
    u64 room() const { return mkey_ && mkey_->is_valid() ? std::min(ahead_, left_in_key()) : 0; }

    // These move the cursor, and stay within room().
    Reason read(Bytes into);
    Reason write(ConstBytes from);
    // Like read(), but bytes that are contiguous stay where they are, and last until the lease changes.
    Result<ConstBytes> borrow(Bytes room);
    // The contiguous bytes at the cursor, at most `limit` of them.
    Result<Bytes> next(u32 limit);

    // This goes on through the later segments of either lease, and checks each as it comes to it. Returns how
    // many bytes it moved before one was refused.
    u32 copy_from(Lease& source, u32 size);

    // Moves bytes at `offset` in a work request's segments, which must be long enough.
    Reason gather(Segments segments, const Accessor& who, u32 offset, Bytes into);
    Result<ConstBytes> borrow(Segments segments, const Accessor& who, u32 offset, Bytes room);
    Reason scatter(Segments segments, const Accessor& who, u32 offset, ConstBytes from);

private:
    Reason hold(Key key, const Accessor& who, Rights wanted)
    {
        const bool same = mkey_ && key == key_ && wanted == wanted_ && who.domain == who_.domain;
        return same && mkey_->is_valid() ? Reason::none : hold_anew(key, who, wanted);
    }
    Reason seek(Range range)
    {
        if (!mkey_->extent().contains(range))
            return mkey_->out_of_bounds();
        position_ = memory_->offset + (range.start - memory_->iova);
        ahead_ = range.length;
        return Reason::none;
    }
    Reason hold_anew(Key key, const Accessor& who, Rights wanted);
    Reason acquire_segment(Segments segments, const Accessor& who, Range part, Rights wanted);
    Bytes next_in_any_segment(u32 limit);
    Result<u8*> resident_page();
    u64 left_in_key() const { return memory_->length - (position_ - memory_->offset); }

    const Table<MemoryKey>& keys_;
    Pager& pager_;
    Simd& simd_;

    Ref<MemoryKey> mkey_;
    const rxe_memory* memory_ = nullptr;
    Key key_;
    Rights wanted_;
    Accessor who_;
    bool holds_pages_ = false;

    u64 position_ = 0; // counted as rxe_memory::offset is
    u64 ahead_ = 0;    // to the end of the range or segment
    Segments later_segments_;
};

// Moves `size` bytes at a lease's cursor to or from many packets, and asks the lease only once for each page.
// So the cursor runs ahead, and has to be put anew afterwards.
class Lease::Stream {
public:
    Stream(Lease& lease, u32 size) : lease_(lease), unclaimed_(size) {}

    Reason read(rxe_simd level, Bytes into);
    Reason write(rxe_simd level, ConstBytes from);

private:
    Result<u8*> take_contiguous(u32 size);
    Reason read_across(Bytes into);
    Reason write_across(ConstBytes from);

    Lease& lease_;
    u32 unclaimed_;
    u8* at_ = nullptr;
    u8* end_ = nullptr;
};

} // namespace rxe
