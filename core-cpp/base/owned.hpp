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

private:
    Owned<T> elements_;
    u64 size_ = 0;
};

} // namespace rxe
