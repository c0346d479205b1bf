// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Ownership of verbs objects, and failed calls as exceptions.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <memory>

namespace verbs {

using Timeout = std::chrono::milliseconds;

// How long to wait for what must happen. Generous, because emulated guests stall.
inline constexpr Timeout patience{30'000};

// Throws std::system_error unless `result` is 0. Takes an error number, or -1 with errno set.
void check(int result, const char* call);

// Waits until `fd` can be read. False if the time runs out first.
bool readable(int fd, Timeout timeout);

struct Release {
    void operator()(ibv_context* context) const { ibv_close_device(context); }
    void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
    void operator()(ibv_td* td) const { ibv_dealloc_td(td); }
    void operator()(ibv_xrcd* xrcd) const { ibv_close_xrcd(xrcd); }
    void operator()(ibv_dm* dm) const { ibv_free_dm(dm); }
    void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
    void operator()(ibv_mw* mw) const { ibv_dealloc_mw(mw); }
    void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
    void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
    void operator()(ibv_srq* srq) const { ibv_destroy_srq(srq); }
    void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

// Takes the result of a create verb, or throws its errno.
template <typename T>
Owned<T> own(T* object, const char* call)
{
    check(object != nullptr ? 0 : -1, call);
    return Owned<T>(object);
}

} // namespace verbs
