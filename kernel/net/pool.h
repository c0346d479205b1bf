/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One CPU's pages for outgoing packets. A page is used again once the network has let go of it. */
#ifndef RXE_NET_POOL_H
#define RXE_NET_POOL_H

#include <linux/mm.h>

struct rxe_pool {
	struct page *pages[32];
	unsigned int next_evicted;
	struct page *page;	/* the one being filled */
	u8 *free;
	unsigned int room;
};

bool rxe_pool_refill(struct rxe_pool *pool, unsigned int size);
void rxe_pool_empty(struct rxe_pool *pool);

#endif /* RXE_NET_POOL_H */
