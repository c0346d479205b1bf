// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Page mapping: a WRITE through a fast registration lands on just the scatterlist's bytes. */
#include <linux/scatterlist.h>

#include "fixture.h"
#include "rxe.h"

#define ARENA		SZ_256K	/* a power of two, so kmalloc() aligns it to every page size here */
#define MAX_PIECES	4

struct piece {
	u32 start;	/* in the arena */
	u32 length;
};

struct layout {
	const char *name;
	u32 page_size;
	u32 max_pages;
	u32 skip;	/* the offset into the first piece */
	u32 mapped;	/* how many bytes of the pieces the region should take */
	struct piece pieces[MAX_PIECES];
};

static const struct layout layouts[] = {
	{ "one byte", SZ_4K, 1, 0, 1, { { 4095, 1 } } },
	{ "ragged ends", SZ_4K, 4, 0, 10000, { { 4000, 10000 } } },
	{ "pages out of order", SZ_4K, 4, 0, 96 + 8192 + 7,
	  { { SZ_64K + 4000, 96 }, { SZ_8K, 8192 }, { 0, 7 } } },
	{ "an offset past a page", SZ_4K, 4, 5000, 7000, { { 100, 12000 } } },
	{ "neighbours in one page", SZ_4K, 1, 0, 300, { { 100, 100 }, { 200, 200 } } },
	{ "a gap ends the region", SZ_4K, 4, 0, 1000, { { 0, 1000 }, { SZ_8K, 1000 } } },
	{ "more pages than room", SZ_4K, 2, 0, SZ_8K, { { SZ_16K, SZ_8K }, { 0, SZ_4K } } },
	{ "small pages", 512, 8, 0, 12 + 1024, { { 2548, 12 }, { 512, 1024 } } },
	{ "large pages", SZ_64K, 2, 0, 5000 + 9000,
	  { { SZ_256K - 5000, 5000 }, { SZ_64K, 9000 } } },
};

KUNIT_ARRAY_PARAM_DESC(layout, layouts, name);

static struct rxe_test_connection *map_layout(struct kunit *test, const struct layout *layout,
					      u8 *arena)
{
	struct rxe_test_connection *connection = rxe_test_connect(test, layout->max_pages);
	struct ib_mr *mr = connection->server.mr;
	struct scatterlist list[MAX_PIECES];
	unsigned int skip = layout->skip;
	int count;

	sg_init_table(list, MAX_PIECES);
	for (count = 0; count < MAX_PIECES && layout->pieces[count].length; count++)
		sg_set_buf(&list[count], arena + layout->pieces[count].start,
			   layout->pieces[count].length);
	KUNIT_ASSERT_EQ(test, ib_dma_map_sg(mr->device, list, count, DMA_FROM_DEVICE), count);
	KUNIT_ASSERT_GE(test, ib_map_mr_sg(mr, list, count, &skip, layout->page_size), 0);
	KUNIT_ASSERT_EQ(test, mr->length, layout->mapped);
	rxe_test_register(test, &connection->server);
	return connection;
}

static void write_fills_the_pieces(struct kunit *test)
{
	const struct layout *layout = test->param_value;
	u8 *arena = rxe_test_zeros(test, ARENA), *expected = rxe_test_zeros(test, ARENA);
	u8 *data = rxe_test_noise(test, layout->mapped);
	struct rxe_test_connection *connection = map_layout(test, layout, arena);
	const struct piece *piece = layout->pieces;
	u32 done, length, skip = layout->skip;

	for (done = 0; done < layout->mapped; done += length, piece++, skip = 0) {
		length = min(piece->length - skip, layout->mapped - done);
		memcpy(expected + piece->start + skip, data + done, length);
	}
	KUNIT_EXPECT_EQ(test, rxe_test_write(test, connection, data, layout->mapped, 0),
			IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, memcmp(arena, expected, ARENA), 0);
}

static void write_past_the_end_is_refused(struct kunit *test)
{
	const struct layout *layout = test->param_value;
	u8 *arena = rxe_test_zeros(test, ARENA), *data = rxe_test_noise(test, 2);
	struct rxe_test_connection *connection = map_layout(test, layout, arena);

	KUNIT_EXPECT_EQ(test, rxe_test_write(test, connection, data, 2, layout->mapped - 1),
			IB_WC_REM_ACCESS_ERR);
	KUNIT_EXPECT_NULL(test, memchr_inv(arena, 0, ARENA));
}

static void too_many_pages_are_refused(struct kunit *test)
{
	struct ib_pd *pd = rxe_test_connect(test, RXE_MAX_FAST_REG_PAGES)->client.pd;
	struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, RXE_MAX_FAST_REG_PAGES + 1);

	KUNIT_EXPECT_EQ(test, PTR_ERR(mr), -EINVAL);
}

static void a_ring_is_whole_zeroed_pages(struct kunit *test)
{
	struct rxe_map_info info = {};
	struct rxe_ring *ring = rxe_ring_create(3 * PAGE_SIZE + 1, NULL, &info);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, ring);
	KUNIT_EXPECT_TRUE(test, PAGE_ALIGNED(rxe_ring_memory(ring)));
	KUNIT_EXPECT_NULL(test, memchr_inv(rxe_ring_memory(ring), 0, 4 * PAGE_SIZE));
	rxe_ring_destroy(ring);
}

static void a_ring_too_large_to_map_is_refused(struct kunit *test)
{
	struct rxe_map_info info = {};

	KUNIT_EXPECT_EQ(test, PTR_ERR(rxe_ring_create(SZ_4G - 1, NULL, &info)), -EINVAL);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(write_fills_the_pieces, layout_gen_params),
	KUNIT_CASE_PARAM(write_past_the_end_is_refused, layout_gen_params),
	KUNIT_CASE(too_many_pages_are_refused),
	KUNIT_CASE(a_ring_is_whole_zeroed_pages),
	KUNIT_CASE(a_ring_too_large_to_map_is_refused),
	{}
};

static struct kunit_suite suite = { .name = "rxe_pages", .test_cases = cases };

kunit_test_suite(suite);
