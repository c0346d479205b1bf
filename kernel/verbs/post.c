// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Posting work requests. User space writes its own rings and only rings the
 * doorbell. A kernel client's requests are translated here, in any context.
 *
 * A completion may free its request, and all those before it. So the engine
 * reads a whole list before it lets any of it start.
 */
#include "rxe.h"

RXE_SAME(RXE_WR_WRITE, IB_WR_RDMA_WRITE);
RXE_SAME(RXE_WR_WRITE_IMM, IB_WR_RDMA_WRITE_WITH_IMM);
RXE_SAME(RXE_WR_SEND, IB_WR_SEND);
RXE_SAME(RXE_WR_SEND_IMM, IB_WR_SEND_WITH_IMM);
RXE_SAME(RXE_WR_SEND_INV, IB_WR_SEND_WITH_INV);
RXE_SAME(RXE_WR_READ, IB_WR_RDMA_READ);
RXE_SAME(RXE_WR_READ_INV, IB_WR_RDMA_READ_WITH_INV);
RXE_SAME(RXE_WR_COMPARE_SWAP, IB_WR_ATOMIC_CMP_AND_SWP);
RXE_SAME(RXE_WR_FETCH_ADD, IB_WR_ATOMIC_FETCH_AND_ADD);
RXE_SAME(RXE_WR_LOCAL_INV, IB_WR_LOCAL_INV);
RXE_SAME(RXE_WR_REGISTER, IB_WR_REG_MR);

RXE_SAME(RXE_WR_FENCE, IB_SEND_FENCE);
RXE_SAME(RXE_WR_SIGNALED, IB_SEND_SIGNALED);
RXE_SAME(RXE_WR_SOLICITED, IB_SEND_SOLICITED);
RXE_SAME(RXE_WR_INLINE, IB_SEND_INLINE);

RXE_SAME(sizeof(struct rxe_segment), sizeof(struct ib_sge));
RXE_SAME(offsetof(struct rxe_segment, addr), offsetof(struct ib_sge, addr));
RXE_SAME(offsetof(struct rxe_segment, length), offsetof(struct ib_sge, length));
RXE_SAME(offsetof(struct rxe_segment, key), offsetof(struct ib_sge, lkey));

/* `last` is the request that was read last, or the first if none was. */
struct rxe_send_list {
	const struct ib_qp *qp;
	const struct ib_send_wr *next;
	const struct ib_send_wr *last;
};

struct rxe_receive_list {
	const struct ib_recv_wr *next;
	const struct ib_recv_wr *last;
};

static const struct rxe_segment *rxe_segments(const struct ib_sge *list)
{
	return (const struct rxe_segment *)list;
}

static int rxe_translate_datagram(const struct ib_ud_wr *wr, struct rxe_kernel_send *send)
{
	if (!wr->ah)
		return -EINVAL;
	send->request.datagram.qpn = wr->remote_qpn;
	send->request.datagram.qkey = wr->remote_qkey;
	send->path = &to_rxe_ah(wr->ah)->path;
	return 0;
}

/* A client allocates only the structure that belongs to its opcode, so read no other. */
static int rxe_translate(const struct ib_qp *ibqp, const struct ib_send_wr *wr,
			 struct rxe_kernel_send *send)
{
	struct rxe_work_request *request = &send->request;

	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
		if (ibqp->qp_type == IB_QPT_UD || ibqp->qp_type == IB_QPT_GSI)
			return rxe_translate_datagram(ud_wr(wr), send);
		return 0;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_READ_WITH_INV:
		request->rdma.addr = rdma_wr(wr)->remote_addr;
		request->rdma.key = rdma_wr(wr)->rkey;
		return 0;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		request->atomic.addr = atomic_wr(wr)->remote_addr;
		request->atomic.compare_add = atomic_wr(wr)->compare_add;
		request->atomic.swap = atomic_wr(wr)->swap;
		request->atomic.key = atomic_wr(wr)->rkey;
		return 0;
	case IB_WR_REG_MR:
		request->bind.new_key = reg_wr(wr)->key;
		request->bind.access = rxe_region_access(reg_wr(wr)->access);
		send->segment_count = 0;	/* clients leave it unset */
		send->memory = rxe_fast_mr_memory(to_rxe_mr(reg_wr(wr)->mr));
		return send->memory ? 0 : -EINVAL;
	case IB_WR_LOCAL_INV:
		send->segment_count = 0;
		return 0;
	default:
		return -EINVAL;
	}
}

