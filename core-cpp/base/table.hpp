// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Objects by 24-bit number: the only way from user space or the wire to an object.
//
// A number is a slot's index and generation under a permutation that is secret to the table, so it is hard
// to guess and a stale one finds nothing. Slots are never freed while the table lives, which lets a lookup
// do without any lock.
//
// CPUs that use one object would all write its count of references. So each CPU has hazard pointers. One
// stands for a reference to any slot. Beside them the CPU notes the slots that it found last, which spares it
// the search.
#pragma once

#include "base/numbers.hpp"
#include "base/owned.hpp"
#include "base/sync.hpp"

namespace rxe {

// A number with its slot's whole generation above it.
enum class Identity : u64 { none = 0 };

class Slots : Immovable {
public:
    // How often an object is asked whether it is still referred to. Asking looks at every CPU's hazard
    // pointers, so the references to one that is asked often are all counted in its slot.
    enum class Asked : u8 { rarely, often };

    // A cache line each, so that CPUs using different objects share nothing.
    struct alignas(cache_line) Slot {
        std::atomic<u32> references;
        std::atomic<u32> number; // 0 while nothing is published
        std::atomic<Asked> asked;
        void* object;
        u32 generation;
        u32 next_free;
    };

    struct Reference {
        Slot* slot = nullptr;
        std::atomic<u32>* count = nullptr; // the slot's or a hazard pointer's
    };

    // Each slot is followed by `spare_lines` cache lines for its object.
    explicit Slots(u32 spare_lines) : lines_per_slot_(1 + spare_lines) {}
    ~Slots();

    // These sleep. The capacity is a power of two.
    [[nodiscard]] bool init(u32 capacity);
    // Returns a number that is not 0, 1 or 0xffffff; or 0 if there is no room.
    u32 reserve();
    void* spare_room(u32 number) const { return &at(index_of(number)) + 1; }
    void publish(u32 number, void* object, Asked asked);
    // Returns once no reference to the object is left.
    void remove(u32 number);

    // Takes a reference, unless the number names nothing.
    Reference find(u32 number) const;
    u32 references_to(const Slot& slot) const;
    // Walks over the published numbers, from a cursor of 0. Returns 0 at the end.
    u32 next_number(u32& cursor) const;

    // For a reserved number. Unlike the number, the result never names a later object.
    Identity identity_of(u32 number) const;
    bool is_published(Identity identity) const;

private:
    struct Hazard {
        std::atomic<u32> references; // 0 or 1
        std::atomic<Slot*> slot;     // stays when the hazard pointer is left
    };
    // Two, because a copy on one host holds both its source's key and its target's.
    struct alignas(cache_line) Hazards : std::array<Hazard, 2> {
        std::array<std::atomic<Slot*>, 16> recent; // by the number's low bits
        std::array<u8, 96> padding;
    };
    static_assert(std::has_single_bit(sizeof(Hazards)), "the host aligns only such sizes");

    static constexpr u32 slots_per_chunk = 64;
    // While the table has room, this many other numbers are given out before one comes back.
    static constexpr u32 reuse_distance = 1'000'000;

    Slot* search(u32 number) const;
    u32 take_index();
    bool add_chunk(u32 index);
    Slot& at(u32 index) const;
    u32 index_of(u32 number) const;
    u32 scramble(u32 plain) const;

    std::array<u64, 4> secrets_{};
    const u32 lines_per_slot_;
    u32 capacity_ = 0;
    u32 quarantine_ = 0; // a freed slot waits behind this many others
    Array<std::atomic<Slot*>> chunks_;
    Array<Hazards> hazards_;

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
    explicit Ref(Slots::Reference held) : held_(held) {}
    Ref(Ref&& other) noexcept : held_(std::exchange(other.held_, {})) {}
    Ref& operator=(Ref&& other) noexcept
    {
        std::swap(held_, other.held_);
        return *this;
    }
    ~Ref() { reset(); }

    void reset()
    {
        if (held_.slot)
            held_.count->fetch_sub(1);
        held_.slot = nullptr;
    }

    explicit operator bool() const { return held_.slot != nullptr; }
    T& operator*() const { return *static_cast<T*>(held_.slot->object); }
    T* operator->() const { return &**this; }
    const Slots::Slot& slot() const { return *held_.slot; }

private:
    Slots::Reference held_;
};

template <typename T>
class Table : Slots {
public:
    Table() : Slots(0) {}

    using Slots::identity_of;
    using Slots::init;
    using Slots::is_published;
    using Slots::next_number;
    using Slots::remove;
    using Slots::reserve;

    void publish(u32 number, T& object, Asked asked = Asked::rarely)
    {
        Slots::publish(number, &object, asked);
    }
    Ref<T> find(u32 number) const { return Ref<T>(Slots::find(number)); }
    bool is_only_reference(const Ref<T>& ref) const { return references_to(ref.slot()) == 1; }
};

// A table of small constant values. Each lies beside its slot, so a lookup waits for memory once, not twice.
template <typename T>
class ValueTable : Slots {
    static_assert(sizeof(T) <= cache_line && std::is_trivially_destructible_v<T>);

public:
    ValueTable() : Slots(1) {}

    using Slots::init;
    using Slots::remove;

    // Returns the value's number, or 0 if there is no room.
    u32 add(const T& value)
    {
        const u32 number = reserve();
        if (number != 0)
            publish(number, new (spare_room(number)) T(value), Asked::rarely);
        return number;
    }
    Ref<const T> find(u32 number) const { return Ref<const T>(Slots::find(number)); }
};

} // namespace rxe
