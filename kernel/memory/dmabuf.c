// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Regions on a dma-buf. The device does no DMA: it has the exporter map the buffer
 * for the CPU. It attaches all the same, because that is when a GPU's driver pins it.
 *
 * A peer may use the region at any moment, so one CPU access lasts for its whole
 * life. Beginning it waits for the buffer's fences.
 */
#include <linux/dma-buf.h>
#include <linux/dma-direction.h>
#include <linux/iosys-map.h>
#include <linux/module.h>

#include "rxe.h"

/* MODULE_IMPORT_NS() takes a string only from Linux 6.13. */
MODULE_INFO(import_ns, "DMA_BUF");

struct rxe_dmabuf {
	struct dma_buf *buffer;
	struct dma_buf_attachment *attachment;
	struct iosys_map map;
	bool accessing;
};

static void rxe_dmabuf_release(void *owner)
{
	struct rxe_dmabuf *dmabuf = owner;

	if (dmabuf->accessing)
		dma_buf_end_cpu_access(dmabuf->buffer, DMA_BIDIRECTIONAL);
	if (iosys_map_is_set(&dmabuf->map))
		dma_buf_vunmap_unlocked(dmabuf->buffer, &dmabuf->map);
	if (!IS_ERR_OR_NULL(dmabuf->attachment))
		dma_buf_detach(dmabuf->buffer, dmabuf->attachment);
	dma_buf_put(dmabuf->buffer);
	kfree(dmabuf);
}

/*
 * An exporter that wants to hear of CPU accesses may make the memory coherent only
 * as each begins. These two export ordinary pages, and use the call for nothing but
 * the caches of other devices, for which a program has DMA_BUF_IOCTL_SYNC.
 */
static bool rxe_allows_lasting_access(const struct dma_buf *buffer)
{
	return !buffer->ops->begin_cpu_access || !strcmp(buffer->exp_name, "udmabuf") ||
	       !strcmp(buffer->exp_name, "system");
}

static int rxe_dmabuf_map(struct rxe_dmabuf *dmabuf, struct device *importer, u64 offset,
			  u64 length, int access)
{
	struct dma_buf *buffer = dmabuf->buffer;
	int err;

	if (!length || offset > buffer->size || length > buffer->size - offset)
		return -EINVAL;
	/* A region grants no more than mmap() of the same descriptor would. */
	if (!(buffer->file->f_mode & FMODE_READ) ||
	    (ib_access_writable(access) && !(buffer->file->f_mode & FMODE_WRITE)))
		return -EACCES;
	/* An exporter with a pin operation may move its memory under a plain attachment. */
	if (!buffer->ops->vmap || buffer->ops->pin || !rxe_allows_lasting_access(buffer))
		return -EOPNOTSUPP;

	dmabuf->attachment = dma_buf_attach(buffer, importer);
	if (IS_ERR(dmabuf->attachment))
		return PTR_ERR(dmabuf->attachment);

	err = dma_buf_vmap_unlocked(buffer, &dmabuf->map);
	if (err)
		return err;
	/* Memory behind a bus takes neither plain loads and stores nor atomics. */
	if (dmabuf->map.is_iomem)
		return -EOPNOTSUPP;

	err = dma_buf_begin_cpu_access(buffer, DMA_BIDIRECTIONAL);
	dmabuf->accessing = !err;
	return err;
}

static struct ib_mr *rxe_reg_dmabuf_mr(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
				       int access,
				       RXE_AFTER_DMAH(struct rxe_dmabuf_command *command))
{
	struct dma_buf *buffer = dma_buf_get(fd);
	struct rxe_backing backing;
	struct rxe_dmabuf *dmabuf;
	int err;

	if (IS_ERR(buffer))
		return ERR_CAST(buffer);
	dmabuf = kzalloc_obj(*dmabuf, GFP_KERNEL_ACCOUNT);
	if (!dmabuf) {
		dma_buf_put(buffer);
		return ERR_PTR(-ENOMEM);
	}

	dmabuf->buffer = buffer;
	err = rxe_dmabuf_map(dmabuf, &pd->device->dev, offset, length, access);
	if (err) {
		rxe_dmabuf_release(dmabuf);
		return ERR_PTR(err);
	}

	backing = (struct rxe_backing) {
		.memory = {
			.kind = RXE_MEMORY_LINEAR,
			.base = dmabuf->map.vaddr,
			.offset = offset,
			.iova = iova,
			.length = length,
		},
		.release = rxe_dmabuf_release,
		.owner = dmabuf,
	};
	return rxe_mr_create(pd, access, &backing);
}

const struct ib_device_ops rxe_dmabuf_ops = {
	.reg_user_mr_dmabuf = rxe_reg_dmabuf_mr,
};
