// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// uapi/rxe_user.h against the system's own description of the same ABI.
#include <cstddef>

// The system's header has empty structures in C, which take room in C++.
#include <linux/stddef.h>
#undef __DECLARE_FLEX_ARRAY
#define __DECLARE_FLEX_ARRAY(type, name) type name[0]
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "unit/fixture.h"

#define EXPECT_FIELD(ours, field, theirs, their_field)                                                       \
    EXPECT_EQ(offsetof(ours, field), offsetof(theirs, their_field));                                         \
    EXPECT_EQ(sizeof(std::declval<ours>().field), sizeof(std::declval<theirs>().their_field))
#define EXPECT_REQUEST_FIELD(field, their_field)                                                             \
    EXPECT_FIELD(rxe_work_request, field, rxe_send_wr, their_field)
#define EXPECT_COMPLETION_FIELD(field, their_field)                                                          \
    EXPECT_FIELD(rxe_completion, field, ib_uverbs_wc, their_field)
#define EXPECT_VALUE(ours, theirs) EXPECT_EQ(+(ours), +(theirs))

namespace native {
namespace {

TEST(UserAbi, RingHeader)
{
    EXPECT_EQ(sizeof(rxe_ring_header), 384U);
    EXPECT_EQ(sizeof(rxe_ring_header), offsetof(rxe_queue_buf, data));
    EXPECT_FIELD(rxe_ring_header, element_shift, rxe_queue_buf, log2_elem_size);
    EXPECT_FIELD(rxe_ring_header, index_mask, rxe_queue_buf, index_mask);
    EXPECT_FIELD(rxe_ring_header, producer, rxe_queue_buf, producer_index);
    EXPECT_FIELD(rxe_ring_header, consumer, rxe_queue_buf, consumer_index);
}

TEST(UserAbi, WorkQueueEntries)
{
    EXPECT_EQ(sizeof(rxe_send_entry), 208U);
    EXPECT_EQ(sizeof(rxe_send_entry), offsetof(rxe_send_wqe, dma.sge));
    EXPECT_FIELD(rxe_send_entry, request, rxe_send_wqe, wr);
    EXPECT_FIELD(rxe_send_entry, payload.length, rxe_send_wqe, dma.length);
    EXPECT_FIELD(rxe_send_entry, payload.segments, rxe_send_wqe, dma.num_sge);

    EXPECT_EQ(sizeof(rxe_receive_entry), 40U);
    EXPECT_EQ(sizeof(rxe_receive_entry), offsetof(rxe_recv_wqe, dma.sge));
    EXPECT_FIELD(rxe_receive_entry, id, rxe_recv_wqe, wr_id);
    EXPECT_FIELD(rxe_receive_entry, payload.segments, rxe_recv_wqe, dma.num_sge);

    EXPECT_EQ(sizeof(rxe_segment), sizeof(rxe_sge));
    EXPECT_FIELD(rxe_segment, addr, rxe_sge, addr);
    EXPECT_FIELD(rxe_segment, length, rxe_sge, length);
    EXPECT_FIELD(rxe_segment, key, rxe_sge, lkey);
}

TEST(UserAbi, WorkRequest)
{
    EXPECT_REQUEST_FIELD(id, wr_id);
    EXPECT_REQUEST_FIELD(opcode, opcode);
    EXPECT_REQUEST_FIELD(flags, send_flags);
    EXPECT_REQUEST_FIELD(immediate, ex);
    EXPECT_REQUEST_FIELD(rdma.addr, wr.rdma.remote_addr);
    EXPECT_REQUEST_FIELD(rdma.key, wr.rdma.rkey);
    EXPECT_REQUEST_FIELD(atomic.addr, wr.atomic.remote_addr);
    EXPECT_REQUEST_FIELD(atomic.compare_add, wr.atomic.compare_add);
    EXPECT_REQUEST_FIELD(atomic.swap, wr.atomic.swap);
    EXPECT_REQUEST_FIELD(atomic.key, wr.atomic.rkey);
    EXPECT_REQUEST_FIELD(bind.addr, wr.mw.addr);
    EXPECT_REQUEST_FIELD(bind.length, wr.mw.length);
    EXPECT_REQUEST_FIELD(bind.region_key, wr.mw.mr_lkey);
    EXPECT_REQUEST_FIELD(bind.window_key, wr.mw.mw_rkey);
    EXPECT_REQUEST_FIELD(bind.new_key, wr.mw.rkey);
    EXPECT_REQUEST_FIELD(bind.access, wr.mw.access);
}

TEST(UserAbi, DatagramRequest)
{
    EXPECT_REQUEST_FIELD(datagram.qpn, wr.ud.remote_qpn);
    EXPECT_REQUEST_FIELD(datagram.qkey, wr.ud.remote_qkey);
    EXPECT_REQUEST_FIELD(datagram.handle, wr.ud.ah_num);
    EXPECT_REQUEST_FIELD(datagram.flags, wr.ud.pad[0]);
    EXPECT_REQUEST_FIELD(datagram.spare, wr.ud.av);
}

// Returns false if the system's header is older than FLUSH.
template <typename Theirs>
bool compare_flush()
{
    constexpr bool has_flush = requires(Theirs request)
    {
        request.wr.flush;
    };
    if constexpr (has_flush) {
        EXPECT_FIELD(rxe_work_request, flush.addr, Theirs, wr.flush.remote_addr);
        EXPECT_FIELD(rxe_work_request, flush.key, Theirs, wr.flush.rkey);
        EXPECT_FIELD(rxe_work_request, flush.placement, Theirs, wr.flush.type);
        EXPECT_FIELD(rxe_work_request, flush.selectivity, Theirs, wr.flush.level);
    }
    return has_flush;
}

TEST(UserAbi, FlushRequest)
{
    if (!compare_flush<rxe_send_wr>())
        GTEST_SKIP() << "<rdma/rdma_user_rxe.h> has FLUSH from Linux 6.2 on";
}

TEST(UserAbi, Completion)
{
    EXPECT_EQ(offsetof(rxe_completion, timestamp), sizeof(ib_uverbs_wc));
    EXPECT_COMPLETION_FIELD(id, wr_id);
    EXPECT_COMPLETION_FIELD(status, status);
    EXPECT_COMPLETION_FIELD(opcode, opcode);
    EXPECT_COMPLETION_FIELD(reason, vendor_err);
    EXPECT_COMPLETION_FIELD(length, byte_len);
    EXPECT_COMPLETION_FIELD(immediate, ex);
    EXPECT_COMPLETION_FIELD(qpn, qp_num);
    EXPECT_COMPLETION_FIELD(source_qpn, src_qp);
    EXPECT_COMPLETION_FIELD(flags, wc_flags);
    EXPECT_COMPLETION_FIELD(pkey_index, pkey_index);
    EXPECT_COMPLETION_FIELD(source_lid, slid);
    EXPECT_COMPLETION_FIELD(service_level, sl);
    EXPECT_COMPLETION_FIELD(path_bits, dlid_path_bits);
    EXPECT_COMPLETION_FIELD(port, port_num);
}

TEST(UserAbi, CommandPayloads)
{
    EXPECT_EQ(sizeof(rxe_map_info), sizeof(mminfo));
    EXPECT_FIELD(rxe_map_info, offset, mminfo, offset);
    EXPECT_FIELD(rxe_map_info, size, mminfo, size);
    EXPECT_EQ(sizeof(rxe_ah_response), sizeof(rxe_create_ah_resp));
    EXPECT_FIELD(rxe_ah_response, handle, rxe_create_ah_resp, ah_num);
    EXPECT_EQ(sizeof(rxe_cq_response), sizeof(rxe_create_cq_resp));
    EXPECT_EQ(sizeof(rxe_cq_response), sizeof(rxe_resize_cq_resp));
    EXPECT_EQ(sizeof(rxe_qp_response), sizeof(rxe_create_qp_resp));
    EXPECT_FIELD(rxe_qp_response, receive, rxe_create_qp_resp, rq_mi);
    EXPECT_FIELD(rxe_qp_response, send, rxe_create_qp_resp, sq_mi);
    EXPECT_EQ(sizeof(rxe_srq_response), sizeof(rxe_create_srq_resp));
    EXPECT_FIELD(rxe_srq_response, ring, rxe_create_srq_resp, mi);
    EXPECT_FIELD(rxe_srq_response, number, rxe_create_srq_resp, srq_num);
    EXPECT_EQ(sizeof(rxe_srq_resize_command), sizeof(rxe_modify_srq_cmd));
}

TEST(UserAbi, Enumerations)
{
    EXPECT_VALUE(RXE_WR_WRITE, IB_UVERBS_WR_RDMA_WRITE);
    EXPECT_VALUE(RXE_WR_WRITE_IMM, IB_UVERBS_WR_RDMA_WRITE_WITH_IMM);
    EXPECT_VALUE(RXE_WR_SEND, IB_UVERBS_WR_SEND);
    EXPECT_VALUE(RXE_WR_SEND_IMM, IB_UVERBS_WR_SEND_WITH_IMM);
    EXPECT_VALUE(RXE_WR_READ, IB_UVERBS_WR_RDMA_READ);
    EXPECT_VALUE(RXE_WR_COMPARE_SWAP, IB_UVERBS_WR_ATOMIC_CMP_AND_SWP);
    EXPECT_VALUE(RXE_WR_FETCH_ADD, IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD);
    EXPECT_VALUE(RXE_WR_LOCAL_INV, IB_UVERBS_WR_LOCAL_INV);
    EXPECT_VALUE(RXE_WR_BIND, IB_UVERBS_WR_BIND_MW);
    EXPECT_VALUE(RXE_WR_SEND_INV, IB_UVERBS_WR_SEND_WITH_INV);
    EXPECT_VALUE(RXE_WR_READ_INV, IB_UVERBS_WR_RDMA_READ_WITH_INV);
    EXPECT_VALUE(RXE_WC_BIND, IB_UVERBS_WC_BIND_MW);
    EXPECT_VALUE(RXE_WC_LOCAL_INV, IB_UVERBS_WC_LOCAL_INV);
    EXPECT_VALUE(RXE_ACCESS_LOCAL_WRITE, IB_UVERBS_ACCESS_LOCAL_WRITE);
    EXPECT_VALUE(RXE_ACCESS_REMOTE_WRITE, IB_UVERBS_ACCESS_REMOTE_WRITE);
    EXPECT_VALUE(RXE_ACCESS_REMOTE_READ, IB_UVERBS_ACCESS_REMOTE_READ);
    EXPECT_VALUE(RXE_ACCESS_REMOTE_ATOMIC, IB_UVERBS_ACCESS_REMOTE_ATOMIC);
    EXPECT_VALUE(RXE_ACCESS_BIND, IB_UVERBS_ACCESS_MW_BIND);
    EXPECT_VALUE(RXE_ACCESS_ZERO_BASED, IB_UVERBS_ACCESS_ZERO_BASED);
}

} // namespace
} // namespace native
