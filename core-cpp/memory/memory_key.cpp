// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "memory/memory_key.hpp"

namespace rxe {
namespace {

bool lacks_local_write(Rights own, Rights granted)
{
    return granted.any_of(right::any_remote_change) && !own.covers(right::local_write);
}

} // namespace

MemoryKey::MemoryKey(Kind kind, Domain domain, const Table<MemoryKey>& table)
    : kind_(kind), domain_(domain), table_(table), lock_(is_window() ? RXE_LOCK_WINDOW : RXE_LOCK_REGION)
{
}

Errno MemoryKey::check_registration(Rights rights, const rxe_memory& memory)
{
    if (lacks_local_write(rights, rights) || Range{memory.iova, memory.length}.wraps())
        return -EINVAL;
    return rights.covers(right::flush_persistent) && !memory.persistent ? -EINVAL : 0;
}

Reason MemoryKey::missing_right(Rights wanted) const
{
    if (wanted == right::local_write)
        return Reason::region_no_local_write;
    if (wanted == right::remote_write)
        return is_window() ? Reason::window_no_write : Reason::region_no_write;
    if (wanted == right::remote_read)
        return is_window() ? Reason::window_no_read : Reason::region_no_read;
    if (wanted == right::remote_atomic)
        return is_window() ? Reason::window_no_atomic : Reason::region_no_atomic;
    return is_window() ? Reason::window_no_flush : Reason::region_no_flush;
}

Reason MemoryKey::admit(Key key, const Accessor& who, Rights wanted) const
{
    if (is_window() && !wanted.any_of(right::any_remote))
        return Reason::window_as_lkey;
    if (const State state = state_.load(); state != State::valid)
        return state == State::changing ? Reason::busy : Reason::invalid_key;
    if (key != this->key())
        return Reason::invalid_key;
    if (who.domain != domain_) // C10-56, C10-76.2.1
        return Reason::wrong_pd;
    if (kind_ == Kind::window_type2 && who.qp != binder_) // o10-37.2.43
        return Reason::window_wrong_qp;
    if (!rights_.covers(wanted)) // C10-57, C10-77
        return missing_right(wanted);
    return Reason::none;
}

void MemoryKey::open(Rights rights, const rxe_memory& memory)
{
    rights_ = rights;
    memory_ = memory;
    if (rights.covers(right::zero_based))
        memory_.iova = 0;
    state_.store(State::valid);
}

void MemoryKey::remove_window()
{
    const Guard guard(lock_);
    --windows_;
}

void MemoryKey::detach_from_region()
{
    if (region_)
        region_->remove_window();
    region_ = nullptr;
}

// Kills the key at once, and succeeds when no lease is left.
Reason MemoryKey::close(const Ref<MemoryKey>& self)
{
    if (state_.load() == State::invalid)
        return Reason::none;
    state_.store(State::closing);
    if (!table_.is_only_reference(self))
        return Reason::busy;
    detach_from_region();
    state_.store(State::invalid);
    return Reason::none;
}

Reason MemoryKey::invalidate(const Table<MemoryKey>& table, const Table<QueuePair>& qps, Key key,
                             const Accessor& who, bool remote)
{
    const Ref<MemoryKey> mkey = table.find(key.index());
    if (!mkey)
        return Reason::unknown_key;
    if (mkey->kind_ == Kind::region || mkey->kind_ == Kind::window_type1) // o10-37.2.26
        return Reason::permanent_key;
    if (who.domain != mkey->domain_)
        return Reason::wrong_pd;

    const Guard guard(mkey->lock_);
    if (mkey->is_valid()) {
        if (key != mkey->key())
            return Reason::invalid_key;
        // Once the QP that bound a window has gone, its PD must have some way to free the window.
        if (mkey->is_window() && who.qp != mkey->binder_ && (remote || qps.is_published(mkey->binder_)))
            return Reason::window_wrong_qp;
        if (remote && !mkey->is_window() && !mkey->rights_.any_of(right::any_remote))
            return Reason::permanent_key;
        if (mkey->windows_ != 0)
            return Reason::region_has_windows;
    }
    return mkey->close(mkey);
}

Reason MemoryKey::check_bind(const BindRequest& request, const Accessor& who) const
{
    if (request.window != key())
        return Reason::invalid_key;
    if (who.domain != domain_)
        return Reason::wrong_pd;
    if (kind_ == Kind::window_type1)
        return request.rights.covers(right::zero_based) ? Reason::bind_flags : Reason::none;
    if (is_valid())
        return Reason::bind_in_use;
    return request.range.length == 0 ? Reason::bind_flags : Reason::none;
}

// Counts one more window on this region, whose attributes then stay as they are.
Reason MemoryKey::add_window(const BindRequest& request, const Accessor& who)
{
    const Guard guard(lock_);
    if (const Reason reason = admit(request.region, who, right::local_read); failed(reason))
        return reason;
    if (!rights_.covers(right::bind) || lacks_local_write(rights_, request.rights))
        return Reason::bind_region_rights;
    if (!extent().contains(request.range))
        return Reason::region_bounds;
    ++windows_;
    return Reason::none;
}

// For a closed window that `region` has counted.
void MemoryKey::open_window(MemoryKey& region, const BindRequest& request, const Accessor& who)
{
    rxe_memory part = region.memory_;
    part.offset += request.range.start - region.memory_.iova;
    part.iova = request.range.start;
    part.length = request.range.length;
    // Only the region knows what its memory can do, so a window's flush rights are a part of the region's.
    const Rights allowed = right::any_remote_change | right::remote_read | right::zero_based |
                           (region.rights_ & right::any_flush);

    region_ = &region;
    binder_ = who.qp;
    set_key(key().with_tag_of(request.new_key));
    open(request.rights & allowed, part);
}

Reason MemoryKey::bind(const Table<MemoryKey>& table, const BindRequest& request, const Accessor& who)
{
    const Ref<MemoryKey> window = table.find(request.window.index());
    if (!window || !window->is_window())
        return Reason::unknown_key;

    const Guard guard(window->lock_);
    if (const Reason reason = window->check_bind(request, who); failed(reason))
        return reason;
    if (request.range.length == 0) {
        const Reason reason = window->close(window);
        if (!failed(reason))
            window->set_key(window->key().with_tag_of(request.new_key));
        return reason;
    }

    // Every check comes before the old binding is closed, so that a refused bind leaves it in place.
    const Ref<MemoryKey> region = table.find(request.region.index());
    if (!region || region->is_window())
        return Reason::unknown_key;
    if (const Reason reason = region->add_window(request, who); failed(reason))
        return reason;
    const Reason reason = window->close(window);
    if (failed(reason))
        region->remove_window();
    else
        window->open_window(*region, request, who);
    return reason;
}

Reason MemoryKey::register_fast(const Table<MemoryKey>& table, Key key, Rights rights,
                                const rxe_memory& memory, const Accessor& who)
{
    const Ref<MemoryKey> region = table.find(key.index());
    if (!region || region->kind_ != Kind::fast_region)
        return Reason::unknown_key;
    if (who.domain != region->domain_)
        return Reason::wrong_pd;

    const Guard guard(region->lock_);
    if (region->is_valid())
        return Reason::region_in_use;
    if (rights.covers(right::flush_persistent) && !memory.persistent)
        return Reason::region_no_flush;
    if (const Reason reason = region->close(region); failed(reason))
        return reason;
    region->set_key(key);
    region->open(rights, memory);
    return Reason::none;
}

Errno MemoryKey::set_attributes(Domain domain, Rights rights, const rxe_memory& memory)
{
    if (kind_ != Kind::region)
        return -EINVAL;
    if (const Errno error = check_registration(rights, memory))
        return error;
    for (;; rxe_host_pause()) {
        const AtomicSection atomic;
        const Ref<MemoryKey> self = table_.find(key().index());
        const Guard guard(lock_);
        if (windows_ != 0)
            return -EBUSY;
        state_.store(State::changing);
        // A region that is being created is not in the table yet.
        if (!self || table_.is_only_reference(self)) {
            domain_ = domain;
            open(rights, memory);
            return 0;
        }
    }
}

Errno MemoryKey::begin_destroy()
{
    const Guard guard(lock_);
    if (windows_ != 0)
        return -EBUSY;
    state_.store(State::closing);
    return 0;
}

void MemoryKey::finish_destroy()
{
    detach_from_region();
}

} // namespace rxe
