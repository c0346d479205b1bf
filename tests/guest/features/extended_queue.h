// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An extended CQ with a source of completions: datagrams that nobody receives.
#pragma once

#include "features/operations.h"

namespace verbs {

struct ExtendedQueue {
    // The queue pair belongs to `pd`, by default the device's.
    ExtendedQueue(const Device& device, ibv_cq_init_attr_ex shape, ibv_pd* pd = nullptr)
        : cq(ibv_create_cq_ex(device.context(), &shape)), plain(own(ibv_cq_ex_to_cq(cq), "ibv_create_cq_ex")),
          handle(new_handle(device, device.gid()))
    {
        ibv_qp_init_attr attributes{
            .send_cq = plain.get(), .recv_cq = plain.get(), .cap = {16, 1, 1, 1}, .qp_type = IBV_QPT_UD};
        qp = own(ibv_create_qp(pd != nullptr ? pd : device.pd(), &attributes), "ibv_create_qp");
        move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
        move_to(IBV_QPS_RTR, 0);
        move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
    }

    void move_to(ibv_qp_state state, int mask) const
    {
        ibv_qp_attr attributes{.qp_state = state, .qkey = qkey, .port_num = port};
        check(ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
    }

    void complete_one() const
    {
        ibv_send_wr request{.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
        request.wr.ud = {handle.get(), qp->qp_num, qkey};
        ibv_send_wr* refused = nullptr;
        check(ibv_post_send(qp.get(), &request, &refused), "ibv_post_send");
    }

    ibv_cq_ex* cq;
    Owned<ibv_cq> plain;
    Owned<ibv_ah> handle;
    Owned<ibv_qp> qp;
};

} // namespace verbs
