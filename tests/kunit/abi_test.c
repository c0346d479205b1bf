// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The layouts in uapi/, against the headers of the kernel that the module is built for. */
#include <kunit/test.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "../../uapi/rxe_user.h"

/* Two members lie at the same place in the structures that `ours` and `theirs` point to. */
#define SAME_FIELD(our_field, their_field) do {						\
	KUNIT_EXPECT_EQ(test, offsetof(typeof(*ours), our_field),			\
			offsetof(typeof(*theirs), their_field));			\
	KUNIT_EXPECT_EQ(test, sizeof(ours->our_field), sizeof(theirs->their_field));	\
} while (0)

#define SAME_SIZE(our_type, their_type) \
	KUNIT_EXPECT_EQ(test, sizeof(struct our_type), sizeof(struct their_type))

static void ring_header(struct kunit *test)
{
	struct rxe_ring_header *ours;
	struct rxe_queue_buf *theirs;

	SAME_SIZE(rxe_ring_header, rxe_queue_buf);
	SAME_FIELD(element_shift, log2_elem_size);
	SAME_FIELD(index_mask, index_mask);
	SAME_FIELD(producer, producer_index);
	SAME_FIELD(consumer, consumer_index);
}

static void send_entry(struct kunit *test)
{
	struct rxe_send_entry *ours;
	struct rxe_send_wqe *theirs;

	SAME_SIZE(rxe_send_entry, rxe_send_wqe);
	SAME_FIELD(request.id, wr.wr_id);
	SAME_FIELD(request.opcode, wr.opcode);
	SAME_FIELD(request.flags, wr.send_flags);
	SAME_FIELD(request.immediate, wr.ex.imm_data);
	SAME_FIELD(request.rdma.key, wr.wr.rdma.rkey);
	SAME_FIELD(request.atomic.key, wr.wr.atomic.rkey);
	SAME_FIELD(request.flush.selectivity, wr.wr.flush.level);
	SAME_FIELD(request.datagram.handle, wr.wr.ud.ah_num);
	SAME_FIELD(request.datagram.spare, wr.wr.ud.av);
	SAME_FIELD(request.bind.access, wr.wr.mw.access);
	SAME_FIELD(payload.length, dma.length);
	SAME_FIELD(payload.segments, dma.num_sge);
}

static void receive_entry(struct kunit *test)
{
	struct rxe_receive_entry *ours;
	struct rxe_recv_wqe *theirs;

	SAME_SIZE(rxe_receive_entry, rxe_recv_wqe);
	SAME_SIZE(rxe_segment, rxe_sge);
	SAME_FIELD(id, wr_id);
	SAME_FIELD(payload.segments, dma.num_sge);
}

static void completion(struct kunit *test)
{
	struct rxe_completion *ours;
	struct ib_uverbs_wc *theirs;

	SAME_FIELD(id, wr_id);
	SAME_FIELD(status, status);
	SAME_FIELD(reason, vendor_err);
	SAME_FIELD(length, byte_len);
	SAME_FIELD(flags, wc_flags);
	SAME_FIELD(service_level, sl);
	SAME_FIELD(port, port_num);
	KUNIT_EXPECT_EQ(test, offsetof(struct rxe_completion, timestamp), sizeof(*theirs));
}

static void command_payloads(struct kunit *test)
{
	SAME_SIZE(rxe_map_info, mminfo);
	SAME_SIZE(rxe_ah_response, rxe_create_ah_resp);
	SAME_SIZE(rxe_cq_response, rxe_create_cq_resp);
	SAME_SIZE(rxe_cq_response, rxe_resize_cq_resp);
	SAME_SIZE(rxe_qp_response, rxe_create_qp_resp);
	SAME_SIZE(rxe_srq_response, rxe_create_srq_resp);
	SAME_SIZE(rxe_srq_resize_command, rxe_modify_srq_cmd);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(ring_header),
	KUNIT_CASE(send_entry),
	KUNIT_CASE(receive_entry),
	KUNIT_CASE(completion),
	KUNIT_CASE(command_payloads),
	{}
};

static struct kunit_suite suite = { .name = "rxe_abi", .test_cases = cases };

kunit_test_suite(suite);
