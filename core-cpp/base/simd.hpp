// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A section in which vector instructions may be used. It is begun on first need, so a burst pays for one.
#pragma once

#include "base/types.hpp"

namespace rxe {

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

private:
    rxe_simd level_ = RXE_SIMD_NONE;
};

} // namespace rxe
