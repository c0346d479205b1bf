// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Rings and their mappings. A mapping holds references to plain pages and
 * nothing of ours, so it may outlive the queue, the device and the module.
 */
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "rxe.h"

static void rxe_ring_free(struct rxe_ring *ring)
{
	vfree(ring->memory);
	kfree(ring);
}

/*
 * Returns a zeroed ring, charged to the caller, or NULL if `bytes` is 0. With
 * udata, its context may map the ring, and `info` says where.
 */
struct rxe_ring *rxe_ring_create(u64 bytes, struct ib_udata *udata, struct rxe_map_info *info)
{
	struct rxe_ucontext *context = rdma_udata_to_drv_context(udata, struct rxe_ucontext, ib);
	struct rxe_ring *ring;
	int err = -ENOMEM;

	if (!bytes)
		return NULL;
	bytes = PAGE_ALIGN(bytes);
	if (bytes > U32_MAX)
		return ERR_PTR(-EINVAL);

	ring = kzalloc_obj(*ring, GFP_KERNEL_ACCOUNT);
	if (!ring)
		return ERR_PTR(-ENOMEM);
	ring->memory = __vmalloc(bytes, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
	if (!ring->memory)
		goto err_free;
	if (!udata)
		return ring;

	err = rdma_user_mmap_entry_insert(&context->ib, &ring->entry, bytes);
	if (err)
		goto err_free;
	info->offset = rdma_user_mmap_get_offset(&ring->entry);
	info->size = bytes;
	return ring;

err_free:
	rxe_ring_free(ring);
	return ERR_PTR(err);
}

void rxe_ring_destroy(struct rxe_ring *ring)
{
	if (!ring)
		return;
	/* The core calls rxe_mmap_free() once no mmap() is using the entry. */
	if (ring->entry.ucontext)
		rdma_user_mmap_entry_remove(&ring->entry);
	else
		rxe_ring_free(ring);
}

static void rxe_mmap_free(struct rdma_user_mmap_entry *entry)
{
	rxe_ring_free(container_of(entry, struct rxe_ring, entry));
}

static int rxe_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	unsigned long offset;
	void *memory;
	int err = 0;

	/* The core has checked that the mapping is shared, and as long as the ring. */
	if (!entry)
		return -EINVAL;
	memory = container_of(entry, struct rxe_ring, entry)->memory;

	for (offset = 0; !err && offset < vma->vm_end - vma->vm_start; offset += PAGE_SIZE) {
		err = vm_insert_page(vma, vma->vm_start + offset, vmalloc_to_page(memory + offset));
		cond_resched();
	}
	rdma_user_mmap_entry_put(entry);
	return err;
}

const struct ib_device_ops rxe_ring_ops = {
	.mmap = rxe_mmap,
	.mmap_free = rxe_mmap_free,
};
