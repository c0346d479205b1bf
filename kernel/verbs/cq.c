// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion queues: their life, their notifications, and polling for kernel clients. */
#include "rxe.h"

RXE_SAME(RXE_WC_SUCCESS, IB_WC_SUCCESS);
RXE_SAME(RXE_WC_LOCAL_LENGTH, IB_WC_LOC_LEN_ERR);
RXE_SAME(RXE_WC_LOCAL_QP_OPERATION, IB_WC_LOC_QP_OP_ERR);
RXE_SAME(RXE_WC_LOCAL_PROTECTION, IB_WC_LOC_PROT_ERR);
RXE_SAME(RXE_WC_FLUSHED, IB_WC_WR_FLUSH_ERR);
RXE_SAME(RXE_WC_BIND_FAILED, IB_WC_MW_BIND_ERR);
RXE_SAME(RXE_WC_BAD_RESPONSE, IB_WC_BAD_RESP_ERR);
RXE_SAME(RXE_WC_LOCAL_ACCESS, IB_WC_LOC_ACCESS_ERR);
RXE_SAME(RXE_WC_REMOTE_INVALID_REQUEST, IB_WC_REM_INV_REQ_ERR);
RXE_SAME(RXE_WC_REMOTE_ACCESS, IB_WC_REM_ACCESS_ERR);
RXE_SAME(RXE_WC_REMOTE_OPERATION, IB_WC_REM_OP_ERR);
RXE_SAME(RXE_WC_RETRY_EXCEEDED, IB_WC_RETRY_EXC_ERR);
RXE_SAME(RXE_WC_RNR_RETRY_EXCEEDED, IB_WC_RNR_RETRY_EXC_ERR);

RXE_SAME(RXE_WC_SEND, IB_WC_SEND);
RXE_SAME(RXE_WC_WRITE, IB_WC_RDMA_WRITE);
RXE_SAME(RXE_WC_READ, IB_WC_RDMA_READ);
RXE_SAME(RXE_WC_COMPARE_SWAP, IB_WC_COMP_SWAP);
RXE_SAME(RXE_WC_FETCH_ADD, IB_WC_FETCH_ADD);
RXE_SAME(RXE_WC_LOCAL_INV, IB_WC_LOCAL_INV);
RXE_SAME(RXE_WC_RECEIVE, IB_WC_RECV);
RXE_SAME(RXE_WC_RECEIVE_WRITE_IMM, IB_WC_RECV_RDMA_WITH_IMM);

static void rxe_call_handler(struct tasklet_struct *tasklet)
{
	struct rxe_cq *cq = from_tasklet(cq, tasklet, notifier);

	cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
}

/*
 * The core's own handlers, for user space and for ib_alloc_cq(), only wake
 * somebody, so they are called at once. That saves a softirq, and it means that
 * no call is left to arrive after ib_free_cq() has stopped its poller. Any other
 * handler may poll or post, and must wait until the engine has dropped its locks.
 */
void rxe_host_cq_notify(struct rxe_cq *cq)
{
	if (cq->ib.uobject || cq->ib.wc)
		cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
	else if (cq->ib.comp_handler)
		tasklet_schedule(&cq->notifier);
}

static enum hrtimer_restart rxe_moderation_over(struct hrtimer *timer)
{
	rxe_engine_cq_timer(container_of(timer, struct rxe_cq, moderation)->engine);
	return HRTIMER_NORESTART;
}

void rxe_host_cq_arm_timer(struct rxe_cq *cq, __u64 deadline)
{
	hrtimer_start(&cq->moderation, ns_to_ktime(deadline), HRTIMER_MODE_ABS);
}

/* Makes a ring of at least `*entries`, sets how many it holds, and tells user space of it. */
static struct rxe_ring *rxe_cq_ring(u32 *entries, struct ib_udata *udata)
{
	struct rxe_queue_size size = { .entries = *entries };
	struct rxe_cq_response response = {};
	struct rxe_ring *ring;
	int err;

	err = rxe_engine_cq_plan(&size);
	if (err)
		return ERR_PTR(err);
	*entries = size.entries;

	ring = rxe_ring_create(size.ring_bytes, udata, &response.ring);
	if (IS_ERR(ring))
		return ring;

	err = rxe_respond(udata, &response, sizeof(response));
	if (err) {
		rxe_ring_destroy(ring);
		return ERR_PTR(err);
	}
	return ring;
}

