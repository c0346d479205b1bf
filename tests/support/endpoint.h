// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// All that a program needs to talk: a PD, a CQ, a registered buffer and a QP.
#pragma once

#include "link.h"
#include "qp.h"

namespace native {

struct Endpoint {
    explicit Endpoint(Node& on, const QpOptions& options = {}, u64 buffer_bytes = u64{64} * kib)
        : node(on), pd(on), cq(on, 4 * options.entries, options.kernel ? RXE_CQ_KERNEL : 0),
          buffer(pd, buffer_bytes), qp(pd, cq, options)
    {
    }

    rxe_segment at(u64 offset, u32 length) const { return buffer.at(offset, length); }

    Node& node;
    Domain pd;
    Cq cq;
    Region buffer;
    Qp qp;
};

} // namespace native
