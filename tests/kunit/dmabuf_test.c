// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A region keeps the rules of its dma-buf's exporter, or is refused. */
#include <linux/dma-buf.h>
#include <linux/dma-fence.h>
#include <linux/dma-resv.h>
#include <linux/fdtable.h>
#include <linux/iosys-map.h>

#include "fixture.h"

struct exporter {
	void *page;
	int open_accesses;
	struct dma_fence *fence;
	struct delayed_work signal;
};

static struct exporter exporter;

static struct sg_table *map_for_device(struct dma_buf_attachment *attachment,
				       enum dma_data_direction direction)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static void unmap_for_device(struct dma_buf_attachment *attachment, struct sg_table *table,
			     enum dma_data_direction direction)
{
}

static void release(struct dma_buf *buffer)
{
}

static int map_for_cpu(struct dma_buf *buffer, struct iosys_map *map)
{
	iosys_map_set_vaddr(map, exporter.page);
	return 0;
}

static int begin_access(struct dma_buf *buffer, enum dma_data_direction direction)
{
	exporter.open_accesses++;
	return 0;
}

static int end_access(struct dma_buf *buffer, enum dma_data_direction direction)
{
	exporter.open_accesses--;
	return 0;
}

static const struct dma_buf_ops exporter_ops = {
	.map_dma_buf = map_for_device,
	.unmap_dma_buf = unmap_for_device,
	.release = release,
	.vmap = map_for_cpu,
	.begin_cpu_access = begin_access,
	.end_cpu_access = end_access,
};

static struct dma_buf *export(struct kunit *test, const char *name)
{
	struct dma_buf_export_info info = {
		.exp_name = name, .owner = THIS_MODULE, .ops = &exporter_ops,
		.size = PAGE_SIZE, .flags = O_RDWR, .priv = &exporter,
	};
	struct dma_buf *buffer = dma_buf_export(&info);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, buffer);
	exporter.page = rxe_test_zeros(test, PAGE_SIZE);
	return buffer;
}

/* Takes over the reference to @buffer. */
static struct ib_mr *try_register(struct kunit *test, struct dma_buf *buffer)
{
	struct ib_pd *pd = rxe_test_connect(test, 1)->client.pd;
	int fd = dma_buf_fd(buffer, 0);
	struct ib_mr *mr;

	KUNIT_ASSERT_GE(test, fd, 0);
	mr = pd->device->ops.reg_user_mr_dmabuf(pd, 0, PAGE_SIZE, 0, fd, IB_ACCESS_LOCAL_WRITE,
						NULL, NULL);
	close_fd(fd);
	if (!IS_ERR(mr))
		mr->device = pd->device;
	return mr;
}

static const char *fence_name(struct dma_fence *fence)
{
	return "test";
}

static const struct dma_fence_ops fence_ops = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

static void signal_fence(struct work_struct *work)
{
	dma_fence_signal(exporter.fence);
}

/* As if a device were still writing to the buffer. */
static void add_slow_fence(struct kunit *test, struct dma_buf *buffer)
{
	static DEFINE_SPINLOCK(fence_lock);

	exporter.fence = kzalloc_obj(*exporter.fence, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, exporter.fence);
	dma_fence_init(exporter.fence, &fence_ops, &fence_lock, dma_fence_context_alloc(1), 1);
	dma_resv_lock(buffer->resv, NULL);
	if (!dma_resv_reserve_fences(buffer->resv, 1))
		dma_resv_add_fence(buffer->resv, exporter.fence, DMA_RESV_USAGE_WRITE);
	dma_resv_unlock(buffer->resv);
	INIT_DELAYED_WORK(&exporter.signal, signal_fence);
	schedule_delayed_work(&exporter.signal, 2 * HZ);
}

static void a_region_waits_for_fences_and_is_one_cpu_access(struct kunit *test)
{
	struct dma_buf *buffer = export(test, "udmabuf");
	struct ib_mr *mr;

	add_slow_fence(test, buffer);
	mr = try_register(test, buffer);
	KUNIT_EXPECT_TRUE(test, dma_fence_is_signaled(exporter.fence));
	flush_delayed_work(&exporter.signal);
	dma_fence_put(exporter.fence);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, mr);
	KUNIT_EXPECT_EQ(test, exporter.open_accesses, 1);
	KUNIT_EXPECT_EQ(test, mr->device->ops.dereg_mr(mr, NULL), 0);
	KUNIT_EXPECT_EQ(test, exporter.open_accesses, 0);
}

static void an_exporter_that_must_hear_of_each_access_is_refused(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, PTR_ERR(try_register(test, export(test, "gpu"))), -EOPNOTSUPP);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(a_region_waits_for_fences_and_is_one_cpu_access),
	KUNIT_CASE(an_exporter_that_must_hear_of_each_access_is_refused),
	{}
};

static struct kunit_suite suite = { .name = "rxe_dmabuf", .test_cases = cases };

kunit_test_suite(suite);
