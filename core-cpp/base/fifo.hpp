// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A first-in, first-out queue that takes memory only as it fills. Its user bounds it, to 32,768 elements or
// fewer.
#pragma once

#include "base/owned.hpp"

namespace rxe {

template <typename T>
class Fifo {
    static_assert(std::is_trivially_copyable_v<T>);

public:
    u32 size() const { return size_; }
    bool empty() const { return size_ == 0; }

    // Element 0 is the oldest.
    T& operator[](u32 index) const
    {
        RXE_ASSERT(index < size_);
        return elements_.get()[(oldest_ + index) & (capacity_ - 1)];
    }
    T& newest() const { return (*this)[size_ - 1]; }

    // Atomic. Makes sure of room for one push().
    [[nodiscard]] bool reserve() { return size_ != capacity_ || grow(); }
    void push(const T& element)
    {
        RXE_ASSERT(size_ != capacity_);
        (*this)[size_++] = element;
    }
    // The same need for room. Later elements move back.
    void insert(u32 index, const T& element)
    {
        push(element);
        for (u32 to = size_ - 1; to != index; --to)
            (*this)[to] = (*this)[to - 1];
        (*this)[index] = element;
    }
    void erase(u32 index)
    {
        for (; index != 0; --index)
            (*this)[index] = (*this)[index - 1];
        pop();
    }
    void pop()
    {
        RXE_ASSERT(!empty());
        ++oldest_;
        --size_;
    }
    void clear() { size_ = 0; }

    // The index of the first element for which `is_before` is false. All those for which it is true come
    // first.
    template <typename Predicate>
    u32 partition_point(Predicate is_before) const
    {
        u32 low = 0;
        for (u32 high = size_; low != high;) {
            const u32 middle = (low + high) / 2;
            if (is_before((*this)[middle]))
                low = middle + 1;
            else
                high = middle;
        }
        return low;
    }

private:
    [[gnu::cold]] bool grow()
    {
        const u32 capacity = std::max(2 * capacity_, 4);
        Owned<T> larger(static_cast<T*>(rxe_host_alloc_atomic(capacity * sizeof(T))));
        if (!larger)
            return false;
        for (u32 index = 0; index < size_; ++index)
            larger.get()[index] = (*this)[index];
        elements_ = std::move(larger);
        capacity_ = capacity;
        oldest_ = 0;
        return true;
    }

    Owned<T> elements_;
    u16 capacity_ = 0; // a power of two
    u16 oldest_ = 0;
    u16 size_ = 0;
};

} // namespace rxe
