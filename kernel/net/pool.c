// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reusing pages saves the allocator's work and its zeroing, and keeps them in the cache. */
#include <linux/sizes.h>

#include "pool.h"

#define RXE_POOL_GFP (GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN)

static struct page *rxe_pool_grow(struct rxe_pool *pool, unsigned int size)
{
	struct page **slot = &pool->pages[pool->next_evicted];
	struct page *page;

	page = alloc_pages(RXE_POOL_GFP | __GFP_NOMEMALLOC, get_order(max_t(u32, size, SZ_32K)));
	if (!page)
		page = alloc_pages(RXE_POOL_GFP, get_order(size));
	if (!page)
		return NULL;
	if (*slot)
		put_page(*slot);
	*slot = page;
	pool->next_evicted = (pool->next_evicted + 1) % ARRAY_SIZE(pool->pages);
	return page;
}

static struct page *rxe_pool_find_idle(struct rxe_pool *pool, unsigned int size)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(pool->pages) && pool->pages[i]; i++) {
		if (page_ref_count(pool->pages[i]) == 1 && page_size(pool->pages[i]) >= size) {
			/* The last user's reads come before our writes. */
			smp_mb();
			return pool->pages[i];
		}
	}
	return NULL;
}

/* Moves on to a page with room for @size bytes. */
bool rxe_pool_refill(struct rxe_pool *pool, unsigned int size)
{
	struct page *page = rxe_pool_find_idle(pool, size) ?: rxe_pool_grow(pool, size);

	if (!page)
		return false;
	pool->page = page;
	pool->free = page_address(page);
	pool->room = page_size(page);
	return true;
}

void rxe_pool_empty(struct rxe_pool *pool)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(pool->pages) && pool->pages[i]; i++)
		put_page(pool->pages[i]);
}
