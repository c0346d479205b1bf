// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a key names: a region or a window, and the one check of every access through it.
//
// A lease is a reference to the memory key's table slot. Its holder reads the attributes without a lock,
// after it has seen the state `valid`. So the attributes change only after the state has left `valid` and
// every earlier reference has been dropped.
#pragma once

#include "base/table.hpp"

struct rxe_engine_key {};

namespace rxe {

class QueuePair;

struct Accessor {
    Domain domain = Domain::none; // the QP's, or its SRQ's
    Identity qp = Identity::none;
};

struct BindRequest {
    Range range;
    Key region;
    Key window;
    Key new_key;
    Rights rights;
};

class MemoryKey : public rxe_engine_key, Immovable {
public:
    enum class Kind : u8 { region, fast_region, window_type1, window_type2 };

    // The memory key starts out invalid.
    MemoryKey(Kind kind, Domain domain, const Table<MemoryKey>& table);

    static Errno check_registration(Rights rights, const rxe_memory& memory);

    Key key() const { return Key(key_.load(std::memory_order_relaxed)); }
    void set_key(Key key) { key_.store(key.value(), std::memory_order_relaxed); }

    // Under a reference to the memory key:

    // Checks everything but the range.
    Reason admit(Key key, const Accessor& who, Rights wanted) const;
    bool is_valid() const { return state_.load() == State::valid; }
    // These need a successful admit().
    Range extent() const { return {memory_.iova, memory_.length}; }
    Reason out_of_bounds() const { return is_window() ? Reason::window_bounds : Reason::region_bounds; }
    const rxe_memory& memory() const { return memory_; }

    // Work requests. They answer `busy` until other leases have ended, and are then to be repeated.
    static Reason invalidate(const Table<MemoryKey>& table, const Table<QueuePair>& qps, Key key,
                             const Accessor& who, bool remote);
    static Reason bind(const Table<MemoryKey>& table, const BindRequest& request, const Accessor& who);
    static Reason register_fast(const Table<MemoryKey>& table, Key key, Rights rights,
                                const rxe_memory& memory, const Accessor& who);

    // These sleep.
    Errno set_attributes(Domain domain, Rights rights, const rxe_memory& memory);
    // Before and after the memory key is removed from its table.
    Errno begin_destroy();
    void finish_destroy();

private:
    enum class State : u8 {
        invalid,
        valid,
        closing,  // invalid, but leases may remain
        changing, // being registered anew; accesses wait
    };

    bool is_window() const { return kind_ >= Kind::window_type1; }
    Reason missing_right(Rights wanted) const;
    Reason check_bind(const BindRequest& request, const Accessor& who) const;
    Reason add_window(const BindRequest& request, const Accessor& who);
    void remove_window();
    void open_window(MemoryKey& region, const BindRequest& request, const Accessor& who);
    Reason close(const Ref<MemoryKey>& self);
    void open(Rights rights, const rxe_memory& memory);
    void detach_from_region();

    // An access to a region reads only these, which fill one cache line.
    const Kind kind_;
    std::atomic<State> state_{State::invalid};
    std::atomic<u32> key_{0};
    Domain domain_;
    Rights rights_;
    rxe_memory memory_{}; // a window's is its part of the region's

    Identity binder_ = Identity::none; // of a type 2 window
    const Table<MemoryKey>& table_;
    Lock lock_;                   // serialises changes
    u32 windows_ = 0;             // bound to this region
    MemoryKey* region_ = nullptr; // that this window is bound to
};

} // namespace rxe