int rxe_host_next_send(struct rxe_send_list *list, struct rxe_kernel_send *send)
{
	const struct ib_send_wr *wr = list->next;

	if (!wr)
		return 0;
	list->last = wr;
	list->next = wr->next;
	memset(&send->request, 0, RXE_REQUEST_HEAD);
	send->request.id = wr->wr_id;
	send->request.opcode = wr->opcode;
	send->request.flags = wr->send_flags;
	send->request.immediate = wr->ex.invalidate_rkey;	/* or imm_data, bit for bit */
	send->segments = rxe_segments(wr->sg_list);
	send->segment_count = wr->num_sge;
	send->path = NULL;
	send->memory = NULL;
	return rxe_translate(list->qp, wr, send) ?: 1;
}

int rxe_host_next_receive(struct rxe_receive_list *list, struct rxe_kernel_receive *receive)
{
	const struct ib_recv_wr *wr = list->next;

	if (!wr)
		return 0;
	list->last = wr;
	list->next = wr->next;
	*receive = (struct rxe_kernel_receive) {
		.id = wr->wr_id,
		.segments = rxe_segments(wr->sg_list),
		.segment_count = wr->num_sge,
	};
	return 1;
}

/* A client may hold a lock that its softirqs take. A real-time kernel gives no sign of that. */
static bool rxe_may_run_softirqs(void)
{
	return !IS_ENABLED(CONFIG_PREEMPT_RT) && !irqs_disabled() && !in_hardirq();
}

/* Not inlined, so that the doorbell does not pay for this stack frame. */
static noinline int rxe_post_list(struct ib_qp *ibqp, const struct ib_send_wr *wr,
				  const struct ib_send_wr **bad_wr)
{
	struct rxe_send_list list = { .qp = ibqp, .next = wr, .last = wr };
	bool may_run_softirqs = rxe_may_run_softirqs();
	int err;

	/* The lane then runs as bottom halves come back on, and ksoftirqd is not woken for it. */
	if (may_run_softirqs)
		local_bh_disable();
	err = rxe_engine_qp_post_sends(to_rxe_qp(ibqp)->lane.engine, &list);
	if (err)
		*bad_wr = list.last;
	if (may_run_softirqs)
		local_bh_enable();
	return err;
}

static int rxe_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad_wr)
{
	if (!ibqp->uobject)
		return rxe_post_list(ibqp, wr, bad_wr);

	*bad_wr = wr;
	return wr ? -EINVAL : rxe_engine_qp_doorbell(to_rxe_qp(ibqp)->lane.engine);
}

/* User space cannot call these two: they are not in uverbs_cmd_mask. */

static int rxe_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	struct rxe_receive_list list = { .next = wr, .last = wr };
	int err = rxe_engine_qp_post_receives(to_rxe_qp(ibqp)->lane.engine, &list);

	if (err)
		*bad_wr = list.last;
	return err;
}

static int rxe_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			     const struct ib_recv_wr **bad_wr)
{
	struct rxe_receive_list list = { .next = wr, .last = wr };
	int err = rxe_engine_srq_post(to_rxe_srq(ibsrq)->engine, &list);

	if (err)
		*bad_wr = list.last;
	return err;
}

const struct ib_device_ops rxe_post_ops = {
	.post_send = rxe_post_send,
	.post_recv = rxe_post_recv,
	.post_srq_recv = rxe_post_srq_recv,
};
