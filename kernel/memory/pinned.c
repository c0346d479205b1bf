// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Regions of a process's own memory, pinned or paged on demand, and their re-registration. */
#include <linux/scatterlist.h>

#include "rxe.h"

struct rxe_pinned {
	struct ib_umem *umem;
	void *pages[];
};

static void rxe_unpin(void *owner)
{
	struct rxe_pinned *pinned = owner;

	ib_umem_release(pinned->umem);
	kvfree(pinned);
}

static bool rxe_umem_is_persistent(struct ib_umem *umem)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_sg(&umem->sgt_append.sgt, sg, i) {
		if (!rxe_is_persistent(sg_phys(sg), sg->length))
			return false;
		cond_resched();
	}
	return true;
}

/* The core charges the pages to RLIMIT_MEMLOCK. */
static int rxe_pin(struct rxe_backing *backing, struct ib_device *ibdev, u64 start, u64 length,
		   u64 iova, int access)
{
	struct ib_umem *umem = ib_umem_get_va(ibdev, start, length, access);
	struct rxe_pinned *pinned;
	struct sg_page_iter iter;
	size_t count = 0;

	if (IS_ERR(umem))
		return PTR_ERR(umem);

	pinned = kvmalloc(struct_size(pinned, pages, ib_umem_num_pages(umem)),
			  GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pinned) {
		ib_umem_release(umem);
		return -ENOMEM;
	}
	pinned->umem = umem;
	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0)
		pinned->pages[count++] = page_address(sg_page_iter_page(&iter));

	*backing = (struct rxe_backing) {
		.memory = {
			.kind = RXE_MEMORY_PAGES,
			.page_shift = PAGE_SHIFT,
			/* The search ends at the first page of ordinary memory. */
			.persistent = rxe_umem_is_persistent(umem),
			.pages = pinned->pages,
			.offset = offset_in_page(start),
			.iova = iova,
			.length = length,
		},
		.release = rxe_unpin,
		.owner = pinned,
	};
	return 0;
}

static int rxe_back(struct rxe_backing *backing, struct ib_device *ibdev, u64 start, u64 length,
		    u64 iova, int access)
{
	if (access & IB_ACCESS_ON_DEMAND)
		return rxe_odp_back(backing, start, length, iova, access);
	return rxe_pin(backing, ibdev, start, length, iova, access);
}

static void rxe_note_origin(struct rxe_mr *mr, u64 start, int access)
{
	mr->user.mm = current->mm;
	mr->user.start = start;
	mr->user.access = access;
	mr->user.writable = ib_access_writable(access);
}

static struct ib_mr *rxe_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova,
				     int access, RXE_AFTER_DMAH(struct ib_udata *udata))
{
	struct rxe_backing backing;
	struct ib_mr *ibmr;
	int err;

	err = rxe_back(&backing, pd->device, start, length, iova, access);
	if (err)
		return ERR_PTR(err);

	ibmr = rxe_mr_create(pd, access, &backing);
	if (!IS_ERR(ibmr))
		rxe_note_origin(to_rxe_mr(ibmr), start, access);
	return ibmr;
}

static bool rxe_backing_suits(const struct rxe_mr *mr, int access)
{
	int changed = access ^ mr->user.access;

	if (changed & IB_ACCESS_ON_DEMAND)
		return false;
	/* A mirror checks its pages for persistence only if it was made for that right. */
	if ((access & IB_ACCESS_ON_DEMAND) && (changed & IB_ACCESS_FLUSH_PERSISTENT))
		return false;
	/* Pages that were pinned for reading may be shared, and must never be written. */
	return mr->user.writable || !ib_access_writable(access);
}

static int rxe_change_rights(struct rxe_mr *mr, struct ib_pd *pd, int access)
{
	int err = rxe_engine_region_change(mr->engine, to_rxe_pd(pd)->domain,
					   rxe_region_access(access), &mr->backing.memory);

	if (!err)
		mr->user.access = access;
	return err;
}

static int rxe_change_memory(struct rxe_mr *mr, struct ib_pd *pd, int access, u64 start,
			     u64 length, u64 iova)
{
	struct rxe_backing backing;
	int err;

	err = rxe_back(&backing, pd->device, start, length, iova, access);
	if (err)
		return err;

	err = rxe_engine_region_change(mr->engine, to_rxe_pd(pd)->domain,
				       rxe_region_access(access), &backing.memory);
	if (!err) {
		swap(mr->backing, backing);
		rxe_note_origin(mr, start, access);
	}
	rxe_backing_release(&backing);
	return err;
}

/* The region changes in place and keeps its key. A failure leaves it as it was. */
static struct ib_mr *rxe_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length,
				       u64 iova, int access, struct ib_pd *pd,
				       struct ib_udata *udata)
{
	struct rxe_mr *mr = to_rxe_mr(ibmr);
	const struct rxe_memory *old = &mr->backing.memory;
	int err;

	if (!mr->user.mm)
		return ERR_PTR(-EOPNOTSUPP);
	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->user.access;

	if (flags & IB_MR_REREG_TRANS)
		err = rxe_change_memory(mr, pd, access, start, length, iova);
	else if (rxe_backing_suits(mr, access))
		err = rxe_change_rights(mr, pd, access);
	else if (mr->user.mm == current->mm)
		err = rxe_change_memory(mr, pd, access, mr->user.start, old->length, old->iova);
	else
		err = -EACCES;	/* an importer's addresses are not the region's */
	return err ? ERR_PTR(err) : NULL;
}

const struct ib_device_ops rxe_user_mr_ops = {
	.reg_user_mr = rxe_reg_user_mr,
	.rereg_user_mr = rxe_rereg_user_mr,
};
