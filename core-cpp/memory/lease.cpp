// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "memory/lease.hpp"

namespace rxe {
namespace {

// Calls `visit(segments, part)` for each part of `size` bytes at `offset` in the segments. The part is a
// range of the first of those that it is given.
template <typename Visit>
Reason for_each_part(Segments segments, u32 offset, u32 size, Visit visit)
{
    for (; size != 0; segments = segments.subspan(1)) {
        RXE_ASSERT(!segments.empty());
        if (offset >= segments[0].length) {
            offset -= segments[0].length;
            continue;
        }
        const u32 part = std::min(size, segments[0].length - offset);
        if (const Reason reason = visit(segments, Range{offset, part}); failed(reason))
            return reason;
        size -= part;
        offset = 0;
    }
    return Reason::none;
}

} // namespace

[[gnu::noinline]] Reason Lease::hold_anew(Key key, const Accessor& who, Rights wanted)
{
    release();
    Ref<MemoryKey> mkey = keys_.find(key.index());
    if (!mkey)
        return Reason::unknown_key;
    if (const Reason reason = mkey->admit(key, who, wanted); failed(reason))
        return reason;
    memory_ = &mkey->memory();
    mkey_ = std::move(mkey);
    key_ = key;
    wanted_ = wanted;
    who_ = who;
    return Reason::none;
}

Result<Range> Lease::extent_of(Key key, const Accessor& who, Rights wanted)
{
    if (const Reason reason = hold(key, who, wanted); failed(reason))
        return reason;
    return mkey_->extent();
}

void Lease::release()
{
    if (!mkey_)
        return;
    if (holds_pages_)
        rxe_host_pages_release(memory_->odp);
    holds_pages_ = false;
    mkey_.reset();
}

[[gnu::noinline]] Result<u8*> Lease::resident_page()
{
    holds_pages_ = holds_pages_ || rxe_host_pages_hold(memory_->odp);
    if (!holds_pages_)
        return Reason::busy;
    const bool write = wanted_.any_of(right::local_write | right::any_remote_change);
    if (void* page = rxe_host_page(memory_->odp, position_, write))
        return static_cast<u8*>(page);
    return pager_.miss({memory_->odp, position_, write}, std::min(ahead_, left_in_key()));
}

Result<Bytes> Lease::next(u32 limit)
{
    RXE_ASSERT(mkey_ && limit != 0 && limit <= std::min(ahead_, left_in_key()));
    u8* start = nullptr;
    u64 size = limit;
    if (memory_->kind == RXE_MEMORY_PAGES || memory_->kind == RXE_MEMORY_ON_DEMAND) {
        Result<u8*> page = memory_->kind == RXE_MEMORY_PAGES
                               ? static_cast<u8*>(memory_->pages[position_ >> memory_->page_shift])
                               : resident_page();
        if (!page)
            return page.reason();
        const u64 page_size = u64{1} << memory_->page_shift;
        const u64 in_page = position_ & (page_size - 1);
        start = *page + in_page;
        size = std::min(size, page_size - in_page);
    } else if (memory_->kind == RXE_MEMORY_LINEAR) {
        start = static_cast<u8*>(memory_->base) + position_;
    } else {
        start = reinterpret_cast<u8*>(position_); // NOLINT(performance-no-int-to-ptr): a DMA address
    }
    position_ += size;
    ahead_ -= size;
    return Bytes(start, size);
}

Reason Lease::read(Bytes into)
{
    while (!into.empty()) {
        Result<Bytes> part = next(into.size());
        if (!part)
            return part.reason();
        simd_.copy(into.data(), part->data(), part->size());
        into = into.subspan(part->size());
    }
    return Reason::none;
}

Reason Lease::write(ConstBytes from)
{
    while (!from.empty()) {
        Result<Bytes> part = next(from.size());
        if (!part)
            return part.reason();
        simd_.copy(part->data(), from.data(), part->size());
        from = from.subspan(part->size());
    }
    return Reason::none;
}

u32 Lease::copy_from(Lease& source, u32 size)
{
    return simd_.run([this, &source, size](rxe_simd level) {
        Bytes from;
        Bytes to;
        u32 done = 0;
        while (done != size) {
            if (from.empty())
                from = source.next_in_any_segment(size - done);
            if (to.empty() && !from.empty())
                to = next_in_any_segment(size - done);
            if (from.empty() || to.empty())
                break;
            const u32 step = std::min(from.size(), to.size());
            copy(level, to.data(), from.data(), step);
            from = from.subspan(step);
            to = to.subspan(step);
            done += step;
        }
        return done;
    });
}

Result<ConstBytes> Lease::borrow(Bytes room)
{
    Result<Bytes> part = next(room.size());
    if (!part)
        return part.reason();
    if (part->size() == room.size())
        return ConstBytes(*part);
    simd_.copy(room.data(), part->data(), part->size());
    if (const Reason reason = read(room.subspan(part->size())); failed(reason))
        return reason;
    return ConstBytes(room);
}

Result<ConstBytes> Lease::borrow(Segments segments, const Accessor& who, u32 offset, Bytes room)
{
    while (!segments.empty() && offset >= segments[0].length) {
        offset -= segments[0].length;
        segments = segments.subspan(1);
    }
    if (room.empty() || room.size() > segments[0].length - offset) {
        if (const Reason reason = gather(segments, who, offset, room); failed(reason))
            return reason;
        return ConstBytes(room);
    }
    if (const Reason reason = acquire_segment(segments, who, {offset, room.size()}, right::local_read);
        failed(reason))
        return reason;
    return borrow(room);
}

// Puts the cursor at `part` of the first segment. All the rest of a source is checked, so a segment that
// overruns its region sends nothing. Of a target only the part is, since a buffer may be longer than its
// message.
Reason Lease::acquire_segment(Segments segments, const Accessor& who, Range part, Rights wanted)
{
    const rxe_segment& segment = segments[0];
    const u64 rest = segment.length - part.start;
    if (segment.addr + part.start < segment.addr)
        return Reason::region_bounds;
    const Range checked{segment.addr + part.start, wanted == right::local_write ? part.length : rest};
    if (const Reason reason = acquire(Key(segment.key), who, checked, wanted); failed(reason))
        return reason;
    ahead_ = rest;
    later_segments_ = segments.subspan(1);
    return Reason::none;
}

// Like next(), but it moves on at the end of a segment. Returns nothing in place of a refusal.
Bytes Lease::next_in_any_segment(u32 limit)
{
    if (!mkey_ || !mkey_->is_valid())
        return {};
    while (ahead_ == 0) {
        if (later_segments_.empty())
            return {};
        const rxe_segment& segment = later_segments_[0];
        const Segments later = later_segments_.subspan(1);
        // Most lists have one key. A buffer that overruns it is left to the checks of a single packet.
        const Range range{segment.addr, segment.length};
        if (failed(Key(segment.key) == key_ ? seek(range)
                                            : acquire(Key(segment.key), Accessor(who_), range, wanted_)))
            return {};
        later_segments_ = later;
    }
    limit = std::min<u64>({limit, ahead_, left_in_key()});
    if (limit == 0)
        return {};
    Result<Bytes> part = next(limit);
    return part ? *part : Bytes{};
}

[[gnu::flatten]] Reason Lease::gather(Segments segments, const Accessor& who, u32 offset, Bytes into)
{
    return for_each_part(segments, offset, into.size(), [&](Segments rest, Range part) {
        const Bytes place = into.first(part.length);
        into = into.subspan(part.length);
        const Reason reason = acquire_segment(rest, who, part, right::local_read);
        return failed(reason) ? reason : read(place);
    });
}

[[gnu::flatten]] Reason Lease::scatter(Segments segments, const Accessor& who, u32 offset, ConstBytes from)
{
    return for_each_part(segments, offset, from.size(), [&](Segments rest, Range part) {
        const ConstBytes bytes = from.first(part.length);
        from = from.subspan(part.length);
        const Reason reason = acquire_segment(rest, who, part, right::local_write);
        return failed(reason) ? reason : write(bytes);
    });
}

// Returns null if the bytes go on in another page.
Result<u8*> Lease::Stream::take_contiguous(u32 size)
{
    if (at_ == end_) {
        Result<Bytes> part = lease_.next(unclaimed_);
        if (!part)
            return part.reason();
        unclaimed_ -= part->size();
        at_ = part->data();
        end_ = at_ + part->size();
    }
    return size <= end_ - at_ ? std::exchange(at_, at_ + size) : nullptr;
}

Reason Lease::Stream::read(rxe_simd level, Bytes into)
{
    Result<u8*> memory = take_contiguous(into.size());
    if (!memory)
        return memory.reason();
    if (!*memory)
        return read_across(into);
    copy_apart(level, into.data(), *memory, into.size());
    return Reason::none;
}

Reason Lease::Stream::write(rxe_simd level, ConstBytes from)
{
    Result<u8*> memory = take_contiguous(from.size());
    if (!memory)
        return memory.reason();
    if (!*memory)
        return write_across(from);
    copy_apart(level, *memory, from.data(), from.size());
    return Reason::none;
}

[[gnu::noinline]] Reason Lease::Stream::read_across(Bytes into)
{
    const u32 here = end_ - at_;
    lease_.simd_.copy(into.data(), std::exchange(at_, end_), here);
    unclaimed_ -= into.size() - here;
    return lease_.read(into.subspan(here));
}

[[gnu::noinline]] Reason Lease::Stream::write_across(ConstBytes from)
{
    const u32 here = end_ - at_;
    lease_.simd_.copy(std::exchange(at_, end_), from.data(), here);
    unclaimed_ -= from.size() - here;
    return lease_.write(from.subspan(here));
}

} // namespace rxe
