// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Bringing pages in: for a QP that has stalled on one, and ahead of time for ibv_advise_mr(). */
#include <linux/kref.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "rxe.h"

/* How far a fault reads ahead, within the message that caused it. */
#define RXE_FAULT_AHEAD SZ_1M

/*
 * The one page fault that a QP may be waiting for. It can take for ever, on
 * userfaultfd or a dead file server, so it outlives a QP that is destroyed.
 */
struct rxe_fault {
	struct rxe_fault_work work;
	struct kref references;	/* the QP's, and the queued work's */
	struct mutex lock;	/* guards lane */
	struct rxe_lane *lane;	/* NULL once the QP has gone */
	struct rxe_odp *odp;
	u64 address;
	u64 length;
	bool write;
};

/* A range that the engine has checked, with a reference to its mirror. */
struct rxe_prefetch {
	struct rxe_odp *odp;
	u64 address;
	u64 length;
};

static int rxe_bring_in(struct rxe_odp *odp, u64 address, u64 length, unsigned int gup_flags)
{
	while (length) {
		long done = rxe_odp_populate(odp, address, length, gup_flags);

		/* Without faults, the pages that are absent are passed over. */
		if (done == -EFAULT && (gup_flags & FOLL_NOFAULT))
			done = min_t(u64, length, PAGE_SIZE - offset_in_page(address));
		if (done < 0)
			return done;
		if (fatal_signal_pending(current))
			return -EINTR;
		address += done;
		length -= done;
		cond_resched();
	}
	return 0;
}

static void rxe_fault_free(struct kref *references)
{
	struct rxe_fault *fault = container_of(references, struct rxe_fault, references);

	mutex_destroy(&fault->lock);
	kfree(fault);
}

/* Only the first page decides the result: the lane may never reach the others. */
static long rxe_fault_in(const struct rxe_fault *fault)
{
	unsigned int gup_flags = fault->write ? FOLL_WRITE : 0;
	u64 length = min_t(u64, fault->length, RXE_FAULT_AHEAD);
	long done;

	done = rxe_odp_populate(fault->odp, fault->address, length, gup_flags);
	if (done > 0 && done < length)
		rxe_bring_in(fault->odp, fault->address + done, length - done, gup_flags);
	return done;
}

static void rxe_serve_fault(struct work_struct *work)
{
	struct rxe_fault *fault = container_of(work, struct rxe_fault, work.work);
	long done = READ_ONCE(fault->lane) ? rxe_fault_in(fault) : 0;

	rxe_fault_queue_finish(rxe_odp_fault_queue(fault->odp));
	rxe_odp_put(fault->odp);

	mutex_lock(&fault->lock);
	if (fault->lane) {
		local_bh_disable();
		/* After EAGAIN the lane finds the page still absent, and asks again. */
		rxe_engine_qp_fault_done(fault->lane->engine, done > 0 || done == -EAGAIN);
		local_bh_enable();
	}
	mutex_unlock(&fault->lock);
	kref_put(&fault->references, rxe_fault_free);
}

void rxe_host_page_fault(struct rxe_lane *lane, struct rxe_odp *odp, __u64 address, __u64 length,
			 bool write)
{
	struct rxe_fault *fault = rxe_lane_qp(lane)->fault;

	kref_get(&fault->references);
	fault->odp = rxe_odp_get(odp);
	fault->address = address;
	fault->length = length;
	fault->write = write;
	rxe_fault_queue_add(rxe_odp_fault_queue(odp), &fault->work);
}

struct rxe_fault *rxe_fault_create(struct rxe_lane *lane)
{
	struct rxe_fault *fault = kzalloc_obj(*fault, GFP_KERNEL_ACCOUNT);

	if (!fault)
		return NULL;
	INIT_WORK(&fault->work.work, rxe_serve_fault);
	kref_init(&fault->references);
	mutex_init(&fault->lock);
	fault->lane = lane;
	return fault;
}

/* Call once the QP has stopped. A fault that is under way goes on, and tells nobody. */
void rxe_fault_abandon(struct rxe_fault *fault)
{
	mutex_lock(&fault->lock);
	WRITE_ONCE(fault->lane, NULL);
	mutex_unlock(&fault->lock);
	kref_put(&fault->references, rxe_fault_free);
}

int rxe_host_prefetch(void *context, struct rxe_odp *odp, __u64 address, __u64 length)
{
	struct rxe_prefetch *range = context;

	*range = (struct rxe_prefetch) { rxe_odp_get(odp), address, length };
	return 0;
}

/* The caller does the work even when it need not wait, so that none can pile up. */
static int rxe_advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
			 struct ib_sge *list, u32 count, struct uverbs_attr_bundle *attrs)
{
	unsigned int gup_flags;
	u32 i;

	switch (advice) {
	case IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH:
		gup_flags = 0;
		break;
	case IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE:
		gup_flags = FOLL_WRITE;
		break;
	case IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT:
		gup_flags = FOLL_NOFAULT;
		break;
	default:
		return -EOPNOTSUPP;
	}

	for (i = 0; i < count; i++) {
		struct rxe_segment segment = { list[i].addr, list[i].length, list[i].lkey };
		struct rxe_prefetch range = {};
		int err;

		err = rxe_engine_prefetch(rxe_engine_of(pd->device), to_rxe_pd(pd)->domain,
					  &segment, gup_flags & FOLL_WRITE, &range);
		if (err)
			return err;
		if (!range.odp)
			continue;

		err = rxe_bring_in(range.odp, range.address, range.length, gup_flags);
		rxe_odp_put(range.odp);
		/* Unless the caller asked to wait for the pages, this was only advice. */
		if (err && (flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH))
			return err;
	}
	return 0;
}

const struct ib_device_ops rxe_odp_ops = {
	.advise_mr = rxe_advise_mr,
};