static int rxe_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			 struct rxe_cq_command *command)
{
	struct ib_udata *udata = rxe_cq_udata(command);
	struct rxe_cq *cq = to_rxe_cq(ibcq);
	u32 flags = udata ? 0 : RXE_CQ_KERNEL;
	u32 entries = attr->cqe;
	int err;

	if (attr->flags & ~IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION)
		return -EOPNOTSUPP;
	if (attr->flags)
		flags |= RXE_CQ_TIMESTAMPS;
	err = rxe_inject_verb(ibcq->device, RXE_VERB_CREATE_CQ, &ibcq->res);
	if (err)
		return err;

	rxe_avoid_irq_poll(ibcq);
	mutex_init(&cq->resize_lock);
	tasklet_setup(&cq->notifier, rxe_call_handler);
	hrtimer_setup(&cq->moderation, rxe_moderation_over, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	rxe_cq_events_init(cq);

	cq->ring = rxe_cq_ring(&entries, udata);
	if (IS_ERR(cq->ring))
		return PTR_ERR(cq->ring);
	ibcq->cqe = entries;

	err = rxe_engine_cq_create(rxe_engine_of(ibcq->device), cq, flags, entries,
				   cq->ring->memory, &cq->engine);
	if (err)
		rxe_ring_destroy(cq->ring);
	return err;
}

static int rxe_resize_cq(struct ib_cq *ibcq, rxe_cqe_count cqe, struct ib_udata *udata)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);
	struct rxe_ring *ring;
	u32 entries = cqe;
	int err;

	ring = rxe_cq_ring(&entries, udata);
	if (IS_ERR(ring))
		return PTR_ERR(ring);

	mutex_lock(&cq->resize_lock);
	err = rxe_engine_cq_resize(cq->engine, entries, ring->memory);
	if (!err) {
		swap(cq->ring, ring);
		ibcq->cqe = entries;
	}
	mutex_unlock(&cq->resize_lock);

	rxe_ring_destroy(ring);
	return err;
}

static int rxe_modify_cq(struct ib_cq *ibcq, u16 count, u16 period_us)
{
	/* The timer could restart a poller that ib_free_cq() had already stopped. */
	if (ibcq->wc)
		return -EOPNOTSUPP;
	rxe_engine_cq_moderate(to_rxe_cq(ibcq)->engine, count, period_us);
	return 0;
}

static int rxe_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);

	/* No QP is left, so only the timer can still start the tasklet. */
	hrtimer_cancel(&cq->moderation);
	tasklet_kill(&cq->notifier);
	rxe_events_flush(&cq->events);

	rxe_engine_cq_destroy(rxe_engine_of(ibcq->device), cq->engine);
	rxe_ring_destroy(cq->ring);
	mutex_destroy(&cq->resize_lock);
	return 0;
}

static int rxe_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	bool solicited_only = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED;
	bool waiting = rxe_engine_cq_arm(to_rxe_cq(ibcq)->engine, solicited_only);

	return waiting && (flags & IB_CQ_REPORT_MISSED_EVENTS);
}

static void rxe_to_wc(const struct rxe_kernel_completion *from, struct ib_wc *wc)
{
	const struct rxe_completion *entry = &from->entry;

	*wc = (struct ib_wc) {
		.wr_id = entry->id,
		.status = entry->status,
		.opcode = entry->opcode == RXE_WC_REGISTER ? IB_WC_REG_MR : entry->opcode,
		.vendor_err = entry->reason,
		.byte_len = entry->length,
		.qp = &rxe_lane_qp(from->lane)->ib,
		.ex.invalidate_rkey = entry->immediate,	/* or imm_data, bit for bit */
		.src_qp = entry->source_qpn,
		.port_num = RXE_PORT,
	};

	if (entry->flags & RXE_WC_WITH_IMM)
		wc->wc_flags |= IB_WC_WITH_IMM;
	if (entry->flags & RXE_WC_WITH_INV)
		wc->wc_flags |= IB_WC_WITH_INVALIDATE;
	if (!(entry->flags & RXE_WC_GRH))
		return;

	wc->wc_flags |= IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE;
	wc->network_hdr_type = entry->service_level == RXE_WC_IPV4 ? RDMA_NETWORK_IPV4 :
								     RDMA_NETWORK_IPV6;
	if (from->vlan != RXE_NO_VLAN) {
		wc->wc_flags |= IB_WC_WITH_VLAN;
		wc->vlan_id = from->vlan;
	}
}

static int rxe_poll_cq(struct ib_cq *ibcq, int count, struct ib_wc *wc)
{
	struct rxe_kernel_completion completion __uninitialized;
	int taken = 0;
	u32 waiting;

	while (taken < count) {
		waiting = rxe_engine_cq_poll(to_rxe_cq(ibcq)->engine, &completion);
		if (waiting)
			rxe_to_wc(&completion, &wc[taken++]);
		if (waiting <= 1)
			break;
	}
	return taken;
}

const struct ib_device_ops rxe_cq_ops = {
	.create_cq = rxe_create_cq,
	.resize_user_cq = rxe_resize_cq,
	.modify_cq = rxe_modify_cq,
	.destroy_cq = rxe_destroy_cq,
	.req_notify_cq = rxe_req_notify_cq,
	.poll_cq = rxe_poll_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, rxe_cq, ib),
};
