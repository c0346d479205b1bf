// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "base/simd.hpp"

namespace rxe {

namespace {

constexpr u32 short_step = 256;

// A program on one host may send a buffer to itself.
bool overlap(const u8* one, const u8* other, u32 size)
{
    return reinterpret_cast<u64>(one) - reinterpret_cast<u64>(other) + size < u64{2} * size;
}

#ifdef __x86_64__
constexpr u32 page_size = 4096;
using Lane256 [[gnu::vector_size(32), gnu::aligned(1), gnu::may_alias]] = long long;

template <u32 Size>
[[gnu::target("avx2"), gnu::always_inline]] inline void copy_step(u8* to, const u8* from)
{
#pragma GCC unroll 128
    for (u64 at = 0; at < Size; at += sizeof(Lane256))
        *reinterpret_cast<Lane256*>(to + at) = *reinterpret_cast<const Lane256*>(from + at);
}

// Strictly forwards, and no byte twice: programs poll the last byte of a WRITE, and may then reuse it.
[[gnu::target("avx2")]] void copy_avx2(u8* to, const u8* from, u32 size)
{
    if (size == usual_mtu)
        return copy_step<usual_mtu>(to, from);
    if (size == page_size)
        return copy_step<page_size>(to, from);
    const u8* end = from + size;
    for (const u8* stop = end - size % usual_mtu; from != stop; from += usual_mtu, to += usual_mtu)
        copy_step<usual_mtu>(to, from);
    if (from == end)
        return;
    for (const u8* stop = end - size % short_step; from != stop; from += short_step, to += short_step)
        copy_step<short_step>(to, from);
    if (from != end)
        __builtin_memcpy(to, from, end - from);
}

#endif

} // namespace

void copy_apart([[maybe_unused]] rxe_simd level, u8* to, const u8* from, u32 size)
{
#ifdef __x86_64__
    if (level >= RXE_SIMD_AVX2)
        return copy_avx2(to, from, size);
#endif
    __builtin_memcpy(to, from, size);
}

void copy(rxe_simd level, u8* to, const u8* from, u32 size)
{
    if (overlap(to, from, size))
        __builtin_memmove(to, from, size);
    else
        copy_apart(level, to, from, size);
}

void Simd::copy(u8* to, const u8* from, u32 size)
{
    rxe::copy(size >= short_step ? level() : RXE_SIMD_NONE, to, from, size);
}

} // namespace rxe
