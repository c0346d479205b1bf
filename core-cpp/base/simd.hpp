// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A section in which vector instructions may be used. It is begun on first need, so a burst pays for one.
#pragma once

#include "base/types.hpp"

namespace rxe {

// Payloads of this size, that of ordinary Ethernet, are copied and checked without a loop.
constexpr u32 usual_mtu = 1024;

// The two ranges must not overlap.
void copy_apart(rxe_simd level, u8* to, const u8* from, u32 size);
// They may.
void copy(rxe_simd level, u8* to, const u8* from, u32 size);

class Simd : Immovable {
public:
    ~Simd() { end(); }

    rxe_simd level()
    {
        if (level_ == RXE_SIMD_NONE)
            level_ = rxe_host_simd_begin();
        return level_;
    }

    // The host's network stack must not be entered inside a section.
    void end()
    {
        if (level_ != RXE_SIMD_NONE)
            rxe_host_simd_end();
        level_ = RXE_SIMD_NONE;
    }

    void copy(u8* to, const u8* from, u32 size);

    // Returns loop(level()). The loop is compiled for each level that has 256-bit vectors, with all that it
    // calls, so that its steps cost no call and no choice of level. It must not end the section.
    template <typename Loop>
    auto run(Loop loop)
    {
        const rxe_simd best = level();
#ifdef __x86_64__
        if (best == RXE_SIMD_WIDE_CLMUL)
            return run_wide(loop);
        if (best == RXE_SIMD_AVX2)
            return run_avx2(loop);
#endif
        return run_narrow(loop, best);
    }

private:
#ifdef __x86_64__
    template <typename Loop>
    [[gnu::target("avx2,pclmul,vpclmulqdq"), gnu::flatten]] static auto run_wide(Loop loop)
    {
        return loop(RXE_SIMD_WIDE_CLMUL);
    }
    template <typename Loop>
    [[gnu::target("avx2,pclmul"), gnu::flatten]] static auto run_avx2(Loop loop)
    {
        return loop(RXE_SIMD_AVX2);
    }
#endif
    template <typename Loop>
    [[gnu::noinline]] static auto run_narrow(Loop loop, rxe_simd level)
    {
        return loop(level);
    }

    rxe_simd level_ = RXE_SIMD_NONE;
};

} // namespace rxe
