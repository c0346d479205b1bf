// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A queue pair of any transport: creating it, connecting it and posting to it.
#include "support/queue_pair.h"

#include <algorithm>

namespace verbs {
namespace {

Owned<ibv_qp> create_qp(const Device& device, const CompletionQueue& cq, const QpOptions& options)
{
    ibv_qp_init_attr_ex attributes{
        .send_cq = cq.get(),
        .recv_cq = cq.get(),
        .srq = options.srq,
        .cap = {.max_send_wr = options.send_depth,
                .max_recv_wr = options.receive_depth,
                .max_send_sge = options.sges,
                .max_recv_sge = options.sges,
                .max_inline_data = options.inline_bytes},
        .qp_type = options.type,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = device.pd(),
        .send_ops_flags = options.send_ops,
    };
    if (options.send_ops != 0)
        attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    return own(ibv_create_qp_ex(device.context(), &attributes), "ibv_create_qp");
}

} // namespace

QueuePair::QueuePair(const Device& device, const CompletionQueue& cq, const QpOptions& options)
    : device_(&device), first_psn_(options.first_psn), qp_(create_qp(device, cq, options))
{
}

QpAddress QueuePair::address() const
{
    return {device_->gid(), number(), first_psn_, device_->port_attributes().active_mtu};
}

ibv_qp_attr QueuePair::attributes() const
{
    ibv_qp_attr attributes{};
    ibv_qp_init_attr created{};
    check(ibv_query_qp(get(), &attributes, IBV_QP_STATE | IBV_QP_CAP, &created), "ibv_query_qp");
    return attributes;
}

void QueuePair::connect(const QpAddress& peer, const PathOptions& path) const
{
    to_init(path);
    to_rtr(peer, path);
    to_rts(path);
}

void QueuePair::to_init(const PathOptions& path) const
{
    modify({.qp_state = IBV_QPS_INIT, .qkey = qkey, .qp_access_flags = path.access, .port_num = port},
           IBV_QP_PKEY_INDEX | IBV_QP_PORT |
               (qp_->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
}

void QueuePair::to_rtr(const QpAddress& peer, const PathOptions& path) const
{
    ibv_qp_attr attributes{
        .qp_state = IBV_QPS_RTR,
        .path_mtu = path.mtu.value_or(std::min(peer.mtu, address().mtu)),
        .rq_psn = peer.first_psn,
        .dest_qp_num = peer.number,
        .ah_attr = device_->route_to(peer.gid),
        .max_dest_rd_atomic = path.reads_in_flight,
        .min_rnr_timer = path.rnr_timer,
    };
    attributes.ah_attr.grh.flow_label = path.flow_label;
    attributes.ah_attr.grh.traffic_class = path.traffic_class;

    int mask = 0;
    if (qp_->qp_type != IBV_QPT_UD)
        mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (qp_->qp_type == IBV_QPT_RC)
        mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    modify(attributes, mask);
}

void QueuePair::to_rts(const PathOptions& path) const
{
    int mask = IBV_QP_SQ_PSN;
    if (qp_->qp_type == IBV_QPT_RC)
        mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    modify({.qp_state = IBV_QPS_RTS,
            .sq_psn = first_psn_,
            .max_rd_atomic = path.reads_in_flight,
            .timeout = path.timeout,
            .retry_cnt = path.retries,
            .rnr_retry = path.rnr_retries},
           mask);
}

void QueuePair::move_to(ibv_qp_state state) const
{
    modify({.qp_state = state}, 0);
}

void QueuePair::modify(ibv_qp_attr attributes, int mask) const
{
    check(ibv_modify_qp(get(), &attributes, mask | IBV_QP_STATE), "ibv_modify_qp");
}

int QueuePair::try_post(Request request) const
{
    ibv_send_wr wr{
        .wr_id = request.id,
        .sg_list = request.local.data(),
        .num_sge = static_cast<int>(request.local.size()),
        .opcode = request.opcode,
        .send_flags = request.flags,
    };
    wr.imm_data = request.immediate;
    if (request.ah != nullptr)
        wr.wr.ud = {request.ah, request.destination, qkey};
    else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        wr.wr.atomic = {request.remote.address, request.compare_or_add, request.swap, request.remote.key};
    else
        wr.wr.rdma = {request.remote.address, request.remote.key};

    ibv_send_wr* refused = nullptr;
    return ibv_post_send(get(), &wr, &refused);
}

void QueuePair::post(Request request) const
{
    check(try_post(std::move(request)), "ibv_post_send");
}

void QueuePair::post_receive(std::vector<ibv_sge> buffers, uint64_t id) const
{
    ibv_recv_wr wr{.wr_id = id, .sg_list = buffers.data(), .num_sge = static_cast<int>(buffers.size())};
    ibv_recv_wr* refused = nullptr;
    if (qp_->srq != nullptr)
        check(ibv_post_srq_recv(qp_->srq, &wr, &refused), "ibv_post_srq_recv");
    else
        check(ibv_post_recv(get(), &wr, &refused), "ibv_post_recv");
}

} // namespace verbs
