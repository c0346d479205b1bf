// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The engine is compiled for ThreadSanitizer, so it reports every access. This file takes the place of
// that sanitizer's runtime. There is one thread, so its atomic operations need not be atomic.
#include "sharing/footprint.h"

#include <algorithm>
#include <utility>

#include "support/cpu.h"

namespace native {
namespace {

constexpr u64 cache_line = 64;
Watch* watching = nullptr;

template <typename T>
T& access(T* address, bool write)
{
    if (watching != nullptr)
        watching->note(address, write);
    return *address;
}

} // namespace

u32 Footprint::conflicts_with(const Footprint& other) const
{
    return std::count_if(touched.begin(), touched.end(), [&](u64 line) {
        return other.written.contains(line) || (written.contains(line) && other.touched.contains(line));
    });
}

Watch::Watch(World& world)
{
    world.on_allocate = [this](const void* memory, u64 size) {
        allocation_ends_[reinterpret_cast<u64>(memory)] = reinterpret_cast<u64>(memory) + size;
    };
    world.on_unlock = [](const rxe_lock* lock) { access(lock, true); };
}

Footprint Watch::footprint_of(u32 cpu, const std::function<void()>& work)
{
    this_cpu().number = cpu;
    watching = this;
    work();
    watching = nullptr;
    return std::exchange(footprint_, {});
}

void Watch::note(const volatile void* address, bool write)
{
    const auto at = reinterpret_cast<u64>(address);
    const auto above = allocation_ends_.upper_bound(at);
    if (above == allocation_ends_.begin() || at >= std::prev(above)->second)
        return;
    footprint_.touched.insert(at / cache_line);
    if (write)
        footprint_.written.insert(at / cache_line);
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
#define PLAIN_ACCESSES(kind, bytes) \
    void __tsan_##kind##read##bytes(u8* at) { access(at, false); } \
    void __tsan_##kind##write##bytes(u8* at) { access(at, true); }

#define ATOMIC_ACCESSES(bits, T) \
    T __tsan_atomic##bits##_load(T* at) { return access(at, false); } \
    void __tsan_atomic##bits##_store(T* at, T value) { access(at, true) = value; } \
    T __tsan_atomic##bits##_exchange(T* at, T value) { return std::exchange(access(at, true), value); } \
    T __tsan_atomic##bits##_fetch_add(T* at, T value) { return std::exchange(access(at, true), *at + value); } \
    T __tsan_atomic##bits##_fetch_sub(T* at, T value) { return std::exchange(access(at, true), *at - value); } \
    T __tsan_atomic##bits##_compare_exchange_val(T* at, T expected, T value) \
    { return std::exchange(access(at, true), *at == expected ? value : *at); }

extern "C" {
void __tsan_init() {}
void __tsan_func_entry() {}
void __tsan_func_exit() {}
void __tsan_atomic_thread_fence() {}
PLAIN_ACCESSES(, 1) PLAIN_ACCESSES(, 2) PLAIN_ACCESSES(, 4) PLAIN_ACCESSES(, 8) PLAIN_ACCESSES(, 16)
PLAIN_ACCESSES(unaligned_, 2) PLAIN_ACCESSES(unaligned_, 4) PLAIN_ACCESSES(unaligned_, 8)
PLAIN_ACCESSES(unaligned_, 16)
ATOMIC_ACCESSES(8, u8) ATOMIC_ACCESSES(32, u32) ATOMIC_ACCESSES(64, u64)

// Later compilers name these in place of the library's.
void* __tsan_memcpy(u8* to, const u8* from, u64 size) { return __builtin_memcpy(&access(to, true), from, size); }
void* __tsan_memmove(u8* to, const u8* from, u64 size) { return __builtin_memmove(&access(to, true), from, size); }
void* __tsan_memset(u8* to, int value, u64 size) { return __builtin_memset(&access(to, true), value, size); }
}
// clang-format on
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming)

} // namespace native
