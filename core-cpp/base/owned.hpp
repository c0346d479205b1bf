// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Objects and arrays in the host's memory. Allocating may sleep, and yields null when it fails.
#pragma once

#include <memory>
#include <new>

#include "base/types.hpp"

namespace rxe {

struct HostDelete {
    template <typename T>
    void operator()(T* object) const
    {
        object->~T();
        rxe_host_free(object);
    }
};

template <typename T>
using Owned = std::unique_ptr<T, HostDelete>;

template <typename T, typename... Arguments>
Owned<T> make(Arguments&&... arguments)
{
    void* memory = rxe_host_alloc(sizeof(T));
    return Owned<T>(memory ? new (memory) T(std::forward<Arguments>(arguments)...) : nullptr);
}

// A fixed number of zeroed elements.
template <typename T>
class Array {
    static_assert(std::is_trivially_destructible_v<T>);

public:
    [[nodiscard]] bool allocate(u64 size)
    {
        elements_.reset(size != 0 ? static_cast<T*>(rxe_host_alloc(size * sizeof(T))) : nullptr);
        size_ = elements_ ? size : 0;
        return size_ == size;
    }

    u64 size() const { return size_; }
    T* data() const { return elements_.get(); }
    T& operator[](u64 index) const
    {
        RXE_ASSERT(index < size_);
        return elements_.get()[index];
    }

    void swap(Array& other)
    {
        elements_.swap(other.elements_);
        std::swap(size_, other.size_);
    }

private:
    Owned<T> elements_;
    u64 size_ = 0;
};

// A first-in, first-out queue, whose capacity is a power of two.
template <typename T>
class Fifo {
public:
    [[nodiscard]] bool allocate(u32 at_least)
    {
        return elements_.allocate(at_least ? std::bit_ceil(at_least) : 0);
    }
    // Exchanges the storage of two queues, and leaves this one empty.
    void adopt(Fifo& other)
    {
        elements_.swap(other.elements_);
        clear();
    }

    u32 size() const { return size_; }
    bool empty() const { return size_ == 0; }
    bool full() const { return size_ == elements_.size(); }

    // Element 0 is the oldest.
    T& operator[](u32 index) const { return elements_[(oldest_ + index) & (elements_.size() - 1)]; }
    T& newest() const { return (*this)[size_ - 1]; }

    void push(const T& element)
    {
        RXE_ASSERT(!full());
        (*this)[size_++] = element;
    }
    void pop()
    {
        RXE_ASSERT(!empty());
        ++oldest_;
        --size_;
    }
    void clear() { size_ = 0; }

private:
    Array<T> elements_;
    u32 oldest_ = 0;
    u32 size_ = 0;
};

} // namespace rxe
