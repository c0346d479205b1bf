// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Objects by 24-bit number: the only way from user space or the wire to an object.
//
// A number is a slot's index and generation under a permutation that is secret to the table, so it is hard
// to guess and a stale one finds nothing. Slots are never freed while the table lives, which lets a lookup
// do without any lock.
#pragma once

#include "base/numbers.hpp"
#include "base/owned.hpp"
#include "base/sync.hpp"

namespace rxe {

class Slots : Immovable {
public:
    // A cache line each, so that CPUs using different objects share nothing.
    struct alignas(64) Slot {
        std::atomic<u32> references;
        std::atomic<u32> number; // 0 while nothing is published
        void* object;
        u32 generation;
        u32 next_free;
    };

    ~Slots();

    // These sleep. The capacity is a power of two.
    [[nodiscard]] bool init(u32 capacity);
    // Returns a number that is not 0, 1 or 0xffffff; or 0 if there is no room.
    u32 reserve();
    void publish(u32 number, void* object);
    // Returns once no reference to the object is left.
    void remove(u32 number);

    // Returns the slot with one more reference, or null.
    Slot* find(u32 number) const;

private:
    static constexpr u32 slots_per_chunk = 64;
    // A freed slot waits behind this many others, so that numbers are not soon reused.
    static constexpr u32 quarantine = 1024;

    u32 take_index();
    bool add_chunk(u32 index);
    Slot& at(u32 index) const;
    u32 index_of(u32 number) const;
    u32 scramble(u32 plain) const;

    std::array<u64, 4> secrets_{};
    u32 capacity_ = 0;
    Array<std::atomic<Slot*>> chunks_;

    Lock lock_{RXE_LOCK_TABLE};
    u32 never_used_ = 0; // the first such index
    u32 free_count_ = 0;
    u32 oldest_free_ = 0;
    u32 newest_free_ = 0;
};

// Keeps an object from being removed. It is held for one burst at most, and never across a sleep.
template <typename T>
class Ref {
public:
    Ref() = default;
    explicit Ref(Slots::Slot* slot) : slot_(slot) {}
    Ref(Ref&& other) noexcept : slot_(std::exchange(other.slot_, nullptr)) {}
    Ref& operator=(Ref&& other) noexcept
    {
        std::swap(slot_, other.slot_);
        return *this;
    }
    ~Ref() { reset(); }

    void reset()
    {
        if (slot_)
            std::exchange(slot_, nullptr)->references.fetch_sub(1);
    }

    explicit operator bool() const { return slot_ != nullptr; }
    T& operator*() const { return *static_cast<T*>(slot_->object); }
    T* operator->() const { return &**this; }
    bool is_only_reference() const { return slot_->references.load() == 1; }

private:
    Slots::Slot* slot_ = nullptr;
};

template <typename T>
class Table : Slots {
public:
    using Slots::init;
    using Slots::remove;
    using Slots::reserve;

    void publish(u32 number, T& object) { Slots::publish(number, &object); }
    Ref<T> find(u32 number) const { return Ref<T>(Slots::find(number)); }
};

} // namespace rxe
